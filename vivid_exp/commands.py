"""Commands on saved results. Each is the first word of the command line."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

from vivid_exp.errors import COMPLETE, INCOMPLETE, ConfigError, suggest
from vivid_exp.files import command_name
from vivid_exp.settings import TrackingSettings


def run_command(name: str, arguments: Sequence[str]) -> int:
    if name not in _COMMANDS:
        raise ConfigError(f"{name} is not a command, nor of the form key=value. {suggest(name, _COMMANDS)}")
    parser = argparse.ArgumentParser(f"{command_name()} {name}", description=_COMMANDS[name].__doc__)
    return _COMMANDS[name](parser, arguments)


def _compare(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Rank runs, test their differences, and write tables, figures and an HTML report."""
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path, help="a run, a sweep, or a folder of them")
    parser.add_argument("--out", metavar="DIR", type=Path, help="by default comparisons/DATE/TIME")
    args = parser.parse_intermixed_args(arguments)
    from vivid_exp.comparing import compare

    compare(args.folders, args.out, show=True)
    return COMPLETE


def _sync(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Log run folders to MLflow. Those that it has already are left alone."""
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path, help="a run, a sweep, or a folder of them")
    parser.epilog = "It takes tracking.uri=URI and tracking.experiment=NAME too."
    tracking, rest = TrackingSettings(), []
    for argument in arguments:
        key, _, value = argument.partition("=")
        if key in ("tracking.uri", "tracking.experiment"):
            setattr(tracking, key.removeprefix("tracking."), value)
        else:
            rest.append(argument)
    args = parser.parse_args(rest)
    if tracking.uri in ("", "null"):
        raise ConfigError("sync needs a tracking.uri.")
    from vivid_exp.comparing.runs import find_runs
    from vivid_exp.tracking import sync

    return COMPLETE if sync(find_runs(args.folders), tracking) else INCOMPLETE


_COMMANDS: dict[str, Callable[[argparse.ArgumentParser, Sequence[str]], int]] = {"compare": _compare, "sync": _sync}
