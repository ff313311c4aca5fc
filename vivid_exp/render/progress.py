"""Progress on standard error: bars on a terminal, plain lines elsewhere."""

import asyncio
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_LINE_EVERY_S = 10.0


class StageProgress:
    def __init__(self, name: str, total: int, bars: Progress | None) -> None:
        self._name = name
        self._total = total
        self._bars = bars
        self._bar = bars.add_task(name, total=total, start=False, pace="") if bars else None
        self._done = self._stored = 0
        self._started: float | None = None

    def start(self) -> None:
        if self._started is None:
            self._started = time.monotonic()
            if self._bars and self._bar is not None:
                self._bars.start_task(self._bar)

    def advance(self, from_store: bool) -> None:
        self._done += 1
        self._stored += from_store
        if self._bars and self._bar is not None:
            self._bars.update(self._bar, completed=self._done, pace=self._pace())
        elif self._done == self._total:
            self._print_line()

    def print_if_under_way(self) -> None:
        if self._started is not None and self._done < self._total:
            self._print_line()

    def _print_line(self) -> None:
        line = f"{self._name}: {self._done}/{self._total}, {self._pace()}"
        print(line.rstrip(", "), file=sys.stderr, flush=True)

    def _pace(self) -> str:
        """Stored replies take no time, so they stay out of the rate."""
        parts = [f"{self._stored} needed no request"] if self._stored else []
        new = self._done - self._stored
        if new and self._started is not None:
            rate = new / max(time.monotonic() - self._started, 1e-3)
            parts += [f"{rate:.2f}/s", f"{timedelta(seconds=round((self._total - self._done) / rate))} left"]
        return ", ".join(parts)


@contextmanager
def show_progress(names: Sequence[str], total: int, alone: bool) -> Iterator[dict[str, StageProgress]]:
    """A run that is not `alone` prints lines, because a terminal has room for one set of bars."""
    if not (alone and sys.stderr.isatty()):
        stages = {name: StageProgress(name, total, None) for name in names}
        printer = asyncio.create_task(_print_lines(list(stages.values())))
        try:
            yield stages
        finally:
            printer.cancel()
        return
    columns = (TextColumn("{task.description}"), BarColumn(24), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, "{task.fields[pace]}", console=Console(stderr=True), refresh_per_second=4) as bars:
        yield {name: StageProgress(name, total, bars) for name in names}


async def _print_lines(stages: Sequence[StageProgress]) -> None:
    while True:
        await asyncio.sleep(_LINE_EVERY_S)
        for stage in stages:
            stage.print_if_under_way()
