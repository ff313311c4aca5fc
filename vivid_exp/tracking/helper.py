"""MLflow in a process of its own, so that the seconds it takes to load pass while requests are in flight."""

import gc
import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_START = "from vivid_exp.tracking.helper import serve; serve()"
# MLflow loads these if it can, for parts that we do not use. Should it come to need them, the parent logs.
_UNUSED = ("chardet", "numpy", "pandas", "pyarrow", "scipy")


class Helper:
    """It calls functions of `tracking.client`, one at a time, and ends when its input does."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            process_group=0,  # Ctrl-C is for its parent to handle
        )
        self._unanswered = 0

    def begin(self, function: str, *arguments: object) -> Callable[[], Any]:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps([function, *arguments]).encode() + b"\n")
        self._unanswered += 1
        return self._last_result

    def _last_result(self) -> Any:
        assert self._process.stdout
        while self._unanswered:
            line, self._unanswered = self._process.stdout.readline(), self._unanswered - 1
        if not line:
            raise EOFError
        if "error" in (outcome := json.loads(line)):
            raise RuntimeError(outcome["error"])
        return outcome["value"]

    def stop(self) -> None:
        """Safe at any moment: a new store appears whole, and a run whose logging was cut short is logged anew."""
        self._process.kill()
        self._process.communicate()


def serve() -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
    gc.disable()  # a third of the time of these imports
    from vivid_exp.tracking import client

    client.load()
    for name in _UNUSED:
        del sys.modules[name]
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        try:
            outcome = {"value": getattr(client, function)(*arguments)}
        except Exception as error:  # MLflow passes on the errors of whatever store it uses
            outcome = {"error": str(error) or repr(error)}
        print(json.dumps(outcome), file=answers, flush=True)
        gc.freeze()
        gc.enable()
