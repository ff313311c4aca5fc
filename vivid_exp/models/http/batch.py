"""A hosted model through OpenAI's Batch API.

A batch is noted in the store's folder before it is created, and forgotten only once its replies are stored. So a run
that is killed at any moment collects what it has submitted, and submits nothing twice.
"""

import asyncio
import json
import logging
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.errors import RequestFailed, RunStopped
from vivid_exp.core.files import to_json, write_atomically
from vivid_exp.core.requests import Reply, Request
from vivid_exp.core.text import digest
from vivid_exp.models.backend import NOT_IN_BATCHES, Backend
from vivid_exp.models.costs import likely_input_tokens
from vivid_exp.models.faults import Fault, classify, error_inside
from vivid_exp.models.http.chat_api import Json, optional_parameters
from vivid_exp.models.http.hosted import HostedBackend
from vivid_exp.models.limiter import Limiter
from vivid_exp.models.retries import Retries
from vivid_exp.models.store import Store, request_key

log = logging.getLogger(__name__)
MOST_REQUESTS = 50_000
MOST_BYTES = 190_000_000
FIRST_POLL_S = 1.0
_LONGEST_POLL_S = 60.0
LONGEST_FULL_QUEUE_S = 3600.0
_GATHER_S = 0.2
_ENDED = ("completed", "failed", "expired", "cancelled")
_ROUTE = "/v1/chat/completions"


@dataclass
class _Batch:
    path: Path
    note: Json  # The file at `path` holds this: `input_file_id`, the requests' `keys`, `route`, and later `id`.
    bodies: dict[str, Json] = field(default_factory=dict)  # This is empty for a batch of an earlier run.


class BatchBackend(HostedBackend):
    """This backend has the live model's identity, so they share stored replies. A sweep's runs share one."""

    mode = "batch"

    def __init__(
        self, model: ModelSettings, key: str, find_store: Callable[[Backend], Store], submits: bool = True
    ) -> None:
        """`find_store` gives the store for a backend's identity and address.

        A backend that `submits` nothing only collects what earlier commands have submitted.
        """
        super().__init__(model, key)
        self._store = find_store(self)
        self._submits = submits
        self.capabilities -= NOT_IN_BATCHES
        # Nothing limits the requests, because those that were held back would miss the batch.
        self.retries = Retries(self.name, 1, Limiter(math.inf))
        self._waiting: dict[str, tuple[Request, asyncio.Future[Reply]]] = {}
        self._collected: dict[str, Reply] = {}
        self._open: list[_Batch] = []
        self._token_limit = math.inf  # The service's queue takes this many of our estimated tokens.
        self._full_since: float | None = None
        self._worker: asyncio.Task[None] | None = None

    def expect(self, items: int) -> None:
        """A batch's few calls do not depend on the number of items."""

    async def generate(self, request: Request) -> Reply:
        key = request_key(request)
        if key in self._collected:  # Another run of the sweep has collected this reply.
            return self._collected[key]
        if key not in self._waiting:
            self._waiting[key] = request, asyncio.get_running_loop().create_future()
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await asyncio.shield(self._waiting[key][1])

    async def collect(self, request: Request) -> Reply | None:
        """The reply from a batch that an earlier command submitted, or None if no such batch gives it."""
        if request_key(request) in self._submitted_earlier:
            with suppress(RequestFailed):
                return await self.generate(request)
        return None

    @cached_property
    def _submitted_earlier(self) -> set[str]:
        return {key for batch in self._noted_batches() for key in batch.note["keys"]}

    def _noted_batches(self) -> Iterator[_Batch]:
        for path in sorted({*self._store.folder.glob("batches/*.json")} - {batch.path for batch in self._open}):
            try:
                note = json.loads(path.read_bytes())
            except FileNotFoundError:  # Another process has just collected this batch.
                continue
            except (OSError, ValueError) as error:
                raise RunStopped(f"Cannot read {path}: {error}. To give that batch up, delete the file.") from error
            if note.get("route", self._store.headers_route) in self._store.routes:
                yield _Batch(path, note)

    async def _work(self) -> None:
        wait_s = FIRST_POLL_S
        try:
            while self._waiting:
                seen = None
                while seen != len(self._waiting):  # Submit only once no more requests are arriving.
                    seen = len(self._waiting)
                    await asyncio.sleep(_GATHER_S)
                await self._adopt_earlier_batches()
                await self._submit_what_fits()
                ended = [await self._collect_if_ended(batch) for batch in list(self._open)]
                if any(ended):
                    wait_s = FIRST_POLL_S
                elif self._waiting:
                    await asyncio.sleep(wait_s)
                    wait_s = min(1.5 * wait_s, _LONGEST_POLL_S)
        except Exception as error:
            stop = error if isinstance(error, RunStopped) else RunStopped(f"The batch could not be handled: {error}")
            for key in list(self._waiting):
                self._settle(key, stop)

    async def _adopt_earlier_batches(self) -> None:
        for batch in self._noted_batches():
            # A batch with none of our requests is another run's, and may take a day.
            if self._waiting.keys() & set(batch.note["keys"]):
                self._open.append(batch)
                if "id" not in batch.note:
                    await self._create(batch, may_exist=True)
                log.info("Batch %s was submitted earlier, and is collected once it ends.", batch.note["id"])

    async def _submit_what_fits(self) -> None:
        submitted = {key for batch in self._open for key in batch.note["keys"]}
        if not self._submits:
            for key in self._waiting.keys() - submitted:
                self._settle(key, RequestFailed("No batch has this request."))
            return
        for bodies in self._next_batches(submitted):
            content = b"".join(_line(key, body) for key, body in bodies.items())
            file_id = await self._client.with_retries(self._client.connection.upload, content)
            note = {"input_file_id": file_id, "keys": list(bodies), "route": self._store.route}
            batch = _Batch(self._store.folder / "batches" / f"{digest(file_id)[:16]}.json", note, bodies)
            write_atomically(batch.path, to_json(note))
            await self._create(batch, may_exist=False)
            self._open.append(batch)

    def _next_batches(self, submitted: set[str]) -> list[dict[str, Json]]:
        """The bodies of the waiting requests that the service's queue has room for, split into batches."""
        batches: list[dict[str, Json]] = []
        enqueued = self._tokens_in(submitted)
        size = 0  # This counts the bytes of the last batch.
        for key, (request, _) in self._waiting.items():
            if key in submitted:
                continue
            enqueued += likely_input_tokens(request)
            if enqueued > self._token_limit and (batches or submitted):
                break
            body = self._client.body_of(request)
            length = len(_line(key, body))
            if not batches or len(batches[-1]) >= MOST_REQUESTS or size + length > MOST_BYTES:
                batches.append({})
                size = 0
            batches[-1][key] = body
            size += length
        return batches

    def _tokens_in(self, keys: set[str]) -> int:
        return sum(likely_input_tokens(self._waiting[key][0]) for key in keys if key in self._waiting)

    async def _create(self, batch: _Batch, may_exist: bool) -> None:
        file_id = batch.note["input_file_id"]

        async def attempt() -> Json:
            nonlocal may_exist
            found = await self._find(file_id) if may_exist else None
            may_exist = True  # A reply that is lost may have been a success.
            order = {"input_file_id": file_id, "endpoint": _ROUTE, "completion_window": "24h"}
            return found or await self._client.connection.send("/batches", order)

        try:
            batch.note["id"] = (await self._client.with_retries(attempt))["id"]
        except RequestFailed:
            with suppress(Fault):
                if not await self._find(file_id):  # The batch was refused for good, so a rerun must start afresh.
                    batch.path.unlink()
            raise
        write_atomically(batch.path, to_json(batch.note))
        message = "Batch %s has %d requests. It goes on if you stop; the same command collects it."
        log.info(message, batch.note["id"], len(batch.note["keys"]))

    async def _find(self, input_file_id: str) -> Json | None:
        after = ""
        while True:
            page = await self._client.connection.send(f"/batches?limit=100{after}")
            found = next((batch for batch in page["data"] if batch["input_file_id"] == input_file_id), None)
            if found or not page.get("has_more"):
                return found
            after = f"&after={page['data'][-1]['id']}"

    async def _collect_if_ended(self, batch: _Batch) -> bool:
        """Store the replies of a batch that has ended. Return whether to submit or poll again at once."""
        client = self._client
        name = batch.note["id"]
        try:
            state = await client.with_retries(client.connection.send, f"/batches/{name}")
            if state["status"] not in _ENDED:
                return False
            files = filter(None, (state.get("output_file_id"), state.get("error_file_id")))
            contents = [await client.with_retries(client.connection.download, file) for file in files]
        except (RunStopped, RequestFailed) as error:
            raise RunStopped(f"Cannot collect batch {name}. {error}\nTo give it up, delete {batch.path}.") from None
        errors = (state.get("errors") or {}).get("data") or ()
        reasons = " ".join(str(error.get("message")) for error in errors[:3])
        if any(error.get("code") == "token_limit_exceeded" for error in errors):
            return self._make_room(batch, reasons)
        self._full_since = None
        lines = filter(bytes.strip, b"\n".join(contents).splitlines())
        responses = {result["custom_id"]: result.get("response") for result in map(json.loads, lines)}
        unanswered = RequestFailed(f"Batch {name} ended as {state['status']} without this reply. {reasons}".strip())
        outcomes = {
            key: self._outcome(key, responses[key], batch) if responses.get(key) else unanswered
            for key in batch.note["keys"]
        }
        for key, outcome in outcomes.items():
            if isinstance(outcome, Reply):  # A reply that this run does not need is kept too, because it is paid for.
                self._store.put(key, outcome)
                self._collected[key] = outcome
                self._settle(key, outcome)
        self._forget(batch)
        for key, outcome in outcomes.items():
            if isinstance(outcome, Exception) and batch.bodies:  # What an earlier run's batch lost is asked again.
                self._settle(key, outcome)
        return True

    def _make_room(self, batch: _Batch, reason: str) -> bool:
        """A batch that overfills the model's queue fails whole and costs nothing. Its requests go on waiting."""
        enqueued = self._tokens_in({key for open_batch in self._open for key in open_batch.note["keys"]})
        self._forget(batch)
        stated = re.search(r"Limit: (\d[\d,]*)", reason)
        # Our token counts are estimates, and other jobs share the queue, so the stated limit may not be enough.
        fitting = self._token_limit
        if stated:
            fitting = min(0.8 * int(stated[1].replace(",", "")), fitting)
        self._token_limit = fitting if fitting < enqueued else enqueued / 2
        log.info("The service's queue has no room for batch %s, so less is sent at a time.", batch.note["id"])
        if self._open or len(batch.note["keys"]) > 1:
            return True
        self._full_since = self._full_since or time.monotonic()
        if time.monotonic() - self._full_since > LONGEST_FULL_QUEUE_S:
            raise RunStopped(f"{self._client.who} has no room for a batch. {reason}\nTry again later.")
        # Other jobs fill the queue, so this refusal says nothing about the room once they have ended.
        self._token_limit = math.inf
        return False

    def _forget(self, batch: _Batch) -> None:
        self._open.remove(batch)
        batch.path.unlink(missing_ok=True)

    def _outcome(self, key: str, response: Json, batch: _Batch) -> Reply | Exception | None:
        """Return the reply or error, or None if the request is to go into the next batch in a corrected form."""
        request = self._waiting[key][0] if key in self._waiting else Request()
        body = response.get("body")
        redact = self._client.connection.redact
        parameters = optional_parameters(batch.bodies.get(key, {}))
        try:
            if response["status_code"] != 200:
                raise classify(response["status_code"], {}, redact(json.dumps(body)), parameters)
            if fault := error_inside(body, {}, parameters, redact):
                raise fault
            reply = self._client.read(response["body"], request)
        except Fault as fault:
            adapted = self._client.adapts_to(fault, request, batch.bodies.get(key, {}))
            return None if adapted else self._client.explain(fault, request)
        except Exception as error:
            return error
        return replace(reply, batched=True, starts_in_reasoning=self._model.starts_in_reasoning)

    def _settle(self, key: str, outcome: Reply | Exception) -> None:
        if key in self._waiting:
            future = self._waiting.pop(key)[1]
            if isinstance(outcome, Reply):
                future.set_result(outcome)
            else:
                future.set_exception(outcome)

    async def close(self) -> None:
        if self._worker:
            self._worker.cancel()
            await asyncio.gather(self._worker, return_exceptions=True)
        self._waiting.clear()
        self._open.clear()
        await super().close()


def _line(key: str, body: Json) -> bytes:
    return json.dumps({"custom_id": key, "method": "POST", "url": _ROUTE, "body": body}).encode() + b"\n"
