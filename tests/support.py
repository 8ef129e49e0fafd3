"""Helpers of the tests."""

import gzip
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from pdfscan.cli import main
from pdfscan.config import load_config
from pdfscan.config.build.model import build_model
from pdfscan.config.load import validate_config
from pdfscan.data.files import data_folders, find_file, find_pdf_set
from pdfscan.errors import InputError
from pdfscan.model import FitModel
from pdfscan.pdfsets.evolved import SetState
from pdfscan.workflow import stage
from pdfscan.workflow.pipeline import Pipeline

TESTS = Path(__file__).parent
ROOT = TESTS.parent
SHARED = Path(os.environ.get("PDFSCAN_SHARED", ROOT.parent / "shared")).absolute()
ORACLES = Path(os.environ.get("PDFSCAN_ORACLES", ROOT / ".oracles")).absolute()
#: Three data sets and six free parameters.
SMALL = TESTS / "files" / "small.yaml"
#: The names of the stages of every run, in order.
STAGES = tuple(name for name, one in stage.STAGES.items() if not one.optional)
PDFSCAN = [sys.executable, "-m", "pdfscan"]
#: Files that another worker is still writing.
UNFINISHED = shutil.ignore_patterns(".partial-*", "*.lock")
#: Where tests look for public grids, tables and PDF sets: beside the clone, and wherever the user keeps or
#: has downloaded them. This is fixed on import, before the tests turn to a cache of their own.
DATA_FOLDERS = [SHARED / "data", *data_folders()]


def _absent(message):
    """Skip, except in CI, where everything is at hand and a skipped test would hide that it is not."""
    (pytest.fail if os.environ.get("PDFSCAN_REQUIRE_ALL") else pytest.skip)(message)


def needs(found, what):
    """For a test that runs another program."""
    if not found:
        _absent(f"{what} is not installed")
    return found


def needs_shared():
    """For a test that reads third-party files which ``pdfscan download`` does not fetch."""
    if not (SHARED / "reference").is_dir():
        _absent(f"third-party reference results are not in {SHARED} (set PDFSCAN_SHARED)")
    return SHARED


def needs_file(name):
    """The path of a public file such as ``grids/DYE605.pineappl.lz4``, or of a PDF set such as ``CT18NNLO``."""
    if (path := find_file(name) or find_pdf_set(name)) is None:
        _absent(f"{name} is not in a data folder; 'pdfscan download' fetches it")
    return path


def needs_downloads(*configs):
    """For a test of bundled configurations, which needs only what ``pdfscan download`` fetches for them."""
    for config in configs:
        try:
            Pipeline.open(config).require_files(STAGES)
        except InputError as error:
            _absent(str(error))


def oracle(name, request, environment=None):
    """The JSON that a script of ``oracles/`` prints, run by the Python of one of the environments of .ci/run."""
    python = ORACLES / environment / "bin" / "python" if environment else Path(sys.executable)
    needs(python.exists(), f"{environment} ({python})")
    variables = os.environ | {"NUMBA_CACHE_DIR": str(ORACLES / "numba"), "YADISM_SILENT_MODE": "1"}
    command = [python, TESTS / "oracles" / f"{name}.py", json.dumps(request)]
    done = subprocess.run(command, capture_output=True, text=True, env=variables, check=True)
    return json.loads(next(line for line in done.stdout.splitlines() if line.startswith("{")))


def cli(*arguments, status=0, draws=True):
    """Run a command in this process. A failure must be one line, and never an unexpected one.

    A figure that cannot be drawn is only a warning to users. Here it fails the test, unless ``draws`` is false.
    """
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert ("could not be drawn" not in result.stderr) == draws, result.stderr
    if status and not result.stderr.startswith("Usage"):
        assert (
            result.stderr.count("\n") <= 1 + result.stderr.count("warning: ")
            and "unexpected" not in result.stderr
        ), result.stderr
        assert result.stderr.splitlines()[-1].startswith("error: ")
    return result.stderr if status else result.output


def options(settings):
    return [
        word
        for key, value in settings.items()
        for word in ("--set", f"{key}={json.dumps(value, default=str)}")
    ]


def summary(run, stage):
    return json.loads((Path(run) / stage / "current" / "summary.json").read_text())


def states(run, settings=None, config=SMALL):
    statuses = Pipeline.open(config, run, settings or {}).statuses()
    return {stage: status.state for stage, status in statuses.items()}


def ends(scan):
    return np.array([scan[side]["value"] for side in ("lower", "upper")], dtype=float)


def assert_equal_scans(run, reference):
    for name, scan in summary(reference, "lm-scan")["scans"].items():
        assert ends(summary(run, "lm-scan")["scans"][name]) == pytest.approx(ends(scan), rel=1e-6)


def unpack_pion(fit, folder):
    """Make ``folder`` the LHAPDF set of a reference fit."""
    shutil.copy(fit / "xFitterPI.info", folder)
    (folder / "xFitterPI_0000.dat").write_bytes(gzip.decompress((fit / "xFitterPI_0000.dat.gz").read_bytes()))


@dataclass(frozen=True)
class ModelWithConfig(FitModel):
    """For tests that also look at the settings behind a model."""

    config: object = None


def config_of(config, names=None, settings=None):
    """A bundled configuration cut down to some data sets, or settings given as a mapping."""
    if isinstance(config, dict):
        return validate_config(config)
    loaded = load_config(config, settings or {})
    return loaded.model_copy(
        update={"datasets": {name: loaded.datasets[name] for name in names or loaded.datasets}}
    )


def model_of(config, names=None, settings=None):
    model = build_model(config := config_of(config, names, settings))
    return ModelWithConfig(model.form, model.evolution, model.datasets, model.definition, config)


def analyses_of(fit):
    """What is behind a ``pdfscan.Fit``: its ``surface``, its ``formulas`` and its ``tolerance``."""
    return fit._origin.for_scans()


def predictions(model, pdf_set):
    """By data set, for the set's central member."""
    state = SetState(pdf_set, model.evolution.qcd)
    predictor = model.predictor_for(state.mixing)
    values = predictor.predictions(state).value[0].split(predictor.sizes)
    return {name: own.numpy() for name, own in zip(model.names, values)}
