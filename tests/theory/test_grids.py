"""Grids, FK tables and APPLgrids against PineAPPL's and xFitter's own convolutions."""

import csv

import numpy as np
import pineappl
import pytest
from support import predictions, problem_of, unpack_pion

import pdfscan
from pdfscan.errors import InputError
from pdfscan.partons import flavours

GRID = "grids/LHCB_WP_8TEV.pineappl.lz4"


def observe(definition, pdf="CT18NNLO", config="default", **settings):
    settings = {"datasets": None, "observables": None, "observables.it": definition} | settings
    return np.array(pdfscan.predict(config, pdf, settings)["observables"]["it"])


def test_every_collider_set_matches_pineappl(ct18, reference):
    problem = problem_of("atlas-wz")
    ours = predictions(problem, ct18)
    from_grids = [
        name for name, one in problem.config.datasets.items() if "grid" in one.theory.model_dump_json()
    ]
    assert len(from_grids) == 19
    for name in from_grids:
        theirs = np.array(reference["sets"][name]["predictions"])
        assert np.median(np.abs(ours[name] / theirs - 1)) < 0.003, name
        assert "ASY" not in name or np.abs(ours[name] - theirs).max() < 0.001


def test_a_dis_grid_is_cut_with_its_data(ct18, reference):
    name, grids = (
        "NMC_NC_NOTFIXED_EM-F2",
        [{"grid": f"grids/NMC_NC_EM_{target}_F2.pineappl.lz4"} for target in "DP"],
    )
    problem = problem_of(
        "default", [name], {f"datasets.{name}.theory": {"operation": "ratio", "operands": grids}}
    )
    assert predictions(problem, ct18)[name] == pytest.approx(reference["sets"][name]["predictions"], rel=1e-3)


def test_an_fk_table_matches_pineappl_and_needs_its_own_q0(shared, ct18):
    path = shared / "reference/fk/FK_HERACOMBCCEM.pineappl.lz4"
    table = pineappl.grid.Grid.read(str(path))
    table.rotate_pid_basis(pineappl.pids.PidBasis.Pdg)

    def xf(pid, x, q2):
        return (
            float(ct18.xf(np.array([x]), np.sqrt([q2]))[0, 0, 0, flavours.PIDS.index(pid)])
            if pid in flavours.PIDS
            else 0.0
        )

    theirs = table.convolve(table.convolutions, [xf], lambda _: 1.0)
    assert observe({"grid": path}, **{"theory.q0": 1.65}) == pytest.approx(theirs, rel=1e-3)
    assert observe({"grid": path, "evolve": True}) == pytest.approx(theirs, rel=5e-3)
    with pytest.raises(InputError, match=r"FK table for Q0 = 1\.65 GeV, not 1\.295"):
        observe({"grid": path})


def test_the_drell_yan_applgrid_matches_xfitter(shared, tmp_path):
    folder = shared / "reference/pion/fits/add_CP_fit1"
    unpack_pion(folder, tmp_path)
    definition = {
        "grid": "applgrids/gridNA10_286-10.root",
        "target": "tungsten",
        "antiparticle": True,
        "factor": 1e-6,
    }
    rows = csv.DictReader((shared / "reference/pion/pion_points.csv").read_text().splitlines())
    theirs = [float(row["th_add_CP_fit1"]) for row in rows if row["table"] == "NA10-286-10"]
    assert observe(definition, tmp_path, "pion") == pytest.approx(theirs, rel=0.01)


def test_bins_sums_orders_and_expressions_are_consistent(shared):
    every = observe({"grid": GRID})
    assert observe({"grid": GRID, "bin": 3}) == pytest.approx(every[3])
    assert observe({"grid": GRID, "bin": [5, 6]}) == pytest.approx(0.25 * every[5] + 0.5 * every[6])
    assert sum(observe({"grid": GRID, "orders": [order]}) for order in ([0, 2], [1, 2])) == pytest.approx(
        every, rel=5e-5
    )
    shape = observe({"operation": "normalised", "operands": {"grid": GRID}})
    assert shape @ np.repeat([0.25, 0.5], [6, 2]) == pytest.approx(1)
    others = {"observables.a": {"grid": GRID, "bin": 0}, "observables.b": {"grid": GRID, "bin": 1}}
    assert observe({"expression": "a / b"}, **others) == pytest.approx(every[0] / every[1])


@pytest.mark.parametrize(
    ("definition", "arguments", "message"),
    [
        ({"grid": GRID, "bin": 8}, {}, "no bin 8"),
        ({"grid": GRID, "orders": [[2, 2]]}, {}, r"has no order \[2, 2\]"),
        ({"grid": GRID, "k_factors": "kfactors/CF_QCD_DYE605.dat"}, {}, "119 factors for 8 bins"),
        ({"grid": GRID}, {"pdf": "FantoPI_8108", "config": "pion"}, "but the fit is of a pion"),
        ({"grid": "grids/NMC_NC_EM_P_F2.pineappl.lz4"}, {}, "outside the evolution"),
        ({"pdf": "g", "x": 1e-6, "q": 5}, {"pdf": "FantoPI_8108", "config": "pion"}, "starts at x = 0.0001"),
        ({"pdf": "g", "x": 0.1, "q": 5}, {"pdf": "FantoPI_8108"}, "is a pion"),
        ({"pdf": "g", "x": 0.1, "q": 5}, {"pdf": "ABMP16_5_nnlo"}, "covers 4.47"),
    ],
)
def test_what_does_not_fit_is_refused(shared, definition, arguments, message):
    with pytest.raises(InputError, match=message):
        observe(definition, **arguments)


@pytest.mark.parametrize("name", [GRID, "applgrids/ttbar_yt1_ptt.root"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_grid_gives_no_panic(shared, tmp_path, capfd, name, share):
    content, path = (shared / "data" / name).read_bytes(), tmp_path / name.partition("/")[2]
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="damaged"):
        observe({"grid": path})
    assert "panic" not in capfd.readouterr().err
