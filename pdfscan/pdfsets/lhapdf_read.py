"""Read a PDF set in LHAPDF 6's format, from a folder or a ``.tar.gz``, as LHAPDF 6.5 reads it.

A set has its metadata in ``NAME.info``, which is YAML, and a file ``NAME_0000.dat`` and so on for each member.
A member's file has a header of its own and then blocks, each ended by a line ``---``. A block has one line each
for the x knots, the Q knots and the partons' PDG numbers, and then xf, with a row for each pair of x and Q.

Archives are read in memory and never unpacked.
"""

import re
import tarfile
import zlib
from dataclasses import replace
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from pdfscan.confidence import ONE_SIGMA
from pdfscan.errors import InputError, naming
from pdfscan.pdfsets.interpolation import INTERPOLATORS, between_thresholds
from pdfscan.pdfsets.member_qcd import own_qcd
from pdfscan.pdfsets.pdfset import PdfSet, Subgrid
from pdfscan.qcd.flavours import PIDS
from pdfscan.textfiles import parse_yaml

#: The documented limit on the files of one set, which are all held in memory.
MAX_SET_BYTES = 2_500_000_000
#: The files of a set, with a member's number as the second group. Hidden files, such as macOS adds, are
#: skipped.
_WANTED = re.compile(r"[^.].*(\.info|_(\d{4,})\.dat)")
_SEPARATOR = re.compile(r"\n[ \t]*---[ \t\r]*(?=\n|\Z)")
#: An ``ErrorType`` whose parameter variations are all pairs of members that add in quadrature.
_PAIRS = re.compile(r"\w+((\+\w+)+)")
#: The keys of the metadata that must be numbers, and lists of numbers.
_NUMBERS = (
    "NumMembers",
    "ErrorConfLevel",
    "OrderQCD",
    "AlphaS_MZ",
    "MZ",
    "MCharm",
    "MBottom",
    "MTop",
)
_LISTS = ("Flavors", "AlphaS_Qs", "AlphaS_Vals")
#: The value to which interpolated xf is raised, for each value of the key ``ForcePositive``.
_FLOORS = {"0": -np.inf, "1": 0.0, "2": 1e-10}


def _contents(path: Path, only: int | None) -> dict[str, bytes]:
    """The bytes of the ``.info`` file and of all members, or of member ``only``, by file name."""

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


def _info(text: str, name: str) -> dict[str, Any]:
    """The metadata at the start of ``text``, up to any line ``---``. ``name`` names the file in messages."""
    info = parse_yaml(_SEPARATOR.split(text.removeprefix("---"))[0], name, strict=False) or {}
    if not isinstance(info, dict):
        raise InputError(f"{name}: holds no metadata")
    info = {key: value for key, value in info.items() if value is not None}
    for key in (key for key in (*_NUMBERS, *_LISTS) if key in info):
        try:
            if key in _NUMBERS:
                info[key] = float(info[key])
            else:  # LHAPDF also takes a list as plain text with commas.
                items = info[key] if isinstance(info[key], list) else str(info[key]).strip("[], ").split(",")
                info[key] = [float(item) for item in items]
        except (ValueError, TypeError):
            raise InputError(
                f"{name}: {key} is not {'a number' if key in _NUMBERS else 'a list of numbers'}"
            ) from None
    return info


def _numbers(text: str) -> np.ndarray:
    """All numbers in ``text``, as one flat array."""
    try:
        return np.array(text.split(), dtype=float)
    except ValueError:  # In Fortran's fixed widths, a minus sign can take the place of the space.
        return np.array(re.sub(r"(?<=\d)-", " -", text).split(), dtype=float)


def _block(text: str, listed: list[float] | None) -> Subgrid:
    """One block of a member's file, as a subgrid of one member. Any of the eleven partons that it lacks is zero.

    ``listed`` is the key ``Flavors`` of the metadata, against which the block's partons are checked.
    """
    if "#" in text:
        text = re.sub(r"#.*", "", text)
    try:
        x, q, pids, table = map(_numbers, re.split(r"\n\s*", text.strip(), maxsplit=3))
    except ValueError:
        raise InputError("a block is cut short or holds text that is not a number") from None
    if table.size != len(x) * len(q) * len(pids):
        raise InputError(
            f"is cut short or damaged: a block has {table.size} values, not {len(x) * len(q) * len(pids)}"
        )
    if not all(np.isfinite(part).all() for part in (table, pids)):
        raise InputError("holds values that are not finite (NaN)")
    if not (len(x) > 1 and x[0] > 0 and (np.diff(x) > 0).all()):
        raise InputError("the x knots of a block must be positive and ascending")
    # The gluon's number is 21. A column 0 stands for it if there is no column 21.
    columns = {int(pid) or 21: column for column, pid in enumerate(pids) if pid or 21 not in pids}
    if listed and len(listed) == len(pids) and (unlisted := set(columns) - {pid or 21 for pid in listed}):
        raise InputError(
            f"has the parton {min(unlisted)}, but Flavors lacks it, so LHAPDF would take it as zero"
        )
    others = tuple(sorted(set(columns) - set(PIDS)))
    table, xf = table.reshape(len(x), len(q), -1), np.zeros((1, len(x), len(q), len(PIDS) + len(others)))
    for place, pid in enumerate((*PIDS, *others)):
        if pid in columns:
            xf[0, :, :, place] = table[:, :, columns[pid]]
    return Subgrid(x, q, xf, others)


def _layout(grid: Subgrid) -> tuple[object, ...]:
    """What two subgrids must have in common to be joined along Q."""
    return grid.x.tobytes(), grid.others, grid.interpolator, grid.floor


def _subgrids(blocks: list[Subgrid]) -> list[Subgrid]:
    """A member's blocks, regrouped into subgrids that each lie between two thresholds.

    The end of a block need not be a threshold. LHAPDF joins all blocks along Q, and takes only a repeated knot
    for one, whether that lies within a block or between two.
    """
    every = np.concatenate([block.q for block in blocks])
    if not (every[0] > 0 and (np.diff(every) >= 0).all() and every[0] < every[-1]):
        raise InputError("the Q knots must be positive and ascending, and at least two")
    grids = []
    for _, same in groupby(blocks, _layout):
        run = list(same)
        q, xf = np.concatenate([block.q for block in run]), np.concatenate([block.xf for block in run], 2)
        grids += [replace(run[0], q=q[piece], xf=xf[:, :, piece]) for piece in between_thresholds(q)]
    return grids


def _member(content: bytes, of_set: dict[str, Any]) -> tuple[dict[str, Any], list[Subgrid]]:
    """A member's metadata, in which its own header overrides the set's, and its subgrids."""
    header, *blocks = _SEPARATOR.split("\n" + content.decode("utf-8-sig", "replace"))
    if len(blocks) < 2 or re.sub(r"#.*", "", blocks[-1]).strip():
        raise InputError("is cut short: it does not end with the line '---'")
    info = of_set | _info(re.sub(r"\n[ \t]+", "\n", header)[1:], "header")
    choices = {"Format": ["lhagrid1"], "Interpolator": list(INTERPOLATORS), "ForcePositive": list(_FLOORS)}
    chosen = {key: str(info.get(key, known[0])).lower() for key, known in choices.items()}
    for key, known in choices.items():
        if chosen[key] not in known:
            raise InputError(f"{key} is '{chosen[key]}', not {' or '.join(known)}")
    grids = _subgrids([_block(block, info.get("Flavors")) for block in blocks[:-1]])
    floor = _FLOORS[chosen["ForcePositive"]]
    return info, [replace(grid, interpolator=chosen["Interpolator"], floor=floor) for grid in grids]


def _grouped(members: list[list[Subgrid]]) -> list[list[Subgrid]]:
    """The subgrids of single members, with consecutive members that have the same knots stacked into one group."""
    runs = groupby(members, lambda member: [(_layout(grid), grid.q.tobytes()) for grid in member])
    return [
        [replace(same[0], xf=np.concatenate([grid.xf for grid in same])) for same in zip(*run)]
        for _, run in runs
    ]


def _errors(info: dict[str, Any], total: int, members: int | None) -> tuple[str, float, int]:
    """The kind of a set's errors, their confidence level, and the number of members that describe them.

    That number includes the central member, and is ``members`` if given. Otherwise it is ``total`` less the
    members that vary a parameter, which come last. ``ErrorType`` lists those after the kind, joined by + or *,
    as in ``hessian+as``. Each has two members, or one if its name starts with # or $.
    """
    kind, *variations = re.split(r"[+*]", str(info.get("ErrorType", "")).lower().replace(" ", ""))
    count = members or total - sum(1 if name.startswith(("#", "$")) else 2 for name in variations if name)
    if count <= 1:
        return "symmhessian", ONE_SIGMA, 1
    confidence = ONE_SIGMA if kind == "replicas" else info.get("ErrorConfLevel", ONE_SIGMA)
    if kind not in ("hessian", "symmhessian", "replicas"):
        raise InputError(f"ErrorType is '{kind}', not hessian, symmhessian or replicas; set 'error_type'")
    if kind == "hessian" and count % 2 == 0:
        raise InputError(f"a Hessian set needs an odd number of members, not {count}; set 'members'")
    if not 0 < confidence < 100:
        raise InputError(f"ErrorConfLevel is {confidence:g}, not between 0 and 100; set 'confidence'")
    return kind, confidence, count


def read_set(
    path: Path,
    only: int | None = None,
    members: int | None = None,
    with_variations: bool = False,
    **stated: Any,
) -> PdfSet:
    """Read the set at ``path``: by default its central and error members, without variations such as ``+as``.

    ``members`` reads the first so many, and ``only`` the single member of that number. ``with_variations`` reads
    the variations too, if each is a plain pair of members. Keywords such as ``ErrorType="replicas"`` override the
    metadata, unless they are None.
    """
    with naming(path):
        contents = _contents(path, only)
        infos = sorted(name for name in contents if name.endswith(".info"))
        if not infos:
            raise InputError("has no .info file, so it is not an LHAPDF 6 set")
        name = (f"{path.name}.info" if f"{path.name}.info" in infos else infos[0]).removesuffix(".info")
        info = _info(contents[f"{name}.info"].decode("utf-8-sig", "replace"), f"{name}.info")
        info |= {key: value for key, value in stated.items() if value is not None}
        total = int(info.get("NumMembers", len(contents) - len(infos)))
        error_type, confidence, count = _errors(info, total, members if only is None else 1)
        pairs = _PAIRS.fullmatch(str(info.get("ErrorType", "")).lower().replace(" ", ""))
        if with_variations and pairs and only is None and members is None:
            error_type, count = error_type + pairs[1], total
        found = []
        for member in range(count) if only is None else [only]:
            if (file := f"{name}_{member:04d}.dat") not in contents:
                raise InputError(f"the member file {file} is missing")
            with naming(file):
                found.append(_member(contents.pop(file), info))
        own, grids = zip(*found)
        return PdfSet(name, _grouped(list(grids)), error_type, confidence, own[0], member_info=own_qcd(own))
