"""What a reader should know before trusting a run's numbers."""

import re
from collections import Counter
from collections.abc import Sequence

from vivid_exp.config.settings import Settings
from vivid_exp.core.requests import Reply
from vivid_exp.core.text import shortened
from vivid_exp.core.transcripts import NO_ANSWER, Status
from vivid_exp.models.model import Model, Models
from vivid_exp.results.summary import are_many_unreadable
from vivid_exp.running.default_judge import stand_in_notice
from vivid_exp.running.identification import about_version
from vivid_exp.running.provenance import replies_of
from vivid_exp.scoring.answers import read_answer
from vivid_exp.scoring.record import Record
from vivid_exp.tasks.task import Trial

_MANY = 0.1
_FEW_CLUSTERS = 20
_SNAPSHOT = r"(?:[-@](?:\d{4}-\d\d-\d\d|\d{8}|\d{3,4}))?"
_HINTS = {
    Status.EMPTY: "were empty. Check the prompt and the model's chat template.",
    Status.REFUSED: "were refusals.",
    Status.CUT_IN_REASONING: (
        "ran out of tokens while reasoning. Raise model.reasoning_room (model.max_tokens if set), or turn thinking "
        "off: +model.chat_template_kwargs.enable_thinking=false, or on Ollama and hosted services "
        "+model.extra_body.reasoning_effort=none."
    ),
    Status.NO_OPTION: "name no option clearly. Read some in items.csv; few_shot shows a model the form.",
    Status.NO_ANSWER: "hold nothing that could be scored. Read some in items.csv, and check any answer_pattern.",
    Status.WRONG_LANGUAGE: "are in another language than the task's.",
    Status.TRUNCATED: "were cut by the token limit, and are scored as they stand. model.max_tokens sets it.",
}


def cautions(settings: Settings, trials: Sequence[Trial], records: Sequence[Record], models: Models) -> list[str]:
    answered = [record for record in records if record.answer_status]
    # An answer may be both cut and of no use.
    answers = Counter(status for record in answered for status in {record.status, record.answer_status})
    total, is_scored = len(answered), any(record.is_scored for record in records)
    many_missing = sum(answers[status] for status in NO_ANSWER) >= _MANY * total
    found = list(filter(None, [stand_in_notice(settings.judge)]))
    for status, hint in _HINTS.items():
        count = answers[status]
        if count and (many_missing if status in NO_ANSWER else count >= _MANY * total):
            lowest = " These get the lowest score." if status in NO_ANSWER and is_scored else ""
            found.append(f"{count} of {total} answers {hint}{lowest}")
    found += _about_unreadable(records)
    clusters = {record.cluster for record in records}
    if None not in clusters and len(clusters) < _FEW_CLUSTERS and not settings.judge.audit:
        found.append(
            f"The items form only {len(clusters)} clusters, so intervals and tests are rough, and mostly wide."
        )
    for role, model in models.items():
        found += _about_backend(role, settings.of_role(role)[0], model, replies_of(role, trials))
    return found


def _about_unreadable(records: Sequence[Record]) -> list[str]:
    if not are_many_unreadable(Counter(record.status.value for record in records)):
        return []
    unreadable = [record for record in records if record.status is Status.UNREADABLE_VERDICT]
    reply = next(verdict.reply for verdict in reversed(unreadable[0].verdicts) if verdict.problem)
    return [
        f"{len(unreadable)} verdicts stayed unreadable after their follow-ups. For the item {unreadable[0].id}, the "
        f"last reply was: {shortened(reply) or '(empty)'}"
    ]


def _about_backend(role: str, key: str, model: Model, replies: Sequence[Reply]) -> list[str]:
    name, seen = model.backend.name, {(reply.model, reply.prompt_format) for reply in replies}
    expected = re.compile(rf"(?:models/)?{re.escape(name)}{_SNAPSHOT}", re.IGNORECASE)
    others = sorted({reported for reported, _ in seen if reported and not expected.fullmatch(reported)})
    found = about_version(role, key, model)
    if others and model.backend.mode != "local":
        found.append(f"The {role} asked for was {name}, but replies came from {', '.join(others)}.")
    if model.sampling.temperature is None:
        found.append(f"The {role} {name} takes no temperature, so it ran at its own, not the protocol's.")
    elif model.backend.ignores_temperature and model.backend.identity["engine"] != "function":
        found.append(f"The {role} {name} is reported to ignore the temperature, so it ran at its own.")
    thinking = model.backend.identity.get("chat_template_kwargs", {}).get("enable_thinking")
    if thinking is False and any(read_answer(reply).reasoning for reply in replies):
        found.append(
            f"The {role} {name} reasoned although enable_thinking is false, so its server ignores that switch. "
            f"Ollama's is +{key}.extra_body.reasoning_effort=none."
        )
    if any(reply.system_merged for reply in replies):
        found.append(f"The {role} {name} has no system role, so that text opened the user's first turn.")
    if not model.sampling.plain and any(prompt_format == "plain" for _, prompt_format in seen):
        found.append(f"The {role} {name} has no chat template, so it was sent plain prompts.")
    return found
