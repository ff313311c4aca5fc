"""How quick the HTML report of 16 runs of 1,636 items is in Chromium, against that of one run."""

import random
import shutil
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from measuring import ROOT, ROWS, write_items
from playwright.sync_api import sync_playwright

import vivid_exp

sys.path.insert(0, str(ROOT / "tests"))
from endpoint import Endpoint


def reply(call):
    """Answers and reasons of about 400 and 200 characters."""
    draw = random.Random(call.prompt + call.body["model"])
    sentences = " ".join(row[1] for row in draw.sample(ROWS, 3 if call.body["model"] == "j" else 6))
    return sentences + (f"\nĐiểm: {draw.randrange(6)}" if call.body["model"] == "j" else "")


def make_runs():
    write_items("data.csv")
    endpoint = Endpoint(reply)
    both = [f"{key}.base_url={endpoint.url}" for key in ("model", "judge.model")]
    job = ["model=api", "model.name=m", "judge=api", "judge.model.name=j", *both, "task.data=data.csv"]
    vivid_exp.run(*job, "tracking.uri=null", folder="runs/0")
    for number in range(1, 16):  # a page holds each run's text apart, so copies weigh as much as other runs would
        shutil.copytree("runs/0", f"runs/{number}")


def seconds(page, path):
    def timed(action):
        start = time.perf_counter()
        action()
        page.evaluate("new Promise(requestAnimationFrame)")
        return time.perf_counter() - start

    return {
        "open": timed(lambda: page.goto(Path(path).resolve().as_uri())),
        "first search": timed(lambda: page.get_by_label("Search").fill("uong nuoc")),
        "next search": timed(lambda: page.get_by_label("Search").fill("biet on")),
        "sort": timed(lambda: page.get_by_label("Order").select_option("Highest score")),
    }


with tempfile.TemporaryDirectory() as folder, chdir(folder):
    make_runs()
    vivid_exp.compare("runs", out="all")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        one, sixteen = seconds(page, "runs/0/report.html"), seconds(page, "all/report.html")
    print(f"{Path('all/report.html').stat().st_size / 1e6:.0f} MB")
    for name, taken in sixteen.items():
        print(f"{name}: {taken:.2f} s, {taken / one[name]:.1f} times one run's")
