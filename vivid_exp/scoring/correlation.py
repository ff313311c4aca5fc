"""The tested model is itself a judge, and is measured by how well its scores follow people's ratings.

Each item has the fields `article`, `system` and `human`, and may have `human_ASPECT` for an aspect.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vivid_exp.core.transcripts import Scale, Score, Transcript
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import Declaration, correlation_metrics
from vivid_exp.scoring.record import Record
from vivid_exp.scoring.scorer import Findings, Scorer
from vivid_exp.stats.correlations import CORRELATIONS, correlate, correlation, with_jackknife_interval
from vivid_exp.stats.estimates import Grid, Metrics, mean_with_interval

if TYPE_CHECKING:
    from pandas import DataFrame


class CorrelationScorer(Scorer):
    def __init__(self, scale: Scale) -> None:
        self._scale = scale

    async def score(self, transcript: Transcript, models: Models) -> Score:
        return Score(transcript.given_score)

    def declare(self, scores: Sequence[Score]) -> Declaration:
        return Declaration(
            headline="kendall",
            definitions=correlation_metrics(),
            scale=self._scale,
            cluster_field="article",
            human_field="human",
        )

    def findings(self, records: Sequence[Record]) -> Findings:
        found = Findings()
        scored = [record for record in records if record.is_scored]
        if not scored:
            return found
        aspects: Grid = {}
        for name in scored[0].aspects:
            if f"human_{name}" in scored[0].inputs and (row := correlations(_by_item(scored, name))):
                aspects[name] = {**row}
        items = _by_item(scored)
        found.tables = {name: table for name, table in {"aspects": aspects, "levels": _levels(items)}.items() if table}
        if math.isnan(correlate("kendall", items.score, items.human)):
            found.warnings.append("There is no correlation: the model, or the people, gave every summary one score.")
        return found


def correlations(items: "DataFrame", by: str | None = None) -> Metrics:
    """Each kind that exists, with an interval clustered by article."""
    groups = list(items[by]) if by else None
    estimates = {}
    for kind in CORRELATIONS:
        statistic = correlation(kind, items.score, items.human, groups)
        if estimate := with_jackknife_interval(statistic, list(items.article)):
            estimates[kind] = estimate
    return estimates


def _by_item(scored: Sequence[Record], aspect: str | None = None) -> "DataFrame":
    """One row for each item, with the mean over its repeats."""
    import pandas as pd

    rows = [
        {
            "id": record.id,
            "article": record.inputs["article"],
            "system": record.inputs["system"],
            "score": record.aspects[aspect] if aspect else record.score,
            "human": record.inputs[f"human_{aspect}" if aspect else "human"],
        }
        for record in scored
    ]
    return pd.DataFrame(rows).groupby(["id", "article", "system"], as_index=False).mean().round(9)


def _levels(items: "DataFrame") -> Grid:
    """The mean correlation within an article, and the correlation between the systems' means."""
    levels: Grid = {}
    articles = [rows for _, rows in items.groupby("article") if rows.score.nunique() > 1 and rows.human.nunique() > 1]
    if articles:
        levels["per_article"] = {"n": len(articles)}
        for kind in CORRELATIONS:
            within = [[correlate(kind, rows.score, rows.human)] for rows in articles]
            levels["per_article"][kind] = mean_with_interval(within, -1, 1)
    if (systems := items.system.nunique()) > 2 and (between := correlations(items, by="system")):
        levels["per_system"] = {"n": systems, **between}
    return levels
