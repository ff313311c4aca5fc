"""What all scorers that ask a judge have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic import JsonValue

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import CONF_DIR
from vivid_exp.core.grader_view import CONVERSATION, PAIR_WORDS, messages_in, shown_fields
from vivid_exp.core.requests import Request
from vivid_exp.core.transcripts import Item
from vivid_exp.data.checklists import CRITERION_WORDS
from vivid_exp.data.templates import Template, values_of
from vivid_exp.models.model import Models
from vivid_exp.scoring.metrics import Declaration
from vivid_exp.scoring.rubric.examples import JudgeExamples
from vivid_exp.scoring.rubric.judge import Judge, judge_sampling
from vivid_exp.scoring.rubric.rubric import Rubric
from vivid_exp.scoring.scorer import Scorer

_OF_EARLIER_TURNS = ("earlier_answers", "earlier_references")


@dataclass(frozen=True)
class JudgeContext:
    """What a judged scorer knows of its task."""

    task_name: str
    settings: Settings
    folder: Path  # The files that the task names are here.
    example: Item  # The rubric is tried on this item, so that a fault in it shows before any request.
    sees_images: bool
    system: str | None  # This is the source of the task's system message for its judge.
    max_tokens: int

    @property
    def variables(self) -> list[str]:
        """The names under which a rubric gets the item."""
        return list(judge_values(self.example))

    def strategy_among(self, strategies: Sequence[str]) -> str:
        """The first is the default."""
        strategy = self.settings.judge.strategy or strategies[0]
        if strategy not in strategies:
            raise ConfigError(f"{self.task_name} has no judge.strategy={strategy}. It takes: {', '.join(strategies)}.")
        return strategy

    def load_template(self, source: str, places: Sequence[str], ending: str, **constants: object) -> Template:
        """A rubric that does not use the variables `places` itself is followed by our file `ending`, which does."""
        offered = [*self.variables, *places]
        if users_file := self.settings.judge.template:
            return Template(Path(users_file).expanduser(), offered, places, constants)
        load = partial(Template.named, source, self.folder, "the task's rubric", constants=constants)
        if set(places) & load(offered, []).uses:
            return load(offered, places)
        return load(offered, [], ending=(CONF_DIR / "templates" / ending).read_text(encoding="utf-8"))

    def load_system(self) -> Template | None:
        chosen = self.settings.judge.system
        source, folder = (self.system, self.folder) if chosen is None else (chosen, Path())
        return Template.named(source, folder, "the judge's system message", self.variables, []) if source else None

    def placeholders(self, *further: str) -> dict[str, object]:
        """Values that show, in a rubric for people, where each variable would stand."""
        values: dict[str, object] = {name: f"[{name}]" for name in (*self.variables, *further)}
        return values | {"fields": {}} | {name: [f"[{name}]"] * 9 for name in _OF_EARLIER_TURNS if name in values}


class JudgedScorer(Scorer):
    def __init__(self, context: JudgeContext, rubric: Rubric, guide: str, declaration: Declaration) -> None:
        """`guide` is the rubric as people get it."""
        self._context, self._guide, self._system = context, guide, context.load_system()
        self._rubric = replace(rubric, max_tokens=context.max_tokens)
        self._system_for(context.example)  # A fault in the template shows before any request.
        form, settings = declaration.rating_form, context.settings
        self._examples = JudgeExamples(settings, form, context.example) if form and settings.judge.examples else None

    def judge_sampling(self) -> Request:
        settings = self._context.settings
        return judge_sampling(settings.judge, self._rubric, settings.seed)

    def _judge(self, models: Models, item: Item) -> Judge:
        preface = self._examples.shown_for(item) if self._examples else ""
        settings, sees_images = self._context.settings.judge, self._context.sees_images
        return Judge(models["judge"], self._rubric, settings, "judge", sees_images, self._system_for(item), preface)

    def _system_for(self, item: Item) -> str:
        return self._system.render_untrimmed(**judge_values(item)) if self._system else ""

    def has_learnt_from(self, item: Item) -> bool:
        return bool(self._examples and self._examples.are_about(item))

    def check(self, models: Models) -> None:
        self._judge(models, self._context.example).check()

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        judge = self._judge(models, self._context.example).provenance()
        if self._system:
            judge["system_sha256"] = self._system.sha256
        if self._rubric.words not in ({}, PAIR_WORDS, CRITERION_WORDS):
            judge["words"] = dict(self._rubric.words)
        return {"guide": self._guide, "judge": judge | (self._examples.provenance() if self._examples else {})}


def judge_values(item: Item) -> dict[str, object]:
    """A conversation's blank fields are left out, because only some of its turns may have a reference."""
    shown = shown_fields(item.fields, item.spoken)
    if not item.turn:
        return {"fields": shown, **values_of(item)}
    return {
        "earlier_answers": [text for role, text in messages_in(item.fields[CONVERSATION]) if role == "assistant"],
        "earlier_references": list(item.earlier_references),
        **values_of(item),
        "turn": item.turn,
        "fields": {role: text for role, text in shown.items() if text},
    }
