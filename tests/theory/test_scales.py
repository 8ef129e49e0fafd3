"""Scale variations, against the logarithms that PineAPPL grids store, HOPPET, n3loxs and the evolution itself."""

import json
from functools import cache
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pineappl
import pytest
from grid_support import observe, saved, toy_grid
from set_support import at_seven_points, on_members
from support import TESTS, config_of, needs_file, oracle

import pdfscan
from pdfscan.config import load_config
from pdfscan.config.build.datasets import read_datasets
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.build.scale_errors import table_rows
from pdfscan.config.build.theory_tables import Rows, TableBuilder, build_evolution
from pdfscan.config.fit import PdfInput
from pdfscan.errors import InputError
from pdfscan.pdfsets.evolved import SetBasis
from pdfscan.qcd import flavours, xgrid
from pdfscan.qcd.bases import OnePdf
from pdfscan.qcd.evolution import Q_MAX, Evolution, Qcd
from pdfscan.qcd.expansion import Expansion
from pdfscan.tensors import array, tensor
from pdfscan.theory.processes.drell_yan import DrellYan
from pdfscan.theory.scales import SEVEN_POINTS

TOY = {21: (2, -0.1, 5), 2: (3, 0.6, 3), 1: (1.5, 0.5, 4), -2: (0.2, -0.1, 7), -1: (0.2, -0.1, 6)}
TOY |= {3: (0.1, -0.1, 8), -3: (0.1, -0.1, 8)}
TOY_INPUT = np.concatenate(
    [n * xgrid.NODES**a * (1 - xgrid.NODES) ** b for n, a, b in map(TOY.get, flavours.PIDS[2:-2])]
)
HIGGS = {"process": "ggh", "sqrt_s": 13600}
#: The logarithms in vrap's grids are for five flavours at all scales.
FIVE_FLAVOURS = {"mc": 1.0, "mb": 1.1}
#: ln(mu_R^2 / mu_R0^2) and ln(mu_F^2 / mu_F0^2), each (7, 1).
LOG_R, LOG_F = 2 * np.log(SEVEN_POINTS).T[:, :, None]


@pytest.fixture(scope="module")
def central():
    needs_file("CT18NNLO")
    return load_set(PdfInput(set="CT18NNLO"), 0)


def pineappl_values(path, pdf_set, wanted=lambda order: True):
    """PineAPPL's own values (7, bin) of the QCD series, or of its ``wanted`` orders (alpha_s, ln mu_R, ln mu_F)."""
    grid = pineappl.grid.Grid.read(str(path))
    orders = [order.as_tuple() for order in grid.orders()]
    mask = [alpha == min(one[1] for one in orders) and wanted((k, r, f)) for k, alpha, r, f, _ in orders]
    at = cache(lambda x, q2: dict(zip(flavours.PIDS, pdf_set.xf(np.array([x]), np.sqrt([q2]))[0, 0, 0])))
    values = grid.convolve(
        grid.convolutions[:1],
        [lambda pid, x, q2: at(x, q2).get(pid or 21, 0.0)],
        lambda q2: pdf_set.alpha_s(np.sqrt([q2]))[0],
        order_mask=np.array(mask),
        xi=[(*pair, 1.0) for pair in SEVEN_POINTS],
    )
    return values.reshape(-1, len(SEVEN_POINTS)).T


def test_the_series_equal_the_evolution_to_second_order_also_across_thresholds():
    """What they leave out, over a^2, is proportional to a. So it extrapolates to zero from two small couplings.

    It is measured against the PDFs' own term of second order, and for the coupling in units of 100.
    """
    x, left_out = np.array([1e-3, 0.1, 0.5]), []
    for coupling in (0.02, 0.01):
        evolution = Evolution(Qcd(3, 1.295, coupling, 91.187, 1.3, 4.75, 1.295), q_max=20.0)
        expansion, xf, own = Expansion(evolution.qcd), evolution.of_input(tensor(TOY_INPUT)), []
        for q, mu in ((10, 20), (6, 3), (3, 6), (2, 1.296), (1.296, 2)):
            a, at_mu = evolution.alpha_s(np.array([q, mu])) / (2 * np.pi)
            series = np.polyval([*expansion.coupling(q, mu)[::-1], 1, 0], at_mu)
            terms = (
                array(expansion.pdfs(xf(mu, xgrid.NODES)[..., None], q, mu, 2))[..., 0] @ xgrid.weights(x).T
            )
            pdfs = (array(xf(q, x)) - np.polyval(terms[::-1], a)) / np.abs(terms[2]).max(0)
            own.append(np.append(pdfs, (1 - series / a) / 100) / a**2)
        left_out.append(np.array(own))
    assert np.abs(2 * left_out[1] - left_out[0]).max() < 3e-3


@pytest.mark.parametrize("name", ["LHCB_WP_8TEV", "LHCB_WM_7TEV", "LHCB_DY_7TEV", "LHCB_DY_13TEV_DIMUON"])
def test_derived_logarithms_equal_those_of_lhcbs_grids(central, name):
    path = needs_file(f"grids/{name}.pineappl.lz4")
    assert at_seven_points({"grid": path}, central) == pytest.approx(pineappl_values(path, central), rel=1e-3)


def test_where_lhcbs_logarithm_is_noisy_the_derived_one_equals_our_own_calculation(central):
    """In the last bin at 8 TeV the grid's mu_F dependence is 1.4%. That of our Z, which is no Monte Carlo, is 1.6%."""
    path = needs_file("grids/LHCB_DY_8TEV.pineappl.lz4")
    ours, theirs = at_seven_points({"grid": path}, central), pineappl_values(path, central)
    assert ours[:, :-1] == pytest.approx(theirs[:, :-1], rel=1e-3)
    assert ours[:, -1] == pytest.approx(theirs[:, -1], rel=2.1e-3)
    z = {"process": "z", "sqrt_s": 8000, "variable": "rapidity", "edges": [4.25, 4.5], "eta": [2, 4.5]}
    own = at_seven_points(z | {"mass": [60, 120]}, central)[:, 0]
    assert ours[1:3, -1] / ours[0, -1] == pytest.approx(own[1:3] / own[0], abs=5e-4)


def test_derived_logarithms_equal_those_of_the_nnlo_grids_in_e866s_ratio(central):
    paths = [needs_file(f"grids/nnlo/DYE866R_{target}.pineappl.lz4") for target in "DP"]
    ours = at_seven_points({"operation": "ratio", "operands": [{"grid": path} for path in paths]}, central)
    assert ours == pytest.approx(np.divide(*(pineappl_values(path, central) for path in paths)), rel=3e-4)


def test_derived_logarithms_equal_those_of_an_nnlo_grid_once_its_plus_distributions_are_whole(central):
    """vrap's NNLO integrand is zero for z < tau, so its grids lack that part of the plus distributions' subtraction.

    Their own terms show it: that in ln mu_R ln mu_F must be beta_0 times the NLO's in ln mu_F, and is up to 10% less.
    The missing part is the Born term times the integral of the soft kernels, D_k = ln^k(1 - z) / (1 - z), up to tau.
    """
    path = needs_file("grids/nnlo/DYE866R_P.pineappl.lz4")
    mass = np.sqrt(np.sort(pineappl.grid.Grid.read(str(path)).evolve_info([True] * 9).fac1))
    a = np.array([central.alpha_s(pair.mu_r * mass) for pair in SEVEN_POINTS]) / (2 * np.pi)
    d0, d1, d2 = (-(np.log1p(-((mass / 38.8) ** 2)) ** k) / k for k in (1, 2, 3))
    cf, beta, zeta = 4 / 3, 23 / 6, np.pi**2 / 6
    cusp, virtual = 3 * (67 / 18 - zeta) - 25 / 9, cf * (4 * zeta - 8)
    mixed = -4 * cf * beta * d0
    squared = 16 * cf**2 * d1 + (12 * cf**2 + 2 * cf * beta) * d0
    linear = -(48 * d2 + 24 * d1 - 32 * zeta * d0) * cf**2 - 4 * cf * (virtual + cusp) * d0
    kernels = LOG_R * (LOG_F * mixed + 8 * cf * beta * d1) + LOG_F**2 * squared + LOG_F * linear
    born, theirs = pineappl_values(path, central, lambda order: order[0] == 0), pineappl_values(path, central)

    stored, at_nlo = (pineappl_values(path, central, own.__eq__)[5] for own in ((2, 1, 1), (1, 0, 1)))
    implied = at_nlo * beta * a[5] * LOG_R[5]
    assert np.abs(stored / implied - 1).max() > 0.05
    assert stored == pytest.approx(implied + (born * a**2 * LOG_R * LOG_F * mixed)[5], rel=0.01)

    ours = at_seven_points({"grid": path}, central, **FIVE_FLAVOURS)
    assert ours == pytest.approx(theirs - born * a**2 * kernels, rel=1.3e-3)
    assert ours == pytest.approx(theirs, rel=0.008)


def test_derived_logarithms_equal_those_of_h1s_nnlo_jets_up_to_their_noise(shared, central):
    """Each order is a Monte Carlo run of its own. Terms in ln mu_R that are exact multiples of lower orders show it."""
    path = shared / "faults/real/H1_1JET_319GEV_351PB-1_DIF_PTQ2_BIN1.pineappl.lz4"
    ours, theirs = at_seven_points({"grid": path}, central), pineappl_values(path, central)
    assert ours[:3] == pytest.approx(theirs[:3], rel=1e-3)
    assert ours == pytest.approx(theirs, rel=0.003)
    fixed_coupling = SimpleNamespace(xf=central.xf, alpha_s=lambda q: [2 * np.pi])
    born, squared = (pineappl_values(path, fixed_coupling, own.__eq__)[3] for own in ((1, 0, 0), (3, 2, 0)))
    assert 0.05 < np.abs(squared / (born * (23 / 6 * LOG_R[3]) ** 2) - 1).max() < 0.09


def test_an_nnlo_k_factor_gives_the_scale_dependence_of_nnlo(shared, central, tmp_path):
    """On the NLO part of an NNLO grid. Holding the factor fixed would give NLO's, which is far larger."""
    whole = {"grid": shared / "faults/real/H1_1JET_319GEV_351PB-1_DIF_PTQ2_BIN1.pineappl.lz4"}
    lower = whole | {"orders": [[1, 0], [2, 0]]}
    nnlo, nlo = at_seven_points(whole, central), at_seven_points(lower, central)
    np.savetxt(path := tmp_path / "k_nnlo.dat", nnlo[0] / nlo[0])
    lifted = at_seven_points(lower | {"k_factors": path}, central)
    assert lifted[[0, 3, 4]] == pytest.approx(nnlo[[0, 3, 4]], rel=5e-4)
    assert lifted == pytest.approx(nnlo, rel=0.004)
    assert np.abs(nlo / nlo[0] - nnlo / nnlo[0]).max() > 0.03
    fixed = at_seven_points(lower | {"k_factors": {"file": path, "order": "any"}}, central)
    assert fixed == pytest.approx(nlo * nnlo[0] / nlo[0], rel=1e-8)


@pytest.mark.parametrize("active", [3, 5])
def test_structure_functions_equal_direct_hoppet_at_other_scales(active):
    """With three flavours, the halved scales lie below Q0.

    HOPPET's logarithms use the same splitting functions at all Q, so they hold only where no threshold is near.
    """
    scales, masses = ((2.0, 2.4), {"mc": 3, "mb": 10}) if active == 3 else ((15.0, 150.0), {})
    pairs = [k for k, pair in enumerate(SEVEN_POINTS) if active == 5 or max(pair) <= 1]
    theory = {"heavy_quarks": "massless", "target_mass": False} | masses
    evolution = Evolution(build_evolution(config_of({"theory": theory})).qcd, 5.0 if active == 3 else Q_MAX)
    pdf = OnePdf(evolution, tensor(TOY_INPUT), len(SEVEN_POINTS), True)
    points = [(x, q) for x in (1e-4, 3e-3, 0.05, 0.3, 0.65) for q in scales]
    request = {
        "points": points,
        "pdfs": TOY,
        "scales": [SEVEN_POINTS[k] for k in pairs],
        "y_max": 10,
        "step": 0.025,
    }
    request |= {"alpha_s": evolution.alpha_s(np.array([1.295]))[0]} if active == 3 else {}
    theirs = {key: np.reshape(own, (len(pairs), -1)) for key, own in oracle("hoppet_direct", request).items()}
    x, q = np.transpose(points)

    def difference(expected, unit, **settings):
        config = config_of({"theory": theory, "observables": {"it": {"process": "dis"} | settings}})
        rows = Rows(np.ones(len(x), dtype=bool), {"x": x, "q2": q**2}, [len(x)], np.ones(len(x), dtype=bool))
        ours = table_rows(TableBuilder(config, pdf).build(config.observables["it"], rows))
        return np.abs((ours[pairs] - expected) / unit).max()

    f2, charged, neutrino = theirs["F2EM"], 2 * theirs["F2Wp"], {"current": "cc", "lepton": "nu"}
    assert difference(f2, f2) < 2e-4
    assert difference(f2 - 2 * x * theirs["F1EM"], f2, quantity="fl") < 2e-4
    if active == 5:  # With three flavours, HOPPET's W couples to one generation, and ours makes charm too.
        assert difference(charged, charged, **neutrino) < 2e-4
        assert difference(2 * x * theirs["F3Wp"], charged, quantity="xf3", **neutrino) < 2e-4


def test_gluon_fusion_follows_n3loxs_and_its_own_logarithms(central):
    reference = json.loads((TESTS / "files" / "total_cross_sections.json").read_text())
    halved, doubled = (own[1] for own in reference["ggh at 13600, both scales halved and doubled"])
    ours = at_seven_points(HIGGS, central)[:, 0]
    assert ours[5:] == pytest.approx([doubled, halved], rel=1e-3)
    assert ours[5:] == pytest.approx(
        [on_members(HIGGS | {"scale": k}, central)[0, 0] for k in (2, 0.5)], rel=1e-4
    )


@pytest.mark.parametrize(
    "definition",
    [
        {"process": "z", "sqrt_s": 7000, "variable": "rapidity", "edges": [0, 1, 2]},
        {"process": "hh", "sqrt_s": 13000},
    ],
)
def test_derived_logarithms_equal_those_that_a_process_has_itself(central, definition):
    expected = on_members(definition | {"scale": 0.5}, central)
    assert on_members(definition, central, mu_r=0.5, mu_f=0.5) == pytest.approx(expected, rel=1e-4)


def test_fk_tables_at_other_scales_equal_the_values_for_one_pdf(central):
    """The first are folded with the evolution and compressed, and the second read from the set's grid."""
    grid, scales = {"grid": needs_file("grids/nnlo/DYE866R_P.pineappl.lz4"), "bins": [0, 7]}, {"mu_f": 0.5}
    for definition in (HIGGS, grid):
        expected = at_seven_points(definition, central)
        ratio = observe(definition, theory=scales) / observe(definition)
        assert ratio == pytest.approx(expected[2] / expected[0], abs=1e-3)


def test_built_in_drell_yan_varies_as_the_vrap_grid_does_also_on_a_fixed_target(central):
    name, grid = "DYE605_Z0_38P8GEV_DW_PXSEC", needs_file("grids/DYE605.pineappl.lz4")
    built_in = {"process": "drell_yan", "quantity": "s_tau_y", "proton_fraction": 0.5, "order": "nlo"}
    base = load_config("default", {f"datasets.{name}.rows": [0, 5], "targets.proton": "CT18NNLO"})
    pdf = OnePdf(SetBasis(central, build_evolution(base).qcd, "CT18NNLO/0"), tensor([1.0]), 7, True)
    rows = read_datasets(base.model_copy(update={"datasets": {name: base.datasets[name]}}))[name].rows

    def relative(term):
        values = table_rows(TableBuilder(base, pdf).build(term, rows))
        return values / values[0]

    expected = at_seven_points({"grid": grid, "bins": list(range(6))}, central)
    for term in (DrellYan(**built_in), DrellYan(**built_in, target="proton")):
        assert relative(term) == pytest.approx(expected / expected[0], abs=1e-3)


def test_the_lowered_scale_of_a_neutrino_beam_stops_where_the_set_does(central):
    beam = {"process": "neutrino_beam", "flux": "flux/nomad.txt", "edges": [0.3, 0.32], "order": "lo"}
    needs_file(beam["flux"])
    values = at_seven_points(beam, central)[:, 0]
    assert values[0] == pytest.approx(on_members(beam, central)[0, 0], rel=1e-9)
    assert on_members(beam, central, mu_f=0.5)[0, 0] == pytest.approx(values[2], rel=1e-9)
    # At LO there is no alpha_s, and the valence quarks at this x fall with the scale.
    assert values[3:5] == pytest.approx([values[0]] * 2, rel=1e-12) and values[1] < values[0] < values[2]


class Yukawa(pdfscan.Process):
    """A made-up process at the order alpha_s, whose coupling has a scale of its own."""

    power: ClassVar[int | None] = 1

    def own_bins(self):
        return pdfscan.Bins.total()

    def approximations(self, theory):
        return ["made up"]

    def blocks(self, points, theory):
        yield pdfscan.Block.one_hadron(
            0, 10.0, {"g": 1}, 0.1, theory.alpha_s(30.0), power=self.power, mu_r=30.0
        )


class Silent(Yukawa):
    power: ClassVar[int | None] = None


def test_a_users_process_is_varied_if_it_gives_its_orders_and_refused_if_not(central):
    expected = [
        central.alpha_s(np.array([30.0 * r]))[0]
        * central.xf(np.array([0.1]), np.array([10.0 * f]))[0, 0, 0, 5]
        for r, f in SEVEN_POINTS
    ]
    assert at_seven_points({"process": Yukawa}, central)[:, 0] == pytest.approx(expected, rel=1e-9)
    with pytest.raises(InputError, match=r"do not say which power of alpha_s.*vary_scales: false"):
        on_members({"process": Silent}, central, mu_r=2)
    fixed = at_seven_points({"process": Silent, "vary_scales": False}, central)
    assert fixed == pytest.approx(np.full((7, 1), expected[0]), rel=1e-9)


def test_a_sets_own_grid_is_read_at_the_scale_of_an_fk_table(shared, central):
    path = shared / "reference/fk/FK_HERACOMBCCEM.pineappl.lz4"
    assert on_members({"grid": path}, central) == pytest.approx(on_members({"grid": path}, central, q0=1.65))


def test_what_has_no_lower_orders_is_refused_or_stays_as_it_is(shared, central, tmp_path):
    table = {"grid": shared / "reference/fk/FK_HERACOMBCCEM.pineappl.lz4", "evolve": True}
    orders = [(power, 2, 0, 0) for power in range(4)]
    toy = saved(
        toy_grid([2212], [[(21,)]], [(k, 0, 0, (900, 0.1)) for k in range(4)], orders), tmp_path / "g"
    )
    for definition, message in (
        (table, "is an FK table, so its scales cannot be varied"),
        ({"grid": toy, "orders": [[1, 2]]}, "not the QCD series from LO on"),
        ({"grid": toy, "orders": [own[:2] for own in orders]}, "goes beyond NNLO"),
    ):
        with pytest.raises(InputError, match=message):
            on_members(definition, central, mu_f=2)
    for definition in (table | {"vary_scales": False}, {"luminosity": "gg", "mass": 125, "sqrt_s": 13600}):
        assert observe(definition, theory={"mu_f": 2}) == pytest.approx(observe(definition), rel=1e-12)
