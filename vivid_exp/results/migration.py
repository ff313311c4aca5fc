"""Reading the folders of earlier releases. This is the only place where what they lack is guessed."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import fields, is_dataclass
from pathlib import Path, PurePath
from statistics import fmean
from typing import Any

from vivid_exp.config.secrets import leaves
from vivid_exp.core.grader_view import BASELINE, BASELINE_CONVERSATION, CONVERSATION
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Scale
from vivid_exp.data.predictions import input_column
from vivid_exp.data.ratings import AGREEMENT_FILE
from vivid_exp.data.run_files import (
    HYDRAS_FILES,
    INPUTS,
    ITEMS_FILE,
    RESULT_FILES,
    RUN_LOG,
    SUMMARY_FILE,
    VLLM_FILES,
    item_hashes,
    read_summary,
)
from vivid_exp.results.fingerprints import UNKNOWN, fingerprints_of
from vivid_exp.scoring.metrics import (
    TEXT_METRICS,
    UNIT,
    Mean,
    Metric,
    Reported,
    Share,
    aspect_mean,
    correlation_metrics,
    label_metrics,
    pair_metrics,
    scale_metrics,
)
from vivid_exp.scoring.record import Record

Json = dict[str, Any]


def needs_migration(summary: Json) -> bool:
    """Whether `migrate` has anything to add to the summary, for which it needs the run's records."""
    return "inputs" not in summary or "fingerprints" not in summary["provenance"] or "definitions" not in summary


def migrate(folder: Path, summary: Json, lines: list[Json]) -> None:
    """Adds, in place, what later releases save."""
    if "inputs" not in summary:
        _declare_records(summary, lines)
    if "fingerprints" not in summary["provenance"]:
        _add_fingerprints(folder, summary, lines)
    if "definitions" not in summary:
        names = dict.fromkeys([summary["headline"], *summary["metrics"]])
        summary["definitions"] = {name: metric for name in names if (metric := _definition(name, summary, lines))}
        if any(line.get("criteria_met") and "checklist" in summary["inputs"] for line in lines):
            summary["of_criteria"] = True
            summary["provenance"].setdefault("guide", "")  # People could not rate a checklist then.


def migrate_inputs(folder: Path, saved: Json | None) -> Json | None:
    """The content of inputs/settings.json as it is saved today. `saved` is None if the folder has no such file."""
    if saved is None:
        if not (folder / SUMMARY_FILE).is_file():
            return None
        # The first release kept no copies, but its summary has the settings. It saved a split for every task.
        provenance = read_summary(folder)["provenance"]
        saved = {"directory": str(Path.cwd()), "settings": provenance["settings"], "versions": provenance["versions"]}
        if saved["settings"]["task"].get("split") == "dev":
            saved["settings"]["task"]["split"] = None
    # Earlier releases took only headers from the environment, and did not list them.
    headers = [
        list(place)
        for place, value in leaves(saved.get("settings"))
        if "headers" in place[:3] and isinstance(value, str) and "${" in value
    ]
    return saved | {"from_environment": [*saved.get("from_environment", ()), *headers]}


def migrate_settings(saved: Any, defaults: Any, prefix: str = "") -> Json:
    """The saved settings, with those that later releases have added. Raises ValueError for any of another shape."""
    if not isinstance(saved, dict):
        raise ValueError(f"`{prefix.rstrip('.')}` is missing, or is no mapping.")
    names = [spec.name for spec in fields(defaults)]
    if unknown := [key for key in saved if key not in names]:
        raise ValueError(f"`{prefix}{unknown[0]}` is no setting of this vivid-exp.")
    completed = {}
    for name in names:
        default = getattr(defaults, name)
        if is_dataclass(default):
            completed[name] = migrate_settings(saved.get(name), default, f"{prefix}{name}.")
        else:
            completed[name] = saved.get(name, default)
    return completed


def migrate_sweep(folder: Path, sweep: Json) -> None:
    """The first release did not save its jobs' folders. They are numbered, unless hydra.sweep.subdir named them."""
    for number, job in enumerate(sweep["jobs"]):
        job.setdefault("folder", _folder_of_job(folder, number))


def _folder_of_job(folder: Path, number: int) -> str:
    """Hydra has kept each job's number in its folder."""
    if not (folder / str(number)).is_dir():
        for path in sorted(folder.glob(f"**/{HYDRAS_FILES[1]}")):
            if b"\n    num: %d\n" % number in _content(path):
                return str(path.parents[1].relative_to(folder))
    return str(number)


def migrate_ratings(kept: Json, records: Sequence[Record]) -> None:
    """The first release kept no list of the drawn answers, but gave a corrected mean only where all were drawn."""
    if kept.get("drawn") is None:
        rated = [place for place, record in enumerate(records) if record.key in kept["ratings"]]
        kept["drawn"] = rated if kept["metrics"] else []


def _declare_records(summary: Json, lines: list[Json]) -> None:
    """The first release's summary did not say what its records hold."""
    names = list(lines[0])
    headline = summary["headline"]
    points = list(map(int, summary["distribution"]))
    inputs = names[names.index("score") + 1 : names.index("prediction")]
    # A group that was an input too overwrote that input's text with its labels.
    overwritten = [role for role in inputs if isinstance(lines[0][role], list)]
    summary |= {
        "inputs": inputs,
        "group_names": [*overwritten, *names[names.index("aspects") + 1 : names.index("reasoning")]],
        "scale": {"low": min(points), "high": max(points)} if points else None,
        "display_factor": summary["bounds"]["high"] / max(points) if headline == "mean" else 1,
    }
    if headline == "kendall":
        summary |= {"statistic": "kendall", "cluster_field": "article", "human_field": "human"}
    elif summary["provenance"]["settings"]["task"]["source"] == "lm_eval":
        scores = [line["score"] for line in lines if line["score"] is not None]
        value = summary["metrics"].get(headline)
        is_mean = scores and value and math.isclose(value["value"], fmean(scores), abs_tol=1e-9)
        summary["statistic"] = "mean" if is_mean else None
    for line in lines:
        line |= {input_column(role): "; ".join(line[role]) for role in overwritten}
        if line.get("chosen") is not None:
            line["scorer_note"] = f"chose {', '.join(line['chosen']) or 'none'}; the right key was {line['right_key']}"


def _definition(name: str, summary: Json, lines: list[Json]) -> Metric | None:
    """Earlier releases knew by a metric's name how to compute it."""
    is_headline = name == summary["headline"]
    if summary["provenance"]["settings"]["task"]["source"] == "lm_eval":
        if is_headline:
            kind = Mean if summary.get("statistic", "mean") == "mean" else Reported
            return kind(bounds=summary["bounds"])
        is_accuracy = summary["headline"] == "accuracy" and name == list(summary["metrics"])[1]
        scores = [score for line in lines if (score := (line.get("metrics") or {}).get(name)) is not None]
        is_mean = scores and math.isclose(summary["metrics"][name]["value"], fmean(scores), abs_tol=1e-9)
        return Mean(of=name, on_leaderboard=not is_accuracy) if is_mean else Reported(on_leaderboard=not is_accuracy)
    if summary["headline"] == "kendall":
        return correlation_metrics().get(name)
    scale = Scale(**summary["scale"])
    if name == "mean" and summary.get("step"):  # Only a checklist's mean has a step.
        return Mean(scale=scale, bounds=UNIT)
    if name.startswith("aspect."):
        return aspect_mean(name.removeprefix("aspect."), scale)
    known = {
        "accuracy": Share(),
        **scale_metrics(scale, round(summary["display_factor"])),
        **pair_metrics(),
        **label_metrics(summary["tables"].get("labels", ()), several=True),
        **TEXT_METRICS,
    }
    return known.get(name)


def _add_fingerprints(folder: Path, summary: Json, lines: list[Json]) -> None:
    provenance = summary["provenance"]
    bounds = summary["bounds"]
    provenance["table_key"] = _table_key(summary)
    provenance["data"]["ids_sha256"] = _ids_hash(summary, lines)
    known = deepcopy(provenance)
    if ":" in known["settings"]["task"]["source"]:
        known["score_method_sha256"] = UNKNOWN
    if prompt := known.get("prompt"):
        prompt |= {"task_keys_sha256": UNKNOWN, "examples_sha256": _examples_hash(folder, prompt)}
    if summary["headline"] in ("exact_match", "f1", "rouge_l", "bleu") and "text_metrics" in known:
        # These split a text by other rules then, which the task's language chose.
        known["score_method_sha256"] = digest(["earlier rules", known["text_metrics"].get("language")])
    saved = known.get("predictions")
    if saved and "model" in saved:
        # Such a run kept the description of the model that gave its answers, but not that model's settings.
        origin = known | {"predictions": None, "model": saved["model"], "prompt": saved.get("prompt")}
        saved["fingerprints"] = first = fingerprints_of(origin, "", None).model_dump()
        first["model"] |= dict.fromkeys(("stop", "rejects", "finish_reasons"), UNKNOWN)
        first["prompt"] |= {"task_keys_sha256": UNKNOWN}
    scale = bounds and [bounds["low"], bounds["high"]]
    provenance["fingerprints"] = fingerprints_of(known, summary["headline"], scale).model_dump()


def _ids_hash(summary: Json, lines: list[Json]) -> str:
    """The hash of the ids is known only if the records cover all the items, which the content's hash shows."""
    first_repeat = {(line["id"], line.get("turn")): line for line in lines}.values()
    for added in ((), (BASELINE, BASELINE_CONVERSATION), (BASELINE, BASELINE_CONVERSATION, CONVERSATION)):
        columns = [
            input_column(role) if role in summary["group_names"] else role
            for role in summary["inputs"]
            if role not in added
        ]
        hashes = item_hashes([(line["id"], [str(line[column]) for column in columns]) for line in first_repeat])
        if hashes["content_sha256"] == summary["provenance"]["data"]["content_sha256"]:
            return hashes["ids_sha256"]
    return UNKNOWN


def _examples_hash(folder: Path, prompt: Json) -> str | None:
    with suppress(LookupError, TypeError):
        files = _object(folder / INPUTS / "settings.json")["files"]
        return str([file["sha256"] for file in files if PurePath(file["path"]).name == prompt["examples_from"]][-1])
    return None


def _table_key(summary: Json) -> str:
    """The key that the second release gave the run's table, and so its LaTeX labels."""
    provenance = summary["provenance"]
    bounds = summary["bounds"]
    judge = provenance.get("judge") or {}
    data = provenance["data"]
    of_judge = ("name", "base_url", "revision", "adapter", "extra_body", "chat_template_kwargs", "routing_headers")
    language = None if judge else provenance.get("text_metrics", {}).get("language")
    conditions = {
        "task": {"task": provenance["task"]},
        "data": {"content": data["content_sha256"]},
        "set of pictures": {"images_sha256": data.get("images_sha256")},
        "set of options": {"options": provenance.get("choices")},
        "judge": {f"judge.model.{key}": judge.get(key) for key in of_judge},
        "rubric": {
            "judge.strategy": judge.get("strategy"),
            "scale": bounds and [bounds["low"], bounds["high"]],
            "template": judge.get("template_sha256"),
        },
        "way of judging": {
            "judge.aggregation": judge.get("aggregation"),
            "judge.constrain": judge.get("constrained"),
            "judge.model.temperature": judge.get("temperature"),
            "judge.samples": judge.get("samples"),
            "judge.images": judge.get("images", False),
        },
        "baseline": {"answers": (provenance.get("baseline") or {}).get("answers_sha256")},
        "metric": {"metric": summary["headline"], "language": language},
    }
    return digest(conditions)[:6]


def files_of_earlier_release(folder: Path) -> list[str]:
    """The files that a release without manifests wrote, as far as its other files show them."""
    names: list[str] = []
    if b"\nstore_dir:" in _content(folder / HYDRAS_FILES[0]):
        names += [*HYDRAS_FILES, RUN_LOG]
    inputs = _object(folder / INPUTS / "settings.json")
    if "settings" in inputs:
        copies = [file.get("copied_to") for file in inputs.get("files", ())]
        names += [f"{INPUTS}/{name}" for name in ("settings.json", *filter(None, copies))] + [RUN_LOG, *VLLM_FILES]
    settings = _object(folder / SUMMARY_FILE).get("provenance", {}).get("settings")
    if settings or (names and (folder / ITEMS_FILE).is_file()):
        names += [*RESULT_FILES, AGREEMENT_FILE, "thumbnails.json", RUN_LOG, *VLLM_FILES]
        names += _files_of_task(folder, settings or inputs.get("settings") or {})
    if {"format", "id", "jobs"} <= _object(folder / "sweep.json").keys():
        names += ["sweep.json", "multirun.yaml", ".submitit"]
    elif b"\nstore_dir:" in _content(folder / "multirun.yaml"):
        names += ["multirun.yaml"]
    if "sweep.json" in names or {"format", "tables", "pairs"} <= _object(folder / "comparison.json").keys():
        names += ["comparison.json", "report.html", "suspect_items.csv"]
        names += [f"leaderboard.{suffix}" for suffix in ("csv", "md", "tex")]
        names += [f"figures/{path.name}" for path in folder.glob("figures/table[0-9]*_*.p[dn][fg]")]
    return [name for name in names if (folder / name).exists()]


def _files_of_task(folder: Path, settings: Json) -> list[str]:
    task = settings.get("task", {})
    if task.get("source") == "summeval":
        return ["seg.scores"]
    if task.get("source") == "koffvqa":
        saved = task["predictions"]
        stem = PurePath(saved).stem.removesuffix("_gen") if saved else PurePath(str(settings["model"]["name"])).name
        stem = re.sub(r"[^\w.-]+", "_", stem)[:60]
        return [f"{stem}_gen.xlsx", f"{stem}_eval.xlsx", f"{stem}_scores.csv"]
    return ["lm_eval/results.json", *(f"lm_eval/{path.name}" for path in folder.glob("lm_eval/samples_*.jsonl"))]


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _object(path: Path) -> Json:
    try:
        return dict(json.loads(_content(path)))
    except (ValueError, TypeError, RecursionError):
        return {}
