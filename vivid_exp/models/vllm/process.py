"""The life of one `vllm serve` child: start, readiness, failure and end."""

import asyncio
import logging
import os
import re
import secrets
import shlex
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from vivid_exp.config.secrets import redacted
from vivid_exp.core.errors import RunStopped
from vivid_exp.models.faults import Fault
from vivid_exp.models.http.connection import Connection
from vivid_exp.models.http.providers import Endpoint
from vivid_exp.models.vllm import supervisor

log = logging.getLogger(__name__)
_OUT_OF_MEMORY = re.compile(
    r"out of memory|OutOfMemory|No available memory|larger than the available|less than desired", re.I
)
_KILLED = 128 + 9  # The supervisor exits with this status when vLLM has had a SIGKILL.


class VllmProcess:
    def __init__(self, command: list[str], log_path: Path, modules: str | None, hidden: list[str]) -> None:
        """`modules` is a further folder that vLLM may import from, and `hidden` are the secrets in the command."""
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        # The key shuts out a node's other users, and keeps us off another job's server on the same port.
        self.endpoint = Endpoint(f"http://127.0.0.1:{port}/v1", secrets.token_hex(16))
        self._log_path = log_path
        self._hidden = hidden
        command = [*command, "--host", "127.0.0.1", "--port", str(port)]
        environment = {"VLLM_NO_USAGE_STATS": "1", **os.environ, "VLLM_API_KEY": self.endpoint.api_key}
        # vLLM calls tools of its own environment, such as ninja, which may not be the active one.
        environment["PATH"] = os.pathsep.join([str(Path(command[0]).parent), environment.get("PATH", "")])
        if modules:
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, [environment.get("PYTHONPATH"), modules]))
        log.info("Starting vLLM. Its log is %s", log_path)
        with log_path.open("w", encoding="utf-8") as log_file:
            print(redacted(shlex.join(command), hidden), file=log_file, flush=True)
            self._process = subprocess.Popen(
                [sys.executable, "-I", supervisor.__file__, *command],
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=subprocess.STDOUT,
                env=environment,
                start_new_session=True,  # Ctrl-C must reach only the runner, which then stops vLLM cleanly.
            )

    async def wait_until_ready(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        connection = Connection(self.endpoint, timeout_s=5)
        try:
            while time.monotonic() < deadline:
                self.raise_if_ended()
                try:
                    await connection.send("/models")
                    return
                except Fault:
                    await asyncio.sleep(0.25)
        finally:
            await connection.close()
        raise self._failure(f"vLLM was not ready after {timeout_s:g} s.", "Raise hardware.startup_timeout_s.")

    def raise_if_ended(self) -> None:
        status = self._process.poll()
        if status is None:
            return
        logged = self._read_log()
        if refusal := re.search(r"Error: Adapter refused: (.*)", logged):
            raise RunStopped(
                f"The adapter cannot be used: {refusal[1]}\nIf it is trained and is for this model, merge it into the "
                "weights, or use model.engine=transformers (judge.model.engine for a judge)."
            )
        if most := re.search(r"lower max_num_seqs to at most (\d+)", logged):
            remedy = f"Set model.concurrency={most[1]} or less (judge.model.concurrency for a judge)."
            raise self._failure("vLLM's cache is too small for this many requests at once.", remedy)
        if status == _KILLED or _OUT_OF_MEMORY.search(logged):
            raise self._failure(
                "vLLM was killed, most likely out of memory." if status == _KILLED else "vLLM ran out of memory.",
                "Lower hardware.max_model_len (model.max_model_len where the preset sets it), "
                "change hardware.gpu_memory, or use hardware=multi_gpu.",
            )
        if re.search(r"trust_remote_code=True|`?--trust-remote-code`? flag", logged.partition("Traceback")[2]):
            remedy = "If you trust that code, add model.trust_remote_code=true (judge.model for a judge)."
            raise self._failure("The model needs to run Python code that comes with it.", remedy)
        raise self._failure(f"vLLM exited with status {status}.", "model.engine=transformers is another way.")

    def _failure(self, cause: str, remedy: str) -> RunStopped:
        lines = self._read_log().splitlines()[1:]
        # A worker's error comes long before the server's own traceback, which fills the tail.
        errors = [line for line in lines[:-15] if re.search(r"\w(Error|Exception): ", line) and "WARNING" not in line]
        shown = "\n".join(f"  {line[:300]}" for line in [*errors[:1], *lines[-15:]])
        return RunStopped(f"{cause} From {self._log_path}:\n{shown}\n{remedy}")

    def _read_log(self) -> str:
        return redacted(self._log_path.read_text(encoding="utf-8", errors="replace"), self._hidden)

    async def stop(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
        while self._process.poll() is None:
            await asyncio.sleep(0.05)
        if self._hidden:  # vLLM logs its own arguments.
            with suppress(OSError):
                self._log_path.write_text(self._read_log(), encoding="utf-8")
