"""Tables as grids of cells, which every format then only has to draw."""

from collections.abc import Sequence
from dataclasses import dataclass

from vivid_exp.results.numbers import interval_text, number_text
from vivid_exp.scoring.metrics import Bounds
from vivid_exp.stats.estimates import Estimate

TIED, INCOMPLETE, FEW = "*", "!", "?"


@dataclass(frozen=True)
class Cell:
    text: str
    mark: str = ""
    detail: str = ""
    best: bool = False


@dataclass(frozen=True)
class CellGrid:
    key: str  # This names the grid in a LaTeX label, so it must not depend on the grid's place.
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()


def estimate_cell(estimate: Estimate | None, bounds: Bounds | None, mark: str = "", best: bool = False) -> Cell:
    if not estimate:
        return Cell("-", mark)
    interval = interval_text(estimate, bounds)
    return Cell(number_text(estimate.value, bounds), mark, interval and f"({interval})", best)


def p_cell(p: float | None) -> Cell:
    if p is None:
        return Cell("-")
    return Cell("<0.001" if p < 0.001 else f"{p:.3f}")
