"""The keys of a task file. A field's description says what form its value takes."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, Literal

import regex
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat

from vivid_exp.config.settings import TEXT_METRICS
from vivid_exp.data.download import Download
from vivid_exp.stats.formulas import names_in


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("it is blank")
    return text


def _distinct(texts: list[str]) -> list[str]:
    if len(set(texts)) < len(texts):
        raise ValueError("it names one thing twice")
    return texts


def _rising(ends: tuple[int, int]) -> tuple[int, int]:
    if ends[0] >= ends[1]:
        raise ValueError("it does not rise")
    return ends


def _distinct_aspects(aspects: dict[str, str]) -> dict[str, str]:
    labels = [re.sub("[ _]", "", name.casefold()) for name in (*aspects, "score")]
    if len(set(labels)) < len(labels) or not all(re.fullmatch(r"[^\W\d][\w -]*", name) for name in aspects):
        raise ValueError("a verdict could not tell them apart")
    return aspects


def _distinct_grades(grades: dict[str, float]) -> dict[str, float]:
    spellings = {re.sub(r"[\s_]", "", name.casefold()) for name in grades}
    if len(spellings) < len(grades) or not all(re.fullmatch(r"[^\W\d_][\w -]{,39}", name) for name in grades):
        raise ValueError("a verdict could not tell them apart")
    if len(set(grades.values())) < 2:
        raise ValueError("all have one score")
    return grades


def _known_metrics(names: list[str]) -> list[str]:
    if not set(names) <= set(TEXT_METRICS):
        raise ValueError("one is unknown")
    return names


def _has_a_group(pattern: str) -> str:
    try:
        groups = regex.compile(pattern).groups
    except regex.error as error:
        raise ValueError(str(error)) from error
    if not groups:
        raise ValueError("it has no group")
    return pattern


def _separable(labels: Collection[str]) -> Collection[str]:
    if len(labels) < 2 or any(";" in name for name in labels):
        raise ValueError("they could not be told apart")
    return labels


Text = Annotated[str, AfterValidator(_not_blank)]
Texts = Annotated[list[Text], AfterValidator(_distinct)]
OneOrMoreTexts = Annotated[Texts, BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]
Pattern = Annotated[Text, AfterValidator(_has_a_group)]
_Template = Annotated[str, Field(pattern=r"\{[{%]")]
_Point = Annotated[int, Field(ge=0, le=100)]


class DownloadKeys(BaseModel):
    """A class's other keys may need its downloads, so these are read first."""

    downloads: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], Download] = Field(
        default={}, description="a mapping from files' names to their `url`, and to their `sha256` if it is known"
    )


class TaskKeys(DownloadKeys):
    """The keys that a task of any kind has."""

    name: Text = Field(description="text")
    data: Annotated[Text | None, BeforeValidator(lambda path: str(path) if isinstance(path, Path) else path)] = Field(
        default=None, description="text"
    )
    sheet: Text | None = Field(default=None, description="text")
    subset: Text | None = Field(default=None, description="text")
    split: Text | None = Field(default=None, description="text")
    revision: Text | None = Field(default=None, description="text")
    header: Texts = Field(default=[], description="a list of different names")
    where: dict[Text, Annotated[OneOrMoreTexts, Field(min_length=1)]] = Field(
        default={}, description="a mapping from columns to the values to keep"
    )
    columns: dict[Text, Text | Annotated[Texts, Field(min_length=1)]] = Field(
        description="a mapping from roles to the table's column names"
    )
    groups: OneOrMoreTexts = Field(default=[], description="a list of different columns")
    prompt: Text | dict[Literal["zero_shot", "few_shot", "cot"], Text] = Field(
        default="", description="a template, a .j2 file's name, or a mapping from zero_shot, few_shot and cot to those"
    )
    turns: list[Text] = Field(default=[], description="a list of templates, one for each of the user's turns")
    system: Text | None = Field(default=None, description="a template, or a .j2 file's name")
    examples: Text | Texts | None = Field(default=None, description="a table's name, or a list of different ids")
    answer_marker: Text | None = Field(default=None, description="text")
    answer_pattern: Pattern | None = Field(default=None, description="a regular expression with a group")
    reference_pattern: Pattern | None = Field(default=None, description="a regular expression with a group")
    temperature: Annotated[float, Field(ge=0, allow_inf_nan=False)] | _Template = Field(
        default=0.0, description="a number from 0, or a template that gives one"
    )
    max_tokens: int | None = Field(default=None, ge=1, description="a whole number from 1")
    scorers: OneOrMoreTexts = Field(default=[], description="a list of different functions, each as MODULE:NAME")


class KindKeys(BaseModel):
    """The keys that a kind of task adds."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @property
    def roles(self) -> Sequence[str]:
        """The columns that these keys name. They say what is right, and are no inputs of the prompt."""
        return ()

    def check(self, roles: Collection[str]) -> None:
        """Raises ValueError where the keys do not fit each other, or the `roles` of the task's columns."""


class FreeAnswerKeys(KindKeys):
    judge_sees_images: bool = Field(default=False, description="true or false")
    judge_system: Text | None = Field(default=None, description="a template, or a .j2 file's name")
    judge_max_tokens: int = Field(default=1024, ge=1, description="a whole number from 1")


class RubricKeys(FreeAnswerKeys):
    rubric: Text | dict[Literal["aspect", "zero_shot", "demonstration", "cot"], Text] | None = Field(
        default=None,
        description="a template, a .j2 file's name, or a mapping from zero_shot, demonstration and cot to those",
    )
    scale: Annotated[tuple[_Point, _Point], AfterValidator(_rising)] = Field(
        default=(0, 5), description="the lowest and the highest score, whole numbers from 0 to 100, as in [1, 5]"
    )
    grades: Annotated[dict[Text, FiniteFloat], AfterValidator(_distinct_grades)] = Field(
        default={}, description="a mapping from two or more different words to scores, which are not all equal"
    )
    formulas: dict[Annotated[str, Field(pattern=r"^\w+$")], Text] = Field(
        default={}, description="a mapping from names to arithmetic on the grades' shares"
    )
    baseline: Text | None = Field(default=None, description="text")
    pair_labels: Annotated[Texts, Field(min_length=2, max_length=3)] | None = Field(
        default=None, description="the different labels of the first answer, of the second, and perhaps of a tie"
    )
    guide: Text | None = Field(default=None, description="a template, or a .j2 file's name")
    aspects: Annotated[dict[Text, Text], AfterValidator(_distinct_aspects)] = Field(
        default={}, description="a mapping to descriptions from different names, which are words other than `score`"
    )
    metrics: Annotated[OneOrMoreTexts, AfterValidator(_known_metrics)] = Field(
        default=[], description=f"a list of some of {', '.join(TEXT_METRICS)}"
    )
    language: str | None = Field(
        default=None, pattern="^[a-z]{2,3}([-_][A-Za-z]+)?$", description="a language's code, such as vi, ko or zh"
    )

    @property
    def needs_judge(self) -> bool:
        return bool(self.rubric or self.aspects)

    def check(self, roles: Collection[str]) -> None:
        if self.grades and (self.aspects or "scale" in self.model_fields_set):
            raise ValueError("`grades` take the place of `scale` and `aspects`. Drop one.")
        if self.grades and not self.rubric:
            raise ValueError("`grades` need a `rubric`, which says what each one means.")
        known = list(self.grades)
        for name, formula in self.formulas.items():
            if name in ("mean", *known):
                raise ValueError(f"`formulas` cannot have the name {name}, which is taken.")
            if unknown := sorted(names_in(formula) - set(known)):
                raise ValueError(f"the formula {name} uses {unknown[0]}, which is no grade and no earlier formula.")
            known.append(name)


class ChecklistKeys(FreeAnswerKeys):
    rubric: Text | None = Field(default=None, description="a template, or a .j2 file's name")

    @property
    def roles(self) -> Sequence[str]:
        return ["checklist"]

    def check(self, roles: Collection[str]) -> None:
        if "checklist" not in roles:
            raise ValueError("`columns` needs a `checklist`, the column that holds each item's criteria.")


class LabelKeys(KindKeys):
    labels: Annotated[Texts | dict[Text, Text], AfterValidator(_separable)] = Field(
        default=[],
        description="two or more different names without `;`, as a list or as a mapping to their descriptions",
    )

    def check(self, roles: Collection[str]) -> None:
        if not self.labels:
            raise ValueError("give `labels`.")
        _require_reference(roles)


class ChoiceKeys(LabelKeys):
    options: OneOrMoreTexts = Field(default=[], description="a list of different columns, or one that holds lists")
    distractors: int = Field(default=0, ge=1, description="a whole number from 1")
    shuffle: bool | None = Field(default=None, description="true or false")
    fixed_options: Texts | None = Field(default=None, description="a list of different texts of options")

    @property
    def roles(self) -> Sequence[str]:
        return self.options

    def check(self, roles: Collection[str]) -> None:
        if sum(map(bool, (self.labels, self.options, self.distractors))) != 1:
            raise ValueError("give one of `labels`, `options` and `distractors`.")
        if not self.options:
            _require_reference(roles)
        if max(len(self.options), self.distractors + 1) > 26:
            raise ValueError("there are letters for at most 26 options.")
        if self.shuffle is False and (self.distractors or "reference" not in roles):
            raise ValueError("without `shuffle`, the right option would always be A.")
        if self.shuffle and self.labels:
            raise ValueError("labels keep their order, so drop `shuffle`.")


def _require_reference(roles: Collection[str]) -> None:
    if "reference" not in roles:
        raise ValueError("`columns` needs a `reference`, the column that holds the right answer.")
