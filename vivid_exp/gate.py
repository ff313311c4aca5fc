"""A semaphore whose size may change."""

import asyncio
from collections import deque
from collections.abc import Callable


class Gate:
    def __init__(self, size: Callable[[], int]) -> None:
        self._size, self._inside = size, 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        if not self._waiting and self._inside < self._size():
            self._inside += 1
            return
        self._waiting.append(admitted := asyncio.get_running_loop().create_future())
        self._admit()
        try:
            await admitted
        except asyncio.CancelledError:
            if not admitted.cancelled():  # it had been let in already
                await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._inside -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting and self._inside < self._size():
            if not (waiter := self._waiting.popleft()).cancelled():
                self._inside += 1
                waiter.set_result(None)
