"""Keeping a run to one of the snapshots that a provider reports behind a model's name."""

from collections.abc import Iterable

from vivid_exp.core.errors import RequestFailed, RunStopped
from vivid_exp.core.requests import Reply
from vivid_exp.models.store import NOW, Stored

_MOST_MOVES = 2


class SnapshotChanged(RunStopped):
    """The run has used replies of an earlier snapshot, and must begin again on the one that answers now."""


class Snapshots:
    """A run keeps to the snapshot of its first reply. It moves to a later one when that snapshot lacks a reply."""

    def __init__(self, name: str, key: str) -> None:
        self._name = name
        self._key = key
        self._kept: str | None = None
        self._kept_since = NOW  # This is the file of the run's first reply from the kept snapshot.
        self._left: set[str] = set()  # The run has moved away from these snapshots, and never goes back.

    @property
    def has_moved(self) -> bool:
        return bool(self._left)

    def choose(self, replies: Iterable[Stored], may_move: bool) -> Stored | None:
        """The earliest of a request's stored replies that fits the run."""
        latest = None
        for stored in replies:
            if self._admits(stored.reply, stored.file):
                return stored
            latest = stored
        if may_move and latest and latest.file > self._kept_since and latest.reply.model not in self._left:
            raise self._move_to(latest.reply, latest.file)
        return None

    def check_new(self, reply: Reply) -> None:
        if self._admits(reply, NOW):
            return
        if reply.model not in self._left and len(self._left) < _MOST_MOVES:
            raise self._move_to(reply, NOW)
        raise RequestFailed(
            f"The reply came from {reply.model}, and the run's others from {self._kept}. Name one snapshot as "
            f"{self._key}.name. If {self._name} is meant to choose among models, add {self._key}.router=true."
        )

    def _admits(self, reply: Reply, file: str) -> bool:
        if reply.model in (None, self._name):  # The name that was asked for says nothing about the snapshot.
            return True
        if not self._kept:
            self._kept = reply.model
            self._kept_since = file
        return reply.model == self._kept

    def _move_to(self, reply: Reply, file: str) -> SnapshotChanged:
        earlier = str(self._kept)
        self._kept = reply.model
        self._kept_since = file
        self._left.add(earlier)
        return SnapshotChanged(
            f"{self._name} now answers as {reply.model}, and no longer as {earlier}. One run never mixes snapshots, so "
            "what the earlier one answered is asked anew. Its replies are kept."
        )
