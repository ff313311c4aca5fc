"""A local model inside this process. A worker thread gathers waiting requests into batches."""

import asyncio
import gc
import queue
import threading
import time
import traceback
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

from vivid_exp.core.errors import RunStopped
from vivid_exp.core.requests import Reply, Request, without_system_role
from vivid_exp.models.backend import Backend
from vivid_exp.models.limiter import Limiter
from vivid_exp.models.local.local_model import LocalModel
from vivid_exp.models.local.reuse import got_needless_bos, weighed_other_tokens
from vivid_exp.models.local.tokenizer_files import TokenizerFiles
from vivid_exp.models.retries import Retries

if TYPE_CHECKING:
    from vivid_exp.models.transformers.engine import TransformersEngine

_Job = tuple[Request, Future[Reply]]
_GATHER_S = 0.05
_STOP_WAIT_S = 1.0
_USUAL_ROWS = 16
_MOST_ROWS = 64
_UNSHARED_TOKENS = 16_000  # A batch that exceeds the usual size may hold this many tokens outside its shared prefix.


class _Closed(Exception):
    pass


class EmbeddedBackend(Backend):
    mode = "local"

    def __init__(self, model: LocalModel) -> None:
        self.name = str(model.settings.name)
        self.identity = model.identity
        self.capabilities = model.capabilities
        self.description = model.description
        # Many more requests are admitted than fit a batch, so that similar prompts can be batched together.
        concurrency = model.settings.concurrency or 32 * (model.hardware.batch_size or _USUAL_ROWS)
        self.retries = Retries(self.name, 1, Limiter(concurrency))
        self._model = model
        self._worker: _Worker | None = None
        self._abandoned = False  # A request has been cancelled, so the run was stopped.
        self._tokenizer = TokenizerFiles(model.checkpoint)

    async def check(self) -> None:
        self._model.check_fits()

    def can_reuse(self, request: Request, reply: Reply) -> bool:
        if weighed_other_tokens(request, reply, self._tokenizer):
            return False
        if reply.server or request.plain:
            return True
        for_images = self._tokenizer.processor_template if "images" in request.needs() else None
        template = for_images or self._tokenizer.chat_template
        return not got_needless_bos(template, *self._bos_and_added_bos)

    @cached_property
    def _bos_and_added_bos(self) -> tuple[str | None, str | None]:
        files = self._tokenizer
        checkpoint = self._model.checkpoint
        if not files.settings or "bos_token" in files.settings:
            return files.bos, files.added_bos
        # The tokenizer's class may have a BOS token that the files do not name. This import takes seconds.
        from transformers import AutoTokenizer

        from vivid_exp.models.transformers.encoding import added_bos_of

        trusted = self._model.settings.trust_remote_code
        tokenizer = AutoTokenizer.from_pretrained(
            checkpoint.source, revision=checkpoint.commit, trust_remote_code=trusted
        )
        return tokenizer.bos_token, added_bos_of(tokenizer)

    async def generate(self, request: Request) -> Reply:
        if self._worker is None:
            self._worker = _Worker(self._model)
            self._worker.start()
        future: Future[Reply] = Future()
        self._worker.inbox.put((request, future))
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            self._abandoned = True
            raise

    async def close(self) -> None:
        if worker := self._worker:
            self._worker = None
            worker.closing.set()
            # The next model needs this one's memory. But a stopped run must not wait for a download.
            deadline = time.monotonic() + _STOP_WAIT_S
            while worker.is_alive() and (not self._abandoned or time.monotonic() < deadline):
                await asyncio.sleep(0.01)


class _Worker(threading.Thread):
    def __init__(self, model: LocalModel) -> None:
        super().__init__(name="transformers engine", daemon=True)
        self.inbox: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self.closing = threading.Event()
        self._model = model
        self._batch_size = model.hardware.batch_size or _USUAL_ROWS
        self._ran_out_of_memory = False
        self._waiting: list[_Job] = []

    def run(self) -> None:
        try:
            from vivid_exp.models.transformers.engine import TransformersEngine, release_memory

            with suppress(_Closed):
                self._serve(TransformersEngine(self._model))
            gc.collect()
            release_memory()
        except Exception as error:
            cause = traceback.format_exception_only(error)[-1].strip()[:600]
            stop = RunStopped(f"The transformers engine failed on {self._model.settings.name}. {cause}")
            stop.__cause__ = error
            with suppress(_Closed):
                while True:  # Every request fails until the worker is closed, so that none waits for ever.
                    self._gather()
                    while self._waiting:
                        _, future = self._waiting.pop()
                        _settle(future, error if isinstance(error, RunStopped) else stop)

    def _serve(self, engine: "TransformersEngine") -> None:
        while True:
            self._gather()
            self._waiting.sort(key=lambda job: _batching_order(job[0], engine.shares_starts))
            self._generate(engine, self._next_batch(engine.shares_starts))

    def _next_batch(self, shares_starts: bool) -> list[_Job]:
        """The options of one question count as one row where their context is computed once."""
        first, _ = self._waiting[0]
        may_grow = shares_starts and not self._ran_out_of_memory
        size = self._batch_size
        if may_grow and not self._model.hardware.batch_size and "images" not in first.needs():
            size = _rows_that_fit([request for request, _ in self._waiting[:_MOST_ROWS]])
        rows: set[object] = set()
        batch: list[_Job] = []
        for request, future in self._waiting:
            shares_row = may_grow and request.continuation is not None and request.messages[0].text
            rows.add(request.messages if shares_row else future)
            if _kind(request) != _kind(first) or len(rows) > size:
                break
            batch.append((request, future))
        return batch

    def _generate(self, engine: "TransformersEngine", batch: list[_Job]) -> None:
        merged = [request.has_system and not engine.encoder.has_system_role for request, _ in batch]
        requests = [
            replace(request, messages=without_system_role(request.messages)) if merges else request
            for (request, _), merges in zip(batch, merged, strict=True)
        ]

        def deliver(row: int, outcome: Reply | Exception) -> None:
            _, future = batch[row]
            if isinstance(outcome, Reply):
                outcome = replace(outcome, system_merged=merged[row])
            _settle(future, outcome)

        try:
            engine.generate(requests, deliver, before_step=self._raise_if_closing)
        except MemoryError:
            if len(batch) == 1:
                raise RunStopped(
                    f"{self._model.settings.name} ran out of memory on a single request. "
                    "Use a smaller model or more GPUs."
                ) from None
            # The unfinished rows are still waiting.
            self._batch_size = min(len(batch) // 2, self._batch_size)
            self._ran_out_of_memory = True

    def _gather(self) -> None:
        """Wait until there is work and no more is arriving."""
        self._waiting = [job for job in self._waiting if not job[1].done()]
        while True:
            self._raise_if_closing()
            try:
                self._waiting.append(self.inbox.get(timeout=_GATHER_S))
            except queue.Empty:
                if self._waiting:
                    return

    def _raise_if_closing(self) -> None:
        if self.closing.is_set():
            raise _Closed


def _kind(request: Request) -> tuple[bool, int]:
    """A key that all requests in a batch must share: whether they generate, and their number of images."""
    return request.continuation is None, sum(len(message.images) for message in request.messages)


def _rows_that_fit(requests: list[Request]) -> int:
    """A step costs less for each row in a larger batch, and short rows take little memory."""
    texts = [request.text.encode(errors="replace") for request in requests]
    shared = sum(1 for _ in takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False)))
    if not all(request.max_tokens for request in requests):
        return _USUAL_ROWS
    longest = (max(map(len, texts)) - shared) // 2 + max(request.max_tokens or 0 for request in requests)
    return max(_USUAL_ROWS, min(_MOST_ROWS, _UNSHARED_TOKENS // longest))


def _batching_order(request: Request, shares_starts: bool) -> tuple[tuple[bool, int], int, int, str]:
    """A sort key that groups by length to save padding, or by prefix where prefixes are shared and nothing pads."""
    return _kind(request), request.max_tokens or 0, 0 if shares_starts else len(request.text), request.text


def _settle(future: Future[Reply], outcome: Reply | Exception) -> None:
    with suppress(InvalidStateError):  # The caller may have been cancelled.
        if isinstance(outcome, Reply):
            future.set_result(outcome)
        else:
            future.set_exception(outcome)
