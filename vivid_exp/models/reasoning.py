"""The markers that model families put around their private reasoning, as vLLM 0.32's reasoning parsers know them."""

import re

_THINK = r"(?:seed:|mm:|ifm\|)?(?i:think)(?:_fast|_faster|:\w{1,30})?"
# Where a server removes special tokens, the words between them are left, as in `analysis…assistantfinal…`.
_FAMILIES = {
    "most, with Seed, MiniMax, Hunyuan and K2": (f"<{_THINK}>", f"</{_THINK}>"),
    "Mistral": (r"\[THINK\]", r"\[/THINK\]"),
    "Gemma": (r"<\|channel>(?:thought)?", r"<channel\|>"),
    "gpt-oss": (r"<\|channel\|>analysis<\|message\|>", r"<\|channel\|>final(?: ?<\|constrain\|>\w*)?<\|message\|>"),
    "gpt-oss, bare": (r"\Aanalysis(?=[^\sa-z:.,])", "assistantfinal"),
    "Cohere": (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),
    "Kimi": (r"◁think▷|<\|open\|> ?think ?<\|sep\|>", r"◁/think▷|<\|close\|> ?think ?<\|sep\|>"),
    "PLaMo": (r"<\|plamo:begin_think:plamo\|>", r"<\|plamo:end_think:plamo\|>"),
    "Muse": (
        r"to=self<\|message\|>|\A ?to=self",
        r"to=user<\|message\|>|(?:<\|start\|>)?assistant to=user(?:<\|message\|>)?",
    ),
    "Inkling": (r"<\|content_thinking\|>", r"<\|content_text\|>"),
    "OpenThinker": (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),
}
OPENS, CLOSES = (re.compile("|".join(side)) for side in zip(*_FAMILIES.values(), strict=True))
# Granite marks its reasoning with plain words, which count only where they start the reply.
WORDED = re.compile(r"\s*Here(?:'s| is) my thought process:(.*?)(?:Here(?:'s| is) my response:|\Z)", re.DOTALL)
# These frame a message, and belong neither to its reasoning nor to its answer.
FRAMING = re.compile(
    r"<\|start\|>assistant ?|<\|(?:open|close)\|> ?(?:response|message) ?<\|sep\|>"
    r"|<\|(?:end|return|eom|eot|end_message|message_model|(?:START|END)_(?:RESPONSE|TEXT)|(?:begin|end)_of_solution)\|>"
)
MARKER = re.compile(f"{OPENS.pattern}|{CLOSES.pattern}")
_ORDINARY_TAG = re.compile(r"</?(?:thinking|thought|reasoning)>", re.IGNORECASE)
_AT_THE_END = re.compile(rf"(?:{OPENS.pattern}|<thought>)\s*\Z")


def opens_reasoning(prompt: str) -> bool:
    """Whether a chat template has begun the reasoning, so that the reply starts inside it."""
    return bool(_AT_THE_END.search(prompt))


def marks_reasoning(token: str) -> bool:
    """Whether an engine must keep this special token in a reply's text."""
    return bool(MARKER.fullmatch(token) or _ORDINARY_TAG.fullmatch(token))
