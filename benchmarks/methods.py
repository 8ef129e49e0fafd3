"""Replicas, the posterior and closure tests on ``global``: their times, and the tables of docs/four-methods.md.

Give a folder to keep the run in; by default it is a temporary one.
"""

import json
import sys
import tempfile
from pathlib import Path

from common import PDFSCAN, command, row

import pdfscan

SETTINGS = {
    "tolerance": {"kind": "fixed", "delta_chi2": 1, "confidence": 68},
    "lm_scan.observables": ["gluon", "strange", "d_over_u", "rs", "dbar_over_ubar"],
}


def timed(stage: str, run: Path, settings: dict[str, object]) -> None:
    options = [word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")]
    row(stage, *command(*PDFSCAN, stage, "global", "--run-dir", run, "--force", *options))
    print(pdfscan.load("global", run, settings).summary(stage), flush=True)


def main(run: Path) -> None:
    command(*PDFSCAN, "validate", "global", "--run-dir", run, "--with-inputs")
    row("command", "seconds", "GB")
    for stage in ("replicas", "posterior", "closure"):
        timed(stage, run, SETTINGS)
    print(pdfscan.load("global", run, SETTINGS).compare())
    timed("closure", run, SETTINGS | {"closure.truth": "chebyshev"})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
