"""``--device cuda``, on a real GPU where there is one, and else under CUDA's rules on the CPU."""

import gc

import numpy as np
import pytest
import torch
from simulated_gpu import SimulatedGpu
from support import SMALL, cli, ends, options, summary

import pdfscan
from pdfscan.workflow.machine import Machine


@pytest.fixture
def gpu(monkeypatch):
    if torch.cuda.is_available():
        yield
        return
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    with SimulatedGpu() as simulated:
        yield
    assert simulated.calls


@pytest.mark.parametrize("own", [0, 700])
def test_the_garbage_collector_is_left_as_the_user_set_it(own):
    before = gc.get_threshold()
    gc.set_threshold(own)
    try:
        with Machine().active():
            assert gc.get_threshold()[0] > own or gc.get_threshold()[0] == own == 0
        assert gc.get_threshold() == (own, *before[1:])
    finally:
        gc.set_threshold(*before)


def test_cuda_without_a_gpu_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert "no CUDA GPU" in cli("sample", SMALL, "--run-dir", tmp_path, "--device", "cuda", status=2)


def test_misplaced_tensors_are_caught(gpu):
    on_cpu = torch.ones(2)
    with Machine("cuda").active():
        for mistake in (lambda: torch.ones(2) + on_cpu, lambda: np.asarray(torch.ones(2))):
            with pytest.raises((AssertionError, RuntimeError, TypeError)):
                mistake()


def test_every_stage_gives_the_results_of_the_cpu(small_run, gpu, tmp_path):
    analyses = {
        "bands": {"flavours": "u", "points": 3},
        "ratio_map": {"flavours": ["u", "d"], "x": [0.2, 0.4]},
        "removal": "up",
        "contours": [["up", "d_over_u"]],
        "sensitivities": {"points": 3},
        "export": ["up"],
    }
    cli("run", SMALL, "--run-dir", tmp_path, "--device", "cuda", *options({"lm_scan": analyses}))
    ours, theirs = (summary(run, "lm-scan")["scans"]["up"] for run in (tmp_path, small_run))
    assert ends(ours) == pytest.approx(ends(theirs), rel=1e-4)


def test_a_run_made_on_the_cpu_is_used_on_the_gpu(small_run, gpu):
    fits = [pdfscan.load(SMALL, small_run, device=device) for device in ("cuda", "cpu")]
    written = str(small_run / "hessian/current/small_hessian")
    assert fits[0].chi2()["total"] == pytest.approx(fits[1].chi2()["total"])
    assert ends(fits[0].scan("up")) == pytest.approx(ends(fits[1].scan("up")), rel=1e-4)
    predicted = [pdfscan.predict(SMALL, written, device=device)["chi2"] for device in ("cpu", "cuda")]
    assert predicted[0] == pytest.approx(predicted[1])
