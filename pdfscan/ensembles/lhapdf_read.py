"""Read LHAPDF 6 sets from a folder or a ``.tar.gz``. Archives are read in memory, never unpacked."""

import re
import tarfile
import zlib
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from pdfscan.ensembles.pdfset import ONE_SIGMA, PdfSet, Subgrid
from pdfscan.errors import InputError, naming
from pdfscan.partons.flavours import GLUON, PIDS
from pdfscan.textfiles import parse_yaml

MAX_SET_BYTES = 4_000_000_000
_WANTED = re.compile(r"[^.].*(\.info|_(\d{4,})\.dat)")
_SEPARATOR = re.compile(r"\n[ \t]*---[ \t\r]*(?=\n|\Z)")
_NUMBERS = (
    "NumMembers",
    "ErrorConfLevel",
    "ForcePositive",
    "OrderQCD",
    "AlphaS_MZ",
    "MZ",
    "MCharm",
    "MBottom",
)


def _contents(path: Path, only: int | None) -> dict[str, bytes]:
    """The ``.info`` and the member files by name."""

    def wanted(name: str) -> bool:
        found = _WANTED.fullmatch(name)
        return found is not None and (only is None or found[2] is None or int(found[2]) == only)

    too_large = InputError(f"larger than the limit of {MAX_SET_BYTES / 1e9:g} GB")
    if path.is_dir():
        files = [item for item in path.iterdir() if wanted(item.name)]
        if sum(item.stat().st_size for item in files) > MAX_SET_BYTES:
            raise too_large
        return {item.name: item.read_bytes() for item in files}
    contents, size = {}, 0
    try:
        with tarfile.open(path) as archive:
            for entry in archive:
                place = PurePosixPath(entry.name)
                if place.is_absolute() or ".." in place.parts or not (entry.isfile() or entry.isdir()):
                    raise InputError(f"the entry '{entry.name}' is a link or leaves the archive's folder")
                if (size := size + entry.size) > MAX_SET_BYTES:
                    raise too_large
                if wanted(place.name) and (stream := archive.extractfile(entry)):
                    contents[place.name] = stream.read()
    except (tarfile.TarError, EOFError, zlib.error, OSError):
        raise InputError("not a set's folder or .tar.gz, or a damaged archive") from None
    return contents


def _info(content: bytes, name: str) -> dict[str, Any]:
    info = parse_yaml(content.decode("utf-8-sig", "replace"), name, strict=False)
    if not isinstance(info, dict):
        raise InputError(f"{name}: holds no metadata")
    for key in _NUMBERS:
        if info.get(key) is not None:
            try:
                info[key] = float(info[key])
            except (ValueError, TypeError):
                raise InputError(f"{name}: {key} is not a number") from None
    return {key: value for key, value in info.items() if value is not None}


def _subgrid(text: str) -> Subgrid:
    if "#" in text:
        text = re.sub(r"#.*", "", text)
    try:
        x, q, pids, table = (
            np.array(part.split(), dtype=float) for part in re.split(r"\n\s*", text.strip(), maxsplit=3)
        )
    except ValueError:
        raise InputError("a block is cut short or holds text that is not a number") from None
    if table.size != len(x) * len(q) * len(pids):
        raise InputError(
            f"is cut short or damaged: a block has {table.size} values, not {len(x) * len(q) * len(pids)}"
        )
    if not np.isfinite(table).all():
        raise InputError("holds values that are not finite (NaN)")
    if not all(len(knots) > 1 and knots[0] > 0 and (np.diff(knots) > 0).all() for knots in (x, q)):
        raise InputError("the x and Q knots of a block must be positive and ascending")
    table, xf = table.reshape(len(x), len(q), -1), np.zeros((1, len(x), len(q), len(PIDS)))
    for column, pid in enumerate(pids):
        if pid in PIDS or (pid == 0 and 21 not in pids):
            xf[0, :, :, PIDS.index(int(pid)) if pid else GLUON] = table[:, :, column]
    return Subgrid(x, q, xf)


def _member(content: bytes) -> tuple[str, list[Subgrid]]:
    """The header and the blocks."""
    header, *blocks = _SEPARATOR.split("\n" + content.decode("utf-8-sig", "replace"))
    if len(blocks) < 2 or re.sub(r"#.*", "", blocks[-1]).strip():
        raise InputError("is cut short: it does not end with the line '---'")
    return header, [_subgrid(block) for block in blocks[:-1]]


def _grouped(members: list[list[Subgrid]]) -> list[list[Subgrid]]:
    runs = groupby(members, lambda member: [(grid.x.tobytes(), grid.q.tobytes()) for grid in member])
    return [
        [Subgrid(same[0].x, same[0].q, np.concatenate([grid.xf for grid in same])) for same in zip(*run)]
        for _, run in runs
    ]


def read_set(path: Path, only: int | None = None, members: int | None = None, **stated: Any) -> PdfSet:
    """All members that describe the PDF uncertainty, the first ``members``, or member ``only``.

    Members for parameter variations (``+as``) are left out. ``stated`` overrides the metadata.
    """
    with naming(path):
        contents = _contents(path, only)
        infos = sorted(name for name in contents if name.endswith(".info"))
        if not infos:
            raise InputError("has no .info file, so it is not an LHAPDF 6 set")
        name = (f"{path.name}.info" if f"{path.name}.info" in infos else infos[0]).removesuffix(".info")
        info = _info(contents[f"{name}.info"], f"{name}.info") | {
            k: v for k, v in stated.items() if v is not None
        }
        error_type, *variations = str(info.get("ErrorType", "")).lower().replace(" ", "").split("+")
        total = int(info.get("NumMembers", len(contents) - len(infos)))
        count = members or total - sum(1 if name.startswith("#") else 2 for name in variations)
        if only is None and count > 1:
            if error_type not in ("hessian", "symmhessian", "replicas"):
                raise InputError(f"ErrorType is '{error_type}', not hessian, symmhessian or replicas")
            if error_type == "hessian" and count % 2 == 0:
                raise InputError(f"a Hessian set needs an odd number of members, not {count}")
        grids = []
        for member in range(max(count, 1)) if only is None else [only]:
            if (file := f"{name}_{member:04d}.dat") not in contents:
                raise InputError(f"the member file {file} is missing")
            with naming(file):
                header, own = _member(contents.pop(file))
            grids.append(own)
            if len(grids) == 1 and "AlphaS" in header:  # Some sets give each member its own coupling.
                info |= _info(header.encode(), file)
        confidence = info.get("ErrorConfLevel", -1)
        confidence = confidence if 0 < confidence < 100 and error_type != "replicas" else ONE_SIGMA
        return PdfSet(
            name, _grouped(grids), error_type if len(grids) > 1 else "symmhessian", confidence, info
        )
