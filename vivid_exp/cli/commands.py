"""Commands on saved results. Each is the first word of the command line."""

import argparse
import json
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from vivid_exp.config.settings import TrackingSettings
from vivid_exp.core.errors import COMPLETE, INCOMPLETE, ConfigError, suggest
from vivid_exp.core.files import command_name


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
    from vivid_exp.sweeps.comparing import compare_folders

    compare_folders(args.folders, args.out, show=True)
    return COMPLETE


def _sync(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Log run folders to MLflow. Those that it has already are left alone."""
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path, help="a run, a sweep, or a folder of them")
    args, tracking = _with_tracking(parser, arguments)
    if not tracking.uri:
        raise ConfigError("sync needs a tracking.uri.")
    from vivid_exp.results.saved_run import find_runs
    from vivid_exp.tracking import sync

    return COMPLETE if sync(find_runs(args.folders), tracking) else INCOMPLETE


def _sheet(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Draw a random sample of answers for people to rate, without the model's name or the judge's score."""
    parser.add_argument("folders", metavar="RUN", nargs="+", type=Path, help="a run, a sweep, or a folder of them")
    parser.add_argument(
        "--out", metavar="FILE", type=Path, default=Path("ratings.xlsx"), help="xlsx or csv; ratings.xlsx"
    )
    parser.add_argument("-n", "--n", type=int, default=200, help="how many answers; 200")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_intermixed_args(arguments)
    if args.n < 1 or args.seed < 0:
        raise ConfigError("--n must be at least 1, and --seed at least 0.")
    from vivid_exp.analysis.sheet import draw_sheet
    from vivid_exp.render.rating_sheet import write_sheet
    from vivid_exp.results.saved_run import load_runs

    print(write_sheet(draw_sheet(load_runs(args.folders), args.n, args.seed), args.out))
    print(f"When they are filled: {command_name()} agree {shlex.join(map(str, args.folders))} SHEET...")
    return COMPLETE


def _agree(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Compare a judge with people: `agree RUN... SHEET...`, or `agree FILE --judge COLUMN --human COLUMN`."""
    parser.add_argument(
        "paths", metavar="PATH", nargs="+", type=Path, help="runs and their filled sheets; or one table"
    )
    parser.add_argument("--judge", metavar="COLUMN", help="the table's column of the judge's scores")
    parser.add_argument("--human", metavar="COLUMN", action="append", help="that of people's; once for each rater")
    parser.add_argument("--cluster", metavar="COLUMN", help="rows with one value here are not independent")
    parser.add_argument("--encoding", metavar="NAME", help="of files that are not Unicode, such as cp1258")
    parser.add_argument("--sheet", metavar="NAME", help="of a table in a workbook")
    parser.add_argument("--json", action="store_true", help="print JSON")
    args, tracking = _with_tracking(parser, arguments)
    from vivid_exp.analysis.agree import agree_in_runs, agree_in_table, keep_ratings
    from vivid_exp.data.ratings import find_sheets
    from vivid_exp.render.agreement import print_agreement
    from vivid_exp.render.comparison import write_run_report
    from vivid_exp.results.saved_run import SavedRun, load_runs
    from vivid_exp.tracking import track_all

    of_runs = [path for path in args.paths if path.is_dir() and any(path.rglob("summary.json"))]
    rated: list[SavedRun] = []
    if not of_runs or args.judge or args.human or args.cluster:
        if not (args.judge and args.human and len(args.paths) == 1):
            raise ConfigError("Give a run's folder and its sheets; or one table, with --judge COLUMN --human COLUMN.")
        table = args.paths[0] / "items.jsonl" if of_runs else args.paths[0]
        results = [agree_in_table(table, args.judge, args.human, args.cluster, args.encoding, args.sheet)]
    else:
        runs, notes = load_runs(of_runs), list[str]()
        if sheets := find_sheets([path for path in args.paths if path not in of_runs]):
            rated, notes = keep_ratings(runs, sheets, args.encoding)
        for run in rated:
            write_run_report(run)
        results = agree_in_runs(rated or runs, notes)
    if args.json:
        dumped = [found.model_dump() for found in results]
        print(json.dumps(dumped[0] if len(dumped) == 1 else {"judges": dumped}, indent=2, allow_nan=False))
    for found in [] if args.json else results:
        print_agreement(found)
    track_all([(run.folder, tracking) for run in rated], aside=True)
    return COMPLETE


def _with_tracking(
    parser: argparse.ArgumentParser, arguments: Sequence[str]
) -> tuple[argparse.Namespace, TrackingSettings]:
    parser.epilog = "It takes tracking.uri=URI and tracking.experiment=NAME too."
    tracking, rest = TrackingSettings.from_environment(), []
    for argument in arguments:
        key, _, value = argument.partition("=")
        if key in ("tracking.uri", "tracking.experiment"):
            setattr(tracking, key.removeprefix("tracking."), None if value in ("", "null") else value)
        else:
            rest.append(argument)
    return parser.parse_intermixed_args(rest), tracking


_COMMANDS: dict[str, Callable[[argparse.ArgumentParser, Sequence[str]], int]] = {
    "compare": _compare,
    "sheet": _sheet,
    "agree": _agree,
    "sync": _sync,
}
