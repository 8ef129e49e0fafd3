"""The command ``compare``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pdfscan.cli.base import main, with_pipeline

if TYPE_CHECKING:
    from pdfscan.workflow.pipeline import Pipeline

_FILE = click.Path(dir_okay=False, path_type=Path)


@main.command()
@with_pipeline
@click.argument("what", required=False)
@click.option("--x", type=float, help="The x of the partons in the expression.")
@click.option("--q", type=float, help="Their scale in GeV.")
@click.option(
    "--plot", type=_FILE, help="Write the figure as FILE.png and FILE.pdf, and the table as FILE.csv."
)
@click.option("--json", "output", type=_FILE, help="Write the full result here.")
def compare(
    pipeline: Pipeline,
    what: str | None,
    x: float | None,
    q: float | None,
    plot: Path | None,
    output: Path | None,
) -> None:
    """Put Hessian, scan, replicas and posterior side by side. The run is not changed.

    WHAT is as for 'scan'. Without it, the observables of lm-scan are compared.
    """
    from pdfscan.api.fit import Fit
    from pdfscan.api.origins import InRun
    from pdfscan.cli import terminal
    from pdfscan.storage import save_json
    from pdfscan.textfiles import parse_settings

    asked = parse_settings(what, "WHAT") if what and what.lstrip().startswith("{") else what
    result = Fit(InRun(pipeline)).compare(asked, x=x, q=q)
    terminal.show(result)
    if output:
        save_json(output, result)
    if plot:
        from pdfscan.report.style import save

        plot.parent.mkdir(parents=True, exist_ok=True)
        save(result.figure(), plot.with_suffix("") if plot.suffix in (".png", ".pdf", ".csv") else plot)
