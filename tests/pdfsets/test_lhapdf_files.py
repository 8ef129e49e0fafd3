"""Sets as they are found in the wild, read as the real LHAPDF reads them."""

import io
import shutil
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lhapdf_support import Q, X, assert_lhapdf_agrees, lhapdf, member, toy_set
from support import summary

from pdfscan.errors import InputError
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.pdfsets.lhapdf_write import format_rows
from pdfscan.pdfsets.pdfset import gradients
from pdfscan.qcd.flavours import GLUON, PIDS
from pdfscan.theory.constants import MTOP


def test_thresholds_negative_values_photons_and_unequal_knots(tmp_path):
    assert_lhapdf_agrees(toy_set(tmp_path, [member(0), member(1, knots=17), member(2)]))


KNOTS = {
    "two and three": ([1, 4.75], [4.75, 10, 100]),
    "repeated within a block": ([1, 2, 3, 4.75, 4.75, 10, 30, 100],),
    "repeated three times": ([1, 2, 3, 4.75], [4.75, 4.75, 10, 30, 100]),
    "blocks with a gap": ([1, 2, 3, 4.5], [5, 10, 30, 100]),
}


@pytest.mark.parametrize(
    ("interpolator", "knots"),
    [
        *(("logcubic", knots) for knots in KNOTS),
        *(("cubic", knots) for knots in KNOTS if knots != "two and three"),
        ("Log", "two and three"),
        ("linear", "two and three"),
    ],
)
def test_interpolators_and_q_knots(tmp_path, interpolator, knots):
    """With ``cubic`` and only two Q knots, LHAPDF 6.5.5 reads past its arrays, and is no reference."""
    assert_lhapdf_agrees(toy_set(tmp_path, [member(0, blocks=KNOTS[knots])], Interpolator=interpolator))


def test_a_members_header_overrides_the_set(tmp_path):
    headers = [
        ["AlphaS_Vals: .5, .3, .25, .2, .21, .17, .13, .11"],
        ["Interpolator: linear"],
        ["ForcePositive: 2"],
    ]
    assert_lhapdf_agrees(toy_set(tmp_path, [member(0, header=own) for own in headers], ForcePositive=1))


def test_numbers_without_spaces_and_text_after_the_metadata(tmp_path):
    assert_lhapdf_agrees(toy_set(tmp_path, [member(0).replace(" -", "-")], Note="a\n---\nForcePositive: 1"))


#: LHAPDF 6.5.5 insists on both reference points, and uses the second. From a low one it is 100 times faster.
ODE = {
    "AlphaS_Type": "ode",
    "MZ": 10,
    "AlphaS_MZ": 0.175,
    "AlphaS_MassReference": 10,
    "AlphaS_Reference": 0.175,
}
#: Its first step below a threshold still has the flavours from above, unless a knot close by shortens that step.
ODE |= {"MBottom": 4.75, "AlphaS_Qs": [0.9, 1.1, 1.25, 1.35, 2, 3, 4.7, 4.75, 4.75, 8, 50, 100]}
ANALYTIC = {"AlphaS_Type": "Analytic", "AlphaS_Lambda4": 0.326, "AlphaS_Lambda5": 0.226}
THRESHOLDS = dict(zip(("Down", "Up", "Strange", "Charm", "Bottom", "Top"), (0, 0, 0, 2.1, 7.1, 200)))


@pytest.mark.parametrize(
    "keys",
    [
        {},
        *(ANALYTIC | {"AlphaS_OrderQCD": loops} for loops in (0, 1, 2, 3, None)),
        ANALYTIC | {"AlphaS_Lambda3": 0.35, "AlphaS_Lambda4": None, "NumFlavors": 4},
        ANALYTIC | {"AlphaS_Type": None, "AlphaS_Vals": None, "FlavorScheme": "fixed", "NumFlavors": 4},
        *(ODE | {"AlphaS_OrderQCD": loops} for loops in (0, 1, 2, 3, None)),
        ODE | {"AlphaS_FlavorScheme": "fixed", "AlphaS_NumFlavors": 4, "AlphaS_OrderQCD": 2},
        ODE | {"AlphaS_Reference": 0.16, "AlphaS_MassReference": 12, "AlphaS_OrderQCD": 3},
        ODE
        | {"NumFlavors": 6, "AlphaS_Qs": [1, 1.5, 2, 2.1, 2.1, 4, 7, 7.1, 7.1, 30, 150, 200, 200, 250, 300]}
        | {f"Threshold{quark}": q for quark, q in THRESHOLDS.items()},
        ODE | {"AlphaS_Qs": None, "AlphaS_OrderQCD": 3, "NumFlavors": 6},
    ],
    ids=str,
)
def test_alpha_s_of_each_type(tmp_path, keys):
    """Also outside a table. LHAPDF solves the equation only to within 0.001 to 0.005 GeV^2 of each knot."""
    folder, q = toy_set(tmp_path, [member(0)], **keys), [0.95, 1.3, 1.5, 4.7, 4.8, 60.0, 300.0, 5000.0]
    theirs = lhapdf(folder, [], q)["alpha_s"]
    assert read_set(folder).alpha_s(np.array(q)) == pytest.approx(
        theirs, rel=5e-4 if "ode" in keys.values() else 1e-8
    )


def test_an_ode_alpha_s_may_start_from_mz_alone(tmp_path):
    both, one = (
        read_set(toy_set(tmp_path / name, [member(0)], **keys)).alpha_s(np.array(Q))
        for name, keys in (("a", ODE), ("b", ODE | {"AlphaS_Reference": None}))
    )
    assert one == pytest.approx(both)


@pytest.mark.parametrize(
    ("kind", "members", "level"),
    [
        ("hessian", 3, 68),
        ("hessian+$mc", 4, 90),
        ("symmhessian+as*mc", 7, None),
        ("symmhessian+#a*$b+c", 7, 68),
        ("replicas+$mc", 5, 90),
    ],
)
def test_pdf_uncertainties_at_one_sigma(tmp_path, kind, members, level):
    folder = toy_set(tmp_path, [member(k**2) for k in range(members)], kind, ErrorConfLevel=level)
    ours = read_set(folder)
    slopes = gradients(ours.xf(np.array(X), np.array(Q)).reshape(len(ours), -1), ours.error_type)
    assert np.linalg.norm(slopes, axis=0) / ours.sigmas == pytest.approx(
        lhapdf(folder)["one_sigma"], rel=1e-5
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"Interpolator": "spline"}, "Interpolator is 'spline'"),
        ({"ForcePositive": "true"}, "ForcePositive is 'true'"),
        ({"ErrorConfLevel": -1}, "ErrorConfLevel is -1"),
        ({"Flavors": "[-5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 21, 6]"}, "parton 22, but Flavors lacks it"),
        ({"AlphaS_Qs": "[1, two]"}, "AlphaS_Qs is not a list of numbers"),
        ({"AlphaS_Qs": "[1, 2]"}, "as many as AlphaS_Vals"),
        ({"AlphaS_Type": "table"}, "AlphaS_Type is 'table'"),
        ({"AlphaS_Type": "analytic"}, "needs the key AlphaS_Lambda5"),
        ({"AlphaS_Type": "ode", "AlphaS_MZ": None}, "needs the key AlphaS_MZ"),
        (ANALYTIC | {"AlphaS_Lambda4": 2}, "diverged at Q = 1.5"),
    ],
)
def test_metadata_that_cannot_be_honoured_are_named(tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        read_set(toy_set(tmp_path, [member(k) for k in range(3)], **keys)).alpha_s(np.array(Q))


def test_nothing_is_held_flat_beyond_the_last_x(tmp_path):
    with pytest.raises(InputError, match=r"x = 0\.95 is needed, but toy ends at x = 0\.9"):
        read_set(toy_set(tmp_path, [member(0, x_max=0.9)])).xf(np.array([0.95]), np.array(Q))


@pytest.mark.parametrize(("stage", "confidence"), [("hessian", 90), ("meta-combine", 68.27)])
def test_lhapdf_loads_written_sets_and_returns_our_uncertainties(default_run, stage, confidence):
    theirs, ours = assert_lhapdf_agrees(default_run / stage / "current" / summary(default_run, stage)["set"])
    assert ours == pytest.approx(np.array(theirs["errors"]), rel=1e-7, abs=1e-12)
    assert (theirs["confidence"], theirs["particle"]) == (pytest.approx(confidence, abs=0.01), "2212")
    assert "NNLO" in theirs["description"]
    assert (
        read_set(default_run / stage / "current" / summary(default_run, stage)["set"], 0).info["MTop"] == MTOP
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("---\n", "  ---  \n  # a comment\n"),
        lambda text: text.replace("\n", "\n\n ").rstrip(),
        lambda text: text.replace(" 21 ", " 0 "),
        lambda text: member(0, pids=(0, *PIDS)),
    ],
)
def test_spellings_of_a_member(tmp_path, change):
    clean, other = (
        read_set(toy_set(tmp_path / name, [text]))
        for name, text in (("a", member(0)), ("b", change(member(0))))
    )
    # The tables are compared as read. Interpolation rounds differently if one of them lacks the photon's column.
    for one, two in zip(clean.groups[0], other.groups[0], strict=True):
        assert np.array_equal(one.x, two.x) and np.array_equal(one.q, two.q)
        assert np.array_equal(one.xf[..., : len(PIDS)], two.xf[..., : len(PIDS)])
    assert clean.xf(np.array(X), np.array(Q))[..., GLUON].any()


@pytest.mark.parametrize(
    ("kind", "members", "expected"), [("Hessian+AS", 5, 3), ("SYMMHESSIAN", 4, 4), ("replicas+as", 6, 4)]
)
def test_error_types(tmp_path, kind, members, expected):
    found = read_set(toy_set(tmp_path, [member(k) for k in range(members)], kind))
    assert (len(found), found.error_type, round(found.confidence)) == (
        expected,
        kind.lower().partition("+")[0],
        68,
    )
    assert found.info["AlphaS_MZ"] == 0.118


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (member(1)[:-400], "toy_0001.dat: is cut short"),
        (member(1)[:-400] + "\n---\n", "toy_0001.dat: .*cut short"),
        (member(1).replace("-1.00000000e+00", "nan", 1), "toy_0001.dat: .*not finite"),
        ("", "toy_0001.dat: is cut short"),
        (None, "toy_0001.dat is missing"),
    ],
    ids=["truncated", "short block", "nan", "empty", "missing"],
)
def test_damaged_members_are_named(tmp_path, text, message):
    folder = toy_set(tmp_path, [member(0), text or "", member(2)])
    if text is None:
        (folder / "toy_0001.dat").unlink()
    with pytest.raises(InputError, match=message):
        read_set(folder)


def test_archives(tmp_path):
    toy_set(tmp_path, [member(0)])
    archive = tmp_path / shutil.make_archive(str(tmp_path / "set"), "gztar", tmp_path, "toy")
    assert read_set(archive).name == "toy"
    archive.write_bytes(archive.read_bytes()[:500])
    with pytest.raises(InputError, match="damaged archive"):
        read_set(archive)
    with tarfile.open(archive, "w:gz") as stream:
        stream.addfile(tarfile.TarInfo("../outside.info"), io.BytesIO())
    with pytest.raises(InputError, match=r"set\.tar\.gz: the entry '\.\./outside\.info'"):
        read_set(archive)


def test_valence_sums_tell_the_hadron(shared, ct18):
    pion, tungsten = (
        read_set(shared / f"data/lhapdf/{name}.tar.gz", 0)
        for name in ("FantoPI_8108", "MCnCTEQ15FullNuc_184_74")
    )
    assert [one.hadron() for one in (ct18, pion, tungsten)] == ["proton", "pion", "nucleus or neutron"]


@given(st.lists(st.floats(-1e30, 1e30) | st.sampled_from([9.9999999996, 1e-120, 0.1, 1000.0]), min_size=1))
def test_numbers_are_written_to_nine_digits(values):
    assert [float(word) for word in format_rows(np.array([values])).split()] == pytest.approx(
        values, rel=6e-9, abs=1e-99
    )
