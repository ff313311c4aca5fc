"""Limits on the size of a user's file. docs/data.md states them."""

from pathlib import Path

from vivid_exp.core.errors import ConfigError

BYTES = 1_000_000_000  # This limits both a file and what it unpacks to.
CELLS = 50_000_000
CELL_CHARACTERS = 50_000_000
COLUMNS = 16_384  # A spreadsheet has this limit, and the next, itself.
SHEET_ROWS = 1_048_576
YAML_BYTES = 1_000_000
YAML_DEPTH = 20
YAML_VALUES = 20_000
PROMPT_CHARACTERS = 20_000_000
TEMPLATE_STEPS = 300_000


def refuse_beyond(limit: int, size: int, unit: str, path: Path) -> None:
    if size > limit:
        raise ConfigError(f"{path} holds more than the limit of {limit:,} {unit}. Split it, or remove what is unused.")
