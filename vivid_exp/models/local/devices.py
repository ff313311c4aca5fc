"""What this machine has. vLLM may live in another environment, so none of this needs torch."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from vivid_exp.core.errors import ConfigError


def gpu_memory() -> list[int]:
    """The bytes of memory on each NVIDIA GPU that this process may use, or 0 where the driver does not say."""
    query = ["nvidia-smi", "--query-gpu=index,uuid,memory.total", "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout
    except (OSError, subprocess.SubprocessError):
        return []
    rows = [[cell.strip() for cell in line.split(",")] for line in listing.splitlines() if "," in line]
    gpus = [(row[0], row[1], int(row[-1]) * 2**20 if row[-1].isdigit() else 0) for row in rows]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return [size for _, _, size in gpus]
    sizes = []
    for wanted in map(str.strip, visible.split(",")):
        matches = [n for index, uuid, n in gpus if wanted == index or (wanted and uuid.startswith(wanted))]
        if not matches and not wanted.startswith("MIG-"):
            break  # CUDA also stops at the first entry that names no GPU.
        sizes.append(matches[0] if matches else 0)
    return sizes


def main_memory() -> int:
    """Bytes of RAM, or the container's limit if that is lower."""
    total = int(psutil.virtual_memory().total)
    with suppress(OSError, ValueError):
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text(encoding="ascii")))
    return total


def find_vllm(command: str) -> list[str] | None:
    try:
        program, *arguments = shlex.split(command)
    except ValueError as error:
        raise ConfigError(f"hardware.vllm_command is not a command: {command!r}") from error
    # The running Python's own environment is searched first, even if it has not been activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    found = shutil.which(Path(program).expanduser() if program.startswith("~") else program, path=path)
    return [str(found), *arguments] if found else None
