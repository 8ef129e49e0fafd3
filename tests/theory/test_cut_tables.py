"""Tighter cuts take their rows from the tables of the default cuts."""

import pytest
from support import SMALL, model_of

from pdfscan.storage import recording_cache_use
from pdfscan.theory.processes.dis import Dis


def test_tighter_cuts_need_no_table_and_give_the_same_predictions(monkeypatch):
    def built(settings):
        with recording_cache_use() as used:
            model = model_of(SMALL, ["NMC_NC_NOTFIXED_EM-F2"], settings)
        (theory,) = model.theories.values()
        tables = {name for name in used if name.startswith("tables/")}
        return tables, model.predictions(model.form.parameters.start[None]), theory.table.x_min

    (usual, every, _), (reused, selected, x_min) = built({}), built({"cuts.q_min": 6})
    monkeypatch.setattr(Dis, "pointwise", False)
    own, computed, own_x_min = built({"cuts.q_min": 6})
    assert reused == usual != own and selected.size < every.size
    assert selected == pytest.approx(computed, rel=1e-12) and x_min == own_x_min


def test_cuts_may_still_remove_a_point_that_cannot_be_computed(tmp_path):
    (data := tmp_path / "data.csv").write_text("x,Q2,value,stat\n1e-10,10,1,0.1\n0.1,100,0.4,0.1\n")
    settings = {"datasets.mine": {"csv": str(data), "theory": {"process": "dis"}}, "cuts.q_min": 5}
    assert model_of(SMALL, ["mine"], settings).theories["mine"].table.x_min == 0.1
