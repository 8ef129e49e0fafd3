"""Compare our reading of nnpdf-data with NNPDF's own reader: each point's value and total error.

    python scripts/compare_nnpdf_data.py [NAME[:VARIANT] ...]

Without names it takes every unpolarised set and variant, which needs some minutes. It prints the sets that
differ or that either reader refuses, and fails if any differs or if only we refuse it.
"""

import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np
import yaml
from nnpdf_data.commondataparser import load_commondata, parse_new_metadata

from pdfscan.data import nnpdf
from pdfscan.data.files import package_folder
from pdfscan.errors import InputError

#: NNPDF's reader turns multiplicative errors into per cent and back, which rounds in the last digits.
TOLERANCE = 1e-10
ROOT = package_folder("nnpdf_data") / "commondata"


def every_set() -> Iterator[tuple[str, str | None]]:
    """All measurements with unpolarised beams. NNPDF's positivity and integrability constraints are none."""
    for path in sorted(ROOT.glob("*/metadata.yaml")):
        for entry in yaml.load(path.read_bytes(), yaml.CSafeLoader)["implemented_observables"]:
            kind = entry["process_type"]
            if not kind.endswith(("_POL", "SHP_ASY")) and not kind.startswith(("POS", "INTEG")):
                name = f"{path.parent.name}_{entry['observable_name']}"
                yield from ((name, variant) for variant in [None, *entry.get("variants", {})])


def theirs(name: str, variant: str | None) -> tuple[np.ndarray, np.ndarray]:
    folder, _, observable = name.rpartition("_")
    data = load_commondata(parse_new_metadata(ROOT / folder / "metadata.yaml", observable, variant))
    squares = np.square(data.systematic_errors().to_numpy(float)).sum(1)
    return data.central_values.to_numpy(float), np.sqrt(squares + np.square(data.stat_errors.to_numpy(float)))


def compare(name: str, variant: str | None) -> tuple[str, str]:
    """The outcome, and its details."""
    try:
        ours = nnpdf.read(name, variant)
    except InputError as error:
        ours, reason = None, str(error)
    try:
        values, errors = theirs(name, variant)
    except Exception as error:
        return ("refused by both", "") if ours is None else ("refused only by NNPDF", repr(error))
    if ours is None:
        return "REFUSED ONLY BY US", reason
    if not np.array_equal(values, ours.values):
        return "DIFFERENT", "values"
    if (bad := ~np.isclose(ours.total_errors(), errors, rtol=TOLERANCE, atol=0)).any():
        return "DIFFERENT", f"rows {np.flatnonzero(bad)}: {ours.total_errors()[bad]}, not {errors[bad]}"
    return "equal", ""


def main(arguments: list[str]) -> int:
    chosen = [(name, variant or None) for name, _, variant in (word.partition(":") for word in arguments)]
    outcomes = Counter[str]()
    for name, variant in chosen or every_set():
        outcome, details = compare(name, variant)
        outcomes[outcome] += 1
        if outcome != "equal":
            print(f"{name}, variant {variant}: {outcome} {details}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
    return int(any(outcome.isupper() for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
