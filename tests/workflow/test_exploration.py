"""Explored forms: how they are drawn, fitted to one covariance, scanned, weighted and pooled."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import betainc
from support import SMALL, cli, model_of, needs_downloads, needs_file, options, summary

from pdfscan.analysis.ensemble import sliced_weights
from pdfscan.analysis.exploration import FixedData, explore
from pdfscan.analysis.form_space import FormSpace, lattice
from pdfscan.config import load_config
from pdfscan.config.build.approximations import approximations
from pdfscan.config.build.combination import as_explored
from pdfscan.config.build.exploration import build_ensemble
from pdfscan.config.build.forms import build_form, configured_metamorphs
from pdfscan.config.build.model import build_tolerance
from pdfscan.pdfsets.evolved import Knots, SetState, tabulate
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.pdfsets.moments import check_sum_rules, partons_of
from pdfscan.pdfsets.pdfset import gradients, uncertainty
from pdfscan.qcd import xgrid


def test_a_form_is_folded_with_its_own_mixing_and_not_with_the_configured_forms():
    model = model_of(SMALL)
    start, other = model.form.parameters.start[None], copy.copy(model.form)
    other.mixing = model.form.mixing.flip(1)
    data = FixedData(model, t0 := model.predictions(start)[0])
    found = [float(data.likelihood(form).chi2(start).data) for form in (model.form, other)]
    rebuilt = [
        float(replace(model, form=form).likelihood(t0).chi2(start).data) for form in (model.form, other)
    ]
    assert found == pytest.approx(rebuilt, rel=1e-12) and found[1] > 10 * found[0]


@pytest.mark.parametrize("count", [1, 2, 13, 100])
def test_every_seed_covers_each_range_evenly(count):
    first, second = (lattice(count, 6, np.random.default_rng(seed)) for seed in (1, 2))
    middles = np.tile((np.arange(count) + 0.5) / count, (6, 1))
    for points in (first, second):
        assert np.array_equal(np.sort(points, 0).T, middles)
    if count > 2:
        assert {*map(tuple, first)} != {*map(tuple, second)}
        assert np.abs(np.corrcoef(first.T) - np.eye(6)).max() < 0.7


def test_fits_that_crowd_one_slice_share_its_weight():
    merit, values = np.array([1, 1, 0.5, 0.5, 0]), np.array([[0.1], [0.3], [0.3], [0.2], [9.0]])
    # Three slices have the best merits 1, 1 and 0.5. The last fit is rejected, and does not stretch the range.
    assert sliced_weights(merit, values) == pytest.approx(np.array([1, 2 / 3, 1 / 3, 0.5, 0]) / 2.5)
    assert sliced_weights(merit, values[:, :0]) == pytest.approx(merit / 3)


@pytest.fixture(scope="module")
def pion():
    """The model, its data, and two explored forms, of which the first has a cubic valence and a quadratic sea."""
    needs_downloads("pion")
    model = model_of("pion", settings={"meta_combine.sampling": "symmetric"})
    data, found = FixedData(model, model.predictions(model.form.parameters.start[None])[0]), []
    space = FormSpace("pion", configured_metamorphs(model.config), (0, 3), (1, 1), (0.03, 0.7), (0.5, 1.5))
    for name, places in (("flexible", [0.8, 0.6, 0.1]), ("stiff", [0.1, 0.1, 0.1])):
        form = build_form(model.config, space.shapes(np.array(places)))
        found.append(
            explore(name, form, data, form.parameters.start[None], build_tolerance(model.config), True)
        )
    return model, data, found


def test_a_scan_reaches_the_published_pion_without_a_gluon(pion):
    """Fantomas's own zero-gluon fit is the reference, which is put through our theory."""
    model, _, (flexible, stiff) = pion
    theirs = read_set(needs_file("FantoPI_8108"), 0)
    state = SetState(theirs, model.evolution.qcd)
    term = model.data_term(model.covariance(np.zeros(0)), predictor=model.predictor_for(state.mixing))
    momenta = theirs.moments(2.0, 1)[0] @ partons_of("pion", ("valence", "sea", "gluon"))
    end = np.where(np.array(flexible.held) == "gluon", flexible.momenta[:, 2], 1).argmin()
    assert flexible.chi2[end] == pytest.approx(float(term.chi2(state, None)[0]), abs=2)
    assert flexible.momenta[end] == pytest.approx(momenta, abs=0.03)
    assert flexible.momenta[0, 2] > 0.15 and stiff.reach("gluon")[0] > 0.09


def test_pooling_before_the_evolution_gives_what_evolving_every_fit_does(pion):
    model, data, forms = pion
    ensemble = build_ensemble(model.config, forms, data.points)
    knots = Knots.covering(xgrid.X_MIN, model.evolution.qcd.edges)
    x, q = np.geomspace(1e-4, 0.8, 20), np.array([2.0, 100.0])
    centres, variances = [], []
    for one in forms:
        fits, members = (
            tabulate(one.form, own, model.evolution, knots, "pion").xf(x, q)
            for own in (one.fits, one.members)
        )
        centres += list(fits)
        variances += [(gradients(members, "hessian") ** 2).sum(0)] * len(fits)
    weights = np.concatenate(list(ensemble.weights.values()))
    mean = np.average(centres, 0, weights)
    width = np.sqrt(np.average(np.add(variances, (centres - mean) ** 2), 0, weights))
    centre, error, _ = uncertainty(ensemble.pdf_set(model.evolution).xf(x, q), "symmhessian")
    assert centre == pytest.approx(mean, rel=1e-8) and error == pytest.approx(width, rel=1e-3)


def test_the_sum_rule_check_measures_what_lies_below_its_range(pion):
    """A valence x^b (1 - x)^c has the share I(0.001; b, c + 1) there, with the regularised beta function I."""
    stiff = pion[2][1]
    own = stiff.form.parameters.named(stiff.fits[0])
    check = check_sum_rules([(stiff.form, stiff.fits[:1])])
    assert check.valence_deviation_max == pytest.approx(
        betainc(own["valence_b"], own["valence_c"] + 1, 1e-3), rel=1e-3
    )


def test_explored_forms_are_described_as_metamorphs_whatever_the_runs_own_form():
    lines = approximations(as_explored(load_config(SMALL, {})))
    assert any(line.startswith("Parametrisation: metamorph") for line in lines)


def test_picked_forms_have_equal_weights_and_sets_of_their_own(tmp_path):
    needs_downloads("pion")
    explore = {"candidates": 3, "starts": 1, "choose": ["form-0", "form-2"], "write": "form-1"}
    settings = {"meta_combine.explore": explore, "meta_combine.nuclear": None}
    cli("meta-combine", "pion", "--with-inputs", "--run-dir", tmp_path, *options(settings))
    found = summary(tmp_path, "meta-combine")
    assert [one["weight"] for one in found["models"]] == [0.5, 0, 0.5] and found["ensemble"]["fits"] == 2
    sets = [read_set(path, 0) for path in sorted((tmp_path / "meta-combine/current/models").iterdir())]
    gluons = [(one.moments(2.0, 1, 1e-4) @ partons_of("pion", ("gluon",))).item() for one in sets]
    assert found["momentum_fractions"]["gluon"]["mean"] == pytest.approx(
        (gluons[0] + gluons[2]) / 2, rel=1e-3
    )
    wrong = options({"meta_combine.explore.write": "form-100"})
    assert "no candidate 'form-100'" in cli("meta-combine", "pion", "--run-dir", tmp_path, *wrong, status=2)
