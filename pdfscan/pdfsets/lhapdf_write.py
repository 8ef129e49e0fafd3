"""Write a PDF set in LHAPDF 6's format: a folder with ``NAME.info``, and ``NAME_0000.dat`` and so on."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pdfscan.pdfsets.pdfset import PdfSet, Subgrid
from pdfscan.qcd.flavours import GLUON, PIDS

#: The customary order of the columns, with the gluon last.
_COLUMNS = [*range(GLUON), *range(GLUON + 1, len(PIDS)), GLUON]
_WIDTH = len(" +1.23456789e+00")
#: Smaller numbers are written as zero, since their exponents would need three digits.
_SMALLEST = 1e-99
#: A number within 5e-10 below a power of ten is rounded up to it, and so needs that power's exponent.
_ROUNDS_UP = 1 + 6e-10
#: Written sets are numbered from here. The numbers of LHAPDF 6.5's own index end near 40 million.
_FIRST_INDEX = 900_000_000
#: Each member has a number of its own, so sets lie this far apart. So many of them fit into a 32-bit integer.
_INDEX_STEP, _INDICES = 10_000, 100_000


def set_index(name: str) -> int:
    """The ``SetIndex`` of the set ``name``, for programs that choose PDFs by number. It depends on the name alone."""
    return _FIRST_INDEX + _INDEX_STEP * (zlib.crc32(name.encode()) % _INDICES)


def format_rows(table: np.ndarray) -> bytes:
    """The text of ``table`` (row, column), with numbers such as ``-1.23456789e+00``.

    A set has millions of numbers, and formatting them one by one in Python is slow. So the characters are
    worked out for all numbers at once, one digit at a time, in an array of bytes.
    """
    size = np.where(np.abs(table) < _SMALLEST, 0, np.abs(table))
    exponent = np.floor(np.log10(np.where(size > 0, size, 1) * _ROUNDS_UP)).astype(np.int32)
    # The nine digits as an integer, size * 10^(8 - exponent), with the power taken from a table.
    mantissa = np.rint(size * 10.0 ** np.arange(-99, 110)[107 - exponent]).astype(np.int32)
    cells = np.empty((*table.shape, _WIDTH), dtype=np.uint8)
    cells[...] = np.frombuffer(b" \0" + b"0.00000000e+00", dtype=np.uint8)
    cells[..., 1][(table < 0) & (size > 0)] = cells[..., 13][exponent < 0] = ord("-")
    for value, places in ((mantissa, (11, 10, 9, 8, 7, 6, 5, 4, 2)), (np.abs(exponent), (15, 14))):
        for place in places:
            rest = value // 10
            cells[..., place] = value - 10 * rest + ord("0")
            value = rest
    # Null bytes are left out in the end: the sign of a positive number, and all but the first digit of a zero.
    cells[..., 3:][size == 0] = 0
    # Each cell starts with a space. That of a row's first cell goes to the end, and becomes the line break.
    lines = np.roll(cells.reshape(len(table), -1), -1, axis=1)
    lines[:, -1] = ord("\n")
    return lines.tobytes().replace(b"\0", b"")


def _flavours(grid: Subgrid) -> list[int]:
    """The PDG numbers of the columns of a member's file."""
    return [*(PIDS[column] for column in _COLUMNS), *grid.others]


def _metadata(info: Mapping[str, Any]) -> str:
    # LHAPDF misreads lists that are written with dashes, so each list stays in brackets on one line.
    lines = (
        yaml.safe_dump(
            {key: value}, default_flow_style=None if isinstance(value, list) else False, width=float("inf")
        )
        for key, value in info.items()
    )
    return "".join(lines)


def _write_member(path: Path, grids: list[Subgrid], member: int, header: Mapping[str, Any]) -> None:
    """Write the member number ``member`` of ``grids`` to ``path``, below the metadata of its ``header``.

    Each subgrid becomes a block: its x knots, its Q knots, its partons, and a row for each pair of x and Q.
    """
    parts = [f"{_metadata(header)}---\n".encode()]
    for grid in grids:
        pids = " ".join(map(str, _flavours(grid))).encode() + b"\n"
        columns = [*_COLUMNS, *range(len(PIDS), grid.xf.shape[-1])]
        values = grid.xf[member][:, :, columns].reshape(-1, len(columns))
        parts += [format_rows(grid.x[None]), format_rows(grid.q[None]), pids, format_rows(values), b"---\n"]
    path.write_bytes(b"".join(parts))


def write_info(folder: Path, pdf_set: PdfSet, members: int) -> None:
    """Create ``folder``, whose name is the set's, and write the ``.info`` file for so many ``members`` into it.

    The ranges and the kind of errors follow from ``pdf_set``, unless its own ``info`` has those keys.
    """
    info: dict[str, Any] = {
        "SetDesc": "",
        "Authors": "pdfscan",
        "Format": "lhagrid1",
        "DataVersion": 1,
        "NumMembers": members,
        "Flavors": _flavours(pdf_set.groups[0][0]),
        "ErrorType": pdf_set.error_type,
        "ErrorConfLevel": float(pdf_set.confidence),
        "XMin": float(f"{pdf_set.x_min:.8e}"),
        "XMax": float(f"{pdf_set.x_max:.8e}"),
        "QMin": float(f"{pdf_set.q_range[0]:.8e}"),
        "QMax": float(f"{pdf_set.q_range[1]:.8e}"),
    } | pdf_set.info
    info["SetIndex"] = set_index(folder.name)
    info["SetDesc"] = " ".join(info["SetDesc"].split())
    folder.mkdir(parents=True)
    (folder / f"{folder.name}.info").write_text(_metadata(info), encoding="utf-8")


def write_members(folder: Path, pdf_set: PdfSet, of_set: Mapping[str, Any], first: int, kind: str) -> None:
    """Write the members of ``pdf_set`` as the numbers from ``first`` on, into a set with the metadata ``of_set``.

    ``kind`` is their ``PdfType``, except for number 0. A member's header has whatever differs from the set's
    metadata, such as its own alpha_s.
    """
    places = [(grids, k) for grids in pdf_set.groups for k in range(len(grids[0].xf))]
    for member, (grids, k) in enumerate(places):
        own = pdf_set.member_info[member] if pdf_set.member_info else pdf_set.info
        header = {"PdfType": kind if first + member else "central", "Format": "lhagrid1"}
        header |= {key: value for key, value in own.items() if key in of_set and of_set[key] != value}
        _write_member(folder / f"{folder.name}_{first + member:04d}.dat", grids, k, header)


def write_set(
    parent: Path, pdf_set: PdfSet, variations: Mapping[str, Sequence[PdfSet]] | None = None
) -> None:
    """Write a whole set into a new folder in ``parent``.

    ``variations`` are pairs of further members, by LHAPDF's name of the parameter that they vary, such as "as".
    """
    folder, variations = parent / pdf_set.name, variations or {}
    further = [one for pair in variations.values() for one in pair]
    described = replace(pdf_set, error_type="+".join([pdf_set.error_type, *variations]))
    write_info(folder, described, len(pdf_set) + len(further))
    write_members(
        folder, pdf_set, pdf_set.info, 0, "replica" if pdf_set.error_type == "replicas" else "error"
    )
    for number, one in enumerate(further, len(pdf_set)):
        write_members(folder, one, pdf_set.info, number, "central")
