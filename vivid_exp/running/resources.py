"""What the runs of one process share: loaded models, the replies read from the store, and the budget."""

import logging
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path

from vivid_exp.config.settings import ModelSettings, Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import cache_folder
from vivid_exp.core.requests import FREE, Request
from vivid_exp.core.text import digest
from vivid_exp.models.backend import Backend
from vivid_exp.models.backends import make_backend
from vivid_exp.models.budget import Budget
from vivid_exp.models.http.batch import BatchBackend
from vivid_exp.models.model import Model, Models
from vivid_exp.models.snapshots import Snapshots
from vivid_exp.models.store import Store, store_folder
from vivid_exp.models.versions import Identifier
from vivid_exp.running.preload import preload
from vivid_exp.tasks.task import Task

log = logging.getLogger(__name__)


class Resources:
    def __init__(self) -> None:
        self._resolved: dict[str, Backend] = {}  # These are the shared backends, by the settings that asked for one.
        self._shared: dict[str, Backend] = {}  # These are the same backends, each listed once.
        self._stores: dict[str, tuple[Store, Identifier | None]] = {}
        self._budget: Budget | None = None

    @cached_property
    def _temporary_store(self) -> Path:
        folder = tempfile.mkdtemp(prefix="vivid-exp-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def connect(self, task: Task, log_folder: Path) -> Models:
        """A model for each role that the task and its scorer ask. Nothing is loaded or sent yet."""
        settings = task.settings
        if settings.judge.model.chosen and not task.judge:
            log.info("%s needs no judge, so none is asked.", task.name)
        if settings.model.chosen and not settings.asks_model:
            log.warning("The answers are given already, so %s is not asked.", settings.model.name)
        samplings = task.samplings()
        backends = {role: self._backend(role, settings, log_folder) for role in samplings}
        is_all_remote = all(settings.of_role(role)[1].hosted for role in backends)
        on_reply = partial(preload, settings.tracking.uri) if is_all_remote else lambda: None

        def build(role: str, check_first: Sequence[Model] = ()) -> Model:
            return self._model(role, backends[role], samplings[role], settings, check_first, on_reply)

        models = {role: build(role) for role in samplings if role != "model"}
        if "model" in samplings:
            models = {"model": build("model", list(models.values())), **models}
        task.check(models)
        return models

    async def close(self) -> None:
        for backend in self._shared.values():
            await backend.close()

    def _model(
        self,
        role: str,
        backend: Backend,
        sampling: Request,
        settings: Settings,
        check_first: Sequence[Model],
        on_reply: Callable[[], None],
    ) -> Model:
        key, chosen = settings.of_role(role)
        store, identifier = self._store(backend, chosen, settings)
        if other := store.same_name_elsewhere():
            log.warning(
                "The store has replies from %s at %s, and none from this address. If both serve one model, stop now "
                "and add %s.same_as=%s, so that they are not paid for again.",
                backend.name,
                other,
                key,
                other,
            )
        earlier_batches = None
        if chosen.hosted and not chosen.batch and any(store.folder.glob("batches/*.json")):
            earlier_batches = BatchBackend(chosen, key, lambda _: store, submits=False)
        return Model(
            backend,
            sampling,
            store,
            budget=self._budget_for(backend, key, settings),
            batches=earlier_batches,
            identifier=identifier,
            snapshots=Snapshots(backend.name, key) if chosen.hosted and not chosen.router else None,
            check_first=check_first,
            on_reply=on_reply,
        )

    def _budget_for(self, backend: Backend, key: str, settings: Settings) -> Budget | None:
        if settings.budget_usd is None:
            return None
        self._budget = self._budget or Budget(settings.budget_usd)
        if self._budget.limit != settings.budget_usd:
            raise ConfigError("budget_usd is for the whole sweep, so it takes one value.")
        if not backend.price:
            raise ConfigError(
                f"budget_usd cannot be kept, because the price of {backend.name} is unknown. Give it, in dollars "
                f"for a million tokens: {key}.price_in=X {key}.price_out=Y"
            )
        return None if backend.price == FREE else self._budget

    def _backend(self, role: str, settings: Settings, log_folder: Path) -> Backend:
        """Runs and roles share a local model, to load it once, and a batched one, to submit each request once."""
        key, model = settings.of_role(role)
        hardware = asdict(settings.hardware)
        settings_hash = digest([asdict(model), hardware, settings.store_dir])
        if settings_hash in self._resolved:
            return self._resolved[settings_hash]

        backend: Backend
        if model.batch:
            backend = BatchBackend(model, key, lambda batched: self._store(batched, model, settings)[0])
        else:
            backend = make_backend(model, key, settings.hardware, cache_folder(settings.cache_dir), log_folder)
        if backend.mode == "live":
            return backend

        # Settings that differ may still mean one backend, as when only the temperature differs.
        place: list[object]
        if backend.mode == "local":
            place = [hardware, model.max_model_len, model.tensor_parallel]
        else:
            place = [settings.store_dir, model.base_url]
        shared = self._shared.setdefault(digest([backend.name, backend.identity, place]), backend)
        self._resolved[settings_hash] = shared
        return shared

    def _store(self, backend: Backend, chosen: ModelSettings, settings: Settings) -> tuple[Store, Identifier | None]:
        """A store is shared, so that a later run finds the replies of an earlier one."""
        root = Path(settings.store_dir).expanduser() if backend.outlives_command else self._temporary_store
        address = backend.address
        key = digest([str(root.resolve()), backend.identity, asdict(address) if address else None])
        if key not in self._stores:
            # Earlier releases named the folder by the API keys in `extra_body` too.
            earlier_identity = backend.identity | {"extra_body": chosen.extra_body}
            identity = earlier_identity if store_folder(root, earlier_identity).is_dir() else backend.identity
            store = Store(root, identity, may_write=not settings.dry_run)
            identifier = Identifier(store, address) if address else None
            self._stores[key] = store, identifier
        return self._stores[key]


def describe_engines(models: Models) -> None:
    for description in filter(None, dict.fromkeys(model.backend.description for model in models.values())):
        log.info("%s", description)
