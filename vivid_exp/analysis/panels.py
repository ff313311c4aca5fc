"""The mean of several judges, as a further judge."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from vivid_exp.analysis.derived_runs import recounted
from vivid_exp.analysis.people import on_common_ground, rated_answers, ratings_in
from vivid_exp.results.agreement import Panel, PanelRun
from vivid_exp.results.saved_run import SavedRun
from vivid_exp.stats.agreement import Row, agreement, with_each_left_out
from vivid_exp.stats.paired import ALPHA, paired_jackknife


def panel_of_runs(by_judge: Mapping[str, Sequence[SavedRun]], names: Mapping[SavedRun, str]) -> Panel | None:
    """`by_judge` has each judge's runs. The panel scores the answers that all of them have scored."""
    if len({runs[0].summary.provenance.task for runs in by_judge.values()}) > 1:
        return None  # Two tasks may score different things, whose mean is no judge's.
    scores = [
        {(record.key, record.repeat): record.score for run in runs for record in run.records}
        for runs in by_judge.values()
    ]
    first = next(iter(by_judge.values()))
    means = {}
    for run in first:
        given = [[of_judge.get((record.key, record.repeat)) for of_judge in scores] for record in run.records]
        if any(None in of_record for of_record in given):
            continue
        records = [
            record.model_copy(update={"score": fmean(score or 0 for score in of_record)})
            for record, of_record in zip(run.records, given, strict=True)
        ]
        means[names[run]] = recounted(run, records).summary.estimate
    ratings = ratings_in([run for runs in by_judge.values() for run in runs])
    rows, _ = on_common_ground({judge: rated_answers(runs, ratings) for judge, runs in by_judge.items()})
    panel = panel_against_people(rows)
    ranked = sorted(((name, mean) for name, mean in means.items() if mean), key=lambda entry: -entry[1].value)
    panel.task = first[0].summary.provenance.task
    panel.runs = [
        PanelRun(**dict(mean), name=name, rank=1 + sum(other.value > mean.value + 1e-12 for _, other in ranked))
        for name, mean in ranked
    ]
    if "bias" in panel.metrics:
        panel.metrics["bias"] = panel.metrics["bias"].times(first[0].summary.display_factor)
    return panel if panel.runs or panel.n else None


def panel_against_people(by_judge: Mapping[str, Mapping[str, Row]]) -> Panel:
    """Tests the panel against the best single judge. That judge is picked on the same ratings, which favours it."""
    panel = Panel(task=None, judges=list(by_judge))
    first, *others = by_judge.values()
    keys = [key for key in first if all(key in rated for rated in others)]
    if not keys or first[keys[0]].labels:  # Unordered labels have no mean.
        return panel
    singles = {judge: [rated[key] for key in keys] for judge, rated in by_judge.items()}
    rows = [
        Row(of_answer[0].cluster, fmean(row.judge for row in of_answer), of_answer[0].people)
        for of_answer in zip(*singles.values(), strict=True)
    ]
    panel.n = len(rows)
    panel.metrics = agreement(rows, ("pearson", "spearman", "kendall")).metrics

    measured = {judge: values for judge, alone in singles.items() if (values := with_each_left_out("pearson", alone))}
    if not measured:
        return panel
    if together := with_each_left_out("pearson", rows):
        panel.best_judge = max(measured, key=lambda judge: measured[judge][0])
        gap = paired_jackknife(len(rows), together, measured[panel.best_judge])
        panel.against_best = gap
        panel.beats_best = gap.difference > 0 and gap.p < ALPHA
    return panel
