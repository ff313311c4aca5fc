"""What all scorers that ask a judge have in common."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from pydantic import Field, JsonValue

from vivid_exp.config.settings import JudgeSettings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import CONF_DIR
from vivid_exp.core.grader_view import shown_fields
from vivid_exp.core.requests import Request
from vivid_exp.core.transcripts import Item
from vivid_exp.data.templates import Template, values_of
from vivid_exp.models.model import Models
from vivid_exp.scoring.rubric.judge import Judge, judge_sampling
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.scorer import Scorer, ScorerKeys, TaskContext


class JudgedKeys(ScorerKeys):
    judge_sees_images: bool = Field(default=False, description="true or false")

    def shows_images(self, judge: JudgeSettings) -> bool:
        return self.judge_sees_images if judge.images is None else judge.images


class JudgedScorer(Scorer):
    scores_saved_answers = True

    def __init__(self, keys: JudgedKeys, task: TaskContext) -> None:
        super().__init__(keys, task)
        self.rubric: Rubric | None = None  # Without one, the answers are saved and not scored.
        self._needs_judge, self._sees_images = keys.needs_judge, keys.shows_images(task.settings.judge)
        if self._sees_images and "image" not in task.roles:
            raise ConfigError(f"{task.name} has no `image` among its columns, so its judge cannot see one.")

    def prepare(self, items: Sequence[Item], copy_key: Callable[[Item], str]) -> None:
        self.variables = [*items[0].fields, *(["turn"] if items[0].turn else [])]  # A rubric may use these.
        if self._needs_judge and self.settings.judge.model.chosen:
            self.rubric = self.load_rubric()
            self.try_prompt(items[0])

    @abstractmethod
    def load_rubric(self) -> Rubric: ...

    @abstractmethod
    def try_prompt(self, item: Item) -> None:
        """Fills in the rubric for one item, so that a fault in it shows before any request."""

    def strategy_among(self, strategies: Sequence[str]) -> str:
        """The first is the default."""
        if (strategy := self.settings.judge.strategy or strategies[0]) not in strategies:
            raise ConfigError(f"{self.task.name} has no judge.strategy={strategy}. It takes: {', '.join(strategies)}.")
        return strategy

    def load_template(self, source: str, places: Sequence[str], ending: str, **constants: object) -> Template:
        """A rubric that does not use the variables `places` itself is followed by our file `ending`, which does."""
        offered = [*self.variables, *places]
        if own := self.settings.judge.template:
            return Template(Path(own).expanduser(), offered, places, constants)
        load = partial(Template.named, source, self.task.folder, "the task's rubric", constants=constants)
        if set(places) & load(offered, []).uses:
            return load(offered, places)
        return load([*offered, "fields"], [], ending=(CONF_DIR / "templates" / ending).read_text(encoding="utf-8"))

    def judge(self, models: Models) -> Judge:
        assert self.rubric
        return Judge(models["judge"], self.rubric, self.settings.judge, sees_images=self._sees_images)

    def samplings(self) -> dict[str, Request]:
        return {"judge": judge_sampling(self.settings.judge, self.rubric, self.settings.seed)} if self.rubric else {}

    def check(self, models: Models) -> None:
        if self.rubric:
            self.judge(models).check()

    @property
    def gives_scores(self) -> bool:
        return bool(self.rubric)

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        return {"judge": self.judge(models).provenance()} if self.rubric else {}


def judge_values(item: Item) -> dict[str, object]:
    """A conversation's blank fields are left out, because only some of its turns may have a reference."""
    shown = shown_fields(item.fields, item.spoken)
    if item.turn:
        return {**values_of(item), "turn": item.turn, "fields": {role: text for role, text in shown.items() if text}}
    return {"fields": shown, **values_of(item)}
