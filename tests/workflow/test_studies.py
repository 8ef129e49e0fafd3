"""Section 5 and Appendix A of the paper, and the pion analysis. Where the surrogate adds nothing, fits are exact."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import SMALL, analyses_of, cli, ends, needs_downloads, needs_file, options, oracle, summary

import pdfscan
from pdfscan.analysis import scans
from pdfscan.config import load_config
from pdfscan.qcd.flavours import PIDS


def exact_fit(config, folder, **settings):
    return pdfscan.run(config, folder, {"lm_scan.likelihood": "exact"} | settings, until="sample")


def width_without_penalty(fit, name):
    """As with ``tolerance.kind: fixed``, but on the fit that is already at hand."""
    analyses = analyses_of(fit)
    tolerance = replace(analyses.tolerance(None), kind="fixed")
    return np.ptp(
        ends(scans.scan(analyses.surface, [analyses.formulas.quantity(name)], 3, tolerance).scans[name])
    )


def narrowing(fit, ct18_run, name):
    return 1 - np.ptp(ends(fit.scan(name, points=3))) / np.ptp(
        ends(summary(ct18_run, "lm-scan")["scans"][name])
    )


@pytest.mark.parametrize(
    ("study", "order"), [("nomad", "nnlo"), ("nomad-branching", "nnlo"), ("nomad-nlo", "nlo")]
)
def test_all_dimuon_sets_of_a_nomad_study_have_one_order(study, order):
    """As in Table 7 of the paper. The base of these studies has the four older sets at NLO."""
    config = load_config(study)
    terms = [entry.theory for name, entry in config.datasets.items() if "_DIMUON_" in name]
    terms += config.datasets["NOMAD"].theory.operands
    assert [term.order or config.theory.order for term in terms] == [order] * 6


def test_nomad_is_fitted_and_narrows_the_strangeness(ct18_run):
    needs_downloads("nomad")
    fit = pdfscan.fit("nomad")
    nomad = fit.best_fit.datasets["NOMAD"]
    assert nomad.points == 12 and nomad.chi2 < 24
    assert narrowing(fit, ct18_run, "rs_large_x") > 0.1
    assert 0.695 - 0.169 < fit.values("rs")[0] < 0.695 + 0.384, "Table 7 of the paper"


def test_hl_lhc_pseudodata_narrow_strangeness_and_d_over_u(ct18_run):
    fit = pdfscan.fit("hl-lhc")
    pseudo = {name: one.points for name, one in fit.best_fit.datasets.items() if one.pseudodata}
    assert pseudo == {"HL-LHC_high_mass_DY": 21, "HL-LHC_forward_WZ": 90}
    assert min(narrowing(fit, ct18_run, name) for name in ("rs", "d_over_u", "d_over_u_small_x")) > 0.1
    # At x = 0.1 the penalty of NuTeV's antineutrinos stops both ends first. Without a penalty the gain shows.
    scan = fit.scan("rs_large_x", points=3)
    assert {scan[side]["constrained_by"][0] for side in ("lower", "upper")} == {"NUTEV_DIMUON_NB"}
    base = pdfscan.load("ct18-data", ct18_run)
    assert width_without_penalty(fit, "rs_large_x") < 0.9 * width_without_penalty(base, "rs_large_x")


def test_a_wilson_coefficient_is_zero_in_data_and_recovered_from_pseudodata():
    needs_downloads("smeft")
    low, high = ends(pdfscan.fit("smeft").scan("wilson", points=3))
    assert low < 0 < high
    assert high - low == pytest.approx(9.16, rel=0.05), "half the width of the paper's +- 9.16"
    # The coefficient acts on HERA alone, so the other DIS data are enough beside it.
    dis = ("HERA", "BCDMS", "NMC", "CDHSW", "CCFR", "NUTEV")
    injected = {
        f"datasets.{name}": None for name in load_config("smeft").datasets if not name.startswith(dis)
    }
    injected["datasets.HERA.pseudodata"] = {"parameters": {"wilson": 12}, "fluctuate": False}
    assert pdfscan.fit("smeft", injected).parameters["wilson"] == pytest.approx(12, abs=0.2 * high)


def test_users_theory_parameters_go_through_every_stage(tmp_path):
    (table := tmp_path / "factors.csv").write_text("linear,quadratic\n" + "0.01,1e-4\n" * 123)
    parameter = {
        "prior": {"width": 3},
        "datasets": {
            "NMC_NC_NOTFIXED_EM-F2": {"file": table},
            "BCDMS_NC_NOTFIXED_D_EM-F2": {"linear": "1e-2 / Q2"},
        },
    }
    published = {"likelihood.definition": "experimental"}
    fit = pdfscan.run(
        SMALL, tmp_path / "run", {"theory_parameters.c": parameter} | published, until="lm-scan"
    )
    scan = fit.summary("lm-scan")["scans"]["c"]
    held = exact_fit(
        SMALL,
        tmp_path / "held",
        **published,
        **{"theory_parameters.c": parameter | {"fixed": scan["upper"]["value"]}},
    )
    rise = held.chi2()["total"] + (scan["upper"]["value"] / 3) ** 2 - fit.chi2()["total"]
    assert "c" not in held.parameters and rise == pytest.approx(scan["upper"]["delta_chi2"], abs=0.02)


def test_impact_compares_two_runs(small_run, tmp_path):
    heavier = {"datasets.NMC_NC_NOTFIXED_EM-F2.weight": 4, "tolerance.kind": "fixed"}
    surveys = {
        "lm_scan": {
            "likelihood": "exact",
            "bands": {"points": 4, "flavours": "d"},
            "ratio_map": {"flavours": ["u", "d"], "x": [0.1, 0.3]},
        }
    }
    for name, settings in (("base", {"tolerance.kind": "fixed"}), ("new", heavier)):
        for stage in ("sample", "lm-scan"):
            cli(stage, SMALL, "--run-dir", tmp_path / name, *options(settings | surveys))
    assert "narrower by" in cli("impact", tmp_path / "base", tmp_path / "new")
    result = json.loads((tmp_path / "new/impact/base/impact.json").read_text())
    one = result["scans"]["d_over_u"]
    base, new = (np.ptp(ends(one[key])) / one[key]["central"] for key in ("base", "new"))
    assert one["narrowing"] > 0.2 and one["reduction_factor"] == pytest.approx(
        2 * (base - new) / (base + new)
    )
    assert len(result["bands"]) == 1 and result["ratio_map"]["reduction_factor"][3][1] > 0.2
    assert (tmp_path / "new/impact/base/impact.html").read_text().count("<img") == 5


def test_the_papers_networks_have_its_sizes_and_its_accuracy(tmp_path):
    kept = ("HERA", "BCDMS_NC_NOTFIXED_P_EM-F2")
    settings = {f"datasets.{name}": None for name in load_config("default").datasets if name not in kept}
    observables = {"hh": {"process": "hh", "sqrt_s": 13000}, "d_over_u": {"pdf": "d / u", "x": 0.3, "q": 100}}
    settings |= {
        "sample.around": "ct18",
        "train.architecture": "paper",
        "compute_truth.observables": observables,
    }
    fit = pdfscan.run("default", tmp_path, settings, until="validate")
    assert list(fit.summary("train")["network_parameters"].values()) == [7581, 7581, 3441, 3441]
    check = fit.summary("validate")
    assert max(one["relative_error_p95"] for one in check["datasets"].values()) < 1e-3
    assert max(one["relative_error_p95"] for one in check["observables"].values()) < 3e-4


def test_one_network_serves_two_pdf_sets(reference, tmp_path):
    # The reference has the published errors alone, without those of the K-factors.
    factors = {"file": "kfactors/CF_QCD_CMS_2JET_7TEV.dat", "errors": False}
    settings = {
        "likelihood.definition": "experimental",
        "datasets.CMS_2JET_7TEV_M12-Y.theory.k_factors": [factors],
    }
    check = pdfscan.run("any-form", tmp_path, settings, until="validate").summary("validate")["pdf_sets"]
    assert list(check) == ["CT18NNLO", "ABMP16_5_nnlo"] and all(
        one["total"]["relative_error_p95"] < 1e-3 for one in check.values()
    )
    truth, replicas = (
        np.load(tmp_path / "compute-truth/current/scalars.npz"),
        np.load(tmp_path / "sample/current/replicas.npz"),
    )
    assert replicas["inputs"].shape[1] == 9 * 14
    assert truth["total"][replicas["centre"][0]] == pytest.approx(
        reference["sets"]["CMS_2JET_7TEV_M12-Y"]["chi2_experimental"], rel=1e-3
    )


def test_the_pion_analysis(tmp_path):
    needs_downloads("pion")
    needs_file("FantoPI_8108")
    fewer = {"explore.candidates": 24, "nuclear.replicas": 20, "compare": "FantoPI_8108"}
    cli(
        "run",
        "pion",
        "--run-dir",
        tmp_path,
        *options({f"meta_combine.{key}": one for key, one in fewer.items()}),
    )
    found, folder = summary(tmp_path, "meta-combine"), tmp_path / "meta-combine/current"
    assert not summary(tmp_path, "sample")["warnings"] and not found["warnings"]
    assert sum(one["weight"] for one in found["models"]) == pytest.approx(1)
    fits = json.loads((folder / "fits.json").read_text())
    without_gluon = min(chi2 for chi2, gluon in zip(fits["chi2"], fits["gluon"]) if gluon < 0.1)
    assert without_gluon < found["ensemble"]["lowest_chi2"] + 3 < 433
    shares = json.loads((folder / "sea_and_gluon.json").read_text())
    assert shares["compared"]["FantoPI_8108"]["gluon"]["mean"] == pytest.approx(0.077, abs=0.002)
    # Fanto10's four public models without nuclear errors, as test_combination.py pools them.
    fractions = shares["outputs"][found["set_without_nuclear"]]
    for name, (mean, error) in {"valence": (0.46, 0.08), "sea": (0.30, 0.18), "gluon": (0.25, 0.11)}.items():
        assert fractions[name]["mean"] == pytest.approx(mean, abs=error)
        assert fractions[name]["std"] == pytest.approx(error, rel=0.3)
    assert fractions["sea_gluon_correlation"] < -0.8
    assert sum(one["kept"] for one in found["nuclear"].values()) > 50
    assert {"fits", "valence", "candidates"} < {path.stem for path in folder.glob("*.png")}
    assert summary(tmp_path, "lm-scan")["scans"]["gluon_momentum"]["upper"]["status"] == "ok"
    errors = []
    for key in ("set_without_nuclear", "set"):
        request = {
            "folder": str(folder / found[key]),
            "x": [1e-4, 0.6],
            "q": [1.3, 1000],
            "pids": PIDS,
        }
        theirs = oracle("lhapdf_values", request, "lhapdf")
        xf = np.reshape(theirs["xf"], (2, 2, 11, 16))[1, 0, :, 0]
        assert (
            theirs["particle"] == "211"
            and xf[PIDS.index(2)] == pytest.approx(xf[PIDS.index(-1)])
            and xf[PIDS.index(2)] > 3 * xf[PIDS.index(1)]
        )
        errors.append(np.reshape(theirs["errors"], (2, 2, 11, 3))[1, 0, PIDS.index(2), 2])
    assert errors[1] > errors[0]


def test_a_hessian_target_is_turned_into_replicas(tmp_path):
    """Any fit may have an uncertain input: here the pion's own, with CT18NNLO's errors on the proton of WA70."""
    needs_downloads("pion")
    settings = {f"datasets.{name}": None for name in ("NA10-194", "NA10-286")}
    settings |= {
        "meta_combine": {"inputs": ["self"], "nuclear": {"target": "proton", "replicas": 12}},
        "hessian.likelihood": "exact",
    }
    for stage in ("sample", "hessian", "meta-combine"):
        cli(stage, "pion", "--run-dir", tmp_path, *options(settings))
    refits = summary(tmp_path, "meta-combine")["nuclear"]["self"]
    assert refits["refits"] == refits["kept"] == 12 and refits["sum_rules"]["valence_deviation_max"] < 0.1
