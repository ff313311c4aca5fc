"""lm-eval's requests as ours, and our replies as its responses."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lm_eval.models.utils import normalize_gen_kwargs

from vivid_exp.config.settings import Settings
from vivid_exp.core.requests import Message, Reply, Request, WholeText
from vivid_exp.core.transcripts import Answer, Status
from vivid_exp.models.model import sampling_for
from vivid_exp.scoring.answers import read_answer

_APPLIED = {"until", "max_gen_toks", "temperature", "do_sample"}


def to_request(instance: Any, chat: bool, settings: Settings) -> Request:
    if instance.request_type == "loglikelihood_rolling":
        return Request((Message("user", ""),), continuation=WholeText(instance.args[0]), plain=True)
    context, second = instance.args
    plain = not (chat and context)  # An unconditional likelihood has no context, and so no chat turn.
    messages = (Message("user", context),) if plain else _turns(json.loads(context))
    if instance.request_type == "loglikelihood":
        return Request(messages, continuation=str(second), plain=plain)
    generation, task = normalize_gen_kwargs(second), settings.task
    temperature = generation.get("temperature", 1.0 if generation["do_sample"] else 0.0)
    max_tokens = (task.max_tokens or generation["max_gen_toks"]) + settings.prompt.extra_tokens
    sampling = sampling_for(
        settings.model, temperature if task.temperature is None else task.temperature, max_tokens, settings.seed
    )
    return replace(sampling, messages=messages, plain=plain, stop=tuple(_stops(instance)) if plain else ())


def unapplied_options(instance: Any) -> set[str]:
    """Generation settings of the task that our backends do not take from it."""
    return (
        set(normalize_gen_kwargs(instance.args[1])) - _APPLIED if instance.request_type == "generate_until" else set()
    )


def read_reply(
    instance: Any, request: Request, reply: Reply, stop: Sequence[str], marker: str | None
) -> tuple[Any, Answer]:
    """The response for lm-eval, and the answer for our record."""
    if request.continuation is not None:
        rolling = instance.request_type == "loglikelihood_rolling"
        return reply.likelihood if rolling else (reply.likelihood, reply.greedy), Answer(Status.OK)
    answer = read_answer(reply, marker=marker)
    # Where there is no reasoning to take out, spaces stay as they came: exact match counts them.
    whole = answer.text if answer.reasoning or marker or not answer.text else reply.text
    text = whole
    for string in (*_stops(instance), *stop):
        text = text.partition(string)[0]
    if text != whole:
        answer = replace(answer, status=Status.OK if text.strip() else Status.EMPTY)
    return text, replace(answer, text=text)


def _stops(instance: Any) -> list[str]:
    return [string for string in normalize_gen_kwargs(instance.args[1])["until"] if string]


def _turns(messages: list[dict[str, str]]) -> tuple[Message, ...]:
    """A system text joins the first user turn, since some models have no system role."""
    system = "".join(message["content"] for message in messages if message["role"] == "system").rstrip()
    turns = [
        Message("user" if message["role"] == "user" else "assistant", message["content"])
        for message in messages
        if message["role"] != "system"
    ]
    if system:
        turns[0] = replace(turns[0], text=f"{system}\n\n{turns[0].text}")
    return tuple(turns)
