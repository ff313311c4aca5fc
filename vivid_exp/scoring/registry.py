"""The kinds of scoring that a task file can name, and the statistics by which their runs are compared."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from vivid_exp.core.errors import ConfigError
from vivid_exp.scoring.checklist import ChecklistScorer
from vivid_exp.scoring.choice.scorer import ChoiceScorer, MultiLabelScorer
from vivid_exp.scoring.correlation import kendall_of_records
from vivid_exp.scoring.pairwise import PairwiseScorer
from vivid_exp.scoring.rubric.scorer import RubricScorer
from vivid_exp.scoring.scorer import Scorer
from vivid_exp.stats.resampling import Statistic

SCORERS: dict[str, type[Scorer]] = {
    "judged": RubricScorer,
    "choice": ChoiceScorer,
    "multi_label": MultiLabelScorer,
    "checklist": ChecklistScorer,
}


def as_configured(scorer: Scorer) -> Scorer:
    """A task's scorer, turned to pairs by `judge.baseline`, and with any text metrics added."""
    settings = scorer.settings
    if not isinstance(scorer, RubricScorer):
        if settings.judge.baseline:
            raise ConfigError(f"{scorer.task.name} has no rubric to compare two answers by. Drop judge.baseline.")
        return scorer
    judged = PairwiseScorer(scorer) if settings.judge.baseline else scorer
    if not (metrics := scorer.keys.metrics if settings.task.metrics is None else settings.task.metrics):
        return judged
    from vivid_exp.scoring.text.scorer import TextScorer

    return TextScorer(judged, metrics, scorer.keys.language)


def _corpus_score(name: str, records: Sequence[dict[str, Any]]) -> Statistic:
    from vivid_exp.scoring.text.metrics import corpus_statistic

    return corpus_statistic(name, [record[f"{name}_counts"] for record in records])


# Each takes scored records as items.jsonl has them, and gives a headline that is no mean of their scores.
STATISTICS: dict[str, Callable[[Sequence[dict[str, Any]]], Statistic]] = {
    "kendall": kendall_of_records,
    "chrf": partial(_corpus_score, "chrf"),
    "bleu": partial(_corpus_score, "bleu"),
}
