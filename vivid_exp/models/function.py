"""A model that is a Python function of the user's, from a list of OpenAI-style messages to a text."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

from vivid_exp.config.settings import ModelSettings
from vivid_exp.core.code_hashes import hash_of_function, hash_of_values
from vivid_exp.core.errors import ConfigError, RequestFailed
from vivid_exp.core.requests import Reply, Request
from vivid_exp.core.users_code import USERS_FAULTS, FaultLog, Reference, find_object, hashed_once, raise_if_cancelled
from vivid_exp.models.backend import Backend
from vivid_exp.models.http.chat_api import to_messages
from vivid_exp.models.limiter import Limiter
from vivid_exp.models.retries import Retries

_USUAL_CONCURRENCY = 16


def _name_is_shared(name: str, function: object) -> bool:
    """Whether other functions go by this name too, so that a revision of it would not say which one is meant."""
    return isinstance(function, partial) or "<lambda>" in name or (isinstance(name, Reference) and name.has_namesake)


class FunctionBackend(Backend):
    ignores_temperature = True

    def __init__(self, model: ModelSettings, key: str) -> None:
        assert model.name
        self.name = str.__str__(model.name)  # The name may be a Reference, and this makes it a plain str.
        self._function = find_object(model.name)
        self._timeout_s = model.timeout_s
        if isinstance(self._function, type) or not callable(self._function):
            raise ConfigError(f"{key}.name must name a function, and {self.name} is none.")
        # Without the user's word for the version, nothing shows that a later command would get the same replies.
        self.outlives_command = bool(model.revision)
        self.identity = {"engine": "function", "name": self.name}
        if model.revision:
            self.identity["revision"] = model.revision
            if _name_is_shared(model.name, self._function):
                self.identity["version"] = hashed_once(hash_of_values, self._function)
        else:
            self.identity["version"] = hashed_once(hash_of_function, self._function)
        self.capabilities = frozenset(() if "images" in model.rejects else ("images",))
        self._concurrency = model.concurrency or _USUAL_CONCURRENCY
        self.retries = Retries(self.name, 1, Limiter(self._concurrency))
        self._faults = FaultLog(self.name)

    @cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self._concurrency, thread_name_prefix="function")

    async def check(self) -> None:
        """Making this backend has imported the function, so nothing is left to check."""

    async def generate(self, request: Request) -> Reply:
        try:
            async with asyncio.timeout(self._timeout_s) as limit:
                text = await self._call(to_messages(request))
        except USERS_FAULTS as error:
            raise_if_cancelled(error)
            if limit.expired():
                raise RequestFailed(f"{self.name} took over {self._timeout_s:g} s (timeout_s).") from None
            self._faults.show_once(error)
            raise RequestFailed(f"{self.name} raised {error!r}."[:500]) from error
        if not isinstance(text, str):
            raise RequestFailed(f"{self.name} returned {type(text).__name__}, and must return a text.")
        return Reply(str(text), model=self.name)

    async def _call(self, messages: list[dict[str, Any]]) -> object:
        """An async function only makes its coroutine in the thread, and that then runs in our event loop."""
        result = await asyncio.get_running_loop().run_in_executor(self._threads, self._function, messages)
        return await result if inspect.isawaitable(result) else result

    async def close(self) -> None:
        if threads := vars(self).pop("_threads", None):
            threads.shutdown(wait=False, cancel_futures=True)
