"""One attempt at a completion from one endpoint, hosted or our own vLLM, with a remedy for each final fault."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import asdict, replace
from typing import Any, TypeVar

from vivid_exp.config.secrets import parts_to_hide
from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.errors import Filtered, ModelNotFound, RequestError, RequestFailed, RunStopped, Unsupported
from vivid_exp.core.requests import Capability, Reply, Request
from vivid_exp.models.faults import Fault, Kind
from vivid_exp.models.http.chat_api import Dialect, Json, to_reply
from vivid_exp.models.http.connection import Connection
from vivid_exp.models.http.providers import Endpoint
from vivid_exp.models.retries import Retries

T = TypeVar("T")
_NO_IMAGES = re.compile(
    r"not a multi-?modal|at most 0 image|only supported by certain models|content must be a string"
    r"|(not|n't) support.{,40}(image|vision|multi-?modal)|image\w* (input|content)s? (is|are) not supported"
    r"|unknown variant .image_url",
    re.IGNORECASE,
)
_ONLY_RESPONSES = re.compile(r"(only|instead).{,40}(v1/responses|responses api)|use.{,20}v1/responses", re.IGNORECASE)


class ChatClient:
    def __init__(
        self,
        endpoint: Endpoint,
        model: ModelSettings,
        key: str,
        retries: Retries,
        timeout_s: float,
        on_fault: Callable[[], None] = lambda: None,
    ) -> None:
        self._endpoint = endpoint
        self._model = model
        self._key = key
        self._retries = retries
        self._on_fault = on_fault
        self.who = f"{model.name} at {endpoint.shown_url}"
        self.connection = Connection(endpoint, timeout_s, parts_to_hide(asdict(model)))
        self.dialect = Dialect(endpoint.provider)
        self.root = endpoint.url.removesuffix("/v1")
        self.proven_capabilities: set[Capability] = set()  # The endpoint's replies have shown that it has these.

    def body_of(self, request: Request, **fields: Any) -> Json:
        body = {"model": self._model.name, **self.dialect.to_body(request), **fields}
        if self._model.chat_template_kwargs:
            body["chat_template_kwargs"] = self._model.chat_template_kwargs
        return body | self._model.extra_body

    async def complete(
        self, request: Request, send: Callable[[Json], Awaitable[Json]] | None = None, **fields: Any
    ) -> Reply:
        """`fields` go into the body beside the request's own. `send` takes that body to another route."""
        body = self.body_of(request, **fields)
        try:
            received = await send(body) if send else await self.connection.send("/chat/completions", body)
            return self.read(received, request)
        except Fault as fault:
            self._on_fault()
            if self.adapts_to(fault, request, body, **fields):
                return await self.complete(request, send, **fields)
            error = fault if fault.is_transient else self.explain(fault, request)
            if isinstance(error, RequestError):
                error.billed = fault.billed
            raise error from None

    async def attempt(self, request: Request) -> Reply:
        """Sends a probe once and unchanged. Its reply is accepted even if it lacks what was asked for."""
        received = await self.connection.send("/chat/completions", self.body_of(request))
        return self.read(received, Request())

    def adapts_to(self, fault: Fault, request: Request, refused: Json, **fields: Any) -> bool:
        """Whether the refusal has taught us another body for this request."""
        self.dialect.learn(fault, request)
        return fault.status in (400, 422) and self.body_of(request, **fields) != refused

    async def post(self, path: str, body: Json, need: Capability, read: Callable[[Any], T]) -> T:
        """Asks another route than chat, which not every endpoint has. `read` takes what is wanted from the reply."""
        try:
            return read(await self.connection.send(self.root + path, {"model": self._model.name, **body}))
        except (LookupError, TypeError, AttributeError, ValueError):
            raise self._lacking(need, f"Its reply to {path} lacks what was asked for.") from None
        except Fault as fault:
            self._on_fault()
            if fault.kind is Kind.UNKNOWN_MODEL:
                raise self._lacking(need, f"{path} gives {fault.message}") from None
            raise (fault if fault.is_transient else self.explain(fault, Request())) from None

    def read(self, received: Json, request: Request) -> Reply:
        try:
            return self._read(received, request)
        except RequestError as error:
            error.billed = True
            raise

    def _read(self, received: Json, request: Request) -> Reply:
        try:
            reply = self.to_reply(received)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise Fault(Kind.PASSING, "The reply is not a chat completion.") from None
        if request.top_logprobs and reply.text and not any(token.top for token in reply.tokens):
            raise self._lacking("logprobs", "The reply has no token probabilities.")
        if reply.text:
            self.proven_capabilities |= request.needs()
        return replace(reply, system_merged=request.has_system and self.dialect.merges_system)

    def to_reply(self, received: Json) -> Reply:
        if reply := to_reply(received, self._model.finish_reasons):
            return reply
        reason = str(received["choices"][0]["finish_reason"])[:60]
        raise self._retries.lose(
            f"The reply ended with the unknown finish reason `{reason}`, so it may not be whole. If it is, add "
            f"'+{self._key}.finish_reasons.{reason}=stop'; if it was cut off, use `length` in place of `stop`."
        )

    async def with_retries(self, action: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        """Retry a call that is not one of the run's requests, such as the upload of a batch."""
        try:
            return await self._retries.run(lambda: action(*arguments))
        except Fault as fault:
            raise self.explain(fault, Request()) from None

    def _lacking(self, need: Capability, detail: str) -> Exception:
        """An endpoint that has shown the capability before has only failed this one request."""
        if need in self.proven_capabilities:
            return self._retries.lose(detail)
        return Unsupported(self.who, need, detail)

    def explain(self, fault: Fault, request: Request) -> Exception:
        """The error for a fault that is not tried again."""
        key = self._key
        variable = self._endpoint.key_variable
        error_class = RunStopped
        if "images" in request.needs() and _NO_IMAGES.search(fault.message):
            return self._lacking("images", fault.message)
        if request.schema and fault.status in (400, 422) and re.search("response_format|schema", fault.message):
            return Unsupported(self.who, "schemas", fault.message)
        if _ONLY_RESPONSES.search(fault.message):
            return RunStopped(
                f"{self.who} is served only by the Responses API, and this program asks through Chat Completions. "
                f"{fault.message}\nUse another model, or a gateway that translates between the two."
            )
        match fault.kind:
            case Kind.FILTERED:
                return Filtered(fault.message)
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
                if fault.status != 403:  # With that status the model exists, and this key may not use it.
                    error_class = ModelNotFound
            case Kind.PARAMETER if request.top_logprobs and "logprobs" in str(fault.parameter):
                return Unsupported(self.who, "logprobs", fault.message)
            case Kind.PARAMETER:
                cause, remedy = f"rejects {fault.parameter}", self._how_to_drop(str(fault.parameter))
            case _:
                return RequestFailed(fault.message)
        return error_class(f"{self.who} {cause}. {fault.message}\n{remedy}")

    def _how_to_drop(self, parameter: str) -> str:
        if parameter == "temperature":
            return f"To depart from the protocol and use the service's own, add '{self._key}.rejects=[temperature]'."
        if parameter in self._model.extra_body:
            return f"Drop it with '~{self._key}.extra_body.{parameter}'."
        setting = "max_tokens" if parameter == self.dialect.length_field else parameter
        return f"Change {self._key}.{setting}." if hasattr(self._model, setting) else "Check the server's version."
