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


def shortened(names: Sequence[str], room: int) -> list[str]:
    """The names, cut to fit as far as they can be without two becoming one. Words that all have go first."""

    def cut(name: str) -> str:
        return name if len(name) <= room else f"{name[: room // 2 - 1]}…{name[-(room // 2) :]}"

    shared = set.intersection(*(set(name.split()) for name in names)) if names else set()
    apart = [" ".join("…" if word in shared else word for word in name.split()) for name in names]
    for candidates in (map(cut, names), map(cut, apart), apart):
        if len(set(found := list(candidates))) == len(set(names)):
            return found
    return list(names)
