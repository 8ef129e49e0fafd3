"""Units of work in forked processes: their results, their failures, and that none outlives its command."""

import os
import signal
import subprocess
import sys
import time
import warnings

import pytest
import torch

from pdfscan.errors import InputError, StageError
from pdfscan.workflow.machine import Machine
from pdfscan.workflow.sharing import in_processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture
def two_cpus():
    with Machine(threads=2).active():
        # The threads of OpenMP then exist, as they do in a stage.
        assert torch.ones(10**6).exp().sum() > 0
        yield


def test_each_unit_is_done_once_and_elsewhere(two_cpus, tmp_path):
    def work(unit):
        total = float((torch.ones(300, 300, dtype=torch.float64) * unit).sum())
        with (tmp_path / str(unit)).open("x") as file:
            file.write(f"{total} {os.getpid() != here} {torch.is_inference_mode_enabled()}")

    here = os.getpid()
    in_processes(work, [1, 4, 5], "units")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        str(unit): f"{9e4 * unit} True True" for unit in (1, 4, 5)
    }
    assert torch.get_num_threads() == 2


def test_an_error_arrives_as_itself_and_ends_the_other_units(two_cpus):
    def work(unit):
        if unit == 0:
            raise InputError("observables.a: is wrong")
        time.sleep(3600)

    with pytest.raises(InputError, match=r"^observables\.a: is wrong$"):
        in_processes(work, range(5), "units")


def test_warnings_reach_the_caller(two_cpus):
    with pytest.warns(RuntimeWarning) as caught:
        in_processes(lambda unit: warnings.warn(f"unit {unit}", RuntimeWarning, 1), range(2), "units")
    assert [str(one.message) for one in caught] == ["unit 0", "unit 1"]


def test_a_killed_process_is_reported(two_cpus):
    with pytest.raises(StageError, match="fewer --threads"):
        in_processes(lambda unit: os.kill(os.getpid(), signal.SIGKILL), range(2), "units")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_no_process_outlives_its_command(how):
    program = """if True:
        import os, signal, time, torch
        from pdfscan.workflow.sharing import in_processes
        signal.signal(signal.SIGINT, signal.default_int_handler)
        torch.set_num_threads(2)
        in_processes(lambda unit: (os.write(1, b"begun\\n"), time.sleep(3600)), range(3), "units")
    """
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as command:
        assert [command.stdout.readline() for _ in range(2)] == [b"begun\n"] * 2
        command.send_signal(how)
        # The output ends only once every process that could write to it has gone.
        assert command.communicate(timeout=60)[0] == b""
