"""HEPData's tables, records and matrices. The rules are those of hepdata-submission's docs/data_yaml.rst."""

import csv
import io
import re
import shutil

import numpy as np
import pytest
import yaml

from pdfscan.data import labels
from pdfscan.errors import InputError

VALUES = np.array([120.0, 95.0, 70.0, 41.0, 18.0])
STAT = np.array([1.31, 1.52, 1.13, 0.94, 0.75])
A, B, C = np.array(
    [[2.43, 1.12, 2.21, 0.53, 0.92], [1.21, 2.37, 0.84, 1.46, 0.31], [0.72, 0.95, 1.68, 0.33, 0.44]]
)
RHO = 0.4 ** np.abs(np.subtract.outer(range(5), range(5)))
BINS = [{"low": 10 * k, "high": 10 * k + 10} for k in range(5)]


def table(errors, values=VALUES, bins=BINS, name="PT", qualifiers=()):
    rows = [
        {
            "value": float(value),
            "errors": [{"label": key, "symerror": float(f"{own[k]:.3g}")} for key, own in errors.items()],
        }
        for k, value in enumerate(values)
    ]
    return {
        "independent_variables": [{"header": {"name": name}, "values": bins}],
        "dependent_variables": [{"header": {"name": "SIG"}, "qualifiers": list(qualifiers), "values": rows}],
    }


def matrix(entries, bins=BINS, pairs=None, name=""):
    pairs = pairs or [(i, j) for i in range(len(bins)) for j in range(len(bins))]
    return {
        "independent_variables": [
            {"header": {"name": "PT"}, "values": [dict(bins[pair[k]]) for pair in pairs]} for k in (0, 1)
        ],
        "dependent_variables": [
            {"header": {"name": name}, "values": [{"value": float(entries[pair])} for pair in pairs]}
        ],
    }


def quadrature(*errors):
    return np.sqrt(np.square(errors).sum(0))


def covariance(uncorrelated, *correlated):
    return np.diag(uncorrelated**2) + sum(np.outer(one, one) for one in correlated)


def test_errors_in_all_their_forms(measure):
    text = """
independent_variables: [{header: {name: '$Q^2$'}, values: [{low: 4, high: 6}, {value: 1e1}, {value: '20-30'}]}]
dependent_variables:
- header: {name: F2}
  values:
  - {value: 2, errors: [{symerror: 1e-1, label: stat}, {symerror: 5%, label: 'sys,lumi'}]}
  - {value: 4, errors: [{asymerror: {plus: 0.3, minus: -0.1}, label: jes}, {symerror: 10, label: 'stat (%)'}]}
  - {value: -6, errors: [{asymerror: {plus: '', minus: 0.3}, label: jes}, {symerror: 5%, label: 'sys,lumi'}]}
"""
    data = measure({"t.yaml": text}, hepdata="t.yaml", systematics="correlated")
    assert data.errors == pytest.approx(np.array([[0.1, 0.1, 0, 0], [0, 0, 0.2, 0.4], [0, -0.3, -0.15, 0]]))
    assert data.kinematics["q2"].tolist() == [5, 10, 25]
    assert (data.shared != "").tolist() == [False, True, True, False]
    assert data.multiplicative.tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("meaning", "names"),
    [
        ("statistical", ["stat", "Stat.", "statistical uncertainty", "Data statistics", "stat. [%]"]),
        ("uncorrelated", ["uncor", "sys,Uncorrelated", "UNCORR", "sys,uncorrelated bin-to-bin"]),
        ("correlated", ["cor", "sys,cor12", "sys,Correlated"]),
        ("luminosity", ["lumi", "sys,lumi", "sysLumi", "LumiUncert", "sys,overall normalization"]),
        ("total", ["total", "tot", "Total uncertainty"]),
        (
            "",
            [
                "sys",
                "sys,unc",
                "final state radiation",
                "JES_RelativeStat",
                "AbsoluteStat",
                "MC stat",
                "sys,stat",
            ],
        ),
        (
            "",
            [
                "background normalisation",
                "sys excluding lumi",
                "UnCorrelated",
                "JES uncorrelated",
                "acceptance corr",
            ],
        ),
    ],
)
def test_only_a_plain_label_gives_a_type(meaning, names):
    assert [labels.meaning(name) for name in names] == [meaning] * len(names)


@pytest.mark.parametrize("x", ["X", "XB", "x_{Bj}", r"$x_{\mathrm{Bj}}$", "Bjorken x", "X(BJ)"])
@pytest.mark.parametrize(
    "q2", [{"name": "Q**2", "value": 20}, {"name": "$Q^{2}$ [GeV$^2$]", "value": "20.0 GeV^2"}]
)
def test_the_cuts_find_x_and_q2_in_their_usual_spellings(measure, x, q2):
    bins = [{"value": value} for value in (0.01, 0.1, 0.3, 0.5, 0.9)]
    data = measure({"t.yaml": table({"stat": STAT}, bins=bins, name=x, qualifiers=[q2])}, hepdata="t.yaml")
    assert data.rows.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "totals",
    [
        {"total": quadrature(STAT, A, B, C)},
        {"Delta": quadrature(STAT, A, B, C)},
        {"sys": quadrature(A, B, C)},
        {"sys,total": quadrature(A, B, C), "stat+sys": quadrature(STAT, A, B, C)},
        {"JES": quadrature(A, B), "error": quadrature(STAT, A, B, C)},
        {"calibration": quadrature(B, C)},
    ],
    ids=lambda totals: next(iter(totals)),
)
def test_a_total_is_recognised_by_its_size(measure, totals):
    errors = {"stat": STAT, "JES_1": A, "JES_2": B, "pileup": C} | totals
    data = measure({"t.yaml": table(errors)}, hepdata="t.yaml", systematics="correlated")
    assert data.full_covariance() == pytest.approx(covariance(STAT, A, B, C))


def test_what_a_total_holds_beyond_its_parts_is_kept(measure):
    def read(errors, **keys):
        return measure({"t.yaml": table(errors)}, hepdata="t.yaml", **keys).full_covariance()

    total = quadrature(STAT, A, B)
    assert read({"stat": STAT, "lumi": A, "total": total}) == pytest.approx(
        covariance(quadrature(STAT, B), A), rel=0.01
    )
    subtotal = {"stat": STAT, "cor": A, "sys,total": quadrature(A, B)}
    assert read(subtotal, systematics="correlated") == pytest.approx(covariance(STAT, A, B), rel=0.02)
    with pytest.raises(InputError, match="errors 'sys,total' are correlated"):
        read(subtotal)
    assert read({"stat": STAT, "cor": A, "total": quadrature(STAT, A), "lumi": B}) == pytest.approx(
        covariance(STAT, A, B)
    )
    assert read({"stat": STAT / 9, "a": A, "b": A}, systematics="correlated") == pytest.approx(
        covariance(STAT / 9, A, A), rel=1e-3
    )


@pytest.mark.parametrize(
    ("errors", "label", "message"),
    [
        ({"stat": 0.03 * VALUES, "a": 0.04 * VALUES, "b": 0.05 * VALUES}, "b", "perhaps by chance"),
        ({"tot": 3 * A, "lumi": A}, "tot", "may or may not include the errors 'lumi'"),
        ({"stat": STAT, "total": STAT / 2}, "total", "smaller than the sum of 'stat'"),
    ],
)
def test_a_doubtful_total_is_left_to_the_user(measure, errors, label, message):
    with pytest.raises(InputError, match=f"'{label}'.*{message}"):
        measure({"t.yaml": table(errors)}, hepdata="t.yaml", systematics="correlated")
    data = measure(hepdata="t.yaml", systematics="correlated", uncertainties={label: {"total": False}})
    assert data.total_errors() == pytest.approx(quadrature(*errors.values()), rel=3e-3)


EXPORT = """#: name: Table 1
#: description: A measurement, on
two lines.

#: data_file: t.yaml
#: RE,,,P P --> W, X
#: SQRT(S) [TeV],,,7.0
PT [GEV],PT [GEV] LOW,PT [GEV] HIGH,SIG [PB],stat +,stat -,"sys,lumi +","sys,lumi -"
5.0,0.0,10.0,1.125,0.3,-0.1,2.0%,-2.0%
15.0,10.0,20.0,-,0,0,0,0
25.0,20.0,30.0,4.5,0.5,-0.5,2.0%,-2.0%

#: SQRT(S) [TeV],,,8.0
PT [GEV],PT [GEV] LOW,PT [GEV] HIGH,SIG [PB],error +,error -
5.0,0.0,10.0,7,1,-1
15.0,10.0,20.0,8,1,-1
25.0,20.0,30.0,9,1,-1
"""


def resaved(separator, decimal):
    """The export as a spreadsheet saves it: padded rows, its own quotes, and the separators of its locale."""
    stream = io.StringIO()
    for cells in csv.reader(EXPORT.splitlines()):
        cells = [cell.replace(".", decimal) if re.fullmatch(r"[-\d.%]+", cell) else cell for cell in cells]
        csv.writer(stream, delimiter=separator).writerow(cells + [""] * (8 - len(cells)))
    return "\ufeff" + stream.getvalue()


@pytest.mark.parametrize(
    "text",
    [EXPORT, EXPORT.replace("\n", "\r\n"), resaved(",", "."), resaved(";", ","), resaved("\t", ",")],
    ids=range(5),
)
def test_the_csv_export_as_people_save_it(measure, text):
    data = measure({"t.csv": text}, hepdata="t.csv", column=[0, 1])
    assert data.values.tolist() == [1.125, 4.5, 7, 8, 9] and data.rows.tolist() == [0, 2, 3, 4, 5]
    assert data.errors[:2] == pytest.approx(np.array([[0.2, 0.0225, 0], [0.5, 0.09, 0]]))
    assert data.kinematics["sqrts"].tolist() == [7000] * 2 + [8000] * 3
    assert data.kinematics["pt_low"].tolist() == [0, 20, 0, 10, 20]


@pytest.mark.parametrize(
    "save", [lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: f"---\n{text}---\n"]
)
def test_a_yaml_table_as_people_save_it(measure, save):
    data = measure({"t.yaml": save(yaml.safe_dump(table({"stat": STAT})))}, hepdata="t.yaml")
    assert data.full_covariance() == pytest.approx(covariance(STAT))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dependent_variables: [{header: x}]", "the key 'values' is missing"),
        ('{"headers": [], "values": []}', "download it as YAML or CSV"),
        ("dependent_variables:\n\t- a", "not tabs"),
        (yaml.safe_dump(table({"stat": STAT})).encode("utf-16"), "not UTF-8"),
        (
            yaml.safe_dump(table({"stat": STAT})).replace("95.0", "about 95"),
            "row 1, value: 'about 95' is not a number",
        ),
        (yaml.safe_dump(table({"stat": STAT})).replace("symerror", "symmerror"), "no key 'symmerror'"),
        (yaml.safe_dump(table({"stat": STAT}, bins=BINS[1:])), "'PT' has 4 rows, but there are 5"),
        (yaml.safe_dump(table({"stat": STAT}, bins=[{"value": "low"}] * 5, name="X")), "X is 'low'"),
    ],
    ids=range(8),
)
def test_a_bad_table_names_its_part(measure, text, message):
    with pytest.raises(InputError, match=r"t\.yaml.*" + message):
        measure({"t.yaml": text}, hepdata="t.yaml")


@pytest.mark.parametrize(
    "form", ["record", "record/submission.yaml", "record.tar.gz", "record.zip", "single.yaml"]
)
def test_tables_are_chosen_by_name_from_a_record(measure, tmp_path, form):
    tables = {
        "Table 1": table({"stat": STAT, "lumi": A}),
        "Table 2": table({"stat": STAT[:2], "lumi": B[:2]}, VALUES[:2], BINS[:2]),
        "Table 3": matrix(RHO),
        "Table 4": matrix(RHO, BINS[:2]),
    }
    entries = [{"name": name, "description": "Statistical correlations"} for name in tables]
    files = {f"record/{k}.yaml": own for k, own in enumerate(tables.values())} | {
        "record/submission.yaml": yaml.safe_dump_all(
            [{"comment": "made up"}, *(entry | {"data_file": f"{k}.yaml"} for k, entry in enumerate(entries))]
        ),
        "single.yaml": yaml.safe_dump_all([entry | tables[entry["name"]] for entry in entries]),
    }
    measure(files, hepdata="record/0.yaml")
    for kind in ("gztar", "zip"):
        shutil.make_archive(tmp_path / "record", kind, tmp_path, "record")
    found = measure(hepdata=form, table=["Table 1", "table_2"], covariance=["Table 3", 4]).full_covariance()
    expected = np.outer([*A, *B[:2]], [*A, *B[:2]])
    expected[:5, :5] += RHO * np.outer(STAT, STAT)
    expected[5:, 5:] += (RHO * np.outer(STAT, STAT))[:2, :2]
    assert found == pytest.approx(expected)
    for keys, message in (({}, "needs 'table'"), ({"table": "Table 9"}, "has no table 'Table 9'")):
        with pytest.raises(InputError, match=f"{message}.*'Table 1', 'Table 2'"):
            measure(hepdata=form, **keys)


def test_a_broken_download_is_named(measure):
    with pytest.raises(InputError, match="download it again"):
        measure({"record.tar.gz": "<html>"}, hepdata="record.tar.gz")


STATISTICAL = RHO * np.outer(STAT, STAT)
TRIANGLE = [(i, j) for i in reversed(range(5)) for j in range(i + 1)]


@pytest.mark.parametrize(
    ("given", "keys"),
    [
        (matrix(STATISTICAL), {}),
        (matrix(STATISTICAL, pairs=TRIANGLE), {}),
        (matrix(np.triu(STATISTICAL), [{"value": k} for k in range(1, 6)]), {}),
        (matrix(STATISTICAL, [{"value": f"Bin {k + 8}"} for k in range(5)], TRIANGLE), {}),
        (matrix(STATISTICAL, [{"value": 10 * k + 5} for k in range(5)], TRIANGLE), {}),
        (matrix(STATISTICAL + np.outer(A, A)), {}),
        (matrix(STATISTICAL + np.outer(A, A) + np.outer(B, B)), {}),
        (matrix(1e6 * STATISTICAL), {"scale": 1e-6}),
        (matrix(100 * RHO, name="Statistical correlation"), {}),
        (matrix(RHO, name="Covariance matrix element"), {"of": "stat"}),
        (
            table({})
            | {"dependent_variables": [table({}, row)["dependent_variables"][0] for row in STATISTICAL]},
            {},
        ),
    ],
    ids=range(11),
)
def test_a_matrix_takes_the_place_of_the_errors_that_it_repeats(measure, given, keys):
    files = {"t.yaml": table({"stat": STAT, "cor": A, "lumi": B}), "m.yaml": given}
    data = measure(files, hepdata="t.yaml", covariance={"file": "m.yaml", **keys}, rows=[1, 4])
    assert data.full_covariance() == pytest.approx((STATISTICAL + np.outer(A, A) + np.outer(B, B))[1:, 1:])


@pytest.mark.parametrize("kept", [[0, 1, 2, 3, 4], [0, 1, 3, 4]])
def test_a_matrix_may_have_a_missing_bin_or_not(measure, kept):
    files = {
        "t.yaml": table({"sys": STAT}),
        "m.yaml": matrix(STATISTICAL[np.ix_(kept, kept)], [{"value": k} for k in range(len(kept))]),
    }
    files["t.yaml"]["dependent_variables"][0]["values"][2] = {"value": "-"}
    found = measure(files, hepdata="t.yaml", covariance="m.yaml").full_covariance()
    assert found == pytest.approx(STATISTICAL[np.ix_([0, 1, 3, 4], [0, 1, 3, 4])])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (matrix(RHO), r"does not say of which errors.*'of: \[stat\]'"),
        (matrix(1e6 * STATISTICAL), "does not show which errors it contains.*'scale'"),
        (matrix(STATISTICAL, [{"low": k + 0.5, "high": k + 1} for k in range(5)]), "bins are neither"),
        (matrix(STATISTICAL, BINS[:4]), "4 by 4 numbers for 5 points"),
        (matrix(STATISTICAL + np.triu(RHO, 1)), "not symmetric"),
        (table({}), "not a matrix"),
    ],
    ids=range(6),
)
def test_a_matrix_that_does_not_fit_is_refused(measure, given, message):
    with pytest.raises(InputError, match=r"covariance: m\.yaml: .*" + message):
        measure(
            {"t.yaml": table({"stat": STAT, "cor": A}), "m.yaml": given},
            hepdata="t.yaml",
            covariance="m.yaml",
        )


def test_correlated_relative_errors_follow_new_values(measure):
    files = {"t.yaml": table({"stat (%)": STAT, "uncor": A}), "m.yaml": matrix(RHO, name="statistical")}
    moved = measure(files, hepdata="t.yaml", covariance="m.yaml", rows=[0, 3]).with_values(B[:4])
    assert moved.full_covariance() == pytest.approx(
        (STATISTICAL * np.outer(B, B) / 1e4 + np.diag(A**2))[:4, :4]
    )


def test_a_covariance_in_the_csv_export(measure):
    rows = [
        f"{10 * i + 5},{10 * i},{10 * i + 10},{10 * j + 5},{10 * j},{10 * j + 10},{STATISTICAL[i, j]}"
        for i, j in TRIANGLE
    ]
    text = (
        "#: name: Table 2\n#: RE,,,,,,P P --> W, X\n" + 2 * "PT,PT LOW,PT HIGH," + "COV\n" + "\n".join(rows)
    )
    data = measure({"t.yaml": table({"stat": STAT}), "m.csv": text}, hepdata="t.yaml", covariance="m.csv")
    assert data.full_covariance() == pytest.approx(STATISTICAL)
