"""The one reader of a run's summary and records. It checks that they are whole, and belong together."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from vivid_exp.config.secrets import without_written_keys
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import to_json
from vivid_exp.core.text import digest

FORMAT = 1
SUMMARY_FILE = "summary.json"
ITEMS_FILE = "items.jsonl"
RESULT_FILES = (SUMMARY_FILE, ITEMS_FILE, "items.csv", "report.html")
HYDRAS_FILES = (".hydra/config.yaml", ".hydra/hydra.yaml", ".hydra/overrides.yaml")
INPUTS = "inputs"
EARLIER = "earlier_results"
RUN_LOG = "run.log"
VLLM_FILES = tuple(f"vllm_{role}{ending}" for role in ("model", "judge") for ending in (".log", "_template.jinja"))


def item_hashes(items: Iterable[tuple[str, Iterable[str]]]) -> dict[str, str]:
    """Hashes of items, each given as its id and its texts. They do not depend on the file's format or its order."""
    rows = [(item_id, list(texts)) for item_id, texts in items]
    return {"content_sha256": digest(sorted(texts for _, texts in rows)), "ids_sha256": digest(sorted(rows))}


def damaged(folder: Path, cause: str) -> ConfigError:
    return ConfigError(f"Cannot read the run in {folder}: {cause}. `rerun {folder}` writes it again, from the store.")


def read_summary(folder: Path) -> dict[str, Any]:
    try:
        summary: dict[str, Any] = json.loads((folder / SUMMARY_FILE).read_bytes())
        is_later = summary["format"] > FORMAT
    except FileNotFoundError:
        raise damaged(folder, f"it has no {SUMMARY_FILE}") from None
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise damaged(folder, f"{SUMMARY_FILE} is damaged ({error!r})") from error
    if is_later:
        raise ConfigError(f"{folder} was written by a later vivid-exp. Upgrade this one.")
    if absent := [key for key in ("counts", "metrics", "provenance") if not isinstance(summary.get(key), dict)]:
        raise damaged(folder, f"{SUMMARY_FILE} has no `{absent[0]}`")
    return summary | {"provenance": without_written_keys(summary["provenance"])}


def summary_to_pass_on(folder: Path) -> bytes:
    """The bytes of the summary's file, without any API key that an earlier release wrote into it."""
    content = (folder / SUMMARY_FILE).read_bytes()
    summary = read_summary(folder)
    return content if summary == json.loads(content) else to_json(summary, indent=2)


def read_run(folder: Path) -> tuple[dict[str, Any], list[bytes]]:
    """The summary, and the records' lines. Line ends that git or an editor has changed do not matter."""
    summary = read_summary(folder)
    try:
        content = (folder / ITEMS_FILE).read_bytes().replace(b"\r\n", b"\n")
    except OSError as error:
        raise damaged(folder, f"{ITEMS_FILE}: {error.strerror}") from error
    lines = content.splitlines()
    total = summary["counts"].get("total")
    if len(lines) != total:
        raise damaged(folder, f"{ITEMS_FILE} has {len(lines)} of {total} records")
    if hashlib.sha256(content).hexdigest() != summary["provenance"].get("items_sha256"):
        raise damaged(folder, f"{ITEMS_FILE} was changed after the run, since it does not match items_sha256")
    return summary, lines
