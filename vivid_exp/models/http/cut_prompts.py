"""Noticing that a server has cut a prompt to fit its context, and has answered the rest without saying so."""

import asyncio
import re
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import replace

from vivid_exp.core.requests import FIRST_TOKEN_ROOM, Message, Reply, Request

# Nearly every tokenizer needs a token for each word, or for every three characters of a script that has no spaces.
_TAKES_A_TOKEN = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,3}|[^\s\u0e00-\u0eff\u3040-\u9fff]+")
_TOKENS_PER_WORD = 0.9  # A whole prompt is expected to have at least this many, until a test shows fewer.
_MARGIN = 0.9  # Another whole prompt may have this share of the tokens per word that a test has shown.
_FEWEST_SUSPECT_TOKENS = 32
_FILLER_WORDS = 40
_ALWAYS_SUSPECT_TOKENS = 2048  # A context of any length may have cut a prompt of this many tokens.


def looks_cut(
    request: Request, reply: Reply, short_count: int | None, tokens_per_word: float = _TOKENS_PER_WORD
) -> bool:
    """Whether the prompt's token count is too low for its text, or is a usual length for a context."""
    count = _count_if_maybe_cut(request, reply, short_count)
    if not count:
        return False
    # A server may keep one token of its context free for the reply.
    if _is_usual_context_length(count) or _is_usual_context_length(count + 1):
        return True
    return count < tokens_per_word * _words_in(request)


def _is_usual_context_length(count: int) -> bool:
    is_power_of_two = count.bit_count() == 1
    return count >= 256 and (is_power_of_two or count % 1000 == 0 or count % 1024 == 0)


def _count_if_maybe_cut(request: Request, reply: Reply, short_count: int | None) -> int:
    """The prompt's token count, or 0 where that cannot be a cut prompt's.

    `short_count` is the server's count for a short prompt. A count that is no higher is not a real one.
    """
    count = reply.input_tokens or 0
    size = len(request.text.encode(errors="replace"))
    return count if max(_FEWEST_SUSPECT_TOKENS, short_count or 0) < count < size else 0


def _words_in(request: Request) -> int:
    return len(_TAKES_A_TOKEN.findall(request.text))


class CutPrompts:
    """A suspicion is tested by sending the prompt with some more words: the count of a cut prompt does not grow."""

    def __init__(self) -> None:
        self._testing = asyncio.Lock()
        # These are counts of a prompt's tokens.
        self._most_seen = 0
        self._shown_to_fit = 0
        self._cut_to: set[int] = set()
        self._tokens_per_word = _TOKENS_PER_WORD
        self._short_count: int | None = None

    async def was_cut(
        self, request: Request, reply: Reply, short_count: int | None, send: Callable[[Request], Awaitable[Reply]]
    ) -> bool:
        count = reply.input_tokens or 0
        self._most_seen = max(self._most_seen, count)
        if count in self._cut_to:
            return True
        if not self._is_suspect(request, reply, short_count):
            return False
        async with self._testing:
            if count not in self._cut_to and self._is_suspect(request, reply, short_count):
                await self._test(request, count, short_count, send)
        return count in self._cut_to

    def _is_suspect(self, request: Request, reply: Reply, short_count: int | None) -> bool:
        short_count = short_count or self._short_count
        count = _count_if_maybe_cut(request, reply, short_count)
        if not count:
            return False
        if count >= max(_ALWAYS_SUSPECT_TOKENS, self._shown_to_fit):
            return True
        fits = count + 1 < self._most_seen and count >= self._tokens_per_word * _words_in(request)
        return not fits and looks_cut(request, reply, short_count, self._tokens_per_word)

    async def _test(
        self, request: Request, count: int, short_count: int | None, send: Callable[[Request], Awaitable[Reply]]
    ) -> None:
        async def count_of(*messages: Message) -> int:
            trial = Request(messages, temperature=request.temperature, max_tokens=FIRST_TOKEN_ROOM)
            return (await send(trial)).input_tokens or 0

        # The filler is new and comes first, because some servers leave the cached start of a prompt out of their count.
        first, *others = request.messages
        filler = f"{uuid.uuid4().hex}{' filler' * _FILLER_WORDS}"
        longer = await count_of(replace(first, text=f"{filler}\n{first.text}"), *others)
        if longer >= count + _FILLER_WORDS // 4:
            self._most_seen = max(self._most_seen, longer)
            self._shown_to_fit = max(self._shown_to_fit, longer)
            self._tokens_per_word = min(self._tokens_per_word, _MARGIN * count / _words_in(request))
            return
        self._short_count = short_count or self._short_count or await count_of(Message("user", "Hi"))
        if self._short_count < count:
            self._cut_to.add(count)
