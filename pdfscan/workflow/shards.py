"""A stage's work as numbered units, each saved when it is finished, so that jobs can share and resume it.

Shard I of N, as in ``--shard I/N``, computes the units I, I + N, I + 2N and so on, and then stops. The command
without ``--shard`` computes whichever are still missing, and gathers all into the stage's results. The units
themselves do not depend on N, so neither do the results.
"""

import json
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pdfscan.storage import Arrays, Digest, first_changed, intact_arrays, load_arrays, save_arrays, save_json
from pdfscan.workflow.sharing import Share, in_turn


class ShardFinished(Exception):
    """Ends a stage early in a shard, which has done its share and must not go on to gather."""


@dataclass(frozen=True)
class Work:
    """The units of one stage with one ``fingerprint``, kept in ``folder``.

    ``shard`` is (I, N), or None for the command that gathers.
    """

    folder: Path
    fingerprint: Digest
    shard: tuple[int, int] | None = None

    def units(
        self,
        group: str,
        count: int,
        compute: Callable[[int], Arrays],
        last: bool = True,
        share: Share = in_turn,
    ) -> list[Path]:
        """The files of ``count`` units, after calling ``compute`` for those that are missing or damaged.

        A stage may have several groups of units, of which each needs all of the one before. A shard stops after
        the ``last`` group, or earlier if other shards have not yet finished the group. ``share`` spreads the
        units over this machine's CPUs.
        """
        paths = [self.folder / f"{group}-{unit:06d}.npz" for unit in range(count)]
        index, shards = self.shard or (0, 1)
        own = range(index, count, shards)

        def finish(unit: int) -> None:
            arrays = compute(unit)
            self.fingerprint.require_unedited()
            save_arrays(paths[unit], arrays)

        share(finish, [unit for unit in own if intact_arrays(paths[unit]) is None], group)
        if self.shard and last:
            self.finish_shard([paths[unit].name for unit in own])
        if self.shard and any(intact_arrays(path) is None for path in paths):
            raise ShardFinished
        return paths

    def finish_shard(self, files: list[str]) -> None:
        """If this is a shard, record which files it made, and stop."""
        if self.shard:
            save_json(self.folder / "shard-{}-of-{}.json".format(*self.shard), files)
            raise ShardFinished

    def results(
        self, group: str, count: int, compute: Callable[[int], Any], last: bool = True, share: Share = in_turn
    ) -> list[Any]:
        """As ``units``, for results that are JSON values. It returns the values themselves."""

        def packed(unit: int) -> Arrays:
            return {"json": np.array(json.dumps(compute(unit), default=lambda item: item.tolist()).encode())}

        return [
            json.loads(load_arrays(path)["json"].item())
            for path in self.units(group, count, packed, last, share)
        ]

    def record_sources(self, hashes: Mapping[str, str]) -> None:
        """Note files that the units depend on although no setting names them, such as an outside program."""
        save_json(self.folder / "sources.json", hashes)

    def sources(self) -> dict[str, str]:
        try:
            return dict(json.loads((self.folder / "sources.json").read_bytes()))
        except FileNotFoundError:
            return {}

    def is_stale(self) -> bool:
        """Whether one of the recorded files has been edited since the units were computed."""
        return first_changed(self.sources()) is not None

    def shard_counts(self) -> set[int]:
        """The values of N for which a shard has finished."""
        names = (re.fullmatch(r"shard-\d+-of-(\d+)\.json", path.name) for path in self.folder.glob("shard-*"))
        return {int(found[1]) for found in names if found}

    def missing_shards(self, shards: int) -> list[int]:
        """Of so many ``shards``, those that have not finished, or whose units have been damaged since."""

        def finished(index: int) -> bool:
            try:
                files = json.loads((self.folder / f"shard-{index}-of-{shards}.json").read_bytes())
            except (OSError, ValueError):
                return False
            return all(intact_arrays(self.folder / name) is not None for name in files)

        return [index for index in range(shards) if self.is_stale() or not finished(index)]

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)


def adopt(unit: Path, target: Path) -> None:
    """Put a unit's file into an artifact, without a second copy where the file system has hard links."""
    try:
        target.hardlink_to(unit)
    except OSError:
        shutil.copyfile(unit, target)
