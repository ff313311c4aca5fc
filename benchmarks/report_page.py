"""The HTML report of 16 runs of 1,636 long answers in Chromium, against that of one run. And listing 1,000 runs."""

import random
import shutil
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from measuring import OURS, ROOT, ROWS, measure, write_items
from playwright.sync_api import sync_playwright

import vivid_exp

sys.path.insert(0, str(ROOT / "tests"))
from endpoint import Endpoint


def reply(call):
    """Answers and reasons of about 1,200 and 600 characters."""
    draw = random.Random(call.prompt + call.body["model"])
    sentences = " ".join(row[1] for row in draw.sample(ROWS, 9 if call.body["model"] == "j" else 18))
    return sentences + (f"\nĐiểm: {draw.randrange(6)}" if call.body["model"] == "j" else "")


def make_runs():
    write_items("data.csv")
    endpoint = Endpoint(reply, models=["j", *(f"m{number}" for number in range(16))])
    both = [f"{key}.base_url={endpoint.url}" for key in ("model", "judge.model")]
    job = ["model=api", "judge=api", "judge.model.name=j", *both, "task.data=data.csv"]
    for number in range(16):
        vivid_exp.run(*job, f"model.name=m{number}", "tracking.uri=null", folder=f"runs/{number}")


def listing():
    for number in range(1000):
        Path(f"many/{number}").mkdir(parents=True)
        Path(f"many/{number}/items.jsonl").touch()
        shutil.copy("runs/0/summary.json", f"many/{number}")
    one, many = (measure([*OURS, "runs", folder], Path.cwd()).wall for folder in ("runs/0", "many"))
    print(f"Listing 1,000 runs: {many:.2f} s, {many / one:.1f} times one run's")


def seconds(page, path):
    def timed(action):
        start = time.perf_counter()
        action()
        page.evaluate("new Promise(requestAnimationFrame)")
        return time.perf_counter() - start

    return {
        "open": timed(lambda: page.goto(Path(path).resolve().as_uri())),
        "first search": timed(lambda: page.get_by_label("Search", exact=True).fill("not in any text")),
        "next search": timed(lambda: page.get_by_label("Search", exact=True).fill("biet on")),
        "sort": timed(lambda: page.get_by_label("Order", exact=True).select_option("Highest score")),
        "filter": timed(lambda: page.get_by_label("Score", exact=True).select_option("5")),
    }


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    make_runs()
    vivid_exp.compare("runs", out="all")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        one = seconds(page, "runs/0/report.html")
        sixteen = seconds(page, "all/report.html")
    print(f"{Path('all/report.html').stat().st_size / 1e6:.0f} MB")
    for name, taken in sixteen.items():
        print(f"{name}: {taken:.2f} s, {taken / one[name]:.1f} times one run's")
    listing()
