"""Drawing a sample of answers for people to rate, blind to the model and to the judge."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, dropwhile, groupby, islice
from pathlib import Path
from statistics import median, pstdev

from vivid_exp.analysis.draws import place_in_draw
from vivid_exp.analysis.guide import for_people
from vivid_exp.analysis.labels import rubric_names
from vivid_exp.analysis.people import ratings_in
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.grader_view import shown_fields, shown_pair
from vivid_exp.data.checklists import criteria_in
from vivid_exp.data.ratings import Draw, RowId, is_shown_first
from vivid_exp.data.sheets import RATER_COLUMN, RatingForm, find_sheets, read_sheets
from vivid_exp.data.spreadsheets import Rows
from vivid_exp.data.tables import Layout
from vivid_exp.results.numbers import number_text
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.results.summary import Summary
from vivid_exp.scoring.record import Record
from vivid_exp.stats.corrected import FEWEST_RATED

_MARGIN = 1.96  # A 95% interval reaches this many standard errors to each side.
_DETECTABLE = 2.8  # A difference of this many standard errors is found 4 times in 5.
_SHARED = 0.15  # At most this share of each rater's rows goes to all of them, which shows how well they agree.
_Place = tuple[int, str]


@dataclass(frozen=True)
class RatingSheets:
    rows: dict[str | None, Rows]  # These are by rater. A sheet that is for nobody in particular is under None.
    drawn: int
    answers: int  # The sheets hold `drawn` of this many different answers.
    form: RatingForm
    guide: str
    outlook: str  # This says what the ratings will be able to show.


def draw_sheets(
    runs: Sequence[SavedRun], size: int, seed: int, exclude: Sequence[Path] = (), raters: Sequence[str] = ()
) -> RatingSheets:
    """Items are drawn, each with the answers of all the runs, so that one rater compares the runs on the same ones."""
    if size < 1 or seed < 0:
        raise ConfigError("--n must be at least 1, and --seed at least 0.")
    _check_names(raters)
    first = runs[0].summary
    form = _common_form(runs)
    answers = _in_order_of_draw(runs, Draw(seed))
    done = read_sheets(find_sheets(exclude), form, Layout.for_command((), None)).listed | ratings_in(runs).keys()
    left = [(place, record) for place, record in answers if record.key not in done]
    if not left:
        raise ConfigError(
            "These runs have no answer left to rate." if answers else "These runs have no answer to rate."
        )
    items = [[record for _, record in of_item] for _, of_item in groupby(left, key=lambda answer: answer[0])]
    begun = {record.unit for _, record in answers if record.key in done}
    if raters:
        # The rest of an item that was begun would go to another person, who could not compare it with the others.
        items = list(dropwhile(lambda records: records[0].unit in begun, items)) or items
    shared, parts = _dealt(items, size, max(1, len(raters)), lambda record: len(_rows(record, first)))
    judges = frozenset(run.judge_stamp for run in runs if run.summary.provenance.judge)
    rows: dict[str | None, Rows] = {}
    names: Sequence[str | None] = raters or (None,)
    for number, (rater, part) in enumerate(zip(names, parts, strict=True), start=int(len(raters) > 1)):
        blanks = {"score": None, "comment": None, **({RATER_COLUMN: rater} if rater else {})}
        # The rows stay in the order of the draw, so that those above any line are a random sample too.
        rows[rater] = [
            {"id": str(RowId(record.key, draw, judges, criterion)), **columns, **blanks}
            for draw, records in ((Draw(seed), shared), (Draw(seed, part=number), part))
            for record in records
            for criterion, columns in _rows(record, first).items()
        ]
    drawn = [*shared, *chain.from_iterable(parts)]
    reached = {record.unit for record in drawn} | begun
    outlook = _outlook(runs, len(reached), len(drawn) == len(left))
    return RatingSheets(rows, len(drawn), len(answers), form, for_people(str(first.provenance.guide)), outlook)


def _check_names(raters: Sequence[str]) -> None:
    if odd := [name for name in raters if not re.fullmatch(r"\w[\w .-]{,40}", name)]:
        raise ConfigError(f"A rater's name goes into a file's, and {odd[0]!r} cannot. Use letters, digits and spaces.")
    if len({name.casefold() for name in raters}) < len(raters):
        raise ConfigError("--raters names one person twice.")


def _in_order_of_draw(runs: Sequence[SavedRun], draw: Draw) -> list[tuple[_Place, Record]]:
    """Each different answer, at the first place that it has."""
    placed = [
        (place_in_draw(run, record, draw), record) for run in runs for record in run.records if record.is_rateable
    ]
    answers: dict[str, tuple[_Place, Record]] = {}
    for place, record in sorted(placed, key=lambda answer: (answer[0], answer[1].key)):
        answers.setdefault(record.key, (place, record))
    return list(answers.values())


def _dealt(
    items: Sequence[Sequence[Record]], size: int, raters: int, rows_of: Callable[[Record], int]
) -> tuple[list[Record], list[list[Record]]]:
    """The answers that all the raters get, and each rater's own. Each of those is an unbroken stretch of the draw."""
    waiting = deque(items)

    def rows(answers: Iterable[Record]) -> int:
        return sum(map(rows_of, answers))

    shared: list[Record] = []
    total = rows(chain.from_iterable(islice(items, size * raters)))
    if raters > 1:
        if 2 * rows(waiting[0]) <= size:
            shared += waiting.popleft()
        # Where the answers are too few to fill the sheets, more of them go to everyone.
        most = max(_SHARED * size, (size * raters - total) / (raters - 1))
        while waiting and rows([*shared, *waiting[0]]) <= min(most, size):
            shared += waiting.popleft()
    parts: list[list[Record]] = []
    for rater in range(raters):
        room = size - rows(shared)
        part: list[Record] = []
        # An item is left for each later rater.
        while waiting and room > 0 and (not part or len(waiting) >= raters - rater):
            for record in waiting.popleft():
                if room >= rows_of(record) or not (shared or part):
                    part.append(record)
                room -= rows_of(record)
        parts.append(part)
    if not shared and not all(parts):
        raise ConfigError(f"These runs have too few items left for {raters} raters with {size} rows each.")
    return shared, parts


def _common_form(runs: Sequence[SavedRun]) -> RatingForm:
    if other := next((run for run in runs if run.summary.provenance.guide is None), None):
        task = other.summary.provenance.task
        raise ConfigError(f"{other.folder} is a run of {task}, which has no answers for people to rate.")
    form = runs[0].summary.rating_form
    if (
        not form
        or len(
            {(run.summary.provenance.task, run.summary.scale, *run.summary.grades, *run.summary.inputs) for run in runs}
        )
        > 1
    ):
        raise ConfigError("These runs are of several tasks, and a sheet has one task's rubric. Pass the runs of one.")
    by_guide = {for_people(str(run.summary.provenance.guide)): run for run in runs}
    if len(by_guide) > 1:
        examples = list(by_guide.values())
        found = "; ".join(f"{name} in {run.folder}" for name, run in zip(rubric_names(examples), examples, strict=True))
        raise ConfigError(
            f"These runs have {len(examples)} rubrics, and a sheet has one: {found}. Pass the runs of one."
        )
    return form


def _rows(record: Record, summary: Summary) -> dict[tuple[int, int] | None, dict[str, object]]:
    """What raters see of an answer. A checklist has a row for each criterion, under its number and their count."""
    fields = shown_fields({role: str(text) for role, text in record.inputs.items()}, summary.spoken_inputs)
    if summary.of_criteria:
        criteria = criteria_in(fields.pop("checklist"))
        return {
            (number, len(criteria)): {**fields, "prediction": record.prediction, "criterion": text, "points": points}
            for number, (text, points) in enumerate(criteria, start=1)
        }
    if not summary.of_pairs:
        return {None: {**fields, "prediction": record.prediction}}
    shared, first, second = shown_pair(fields, record.prediction or "")
    if not is_shown_first(record.key):
        first, second = second, first
    return {None: {**shared, "answer_a": first, "answer_b": second}}


def _outlook(runs: Sequence[SavedRun], items: int, is_all: bool) -> str:
    """What the ratings will be able to show. People's scores are taken to vary as much as the judge's."""
    scored = [run.scores for run in runs if run.scores]
    bounds = runs[0].summary.bounds
    reach = f"The ratings will cover {items} items"
    if len(runs) > 1:
        reach += f", each in all {len(runs)} runs"
    if items < FEWEST_RATED:
        return f"{reach}, and a correction needs {FEWEST_RATED}." + ("" if is_all else " Raise --n.")
    if not scored:
        return f"{reach}."
    margin = _MARGIN * median(pstdev(scores.values()) for scores in scored) / math.sqrt(items)
    shows = f"a mean to within about {number_text(margin, bounds)}"
    gaps = [[a[unit] - b[unit] for unit in a.keys() & b.keys()] for a, b in combinations(scored[:20], 2)]
    if spreads := [pstdev(of_pair) for of_pair in gaps if of_pair]:
        smallest = number_text(_DETECTABLE * median(spreads) / math.sqrt(items), bounds)
        shows += f", and a difference of about {smallest} between two runs"
    return f"{reach}. They can show {shows}; less where the judge agrees well. Four times the items halve that."
