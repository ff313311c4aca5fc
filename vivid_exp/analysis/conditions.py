"""Which runs are comparable, and why two are not."""

import json
from collections.abc import Callable, Collection, Sequence
from itertools import combinations
from pathlib import PurePath
from typing import TypeVar

from vivid_exp.analysis.labels import data_name, rubric_names
from vivid_exp.core.text import digest
from vivid_exp.results.fingerprints import UNKNOWN, Parts, alike, differences, without
from vivid_exp.results.saved_run import SavedRun

T = TypeVar("T")
_MOST_NAMED = 5
OTHER_IDS = "the same items under other ids, so they cannot be paired. Give each item one id in both."
# A message names the first kind that differs. A part that is not listed belongs to the judge.
_KINDS = {
    "task": ["task"],
    "data": ["content_sha256", "ids_sha256"],
    "set of pictures": ["images_sha256"],
    "set of options": ["options"],
    "judge": [],
    "rubric": [
        "judge.strategy",
        "judge.scale",
        "judge.template_sha256",
        "judge.system_sha256",
        "judge.words",
        "judge.examples_sha256",
        "judge.score_method",
    ],
    "way of judging": [
        *("judge.aggregation", "judge.constrained", "judge.model.temperature", "judge.samples", "judge.images"),
        "judge.model.max_tokens",
    ],
    "baseline": ["judge.baseline"],
    "metric": ["judge.metric", "judge.language"],
}
_SHOWN_AS = {"judge.constrained": "judge.constrain", "judge.scale": "scale", "judge.language": "language"}


def conditions(run: SavedRun) -> Parts:
    """Runs are comparable where none of these differ."""
    return run.fingerprints.data | {f"judge.{key}": value for key, value in run.fingerprints.judge.items()}


def subject(run: SavedRun) -> Parts:
    """What was judged, and on which scale. Runs that share this may differ in their judge and their rubric."""
    scoring = {key: run.fingerprints.judge.get(key) for key in ("baseline", "scale", "metric")}
    return without(run.fingerprints.data, ["task"]) | scoring | {"grades": list(run.summary.grades)}


def are_rated_apart(one: Sequence[SavedRun], other: Sequence[SavedRun]) -> bool:
    """Whether these are runs of two tasks, each of which has ratings of its own, and so asks for something else."""
    first, second = (
        {record.key: record.ratings for run in runs for record in run.records if record.ratings}
        for runs in (one, other)
    )
    shared = first.keys() & second.keys()
    differ = bool(first and second) and (not shared or any(first[key] != second[key] for key in shared))
    return differ and one[0].summary.provenance.task != other[0].summary.provenance.task


def on_one_subject(tables: Sequence[T], runs_of: Callable[[T], Sequence[SavedRun]]) -> list[list[T]]:
    """Sets of tables whose runs differ only in how they were judged. In each set, the oldest table comes first."""
    in_order = sorted(tables, key=lambda table: min(run.summary.provenance.started for run in runs_of(table)))
    found = []
    for members in alike(in_order, lambda table: subject(runs_of(table)[0])):
        if any(are_rated_apart(runs_of(one), runs_of(other)) for one, other in combinations(members, 2)):
            found += alike(members, lambda table: {"task": runs_of(table)[0].summary.provenance.task})
        else:
            found.append(members)
    return found


def sets_by(runs: Sequence[SavedRun], parts_of: Callable[[SavedRun], Parts]) -> list[list[SavedRun]]:
    """The sets are in the order of the runs. A run with an unknown part joins the earliest run that it fits."""
    place = {run: number for number, run in enumerate(runs)}
    sets = alike(sorted(runs, key=lambda run: run.summary.provenance.started), parts_of)
    return sorted((sorted(members, key=place.__getitem__) for members in sets), key=lambda members: place[members[0]])


def comparable_sets(runs: Sequence[SavedRun], apart_from: Collection[str] = ()) -> list[list[SavedRun]]:
    ignored = [part for kind in apart_from for part in _KINDS[kind]]
    return sets_by(runs, lambda run: without(conditions(run), ignored))


def are_comparable(one: SavedRun, other: SavedRun) -> bool:
    return not differences(conditions(one), conditions(other))


def fullest_record(runs: Sequence[SavedRun]) -> SavedRun:
    """The run that stands for a comparable set: the first of those with the fewest unknown parts."""
    return min(runs, key=lambda run: list(conditions(run).values()).count(UNKNOWN))


def table_keys(sets: Sequence[Sequence[SavedRun]]) -> list[str]:
    """Each set's key is that of its earliest run, so that it stays the same when runs are added."""
    keys: list[str] = []
    for members in sets:
        first = min(members, key=lambda run: run.summary.provenance.started)
        released = first.summary.provenance.table_key
        keys.append(released if released and released not in keys else digest(conditions(first))[:6])
    return keys


def why_apart(run: SavedRun, earlier: Sequence[SavedRun]) -> str | None:
    """Why the run is in none of the earlier tables. `earlier` has one run of each, and the most similar is named."""
    places = [place for place, other in enumerate(earlier) if not are_comparable(run, other)]
    if not places:
        return None
    number = max(places, key=lambda place: list(_KINDS).index(_first_difference(run, earlier[place])[0]))
    return f"Not comparable with table {number + 1}: {difference_between(run, earlier[number])}"


def _first_difference(run: SavedRun, other: SavedRun) -> tuple[str, str]:
    """The kind and the name of the first part in which the two runs differ."""
    kinds = {
        part: next((kind for kind, parts in _KINDS.items() if part in parts), "judge")
        for part in differences(conditions(run), conditions(other))
    }
    part = min(kinds, key=lambda part: list(_KINDS).index(kinds[part]))
    return kinds[part], part


def difference_between(run: SavedRun, other: SavedRun) -> str:
    """The setting that keeps two runs apart, with both of its values."""
    kind, part = _first_difference(run, other)
    values = [_value_text(conditions(run).get(part)), _value_text(conditions(other).get(part))]
    hint = ""
    if "true" in values:  # A switch that is off is left out of a fingerprint.
        values = ["true" if value == "true" else "false" for value in values]
    match part:
        case "task" | "judge.metric":
            return f"another {kind} ({values[0]}, not {values[1]})."
        case "content_sha256":
            return f"other data ({data_name(run)}, not {data_name(other)}).{_changed_rows(run, other)}"
        case "ids_sha256":
            return OTHER_IDS
        case "judge.template_sha256":
            return "another rubric ({}, not {}).".format(*rubric_names([run, other]))
        case "judge.examples_sha256":
            return "other examples for the judge."
        case "judge.score_method":
            return "another `score` method, since the code in its file differs."
        case "judge.baseline":
            paths = [(each.summary.provenance.baseline or {}).get("path", "none") for each in (run, other)]
            changed = ", which has changed" if paths[0] == paths[1] else ""
            return f"another baseline ({paths[0]}, not {paths[1]}{changed})."
        case "images_sha256":
            return f"other pictures (those of {data_name(run)} differ from those of {data_name(other)})."
        case "judge.model.version" if conditions(run)["judge.model.engine"] == "function":
            return "another judge (its function has changed, and has no judge.model.revision)."
        case "judge.model.version":
            return f"another judge (its address served the version {values[0]}, not {values[1]})."
        case "judge.model.name" if PurePath(values[0]).name != PurePath(values[1]).name:
            values = [PurePath(value).name for value in values]
        case "judge.model.base_url":
            hint = f" If both serve one model, run again with judge.model.same_as={values[1]}"
    return f"another {kind} ({_SHOWN_AS.get(part, part)} is {values[0]}, not {values[1]}).{hint}"


def _value_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return "none" if value is None else json.dumps(value, ensure_ascii=False)


def _changed_rows(run: SavedRun, other: SavedRun) -> str:
    ours = {record.unit: run.data_of(record) for record in run.records}
    theirs = {record.unit: other.data_of(record) for record in other.records}
    changed = []
    for unit, fields in ours.items():
        if unit in theirs and theirs[unit] != fields:
            opening = str(next(iter(fields.values())))[:30]
            roles = [role for role in fields if fields[role] != theirs[unit].get(role)]
            changed.append(f"{unit} ({opening}: {', '.join(roles)})")
    same = len(ours.keys() & theirs.keys()) - len(changed)
    if not same:
        return ""
    lists = {"Changed": changed, "Only here": [*ours.keys() - theirs], "Only there": [*theirs.keys() - ours]}
    named = "".join(f" {title}: {_first_few(units)}." for title, units in lists.items() if units)
    return f"{named} `compare --shared-items` compares the {same} items that are the same."


def _first_few(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return "; ".join(sorted(names)[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
