"""Finding lines of many files by their first bytes, without parsing them or holding them in memory."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import accumulate, repeat
from operator import itemgetter
from pathlib import Path

import numpy as np

_CHUNK = 1 << 18
_OFFSET_BITS = 40


class LineIndex:
    def __init__(self, paths: Sequence[Path], opening: bytes, width: int) -> None:
        """Every line should begin with `opening`, and is known by its first `width` bytes."""
        self._paths = paths
        self.malformed: set[Path] = set()
        hashes, places, start_of = array("q"), array("q"), itemgetter(slice(width))
        for number, path in enumerate(paths):
            with path.open("rb", buffering=_CHUNK) as file:
                # A Python loop over each line would be slow, because there may be millions.
                while lines := file.readlines(_CHUNK):
                    first = (number << _OFFSET_BITS) + file.tell() - sum(lengths := list(map(len, lines)))
                    places.fromlist(list(accumulate(lengths[:-1], initial=first)))
                    hashes.fromlist(list(map(hash, map(start_of, lines))))
                    if not all(map(bytes.startswith, lines, repeat(opening))):
                        odd = (line for line in lines if not line.startswith(opening) and line.endswith(b"\n"))
                        self.malformed |= {path for line in odd if line.strip()}
        order = np.argsort(hashes)
        self._hashes, self._places = np.asarray(hashes)[order], np.asarray(places)[order]

    def lines(self, start: bytes) -> Iterator[tuple[Path, bytes]]:
        """Yield the lines that begin with `start`, in the order of the files."""
        low, high = self._hashes.searchsorted([hash(start), hash(start) + 1])
        for place in sorted(self._places[low:high].tolist()):
            number, offset = divmod(place, 1 << _OFFSET_BITS)
            with self._paths[number].open("rb", buffering=4096) as file:
                file.seek(offset)
                line = file.readline()
            if line.startswith(start):
                yield self._paths[number], line
