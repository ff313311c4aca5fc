"""The tested model is itself a judge, and is measured by how well its scores follow people's ratings.

Each item has the fields `article`, `system` and `human`, and may have `human_ASPECT` for an aspect.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pydantic import JsonValue

from vivid_exp.core.transcripts import Item, Scale, Transcript
from vivid_exp.models.model import Models
from vivid_exp.scoring.scorer import Bounds, Declaration, Findings, Scorer, ScorerKeys, TaskContext
from vivid_exp.stats.correlations import CORRELATIONS, correlate, correlation, with_jackknife_interval
from vivid_exp.stats.estimates import Estimate, Grid, Metrics, in_clusters, mean_with_interval
from vivid_exp.stats.resampling import Statistic

if TYPE_CHECKING:
    from pandas import DataFrame


class CorrelationScorer(Scorer):
    def __init__(self, task: TaskContext, scale: Scale) -> None:
        super().__init__(ScorerKeys(), task)
        self.scale = scale

    def variants(self, item: Item) -> list[dict[str, JsonValue]]:
        """People's ratings are saved as numbers, in place of the item's texts."""
        return [{name: float(text) for name, text in item.fields.items() if name.startswith("human")}]

    async def score(self, transcript: Transcript, models: Models) -> None:
        """The model's own verdicts are its answer, so the task has filled in the score already."""

    def declaration(self) -> Declaration:
        return Declaration(
            headline="kendall",
            bounds=Bounds(low=-1, high=1),
            scale=self.scale,
            statistic="kendall",
            cluster_field="article",
            human_field="human",
        )

    def metrics(self, scored: Sequence[Transcript]) -> Metrics:
        items = _by_item(scored)
        mean = Estimate(value=items.score.iloc[0])
        if items.score.nunique() > 1:
            mean = mean_with_interval(in_clusters(items.article, items.score), -math.inf, math.inf)
        return correlations(items) | {"mean": mean}

    def findings(self, transcripts: Sequence[Transcript]) -> Findings:
        if not (scored := [transcript for transcript in transcripts if transcript.is_scored]):
            return Findings()
        items, rated = _by_item(scored), [name for name in scored[0].aspects if f"human_{name}" in scored[0].details]
        aspects: Grid = {name: {**row} for name in rated if (row := correlations(_by_item(scored, name)))}
        tables = {name: table for name, table in {"aspects": aspects, "levels": _levels(items)}.items() if table}
        constant = math.isnan(correlate("kendall", items.score, items.human))
        warning = "There is no correlation: the model, or the people, gave every summary one score."
        return Findings(tables=tables, warnings=[warning] if constant else [])


def correlations(items: "DataFrame", by: str | None = None) -> Metrics:
    """Each kind that exists, with an interval clustered by article."""
    groups = list(items[by]) if by else None
    statistics = {kind: correlation(kind, items.score, items.human, groups) for kind in CORRELATIONS}
    return {
        kind: found for kind, own in statistics.items() if (found := with_jackknife_interval(own, list(items.article)))
    }


def kendall_of_records(records: Sequence[dict[str, JsonValue]]) -> Statistic:
    import pandas as pd

    table = pd.DataFrame(records)
    return correlation("kendall", table.score, table.human, by=list(table.id))


def _by_item(scored: Sequence[Transcript], aspect: str | None = None) -> "DataFrame":
    """One row for each item, with the mean over its repeats."""
    import pandas as pd

    rows = [
        {
            **{name: own.item.fields[name] for name in ("article", "system")},
            "id": own.item.id,
            "score": own.aspects[aspect] if aspect else own.score,
            "human": own.details[f"human_{aspect}" if aspect else "human"],
        }
        for own in scored
    ]
    return pd.DataFrame(rows).groupby(["id", "article", "system"], as_index=False).mean().round(9)


def _levels(items: "DataFrame") -> Grid:
    """The mean correlation within an article, and the correlation between the systems' means."""
    levels: Grid = {}
    articles = [own for _, own in items.groupby("article") if own.score.nunique() > 1 and own.human.nunique() > 1]
    if articles:
        within = {kind: [[correlate(kind, own.score, own.human)] for own in articles] for kind in CORRELATIONS}
        levels["per_article"] = {"n": len(articles), **{k: mean_with_interval(own, -1, 1) for k, own in within.items()}}
    if (systems := items.system.nunique()) > 2 and (between := correlations(items, by="system")):
        levels["per_system"] = {"n": systems, **between}
    return levels
