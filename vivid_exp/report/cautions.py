"""What a reader should know before trusting a run's numbers."""

import re
from collections import Counter
from collections.abc import Sequence

from vivid_exp.answers import read_answer
from vivid_exp.asking import Asker
from vivid_exp.types import NO_ANSWER, Record, Reply, Status

_MANY = 0.1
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
    Status.WRONG_LANGUAGE: "are in another language than the task's.",
    Status.TRUNCATED: "were cut by the token limit, and are scored as they stand. model.max_tokens sets it.",
}


def cautions(records: Sequence[Record], model: Asker | None, judge: Asker | None) -> list[str]:
    # An answer may be both cut and of no use.
    statuses = [{record.status, record.answer.status} for record in records if record.answer]
    answers, total = Counter(status for own in statuses for status in own), len(statuses)
    many_missing = sum(answers[status] for status in NO_ANSWER) >= _MANY * total
    found = []
    for status, hint in _HINTS.items():
        count = answers[status]
        if count and (many_missing if status in NO_ANSWER else count >= _MANY * total):
            lowest = " These get the lowest score." if status in NO_ANSWER else ""
            found.append(f"{count} of {total} answers {hint}{lowest}")
    if model:
        found += _about_backend("model", model, [record.reply for record in records if record.reply])
    if judge:
        found += _about_backend("judge", judge, [v.reply for record in records for v in record.verdicts])
    return found


def _about_backend(role: str, asker: Asker, replies: Sequence[Reply]) -> list[str]:
    name, seen = asker.backend.name, {(reply.model, reply.prompt_format) for reply in replies}
    expected = re.compile(rf"(?:models/)?{re.escape(name)}{_SNAPSHOT}", re.IGNORECASE)
    others = sorted({model for model, _ in seen if model and not expected.fullmatch(model)})
    found = []
    if others and asker.backend.mode != "local":
        found.append(f"The {role} asked for was {name}, but replies came from {', '.join(others)}.")
    if asker.sampling.temperature is None:
        found.append(f"The {role} {name} takes no temperature, so it ran at its own, not the protocol's.")
    elif asker.backend.ignores_temperature:
        found.append(f"The {role} {name} is reported to ignore the temperature, so it ran at its own.")
    thinking = asker.backend.identity.get("chat_template_kwargs", {}).get("enable_thinking")
    if thinking is False and any(read_answer(reply).reasoning for reply in replies):
        found.append(
            f"The {role} {name} reasoned although enable_thinking is false, so its server ignores that switch. "
            f"Ollama's is +{'judge.model' if role == 'judge' else role}.extra_body.reasoning_effort=none."
        )
    if not asker.sampling.plain and any(prompt_format == "plain" for _, prompt_format in seen):
        found.append(f"The {role} {name} has no chat template, so it was sent plain prompts.")
    return found
