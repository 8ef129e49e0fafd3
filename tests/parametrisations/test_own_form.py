"""A parametrisation from outside the package."""

import json
import runpy

import numpy as np
import pytest
import torch
import yaml
from scipy.integrate import quad_vec
from support import ROOT, SMALL, cli, ends, states, summary

import pdfscan
from pdfscan.config import load_config
from pdfscan.config.build.forms import build_form
from pdfscan.dual import Dual
from pdfscan.parametrisations.metamorph import Metamorph
from pdfscan.qcd import flavours

Polynomial = runpy.run_path(ROOT / "examples/own_form.py")["Polynomial"]
DATA = yaml.safe_load(SMALL.read_text())["datasets"]
#: The powers of x and 1 - x at which both forms below start.
POWERS = {"uv": (0.8, 3.5), "dv": (0.8, 4), "g": (0, 5), "ubar": (-0.1, 7), "dbar": (-0.1, 7), "s": (-0.1, 9)}
METAMORPH = {
    "form": "metamorph",
    "metamorphs": {name: {"b": b, "c": c, "free": [0.3] * (name == "uv")} for name, (b, c) in POWERS.items()},
}
SETTINGS = {
    "fixed": {"g_b": 0, "g_c": 5, "s_c": 9, "s_log_ratio": -1.5, "ubar_b": -0.1},
    "tied": {"dbar_c": "ubar_c"},
}
#: The same function as METAMORPH, with the momenta as Euler's beta functions and the modulator as Lagrange's parabola.
SOURCE = f"""
import torch
import pdfscan

def momentum(b, c):
    return (torch.lgamma(b + 1) + torch.lgamma(c + 1) - torch.lgamma(b + c + 2)).exp()

def y(x):
    return (1 / (x**6 + 0.001**6) + 0.85**-6 - 1) ** (-1 / 6)

def parabola(x):
    return (y(x) - y(0.001)) * (y(x) - y(0.8))

class Mine(pdfscan.Form):
    start = {{f"{{name}}_{{key}}": value for name, own in {POWERS}.items() for key, value in zip("bc", own)}}
    start |= {{"uv_p1": 0.0, "g_log_momentum": -0.95, "s_log_ratio": -1.5}}
    del start["dbar_b"], start["s_b"]
    rescaled = ("ubar", "dbar", "s")

    def shapes(self, p, x):
        powers = {{name: (p.get(name + "_b", p["ubar_b"]), p[name + "_c"]) for name in {list(POWERS)}}}
        xf = {{name: x**b * (1 - x) ** c for name, (b, c) in powers.items()}}
        sizes = {{name: momentum(*own) for name, own in powers.items()}}
        xf["uv"] = xf["uv"] * (1 + p["uv_p1"] * parabola(x) / parabola(0.3))
        xf["g"] = xf["g"] * p["g_log_momentum"].exp() / sizes["g"]
        xf["s"] = xf["s"] * p["s_log_ratio"].exp() * (sizes["ubar"] + sizes["dbar"]) / sizes["s"]
        return xf
"""
PRIORS = {"priors": {"parameters": {"g_log_momentum": {"centre": -0.9, "width": 0.1}}}}


class Pion(pdfscan.Form):
    start = {"a": 0.7, "b": 1.0, "sea": 1.0, "c": 3.0}

    def shapes(self, p, x):
        valence = x ** p["a"] * (1 - x) ** p["b"]
        return {"valence": valence, "sea": p["sea"] * (1 - x) ** 7, "gluon": x**-0.3 * (1 - x) ** p["c"]}


def form_of(form, **settings):
    return build_form(load_config({"parametrisation": {"form": form, **settings}}))


def around(form, rows, spread):
    start, generator = form.parameters.start, torch.Generator().manual_seed(1)
    moves = torch.randn(rows, len(start), dtype=torch.float64, generator=generator)
    return start + spread * moves * start.abs().clamp_min(0.1)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("form") / "mine.py").write_text(SOURCE)
    return path


@pytest.mark.parametrize(("kind", "hadron"), [(Polynomial, "proton"), (Pion, "pion")])
def test_sum_rules_hold_by_scipys_quadrature(kind, hadron):
    form = form_of(kind, hadron=hadron)
    parameters = around(form, 3, 0.1)

    def integrands(t):
        xf = form.xf(parameters, np.array([t**4]))[:, :, 0].numpy()
        up, down = (xf @ flavours.COMBINATIONS[name] / t for name in ("uv", "dv"))
        return 4 * np.column_stack([up, down, xf.sum(1) * t**3])

    expected = np.tile([1, -1, 1] if hadron == "pion" else [2, 1, 1], (3, 1))
    assert quad_vec(integrands, 0, 1, epsabs=1e-8)[0] == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("positivity", "share"), [(False, 1e-4), (True, 1e-2)])
def test_it_fits_and_scans_as_the_same_built_in_form_does(file, positivity, share):
    """The upper end of d / u touches the positivity of uv at x = 1, where the two forms keep different margins."""
    settings = SETTINGS | PRIORS | {"positivity": positivity}
    ours, theirs = (
        pdfscan.fit({"datasets": DATA, "parametrisation": form | settings})
        for form in (METAMORPH, {"form": f"{file}:Mine"})
    )
    assert theirs.best_fit.chi2 == pytest.approx(ours.best_fit.chi2, abs=1e-4)
    assert theirs.parameters == pytest.approx(ours.parameters, abs=1e-4)
    for name, place in (("d / u", {"x": 0.3, "q": 10}), ("u", {"x": 0.5, "q": 1.295})):
        expected, found = ours.scan(name, **place), theirs.scan(name, **place)
        assert found.lower.status == found.upper.status == "ok"
        assert ends(found) == pytest.approx(ends(expected), abs=share * np.ptp(ends(expected)))


def test_derivatives_are_those_of_finite_differences():
    form = form_of(Polynomial)
    at, step = around(form, 1, 0.1), 1e-6 * torch.eye(len(form.parameters.names), dtype=torch.float64)
    for part in (lambda point: point.grid, lambda point: point.slack()):
        exact, up, down = (part(form.at(Dual.variables(own))) for own in (at, at + step, at - step))
        weight = torch.arange(exact.value.shape[1], dtype=torch.float64).sin()
        assert torch.allclose(exact.slope[0], (up.value - down.value) / 2e-6, rtol=1e-5, atol=1e-6)
        bend = (up.slope - down.slope) @ weight / 2e-6
        assert torch.allclose(exact.curvature(weight[None])[0], bend, rtol=1e-5, atol=1e-4)


def test_the_bounds_hold_where_the_pdfs_are_positive_and_only_there():
    form = form_of(Polynomial)
    parameters = around(form, 1000, 0.2)
    for name in ("uv_d", "dv_d", "dbar_d"):
        parameters[:, form.parameters.names.index(name)] *= torch.linspace(-4, 1, 1000)
    inside = (form.at(Dual(parameters)).slack().value >= 0).all(1)
    x = np.concatenate([np.geomspace(1e-8, 0.01, 50), np.linspace(0.01, 0.9999, 500)])
    positive = form.at(Dual(parameters)).shapes(tuple(x)).value.amin(1) >= 0
    assert inside.sum() > 200 and (~positive).sum() > 200
    assert positive[inside].all() and (positive & ~inside).sum() < 0.03 * positive.sum()


def test_divergent_sum_rules_are_out_of_bounds():
    form = form_of(Pion, hadron="pion", positivity=False)
    parameters = form.parameters.start.repeat(3, 1)
    parameters[:, 0] = torch.tensor([0.06, 0.04, -0.01])
    point = form.at(Dual(parameters))
    assert point.integrable().tolist() == [True, True, False]
    assert (point.slack().value.amin(1) > 0).tolist() == [True, False, False]
    assert form.bound_names[point.slack().value[1].argmin()] == "the power of x in valence above 0.05"


def test_explored_forms_have_the_same_shapes_and_none_of_its_settings():
    """The exploration folds the FK tables once, with the configured form's sums of shapes."""
    config = load_config({"parametrisation": {"form": Polynomial, "fixed": {"uv_c": 3}}})
    candidate = build_form(config, {name: Metamorph(*own) for name, own in POWERS.items()})
    assert torch.equal(candidate.mixing, build_form(config).mixing) and "uv_c" in candidate.parameters.names


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p, x, xf: xf * (1 + x * p["b"].mean()), "others in the batch"),
        (lambda p, x, xf: xf * (1 + x * p["b"].detach()), "not its true one"),
        (lambda p, x, xf: xf * (1 + x * p["b"].float()), "not its true one"),
        (lambda p, x, xf: xf / xf.sum(-1, keepdim=True), "depends on the other x"),
        (lambda p, x, xf: xf.float(), "must compute in torch.float64"),
        (lambda p, x, xf: xf.numpy(), "must return a torch tensor"),
        (lambda p, x, xf: xf.sum(-1), "for each PDF of the batch at each x"),
        (lambda p, x, xf: xf / x, r"valence diverges .* x\^-0.3 "),
        (lambda p, x, xf: xf + x, "valence must vanish at x = 1"),
        (lambda p, x, xf: xf * (x - 0.5).sqrt(), "valence is not finite"),
        (lambda p, x, xf: xf * (1 + (x > 0.3)), "must be smooth"),
        (lambda p, x, xf: xf * 0, "is zero at the start"),
        (lambda p, x, xf: xf * p["typo"], r"test_own_form.py, line \d+: KeyError: 'typo'"),
    ],
)
def test_a_form_that_would_fit_wrongly_is_refused(change, message):
    class Flawed(Pion):
        def shapes(self, p, x):
            shapes = super().shapes(p, x)
            return shapes | {"valence": change(p, x, shapes["valence"])}

    with pytest.raises(pdfscan.InputError, match=message):
        form_of(Flawed, hadron="pion")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"parametrisation.degrees.gluon": 4}, "degrees: does not apply"),
        ({"parametrisation.metamorphs.g.b": 0.1}, "metamorphs: does not apply"),
        ({"sample.around": "ct18"}, "no CT18 eigenvectors"),
        ({"parametrisation.fixed.uv_a1": 1}, "no parameter 'uv_a1'; this form has uv_b"),
        (
            {"parametrisation.form": Pion},
            "must return a dict of uv, dv, g, ubar, dbar, s for 'hadron: proton'",
        ),
        ({"parametrisation.form": dict}, "must be a subclass of pdfscan.Form"),
        ({"parametrisation.form": pdfscan.Form}, "must define 'shapes'"),
        ({"parametrisation.form": "mine.py"}, "parametrisation.form: should name a file and a class"),
        ({"parametrisation.form": "ct81"}, "parametrisation.form: should be 'ct18', 'chebyshev',"),
    ],
)
def test_settings_that_do_not_apply_are_refused(settings, message):
    with pytest.raises(pdfscan.InputError, match=message):
        build_form(load_config({"extends": "default", "parametrisation": {"form": Polynomial}}, settings))


class Peaked(pdfscan.Form):
    start = {"u": 3.0, "width": 0.3}
    sea_power = 7

    def shapes(self, p, x):
        sea, valence = 0.1 * x**-0.15 * (1 - x) ** self.sea_power, x**0.8 * (1 - x) ** p["u"]
        uv = valence * (1 + 0.1 * torch.exp(-(((x - 0.3) / p["width"]) ** 2)))
        return {"uv": uv, "dv": valence * (1 - x), "g": (1 - x) ** 5, "ubar": sea, "dbar": sea, "s": sea / 2}


def peaked_fit(width, **settings):
    """A narrow prior takes the peak to ``width``."""
    priors = {"parameters": {"width": {"centre": width, "width": 1e-4}}}
    return pdfscan.fit({"datasets": DATA, "parametrisation": {"form": Peaked, "priors": priors, **settings}})


def test_a_fit_refuses_to_answer_once_its_form_has_changed(monkeypatch):
    fit = peaked_fit(0.3)
    with monkeypatch.context() as patch:
        patch.setattr(Peaked, "sea_power", 9)
        for call in (fit.chi2, lambda: fit.xf("u", 0.1, 5), lambda: fit.scan("u", x=0.1, q=5)):
            with pytest.raises(pdfscan.InputError, match="other values than in this fit"):
                call()
    assert fit.chi2().total[0] == pytest.approx(fit.best_fit.chi2)


def test_the_sum_rules_are_tested_again_at_the_best_fit():
    with pytest.raises(pdfscan.InputError, match="at the best fit, the sum rule of Peaked's uv"):
        peaked_fit(0.04)
    fit = peaked_fit(0.04, start={"width": 0.04})
    quarks = quad_vec(lambda log_x: fit.xf("uv", np.exp(log_x), 1.295), np.log(1e-8), 0, epsrel=1e-7)[0]
    assert quarks == pytest.approx(2, rel=1e-5)


def test_all_stages_run_and_an_edit_makes_them_stale(tmp_path):
    """With pseudo-data and a theory parameter, which reach the form through its parameters."""
    config, run = tmp_path / "mine.yaml", tmp_path / "run"
    (tmp_path / "mine.py").write_text(SOURCE)
    settings = yaml.safe_load(SMALL.read_text()) | {
        "parametrisation": {"form": "mine.py:Mine", "limits": {"ubar_c": [4, 12]}} | SETTINGS | PRIORS,
        "theory_parameters": {
            "c": {"prior": {"width": 1}, "datasets": {"NMC_NC_NOTFIXED_EM-F2": {"linear": "0.01"}}}
        },
        "pseudodata": {"parameters": {"g_c": 5.5}},
        "lm_scan": {"points": 5, "plots": 0},
    }
    config.write_text(json.dumps(settings))
    cli("run", config, "--run-dir", run)
    assert set(states(run, config=config).values()) == {"current"}
    exact = pdfscan.load(config, run, {"lm_scan.likelihood": "exact"}).scan("up")
    learned = summary(run, "lm-scan")["scans"]["up"]
    assert ends(learned) == pytest.approx(ends(exact), abs=1e-2 * np.ptp(ends(exact)))
    (tmp_path / "mine.py").write_text(SOURCE.replace("0.85", "0.9"))
    assert set(states(run, config=config).values()) == {"stale"}
