"""Quoting text for Hydra's grammar of overrides."""

import re
from contextlib import suppress

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException


def quoted(text: str) -> str:
    """Quote the text so that it can be an override's value."""
    return _in_quotes(escaped(text))


def escaped(text: str) -> str:
    """Escape `${`, so that OmegaConf finds no interpolation. OmegaConf halves the backslashes before it."""
    return re.sub(r"(\\*)\$\{", lambda found: f"{2 * found[1]}\\${{", text)


def _in_quotes(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def with_quotes_if_needed(override: str, sweeping: bool) -> str:
    """Quote the value if Hydra would reject it: a bare value takes only ASCII, and no brackets or second `=`."""
    key, _, value = override.partition("=")
    if key.startswith("-") or re.fullmatch(r"[\w./:,-]*", value, re.ASCII):
        return override
    with suppress(HydraException):
        OverridesParser.create().parse_overrides([override])
        return override
    if value.startswith(("'", '"', "{")) or re.search("[\\[,]['\"]", value):  # The user meant Hydra's syntax.
        return override
    if listed := re.fullmatch(r"\[(.*)\]", value):
        entries = [_in_quotes(entry.strip()) for entry in listed[1].split(",")]
        return f"{key}=[{','.join(entries)}]"
    values = value.split(",") if sweeping else [value]
    return f"{key}={','.join(map(_in_quotes, values))}"
