"""What batch jobs ask of their scheduler."""

from typing import Annotated

from pydantic import Field

from pdfscan.sections import (
    Index,
    Many,
    Positive,
    Section,
)

MAX_SHARDS = 1000

#: Text that goes into a job script's directives, and therefore may have no spaces, quotes or line breaks.
_Word = Annotated[str, Field(pattern=r"^[\w.,:@/+-]+$")]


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


class Submit(Resources):
    """What `pdfscan submit` asks of Slurm or HTCondor."""

    stages: dict[str, Resources] = {}
    """Other resources for single stages, as in {lm-scan: {hours: 4}}."""
    setup: Many[str] = []
    """Shell commands to run before each job, such as `module load python`."""
