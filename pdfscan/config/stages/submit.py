"""What batch jobs ask of their scheduler."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from pdfscan.sections import (
    Index,
    Many,
    Positive,
    Section,
)

MAX_SHARDS = 1000

#: Text that goes into a job script's directives, and therefore may have no spaces, quotes or line breaks.
_Word = Annotated[str, Field(pattern=r"^[\w.,:@/+-]+$")]


def _slurm_option(line: str) -> str:
    if not (found := re.fullmatch(r"(?:#SBATCH\s)? *(-[^\r\n]+)", line)):
        raise ValueError("should be one line with an option of sbatch, such as --qos=long")
    return found[1]


def _htcondor_command(line: str) -> str:
    if not re.fullmatch(r"\+?[\w.]+ *=[^\r\n]*(?<!\\)", line):
        raise ValueError("should be one line of a submit file, such as 'request_disk = 2GB'")
    return line


class Resources(Section):
    """What the jobs of one stage ask of the batch system. What is not given is taken from `submit`."""

    cpus: Annotated[int, Field(ge=1)] | None = None
    """CPUs for each job; 2 by default."""
    memory_gb: Positive | None = None
    """Memory for each job in GB; 3.5 by default."""
    hours: Positive | None = None
    """The time limit of each job; 1 by default."""
    gpus: Index | None = None
    """GPUs for each job; by default one with --device cuda, and otherwise none."""
    partition: _Word | None = None
    """The Slurm partition."""
    account: _Word | None = None
    """The account that the jobs are charged to."""
    shards: Annotated[int, Field(ge=1, le=MAX_SHARDS)] | None = None
    """Over how many parallel jobs a stage is split; by default 4 for stages that have much work to share."""
    slurm: Many[Annotated[str, AfterValidator(_slurm_option)]] = []
    """Further options of sbatch, such as --qos=long. A stage's own come after the general ones."""
    htcondor: Many[Annotated[str, AfterValidator(_htcondor_command)]] = []
    """Likewise, further lines of HTCondor's submit files, such as 'request_disk = 2GB'."""


class Submit(Resources):
    """What `pdfscan submit` asks of Slurm or HTCondor."""

    stages: dict[str, Resources] = {}
    """Other resources for single stages or for `report`, as in {lm-scan: {hours: 4}}."""
    setup: Many[str] = []
    """Shell commands to run before each job, such as `module load python`. Lines that begin with #SBATCH
    count as if they stood under `slurm`."""
