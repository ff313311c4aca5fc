"""What the runs of one process share: loaded models, the replies read from the store, and the budget."""

import logging
from dataclasses import asdict
from pathlib import Path

from vivid_exp.asking import Asker
from vivid_exp.backends import make_backend
from vivid_exp.backends.base import Backend
from vivid_exp.backends.batch import BatchBackend
from vivid_exp.costs import Budget
from vivid_exp.errors import ConfigError
from vivid_exp.files import cache_folder
from vivid_exp.settings import ModelSettings, Settings
from vivid_exp.store import Store
from vivid_exp.text import digest
from vivid_exp.types import Request

log = logging.getLogger(__name__)


class Resources:
    def __init__(self) -> None:
        self._resolved: dict[str, Backend] = {}
        self._shared: dict[str, Backend] = {}
        self._budget: Budget | None = None
        self._stores: dict[str, Store] = {}

    def backend(self, model: ModelSettings, key: str, settings: Settings, log_folder: Path) -> Backend:
        """Runs and roles share a local model, to load it once, and a batched one, to submit each request once."""
        hardware = asdict(settings.hardware)
        asked = digest([asdict(model), hardware, settings.store_dir])
        if asked not in self._resolved:
            backend = make_backend(model, key, settings.hardware, cache_folder(settings.cache_dir), log_folder)
            if backend.mode == "live":
                return backend
            held = (
                [hardware, model.max_model_len, model.tensor_parallel]
                if backend.mode == "local"
                else settings.store_dir
            )
            self._resolved[asked] = self._shared.setdefault(digest([backend.name, backend.identity, held]), backend)
        return self._resolved[asked]

    def asker(
        self, backend: Backend, key: str, sampling: Request, settings: Settings, check_first: Asker | None = None
    ) -> Asker:
        asker = Asker(backend, sampling, store := self._store(backend, settings), check_first)
        if isinstance(backend, BatchBackend):
            backend.store = store
        elif any(store.folder.glob("batches/*.json")):
            log.warning(
                "%s has a batch still to collect. Without %s.batch=true, it is paid for again.", backend.name, key
            )
        if settings.budget_usd is not None:
            self._budget = self._budget or Budget(settings.budget_usd)
            if self._budget.limit != settings.budget_usd:
                raise ConfigError("budget_usd is for the whole sweep, so it takes one value.")
            asker.keep_within(self._budget, key)
        return asker

    def _store(self, backend: Backend, settings: Settings) -> Store:
        """Shared, so that a later run finds the replies of an earlier one."""
        root = Path(settings.store_dir).expanduser()
        key = digest([str(root.resolve()), backend.identity])
        if key not in self._stores:
            self._stores[key] = Store(root, backend.identity)
        return self._stores[key]
