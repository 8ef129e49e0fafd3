"""The Chebyshev form, the strange asymmetry and fitted charm."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.integrate import quad_vec
from scipy.special import eval_chebyt
from support import SMALL, config_of, model_of

import pdfscan
from pdfscan.config.build.approximations import approximations
from pdfscan.config.build.forms import build_form, configured_metamorphs
from pdfscan.config.build.model import build_tolerance, model_without_data
from pdfscan.config.build.written_sets import hessian_set
from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.pdfsets.lhapdf_write import write_set
from pdfscan.qcd import flavours, xgrid
from pdfscan.qcd.evolution import Evolution

BOTH = {"strange_asymmetry": True, "fitted_charm": True}
NO_CHARM = {f"c_percent_{j}": 0 for j in range(5)}
INDEX = flavours.INDEX


class Simple(pdfscan.Form):
    start = {"a": 0.7, "sea": 0.1, "strange": 0.5}  # noqa: RUF012

    def shapes(self, p, x):
        sea, valence = p["sea"] * x**-0.15 * (1 - x) ** 7, x ** p["a"] * (1 - x) ** 3
        return {
            "uv": valence,
            "dv": valence,
            "g": (1 - x) ** 5,
            "ubar": sea,
            "dbar": sea,
            "s": p["strange"] * sea,
        }


def form_of(**settings):
    return build_form(config_of({"parametrisation": settings}))


def scattered(form, rows, spread):
    """Parameters around the start. Those of the further flavours move ten times as far as the others."""
    scale = [
        10 * spread if name.startswith(("s_asym", "c_percent")) else spread for name in form.parameters.names
    ]
    normals = np.random.default_rng(2).standard_normal((rows, len(scale)))
    return form.parameters.start + torch.tensor(normals * scale)


def test_the_chebyshev_form_is_the_formula_with_scipys_polynomials():
    form, x = form_of(form="chebyshev"), np.geomspace(1e-5, 0.95, 30)
    parameters = scattered(form, 1, 0.02)
    known = form.parameters.known
    p = dict(zip(known, form.at(Dual(parameters)).parameter(known).value[0].tolist()))
    shapes = form.at(Dual(parameters)).shapes(tuple(x)).value.view(6, -1).numpy()
    norms = {}
    for name, ours in zip(("uv", "dv", "g", "ubar", "dbar", "s"), shapes):
        series = 1 + sum(p.get(f"{name}_t{k}", 0) * eval_chebyt(k, 1 - 2 * np.sqrt(x)) for k in range(10))
        norms[name] = ours / (x ** p[f"{name}_a1"] * (1 - x) ** p[f"{name}_a2"] * series)
        assert norms[name] == pytest.approx(norms[name][0], rel=1e-8)
    assert norms["dbar"] == pytest.approx(norms["ubar"])


def test_the_chebyshev_form_starts_from_ct18nnlos_grid(ct18):
    form, x = form_of(form="chebyshev"), ct18.groups[0][0].x
    x, six = x[(x >= 1e-5) & (x <= 0.8)], [INDEX[name] for name in flavours.SIX]
    ours = form.xf(form.parameters.start[None], x)[0, six].numpy().T
    assert ours == pytest.approx(ct18.xf(x, np.array([1.295]))[0, :, 0][:, six], rel=0.025)


def test_the_bounds_do_not_depend_on_where_the_fit_starts():
    own, moved = form_of(form="chebyshev"), form_of(form="chebyshev", start={"g_t9": 0.5})
    assert torch.equal(own.at_start().slack().value, moved.at(Dual(own.parameters.start[None])).slack().value)


def test_the_chebyshev_form_has_its_own_degrees():
    inherited = form_of(form="chebyshev", degrees={"valence": 2, "gluon": 2, "sea": 2})
    assert len(inherited.parameters.names) == 53
    assert len(form_of(form="chebyshev", chebyshev_degrees={"sea": 6}, free=["g_a1"]).parameters.names) == 48


@pytest.mark.parametrize("name", ["ct18", "chebyshev", "metamorph", Simple])
def test_all_sum_rules_hold_by_scipys_quadrature(name):
    form = form_of(form=name, **BOTH)
    parameters = scattered(form, 3, 0.03)
    counted = np.array([flavours.vector(**{quark: 1, f"{quark}bar": -1}) for quark in "udsc"])

    def integrands(t):
        xf = form.xf(parameters, np.array([t**4]))[:, :, 0].numpy()
        momenta = np.column_stack([xf.sum(1), xf @ flavours.vector(c=1, cbar=1), xf @ counted[2]])
        return 4 * np.hstack([xf @ counted.T / t, momenta * t**3])

    sums = quad_vec(integrands, 0, 1, epsabs=1e-7)[0]
    assert sums[:, :5] == pytest.approx(np.tile([2, 1, 0, 0, 1], (3, 1)), abs=1e-6)
    assert sums[:, 5] == pytest.approx(parameters[:, -5:].sum(1).numpy() / 100, abs=1e-7)
    assert np.abs(sums[:, 6]).max() > 1e-3


def test_the_derivatives_are_those_of_finite_differences():
    form, step = form_of(**BOTH), 1e-5
    at = scattered(form, 1, 0.03)
    moves = step * torch.eye(at.shape[1], dtype=at.dtype)
    grid, up, down = (form.at(Dual.variables(own)).grid for own in (at, at + moves, at - moves))
    weight = torch.linspace(1, 2, grid.value.shape[1], dtype=at.dtype)
    assert torch.allclose(grid.slope[0], (up.value - down.value) / (2 * step), atol=1e-6)
    assert torch.allclose(
        grid.curvature(weight[None])[0], (up.slope - down.slope) @ weight / (2 * step), atol=1e-2
    )


def test_s_sbar_and_charm_are_positive_within_the_bounds():
    form = form_of(**BOTH, start=dict.fromkeys(NO_CHARM, 1))
    parameters = scattered(form, 500, 0.06)
    slack = form.at(Dual(parameters)).slack().value
    inside = (slack >= 0).all(1)
    lowest = form.xf(parameters, np.geomspace(1e-4, 0.99, 200)).amin(2)
    assert slack.shape[1] == len(form.bound_names) and inside.sum() > 50
    assert (lowest[:, [INDEX["s"], INDEX["sbar"], INDEX["c"]]] < 0).any(0).all()
    assert lowest[inside].min() >= 0


def test_explored_forms_and_the_surrogate_follow():
    config = config_of({"parametrisation": {"form": Simple, **BOTH, "fixed": {"c_percent_0": 0}}})
    candidate = build_form(config, configured_metamorphs(config_of({})))
    assert candidate.parameters.fixed == {"c_percent_0": 0} and "s_asymmetry_3" in candidate.parameters.names
    assert candidate.surrogate_inputs == [*flavours.SIX, "sbar", "c"]
    notes = "\n".join(approximations(config))
    assert "zero net strangeness" in notes and "S-ACOT" in notes and "s = sbar" not in notes


def test_without_any_fitted_charm_the_predictions_are_the_usual_ones():
    plain, extended = (
        model_of(SMALL, None, settings) for settings in ({}, {f"parametrisation.{key}": True for key in BOTH})
    )
    start = plain.form.parameters.start[None]
    usual = plain.predictions(start)
    assert extended.predictions(torch.nn.functional.pad(start, (0, 8))) == pytest.approx(usual, rel=1e-10)
    assert np.abs(extended.predictions(extended.form.parameters.start[None]) / usual - 1).max() > 1e-4


def test_fitted_charm_waits_for_its_threshold_and_then_evolves_as_a_fourth_flavour():
    """HOPPET, started at 2 GeV with four flavours, must carry on from our PDFs there. Momentum is conserved."""
    model = model_of({"parametrisation": {"fitted_charm": True, "start": dict.fromkeys(NO_CHARM, 0.4)}})
    evolution, x = model.evolution, xgrid.NODES
    at_q0 = model.form.xf(model.form.parameters.start[None], x)
    xf = evolution.evolve(at_q0[:, evolution.qcd.inputs].flatten(1), x, np.array([1.3, 2.0, 4.0]))[0]
    assert torch.allclose(xf[:, 0, INDEX["c"]], at_q0[0, INDEX["c"]], atol=1e-12)
    assert xgrid.moment_weights(1) @ xf.sum(2).numpy() == pytest.approx([1, 1, 1], abs=1e-4)
    later = Evolution(replace(evolution.qcd, q0=2.0, q_min=2.0), q_max=4.5)
    again = later.evolve(xf[:, 1, later.qcd.inputs].T.reshape(1, -1), x, np.array([4.0]))[0, :, 0]
    used = (x > 1e-5) & (x < 0.7)
    assert again[used].numpy() == pytest.approx(xf[used, 2].numpy(), rel=1e-3, abs=1e-9)


def test_predict_evolves_a_sets_fitted_charm_as_its_own_grid_has_it(tmp_path):
    config = config_of({"parametrisation": {"fitted_charm": True, "start": dict.fromkeys(NO_CHARM, 0.4)}})
    model = model_without_data(config)
    members = model.form.parameters.start.expand(3, -1)
    write_set(tmp_path, hessian_set(config, model, members, build_tolerance(config), "charmed", ""))
    wanted = {"observables": {"c": {"pdf": "c", "x": 0.3, "q": 10}}}
    own, evolved = (pdfscan.predict(wanted, tmp_path / "charmed", evolve=flag) for flag in (False, True))
    assert evolved.observables["c"] == pytest.approx(own.observables["c"], rel=1e-3)


@pytest.mark.parametrize(
    ("parametrisation", "others", "message"),
    [
        ({"form": "published", "set": "CT18NNLO", "fitted_charm": True}, {}, "has its own flavours"),
        ({"form": "published", "set": "CT18NNLO", "strange_asymmetry": True}, {}, "has its own flavours"),
        ({"form": "metamorph", "hadron": "pion", "fitted_charm": True}, {}, "only to the proton"),
        ({"form": "chebyshev", "hadron": "pion"}, {}, "need 'form: metamorph'"),
        ({"chebyshev_degrees": {"sea": 6}}, {}, "needs 'form: chebyshev'"),
        (BOTH, {"sample": {"around": "ct18"}}, "have s = sbar"),
        (BOTH, {"theory": {"q0": 5}}, "no fitted bottom"),
        (BOTH, {"theory": {"q0": 1.65, "q_min": 1}}, "backwards through its threshold"),
        (BOTH | {"fixed": {"c_percent_2": -1}}, {}, "keep c_percent_2 positive"),
        (BOTH | {"form": Simple, "fixed": {"strange": 0}}, {}, "needs a strange quark"),
    ],
)
def test_what_cannot_work_is_refused(parametrisation, others, message):
    with pytest.raises(InputError, match=message):
        build_form(config_of({"parametrisation": parametrisation, **others}))
