"""Running the command in a real process that has imported its libraries already, which saves seconds each time."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

_LIBRARIES = ["mlflow.store.tracking.sqlalchemy_store", "openai", "scipy.stats", "statsmodels.stats.multitest"]
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([*_LIBRARIES, "vivid_exp.render.plots", "vivid_exp.sweeps.hydra_jobs"])


def run_forked(arguments, timeout=600):
    """The exit status, and all that was printed."""
    with tempfile.NamedTemporaryFile() as output:
        process = _CONTEXT.Process(target=_main, args=(list(map(str, arguments)), dict(os.environ), output.name))
        process.start()
        process.join(timeout)
        process.kill()
        return process.exitcode, Path(output.name).read_text(encoding="utf-8")


def _main(arguments, environment, output):
    from vivid_exp.cli import main

    descriptor = os.open(output, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = arguments
    main()
