"""The command line: `python run.py` in a checkout, `vivid-exp` when installed."""

import os
import signal
import sys
import textwrap
import threading
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import hydra
from hydra._internal.utils import get_args_parser

from vivid_exp.cli.commands import launch, run_command
from vivid_exp.config.composer import GROUPS, composer, presets, register_schemas
from vivid_exp.core.errors import BAD_INPUT, COMPLETE, INCOMPLETE, ConfigError, NoModel
from vivid_exp.core.files import CONF_DIR, command_name
from vivid_exp.core.version import __version__
from vivid_exp.render.logs import complain, show_messages
from vivid_exp.sweeps.overrides import expand, read_overrides


def main() -> NoReturn:
    run_program(_dispatch)


def run_program(work: Callable[[], int]) -> NoReturn:
    _restart_in_utf8()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with SIGINT ignored.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    show_messages()
    try:
        status = work()
    except ConfigError as error:
        complain(error)
        status = BAD_INPUT
    except KeyboardInterrupt:
        print("Stopped. Run the same command again to go on.", file=sys.stderr)
        status = INCOMPLETE
    if status == INCOMPLETE and threading.active_count() > 1:
        # A thread that is still inside torch or a download would hold up, or abort, a normal exit.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)


def _restart_in_utf8() -> None:
    """Under a Western locale, Python can neither read Vietnamese arguments nor open such a path."""
    if sys.getfilesystemencoding() in ("ascii", "iso8859-1", "iso8859-15"):
        with suppress(UnicodeError):  # Arguments that are not valid UTF-8 really are in the locale's encoding.
            b" ".join(map(os.fsencode, sys.argv)).decode()
            os.execve(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})


def _dispatch() -> int:
    if "--version" in sys.argv[1:]:
        print(f"vivid-exp {__version__}")
        return COMPLETE
    if sys.argv[1:] and "=" not in sys.argv[1] and not sys.argv[1].startswith(("-", "~")):
        return run_command(sys.argv[1], sys.argv[2:])
    parser = get_args_parser()
    parser.usage = "%(prog)s [-m] [--config-dir DIR] [key=value ...]; --help has examples"
    args = parser.parse_intermixed_args()
    config_dir = Path(args.config_dir) if args.config_dir else None
    if args.help:
        print(_help(config_dir))
        return COMPLETE
    if args.config_name or args.config_path or args.experimental_rerun:
        raise ConfigError("That flag is not supported. Put your presets in a folder and pass --config-dir.")
    try:
        if args.cfg or args.info or args.hydra_help or args.shell_completion:
            return _show_with_hydra(args, config_dir)
        return launch(args.overrides, args.multirun, config_dir)
    except NoModel as error:
        raise ConfigError(
            f"{error}\n\n{_list_presets(['model'], config_dir)}\n\n"
            f"To see a whole run, with no key and no GPU:\n  {command_name()} experiment=demo"
        ) from error


def _show_with_hydra(args: Namespace, config_dir: Path | None) -> int:
    is_sweep = args.multirun
    if args.cfg:  # Our errors are clearer than Hydra's.
        with composer(config_dir) as configs, suppress(NoModel):
            overrides, is_sweep = read_overrides(configs, args.overrides, args.multirun)
            if not is_sweep:
                configs.compose(overrides)
    sys.argv[1:] = expand(sys.argv[1:], is_sweep)  # Hydra's own flags read the arguments again.
    register_schemas(config_dir)
    hydra.main(str(CONF_DIR), "config", version_base="1.3")(lambda _: None)()
    return COMPLETE


def _list_presets(groups: Sequence[str], config_dir: Path | None) -> str:
    lines = []
    for group in groups:
        names = presets(group, config_dir)
        if group == "judge":
            names = [*names, "and any model preset"]
        lines.append(
            textwrap.fill(", ".join(names), 100, initial_indent=f"  {group + '=':<12}", subsequent_indent=" " * 14)
        )
    return "\n".join(lines)


def _help(config_dir: Path | None) -> str:
    text = (CONF_DIR / "help.txt").read_text(encoding="utf-8")
    return text.replace("$PRESETS", _list_presets(GROUPS, config_dir)).replace("python run.py", command_name()).strip()
