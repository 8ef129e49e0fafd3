"""``pdfscan clean`` removes what is obsolete, and nothing else. Each test has a cache of its own."""

import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, cli, options, states

from pdfscan.artifacts import Run
from pdfscan.storage import cache_folder, cached, recording_cache_use


@pytest.fixture
def run(run_copy, tmp_path, monkeypatch):
    monkeypatch.setenv("PDFSCAN_CACHE", str(tmp_path / "cache"))
    return run_copy


def entry(key, days_ago=0):
    """The path of a new entry of the cache."""
    with recording_cache_use() as used:
        cached("tables", key, lambda: {"a": np.zeros(3)})
    os.utime(path := cache_folder() / used.pop(), (time.time() - days_ago * 86400,) * 2)
    return path


def version(folder, entries=(), sources=(), stage="hessian"):
    """A new version, as other settings would leave it, which used some entries of the cache and some files."""
    record = {
        "fingerprint": "other",
        "inputs": {},
        "cache_entries": [f"tables/{path.name}" for path in entries],
        "sources": dict.fromkeys(map(str, sources), ""),
    }
    with Run(folder).draft(stage) as draft:
        (draft / "set.dat").write_text("1")
        return Run(folder).publish(stage, draft, record).folder


def clean(run, *words, status=0):
    return cli("clean", SMALL, "--run-dir", run, *words, status=status)


def everything(folder):
    return {path for path in folder.rglob("*") if path.suffix != ".lock" and path.name != ".lock"}


def test_old_versions_go_when_told_and_both_kinds_of_current_ones_stay(run, tmp_path):
    old, linked = version(run), version(run)
    (run / "train/.partial-1").mkdir()
    before = everything(tmp_path)
    listing = clean(run)
    assert str(old) in listing and "--yes" in listing and everything(tmp_path) == before
    assert "removed" in clean(run, "--yes")
    assert before - everything(tmp_path) == {
        old,
        old / "set.dat",
        old / "manifest.json",
        run / "train/.partial-1",
    }
    assert linked.is_dir() and "up to date" in cli("hessian", SMALL, "--run-dir", run)
    assert set(states(run).values()) == {"current"}


def test_a_real_stage_records_the_entries_that_it_used(small_run):
    used = Run(small_run).current("sample").manifest["cache_entries"]
    assert sum(name.startswith("tables/") for name in used) == 4
    assert all((cache_folder() / name).is_file() for name in used)


def test_cache_entries_go_only_if_no_run_uses_them(run, tmp_path):
    obsolete, of_current, of_other, of_moved = (entry(k, 100 * (k > 0)) for k in range(4))
    recent, idle = entry("recent", 29), entry("idle", 31)
    download, foreign = (cache_folder() / folder / idle.name for folder in ("data", "another program"))
    for path in (download, foreign):
        path.parent.mkdir()
        shutil.copy2(idle, path)
    mine = shutil.copy2(idle, idle.with_name("mine.npz"))
    version(run, [obsolete, of_current, of_other, of_moved])
    version(run, [of_current])
    version(tmp_path / "far/other", [of_other])
    version(tmp_path / "far/moved", [of_moved])
    (tmp_path / "far/moved").rename(tmp_path / "far/unknown")
    before = everything(cache_folder())
    clean(run, "--yes")
    assert before - everything(cache_folder()) == {obsolete, idle}
    clean(run, "--yes", "--days", 0)
    assert set(idle.parent.glob("*.npz")) == {of_current, of_other, mine}
    assert download.exists() and foreign.exists() and not recent.exists()


def test_versions_that_others_use_or_have_added_to_stay(run, tmp_path):
    read, linked, added, _ = (version(run) for _ in range(4))
    version(tmp_path / "far/reader", sources=[read / "set.dat"])
    (tmp_path / "beside/hessian").mkdir(parents=True)
    (tmp_path / "beside/hessian/current").symlink_to(linked)
    (added / "notes.txt").write_text("mine")
    before = everything(tmp_path)
    output = clean(run, "--yes")
    assert everything(tmp_path) == before
    assert all(text in output for text in ("far/reader uses it", "beside uses it", "notes.txt was added"))


def test_a_version_stays_if_its_user_recorded_it_before_the_project_moved(run, tmp_path):
    read, _ = version(run), version(run)
    version(
        tmp_path / "beside", sources=[Path("/before/the/move", run.name, "hessian", read.name, "set.dat")]
    )
    assert "beside uses it" in clean(run, "--yes") and read.exists()


def test_links_are_not_followed(run, tmp_path):
    outside = version(tmp_path / "far/away", stage="train")
    (run / "train/v7").symlink_to(outside)
    for _ in range(2):
        version(run)
    (run / "hessian").rename(tmp_path / "far/hessian")
    (run / "hessian").symlink_to(tmp_path / "far/hessian")
    (cache_folder() / "tables").mkdir()
    (cache_folder() / "tables" / f"{'0' * 32}.npz").symlink_to(outside / "set.dat")
    before = everything(tmp_path)
    assert "nothing to remove" in clean(run, "--yes", "--days", 0) and everything(tmp_path) == before


def test_only_shards_of_other_settings_are_abandoned(run_copy, tmp_path, monkeypatch):
    for points in (3, 5):
        settings = options({"lm_scan.points": points})
        cli("lm-scan", SMALL, "--run-dir", run_copy, *settings, "--shard", "1/2")
    monkeypatch.setenv("PDFSCAN_CACHE", str(tmp_path / "cache"))
    cli("submit", SMALL, "--run-dir", run_copy, *settings, "--scheduler", "slurm", "--dry-run")
    assert "batch jobs of the last day" in clean(run_copy, *settings, "--yes")
    shutil.rmtree(run_copy / "jobs")
    assert "abandoned shards" in clean(run_copy, *settings, "--yes")
    assert len(list(run_copy.glob("lm-scan/shards/*"))) == 1
    assert "missing shards of 2: 0\n" in cli("status", SMALL, "--run-dir", run_copy, *settings)


@pytest.mark.parametrize("job", [Run.locked, Run.sharing])
def test_nothing_is_removed_beside_a_running_job(run, job):
    old, _ = version(run), version(run)
    with job(Run(run), "lm-scan"):
        assert "a job is computing lm-scan" in clean(run, "--yes", status=1)
    assert old.is_dir()


def test_a_run_that_was_never_begun_is_not_made(run, tmp_path):
    assert "nothing to remove" in clean(tmp_path / "absent", "--yes") and not (tmp_path / "absent").exists()
