"""xFitter's tables. The rules are those of src/read_data.f, src/read_steer.f and src/prep_corr.f."""

import re

import numpy as np
import pytest
from scipy.optimize import minimize

from pdfscan.data import xfitter
from pdfscan.errors import InputError
from pdfscan.likelihood.xfitter_chi2 import XFitterBlock
from pdfscan.tensors import tensor

ROWS = "1 10 1 2 3\n2 20 1 4 -5\n"


def table(names="'stat','a','b'", keys="Percent = 3*false", rows=ROWS, name="one"):
    return (
        f"* It's a comment\n&Data\n Name = '{name}'\n NData = 2\n NColumn = 5\n ColumnType = 'Bin','Sigma',3*'Error'\n"
        f" ColumnName = 'y','Sigma',{names}\n {keys}\n&End\n{rows}"
    )


def covariance(measure, *tables, **keys):
    files = {f"t{k}.dat": text for k, text in enumerate(tables)}
    return measure(files, xfitter=list(files), **keys).full_covariance()


@pytest.mark.parametrize(
    "text",
    [
        table().replace("\n", "\r\n"),
        "\ufeff" + table().replace(" ", "\t").replace("\n", "\t\t\n"),
        table().replace("&End", "/").replace("'a'", '"a"'),
        table().replace("&Data", "$DATA").replace("&End", "$END ! it's over"),
        table().replace("\n N", ", N").replace("'a',", "\n ! 'c',\n 'a' "),
        table(keys="Percent(1) = F, Percent(2) = .false., Percent(3) = False"),
        table(rows="1, 1.0D1, 1, 2, 3,\n* a comment\n\n2 2.0+1 1 4 -5 99 ! more\n3 3 3 3 3\n"),
        table(keys="Percent = 3*true", rows="1 10 10 20 30\n2 20 5 20 -25\n"),
        table(keys="Percent = 3*false\n SystScales(2) = 2", rows="1 10 2*1 3\n2 20 1 2 -5"),
        table(rows="&PlotDesc\n PlotN = 1\n PlotOptions(1) = 'a/b & c!'\n&End\n" + ROWS),
    ],
    ids=range(10),
)
def test_a_table_as_fortran_reads_it(measure, text):
    assert covariance(measure, text) == pytest.approx(np.array([[14, -7], [-7, 42]]))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("'stat const','x_uncor_y','uncor:A'", [[14, 0], [0, 42]]),
        ("'stat:A','uncor','uncor'", [[14, 0], [0, 42]]),
        ("'Stat','statJES','UNCOR'", [[14, -6], [-6, 42]]),
        ("'stat','total','ignore'", [[1, 0], [0, 1]]),
        ("'stat','a+','a-'", [[1.25, -2.25], [-2.25, 21.25]]),
        ("'stat','a:A:C+','a:A-'", [[1.25, -2.25], [-2.25, 21.25]]),
    ],
)
def test_names_decide_the_type(measure, names, expected):
    assert covariance(measure, table(names)) == pytest.approx(np.array(expected))


def test_joined_tables_share_sources_by_name_and_keep_repeated_ones(measure):
    found = covariance(measure, table("'uncor','uncor','a:A'"), table("'uncor','uncor','a'", name="two"))
    shared = np.array([3, -5, 3, -5])
    assert found == pytest.approx(np.diag([5, 17, 5, 17]) + np.outer(shared, shared))


@pytest.mark.parametrize(
    ("names", "keys", "growth"),
    [
        ("'stat','a','b:A'", "", [1, 4, 1]),
        ("'stat','a:P','b:A:T:M'", "", [1, 2, 4]),
        ("'stat','a:P','b:M'", "ForceAdditive = true", [1, 1, 1]),
    ],
)
def test_modifiers_set_how_an_error_follows_the_theory(measure, names, keys, growth):
    data = measure({"t.dat": table(names, f"Percent = 3*false {keys}")}, xfitter="t.dat")
    assert data.errors_at(4 * data.values) == pytest.approx(data.errors * growth)


def test_xfitters_chi2_with_constant_and_poisson_errors(measure):
    """Against a numerical minimum of the formula over the shift."""
    data = measure({"t.dat": table("'stat','uncor const','b:P'")}, xfitter="t.dat")
    theory, (stat, constant, shift) = np.array([13.0, 17.0]), data.errors.T
    ratio = theory / data.values
    variance = stat**2 * ratio + constant**2
    best = minimize(
        lambda b: ((data.values - theory + b * shift * ratio**0.5) ** 2 / variance).sum() + b @ b, [0]
    )
    expected = best.fun + np.log(variance / (stat**2 + constant**2)).sum()
    assert float(XFitterBlock([data]).chi2(tensor(theory[None]), tensor(1.0))) == pytest.approx(expected)


def test_flagged_rows_are_no_points_and_per_cent_errors_follow_new_values(measure):
    text = (
        "&Data NData=3 NColumn=4 ColumnType='Flag','Dummy','Sigma','Error' ColumnName='f','d','s','stat'\n"
        "Percent=T /\n0 0 -1 -1\n1 0 2 10\n1 0 4 10\n"
    )
    data = measure({"t.dat": text}, xfitter="t.dat", rows=[1, 1])
    assert data.values.tolist() == [4] and data.with_values(np.array([8.0])).errors.tolist() == [[0.8]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table(keys="Percent = 3*false\n NSyst = 2"), "key 'nsyst'"),
        (table(keys=""), "Percent does not say whether the errors 'stat', 'a', 'b'"),
        (table(keys="Percent = true, false"), "Percent does not say whether the errors 'b'"),
        (table(keys="Percent = yes"), "Percent must hold true or false"),
        (table(keys="Percent = 99999999*true"), "too large"),
        (table().replace("'Bin'", "'Bins'"), "ColumnType has 'bins'"),
        (table("'stat','a'"), "ColumnName needs an entry for each of the 5"),
        (table("'stat','a','a'"), "'a' has two columns"),
        (table("'stat','a+','b'"), r"'a\+' and 'a-'"),
        (table("'stat','a','b:O'"), "errors 'b' are correlated"),
        (table("'stat','a','b"), "quotes is not closed"),
        (
            table("\N{LEFT SINGLE QUOTATION MARK}stat\N{RIGHT SINGLE QUOTATION MARK},'a','b'"),
            "outside plain quotes",
        ),
        (table(rows="1 10 1 2 3\n"), "NData is 2, but there are 1 rows"),
        (table(rows="1 10 1 2\n" + ROWS), "line 10: 4 numbers"),
        (table(rows="1\t10,5\t1\t2\t3\n" + ROWS), "line 10: .*decimal point"),
        ("value,stat\n1,1\n", "not an xFitter table"),
        (table().encode("utf-16"), "not UTF-8"),
    ],
    ids=range(17),
)
def test_a_bad_table_names_its_part(measure, text, message, capsys):
    with pytest.raises(InputError, match=message):
        covariance(measure, text)
    assert not capsys.readouterr().out


def correlations(kind, rows, second="one"):
    return (
        f"&StatCorr Name1='one' Name2='{second}' NIdColumns1=1 NIdColumns2=1 IdColumns1='y' IdColumns2='y'\n"
        f"NCorr={len(rows)} MatrixType='{kind}'\n&End\n" + "\n".join(rows)
    )


def test_files_of_correlations_within_and_between_tables(measure):
    files = {
        "one.dat": table("'stat','uncor','ignore'"),
        "two.dat": table("'stat','uncor','ignore'", name="two"),
        "a.corr": correlations("Statistical correlations", ["1 2 0.5"], "two"),
        "b.corr": correlations("Systematic correlations", ["2 1 0.25"]),
        "c.corr": correlations("Full covariance matrix", ["1 1 4"]),
    }
    expected = np.diag([5.0, 17, 5, 17])
    expected[0, 3] = expected[3, 0] = 0.5
    expected[0, 1] = expected[1, 0] = 2
    found = measure(files, xfitter=["one.dat", "two.dat"], covariance=["a.corr", "b.corr"])
    assert found.full_covariance() == pytest.approx(expected)
    with pytest.raises(InputError, match="Name2 is 'two'"):
        measure(xfitter="one.dat", covariance="a.corr")
    with pytest.raises(InputError, match="needs tables without the errors"):
        measure(xfitter="one.dat", covariance="c.corr")


def by_hand(path):
    """Values and covariance by a second, plain reading that shares no code with the reader."""
    head, *_, body = re.split(r"(?im)^\s*&end.*", re.sub(r"(?m)^\*.*", "", path.read_text()))
    head = re.sub(r"!.*", "", head)

    def key(name):
        text = re.search(rf"(?is)\b{name}\s*=(.*?)(\n\s*\w+\s*=|\Z)", head)[1]
        items = re.findall(r"(?:(\d+)\*)?('[^']*'|[\w.]+)", text)
        return [item.strip("'") for count, item in items for _ in range(int(count or 1))]

    width = int(key("NColumn")[0])
    rows = [line.split()[:width] for line in body.split("\n") if line.strip()][: int(key("NData")[0])]
    kinds, numbers = key("ColumnType")[:width], np.array(rows, dtype=float)
    numbers = numbers[numbers[:, kinds.index("Flag")] != 0] if "Flag" in kinds else numbers
    values, percent = numbers[:, kinds.index("Sigma")], key("Percent")
    matrix = np.zeros((len(values), len(values)))
    errors = [(name, own) for kind, name, own in zip(kinds, key("ColumnName"), numbers.T) if kind == "Error"]
    for (name, own), relative in zip(errors, percent + percent[-1:] * width):
        own = own * values / 100 if relative[0] in "tT" else own
        if "uncor" in name or name in ("stat", "stat const"):
            matrix += np.diag(own**2)
        elif name not in ("ignore", "total"):
            matrix += np.outer(own, own)
    return values, matrix


def test_every_published_table_agrees_with_a_second_reading(published, shared):
    paths = [*published.glob("xfitter/**/*.dat"), *shared.glob("data/pion/*/*.dat")]
    assert len(paths) == 120
    for path in paths:
        data, (values, matrix) = xfitter.read([path])[0].measurement, by_hand(path)
        data = data.select(data.measured)
        assert np.array_equal(data.values, values), path
        assert np.allclose(data.full_covariance(), matrix, rtol=1e-10, atol=1e-14 * matrix.max()), path


def test_published_files_of_correlations(published, measure):
    stem = next(published.glob("**/D0_W_asymmetry.dat"))
    stat = np.loadtxt(stem.read_text().rpartition("&End")[2].split("\n"), comments="*")[:, 4]
    rho = np.loadtxt(stem.with_suffix(".corr").read_text().rpartition("&End")[2].split("\n"))[2:, 2:]
    found = measure(xfitter=str(stem), covariance=str(stem.with_suffix(".corr"))).full_covariance()
    assert found == pytest.approx(by_hand(stem)[1] + (rho - np.eye(14)) * np.outer(stat, stat))
    jets = next(published.glob("**/H1_NormInclJets_HighQ2_99-07.dat"))
    found = measure(xfitter=str(jets), covariance=str(next(jets.parent.glob("*.corr")))).full_covariance()
    added = found - by_hand(jets)[1]
    assert added[1, 0] == pytest.approx(0.16 * 0.008 * 0.153 * 0.012 * 0.0693)
    assert (np.abs(added) > 1e-15).sum() == 2 * 18
