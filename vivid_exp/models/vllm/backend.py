"""A local model on a vLLM server that we start and stop."""

import asyncio
import json
import math
import secrets
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vivid_exp.config.secrets import parts_to_hide
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.requests import Reply, Request
from vivid_exp.models.backend import Backend
from vivid_exp.models.faults import Fault
from vivid_exp.models.http.vllm_api import NEUTRAL_SAMPLING, VllmApi
from vivid_exp.models.limiter import Limiter
from vivid_exp.models.local import devices
from vivid_exp.models.local.checkpoints import adapted_layers, is_for_vision
from vivid_exp.models.local.local_model import LocalModel
from vivid_exp.models.local.prompts import ChatTemplate, choose_template
from vivid_exp.models.local.reuse import EarlierVllmFaults, got_needless_bos, weighed_other_tokens
from vivid_exp.models.local.tokenizer_files import TokenizerFiles
from vivid_exp.models.retries import Retries
from vivid_exp.models.store import request_seed

if TYPE_CHECKING:
    from vivid_exp.models.http.chat_client import ChatClient
    from vivid_exp.models.vllm.process import VllmProcess

_ADAPTER = "adapter"
_GUARD = "vivid_exp_adapter_guard"
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)  # --max-lora-rank accepts only these values.
_OUR_FLAGS = ("--host", "--port", "--api-key", "--hf-token", "--served-model-name", "--model")
_ADAPTER_FLAGS = ("--worker-extension-cls",)
_SAMPLING_FLAGS = ("--generation-config", "--override-generation-config")
# vLLM brings chat templates for these vision models, which have none of their own.
_TEMPLATED_BY_VLLM = ("blip-2", "deepseek_ocr", "deepseek_vl_v2", "minicpmv", "paligemma", "unlimited")


class VllmBackend(Backend):
    mode = "local"

    def __init__(self, model: LocalModel, log_folder: Path) -> None:
        reserved = _OUR_FLAGS + _ADAPTER_FLAGS if model.adapter else _OUR_FLAGS
        for flag in model.vllm_flags:
            if flag in reserved:
                raise ConfigError(f"vllm_args cannot hold {flag}: the runner sets that itself.")
        self.name = str(model.settings.name)
        self.identity = model.identity
        self.capabilities = model.capabilities
        self.description = model.description
        # vLLM does not start unless a hybrid model's cache holds a large state for every sequence that it may run.
        usual = (64 if model.checkpoint.is_hybrid else 256) * model.hardware.data_parallel
        self._concurrency = model.settings.concurrency or usual
        self.retries = Retries(f"{self.name} on vLLM", model.settings.max_attempts, Limiter(self._concurrency))
        self._model = model
        self._log_folder = log_folder
        # Requests must name the adapter, or the base model would answer.
        self._served_name = _ADAPTER if model.adapter else self.name
        self._process: VllmProcess | None = None
        self._client: ChatClient | None = None
        self._starting: asyncio.Task[VllmApi] | None = None
        self._template = ChatTemplate(None, "chat")
        self._tokenizer = TokenizerFiles(model.checkpoint)
        self._earlier_faults = EarlierVllmFaults(model, self._tokenizer)
        self._adapts_vision = False

    async def check(self) -> None:
        self._model.check_fits()
        self._template = self._choose_template()
        if adapter := self._model.adapter:
            layers = adapted_layers(adapter)
            self._adapts_vision = self._model.checkpoint.has_vision and any(map(is_for_vision, layers))

    def can_reuse(self, request: Request, reply: Reply) -> bool:
        tokenizer = self._tokenizer
        if weighed_other_tokens(request, reply, tokenizer):
            return False
        if reply.server:
            return True
        is_our_template = not (request.plain or self._leaves_template_to_vllm())
        if is_our_template and got_needless_bos(tokenizer.chat_template, tokenizer.bos, tokenizer.added_bos):
            return False
        return not self._earlier_faults.may_affect(request, reply)

    async def generate(self, request: Request) -> Reply:
        self._starting = self._starting or asyncio.create_task(self._start())
        api = await self._starting
        fields: dict[str, Any] = {"model": self._served_name}
        if self._model.device != "cpu":  # On a CPU, vLLM 0.32 crashes when it splits a seeded request's prompt.
            fields["seed"] = request_seed(request)
        if any(flag.startswith(_SAMPLING_FLAGS) for flag in self._model.vllm_flags):
            fields |= dict.fromkeys(NEUTRAL_SAMPLING)  # The user has chosen the server's defaults, and null takes them.
        try:
            reply = await api.generate(request, **fields)
        except Fault:
            if self._process:
                self._process.raise_if_ended()
            raise
        return replace(reply, model=self.name, prompt_format="plain" if request.plain else self._template.format)

    async def _start(self) -> VllmApi:
        from vivid_exp.models.http.chat_client import ChatClient
        from vivid_exp.models.vllm.process import VllmProcess

        model = self._model
        role = model.key.split(".")[0]
        # The guard gets a folder to itself, because this package's other modules could hide some of vLLM's.
        with tempfile.TemporaryDirectory() as modules:
            shutil.copyfile(Path(__file__).with_name("adapter_guard.py"), Path(modules, f"{_GUARD}.py"))
            log_path = self._log_folder / f"vllm_{role}.log"
            hidden = parts_to_hide([model.vllm_args, model.hardware.vllm_command])
            process = VllmProcess(self._command(role), log_path, modules if model.adapter else None, hidden)
            self._process = process
            await process.wait_until_ready(model.hardware.startup_timeout_s)
        timeout_s = model.settings.timeout_s or 3600
        self._client = ChatClient(
            process.endpoint, model.settings, model.key, self.retries, timeout_s, process.raise_if_ended
        )
        tokenizer = self._tokenizer
        special_tokens = None if tokenizer.settings is None else tokenizer.special_tokens
        return VllmApi(self._client, model.settings, tokenizer.bos or tokenizer.eos, special_tokens)

    def _command(self, role: str) -> list[str]:
        model = self._model
        hardware = self._model.hardware
        command = devices.find_vllm(hardware.vllm_command) or []
        command += [model.checkpoint.source] if "serve" in command else ["--model", model.checkpoint.source]
        processor_kwargs = model.settings.processor_kwargs
        options = {
            "--served-model-name": self.name,
            "--revision": model.checkpoint.commit,
            "--tokenizer-revision": model.checkpoint.commit,
            "--generation-config": "vllm",  # Without this, the model's generation_config.json would set the sampling.
            "--dtype": model.dtype,
            "--tensor-parallel-size": model.tensor_parallel,
            "--data-parallel-size": hardware.data_parallel,
            "--gpu-memory-utilization": hardware.gpu_memory,
            "--max-model-len": model.max_model_len,
            "--max-num-seqs": math.ceil(self._concurrency / hardware.data_parallel),
            "--mm-processor-kwargs": json.dumps(processor_kwargs) if processor_kwargs else None,
            # Without seeded requests, every start would replay the same samples for new repeats.
            "--seed": secrets.randbits(31) if model.device == "cpu" else None,
        }
        if self._template.replacement:
            path = self._log_folder / f"vllm_{role}_template.jinja"
            path.write_text(self._template.replacement, encoding="utf-8")
            options["--chat-template"] = str(path)
        if self._template.format == "plain":  # In this format, vLLM writes each image's placeholder into the text.
            options["--chat-template-content-format"] = "string"
        if adapter := model.adapter:
            rank = max([adapter.config.get("r", 16), *(adapter.config.get("rank_pattern") or {}).values()])
            options["--lora-modules"] = f"{_ADAPTER}={adapter.folder}"
            options["--max-lora-rank"] = next((size for size in _LORA_RANKS if size >= rank), rank)
            options["--worker-extension-cls"] = f"{_GUARD}.AdapterGuard"
            command.append("--enable-lora")
            if self._adapts_vision:
                command.append("--enable-tower-connector-lora")
        if model.settings.trust_remote_code:
            command.append("--trust-remote-code")
        if "--max-num-seqs" in model.vllm_flags:
            del options["--max-num-seqs"]
        for flag, value in options.items():
            if value is not None:
                command += [flag, str(value)]
        return command + model.vllm_args

    def _choose_template(self) -> ChatTemplate:
        if self._leaves_template_to_vllm():
            return ChatTemplate(None, "chat")
        return choose_template(self._tokenizer.chat_template, self._tokenizer.added_bos)

    def _leaves_template_to_vllm(self) -> bool:
        if self._tokenizer.settings is None:
            return True  # vLLM knows the format of such a tokenizer.
        model_type = str(self._model.checkpoint.config.get("model_type"))
        templated = not self._tokenizer.chat_template and model_type.startswith(_TEMPLATED_BY_VLLM)
        return templated or "--chat-template" in self._model.vllm_flags

    async def close(self) -> None:
        if self._client:
            await self._client.connection.close()
        if self._process:
            await self._process.stop()
        self._process = self._client = self._starting = None
