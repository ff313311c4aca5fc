"""The commands: starting a run or a sweep, and those on saved results. Each imports what it needs when it is run."""

import argparse
import json
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from vivid_exp.cli import listings
from vivid_exp.config.composer import Preset, composer
from vivid_exp.config.settings import TrackingSettings
from vivid_exp.core.errors import COMPLETE, INCOMPLETE, WORSE, ConfigError, suggest
from vivid_exp.core.files import command_name
from vivid_exp.core.users_code import Reference, users_imports
from vivid_exp.render.logs import complain
from vivid_exp.results.discovery import find_runs
from vivid_exp.sweeps.overrides import read_overrides

_RUNS = "a run, a sweep, or a folder of them"


def launch(
    given: Sequence[str],
    multirun: bool,
    config_dir: Path | None = None,
    references: Sequence[Reference] = (),
    presets: Sequence[Preset] = (),
) -> int:
    """Starts a run or a sweep from the overrides that a user gave."""
    with composer(config_dir, references, presets) as configs:
        overrides, is_sweep = read_overrides(configs, given, multirun)
        alone = None if is_sweep else configs.compose(overrides)  # A mistake is reported before the slow imports.
        from vivid_exp.sweeps.hydra_jobs import run_one, run_sweep

        try:
            return run_one(configs, *alone) if alone else run_sweep(configs, overrides)
        except OSError as error:
            raise ConfigError(f"Cannot write the run's folder: {error}. Fix that, or set hydra.run.dir.") from error


def run_command(name: str, arguments: Sequence[str]) -> int:
    if name not in _COMMANDS:
        raise ConfigError(f"{name} is not a command, nor of the form key=value. {suggest(name, _COMMANDS)}")
    parser = argparse.ArgumentParser(f"{command_name()} {name}", description=_COMMANDS[name].__doc__)
    return _COMMANDS[name](parser, arguments)


def _compare(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Rank runs, test their differences, and write tables, figures and an HTML report."""
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path, help=_RUNS)
    parser.add_argument("--out", metavar="DIR", type=Path, help="by default comparisons/DATE/TIME")
    parser.add_argument("--shared-items", action="store_true", help="compare versions of the data on what is the same")
    parser.add_argument("--all", action="store_true", help="print every table, and not only one screen")
    args = parser.parse_intermixed_args(arguments)
    from vivid_exp.sweeps.comparison import compare_folders

    compare_folders(args.folders, args.out, "all" if args.all else "screen", shared_items=args.shared_items)
    return COMPLETE


def _rerun(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Repeat a run or a sweep, from its folder's own copies of the settings, the task and the templates."""
    parser.add_argument("folder", metavar="DIR", type=Path, help="a run or a sweep")
    parser.add_argument("overrides", metavar="KEY=VALUE", nargs="*", help="what to change")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument("--trust", action="store_true", help="let the folder run code, and send variables")
    args = parser.parse_intermixed_args(arguments)
    if any(override.startswith("experiment=") for override in args.overrides):
        raise ConfigError("rerun takes its experiment from the folder. Give the settings to change one by one.")
    from vivid_exp.cli.commands import launch
    from vivid_exp.sweeps.rerun import plan_rerun

    with users_imports():
        plan = plan_rerun(args.folder.expanduser(), args.overrides, args.trust)
        overrides = [plan.choice, *args.overrides]
        return launch(overrides, plan.is_sweep or args.multirun, references=plan.references, presets=plan.presets)


def _check(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Exit with 4 if NEW is shown worse than OLD, 3 if that cannot be told, and 2 if they are not comparable."""
    parser.add_argument("new", metavar="NEW", type=Path, help="a run")
    parser.add_argument("--against", metavar="OLD", type=Path, required=True, help="a run")
    parser.add_argument("--margin", metavar="M", type=float, default=0.0, help="a fall that is tolerated; 0")
    args = parser.parse_intermixed_args(arguments)
    if not 0 <= args.margin < float("inf"):
        raise ConfigError("--margin must be a number from 0.")
    from vivid_exp.analysis.gate import check, require_comparable
    from vivid_exp.render.check import print_check
    from vivid_exp.results.saved_run import SavedRun

    for folder in (args.new, args.against):
        if len(find_runs([folder])) > 1:
            raise ConfigError(f"{folder} holds several runs, and check takes one. Name its folder.")
    new, old = (SavedRun.load(find_runs([folder])[0]) for folder in (args.new, args.against))
    require_comparable(new, old)
    for run in (new, old):
        if not run.summary.complete:
            complain(f"{run.folder} is incomplete, so the check cannot pass. Finish that run first.")
            return INCOMPLETE
    found = check(new, old, args.margin)
    print_check(found, new.summary, old.summary, args.margin)
    if found.is_worse:
        return WORSE
    return INCOMPLETE if found.remembered else COMPLETE


def _export(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Write runs in the Every Eval Ever format."""
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path, help=_RUNS)
    parser.add_argument("--out", metavar="DIR", type=Path, required=True)
    parser.add_argument("--organization", metavar="NAME", default="unknown", help="who made the runs")
    relationships = ["first_party", "third_party", "collaborative", "other"]
    parser.add_argument("--relationship", choices=relationships, default="other", help="theirs to the model; other")
    args = parser.parse_intermixed_args(arguments)
    status = COMPLETE
    from vivid_exp.render.every_eval_ever import export
    from vivid_exp.results.saved_run import load_runs

    for run in load_runs(args.folders):
        if run.summary.is_cut_short:
            remedy = f"To finish it: {command_name()} rerun {shlex.quote(str(run.folder))} precision=null"
            complain(f"{run.folder} is left out: early stopping cut it short, and the format cannot say so. {remedy}")
            status = INCOMPLETE
        elif run.summary.complete and run.summary.estimate:
            print(export(run, args.out, args.organization, args.relationship))
        else:
            complain(f"{run.folder} is left out: it is incomplete or has no scores, and the format cannot say so.")
            status = INCOMPLETE
    return status


def _sync(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Log run folders to MLflow. Those that it has already are left alone."""
    parser.add_argument("folders", metavar="DIR", nargs="+", type=Path, help=_RUNS)
    args, tracking = _with_tracking(parser, arguments)
    if not tracking.uri:
        raise ConfigError("sync needs a tracking.uri.")
    from vivid_exp.tracking import sync

    return COMPLETE if sync(find_runs(args.folders), tracking) else INCOMPLETE


def _sheet(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Draw a random sample of answers for people to rate, without the model's name or the judge's score."""
    parser.add_argument("folders", metavar="RUN", nargs="+", type=Path, help=_RUNS)
    parser.add_argument(
        "--out", metavar="FILE", type=Path, default=Path("ratings.xlsx"), help="xlsx or csv; ratings.xlsx"
    )
    parser.add_argument("-n", "--n", type=int, default=200, help="the rows on each sheet; 200")
    parser.add_argument("--raters", metavar="NAME,NAME", help="write a sheet for each, mostly of different items")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--exclude", metavar="SHEET", type=Path, nargs="+", action="extend", default=[], help="draw what these lack"
    )
    args = parser.parse_intermixed_args(arguments)
    from vivid_exp.analysis.sheet import draw_sheets
    from vivid_exp.render.rating_sheet import write_sheets
    from vivid_exp.results.saved_run import load_runs

    raters = [] if args.raters is None else [name.strip() for name in args.raters.split(",")]
    paths, told = write_sheets(draw_sheets(load_runs(args.folders), args.n, args.seed, args.exclude, raters), args.out)
    print(told)
    print(f"When all are filled: {command_name()} agree {shlex.join(map(str, [*args.folders, *paths]))}")
    return COMPLETE


def _agree(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> int:
    """Compare a judge with people: `agree RUN... SHEET...`, or `agree FILE --judge COLUMN --human COLUMN`."""
    add = parser.add_argument
    add("paths", metavar="PATH", nargs="+", type=Path, help="runs and their filled sheets; or one table")
    add(
        "--judge",
        metavar="COLUMN",
        action="append",
        default=[],
        help="the table's column of scores; once for each judge",
    )
    add("--human", metavar="COLUMN", action="append", default=[], help="that of people's; once for each rater")
    add("--cluster", metavar="COLUMN", help="rows with one value here are not independent")
    add("--by", metavar="GROUP", action="append", default=[], help="a table's column; a run's groups need no flag")
    add("--rater", metavar="NAME=FILE,FILE", action="append", default=[], help="these sheets are one person's")
    add("--epsilon", metavar="E", type=float, help="the alternative annotator test's allowance for the judge; 0.2")
    add("--encoding", metavar="NAME", help="of files that are not Unicode, such as cp1258")
    add("--sheet", metavar="NAME", help="of a table in a workbook")
    add("--json", action="store_true", help="print JSON")
    args, tracking = _with_tracking(parser, arguments)
    raters: dict[str, list[str]] = {}
    for given in args.rater:
        name, _, files = given.partition("=")
        if not (name and files):
            raise ConfigError("--rater takes a name and that person's sheets, as in --rater first=a.xlsx,b.xlsx")
        raters.setdefault(name, []).extend(files.split(","))
    from vivid_exp.render.agreement import print_agreement, print_differences
    from vivid_exp.render.console import print_grid
    from vivid_exp.render.judge_grids import panel_grid
    from vivid_exp.sweeps.ratings import AgreeOptions, agree

    options = AgreeOptions(
        args.judge, args.human, args.cluster, args.encoding, args.sheet, args.epsilon, raters, args.by
    )
    found = agree(args.paths, options, tracking)
    if args.json:
        print(json.dumps(found.to_json(), indent=2, allow_nan=False))
        return COMPLETE
    for judge in found.judges:
        print_agreement(judge)
    print_differences(found.pairs)
    for panel in found.panels:
        print_grid(panel_grid(panel, None))
    return COMPLETE


def _with_tracking(
    parser: argparse.ArgumentParser, arguments: Sequence[str]
) -> tuple[argparse.Namespace, TrackingSettings]:
    parser.epilog = "It takes tracking.uri=URI and tracking.experiment=NAME too."
    tracking = TrackingSettings.from_environment()
    rest = []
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
    "rerun": _rerun,
    "check": _check,
    "export": _export,
    "runs": listings.runs,
    "store": listings.store,
    "sync": _sync,
}
