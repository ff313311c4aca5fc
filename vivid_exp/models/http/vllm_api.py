"""Asking a vLLM server, ours or the user's, so that its model sees and says what it would on transformers."""

import asyncio
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.requests import Reply, Request, without_system_role
from vivid_exp.models.faults import Fault, Kind
from vivid_exp.models.http import chat_api
from vivid_exp.models.http.completions import Completions
from vivid_exp.models.local.prompts import SHIELD, SYSTEM_PROBE, ZERO_WIDTH_SPACE, break_up, pattern_of
from vivid_exp.models.reasoning import FRAMING, MARKER, marks_reasoning, opens_reasoning

if TYPE_CHECKING:
    from vivid_exp.models.http.chat_client import ChatClient

log = logging.getLogger(__name__)
# For each of these that a request leaves out, vLLM takes the value in the model's generation_config.json.
NEUTRAL_SAMPLING = {
    "top_k": -1,  # Older versions refuse 0.
    "top_p": 1.0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}
# Reasoning markers may be special tokens. Without the second setting, vLLM may put spaces around them.
_WITH_SPECIAL_TOKENS = {"skip_special_tokens": False, "spaces_between_special_tokens": False}
# No ordinary text holds a name of these forms.
_SURELY_SPECIAL = re.compile(r"<[|｜][^\s<>]{1,60}>|<\w{1,60}\|>|<(?:start|end)_of_\w{1,30}>")
# No route tells a special token from another added one, such as Gemma's <table> or Qwen's <tool_call>, so the form
# of its name decides.
_MAYBE_SPECIAL = re.compile(
    rf"{_SURELY_SPECIAL.pattern}|\[/?[A-Za-z]?[A-Z_]{{3,30}}\]|<(?!/?tool_)/?[A-Za-z]{{1,30}}[_:-][\w:-]{{1,40}}>"
    r"|</?(?:s|[be]os|[se]op|pad|unk|mask|cls|sep|image|img|video|audio|filename|reponame|unused\d{1,4})>"
)


@dataclass(frozen=True)
class _Template:
    opens_reasoning: bool = False
    lacks_bos: bool = False  # The tokenizer starts a text with a BOS token, and the chat template writes none.


class VllmApi:
    """Learns what it needs of the tokenizer and the chat template through the server's routes.

    A caller that has the tokenizer's files passes its `special_tokens`, and makes sure itself that the chat template
    writes the BOS token.
    """

    def __init__(
        self,
        client: "ChatClient",
        model: ModelSettings,
        start_token: str | None,
        special_tokens: Collection[str] | None = None,
    ) -> None:
        self._client = client
        self._model = model
        self._completions = Completions(client, model, start_token)
        self._knows_tokenizer = special_tokens is not None
        self._names = _MAYBE_SPECIAL if special_tokens is None else pattern_of(special_tokens)
        self._is_special = dict.fromkeys(special_tokens or (), True)
        self._template: _Template | None = None
        self._has_tokenize_route = True
        self._token_ids: dict[tuple[str, ...], list[int]] = {}
        self._asking = asyncio.Lock()  # Requests that arrive together must not each ask the server the same thing.

    async def generate(self, request: Request, **fields: Any) -> Reply:
        """`fields` go into the body. They win over what is set here, and the user's `extra_body` wins over both."""
        fields = {"model": self._model.name, **fields}
        if request.continuation is None:
            fields = NEUTRAL_SAMPLING | _WITH_SPECIAL_TOKENS | fields
        if request.pattern:
            fields["structured_outputs"] = {"regex": request.pattern}
        if names := request.named_tokens:
            if names not in self._token_ids:
                self._token_ids[names] = await self._completions.single_tokens(names)
            fields["logprob_token_ids"] = self._token_ids[names]
        if request.plain:
            reply = await self._completions.generate(request, fields)
        else:
            reply = await self._chat(request, fields)
        text = await self._visible(reply.text, request)
        reasoning = await self._visible(reply.reasoning, request)
        return replace(reply, text=text, reasoning=reasoning, server="vllm")

    async def _chat(self, request: Request, fields: dict[str, Any]) -> Reply:
        template = await self._study_template()
        special = pattern_of(await self._special_in("\n".join(message.text for message in request.messages)))
        shielded = _broken_up(request, special, SHIELD)
        rendering = self._rendering()
        if template.lacks_bos:
            rendering["add_special_tokens"] = True
        if not request.is_chat:
            return await self._completions.generate(shielded, fields, rendering)
        if template.lacks_bos:
            fields = {"add_special_tokens": True, **fields}
        tokens = await self._exact_tokens(shielded, rendering) if shielded != request else None
        if tokens:
            # This is the chat route's one way to take tokens. A version that lacks it reads the messages.
            fields = {"kv_transfer_params": {"prompt_token_ids": tokens}, **fields}
        reply = await self._client.complete(_broken_up(request, special, ZERO_WIDTH_SPACE), **fields)
        opened = template.opens_reasoning or self._model.starts_in_reasoning
        return replace(reply, starts_in_reasoning=opened and not request.pattern)

    async def _exact_tokens(self, shielded: Request, rendering: dict[str, Any]) -> list[int] | None:
        """The prompt with each special token's name spelled out, and nothing added. Pictures cannot go with tokens."""
        if "images" in shielded.needs():
            return None
        if shielded.has_system and self._client.dialect.merges_system:
            shielded = replace(shielded, messages=without_system_role(shielded.messages))
        prompt = await self._text_of(await self._tokens(messages=chat_api.to_messages(shielded), **rendering))
        if prompt is None or SHIELD not in prompt:
            return None
        pieces = [await self._tokens(prompt=piece, add_special_tokens=False) for piece in prompt.split(SHIELD)]
        tokens = []
        for piece in pieces:
            if piece is None:
                return None
            tokens += piece
        return tokens

    async def _visible(self, text: str, request: Request) -> str:
        """The text without special tokens, but for those of reasoning markers, which may take several."""
        # A name that the messages hold reached the model spelled out, so the reply is taken to quote it.
        quoted = "" if request.plain else request.text
        hidden = {name for name in await self._special_in(text) if not marks_reasoning(name) and name not in quoted}
        if not hidden:
            return text
        parts = f"{MARKER.pattern}|{FRAMING.pattern}|{pattern_of(hidden).pattern}"
        return re.sub(parts, lambda part: "" if part[0] in hidden else part[0], text)

    async def _special_in(self, text: str) -> set[str]:
        """The server is asked about each name once, and about all of a text's new names together."""
        names = set(self._names.findall(text))
        if not names <= self._is_special.keys():
            async with self._asking:
                if new := sorted(names - self._is_special.keys()):
                    body = {"prompt": " ".join(new), "add_special_tokens": False, "return_token_strs": True}
                    tokens = (await self._post("/tokenize", body)).get("token_strs")
                    for name in new:
                        self._is_special[name] = name in tokens if tokens else bool(_SURELY_SPECIAL.fullmatch(name))
        return {name for name in names if self._is_special[name]}

    async def _study_template(self) -> _Template:
        if self._template is None:
            async with self._asking:
                self._template = self._template or await self._probe_template()
        return self._template

    async def _probe_template(self) -> _Template:
        tokens = await self._tokens(messages=SYSTEM_PROBE[1:], **self._rendering())
        prompt = await self._text_of(tokens)
        if prompt is None:
            log.warning(
                "%s does not show its prompt (/tokenize): cut-off reasoning is only recognised by its own tags, "
                "and special tokens by the form of their names.",
                self._client.who,
            )
            return _Template()
        with_system = await self._text_of(await self._tokens(messages=SYSTEM_PROBE, **self._rendering()))
        self._client.dialect.merges_system = SYSTEM_PROBE[0]["content"] not in (with_system or "")
        return _Template(opens_reasoning(prompt), await self._lacks_bos(tokens or []))

    async def _lacks_bos(self, chat_tokens: list[int]) -> bool:
        """Whether the tokenizer starts a text with a token that this rendered chat does not have."""
        if self._knows_tokenizer:
            return False
        # The tokens of an empty text are those that the tokenizer adds.
        added = await self._tokens(prompt="", add_special_tokens=True) or []
        if len(added) != 1 or added[0] in chat_tokens:
            return False
        # The added token may be an EOS token. It is a BOS token only if it comes before a word.
        with_word = await self._tokens(prompt="Hi", add_special_tokens=True) or []
        return with_word[:1] == added

    def _rendering(self) -> dict[str, Any]:
        """The fields with which /tokenize renders a chat as the chat route does."""
        extra = self._model.extra_body
        kwargs = dict(extra.get("chat_template_kwargs", self._model.chat_template_kwargs) or {})
        if effort := extra.get("reasoning_effort"):
            kwargs = {"enable_thinking": effort != "none", **kwargs, "reasoning_effort": effort}
        shared: dict[str, Any] = {name: extra[name] for name in ("chat_template", "tools") if name in extra}
        return {"chat_template_kwargs": kwargs, **shared}

    async def _tokens(self, **body: Any) -> list[int] | None:
        return (await self._post("/tokenize", body)).get("tokens")

    async def _text_of(self, tokens: list[int] | None) -> str | None:
        return (await self._post("/detokenize", {"tokens": tokens})).get("prompt") if tokens else None

    async def _post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        """The reply is empty if the server refuses, or a gateway hides the route. A passing fault is tried again."""
        if not self._has_tokenize_route:
            return {}
        try:
            return await self._client.connection.send(self._client.root + path, {"model": self._model.name, **body})
        except Fault as fault:
            is_a_web_page = fault.kind is Kind.PASSING and fault.status is None
            if fault.is_transient and not is_a_web_page:
                raise replace(fault, billed=False) from None
            self._has_tokenize_route = not (is_a_web_page or fault.kind in (Kind.UNKNOWN_MODEL, Kind.KEY))
            return {}


def _broken_up(request: Request, names: re.Pattern[str], separator: str) -> Request:
    messages = (replace(message, text=break_up(names, message.text, separator)) for message in request.messages)
    return replace(request, messages=tuple(messages))
