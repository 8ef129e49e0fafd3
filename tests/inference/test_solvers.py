"""The minimiser and the root finder on their own, on problems that have closed forms."""

import time

import pytest
import torch
from toy_likelihoods import independent_sets, toy

from pdfscan.autograd_bridge import through
from pdfscan.dual import Dual, concatenate
from pdfscan.inference.crossing import Probe, first_crossings
from pdfscan.inference.minimise import fit
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.tensors import indices, side_by_side, tensor
from pdfscan.workflow.machine import Machine


@pytest.mark.parametrize(("limits", "expected"), [(None, [1, 1, 0]), ({"a": [-5, 0.5]}, [0.5, 0.25, 0])])
def test_rosenbrocks_curved_valley_is_followed_to_its_minimum_or_to_a_bound(limits, expected):
    """chi2 = 100 (b - a^2)^2 + (1 - a)^2 + c^2 has its floor on b = a^2, and falls along it until a = 1."""
    likelihood, _ = toy(
        lambda p: concatenate([(p[1:2] - p[0:1] * p[0:1]) * 10.0, 1 - p[0:1], p[2:3]]), limits=limits
    )
    found = fit(likelihood, tensor([[-1.2, 1, 0], [3, -4, 2], [0, 0, 0]]), precision=1e-10)
    assert found.converged.all()
    assert found.parameters.flatten().tolist() == pytest.approx(expected * 3, abs=1e-5)


def test_the_root_finder_tells_a_crossing_from_a_jump_and_from_a_flat_path():
    """Delta chi2 is 4 t^2, t^4, a step from t^2 to 200 + t^2 at t = 3, and zero. The tolerance is 100."""

    def probe(t, rows, _inside):
        paths = torch.stack([4 * t**2, t**4, t**2 + 200 * (t > 3), 0 * t], 1)
        return Probe(independent_sets(paths.gather(1, rows[:, None])), t > 0, t > 50, 3 * t)

    best, points = independent_sets([[0]] * 4), indices([[10]] * 4)
    found = first_crossings(probe, Tolerance("fixed", 100, 90), best, points, tensor([1] * 4))
    assert found.crossed.tolist() == [True, True, False, False]
    assert found.jumped.tolist() == [False, False, True, False]
    assert found.runaway.tolist() == [False, False, False, True]
    assert found.t[:2].tolist() == pytest.approx([5, 100**0.25], rel=2.5e-4)
    assert float(found.t[2]) == pytest.approx(3, rel=4e-3)


def test_a_users_function_that_keeps_state_is_safe_in_parallel_parts():
    state = []

    def stateful(values):
        state[:] = [values]
        time.sleep(0.002)
        return 2 * state[0]

    values, parts = tensor(range(8))[:, None], torch.arange(8).split(2)
    with Machine(threads=2).active():
        found = side_by_side(lambda rows: through(stateful, Dual(values[rows])).value, parts)
    assert torch.equal(torch.cat(found), 2 * values)
