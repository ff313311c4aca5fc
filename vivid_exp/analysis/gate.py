"""Whether a new run is shown worse than an old one, for a check in CI."""

from dataclasses import dataclass

from vivid_exp.analysis.conditions import OTHER_IDS, are_comparable, difference_between
from vivid_exp.analysis.labels import origin_of
from vivid_exp.analysis.pairs import difference
from vivid_exp.core.errors import ConfigError
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.scoring.record import Record
from vivid_exp.stats.paired import ALPHA, Difference

_MOST_SHOWN = 10


@dataclass(frozen=True)
class Check:
    gap: Difference  # This is the new run's headline minus the old one's.
    is_worse: bool
    fell_most: list[tuple[Record, float, float]]  # Each new record comes with its item's old and new score.
    remembered: int  # This many of the new run's answers came from the store, and may be an earlier model's.


def require_comparable(new: SavedRun, old: SavedRun) -> None:
    if not are_comparable(new, old):
        raise ConfigError(f"The two runs cannot be compared: the new one has {difference_between(new, old)}")
    # An earlier release's run of a sample has no hash of its ids, so the records are compared too.
    ours, theirs = ({record.unit: run.data_of(record) for record in run.records} for run in (new, old))
    if any(theirs.get(unit, item) != item for unit, item in ours.items()):
        raise ConfigError(f"The two runs cannot be compared: the new one has {OTHER_IDS}")
    if new.clusters.keys() != old.clusters.keys():
        shared = len(new.clusters.keys() & old.clusters.keys())
        raise ConfigError(
            f"The two runs cannot be compared: they have {len(new.clusters)} and {len(old.clusters)} items, and share "
            f"{shared}. Give both the same limit and seed."
        )
    if new.summary.complete and (lost := len(old.scores.keys() - new.scores.keys())):
        raise ConfigError(
            f"The two runs cannot be compared: the new one has no score for {lost} of the old one's items."
        )


def check(new: SavedRun, old: SavedRun, margin: float) -> Check:
    """The new run is worse where the whole 95% interval of the difference lies beyond the margin."""
    gap = difference(new, old)
    if not gap or gap.low is None or gap.high is None:
        raise ConfigError("The two runs cannot be compared: they have no scores that can be tested item by item.")
    sign = 1 if new.summary.higher_is_better else -1
    falls = {unit: sign * (old.scores[unit] - score) for unit, score in new.scores.items() if unit in old.scores}
    records = {record.unit: record for record in reversed(new.records)}
    fallen = sorted((unit for unit, fall in falls.items() if fall > 0), key=lambda unit: -falls[unit])[:_MOST_SHOWN]
    is_worse = gap.p < ALPHA and max(sign * gap.low, sign * gap.high) < -margin
    fell_most = [(records[unit], old.scores[unit], new.scores[unit]) for unit in fallen]
    return Check(gap, is_worse, fell_most, origin_of(new).get("model", {}).get("remembered", 0))
