"""W and Z production with lepton cuts, against grids of MadGraph5_aMC@NLO, MCFM and Sherpa, and CT's listing.

scripts/compare_wz_grids.py compares all such grids. The cases here are one of each kind.
"""

import re
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from grid_support import observe, prediction
from numpy.polynomial import Polynomial
from numpy.testing import assert_array_less
from support import ROOT, model_of, needs_file

from pdfscan.errors import InputError
from pdfscan.theory.processes.lepton_acceptance import Acceptance, Axis, Cuts

script = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts" / "compare_wz_grids.py")))
#: The largest relative difference in a bin, and the largest difference in an asymmetry.
BIN, ASYMMETRY = 0.01, 0.002
UNCUT = {"pt_min": 0, "eta": [-20, 20]}


def case_of(name):
    case = script.CASES[name]
    for file in ("CT18NNLO", *(f"grids/{grid}.pineappl.lz4" for grid in case.grids)):
        needs_file(file)
    return case


def differences(case, ours, theirs):
    return np.abs(ours / theirs / script.overall_factor(case, ours, theirs) - 1)


def smoothed(case, values):
    """The best cubic in the squared rapidity through ``values``, which are an even function of it."""
    squares = script.bin_limits(case).mean(1) ** 2
    return Polynomial.fit(squares, values, 3)(squares)


@pytest.mark.parametrize("name", ["LHCb Z 8TEV", "LHCb W 8TEV", "D0 W"])
def test_nlo_agrees_with_the_grids(name):
    case = case_of(name)
    ours, theirs = script.our_values(case), script.grid_values(case)
    assert_array_less(differences(case, ours, theirs), BIN)
    assert script.overall_factor(case, ours, theirs) == pytest.approx(1, abs=0.01)
    if len(ours) == 2:
        assert script.asymmetry(ours) == pytest.approx(script.asymmetry(theirs), abs=ASYMMETRY)


def test_the_leading_order_and_the_scale_dependence_agree_with_lhcbs_grid():
    case = case_of("LHCb Z 8TEV")
    assert script.our_values(case, order="lo") == pytest.approx(
        script.grid_values(case, orders=[[0, 2]]), rel=BIN
    )
    ours = script.our_values(case, scale=0.25) / script.our_values(case)
    theirs = script.grid_values(case, scale=0.25 * 91.1535) / script.grid_values(case)
    assert np.abs(theirs - 1).max() > 0.03 and ours == pytest.approx(theirs, abs=0.003)


def test_cms_electrons_agree_within_the_noise_of_the_grids():
    """The grids' asymmetry jumps from bin to bin by more than our bound. Ours does not, and follows their mean."""
    case = case_of("CMS W 7TEV electrons")
    ours, theirs = script.our_values(case), script.grid_values(case)
    assert_array_less(differences(case, ours, theirs), BIN)
    ours, theirs = script.asymmetry(ours), script.asymmetry(theirs)
    assert np.abs(theirs - smoothed(case, theirs)).max() > ASYMMETRY
    assert ours == pytest.approx(smoothed(case, ours), abs=1e-4)
    assert ours == pytest.approx(smoothed(case, theirs), abs=ASYMMETRY)
    assert (np.abs(ours - theirs) > ASYMMETRY).sum() <= 2 and ours == pytest.approx(theirs, abs=0.003)


def test_d0s_z_grid_has_a_cut_on_the_harder_lepton_and_noise_above_a_rapidity_of_two():
    """The file states no cut. Its LO, with little noise, shows one at 25 GeV, and its NLO shows on which lepton."""
    case = case_of("D0 Z")
    (ours,), (theirs,) = script.our_values(case), script.grid_values(case)
    (our_lo,), (their_lo,) = script.our_values(case, order="lo"), script.grid_values(case, orders=[[0, 0]])
    factor = script.overall_factor(case, our_lo, their_lo)
    assert factor == pytest.approx(1, abs=0.01) and our_lo == pytest.approx(factor * their_lo, rel=0.003)
    assert (script.our_values(case, order="lo", leading_pt_min=0) > 1.25 * their_lo).all()
    off, forward = ours / theirs / factor - 1, script.bin_limits(case)[:, 0] > 2.05
    assert_array_less(np.abs(off[~forward]), BIN)
    noise, our_noise = (ratio / smoothed(case, ratio) - 1 for ratio in (theirs / their_lo, ours / our_lo))
    assert (np.abs(noise[forward]) > BIN).sum() >= 3 and np.abs(our_noise).max() < 0.002
    assert abs(off[forward].mean()) < BIN and np.abs(off).max() < 0.03


@pytest.fixture(scope="module")
def listed(shared):
    """For each of CT's three sets: its eta, CT's theory and the data's error, and our asymmetry with CT14's PDFs."""
    text = (shared / "reference/CT14nn.00.dta").read_text(errors="replace")
    d0_bins = np.loadtxt(needs_file("measurements/D0_Wel_pt25_asym.dat"), usecols=(0, 1))

    def compare(number, **changes):
        count, body = re.search(
            rf"DATA SET {number} .*?pts = *(\d+).*?ReducedChi2\s*(.*)", text, re.DOTALL
        ).groups()
        eta, sqrt_s, theirs, error = np.loadtxt(body.splitlines()[: int(count)], usecols=(0, 2, 4, 5)).T
        own = {"edges": np.unique(d0_bins).tolist(), "transverse_mass": [50, 130]}
        w = script.D0_W | {"sqrt_s": float(sqrt_s[0]), "eta": [-3.2, 3.2]}
        w |= (own if number == 281 else {"centres": eta.tolist()}) | changes
        operands = [w | {"process": process} for process in ("w+", "w-")]
        ours = observe({"operation": "asymmetry", "operands": operands}, shared / "reference/CT14nn00.tar.gz")
        return SimpleNamespace(eta=eta, theirs=theirs, error=error, off=ours - theirs)

    return compare


@pytest.mark.parametrize(
    ("number", "largest", "share"), [(225, 0.007, 0.75), (227, 0.012, 0.35), (281, 0.011, 1.15)]
)
def test_tevatron_asymmetries_agree_with_cts_listing(listed, number, largest, share):
    """Each point, absolutely and as a share of the data's error. The tests below show where the rest comes from."""
    found = listed(number)
    assert_array_less(np.abs(found.off), np.minimum(largest, share * found.error))


def test_cts_forward_asymmetry_has_more_recoil_than_nlo(listed):
    """The W's transverse momentum raises the forward asymmetry, by 0.06 from LO to NLO. CT's rises by a sixth more.

    That is within the orders that NLO lacks: the larger coupling at half the scale adds as much.
    """
    lo, nlo, half = listed(281, order="lo"), listed(281), listed(281, scale=0.5)
    forward = nlo.eta > 1.8
    assert (-nlo.off / (nlo.off - lo.off))[forward] == pytest.approx(1 / 6, abs=0.04)
    assert_array_less(np.abs(half.off), 0.003)


def test_cts_theory_scatters_as_much_as_it_differs_from_ours(listed):
    """The three sets are nearly the same observable, so what we miss of them should be one smooth curve.

    It is not. All have a point at eta = 0.7, where CT lies above us for one CDF set and below for the other, and
    CT's values for set 227 jump from point to point.
    """
    run_1, run_2, d0 = map(listed, (225, 227, 281))
    assert run_1.eta[3] == run_2.eta[3] == d0.eta[3] == 0.7
    assert run_1.off[3] < d0.off[3] - 0.004 and run_2.off[3] > d0.off[3] + 0.004
    assert np.abs(np.diff(run_2.off[:9], 2)).max() > 0.01


def test_cts_listing_needs_the_cut_on_missing_et(listed):
    """We infer that cut for CDF from the listing. Without it the last point is off by five times as much."""
    assert listed(225, centres=[2.2], missing_et_min=0).off[-1] < -0.035


@pytest.mark.parametrize(
    "cuts",
    [
        Cuts(True, (25, 45), (-1, 2), missing_et=30, transverse_mass=(60, 85)),
        Cuts(False, (15, 70), (-0.5, 2), leading_pt=45),
    ],
)
def test_the_acceptance_agrees_with_counting_boosted_decays(cuts):
    """Decays of a boson with qT = 0.4 M, flat in ln M and y, are boosted as four-vectors and cut one by one."""
    random, count, recoil = np.random.default_rng(1), 500_000, 0.4
    masses, rapidities = np.log([60.0, 110.0]), np.array([-1.0, 1.0])
    mass, y = np.exp(random.uniform(*masses, count)), random.uniform(*rapidities, count)
    direction = random.normal(size=(3, count))
    direction /= np.linalg.norm(direction, axis=0)
    px, py, pz = mass / 2 * direction[:, None] * np.array([[1], [-1]])
    gamma = np.hypot(1, recoil)
    energy, px = gamma * mass / 2 + recoil * px, gamma * px + recoil * mass / 2
    pt = np.hypot(px, py)
    eta = np.arcsinh((pz * np.cosh(y) + energy * np.sinh(y)) / pt)
    mt = np.sqrt(2 * pt.prod(0) * (1 - np.cos(np.diff(np.arctan2(py, px), axis=0)[0])))
    inside = (cuts.pt[0] < pt) & (pt < cuts.pt[1]) & (cuts.eta[0] < eta) & (eta < cuts.eta[1])
    passed = (
        inside[0] & (inside[1] | cuts.neutrino) & (pt.max(0) > cuts.leading_pt) & (pt[1] > cuts.missing_et)
    )
    passed &= (cuts.transverse_mass[0] < mt) & (mt < cuts.transverse_mass[1])
    u, _, c = direction
    samples = 2 * np.ptp(masses) * np.ptp(rapidities) * passed * np.array([u**0, u * u, u * c, c * c, u, c])

    axes = [Axis.build(edges, 0.5, 3, np.linspace(*edges, 100)) for edges in (masses, rapidities)]
    acceptance = Acceptance(cuts, *axes, False, np.ones((1, *axes[0].samples.shape)), 20)
    ours = acceptance.moments(np.array([recoil])).sum((0, 1)).ravel()
    assert passed.mean() > 0.05
    assert_array_less(
        np.abs(ours - samples.mean(1)[: len(ours)]), 4 * samples.std(1)[: len(ours)] / count**0.5
    )


def test_spectra_in_all_three_variables_have_the_same_integral(ct18):
    w = {"process": "w-", "sqrt_s": 1960, "beams": "ppbar", "pt_min": 25, "pt_max": 35, "eta": [0.5, 1.5]}
    edges = {"eta": [0, 1, 3], "rapidity": [-5, 1, 5], "mass": [0, 80, 1960]}
    totals = [observe(w | {"variable": name, "edges": own, "bin": [0, 1]})[0] for name, own in edges.items()]
    assert totals[1:] == pytest.approx([totals[0]] * 2, rel=1e-3)


def test_the_order_follows_the_fit_and_is_named_with_the_other_approximations(ct18, tmp_path):
    z = {"process": "z", "sqrt_s": 7000, "variable": "rapidity", "edges": [0, 0.5]}
    (factors := tmp_path / "factors.dat").write_text("1.5\n")
    nlo, lo = prediction(z), prediction(z | {"order": "lo"})
    for order, base in (("nnlo", nlo), ("nlo", lo)):
        found = observe(z | {"k_factors": {"file": factors, "order": order}})
        assert found == pytest.approx(1.5 * np.array(base["observables"]["it"]))
    notes = "\n".join(nlo["approximations"])
    assert (
        re.search("W and Z production: NLO .* mu = the boson's mass .* G_F", notes)
        and "below 40 GeV" in notes
    )
    w = {"process": "w+", "sqrt_s": 7000, "variable": "eta", "centres": [0.1], "ckm": False}
    notes = "\n".join(prediction(w, **{"theory.order": "lo"})["approximations"])
    assert all(words in notes for words in ("W and Z production: LO", "unit CKM", "centres of the bins"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edges": None}, "either 'edges' or 'centres'"),
        ({"variable": "eta"}, "binned in mass or rapidity"),
        ({"edges": None, "centres": [1]}, "centres: is for bins in eta"),
        ({"process": "w+", "variable": "eta", "edges": None, "centres": [3]}, "3 lies outside the cut"),
        ({"missing_et_min": 25}, "missing_et_min: is not a cut for a z"),
        ({"process": "w-", "leading_pt_min": 25}, "leading_pt_min: is not a cut for a w-"),
        ({"pt_max": 15}, "pt_max: must lie above"),
        ({"pt_min": 0}, "mass: needs a lower limit"),
        ({"process": "w+", "mass": [-2, 0]}, "mass: must reach above 0"),
        ({"edges": [3, 4], "eta": [-2.5, 2.5]}, "no weights"),
    ],
)
def test_impossible_settings_are_refused(ct18, changes, message):
    z = {"process": "z", "sqrt_s": 7000, "variable": "rapidity", "edges": [0, 1]}
    with pytest.raises(InputError, match=message):
        observe({key: value for key, value in (z | changes).items() if value is not None})


W = {"process": "w+", "sqrt_s": 7000, "variable": "eta", "order": "lo"}


def test_the_default_cut_does_not_silently_halve_a_bin(ct18):
    with pytest.raises(InputError, match=r"edges: 2\.6 lies outside the default cut"):
        observe(W | {"edges": [2.4, 2.6]})
    halved = observe(W | {"edges": [2.4, 2.6], "eta": [-2.5, 2.5]})
    assert 2 * halved == pytest.approx(observe(W | {"edges": [2.4, 2.5]}), rel=1e-3)


def test_values_at_centres_are_not_integrated(ct18):
    points = W | {"centres": [0.25, 0.75]}
    for definition in (points | {"bin": [0, 1]}, {"operation": "normalised", "operands": [points]}):
        with pytest.raises(InputError, match="needs the widths of the bins"):
            observe(definition)
    with pytest.raises(InputError, match="a luminosity needs the widths"):
        model_of({"datasets": {"future": {"theory": points, "pseudodata": {"luminosity": 1}}}})


def test_a_pion_is_not_taken_for_the_protons_of_the_beams():
    shapes = {"valence": {"b": 0.7, "c": 1}, "sea": {"b": 0.4, "c": 7}, "gluon": {"b": -0.3, "c": 3}}
    pion = {"form": "metamorph", "hadron": "pion", "metamorphs": shapes}
    future = {"theory": W | {"edges": [0, 1]}, "pseudodata": {"luminosity": 1}}
    with pytest.raises(InputError, match="the fitted hadron is a pion"):
        model_of({"parametrisation": pion, "datasets": {"future": future}})
