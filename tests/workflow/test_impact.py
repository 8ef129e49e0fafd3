"""``impact`` compares only what two runs define alike, and hides nothing that differs."""

import json
import shutil

from support import SMALL, cli, options


def test_definitions_are_compared_in_full_and_weights_are_named(small_run, tmp_path):
    """Only ``top`` differs in meaning. Labels, spaces and the folder of a file do not count."""
    weights = {"NMC_NC_NOTFIXED_EM-F2": 3}
    for name, x, text, own in (("base", 0.3, "d / u", {}), ("new", 0.4, "D/u", weights)):
        (factors := tmp_path / f"{name}.dat").write_text("1.5\n")
        observables = {
            "top": {"pdf": "d", "x": x, "q": 10},
            "inner": {"expression": "top / up"},
            "ratio": {"expression": "2 * inner"},
            "up": {"label": name},
            "d_over_u": {"pdf": text},
            "hh": {"process": "hh", "sqrt_s": 13000, "k_factors": str(factors)},
        }
        scanned = ["ratio", "up", "d_over_u", "hh", *(["top"] if own else [])]
        scan = {"observables": scanned, "weights": own, "plots": 0, "points": 3}
        run = shutil.copytree(small_run, tmp_path / name, symlinks=True)
        cli("lm-scan", SMALL, "--run-dir", run, *options({"observables": observables, "lm_scan": scan}))
    printed = cli("impact", tmp_path / "base", tmp_path / "new")
    folder = tmp_path / "new/impact/base"
    result = json.loads((folder / "impact.json").read_text())
    assert list(result["scans"]) == ["up", "d_over_u", "hh"]
    assert result["not_compared"] == {
        "ratio": "the runs define 'top' differently",
        "top": "it is scanned only in new",
    }
    assert result["weights"] == {"base": {}, "new": weights}
    for shown in (printed, (folder / "impact.html").read_text()):
        assert "the scans of new weight NMC_NC_NOTFIXED_EM-F2 by 3" in shown and "is not compared" in shown


def test_the_set_that_a_new_one_fights_comes_first(small_run, tmp_path):
    """The new points put the deuteron's F2 10% below the proton's at x = 0.05, where NMC measures 2%."""
    (table := tmp_path / "new.csv").write_text("x,Q2,value,stat\n0.05,10,0.9,0.002\n")
    ratio = {
        "operation": "ratio",
        "operands": [{"process": "dis", "proton_fraction": 0.5}, {"process": "dis"}],
    }
    settings = {
        "datasets.mine": {"csv": str(table), "theory": ratio},
        "datasets.BCDMS_NC_NOTFIXED_P_EM-F2.normalisation": 0.01,
        "lm_scan": {"likelihood": "exact", "observables": ["up"], "plots": 0, "points": 3},
    }
    cli("lm-scan", SMALL, "--run-dir", tmp_path / "new", "--with-inputs", *options(settings))
    cli("impact", small_run, tmp_path / "new", "--out", tmp_path, "--label", "old $fit")
    assert (tmp_path / "intervals.csv").read_text().splitlines()[1].startswith("old $fit,up,")
    ranked = json.loads((tmp_path / "impact.json").read_text())["tensions"]
    # BCDMS's proton data are defined differently in the two runs, and so are not ranked.
    assert [one["dataset"] for one in ranked] == ["NMC_NC_NOTFIXED_EM-F2", "BCDMS_NC_NOTFIXED_D_EM-F2"]
    assert ranked[0]["delta_chi2"] > 10 and ranked[0]["delta_s"] > 0.5
    assert (tmp_path / "tensions.csv").read_text().splitlines()[1].startswith("NMC")
    assert "fight the new ones" in (tmp_path / "impact.html").read_text()
