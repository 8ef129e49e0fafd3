"""Draw a stored version's figures into its folder.

Figures are made from the stored results alone, and are no part of the version: deleting, editing or drawing one
changes no stage's state. They are drawn after the version is safe on disk, so a fault in drawing loses nothing.
"""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name

from pdfscan.artifacts import FIGURE_ENDINGS, Artifact, Run
from pdfscan.errors import StageError
from pdfscan.report import figures as listed
from pdfscan.report.drawings import Drawings
from pdfscan.report.stamp import marking_pseudodata
from pdfscan.workflow.pipeline import Pipeline
from pdfscan.workflow.sharing import in_forks
from pdfscan.workflow.stage import STAGES

#: At most so many processes draw at once, which bounds the memory.
_MOST_PROCESSES = 8


def _is_drawn(folder: Path, name: str) -> bool:
    return all((folder / f"{name}{ending}").is_file() for ending in FIGURE_ENDINGS)


def _move_in(scratch: Path, stored: Artifact) -> None:
    """If the stage itself wrote a table of the figure's name, that has its numbers, and must stay as it is."""
    for path in sorted(scratch.iterdir()):
        if path.suffix == ".csv" and path.name in stored.manifest["outputs"]:
            path.unlink()
        else:
            path.replace(stored.folder / path.name)


def _uses_pseudodata(run: Run, stored: Artifact) -> bool:
    """By the settings of the fit behind a version. Those of an outdated one need not be today's."""
    if "sample" not in stored.manifest["inputs"] or (sample := run.current("sample")) is None:
        return False
    settings = sample.manifest["settings"]
    return bool(settings["pseudodata"] or any(one["pseudodata"] for one in settings["datasets"].values()))


def _draw(run: Run, stored: Artifact, wanted: Drawings, again: bool, processes: int) -> list[str]:
    """A figure is written beside the version and then moved into it, so nobody ever sees half of one."""
    from pdfscan.report.style import save

    names = list(wanted)

    def draw(unit: int) -> str | None:
        name = names[unit]
        try:
            # Another job may have drawn it while this one waited for its turn.
            if again or not _is_drawn(stored.folder, name):
                (own := scratch / name).mkdir(exist_ok=True)
                save(wanted[name](), own / name)
                _move_in(own, stored)
        except Exception as error:
            return _fault(stored.folder / f"{name}.png", error)
        return None

    with run.drawing(stored) as scratch, marking_pseudodata(_uses_pseudodata(run, stored)):
        faults = in_forks(draw, range(len(names)), "figures", min(processes, _MOST_PROCESSES))
    return [fault for fault in faults if fault]


def _fault(what: object, error: Exception) -> str:
    cause = " ".join(str(error).split())
    return f"{what} could not be drawn ({type(error).__name__}: {cause}); 'pdfscan report' tries again"


def _draw_missing(run: Run, stored: Artifact, figures: Drawings, again: bool, processes: int) -> list[str]:
    wanted = {name: one for name, one in figures.items() if again or not _is_drawn(stored.folder, name)}
    try:
        return _draw(run, stored, wanted, again, processes) if wanted else []
    except (OSError, StageError) as error:  # A folder that may only be read, or a killed process.
        return [_fault(f"the figures of {stored.folder}", error)]


def draw_figures(
    pipeline: Pipeline, stage: str, stored: Artifact, again: bool = False, processes: int = 1
) -> list[str]:
    """Draw the figures that are missing, or all of them ``again``. Returns a warning for each that failed.

    Several ``processes`` are for the command line only, since they are copies of the whole program.
    """
    if (lister := STAGES[stage].draws) is None:
        return []
    return _draw_missing(
        pipeline.run, stored, resolve_name(lister)(stored, pipeline.config), again, processes
    )


def draw_data_figures(
    run: Run, shown: Mapping[str, Artifact], every_set: bool, again: bool = False, processes: int = 1
) -> list[str]:
    """The same for the figures of data against theory, of the versions that the report shows.

    They take longer than all others together, so no stage draws them. The report gets those of all sets together, and
    unless ``every_set`` is asked for, those of the worst described ones. The theory's band comes from the Hessian
    set, so the figures of single sets go into that stage's folder if it is there.
    """
    if (sample := shown.get("sample")) is None:
        return []
    hessian = shown.get("hessian")
    banded = hessian if hessian and "points.json" in hessian.manifest["outputs"] else sample
    faults = _draw_missing(run, sample, listed.of_fit(sample), again, processes)
    return faults + _draw_missing(
        run, banded, listed.of_data_sets(sample, banded, every_set), again, processes
    )
