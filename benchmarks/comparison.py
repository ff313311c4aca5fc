"""How long `compare` takes for 16 runs of 1,636 items, against fewer runs and more."""

import random
from contextlib import chdir
from functools import partial

from measuring import OURS, ROWS, measure, scratch, write_items

import vivid_exp

MOST_RUNS = 32


def model(name, messages):
    draw = random.Random(f"{name} {messages}")
    return " ".join(row[1] for row in draw.sample(ROWS, 3))


def judge(messages):
    return f"Điểm: {random.Random(str(messages)).randrange(6)}"


def make_runs():
    write_items("data.csv")
    for number in range(MOST_RUNS):
        name = f"m{number // 2}"
        job = [f"model.label={name}", f"prompt={('zero_shot', 'few_shot')[number % 2]}", "task.data=data.csv"]
        vivid_exp.run(*job, "tracking.uri=null", model=partial(model, name), judge=judge, folder=f"runs/{number}")


with scratch() as folder, chdir(folder):
    make_runs()
    seconds = {}
    for count in (2, 16, MOST_RUNS):
        seconds[count] = measure([*OURS, "compare", *(f"runs/{n}" for n in range(count))], folder).wall
        print(f"{count} runs: {seconds[count]:.1f} s, {seconds[count] / seconds[2]:.1f} times two runs'")
