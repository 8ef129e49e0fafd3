"""``plot``, bands of expressions and luminosities, and the labels and panels of figures."""

import csv

import numpy as np
import pytest
from matplotlib.mathtext import MathTextParser
from support import SMALL, cli, summary

import pdfscan
from pdfscan.analysis.results.curves import SetCurves
from pdfscan.config.load import load_config
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.report import labels
from pdfscan.report.panels import arrange
from pdfscan.report.set_names import short_names
from pdfscan.report.set_plots import comparison_figure


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def undivided(row, key):
    return float(row[key]) * float(row["reference"])


def test_plot_gives_the_numbers_that_it_draws(small_run, tmp_path):
    """The band of an expression is worked out here from the members' values, by the asymmetric Hessian formula."""
    meta = small_run / "meta-combine/current" / summary(small_run, "meta-combine")["set"]
    arguments = [
        "--flavour",
        "D / u",
        "--luminosity",
        "qq",
        "--kind",
        "ratio",
        "--q",
        10,
        "--x-range",
        0.1,
        0.5,
    ]
    arguments += ["--mass-range", 100, 1000, "--label", "=$mine", "--reference", meta]
    cli("plot", small_run, meta, *arguments, "--out", tmp_path)
    assert {path.stem for path in tmp_path.iterdir()} == {"ratios", "luminosity_ratios"}
    rows = rows_of(tmp_path / "ratios.csv")
    mine, other = rows[: len(rows) // 2], rows[len(rows) // 2 :]
    assert (mine[0]["set"], mine[0]["x"], mine[-1]["x"]) == ("'=$mine", "0.1", "0.5")
    assert {(row["central"], row["shown"]) for row in other} == {("1.0", "ratio")}
    pdf_set = read_set(small_run / "hessian/current" / summary(small_run, "hessian")["set"])
    xf = pdf_set.xf(np.array([0.5]), np.array([10.0]))[:, 0, 0]
    ratio = xf[:, 6] / xf[:, 7]
    up = np.linalg.norm(np.maximum(np.maximum(ratio[1::2], ratio[2::2]) - ratio[0], 0)) / 1.644854
    assert [undivided(mine[-1], key) for key in ("central", "upper")] == pytest.approx(
        [ratio[0], ratio[0] + up]
    )
    # The fit evolves its own PDFs, and the plot reads the grid of the written set.
    expected = pdfscan.load(SMALL, small_run).values({"luminosity": "qq", "mass": 100, "sqrt_s": 13600})
    assert undivided(rows_of(tmp_path / "luminosity_ratios.csv")[0], "central") == pytest.approx(
        expected[0], rel=1e-3
    )


def test_plot_takes_one_member(small_run, tmp_path):
    cli("plot", f"{small_run}/2", "--flavour", "u", "--kind", "absolute", "--q", 10, "--out", tmp_path)
    last = rows_of(tmp_path / "pdfs.csv")[-1]
    pdf_set = read_set(small_run / "hessian/current" / summary(small_run, "hessian")["set"])
    assert last["set"] == f"{small_run.name}/2" and last["lower"] == last["upper"]
    expected = pdf_set.xf(np.array([float(last["x"])]), np.array([10.0]))[2, 0, 0, 7]
    assert float(last["central"]) == pytest.approx(expected)


def test_ratios_hold_the_central_curves_and_name_differences():
    x = np.linspace(0.1, 0.6, 30)
    centre, errors = np.array([np.ones(30), x - 0.3]), np.array([0, -0.01, 0.01])[:, None, None]
    falling = centre - 0.5 * (x / 0.6) ** 20
    bands = {"first": centre + errors, "second": falling + errors}
    curves = SetCurves(q=2, x=x.tolist(), flavours=["g", "s - sbar"], confidence=68, bands=bands, inputs=[])
    figure = comparison_figure(curves, "ratio")
    assert figure.axes[0].get_ylim()[0] < 0.5 and figure.axes[1].get_ylim()[0] < -0.5
    last = dict(zip(figure.table.header, figure.table.rows[-1]))
    assert (last["shown"], last["central"]) == ("difference", pytest.approx(-0.5))
    last = dict(zip((table := comparison_figure(curves, "error").table).header, table.rows[89]))
    assert (last["shown"], last["error"]) == ("percent", pytest.approx(2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "no PDF set or run 'nothing'"),
        (["--flavour", "top"], "--flavour: 'top' is none of"),
        (["--flavour", "gg"], "luminosities need --luminosity"),
        (["--flavour", "g(0.1, 2)"], "'g(...)' is none of"),
        (["--luminosity", "g"], "--luminosity: 'g' is none of gg"),
        (["--flavour", "g", "--q", "1"], "Q = 1 GeV is needed"),
        (["--x-range", "0.5", "0.1"], "--x-range: needs ascending ends"),
        (["--x-range", "0.5", "2"], "--x-range: "),
        (["--mass-range", "100", "20000"], "--mass-range: needs ascending ends between 0 and --sqrt-s"),
        (["--q", "-1"], "--q: "),
        (["--y-range", "0", "1"], "one --kind"),
        (["--reference", "other"], "--reference: must be one of"),
        (["--label", "a", "--label", "b"], "2 labels for 1 sets"),
    ],
)
def test_plot_refuses_what_it_cannot_draw(small_run, tmp_path, arguments, message):
    assert message in cli("plot", small_run, *arguments, "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


def test_a_band_of_an_expression_or_a_luminosity_is_its_scan_at_each_point(small_run):
    fit = pdfscan.load(SMALL, small_run)
    for bands, what in (
        (fit.bands("d / u", q=10, x_min=0.3, x_max=0.5, points=2), "d_over_u"),
        (
            fit.bands("qq", sqrt_s=7000, mass_min=1000, points=2),
            {"luminosity": "qq", "mass": 1000, "sqrt_s": 7000},
        ),
    ):
        scan = fit.scan(what, points=3)
        assert bands.scan[:, 0, 0] == pytest.approx(
            [scan.central, scan.lower.value, scan.upper.value], rel=1e-3
        )
    assert list(bands.to_frame().columns[:3]) == ["flavour", "mass", "sqrt_s"]


@pytest.mark.parametrize(
    ("plain", "typeset"),
    [
        ("g at x = 0.01, Q = 125 GeV", "$xg$ at $x = 0.01$, $Q = 125$ GeV"),
        (
            "(s + sbar) / (ubar + dbar) at x = 3e-05",
            r"$(s+\bar{s})/(\bar{u}+\bar{d})$ at $x = 3\times10^{-5}$",
        ),
        ("dbar - ubar", r"$x(\bar{d}-\bar{u})$"),
        ("u * g - 1", r"$xu\cdot xg-1$"),
        ("u / (d / s)", "$xu/(xd/xs)$"),
        ("<x^1> of gluon at Q = 2 GeV", r"$\langle x\rangle_{g}$ at $Q = 2$ GeV"),
        ("sea", "sea"),
        ("u at the $peak", r"u at the \$peak"),
    ],
)
def test_labels_are_typeset_only_if_they_are_ours(plain, typeset):
    assert labels.observable(plain) == typeset
    MathTextParser("path").parse(typeset)
    assert "\\" not in labels.html(typeset)


def test_the_bundled_data_sets_have_short_names():
    names = {name for config in ("global", "pion") for name in load_config(config).datasets}
    short = short_names(names | {"my_<b>$"})
    assert (short["HERA"], short["CMS_1JET_8TEV_PTY"]) == ("HERA I+II", "CMS jets 8 TeV")
    assert len(set(short.values())) == len(short) and not [
        name for name in names if "_" in name and name == short[name]
    ]
    assert labels.html(short["my_<b>$"]) == "my_&lt;b&gt;$"
    assert not [label for label in short.values() if "\\" in labels.html(label)]


def test_panels_follow_the_kinematics():
    def of(**columns):
        count = len(next(iter(columns.values())))
        found = arrange(
            {key: np.array(one) for key, one in columns.items()}, list(range(count)), np.arange(count)
        )
        return found.along.name, [(title, len(own)) for title, own in found.panels]

    x = [0.1, 0.2, 0.3, 0.4]
    assert of(x=x * 2, q2=[5] * 4 + [9] * 4, y=range(8)) == (
        "x",
        [("$Q^2$ = 5 GeV$^2$", 4), ("$Q^2$ = 9 GeV$^2$", 4)],
    )
    assert of(m_ll=[80.4, 80.4, 91.19], sqrts=[13] * 3)[1] == [("$W^-$", 1), ("$W^+$", 1), ("$Z$", 1)]
    jets = of(pt_low=[50, 60] * 2, pt_high=[60, 80] * 2, y=[0.5, 0.5, 1.5, 1.5])
    assert jets == ("pt", [("$y$ = 0.5", 2), ("$y$ = 1.5", 2)])
    assert of(eta=x * 2, m_w2=[80.4**2] * 8, sqrts=[8000] * 8) == ("eta", [("$W^-$", 4), ("$W^+$", 4)])


def test_w_and_z_of_one_table_get_their_own_variables():
    masses = np.repeat([56, 80.4, 133], 4)
    columns = {"abs_eta": np.tile([0.2, 0.6, 1.0, 1.4], 3), "m_ll2": masses**2}
    found = arrange(columns, list(range(12)), np.ones(12))
    assert [(title, found.label(own)) for title, own in found.panels] == [
        ("$W$", r"$|\eta|$"),
        ("$Z$, $M$ = 56 GeV", "$|y|$"),
        ("$Z$, $M$ = 133 GeV", "$|y|$"),
    ]


def test_a_value_and_its_errors_share_a_power_of_ten():
    assert labels.with_ends(2.714e-6, 2.569e-6, 2.952e-6) == r"$2.714^{+0.238}_{-0.145}\times 10^{-6}$"
