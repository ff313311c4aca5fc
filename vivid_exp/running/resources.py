"""What the runs of one process share: loaded models, the replies read from the store, and the budget."""

import logging
from dataclasses import asdict
from pathlib import Path

from vivid_exp.config.settings import ModelSettings, Settings
from vivid_exp.core.errors import ConfigError
from vivid_exp.core.files import cache_folder
from vivid_exp.core.requests import Request
from vivid_exp.core.text import digest
from vivid_exp.models.backend import Backend
from vivid_exp.models.choosing import make_backend
from vivid_exp.models.costs import Budget
from vivid_exp.models.http.batch import BatchBackend
from vivid_exp.models.model import Model, Models
from vivid_exp.models.snapshots import Snapshots
from vivid_exp.models.store import Store
from vivid_exp.models.versions import Identifier
from vivid_exp.running.preloading import preload
from vivid_exp.tasks.task import Task

log = logging.getLogger(__name__)


class Resources:
    def __init__(self) -> None:
        self._resolved: dict[str, Backend] = {}
        self._shared: dict[str, Backend] = {}
        self._stores: dict[str, tuple[Store, Identifier | None]] = {}
        self._budget: Budget | None = None

    def connect(self, task: Task, log_folder: Path) -> Models:
        """A model for each role that the task and its scorer ask. Nothing is loaded or sent yet."""
        settings = task.settings
        if settings.judge.model.chosen and not task.scorer_keys.needs_judge:
            log.info("%s needs no judge, so none is asked.", task.name)
        if settings.model.chosen and not settings.asks_model:
            log.warning("The answers are given already, so %s is not asked.", settings.model.name)
        samplings = ({"model": task.sampling()} if settings.asks_model else {}) | task.scorer.samplings()
        models = {role: self._model(role, sampling, settings, log_folder) for role, sampling in samplings.items()}
        task.scorer.check(models)
        if tested := models.get("model"):
            tested.check_first = [model for model in models.values() if model is not tested]
            task.check(tested)
        for model in models.values() if all(own.backend.mode != "local" for own in models.values()) else ():
            model.on_reply = lambda: preload(settings.tracking.uri)
        return models

    async def close(self) -> None:
        for backend in self._shared.values():
            await backend.close()

    def _model(self, role: str, sampling: Request, settings: Settings, log_folder: Path) -> Model:
        backend, (key, chosen) = self._backend(role, settings, log_folder), settings.of_role(role)
        (store, identifier), batches = self._store(backend, chosen, settings), None
        if isinstance(backend, BatchBackend):
            backend.store = store
        elif chosen.hosted and any(store.folder.glob("batches/*.json")):
            batches = BatchBackend(chosen, key, submits=False)
            batches.store = store
        snapshots = Snapshots(backend.name, key) if chosen.hosted and not chosen.router else None
        model = Model(backend, sampling, store, batches, identifier, snapshots)
        if other := store.same_name_elsewhere():
            log.warning(
                "The store has replies from %s at %s, and none from this address. If both serve one model, stop now "
                "and add %s.same_as=%s, so that they are not paid for again.",
                *(backend.name, other, key, other),
            )
        if settings.budget_usd is not None:
            self._budget = self._budget or Budget(settings.budget_usd)
            if self._budget.limit != settings.budget_usd:
                raise ConfigError("budget_usd is for the whole sweep, so it takes one value.")
            model.keep_within(self._budget, key)
        return model

    def _backend(self, role: str, settings: Settings, log_folder: Path) -> Backend:
        """Runs and roles share a local model, to load it once, and a batched one, to submit each request once."""
        (key, model), hardware = settings.of_role(role), asdict(settings.hardware)
        asked = digest([asdict(model), hardware, settings.store_dir])
        if asked not in self._resolved:
            backend = make_backend(model, key, settings.hardware, cache_folder(settings.cache_dir), log_folder)
            if backend.mode == "live":
                return backend
            loaded_as = [hardware, model.max_model_len, model.tensor_parallel]
            held = loaded_as if backend.mode == "local" else settings.store_dir
            self._resolved[asked] = self._shared.setdefault(digest([backend.name, backend.identity, held]), backend)
        return self._resolved[asked]

    def _store(self, backend: Backend, chosen: ModelSettings, settings: Settings) -> tuple[Store, Identifier | None]:
        """A store is shared, so that a later run finds the replies of an earlier one."""
        root = Path(settings.store_dir).expanduser()
        key = digest([str(root.resolve()), backend.identity, backend.address and asdict(backend.address)])
        if key not in self._stores:
            store = Store(root, backend.identity)
            # Earlier releases named the folder by the keys in `extra_body` too.
            if (earlier := Store(root, backend.identity | {"extra_body": chosen.extra_body})).folder.is_dir():
                store = earlier
            self._stores[key] = store, Identifier(store, backend.address) if backend.address else None
        return self._stores[key]


def describe_engines(models: Models) -> None:
    for description in filter(None, dict.fromkeys(model.backend.description for model in models.values())):
        log.info("%s", description)
