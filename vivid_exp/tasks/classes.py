"""The public classes that a user's own task subclasses. Their attributes are the keys of a task file."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from vivid_exp.core.transcripts import Item


class TaskClass:
    name: str = ""
    data: str | None = None
    sheet: str | None = None
    subset: str | None = None
    split: str | None = None
    revision: str | None = None
    columns: Mapping[str, str | Sequence[str]] = {}
    groups: Sequence[str] = ()
    prompt: str | Mapping[str, str] = ""
    system: str | None = None
    examples: str | Sequence[str] | None = None
    answer_marker: str | None = None
    answer_pattern: str | None = None
    reference_pattern: str | None = None
    temperature: float = 0.0
    max_tokens: int = 512
    scorers: Sequence[str | Callable[[Item, str], object]] = ()

    def read_rows(self) -> Iterable[Mapping[str, object]] | None:
        """Override this to give rows from anywhere, in place of the file `data`."""
        return None


class JudgedTask(TaskClass):
    """The model writes an answer, and a judge or the method `score` scores it."""

    rubric: str | Mapping[str, str] | None = None
    guide: str | None = None
    scale: Sequence[int] = (0, 5)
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
