"""Gather a run's stored results and figures for its HTML page."""

from collections.abc import Mapping
from pathlib import Path

from pdfscan import __version__
from pdfscan.artifacts import Artifact
from pdfscan.errors import InputError
from pdfscan.storage import digest, file_digest, replacing
from pdfscan.workflow.figures import draw_data_figures, draw_figures
from pdfscan.workflow.pipeline import Pipeline, Status
from pdfscan.workflow.stage import STAGES

#: The states whose results the page shows. Stale and damaged stages are only named.
_SHOWN = ("current", "failed", "outdated", "unchecked")


def _status(pipeline: Pipeline, stage: str) -> Status:
    """A run that was copied from elsewhere may lack the input files, without which staleness cannot be judged.

    Its results are then shown as "unchecked", provided that they are intact and belong together.
    """
    try:
        return pipeline.statuses([stage], [stage])[stage]
    except InputError:
        artifact = pipeline.run.current(stage)
    if artifact is None:
        return Status("missing")
    if flaw := pipeline.run.flaw(stage):
        state = (
            "damaged" if artifact.damage() else "failed" if flaw == artifact.manifest["failure"] else "stale"
        )
        return Status(state, artifact, flaw)
    if artifact.other_theory:
        return Status("outdated", artifact, artifact.other_theory)
    return Status("unchecked", artifact, "its input files are absent")


def _statuses(pipeline: Pipeline) -> dict[str, Status]:
    try:
        return pipeline.overview(pipeline.statuses())
    except InputError:
        return pipeline.overview({stage: _status(pipeline, stage) for stage in pipeline.stages})


def _shown(statuses: Mapping[str, Status]) -> dict[str, Artifact]:
    return {stage: one.artifact for stage, one in statuses.items() if one.artifact and one.state in _SHOWN}


def draw_all_figures(pipeline: Pipeline, again: bool) -> list[str]:
    """``draw_figures`` for every stage that the page shows, and the figures of every data set."""
    shown, cpus = _shown(_statuses(pipeline)), pipeline.machine.cpus
    faults = [
        fault
        for stage, stored in shown.items()
        for fault in draw_figures(pipeline, stage, stored, again, cpus)
    ]
    return faults + draw_data_figures(pipeline.run, shown, every_set=True, again=again, processes=cpus)


def _pictures(shown: Mapping[str, Artifact]) -> dict[str, list[Path]]:
    """The PNG files of each stage. Shorter names come first, which puts bands_2 before bands_10."""
    return {
        stage: sorted(one.folder.glob("*.png"), key=lambda path: (len(path.name), path.name))
        for stage, one in shown.items()
    }


def _ending(name: str, statuses: Mapping[str, Status]) -> str:
    """The page's last line: a hash of all that it shows."""
    shown = _shown(statuses)
    key = digest(
        [
            __version__,
            name,
            [one.state for one in statuses.values()],
            [one.manifest["checksum"] for one in shown.values()],
            [file_digest(picture) for own in _pictures(shown).values() for picture in own],
        ]
    )
    return f"<!-- {key} -->\n"


def write_report(pipeline: Pipeline, only_if_changed: bool = False) -> Path:
    """Write the page, with the figures that the versions hold.

    By its last line ``only_if_changed`` knows an up-to-date one.
    """
    statuses, path = _statuses(pipeline), pipeline.run.report
    if not (shown := _shown(statuses)):
        raise InputError(
            f"{pipeline.run.folder} has no current results; run '{pipeline.command('run')}' first"
        )
    name = pipeline.config.name
    if only_if_changed and path.is_file() and path.read_bytes().endswith(_ending(name, statuses).encode()):
        return path
    from pdfscan.report.page import Section, run_page

    faults = draw_data_figures(pipeline.run, shown, every_set=False, processes=pipeline.machine.cpus)
    pictures = _pictures(shown)
    sections = {
        stage: Section(one.state, one.reason, stored, STAGES[stage].read_summary(stored), pictures[stage])
        if (stored := shown.get(stage))
        else Section(one.state, one.reason)
        for stage, one in statuses.items()
    }
    html = run_page(name, sections, faults)
    with replacing(path) as scratch:
        scratch.write_text(html + _ending(name, statuses), encoding="utf-8")
    return path
