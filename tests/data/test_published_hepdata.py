"""Real HEPData records. nnpdf-data holds NNPDF's independent reading of the same files."""

import json
import re
import shlex
import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import ROOT, SMALL, cli

from pdfscan.data import hepdata, nnpdf
from pdfscan.data.hepdata_files import Record
from pdfscan.data.stated_errors import Declared
from pdfscan.errors import InputError


@pytest.fixture
def files(published):
    return lambda pattern: sorted(map(str, (published / "hepdata").glob(pattern)))


def relative(data):
    """NNPDF converts units and bin widths, so covariances are compared relative to the values."""
    return data.full_covariance() / np.outer(data.values, data.values)


def assert_agrees(ours, name, unit=1.0, within=1e-5):
    """``within`` is relative to the product of the two points' total errors."""
    theirs = nnpdf.read(name, None)
    assert unit is None or theirs.values == pytest.approx(unit * ours.values, rel=1e-6)
    sizes = np.sqrt(relative(theirs).diagonal())
    assert (np.abs(relative(ours) - relative(theirs)) < within * np.outer(sizes, sizes)).all()


def test_every_table_is_read_unless_it_has_no_values(files):
    refused, count = set(), 0
    for path in files("*/rawdata/*.yaml") + files("*/rawdata/[Tt]able*.csv") + files("converter/**/*.*"):
        if not path.endswith("submission.yaml"):
            table, count = Record(Path(path)).table(None), count + 1
            try:
                data = hepdata.measurement(table, "mine", 0, Declared())
            except InputError as error:
                assert "has no values" in str(error)
                refused.add(Path(path).name)
                continue
            # None of these tables lists a total beside its parts.
            assert not [note for note in data.notes if "is a total" in note]
    assert count > 200
    assert refused == {f"HEPData-ins1303905-v2-Table_{k}.yaml" for k in (2, 26, 27)}


def test_the_csv_export_equals_the_yaml(files):
    for number in (3, 4, 5, 8):
        (csv,), (record,) = files(f"converter/**/full/Table{number}.csv"), files("converter/**/yaml_full")
        pair = [Record(Path(csv)).table(None), Record(Path(record)).table(f"Table {number}")]
        first, second = (hepdata.measurement(table, "mine", 0, Declared()) for table in pair)
        assert (
            first.values.tolist() == second.values.tolist()
            and first.errors.tolist() == second.errors.tolist()
        )
    packed, unpacked = (
        Record(Path(files(f"converter/**/{name}.csv")[0])).table(None)
        for name in ("table_9", "table_9_unpacked")
    )
    assert packed.content == unpacked.content and len(packed.content["dependent_variables"]) == 4


def test_sources_in_one_table(files, measure):
    ours = measure(
        hepdata=files("ATLAS_Z0_8TEV_HIMASS/*/*"), uncertainties={"sys,unc": {"correlated": False}}
    )
    assert_agrees(ours, "ATLAS_Z0_8TEV_HIMASS_M-Y", None)


def test_a_record_in_csv_with_x_as_a_qualifier(files, measure):
    record, cuts = files("NMC_NC_NOTFIXED_P/rawdata"), {"q_min": 0, "w_min": 0}
    ours = measure(hepdata=record, table=list(range(1, 17)), systematics="correlated", cuts=cuts)
    assert_agrees(ours, name := "NMC_NC_NOTFIXED_P_EM-F2-HEPDATA")
    for variable in ("x", "q2"):
        assert ours.kinematics[variable] == pytest.approx(nnpdf.read(name, None).kinematics[variable])


def test_a_covariance_is_recognised_as_the_systematic_one(files, measure):
    table, matrix = files("CMS_WPWM_7TEV_ELECTRON/*/*")
    assert_agrees(measure(hepdata=table, covariance=matrix), "CMS_WPWM_7TEV_ELECTRON_ASY", 1e-3)


def test_six_tables_each_with_its_correlations(files, measure):
    tables = [files(f"CMS_2JET_8TEV/*/table_{k}.yaml")[0] for k in range(1, 13)]
    matrices = [{"file": file, "of": "stat"} for file in tables[6:]]
    assert_agrees(
        measure(hepdata=tables[:6], covariance=matrices, systematics="correlated"), "CMS_2JET_8TEV_3D"
    )


def test_two_matrices_across_two_tables(files, measure):
    """NNPDF takes the statistical errors to more digits than HEPData's table has."""
    plus, minus, systematic, statistical = files("CMS_WPWM_8TEV_MUON/*/*")
    matrices = [{"file": statistical, "of": "stat"}, {"file": systematic, "of": "sys"}]
    assert_agrees(
        measure(hepdata=[plus, minus], covariance=matrices), "CMS_WPWM_8TEV_MUON_Y", 1e3, within=0.01
    )


@pytest.mark.parametrize(
    ("table", "name"), [(4, "MTTBAR-NORM"), (6, "YTTBAR-NORM"), (10, "MTTBAR"), (12, "YTTBAR")]
)
def test_a_full_covariance_replaces_all_errors_though_their_sizes_differ(files, measure, table, name):
    ours = measure(hepdata=files("ATLAS_TTBAR_8TEV_2L_DIF/rawdata"), table=table, covariance=table + 12)
    assert not ours.errors.any()
    assert_agrees(ours, f"ATLAS_TTBAR_8TEV_2L_DIF_{name}", None)


def test_errors_in_per_cent_without_the_sign_are_not_taken_as_absolute(files, measure):
    keys = {
        "hepdata": files("CMS_TTBAR_8TEV_2L_DIF/rawdata"),
        "table": 5,
        "covariance": 6,
        "systematics": "correlated",
    }
    with pytest.raises(InputError, match=r"in per cent.*percent: true"):
        measure(**keys)
    ours = measure(**keys, uncertainties={"*": {"percent": True}})
    theirs = nnpdf.read("CMS_TTBAR_8TEV_2L_DIF_PTT-YT-NORM", None)
    statistical = theirs.errors[:, theirs.matching("ArtUnc_*")]
    # This is the fault that pdfscan warns of: nnpdf-data's statistical errors are ten times too large.
    assert statistical @ statistical.T == pytest.approx(100 * ours.covariance, rel=1e-4, abs=1e-14)


def test_the_record_in_the_docs_gets_from_its_archive_to_a_scan(files, shared, tmp_path, monkeypatch):
    """The example is fenced with tildes, so that test_docs.py, which has no such record, leaves it to this test.

    The two tables are the published ones. The archive around them is made here, in HEPData's layout.
    """
    settings, commands = re.findall(r"(?s)~~~\w+\n(.*?)~~~", (ROOT / "docs" / "own-data.md").read_text())
    assert len(settings.splitlines()) <= 10
    monkeypatch.chdir(tmp_path)
    Path("cms.yaml").write_text(settings.replace("extends: default", f"extends: {SMALL}"))
    tables = [{"name": f"Table {k}", "data_file": f"Table{k}.yaml"} for k in (1, 2)]
    Path("submission.yaml").write_text(yaml.safe_dump_all(tables))
    with tarfile.open("HEPData-ins1118047-v1-yaml.tar.gz", "w:gz") as archive:
        for file, name in zip(
            [*files("CMS_WPWM_7TEV_ELECTRON/*/*"), "submission.yaml"], ["Table1", "Table2", "submission"]
        ):
            archive.add(file, f"HEPData-ins1118047-v1-yaml/{name}.yaml")
    outputs = [cli(*shlex.split(line)[1:]) for line in commands.splitlines()]
    assert "takes the place of 'sys'" in outputs[0] and "warning" not in outputs[2] and "d / u" in outputs[3]
    cli("predict", "cms.yaml", "--pdf", "CT18NNLO", "--json", "out.json")
    reference = json.loads((shared / "reference" / "ct18_predictions.json").read_text())["sets"]
    chi2 = json.loads(Path("out.json").read_text())["datasets"]["CMS_ASYMMETRY"]["chi2"]
    assert chi2 == pytest.approx(reference["CMS_WPWM_7TEV_ELECTRON_ASY"]["chi2_t0"], rel=0.02)
