"""The commands beside the pipeline, from ``scan`` and ``predict`` to ``schema``."""

from __future__ import annotations

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pdfscan.cli.base import complete_config, main, or_its_profile, with_pipeline
from pdfscan.errors import InputError

if TYPE_CHECKING:
    from pdfscan.workflow.pipeline import Pipeline

_JSON = click.option(
    "--json", "output", type=click.Path(dir_okay=False, path_type=Path), help="Write the full result here."
)


@main.command()
@with_pipeline
@or_its_profile
@click.argument("what")
@click.option("--x", type=float, help="The x of the partons in the expression.")
@click.option("--q", type=float, help="Their scale in GeV.")
@click.option("--confidence", type=float, metavar="CL", help="In per cent. The tolerance is scaled to it.")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the scan as FILE.png, .pdf and .csv.",
)
@_JSON
def scan(
    pipeline: Pipeline,
    what: str,
    x: float | None,
    q: float | None,
    confidence: float | None,
    plot: Path | None,
    output: Path | None,
) -> None:
    """Scan one quantity without editing YAML. The run is not changed.

    WHAT is an expression in PDFs, such as 'd/u', the name of an observable, or a definition in
    YAML, such as '{process: hh, sqrt_s: 13000}'.
    """
    from pdfscan.api.fit import Fit
    from pdfscan.api.origins import InRun
    from pdfscan.cli import terminal
    from pdfscan.storage import save_json
    from pdfscan.textfiles import parse_settings

    fit = Fit(InRun(pipeline))
    result = fit.scan(
        parse_settings(what, "WHAT") if what.lstrip().startswith("{") else what,
        x=x,
        q=q,
        confidence=confidence,
    )
    terminal.intervals({what: result}, result.tolerance)
    terminal.scan_remarks(result.approximations, result.lower_minimum)
    for warning in result.warnings:
        terminal.warn(warning)
    if output:
        save_json(output, result)
    if plot:
        fit.plot(result, plot)


@main.command()
@with_pipeline
@click.option("--pdf", required=True, metavar="SET[/MEMBER]", help="A name, a folder or a .tar.gz.")
@click.option(
    "--evolve", is_flag=True, help="Read the set only at Q0, and evolve it with the configuration's theory."
)
@click.option("--scales", is_flag=True, help="Add the bands of the seven-point scale variation.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write tables and figures of data against theory here.",
)
@_JSON
def predict(
    pipeline: Pipeline, pdf: str, evolve: bool, scales: bool, out: Path | None, output: Path | None
) -> None:
    """Compute predictions, chi2 and observables for any PDF set, with its errors."""
    from pdfscan.api.calls import predict_with
    from pdfscan.cli import terminal
    from pdfscan.storage import save_json

    result = predict_with(
        pipeline.config, shlex.join(pipeline.arguments), pdf, pipeline.machine, evolve, scales
    )
    if output:
        save_json(output, result)
    terminal.show(result)
    if out:
        result.write(out)


@main.command()
@with_pipeline
@click.option("--pdf", metavar="SET", help="A name, a folder or a .tar.gz.  [default: parametrisation.set]")
@_JSON
def profile(pipeline: Pipeline, pdf: str | None, output: Path | None) -> None:
    """Update a published PDF set with the data, and show it before and after."""
    from pdfscan.cli import terminal
    from pdfscan.storage import save_json
    from pdfscan.workflow import profile

    result, folder = profile.profile(profile.profiling(pipeline, pdf))
    if output:
        save_json(output, result)
    terminal.show(result)
    click.echo(f"set: {result.set}\nprofile: {folder / 'profile.html'}")


@main.command()
@click.argument("base", shell_complete=complete_config)
@click.argument("new", shell_complete=complete_config)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="[default: impact/ in the new run's folder]",
)
@click.option(
    "--label", "labels", multiple=True, metavar="TEXT", help="The name of BASE, and given again, of NEW."
)
def impact(base: str, new: str, out: Path | None, labels: tuple[str, ...]) -> None:
    """Compare two finished runs, each given as its folder or its configuration."""
    from pdfscan.cli import terminal
    from pdfscan.workflow.impact import compare

    result, folder = compare(base, new, out, labels)
    terminal.show(result)
    click.echo(f"impact: {folder / 'impact.html'}")


@main.command()
@with_pipeline
@click.option("--pdf", "sets", multiple=True, metavar="NAME", help="Also fetch this LHAPDF set.")
def download(pipeline: Pipeline, sets: tuple[str, ...]) -> None:
    """Fetch the public grids, tables and PDF sets that a configuration needs."""
    from pdfscan.data.files import download_folder
    from pdfscan.workflow.download import download_missing

    count = download_missing(pipeline, sets)
    click.echo(f"fetched {count} files into {download_folder()}" if count else "all files are present")


@main.command()
@click.argument("name", shell_complete=complete_config)
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path), required=False)
def init(name: str, file: Path | None) -> None:
    """Write a commented copy of a bundled configuration, by default as NAME.yaml."""
    from pdfscan.config import bundled_text

    text, file = bundled_text(name), file or Path(f"{name}.yaml")
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(text)
    except FileExistsError:
        raise InputError(f"{file} exists already, and is left as it is") from None
    click.echo(f"wrote {file}")


@main.command()
def schema() -> None:
    """Print the JSON schema of a configuration, for editors."""
    from pdfscan.config.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=1))
