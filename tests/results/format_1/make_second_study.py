"""Writes second_study.tar.xz: the first study's jobs, and the kinds of task that the second release added.

It was run once, with the release 127644d first on PYTHONPATH. Run with any later code, it would prove nothing.
"""

import json
import re
import tarfile
import tempfile
import zlib
from contextlib import chdir
from pathlib import Path

import make_study
from endpoint import Endpoint
from make_study import JOBS, JUDGE, MODEL, VIVID, command

SUMS = """import vivid_exp


class Sums(vivid_exp.JudgedTask):
    columns = {"sum": "sum", "reference": "total"}
    prompt = "{{ sum }} = ?"
    scale = (0, 1)

    def read_rows(self):
        return [{"sum": f"{n} + {n}", "total": 2 * n} for n in range(8)]

    def score(self, item, prediction):
        return float(prediction[-1] in "02468")
"""
EXAMPLES = "phrase,reference\nmột câu mẫu,nghĩa thứ nhất\ncâu mẫu khác,nghĩa thứ hai\n"
JOBS |= {
    **{name: [*MODEL, *JUDGE, f"task=data/own/{name}.yaml"] for name in ("aspects", "conversation", "checklist")},
    "pictures": [*MODEL, *JUDGE, "task=data/own/describe.yaml"],
    "translate": [*MODEL, "task=data/own/translate.yaml"],
    "pairs": [*MODEL, *JUDGE, "task=data/own/explain.yaml", "judge.baseline=data/own/baseline.csv"],
    "own_class": [*MODEL, "task=released_sums:Sums"],
    "own_examples": [*MODEL, *JUDGE, VIVID, "limit=4", "prompt=few_shot", "prompt.examples=examples.csv"],
    "routed": [*MODEL, *JUDGE, VIVID, "limit=4", "+model.headers.X-Route=a", "prompt.system='Hãy nói ngắn.'"],
}


def reply(call):
    prompt, draw = call.prompt, zlib.crc32(call.prompt.encode())
    if "Verdict: yes" in prompt:
        return f"Verdict: {('yes', 'no')[draw % 2]}"
    if "Verdict: tie" in prompt:
        return f"Verdict: {('A', 'B', 'tie')[draw % 3]}"
    if "from 1 to 5" in prompt and call.body["model"] == "j":
        labels = ("usefulness", "clarity", "Score") if "usefulness" in prompt else ("Score",)
        return "\n".join(f"{label}: {1 + (draw >> n) % 5}" for n, label in enumerate(labels))
    return make_study.reply(call)


if __name__ == "__main__":
    Endpoint(reply, ("m", "other", "j"), port=18741)
    left_out = re.compile(r"/(figures|__pycache__)|^__pycache__|\.html$|/results\.json")
    target = Path(__file__).with_name("second_study.tar.xz")
    with tarfile.open(target, "w:xz") as archive, tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        Path("released_sums.py").write_text(SUMS, encoding="utf-8")
        Path("examples.csv").write_text(EXAMPLES, encoding="utf-8")
        make_study.make()
        raced = [MODEL[0], "model.name=m,other", MODEL[2], *JUDGE, VIVID, "until=best", "hydra.sweep.dir=race"]
        command("-m", *raced, "tracking.uri=null")
        assert json.loads(Path("race/comparison.json").read_bytes())["race"]
        for path in sorted(filter(Path.is_file, Path().rglob("*"))):
            if not left_out.search(str(path)):
                archive.add(path)
