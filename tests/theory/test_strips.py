"""Matrices in strips, and the chi2 of a very large ratio, against NumPy's dense algebra."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from pdfscan.data.measurement import from_sources
from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.likelihood.covariance import MAX_JOINT_POINTS, Covariance
from pdfscan.likelihood.gaussian import Gaussian
from pdfscan.tensors import array, indices, tensor
from pdfscan.theory.operations import Quotient
from pdfscan.theory.predictor import Components, Operation, Predictor
from pdfscan.theory.strips import StripMatrix


def test_products_and_selections_are_those_of_the_dense_matrices():
    random = np.random.default_rng(0)
    block, factors = random.normal(size=(7, 30)), random.normal(size=280)
    left = StripMatrix.block_diagonal(
        [StripMatrix.of(tensor(block)), StripMatrix.identities(250, [2, 0, -1])]
    )
    dense = block_diag(block, np.kron([[2], [0], [-1]], np.eye(250))) * factors
    product = left.scaled(tensor(factors)) @ StripMatrix.identities(140, [1, -1])
    dense = dense[:, :140] - dense[:, 140:]
    values = random.normal(size=(3, len(dense)))
    for columns in (slice(None), slice(20, 110), np.array([139, 3, 4, 100, 98])):
        chosen = product.select(columns)
        assert array(chosen.dense()) == pytest.approx(dense[:, columns])
        assert array(chosen.apply(Dual(tensor(values))).value) == pytest.approx(values @ dense[:, columns])


def ratio_of(points, stat, weights):
    """A ratio of two linear predictions in four parameters, with three correlated errors."""
    random = np.random.default_rng(1)
    design, shifts = random.uniform(1, 2, (4, 2 * points)), 0.01 * random.normal(size=(3, points))
    data = random.normal(1, 0.1, points)
    sources = [("stat", "", False, np.full(points, stat))]
    sources += [(f"s{k}", f"s{k}", False, own) for k, own in enumerate(shifts)]
    ratio = Operation(2 * points, [Quotient.named("ratio", [points, points], tensor(np.ones(points)))])
    predictor = Predictor(Components(lambda state: state, StripMatrix.of(tensor(design))), [ratio])
    covariance = Covariance({"ratio": from_sources(data, sources, {})}, None)
    return Gaussian(predictor, covariance, np.array(weights)), design, data, shifts


def test_a_ratio_of_the_most_points_has_the_chi2_of_its_nuisance_parameters():
    """A full matrix of this size would take 3.2 GB. The nuisance parameters are fitted by least squares."""
    gaussian, design, data, shifts = ratio_of(20_000, 0.1, [[1.0], [3.0]])
    parameters = np.array([[1.0, 2, 3, 4], [2, 1, 1, 0.5]])
    total, own = gaussian.chi2(Dual(tensor(parameters)), indices([0, 1]))
    top, bottom = np.split(parameters @ design, 2, 1)
    residuals = np.hstack([(data - top / bottom) / 0.1, np.zeros((2, 3))])
    expected = np.linalg.lstsq(np.vstack([shifts.T / 0.1, np.eye(3)]), residuals.T)[1]
    assert array(own[:, 0]) == pytest.approx(expected, rel=1e-10)
    assert array(total) == pytest.approx(expected * [1, 3], rel=1e-10)


def test_too_large_a_full_covariance_is_refused_before_it_is_made():
    with pytest.raises(
        InputError, match=f"'ratio': 20000 points need one full .* limit is {MAX_JOINT_POINTS}"
    ):
        ratio_of(20_000, 0.0, [[1.0]])
