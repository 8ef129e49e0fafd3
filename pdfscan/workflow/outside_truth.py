"""Get the truth from another program: from its tables, or by running it once for each training point.

To that program a training point is a ``replica``: its number is in that column of a table, and in that placeholder
of a command. Messages use the same word.
"""

import json
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from pdfscan.config.references import locate
from pdfscan.data.tables import number, read_table
from pdfscan.errors import InputError, StageError, naming
from pdfscan.model import FitModel
from pdfscan.pdfsets.parameter_grids import write_grids
from pdfscan.sections import names_file
from pdfscan.storage import Digest, digest, file_digest
from pdfscan.surrogate.outside_values import OutsideValues, Record, from_records
from pdfscan.surrogate.training_points import TrainingPoints
from pdfscan.tensors import tensor
from pdfscan.textfiles import read_text
from pdfscan.workflow.pipeline import Job
from pdfscan.workflow.shards import Work
from pdfscan.workflow.sharing import in_threads

#: The title of a column with values, and the ways in which programs write that they have no value.
_COLUMN = re.compile(r"(?i)(chi2|pred|obs|points)(?:\s*:\s*(.+))?")
_NO_VALUE = re.compile(r"(?i)[-+]?(nan|inf|infinity|null|na|)")
_MOST_NAMED = 20


def _listing(replicas: list[int]) -> str:
    more = f" and {len(replicas) - _MOST_NAMED} more" if len(replicas) > _MOST_NAMED else ""
    return f"replica {', '.join(map(str, replicas[:_MOST_NAMED]))}{more}"


def _read_tables(job: Job, wanted: list[int]) -> list[Record]:
    """A record for each of the point numbers ``wanted``. All gaps and repeats are named in one message."""
    settings, found = job.config.compute_truth, []
    for name in settings.table:
        header, rows = read_table(path := locate(name), ["replica"], lower=False)
        columns = {}
        for position, title in enumerate(header):
            if match := _COLUMN.fullmatch(title):
                columns[position] = match[1].lower() + (f":{match[2]}" if match[2] else "")
            elif title.lower().startswith(("chi2", "pred", "obs")):
                raise InputError(
                    f"{path}: the column '{title}' should be written chi2:SET, pred:SET:ROW or obs:NAME"
                )
        key = [title.lower() for title in header].index("replica")
        for at, cells in rows:
            place = f"{path}, line {at}"
            values = {
                title: np.nan if _NO_VALUE.fullmatch(cells[k]) else number(cells[k], place)
                for k, title in columns.items()
            }
            found.append((number(cells[key], place), values))
    counts, records = Counter(replica for replica, _ in found), dict(found)
    titles = {title for record in records.values() for title in record}
    faults = {"more than one row for": [k for k in wanted if counts[k] > 1]}
    if not settings.allow_missing:
        faults["no row for"] = [k for k in wanted if k not in records]
        faults["values that are not finite for"] = [
            k
            for k in wanted
            if k in records
            and not (len(records[k]) == len(titles) and np.isfinite([*records[k].values()]).all())
        ]
    if messages := [f"{fault} {_listing(replicas)}" for fault, replicas in faults.items() if replicas]:
        hint = (
            "" if faults["more than one row for"] else "; 'compute_truth.allow_missing: true' leaves them out"
        )
        raise InputError(f"{', '.join(settings.table)}: {'; '.join(messages)}{hint}")
    return [records.get(k, {}) for k in wanted]


def _flatten(result: Any) -> Record:
    """The record for a command's JSON, which has the layout that ``pdfscan predict`` writes."""
    values = {"chi2": result["chi2"]} if "chi2" in result else {}
    for name, entry in result.get("datasets", {}).items():
        values |= {f"{key}:{name}": entry[key] for key in ("chi2", "points") if key in entry}
        values |= {f"pred:{name}:{row}": value for row, value in enumerate(entry.get("predictions", []))}
    for name, value in result.get("observables", {}).items():
        (values[f"obs:{name}"],) = value if isinstance(value, list) else [value]
    return {title: np.nan if value is None else float(value) for title, value in values.items()}


class _CommandFiles:
    """Watches the program and the files among its arguments, since editing one must make the truth stale.

    A command line does not say which of its files are inputs and which are outputs, such as a log. Those that the
    first call leaves unchanged are taken to be the inputs.
    """

    def __init__(self, command: list[str], work: Work) -> None:
        words = [shutil.which(command[0]) or "", *command[1:]]
        paths = [Path(word).absolute() for word in words if names_file(Path(word))]
        self._hashes = {str(path): file_digest(path) for path in paths}
        self._work = work
        self._inputs: Digest | None = None

    def check_after_call(self) -> None:
        if self._inputs is None:
            read = {name: one for name, one in self._hashes.items() if not one.edited()}
            self._work.record_sources(read)
            self._inputs = digest(read)
        self._inputs.require_unedited()


def _run_commands(job: Job, model: FitModel, drawn: TrainingPoints) -> list[Record]:
    """Run the command for each point, as many at once as there are CPUs. Each call is a unit of work."""
    command, replicas = job.config.compute_truth.command or [], drawn.number.tolist()
    files, lock = _CommandFiles(command, job.work), Lock()

    def one(row: int) -> Record:
        assert drawn.parameters is not None
        parameters = drawn.parameters[row]
        with tempfile.TemporaryDirectory() as scratch:
            places = {
                key: str(Path(scratch, name))
                for key, name in (
                    ("parameters", "parameters.json"),
                    ("output", "output.json"),
                    ("lhapdf", "replica"),
                )
            }
            Path(places["parameters"]).write_text(
                json.dumps(dict(zip(model.form.parameters.names, parameters.tolist())))
            )
            if any("{lhapdf}" in word for word in command):
                with lock, job.machine.active():
                    write_grids(
                        model.form, model.evolution, tensor(parameters[None]), Path(places["lhapdf"]), True
                    )
            places["replica"] = str(replicas[row])
            words = [
                re.sub(r"\{(\w+)\}", lambda found: places.get(found[1], found[0]), word) for word in command
            ]
            try:
                done = subprocess.run(
                    words,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    check=False,
                )
            except OSError as error:
                raise InputError(f"compute_truth.command: cannot run {words[0]}: {error.strerror}") from None
            output = Path(places["output"])
            if done.returncode:
                reason = (done.stderr.strip() or "no message").splitlines()[-1]
                raise StageError(
                    f"the command failed for replica {replicas[row]} with status {done.returncode} "
                    f"({reason}); finished points are kept"
                )
            with lock:
                files.check_after_call()
            try:
                return _flatten(json.loads(read_text(output) if output.exists() else done.stdout))
            except (ValueError, TypeError, AttributeError):
                raise StageError(
                    f"the command's result for replica {replicas[row]} is not JSON in the layout of 'pdfscan predict'"
                ) from None

    return job.work.results("commands", len(replicas), one, share=in_threads(job.machine.cpus))


def gather(job: Job, model: FitModel, drawn: TrainingPoints) -> OutsideValues:
    """The outside program's values at all training points."""
    settings = job.config.compute_truth
    if settings.command:
        records = _run_commands(job, model, drawn)
    else:
        job.work.finish_shard([])  # Reading a table leaves nothing for shards to do.
        records = _read_tables(job, drawn.number.tolist())
    with naming("compute_truth"):
        return from_records(records, model, drawn, settings.points)
