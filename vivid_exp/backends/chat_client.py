"""Chat completions from one endpoint, hosted or our own vLLM, with retries and remedies."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from vivid_exp.backends.chat_api import to_body, to_reply
from vivid_exp.backends.endpoints import Endpoint
from vivid_exp.backends.faults import Fault, Kind
from vivid_exp.backends.retries import Retries
from vivid_exp.backends.throttle import Throttle
from vivid_exp.backends.transport import Transport
from vivid_exp.errors import Filtered, RequestFailed, RunStopped, Unsupported
from vivid_exp.settings import ModelSettings
from vivid_exp.types import Capability, Reply, Request

T = TypeVar("T")
_NO_IMAGES = re.compile(
    r"not a multi-?modal|at most 0 image|only supported by certain models|content must be a string"
    r"|(not|n't) support.{,40}(image|vision|multi-?modal)|image\w* (input|content)s? (is|are) not supported"
    r"|unknown variant .image_url",
    re.IGNORECASE,
)


class ChatClient:
    def __init__(
        self,
        endpoint: Endpoint,
        model: ModelSettings,
        key: str,
        throttle: Throttle,
        default_timeout_s: float,
        on_fault: Callable[[], None] = lambda: None,
    ) -> None:
        self._endpoint, self._model, self._key, self._on_fault = endpoint, model, key, on_fault
        self.who = f"{model.name} at {endpoint.url}"
        self.transport = Transport(endpoint, model.headers, model.timeout_s or default_timeout_s)
        self.retries = Retries(self.who, model.max_attempts, throttle)
        self.shown: set[Capability] = set()  # what the endpoint's replies have shown it to have
        # OpenAI has replaced max_tokens; several other servers ignore its successor.
        self._length_field = "max_completion_tokens" if endpoint.provider == "openai" else "max_tokens"

    async def complete(self, request: Request, **fields: Any) -> Reply:
        """`fields` go into the body beside the request's own."""
        return await self._persist(lambda: self._attempt(request, fields), request.needs())

    async def post(self, path: str, body: dict[str, Any], need: Capability, read: Callable[[Any], T]) -> T:
        """Another route than chat, which not every endpoint has. `read` takes what is wanted from the reply."""

        async def attempt() -> T:
            url = self._endpoint.url.removesuffix("/v1") + path
            try:
                return read(await self.transport.send(url, {"model": self._model.name, **body}))
            except (LookupError, TypeError, AttributeError, ValueError):
                raise self._lacking(need, f"Its reply to {path} lacks what was asked for.") from None
            except Fault as fault:
                self._on_fault()
                if fault.kind is Kind.UNKNOWN_MODEL:
                    raise self._lacking(need, f"{path} gives {fault.message}") from None
                raise

        return await self._persist(attempt, set())

    async def call(self, action: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """Any use of the transport, with the usual retries."""
        return await self._persist(lambda: action(*arguments), set())

    async def _persist(self, attempt: Callable[[], Awaitable[T]], needs: set[Capability]) -> T:
        try:
            return await self.retries.run(attempt)
        except Fault as fault:
            if "logprobs" in needs and fault.kind is Kind.PARAMETER and "logprobs" in str(fault.parameter):
                raise Unsupported(self.who, "logprobs", fault.message) from None
            raise self.explain(fault) from None

    def _lacking(self, need: Capability, detail: str) -> Exception:
        return self.retries.lose(detail) if need in self.shown else Unsupported(self.who, need, detail)

    def body_of(self, request: Request, **fields: Any) -> dict[str, Any]:
        body = {"model": self._model.name, **to_body(request, self._length_field), **fields}
        if self._model.chat_template_kwargs:
            body["chat_template_kwargs"] = self._model.chat_template_kwargs
        return body | self._model.extra_body

    async def _attempt(self, request: Request, fields: dict[str, Any]) -> Reply:
        try:
            received = await self.transport.send("/chat/completions", self.body_of(request, **fields))
        except Fault as fault:
            self._on_fault()
            if "images" in request.needs() and _NO_IMAGES.search(fault.message):
                raise self._lacking("images", fault.message) from None
            if fault.parameter == "max_tokens" and "max_completion_tokens" in fault.message:
                self._length_field = "max_completion_tokens"
                return await self._attempt(request, fields)
            raise
        return self.read(received, request)

    def read(self, received: dict[str, Any], request: Request) -> Reply:
        try:
            finish = received["choices"][0].get("finish_reason") or ""
            if finish.startswith("content_filter"):
                raise Fault(Kind.FILTERED, "The service's content filter blocked the reply.")
            if finish in ("error", "abort"):
                raise Fault(Kind.PASSING, f"The service ended the reply with `{finish}`.")
            reply = to_reply(received)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise Fault(Kind.PASSING, "The reply is not a chat completion.") from None
        if request.top_logprobs and reply.text and not any(token.top for token in reply.tokens):
            raise self._lacking("logprobs", "The reply has no token probabilities.")
        if reply.text:
            self.shown |= request.needs()
        return reply

    def explain(self, fault: Fault) -> Exception:
        key, variable = self._key, self._endpoint.key_variable
        match fault.kind:
            case Kind.FILTERED:
                return Filtered(fault.message)
            case Kind.THIS_REQUEST | Kind.PASSING | Kind.RATE_LIMIT:  # the last two from a batch, which has no retries
                return RequestFailed(fault.message)
            case Kind.QUOTA:
                cause, remedy = "is out of quota", "Add credit, or wait for the limit to reset."
            case Kind.KEY if variable:
                cause, remedy = "refused the key", f"Check {variable}."
            case Kind.KEY:
                cause, remedy = "wants a key", f"Name the variable that holds it: {key}.api_key_env=NAME."
            case Kind.UNKNOWN_MODEL:
                cause, remedy = "was not found", f"Check {key}.name and {key}.base_url."
                if self._model.successor:
                    remedy += f" If it is retired, use {key.split('.')[0]}={self._model.successor}."
            case _:
                cause, remedy = f"rejects {fault.parameter}", self._how_to_drop(str(fault.parameter))
        return RunStopped(f"{self.who} {cause}. {fault.message}\n{remedy}")

    def _how_to_drop(self, parameter: str) -> str:
        if parameter == "temperature":
            return f"To depart from the protocol and use the service's own, add '{self._key}.rejects=[temperature]'."
        if parameter in self._model.extra_body:
            return f"Drop it with '~{self._key}.extra_body.{parameter}'."
        setting = "max_tokens" if parameter == self._length_field else parameter
        return f"Change {self._key}.{setting}." if hasattr(self._model, setting) else "Check the server's version."
