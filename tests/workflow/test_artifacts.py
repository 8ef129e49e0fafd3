"""Versions, staleness and damage."""

import errno
import json
import shutil

import numpy as np
import pytest
from support import SMALL, STAGES, UNFINISHED, cli, options, states, summary

from pdfscan.storage import cache_folder


@pytest.mark.parametrize(
    ("settings", "stale"),
    [
        ({"name": "other", "submit.cpus": 8, "lm_scan.plots": 0}, []),
        ({"observables.up.x": 0.2}, ["lm-scan"]),
        ({"lm_scan.points": 9}, ["lm-scan"]),
        ({"meta_combine.directions": 3}, ["meta-combine"]),
        ({"tolerance.delta_chi2": 10}, STAGES[4:]),
        ({"hessian.step": 1}, STAGES[4:]),
        ({"validation.total_error": 1e-2}, STAGES[3:]),
        ({"train.quadratic": 8}, STAGES[2:]),
        ({"seed": 2}, STAGES),
        ({"datasets.NMC_NC_NOTFIXED_EM-F2.weight": 2}, STAGES),
    ],
)
def test_a_setting_makes_exactly_its_stages_stale(small_run, settings, stale):
    assert states(small_run, settings) == {
        stage: "stale" if stage in stale else "current" for stage in STAGES
    }


def test_the_manifest_and_a_second_run(run_copy):
    manifest = json.loads((run_copy / "train/current/manifest.json").read_text())
    assert {"format_version", "code_version", "settings", "seed", "inputs", "outputs", "seconds"} <= set(
        manifest
    )
    assert manifest["settings"]["train"]["quadratic"] == 10 and set(manifest["inputs"]) == {
        "sample",
        "compute-truth",
    }
    before = {path: path.stat().st_mtime_ns for path in run_copy.rglob("*") if path.is_file()}
    assert cli("run", SMALL, "--run-dir", run_copy).count("up to date") == 7
    assert before == {path: path.stat().st_mtime_ns for path in run_copy.rglob("*") if path.is_file()}


def test_versions_are_kept_and_reused(run_copy):
    first = summary(run_copy, "lm-scan")
    cli("lm-scan", SMALL, "--run-dir", run_copy, "--set", "observables.up.x=0.2")
    assert str((run_copy / "lm-scan/current").readlink()) == "v2" and summary(run_copy, "lm-scan") != first
    assert "up to date" in cli("lm-scan", SMALL, "--run-dir", run_copy)
    assert str((run_copy / "lm-scan/current").readlink()) == "v1" and summary(run_copy, "lm-scan") == first


def test_stale_or_missing_input_names_the_command(run_copy, tmp_path):
    error = cli("lm-scan", SMALL, "--run-dir", run_copy, "--set", "train.quadratic=8", status=2)
    assert (
        "train stage is stale ('train' changed); run 'pdfscan train" in error
        and "--set train.quadratic=8" in error
    )
    assert "run 'pdfscan sample" in cli("validate", SMALL, "--run-dir", tmp_path / "empty", status=2)


def test_a_new_set_adds_one_table_and_editing_it_makes_the_fit_stale(small_run, tmp_path, monkeypatch):
    (data := tmp_path / "data.csv").write_text("x,Q2,value,stat\n0.1,10,0.41,0.01\n")
    settings = {"datasets.mine": {"csv": str(data), "theory": {"process": "dis"}}}
    for kind in ("hoppet", "measurements"):
        shutil.copytree(cache_folder() / kind, tmp_path / "cache" / kind, ignore=UNFINISHED)
    monkeypatch.setenv("PDFSCAN_CACHE", str(tmp_path / "cache"))
    for own, tables in (({}, 4), (settings, 5)):
        cli("sample", SMALL, "--run-dir", tmp_path, *options(own))
        assert len(list((tmp_path / "cache/tables").glob("*.npz"))) == tables
    assert states(tmp_path, settings)["sample"] == "current"
    data.write_text("x,Q2,value,stat\n0.1,10,0.42,0.01\n")
    assert states(tmp_path, settings)["sample"] == "stale"


@pytest.mark.parametrize("damage", ["truncate", "flip", "delete", "summary", "manifest"])
def test_a_damaged_artifact_is_refused_and_the_rerun_gives_the_same_numbers(run_copy, damage):
    folder, before = run_copy / "train/v1", summary(run_copy, "lm-scan")["scans"]
    path = folder / {"summary": "summary.json", "manifest": "manifest.json"}.get(damage, "components.npz")
    content = path.read_bytes()
    path.unlink()
    if damage != "delete":
        changed = {
            "truncate": content[:-100],
            "flip": content[:200] + bytes([content[200] ^ 1]) + content[201:],
        }
        path.write_bytes(
            changed.get(damage, content.replace(b'"seed": 1', b'"seed": 2').replace(b"components", b"paper"))
        )
    assert "damaged" in cli("status", SMALL, "--run-dir", run_copy)
    assert f"{path.name} is missing or was changed); run 'pdfscan train" in cli(
        "lm-scan", SMALL, "--run-dir", run_copy, status=2
    )
    cli("run", SMALL, "--run-dir", run_copy)
    assert (
        folder.is_dir()
        and summary(run_copy, "lm-scan")["scans"] == before
        and set(states(run_copy).values()) == {"current"}
    )


@pytest.mark.parametrize("keep_links", [True, False])
def test_a_moved_run_with_another_cache_stays_current(small_run, tmp_path, monkeypatch, keep_links):
    moved = shutil.copytree(small_run, tmp_path / "else where", symlinks=keep_links)
    with monkeypatch.context() as patch:
        patch.setenv("PDFSCAN_CACHE", str(tmp_path / "cache"))
        assert set(states(moved).values()) == {"current"}
    cli("hessian", SMALL, "--run-dir", moved, "--force")
    assert (moved / "hessian/current").readlink().name == "v2" and set(states(moved).values()) == {"current"}


def test_a_surrogate_that_misses_its_thresholds_is_refused(run_copy):
    poor = ["--run-dir", run_copy, "--set", "validation.dataset_error=1e-14"]
    assert "failed validation" in cli("run", SMALL, *poor, status=1)
    assert summary(run_copy, "validate")["passed"] is False
    for stage in ("lm-scan", "hessian"):
        assert "failed validation" in cli(stage, SMALL, *poor, status=2)
    cli("lm-scan", SMALL, *poor, "--set", "lm_scan.likelihood=exact")


def test_replica_k_depends_only_on_the_seed_and_k(small_run, tmp_path):
    cli("sample", SMALL, "--run-dir", tmp_path, *options({"sample.train": 40, "sample.test": 20}))
    few, many = (np.load(run / "sample/current/replicas.npz")["parameters"] for run in (tmp_path, small_run))
    assert few[:60] == pytest.approx(many[:60], rel=1e-12)
    members = np.load(small_run / "sample/current/fit.npz")["members"]
    r = (many[:1750] - members[0]) @ np.linalg.inv((members[1::2] - members[2::2]) / 2)
    assert r.var() == pytest.approx(6**-0.5, rel=0.05)


@pytest.mark.parametrize(
    ("call", "code", "lacks"),
    [("fcntl.flock", errno.ENOLCK, "file locks"), ("os.symlink", errno.EPERM, "symbolic links")],
)
def test_an_unfit_file_system_is_named_before_any_work(tmp_path, monkeypatch, call, code, lacks):
    def unsupported(*_, **__):
        raise OSError(code, "not supported")

    monkeypatch.setattr(call, unsupported)
    monkeypatch.setattr("pdfscan.workflow.stages.sample.run", None)
    error = cli("sample", SMALL, "--run-dir", tmp_path, status=2)
    assert str(tmp_path) in error and f"has no {lacks}" in error and "--run-dir" in error


def test_a_newer_format_is_named(run_copy):
    path = run_copy / "sample/v1/manifest.json"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 99'))
    assert "needs a newer pdfscan" in cli("status", SMALL, "--run-dir", run_copy, status=2)
