"""The commands that show what is on the disk: past runs, and the reply store."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from datetime import date, datetime
from pathlib import Path
from typing import Any

from vivid_exp.config.settings import Settings
from vivid_exp.core.errors import COMPLETE
from vivid_exp.core.text import printable
from vivid_exp.results.catalog import list_runs

_FILTERS = ("task", "model", "prompt", "judge")


def runs(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """List past runs, with the command that resumes each incomplete one."""
    parser.add_argument("folders", metavar="DIR", nargs="*", type=Path, help="by default outputs and multirun")
    for name in _FILTERS:
        parser.add_argument(f"--{name}", metavar="TEXT", default="", help=f"only runs whose {name} holds this")
    parser.add_argument(
        "--status", choices=["complete", "incomplete"], help="incomplete takes in unfinished and damaged"
    )
    parser.add_argument("--since", metavar="DATE", type=date.fromisoformat, default=date.min, help="as in 2026-12-01")
    parser.add_argument("--json", action="store_true", help="print JSON")
    args = parser.parse_intermixed_args(arguments)
    folders = args.folders or [folder for folder in (Path("outputs"), Path("multirun")) if folder.is_dir()]
    rows = [
        row
        for row in list_runs(folders)
        if all(getattr(args, name).casefold() in _text_to_search(row, name).casefold() for name in _FILTERS)
        and args.status in (None, "complete" if row["status"] == "complete" else "incomplete")
        and _local_time(row).date() >= args.since
    ]
    if args.json:
        print(json.dumps(rows, indent=2))
    elif rows:
        _print_table([["date", *_FILTERS, "headline", "status", "cost", "folder"], *map(_cells, rows)])
        if resuming := dict.fromkeys(f"  {printable(row['resume'])}" for row in rows if row["resume"]):
            print("\nTo resume those that are not complete:", *resuming, sep="\n")
    else:
        print("No run was found.")
    return COMPLETE


def _text_to_search(row: dict[str, Any], field: str) -> str:
    """A model with a label is found by its name too."""
    return f"{row[field] or ''}\n{row.get(f'{field}_name') or ''}"


def _local_time(row: dict[str, Any]) -> datetime:
    return datetime.fromisoformat(row["date"]).astimezone()


def _cells(row: dict[str, Any]) -> list[str]:
    headline = "-" if row["value"] is None else f"{row['headline']} {row['value']:.3f}"
    cost = "-" if row["cost"] is None else f"${row['cost']:.2f}"
    names = (row[name] or "-" for name in _FILTERS)
    status = row["status"]
    stop = row["stopped"]
    if isinstance(stop, dict) and stop["n"] < stop["of"]:
        status = f"{'dropped' if stop['reason'] == 'dropped' else 'stopped'} at {stop['n']}"
    return [f"{_local_time(row):%Y-%m-%d %H:%M}", *names, headline, status, cost, row["folder"]]


def store(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Show the reply store's size and replies by model, or remove one model's."""
    parser.add_argument("folder", metavar="store_dir=DIR", nargs="?", default=Settings.store_dir)
    parser.add_argument("--remove", metavar="MODEL", help="say what would go, and ask before removing it")
    parser.add_argument("--yes", action="store_true", help="remove it without asking")
    parser.add_argument("--json", action="store_true", help="print JSON")
    args = parser.parse_intermixed_args(arguments)
    from vivid_exp.models.upkeep import stored_model, stored_models

    root = Path(args.folder.removeprefix("store_dir=")).expanduser()
    models = [stored_model(root, args.remove)] if args.remove else stored_models(root)
    if args.json:
        print(json.dumps(list(map(asdict, models)), indent=2, default=str))
    else:
        lines = [
            [model.name, model.where, f"{model.replies:,}", _size(model.bytes), model.folder.name] for model in models
        ]
        if not args.remove:
            replies = sum(model.replies for model in models)
            lines.append(["in all", "", f"{replies:,}", _size(sum(model.bytes for model in models)), ""])
        _print_table([["model", "served by", "replies", "size", "folder"], *lines])
    if args.remove:
        batches = f" So would {models[0].batches} batches that are not collected." if models[0].batches else ""
        print(f"These replies would go, and a later run would pay for them again.{batches}", file=sys.stderr)
        if args.yes or (sys.stdin.isatty() and input("Remove them? [y/N] ").strip().lower() in ("y", "yes")):
            models[0].remove()
            print("They are removed.", file=sys.stderr)
        else:
            print("Nothing was removed. Add --yes to remove them.", file=sys.stderr)
    return COMPLETE


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 100_000 else f"{count / 1e3:.1f} kB"


def _print_table(lines: Sequence[Sequence[str]]) -> None:
    """The columns are padded here, because rich takes seconds for a thousand rows."""
    cells = [[" ".join(printable(cell).split()) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells))
