"""Putting together the tasks in which the model picks: `choice` and `multi_label`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import ConfigError, RequestFailed
from vivid_exp.core.questions import Question
from vivid_exp.core.requests import TOP_LOGPROBS, Message
from vivid_exp.core.text import fold
from vivid_exp.core.transcripts import Answer, Choice, Failure, Item, Status, Transcript
from vivid_exp.data.sampling import draw_sample
from vivid_exp.data.templates import values_of
from vivid_exp.models.model import Model
from vivid_exp.scoring.answers import read_answer, shown_again
from vivid_exp.scoring.choice.reader import option_probabilities, read_choice
from vivid_exp.scoring.choice.scorer import ChoiceScorer
from vivid_exp.scoring.scorer import AnyScorer
from vivid_exp.tasks.conversations import read_items
from vivid_exp.tasks.keys import ChoiceKeys, LabelKeys
from vivid_exp.tasks.options import Questions, answer_key_of
from vivid_exp.tasks.prompts import Prompts, SystemPrompt, input_variables
from vivid_exp.tasks.solvers import Chat, Conversation, OneTurn, with_pattern
from vivid_exp.tasks.table import DATA_SETTINGS, Definition, FollowUp, TaskTable
from vivid_exp.tasks.task import Dataset, Solver, Task
from vivid_exp.tasks.task_type import TaskType

USUAL_MAX_TOKENS = 256
_FOLLOW_UP_TOKENS = 16  # A follow-up has room for its reply, however low the task's limit is.
_FOLLOW_UP = FollowUp(
    one="Do not answer the question anew. Which option did your reply above choose? Reply with only one of: {choices}. "
    "If it chose none, or several, reply with only: {no_choice}",
    several="Do not answer the question anew. Which labels did your reply above choose? Reply with only those, with "
    "commas between them, from: {choices}. If it said that none applies, reply with only: none. If it did not decide, "
    "reply with only: {no_choice}",
)


def choice_task(definition: Definition, keys: ChoiceKeys) -> TaskType:
    def build(settings: Settings, users_scorers: Sequence[AnyScorer]) -> Task:
        return _assemble(definition, keys, False, settings, users_scorers)

    task_type = TaskType(definition.name, build, DATA_SETTINGS, scorers=definition.scorers, home=definition.home)
    return replace(task_type, options=("mode", "rotations"), modes=("chat", "logprob"))


def multi_label_task(definition: Definition, keys: LabelKeys) -> TaskType:
    def build(settings: Settings, users_scorers: Sequence[AnyScorer]) -> Task:
        return _assemble(definition, ChoiceKeys(labels=keys.labels), True, settings, users_scorers)

    return TaskType(definition.name, build, DATA_SETTINGS, scorers=definition.scorers, home=definition.home)


def _assemble(
    definition: Definition, keys: ChoiceKeys, several: bool, settings: Settings, users_scorers: Sequence[AnyScorer]
) -> Task:
    table = TaskTable(definition, settings, answer_key_of(keys, "reference" in definition.columns, several))
    system = SystemPrompt(table)
    items, script = read_items(table, system)
    questions = Questions(table, items, keys, several)
    prompts = None if script else choice_prompts(table, system, items, questions)
    chat = Chat(table, system, USUAL_MAX_TOKENS, task_keys_of(keys), prompts, items)
    if settings.task.mode == "logprob":
        if chat.marker or definition.answer_pattern:
            raise ConfigError("task.mode=logprob reads one token, so it takes no answer_marker or answer_pattern.")
        chat.sampling = replace(chat.sampling, max_tokens=1, top_logprobs=TOP_LOGPROBS)
    asker: Solver
    if prompts:
        system.messages(items[0])  # A fault in the template shows before any request.
        asker = OneTurn(chat, prompts)
    else:
        assert script
        asker = Conversation(chat, script, table)
        if not keys.labels:
            raise ConfigError("A column of messages cannot show a choice's options. Give the task a `prompt`.")
        _check_prompt(settings, questions.of(items[0]), used=())
    solver = ChoiceSolver(with_pattern(asker, table), ChoiceReader(table, prompts.template.uses if prompts else ()))
    dataset = choice_dataset(table, items, questions)
    scorers = [ChoiceScorer(dataset.items, list(keys.labels)), *users_scorers]
    return Task(definition.name, settings, dataset, solver, scorers)


def task_keys_of(keys: ChoiceKeys) -> Mapping[str, object]:
    """The data's fingerprint has the columns of options, and the prompt's has the other keys."""
    return keys.model_dump(exclude={"options"}, exclude_defaults=True)


def choice_dataset(table: TaskTable, items: Sequence[Item], questions: Questions) -> Dataset:
    """The sample has an item for each order of the options that is to be asked."""
    sample = draw_sample(items, table.settings.limit, table.settings.seed)
    asked = [replace(item, question=question) for item in sample for question in questions.in_each_order(item)]
    dataset = table.dataset(items, asked)
    return replace(dataset, provenance={**dataset.provenance, "choices": questions.description})


def choice_prompts(table: TaskTable, system: SystemPrompt, items: Sequence[Item], questions: Questions) -> Prompts:
    def show(item: Item, used: Collection[str]) -> dict[str, object]:
        """An example's answer is its option's key, or its name if the prompt shows no keys."""
        question = item.question or questions.of(item)
        right = question.right if question.takes_several else [min(question.right)]
        names = ", ".join(question.names_of(right)) or "none"
        reference = question.keys_of(right) if _shows_keys(question, used) else names
        return {**values_of(item), "options": question.listing, "reference": reference}

    prompts = Prompts(table, items, input_variables(table, system) | {"options": not questions.labels}, show)
    _check_prompt(table.settings, questions.of(items[0]), prompts.template.uses)
    return prompts


def _labels_are_keys(question: Question) -> bool:
    return question.has_labels and question.keys == tuple(option.name for option in question.options)


def _shows_keys(question: Question, used: Collection[str]) -> bool:
    return "options" in used or _labels_are_keys(question)


def _check_prompt(settings: Settings, question: Question, used: Collection[str]) -> None:
    """Refuses a prompt whose replies could not be read. `used` are the variables that it uses."""
    mode, rotates = settings.task.mode, settings.task.rotations
    if (mode == "logprob" or rotates) and not _shows_keys(question, used):
        raise ConfigError("task.mode=logprob and task.rotations need a prompt that shows {{ options }}.")
    if mode != "chat" and (settings.prompt.strategy == "cot" or settings.model.reasoning_room):
        raise ConfigError(
            f"task.mode={mode} reads the reply's start, where prompt=cot or a reasoning model "
            "has no answer yet. Use task.mode=chat, or turn thinking off and set model.reasoning_room=0."
        )
    if mode == "logprob" and any(len(key) > 1 for key in question.keys):
        raise ConfigError("task.mode=logprob reads one token, so it takes at most 9 labels. Use task.mode=chat.")
    if rotates and _labels_are_keys(question):
        raise ConfigError("These labels are their own keys, so task.rotations cannot move them. Drop it.")


class ChoiceSolver(Solver):
    """Has another solver ask the question, and finds which options the reply picks."""

    def __init__(self, asker: Solver, reader: "ChoiceReader") -> None:
        self._asker, self._reader = asker, reader
        self.sampling, self.provenance, self.marker = asker.sampling, asker.provenance, asker.marker
        self._reads_first_token = bool(asker.sampling and asker.sampling.reads_first_token)
        self.follow_ups = 0 if self._reads_first_token else 1

    async def solve(self, blank: Transcript, model: Model | None) -> Transcript:
        assert model
        transcript = await self._asker.solve(blank, model)
        if transcript.failure:
            return transcript
        return (
            _with_likeliest_option(transcript)
            if self._reads_first_token
            else await self._reader.read(transcript, model)
        )


class ChoiceReader:
    """Reads a written choice. A reply in no known form gets one follow-up, which asks what it chose."""

    def __init__(self, table: TaskTable, used: Collection[str]) -> None:
        """`used` are the variables that the prompt uses."""
        self._wording = table.definition.follow_up or _FOLLOW_UP
        self._stop, self._used = table.settings.model.stop, used

    async def read(self, transcript: Transcript, model: Model) -> Transcript:
        question, answer = transcript.item.question, transcript.answer
        assert question and answer
        if not transcript.has_answered:
            return replace(transcript, choice=Choice(None))
        keys = question.keys if _shows_keys(question, self._used) else ()
        places = read_choice(
            answer.text, keys, question.names, question.takes_several, answer.status is Status.TRUNCATED
        )
        if places is not None:
            return replace(transcript, choice=Choice(places, read_as="form"))
        try:
            return replace(transcript, choice=await self._follow_up(transcript, question, keys, model))
        except RequestFailed as error:
            return replace(transcript, failure=Failure.of_request(error, Status.MODEL_FAILED))

    async def _follow_up(self, transcript: Transcript, question: Question, keys: Sequence[str], model: Model) -> Choice:
        assert transcript.reply
        choices = keys or [option.name for option in question.options]
        # With several labels, `none` is an answer like any other.
        no_choice = "undecided" if question.takes_several or "none" in map(str.casefold, choices) else "none"
        wording = self._wording.several if question.takes_several else self._wording.one
        ask = Message("user", wording.format(choices=", ".join(choices), no_choice=no_choice))
        messages = (*transcript.messages, shown_again(transcript.reply, self._stop), ask)
        max_tokens = max(model.sampling.max_tokens or 0, _FOLLOW_UP_TOKENS)
        reply = await model.ask(model.request(messages, (transcript.repeat,), max_tokens=max_tokens), urgent=True)
        answer, places = read_answer(reply, self._stop), None
        if fold(answer.text) != no_choice:
            cut_off = answer.status is Status.TRUNCATED
            places = read_choice(answer.text, keys, question.names, question.takes_several, cut_off)
            if places is None:  # A key may be another option's text too, and this reply was asked for a key.
                places = read_choice(answer.text, keys, (), question.takes_several, cut_off)
        return Choice(places, read_as="asked_again", follow_up=reply)


def _with_likeliest_option(transcript: Transcript) -> Transcript:
    """The first token's probabilities give the answer, in place of the reply's text."""
    question, reply = transcript.item.question, transcript.reply
    assert question and reply
    if not reply.tokens and not reply.refusal and reply.cut_off:
        failure = Failure(Status.MODEL_FAILED, "The reply has no token. A reasoning model needs task.mode=chat.")
        return replace(transcript, answer=None, failure=failure)
    weights = option_probabilities(reply.tokens[0], question.keys) if reply.tokens else [0.0]
    mass = sum(weights)
    likeliest = frozenset(place for place, weight in enumerate(weights) if weight == max(weights))
    places = likeliest if mass and len(likeliest) == 1 else None
    probabilities = {key: weight / mass for key, weight in zip(question.keys, weights, strict=True)} if mass else None
    answer = Answer(Status.REFUSED if reply.refusal else Status.OK, question.keys_of(places) if places else reply.text)
    return replace(transcript, answer=answer, choice=Choice(places, probabilities, min(mass, 1.0)))
