from dataclasses import replace

import numpy as np
import pytest
from support import SMALL, cli, needs_file, options, summary

from pdfscan.confidence import ONE_SIGMA, sigmas
from pdfscan.pdfsets.combination import Input, Recipe, combine, common_knots
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.pdfsets.lhapdf_write import write_set
from pdfscan.pdfsets.moments import momentum_fractions
from pdfscan.pdfsets.pdfset import PdfSet, Subgrid, gradients, uncertainty
from pdfscan.pdfsets.reduction import reduce
from pdfscan.pdfsets.replicas import Sampler, Spread
from pdfscan.qcd import flavours
from pdfscan.tensors import indices, tensor

SIX = [flavours.INDEX[name] for name in flavours.SIX]


def draws(sampling, shift=False, confidence=ONE_SIGMA):
    """The mean and the variance at one point with the value 1 and the ends 1.3 and 0.9."""
    members = tensor([[1.0], [1.3], [0.9]])
    spread = Sampler(200_001, sampling, shift).spread("toy", members, "hessian", confidence, [0])
    return float(spread.mean), float(spread.variance())


@pytest.mark.parametrize(
    ("sampling", "mean", "variance"),
    [
        ("symmetric", 1, 0.2**2),
        ("asymmetric", 1.1, 0.2**2 + 2 * 0.1**2),
        ("watt-thorne", 1 + 0.1 * (2 / np.pi) ** 0.5, 0.2**2 + 0.1**2 * (1 - 2 / np.pi)),
        ("log-normal", np.exp((s2 := np.log(1.3 / 0.9) ** 2 / 4) / 2), np.exp(s2) * np.expm1(s2)),
    ],
)
def test_sampling_has_the_closed_form_moments(sampling, mean, variance):
    assert draws(sampling) == pytest.approx((mean, variance), rel=0.01)
    assert draws(sampling, shift=True)[0] == pytest.approx(1, abs=1e-12)


def test_ninety_per_cent_is_rescaled():
    assert draws("symmetric", confidence=90)[1] ** 0.5 == pytest.approx(0.2 / 1.644854)


def test_a_reduction_that_drops_nothing_has_the_covariance_of_all_replicas_together():
    """NumPy's weighted covariance of the explicit pool is the reference."""
    generator = np.random.default_rng(0)
    first, second = generator.normal(size=(30, 5)), 2 + 3 * generator.normal(size=(7, 5))
    inputs = [Spread.of(tensor(one)) for one in (first, second)]
    members = reduce(inputs, inputs, [1, 3], indices(range(5)), 9).members.numpy()
    pool, weights = np.concatenate([first, second]), [1 / 30] * 30 + [3 / 7] * 7
    assert len(members) == 6 and members[0] == pytest.approx(np.average(pool, 0, weights))
    errors = members[1:] - members[0]
    assert errors.T @ errors == pytest.approx(np.cov(pool.T, aweights=weights, ddof=0))


@pytest.mark.parametrize("sampling", ["asymmetric", "log-normal"])
def test_the_most_replicas_are_never_held_together(sampling):
    members = tensor(np.random.default_rng(0).uniform(1, 1.1, (5, 200)))
    spread = Sampler(100_000, sampling, True).spread("toy", members, "hessian", 90, [0])
    assert max(len(block) for block in spread.deviations()) <= (4 if sampling == "asymmetric" else 2000)


def test_ct18_with_abmp_keeps_the_pooled_widths(ct18, tmp_path):
    abmp, x = read_set(needs_file("ABMP16_5_nnlo")), np.geomspace(1.1e-4, 0.6, 50)
    settings = {"meta_combine": {"inputs": ["CT18NNLO", "ABMP16_5_nnlo"], "directions": 40, "replicas": 1000}}
    assert "differ in alpha_s" in cli("meta-combine", SMALL, "--run-dir", tmp_path, *options(settings))
    combined = read_set(tmp_path / "meta-combine/current" / summary(tmp_path, "meta-combine")["set"])
    first, second, ours = (one.xf(x, np.array([100.0]))[:, :, 0, SIX] for one in (ct18, abmp, combined))
    even = (first[1::2] + first[2::2]) / 2 - first[0]
    variances = (gradients(first, "hessian") ** 2).sum(0) / sigmas(90) ** 2 + 2 * (even**2).sum(0) / sigmas(
        90
    ) ** 4
    pooled = np.sqrt(
        (variances + (gradients(second, "symmhessian") ** 2).sum(0)) / 2 + (first[0] - second[0]) ** 2 / 4
    )
    centre, width, _ = uncertainty(ours, "symmhessian")
    print(np.median(np.abs(width / pooled - 1)), np.abs(width / pooled - 1).max())
    assert len(combined) == 41 and centre == pytest.approx((first[0] + second[0]) / 2, rel=1e-3)
    assert np.median(np.abs(width / pooled - 1)) < 0.01 and np.abs(width / pooled - 1).max() < 0.05
    own = np.array([one["AlphaS_MZ"] for one in (*combined.member_info, *abmp.member_info)])
    centre, width, _ = uncertainty(own[41:], "symmhessian")
    pooled = np.sqrt(width**2 / 2 + (0.118 - centre) ** 2 / 4)
    assert uncertainty(own[:41], "symmhessian")[1] == pytest.approx(pooled, rel=0.01)
    assert combined.moments(100.0, 1).sum(1) == pytest.approx(np.ones(41), abs=3e-3)


def with_errors_of_their_own(ct18, factors, couplings):
    """CT18's central member times each row of ``factors`` (member, parton), with alpha_s times its ``couplings``."""
    grids = [
        replace(grid, xf=grid.xf[:1, ..., :11] * factors[:, None, None], others=()) for grid in ct18.groups[0]
    ]
    own = [{"AlphaS_Vals": [share * value for value in ct18.info["AlphaS_Vals"]]} for share in couplings]
    return PdfSet("toy", [grids], "symmhessian", ONE_SIGMA, ct18.info, member_info=own)


def test_an_input_keeps_the_errors_of_its_charm_and_of_its_alpha_s(ct18, tmp_path):
    """The gluon falls by 1% where alpha_s rises by 2%, so alpha_s^2 g^2 has an error of 2%. Charm has 30%."""
    charm, gluon, factors = flavours.INDEX["c"], flavours.INDEX["g"], np.ones((3, 11))
    factors[1, gluon], factors[2, charm] = 0.99, 1.3
    toy = with_errors_of_their_own(ct18, factors, [1, 1.02, 1])
    combined, report = combine(
        [Input(toy)], common_knots([toy], 1e-4, 0, 200), Recipe(5, Sampler(100, "symmetric", True), 1)
    )
    assert report.directions == 2 and all(one.max < 1e-6 for one in report.width_lost_at_q.values())
    write_set(tmp_path, replace(combined, name="combined"))
    members = [read_set(tmp_path / "combined", k) for k in range(3)]
    xf = np.array([one.xf(np.array([0.01]), np.array([125.0]))[0, 0, 0] for one in members])
    higgs = (np.concatenate([one.alpha_s(np.array([125.0])) for one in members]) * xf[:, gluon]) ** 2
    for values, error in ((xf[:, charm], 0.3), (higgs, 0.02)):
        assert uncertainty(values / values[0], "symmhessian")[1] == pytest.approx(error, rel=0.03)


def test_different_hadrons_are_refused(ct18, tmp_path):
    needs_file("FantoPI_8108")
    settings = {"meta_combine.inputs": ["CT18NNLO", "FantoPI_8108"]}
    assert "different hadrons" in cli(
        "meta-combine", SMALL, "--run-dir", tmp_path, *options(settings), status=2
    )
    settings = {"meta_combine": {"inputs": "CT18NNLO", "compare": "FantoPI_8108"}}
    assert "FantoPI_8108 is a pion, not a proton" in cli(
        "meta-combine", SMALL, "--run-dir", tmp_path, *options(settings), status=2
    )


def fanto_model(path):
    stored = np.load(path)
    up, sea, strange, charm, gluon = np.moveaxis(
        stored["hessian_mc"][:100].astype(float).transpose(0, 2, 1, 3), -1, 0
    )
    xf = np.stack([0 * up, charm, strange, sea, up, gluon, sea, up, strange, charm, 0 * up], -1)
    return PdfSet(
        path.stem,
        [[Subgrid(stored["x_hessian_mc"].astype(float), stored["Q"].astype(float), xf)]],
        "replicas",
        68.27,
    )


def test_fanto10s_models_give_their_pooled_means_and_widths_in_any_order(shared):
    models = [fanto_model(path) for path in sorted((shared / "reference/pion/fanto_models").glob("*.npz"))]
    knots, recipe = common_knots(models, 1e-4, 0, 1e3), Recipe(15, Sampler(100, "symmetric", False), 1, [2.0])
    combined, backwards = (
        combine([Input(one) for one in order], knots, recipe)[0] for order in (models, models[::-1])
    )
    assert np.array_equal(combined.groups[0][0].xf, backwards.groups[0][0].xf)
    x = knots.x[(knots.x > 1e-3) & (knots.x < 0.9)]
    pool = np.concatenate([one.xf(x, np.array([2.0]))[1:, :, 0, SIX] for one in models])
    centre, width, _ = uncertainty(combined.xf(x, np.array([2.0]))[:, :, 0, SIX], "symmhessian")
    print(np.median(np.abs(width / pool.std(0) - 1)))
    assert (
        centre == pytest.approx(pool.mean(0), rel=1e-6) and np.median(np.abs(width / pool.std(0) - 1)) < 0.03
    )
    fractions = momentum_fractions(combined, "pion")
    print(fractions.shares)
    published = [0.46, 0.08, 0.30, 0.18, 0.25, 0.11]
    assert [
        fractions[name][key] for name in ("valence", "sea", "gluon") for key in ("mean", "std")
    ] == pytest.approx(published, abs=0.012)
