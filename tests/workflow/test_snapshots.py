"""A stored fit opens from snapshots, gives the same numbers as one that is built, and never uses a stale one."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import SMALL, cli, options

import pdfscan
from pdfscan.storage import cache_folder
from pdfscan.tensors import tensor
from pdfscan.theory.strips import Strip
from pdfscan.workflow import prepared_fit, snapshots
from pdfscan.workflow.pipeline import Pipeline
from pdfscan.workflow.snapshots import kept

ENTRY = "snapshots/one.bin"


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PDFSCAN_CACHE", str(tmp_path))


def test_objects_return_with_their_shared_memory(own_cache):
    whole = tensor(np.arange(1200.0).reshape(30, 40))
    strip = Strip(np.arange(3), whole[5:8, ::2].T)
    kept(
        ENTRY, lambda: {"a": (strip, strip, whole), 2: [slice(1, None), np.array(["x", "yz"]), whole[:0] > 1]}
    )
    found = kept(ENTRY, pytest.fail)
    (first, second, again), (part, names, empty) = found["a"], found[2]
    assert first is second and torch.equal(first.values, strip.values) and torch.equal(again, whole)
    assert (part, names.tolist(), empty.shape, empty.dtype) == (
        slice(1, None),
        ["x", "yz"],
        (0, 40),
        torch.bool,
    )
    assert (cache_folder() / ENTRY).stat().st_size < 1.2 * whole.nbytes


@pytest.mark.parametrize("fault", ["empty", "cut", "flipped", "other code"])
def test_an_unfit_snapshot_is_made_anew(own_cache, monkeypatch, fault):
    kept(ENTRY, lambda: np.zeros(100))
    content = (path := cache_folder() / ENTRY).read_bytes()
    path.write_bytes({"empty": b"", "cut": content[:-9], "flipped": b"\1" + content[1:]}.get(fault, content))
    if fault == "other code":
        monkeypatch.setattr(snapshots, "_source", lambda: "another hash")
    assert kept(ENTRY, lambda: "new") == kept(ENTRY, pytest.fail) == "new"


def test_a_cache_that_cannot_be_written_to_is_no_error(own_cache):
    (cache_folder() / "snapshots").touch()
    assert kept(ENTRY, lambda: 1) == 1


def test_a_scan_reads_no_data_and_imports_no_scipy(small_run, tmp_path, monkeypatch):
    arguments = ["scan", SMALL, "--run-dir", small_run, "d / u", "--x", 0.2, "--q", 5, "--json"]
    with monkeypatch.context() as patch:
        patch.setattr(prepared_fit, "kept", lambda _, build: build())
        cli(*arguments, tmp_path / "built.json")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "pdfscan",
        *map(str, arguments),
        tmp_path / "kept.json",
    ]
    cli(*arguments, tmp_path / "kept.json")
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not [name for name in ("scipy", "matplotlib", "pandas") if f" {name}\n" in imported]
    monkeypatch.setattr(prepared_fit, "build_model", pytest.fail)
    cli(*arguments, tmp_path / "kept.json")
    assert json.loads((tmp_path / "kept.json").read_text()) == json.loads(
        (tmp_path / "built.json").read_text()
    )


def test_weights_and_an_edited_file_get_no_old_snapshot(small_run, tmp_path):
    weighted = pdfscan.load(SMALL, small_run, {"lm_scan.weights": {"NMC_NC_NOTFIXED_EM-F2": 0}})
    assert weighted.chi2().total < pdfscan.load(SMALL, small_run).chi2().total - 50

    (data := tmp_path / "data.csv").write_text("x,Q2,value,stat\n0.1,10,0.41,0.01\n")
    settings = {"datasets.mine": {"csv": str(data), "theory": {"process": "dis"}}, "sample.train": 10}
    cli("sample", SMALL, "--run-dir", tmp_path / "run", *options(settings))
    pipeline = Pipeline.open(SMALL, tmp_path / "run", settings)
    prepared = prepared_fit.PreparedFit(pipeline.config, pipeline.require(["sample"]), None)
    data.write_text("x,Q2,value,stat\n0.1,10,0.91,0.01\n")
    with pytest.raises(pdfscan.StageError, match="was changed while it was in use"):
        prepared.keep("values", lambda: prepared.model.measurements["mine"].values)
