"""Keep objects that are slow to build, such as the likelihood of a stored fit, in a form that opens at once.

A *snapshot* is one file: the objects' structure as JSON, the memory of all their arrays and tensors, and a CRC. The
file is mapped into memory and the arrays point into it, so nothing is copied. Unlike a pickle it can only name
some of pdfscan's numerical classes, and opening it calls none of them.

A snapshot mirrors the classes that wrote it. So it names the source of pdfscan by a hash, and any other is made anew.
"""

import hashlib
import json
import mmap
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from pkgutil import resolve_name
from types import MethodType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pdfscan.data.files import package_folder
from pdfscan.storage import cache_entry, replacing
from pdfscan.tensors import array

Kept = TypeVar("Kept")

#: Every array begins at a multiple of so many bytes, as vectorised code expects.
_ALIGNMENT = 64
#: The bytes of the two numbers that end the file: where the JSON begins, and the CRC of all before it.
_NUMBER = 8
#: Only classes of these modules can be in a snapshot.
_MODULES = (
    "pdfscan.data.measurement",
    "pdfscan.inference.hessian",
    "pdfscan.likelihood.",
    "pdfscan.qcd.",
    "pdfscan.surrogate.expansion",
    "pdfscan.theory.interpolated",
    "pdfscan.theory.operations",
    "pdfscan.theory.predictor",
    "pdfscan.theory.strips",
)
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}


@cache
def _source() -> str:
    """A hash of pdfscan's own code."""
    files = sorted(package_folder("pdfscan").rglob("*.py"), key=str)
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


class _Writer:
    """Turns objects into JSON values, and collects the memory of their arrays as ``blocks``.

    An object that is reached twice is written once, and so is the memory that several tensors share.
    """

    def __init__(self) -> None:
        self.blocks: list[np.ndarray] = []
        self.objects: list[Any] = []
        self._numbers: dict[object, int] = {}

    def _block(self, key: object, content: Callable[[], np.ndarray]) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.blocks)
            self.blocks.append(content())
        return self._numbers[key]

    def __call__(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Tensor):
            memory = value.untyped_storage()
            whole = value.as_strided([memory.nbytes() // value.element_size()], [1], 0)
            block = self._block((memory.data_ptr(), memory.nbytes(), value.dtype), lambda: array(whole))
            return ["tensor", block, value.shape, value.stride(), value.storage_offset()]
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return ["array", self._block(id(value), value.ravel), value.shape]
        if isinstance(value, slice):
            return ["slice", *map(self, (value.start, value.stop, value.step))]
        if isinstance(value, dict):
            return ["dict", *([self(key), self(item)] for key, item in value.items())]
        if isinstance(value, partial) and not value.keywords:
            return ["partial", *map(self, (value.func, *value.args))]
        if isinstance(value, MethodType):
            return ["method", self(value.__self__), value.__name__]
        if type(value) in _SEQUENCES.values():
            return [type(value).__name__, *map(self, value)]
        if not (kind := type(value)).__module__.startswith(_MODULES):
            raise TypeError(f"a snapshot cannot hold {value!r}")
        if id(value) not in self._numbers:
            # Cached properties, such as HOPPET's large tables, are found again if they are needed.
            own = {
                key: item
                for key, item in vars(value).items()
                if not isinstance(getattr(kind, key, None), cached_property)
            }
            self.objects.append([f"{kind.__module__}:{kind.__qualname__}", self(own)])
            self._numbers[id(value)] = len(self.objects) - 1
        return ["object", self._numbers[id(value)]]


def _save(path: Path, value: object) -> None:
    writer, checksum, places = _Writer(), 0, []
    root = writer(value)
    with replacing(path) as scratch, scratch.open("wb") as stream:

        def write(content: Any) -> None:
            nonlocal checksum
            checksum = zlib.crc32(content, checksum)
            stream.write(content)

        for block in writer.blocks:
            places.append([block.dtype.str, block.size, stream.tell()])
            write(block.view(np.uint8))
            write(bytes(-stream.tell() % _ALIGNMENT))
        start = stream.tell()
        write(
            json.dumps(
                {"source": _source(), "blocks": places, "objects": writer.objects, "root": root}
            ).encode()
        )
        write(start.to_bytes(_NUMBER))
        stream.write(checksum.to_bytes(_NUMBER))


def _load(path: Path) -> Any:
    """The value in a snapshot. It is a ValueError if that is damaged, or was written by other code."""
    with path.open("rb") as stream:
        content = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY))
    if zlib.crc32(content[:-_NUMBER]) != int.from_bytes(content[-_NUMBER:]):
        raise ValueError("damaged")
    stored = json.loads(bytes(content[int.from_bytes(content[-2 * _NUMBER : -_NUMBER]) : -2 * _NUMBER]))
    if stored["source"] != _source():
        raise ValueError("written by other code")
    blocks = [np.frombuffer(content, *place) for place in stored["blocks"]]
    objects: list[object] = []

    @cache
    def on_device(block: int) -> Tensor:
        return torch.as_tensor(blocks[block], device=torch.get_default_device())

    def read(node: Any) -> Any:
        match node:
            case ["tensor", block, *layout]:
                return on_device(block).as_strided(*layout)
            case ["array", block, shape]:
                return blocks[block].reshape(shape)
            case ["slice", *ends]:
                return slice(*ends)
            case ["dict", *pairs]:
                return {read(key): read(item) for key, item in pairs}
            case ["partial", function, *arguments]:
                return partial(read(function), *map(read, arguments))
            case ["method", ["object", number], name]:
                return MethodType(vars(type(objects[number]))[name], objects[number])
            case ["object", number]:
                return objects[number]
            case [kind, *items]:
                return _SEQUENCES[kind](map(read, items))
        return node

    for name, attributes in stored["objects"]:
        if not name.startswith(_MODULES) or not (kind := resolve_name(name)).__module__.startswith(_MODULES):
            raise ValueError("holds a foreign class")
        objects.append(object.__new__(kind))
        vars(objects[-1]).update(read(attributes))
    return read(stored["root"])


def kept(entry: str, build: Callable[[], Kept]) -> Kept:
    """The result of ``build``, from the cache's ``entry`` if that is intact. Its name must identify the result.

    A snapshot only saves time, so it is no error if the cache is full or may not be written to.
    """
    path = cache_entry(entry)
    with suppress(OSError, ValueError):
        stored: Kept = _load(path)
        return stored
    built = build()
    with suppress(OSError):
        _save(path, built)
    return built
