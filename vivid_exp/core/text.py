"""Normalising, hashing and escaping text."""

import hashlib
import json
import re
import unicodedata

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0"
    "\ufff9-\ufffb\U000e0000-\U000e01ef]"
)
_INDENTED_BLOCK = re.compile(r"(?:[ \t]*+\r?\n)*+( {2,}+|\t++)\S.*\n(?:.*+\n)*?\1")
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)
_CELL_LIMIT = 32_000  # An Excel cell holds 32,767 UTF-16 units.
CUT_MARK = " [cut: the whole text is in items.jsonl]"


def compose(text: str) -> str:
    """Text in one Unicode form, without stray spaces. The first line of an indented block keeps its indentation."""
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ").rstrip()
    block = _INDENTED_BLOCK.match(text)
    return text[block.start(1) :] if block else text.lstrip()


def normalise(reply: str) -> str:
    """A reply as a reader sees it: without invisible characters, and with one form of each letter, digit and sign."""
    return unicodedata.normalize("NFKC", _INVISIBLE.sub("", reply)).replace("\r\n", "\n")


def normalise_verdict(reply: str) -> str:
    """Like `normalise`, but an exponent, a fraction or a circled number never becomes plain digits."""
    if reply.isascii():
        return reply.replace("\r\n", "\n")
    return normalise("".join("\ufffd" if unicodedata.category(sign) == "No" else sign for sign in reply))


def fold(text: str) -> str:
    """Normalise case, spacing, punctuation and Unicode form for comparison. Accents and maths signs are kept."""
    words = re.findall(r"[^\W_]+|[+*/=<>^%#×÷]|[-−](?= ?\d)|\.(?=\d)", compose(text).casefold())
    return " ".join(words) or compose(text)


def digest(value: object) -> str:
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()


def printable(text: str) -> str:
    """Escape control characters, so that text cannot drive a terminal or break a spreadsheet."""
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def shortened(reply: str) -> str:
    """A reply on one line, for a message."""
    text = " ".join(reply.split())
    return text if len(text) <= 200 else f"{text[:100]} … {text[-100:]}"


def fitted(text: str) -> str:
    """Text that a spreadsheet's cell can hold."""
    text = printable(text)
    if 2 * len(text) <= _CELL_LIMIT:  # A character takes at most two UTF-16 units.
        return text
    encoded = text.encode("utf-16-le")
    if len(encoded) <= 2 * _CELL_LIMIT:
        return text
    return encoded[: 2 * _CELL_LIMIT].decode("utf-16-le", errors="ignore") + CUT_MARK


def to_cell(text: str) -> str:
    """Put an apostrophe before text that looks like a formula, because CSV cannot mark a cell as text."""
    text = fitted(text)
    return f"'{text}" if _FORMULA.match(text) else text


def from_cell(cell: str) -> str:
    """Remove the apostrophe that `to_cell` added."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def delimited(text: str, tag: str) -> str:
    """Wrap `text`, unchanged, in tags that it cannot close."""
    while f"</{tag}" in text.casefold():
        tag += "_"
    return f"<{tag}>\n{text}\n</{tag}>"
