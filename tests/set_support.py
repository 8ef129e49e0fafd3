"""Predictions from a PDF set's own grid and coupling, so that no evolution enters a comparison."""

from dataclasses import replace

from pdfscan.config import load_config
from pdfscan.config.build.scale_errors import seven_copies, table_rows
from pdfscan.config.build.theory_tables import TableBuilder, build_evolution
from pdfscan.dual import Dual
from pdfscan.pdfsets.evolved import Mixture, SetBasis
from pdfscan.tensors import array, eye
from pdfscan.theory.predictor import exact_predictor


def _config(definition, theory):
    return load_config(
        "default", {"datasets": None, "observables": None, "observables.it": definition, "theory": theory}
    )


def on_members(definition, pdf_set, **theory):
    """The values (member, bin) of an observable. ``theory`` are settings of that section."""
    config = _config(definition, theory)
    basis = SetBasis(pdf_set, build_evolution(config).qcd, [pdf_set.name, len(pdf_set)])
    built = TableBuilder(config, basis).build(config.observables["it"])
    return array(exact_predictor([built], None).predictions(Mixture(Dual(eye(len(pdf_set))))).value)


def at_seven_points(definition, pdf_set, **masses):
    """The values (7, bin) of an observable for the central member, with the thresholds at any other ``masses``."""
    config = _config(definition, {})
    basis = SetBasis(pdf_set, replace(build_evolution(config).qcd, **masses), [pdf_set.name, len(pdf_set)])
    pdf = seven_copies(basis, Mixture(Dual(eye(len(pdf_set)))), None)
    built = TableBuilder(config, pdf).build(config.observables["it"])
    return built.values(table_rows(built))
