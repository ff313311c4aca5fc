"""The public classes that a user's own task subclasses. Their attributes are the keys of a task file."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from vivid_exp.core.errors import ConfigError
from vivid_exp.core.transcripts import Item
from vivid_exp.data.download import Downloads


class TaskClass:
    name: str = ""
    data: str | None = None
    sheet: str | None = None
    subset: str | None = None
    subsets: Sequence[str] = ()  # `task.subset` chooses one of these, which is then `subset`.
    split: str | None = None
    revision: str | None = None
    header: Sequence[str] = ()
    where: Mapping[str, str | Sequence[str]] = {}
    downloads: Mapping[str, Mapping[str, str]] = {}
    columns: Mapping[str, str | Sequence[str]] = {}
    groups: Sequence[str] = ()
    prompt: str | Mapping[str, str] = ""
    system: str | None = None
    examples: str | Sequence[str] | None = None
    answer_marker: str | None = None
    answer_pattern: str | None = None
    reference_pattern: str | None = None
    temperature: float | str = 0.0
    max_tokens: int = 512
    scorers: Sequence[str | Callable[[Item, str], object]] = ()
    _downloads: Downloads | None = None

    def downloaded(self, name: str) -> Path:
        """Where one of the `downloads` is. It is fetched if need be."""
        if not self._downloads:
            raise ConfigError(f"{type(self).__name__} has no `downloads`, or asks for {name} before it is made.")
        return self._downloads.path(name)

    def read_rows(self) -> Iterable[Mapping[str, object]] | None:
        """Override this to give rows from anywhere, in place of the file `data`."""
        return None


class JudgedTask(TaskClass):
    """The model writes an answer, and a judge or the method `score` scores it."""

    rubric: str | Mapping[str, str] | None = None
    guide: str | None = None
    scale: Sequence[int] = (0, 5)
    grades: Mapping[str, float] = {}
    formulas: Mapping[str, str] = {}
    baseline: str | None = None
    pair_labels: Sequence[str] | None = None
    judge_system: str | None = None
    judge_max_tokens: int = 1024
    aspects: Mapping[str, str] = {}
    turns: Sequence[str] = ()
    metrics: Sequence[str] = ()
    language: str | None = None
    judge_sees_images: bool = False

    def score(self, item: Item, prediction: str) -> float | Mapping[str, float] | None:
        """Override this to score by a rule of your own, or to give named scores. None leaves it to the judge."""
        return None


class ChoiceTask(TaskClass):
    """The model picks one option. One of `labels`, `options` and `distractors` gives the options."""

    labels: Sequence[str] | Mapping[str, str] = ()
    options: Sequence[str] = ()
    distractors: int = 0
    shuffle: bool | None = None
    fixed_options: Sequence[str] | None = None
    max_tokens = 256


class MultiLabelTask(ChoiceTask):
    """The model picks any number of the `labels`."""
