"""The seven-point covariance against NNPDF's formula, the PDFs that it is made for, and scale bands."""

import numpy as np
import pytest
from grid_support import prediction
from support import SMALL, config_of, model_of, needs_file

from pdfscan.config.build.approximations import approximations
from pdfscan.config.build.model import build_model, fit_model, fixed_t0, set_predictor
from pdfscan.config.build.pdf_sets import load_set
from pdfscan.config.build.scale_bands import seven_point_values
from pdfscan.config.fit import PdfInput
from pdfscan.dual import Dual
from pdfscan.errors import InputError
from pdfscan.likelihood.covariance import shared_columns
from pdfscan.pdfsets.evolved import Mixture, SetBasis
from pdfscan.tensors import eye
from pdfscan.theory.scales import SEVEN_POINTS

NMC, DIMUONS, CHARM = (
    "NMC_NC_NOTFIXED_EM-F2",
    "NUTEV_CC_NOTFIXED_FE_NU-SIGMARED",
    "HERA_NC_318GEV_EAVG_CHARM-SIGMARED",
)
JETS = "CMS_1JET_8TEV_PTY"
ERRORS = {"likelihood.theory_errors": "scales"}


def shifts(model):
    """The scale errors (point, source) of all sets, and their names."""
    data = list(model.measurements.values())
    names = np.array(list(dict.fromkeys(name for one in data for name in one.shared if name)))
    own = np.char.startswith(names, "scales/")
    return shared_columns(data, [one.errors for one in data])[:, own], names[own].tolist()


def test_the_covariance_is_that_of_validphys_for_tables_made_at_each_pair_of_scales():
    """Without a named t0 it is for the fit without it. The lowest points need the PDFs below Q0."""
    settings = {
        f"datasets.{DIMUONS}": {"variant": "legacy_dw", "rows": [0, 5]},
        f"datasets.{NMC}.rows": [45, 60],
    }
    names = [NMC, DIMUONS]
    plain = model_of(SMALL, names, settings)
    best = fit_model(plain.config, plain).parameters[None]
    central, *others = (
        model_of(SMALL, names, settings | {"theory": pair._asdict()}).predictions(best)[0]
        for pair in SEVEN_POINTS
    )
    d = dict(zip(SEVEN_POINTS[1:], np.array(others) - central))
    same = sum(np.outer(one, one) for one in d.values()) / 3
    sums = d[2, 1] + d[0.5, 1], d[2, 2] + d[0.5, 0.5]
    different = sum(np.outer(one, one) for one in (d[1, 2], d[1, 2], d[1, 0.5], d[1, 0.5], *sums)) / 6
    kind = np.repeat([0, 1], plain.predictor.sizes)
    columns, labels = shifts(model_of(SMALL, names, settings | ERRORS))
    assert columns @ columns.T == pytest.approx(
        np.where(kind == kind[:, None], same, different), rel=1e-6, abs=1e-13
    )
    assert [label.removeprefix("scales/") for label in labels] == [
        *("mu_f_up", "mu_f_down", "mu_r_even", "both_even"),
        *("mu_r_dis_nc", "both_dis_nc", "mu_r_dis_cc", "both_dis_cc"),
    ]


def test_with_a_named_t0_the_matrix_ignores_the_fits_alpha_s_masses_and_t0():
    needs_file("CT18NNLO")
    named = ERRORS | {"likelihood.t0": "CT18NNLO"}
    first = model_of("default", [CHARM], named)
    second = model_of("default", [CHARM], named | {"theory.alpha_s": 0.116, "theory.mc": 1.4})
    assert np.array_equal(shifts(first)[0], shifts(second)[0])
    data = first.measurements[CHARM]
    own = np.char.startswith(data.shared, "scales/")
    assert np.array_equal(data.errors_at(2 * data.values)[:, own], data.errors[:, own])


def test_a_named_t0_ignores_the_scales_and_the_scale_errors_move_with_them():
    """The lowest points have Q / 2 below the set's own grid."""
    needs_file("CT18NNLO")
    named = ERRORS | {"likelihood.t0": "CT18NNLO", f"datasets.{NMC}.rows": [45, 60]}
    central, raised = (model_of(SMALL, [NMC], named | {"theory.mu_f": mu_f}) for mu_f in (1, 2))
    lowered = config_of(SMALL, [NMC], named | {"theory.mu_f": 0.5})
    assert np.array_equal(fixed_t0(lowered, central), fixed_t0(central.config, central))
    (around_one, names), (around_two, _) = shifts(central), shifts(raised)
    up, down = (names.index(f"scales/mu_f_{side}") for side in ("up", "down"))
    assert around_two[:, down] == pytest.approx(-around_one[:, up], abs=1e-9)


def test_a_ratio_of_two_kinds_has_the_errors_of_both_and_a_fixed_process_has_none():
    needs_file("CT18NNLO")

    def errors(**denominator):
        operands = [{"process": "dis", "proton_fraction": 0.5}, {"process": "dis"} | denominator]
        settings = {
            "likelihood.t0": "CT18NNLO",
            f"datasets.{NMC}.theory": {"operation": "ratio", "operands": operands},
        }
        columns, labels = shifts(model_of(SMALL, [NMC], ERRORS | settings))
        return dict(zip(labels, columns.T))

    one, two, fixed = errors(), errors(scale_group="mine"), errors(vary_scales=False)
    assert two["scales/mu_f_up"] == pytest.approx(one["scales/mu_f_up"])
    assert two["scales/mu_r_dis_nc"] == pytest.approx(fixed["scales/mu_r_dis_nc"])
    # The two kinds add up to the common variation, to first order in the shifts.
    apart = two["scales/mu_r_dis_nc"], two["scales/mu_r_mine"]
    assert np.abs(sum(apart) - one["scales/mu_r_dis_nc"]).max() < 0.1 * np.abs(apart[0]).max()


def test_points_below_the_backward_evolution_are_refused_by_name():
    with pytest.raises(
        InputError, match=rf"{NMC}.*below 0\.8 GeV, .* at 4 of 5 points: the rows 45-46, 58-59 "
    ):
        model_of(SMALL, [NMC], {"theory.mu_f": 0.8 / 2.59, f"datasets.{NMC}.rows": [45, 60]})


def test_a_sets_own_grid_is_not_extended_and_its_bands_name_what_they_lack():
    needs_file("CT18NNLO")
    observables = {
        "h": {"process": "ggh", "sqrt_s": 13600},
        "gg": {"luminosity": "gg", "mass": 125, "sqrt_s": 13600},
        "ratio": {"expression": "h / gg"},
    }
    config = config_of(
        SMALL, [NMC], {"observables": None} | {f"observables.{k}": v for k, v in observables.items()}
    )
    model, member = build_model(config), Mixture(Dual(eye(1)))
    basis = SetBasis(load_set(PdfInput(set="CT18NNLO"), 0), model.evolution.qcd, "CT18NNLO/0")
    found = seven_point_values(config, model, basis, member, None)
    too_low = model.measurements[NMC].column("q2") < (2 * 1.295) ** 2
    assert np.array_equal(np.isnan(found.datasets[NMC]).any(0), too_low)
    assert (
        len(found.notes) == 1
        and "below 1.295 GeV" in found.notes[0]
        and "the rows 45-46, 58-59" in found.notes[0]
    )

    def at(**factors):
        changed = config.model_copy(update={"theory": config.theory.model_copy(update=factors)})
        return set_predictor(changed, basis).predictions(member).value[0].numpy()[~too_low]

    assert found.datasets[NMC][[0, 5]][:, ~too_low] == pytest.approx(
        np.array([at(), at(mu_r=2, mu_f=2)]), rel=1e-9
    )
    with pytest.raises(InputError, match=r"below 1\.295 GeV, .* the rows 45-46, 58-59"):
        at(mu_f=0.5)
    higgs, ratio = found.observables.pop("h"), found.observables.pop("ratio")
    assert ratio / ratio[0] == pytest.approx(higgs / higgs[0]) and not found.observables


def test_the_output_says_what_is_varied():
    assert not any(line.lower().startswith("scale") for line in approximations(config_of("default")))
    lines = "\n".join(approximations(config_of("default", [NMC, JETS], ERRORS | {"theory.mu_r": 2})))
    for words in (
        "SCALES: mu_R is 2 times",
        "for the PDFs of the fit without them",
        f"the NNLO logarithms come from LO and NLO ({JETS})",
        f"the kind 'jets' ({JETS})",
        f"the kind 'dis_nc' ({NMC})",
    ):
        assert words in lines
    needs_file("CT18NNLO")
    found = prediction({"luminosity": "gg", "mass": 125, "sqrt_s": 13600}, theory={"mu_f": 2})
    assert "Scales: not varied (observable it)" in found["approximations"]


@pytest.mark.parametrize(
    ("grid", "kind"),
    [
        ("grids/LHCB_WP_8TEV.pineappl.lz4", "drell_yan"),
        ("grids/ATLASTTBARTOT8TEV-TOPDIFF8TEVTOT.pineappl.lz4", "top"),
        ("applgrids/ttbar_yt1_ptt.root", "top"),
        ("grids/NMC_NC_EM_P_F2.pineappl.lz4", "dis_grids"),
    ],
)
def test_a_grid_shows_its_kind(grid, kind):
    config = config_of({"observables": {"it": {"grid": str(needs_file(grid))}}})
    assert config.observables["it"].scale_group_name() == kind
