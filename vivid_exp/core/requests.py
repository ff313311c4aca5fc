"""What is asked of a model, what comes back, and what it costs."""

from dataclasses import dataclass
from typing import Literal

Capability = Literal["images", "logprobs", "likelihoods", "completions", "constraints"]
TOP_LOGPROBS = 20  # This is the most that OpenAI and vLLM give.
FIRST_TOKEN_ROOM = 16  # Newer OpenAI models are reported to refuse a lower token limit.


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    text: str
    images: tuple[bytes, ...] = ()


@dataclass(frozen=True)
class Request:
    """One thing asked of a model. Fields at their default stay out of the store's key, so a new
    field leaves stored replies valid, and a default must never change."""

    messages: tuple[Message, ...] = ()
    temperature: float | None = None  # None: the service's own
    max_tokens: int | None = None
    seed: int = 0
    sample: tuple[int, ...] = ()  # tells apart draws of one prompt
    pattern: str | None = None  # a regular expression that the whole reply must match
    top_logprobs: int = 0
    named_tokens: tuple[str, ...] = ()  # local engines give these tokens' probabilities, however small
    continuation: str | None = None  # weigh this text's likelihood instead of generating
    plain: bool = False  # the one message is the whole prompt, with no chat template
    stop: tuple[str, ...] = ()  # for a plain prompt, whose reply has no reasoning to protect

    @property
    def prefilled(self) -> bool:
        """Whether the model is to go on with a reply that has been begun for it."""
        return bool(self.messages) and self.messages[-1].role == "assistant"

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
        }
        return {capability for capability, value in wanted.items() if value}


@dataclass(frozen=True)
class Token:
    text: str
    logprob: float
    top: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Reply:
    """What came back, uninterpreted, so that a better parser can reread it for free."""

    text: str
    reasoning: str = ""  # only where the service sent it apart from the text
    refusal: str = ""
    cut_off: bool = False  # by the token limit
    model: str | None = None  # as the service named it
    engine_version: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    tokens: tuple[Token, ...] = ()
    prompt_format: Literal["chat", "plain"] = "chat"
    starts_in_reasoning: bool = False  # the chat template has already opened the reasoning
    likelihood: float | None = None  # the log probability of the request's continuation
    greedy: bool = False  # greedy decoding would have written that continuation
    batched: bool = False  # it came through a Batch API, at half the price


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
