"""Items whose reference may be wrong, because all the models of one table give the same answer against it."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from vivid_exp.core.text import fold
from vivid_exp.results.comparison import SuspectItem
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.record import Record
from vivid_exp.stats.item_analysis import choices_beyond_chance, texts_that_agree

_FEWEST_MODELS = 4
_MOST, _MOST_SHARE = 20, 0.1  # The list has room for the larger of these.
_POOR = 0.25  # A score this near to the scale's worst end goes against the reference.


def suspect_items(table: int, runs: Sequence[SavedRun]) -> list[SuspectItem]:
    """`runs` are in order from the best down. The most suspect item comes first."""
    runs = _best_of_each_model(
        run for run in runs if run.scores and run.summary.statistic and not run.summary.human_field
    )
    if len(runs) < _FEWEST_MODELS:
        return []
    best = runs[0]
    bounds = best.summary.bounds
    units = [unit for unit in best.scores if all(unit in run.scores for run in runs)]
    if not bounds or best.summary.of_pairs or not units:
        return []
    by_unit = [{record.unit: record for record in reversed(run.records)} for run in runs]
    records = [[of_run[unit] for of_run in by_unit] for unit in units]
    scores = [[run.scores[unit] for run in runs] for unit in units]
    worst, sign = (bounds.low, 1) if best.summary.higher_is_better else (bounds.high, -1)
    merits = [max(sign * (score - worst) for score in row) / (bounds.high - bounds.low) for row in scores]
    failed = [n for n, row in enumerate(records) if merits[n] <= _POOR and all(record.is_rateable for record in row)]
    agreed = _with_one_answer(records, sorted(failed, key=merits.__getitem__)) if failed else []
    return [
        SuspectItem(
            id=records[n][0].id,
            turn=records[n][0].turn,
            table=table,
            reason="all_agree_against_the_reference",
            mean=fmean(scores[n]),
            inputs=best.data_of(records[n][0]),
            best_runs_answer=records[n][0].prediction,
        )
        for n in agreed[: max(_MOST, round(_MOST_SHARE * len(units)))]
    ]


def _best_of_each_model(runs: Iterable[SavedRun]) -> list[SavedRun]:
    """A model repeats its mistakes whatever its prompt or its sampling, so its further runs are no further evidence."""
    best: dict[object, SavedRun] = {}
    for run in runs:
        model = run.fingerprints.model
        if "name" in model:
            best.setdefault((model["name"], model.get("adapter")), run)
        else:  # Only a label can tell that two files of saved answers are one model's.
            best.setdefault(run.summary.provenance.settings["model"].get("label") or tuple(model.values()), run)
    return list(best.values())


def _with_one_answer(records: Sequence[Sequence[Record]], failed: Sequence[int]) -> list[int]:
    """Those `failed` items that got much the same answer from all. If the answers differ, the item is only hard."""
    if records[failed[0]][0].right_key is None:
        answers = [[_words(record.prediction or "") for record in row] for row in records]
        asked = [_words(" ".join(map(str, row[0].inputs.values()))) for row in records]
        return texts_that_agree(answers, asked, failed)
    chosen = [[record.chosen_key for record in row] for row in records]
    right = [[record.right_key for record in row] for row in records]
    agreed = [n for n in failed if len({str(record.chosen) for record in records[n]}) == 1]
    return choices_beyond_chance(chosen, right, agreed)


def _words(text: str) -> set[str]:
    return set(fold(text).split())
