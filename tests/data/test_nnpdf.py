"""The sets of nnpdf-data: their errors, their known faults, and their theory from the metadata."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import yaml
from support import ROOT, model_of, needs_file, predictions

from pdfscan.config import load_config
from pdfscan.config.build.approximations import approximations
from pdfscan.config.load import validate_config
from pdfscan.data import nnpdf
from pdfscan.data.matrices import smallest_eigenvalue
from pdfscan.data.nnpdf_faults import FAULTS
from pdfscan.errors import InputError


def test_total_errors_equal_those_of_nnpdfs_own_reader():
    """These sets name a source differently in two places, or skip some. Without names, the script takes all."""
    names = [
        *(
            "ATLAS_Z0_13TEV_TOT",
            "ATLAS_WPWM_13TEV_TOT",
            "ATLAS_Z0_7TEV_46FB_CF-Y",
            "ATLAS_Z0_8TEV_HIMASS_M-Y",
        ),
        *(
            "CMS_WCHARM_7TEV_WPWM-RATIO",
            "H1_1JET_319GEV_290PB-1_DIF_HIGH-PTQ2",
            "ATLAS_TTBAR_7TEV_TOT_X-SEC:legacy",
        ),
    ]
    command = [sys.executable, ROOT / "scripts" / "compare_nnpdf_data.py", *names]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "7 equal\n"


def test_the_luminosity_error_is_found_under_its_other_name():
    data = nnpdf.read("ATLAS_Z0_13TEV_TOT", None)
    assert data.total_errors() == pytest.approx([17349], abs=0.5)
    assert data.shared[data.errors.argmax()] == "ATLASLUMI15PART"


def test_uncertainties_are_read_by_key():
    """In this set the order of the keys in the bins is not that of the definitions."""
    folder, entry = nnpdf.describe("CMS_1JET_7TEV_R07-PTY", None)
    bins = yaml.load((folder / entry["data_uncertainties"][0]).read_text(), yaml.CSafeLoader)["bins"]
    data = nnpdf.read("CMS_1JET_7TEV_R07-PTY", None)
    assert data.errors == pytest.approx(
        np.array([[row[label] for label in data.labels] for row in bins], dtype=float)
    )


def test_sources_that_cannot_be_paired_are_refused():
    with pytest.raises(InputError, match="defines 'b', 'c' without numbers, and has numbers for 'd'"):
        nnpdf._columns(["a", "b", "c"], [{"a": "1", "d": "2"}])


def singular(errors, _values):
    errors = errors[errors.any(1)]
    return smallest_eigenvalue(errors @ errors.T) < 1e-12


#: For each entry of FAULTS a set, and the sign of the fault in its errors (point, source) and values (point, 1).
SIGNS = [
    (
        "CMS_TTBAR_8TEV_2L_DIF_MTTBAR-YT-NORM",
        lambda errors, values: np.median(np.hypot.reduce(errors / values, 1)) > 0.4,
    ),
    ("BCDMS_NC_NOTFIXED_D_EM-F2-HEPDATA", lambda errors, values: np.allclose(errors / values, 3)),
    (
        "H1_1JET_319GEV_290PB-1_DIF_HIGH-PTQ2-NORM",
        lambda errors, values: np.allclose(errors / values, 0.78, atol=0.005),
    ),
    ("CMS_1JET_7TEV_R07-PTY", lambda errors, values: np.median(errors / values) > 0.05),
    ("CMS_1JET_8TEV_PTY", singular),
    ("CMS_1JET_8TEV_PTY", lambda errors, _: errors.shape[1] == 291),
    ("ATLAS_Z0_8TEV_LOWMASS_M-Y", lambda errors, values: np.allclose(errors / values, 0.019)),
]


@pytest.mark.parametrize(
    ("fault", "sign"), list(zip(FAULTS, SIGNS, strict=True)), ids=[name for name, _ in SIGNS]
)
def test_a_known_fault_is_there_and_is_warned_of_until_it_is_mended(measure, fault, sign):
    keys = {"nnpdf": sign[0], **({"variant": fault.variants[0]} if fault.variants[0] else {})}
    data = measure(**keys)
    assert sign[1](data.errors[:, data.matching(fault.labels)], data.values[:, None])
    assert data.warnings == (f"nnpdf-data gives {sign[0]} {fault.problem}",)
    assert not measure(**keys, uncertainties={fault.labels: {"scale": 0.1}}).warnings


def test_one_line_gives_the_theory_that_the_bundled_fits_spell_out():
    bundled = load_config("atlas-wz").datasets | load_config("any-form").datasets
    bundled |= {name: one for name, one in load_config("global").datasets.items() if "TTBAR" in name}
    # The others have a built-in theory, or grids that are not those of their metadata.
    names = [name for name in bundled if name.startswith(("ATLAS", "CDF", "CMS_2JET", "CMS_W", "D0", "LHCB"))]
    names = [name for name in names if bundled[name].nnpdf]
    assert len(names) == 15
    lines = {name: {"variant": bundled[name].variant} if bundled[name].variant else {} for name in names}
    for name, dataset in validate_config({"datasets": lines}).datasets.items():
        assert (dataset.theory, dataset.keep) == (bundled[name].theory, bundled[name].keep), name


@pytest.mark.parametrize(
    ("name", "whole", "rows"),
    [
        ("LHCB_Z0_7TEV_MUON_Y", "LHCB_DY_7TEV_MUON_Y", slice(0, 17)),
        ("ATLAS_Z0_7TEV_36PB_ETA", "ATLAS_DY_7TEV_36PB_ETA", slice(22, 30)),
    ],
)
def test_a_set_with_some_of_a_files_k_factors_agrees_with_pineappl(shared, ct18, name, whole, rows):
    """The reference is PineAPPL's convolution with LHAPDF, whose evolution differs from ours by 0.1%."""
    reference = json.loads((shared / "reference" / "ct18_predictions.json").read_text())["sets"][whole]
    model = model_of({"datasets": {name: {}}})
    expected = np.array(reference["predictions"])[rows][model.measurements[name].rows]
    assert predictions(model, ct18)[name] == pytest.approx(expected, rel=2e-3)


def test_normalisations_and_operations_come_from_the_metadata():
    def theory(name):
        return validate_config({"datasets": {name: {}}}).datasets[name].theory

    # Each grid is divided by twice its width in mass: 46-66, 66-80, 80-91, 91-102, 102-116, 116-150, 150-200 GeV.
    assert theory("ATLAS_Z0_8TEV_LOWMASS_M-Y").widths == pytest.approx([40, 28, 22, 22, 28, 68, 100])
    top, bottom = theory("DYE906_Z0_120GEV_DW_PDXSECRATIO").operands
    assert (top.operation, bottom.operation) == ("sum", "sum")
    for operand, target in ((top, "D"), (bottom, "P")):
        assert [one.grid for one in operand.operands] == [
            [f"grids/nnlo/DYE906R_{target}_bin_{k}.pineappl.lz4"] for k in range(10)
        ]


def test_grids_are_found_in_any_data_folder_and_named_at_their_own_order(tmp_path, monkeypatch):
    name, grid = "CMS_TTBAR_7TEV_TOT_X-SEC", needs_file("grids/ATLASTTBARTOT7TEV-TOPDIFF7TEVTOT.pineappl.lz4")
    monkeypatch.setenv("PDFSCAN_DATA_PATH", str(tmp_path))
    (stem,) = nnpdf.describe(name, "legacy")[1]["theory"]["FK_tables"][0]
    settings = {"datasets": {name: {"variant": "legacy"}}}
    with pytest.raises(InputError, match=f"none is built in.*'{stem}.pineappl.lz4' are in no data folder"):
        validate_config(settings)
    (tmp_path / "mine").mkdir()
    shutil.copy(grid, tmp_path / "mine" / f"{stem}.pineappl.lz4")
    notes = " ".join(approximations(validate_config(settings)))
    assert "Grids: NLO QCD" in notes and "K-factors" not in notes
    (tmp_path / f"CF_QCD_{stem}.dat").write_text("1.1 0\n")
    assert "NNLO K-factors" in " ".join(approximations(validate_config(settings)))


@pytest.mark.parametrize(
    ("name", "keys", "reason"),
    [
        ("ATLAS_Z0J_8TEV_PT-M", {"variant": "legacy"}, "'shifts'"),
        ("LHCB_Z0_13TEV_DIMUON-X", {}, "it has LHCB_Z0_13TEV_DIELECTRON-Y"),
        ("ATLAS_DY_7TEV_46FB_CC", {}, "'variant' of ATLAS_DY_7TEV_46FB_CC must be one of"),
    ],
)
def test_a_set_without_a_theory_says_why(name, keys, reason):
    with pytest.raises(InputError, match=reason):
        validate_config({"datasets": {name: keys}})


def test_null_removes_a_setting_of_a_built_in_theory():
    charm, ratio = "HERA_NC_318GEV_EAVG_CHARM-SIGMARED", "NMC_NC_NOTFIXED_EM-F2"
    changes = {f"datasets.{charm}.theory.heavy": None, f"datasets.{ratio}.theory.proton_fraction": None}
    before, after = (load_config("default", settings).datasets for settings in ({}, changes))
    assert before[charm].theory.heavy == "charm"
    assert after[charm].theory == before[charm].theory.model_copy(update={"heavy": None})
    assert [one.proton_fraction for one in after[ratio].theory.operands] == [1, 1]
