"""Pulls and nuisance parameters, against the fit's own chi2 and against a least-squares fit of the shifts."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from support import SMALL, config_of, summary

from pdfscan.analysis.pulls import compare
from pdfscan.config.build.model import build_model
from pdfscan.data.measurement import from_sources
from pdfscan.model import DataSet, FitModel

PROTON, DEUTERON, NMC = "BCDMS_NC_NOTFIXED_P_EM-F2", "BCDMS_NC_NOTFIXED_D_EM-F2", "NMC_NC_NOTFIXED_EM-F2"


@pytest.fixture(scope="module")
def model():
    """BCDMS's two sets share errors."""
    return build_model(config_of(SMALL))


def with_errors(model, kind):
    """The model in which BCDMS has another ``kind`` of covariance for its proton data."""
    data = model.measurements[PROTON]
    sizes, apart = np.sqrt(np.square(data.errors[:, data.shared == ""]).sum(1)), np.arange(len(data))
    matrix = np.outer(sizes, sizes) * 0.6 ** np.abs(apart - apart[:, None])
    correlated = [one for one in data.sources if one.shared]
    if kind == "matrix":
        data = replace(data.with_sources(correlated), covariance=matrix)
    elif kind == "only sources":
        roots = np.linalg.cholesky(matrix).T
        data = data.with_sources(
            correlated + [(f"art{k}", f"art{k}", False, one) for k, one in enumerate(roots)]
        )
    elif kind == "indefinite matrix":
        data = replace(data, covariance=-0.5 * np.outer(sizes, sizes))
        data = data.with_sources([*data.sources, ("repair", "repair", False, sizes)])
    return replace(
        model, datasets=model.datasets | {PROTON: replace(model.datasets[PROTON], measurement=data)}
    )


@pytest.mark.parametrize("weights", [{}, {PROTON: 3.0, NMC: 0.4}], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("definition", "errors"),
    [
        *((definition, "as published") for definition in ("t0", "experimental", "xfitter")),
        *(("t0", errors) for errors in ("matrix", "only sources", "indefinite matrix")),
    ],
)
def test_the_squares_add_up_to_chi2(model, definition, errors, weights):
    model = with_errors(model, errors)
    datasets = {name: replace(one, weight=weights.get(name, 1.0)) for name, one in model.datasets.items()}
    model = replace(model, datasets=datasets, definition=definition)
    parameters = model.form.at_start().parameters.value
    theory = model.predictions(parameters)[0]
    t0 = 1.02 * theory
    chi2, found = model.likelihood(t0).chi2(parameters)[0], compare(model, theory, t0)
    logarithm = sum(one.weight * np.log(one.theory / one.data).sum() for one in found.datasets.values())
    squares = sum(np.square(one.decorrelated_pull).sum() for one in found.datasets.values())
    squares += np.square(found.nuisance.value).sum()
    assert squares == pytest.approx(float(chi2.data) - logarithm * (definition == "xfitter"), abs=1e-8)
    assert [one.chi2 for one in found.datasets.values()] == pytest.approx(chi2.datasets.tolist(), abs=1e-8)
    assert found.datasets[NMC].pull == pytest.approx(found.datasets[NMC].decorrelated_pull, abs=1e-10)
    if errors != "indefinite matrix":
        assert [PROTON, DEUTERON] in found.nuisance.affects


def test_they_are_those_of_a_least_squares_fit_of_all_shifts(model):
    """NumPy solves data = theory + B lambda for all sets at once, with a unit prior on each lambda."""
    model = replace(model, definition="experimental")
    theory = model.predictions(model.form.at_start().parameters.value)[0]
    found, sets = compare(model, theory, theory), model.measurements.values()
    sources = np.vstack(
        [
            np.transpose([one.errors[:, one.shared == name].sum(1) for name in found.nuisance.source])
            for one in sets
        ]
    )
    errors = np.concatenate([np.linalg.norm(one.errors[:, one.shared == ""], axis=1) for one in sets])
    data, count = np.concatenate([one.values for one in sets]), sources.shape[1]
    design = np.vstack([sources / errors[:, None], np.eye(count)])
    expected = np.linalg.lstsq(design, np.r_[(data - theory) / errors, np.zeros(count)])[0]
    assert found.nuisance.value == pytest.approx(expected, abs=1e-9)
    assert found.nuisance.error == pytest.approx(np.linalg.inv(design.T @ design).diagonal() ** 0.5, abs=1e-9)
    shifted = np.concatenate([one.shifted_data for one in found.datasets.values()])
    assert shifted == pytest.approx(data - sources @ expected, abs=1e-11)


def test_data_that_lie_too_high_give_a_positive_parameter_that_shifts_them_down():
    """N points that are d above the theory, with the errors s and b, have lambda = N b d / (s^2 + N b^2)."""
    ones = np.ones(4)
    data = from_sources(
        1.1 * ones, [("stat", "", False, 0.1 * ones), ("lumi", "lumi", False, 0.05 * ones)], {}
    )
    found = compare(FitModel(None, None, {"set": DataSet(data, None)}, "experimental"), ones, ones)
    assert found.nuisance.value == pytest.approx([1.0])
    assert found.datasets["set"].shifted_data == pytest.approx(1.05 * ones)
    assert found.datasets["set"].pull == pytest.approx(0.5 * ones)


def test_a_prediction_without_a_chi2_spoils_only_the_sets_that_share_errors_with_it(model):
    theory = model.predictions(model.form.at_start().parameters.value)[0]
    theory[0] = -1
    found = compare(replace(model, definition="xfitter"), theory, theory)
    assert np.isnan(found.datasets[DEUTERON].pull).all() and np.isfinite(found.datasets[NMC].pull).all()


def test_the_tables_of_a_run_add_up_and_have_the_band(small_run):
    def table(path):
        return list(csv.DictReader((small_run / path).read_text().splitlines()))

    fit, points = summary(small_run, "sample")["best_fit"], table("sample/current/points.csv")
    squares = sum(float(row["decorrelated_pull"]) ** 2 for row in points)
    squares += sum(float(row["value"]) ** 2 for row in table("sample/current/nuisance.csv"))
    assert squares == pytest.approx(fit["chi2"] - fit["prior_chi2"] - fit["bound_chi2"], abs=1e-8)
    assert all(0 < float(row["x"]) < 1 and float(row["q2"]) > 4 for row in points)
    for row in table("hessian/current/points.csv"):
        assert float(row["theory_lower"]) < float(row["theory"]) < float(row["theory_upper"])
