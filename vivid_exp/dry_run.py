"""What runs would ask for, and what that would cost. Nothing is loaded, sent or written."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from vivid_exp.asking import Asker
from vivid_exp.costs import dollars, likely_input_tokens, most_output_tokens
from vivid_exp.errors import RequestFailed, RunStopped
from vivid_exp.report.layout import say
from vivid_exp.runner import Run
from vivid_exp.store import request_key
from vivid_exp.text import digest
from vivid_exp.types import Answer, Record, Request, Status

_STAND_IN, _SHOWN_ANSWER = re.compile(r"\[\d{16}\]"), "[the model's answer]"


def estimate(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """For each run, by role. A request that several runs need counts for the first."""
    claimed: set[tuple[str, str]] = set()
    return [asyncio.run(_estimate(run, claimed)) for run in runs]


async def _estimate(run: Run, claimed: set[tuple[str, str]]) -> dict[str, Any]:
    askers = {role: own for role, own in (("model", run.model), ("judge", run.judge and run.judge.asker)) if own}
    run.describe_engines()
    for asker in askers.values():
        asker.dry_requests, asker.store.may_write = [], False
    awaited: set[str] = set()
    for record in run.records:
        with suppress(RequestFailed):
            await run.task.answer(record, run.model)
        if run.judge and run.model and not record.answer:
            awaited.add(_stand_in(record, run.model))
        with suppress(RequestFailed, RunStopped):  # a user's own scoring may refuse the stand-in
            await run.task.grade(record, run.judge)
    answer_tokens = run.model.sampling.max_tokens or 0 if run.model else 0
    return {
        role: _of_role(asker, claimed, awaited if role == "judge" else set(), answer_tokens)
        for role, asker in askers.items()
    }


def _stand_in(record: Record, model: Asker) -> str:
    """Unique to the answer that it stands for, and of digits, which any language filter lets through."""
    assert model.dry_requests
    text = f"[{int(digest([model.backend.identity, request_key(model.dry_requests[-1])])[:12], 16):016}]"
    record.answer = Answer(Status.OK, text)
    return text


def _of_role(asker: Asker, claimed: set[tuple[str, str]], awaited: set[str], answer_tokens: int) -> dict[str, Any]:
    def text_of(request: Request) -> str:
        return "\n\n".join("[an image]\n" * len(message.images) + message.text for message in request.messages)

    def stand_in(request: Request) -> str | None:
        return next(iter(awaited.intersection(_STAND_IN.findall(text_of(request)))), None)

    requests, identity = asker.dry_requests or [], digest(asker.backend.identity)
    lacking = {key: request for request in requests if not asker.is_stored(key := request_key(request))}
    needed = [request for key, request in lacking.items() if (identity, key) not in claimed]
    claimed |= {(identity, key) for key in lacking}
    input_tokens, output_tokens = sum(map(likely_input_tokens, needed)), sum(map(most_output_tokens, needed))
    unwritten = answer_tokens * sum(bool(stand_in(request)) for request in needed)
    price, batched = asker.backend.price, asker.backend.mode == "batch"
    low = high = None if needed else 0.0
    if price:
        low, high = price.of(input_tokens, 0, batched), price.of(input_tokens + unwritten, output_tokens, batched)
    prompt = text_of(requests[0]).replace(stand_in(requests[0]) or _SHOWN_ANSWER, _SHOWN_ANSWER) if requests else None
    return {
        "name": asker.backend.name,
        "prompt": prompt,
        "needed": len(needed),
        "stored": asker.spent_in_total.requests,
        "shared": len(lacking) - len(needed),
        "input_tokens": input_tokens + unwritten,
        "most_output_tokens": output_tokens,
        "usd": {"low": low, "high": high},
    }


def print_estimates(titles: Sequence[str], estimates: Sequence[Mapping[str, Any]]) -> None:
    shown: set[str] = set()
    for title, roles in zip(titles, estimates, strict=True):
        say(f"\n{title}".rstrip(), "bold")
        for role, own in roles.items():
            if own["prompt"] is not None and own["prompt"] not in shown:
                shown.add(own["prompt"])
                say(f"The {role}'s first prompt:", "bold")
                say("".join(f"  | {line}\n" for line in own["prompt"].splitlines()))
        for role, own in roles.items():
            shared = f", {own['shared']:,} shared with an earlier job" if own["shared"] else ""
            say(
                f"{role.capitalize()} {own['name']}: {own['needed']:,} requests needed, {own['stored']:,} stored"
                f"{shared}; about {own['input_tokens']:,} tokens in and at most {own['most_output_tokens']:,} out; "
                f"{_range([own])}"
            )
    parts = [own for roles in estimates for own in roles.values()]
    say(f"\nIn all: {sum(own['needed'] for own in parts):,} requests; {_range(parts)}.", "bold")
    say(
        "The lower price is for the prompts alone, and the higher for every reply at its token limit. Nothing was sent."
    )


def _range(parts: Sequence[Mapping[str, Any]]) -> str:
    known = [own["usd"] for own in parts if own["usd"]["low"] is not None]
    low, high = (dollars(sum(own[end] for own in known)) for end in ("low", "high"))
    priced = low if low == high else f"{low} to {high}"
    if unknown := ", ".join(dict.fromkeys(own["name"] for own in parts if own["usd"]["low"] is None)):
        return f"the price of {unknown} is unknown" + (f", and the rest is {priced}" if known else "")
    return priced
