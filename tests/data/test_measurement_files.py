import numpy as np
import pytest
import yaml
from support import problem_of

from pdfscan.data import csv_measurement, hepdata, nnpdf
from pdfscan.data.files import package_folder
from pdfscan.errors import InputError

CLEAN = "x,Q2,value,stat,add:scale,mult:lumi\n0.1,10,0.41,0.01,0.004,0.0082\n0.3,20,0.25,0.02,-0.002,0.005\n"


def read(tmp_path, text):
    (tmp_path / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return csv_measurement.read(tmp_path / "data.csv", "mine")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", ",remarks\n"),
        "\ufeff" + CLEAN.upper(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", ";").replace(".", ","),
        "My measurement, 2027\n\n" + CLEAN.replace("\n0.3", "\n,,,,,\n\n0.3"),
        CLEAN.replace("0.0082", "2%").replace("0.005", "2 %").replace("0.01,", "1e-2,"),
        CLEAN.replace(",", '", "').replace("\n", '"\n"').join(('"', ""))[:-1],
    ],
)
def test_a_csv_as_people_save_it(tmp_path, text):
    clean, other = read(tmp_path, CLEAN), read(tmp_path, text)
    assert other.errors == pytest.approx(np.array([[0.01, 0.004, 0.0082], [0.02, -0.002, 0.005]]))
    assert (
        other.multiplicative.tolist() == [False, False, True]
        and other.shared.tolist() == clean.shared.tolist()
    )
    assert other.values.tolist() == [0.41, 0.25] and other.kinematics["q2"].tolist() == [10, 20]


def test_asymmetric_errors_are_averaged_and_keep_their_sign(tmp_path):
    data = read(tmp_path, "value,stat+,stat-,add:jes+,add:jes-\n5,0.3,-0.1,-0.4,0.2\n")
    assert data.values.tolist() == [5] and data.errors[0] == pytest.approx([0.2, -0.3])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", "n/a"), "line 3, column 'value': 'n/a' is not a number"),
        (CLEAN.replace("0.3,", "#REF!,"), "line 3, column 'x': '#REF!' is not a number"),
        (CLEAN.replace("0.25", "nan"), "line 3.*not finite"),
        (CLEAN.replace(",0.005", ""), "line 3: 5 cells under 6"),
        (CLEAN.replace("add:scale", "syst"), "'syst' looks like an uncertainty"),
        (CLEAN.replace("value", "sigma"), "no header line with a column 'value'"),
        ("value;stat\n1,234;1\n", "ambiguous"),
        ("value,stat\n", "0 data points"),
        ("value,stat\n" + "1,1\n" * 20_001, "1 to 20000"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
    ids=range(10),
)
def test_a_bad_csv_names_the_place(tmp_path, text, message):
    with pytest.raises(InputError, match=r"data\.csv.*" + message):
        read(tmp_path, text)


def test_a_hepdata_table(tmp_path):
    (path := tmp_path / "table.yaml").write_text(
        """
independent_variables: [{header: {name: '$Q^2$'}, values: [{low: 4, high: 6}, {value: 1e1}]}]
dependent_variables:
- header: {name: F2}
  values:
  - {value: 2, errors: [{symerror: 1e-1, label: stat}, {symerror: 5%, label: 'sys,lumi'}]}
  - {value: 4, errors: [{asymerror: {plus: 0.3, minus: -0.1}, label: 'sys,jes'}, {symerror: 0.2, label: stat}]}
"""
    )
    data = hepdata.read(path, "mine", 0)
    assert data.errors == pytest.approx(np.array([[0.1, 0.1, 0], [0.2, 0, 0.2]])) and data.kinematics[
        "q2"
    ].tolist() == [5, 10]
    assert [bool(name) for name in data.shared] == [False, True, True] and data.multiplicative.tolist() == [
        False,
        True,
        False,
    ]
    path.write_text("dependent_variables: [{header: x}]")
    with pytest.raises(InputError, match="the key 'values' is missing"):
        hepdata.read(path, "mine", 0)


def test_a_covariance_matrix_is_used_and_must_be_positive_definite(tmp_path):
    read(tmp_path, "x,Q2,value\n0.1,10,0.41\n0.3,20,0.25\n")
    dataset = {
        "csv": str(tmp_path / "data.csv"),
        "covariance": str(tmp_path / "cov.txt"),
        "theory": {"process": "dis"},
    }

    def chi2(matrix):
        (tmp_path / "cov.txt").write_text(matrix)
        problem = problem_of({"datasets": {"mine": dataset}})
        theory = problem.predictions(problem.form.start[None])[0]
        return theory - [0.41, 0.25], float(
            problem.data_term(problem.exact, problem.covariance(theory)).chi2(problem.form.at_start(), None)[
                0
            ]
        )

    residuals, value = chi2("4e-4 1e-4\n1e-4 1e-4\n")
    assert value == pytest.approx(residuals @ np.linalg.solve([[4e-4, 1e-4], [1e-4, 1e-4]], residuals))
    with pytest.raises(InputError, match="covariance of mine is not positive definite"):
        chi2("1e-4, 2e-4\n2e-4, 1e-4\n")


def test_nnpdf_uncertainties_are_read_by_key():
    """In this set the order of the keys in the bins is not that of the definitions."""
    folder, entry = nnpdf.describe("CMS_1JET_7TEV_R07-PTY", None)
    bins = yaml.load((folder / entry["data_uncertainties"][0]).read_text(), yaml.CSafeLoader)["bins"]
    data = nnpdf.read("CMS_1JET_7TEV_R07-PTY", None)
    assert folder.is_relative_to(package_folder("nnpdf_data"))
    assert data.errors == pytest.approx(
        np.array([[row[label] for label in data.labels] for row in bins], dtype=float)
    )


@pytest.mark.parametrize("placeholder", [0, 1])
def test_relative_errors_follow_new_values(tmp_path, placeholder):
    data = read(tmp_path, f"value,stat,uncor,add:a,mult:b\n{placeholder},3%,0.5,1%,2%\n2,0.1,0.5,0.3,0.2\n")
    moved = data.with_values(np.array([10.0, 20.0]))
    assert moved.errors == pytest.approx(np.array([[0.3, 0.5, 0.1, 0.2], [0.1, 0.5, 0.3, 2]]))
