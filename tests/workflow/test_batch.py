"""Shards, and jobs on a real one-node Slurm that listens on loopback."""

import os
import shlex
import shutil
import socket
import subprocess
import time

import numpy as np
import pytest
from support import ORACLES, SMALL, assert_equal_scans, cli, needs, needs_downloads, options, summary

from pdfscan.storage import cache_folder
from pdfscan.workflow.machine import allotted_cpus

SLURM_CONF = """ClusterName=test
SlurmUser=root
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/ctld.pid
SlurmdPidFile={folder}/d.pid
AuthInfo=socket={folder}/munge.sock
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def assert_same_results(run, reference):
    for name in summary(reference, "compute-truth")["parts"]:
        ours, theirs = (np.load(one / "compute-truth/current" / name) for one in (run, reference))
        for key in theirs:
            np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-12)
    assert_equal_scans(run, reference)


def without_truth(run):
    for stage in ("compute-truth", "train", "validate", "lm-scan", "hessian", "meta-combine"):
        shutil.rmtree(run / stage)
    return ["--run-dir", run]


@pytest.mark.parametrize(("count", "order"), [(1, [0]), (7, [6, 2, 0, 3, 5])])
def test_results_do_not_depend_on_the_shards(run_copy, small_run, count, order):
    arguments = [SMALL, *without_truth(run_copy)]
    for index in order:
        cli("compute-truth", *arguments, "--shard", f"{index}/{count}", "--threads", 1)
    assert count == 1 or "missing shards of 7: 1, 4" in cli("status", *arguments)
    cli("run", *arguments, "--until", "validate")
    cli("lm-scan", *arguments, "--shard", f"0/{count}")
    cli("lm-scan", *arguments)
    assert_same_results(run_copy, small_run)


def test_forms_and_refits_are_sharded_in_two_rounds(tmp_path):
    needs_downloads("pion")
    settings = options(
        {
            "meta_combine.explore": {"candidates": 3, "starts": 2, "keep": 2},
            "meta_combine.nuclear.replicas": 4,
        }
    )
    for name, shards in (("whole", []), ("shared", [1, 0, 1])):
        cli("sample", "pion", "--run-dir", tmp_path / name, *settings)
        for index in shards:
            cli("meta-combine", "pion", "--run-dir", tmp_path / name, *settings, "--shard", f"{index}/2")
        assert len(list((tmp_path / name).glob("meta-combine/shards/*/*.npz"))) == (5 if shards else 0)
        cli("meta-combine", "pion", "--run-dir", tmp_path / name, *settings)
    assert summary(tmp_path / "shared", "meta-combine") == summary(tmp_path / "whole", "meta-combine")


def test_threads_follow_the_allotment(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert allotted_cpus() == 1


def test_users_text_stays_text_in_job_scripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = tmp_path / "a b;$(touch made)'%j"
    cli(
        "submit", SMALL, "--run-dir", run, "--scheduler", "slurm", "--dry-run", "--set", "name=x `touch made`"
    )
    subprocess.run(["bash", next(run.glob("jobs/*/sample.sh"))], check=True, capture_output=True)
    assert (run / "sample/v1").is_dir() and not (tmp_path / "made").exists()
    assert "submit.partition" in cli(
        "submit", SMALL, "--scheduler", "slurm", "--set", 'submit.partition="a\\nb"', status=2
    )


def test_directives_the_cache_and_the_gpus_of_jobs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PDFSCAN_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    settings = {
        "setup": ["module load python\n#SBATCH --exclusive"],
        "slurm": "--qos=long",
        "stages": {"train": {"slurm": ["#SBATCH -C a100"]}, "report": {"partition": "cpu"}},
    }
    arguments = ["submit", SMALL, "--scheduler", "slurm", "--dry-run", "--device", "cuda"]
    cli(*arguments, *options({"submit": settings}))
    train, report = (
        next(tmp_path.glob(f"runs/*/jobs/*/{job}.sh")).read_text() for job in ("train", "report")
    )
    assert "gpu:1\n#SBATCH --exclusive\n#SBATCH --qos=long\n#SBATCH -C a100\nset -e\n" in train
    assert f"export PDFSCAN_CACHE={cache_folder()}\n" in train
    assert "--partition=cpu" in report and "--device cpu" in report and "--gres" not in report
    for key, text in (("slurm", "--qos=a\nreboot"), ("htcondor", "a = 1\nqueue 100"), ("htcondor", "queue")):
        assert f"submit.{key}.0: should be one line" in cli(
            *arguments, *options({f"submit.{key}": text}), status=2
        )


@pytest.mark.parametrize("stage", ["replicas", "posterior", "closure"])
def test_an_optional_stage_is_submitted_with_its_shards(run_copy, stage):
    settings = options({stage: {}, f"submit.stages.{stage}.shards": 2})
    cli("submit", SMALL, "--run-dir", run_copy, *settings, "--scheduler", "htcondor", "--dry-run")
    dag = next(run_copy.glob("jobs/*/pdfscan.dag")).read_text()
    assert f"PARENT {stage}-shards CHILD {stage}\n" in dag and f"PARENT {stage} CHILD report\n" in dag


def test_names_that_begin_with_a_dash(tmp_path, monkeypatch):
    """A stand-in for sbatch accepts the jobs, and `status` gets the arguments of the first."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-fit.yaml").write_text(f"extends: {SMALL}")
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho 7\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert "report: job 7" in cli("submit", "--scheduler", "slurm", "--run-dir", "-run", "--", "-fit.yaml")
    words = shlex.split(next(tmp_path.glob("-run/jobs/*/sample.sh")).read_text().splitlines()[-1])
    assert "missing" in cli("status", *words[words.index("sample") + 1 :])


def test_htcondors_own_tools_accept_the_dag(tmp_path):
    """No package has HTCondor's daemons, so its client tools check the files, and the test runs them in order."""
    tools = ORACLES / "htcondor/bin"
    needs((tools / "condor_submit").exists(), "HTCondor's tools")
    cli(
        "submit",
        SMALL,
        "--run-dir",
        tmp_path,
        "--scheduler",
        "htcondor",
        "--dry-run",
        "--set",
        "submit.shards=2",
        "--set",
        "submit.htcondor=request_disk = 123",
    )
    (folder,) = tmp_path.glob("jobs/*")
    variables = os.environ | {
        "CONDOR_CONFIG": "ONLY_ENV",
        "_CONDOR_NETWORK_INTERFACE": "127.0.0.1",
        "_CONDOR_NO_DNS": "true",
        "_CONDOR_ALLOW_SUBMIT_FROM_ROOT": "true",
        "_CONDOR_DEFAULT_DOMAIN_NAME": "localhost",
    }
    subprocess.run([tools / "condor_dag_checker", "pdfscan.dag"], cwd=folder, env=variables, check=True)
    jobs = subprocess.run(
        [tools / "condor_submit", "-dry-run", "-", "compute-truth-shards.sub"],
        cwd=folder,
        env=variables,
        capture_output=True,
        text=True,
    )
    assert 'Args="1"' in jobs.stdout and "RequestCpus=2" in jobs.stdout, jobs.stderr
    for expected in ("MaxRuntime=3600", "RequestDisk=123", "PeriodicRemove=JobStatus == 5"):
        assert expected in jobs.stdout
    assert "PARENT compute-truth-shards CHILD compute-truth\n" in (folder / "pdfscan.dag").read_text()
    for command in (["sample.sh"], ["compute-truth-shards.sh", "1"]):
        subprocess.run([folder / command[0], *command[1:]], check=True, capture_output=True)
    assert "missing shards of 2: 0\n" in cli("status", SMALL, "--run-dir", tmp_path)


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.3)


def slurm_says(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    needs(shutil.which("slurmctld") and shutil.which("munged") and os.geteuid() == 0, "Slurm, run as root,")
    folder = tmp_path_factory.mktemp("slurm")
    with socket.socket() as first, socket.socket() as second:
        ports = [one.bind(("127.0.0.1", 0)) or one.getsockname()[1] for one in (first, second)]
    (folder / "slurm.conf").write_text(
        SLURM_CONF.format(host=socket.gethostname().partition(".")[0], folder=folder, ports=ports)
    )
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "key").chmod(0o600)
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    munge = [
        f"--{key}={folder / name}"
        for key, name in (
            ("key-file", "key"),
            ("socket", "munge.sock"),
            ("pid-file", "m.pid"),
            ("seed-file", "seed"),
        )
    ]
    daemons = []
    try:
        for command in (["munged", "--foreground", "--force", *munge], ["slurmctld", "-D"], ["slurmd", "-D"]):
            with (folder / f"{command[0]}.log").open("w") as log:
                daemons.append(subprocess.Popen(command, stdout=log, stderr=log))
            wait_until((folder / "munge.sock").exists, 20)
        wait_until(lambda: slurm_says("sinfo", "-h", "-o", "%t") == "idle", 60)
        yield
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()


def test_slurm_with_a_killed_task_and_a_second_submission(slurm, small_run, tmp_path):
    hold = tmp_path / "hold"
    hold.touch()
    setup = f'if [ "$SLURM_ARRAY_TASK_ID" = 1 ] && [ -e {hold} ]; then sleep 200; fi'
    arguments = [
        SMALL,
        "--run-dir",
        tmp_path / "run",
        *options({"submit": {"cpus": 1, "shards": 3, "setup": setup}}),
    ]
    output = cli("submit", *arguments, "--scheduler", "slurm")
    task = output.partition("compute-truth-shards: job ")[2].split()[0] + "_1"
    wait_until(lambda: slurm_says("squeue", "-h", "-j", task, "-o", "%T") == "RUNNING")
    subprocess.run(["scancel", "--signal=KILL", task], check=True)
    wait_until(lambda: not slurm_says("squeue", "-h"))
    assert "missing shards of 3: 1\n" in cli("status", *arguments)
    hold.unlink()
    cli("submit", *arguments, "--scheduler", "slurm")
    second = max((tmp_path / "run/jobs").iterdir())
    assert (
        "--array=1\n" in (second / "compute-truth-shards.sh").read_text()
        and not (second / "sample.sh").exists()
    )
    wait_until(lambda: not slurm_says("squeue", "-h"))
    assert (
        "nothing to submit" in cli("submit", *arguments, "--scheduler", "slurm")
        and (tmp_path / "run/report.html").exists()
    )
    assert_same_results(tmp_path / "run", small_run)
