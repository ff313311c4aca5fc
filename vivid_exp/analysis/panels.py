"""The mean of several judges, as a further judge."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from vivid_exp.analysis.derived_runs import recounted
from vivid_exp.analysis.people import Rated, rated_answers
from vivid_exp.results.agreement import Panel, PanelRun
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.agreement import Row, agreement, agreement_statistic, why_not
from vivid_exp.stats.paired import ALPHA, paired_jackknife
from vivid_exp.stats.resampling import jackknife


def panel_of_runs(by_judge: Mapping[str, Sequence[SavedRun]], names: Mapping[SavedRun, str]) -> Panel | None:
    """`by_judge` has each judge's runs. The panel scores the answers that all of them have scored."""
    scores = [{(own.key, own.repeat): own.score for run in runs for own in run.records} for runs in by_judge.values()]
    first, means = next(iter(by_judge.values())), {}
    for run in first:
        given = [[own.get((record.key, record.repeat)) for own in scores] for record in run.records]
        if not any(None in own for own in given):
            changes = ({"score": fmean(score or 0 for score in own)} for own in given)
            records = [record.model_copy(update=own) for record, own in zip(run.records, changes, strict=True)]
            means[names[run]] = recounted(run, records).summary.estimate
    ratings = {key: own.answer.ratings for runs in by_judge.values() for key, own in rated_answers(runs).items()}
    panel = panel_against_people({judge: rated_answers(runs, ratings) for judge, runs in by_judge.items()})
    ranked = sorted(((name, mean) for name, mean in means.items() if mean), key=lambda own: -own[1].value)
    panel.task = first[0].summary.provenance.task
    panel.runs = [
        PanelRun(**dict(mean), name=name, rank=1 + sum(other.value > mean.value + 1e-12 for _, other in ranked))
        for name, mean in ranked
    ]
    if "bias" in panel.metrics:
        panel.metrics["bias"] = panel.metrics["bias"].times(first[0].summary.display_factor)
    return panel if panel.runs or panel.n else None


def panel_against_people(by_judge: Mapping[str, Mapping[str, Rated]]) -> Panel:
    """The best single judge is picked on these same ratings, which favours it. So a panel that wins has earned it."""
    panel, (first, *others) = Panel(task=None, judges=list(by_judge)), by_judge.values()
    if not (keys := [key for key in first if all(key in own for own in others)]):
        return panel
    singles = {judge: [own[key].row for key in keys] for judge, own in by_judge.items()}
    rows = [
        Row(own[0].cluster, fmean(row.judge for row in own), own[0].people)
        for own in zip(*singles.values(), strict=True)
    ]
    panel.n, panel.metrics = len(rows), agreement(rows, ("pearson", "spearman", "kendall")).metrics

    def pearson(own: Sequence[Row]) -> list[float] | None:
        exists = "pearson" not in why_not(own)
        return jackknife(agreement_statistic("pearson", own), [row.cluster for row in own]) if exists else None

    measured = {judge: values for judge, own in singles.items() if (values := pearson(own))}
    if measured and (together := pearson(rows)):
        panel.best_judge = max(measured, key=lambda judge: measured[judge][0])
        panel.against_best = gap = paired_jackknife(len(rows), together, measured[panel.best_judge])
        panel.beats_best = gap.difference > 0 and gap.p < ALPHA
    return panel
