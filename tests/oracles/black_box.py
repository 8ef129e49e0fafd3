"""A stand-in for another group's fitting code. It shares nothing with pdfscan but the replicas' LHAPDF grids.

It reads a member's file itself and returns the chi2 of two made-up sets of PDF values, and one observable.
Usage: python black_box.py SET_FOLDER [MEMBER] -> JSON in the layout of `pdfscan predict`.
"""

import json
import sys
from pathlib import Path

#: (PDG number, index of the x knot, value, error)
DATA = {
    "ups": [
        (2, 70, 0.365, 0.01),
        (2, 80, 0.47, 0.01),
        (2, 90, 0.61, 0.01),
        (2, 100, 0.75, 0.01),
        (2, 115, 0.65, 0.01),
        (2, 130, 0.34, 0.005),
    ],
    "downs": [
        (1, 70, 0.30, 0.01),
        (1, 80, 0.38, 0.01),
        (1, 90, 0.44, 0.01),
        (1, 100, 0.425, 0.005),
        (1, 115, 0.26, 0.003),
        (21, 85, 1.8, 0.05),
    ],
}


def evaluate(folder, member):
    lines = (folder / f"{folder.name}_{member:04d}.dat").read_text().split("---\n")[1].splitlines()
    scales, pids = len(lines[1].split()), [int(pid) for pid in lines[2].split()]

    def xf(pid, knot):
        return float(lines[3 + knot * scales].split()[pids.index(pid)])

    sets = {
        name: {
            "chi2": sum(((xf(pid, k) - value) / error) ** 2 for pid, k, value, error in rows),
            "points": len(rows),
        }
        for name, rows in DATA.items()
    }
    return {"datasets": sets, "observables": {"product": xf(2, 100) * xf(1, 90)}}


if __name__ == "__main__":
    print(json.dumps(evaluate(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0)))
