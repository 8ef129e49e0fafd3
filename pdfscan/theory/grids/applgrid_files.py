"""The two containers of APPLgrids: ROOT files, and APPLgrid's own ``.appl`` files.

Both hold the same named entries. This module only fetches them; ``applgrid.py`` knows what they mean.
"""

import gzip
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pdfscan.errors import InputError

#: An ``.appl`` file is unpacked in memory.
MAX_APPL_BYTES = 2_000_000_000
#: The number that opens and closes each entry of an ``.appl`` file.
_GUARD = 1234567890123456


@contextmanager
def _reading(name: str, *errors: type[Exception]) -> Iterator[None]:
    errors += (LookupError, ValueError, OSError, EOFError, struct.error, zlib.error)
    try:
        yield
    except errors:
        raise InputError(f"not an APPLgrid, or a damaged one: {name} cannot be read") from None


class RootFile:
    """The folder ``grid`` of a ROOT file."""

    def __init__(self, path: Path) -> None:
        import uproot

        self._errors = (uproot.DeserializationError, AttributeError)
        with _reading("the folder 'grid'", *self._errors):
            self._folder = uproot.open({path: None}, object_cache=None)["grid"]
            self.names = set(self._folder.keys(cycle=False))

    def numbers(self, name: str) -> np.ndarray:
        with _reading(name, *self._errors):
            return np.array(self._folder[name].member("fElements"), dtype=float)

    def _items(self, name: str, item: Callable[[bytes, int], tuple[Any, int]]) -> list[Any]:
        """The list in one of APPLgrid's own classes, of which uproot has no model.

        Each is a 6-byte header, a TObjString that starts with its length, the number of items, and the items.
        ``item`` reads one at a position, and returns it with the next position.
        """
        with _reading(name, *self._errors):
            data = self._folder.key(name).get_uncompressed_chunk_cursor()[0].raw_data.tobytes()
            position = 10 + (struct.unpack_from(">I", data, 6)[0] & 0x3FFFFFFF)
            (count,), position, items = struct.unpack_from(">I", data, position), position + 4, []
            for _ in range(count):
                value, position = item(data, position)
                items.append(value)
            if position != len(data):
                raise ValueError
            return items

    def texts(self, name: str) -> list[str]:
        def text(data: bytes, start: int) -> tuple[str, int]:
            # The length is one byte, or the byte 255 and then four.
            size, start = data[start], start + 1
            if size == 255:
                size, start = struct.unpack_from(">I", data, start)[0], start + 4
            return data[start : start + size].decode(errors="replace"), start + size

        return self._items(name, text)

    def vectors(self, name: str) -> list[np.ndarray]:
        def vector(data: bytes, start: int) -> tuple[np.ndarray, int]:
            (size,) = struct.unpack_from(">I", data, start)
            return np.frombuffer(data, ">f8", size, start + 4).astype(float), start + 4 + 8 * size

        return self._items(name, vector)

    def edges(self, name: str) -> np.ndarray:
        with _reading(name, *self._errors):
            return self._folder[name].axis().edges()

    def weights(self, name: str) -> tuple[list[np.ndarray], np.ndarray]:
        """The nodes in (tau, y1, y2), which are the centres of a histogram's bins, and the weights on them."""
        with _reading(name, *self._errors):
            histogram = self._folder[name]
            return [histogram.axis(k).centers() for k in range(3)], histogram.values()


class _Words:
    """Reads the values of one entry of an ``.appl`` file in turn. Each list starts with its length."""

    def __init__(self, words: np.ndarray) -> None:
        self.rest = words

    def count(self) -> int:
        count, self.rest = int(self.rest[0]), self.rest[1:]
        if not 0 <= count <= len(self.rest):
            raise ValueError
        return count

    def numbers(self) -> np.ndarray:
        count = self.count()
        values, self.rest = self.rest[:count], self.rest[count:]
        return values.view("<f8")

    def text(self) -> str:
        return self.numbers().view("<i8").astype(np.uint8).tobytes().decode(errors="replace")


class ApplFile:
    """A gzip stream of 8-byte words: a mark, and then entries of guard, length, name, values and guard."""

    def __init__(self, path: Path) -> None:
        self._entries: dict[str, np.ndarray] = {}
        with _reading("the list of entries"), gzip.open(path) as stream:
            stream.read(8)
            while (head := struct.unpack("<2q", stream.read(16)))[0] == _GUARD:
                if stream.tell() + 8 * head[1] > MAX_APPL_BYTES:
                    raise InputError(f"unpacks to more than the limit of {MAX_APPL_BYTES / 1e9:g} GB")
                entry = _Words(np.frombuffer(stream.read(8 * max(head[1] - 2, 0)), "<i8"))
                name = entry.text()
                if entry.rest[-1] != _GUARD:
                    raise ValueError
                self._entries[name] = entry.rest[:-1]
            # Only an index of the entries follows. Reading on to the end makes gzip check its sum.
            stream.seek(0, 2)
        self.names = set(self._entries)

    def numbers(self, name: str) -> np.ndarray:
        with _reading(name):
            return _Words(self._entries[name]).numbers()

    def texts(self, name: str) -> list[str]:
        with _reading(name):
            entry = _Words(self._entries[name])
            return [entry.text() for _ in range(entry.count())]

    def vectors(self, name: str) -> list[np.ndarray]:
        with _reading(name):
            entry = _Words(self._entries[name])
            return [entry.numbers() for _ in range(entry.count())]

    def edges(self, name: str) -> np.ndarray:
        """A histogram starts with its edges."""
        return self.numbers(name)

    def weights(self, name: str) -> tuple[list[np.ndarray], np.ndarray]:
        """The nodes in (tau, y1, y2), and the weights on them."""
        with _reading(name):
            entry = _Words(self._entries[name])
            axes = [entry.numbers() for _ in range(3)]
            return axes, entry.numbers().reshape([len(axis) for axis in axes])
