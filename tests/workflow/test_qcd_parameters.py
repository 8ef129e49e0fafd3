"""alpha_s and the quark masses as parameters. The reference is always a table made at the value itself."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from lhapdf_support import lhapdf
from support import SMALL, cli, config_of, model_of, options, summary

import pdfscan
from pdfscan.analysis.range_ends import cutting_samples
from pdfscan.config import load_config
from pdfscan.config.build.approximations import approximations
from pdfscan.config.build.mass_steps import deviations
from pdfscan.config.build.model import fit_model
from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.qcd.evolution import Qcd
from pdfscan.qcd.variation import VariedEvolution
from pdfscan.tensors import tensor

#: At NLO the evolution is several times quicker to tabulate.
NLO = {"theory.order": "nlo"}
HIGGS = {"observables.higgs": {"process": "ggh", "sqrt_s": 13600}}
CHARM = {"datasets.HERA_NC_318GEV_EAVG_CHARM-SIGMARED": {"variant": "legacy", "keep": {"q2": [0, 20]}}}
ONE_SIGMA = {"tolerance": {"kind": "fixed", "delta_chi2": 1, "confidence": 68.27}}
TRUE_ALPHA_S, TRUE_MC = 0.1163, 1.47
FITTED = NLO | HIGGS | ONE_SIGMA | {
    "theory_parameters.alpha_s": {"prior": {"width": 0.001}},
    "hessian.alpha_s_series": [TRUE_ALPHA_S],
    "lm_scan.plots": 0,
}  # fmt: skip


def test_polynomials_in_three_parameters_are_reproduced_with_their_derivatives():
    ranges = {"alpha_s": (0.11, 0.126), "mc": (1.3, 1.9), "mb": (4.2, 5.4)}
    varied = VariedEvolution(Qcd(2, 1.295, 0.118, 91.187, 1.3, 4.75, 1.295), ranges)

    def cubic(values):
        a, c, b = values.unbind(-1)
        return 1e3 * a**3 + a * c * b + c * b**2 - c

    nodes = tensor([[getattr(node.qcd, name) for name in ranges] for node in varied.nodes])
    at = tensor([[0.1107, 1.85, 4.3]])
    found = varied.polynomials(Dual.variables(at)) @ (varied.to_coefficients @ cubic(nodes))[:, None]
    assert float(found.value) == pytest.approx(float(cubic(at)), rel=1e-9)
    assert found.slope[0, :, 0] == pytest.approx(torch.func.grad(cubic)(at[0]), rel=1e-7)
    assert found.curvature(tensor([[1.0]]))[0] == pytest.approx(torch.func.hessian(cubic)(at[0]), abs=1e-5)


@pytest.mark.parametrize(("name", "true", "data"), [("alpha_s", TRUE_ALPHA_S, {}), ("mc", TRUE_MC, CHARM)])
def test_a_closure_test_recovers_a_value_between_the_tables(name, true, data):
    """The pseudo-data are the predictions of tables at the true value, with the real data's errors."""
    truth = model_of(SMALL, settings=NLO | data | {f"theory.{name}": true})
    values = truth.predictions(truth.form.parameters.start[None])[0]
    config = load_config(
        SMALL, NLO | data | {f"theory_parameters.{name}": {}, "likelihood.definition": "experimental"}
    )
    model = model_of(SMALL, settings=NLO | data | {f"theory_parameters.{name}": {}})
    at_truth = torch.cat([truth.form.parameters.start, tensor([true])])
    assert model.predictions(at_truth[None])[0] == pytest.approx(
        values, rel={"alpha_s": 2e-5, "mc": 1e-3}[name]
    )
    assert min(abs(getattr(node.qcd, name) / true - 1) for node in model.evolution.nodes) > 0.01

    parts = np.split(values, np.cumsum(model.predictor.sizes)[:-1])
    datasets = {
        key: replace(one, measurement=replace(one.measurement, values=own))
        for (key, one), own in zip(model.datasets.items(), parts)
    }
    best = fit_model(config, replace(model, datasets=datasets, definition="experimental")).parameters
    assert float(best[-1]) == pytest.approx(true, rel={"alpha_s": 2e-4, "mc": 2e-3}[name])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    cli("run", SMALL, "--run-dir", folder := tmp_path_factory.mktemp("alpha-s"), *options(FITTED))
    return folder, pdfscan.load(SMALL, folder, FITTED)


@pytest.fixture
def run_at_the_limits(run, tmp_path):
    """The same fit, at a tolerance that lets alpha_s reach both ends of its range."""
    settings = FITTED | {"tolerance.delta_chi2": 400, "hessian": {"likelihood": "exact"}}
    settings["lm_scan"] = {
        "likelihood": "exact", "plots": 0, "points": 3, "observables": ["higgs"],
        "contours": [["higgs", "up"]], "contour_rays": 4,
    }  # fmt: skip
    shutil.copytree(run[0] / "sample", tmp_path / "sample", symlinks=True)
    for stage in ("lm-scan", "hessian"):
        cli(stage, SMALL, "--run-dir", tmp_path, *options(settings))
    return tmp_path


def assert_members_match(folder, couplings):
    """Both tables of members have a row for each member of the set, with its alpha_s."""
    table, stored = (
        np.genfromtxt(folder / "members.csv", delimiter=",", names=True),
        np.load(folder / "members.npz"),
    )
    assert table["alpha_s"] == pytest.approx(couplings, rel=1e-4)
    assert stored["parameters"][:, list(stored["names"]).index("alpha_s")] == pytest.approx(table["alpha_s"])


def test_lhapdf_gives_our_pdf_and_alpha_s_errors(run):
    folder, fit = run
    written = folder / "hessian/current/small_hessian"
    theirs = lhapdf(written, [0.01], [100.0], [21])
    scan, coupling = fit.scan("g", x=0.01, q=100), fit.scan("alpha_s")
    (central, down, up), (pdf_error, alpha_s_error) = theirs["errors"][0], theirs["parts"][0]
    assert [central, central - down, central + up] == pytest.approx(
        [scan.central, scan.hessian.lower, scan.hessian.upper], abs=0.02 * up
    )
    held = pdfscan.fit(SMALL, NLO | ONE_SIGMA | {"theory_parameters.alpha_s.fixed": coupling.central})
    alone = held.scan("g", x=0.01, q=100).hessian
    assert pdf_error == pytest.approx((alone.upper - alone.lower) / 2, rel=0.01)
    # Only the last two members have another coupling, and the product's own reader leaves them out.
    assert theirs["alpha_s_mz"][:-2] == pytest.approx([coupling.central] * len(read_set(written)), rel=1e-4)
    assert theirs["alpha_s_mz"][-2:] == pytest.approx([coupling.lower.value, coupling.upper.value], rel=3e-4)
    assert alpha_s_error > 0.1 * pdf_error
    assert_members_match(written.parent, theirs["alpha_s_mz"])


def test_the_members_at_given_values_are_refits(run, tmp_path):
    """alpha_s need not be a parameter of the fit for that. Here the refits are the ends of another fit's scan."""
    fit, coupling = run[1], run[1].scan("alpha_s")
    ends = [coupling.lower, coupling.upper]
    settings = NLO | ONE_SIGMA | {"hessian": {"alpha_s": [end.value for end in ends], "likelihood": "exact"}}
    cli("hessian", SMALL, "--with-inputs", "--run-dir", tmp_path, *options(settings))
    theirs = lhapdf(tmp_path / "hessian/current/small_hessian", [0.01], [100.0], [21])
    low, high = (fit.xf("g", 0.01, 100, end.parameters) for end in ends)
    assert theirs["parts"][0][1] == pytest.approx(abs(high - low) / 2, rel=0.01)
    assert theirs["alpha_s_mz"][-3:] == pytest.approx([0.118, *(end.value for end in ends)], rel=1e-4)
    assert_members_match(tmp_path / "hessian/current", theirs["alpha_s_mz"])


def test_a_set_of_the_series_is_the_fit_at_its_alpha_s(run):
    folder, _ = run
    t0 = {"likelihood.t0": str(folder / "hessian/current/small_hessian")}
    separate = pdfscan.fit(SMALL, NLO | HIGGS | t0 | {"theory.alpha_s": TRUE_ALPHA_S})
    written = folder / "hessian/current/small_hessian_as_01163"
    theirs = lhapdf(written, [0.01, 0.3], [1.5, 100.0], [21])
    assert np.ravel(theirs["xf"]) == pytest.approx(
        separate.xf("g", [[0.01], [0.3]], [1.5, 100]).ravel(), rel=1e-3
    )
    assert theirs["alpha_s_mz"] == pytest.approx([TRUE_ALPHA_S], rel=1e-4)
    at_value = separate.parameters | {"alpha_s": TRUE_ALPHA_S}
    assert run[1].values("higgs", at_value) == pytest.approx(separate.values("higgs"), rel=1e-4)
    assert run[1].xf("g", 0.01, 100, at_value) == pytest.approx(separate.xf("g", 0.01, 100), rel=2e-5)
    assert summary(folder, "hessian")["variations"][-1]["set"] == written.name
    assert f"alpha_s(MZ) = {TRUE_ALPHA_S}," in read_set(written).info["SetDesc"]


def test_nothing_leaves_the_range(run):
    for call in (lambda at: run[1].values("higgs", at), run[1].chi2):
        with pytest.raises(InputError, match=r"alpha_s = 0.13 is outside the tables' range of 0.11 to 0.126"):
            call({"alpha_s": 0.13})
    with pytest.raises(pdfscan.StageError, match="where its tables end; widen its 'range'"):
        pdfscan.fit(SMALL, NLO | {"theory_parameters.alpha_s.prior": {"centre": 0.135, "width": 1e-4}})


def test_training_points_stay_in_the_range(run):
    values = np.genfromtxt(run[0] / "sample/current/replicas.csv", delimiter=",", names=True)["alpha_s"]
    assert 0.11 <= values.min() < 0.1102 and 0.1258 < values.max() <= 0.126


def test_ends_that_the_range_cuts_short_say_so(run, run_at_the_limits):
    whole, found = run[1].scan("higgs"), summary(run_at_the_limits, "lm-scan")
    assert whole.upper.status == "ok" and not whole.warnings
    end = found["scans"]["higgs"]["upper"]
    assert (end["status"], end["cut_by_range"]) == ("at_limit", ["alpha_s"])
    assert "at_limit" in found["contours"][0]["levels"][0]["status"]
    for stage in ("lm-scan", "hessian"):
        assert "widen theory_parameters.alpha_s.range" in summary(run_at_the_limits, stage)["warnings"][-1]
    assert [one["value"] for one in summary(run_at_the_limits, "hessian")["variations"][:2]] == [0.11, 0.126]
    model, rows = run[1]._origin.for_scans().surface.model, tensor([list(run[1].parameters.values())] * 2)
    for spread, cut in ((0.001, []), (0.004, ["alpha_s"])):
        rows[:, -1] = tensor([0.118 - spread, 0.118 + spread])
        assert cutting_samples(model, rows) == cut


def test_a_text_may_combine_observables_and_parameters(run):
    fit = run[1]
    assert fit.values("higgs / alpha_s") == pytest.approx(fit.values("higgs") / fit.parameters["alpha_s"])


def test_the_output_names_a_fixed_value():
    config = load_config(SMALL, {"theory_parameters": {"alpha_s": {"fixed": 0.114}, "mb": {}}})
    assert "alpha_s(MZ) = 0.114, pole masses 1.3 and [4.15, 5.35] GeV" in approximations(config)[0]


def test_a_mass_that_passes_the_scale_of_the_data_is_refused_where_that_matters():
    """With mu_F = Q / 2, the charm threshold passes the points at Q^2 = 7 GeV^2."""
    name = "HERA_NC_318GEV_EAVG_CHARM-SIGMARED"
    settings = NLO | {"theory.mu_f": 0.5}
    settings[f"datasets.{name}"] = {"variant": "legacy", "keep": {"q2": [6, 8]}}
    model = model_of(SMALL, [name], varied := settings | {"theory_parameters.mc.fixed": TRUE_MC})
    minimum = fit_model(model.config, model)
    (found,) = deviations(model.config, model, minimum)
    direct = model_of(SMALL, [name], settings | {"theory.mc": TRUE_MC})
    ours, true = (
        float(one.likelihood(minimum.t0).chi2(minimum.parameters[None]).total) for one in (model, direct)
    )
    assert found.error == pytest.approx(abs(ours - true), rel=1e-3)
    strict = config_of(SMALL, [name], varied | ONE_SIGMA | {"tolerance.delta_chi2": 5 * found.error})
    with pytest.raises(
        InputError, match=rf"off by .* at mc = 1.47 GeV, most of all for {name}.*Cut the points"
    ):
        fit_model(strict, model)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"theory_parameters.alphas": {}}, "did you mean 'alpha_s'"),
        ({"theory_parameters.mc.range": [1.1, 1.7]}, "set theory.q0 to 1.1 or less"),
        ({"theory_parameters.alpha_s.range": [0.12, 0.13]}, "does not hold theory.alpha_s = 0.118"),
        (
            {"theory_parameters.alpha_s": {}, "hessian.alpha_s": [0.1, 0.12]},
            "hessian.alpha_s: 0.1 is outside",
        ),
        ({"theory_parameters.mc": {}, "theory.q0": 1.3}, "theory.mc must lie above the lowest scale"),
        ({"theory_parameters.mb": {}, "observables.up.q": 5}, "lies within the range of mb"),
    ],
)
def test_impossible_settings_are_refused(settings, message, tmp_path):
    assert message in cli("sample", SMALL, "--run-dir", tmp_path, *options(settings), status=2)
