"""Write the LHAPDF sets of the ``hessian`` stage.

Users compute a cross section on every error member with one alpha_s and one set of masses. So the error members keep
the best fit's values of these, and each one that is fitted or asked for gets a pair of further members, which LHAPDF
knows as ``+as``, ``+mc`` and ``+mb``. The pairs' errors add in quadrature to the PDF error, with all correlations,
because the PDFs are refitted along them.
"""

from dataclasses import replace
from pathlib import Path

from pdfscan.analysis.results.sets import QcdMember
from pdfscan.analysis.surface import Surface
from pdfscan.config import Config
from pdfscan.config.build.qcd_members import Variation, refits
from pdfscan.config.build.written_sets import hessian_set
from pdfscan.likelihood.tolerance import Tolerance
from pdfscan.pdfsets.lhapdf_write import write_set
from pdfscan.pdfsets.pdfset import PdfSet


def _ends_of_qcd_directions(surface: Surface, tolerance: Tolerance) -> dict[str, list[Variation]]:
    """The lower and the upper end along each free one of alpha_s, mc and mb, which are the last directions."""
    found, free = surface.eigenvectors(tolerance), surface.form.parameters
    first = len(free.names) - len(free.qcd)
    return {
        free.names[place]: [
            Variation(surface.model, found.members[1 + end], float(found.change.total[end]))
            for end in (2 * direction + 1, 2 * direction)
        ]
        for direction, place in enumerate(free.qcd, first)
    }


def _described_at(config: Config, parameter: str, value: float) -> Config:
    """``config`` for the description of a set in which ``parameter`` is held at ``value``."""
    form = config.parametrisation.model_copy(
        update={"fixed": config.parametrisation.fixed | {parameter: value}}
    )
    return config.model_copy(update={"parametrisation": form})


def _held_alpha_s(config: Config, surface: Surface) -> float:
    """The alpha_s of a fit in which it is not free."""
    known = "alpha_s" in config.qcd_ranges
    return Variation(surface.model, surface.best, 0.0).value("alpha_s") if known else config.theory.alpha_s


def write_hessian_sets(
    config: Config, surface: Surface, tolerance: Tolerance, name: str, folder: Path
) -> tuple[PdfSet, list[QcdMember], list[dict[str, float]]]:
    """Returns the set ``name`` without its further members, and a list of those and of the series in alpha_s.

    Last come the parameters of each member of ``name``: the free ones, and alpha_s if any member has its own.
    """
    settings, qcd = config.hessian, surface.form.parameters.qcd
    pairs, fitted = _ends_of_qcd_directions(surface, tolerance), refits(config, surface, settings.refitted)
    if settings.alpha_s:
        others = {key: pair for key, pair in pairs.items() if key != "alpha_s"}
        pairs = {"alpha_s": [fitted[value] for value in settings.alpha_s]} | others
    members = surface.eigenvectors(tolerance).members
    members = members[: len(members) - 2 * len(qcd)].clone()
    members[:, qcd] = surface.best[qcd]

    def single(one: Variation, title: str, parameter: str) -> PdfSet:
        words = f"The fit '{config.name}' at {parameter} = {one.value(parameter):.6g}"
        return hessian_set(
            _described_at(config, parameter, one.value(parameter)),
            one.model,
            one.parameters[None],
            tolerance,
            title,
            words,
        )

    whole = hessian_set(
        config, surface.model, members, tolerance, name, f"Hessian set of the fit '{config.name}'"
    )
    further = {
        key.replace("alpha_s", "as"): [single(one, name, key) for one in pair] for key, pair in pairs.items()
    }
    write_set(folder, whole, further)
    ends = enumerate(((key, one) for key, pair in pairs.items() for one in pair), len(whole))
    written = [(name, number, key, one) for number, (key, one) in ends]
    for value in dict.fromkeys(settings.alpha_s_series):
        # As in CT18NNLO_as_0116 for 0.116.
        title = f"{name}_as_{f'{value:.8f}'.rstrip('0').ljust(5, '0').replace('.', '')}"
        write_set(folder, replace(single(fitted[value], title, "alpha_s"), error_type="symmhessian"))
        written.append((title, 0, "alpha_s", fitted[value]))
    free = surface.form.parameters
    held = (
        {"alpha_s": _held_alpha_s(config, surface)}
        if settings.alpha_s and "alpha_s" not in free.names
        else {}
    )
    parameters = [free.named(row) | held for row in members]
    parameters += [{key: one.value(key) for key in parameters[0]} for pair in pairs.values() for one in pair]
    described = [
        QcdMember(set=title, member=number, parameter=key, value=one.value(key), delta_chi2=one.delta_chi2)
        for title, number, key, one in written
    ]
    return whole, described, parameters
