"""Writes study.tar.xz: the store and the folders of a study that ran every bundled task.

It was run once, with the release e247d5e first on PYTHONPATH. Run with any later code, it would prove nothing.
"""

import json
import math
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zlib
from contextlib import chdir
from pathlib import Path

from endpoint import Endpoint, completion

import vivid_exp

ADDRESS = "http://127.0.0.1:18741/v1"
MODEL = ["model=api", "model.name=m", f"model.base_url={ADDRESS}"]
JUDGE = ["judge=api", "judge.model.name=j", f"judge.model.base_url={ADDRESS}"]
LOCAL = ["model=smollm2_135m", "hardware=cpu", "model.max_tokens=6", "limit=2"]
VIVID, SUMMEVAL = "task.data=data/vivid_sample.csv", "task.data=data/summeval_sample.jsonl"
SWORDSMAN, KOFFVQA = "task.data=data/swordsman_sample.csv", "task.data=data/koffvqa/sample.csv"
LM_EVAL = ["task=lm_eval", "task.include_path=data/lm_eval"]
JOBS = {
    "explain": [*MODEL, *JUDGE, VIVID, "limit=24"],
    "few_shot": [*MODEL, *JUDGE, VIVID, "limit=24", "prompt=few_shot"],
    "cot": [*MODEL, *JUDGE, VIVID, "limit=4", "prompt=cot", "judge.strategy=cot", "repeats=2"],
    "sampled": [*MODEL, *JUDGE, VIVID, "limit=4", "seed=3", "judge.aggregation=sampling", "judge.samples=3"],
    "not_judged": [*MODEL, VIVID, "limit=4", "judge=none"],
    "judged_again": [*JUDGE, "task.predictions=runs/explain", "judge.strategy=demonstration"],
    "audit": [*JUDGE, VIVID, "experiment=audit", "limit=3"],
    "topic": [*MODEL, "task=vivid_topic", VIVID, "limit=8"],
    "pattern": [*MODEL, "task=vivid_pattern", VIVID, "limit=8"],
    "koffvqa": [*MODEL, "task=koffvqa", *JUDGE, KOFFVQA],
    "swordsman": [*MODEL, "task=swordsman_imp", SWORDSMAN, "limit=4", "task.rotations=true"],
    "swordsman_logprob": [*MODEL, "task=swordsman_imp", SWORDSMAN, "limit=6", "task.mode=logprob"],
    "swordsman_explain": [*MODEL, "task=swordsman_imp_explain", *JUDGE, SWORDSMAN, "limit=4"],
    "summeval": [*MODEL, "task=summeval", SUMMEVAL],
    "summeval_joint": [*MODEL, "task=summeval", SUMMEVAL, "task.joint=true", "prompt=few_shot", "prompt.shots=1"],
    "lm_eval": [*MODEL, *LM_EVAL, "task.name=sample_generate"],
    "own_judged": [*MODEL, *JUDGE, "task=data/own/explain.yaml"],
    "own_choice": [*MODEL, "task=data/own/choose.yaml", "prompt=few_shot"],
    "own_labels": [*MODEL, "task=data/own/imagery.yaml"],
    "local_judge": [*LOCAL, VIVID, "judge=smollm2_135m", "judge.strategy=zero_shot", "judge.aggregation=logprob"],
    "local_likelihood": [*LOCAL, "task=vivid_topic", VIVID, "task.mode=likelihood"],
    "local_lm_eval": [*LOCAL, *LM_EVAL, "task.name=sample_choice"],
}


def reply(call):
    prompt, draw = call.prompt, zlib.crc32((call.body["model"] + call.prompt).encode())
    if call.body.get("logprobs"):
        top = [{"token": "ABCD"[(draw + n) % 4], "logprob": math.log(p)} for n, p in enumerate((0.5, 0.3, 0.1))]
        return completion(top[0]["token"], "length", logprobs=[{**top[0], "top_logprobs": top}])
    if call.body["model"] == "j":
        if draw % 7 == 0 and not re.search("N[”점]", prompt[-120:]):
            return "Hmm."
        if "만점" in prompt:
            return f"기준 1: 충족.\n10점 만점에 {draw % 11}점"
        if "Điểm tổng" in prompt:
            labels = ("Đúng nghĩa", "Sắc thái", "Trôi chảy", "Đầy đủ", "Điểm tổng")
            return "\n".join(f"{label}: {(draw >> n) % 6}" for n, label in enumerate(labels))
        return (
            f"Điểm: {draw % 6}"
            if "Điểm" in prompt
            else f"得分: {draw % 6}"
            if "得分" in prompt
            else f"Score: {draw % 3}"
        )
    if "ummary" in prompt:
        labels = ("Coherence", "Consistency", "Fluency", "Relevance") if "Fluency:" in prompt else ("Score",)
        return "\n".join(f"{label}: {1 + (draw >> n) % 5}" for n, label in enumerate(labels))
    if draw % 9 == 0:
        return ""
    if not isinstance(call.body["messages"][-1]["content"], str):
        return "그림에는 빨간 원이 있습니다." if draw % 4 else "It is a red circle."
    if re.search(r"^A\. ", prompt, re.MULTILINE):
        return "ABCD"[draw % 4]
    if re.search(r"^3\. ", prompt, re.MULTILINE) and call.body["temperature"] == 0:
        return str(1 + draw % 3)
    return completion(f"<think>Hmm.</think>Kết luận: lời giải {draw % 1000}", "stop" if draw % 5 else "length")


def command(*words):
    subprocess.run([sys.executable, "-c", "from vivid_exp.cli import main; main()", *words], check=True)


def make():
    shutil.copytree(Path(vivid_exp.__file__).parent.parent / "data", "data")
    for name, job in JOBS.items():
        assert vivid_exp.run(*job, "tracking.uri=null", folder=f"runs/{name}").complete, name
    swept = [MODEL[0], "model.name=m,other", MODEL[2], *JUDGE, VIVID, "limit=6", "hydra.sweep.dir=sweep"]
    command("-m", *swept, "tracking.uri=null")
    command("sheet", "runs/explain", "runs/few_shot", "--out", "sheet.csv")
    lines = Path("sheet.csv").read_bytes().split(b"\r\n")
    for rater in (1, 2):
        rated = [line[:-1] + b"%d," % ((zlib.crc32(line) >> rater) % 6) for line in lines[1:-1]]
        Path(f"rater{rater}.csv").write_bytes(b"\r\n".join([lines[0], *rated, b""]))
    JOBS["rated"] = [*JOBS["few_shot"], "judge.strategy=zero_shot", "task.ratings=rater1.csv"]
    vivid_exp.run(*JOBS["rated"], "tracking.uri=null", folder="runs/rated")
    command("agree", "runs/explain", "runs/few_shot", "rater1.csv", "rater2.csv", "tracking.uri=null")
    command("compare", "runs", "sweep", "--out", "comparison")
    Path("jobs.json").write_text(json.dumps(JOBS, indent=1))


if __name__ == "__main__":
    Endpoint(reply, ("m", "other", "j"), port=18741)
    left_out = re.compile(r"/(\.hydra|figures|__pycache__)|\.(html|log|yaml)$|/results\.json")
    target = Path(__file__).with_name("study.tar.xz")
    with tarfile.open(target, "w:xz") as archive, tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make()
        for path in sorted(filter(Path.is_file, Path().rglob("*"))):
            if not left_out.search(str(path)) or (path.parts[0] == "data" and path.suffix == ".yaml"):
                archive.add(path)
