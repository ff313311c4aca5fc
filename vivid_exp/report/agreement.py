"""A judge's agreement with people, in the terminal."""

import textwrap
from collections.abc import Mapping
from typing import Any

from vivid_exp.report.layout import cell_text, figure_table, plain_console, say


def print_agreement(found: Mapping[str, Any], brief: bool = False) -> None:
    judge = f" of {found['judge']}" if "judge" in found else ""
    say(f"\nAgreement{judge} with people, on {found['n']:,} answers, with 95% intervals", "bold")
    for name, metric in found["metrics"].items():
        say(f"  {name:<16} {cell_text(metric)}" + (", the judge's score minus theirs" if name == "bias" else ""))
    for reason in dict.fromkeys(found["left_out"].values()):
        say(
            f"Left out: {', '.join(name for name, own in found['left_out'].items() if own == reason)}. {reason}",
            "yellow",
        )
    if brief:
        return
    raters = {f"{own['a']} and {own['b']}": {"n": own["n"], **own["metrics"]} for own in found["raters"]}
    runs = {
        f"{run['name']} ({run['folder']})": {key: run[key] for key in ("rated", "mean", "corrected_mean", "rated_mean")}
        for run in found.get("runs", ())
    }
    for title, rows in {"people \\ judge": found["confusion"], "raters": raters, "run": runs}.items():
        if rows:
            say()
            plain_console().print(figure_table(title, rows), crop=False)
    if found["worst"]:
        say("\nThe worst disagreements", "bold")
    for record in found["worst"][:5]:
        people = ", ".join(f"{score:g}" for score in record["ratings"].values())
        answer = textwrap.shorten(record.get("prediction") or "", 90, placeholder="…")
        say(f"  {record['id']}: the judge {record['score']:.3g}, people {people}. {answer}".rstrip())
    for note in found.get("notes", ()):
        say(note, "yellow")
