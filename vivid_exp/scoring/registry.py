"""The kinds of scoring that a task file can name, and the statistics by which their runs are compared."""

from collections.abc import Callable, Sequence

from pydantic import JsonValue

from vivid_exp.scoring.choice.scorer import ChoiceScorer, MultiLabelScorer
from vivid_exp.scoring.correlation import kendall_of_records
from vivid_exp.scoring.rubric.scorer import RubricScorer
from vivid_exp.scoring.scorer import Scorer
from vivid_exp.stats.resampling import Statistic

SCORERS: dict[str, type[Scorer]] = {
    "judged": RubricScorer,
    "choice": ChoiceScorer,
    "multi_label": MultiLabelScorer,
}
# Each takes scored records as items.jsonl has them, and gives a headline that is no mean of their scores.
STATISTICS: dict[str, Callable[[Sequence[dict[str, JsonValue]]], Statistic]] = {
    "kendall": kendall_of_records,
}
