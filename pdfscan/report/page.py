"""HTML pages that hold their figures within them, so that each can be sent as one file."""

import base64
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pdfscan import __version__
from pdfscan.analysis.results.impact import Impact
from pdfscan.analysis.results.notes import cautions, pseudodata_notes
from pdfscan.artifacts import Artifact
from pdfscan.report import labels
from pdfscan.report.set_names import short_names
from pdfscan.results import Result
from pdfscan.storage import slug


@dataclass(frozen=True)
class Section:
    """One stage on a run's page: its ``state`` and the ``reason`` for it, and its results if they are to be shown."""

    state: str
    reason: str
    stored: Artifact | None = None
    summary: Result | None = None
    pictures: Sequence[Path] = ()


def _number(value: float | None, form: str) -> str:
    return "-" if value is None or math.isnan(value) else format(value, form)


def _short_names(names: Iterable[str]) -> dict[str, Markup]:
    """Pointing at a short name shows the full one."""
    return {
        name: Markup('<span title="{}">{}</span>').format(name, labels.html(label))
        for name, label in short_names(names).items()
    }


def _of_set(pictures: Mapping[str, Path], name: str) -> list[Path]:
    own = re.compile(rf"data_{re.escape(slug(name))}(_part_\d+)?|nuisance_of_{re.escape(slug(name))}")
    return [path for key, path in pictures.items() if own.fullmatch(key)]


def _place(picture: Path) -> str:
    """Where a figure's files are, as seen from its page: in a version of a stage, or beside the page."""
    in_version = (picture.parent / "manifest.json").is_file()
    return "/".join(picture.with_suffix("").parts[-3 if in_version else -1 :])


def render(template: str, title: str, notes: Sequence[str], **values: object) -> str:
    """A page from a template of this package. ``notes`` are the approximations, which end every page.

    Templates escape all text, so users' names and labels can never become markup.
    """
    environment = Environment(
        loader=PackageLoader("pdfscan.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {
        "embedded": lambda image: "data:image/png;base64," + base64.b64encode(image).decode(),
        "slug": slug,
        "number": _number,
        "short_names": _short_names,
        "of_set": _of_set,
        "place": _place,
        "cautions": lambda notes: [note for note in cautions(notes) if not pseudodata_notes([note])],
        "observable": lambda label: labels.html(labels.observable(label)),
        "tolerance": lambda words: labels.html(labels.tolerance(words)),
        "interval": lambda found: labels.html(labels.interval(found)),
        "with_ends": lambda ends: "-" if None in ends else labels.html(labels.with_ends(*ends)),
    }
    return environment.get_template(template).render(
        version=__version__, title=title, notes=notes, pseudodata=pseudodata_notes(notes), **values
    )


def run_page(name: str, sections: Mapping[str, Section], faults: Sequence[str]) -> str:
    """The page of a run, from the ``sections`` of all its stages by name. ``faults`` tell of missing figures."""
    results = {stage: one.summary for stage, one in sections.items() if one.summary}
    notes = [note for summary in results.values() for note in summary.get("approximations", [])]
    return render(
        "run.html.jinja",
        name,
        list(dict.fromkeys(notes)),
        sections=sections,
        results=results,
        faults=faults,
        figures={stage: {path.stem: path for path in one.pictures} for stage, one in sections.items()},
    )


def impact_page(impact: Impact, pictures: Mapping[str, Path]) -> str:
    title = f"{impact.new} against {impact.base}"
    return render("impact.html.jinja", title, impact.approximations, result=impact, pictures=pictures)
