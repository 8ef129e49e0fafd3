"""Batch jobs for the work that is left in a run: Slurm arrays with dependencies, or an HTCondor DAG.

Each job is a shell script that runs one ordinary pdfscan command, so jobs need the run folder on a shared file
system. A stage with shards becomes an array of ``--shard`` jobs, followed by one job that gathers their results.
"""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pdfscan.config.stages.submit import Resources
from pdfscan.errors import InputError, StageError
from pdfscan.storage import cache_folder
from pdfscan.workflow.pipeline import Pipeline, Status
from pdfscan.workflow.stage import STAGES

#: What a job asks for unless the `submit` settings say otherwise.
_DEFAULTS = {"cpus": 2, "memory_gb": 3.5, "hours": 1.0, "shards": 4}
#: Jobs must find the same input files as the command that submits them.
_PASSED_ON = ("PDFSCAN_DATA_PATH", "LHAPDF_DATA_PATH")
#: HTCondor puts a job on hold when it fails to start or exceeds a limit, and the DAG would then wait for ever. So a
#: held job (status 5) is removed after ten minutes, unless the user has put it on hold (reason 1).
_REMOVE_HELD = "JobStatus == 5 && HoldReasonCode != 1 && time() - EnteredCurrentStatus > 600"


@dataclass(frozen=True)
class _Step:
    """One job that runs the command ``verb`` once the steps ``after`` have succeeded.

    With ``shards`` it is an array of jobs, one for each of those indices, out of ``resources.shards`` in all.
    """

    name: str
    verb: str
    after: list[str]
    resources: Resources
    shards: list[int] | None = None


def _resources(pipeline: Pipeline, job: str) -> Resources:
    """The resources for a stage or for the report. A stage's own settings override the general ones.

    The general number of shards applies only to a stage with enough work to share, and the report needs no GPU.
    """
    submit = pipeline.config.submit
    general = submit.model_dump(exclude_none=True, exclude={"stages", "setup"})
    values = _DEFAULTS | {"gpus": int(pipeline.machine.device == "cuda")} | general
    if not (job in STAGES and (sharding := STAGES[job].sharding) and sharding.worthwhile(pipeline.config)):
        values["shards"] = 1
    if job not in STAGES:
        values["gpus"] = 0
    own = submit.stages.get(job, Resources()).model_dump(exclude_none=True)
    # sbatch reads no directive after the first command of a script, so those of `setup` are moved to the top.
    in_setup = re.findall(r"(?m)^\s*#SBATCH\s+(-.*)", "\n".join(submit.setup))
    lines = {"slurm": in_setup + submit.slurm + own["slurm"], "htcondor": submit.htcondor + own["htcondor"]}
    return Resources.model_validate(values | own | lines)


def shard_progress(pipeline: Pipeline, stage: str, statuses: Mapping[str, Status]) -> dict[int, list[int]]:
    """The shards that an unfinished stage still lacks, by the number N of shards into which it was split.

    It is empty unless the stage's inputs are current, and shards have been run or submitted.
    """
    upstream = {name: statuses[name] for name in pipeline.needs(stage)}
    if (
        not STAGES[stage].sharding
        or statuses[stage].state in ("current", "not needed")
        or any(one.state != "current" for one in upstream.values())
    ):
        return {}
    inputs = {name: one.artifact for name, one in upstream.items() if one.artifact}
    work = pipeline.work(stage, pipeline.fingerprint(stage, inputs))
    counts = work.shard_counts() or (
        {_resources(pipeline, stage).shards or 1} if (pipeline.run.folder / "jobs").is_dir() else set()
    )
    return {count: work.missing_shards(count) for count in sorted(counts) if count > 1}


def _plan(pipeline: Pipeline) -> list[_Step]:
    """The jobs for every stage that is not current, and then one for the report. Finished shards get none."""
    statuses, steps = pipeline.statuses(), []
    waiting = [stage for stage in pipeline.plan() if statuses[stage].state != "current"]
    for stage in waiting:
        after, resources = (
            [name for name in pipeline.needs(stage) if name in waiting],
            _resources(pipeline, stage),
        )
        if (sharding := STAGES[stage].sharding) and (count := resources.shards or 1) > 1:
            shards = shard_progress(pipeline, stage, statuses).get(count, list(range(count)))
            for name in sharding.rounds(pipeline.config) if shards else []:
                steps.append(_Step(f"{stage}-{name}", stage, after, resources, shards))
                after = [steps[-1].name]
        steps.append(_Step(stage, stage, after, resources))
    return [*steps, _Step("report", "report", list(waiting), _resources(pipeline, "report"))] if steps else []


def _script(pipeline: Pipeline, step: _Step, directives: list[str], index: str) -> str:
    """A job's shell script. ``index`` is the shell expression by which the scheduler gives an array job its shard."""
    words = [
        sys.executable,
        "-P",  # Python then imports nothing from the working directory, which holds users' files.
        "-m",
        "pdfscan",
        step.verb,
        *pipeline.arguments,
        "--device",
        pipeline.machine.device if step.verb in STAGES else "cpu",
    ]
    words += ["--threads", str(pipeline.machine.threads)] if pipeline.machine.threads else []
    shard = f' --shard "{index}/{step.resources.shards}"' if step.shards else ""
    exports = [f"export {name}={shlex.quote(os.environ[name])}" for name in _PASSED_ON if name in os.environ]
    # A job may have another home folder, or none, so it is told the cache even where that is the default one.
    cache = f"export PDFSCAN_CACHE={shlex.quote(str(cache_folder().absolute()))}"
    lines = ["#!/bin/bash", *directives, "set -e", cache, *pipeline.config.submit.setup, *exports]
    return "\n".join([*lines, f"cd {shlex.quote(str(Path.cwd()))}", f"exec {shlex.join(words)}{shard}", ""])


def _slurm(pipeline: Pipeline, steps: list[_Step]) -> tuple[dict[str, str], str]:
    """The text of each file to write, by its name, and the program that ``submit.sh`` calls."""
    files, lines = {}, ["#!/bin/bash", "set -e", 'cd -- "$(dirname -- "$0")"']
    for step in steps:
        wants = step.resources
        options = {
            "job-name": f"pdfscan-{step.name}",
            "output": f"{step.name}-%j.log",
            "cpus-per-task": wants.cpus,
            "mem": f"{math.ceil(1000 * (wants.memory_gb or 0))}M",
            "time": math.ceil(60 * (wants.hours or 0)),
            "partition": wants.partition,
            "account": wants.account,
            "gres": wants.gpus and f"gpu:{wants.gpus}",
            "array": step.shards and ",".join(map(str, step.shards)),
        }
        directives = [f"#SBATCH --{key}={value}" for key, value in options.items() if value]
        directives += [f"#SBATCH {option}" for option in wants.slurm]
        files[f"{step.name}.sh"] = _script(pipeline, step, directives, "$SLURM_ARRAY_TASK_ID")
        # sbatch --parsable prints ID or ID;CLUSTER, and a dependency takes the ID alone.
        after = "".join(f":${{{name.replace('-', '_')}%%;*}}" for name in step.after)
        dependency = f" --kill-on-invalid-dep=yes --dependency=afterok{after}" if after else ""
        variable = step.name.replace("-", "_")
        lines += [
            f"{variable}=$(sbatch --parsable{dependency} {step.name}.sh)",
            f'echo "{step.name}: job ${variable}"',
        ]
    return files | {"submit.sh": "\n".join([*lines, ""])}, "sbatch"


def _htcondor(pipeline: Pipeline, steps: list[_Step]) -> tuple[dict[str, str], str]:
    """The same for HTCondor, where a DAG file holds the order of the jobs."""
    files, dag = {}, []
    for step in steps:
        wants = step.resources
        seconds = math.ceil(3600 * (wants.hours or 0))
        options = {
            "executable": f"{step.name}.sh",
            "arguments": step.shards and "$(shard)",
            "output": f"{step.name}-$(Process).log",
            "error": f"{step.name}-$(Process).err",
            "should_transfer_files": "NO",
            "request_cpus": wants.cpus,
            "request_memory": math.ceil(1000 * (wants.memory_gb or 0)),
            "request_gpus": wants.gpus,
            "allowed_execute_duration": seconds,
            "+MaxRuntime": seconds,  # CERN's pool goes by this alone, and by default allows 20 minutes.
            "periodic_remove": _REMOVE_HELD,
            "accounting_group": wants.account,
        }
        queue = f"queue shard in ({', '.join(map(str, step.shards))})" if step.shards else "queue"
        files[f"{step.name}.sub"] = "\n".join(
            [*(f"{key} = {value}" for key, value in options.items() if value), *wants.htcondor, queue, ""]
        )
        files[f"{step.name}.sh"] = _script(pipeline, step, [], "$1")
        dag += [
            f"JOB {step.name} {step.name}.sub",
            *(f"PARENT {name} CHILD {step.name}" for name in step.after),
        ]
    start = '#!/bin/bash\nset -e\ncd -- "$(dirname -- "$0")"\ncondor_submit_dag pdfscan.dag\n'
    return files | {"pdfscan.dag": "\n".join([*dag, ""]), "submit.sh": start}, "condor_submit_dag"


def submit_jobs(pipeline: Pipeline, scheduler: str, dry_run: bool) -> str:
    """Write the scripts into a new folder of the run, and submit them. Returns what to tell the user."""
    pipeline.require_files(pipeline.plan())
    if not (steps := _plan(pipeline)):
        return "every stage is up to date; nothing to submit"
    files, program = (_slurm if scheduler == "slurm" else _htcondor)(pipeline, steps)
    if not dry_run and not shutil.which(program):
        raise InputError(
            f"--scheduler {scheduler}: '{program}' is not on the PATH; --dry-run only writes the scripts"
        )
    (parent := pipeline.run.folder.absolute() / "jobs").mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime(f"{scheduler}-%Y%m%d-%H%M%S-"), dir=parent))
    # mkdtemp makes a folder that only its owner can read, unlike the rest of the run.
    folder.chmod(parent.stat().st_mode)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
        (folder / name).chmod(0o755 if name.endswith(".sh") else 0o644)
    if dry_run:
        return f"wrote {len(steps)} jobs; submit them with: bash {shlex.quote(str(folder / 'submit.sh'))}"
    done = subprocess.run(["bash", folder / "submit.sh"], capture_output=True, text=True, check=False)
    if done.returncode:
        raise StageError(
            f"{program} refused a job: {(done.stderr or done.stdout).strip()}; the scripts are in {folder}"
        )
    return f"{done.stdout}scripts and logs: {folder}"
