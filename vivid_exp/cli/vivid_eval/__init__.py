"""`vivid-eval`: the flags of VIVID's reference tool, on our runner. docs/vivid_eval.md says what differs."""

import argparse
from typing import NoReturn

from vivid_exp.cli.program import run_program
from vivid_exp.cli.vivid_eval.flags import COMMANDS, Flags, checked_flags, flag_of
from vivid_exp.core.version import __version__


def main() -> NoReturn:
    run_program(_dispatch)


def _dispatch() -> int:
    flags = parse()
    from vivid_exp.cli.vivid_eval.steps import carry_out

    return carry_out(flags).status


def parse(arguments: list[str] | None = None) -> Flags:
    parser = argparse.ArgumentParser("vivid-eval", description="VIVID's reference command line, on vivid-exp.")
    parser.add_argument("--version", action="version", version=f"vivid-exp {__version__}")
    parser.add_argument("--results-dir", default=argparse.SUPPRESS)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(name, help=command.summary, argument_default=argparse.SUPPRESS)
        for key in (*command.required, *command.optional):
            field = Flags.model_fields[key]
            action = "store_true" if field.annotation is bool else "store"
            subparser.add_argument(
                flag_of(key), action=action, required=key in command.required, help=field.description
            )
        for key in command.ignored:
            subparser.add_argument(flag_of(key), help=argparse.SUPPRESS)
    given = vars(parser.parse_args(arguments))
    return checked_flags(given.pop("command"), given)
