"""What runs would ask for, and what that would cost. Nothing is loaded, sent or written."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from vivid_exp.core.errors import RunStopped
from vivid_exp.core.requests import Request
from vivid_exp.core.text import digest
from vivid_exp.core.transcripts import Answer, Status
from vivid_exp.models.costs import dollars, likely_input_tokens, most_output_tokens
from vivid_exp.models.model import OfflineModel
from vivid_exp.models.store import request_key
from vivid_exp.render.console import say
from vivid_exp.running.resources import describe_engines
from vivid_exp.running.runner import Run
from vivid_exp.tasks.task import Trial

_STAND_IN, _SHOWN_ANSWER = re.compile(r"\[\d{16}\]"), "[the model's answer]"


async def estimate(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Each run's needs, by role. A request that several runs need counts for the first."""
    claimed: set[tuple[str, str]] = set()
    return [await _estimate(run, claimed) for run in runs]


async def _estimate(run: Run, claimed: set[tuple[str, str]]) -> dict[str, Any]:
    describe_engines(run.models)
    for model in run.models.values():
        model.assume_unchanged()
    models = {role: OfflineModel(model) for role, model in run.models.items()}
    tested = models.get("model")
    for trial in run.trials:
        transcript = await run.task.solve(trial.transcript, tested)
        if tested and "judge" in models and not transcript.answer:
            stand_in = Answer(Status.OK, tested.stand_in(tested.requests[-1]))
            transcript = replace(transcript, answer=stand_in, failure=None)
        if transcript.answer:
            with suppress(RunStopped):  # A user's own `score` method may refuse the stand-in.
                await run.task.rehearse(Trial(transcript), models)
    answer_tokens = tested.sampling.max_tokens or 0 if tested else 0
    awaited = tested.stand_ins if tested else set()
    return {role: _of_role(model, claimed, awaited, answer_tokens) for role, model in models.items()}


def _of_role(
    model: OfflineModel, claimed: set[tuple[str, str]], awaited: set[str], answer_tokens: int
) -> dict[str, Any]:
    def text_of(request: Request) -> str:
        return "\n\n".join("[an image]\n" * len(message.images) + message.text for message in request.messages)

    def stand_ins(request: Request) -> list[str]:
        return [text for text in _STAND_IN.findall(request.text) if text in awaited]

    requests, identity = model.requests, digest(model.backend.identity)
    lacking = {key: request for request in requests if not model.stored(key := request_key(request), request)}
    needed = [request for key, request in lacking.items() if (identity, key) not in claimed]
    claimed |= {(identity, key) for key in lacking}
    input_tokens, output_tokens = sum(map(likely_input_tokens, needed)), sum(map(most_output_tokens, needed))
    unwritten = answer_tokens * sum(len(stand_ins(request)) for request in needed)
    price, batched = model.backend.price, model.backend.mode == "batch"
    low = high = None if needed else 0.0
    if price:
        low, high = price.of(input_tokens, 0, batched), price.of(input_tokens + unwritten, output_tokens, batched)
    prompt = text_of(requests[0]) if requests else None
    for text in stand_ins(requests[0]) if requests else ():
        prompt = prompt and prompt.replace(text, _SHOWN_ANSWER)
    return {
        "name": model.backend.name,
        "prompt": prompt,
        "needed": len(needed),
        "stored": model.spent_in_total.requests,
        "shared": len(lacking) - len(needed),
        "input_tokens": input_tokens + unwritten,
        "most_output_tokens": output_tokens,
        "usd": {"low": low, "high": high},
    }


def print_estimates(titles: Sequence[str], estimates: Sequence[Mapping[str, Any]]) -> None:
    shown: set[str] = set()
    for title, roles in zip(titles, estimates, strict=True):
        say(f"\n{title}".rstrip(), "bold")
        for role, part in roles.items():
            if part["prompt"] is not None and part["prompt"] not in shown:
                shown.add(part["prompt"])
                say(f"The {role}'s first prompt:", "bold")
                say("".join(f"  | {line}\n" for line in part["prompt"].splitlines()))
        for role, part in roles.items():
            shared = f", {part['shared']:,} shared with an earlier job" if part["shared"] else ""
            say(
                f"{role.capitalize()} {part['name']}: {part['needed']:,} requests needed, {part['stored']:,} stored"
                f"{shared}; about {part['input_tokens']:,} tokens in and at most {part['most_output_tokens']:,} out; "
                f"{_range([part])}"
            )
    parts = [part for roles in estimates for part in roles.values()]
    say(f"\nIn all: {sum(part['needed'] for part in parts):,} requests; {_range(parts)}.", "bold")
    say(
        "The lower price is for the prompts alone, and the higher for every reply at its token limit. Nothing was sent."
    )


def _range(parts: Sequence[Mapping[str, Any]]) -> str:
    known = [part["usd"] for part in parts if part["usd"]["low"] is not None]
    low, high = (dollars(sum(part[end] for part in known)) for end in ("low", "high"))
    priced = low if low == high else f"{low} to {high}"
    if unknown := ", ".join(dict.fromkeys(part["name"] for part in parts if part["usd"]["low"] is None)):
        return f"the price of {unknown} is unknown" + (f", and the rest is {priced}" if known else "")
    return priced
