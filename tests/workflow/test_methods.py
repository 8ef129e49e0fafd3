"""The commands ``replicas``, ``posterior``, ``closure`` and ``compare``.

Most tests use a fit that is exactly linear: the PDFs are fixed, and three theory parameters scale or tilt the
predictions of three data sets, two of which share errors. NumPy gives its closed form.
"""

import json
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from lhapdf_support import assert_lhapdf_agrees
from scipy.special import erf
from support import SMALL, cli, model_of, options, states, summary

import pdfscan
from pdfscan.analysis import coverage
from pdfscan.analysis.experiments import Experiments
from pdfscan.analysis.surface import Surface
from pdfscan.config import load_config
from pdfscan.config.build.closure import check_closure, truth_in_words
from pdfscan.config.stages.sampling import Closure
from pdfscan.errors import InputError
from pdfscan.inference import minimise
from pdfscan.likelihood.covariance import shared_columns, t0_errors
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.tensors import indices, tensor
from pdfscan.workflow.pipeline import Pipeline
from pdfscan.workflow.stored_fit import load_minimum

PROTON, DEUTERON, RATIO = "BCDMS_NC_NOTFIXED_P_EM-F2", "BCDMS_NC_NOTFIXED_D_EM-F2", "NMC_NC_NOTFIXED_EM-F2"
NAMES = ["p", "d", "r"]
#: About as narrow as the data's own constraint, so that it matters whether the priors fluctuate.
PRIOR = 0.01


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    """The configuration and the folder of the linear fit, and the mean and the covariance of its parameters."""
    folder, parameters = tmp_path_factory.mktemp("linear"), model_of(SMALL).form.parameters
    effects = zip(NAMES, (PROTON, DEUTERON, RATIO), ("1", "1", "x"))
    settings = {
        "extends": str(SMALL),
        "parametrisation": {"fixed": parameters.named(parameters.start)},
        "theory_parameters": {name: {"datasets": {data: {"linear": by}}} for name, data, by in effects},
        "observables": {"d_over_u": None, "up": None, "sum": {"expression": "p - d + r"}},
        "tolerance": {"kind": "fixed", "delta_chi2": 1, "confidence": 68},
        "sample": {"train": 20, "test": 10},
        "lm_scan": {"likelihood": "exact"},
        "replicas": {"members": 2},
        "posterior": {"members": 2, "warmup": 40},
    }
    settings["theory_parameters"]["p"]["prior"] = {"width": PRIOR}
    (config := folder / "linear.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    cli("sample", config, "--run-dir", run := folder / "run")

    model, t0 = model_of(config), np.load(run / "sample/current/fit.npz")["t0"]
    sets, spans = list(model.measurements.values()), model.covariance(t0).spans
    errors = [t0_errors(one, t0[span]) for one, span in zip(sets, spans)]
    shared = shared_columns(sets, errors)
    variance = np.concatenate([(own[:, one.shared == ""] ** 2).sum(1) for one, own in zip(sets, errors)])
    origin, *moved = model.predictions(tensor(np.vstack([np.zeros(3), np.eye(3)])))
    weighted = np.linalg.solve(np.diag(variance) + shared @ shared.T, (moved - origin).T).T
    covariance = np.linalg.inv(weighted @ (moved - origin).T + np.diag([PRIOR**-2, 0, 0]))
    mean = covariance @ weighted @ (np.concatenate([one.values for one in sets]) - origin)
    return [config, "--run-dir", run], run, mean, covariance


def test_all_four_methods_give_the_closed_form(linear, tmp_path):
    arguments, run, mean, covariance = linear
    slopes = dict(zip([*NAMES, "sum"], [*np.eye(3), np.array([1, -1, 1])]))
    cli("replicas", *arguments)
    assert "the posterior stage is missing" in cli("compare", *arguments, "sum")
    cli("posterior", *arguments)
    printed = cli("compare", *arguments, "--json", tmp_path / "found.json", "--plot", tmp_path / "figure")
    found, posterior = (
        json.loads((tmp_path / "found.json").read_text())["observables"],
        summary(run, "posterior"),
    )
    assert posterior["ess_min"] >= 1000 and posterior["r_hat_max"] < 1.01 and "width_over_scan" in printed
    assert all((tmp_path / f"figure.{ending}").is_file() for ending in ("png", "pdf", "csv"))
    # A mean over 1,000 samples is good to 0.032 of the error, their spread to 0.022, and a quantile to 0.048.
    allowed = {"hessian": 1e-3, "scan": 1e-3, "replicas": 0.15, "posterior": 0.15}
    for name, slope in slopes.items():
        centre, error = slope @ mean, np.sqrt(slope @ covariance @ slope)
        for method, share in allowed.items():
            ends = [found[name]["methods"][method][key] for key in ("lower", "central", "upper")]
            assert ends == pytest.approx(centre + error * np.arange(-1, 2), abs=share * error), (name, method)
        for stage in ("replicas", "posterior"):
            spread = summary(run, stage)["observables"][name]
            assert spread == {
                "mean": pytest.approx(centre, abs=0.1 * error),
                "std": pytest.approx(error, rel=0.07),
            }
    cli("report", *arguments)
    assert "effective samples" in (run / "report.html").read_text()


@pytest.mark.parametrize("definition", ["t0", "xfitter"])
def test_inflated_replicas_of_a_weighted_fit_scatter_as_its_scan_says(linear, tmp_path, definition):
    """Under xFitter's chi2, noise of a fixed size would move the mean by several errors."""
    settings = {f"datasets.{DEUTERON}.weight": 0.5, f"datasets.{RATIO}.weight": 9, "replicas.inflate": 2}
    settings["likelihood.definition"] = definition
    pdfscan.run(linear[0][0], tmp_path, settings, until="sample")
    cli("replicas", linear[0][0], "--run-dir", tmp_path, *options(settings))
    found = pdfscan.load(linear[0][0], tmp_path, settings).compare()
    assert "= 4," in found.tolerance
    for name, one in found.observables.items():
        spread, scan = summary(tmp_path, "replicas")["observables"][name], one.methods["scan"]
        assert spread["std"] == pytest.approx(scan.half_width, rel=0.07)
        assert spread["mean"] == pytest.approx(scan.central, abs=0.12 * scan.half_width)


def test_closure_measures_the_coverage_and_the_tolerance_that_flawed_data_need(linear):
    arguments, run, _, covariance = linear
    cli("closure", *arguments)
    found = summary(run, "closure")
    assert found["coverage"] == pytest.approx(dict.fromkeys([*NAMES, "sum"], 0.6827), abs=0.06)
    assert found["mean_chi2"] == pytest.approx(
        found["points"] + 1 - 3, abs=4 * np.sqrt(2 * found["points"] / 500)
    )
    assert (run / "closure/current/coverage.png").is_file()

    # r depends on one set alone, whose errors are understated. d has no prior, so it takes up a shift of its set.
    flaws = {RATIO: {"error_factor": 3}, DEUTERON: {"shift": 0.05}}
    assert "shifted by +5%" in cli("closure", *arguments, *options({"closure.datasets": flaws}))
    found = summary(run, "closure")
    assert found["coverage"]["r"] == pytest.approx(erf(1 / 3 / 2**0.5), abs=0.06)
    ratio, deuteron = found["observables"]["r"], found["observables"]["d"]
    assert ratio["needed_range"][0] < ratio["needed_delta_chi2"] == pytest.approx(9, rel=0.25)
    assert deuteron["bias"] == pytest.approx(
        0.05 * (1 + deuteron["truth"]) / covariance[1, 1] ** 0.5, rel=0.1
    )


def test_the_prior_of_a_theory_parameter_scatters_around_its_true_value(linear):
    """Left at its own centre, the prior would pull the fits three standard deviations off the truth."""
    arguments, run, *_ = linear
    form = yaml.safe_load(arguments[0].read_text())["parametrisation"]
    form["fixed"]["p"] = 3 * PRIOR
    cli("closure", *arguments, *options({"closure": {"truth": form, "experiments": 40}}))
    found = summary(run, "closure")
    assert found["observables"]["p"]["truth"] == 3 * PRIOR and abs(found["observables"]["p"]["bias"]) < 0.6
    assert found["truth_chi2"] != found["fit_chi2"]


@pytest.mark.parametrize(
    ("truth", "parameter", "refusal"),
    [
        ("chebyshev", "uv_a2", "'own' belongs to the fit's own form"),
        ({"degrees": {"sea": 7}}, "uv_a2", "no value for another form"),
        ("CT18NNLO", "uv_a2", "no value for a PDF set"),
        ({"strange_asymmetry": True}, "uv_a2", None),
        ("chebyshev", "shift", None),
        ("CT18NNLO", "shift", None),
    ],
)
def test_a_parameter_has_a_truth_only_where_it_means_the_same(truth, parameter, refusal):
    settings = {
        "closure": {"truth": truth},
        "theory_parameters.shift": {"datasets": {PROTON: {"linear": "1"}}},
        "observables": {"own": {"parameter": parameter}, "twice": {"expression": "2 * own"}},
        "lm_scan.observables": ["twice"],
    }
    with pytest.raises(InputError, match=refusal) if refusal else nullcontext():
        check_closure(load_config(SMALL, settings))


def test_the_truth_is_named_with_all_that_sets_it_apart():
    truth = {"degrees": {"sea": 7}, "strange_asymmetry": True, "fixed": dict.fromkeys("abcd", 1.0)}
    assert truth_in_words(Closure(truth=truth)).endswith(
        "ct18 (degrees.sea: 7, strange_asymmetry: true, fixed: 4 entries)"
    )


def test_a_truth_that_no_fit_reaches_counts_as_missed_and_is_named():
    found = coverage.tested("s / sbar", 1.5, np.arange(10.0), np.array([0.5] * 2 + [np.inf] * 8), 68)
    assert (found.coverage_at_one, found.unreached) == (0.2, 8) and np.isnan(found.needed_delta_chi2)
    assert "observables.ratio: in 8 of 10" in coverage.unreached_warnings({"ratio": found}, 10)[0]


@pytest.mark.parametrize(
    ("stage", "own"),
    [
        ("replicas", {"count": 260}),
        ("posterior", {"chains": 20, "draws": 20, "ess": 10, "r_hat": 1.2}),
        ("closure", {"experiments": 130}),
    ],
)
def test_results_do_not_depend_on_the_shards(linear, stage, own):
    arguments, run = (
        [*linear[0], *options({f"{stage}.{key}": value for key, value in own.items()})],
        linear[1],
    )
    for shard in ("1/2", "0/2"):
        cli(stage, *arguments, "--shard", shard)
    assert "all 2 shards wait to be gathered" in cli("status", *arguments)
    cli(stage, *arguments)
    sharded = summary(run, stage)
    cli(stage, *arguments, "--force")
    assert summary(run, stage) == sharded


def test_an_unconverged_posterior_fails_and_writes_no_set(linear):
    arguments, run = [*linear[0], "--set", "posterior.draws=20"], linear[1]
    assert "the chains have not converged" in cli("posterior", *arguments, status=1)
    assert not list(run.glob("posterior/current/*/*.dat"))
    assert states(run, {"posterior.draws": 20}, arguments[0])["posterior"] == "failed"


def test_the_stages_are_part_of_a_run_only_when_asked_for(small_run):
    assert "replicas" not in cli("status", SMALL, "--run-dir", small_run)
    assert Pipeline.open(SMALL, None, {"closure": {}}).plan()[-2:] == ["closure", "meta-combine"]
    assert "run 'pdfscan replicas" in cli("compare", SMALL, "--run-dir", small_run, status=2)
    error = cli("closure", SMALL, "--set", "closure.datasets.NMC.shift=0.1", status=2)
    assert "closure.datasets: 'NMC' is not defined" in error


def test_lhapdf_reads_the_replicas_and_gives_the_spread_of_the_summary(run_copy):
    found = pdfscan.run(SMALL, run_copy, {"replicas.count": 8}, until="replicas").summary("replicas")
    folder = run_copy / "replicas/current" / found.set
    members = read_set(folder).xf(np.array([0.5]), np.array([10.0]))[:, 0, 0, 7]
    assert len(members) == 9 and members[0] == pytest.approx(members[1:].mean(), rel=1e-7)
    expected = found.observables["up"]
    assert [members[0], members[1:].std(ddof=1)] == pytest.approx([expected.mean, expected.std], rel=1e-3)
    assert_lhapdf_agrees(folder, q=[1.5, 60.0])
    assert read_set(folder).error_type == "replicas"
    root = f"sqrt(u - {np.sort(members[1:])[:2].mean():.8f})"
    compared = pdfscan.load(SMALL, run_copy, {"replicas.count": 8}).compare(root, x=0.5, q=10)
    assert any("has no value on 1 of the 8 samples" in line for line in compared.warnings)
    assert states(run_copy, {"replicas.count": 8, "tolerance.delta_chi2": 3})["replicas"] == "current"
    assert states(run_copy, {"replicas.count": 9})["replicas"] == "stale"


def test_the_truth_may_be_another_form_or_a_set(run_copy):
    """The other form has one more parameter fixed, and the set is the run's own Hessian set."""
    fit = pdfscan.load(SMALL, run_copy)
    end = fit.summary("hessian").set
    form = yaml.safe_load(SMALL.read_text())["parametrisation"]
    form = {"form": "ct18", "fixed": form["fixed"] | {"uv_a2": fit.parameters["uv_a2"] + 0.1}}
    truths = [
        (form, pdfscan.fit(SMALL, {"parametrisation": form}).values("up")[0]),
        (
            {"set": str(run_copy / "hessian/current" / end), "member": 3},
            fit.values("up", np.load(run_copy / "hessian/current/members.npz")["parameters"][3])[0],
        ),
    ]
    for truth, up in truths:
        cli(
            "closure",
            SMALL,
            "--run-dir",
            run_copy,
            *options({"closure": {"truth": truth, "experiments": 40}}),
        )
        found = summary(run_copy, "closure")
        assert found["observables"]["up"]["truth"] == pytest.approx(up, rel=1e-3) != fit.values("up")[0]
        assert found["fit_chi2"] < found["truth_chi2"] + 1 < found["fit_chi2"] + 150
        assert found["coverage"]["up"] == 1 and abs(found["observables"]["up"]["bias"]) < 0.6


def test_replicas_under_xfitters_chi2_converge(small_run):
    """With inexact second derivatives, Newton's steps overshoot for ever in the replicas 18 and 60."""
    model = model_of(SMALL, settings={"likelihood.definition": "xfitter"})
    surface = Surface(model, load_minimum(Pipeline.open(SMALL, small_run).run.current("sample")))
    exact, _ = Experiments.replicas(surface, 1.0).likelihoods([1, 0], 64)
    assert minimise.fit(
        exact, surface.best.expand(64, -1), torch.arange(64), 1e-3, iterations=25
    ).converged.all()


@pytest.mark.parametrize("definition", ["experimental", "xfitter"])
def test_each_variant_has_the_chi2_of_a_fit_to_its_own_data(small_run, definition):
    """Also set by set, as the Tier-2 penalty needs it; and the draws scatter as that chi2 assumes."""
    model = model_of(SMALL, settings={"likelihood.definition": definition})
    surface = Surface(model, load_minimum(Pipeline.open(SMALL, small_run).run.current("sample")))
    theory, best, count = model.predictions(surface.best[None])[0], surface.best, 300
    exact, _ = Experiments(surface, theory, best, theory, np.ones(3)).likelihoods([1], count)
    chi2 = exact.chi2(best.expand(count, -1), torch.arange(count))
    data, sizes = surface.final.data, np.array([len(one) for one in model.measurements.values()])
    # xFitter's logarithm is all that is left of chi2 where the data equal the predictions.
    rest = replace(surface.final, data=data.with_values(tensor(theory[None]))).chi2(best[None], indices([0]))
    assert np.abs((chi2 - rest).datasets.mean(0).numpy() - sizes).max() < 4 * np.sqrt(2 * sizes.max() / count)
    assert float((chi2 - rest).data.mean()) == pytest.approx(
        sizes.sum(), abs=4 * np.sqrt(2 * sizes.sum() / count)
    )
    assert float(chi2.priors.mean()) == pytest.approx(len(best), abs=4 * np.sqrt(2 * len(best) / count))

    measured = np.concatenate([one.values for one in model.measurements.values()])
    several = replace(
        surface.final, data=data.with_values(tensor(np.array([theory, measured, 1.1 * measured])))
    )
    assert torch.allclose(
        several.chi2(best[None], indices([1])).columns, surface.final.chi2(best[None]).columns
    )
