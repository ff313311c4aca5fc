"""A judge's agreement with people, in the terminal."""

from collections.abc import Mapping, Sequence

from vivid_exp.core.text import shortened
from vivid_exp.render.console import cell_text, grid_table, plain_console, say
from vivid_exp.results.agreement import AgreementWithPeople, JudgeAgreement, JudgeDifference, RatedAnswer
from vivid_exp.results.numbers import rough_interval_notes
from vivid_exp.stats.agreement import Agreement
from vivid_exp.stats.paired import ALPHA
from vivid_exp.stats.raters import FEWEST_FOR_ALT_TEST

NOT_CERTIFIED = (
    "These ratings were not drawn from this judge's runs, so it may have been chosen or tuned on them. For a figure "
    "to publish, draw a new sheet from its runs."
)


def agreement_notes(found: AgreementWithPeople) -> list[str]:
    """What a reader must know beside the metrics."""
    notes = [NOT_CERTIFIED] if found.certifies is False else []
    if found.earlier:
        answers = f"{found.earlier.n:,} answers that were not drawn from this judge's runs"
        notes.append(f"Kept apart, on {answers}: {_in_brief(found.earlier)}.")
    if found.taught:
        notes.append(f"{found.taught:,} rated answers are left out, since their items are among the judge's examples.")
    if found.by_criterion:
        notes.append(f"On their {found.by_criterion.n:,} criteria: {_in_brief(found.by_criterion)}.")
    for worse in found.worse_groups:
        value = found.groups[worse.group][worse.label].metrics[worse.measure].value
        notes.append(
            f"The judge is shown worse where {worse.group} is {worse.label}: its {worse.measure} is {value:.2f} there, "
            f"and {value - worse.difference:.2f} elsewhere."
        )
    return notes


def _in_brief(found: Agreement) -> str:
    names = [name for name in ("kappa", "pearson", "exact") if name in found.metrics][:2]
    return ", ".join(f"{name} {cell_text(found.metrics[name])}" for name in names)


def agreement_in_brief(found: AgreementWithPeople) -> list[str]:
    return [f"Agreement with people, on {found.n:,} answers: {_in_brief(found)}.", *agreement_notes(found)]


def print_agreement(found: AgreementWithPeople) -> None:
    judge = f" of {found.judge}" if isinstance(found, JudgeAgreement) else ""
    runs = found.runs if isinstance(found, JudgeAgreement) else None
    kind = {True: "fresh ratings of ", False: "earlier ratings of ", None: ""}[found.certifies]
    say(f"\nAgreement{judge} with people, on {kind}{found.n:,} answers, with 95% intervals", "bold")
    for name, metric in found.metrics.items():
        say(f"  {name:<16} {cell_text(metric)}" + (", the judge's score minus theirs" if name == "bias" else ""))
    for note in rough_interval_notes(found.n, "rated answers"):
        say(note)
    for reason in dict.fromkeys(found.left_out.values()):
        say(f"Left out: {', '.join(name for name, why in found.left_out.items() if why == reason)}. {reason}", "yellow")
    for note in agreement_notes(found):
        say(note, "yellow")
    if test := found.alt_test:
        say(
            f"The judge {'can' if test.winning_rate >= 0.5 else 'cannot'} stand in for a rater, by the alternative "
            f"annotator test: its winning rate over {test.raters} raters is {test.winning_rate:.2f} at epsilon "
            f"{test.epsilon:g}, and its advantage probability {test.advantage_probability:.2f}."
        )
    elif len(found.raters) > 2 and "alt_test" not in found.left_out:
        say(f"The alternative annotator test needs three raters who each share {FEWEST_FOR_ALT_TEST} answers.")
    grids: dict[str, Mapping[str, Mapping[str, object]] | None] = {
        "people \\ judge": found.confusion,
        "raters": {f"{pair.a} and {pair.b}": {"n": pair.n, **pair.metrics} for pair in found.raters},
        **{f"by {group}": _by_label(labels) for group, labels in found.groups.items() if len(labels) > 1},
        "run": {
            f"{run.name} ({run.folder})": {k: v for k, v in run if k not in ("name", "folder")} for run in runs or ()
        },
    }
    for title, rows in grids.items():
        if rows:
            say()
            plain_console().print(grid_table(title, rows), crop=False)
    if found.worst:
        say("\nThe worst disagreements", "bold")
    for answer in found.worst[:5]:
        _print_disagreement(answer)
    if isinstance(found, JudgeAgreement):  # A run's summary prints its warnings itself.
        for note in found.notes:
            say(note, "yellow")
        for warning in found.warnings:
            say(f"Warning: {warning}", "yellow")


def _by_label(labels: Mapping[str, Agreement]) -> dict[str, dict[str, object]]:
    shown = [
        name
        for name in ("kappa", "pearson", "spearman", "bias")
        if any(name in part.metrics for part in labels.values())
    ]
    return {
        label: {"n": part.n, **{name: part.metrics.get(name) for name in shown}}
        for label, part in labels.items()
        if part.metrics["exact"].low is not None  # Any other group is too small to read.
    }


def _print_disagreement(answer: RatedAnswer) -> None:
    def shown(score: float | str) -> str:
        return score if isinstance(score, str) else f"{score:.3g}"

    say(f"  {answer.id}: the judge {shown(answer.score)}, people {', '.join(map(shown, answer.ratings.values()))}")
    reasons = answer.judge_first_reply or answer.judge_reply
    texts = [*list((answer.inputs or {}).items())[:6], ("answer", answer.prediction), ("the judge", reasons)]
    for name, text in [*texts, *(answer.comments or {}).items()]:
        if text:
            say(f"    {name}: {shortened(str(text))}")


def print_differences(pairs: Sequence[JudgeDifference]) -> None:
    if pairs:
        say(f"\nThe judges' differences in {pairs[0].measure}, on the answers that both have scored", "bold")
    for pair in pairs:
        finding = "shown" if pair.p_adjusted < ALPHA else "not shown"
        say(f"  {pair.a} minus {pair.b}: {cell_text(pair.estimate)}, on {pair.n:,} answers; {finding}")
