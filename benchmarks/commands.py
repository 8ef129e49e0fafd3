"""Time and memory of every command and Python call.

Usage: python benchmarks/commands.py [--keep FOLDER] [GROUP...]. Without groups, all run; --help lists them. The runs
and the cache are made in a temporary folder, or in that of --keep, where a later call finds them again.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from common import PDFSCAN, best_of, command, row

from pdfscan.data.files import data_folders

GROUPS: dict[str, Callable[[], None]] = {}
#: A short command is repeated, and its best time counts.
REPEATS = 3
PUBLISHED = "CT18NNLO"


def group(function: Callable[[], None]) -> None:
    GROUPS[function.__name__.strip("_").replace("_", "-")] = function


def timed(*words: object, repeats: int = 1, title: str = "") -> float:
    """Print the row of a pdfscan command, and return its seconds."""
    seconds, memory = min(command(*PDFSCAN, *words) for _ in range(repeats))
    row(title or " ".join(map(str, words)), seconds, memory)
    return seconds


def finished(config: str) -> Path:
    """The folder of a run that is up to date. Making it is not timed."""
    os.environ["PDFSCAN_CACHE"] = str(Path(f"cache-{config}").absolute())
    command(*PDFSCAN, "run", config)
    return Path("runs", config)


def megabytes(folder: Path) -> str:
    return f"{sum(path.lstat().st_size for path in folder.rglob('*')) / 1e6:.0f} MB"


def from_empty_cache(config: str) -> None:
    run, cache = Path("runs", config), Path(f"cache-{config}").absolute()
    for folder in (run, cache):
        shutil.rmtree(folder, ignore_errors=True)
    os.environ["PDFSCAN_CACHE"] = str(cache)
    timed("run", config, title=f"run {config}, empty cache")
    for path in sorted(run.glob("*/current/manifest.json"), key=lambda path: path.stat().st_mtime):
        manifest = json.loads(path.read_text())
        row(f"  of which {manifest['stage']}", manifest["seconds"], megabytes(path.parent))
    fit = json.loads((run / "sample/current/summary.json").read_text())["best_fit"]
    row("  of which the best fit", fit["seconds"], "")
    row("  the run and the cache on disk", "", f"{megabytes(run)} and {megabytes(cache)}")
    timed("run", config, title=f"run {config} again", repeats=REPEATS)


@group
def default() -> None:
    from_empty_cache("default")


@group
def global_() -> None:
    from_empty_cache("global")


@group
def alpha_s() -> None:
    from_empty_cache("alpha-s")
    script = "import pdfscan, timeit; fit = pdfscan.load('alpha-s'); work = lambda: fit.scan('alpha_s')"
    script += "; print(min(timeit.repeat(work, number=1, repeat=3)))"
    row("a scan of alpha_s, once loaded", float(subprocess.check_output([sys.executable, "-c", script])), "")


@group
def start_up() -> None:
    """One scan of ``global``, and the same after a change of the fit, beside the import of PyTorch."""
    finished("global")
    timed("--help", repeats=REPEATS)
    torch, memory = min(command(sys.executable, "-c", "import torch") for _ in range(REPEATS))
    row("import torch", torch, memory)
    for what in (["d / u", "--x", 0.3, "--q", 100], ["s / g", "--x", 0.02, "--q", 3]):
        row("  more than that import", timed("scan", "global", *what, repeats=REPEATS) - torch, "")
    removed = ["d / u", "--x", 0.3, "--q", 100, "--set", "lm_scan.weights.NMC_NC_NOTFIXED_EM-F2=0"]
    row("  more than that import", timed("scan", "global", *removed) - torch, "")
    for change in ({"cuts.q_min": 2.5}, {"datasets.NMC_NC_NOTFIXED_EM-F2": None}):
        script = f"import pdfscan; pdfscan.fit('global', {change}).scan('d / u', x=0.3, q=100)"
        seconds, memory = command(sys.executable, "-c", script)
        row(f"fit global with {change}, and scan once", seconds, memory)
        row("  more than that import", seconds - torch, "")


@group
def interfaces() -> None:
    """The same scans through each interface. Another value of an unused setting gives each of them work to do."""
    run = finished("default").absolute()
    place = ["default", "--run-dir", str(run), "--set"]
    timed("lm-scan", *place, "lm_scan.contour_rays=5", title="lm-scan as a stage command")
    timed("run", *place, "lm_scan.contour_rays=6", title="lm-scan through run, with the report")
    variables = [f"PDFSCAN={PDFSCAN[0]}", "INSTALLED=", f"ARGS=--run-dir {run} --set lm_scan.contour_rays=7"]
    make = ["make", "-C", Path(__file__).parents[1], "-o", "install", "lm-scan", *variables]
    row("lm-scan through make", *command(*make))
    timed("submit", *place, "lm_scan.contour_rays=8", "--scheduler", "slurm", "--dry-run", title="submit")
    row("lm-scan as a batch script", *command("bash", max(run.glob("jobs/*/lm-scan.sh"))))
    script = "import pdfscan; pdfscan.run('default', settings={'lm_scan.contour_rays': 9}, until='lm-scan')"
    row("lm-scan from Python", *command(sys.executable, "-c", script))
    finished("default")
    timed("clean", "default")
    timed("clean", "default", "--yes")


@group
def tools() -> None:
    run = finished("global")
    for words in (["status", "global"], ["data", "global"], ["schema"], ["download", "global"]):
        timed(*words, repeats=REPEATS)
    timed("report", "global")
    timed("report", "global", "--redraw")
    timed("plot", run, PUBLISHED)
    timed("plot", run, PUBLISHED, "--luminosity", "gg", "--luminosity", "qqbar")
    timed("scan", "global", "{process: ggh, sqrt_s: 13600}", "--plot", "higgs")
    timed("impact", finished("default"), run)


@group
def published() -> None:
    """A published set against the data of ``global``. The first call makes its tables, and the second finds them."""
    finished("global")
    for state in ("first", "again"):
        timed("predict", "global", "--pdf", PUBLISHED, title=f"predict global --pdf {PUBLISHED}, {state}")
    timed("predict", "global", "--pdf", f"{PUBLISHED}/1")
    shutil.rmtree("profiled", ignore_errors=True)
    timed("profile", "atlas-dy", "--pdf", PUBLISHED, "--run-dir", "profiled")


@group
def python() -> None:
    """The calls of a fit that is open already, as in a notebook."""
    finished("global")
    import numpy as np

    import pdfscan

    fit, x = pdfscan.load("global"), np.geomspace(1e-4, 0.5, 1000)
    best = np.array(list(fit.parameters.values()))
    many = best + 1e-3 * np.random.default_rng(0).standard_normal((1000, len(best)))
    scan = fit.scan("d / u", x=0.3, q=100)
    calls: dict[str, Callable[[], object]] = {
        "load, best_fit": lambda: pdfscan.load("global").best_fit,
        "summary": lambda: fit.summary("lm-scan"),
        "xf at 1,000 x": lambda: fit.xf("g", x, 100),
        "xf at 1,000 x, for 1,000 PDFs": lambda: fit.xf("g", x, 100, many),
        "values for 1,000 PDFs": lambda: fit.values("d / u", many, x=0.3, q=100),
        "chi2": fit.chi2,
        "chi2 for 1,000 PDFs": lambda: fit.chi2(many),
        "scan of an expression": lambda: fit.scan("s / g", x=0.02, q=3),
        "scan of a function": lambda: fit.scan(lambda pdf: pdf.xf("s", 0.02, 3) / pdf.xf("g", 0.02, 3)),
        "bands of one flavour at 20 x": lambda: fit.bands("g", points=20),
        "plot": lambda: fit.plot(scan, "scan"),
    }
    for title, call in calls.items():
        row(f"Python: {title}", best_of(2, call), "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group '{unknown.pop()}', but {', '.join(GROUPS)}")
    os.environ["PDFSCAN_DATA_PATH"] = os.pathsep.join(str(folder.absolute()) for folder in data_folders())
    row("command", "seconds", "GB")
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        for name in arguments.groups or GROUPS:
            GROUPS[name]()


if __name__ == "__main__":
    main()
