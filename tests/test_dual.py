"""First and second derivatives, against PyTorch's automatic differentiation and finite differences."""

import pytest
import torch
from support import SMALL, model_of, needs_shared

from pdfscan.config.build.formulas import Formulas
from pdfscan.dual import Dual, bilinear, concatenate, go_back, quadratic
from pdfscan.factored import mapped
from pdfscan.theory.observables import Observables


def check(function, point):
    """``function`` maps a Dual (1, par) to a Dual (1, n)."""
    dual = function(Dual.variables(point[None]))
    weight = torch.linspace(-1, 2, dual.value.shape[1], dtype=torch.float64)[None]
    steps = 1e-5 * torch.eye(len(point), dtype=torch.float64)
    above, below = (function(Dual.variables(point + sign * steps)) for sign in (1, -1))
    slope = (above.value - below.value) / 2e-5
    curvature = (above.slope - below.slope) @ weight[0] / 2e-5
    gradient = go_back([function(Dual.for_gradient(point[None]))], [weight])[0]
    assert torch.allclose(gradient[0], dual.slope[0] @ weight[0])
    assert torch.allclose(dual.slope[0], slope, rtol=1e-5, atol=1e-6 * float(slope.abs().max()))
    assert torch.allclose(
        dual.curvature(weight)[0], curvature, rtol=1e-4, atol=1e-6 * float(curvature.abs().max())
    )


@torch.inference_mode(False)
def test_every_operation_matches_autograd():
    generator = torch.Generator().manual_seed(1)
    point, matrix, core = (
        torch.rand(shape, dtype=torch.float64, generator=generator) + 0.5
        for shape in ((4,), (4, 5), (2, 3, 3))
    )

    def function(p):
        left, right = (p.log().tanh() + p**1.5 / p.exp()).projections(matrix, [2, 3])
        return concatenate(
            [bilinear(left, core, right).asinh() * (2 - right), 1 / left[torch.tensor([1, 0, 1])]]
        )

    dual, weight = function(Dual.variables(point[None])), torch.arange(6.0, dtype=torch.float64)
    assert torch.allclose(
        dual.slope[0].T, torch.func.jacrev(lambda p: function(Dual(p[None])).value[0])(point)
    )
    assert torch.allclose(
        dual.curvature(weight[None])[0],
        torch.autograd.functional.hessian(lambda p: function(Dual(p[None])).value[0] @ weight, point),
    )


def derivatives(function, points):
    """The values, the tangents and a weighted Hessian of ``function`` at ``points`` (row, par)."""
    dual = function(Dual.variables(points))
    weight = torch.linspace(-1, 2, dual.value.numel(), dtype=torch.float64).view_as(dual.value)
    return dual.value, dual.slope, dual.curvature(weight)


@pytest.mark.parametrize(("precision", "error"), [(torch.float64, 1e-12), (torch.float32, 1e-5)])
def test_a_quadratic_form_is_the_bilinear_one(precision, error):
    generator = torch.Generator().manual_seed(1)
    points, core = (
        torch.rand(shape, dtype=torch.float64, generator=generator) for shape in ((3, 4), (4, 5, 4))
    )
    core = core + core.permute(2, 1, 0)
    torch.testing.assert_close(
        derivatives(lambda p: quadratic(p.exp(), core.to(precision)), points),
        derivatives(lambda p: bilinear(p.exp(), core, p.exp()), points),
        rtol=error,
        atol=100 * error,
    )


@pytest.mark.parametrize(
    "use",
    [
        lambda one: one,
        lambda one: one / 3.0,
        lambda one: one[2:5],
        lambda one: one[torch.tensor([7, 7, 39])],
        lambda one: one[torch.tensor([[1], [30], [8]])].exp(),
        lambda one: one[torch.arange(40).flip(0)],
    ],
)
def test_a_tangent_kept_as_factors_acts_like_one_that_is_written_out(use):
    generator = torch.Generator().manual_seed(1)
    points, matrix, offset = (
        torch.rand(shape, dtype=torch.float64, generator=generator) for shape in ((3, 4), (4, 40), (40,))
    )
    torch.testing.assert_close(
        derivatives(lambda p: use(mapped(p.tanh(), matrix, offset)), points),
        derivatives(lambda p: use(p.tanh() @ matrix + offset), points),
    )


@pytest.mark.parametrize("leading", [(), (1,), (3,), (5, 2)])
def test_each_row_gets_its_own_matrix_whatever_axes_come_first(leading):
    generator = torch.Generator().manual_seed(1)
    values, tangent, matrices = (
        torch.rand(shape, dtype=torch.float64, generator=generator)
        for shape in ((*leading, 3, 2), (*leading, 3, 6, 2), (3, 2, 4))
    )
    product = Dual(values, tangent) @ matrices
    torch.testing.assert_close(product.value, torch.einsum("...rn,rnm->...rm", values, matrices))
    torch.testing.assert_close(product.slope, torch.einsum("...rpn,rnm->...rpm", tangent, matrices))


@pytest.mark.parametrize(
    ("config", "names"),
    [
        ("default", ["NMC_NC_NOTFIXED_EM-F2", "DYE866_Z0_800GEV_DW_RATIO_PDXSECRATIO"]),
        ("pion", ["WA70-plus", "H1"]),
    ],
)
def test_chi2_matches_finite_differences(config, names):
    if config == "pion":
        needs_shared()
    model = model_of(config, names)
    likelihood = model.likelihood(model.predictions(model.form.parameters.start[None])[0])

    def chi2(parameters):
        terms = likelihood.terms(model.form.at(parameters))
        residuals = concatenate(terms.residuals)
        return (residuals * residuals).sum() + (terms.offset or 0.0)

    check(chi2, model.form.parameters.start + 0.02)


def test_observables_match_finite_differences():
    observables = {
        "a": {"pdf": "sqrt(g) * log(u / d(0.2, 1.295))^2", "x": 0.1, "q": 50},
        "b": {"moment": "1 / uv", "q": 3},
    }
    model = model_of(SMALL, settings={"observables": observables})
    formulas = Formulas(model.config, model, model.config.observables)
    both = Observables([formulas.single(name) for name in "ab"], model.evolution, model.form.mixing)
    check(lambda parameters: both(model.form.at(parameters)), model.form.parameters.start)
