"""A command for each stage, and ``run``, ``status``, ``report`` and ``submit``."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import click

from pdfscan.cli.base import main, or_its_profile, with_pipeline
from pdfscan.workflow.stage import LAST_STAGE, STAGES, Stage

if TYPE_CHECKING:
    from pdfscan.workflow.pipeline import Pipeline


def _execute(pipeline: Pipeline, stage: str, force: bool = False) -> None:
    """Bring a stage up to date, print its results, and draw the figures that it lacks."""
    from pdfscan.cli import terminal
    from pdfscan.workflow.figures import draw_figures
    from pdfscan.workflow.pipeline import require_passed

    artifact, computed = pipeline.execute(stage, force)
    state = f"done in {artifact.manifest['seconds']:.1f} s" if computed else "up to date"
    click.secho(f"{stage}: {state} ({artifact.folder})", bold=True)
    terminal.show(STAGES[stage].read_summary(artifact))
    for fault in draw_figures(pipeline, stage, artifact, processes=pipeline.machine.cpus):
        terminal.warn(fault)
    require_passed(artifact)


def _execute_shard(pipeline: Pipeline, stage: str, shard: tuple[int, int], force: bool) -> None:
    name = "shard {}/{}".format(*shard)
    if pipeline.execute_shard(stage, shard, force):
        gather = "with --force and without --shard" if force else "without --shard"
        click.echo(f"{stage}: {name} is done; run the command {gather} to gather")
    else:
        click.echo(f"{stage}: up to date, so {name} has nothing to do")


def _warn_if_outdated(pipeline: Pipeline) -> None:
    """One warning for the whole run, if other theory code made any of its stages."""
    for stage in pipeline.plan():
        if (artifact := pipeline.run.current(stage)) and artifact.manifest and artifact.other_theory:
            click.echo(f"warning: {pipeline.outdated_notice(artifact)}", err=True)
            return


def _shard(_ctx: click.Context, _parameter: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,9})/(\d{1,6})", text)) or int(found[1]) >= int(found[2]):
        raise click.BadParameter("write I/N with 0 <= I < N, such as 0/4")
    return int(found[1]), int(found[2])


@main.command()
@with_pipeline
@or_its_profile
@click.option(
    "--until",
    type=click.Choice(list(STAGES)),
    default=LAST_STAGE,
    metavar="STAGE",
    help="Stop after this stage.",
)
def run(pipeline: Pipeline, until: str) -> None:
    """Run every stage that is missing or stale, then write the report."""
    from pdfscan.workflow.run_report import write_report

    stages = pipeline.plan(until)
    pipeline.require_files(stages)
    for stage in stages:
        _execute(pipeline, stage)
    click.secho(f"report: {write_report(pipeline, only_if_changed=True)}", bold=True)


def _add_command(stage: Stage) -> None:
    @click.option("--force", is_flag=True, help="Write a new version even if the stage is up to date.")
    @click.option("--with-inputs", is_flag=True, help="First bring the stages that it needs up to date.")
    def command(
        pipeline: Pipeline, force: bool, with_inputs: bool, shard: tuple[int, int] | None = None
    ) -> None:
        for earlier in pipeline.with_inputs([stage.name])[:-1] if with_inputs else []:
            _execute(pipeline, earlier)
        if shard is None:
            _execute(pipeline, stage.name, force)
        else:
            _execute_shard(pipeline, stage.name, shard, force)

    option = click.option(
        "--shard", metavar="I/N", callback=_shard, help="Do only the I-th of N shares of the work."
    )
    main.command(stage.name, help=stage.purpose)(
        with_pipeline(or_its_profile(option(command) if stage.sharding else command))
    )


for _stage in STAGES.values():
    _add_command(_stage)


@main.command()
@with_pipeline
@or_its_profile
def status(pipeline: Pipeline) -> None:
    """Show which stages are current, stale, outdated, damaged or missing."""
    from pdfscan.cli import terminal
    from pdfscan.workflow.submit import shard_progress

    statuses = pipeline.overview(pipeline.statuses())
    rows = []
    for stage, found in statuses.items():
        notes = [found.reason] if found.reason else []
        for count, missing in shard_progress(pipeline, stage, statuses).items():
            notes.append(
                f"missing shards of {count}: {', '.join(map(str, missing))}"
                if missing
                else f"all {count} shards wait to be gathered"
            )
        rows.append(
            [stage, found.state, found.artifact.folder.name if found.artifact else "", "; ".join(notes)]
        )
    terminal.table(["stage", "state", "version", ""], rows, numeric=False)
    _warn_if_outdated(pipeline)


@main.command()
@with_pipeline
@or_its_profile
@click.option("--redraw", is_flag=True, help="Draw every figure again, and not only the missing ones.")
def report(pipeline: Pipeline, redraw: bool) -> None:
    """Write one self-contained HTML page from the saved results.

    Figures that are missing are drawn first. Nothing is fitted, and no stage becomes stale.
    """
    from pdfscan.cli import terminal
    from pdfscan.workflow.run_report import draw_all_figures, write_report

    for fault in draw_all_figures(pipeline, redraw):
        terminal.warn(fault)
    click.echo(f"report: {write_report(pipeline)}")
    _warn_if_outdated(pipeline)


@main.command()
@with_pipeline
@or_its_profile
@click.option("--scheduler", type=click.Choice(["slurm", "htcondor"], False), required=True)
@click.option("--dry-run", is_flag=True, help="Only write the scripts.")
def submit(pipeline: Pipeline, scheduler: str, dry_run: bool) -> None:
    """Submit the work that is left as batch jobs."""
    from pdfscan.workflow.submit import submit_jobs

    click.echo(submit_jobs(pipeline, scheduler, dry_run))
