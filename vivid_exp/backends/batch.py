"""A hosted model through OpenAI's Batch API.

A batch is noted in the store's folder before it is created, and forgotten only once its replies are stored. So a run
that is killed at any moment collects what it has submitted, and submits nothing twice.
"""

import asyncio
import json
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from vivid_exp.backends import batch_files
from vivid_exp.backends.faults import Fault, classify
from vivid_exp.backends.hosted import HostedBackend
from vivid_exp.errors import RequestFailed, RunStopped
from vivid_exp.files import to_json, write_atomically
from vivid_exp.settings import ModelSettings
from vivid_exp.store import Store, request_key
from vivid_exp.text import digest
from vivid_exp.types import Reply, Request

log = logging.getLogger(__name__)
MOST_REQUESTS, MOST_BYTES = 50_000, 190_000_000
FIRST_POLL_S, _LONGEST_POLL_S = 1.0, 60.0
_GATHER_S = 0.2
_ENDED = ("completed", "failed", "expired", "cancelled")
_ROUTE = "/v1/chat/completions"


class BatchBackend(HostedBackend):
    """Its identity is the live model's, so each finds the other's replies."""

    batched = True
    concurrency = 1_000_000  # all at once, or each batch would wait for the last
    store: Store  # set before the first request

    def __init__(self, model: ModelSettings, key: str) -> None:
        super().__init__(model, key)
        self.capabilities -= {"likelihoods", "completions"}
        self._waiting: dict[str, tuple[Request, asyncio.Future[Reply]]] = {}
        self._worker: asyncio.Task[None] | None = None

    async def generate(self, request: Request) -> Reply:
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting[request_key(request)] = request, future
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await future

    async def _work(self) -> None:
        try:
            while self._waiting:
                seen = None
                while seen != len(self._waiting):  # until no more are arriving
                    seen = len(self._waiting)
                    await asyncio.sleep(_GATHER_S)
                earlier = {path: json.loads(path.read_bytes()) for path in sorted(self._folder.glob("*.json"))}
                # A batch with none of our requests is another run's, and may take a day.
                notes = {path: note for path, note in earlier.items() if self._waiting.keys() & set(note["keys"])}
                submitted = {key for note in notes.values() for key in note["keys"]}
                fresh = await self._submit([key for key in self._waiting if key not in submitted])
                for path, note in (notes | fresh).items():
                    await self._collect(path, note, ask_again=path not in fresh)
        except Exception as error:
            stop = error if isinstance(error, RunStopped) else RunStopped(f"The batch could not be handled: {error}")
            for key in list(self._waiting):
                self._settle(key, stop)

    @property
    def _folder(self) -> Path:
        return self.store.folder / "batches"

    async def _submit(self, keys: list[str]) -> dict[Path, dict[str, Any]]:
        parts: list[dict[str, bytes]] = []
        size = 0
        for key in keys:
            body = self._client.body_of(self._waiting[key][0])
            line = json.dumps({"custom_id": key, "method": "POST", "url": _ROUTE, "body": body}).encode() + b"\n"
            if not parts or len(parts[-1]) >= MOST_REQUESTS or size + len(line) > MOST_BYTES:
                parts, size = [*parts, {}], 0
            parts[-1][key], size = line, size + len(line)
        notes = {}
        for lines in parts:
            uploaded = await self._client.call(batch_files.upload, self._client.transport, b"".join(lines.values()))
            note, path = (
                {"input_file_id": uploaded, "keys": list(lines)},
                self._folder / f"{digest(uploaded)[:16]}.json",
            )
            write_atomically(path, to_json(note))
            await self._create(path, note, may_exist=False)
            notes[path] = note
        return notes

    async def _create(self, path: Path, note: dict[str, Any], may_exist: bool) -> None:
        async def attempt() -> dict[str, Any]:
            nonlocal may_exist
            found = await self._find(note["input_file_id"]) if may_exist else None
            may_exist = True  # a reply that is lost may have been a success
            order = {"input_file_id": note["input_file_id"], "endpoint": _ROUTE, "completion_window": "24h"}
            return found or await self._client.transport.send("/batches", order)

        try:
            note["id"] = (await self._client.call(attempt))["id"]
        except RequestFailed:
            with suppress(Fault):
                if not await self._find(note["input_file_id"]):  # refused for good, so a rerun must start afresh
                    path.unlink()
            raise
        write_atomically(path, to_json(note))
        log.info(
            "Batch %s has %d requests. It goes on if you stop; the same command collects it.",
            note["id"],
            len(note["keys"]),
        )

    async def _find(self, input_file_id: str) -> dict[str, Any] | None:
        after = ""
        while True:
            page = await self._client.transport.send(f"/batches?limit=100{after}")
            found = next((batch for batch in page["data"] if batch["input_file_id"] == input_file_id), None)
            if found or not page.get("has_more"):
                return found
            after = f"&after={page['data'][-1]['id']}"

    async def _collect(self, path: Path, note: dict[str, Any], ask_again: bool) -> None:
        """With `ask_again`, what an earlier run's batch failed at is left waiting, for a new batch."""
        client, wait_s = self._client, FIRST_POLL_S
        if "id" not in note:
            await self._create(path, note, may_exist=True)
        try:
            while (batch := await client.call(client.transport.send, f"/batches/{note['id']}"))["status"] not in _ENDED:
                await asyncio.sleep(wait_s)
                wait_s = min(1.5 * wait_s, _LONGEST_POLL_S)
            files = filter(None, (batch.get("output_file_id"), batch.get("error_file_id")))
            lines = [
                line
                for file in files
                for line in (await client.call(batch_files.download, client.transport, file)).splitlines()
            ]
        except (RunStopped, RequestFailed) as error:
            raise RunStopped(f"Cannot collect batch {note['id']}. {error}\nTo give it up, delete {path}.") from None
        results = {result["custom_id"]: result for result in map(json.loads, filter(bytes.strip, lines))}
        reasons = [str(error.get("message")) for error in (batch.get("errors") or {}).get("data") or ()]
        unanswered = (
            f"Batch {note['id']} ended as {batch['status']} without this reply. {' '.join(reasons[:3])}".strip()
        )
        outcomes = {key: self._outcome(key, results.get(key), unanswered) for key in note["keys"]}
        for key, outcome in outcomes.items():
            if isinstance(outcome, Reply):  # also one that this run does not need: it is paid for
                self.store.put(key, outcome)
        path.unlink(missing_ok=True)
        for key, outcome in sorted(outcomes.items(), key=lambda pair: not isinstance(pair[1], Reply)):
            if isinstance(outcome, Reply) or not ask_again:
                self._settle(key, outcome)

    def _outcome(self, key: str, result: dict[str, Any] | None, unanswered: str) -> Reply | Exception:
        if not (response := (result or {}).get("response")):
            return RequestFailed(unanswered)
        request = self._waiting[key][0] if key in self._waiting else Request()
        try:
            if response["status_code"] != 200:
                raise classify(
                    response["status_code"], {}, json.dumps(response.get("body")), ("temperature", "logprobs")
                )
            reply = self._client.read(response["body"], request)
        except Fault as fault:
            return self._client.explain(fault)
        except Exception as error:
            return error
        return replace(reply, batched=True, starts_in_reasoning=self._model.starts_in_reasoning)

    def _settle(self, key: str, outcome: Reply | Exception) -> None:
        if key in self._waiting and not (future := self._waiting.pop(key)[1]).done():
            future.set_result(outcome) if isinstance(outcome, Reply) else future.set_exception(outcome)

    async def close(self) -> None:
        if self._worker:
            self._worker.cancel()
            await asyncio.gather(self._worker, return_exceptions=True)
        self._waiting.clear()
        await super().close()
