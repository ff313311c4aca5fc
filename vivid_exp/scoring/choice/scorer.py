"""The model picks one option, or several labels, and its reply is read without a judge."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from statistics import fmean
from string import ascii_uppercase
from typing import Annotated, ClassVar

from pydantic import AfterValidator, Field, JsonValue

from vivid_exp.core.errors import ConfigError, RequestFailed
from vivid_exp.core.requests import TOP_LOGPROBS, Request
from vivid_exp.core.text import fold
from vivid_exp.core.transcripts import ANSWERED, Answer, Item, Scale, Status, Transcript
from vivid_exp.data.columns import Columns
from vivid_exp.data.tables import Row
from vivid_exp.models.model import Models
from vivid_exp.scoring.choice.findings import label_findings, position_findings
from vivid_exp.scoring.choice.questions import (
    Distractors,
    Option,
    Question,
    from_labels,
    lettered,
    read_options,
    right_places,
)
from vivid_exp.scoring.choice.reader import option_probabilities, read_choice
from vivid_exp.scoring.scorer import (
    Bounds,
    ColumnNames,
    Declaration,
    Findings,
    Scorer,
    ScorerKeys,
    TaskContext,
    Text,
    Texts,
    share,
)
from vivid_exp.stats.estimates import Estimate, Metrics

_LOW_MASS = 0.5
_MANY_UNREAD = 0.05


def _separable(labels: Collection[str]) -> Collection[str]:
    if len(labels) < 2 or any(";" in name for name in labels):
        raise ValueError("they could not be told apart")
    return labels


class LabelKeys(ScorerKeys):
    labels: Annotated[Texts | dict[Text, Text], AfterValidator(_separable)] = Field(
        default=[],
        description="two or more different names without `;`, as a list or as a mapping to their descriptions",
    )

    def check(self, roles: Collection[str]) -> None:
        if not self.labels:
            raise ValueError("give `labels`.")
        _require_reference(roles)


class ChoiceKeys(LabelKeys):
    options: ColumnNames = Field(default=[], description="a list of different columns, or one that holds lists")
    distractors: int = Field(default=0, ge=1, description="a whole number from 1")
    shuffle: bool | None = Field(default=None, description="true or false")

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


def _shortened(reply: str) -> str:
    text = " ".join(reply.split())
    return text if len(text) <= 200 else f"{text[:100]} … {text[-100:]}"


class ChoiceScorer(Scorer):
    Keys: ClassVar[type[ScorerKeys]] = ChoiceKeys
    options: ClassVar[tuple[str, ...]] = ("mode", "rotations")
    modes: ClassVar[tuple[str, ...]] = ("chat", "logprob")
    usual_max_tokens = 256
    several: ClassVar[bool] = False
    aliases: ClassVar[Mapping[str, Sequence[str]]] = {}  # A reply may name a label by these other words.

    def __init__(self, keys: LabelKeys, task: TaskContext) -> None:
        super().__init__(keys, task)
        self._keys = ChoiceKeys.model_construct(**dict(keys))
        self.labels = keys.labels if isinstance(keys.labels, dict) else {name: name for name in keys.labels}
        self._mode, self._option_roles = self.settings.task.mode, self._keys.options

    @property
    def answer_roles(self) -> Sequence[str]:
        return [*self._keys.options, *super().answer_roles]

    def read_answer_keys(self, columns: Columns, rows: Sequence[Row]) -> list[dict[str, str]]:
        if self._keys.distractors:
            return super().read_answer_keys(columns, rows)
        if self.labels:
            return [self._read_labels(columns, row) for row in rows]
        options = [read_options(columns, row, self._keys.options) for row in rows]
        is_listed = len(self._keys.options) == 1
        if is_listed:
            self._option_roles = [
                f"option_{letter}" for letter in ascii_uppercase[: max(len(self._option_roles), *map(len, options))]
            ]
        # Without a reference, the first option is the right one.
        right = right_places(columns, rows, options, self._keys.options) if "reference" in self.task.roles else {}
        found = []
        for row, texts in zip(rows, options, strict=True):
            if not (reference := texts[right.get(row.line, 0)]):
                raise columns.table.error(row, "the first option, which is the right one, is empty.")
            found.append(dict(zip_longest(self._option_roles, texts, fillvalue="")) | {"reference": reference})
        return found

    def _read_labels(self, columns: Columns, row: Row) -> dict[str, str]:
        right = columns.labels(row, "reference", list(self.labels))
        if len(right) != 1 and not self.several:
            raise columns.table.error(row, f"the reference must be one label, not {len(right)}.")
        return {"reference": "; ".join(right)}

    def copy_key(self, item: Item, of_inputs: str) -> str:
        """A question such as "Which is spelt right?" may head many different items."""
        return f"{of_inputs}\n{fold(item.fields['reference'])}" if self._keys.options else of_inputs

    def prepare(self, items: Sequence[Item], copy_key: Callable[[Item], str]) -> None:
        if self._keys.distractors:
            self._distractors = Distractors(items, self._keys.distractors, self.settings.seed, copy_key)
        self._first_keys = self.question(Transcript(items[0], 0)).keys

    def question(self, transcript: Transcript) -> Question:
        item, keys = transcript.item, self._keys
        reference = item.fields["reference"]
        if self.labels:
            words = {name: (text, *self.aliases.get(name, ())) for name, text in self.labels.items()}
            question = from_labels(words, reference.split("; "))
        elif keys.distractors:
            question = self._distractors.question(item)
        else:
            texts = {role: item.fields[role] for role in self._option_roles if item.fields.get(role)}
            question = lettered(Option(role, text, text == reference) for role, text in texts.items())
        if self._keeps_its_order(question):
            return question
        if self._shuffles:
            question = question.shuffled(self.settings.seed, item)
        return question.rotated(transcript.details.get("rotation", 0))

    @property
    def _shuffles(self) -> bool:
        right_comes_first = bool(self._keys.distractors) or "reference" not in self.task.roles
        return right_comes_first if self._keys.shuffle is None else self._keys.shuffle

    def _keeps_its_order(self, question: Question) -> bool:
        """Other items' references, drawn as distractors, have no order of their own to keep."""
        moved = self._shuffles or self.settings.task.rotations
        return moved and not self._keys.distractors and question.keeps_its_order

    @property
    def prompt_variables(self) -> Mapping[str, bool]:
        return {"options": not self.labels}

    def check_prompt(self, used: Collection[str]) -> None:
        settings, labels_are_keys = self.settings, self._first_keys == tuple(self.labels)
        self._shows_keys = "options" in used or labels_are_keys
        if (self._mode == "logprob" or settings.task.rotations) and not self._shows_keys:
            raise ConfigError("task.mode=logprob and task.rotations need a prompt that shows {{ options }}.")
        if self._mode != "chat" and (settings.prompt.strategy == "cot" or settings.model.reasoning_room):
            raise ConfigError(
                f"task.mode={self._mode} reads the reply's start, where prompt=cot or a reasoning model "
                "has no answer yet. Use task.mode=chat, or turn thinking off and set model.reasoning_room=0."
            )
        if self._mode == "logprob" and any(key[1:] for key in self._first_keys):
            raise ConfigError("task.mode=logprob reads one token, so it takes at most 9 labels. Use task.mode=chat.")
        if settings.task.rotations and labels_are_keys:
            raise ConfigError("These labels are their own keys, so task.rotations cannot move them. Drop it.")

    def prompt_values(self, transcript: Transcript) -> dict[str, object]:
        question = self.question(transcript)
        right = question.right if self.several else [min(question.right)]
        names = ", ".join(question.options[place].name for place in sorted(right)) or "none"
        return {"options": question.listing, "reference": question.keys_of(right) if self._shows_keys else names}

    def variants(self, item: Item) -> list[dict[str, JsonValue]]:
        if not self.settings.task.rotations:
            return [{}]
        question = self.question(Transcript(item, 0))
        return [{"rotation": steps} for steps in range(1 if self._keeps_its_order(question) else len(question.keys))]

    def adapt_request(self, request: Request, transcript: Transcript | None = None) -> Request:
        if self._mode != "logprob":
            return request
        named = tuple(form for key in self.question(transcript).keys for form in (key, f" {key}")) if transcript else ()
        return replace(request, max_tokens=1, top_logprobs=TOP_LOGPROBS, named_tokens=named)

    async def score(self, transcript: Transcript, models: Models) -> None:
        self.settle(transcript, self._likeliest(transcript) if self._mode == "logprob" else self.read(transcript))

    def read(self, transcript: Transcript) -> frozenset[int] | None:
        assert transcript.answer
        question, cut_off = self.question(transcript), transcript.answer.status is Status.TRUNCATED
        return read_choice(transcript.answer.text, question.keys, question.names, self.several, cut_off)

    def _likeliest(self, transcript: Transcript) -> frozenset[int] | None:
        """The first token's probabilities give the answer, in place of the reply's text."""
        question, reply, transcript.answer = self.question(transcript), transcript.reply, None
        assert reply
        if not reply.tokens and not reply.refusal and reply.cut_off:
            raise RequestFailed("The reply has no token. A reasoning model needs task.mode=chat.")
        weights = option_probabilities(reply.tokens[0], question.keys) if reply.tokens else [0.0]
        likeliest = frozenset(place for place, weight in enumerate(weights) if weight == max(weights))
        if mass := sum(weights):
            transcript.details["probabilities"] = {key: p / mass for key, p in zip(question.keys, weights, strict=True)}
        transcript.details["option_mass"] = min(mass, 1.0)
        chosen = likeliest if mass and len(likeliest) == 1 else None
        text = question.keys_of(chosen) if chosen else reply.text
        transcript.answer = Answer(Status.REFUSED if reply.refusal else Status.OK, text)
        return chosen

    def settle(self, transcript: Transcript, chosen: frozenset[int] | None) -> None:
        assert transcript.answer
        question, status = self.question(transcript), transcript.answer.status
        transcript.status = Status.NO_OPTION if chosen is None and status in ANSWERED else status
        right = chosen == question.right if self.several else chosen is not None and chosen <= question.right
        transcript.score, right_key = float(right), question.keys_of(question.right)
        names = None if chosen is None else [question.options[place].name for place in sorted(chosen)]
        transcript.details |= {
            "right_key": right_key,
            "chosen_key": None if chosen is None else question.keys_of(chosen),
            "chosen": names,
        }
        transcript.note = (
            None if names is None else f"chose {', '.join(names) or 'none'}; the right key was {right_key}"
        )

    def declaration(self) -> Declaration:
        return Declaration(headline="accuracy", bounds=Bounds(low=0, high=1), scale=Scale(0, 1))

    def metrics(self, scored: Sequence[Transcript]) -> Metrics:
        return {"accuracy": share(scored, lambda transcript: transcript.score == 1)}

    def findings(self, transcripts: Sequence[Transcript]) -> Findings:
        if not (scored := [transcript for transcript in transcripts if transcript.is_scored]):
            return Findings()
        questions = list(map(self.question, scored))
        found = label_findings(scored, list(self.labels), self.several) if self.labels else Findings()
        unmoved = {own.item.id for own in transcripts if self._keeps_its_order(self.question(own))}
        if self.settings.task.rotations and any(own.item.id not in unmoved for own in scored):
            rotated = [transcript for transcript in transcripts if transcript.item.id not in unmoved]
            positions = position_findings(rotated, max((question.keys for question in questions), key=len))
            found = Findings(found.metrics | positions.metrics, found.tables | positions.tables)
        if unmoved:
            found.metrics["kept_in_order"] = Estimate(value=len(unmoved))
            found.warnings.append(
                f'The options keep their order in {len(unmoved)} of the items, where one such as "Both A and B" '
                "refers to the others."
            )
        if len(unread := [own for own in scored if own.status is Status.NO_OPTION]) > _MANY_UNREAD * len(scored):
            shown = "".join(f"\n  {own.item.id}: {_shortened(own.answer.text)}" for own in unread[:3] if own.answer)
            found.warnings.append(f"{len(unread)} of {len(scored)} replies were read as no_option, such as:{shown}")
        if not self.labels:
            found.metrics["chance"] = Estimate(value=fmean(len(own.right) / len(own.keys) for own in questions))
            commonest = max(Counter(transcript.details["right_key"] for transcript in scored).values())
            found.metrics["majority_baseline"] = Estimate(value=commonest / len(scored))
        if low := sum(transcript.details.get("option_mass", 1) < _LOW_MASS for transcript in scored):
            found.warnings.append(
                f"In {low} of {len(scored)} replies the options held under half of the first token's probability, "
                "so the model meant to start otherwise. Compare with task.mode=chat."
            )
        return found

    def provenance(self, models: Models) -> dict[str, JsonValue]:
        drawn = f"{self._keys.distractors + 1} drawn from the references" if self._keys.distractors else None
        return {"choices": drawn or ", ".join(self.labels or self._keys.options)}


class MultiLabelScorer(ChoiceScorer):
    Keys = LabelKeys
    options, modes, several = (), ("chat",), True
