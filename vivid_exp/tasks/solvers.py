"""The solvers of a task on a table: one prompt, a conversation, or answers that were saved before."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import JsonValue

from vivid_exp.core.errors import ConfigError, RequestFailed
from vivid_exp.core.requests import Message, Request, without_system_role
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Failure, Item, Status, Transcript
from vivid_exp.data.ratings import finite_number
from vivid_exp.data.templates import Template, values_of
from vivid_exp.models.model import Model, sampling_for
from vivid_exp.scoring.answers import last_match, read_answer
from vivid_exp.tasks.conversations import Script, earlier_turns, with_conversation
from vivid_exp.tasks.prompts import Prompts, SystemPrompt
from vivid_exp.tasks.saved_answers import SavedAnswers, as_answer
from vivid_exp.tasks.table import TaskTable
from vivid_exp.tasks.task import Solver


def token_limit(table: TaskTable, usual: int) -> int:
    """`usual` is the limit for the kind of task."""
    settings = table.settings
    return (settings.task.max_tokens or table.definition.max_tokens or usual) + settings.prompt.extra_tokens


def marker_in_use(table: TaskTable, prompts: Prompts | None) -> str | None:
    """A marker belongs to prompt=cot. A user's applies to any other prompt that names it, or that has no rival."""
    definition = table.definition
    marker = definition.answer_marker
    if not marker or table.settings.prompt.strategy == "cot":
        return marker
    if not definition.home:
        return None
    has_cot_wording = "cot" in (prompts.template.uses if prompts else ())
    has_cot_wording |= not isinstance(definition.prompt, str) and "cot" in definition.prompt
    is_named = prompts is not None and marker.strip(":： ").casefold() in prompts.first.casefold()
    return marker if is_named or not has_cot_wording else None


def _temperatures(source: str, table: TaskTable, items: Sequence[Item]) -> dict[str, float]:
    """Each item's temperature, by its id. The template sees the item's groups too."""
    definition = table.definition
    template = Template.named(source, table.folder, "the temperature", [*definition.inputs, *definition.groups], [])
    rows = [{group: "; ".join(labels) for group, labels in item.groups.items()} | values_of(item) for item in items]
    # A column of numbers is given as numbers, since `level == 1` would be false of any text.
    numeric = [name for name in template.uses if all(finite_number(str(row.get(name))) is not None for row in rows)]
    found = {}
    for item, row in zip(items, rows, strict=True):
        text = template.render(**row | {name: float(str(row[name])) for name in numeric})
        if (number := finite_number(text)) is None or not 0 <= number <= 2:
            raise ConfigError(f"The temperature of the item {item.id} is {text!r}, and not a number from 0 to 2.")
        found[item.id] = number
    return found


class Chat:
    """Sends messages to the tested model, and reads the answer in its reply."""

    def __init__(
        self,
        table: TaskTable,
        system: SystemPrompt,
        usual_max_tokens: int,
        task_keys: Mapping[str, object],
        prompts: Prompts | None,
        items: Sequence[Item],
    ) -> None:
        """`task_keys` are the keys of the task that change its prompts without being templates."""
        settings, definition = table.settings, table.definition
        self.system, self._model_settings = system, settings.model
        temperature = definition.temperature if settings.task.temperature is None else settings.task.temperature
        self._temperatures: dict[str, float] = {}
        if isinstance(temperature, str):
            if settings.model.temperature is None and "temperature" not in settings.model.rejects:
                self._temperatures = _temperatures(temperature, table, items)
                self._rule_of_temperatures = f"by item ({digest(temperature)[:6]})"
            temperature = min(self._temperatures.values(), default=0)
        self.sampling = sampling_for(settings.model, temperature, token_limit(table, usual_max_tokens), settings.seed)
        self.marker = marker_in_use(table, prompts)
        self._task_keys = {**task_keys, "answer_marker": self.marker} if self.marker else task_keys
        # A bundled task's marker is known to be right, and its judge reads a reply that lacks it as a whole.
        self.promised_marker = f"answer_marker “{self.marker}”" if self.marker and definition.home else None

    def _request(self, blank: Transcript, messages: Sequence[Message], model: Model) -> Request:
        merges = "system" in self._model_settings.rejects
        request = model.request(without_system_role(messages) if merges else tuple(messages), (blank.repeat,))
        return replace(request, temperature=self._temperatures[blank.item.id]) if self._temperatures else request

    async def ask(self, blank: Transcript, messages: Sequence[Message], model: Model) -> Transcript:
        request, question = self._request(blank, messages, model), blank.item.question
        if question and request.reads_first_token:
            request = replace(request, named_tokens=tuple(form for key in question.keys for form in (key, f" {key}")))
        try:
            reply = await model.ask(request)
        except RequestFailed as error:
            return replace(blank, messages=request.messages, failure=Failure.of_request(error, Status.MODEL_FAILED))
        if request.messages != tuple(messages):
            reply = replace(reply, system_merged=True)
        answer = read_answer(reply, self._model_settings.stop, self.marker)
        return replace(blank, messages=request.messages, reply=reply, answer=answer)

    async def recall(self, blank: Transcript, messages: Sequence[Message], model: Model) -> str:
        """The model's answer in a turn that a later one builds on."""
        reply = await model.recall(self._request(blank, messages, model))
        return read_answer(reply, self._model_settings.stop).text or reply.refusal

    def provenance(self, of_wording: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
        prompt = {**of_wording, **self.system.provenance()}
        if self._task_keys:
            prompt["task_keys_sha256"] = digest(self._task_keys)
        if self._temperatures:
            prompt["temperatures"] = [*sorted(set(self._temperatures.values()))]
            return {"prompt": prompt, "model": {"temperature": self._rule_of_temperatures}}
        return {"prompt": prompt}


class OneTurn(Solver):
    def __init__(self, chat: Chat, prompts: Prompts) -> None:
        self._chat, self.prompts = chat, prompts
        self.sampling, self.provenance = chat.sampling, chat.provenance(prompts.provenance())
        self.marker = chat.promised_marker

    async def solve(self, blank: Transcript, model: Model | None) -> Transcript:
        assert model
        item = blank.item
        messages = (*self._chat.system.messages(item), Message("user", self.prompts.render(item), item.images))
        return await self._chat.ask(blank, messages, model)


class Conversation(Solver):
    def __init__(self, chat: Chat, script: Script, table: TaskTable) -> None:
        prompt = table.settings.prompt
        if prompt.strategy != "zero_shot" or prompt.template:
            name = table.definition.name
            raise ConfigError(f"{name} is a conversation, so it takes only prompt=zero_shot, with no template.")
        self._chat, self._script = chat, script
        self.sampling, self.provenance = chat.sampling, chat.provenance(script.provenance())
        self.marker = chat.promised_marker

    async def solve(self, blank: Transcript, model: Model | None) -> Transcript:
        """Each turn asks for the earlier ones too. Equal requests share one reply, so none is paid for twice."""
        assert model
        answers: list[str] = []
        for _ in earlier_turns(blank.item):
            answers.append(await self._chat.recall(blank, self._script.messages(blank.item, answers), model))
        messages = self._script.messages(blank.item, answers)
        return await self._chat.ask(replace(blank, item=with_conversation(blank.item, messages)), messages, model)


class Replay(Solver):
    """Gives the answers in `task.predictions`, and asks no model."""

    def __init__(self, saved: SavedAnswers, script: Script | None, marker: str | None) -> None:
        self._saved, self._script = saved, script
        self._marker = None if saved.is_sheet else marker
        self.marker = f"answer_marker “{marker}”" if self._marker else None
        self.draws_anew = saved.repeats > 1
        self.provenance = {"predictions": saved.provenance()}

    async def solve(self, blank: Transcript, model: Model | None) -> Transcript:
        item = blank.item
        if self._script:
            answers = []
            for turn in earlier_turns(item):
                if not (earlier := self._saved.of(turn, blank.repeat)):
                    return replace(blank, failure=Failure(Status.MISSING, "The saved answers lack an earlier turn."))
                answers.append(as_answer(earlier).text or earlier.reply.refusal)
            item = with_conversation(item, self._script.messages(item, answers))
        if not (saved := self._saved.of(item, blank.repeat)):
            failure = Failure(Status.MISSING, "The saved answers have none for this item.")
            return Transcript(item, blank.repeat, failure=failure)
        answered = Transcript(item, blank.repeat, reply=saved.reply, answer=as_answer(saved, self._marker))
        if not saved.rating:
            return answered
        return replace(answered, ratings=saved.rating.scores, rater_labels=saved.rating.labels)


class PatternMatch(Solver):
    """Keeps, of another solver's answer, only the part that `answer_pattern` finds."""

    def __init__(self, solver: Solver, pattern: str) -> None:
        self._solver, self._pattern = solver, pattern
        self.sampling, self.provenance, self.draws_anew = solver.sampling, solver.provenance, solver.draws_anew
        self.marker = f"answer_pattern {pattern}"

    async def solve(self, blank: Transcript, model: Model | None) -> Transcript:
        transcript = await self._solver.solve(blank, model)
        answer = transcript.answer
        if not (answer and transcript.has_answered):
            return transcript
        if found := last_match(self._pattern, answer.text):
            return replace(transcript, answer=replace(answer, text=found, has_marker=True))
        return replace(transcript, answer=replace(answer, status=Status.NO_ANSWER, text="", has_marker=False))


def with_pattern(solver: Solver, table: TaskTable) -> Solver:
    pattern, saved = table.definition.answer_pattern, table.saved
    if saved and saved.has_used("answer_pattern"):
        if saved.run_provenance.get("answer_pattern", pattern) != pattern:
            raise ConfigError(
                "These saved answers hold only what another answer_pattern found. Run the task with its model "
                "instead: the whole replies are in the store."
            )
        return solver
    return PatternMatch(solver, pattern) if pattern else solver
