"""What the bundled proton fits must reach, and the analyses of lm-scan."""

import csv
import json
import shutil

import numpy as np
import pytest
from support import SMALL, analyses_of, cli, ends, needs_downloads, needs_file, options, summary
from toy_likelihoods import intervals

import pdfscan
from pdfscan.config import load_config
from pdfscan.config.build.forms import build_form
from pdfscan.inference.following import cross
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.qcd.flavours import INDEX
from pdfscan.theory.expressions import Call

E866 = "DYE866_Z0_800GEV_DW_RATIO_PDXSECRATIO"


@pytest.mark.parametrize(
    ("run", "points", "quality"),
    [("default_run", 3400, 1.12), ("ct18_run", 3500, 1.17), ("global_run", 4250, 1.12)],
)
def test_the_fit_and_its_surrogate(request, run, points, quality):
    run = request.getfixturevalue(run)
    fit, check = summary(run, "sample")["best_fit"], summary(run, "validate")
    assert (
        fit["points"] >= points
        and fit["chi2"] / fit["points"] < quality
        and fit["datasets"]["HERA"]["points"] == 1120
    )
    assert check["passed"] and check["total"]["relative_error_p95"] <= 3e-5
    assert max(one["relative_error_p95"] for one in check["datasets"].values()) <= 1e-4
    assert check["eigenvector_delta_chi2_error_max"] <= 0.1
    assert check["left_out"]["fraction"] <= 0.15 and check["median_test_delta_chi2"] > 150
    for scan in summary(run, "lm-scan")["scans"].values():
        assert [scan[side]["delta_chi2_plus_penalty"] for side in ("lower", "upper")] == pytest.approx(
            [100, 100], abs=0.2
        )
        assert (
            scan["lower"]["value"] < scan["central"] < scan["upper"]["value"]
            and len(scan["profile"]["values"]) == 21
        )


def test_ct18_data_lies_inside_the_papers_intervals_with_their_widths(ct18_run):
    paper = {
        "rs": (0.52, 0.35, 0.36),
        "rs_large_x": (0.40, 0.35, 0.20),
        "dbar_over_ubar": (1.28, 0.20, 0.33),
        "d_over_u": (0.376, 0.028, 0.021),
        "d_over_u_small_x": (0.946, 0.038, 0.032),
    }
    for name, (central, up, down) in paper.items():
        scan = summary(ct18_run, "lm-scan")["scans"][name]
        assert (
            central - down < scan["central"] < central + up and 0.6 < np.ptp(ends(scan)) / (up + down) < 1.6
        ), name


def test_ct18_data_lies_inside_ct18s_band_and_has_its_width(ct18_run):
    fit = pdfscan.load("ct18-data", ct18_run)
    bands = fit.bands(q=100, x_min=1e-4, x_max=0.6, points=8, overlay="CT18NNLO")
    (central, lower, upper), (_, their_lower, their_upper) = bands.scan, bands.overlays["CT18NNLO"]
    assert central.shape == (6, 8) and ((their_lower < central) & (central < their_upper)).all()
    assert 0.8 < np.median((upper - lower) / (their_upper - their_lower)) < 1.25


def test_nnlo_dimuons_raise_the_strangeness_as_in_the_paper(ct18_run):
    """Its Table 7 has Rs = 0.518 with dimuons at NLO, and 0.616 with NNLO. NNLO twice would overshoot."""
    assert summary(ct18_run, "lm-scan")["scans"]["rs"]["central"] == pytest.approx(0.518, abs=0.03)
    nnlo = pdfscan.fit("nomad", {"datasets.NOMAD": None, "lm_scan": None})
    assert nnlo.values("rs")[0] == pytest.approx(0.616, abs=0.03)


def test_ct18_data_has_37_of_ct18s_sets():
    """One entry here stands for one of CT18's. A set that joins ``global`` must not get in unnoticed."""
    assert len(load_config("ct18-data").datasets) == 37


def test_default_predicts_the_dijets_that_it_does_not_fit_with_a_gluon_off_its_bound(default_run):
    needs_downloads("any-form")
    own = default_run / "hessian/current" / summary(default_run, "hessian")["set"]
    dijets = pdfscan.predict("any-form", own).datasets["CMS_2JET_7TEV_M12-Y"]
    assert dijets.points == 54 and dijets.chi2 < 150
    x = np.linspace(0.02, 0.9, 45)
    ours = pdfscan.load("default", default_run).xf("g", x, 1.295)
    theirs = read_set(needs_file("CT18NNLO")).xf(x, np.array([1.295]))[0, :, 0, INDEX["g"]]
    assert (ours > 0.5 * theirs).all()


def test_ends_of_ratios_lie_in_the_lowest_valley(global_run):
    """Followed from the best fit alone, the lower end of this ratio is far short of where another valley takes it."""
    analyses = analyses_of(pdfscan.load("global", global_run))
    density, scanner = analyses.surface.model.density, analyses.surface.scanner(analyses.tolerance())
    observables = analyses.surface.model.observables(
        [Call("/", (density("u", 1.295, 0.06), density("ubar", 1.295, 0.06)))]
    )
    alone = cross(scanner, observables, scanner.both_sides(observables))[0]
    searched = intervals(scanner, observables, analyses.surface.pool)[1]
    assert searched.values[0, 0] < alone.values[0, 0] - 0.1 * searched.values.diff(dim=0)[0, 0]
    assert float(searched.change.total[0] + searched.penalty[0]) == pytest.approx(100, abs=0.2)


def test_the_default_priors_do_not_set_the_bundled_intervals(ct18_run, tmp_path):
    settings = {
        "parametrisation.priors.width": 9,
        "lm_scan": {"likelihood": "exact", "points": 3, "plots": 0},
    }
    looser = pdfscan.run("ct18-data", tmp_path, settings, until="lm-scan").summary("lm-scan")["scans"]
    flagged = set()
    for name, scan in summary(ct18_run, "lm-scan")["scans"].items():
        moves = np.abs(ends(looser[name]) - ends(scan)) / np.ptp(ends(scan))
        for side, move in zip(("lower", "upper"), moves):
            assert move < 0.05 or scan[side]["prior_dominated"], (name, side)
            flagged |= {name} if scan[side]["prior_dominated"] else set()
    assert len(flagged) <= 1 and "strange" not in flagged


def test_the_written_hessian_set_gives_the_scans_hessian_interval(default_run):
    pdf_set = read_set(default_run / "hessian/current" / summary(default_run, "hessian")["set"])
    gluon, scan = (
        pdf_set.xf(np.array([0.01]), np.array([125.0]))[:, 0, 0, INDEX["g"]],
        summary(default_run, "lm-scan")["scans"]["gluon"],
    )
    shifts = (gluon[1:] - gluon[0]).reshape(28, 2)
    expected = [gluon[0] + sign * np.linalg.norm(np.maximum(sign * shifts, 0).max(1)) for sign in (-1, 1)]
    assert list(scan["hessian"].values()) == pytest.approx(expected, rel=1e-4)
    assert pdf_set.groups[0][0].xf[:, :, 0].min() >= 0
    assert {one["name"] for one in summary(default_run, "meta-combine")["inputs"]} == {"self", "explored"}


def test_replicas_around_ct18(tmp_path):
    cli("sample", "default", "--run-dir", tmp_path, "--set", "sample.around=ct18")
    rows = [
        row
        for row in csv.DictReader((tmp_path / "sample/current/replicas.csv").open())
        if row["role"] == "check"
    ]
    assert len(rows) == 113 and float(rows[0]["uv_a1"]) == pytest.approx(0.76317, abs=1e-5)


def test_the_analyses_of_section_4(ct18_run, tmp_path):
    run = shutil.copytree(
        ct18_run, tmp_path / "run", symlinks=True, copy_function=lambda a, b: (tmp_path / b).hardlink_to(a)
    )
    analyses = {
        "observables": ["dbar_over_ubar"],
        "export": ["dbar_over_ubar"],
        "removal": ["dbar_over_ubar"],
        "bands": {"flavours": ["s", "g"], "points": 8, "confidence": 68, "overlay": "CT18NNLO"},
        "ratio_map": {"flavours": ["u", "s"], "x": [3e-5, 0.02, 0.6]},
        "contours": [["dbar_over_ubar", "rs"]],
        "contour_rays": 8,
        "sensitivities": {"flavours": "g", "points": 5, "q": 100},
        "correlations": [["rs", "rs_large_x", E866]],
    }
    cli("lm-scan", "ct18-data", "--run-dir", run, *options({"lm_scan": analyses}))
    folder, found = run / "lm-scan/current", summary(run, "lm-scan")
    scan, study = found["scans"]["dbar_over_ubar"], found["removal"]["dbar_over_ubar"]
    assert ends(study) == pytest.approx(ends(scan), rel=1e-3) and np.ptp(
        ends(study["without"][E866])
    ) > 1.5 * np.ptp(ends(scan))
    xf = read_set(folder / scan["set"]).xf(np.array([0.3]), np.array([100.0]))[:, 0, 0]
    assert xf[:, INDEX["dbar"]] / xf[:, INDEX["ubar"]] == pytest.approx(
        [scan["central"], *ends(scan)[::-1]], rel=1e-3
    )

    (bands,), ratios, (sensitivity,), (correlation,) = (
        json.loads((folder / f"{name}.json").read_text())
        for name in ("bands", "ratio_map", "sensitivities", "correlations")
    )
    assert np.min(bands["scan"][1]) >= 0 and np.shape(bands["overlays"]["CT18NNLO"]) == (3, 2, 8)
    assert found["ratio_map"]["ratios"] == 30 and sum(found["ratio_map"]["status_counts"].values()) == 60
    assert ratios["status"][1][5][3] == "unbounded" and ratios["scan"][2][5][3] is None
    alone = pdfscan.load("ct18-data", ct18_run).scan("s(0.02, 1.295) / u(3e-5, 1.295)")
    assert [ratios["scan"][side][4][0] for side in (1, 2)] == pytest.approx(ends(alone), rel=2e-3)
    outer = found["contours"][0]["levels"][-1]
    assert outer["delta_chi2_plus_penalty"] == pytest.approx([100] * 8, abs=0.2) and outer[
        "coverage"
    ] == pytest.approx(0.7415, abs=1e-4)
    assert (
        np.abs(sensitivity["datasets"]["HERA"]).max()
        > 5
        > np.abs(sensitivity["datasets"]["CDF_W_ASYMMETRY_RUN1"]).max()
    )
    assert (
        np.diagonal(correlation["cosines"]) == pytest.approx(np.ones(17))
        and correlation["cosines"][0][1] > 0.2
    )
    for name in (
        "scan_dbar_over_ubar",
        "removal_dbar_over_ubar",
        "bands_1",
        "ratio_map",
        "contour_1",
        "sensitivities_1",
        "correlations_1",
    ):
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF") and (folder / f"{name}.png").exists()


def test_removing_a_set_equals_a_new_run_without_it(run_copy, tmp_path):
    """This set shares errors with another, so its removal changes the covariance."""
    name = "BCDMS_NC_NOTFIXED_D_EM-F2"
    cli("lm-scan", SMALL, "--run-dir", run_copy, "--set", "lm_scan.removal=d_over_u")
    removed = summary(run_copy, "lm-scan")["removal"]["d_over_u"]["without"][name]
    weighted = pdfscan.load(SMALL, run_copy, {"lm_scan.weights": {name: 0}}).scan("d_over_u")
    fresh = pdfscan.run(
        SMALL, tmp_path / "new", {f"datasets.{name}": None, "lm_scan.likelihood": "exact"}, until="sample"
    ).scan("d_over_u")
    for scan in (removed, weighted):
        assert [scan["central"], *ends(scan)] == pytest.approx(
            [fresh["central"], *ends(fresh)], abs=2e-3 * np.ptp(ends(fresh))
        )


def test_tolerances_are_ordered_and_priors_are_flagged(default_run):
    def scan(what, **tolerance):
        return pdfscan.load("default", default_run, {"tolerance": tolerance}).scan(what)

    fixed, tier2, dynamic = (scan("rs", kind=kind) for kind in ("fixed", "tier2", "dynamic"))
    assert fixed["upper"]["delta_chi2"] == pytest.approx(100, abs=0.2) and fixed["upper"]["penalty"] == 0
    assert (
        np.ptp(ends(fixed)) > np.ptp(ends(tier2)) > np.ptp(ends(dynamic))
        and "dynamic" in dynamic["tolerance"]
    )
    assert scan({"parameter": "dv_a3"})["upper"]["prior_dominated"] and not tier2["upper"]["prior_dominated"]


def test_a_closure_test_recovers_its_parameters(tmp_path):
    truth = {"uv_a1": 0.8, "uv_a2": 3.2, "g_a2": 3.5, "ubar_a2": 7.2, "s_log_ratio": -1.3}
    # All other parameters are CT18's. Those of the real fit, without priors, lie in a valley too flat to find again.
    start = build_form(load_config("default")).parameters
    whole = dict(zip(start.names, start.start.tolist())) | truth
    settings = {
        "pseudodata": {"parameters": whole, "fluctuate": False},
        "parametrisation.priors.width": 1e4,
        "lm_scan.likelihood": "exact",
    }
    fit = pdfscan.run("default", tmp_path / "exact", settings, until="sample")
    assert {name: fit.parameters[name] for name in truth} == pytest.approx(truth, abs=2e-3)
    assert fit.summary("sample")["best_fit"]["chi2"] < 1e-3
    output = cli("sample", "default", "--run-dir", tmp_path / "noisy", *options({"pseudodata": {"seed": 3}}))
    assert "PSEUDO-DATA" in output and summary(tmp_path / "noisy", "sample")["best_fit"][
        "chi2"
    ] == pytest.approx(3475 - 20, abs=3 * 83)


def test_hessian_errors_do_not_hang_on_the_step_or_the_surrogate(default_run):
    """The strange quark of ``default`` lies in a curved valley, along which chi2 is far from a parabola."""

    def errors(**settings):
        scan = pdfscan.load("default", default_run, settings).scan("strange", points=3)
        return [scan.hessian.upper - scan.central, scan.central - scan.hessian.lower]

    assert errors(lm_scan={"likelihood": "exact"}) == pytest.approx(usual := errors(), rel=2e-3)
    assert errors(hessian={"step": 10.1}) == pytest.approx(usual, rel=0.02)


def test_an_end_before_a_steep_wall_is_not_blamed_on_the_priors(default_run):
    looser = pdfscan.fit("default", {"parametrisation.priors.width": 9})
    usual, loose = (fit.scan("s", x=1e-5, q=2) for fit in (pdfscan.load("default", default_run), looser))
    assert abs(loose.lower.value - usual.lower.value) < 0.01 * (usual.upper.value - usual.lower.value)
    assert not usual.lower.prior_dominated
