"""What makes runs comparable, and why two are not."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import PurePath

from vivid_exp.analysis.labels import data_name, rubric_names
from vivid_exp.core.text import digest
from vivid_exp.results.saved_run import SavedRun

_JUDGE = ("name", "base_url", "revision", "adapter", "extra_body", "chat_template_kwargs", "routing_headers")
_MOST_NAMED = 5


def conditions(run: SavedRun) -> dict[str, dict[str, object]]:
    """Runs are comparable where all of these settings are equal. The first kind that differs is the reason why not."""
    summary, provenance, judge = run.summary, run.summary.provenance, run.summary.provenance.judge or {}
    bounds, text_metrics = summary.bounds, (provenance.model_extra or {}).get("text_metrics", {})
    return {
        "task": {"task": provenance.task},
        "data": {"content": provenance.data.content_sha256},
        "set of pictures": {"images_sha256": provenance.data.images_sha256},
        "set of options": {"options": provenance.choices},
        "judge": {f"judge.model.{key}": judge.get(key) for key in _JUDGE},
        "rubric": {
            "judge.strategy": judge.get("strategy"),
            "scale": bounds and [bounds.low, bounds.high],
            "template": judge.get("template_sha256"),
        },
        "way of judging": {
            "judge.aggregation": judge.get("aggregation"),
            "judge.constrain": judge.get("constrained"),
            "judge.model.temperature": judge.get("temperature"),
            "judge.samples": judge.get("samples"),
            "judge.images": judge.get("images", False),
        },
        "baseline": {"answers": (provenance.baseline or {}).get("answers_sha256")},
        "metric": {"metric": summary.headline, "language": None if judge else text_metrics.get("language")},
    }


def comparable_sets(runs: Sequence[SavedRun], apart_from: Collection[str] = ()) -> list[list[SavedRun]]:
    alike = defaultdict(list)
    for run in runs:
        alike[digest({kind: own for kind, own in conditions(run).items() if kind not in apart_from})].append(run)
    return list(alike.values())


def why_apart(run: SavedRun, earlier: Sequence[SavedRun]) -> str | None:
    """Why the run is in none of the earlier tables, each of which is given by one run. It names the most like it."""
    if not earlier:
        return None
    kinds = list(conditions(run))
    number = max(range(len(earlier)), key=lambda place: kinds.index(_first_difference(run, earlier[place])))
    return f"Not comparable with table {number + 1}: {difference_between(run, earlier[number])}"


def _first_difference(run: SavedRun, other: SavedRun) -> str:
    theirs = conditions(other)
    return next(kind for kind, own in conditions(run).items() if own != theirs[kind])


def difference_between(run: SavedRun, other: SavedRun) -> str:
    """The setting that keeps two runs apart, with both of its values."""
    kind = _first_difference(run, other)
    ours, theirs = conditions(run)[kind], conditions(other)[kind]
    setting = next(key for key in ours if ours[key] != theirs[key])
    values = [_text(ours[setting]), _text(theirs[setting])]
    match setting:
        case "task" | "metric":
            return f"another {kind} ({values[0]}, not {values[1]})."
        case "content":
            return f"other data ({data_name(run)}, not {data_name(other)}).{_changed_rows(run, other)}"
        case "template":
            return "another rubric ({}, not {}).".format(*rubric_names([run, other]))
        case "answers":
            paths = [(own.summary.provenance.baseline or {}).get("path", "none") for own in (run, other)]
            return f"another baseline ({paths[0]}, not {paths[1]}{', which has changed' * (paths[0] == paths[1])})."
        case "images_sha256":
            return f"other pictures (those of {data_name(run)} differ from those of {data_name(other)})."
        case "judge.model.name":
            values = (
                [PurePath(own).name for own in values] if len({PurePath(own).name for own in values}) > 1 else values
            )
    hint = f" If both serve one model, run again with judge.model.same_as={values[1]}" * setting.endswith("base_url")
    return f"another {kind} ({setting} is {values[0]}, not {values[1]}).{hint}"


def _text(value: object) -> str:
    return value if isinstance(value, str) else "none" if value is None else json.dumps(value, ensure_ascii=False)


def _changed_rows(run: SavedRun, other: SavedRun) -> str:
    ours, theirs = ({record.unit: own.data_of(record) for record in own.records} for own in (run, other))
    changed = [
        f"{unit} ({str(next(iter(fields.values())))[:30]}: {', '.join(k for k in fields if fields[k] != known.get(k))})"
        for unit, fields in ours.items()
        if (known := theirs.get(unit, fields)) != fields
    ]
    if not (same := len(ours.keys() & theirs.keys()) - len(changed)):
        return ""
    lists = {"Changed": changed, "Only here": [*ours.keys() - theirs], "Only there": [*theirs.keys() - ours]}
    named = "".join(f" {title}: {_some_of(own)}." for title, own in lists.items() if own)
    return f"{named} `compare --shared-items` compares the {same} items that are the same."


def _some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return "; ".join(sorted(names)[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
