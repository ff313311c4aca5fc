"""The command line: `python run.py` in a checkout, `vivid-exp` when installed."""

import logging
import os
import shlex
import signal
import sys
import textwrap
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import hydra
from hydra._internal.utils import get_args_parser
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from vivid_exp.config import GROUPS, composer, expand, presets, to_settings
from vivid_exp.errors import ConfigError, NoModel, RunStopped
from vivid_exp.files import CONF_DIR
from vivid_exp.text import printable
from vivid_exp.version import __version__

COMPLETE, BAD_INPUT, INCOMPLETE = 0, 2, 3
log = logging.getLogger("vivid_exp")


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts without it
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        status = _dispatch()
    except ConfigError as error:
        _complain(error)
        status = BAD_INPUT
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to go on.", file=sys.stderr)
        status = INCOMPLETE
    if status == INCOMPLETE and threading.active_count() > 1:
        # A thread that is still inside torch or a download would hold up, or abort, a normal exit.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def _dispatch() -> int:
    if "--version" in sys.argv[1:]:
        print(f"vivid-exp {__version__}")
        return COMPLETE
    sys.argv[1:] = expand(sys.argv[1:])  # there, because Hydra's own flags read them again
    parser = get_args_parser()
    parser.usage = "%(prog)s [-m] [--config-dir DIR] [key=value ...]; --help has examples"
    args = parser.parse_intermixed_args()
    config_dir = Path(args.config_dir) if args.config_dir else None
    if args.help:
        print(_help(config_dir))
        return COMPLETE
    if args.config_name or args.config_path or args.experimental_rerun:
        raise ConfigError("That flag is not supported. Put your presets in a folder and pass --config-dir.")
    if args.cfg or args.info or args.hydra_help or args.shell_completion:
        with composer(config_dir) as configs, suppress(NoModel):
            if args.cfg:  # our errors are clearer than Hydra's
                configs.compose(args.overrides)
        hydra.main(str(CONF_DIR), "config", version_base="1.3")(_job)()
        return COMPLETE
    try:
        return _launch(args.overrides, args.multirun, config_dir)
    except NoModel as error:
        raise ConfigError(
            f"{error}\n\n{_list_presets(['model'], config_dir)}\n\n"
            f"To see a whole run, with no key and no GPU:\n  {_command()} experiment=demo"
        ) from error


def _launch(overrides: list[str], sweep: bool, config_dir: Path | None) -> int:
    with composer(config_dir) as configs:
        try:
            if not sweep and configs.compose(overrides)[1].hydra.mode is not RunMode.MULTIRUN:
                return int(configs.app.run("config", _job, overrides).return_value)
            for job in configs.jobs(overrides):
                configs.compose(job)
            batches = configs.app.multirun("config", _job, [*overrides, "hydra.mode=MULTIRUN"])
        except OSError as error:
            raise ConfigError(f"Cannot write the run's folder: {error}") from error
    jobs = [job for batch in batches for job in batch]
    failed = [job for job in jobs if job.return_value != COMPLETE]
    for job in failed:
        print(f"Not complete: {' '.join(job.overrides)}", file=sys.stderr)
    if len(failed) == len(jobs) and all(job.return_value == BAD_INPUT for job in jobs):
        return BAD_INPUT
    return INCOMPLETE if failed else COMPLETE


def _job(config: DictConfig) -> int:
    """Returns its status: raising would hide a sweep's later failures."""
    from vivid_exp.report.terminal import print_summary
    from vivid_exp.runner import execute
    from vivid_exp.tracking import track

    settings = to_settings(config)
    job = HydraConfig.get()
    folder = Path(job.runtime.output_dir)
    folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    with _logging_to(folder / "run.log"):
        if job.mode is RunMode.MULTIRUN:
            log.info("\nJob %s: %s", job.job.num, " ".join(job.overrides.task))
        try:
            result = execute(settings, folder)
        except (ConfigError, RunStopped) as error:
            _complain(error)
            return BAD_INPUT if isinstance(error, ConfigError) else INCOMPLETE
        print_summary(result.summary)
        print(f"\nResults: {folder}", flush=True)
        if result.interrupted:
            raise KeyboardInterrupt
        if where := track(folder, settings.tracking):
            print(f"MLflow:  {where}")
    if result.complete and result.summary["name"].endswith("not judged"):
        task = "" if settings.task.source == "vivid_explain" else f" {shlex.quote(f'task={settings.task.source}')}"
        judge = "" if settings.task.source in presets("task") else " judge=PRESET"
        print(f"To judge these answers: {_command()}{task} task.predictions={folder}{judge}")
    if settings.note:
        print(f"\n{settings.note.strip().replace('python run.py', _command())}")
    return COMPLETE if result.complete else INCOMPLETE


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: a progress bar replaces sys.stderr to keep lines above itself.
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def _logging_to(path: Path) -> Iterator[None]:
    to_file = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace", delay=True)
    to_file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.handlers, log.propagate = [_Stderr(), to_file], False
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        to_file.close()
        log.handlers = []


def _complain(error: Exception) -> None:
    print(f"Error: {printable(str(error))}", file=sys.stderr)


def _command() -> str:
    return f"python {sys.argv[0]}" if sys.argv[0].endswith(".py") else "vivid-exp"


def _list_presets(groups: Sequence[str], config_dir: Path | None) -> str:
    lines = []
    for group in groups:
        names = presets(group, config_dir) + (["and any model preset"] if group == "judge" else [])
        lines.append(
            textwrap.fill(", ".join(names), 100, initial_indent=f"  {group + '=':<12}", subsequent_indent=" " * 14)
        )
    return "\n".join(lines)


def _help(config_dir: Path | None) -> str:
    text = (CONF_DIR / "help.txt").read_text(encoding="utf-8")
    return text.replace("$PRESETS", _list_presets(GROUPS, config_dir)).replace("python run.py", _command()).strip()
