"""Every stage's summary is a typed result whose entries are its JSON, in today's runs and in those of release 0.1.0."""

import json
import pickle
import shutil
from dataclasses import replace

import pytest
from support import SMALL, STAGES, TESTS, cli, summary

import pdfscan
from pdfscan.analysis.results.scan_summary import ScanSummary
from pdfscan.artifacts import Run
from pdfscan.workflow import stage


@pytest.mark.parametrize("name", STAGES)
def test_a_summary_is_its_json_and_has_a_table(small_run, name):
    found = pdfscan.load(SMALL, small_run).summary(name)
    assert found == summary(small_run, name) == pickle.loads(pickle.dumps(found))
    assert len(found.to_frame()) > 0 and len(repr(found).splitlines()) > 1
    if name != "lm-scan":  # Its scans are read one by one, as below.
        assert json.dumps(replace(found)) == json.dumps(summary(small_run, name)), (
            "the attributes lose nothing"
        )


def test_the_summaries_of_release_0_1_0_have_todays_attributes(tmp_path):
    shutil.unpack_archive(TESTS / "files/format-1.tar.xz", tmp_path, filter="data")
    found = {name: stage.STAGES[name].read_summary(Run(tmp_path / "run").current(name)) for name in STAGES}
    assert all(one.table().rows and repr(one) for one in found.values())
    end = found["lm-scan"].scans["up"].upper
    assert end.value == summary(tmp_path / "run", "lm-scan")["scans"]["up"]["upper"]["value"]
    assert end.constrained_by == found["hessian"].warnings == [] and "warnings" not in found["hessian"]


def test_scans_are_read_only_when_they_are_used(small_run):
    stored = summary(small_run, "lm-scan")
    found = ScanSummary.from_json(stored | {"scans": stored["scans"] | {"unreadable": {}}})
    assert list(found.scans) == ["d_over_u", "up", "unreadable"]
    assert replace(found.scans["up"]) == stored["scans"]["up"]


def test_resources_for_an_unknown_stage_are_refused():
    error = cli("status", SMALL, "--set", "submit.stages.lm_scan.cpus=4", status=2)
    assert "submit.stages: there is no stage 'lm_scan'" in error and "lm-scan" in error
