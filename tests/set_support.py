"""Predictions from a PDF set's own grid and coupling, so that no evolution enters a comparison."""

from support import config_of

from pdfscan.config.build.theory_tables import TableBuilder, build_evolution
from pdfscan.dual import Dual
from pdfscan.pdfsets.evolved import Mixture, SetBasis
from pdfscan.tensors import array, eye
from pdfscan.theory.predictor import exact_predictor


def on_members(definition, pdf_set, **theory):
    """The values (member, bin) of an observable. ``theory`` are settings of that section."""
    config = config_of({"observables": {"it": definition}, "theory": theory})
    basis = SetBasis(pdf_set, build_evolution(config).qcd, [pdf_set.name, len(pdf_set)])
    built = TableBuilder(config, basis).build(config.observables["it"])
    return array(exact_predictor([built], None).predictions(Mixture(Dual(eye(len(pdf_set))))).value)
