"""Sets as they are found in the wild, read as the real LHAPDF reads them."""

import io
import shutil
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import oracle, summary

from pdfscan.ensembles.lhapdf_read import read_set
from pdfscan.ensembles.lhapdf_write import format_rows
from pdfscan.ensembles.pdfset import uncertainty
from pdfscan.errors import InputError
from pdfscan.partons.flavours import GLUON, PIDS

X, Q = [2e-4, 0.013, 0.31, 0.77], [1.5, 4.75, 4.9, 60.0]
INFO = """SetDesc: toy
SetIndex: 1
Format: lhagrid1
NumMembers: {members}
Particle: 2212
Flavors: [-5, -4, -3, -2, -1, 1, 2, 3, 4, 5, 21, 22]
ErrorType: {kind}
XMin: 1e-5
XMax: 1
QMin: 1
QMax: 100
AlphaS_MZ: 1.18E-1
AlphaS_Type: ipol
AlphaS_Qs: [1, 2, 3, 4.75, 4.75, 10, 50, 1e2]
AlphaS_Vals: [.48, .30, .25, .215, .216, .178, .13, .116]
"""


def member(k, knots=12, pids=(*PIDS, 22)):
    x, lines = np.geomspace(1e-5, 1, knots), ["PdfType: error", "Format: lhagrid1", "---"]
    for scales in ([1, 2, 3, 4.75], [4.75, 10, 30, 100]):
        lines += [" ".join(map(str, row)) for row in (x, scales, pids)]
        lines += [
            " ".join(f"{(pid % 21 + 3 - k) * (1 - at) ** 3 * np.log(q + scales[0]) - 1:.8e}" for pid in pids)
            for at in x
            for q in scales
        ]
        lines.append("---")
    return "\n".join(lines) + "\n"


def toy_set(parent, members, kind="hessian"):
    (folder := parent / "toy").mkdir(parents=True)
    (folder / "toy.info").write_text(INFO.format(members=len(members), kind=kind))
    for k, text in enumerate(members):
        (folder / f"toy_{k:04d}.dat").write_bytes(text.encode())
    return folder


def assert_lhapdf_agrees(folder, x=X, q=Q):
    theirs, ours = (
        oracle("lhapdf_values", {"folder": str(folder), "x": x, "q": q, "pids": PIDS}, "lhapdf"),
        read_set(folder),
    )
    values = ours.xf(np.array(x), np.array(q)).reshape(len(ours), -1)
    assert pytest.approx(np.array(theirs["xf"])[:, : len(ours)], rel=1e-9, abs=1e-12) == values.T
    assert ours.alpha_s(np.array(q)) == pytest.approx(theirs["alpha_s"], rel=1e-9)
    return theirs, np.transpose(uncertainty(values, ours.error_type))


def test_thresholds_negative_values_photons_and_unequal_knots(tmp_path):
    assert_lhapdf_agrees(toy_set(tmp_path, [member(0), member(1, knots=17), member(2)]))


@pytest.mark.parametrize(("stage", "confidence"), [("hessian", 90), ("meta-combine", 68.27)])
def test_lhapdf_loads_written_sets_and_returns_our_uncertainties(default_run, stage, confidence):
    theirs, ours = assert_lhapdf_agrees(default_run / stage / "current" / summary(default_run, stage)["set"])
    assert ours == pytest.approx(np.array(theirs["errors"]), rel=1e-7, abs=1e-12)
    assert (theirs["confidence"], theirs["particle"]) == (pytest.approx(confidence, abs=0.01), "2212")
    assert "NNLO" in theirs["description"]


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
    assert np.array_equal(clean.xf(np.array(X), np.array(Q)), other.xf(np.array(X), np.array(Q)))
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
