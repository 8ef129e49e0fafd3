"""The command ``plot``."""

from pathlib import Path
from typing import Any

import click

from pdfscan.cli.base import main

_RANGE: dict[str, Any] = {"type": (float, float), "metavar": "LOW HIGH"}


@main.command()
@click.argument("sets", metavar="SET_OR_RUN...", nargs=-1, required=True)
@click.option(
    "--flavour", "flavours", multiple=True, metavar="WHAT", help="A panel, such as g or 'dbar / ubar'."
)
@click.option(
    "--luminosity",
    "luminosities",
    multiple=True,
    metavar="WHAT",
    help="gg, qg, qqbar, qq, or an expression in them.",
)
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(["absolute", "ratio", "error"]),
    help="Only this kind of figure.  [default: all]",
)
@click.option(
    "--label", "labels", multiple=True, metavar="TEXT", help="The name of each set, in their order."
)
@click.option("--reference", metavar="SET", help="The set or label that ratios are to.  [default: the first]")
@click.option("--q", type=float, default=100.0, show_default=True, help="The scale of the PDFs in GeV.")
@click.option(
    "--sqrt-s", type=float, default=13600.0, show_default=True, help="The luminosities' energy in GeV."
)
@click.option("--x-range", **_RANGE)
@click.option("--mass-range", **_RANGE, help="In GeV.")
@click.option("--y-range", **_RANGE, help="For one --kind.")
@click.option(
    "--confidence",
    type=click.FloatRange(10, 100, max_open=True),
    default=68.0,
    show_default=True,
    metavar="CL",
    help="In per cent. The errors of each set are rescaled to it.",
)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="plots", show_default=True)
def plot(sets: tuple[str, ...], out: Path, **options: Any) -> None:
    """Draw the PDFs and luminosities of any sets and runs against each other.

    Each SET_OR_RUN is the name, folder or .tar.gz of an LHAPDF set, or the folder or configuration of a run.
    SET/MEMBER is one member, without a band. Every figure is written as PNG and PDF, with its numbers as CSV.
    --flavour, --luminosity, --kind and --label may be given several times.
    """
    from pdfscan.cli import terminal
    from pdfscan.workflow.plot import Request, plot

    files, warnings = plot(sets, Request(**options), out)
    for warning in warnings:
        terminal.warn(warning)
    for file in files:
        click.echo(f"plot: {file}, .pdf and .csv")
