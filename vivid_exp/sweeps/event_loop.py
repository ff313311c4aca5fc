"""An event loop that can be used from any code, also from a notebook, whose thread is running a loop already."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Self, TypeVar

T = TypeVar("T")


class EventLoop:
    def __init__(self) -> None:
        self._runner = asyncio.Runner()
        self._thread: ThreadPoolExecutor | None = None
        with suppress(RuntimeError):  # This is raised if the thread runs no loop, and then no other thread is needed.
            asyncio.get_running_loop()
            self._thread = ThreadPoolExecutor(1)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Ctrl-C cancels the work, which may still return a result."""
        if not self._thread:
            return self._runner.run(work, context=copy_context())
        loop = self._thread.submit(self._runner.get_loop).result()
        task = loop.create_task(work)
        done = self._thread.submit(loop.run_until_complete, task)
        try:
            return done.result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            return done.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._thread:
            return self._runner.close()
        with self._thread:
            self._thread.submit(self._runner.close).result()
