"""What runs would ask for, and what that would cost. Nothing is loaded, sent or written."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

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

_STAND_IN = re.compile(r"\[\d{16}\]")
_SHOWN_ANSWER = "[the model's answer]"
_FOLLOW_UP_TOKENS = 100  # The words of a follow-up take no more than this.
_Claimed = set[tuple[str, str]]  # Each is a model's identity, and the key of a request that an earlier run needs.


@dataclass(frozen=True)
class PriceRange:
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Needs:
    """What one role of a run would ask for. docs/cost.md describes the fields."""

    name: str
    prompt: str | None
    needed: int
    stored: int
    shared: int
    most_follow_ups: int
    input_tokens: int
    most_output_tokens: int
    usd: PriceRange


async def estimate(runs: Sequence[Run]) -> list[dict[str, Needs]]:
    """Each run's needs, by role. A request that several runs need counts for the first."""
    claimed: _Claimed = set()
    return [await _estimate(run, claimed) for run in runs]


async def _estimate(run: Run, claimed: _Claimed) -> dict[str, Needs]:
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
    return {role: _needs(model, run.task.follow_ups(role), tested, claimed) for role, model in models.items()}


def _needs(model: OfflineModel, follow_ups: int, tested: OfflineModel | None, claimed: _Claimed) -> Needs:
    def stand_ins(request: Request) -> list[str]:
        """The places in a request where an answer that is still to come will stand."""
        return [text for text in _STAND_IN.findall(request.text) if tested and text in tested.stand_ins]

    identity = digest(model.backend.identity)
    by_key = {request_key(request): request for request in model.requests}
    lacking = {key: request for key, request in by_key.items() if not model.stored(key, request)}
    needed = [request for key, request in lacking.items() if (identity, key) not in claimed]
    claimed |= {(identity, key) for key in lacking}

    answer_tokens = (tested.sampling.max_tokens or 0) if tested else 0
    known_input = sum(map(likely_input_tokens, needed))
    most_input = known_input + answer_tokens * sum(len(stand_ins(request)) for request in needed)
    most_output = sum(map(most_output_tokens, needed))
    # Each follow-up repeats the conversation so far, and adds a few words.
    turns = range(1, follow_ups + 1)
    follow_up_input = sum(most_input + turn * (most_output + _FOLLOW_UP_TOKENS * len(needed)) for turn in turns)
    usd = PriceRange(None, None) if needed else PriceRange(0.0, 0.0)
    if price := model.backend.price:
        batched = model.backend.mode == "batch"
        high = price.of(most_input + follow_up_input, most_output * (1 + follow_ups), batched)
        usd = PriceRange(price.of(known_input, 0, batched), high)

    prompt = None
    if model.requests:
        first = model.requests[0]
        prompt = "\n\n".join("[an image]\n" * len(message.images) + message.text for message in first.messages)
        for text in stand_ins(first):
            prompt = prompt.replace(text, _SHOWN_ANSWER)
    return Needs(
        name=model.backend.name,
        prompt=prompt,
        needed=len(needed),
        stored=model.spent_in_total.requests,
        shared=len(lacking) - len(needed),
        most_follow_ups=follow_ups * len(needed),
        input_tokens=most_input,
        most_output_tokens=most_output,
        usd=usd,
    )


def print_estimates(titles: Sequence[str], estimates: Sequence[Mapping[str, Needs]]) -> None:
    shown: set[str] = set()
    for title, roles in zip(titles, estimates, strict=True):
        say(f"\n{title}".rstrip(), "bold")
        for role, needs in roles.items():
            if needs.prompt is not None and needs.prompt not in shown:
                shown.add(needs.prompt)
                say(f"The {role}'s first prompt:", "bold")
                say("".join(f"  | {line}\n" for line in needs.prompt.splitlines()))
        for role, needs in roles.items():
            shared = f", {needs.shared:,} shared with an earlier job" if needs.shared else ""
            follow_ups = f"; up to {needs.most_follow_ups:,} follow-ups" if needs.most_follow_ups else ""
            say(
                f"{role.capitalize()} {needs.name}: {needs.needed:,} requests needed, {needs.stored:,} stored{shared}; "
                f"about {needs.input_tokens:,} tokens in and at most {needs.most_output_tokens:,} out{follow_ups}; "
                f"{_range([needs])}"
            )
    parts = [needs for roles in estimates for needs in roles.values()]
    say(f"\nIn all: {sum(needs.needed for needs in parts):,} requests; {_range(parts)}.", "bold")
    say(
        "The lower price is for the prompts alone. The higher is for every reply at its token limit, with every "
        "follow-up that an unreadable reply could get. Nothing was sent."
    )


def _range(parts: Sequence[Needs]) -> str:
    known = [needs.usd for needs in parts if needs.usd.low is not None]
    low, high = dollars(sum(usd.low or 0 for usd in known)), dollars(sum(usd.high or 0 for usd in known))
    priced = low if low == high else f"{low} to {high}"
    if unknown := ", ".join(dict.fromkeys(needs.name for needs in parts if needs.usd.low is None)):
        return f"the price of {unknown} is unknown" + (f", and the rest is {priced}" if known else "")
    return priced
