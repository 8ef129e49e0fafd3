"""Published sets: `predict` with their errors, `form: published` and `profile`."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pineappl
import pytest
from lhapdf_support import assert_lhapdf_agrees
from support import SMALL, STAGES, cli, needs_file, options, oracle, states, summary

import pdfscan
from pdfscan.analysis.profiling import range_warnings
from pdfscan.config import load_config
from pdfscan.config.build import predict
from pdfscan.config.build.published import mismatches
from pdfscan.config.build.theory_tables import build_evolution
from pdfscan.errors import InputError
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.pdfsets.lhapdf_write import write_set
from pdfscan.pdfsets.pdfset import gradients
from pdfscan.pdfsets.replicas import member_weights
from pdfscan.workflow import profile

XFITTER = {"kind": "fixed", "delta_chi2": 1, "confidence": 68.27}
NMC = {"NMC_NC_NOTFIXED_P_EM-SIGMARED": {"variant": "legacy", "keep": {"q2": [25, 100]}}}
GRID = "grids/ATLAS_WP_7TEV.pineappl.lz4"
TOP_PAIRS = "grids/ATLAS_TTBARTOT_13TEV_FULLLUMI-TOPDIFF13TEVTOT.pineappl.lz4"


@pytest.fixture(scope="module")
def sets(ct18, tmp_path_factory):
    """A small set of each kind of errors: parts of CT18NNLO and of ABMP16, and replicas of the former.

    ABMP16's members are those that move alpha_s, mc and mb most. ``with_as`` has a made-up pair of ``+as`` members.
    """
    folder, normals = tmp_path_factory.mktemp("sets"), np.random.default_rng(1).standard_normal((7, 29))
    weights = member_weights("hessian", 90, normals, "asymmetric")
    replicas = replace(
        ct18.mixed(np.vstack([weights.mean(0), weights])), error_type="replicas", confidence=68.268949
    )
    abmp = read_set(needs_file("ABMP16_5_nnlo")).mixed(np.eye(30)[[0, 9, 10, 13, 17, 27]])
    couplings = [
        {"AlphaS_Vals": np.multiply(ct18.info["AlphaS_Vals"], factor).tolist()}
        for factor in [1] * 5 + [0.98, 1.03]
    ]
    kinds = {
        "hessian": ct18.members(0, 9),
        "symmhessian": abmp,
        "replicas": replicas,
        "with_as": replace(ct18.members(0, 7), error_type="hessian+as", member_info=couplings),
    }
    for kind, one in kinds.items():
        info = {
            key: value
            for key, value in one.info.items()
            if not key.startswith(("NumMem", "Error", "Flavors"))
        }
        write_set(folder, replace(one, name=kind, info=info))
    return folder


def lhapdf_errors(folder, grid):
    """The central values and the errors down and up, (3, bin), from PineAPPL with each member's own alpha_s."""
    request = {
        "folder": str(folder),
        "grids": [str(needs_file(grid))],
        "packages": str(Path(pineappl.__file__).parents[1]),
    }
    return np.transpose(oracle("pineappl_with_lhapdf", request, "lhapdf")["errors"])


@pytest.mark.parametrize(
    ("kind", "grid"),
    [("hessian", GRID), ("symmhessian", TOP_PAIRS), ("replicas", GRID), ("with_as", TOP_PAIRS)],
)
def test_pdf_errors_are_those_of_pineappl_with_lhapdf(sets, kind, grid):
    central, down, up = lhapdf_errors(sets / kind, grid)
    found = pdfscan.predict({"theory": {"order": "nlo"}, "observables": {"w": {"grid": grid}}}, sets / kind)
    band = found.uncertainties.observables["w"]
    assert found.observables["w"] == pytest.approx(central, rel=1e-4)
    assert np.subtract(found.observables["w"], band.lower) == pytest.approx(down, rel=1e-3)
    assert np.subtract(band.upper, found.observables["w"]) == pytest.approx(up, rel=1e-3)


def test_a_large_set_gives_the_same_in_parts(sets, monkeypatch):
    config = {"datasets": NMC, "observables": {"g": {"pdf": "g", "x": 0.1, "q": 10}}}
    whole = pdfscan.predict(config, sets / "replicas")
    monkeypatch.setattr(predict, "_MEMBERS_AT_ONCE", 3)
    parts = pdfscan.predict(config, sets / "replicas", evolve=False)
    assert parts.chi2_with_pdf_errors == pytest.approx(whole.chi2_with_pdf_errors, rel=1e-9)
    assert parts.to_frame()["upper"].tolist() == pytest.approx(whole.to_frame()["upper"].tolist(), rel=1e-9)
    assert "uncertainties" not in pdfscan.predict(config, f"{sets / 'replicas'}/0")


@pytest.mark.parametrize(("kind", "level"), [("symmhessian", 1.0), ("replicas", 10.0)])
def test_profiling_linear_data_gives_the_closed_form(sets, kind, level, tmp_path):
    """The update of a Gaussian prior by linear data, in the space of the predictions (as in a Kalman filter)."""
    pdf_set, x = read_set(sets / kind), np.array([0.1, 0.2, 0.3, 0.5])
    members = [pdfscan.predict({"datasets": NMC}, f"{sets / kind}/{k}") for k in range(len(pdf_set))]
    theory = np.array([one.datasets[min(NMC)].predictions for one in members])
    up = pdf_set.xf(x, np.array([10.0]))[:, :, 0, 7]
    # Data with errors of 1% that pull the set: they are those of its member 2.
    points = members[0].pulls.datasets[min(NMC)]
    rows = np.transpose([points.kinematics[key] for key in ("x", "q2", "y")] + [theory[2], 0.01 * theory[0]])
    np.savetxt(tmp_path / "data.csv", rows, delimiter=",", header="x,q2,y,value,stat", comments="")
    settings = load_config({"datasets": NMC}).datasets[min(NMC)].theory
    config = {
        "datasets": {
            "mine": {
                "csv": "data.csv",
                "theory": settings.model_dump(exclude_defaults=True) | {"process": "dis"},
            }
        },
        "tolerance": XFITTER | {"delta_chi2": level},
        "observables": {f"u{k}": {"pdf": "u", "x": at, "q": 10} for k, at in enumerate(x.tolist())},
    }
    (tmp_path / "fit.yaml").write_text(json.dumps(config))
    found = pdfscan.profile(tmp_path / "fit.yaml", sets / kind, tmp_path / "run")

    g, h = (gradients(own, kind) / pdf_set.sigmas for own in (theory, up))
    errors, residual = np.diag((0.01 * theory[0]) ** 2), theory[2] - theory[0]
    inverse = np.linalg.inv(errors + g.T @ g / level)
    shift = h.T @ g @ inverse @ residual / level
    error = np.sqrt(np.diag(h.T @ h - h.T @ g @ inverse @ g.T @ h / level))
    central, lower, upper = np.hstack([one.after for one in found.observables.values()])
    assert central - up[0] == pytest.approx(shift, rel=1e-3)
    assert upper - central == pytest.approx(error, rel=1e-3) == central - lower
    assert found.chi2.before == pytest.approx(residual @ np.linalg.solve(errors, residual), rel=1e-6)
    assert found.chi2.after + found.penalty == pytest.approx(residual @ inverse @ residual, rel=1e-4)
    given = pdfscan.predict(tmp_path / "fit.yaml", sets / kind).chi2_with_pdf_errors
    # The members of the symmetric set have their own alpha_s, between which a whole set's tables are interpolated.
    within = {"symmhessian": 1e-4, "replicas": 1e-6}[kind]
    assert given == pytest.approx(residual @ np.linalg.solve(errors + g.T @ g, residual), rel=within)
    theirs = np.array(assert_lhapdf_agrees(Path(found.set), x.tolist(), [10.0])[0]["errors"])
    assert theirs[7 :: len(theirs) // 4] == pytest.approx(np.transpose([central, error, error]), rel=1e-3)


def test_data_without_weight_leave_asymmetric_errors_as_they_were(sets, tmp_path):
    config = {"datasets": {min(NMC): NMC[min(NMC)] | {"weight": 1e-9}}, "tolerance": {"delta_chi2": 100}}
    fit = pdfscan.fit(config | {"parametrisation": {"form": "published", "set": str(sets / "hessian")}})
    scan = fit.scan("g", x=0.3, q=10)
    errors = assert_lhapdf_agrees(sets / "hessian", [0.3], [10.0])[0]["errors"][5]
    assert [
        scan.central,
        scan.central - scan.hessian.lower,
        scan.hessian.upper - scan.central,
    ] == pytest.approx(errors, rel=1e-3)
    assert not scan.lower.prior_dominated and not scan.upper.prior_dominated


def test_weak_data_give_back_the_errors_that_lhapdf_finds(sets, tmp_path, monkeypatch):
    """For a set at 90% CL with asymmetric errors and alpha_s members, and a tolerance at another level."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(profile, "_write_page", lambda *_: None)
    Path("data.csv").write_text("value,stat\n700,1e6\n")
    config = {
        "theory": {"order": "nlo"},
        "datasets": {"mine": {"csv": "data.csv", "theory": {"grid": TOP_PAIRS}}},
        "tolerance": XFITTER,
        "observables": {"tt": {"grid": TOP_PAIRS}, "w": {"grid": GRID, "bins": [0, 1]}},
    }
    Path("weak.yaml").write_text(json.dumps(config))
    output = cli("profile", "weak.yaml", "--pdf", sets / "with_as", "--json", "found.json")
    assert "w[1]" in output and "with_as has OrderQCD = 2, but it is used with 1" in output
    found, expected = json.loads(Path("found.json").read_text()), lhapdf_errors(sets / "with_as", TOP_PAIRS)
    assert lhapdf_errors(Path(found["set"]).absolute(), TOP_PAIRS) == pytest.approx(expected, rel=1e-3)
    for when in ("before", "after"):
        central, lower, upper = np.array(found["observables"]["tt"][when])
        assert np.array([central, central - lower, upper - central]) == pytest.approx(expected, rel=1e-3)

    assert "add '--pdf " in cli("scan", "weak.yaml", "tt", "--run-dir", "runs/weak_with_as", status=2)
    assert "Hessian" in cli("scan", "weak.yaml", "tt", "--pdf", sets / "with_as")
    assert pdfscan.load("weak.yaml", pdf=sets / "with_as").best_fit.points == 1
    assert "name the whole set" in cli("profile", "weak.yaml", "--pdf", f"{sets / 'with_as'}/0", status=2)
    form = {"parametrisation": {"form": "published", "set": str(sets / "with_as")}}
    assert states("runs/weak_with_as", form | {"name": "weak_with_as"}, "weak.yaml")["hessian"] == "current"


def test_a_set_with_four_flavours_gets_a_warning(ct18):
    four = replace(ct18, info=ct18.info | {"NumFlavors": 4})
    qcd = build_evolution(load_config({})).qcd
    assert "five-flavour theory" in mismatches(four, qcd)[0] and not mismatches(ct18, qcd)
    assert "five-flavour theory" not in " ".join(mismatches(four, qcd, evolve=True))


def test_replicas_reach_further_than_one_standard_deviation():
    assert range_warnings({"z1": 2.0}) and not range_warnings({"z1": 2.0}, replicas=100)
    assert "beyond the 2.6 standard deviations" in range_warnings({"z1": -3.0}, replicas=100)[0]


def test_a_moment_starts_where_the_set_does(sets):
    """ABMP16 starts at x = 1e-7, and has two valence u quarks."""
    pdf, number = f"{sets / 'symmhessian'}/0", {"power": 0, "q": 10}
    found = pdfscan.predict({"observables": {"n": number | {"moment": "uv"}}}, pdf)
    assert found.observables["n"] == pytest.approx([2], rel=1e-3)
    with pytest.raises(InputError, match="lies below x = 1e-07"):
        pdfscan.predict({"observables": {"n": number | {"moment": "g"}}}, pdf)


@pytest.mark.parametrize("boson", ["w+", "z"])
def test_an_energy_in_tev_is_refused(boson):
    with pytest.raises(InputError, match=r"sqrt_s: must lie above .* both are in GeV"):
        load_config({"observables": {"total": {"process": boson, "sqrt_s": 13.6}}})


def test_all_stages_work_and_follow_the_tolerance(sets, tmp_path):
    settings = {
        "parametrisation": None,
        "parametrisation.form": "published",
        "parametrisation.set": str(sets / "hessian"),
        "tolerance": XFITTER,
        "hessian.likelihood": "surrogate",
        "lm_scan.removal": "up",
        "lm_scan.plots": 0,
    }
    output = cli("run", SMALL, "--run-dir", tmp_path, *options(settings))
    assert "PROFILED hessian: one error direction at 68.27% CL costs Delta chi2 = 1" in output
    assert {states(tmp_path, settings)[stage] for stage in STAGES} == {"current"}
    for scan in summary(tmp_path, "lm-scan")["scans"].values():
        width = scan["upper"]["value"] - scan["lower"]["value"]
        assert width == pytest.approx(scan["hessian"]["upper"] - scan["hessian"]["lower"], rel=0.1)
    assert max(map(abs, summary(tmp_path, "sample")["best_fit"]["parameters"].values())) > 1
    assert "beyond the set's own members" in " ".join(summary(tmp_path, "sample")["warnings"])
    assert states(tmp_path, settings | {"tolerance.delta_chi2": 2})["sample"] == "stale"


@pytest.mark.parametrize(
    ("config", "settings", "message"),
    [
        ("default", {}, "for xFitter's profiling, or"),
        (SMALL, {"tolerance.kind": "fixed"}, "for ePump's convention"),
        (
            SMALL,
            {"tolerance": XFITTER, "theory_parameters.alpha_s": {}},
            "cannot be varied for a published set",
        ),
        (SMALL, {"tolerance": XFITTER}, "GeV is needed, but symmhessian covers"),
    ],
)
def test_what_cannot_be_profiled_is_refused(sets, config, settings, message, tmp_path):
    arguments = ["--pdf", sets / "symmhessian", "--run-dir", tmp_path, *options(settings)]
    assert message in cli("profile", config, *arguments, status=2)
