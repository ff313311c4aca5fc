"""The CPU that `agree` takes for 200 ratings of a sweep of 8 runs, with MLflow and without."""

import csv
import zlib
from contextlib import chdir, redirect_stdout

from measuring import ITEMS, OURS, measure, report, scratch, write_items

import vivid_exp


def answering(name):
    def model(messages):
        return f"Lời giải {name}{zlib.crc32(messages[-1]['content'].encode())}"

    model.__name__ = model.__qualname__ = name
    return model


def judge(messages):
    return f"Điểm: {zlib.crc32(messages[-1]['content'].encode()) % 6}"


def fill(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"score": zlib.crc32(row["id"].encode()) % 6} for row in csv.DictReader(file)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    for items in (200, ITEMS):
        with scratch() as folder, chdir(folder):
            write_items(folder / "data.csv", items)
            with redirect_stdout(None):
                sweep = vivid_exp.sweep("task.data=data.csv", model=list(map(answering, "abcdefgh")), judge=judge)
                fill(sheet := vivid_exp.sheet(sweep, out="ratings.csv"))
            for name, overrides in {"with MLflow": [], "without": ["tracking.uri=null"]}.items():
                cost = measure([*OURS, "agree", sweep.folder, sheet, *overrides], folder)
                report(f"Runs of {items:,} items, {name}", f"CPU {cost.cpu:.1f} s", "5 s", cost.cpu <= 5)
