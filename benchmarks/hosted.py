"""Whole commands with default settings and MLflow on, against an endpoint with limits. Name parts to run only those."""

import hashlib
import json
import shutil
import sys
from statistics import median

from measuring import HERE, ITEMS, OURS, ROOT, counts, endpoint, measure, our_job, report, scratch, write_items

from vivid_exp.store import Store
from vivid_exp.types import Reply

PEERS = ROOT / ".venv-peers/bin"
LIMIT_S = 2 * ITEMS / 64 * 0.2


def against_limit(name, limit_s, items=ITEMS, **limits):
    with endpoint(**limits) as url, scratch() as folder:
        write_items(folder / "data.csv", items)
        cost = measure(our_job(url), folder)
        served, refused = counts(url)
    assert served == 2 * items
    ratio, share = cost.wall / limit_s, refused / (served + refused)
    figure = f"{cost.wall:.1f} s, {ratio:.2f} times the limit, {share:.1%} refused, CPU {cost.cpu:.1f} s"
    report(name, f"{figure}, {cost.megabytes:.0f} MB", "1.35, 10%", ratio <= 1.35 and share < 0.1)
    return cost


def limits():
    against_limit("64 at once, with Retry-After: 1", LIMIT_S, retry_after=1)
    against_limit("8 at once", 8 * LIMIT_S, capacity=8)
    against_limit("512 at once, 2 s, ten times the items", 20 * ITEMS / 512 * 2, 10 * ITEMS, capacity=512, latency=2)
    against_limit("6,000 a minute, refilled steadily", 2 * ITEMS / 100 - 1, per_minute=6000, retry_after=1)
    # The second minute's requests cannot start before it does.
    rest_s = 60 + (2 * ITEMS - 2000) / 64 * 0.2
    against_limit("2,000 in each minute", rest_s, per_minute=2000, refill="each_minute")


def peers():
    ours = against_limit("vivid-exp", LIMIT_S)
    inspect = [PEERS / "inspect", "eval", "inspect_job.py", "--model", "openai-api/bench/model", "--display", "none"]
    commands = {
        "Inspect AI, default": lambda url: inspect,
        "Inspect AI, told the capacity": lambda url: [*inspect, "--max-connections", "64", "--no-log-realtime"],
        "lm-eval, command line, told the capacity": lambda url: [PEERS / "python", "lm_eval_job.py", "command", url],
        "lm-eval, Python, told the capacity": lambda url: [PEERS / "python", "lm_eval_job.py", "python", url],
    }
    for name, command in commands.items():
        with endpoint() as url, scratch() as folder:
            shutil.copytree(HERE / "peers", folder, dirs_exist_ok=True)
            write_items(folder / "data.csv")
            own = {"BENCH_BASE_URL": url, "BENCH_API_KEY": "none", "HF_HOME": str(folder), "HF_HUB_OFFLINE": "1"}
            cost = measure(command(url), folder, **own)
            assert counts(url)[0] == 2 * ITEMS
        ratios = f"{cost.wall / LIMIT_S:.2f} times the limit, {cost.wall / ours.wall:.2f} times ours"
        report(name, f"{cost.wall:.1f} s, {ratios}, CPU {cost.cpu:.1f} s")


def growth():
    costs = []
    for items in (ITEMS, 10 * ITEMS):
        with endpoint() as url, scratch() as folder:
            write_items(folder / "data.csv", items)
            costs.append(measure(our_job(url), folder))
    small, large = costs
    each_ms = 1000 * (large.cpu - small.cpu) / (18 * ITEMS)
    report("CPU for each further request", f"{each_ms:.2f} ms", "1.5 ms", each_ms <= 1.5)
    report("Ten times the items", f"{large.wall / small.wall:.1f} times as long", "10", large.wall <= 10 * small.wall)
    report("Their memory", f"{large.megabytes:.0f} MB", "600 MB", large.megabytes < 600)


def starts():
    with endpoint() as url, scratch() as folder:
        for name, argument, status in (("--help", "--help", 0), ("A configuration error", "model.temprature=1", 2)):
            wall = median(measure([*OURS, "model=gpt_4o", argument], folder, status).wall for _ in range(3))
            report(name, f"{wall:.2f} s", "1 s", wall < 1)
        write_items(folder / "data.csv")
        first = measure(our_job(url), folder).wall

        def rerun(name):
            counts(url)
            share = median(measure(our_job(url), folder).wall for _ in range(3)) / first
            assert counts(url) == (0, 0)
            report(name, f"{share * first:.1f} s, {share:.2f} of the first run", "1/3", share < 1 / 3)

        rerun("A rerun")
        for model in range(100):
            fill(Store(folder / "reply_store", {"name": f"other-{model}"}), 10_000)
        rerun("With a million replies of other models")
        (own,) = (folder / "reply_store/v1").glob("model-*/model.json")
        fill(Store(folder / "reply_store", json.loads(own.read_bytes())), 1_000_000)
        rerun("And a million of the same model")


def fill(store, count):
    reply = Reply(
        "Câu này khuyên người ta phải biết ơn những ai đã giúp đỡ mình. " * 2, input_tokens=90, output_tokens=40
    )
    for number in range(count):
        store.put(hashlib.sha256(b"%d" % number).hexdigest(), reply)
    store.close()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, limits, growth, starts)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
