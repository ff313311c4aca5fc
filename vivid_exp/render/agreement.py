"""A judge's agreement with people, in the terminal."""

import textwrap
from collections.abc import Mapping

from vivid_exp.render.console import cell_text, grid_table, plain_console, say
from vivid_exp.results.agreement import AgreementWithPeople, JudgeAgreement
from vivid_exp.results.numbers import rough_interval_notes
from vivid_exp.stats.raters import FEWEST_FOR_ALT_TEST


def print_agreement(found: AgreementWithPeople, brief: bool = False) -> None:
    judge = f" of {found.judge}" if isinstance(found, JudgeAgreement) else ""
    runs = found.runs if isinstance(found, JudgeAgreement) else None
    say(f"\nAgreement{judge} with people, on {found.n:,} answers, with 95% intervals", "bold")
    for name, metric in found.metrics.items():
        say(f"  {name:<16} {cell_text(metric)}" + (", the judge's score minus theirs" if name == "bias" else ""))
    for note in rough_interval_notes(found.n, "rated answers"):
        say(note)
    for reason in dict.fromkeys(found.left_out.values()):
        say(f"Left out: {', '.join(name for name, why in found.left_out.items() if why == reason)}. {reason}", "yellow")
    if test := found.alt_test:
        say(
            f"The judge {'can' if test.winning_rate >= 0.5 else 'cannot'} stand in for a rater, by the alternative "
            f"annotator test: its winning rate over {test.raters} raters is {test.winning_rate:.2f} at epsilon "
            f"{test.epsilon:g}, and its advantage probability {test.advantage_probability:.2f}."
        )
    elif "raters_alpha" in found.metrics and len(found.raters) > 2:
        say(f"The alternative annotator test needs three raters who each share {FEWEST_FOR_ALT_TEST} answers.")
    if brief:
        return
    grids: dict[str, Mapping[str, Mapping[str, object]] | None] = {
        "people \\ judge": found.confusion,
        "raters": {f"{pair.a} and {pair.b}": {"n": pair.n, **pair.metrics} for pair in found.raters},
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
        people = ", ".join(f"{score:g}" for score in answer.ratings.values())
        text = textwrap.shorten(answer.prediction or "", 90, placeholder="…")
        say(f"  {answer.id}: the judge {answer.score:.3g}, people {people}. {text}".rstrip())
        for rater, comment in (answer.comments or {}).items():
            say(f"    {rater}: {textwrap.shorten(comment, 200, placeholder='…')}")
    if isinstance(found, JudgeAgreement):  # A run's summary prints its warnings itself.
        for note in found.notes:
            say(note, "yellow")
        for warning in found.warnings:
            say(f"Warning: {warning}", "yellow")
