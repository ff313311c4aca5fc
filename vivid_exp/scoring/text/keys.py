"""The keys of a task file that ask for text metrics."""

from typing import Annotated

from pydantic import AfterValidator, Field

from vivid_exp.config.settings import TEXT_METRICS
from vivid_exp.scoring.scorer import ColumnNames, ScorerKeys


def _known(names: list[str]) -> list[str]:
    if not set(names) <= set(TEXT_METRICS):
        raise ValueError("one is unknown")
    return names


class TextKeys(ScorerKeys):
    metrics: Annotated[ColumnNames, AfterValidator(_known)] = Field(
        default=[], description=f"a list of some of {', '.join(TEXT_METRICS)}"
    )
    language: str | None = Field(
        default=None, pattern="^[a-z]{2}([-_][A-Za-z]+)?$", description="a code of two letters, such as vi, ko or zh"
    )
