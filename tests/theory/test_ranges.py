"""Numbers are right within their range, and refused outside it. Also the settings that must reach the theory."""

import numpy as np
import pytest
from observing import observe
from scipy.integrate import quad
from support import SMALL, cli, model_of, options

import pdfscan
from pdfscan.config.build.approximations import approximations
from pdfscan.errors import InputError


def dis_point(tmp_path, x, q2, y, theory, **qcd):
    (tmp_path / "point.csv").write_text(f"x,Q2,y,value,stat\n{x},{q2},{y},1,1\n")
    dataset = {"csv": str(tmp_path / "point.csv"), "theory": {"process": "dis", **theory}}
    model = model_of({"theory": qcd, "datasets": {"mine": dataset}})
    return model.predictions(model.form.parameters.start[None])[0, 0]


@pytest.mark.parametrize("setting", ["theory.q0=1.65", "theory.mc=1.2"])
def test_a_fit_that_would_start_above_the_charm_threshold_is_refused(tmp_path, setting):
    assert "parametrisation has no charm" in cli(
        "sample", SMALL, "--run-dir", tmp_path, "--set", setting, status=2
    )


def test_a_published_set_brings_its_own_charm_above_the_threshold(ct18):
    settings = {"datasets": None, "observables.rs": None, "theory.q0": 1.65}
    settings["observables.charm"] = {"pdf": "c", "x": 0.01, "q": 2}
    theirs = ct18.xf(np.array([0.01]), np.array([2.0]))[0, 0, 0, 9]
    ours = pdfscan.predict("default", "CT18NNLO", settings, evolve=True)
    assert ours["observables"]["charm"] == pytest.approx([theirs], rel=0.01)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({"pdf": "u", "x": 0.99, "q": 10}, "accurate only up to 0.95"),
        ({"pdf": "u(0.3, 10) / u(0.999, 10)"}, "accurate only up to 0.95"),
        ({"process": "hh", "sqrt_s": 13e6}, "below the x grid"),
        ({"process": "tth", "sqrt_s": 13e6}, "below the x grid"),
        ({"process": "z", "sqrt_s": 13e9, "variable": "rapidity", "edges": [0, 1]}, "below the x grid"),
        ({"process": "hh", "sqrt_s": 13000, "mass_min": 12500}, "above x = 0.95"),
        (
            {"process": "z", "sqrt_s": 1000, "variable": "mass", "edges": [100, 960, 1000]},
            "bin 1 .* above x = 0.95",
        ),
        ({"moment": "u", "q": 10, "power": 100}, "power"),
        ({"moment": "gluon", "q": 10, "power": 0}, "diverges"),
        ({"moment": "u / d", "q": 10, "power": 0}, "diverges"),
        ({"moment": "singlet", "q": 100, "power": 0.4}, "lies below"),
    ],
)
def test_an_observable_outside_the_accurate_range_is_refused(definition, message):
    with pytest.raises(InputError, match=message):
        observe(definition)


def test_the_form_itself_is_exact_up_to_x_equal_to_one():
    form = model_of({}).form
    exact = form.xf(form.parameters.start[None], np.array([0.999]))[0, 7].numpy()
    assert observe({"pdf": "u", "x": 0.999, "q": 1.295}) == pytest.approx(exact)


def test_moments_of_power_zero_count_quarks():
    for moment, count in (("uv", 2), ("d - dbar", 1), ("s - sbar", 0)):
        assert observe({"moment": moment, "q": 100, "power": 0}) == pytest.approx(count, abs=1e-3)


def test_the_gottfried_sum_equals_a_direct_integral_of_the_form():
    form = model_of({}).form

    def difference(log_x):
        xf = form.xf(form.parameters.start[None], np.exp([log_x]))[0, :, 0]
        return float(xf[7] + xf[3] - xf[6] - xf[4]) / 3

    gottfried = observe({"moment": "(u + ubar - d - dbar) / 3", "q": 1.295, "power": 0})
    assert gottfried == pytest.approx(quad(difference, -45, 0, epsrel=1e-6)[0], rel=0.003)


@pytest.mark.parametrize(
    ("point", "theory", "message"),
    [
        ((0.1, 20, 50), {"quantity": "reduced"}, "outside the phase space"),
        ((0.1, 20, -0.5), {"quantity": "reduced"}, "outside the phase space"),
        (
            (0.3, 10, 0.999),
            {"quantity": "neutrino", "current": "cc", "lepton": "nu"},
            "outside the phase space",
        ),
        ((0.98, 5000, 0.5), {}, "accurate only up to"),
        ((1e-9, 20, 0.5), {}, "below the x grid"),
    ],
)
def test_an_impossible_dis_point_is_refused(tmp_path, point, theory, message):
    with pytest.raises(InputError, match=message):
        dis_point(tmp_path, *point, theory)


def test_mz_reaches_the_z_propagators(tmp_path):
    """Far below the pole, xF3 is the photon-Z interference, which falls as 1 / (Q^2 + mz^2)."""
    theory, heavier = {"current": "nc", "quantity": "xf3"}, {"mz": 100, "alpha_s": 0.1164}
    ratio = dis_point(tmp_path, 0.2, 20, 0.5, theory, **heavier) / dis_point(tmp_path, 0.2, 20, 0.5, theory)
    assert ratio == pytest.approx((20 + 91.187**2) / (20 + 100**2), rel=1e-3)
    peak = {"process": "z", "sqrt_s": 8000, "variable": "mass", "edges": [89, 93, 98, 102]}
    assert observe(peak).argmax() == 0 and observe(peak, **heavier).argmax() == 2
    with pytest.raises(InputError, match="also the mass of the Z"):
        observe(peak, mz=20)


@pytest.mark.parametrize("fixing", [{"theory_parameters.c.fixed": 0.5}, {"parametrisation.fixed.c": 0.5}])
def test_predict_applies_fixed_theory_parameters(ct18, fixing):
    name = "NMC_NC_NOTFIXED_EM-F2"
    free = {"theory_parameters.c": {"start": 3, "datasets": {name: {"linear": "x", "quadratic": "2"}}}}
    plain, fixed = (pdfscan.predict(SMALL, "CT18NNLO", own) for own in (free, free | fixing))
    x = model_of(SMALL).measurements[name].column("x")
    expected = np.array(plain["datasets"][name]["predictions"]) * (1 + 0.5 * x + 2 * 0.25)
    assert fixed["datasets"][name]["predictions"] == pytest.approx(expected)
    assert fixed["chi2"] > plain["chi2"] + 100 and "Theory parameters: c = 0.5" in fixed["approximations"]


def test_fixed_theory_parameters_are_not_dropped_for_replicas_of_sets(ct18, tmp_path):
    effect = {"fixed": 0.5, "datasets": {"NMC_NC_NOTFIXED_EM-F2": {"linear": "x"}}}
    settings = options({"theory_parameters.c": effect, "sample.sets": ["CT18NNLO"]})
    assert "none can be fixed" in cli("sample", SMALL, "--run-dir", tmp_path, *settings, status=2)


def test_the_output_names_the_flavour_assumptions_that_the_form_makes():
    model = model_of(SMALL)
    assert "At Q0: s = sbar, and no intrinsic charm or bottom" in approximations(model.config)
    mixing = model.form.mixing
    assert (mixing[2] == mixing[8]).all() and not mixing[[0, 1, 9, 10]].any()
