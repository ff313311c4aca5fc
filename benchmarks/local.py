"""The transformers engine with default settings, against lm-eval's `hf` model and against padded batches."""

import json
import sys
import time
from contextlib import chdir
from unittest.mock import patch

from measuring import HERE, OURS, SMALL_MODEL, measure, report, scratch, write_items

import vivid_exp
from vivid_exp.models.transformers import packed

ITEMS, JUDGED = 128, 48
LOCAL = ["hardware=cpu", "task.data=data.csv"]


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def against_lm_eval(folder):
    """Whole commands. lm-eval gets our rendered prompts, and skips the index of its bundled tasks."""
    ours = measure([*OURS, "task=vivid_topic", "model=smollm2_135m", *LOCAL, "hydra.run.dir=ours"], folder).wall
    records = lines(folder / "ours/items.jsonl")
    (folder / "prompts.json").write_text(json.dumps([record["prompt"] for record in records]))
    walls = {}
    for size in (32, 64):  # Smaller batches are slower.
        walls[size] = measure([sys.executable, HERE / "peers/lm_eval_hf.py", SMALL_MODEL, str(size)], folder).wall
        replies = json.loads((folder / "replies.json").read_bytes())
        same = sum(
            record["reply"].rstrip("\ufffd") == reply.rstrip("\ufffd")
            for record, reply in zip(records, replies, strict=True)
        )
        report(f"lm-eval hf, batch {size}", f"{walls[size]:.0f} s, {same} of {len(records)} replies equal to ours")
    ratio = min(walls.values()) / ours
    report("vivid_topic", f"{ours:.0f} s, {ratio:.1f} times as fast as the best of those", "3", ratio >= 3)


def against_padding(folder):
    """The references are judged as answers. Each time includes loading the model."""
    seconds = []
    verdicts = []
    for kinds in (packed.MODEL_TYPES, ()):
        job = ["task.predictions=data.csv", "task.columns.prediction=Meaning", "judge=smollm2_135m", f"limit={JUDGED}"]
        with chdir(folder), patch.object(packed, "MODEL_TYPES", kinds):
            start = time.perf_counter()
            result = vivid_exp.run(*job, *LOCAL, f"store_dir=store{len(seconds)}", "tracking.uri=null")
            seconds.append(time.perf_counter() - start)
            verdicts.append([record["judge_reply"] for record in lines(result.folder / "items.jsonl")])
    ratio = seconds[1] / seconds[0]
    same = sum(map(str.__eq__, *verdicts))
    figure = f"{seconds[0]:.0f} s, {ratio:.1f} times as fast as padded batches, {same} of {JUDGED} verdicts equal"
    report("Judging", figure, "2", ratio >= 2)


if __name__ == "__main__":
    with scratch() as place:
        write_items(place / "data.csv", ITEMS)
        against_padding(place)
        against_lm_eval(place)
