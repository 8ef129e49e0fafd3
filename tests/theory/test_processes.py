"""Built-in hadronic processes against grids and published numbers."""

import csv
import re
import shutil

import numpy as np
import pytest
from support import model_of, needs_file, oracle, predictions

import pdfscan
from pdfscan.theory.processes import higgs_pair

DRELL_YAN = ["DYE605_Z0_38P8GEV_DW_PXSEC", "DYE866_Z0_800GEV_PXSEC", "DYE866_Z0_800GEV_DW_RATIO_PDXSECRATIO"]


def for_ct18(**observables):
    settings = {"datasets": None, "observables": observables}
    return {
        name: np.array(values)
        for name, values in pdfscan.predict("default", "CT18NNLO", settings, evolve=True)[
            "observables"
        ].items()
    }


def test_drell_yan_agrees_with_the_vrap_grids(ct18):
    nlo = {f"datasets.{name}.theory.order": "nlo" for name in DRELL_YAN}
    # E605's grid is for an isoscalar target, where the experiment's was copper.
    model = model_of("default", DRELL_YAN, nlo | {f"datasets.{DRELL_YAN[0]}.theory.proton_fraction": 0.5})
    files = [
        {"grid": needs_file(f"grids/{name}.pineappl.lz4")}
        for name in ("DYE605", "DYE866P", "DYE866R_D", "DYE866R_P")
    ]
    theories = [*files[:2], {"operation": "ratio", "operands": files[2:]}]
    vrap = model_of(
        "default", DRELL_YAN, {f"datasets.{name}.theory": own for name, own in zip(DRELL_YAN, theories)}
    )
    ours, grids = predictions(model, ct18), predictions(vrap, ct18)
    # One mean pT stands for all of E866's bins, which matters most near the end of the phase space.
    m2, y, sqrt_s = map(model.measurements[DRELL_YAN[1]].column, ("m2", "y", "sqrts"))
    e866 = np.where(2 * np.sqrt(m2) * np.sinh(y) / sqrt_s < 0.7, 0.035, 0.14)
    for name, limit in zip(DRELL_YAN, (0.001, e866, 0.012)):
        assert (np.abs(ours[name] / grids[name] - 1) < limit).all(), name


def test_higgs_pair_form_factors_have_their_heavy_top_limits(monkeypatch):
    monkeypatch.setattr(higgs_pair, "_RHO", 2e-3)
    triangle, f_box, g_box = higgs_pair.form_factors(0.02, np.array([-0.005, -0.008]))
    assert (triangle, *f_box, *g_box) == pytest.approx((2 / 3, -2 / 3, -2 / 3, 0, 0), abs=5e-3)


def test_higgs_pairs_agree_with_the_paper(ct18):
    """arXiv:2201.06586 has 0.0131 pb at LO, with the same PDFs and scale."""
    assert for_ct18(hh={"process": "hh", "sqrt_s": 13000})["hh"] == pytest.approx(0.0131, abs=5e-5)


@pytest.mark.parametrize("sqrt_s", [13000, 100000])
def test_top_pair_higgs_agrees_with_pythia(shared, tmp_path, sqrt_s):
    shutil.unpack_archive(shared / "data/lhapdf/CT18NNLO.tar.gz", tmp_path, filter="data")
    request = {"folder": str(tmp_path / "CT18NNLO"), "sqrt_s": sqrt_s, "events": 20000}
    theirs = oracle("pythia_tth", request, "lhapdf")
    assert theirs["error"] < 0.004 * theirs["pb"]
    assert for_ct18(tth={"process": "tth", "sqrt_s": sqrt_s})["tth"] == pytest.approx(theirs["pb"], rel=0.01)


@pytest.mark.parametrize("fit", ["add_CP_fit1", "add_CP_fit2", "add_CP_fit3", "add_CP_fit3_Cgfix"])
def test_pion_theory_and_chi2_agree_with_xfitter(shared, fit):
    folder = shared / "reference/pion"
    model = model_of(
        "pion", settings={"parametrisation.card": folder / "fits" / fit / "steering_fantomas_out.txt"}
    )
    rows = list(csv.DictReader((folder / "pion_points.csv").read_text().splitlines()))
    ours = model.predictions(model.form.parameters.start[None])[0]
    rows = [row for name in ("E615", "NA10-194", "NA10-286") for row in rows if row["experiment"] == name]
    theirs, x_f, sqrt_tau = (
        np.array([float(row[key]) for row in rows]) for key in (f"th_{fit}", "xF_hi", "sqrt_tau_hi")
    )
    pion_x = (x_f + np.hypot(x_f, 2 * sqrt_tau)) / 2
    chi2 = float(model.data_term(model.covariance(ours)).chi2(model.form.at_start(), None)[0])
    assert len(ours) == 408 and (np.abs(ours[:280] / theirs - 1) < np.where(pion_x < 0.8, 0.025, 0.14)).all()
    assert chi2 == pytest.approx(
        float(re.findall(r"[\d.]+", (folder / "fits" / fit / "Results.txt").read_text())[0]), abs=3
    )
