"""A real vLLM server's throughput under our runner, against that under a bare client that sends everything at once."""

import asyncio
import os
import time
from contextlib import chdir

import aiohttp
from measuring import ROOT, report, scratch, write_items

from vivid_exp.config.composer import composer
from vivid_exp.config.quotes import quoted
from vivid_exp.running.resources import Resources
from vivid_exp.running.runner import Run

ITEMS, TOKENS = 64, 12


def prepare(resources, folder, *overrides):
    job = ["task.data=data.csv", "judge=none", f"model.max_tokens={TOKENS}", "+model.extra_body.ignore_eos=true"]
    with composer() as configs:
        return Run(configs.compose([*job, *overrides])[0], folder, resources)


async def ours(run):
    start = time.perf_counter()
    await run.advance()
    assert run.models["model"].spent_now.output_tokens == TOKENS * len(run.trials), run.stopped
    return time.perf_counter() - start


async def bare(endpoint, run):
    async def ask(session, record):
        messages = [{"role": "user", "content": record.prompt}]
        body = {"messages": messages, "max_tokens": TOKENS, "temperature": 0.7, "ignore_eos": True}
        async with session.post(f"{endpoint.url}/chat/completions", json=body) as reply:
            assert (await reply.json())["usage"]["completion_tokens"] == TOKENS

    start = time.perf_counter()
    key = {"Authorization": f"Bearer {endpoint.api_key}"}
    unlimited = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout()}
    async with aiohttp.ClientSession(headers=key, **unlimited) as session:
        await asyncio.gather(*(ask(session, trial.transcript) for trial in run.trials))
    return time.perf_counter() - start


async def main(folder):
    command = f"{ROOT / '.venv-vllm/bin/python'} -m vllm.entrypoints.openai.api_server"
    managed = ["model=smollm2_135m", "model.engine=vllm", "hardware=cpu", f"hardware.vllm_command={quoted(command)}"]
    managed += ["hardware.vllm_args=[--enforce-eager]", "hardware.max_model_len=1024"]
    resources = Resources()
    warm_up = prepare(resources, folder, *managed)  # This run starts the server, and fills its prefix cache.
    backend = warm_up.models["model"].backend
    try:
        await ours(warm_up)
        endpoint = backend._process.endpoint
        os.environ["SERVER_KEY"] = endpoint.api_key
        hosted = ["model=api", f"model.name={backend.name}", f"model.base_url={endpoint.url}"]
        ways = {"bare": [], "Managed": managed, "As model=api": [*hosted, "model.api_key_env=SERVER_KEY"]}
        seconds = dict.fromkeys(ways, 0)
        for seed, name in enumerate([*ways, *reversed(ways)], start=1):  # Running both orders cancels any drift.
            if name == "bare":
                seconds[name] += await bare(endpoint, warm_up)
            else:
                seconds[name] += await ours(prepare(resources, folder, *ways[name], f"seed={seed}"))
    finally:
        await backend.close()
    for name in list(ways)[1:]:
        share = seconds["bare"] / seconds[name]
        figure = f"{2 * ITEMS * TOKENS / seconds[name]:.0f} tokens/s, {share:.1%} of a bare client's"
        report(name, figure, "95%", share >= 0.95)


if __name__ == "__main__":
    os.environ.update(VLLM_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo", VLLM_CPU_KVCACHE_SPACE="2")
    with scratch() as place, chdir(place):
        write_items("data.csv", ITEMS)
        asyncio.run(main(place))
