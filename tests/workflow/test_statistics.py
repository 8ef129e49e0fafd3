"""Labels, priors, t0, bounds and pseudo-data: each must mean what it says."""

import csv
import json

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import SMALL, cli, ends, options, summary

import pdfscan
from pdfscan.config import load_config
from pdfscan.config.build.model import build_model, build_tolerance, fixed_t0

NMC = "NMC_NC_NOTFIXED_EM-F2"
NO_PRIORS = {"parametrisation.priors": None}


def fit_of(folder, settings, config=SMALL):
    return pdfscan.run(config, folder, {"lm_scan.likelihood": "exact"} | settings, until="sample")


def both_methods(scan):
    return [*ends(scan), *scan["hessian"].values()]


def test_every_way_to_ask_for_68_per_cent_gives_one_interval(run_copy, tmp_path):
    def scan(settings, **keys):
        return pdfscan.load(SMALL, run_copy, settings).scan("d_over_u", **keys)

    wide, narrow = scan({}), scan({"tolerance.confidence": 68})
    assert narrow["tolerance"] == "Delta chi2 + P = 36.96, 68% CL"
    # A parabola narrows to 0.61, and an end that the penalty sets to the square root of that.
    assert 0.6 < np.ptp(ends(narrow)) / np.ptp(ends(wide)) < 0.79
    cli(
        "scan", SMALL, "d_over_u", "--run-dir", run_copy, "--confidence", 68, "--json", tmp_path / "scan.json"
    )
    others = [
        json.loads((tmp_path / "scan.json").read_text()),
        scan({"lm_scan.confidence": 68}),
        scan({"tolerance": {"delta_chi2": 36.96, "confidence": 68}}),
    ]
    for other in others:
        assert other["tolerance"] == narrow["tolerance"]
        assert both_methods(other) == pytest.approx(both_methods(narrow), abs=1e-3 * np.ptp(ends(narrow)))


def test_the_ends_drawn_in_a_band_are_at_the_bands_level(run_copy):
    band = {"flavours": "u", "points": 2, "confidence": 68, "ends_of": "up"}
    cli("lm-scan", SMALL, "--run-dir", run_copy, *options({"lm_scan.bands": band, "lm_scan.observables": []}))
    stored = (run_copy / "lm-scan/current/bands.json").read_text()
    for end in ends(pdfscan.load(SMALL, run_copy).scan("up", confidence=68)):
        assert f"up = {end:.3g}" in stored


def test_bands_at_68_per_cent_equal_a_scan_at_that_tolerance(run_copy):
    bands = {"flavours": "d", "q": 10, "x_min": 0.1, "x_max": 0.6, "points": 2, "confidence": 68}
    cli(
        "lm-scan", SMALL, "--run-dir", run_copy, *options({"lm_scan.bands": bands, "lm_scan.observables": []})
    )
    (found,) = json.loads((run_copy / "lm-scan/current/bands.json").read_text())
    scan = pdfscan.load(SMALL, run_copy, {"tolerance": {"delta_chi2": 36.96, "confidence": 68}}).scan(
        "d", x=0.6, q=10
    )
    assert [found[key][side][0][1] for key in ("scan", "hessian") for side in (1, 2)] == pytest.approx(
        both_methods(scan), abs=1e-3 * np.ptp(ends(scan))
    )
    assert found["constrained_by"][1][0][1] == scan["upper"]["constrained_by"]


@pytest.mark.parametrize(
    ("config", "settings", "expected"),
    [
        ("pion", ["tolerance.confidence=90"], "Delta chi2 = 2.706, 90% CL"),
        ("pion", ["tolerance.delta_chi2=10", "tolerance.confidence=90"], "Delta chi2 = 10, 90% CL"),
        ("pion", ["tolerance.kind=tier2"], "Delta chi2 + P = 1, 68% CL"),
        ("default", ["tolerance.confidence=95"], "Delta chi2 + P = 142, 95% CL"),
    ],
)
def test_a_confidence_alone_rescales_the_inherited_tolerance(config, settings, expected):
    assert str(build_tolerance(load_config(config, settings))) == expected


def test_impossible_labels(small_run):
    scan = ["scan", SMALL, "up", "--run-dir", small_run, "--set"]
    assert "above 50%" in cli(*scan, "tolerance={kind: dynamic, confidence: 30}", status=2)
    assert "above 50%" in cli(*scan, "tolerance.kind=dynamic", "--confidence", 30, status=2)
    assert "cannot be 90% CL" in cli(*scan, "tolerance.delta_chi2=1")


def test_each_end_names_the_sets_that_stop_it(small_run):
    """Only the deuteron and its ratio to the proton know the d quark, and without the first named it is freer."""
    assert "d_over_u: upper end stopped by " in cli("scan", SMALL, "d_over_u", "--run-dir", small_run)
    scan = summary(small_run, "lm-scan")["scans"]["d_over_u"]
    strongest = scan["upper"]["constrained_by"][0]
    assert strongest in (NMC, "BCDMS_NC_NOTFIXED_D_EM-F2")
    without = pdfscan.load(SMALL, small_run, {"lm_scan.weights": {strongest: 0}}).scan("d_over_u")
    assert without["upper"]["value"] - without["central"] > 1.1 * (scan["upper"]["value"] - scan["central"])
    assert strongest not in without["upper"]["constrained_by"]


@pytest.mark.parametrize("width", [0.01, 0.3, 3])
def test_the_flag_says_whether_a_fit_with_looser_priors_moves_the_end(tmp_path, width):
    tight, loose = (
        fit_of(tmp_path / str(w), {"parametrisation.priors.width": w}) for w in (width, 3 * width)
    )
    for what in ("d_over_u", {"parameter": "dv_a5"}, {"parameter": "uv_a4"}):
        before, after = tight.scan(what, points=3), loose.scan(what, points=3)
        moves = np.abs(ends(after) - ends(before)) / np.ptp(ends(before))
        for side, move in zip(("lower", "upper"), moves):
            assert before[side]["prior_dominated"] == (move > 0.05) or abs(move - 0.05) < 0.005


@pytest.mark.parametrize("settings", [NO_PRIORS, {"parametrisation.priors.width": None}])
def test_the_priors_can_be_removed(tmp_path, settings):
    fit = fit_of(tmp_path, settings)
    assert fit.summary("sample")["best_fit"]["prior_chi2"] == 0
    assert any("no priors" in note for note in fit.summary("sample")["approximations"])
    upper = fit.scan("d_over_u")["upper"]
    assert upper["status"] == "ok" and upper["prior_delta_chi2"] == 0 and not upper["prior_dominated"]


def test_t0_is_the_fits_own_prediction_wherever_the_fit_starts(tmp_path):
    found = []
    for name, start in (("near", {}), ("far", {"uv_a2": 3.4, "uv_a1": 0.7})):
        fit = fit_of(tmp_path / name, {"parametrisation.start": start})
        points = list(csv.DictReader((tmp_path / name / "sample/current/points.csv").open()))
        theory, errors = (np.array([float(row[key]) for row in points]) for key in ("theory", "total_error"))
        assert (
            np.abs((np.load(tmp_path / name / "sample/current/fit.npz")["t0"] - theory) / errors).max() < 0.01
        )
        found.append(fit.summary("sample")["best_fit"]["chi2"])
    assert found[0] == pytest.approx(found[1], abs=0.02)


def test_chi2_is_smooth_in_the_coupling(tmp_path):
    """A t0 that is iterated only now and then makes steps in it."""
    couplings = [0.114, 0.116, 0.118, 0.12, 0.122]
    chi2 = [
        fit_of(tmp_path / str(one), {"theory.alpha_s": one}).summary("sample")["best_fit"]["chi2"]
        for one in couplings
    ]
    assert np.polyval(np.polyfit(couplings, chi2, 3), couplings) == pytest.approx(chi2, abs=0.03)


def t0_of(config):
    return fixed_t0(config, build_model(config))


def test_a_named_t0_is_that_sets_prediction_whatever_the_theory(ct18):
    settings = {"likelihood.t0": "CT18NNLO"}
    own, varied = (
        t0_of(load_config(SMALL, settings | theory))
        for theory in ({}, {"theory": {"alpha_s": 0.11, "mc": 1.5}})
    )
    evolved = [
        one["predictions"] for one in pdfscan.predict(SMALL, "CT18NNLO/0", evolve=True)["datasets"].values()
    ]
    assert own == pytest.approx(np.concatenate(evolved), rel=2e-3) and (own == varied).all()


def test_a_named_t0_is_used_by_the_fit_and_by_predict(ct18, tmp_path):
    settings = {"likelihood.t0": "CT18NNLO"}
    fit_of(tmp_path, settings)
    assert (np.load(tmp_path / "sample/current/fit.npz")["t0"] == t0_of(load_config(SMALL, settings))).all()
    fixed, own = (pdfscan.predict(SMALL, "CT18NNLO/5", one)["chi2"] for one in (settings, {}))
    assert 0.01 < abs(fixed - own) < 5


def test_pseudodata_without_noise_leave_the_fit_where_it_is(small_run, tmp_path):
    """The file's values are placeholders, and its errors are relative to the pseudo-data."""
    (table := tmp_path / "future.csv").write_text("x,Q2,value,stat\n0.1,50,1,0.3%\n0.5,50,1,0.3%\n")
    future = {"csv": str(table), "theory": {"process": "dis"}, "pseudodata": {"fluctuate": False}}
    before = pdfscan.load(SMALL, small_run).parameters
    assert fit_of(tmp_path / "run", {"datasets.future": future}).parameters == pytest.approx(before, abs=2e-3)
    rows = [
        row
        for row in csv.DictReader((tmp_path / "run/sample/current/points.csv").open())
        if row["dataset"] == "future"
    ]
    assert [float(row["total_error"]) / float(row["data"]) for row in rows] == pytest.approx([0.003] * 2)
    closure = fit_of(tmp_path / "closure", {"pseudodata.fluctuate": False} | NO_PRIORS)
    assert closure.parameters == pytest.approx(fit_of(tmp_path / "real", NO_PRIORS).parameters, abs=2e-3)


def test_pseudodata_without_noise_are_fitted_exactly_under_xfitters_chi2(tmp_path):
    """Its logarithm must not pull the fit away from the PDFs that made the data."""
    settings = {"likelihood.definition": "xfitter"} | NO_PRIORS
    closure = fit_of(tmp_path / "closure", settings | {"pseudodata.fluctuate": False})
    assert closure.parameters == pytest.approx(fit_of(tmp_path / "real", settings).parameters, abs=2e-3)
    assert closure.chi2()["total"] == pytest.approx(0, abs=1e-3)
    shown = cli(
        "scan", SMALL, "up", "--run-dir", tmp_path / "closure",
        *options(settings | {"pseudodata.fluctuate": False, "lm_scan.likelihood": "exact"}),
    )  # fmt: skip
    assert "PSEUDO-DATA" in shown


def test_a_weight_of_zero_finds_the_minimum_of_the_fit_without_that_set(ct18, tmp_path):
    """Without NMC a second valley opens, 0.3 below the one that the full fit lies in."""
    t0 = {"likelihood.t0": "CT18NNLO"}
    without = fit_of(tmp_path / "without", t0 | {f"datasets.{NMC}": None})
    weighted = fit_of(tmp_path / "weighted", t0 | {f"lm_scan.weights.{NMC}": 0})
    assert weighted.chi2()["total"] == pytest.approx(without.chi2()["total"], abs=1e-3)
    assert weighted.values("d_over_u") == pytest.approx(without.values("d_over_u"), abs=1e-3)


def test_weights_are_named_wherever_they_count(run_copy, tmp_path):
    settings = options({f"lm_scan.weights.{NMC}": 2, "lm_scan.export": "up", "lm_scan.plots": 0})
    note = f"WEIGHTED chi2, by lm_scan.weights: {NMC} times 2"
    assert note in cli("scan", SMALL, "up", "--run-dir", run_copy, *settings)
    assert note in cli("lm-scan", SMALL, "--run-dir", run_copy, *settings)
    assert note in (run_copy / "lm-scan/current/ends_up/ends_up.info").read_text()
    assert "WEIGHTED" not in cli("hessian", SMALL, "--run-dir", run_copy, *settings)
    own = options({f"datasets.{NMC}.weight": 3})
    assert f"{NMC} times 3" in cli("sample", SMALL, "--run-dir", tmp_path / "own", *own)


def test_predict_claims_neither_the_form_nor_its_priors(ct18):
    notes = " ".join(pdfscan.predict(SMALL, "CT18NNLO")["approximations"])
    assert "with these predictions as t0" in notes
    assert "priors" not in notes and "iterated" not in notes


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tied.g_a1": "uv_a1"}, "'g_a1' is both fixed and tied"),
        ({"free": ["g_a1"]}, "'g_a1' is both fixed and free"),
        ({"priors.parameters.dv_a1": {"centre": 0.3, "width": 0.01}}, "'dv_a1' is tied to 'uv_a1'"),
    ],
)
def test_a_setting_on_a_parameter_is_never_overruled_silently(tmp_path, settings, message):
    settings = {f"parametrisation.{key}": value for key, value in settings.items()}
    assert message in cli("sample", SMALL, "--run-dir", tmp_path, *options(settings), status=2)


@pytest.mark.parametrize("zeros", [["ubar_a8"], ["ubar_a8", "ubar_a7", "ubar_a6"]])
def test_a_shape_that_only_touches_zero_is_accepted(tmp_path, zeros):
    settings = {f"parametrisation.fixed.{name}": 0 for name in zeros} | {"hessian.likelihood": "exact"}
    fit = pdfscan.run(SMALL, tmp_path, settings, until="lm-scan")
    assert fit.summary("sample")["best_fit"]["bound_chi2"] == 0
    scan = fit.summary("lm-scan")["scans"]["up"]
    assert np.ptp(list(scan["hessian"].values())) == pytest.approx(np.ptp(ends(scan)), rel=0.2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fixed.ubar_a8": -0.1}, "ubar positive"),
        ({"fixed.uv_a1": 0.01}, "the power of x in uv"),
        ({"fixed.g_log_momentum": 0.1}, "momentum"),
        ({"limits.g_a2": [4, 5]}, "g_a2 above 4"),
        ({"limits.uv_a2": [-3, -1]}, "uv"),
    ],
)
def test_a_bound_that_no_parameter_can_mend_is_refused(tmp_path, settings, message):
    settings = {f"parametrisation.{key}": value for key, value in settings.items()}
    error = cli("sample", SMALL, "--run-dir", tmp_path, *options(settings), status=2)
    assert "no free parameter can keep" in error and message in error


def test_a_logarithm_that_may_diverge_is_scanned(small_run):
    fit = pdfscan.load(SMALL, small_run)
    up = fit.scan("up")
    shift = (up["central"] + up["lower"]["value"]) / 2
    scan = fit.scan(f"log(u - {shift})", x=0.5, q=10)
    assert scan["upper"]["value"] == pytest.approx(np.log(up["upper"]["value"] - shift), abs=2e-3)
    assert scan["lower"]["status"] == "unbounded"
    # Some eigenvector sets lie beyond the singularity, so there is no Hessian interval.
    assert scan["hessian"] == {"lower": None, "upper": None}
    assert "lower end unbounded" in cli(
        "scan", SMALL, f"log(u - {shift})", "--x", 0.5, "--q", 10, "--run-dir", small_run
    )
    assert "not finite at the best fit" in cli(
        "scan", SMALL, "log(u - 9)", "--x", 0.5, "--q", 10, "--run-dir", small_run, status=2
    )


def test_figures_are_marked_if_the_fit_has_pseudodata(tmp_path, monkeypatch):
    texts = []
    monkeypatch.setattr(Figure, "savefig", lambda canvas, *_, **__: texts.append(canvas.get_supxlabel()))
    for name, settings in (("real", {}), ("closure", {"pseudodata.fluctuate": False})):
        fit = fit_of(tmp_path / name, settings)
        fit.plot(fit.scan("up", points=3), tmp_path / "up")
    assert texts == ["", "", "with pseudo-data", "with pseudo-data"]


def test_a_fixed_theory_parameter_cannot_be_set_twice(tmp_path):
    settings = {"theory_parameters.c.fixed": 1, "parametrisation.fixed.c": 2}
    assert "fixed under theory_parameters" in cli(
        "sample", SMALL, "--run-dir", tmp_path, *options(settings), status=2
    )


def test_a_parameter_whose_only_set_is_removed_is_unbounded(tmp_path):
    settings = {
        "theory_parameters.c.datasets": {NMC: {"linear": 0.01}},
        "lm_scan": {"likelihood": "exact", "removal": "c", "observables": []},
    }
    study = pdfscan.run(SMALL, tmp_path, settings, until="lm-scan").summary("lm-scan")["removal"]["c"]
    assert [study["without"][NMC][side]["status"] for side in ("lower", "upper")] == ["unbounded"] * 2
    assert study["lower"]["value"] < study["central"] < study["upper"]["value"]


def test_a_set_without_uncorrelated_errors_is_not_shifted_onto_the_theory(tmp_path):
    """Its three sources make up a unit matrix, so the pulls are the plain ones."""
    (table := tmp_path / "set.csv").write_text(
        "x,Q2,value,add:a,add:b,add:c\n0.1,50,0.5,0.02,0,0\n0.3,50,0.2,0,0.02,0\n0.5,50,0.2,0,0,0.02\n"
    )
    fit = fit_of(tmp_path / "run", {"datasets.mine": {"csv": str(table), "theory": {"process": "dis"}}})
    rows = [
        row
        for row in csv.DictReader((tmp_path / "run/sample/current/points.csv").open())
        if row["dataset"] == "mine"
    ]
    data, theory, shift, error = (
        np.array([float(row[key]) for row in rows])
        for key in ("data", "theory", "systematic_shift", "uncorrelated_error")
    )
    chi2 = fit.summary("sample")["best_fit"]["datasets"]["mine"]["chi2"]
    assert chi2 > 20 and (((data - shift - theory) / error) ** 2).sum() == pytest.approx(chi2)
