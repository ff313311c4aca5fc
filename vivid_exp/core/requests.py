"""What is asked of a model, what comes back, and what it costs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

Capability = Literal["images", "logprobs", "likelihoods", "completions", "constraints", "schemas"]
TOP_LOGPROBS = 20  # This is the most that OpenAI and vLLM give.
FIRST_TOKEN_ROOM = 16  # Newer OpenAI models are reported to refuse a lower token limit.


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    text: str
    images: tuple[bytes, ...] = ()


def without_system_role(messages: Sequence[Message]) -> tuple[Message, ...]:
    """The conversation for a model that has no system role: that text opens the user's first turn."""
    system = [message.text for message in messages if message.role == "system"]
    rest = [message for message in messages if message.role != "system"]
    first = next(place for place, message in enumerate(rest) if message.role == "user")
    rest[first] = replace(rest[first], text="\n\n".join([*system, rest[first].text]))
    return tuple(rest)


class WholeText(str):
    """A continuation whose perplexity is wanted. lm-eval then also scores the BOS token that a tokenizer adds.

    It is a text and not a field, so that its key stays the same for the tokenizers that add none.
    """


@dataclass(frozen=True)
class Request:
    """One thing asked of a model. Fields at their default stay out of the store's key, so a new
    field leaves stored replies valid, and a default must never change."""

    messages: tuple[Message, ...] = ()
    temperature: float | None = None  # None leaves the temperature to the service.
    max_tokens: int | None = None
    seed: int = 0
    sample: tuple[int, ...] = ()  # This tells apart several samples of one prompt.
    pattern: str | None = None  # The whole reply must match this regular expression.
    schema: str | None = None  # The reply must be JSON of this schema, which is given as JSON text.
    top_logprobs: int = 0
    named_tokens: tuple[str, ...] = ()  # Local engines give these tokens' probabilities, however small.
    continuation: str | None = None  # The model gives this text's likelihood instead of generating.
    plain: bool = False  # A plain request's one message is the whole prompt, with no chat template.
    stop: tuple[str, ...] = ()  # Only plain prompts use stop strings, since their replies have no reasoning to cut.

    @property
    def prefilled(self) -> bool:
        """Whether the model is to go on with a reply that has been begun for it."""
        return bool(self.messages) and self.messages[-1].role == "assistant"

    @property
    def is_chat(self) -> bool:
        """Whether a chat route can answer it. A likelihood or a completion needs the prompt as one text."""
        return not self.needs() & {"likelihoods", "completions"}

    @property
    def rolling(self) -> bool:
        return isinstance(self.continuation, WholeText)

    @property
    def has_system(self) -> bool:
        return any(message.role == "system" for message in self.messages)

    @property
    def reads_first_token(self) -> bool:
        return self.max_tokens == 1 and self.top_logprobs > 0

    @property
    def text(self) -> str:
        return "".join(message.text for message in self.messages)

    def needs(self) -> set[Capability]:
        wanted: dict[Capability, object] = {
            "images": any(message.images for message in self.messages),
            "logprobs": self.top_logprobs,
            "likelihoods": self.continuation is not None,
            "completions": self.plain or self.prefilled,
            "constraints": self.pattern,
            "schemas": self.schema,
        }
        return {capability for capability, value in wanted.items() if value}


@dataclass(frozen=True)
class Token:
    text: str
    logprob: float
    top: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Reply:
    """A model's raw reply, kept uninterpreted so that a better parser can reread it for free."""

    text: str
    reasoning: str = ""  # This is filled only if the service sent the reasoning apart from the text.
    refusal: str = ""
    cut_off: bool = False  # The token limit ended the reply.
    model: str | None = None  # This is the model's name as the service reported it.
    engine_version: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    tokens: tuple[Token, ...] = ()
    prompt_format: Literal["chat", "plain"] = "chat"
    starts_in_reasoning: bool = False  # The chat template has already opened the reasoning block.
    likelihood: float | None = None  # This is the log probability of the request's continuation.
    greedy: bool = False  # Greedy decoding would have written that continuation.
    rolling: bool = False  # That continuation was scored as a WholeText.
    system_merged: bool = False  # The model has no system role, so that text was put in the user's first turn.
    batched: bool = False  # The reply came through a Batch API, at half the price.
    service_tier: str | None = None
    usd: float | None = None  # The service said that it charged this much.
    provider: str | None = None  # A gateway such as OpenRouter passed the request on to this provider.
    server: str | None = None  # The request was written for this kind of server, such as `vllm` or `ollama`.


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float
    cached: float
    cache_write: float

    def of(self, input_tokens: int, output_tokens: int, batched: bool, cached: int = 0, written: int = 0) -> float:
        """`cached` and `written` are the input tokens that were read from the prompt cache, and written to it."""
        cached = min(cached, input_tokens)
        written = min(written, input_tokens - cached)
        prompt = (input_tokens - cached - written) * self.input + cached * self.cached + written * self.cache_write
        return (prompt + output_tokens * self.output) / (2e6 if batched else 1e6)


FREE = Price(0, 0, 0, 0)
