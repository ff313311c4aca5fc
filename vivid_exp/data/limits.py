"""Limits on the size of a user's file. docs/data.md states them."""

from pathlib import Path

from vivid_exp.core.errors import ConfigError

BYTES = 1_000_000_000  # This limits both a file and what it unpacks to.
CELLS = 50_000_000
CELL_CHARACTERS = 50_000_000
COLUMNS, SHEET_ROWS = 16_384, 1_048_576  # These are a spreadsheet's own limits.
YAML_BYTES, YAML_DEPTH, YAML_VALUES = 1_000_000, 20, 20_000
PROMPT_CHARACTERS, TEMPLATE_STEPS = 20_000_000, 300_000


def refuse_beyond(limit: int, size: int, unit: str, path: Path) -> None:
    if size > limit:
        raise ConfigError(f"{path} holds more than the limit of {limit:,} {unit}. Split it, or remove what is unused.")
