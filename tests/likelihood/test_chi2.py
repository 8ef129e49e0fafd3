"""chi2, the covariance and the penalty, against linear algebra and against the output of other programs."""

import csv
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2 as chi2_distribution
from support import config_of
from toy_likelihoods import independent_sets

from pdfscan.config.build.datasets import read_datasets
from pdfscan.data import nnpdf
from pdfscan.data.measurement import from_sources, join
from pdfscan.dual import Dual
from pdfscan.likelihood.chi2 import Chi2
from pdfscan.likelihood.covariance import Covariance
from pdfscan.likelihood.gaussian import Gaussian, Unfolded
from pdfscan.likelihood.tolerance import Tolerance, gaussian_variable
from pdfscan.likelihood.xfitter_chi2 import XFitterBlock
from pdfscan.tensors import indices, tensor
from pdfscan.theory.predictor import Components, Operation, Predictor
from pdfscan.theory.strips import StripMatrix


def chi2(measurement, theory, t0):
    return float(
        Covariance({"set": measurement}, t0)
        .whiten([0], tensor(measurement.values - theory)[:, None])
        .square()
        .sum()
    )


def test_s_matches_the_cteq_programs_listing(shared):
    text = (shared / "reference/CT14nn.00.dta").read_text(errors="replace")
    rows = np.array(re.findall(r"# of pts =\s*(\d+) ; chi\^2 =\s*([\d.]+) S=\s*(\S+)", text), dtype=float)
    points, values, expected = rows[rows[:, 1] > 0.1].T
    assert len(points) >= 30
    assert gaussian_variable(tensor(values), tensor(points)).numpy() == pytest.approx(expected, abs=2e-5)


def test_the_penalty_follows_the_chi2_distribution():
    """A set at its 90% point gives 1.2816^16 = 53, however badly it was fitted at the minimum."""
    points, quantile = tensor([[100, 4]]), chi2_distribution.ppf(0.9, 100)
    for fitted in (100.0, 250.0):
        best, rises = independent_sets([[fitted, 4]]), tensor([[fitted * (quantile / 100 - 1), 500]])
        change = Chi2.of(data=tensor([5]), priors=tensor([2]), bounds=tensor([0]), datasets=rises)
        assert float(Tolerance("tier2", 100, 90).measure(best, change, points)) == pytest.approx(
            7 + 53, rel=0.02
        )
    assert Tolerance("tier2", 100, 90).penalty(best, independent_sets(1e6 * rises), points) > 1e10
    change.datasets[0, 0] = fitted * (quantile / chi2_distribution.median(100) - 1)
    assert float(Tolerance("dynamic", 100, 90).measure(best, change, points)) == pytest.approx(100)


def test_chi2_reproduces_the_reference_from_its_predictions(reference):
    hera = []
    for name, entry in reference["sets"].items():
        data, theory = nnpdf.read(name, entry["variant"]), np.array(entry["predictions"])
        data = data.select(np.isin(data.rows, entry["kept_rows"]))
        if name.startswith("HERA") and "EAVG" not in name:
            hera.append((data, theory))
        if "chi2_t0" in entry:
            assert chi2(data, theory, theory) == pytest.approx(entry["chi2_t0"], rel=1e-3, abs=0.006), name
            assert chi2(data, theory, None) == pytest.approx(
                entry["chi2_experimental"], rel=1e-3, abs=0.006
            ), name
    theory = np.concatenate([own for _, own in hera])
    assert chi2(join([data for data, _ in hera]), theory, theory) == pytest.approx(
        reference["hera_inclusive_joint"]["chi2_t0"], rel=1e-4
    )


@given(st.integers(1, 30), st.integers(0, 12), st.integers(0, 1000))
def test_whitening_inverts_the_covariance(points, count, seed):
    random = np.random.default_rng(seed)
    own, shared, residuals = (
        random.uniform(0.1, 1, points),
        random.normal(size=(count, points)),
        random.normal(size=points),
    )
    data = from_sources(
        residuals,
        [("stat", "", False, own), *((f"s{k}", f"s{k}", False, row) for k, row in enumerate(shared))],
        {},
    )
    assert chi2(data, 0, None) == pytest.approx(
        residuals @ np.linalg.solve(np.diag(own**2) + shared.T @ shared, residuals)
    )


@pytest.mark.parametrize("weights", [[[1, 1, 1]], [[1, 1, 1], [0, 1, 1], [1, 1, 3], [2, 0.5, 0]]])
@pytest.mark.parametrize("scales", [0, 2])
def test_the_total_is_joint_and_a_weight_of_zero_rebuilds_it(weights, scales):
    """Three sets with a linear theory, against NumPy. Two share a multiplicative error, and all ``scales``."""
    random, sizes, weights = np.random.default_rng(0), [9, 4, 6], np.array(weights, dtype=float)
    of_set = np.repeat(range(3), sizes)
    design, parameters = random.uniform(1, 2, (3, 19)), random.uniform(0.9, 1.1, (len(weights), 3))
    t0 = design.sum(0)
    data, stat = t0 * random.uniform(0.7, 1.0, 19), random.uniform(0.1, 0.3, 19)
    common = random.normal(0, 0.2, (scales, 19))
    measurements = {
        f"set {k}": from_sources(
            data[of_set == k],
            [("stat", "", False, stat[of_set == k]), ("norm", source, True, 0.1 * data[of_set == k])]
            + [(str(n), f"scales/{n}", False, own[of_set == k]) for n, own in enumerate(common)],
            {},
        )
        for k, source in enumerate(["common", "common", "own"])
    }
    matrix = np.diag(stat**2) + np.outer(0.1 * t0, 0.1 * t0) * np.equal.outer(of_set < 2, of_set < 2)
    matrix += common.T @ common
    white = Covariance(measurements, t0).whiten([0, 1, 2], tensor(np.eye(19))).numpy()
    assert white.T @ white @ matrix == pytest.approx(np.eye(19), abs=1e-10)

    def expected(residuals, kept):
        return residuals[kept] @ np.linalg.solve(matrix[np.ix_(kept, kept)], residuals[kept])

    predictor = Predictor(
        Components(lambda state: state, StripMatrix.of(tensor(design))), [Operation(n) for n in sizes]
    )
    gaussian = Gaussian(predictor, Covariance(measurements, t0), weights)
    total, own = gaussian.chi2(Dual(tensor(parameters)), indices(range(len(weights))))
    for row, (residuals, weight) in enumerate(zip(data - parameters @ design, weights[:, of_set])):
        assert own[row].tolist() == pytest.approx([expected(residuals, of_set == k) for k in range(3)])
        assert float(total[row]) == pytest.approx(expected(residuals * weight**0.5, weight > 0))
    # The shared error must move the total by far more than those comparisons allow.
    assert float(total[0]) != pytest.approx(float(own[0].sum()), rel=5e-4)
    assert gaussian.points.tolist() == (sizes * (weights > 0)).tolist()
    for row in range(len(weights)):
        unfolded = Unfolded(predictor, Covariance(measurements, t0), weights[[row]])
        found = unfolded.chi2(Dual(tensor(parameters[[row]])), None)
        assert [*found[0].tolist(), *found[1][0].tolist()] == pytest.approx(
            [float(total[row]), *own[row].tolist()]
        )


def test_whitening_carries_derivatives_through_a_full_matrix():
    """Residuals a^2 have the whitened slope 2 a W, and the weights w give the curvature 2 diag(W^T w)."""
    random = np.random.default_rng(0)
    sources = [(str(n), str(n), False, own) for n, own in enumerate(random.normal(size=(6, 4)))]
    data = from_sources(np.ones(4), sources, {})
    covariance, (at, weight) = Covariance({"set": data}, None), random.normal(size=(2, 1, 4))
    white = np.linalg.inv(np.linalg.cholesky(data.full_covariance()))
    found = covariance.whitening([0])(Dual.variables(tensor(at)) ** 2)
    assert found.slope[0].numpy() == pytest.approx(2 * at.T * white.T)
    assert found.curvature(tensor(weight))[0].numpy() == pytest.approx(2 * np.diag(weight[0] @ white))


@pytest.mark.parametrize("fit", ["add_CP_fit1", "add_CP_fit2", "add_CP_fit3", "add_CP_fit3_Cgfix"])
def test_xfitters_formula_reproduces_its_chi2(shared, fit):
    folder = shared / "reference/pion"
    rows = list(csv.DictReader((folder / "pion_points.csv").read_text().splitlines()))
    prefixes = ("E615", "NA10-194", "NA10-286", "WA70-", "WA70plus", "F2pi")
    theory = tensor(
        [[float(row[f"th_{fit}"]) for prefix in prefixes for row in rows if row["table"].startswith(prefix)]]
    )
    measurements = [one.measurement for one in read_datasets(config_of("pion")).values()]
    ours = XFitterBlock(measurements).chi2(theory, tensor(1.0))
    assert float(ours) == pytest.approx(
        float(re.findall(r"[\d.]+", (folder / "fits" / fit / "Results.txt").read_text())[0]), abs=0.05
    )
