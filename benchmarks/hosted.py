"""Whole commands with default settings and MLflow on, against an endpoint with limits. Name parts to run only those."""

import hashlib
import json
import shutil
import sys
from statistics import median

from measuring import HERE, ITEMS, OURS, ROOT, counts, endpoint, measure, our_job, report, scratch, write_items

from vivid_exp.core.requests import Reply
from vivid_exp.models.store import Store

PEERS = ROOT / ".venv-peers/bin"
LIMIT_S = 2 * ITEMS / 64  # Each request takes 1 s.


def against_limit(name, limit_s, items=ITEMS, with_targets=False, overrides=(), **limits):
    with endpoint(**limits) as url, scratch() as folder:
        write_items(folder / "data.csv", items)
        cost = measure([*our_job(url), *overrides], folder)
        served, refused, span = counts(url)
    assert served == 2 * items
    whole, requests = cost.wall / limit_s, span / limit_s
    figure = (
        f"{cost.wall:.1f} s, {whole:.3f} times the limit, {requests:.3f} from the first request to the last, "
        f"{refused / (served + refused):.1%} refused, CPU {cost.cpu:.1f} s, {cost.megabytes:.0f} MB"
    )
    report(name, figure, "1.15 and 1.05" if with_targets else None, whole <= 1.15 and requests <= 1.05)
    return cost


def job():
    return against_limit("vivid-exp", LIMIT_S, with_targets=True)


def limits():
    against_limit("64 at once, with Retry-After: 1", LIMIT_S, retry_after=1)
    against_limit("8 at once, an eighth of the items", 2 * 205 / 8, 205, capacity=8)
    against_limit("1 at once, 0.2 s, 120 items", 2 * 120 * 0.2, 120, capacity=1, latency=0.2)
    against_limit("3,000 a minute, refilled steadily", 2 * ITEMS / 50, per_minute=3000, retry_after=1)
    # The second minute's requests cannot start before it does.
    against_limit("2,000 in each minute", 60 + (2 * ITEMS - 2000) / 64, per_minute=2000, refill="each_minute")


def peers():
    ours = job()
    against_limit("vivid-exp, tracking.uri=null", LIMIT_S, overrides=["tracking.uri=null"])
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
            variables = {"BENCH_BASE_URL": url, "BENCH_API_KEY": "none", "HF_HOME": str(folder), "HF_HUB_OFFLINE": "1"}
            cost = measure(command(url), folder, **variables)
            assert counts(url)[0] == 2 * ITEMS
        ratios = f"{cost.wall / LIMIT_S:.2f} times the limit, {cost.wall / ours.wall:.2f} times ours"
        report(name, f"{cost.wall:.1f} s, {ratios}, CPU {cost.cpu:.1f} s")


def growth():
    """The larger job has an endpoint eight times as wide. That is no easier on the runner, and saves eight minutes."""
    small = job()
    large = against_limit("Ten times the items, 512 at once", 20 * ITEMS / 512, 10 * ITEMS, capacity=512)
    each_ms = 1000 * (large.cpu - small.cpu) / (18 * ITEMS)
    report("CPU for each further request", f"{each_ms:.2f} ms", "2.5 ms", each_ms <= 2.5)
    report("CPU for each of the larger job's, with its start", f"{1000 * large.cpu / (20 * ITEMS):.2f} ms")
    report("The larger job's memory", f"{large.megabytes:.0f} MB", "600 MB", large.megabytes <= 600)


def starts():
    with endpoint() as url, scratch() as folder:
        for name, argument, status in (("--help", "--help", 0), ("A configuration error", "model.temprature=1", 2)):
            wall = median(measure([*OURS, "model=gpt_4o", argument], folder, status).wall for _ in range(3))
            report(name, f"{wall:.2f} s", "about 1 s", wall < 1.25)
        write_items(folder / "data.csv")
        first = measure(our_job(url), folder).wall

        def rerun(name):
            counts(url)
            share = median(measure(our_job(url), folder).wall for _ in range(3)) / first
            assert counts(url)[:2] == (0, 0)
            report(name, f"{share * first:.1f} s, {share:.2f} of the first run")

        rerun("A rerun")
        for model in range(100):
            fill(Store(folder / "reply_store", {"name": f"other-{model}"}), 10_000)
        rerun("With a million replies of other models")
        (identity,) = (folder / "reply_store/v1").glob("model-*/model.json")
        fill(Store(folder / "reply_store", json.loads(identity.read_bytes())), 1_000_000)
        rerun("And a million of the same model")


def fill(store, count):
    reply = Reply(
        "Câu này khuyên người ta phải biết ơn những ai đã giúp đỡ mình. " * 2, input_tokens=90, output_tokens=40
    )
    for number in range(count):
        store.put(hashlib.sha256(b"%d" % number).hexdigest(), reply)
    store.close()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (job, peers, limits, growth, starts)}
    for chosen in sys.argv[1:] or list(parts)[1:]:
        parts[chosen]()
