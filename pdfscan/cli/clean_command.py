"""The ``clean`` command, which frees disk space."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import click

from pdfscan.cli.base import main, with_pipeline

if TYPE_CHECKING:
    from pdfscan.workflow.clean import Item
    from pdfscan.workflow.pipeline import Pipeline

_DAYS = 30


def _megabytes(items: list[Item]) -> str:
    return f"{sum(item.size for item in items) / 1e6:,.1f} MB"


@main.command()
@with_pipeline
@click.option("--yes", is_flag=True, help="Remove what is listed.")
@click.option(
    "--days",
    type=click.IntRange(min=0),
    default=_DAYS,
    show_default=True,
    metavar="N",
    help="Include cache entries that no known run uses, once they have been idle for so long.",
)
def clean(pipeline: Pipeline, yes: bool, days: int) -> None:
    """List old versions, abandoned shards and unused cache entries; with --yes, remove them.

    Nothing goes that is current, that another run uses, or that was downloaded.
    """
    from pdfscan.cli import terminal
    from pdfscan.workflow.clean import CACHE_ENTRIES, remove_unneeded, survey

    found = remove_unneeded(pipeline, days) if yes else survey(pipeline, days)
    # The cache has hundreds of entries with meaningless names, so each of its folders gets one line.
    lines = defaultdict(list)
    for item in found.unneeded:
        lines[item.kind, item.path.parent if item.kind == CACHE_ENTRIES else item.path].append(item)
    rows = [
        [f"{kind} ({len(items)})" if kind == CACHE_ENTRIES else kind, _megabytes(items), str(place)]
        for (kind, place), items in lines.items()
    ]
    if rows:
        terminal.table(["what", "size", "where"], rows, numeric=False)
    for path, reason in found.spared.items():
        click.echo(f"{path} stays: {reason}")
    if not rows:
        click.echo("nothing to remove")
    elif yes:
        click.echo(f"removed {_megabytes(found.unneeded)}")
    else:
        again = pipeline.command("clean") + f" --days {days}" * (days != _DAYS)
        click.echo(f"nothing was removed; '{again} --yes' frees {_megabytes(found.unneeded)}")
