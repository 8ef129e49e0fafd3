"""Figures are drawn from stored results, and are no part of a version."""

import json
import shutil
import subprocess
import sys

import pytest
from support import SMALL, TESTS, cli, states, summary

#: Runs a command, and prints which of the slow libraries it imported.
PROBE = """
import sys
from pdfscan.cli import main
main(sys.argv[1:], standalone_mode=False)
print(sorted({"torch", "matplotlib", "scipy"} & set(sys.modules)))
"""


def imports(*arguments):
    done = subprocess.run(
        [sys.executable, "-c", PROBE, *arguments], capture_output=True, text=True, check=True
    )
    assert not done.stderr
    return done.stdout.splitlines()[-1]


def figures(run):
    return {path: path.read_bytes() for ending in ("png", "pdf") for path in run.glob(f"*/v*/*.{ending}")}


def test_lost_figures_change_no_state_and_come_back_the_same_without_torch(run_copy):
    before = figures(run_copy)
    assert {path.parts[-3] for path in before} == {"sample", "validate", "lm-scan", "hessian", "meta-combine"}
    for path in before:
        assert path.name not in json.loads((path.parent / "manifest.json").read_text())["outputs"]
        path.unlink()
    assert set(states(run_copy).values()) == {"current"}
    assert "torch" not in imports("report", SMALL, "--run-dir", run_copy)
    after = figures(run_copy)
    assert {path: after[path] for path in before} == before
    assert all(path.with_suffix(".csv").stat().st_size > 50 for path in after)


def test_an_edited_figure_stays_until_all_are_redrawn(run_copy):
    original = (path := run_copy / "hessian/current/pdfs.png").read_bytes()
    path.write_bytes(b"my own")
    assert cli("run", SMALL, "--run-dir", run_copy).count("up to date") == 7
    assert path.read_bytes() == b"my own" and "bXkgb3du" in (run_copy / "report.html").read_text()
    cli("report", SMALL, "--run-dir", run_copy, "--redraw")
    assert path.read_bytes() == original and set(states(run_copy).values()) == {"current"}


def test_more_plots_are_drawn_into_the_same_version(run_copy):
    before, figure = summary(run_copy, "lm-scan"), run_copy / "lm-scan/v1/scan_up.png"
    assert not figure.exists()
    assert "up to date" in cli("lm-scan", SMALL, "--run-dir", run_copy, "--set", "lm_scan.plots=2")
    assert figure.exists() and (run_copy / "lm-scan/current").readlink().name == "v1"
    assert summary(run_copy, "lm-scan") == before and set(states(run_copy).values()) == {"current"}


def test_a_fault_in_drawing_loses_no_result(run_copy, monkeypatch):
    arguments, figure = ["hessian", SMALL, "--run-dir", run_copy], run_copy / "hessian/v2/pdfs.png"
    with monkeypatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: 1 / 0)
        assert f"warning: {figure} could not be drawn" in cli(*arguments, "--force", draws=False)
    assert states(run_copy)["hessian"] == "current" and not figure.exists()
    assert "up to date" in cli(*arguments) and figure.exists()


def test_several_processes_draw_the_same_figures_as_one(run_copy):
    drawn = []
    for threads in ("1", "3"):
        imports("report", SMALL, "--run-dir", run_copy, "--redraw", "--threads", threads)
        drawn.append(figures(run_copy))
    assert drawn[0] == drawn[1]


def test_figures_that_release_0_1_0_listed_are_no_damage(tmp_path):
    shutil.unpack_archive(TESTS / "files/format-1.tar.xz", tmp_path, filter="data")
    config, before = tmp_path / "stored.yaml", figures(run := tmp_path / "run")
    for path in before:
        path.unlink()
    assert set(states(run, config=config).values()) == {"outdated"}
    cli("report", config, "--run-dir", run)
    assert set(figures(run)) >= {path for path in before if "meta-combine" not in path.parts}


@pytest.mark.parametrize("command", ["run", "status", "--help"])
def test_a_finished_run_imports_no_slow_library(run_copy, command):
    assert imports(command, SMALL, "--run-dir", run_copy) == "[]"
