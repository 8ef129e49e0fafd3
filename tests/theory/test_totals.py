"""Luminosities and total cross sections, against a direct integration and against n3loxs with CT18NNLO."""

import json

import numpy as np
import pytest
from grid_support import observe, prediction
from scipy.integrate import simpson
from set_support import on_members
from support import TESTS

from pdfscan.errors import InputError
from pdfscan.qcd.flavours import GLUON

N3LOXS = json.loads((TESTS / "files" / "total_cross_sections.json").read_text())
HIGGS = {"process": "ggh", "sqrt_s": 13600}


def test_luminosities_equal_the_integrals_that_define_them(ct18):
    masses, sqrt_s = [10, 125, 3000], 13600
    for channel in ("gg", "qg", "qqbar", "qq"):
        expected = []
        for mass in masses:
            x = np.geomspace((mass / sqrt_s) ** 2, 1, 401)
            first = ct18.xf(x, np.array([mass]))[0, :, 0] / x[:, None]
            gluon, quarks = first[:, GLUON], np.delete(first, GLUON, 1)
            integrand = {
                "gg": gluon * gluon[::-1],
                "qg": 2 * gluon * quarks.sum(1)[::-1],
                "qqbar": (quarks * quarks[::-1, ::-1]).sum(1),
                "qq": quarks.sum(1) * quarks.sum(1)[::-1],
            }[channel]
            expected.append(simpson(integrand, x=np.log(x)) / sqrt_s**2)
        definition = {"luminosity": channel, "mass": masses, "sqrt_s": sqrt_s}
        assert on_members(definition, ct18)[0] == pytest.approx(expected, rel=5e-4, abs=0)
    assert observe(definition, evolve=False) == pytest.approx(expected, rel=1e-3, abs=0)


@pytest.mark.parametrize("sqrt_s", [13600, 100000])
def test_gluon_fusion_agrees_with_n3loxs(ct18, sqrt_s):
    """At LO n3loxs runs alpha_s at one loop, and we take the set's own, so only NLO is compared."""
    expected = N3LOXS[str(sqrt_s)]["ggh"][1]
    assert on_members(HIGGS | {"sqrt_s": sqrt_s}, ct18)[0] == pytest.approx([expected], rel=1e-3)
    assert observe(HIGGS | {"sqrt_s": sqrt_s}, evolve=False) == pytest.approx([expected], rel=1e-3)


def test_gluon_fusion_has_the_pdf_error_and_the_scale_dependence_of_n3loxs(ct18):
    ours, theirs = on_members(HIGGS, ct18)[:, 0], np.array(N3LOXS["ggh at 13600, members 0-58"])[:, 1]
    assert ours / ours[0] == pytest.approx(theirs / theirs[0], abs=1e-4)
    assert 100 * np.linalg.norm(ours[1::2] - ours[2::2]) / 2 / ours[0] == pytest.approx(3.11, abs=0.01)
    for scale, expected in zip((0.5, 2), N3LOXS["ggh at 13600, both scales halved and doubled"]):
        assert on_members(HIGGS | {"scale": scale}, ct18)[0] == pytest.approx([expected[1]], rel=1e-3)


@pytest.mark.parametrize("sqrt_s", [13600, 100000])
def test_the_peaks_of_w_and_z_agree_with_n3loxs(ct18, sqrt_s):
    """n3loxs gives M^2 dsigma/dM^2 on the peak, with the full CKM matrix and its own electroweak inputs."""
    for process, mass in (("z", 91.1876), ("w+", 80.379), ("w-", 80.379)):
        lo, nlo, _ = N3LOXS[str(sqrt_s)][process]
        peak = {
            "process": process,
            "sqrt_s": sqrt_s,
            "mass": [mass - 0.02, mass + 0.02],
            "factor": mass / 0.08,
        }
        ours = [on_members(peak | {"order": order}, ct18)[0, 0] for order in ("lo", "nlo")]
        assert ours == pytest.approx([lo, nlo], rel=0.005)
        assert ours[1] / ours[0] == pytest.approx(nlo / lo, rel=0.001 if sqrt_s == 13600 else 0.002)


def test_a_total_w_is_the_area_of_the_resonance_whose_peak_n3loxs_gives(ct18):
    """The area of a Breit-Wigner peak in ln M^2 is its height times pi Gamma / M, up to terms of order Gamma / M."""
    found = prediction({"process": "w+", "sqrt_s": 13600})
    area = N3LOXS["13600"]["w+"][1] * np.pi * 2.085 / 80.379
    assert found["observables"]["it"] == pytest.approx([area], rel=0.01)
    assert any("Total W" in line and "without cuts" in line for line in found["approximations"])


def test_a_total_takes_only_the_cuts_that_are_given(ct18):
    z = {"process": "z", "sqrt_s": 13600, "order": "lo"}
    for cuts in ({}, {"pt_min": 20}):
        binned = z | {"variable": "mass", "edges": [66, 116], "pt_min": 0, "eta": [-20, 20]} | cuts
        assert on_members(z | cuts, ct18) == pytest.approx(50 * on_members(binned, ct18), rel=1e-5)


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({"luminosity": "gg", "mass": 125, "sqrt_s": 13.6}, "mass: must lie below sqrt_s"),
        (HIGGS | {"sqrt_s": 13.6}, "sqrt_s: must lie above"),
        ({"process": "z", "sqrt_s": 13600, "edges": [0, 1]}, "variable: is needed for bins"),
    ],
)
def test_impossible_settings_are_refused(definition, message):
    with pytest.raises(InputError, match=message):
        observe(definition)
