"""`vivid-eval`: the flags of VIVID's reference tool, on our runner. docs/vivid_eval.md says what differs."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from vivid_exp.cli.program import run_program
from vivid_exp.core.version import __version__

_FLAGS: dict[str, dict[str, Any]] = {
    "--model": {"required": True, "help": "a hosted model's name, a Hugging Face id, or a folder"},
    "--prompt": {"choices": ["zero-shot", "few-shot"], "default": "zero-shot"},
    "--dataset": {"type": Path, "help": "by default dataset/VIVID_Dataset.csv, else the download"},
    "--max-tokens": {"type": int, "default": 150},
    "--temperature": {"type": float, "default": 0.7},
    "--input": {"type": Path, "required": True, "help": "a file that `generate` wrote"},
    "--model-col": {"required": True, "help": "its column of explanations"},
    "--judge-model": {"help": "by default gpt-4.1, or its successor once it is retired"},
    "--task": {"choices": ["both", "topic", "pattern"], "default": "both"},
    "--num-fewshot": {"type": int, "default": 3},
    "--rebuild-eval-data": {"action": "store_true", "help": "has no effect: it is built anew each time"},
    "--batch-size": {"type": int, "help": "for a local model on transformers"},
    "--tensor-parallel": {"type": int},
    "--gpu-memory-util": {"type": float},
    "--dtype": {},
    "--max-model-len": {"type": int},
    "--api-key": {"help": "by default the provider's environment variable"},
    "--api-delay": {"type": float, "help": "the least seconds between two requests"},
    "--encoding": {"help": "of a file that is not Unicode, such as cp1258"},
}
_LOCAL = ("--batch-size", "--tensor-parallel", "--gpu-memory-util", "--dtype", "--max-model-len")
_GENERATE = ("--model", "--prompt", "--dataset", "--max-tokens", "--temperature", *_LOCAL)
_COMMANDS = {
    "generate": ("explain each idiom", _GENERATE),
    "judge": ("score explanations from 0 to 5", ("--input", "--model-col", "--judge-model")),
    "discriminate": (
        "name each idiom's theme and traits",
        ("--model", "--task", "--num-fewshot", "--dataset", "--rebuild-eval-data", *_LOCAL),
    ),
    "full-pipeline": ("generate, then judge", (*_GENERATE, "--judge-model")),
}


def main() -> NoReturn:
    run_program(_dispatch)


def _dispatch() -> int:
    args = parse(None)
    from vivid_exp.cli.vivid_eval.steps import carry_out

    return carry_out(args)


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    """The result has a list `written`, which gets each file that the command saves."""
    parser = argparse.ArgumentParser("vivid-eval", description="VIVID's reference command line, on vivid-exp.")
    parser.add_argument("--version", action="version", version=f"vivid-exp {__version__}")
    parser.add_argument("--results-dir", type=Path, default=Path("results"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (summary, flags) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        command.add_argument("--results-dir", type=Path, default=argparse.SUPPRESS)
        for flag in (*flags, "--api-key", "--api-delay", "--encoding"):
            command.add_argument(flag, **_FLAGS[flag])
        command.set_defaults(batch_size=32 if name == "discriminate" else 64)
        if name == "full-pipeline":  # Scripts may pass these too, although it judges what it has generated.
            command.add_argument("--input", "--model-col", help=argparse.SUPPRESS)
    return parser.parse_args(arguments, argparse.Namespace(written=[]))
