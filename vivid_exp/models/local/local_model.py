"""How a local model will run here: its engine, device and precision, and whether it fits."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vivid_exp.config.settings import HardwareSettings, ModelSettings
from vivid_exp.core.errors import ConfigError, missing_extra
from vivid_exp.core.requests import Capability
from vivid_exp.models.local import devices
from vivid_exp.models.local.checkpoints import Checkpoint, bytes_per_number

_WORKING_MEMORY = 1.1  # Activations and the attention cache multiply the weights' memory by at least this.
# With these, vLLM needs less memory on each GPU than the size of the weights tells.
_SHRINKING_FLAGS = ("--quantization", "-q", "--cpu-offload-gb", "--pipeline-parallel-size", "-pp")


@dataclass(frozen=True)
class LocalModel:
    settings: ModelSettings
    key: str
    hardware: HardwareSettings
    engine: str
    device: str
    gpus: list[int]  # This lists the bytes of memory on each GPU.
    checkpoint: Checkpoint
    adapter: Checkpoint | None
    why_this_engine: str

    @classmethod
    def resolve(cls, model: ModelSettings, key: str, hardware: HardwareSettings, cache: Path) -> "LocalModel":
        engine, why = _choose_engine(model, key, hardware)
        device, gpus = _vllm_device(hardware) if engine == "vllm" else _torch_device(hardware)
        if hardware.device not in ("auto", device):
            raise ConfigError(
                f"hardware.device is {hardware.device}, but {engine} finds no such device. Use hardware=auto."
            )
        if engine == "transformers" and model.extra_body:
            raise ConfigError(f"{key}.extra_body has no effect on the transformers engine. Drop it.")
        checkpoint, adapter = find_checkpoints(model, key, cache)
        _check_code(checkpoint, model, key, engine)
        return cls(model, key, hardware, engine, device, gpus, checkpoint, adapter, why)

    @property
    def description(self) -> str:
        way = f"{self.engine}, {self.device}, {self.dtype}"
        return f"The {self.key.split('.')[0]} {self.settings.name} runs on {way}: {self.why_this_engine}."

    @property
    def dtype(self) -> str:
        chosen = self.settings.dtype or self.hardware.dtype
        if chosen != "auto":
            return chosen
        if self.device == "cpu":
            return "float32"  # Half precision is several times slower on most CPUs.
        halved_by_vllm = self.engine == "vllm" and self.checkpoint.saved_dtype == "float32"
        return "bfloat16" if halved_by_vllm else self.checkpoint.saved_dtype

    @property
    def max_model_len(self) -> int | None:
        return self.settings.max_model_len or self.hardware.max_model_len

    @property
    def tensor_parallel(self) -> int:
        all_gpus = max(1, len(self.gpus) // self.hardware.data_parallel)
        return self.settings.gpus_wanted(self.hardware, all_gpus) or all_gpus

    @property
    def vllm_args(self) -> list[str]:
        return [*self.hardware.vllm_args, *self.settings.vllm_args] if self.engine == "vllm" else []

    @property
    def vllm_flags(self) -> list[str]:
        """`vllm_args` as vLLM reads their names: `--a_b=1` is `--a-b`."""
        return [arg.split("=")[0].replace("_", "-") for arg in self.vllm_args]

    @property
    def capabilities(self) -> frozenset[Capability]:
        return capabilities(self.checkpoint)

    @property
    def identity(self) -> dict[str, Any]:
        return {
            "engine": self.engine,
            "name": self.checkpoint.source if self.checkpoint.commit else None,
            "revision": self.checkpoint.commit or self.checkpoint.fingerprint,
            "adapter": self.adapter and (self.adapter.commit or self.adapter.fingerprint),
            "dtype": self.dtype,
            "trust_remote_code": self.settings.trust_remote_code,
            "chat_template_kwargs": self.settings.chat_template_kwargs,
            "processor_kwargs": self.settings.processor_kwargs,
            "extra_body": self.settings.extra_body,
            "vllm_args": self.vllm_args,
        }

    def needed_bytes(self) -> float:
        """The least memory that the model needs, or 0 if its size is unknown."""
        saved = self.checkpoint.weight_bytes or 0
        if "quantization_config" in self.checkpoint.config:
            return saved * _WORKING_MEMORY
        return saved * _WORKING_MEMORY * bytes_per_number(self.dtype) / bytes_per_number(self.checkpoint.saved_dtype)

    def check_fits(self) -> None:
        gpus = self.gpus
        where = f"{len(gpus)} GPU(s)" if gpus else "this machine"
        if self.engine == "vllm" and gpus:
            wanted = self.tensor_parallel * self.hardware.data_parallel
            if wanted > len(gpus):
                raise ConfigError(
                    f"{self.settings.name} is set to use {wanted} GPUs, but {len(gpus)} can be seen. "
                    f"Lower {self.key}.tensor_parallel or hardware.data_parallel."
                )
            gpus = [int(size * self.hardware.gpu_memory) for size in gpus[: self.tensor_parallel]]
            where = f"{len(gpus)} GPU(s) at hardware.gpu_memory={self.hardware.gpu_memory}"
        shrunk = any(flag in _SHRINKING_FLAGS for flag in self.vllm_flags)
        if not self.hardware.check_memory or shrunk or 0 in gpus:
            return
        needed = self.needed_bytes()
        present = sum(gpus) or devices.main_memory()
        if needed > present:
            options = ["a smaller model, such as qwen3_1_7b", "a hosted one"]
            if self.dtype == "float32" and needed / 2 < present:
                options.insert(0, f"{self.key}.dtype=bfloat16")
            if len(gpus) < len(self.gpus):
                options.insert(0, "hardware=multi_gpu")
            raise ConfigError(
                f"{self.settings.name} needs at least {needed / 2**30:.1f} GiB of memory in {self.dtype}, but "
                f"there are {present / 2**30:.1f} GiB on {where}. "
                f"Its weights were not downloaded.\nUse {', or '.join(options)}. "
                "hardware.check_memory=false skips this check."
            )


def find_checkpoints(model: ModelSettings, key: str, cache: Path) -> tuple[Checkpoint, Checkpoint | None]:
    """Find the model's checkpoint, and its adapter's if it has one."""
    checkpoint = Checkpoint.find(str(model.name), model.revision, "config.json", f"{key}.name", cache)
    if not model.adapter:
        return checkpoint, None
    adapter = Checkpoint.find(model.adapter, None, "adapter_config.json", f"{key}.adapter", cache)
    kind = adapter.config.get("peft_type")
    if kind != "LORA":
        raise ConfigError(f"{key}.adapter must be a LoRA adapter, and {model.adapter} is {kind}.")
    # vLLM refuses these, and on transformers such an adapter would never be activated.
    if adapter.config.get("alora_invocation_tokens"):
        raise ConfigError(f"{key}.adapter must be a plain LoRA adapter, and {model.adapter} is an activated LoRA.")
    return checkpoint, adapter


def capabilities(checkpoint: Checkpoint) -> frozenset[Capability]:
    offered: set[Capability] = {"logprobs", "likelihoods", "completions", "constraints"}
    if checkpoint.has_vision:
        offered.add("images")
    return frozenset(offered)


def _check_code(checkpoint: Checkpoint, model: ModelSettings, key: str, engine: str) -> None:
    """Refuse untrusted model code before any weights are fetched, unless transformers has the model built in."""
    if "auto_map" not in checkpoint.config or engine != "transformers":
        return
    from transformers import CONFIG_MAPPING

    if checkpoint.config.get("model_type") in CONFIG_MAPPING:
        return
    if not model.trust_remote_code:
        raise ConfigError(
            f"{model.name} needs to run Python code that comes with it. If you trust that code, add "
            f"{key}.trust_remote_code=true, and pin what you have read with {key}.revision=COMMIT."
        )


def _choose_engine(model: ModelSettings, key: str, hardware: HardwareSettings) -> tuple[str, str]:
    has_vllm = devices.find_vllm(hardware.vllm_command) is not None
    if model.engine not in (None, "auto"):
        engine, why = str(model.engine), f"set by {key}.engine"
    elif hardware.engine != "auto":
        engine, why = hardware.engine, "set by hardware.engine"
    elif hardware.device not in ("auto", "cuda"):
        engine, why = "transformers", "set by hardware.device"
    elif not devices.gpu_memory():
        engine, why = "transformers", "no NVIDIA GPU was found"
    elif has_vllm:
        engine, why = "vllm", "vLLM and a GPU were found"
    else:
        engine, why = "transformers", "vLLM was not found"

    if engine == "vllm" and not has_vllm:
        error = missing_extra(f"vLLM (`{hardware.vllm_command}`)", "vllm")
        raise ConfigError(f"{error}\nFor a vLLM in another environment, set hardware.vllm_command.")
    packages = ["torch", "transformers", "accelerate", "llguidance"]
    if model.adapter:
        packages.append("peft")
    if engine == "transformers" and not all(map(importlib.util.find_spec, packages)):
        raise missing_extra(f"The transformers engine, which {model.name} would run on ({why}),", "transformers")
    return engine, why


def _vllm_device(hardware: HardwareSettings) -> tuple[str, list[int]]:
    gpus = [] if hardware.device == "cpu" else devices.gpu_memory()
    device = "cuda" if gpus else "cpu"
    return device, gpus


def _torch_device(hardware: HardwareSettings) -> tuple[str, list[int]]:
    if hardware.device == "cpu":
        return "cpu", []
    import torch

    if hardware.device != "mps" and torch.cuda.is_available():
        return "cuda", [torch.cuda.get_device_properties(n).total_memory for n in range(torch.cuda.device_count())]
    device = "mps" if torch.backends.mps.is_available() else "cpu"
    return device, []
