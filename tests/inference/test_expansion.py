"""The expansion, on which scans take their Newton steps, against the exact theory that it is made from."""

from types import SimpleNamespace

import pytest
import torch
from support import SMALL, analyses_of, ends

import pdfscan
from pdfscan.analysis.scans import Quantity, scan
from pdfscan.dual import Dual
from pdfscan.inference.lagrange import Scanner
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.surrogate import expanding
from pdfscan.surrogate.expansion import Expansion
from pdfscan.theory.expressions import Call
from pdfscan.theory.fk_tables import Bilinear, FkTable, Linear
from pdfscan.theory.predictor import exact_components


@pytest.fixture(scope="module")
def surface(small_run):
    return analyses_of(pdfscan.load(SMALL, small_run)).surface


def test_it_is_right_at_points_that_it_was_not_made_for(surface):
    model, minimum = surface.model, surface.minimum
    found = expanding.expand(model, minimum.parameters, minimum.t0)
    likelihood = found.likelihood(model, minimum.t0)
    assert found.divided.tolist() == [0, 0, 1] and found.core.shape[1] < 2 * model.predictor.sizes[2] + 40
    far = surface.pool.far
    assert surface.pool.far_rise.median() > 50
    assert (likelihood.chi2(far) - surface.final.chi2(far)).largest().max() < 0.5
    assert not surface.guide_is_local


def test_a_fit_in_memory_scans_on_the_expansion_of_a_run(surface):
    own, far = analyses_of(pdfscan.fit(SMALL)).surface.guide, surface.pool.far
    assert (own.chi2(far) - surface.guide.chi2(far)).largest().max() < 1e-3


def test_dividing_a_ratio_exactly_removes_its_error(surface, monkeypatch):
    """Without a truncation, the ratio of NMC is all that a second-order polynomial gets wrong."""
    model, minimum, far = surface.model, surface.minimum, surface.pool.far
    monkeypatch.setattr(expanding, "_LINEAR", 1e-5)
    errors = []
    for poor in (1, 0):
        monkeypatch.setattr(expanding, "_POOR", poor)
        found = expanding.expand(model, minimum.parameters, minimum.t0, far)
        assert found.divided.tolist() == [0, 0, not poor]
        errors.append(
            (found.likelihood(model, minimum.t0).chi2(far) - surface.final.chi2(far)).datasets[:, 2]
        )
    assert errors[1].abs().max() < 1e-4 and errors[0].abs().max() > 1


def test_the_cross_terms_of_bilinear_tables_are_their_second_differences():
    random = torch.Generator().manual_seed(0)
    weights, left, core, right, centre, moves = (
        torch.randn(shape, dtype=torch.float64, generator=random)
        for shape in [(2, 7), (7, 3), (3, 5, 4), (7, 4), (1, 7), (3, 7)]
    )
    components = exact_components(FkTable([Linear(weights), Bilinear(left, core, right)], 1e-3), None)
    i, j = torch.triu_indices(3, 3)
    both, first, second, neither = (
        components.hidden(SimpleNamespace(grid=Dual(centre + own))).value
        for own in (moves[i] + moves[j], moves[i], moves[j], 0)
    )
    assert torch.allclose(components.cross_terms(moves, i, j), both - first - second + neither)


def test_scans_on_it_equal_those_on_the_exact_likelihood(small_run):
    quick, exact = (
        pdfscan.load(SMALL, small_run, {"lm_scan.likelihood": kind}).scan("d_over_u")
        for kind in ("surrogate", "exact")
    )
    assert ends(quick) == pytest.approx(ends(exact), abs=5e-4 * (exact.upper.value - exact.lower.value))
    for name, curve in exact.profile.datasets.items():
        assert quick.profile.datasets[name] == pytest.approx(curve, abs=0.05)


def test_single_precision_in_the_core_hardly_changes_chi2(surface, monkeypatch):
    points = surface.pool.far[surface.pool.far_rise < 200]

    def chi2():
        expansion = expanding.expand(surface.model, surface.best, surface.minimum.t0)
        return expansion.likelihood(surface.model, surface.minimum.t0).chi2(points).total

    rounded = chi2()
    monkeypatch.setattr(Expansion, "_rounded_core", property(lambda self: self.core))
    assert 0 < (chi2() - rounded).abs().max() < 1e-4


def test_a_tilt_is_the_difference_of_two_gradients(surface, monkeypatch):
    """The reference is central differences of both chi2, which need the core in double precision."""
    monkeypatch.setattr(Expansion, "_rounded_core", property(lambda self: self.core))
    monkeypatch.setattr(expanding, "_POOR", 1)
    rough = expanding.expand(surface.model, surface.best, surface.minimum.t0)
    rough = rough.likelihood(surface.model, surface.minimum.t0)
    scanner = Scanner(surface.final, surface.best[None], Tolerance("fixed", 100, 90), rough)
    point = surface.pool.far[surface.pool.far_rise.argmax()]
    steps = 1e-5 * torch.eye(len(point), dtype=point.dtype)
    above, below = (
        surface.final.chi2(point + move).total - rough.chi2(point + move).total for move in (steps, -steps)
    )
    tilt = scanner.tilt(point[None], torch.zeros(1).long()).slope[0]
    assert tilt.abs().max() > 1e-2
    assert tilt.tolist() == pytest.approx(((above - below) / 2e-5).tolist(), rel=1e-4, abs=1e-4)


def test_an_observable_without_a_value_does_not_spoil_the_other_scans_of_its_batch(small_run):
    analyses = analyses_of(pdfscan.load(SMALL, small_run))
    up, tolerance = analyses.formulas.quantity("up"), analyses.tolerance()
    alone = scan(analyses.surface, [up], 3, tolerance).scans["up"]
    edge = (alone.central + alone.lower.value) / 2
    root = Quantity("root", "root", Call("sqrt", (Call("-", (up.formula, edge)),)))
    together = scan(analyses.surface, [up, root], 3, tolerance).scans["up"]
    assert ends(together) == pytest.approx(ends(alone), rel=1e-4)
