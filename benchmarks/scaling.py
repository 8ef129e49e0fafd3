"""Time and memory of whole commands at two sizes, of which the larger is ten times the smaller.

Usage: python benchmarks/scaling.py [CASE...]. Without arguments, all cases run. Except for the scans and the
replicas, the larger size of each is at the documented limit.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import PDFSCAN, command, row

Settings = dict[str, object]
DIS = {"process": "dis"}
RATIO = {"operation": "ratio", "operands": [DIS | {"proton_fraction": 0.5}, DIS]}
SURROGATE = ["sample", "compute-truth", "train", "validate"]


def pseudodata(folder: Path, points: int, theory: object, errors: int = 20, seed: int = 0) -> Settings:
    """A set of DIS points with so many correlated ``errors``. Its values are replaced by the theory's."""
    random = np.random.default_rng([points, seed])
    x, q2 = np.exp(random.uniform(np.log([1e-4, 20]), np.log([0.5, 1e4]), (points, 2))).T
    shifts = 0.02 / errors**0.5 * random.normal(size=(points, errors))
    table = np.column_stack([x, q2, np.ones(points), np.full(points, 0.03), shifts])
    header = "x,Q2,value,stat," + ",".join(f"mult:s{k}" for k in range(errors))
    path = folder / f"data-{points}-{seed}.csv"
    np.savetxt(path, table, fmt="%.6g", delimiter=",", header=header, comments="")
    return {"csv": str(path), "theory": theory}


def only(*datasets: Settings) -> Settings:
    """A fit to these pseudo-data alone, whose massless NLO tables are quick to make.

    One kind of data leaves most parameters free, so narrow priors stand in for the others.
    """
    return {
        "theory": {"order": "nlo", "heavy_quarks": "massless"},
        "datasets": {f"set{k}": one | {"pseudodata": {"seed": 1}} for k, one in enumerate(datasets)},
        "parametrisation": {"priors": {"width": 0.05}},
        "observables": observables(2),
    }


def with_matrix(folder: Path, points: int) -> Settings:
    """The errors of neighbouring points are correlated by a full matrix."""
    distance = np.abs(np.subtract.outer(np.arange(points), np.arange(points)))
    np.savetxt(path := folder / f"matrix-{points}.txt", 1e-4 * np.exp(-distance / 100), fmt="%.6g")
    return only(pseudodata(folder, points, DIS) | {"covariance": str(path)})


def observables(count: int) -> Settings:
    random, partons = np.random.default_rng(0), ["g", "u", "d", "ubar", "dbar", "s", "d / u", "s / ubar"]
    x, q = 10 ** random.uniform([-4, 0.3], [-0.4, 3], (count, 2)).T
    return {f"o{k}": {"pdf": partons[k % 8], "x": x[k], "q": q[k]} for k in range(count)}


def default(**settings: object) -> Settings:
    return {"extends": "default", **settings}


#: For each case: the larger size, the commands, and the configuration for a folder and a size.
CASES: dict[str, tuple[int, list[str], Callable[[Path, int], Settings]]] = {
    "points": (
        25_000,
        [*SURROGATE, "lm-scan"],
        lambda folder, n: only(*(pseudodata(folder, n * k // 5, DIS, seed=j) for j, k in enumerate((4, 1)))),
    ),
    "ratio": (20_000, [*SURROGATE, "lm-scan"], lambda folder, n: only(pseudodata(folder, n, RATIO))),
    "matrix": (3000, ["data", "sample"], with_matrix),
    "training": (
        200_000,
        SURROGATE,
        lambda _, n: default(sample={"train": n // 2, "test": n // 2}),
    ),
    "observables": (4990, ["predict --pdf CT18NNLO"], lambda _, n: default(observables=observables(n))),
    "scans": (200, ["lm-scan --with-inputs"], lambda _, n: default(observables=observables(n))),
    "replicas": (
        10_000,
        ["replicas --with-inputs"],
        lambda _, n: default(replicas={"count": n, "members": 100}),
    ),
}


def timed(folder: Path, case: str, size: int) -> list[tuple[float, float]]:
    """Seconds and GB of each command of a case. What ``--with-inputs`` would add is made beforehand."""
    _, commands, settings = CASES[case]
    (config := folder / f"{case}-{size}.yaml").write_text(json.dumps(settings(folder, size)))
    found = []
    for verb, *words in map(str.split, commands):
        run = ["--run-dir", folder / ("default" if "--with-inputs" in words else config.stem)] * (
            verb != "data"
        )
        if "--with-inputs" in words:
            command(*PDFSCAN, "validate", config, *run, "--with-inputs")
        found.append(command(*PDFSCAN, verb, config, *run, *words))
    return found


def main(cases: list[str]) -> None:
    if unknown := set(cases) - set(CASES):
        raise SystemExit(f"there is no case '{unknown.pop()}', but {', '.join(CASES)}")
    row("case", "from, to", "command", "small, seconds", "large, seconds", "ratio", "large, GB")
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases or CASES:
            size, commands, _ = CASES[case]
            small, large = (timed(Path(scratch), case, n) for n in (size // 10, size))
            for words, (before, _), (after, memory) in zip(commands, small, large):
                row(
                    case,
                    f"{size // 10:,} to {size:,}",
                    words.split()[0],
                    before,
                    after,
                    after / before,
                    memory,
                )


if __name__ == "__main__":
    main(sys.argv[1:])
