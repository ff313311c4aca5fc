"""The result of `check`, in the terminal."""

import textwrap

from vivid_exp.analysis.gate import Check
from vivid_exp.render.cells import Cell, CellGrid, estimate_cell, p_cell
from vivid_exp.render.console import print_grid, say
from vivid_exp.results.numbers import number_text
from vivid_exp.results.summary import Summary


def print_check(found: Check, new: Summary, old: Summary, margin: float) -> None:
    bounds = new.bounds
    gap = found.gap
    line = [Cell(new.headline), *(estimate_cell(value, bounds) for value in (old.estimate, new.estimate, gap.estimate))]
    header = ["", "old", "new", "new minus old", "n", "p"]
    print_grid(
        CellGrid("", f"{new.provenance.task}, with 95% intervals", header, [[*line, Cell(f"{gap.n:,}"), p_cell(gap.p)]])
    )
    if found.fell_most:
        say(f"\nThe items that {'fell' if new.higher_is_better else 'rose'} most", "bold")
    for record, before, after in found.fell_most:
        texts = (next(iter(record.inputs.values()), ""), record.prediction or "")
        asked, answer = (textwrap.shorten(str(text), 70, placeholder="…") for text in texts)
        say(f"  {record.unit}: {before:.3g} to {after:.3g}. {asked} | {answer}")
    if verdicts := (new.provenance.judge or {}).get("remembered"):
        say(f"\n{verdicts:,} of the new run's verdicts were only remembered, so the judge may have changed.", "yellow")
    beyond = f" by more than {margin:g}" if margin else ""
    if found.is_worse:
        say(f"\nFailed: the new run is shown worse{beyond}.", "bold red")
    elif found.remembered:
        say(
            f"\nNot passed: {found.remembered:,} of the new run's answers were only remembered, and may be those of "
            "another model at its address. The run's warnings say why. model.revision=NAME names the version, and "
            "asks anew.",
            "bold red",
        )
    else:
        say(f"\nPassed: the new run is not shown worse{beyond}.", "bold")
        if gap.detectable:
            say(f"These items would find a fall of {number_text(margin + gap.detectable, bounds)} 4 times in 5.")
