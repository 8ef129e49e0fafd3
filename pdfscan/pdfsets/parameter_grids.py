"""Write points in parameter space as the members of an LHAPDF set, for a program that reads PDFs that way."""

from dataclasses import replace
from pathlib import Path

from torch import Tensor

from pdfscan.parametrisations.protocol import Parametrisation
from pdfscan.pdfsets import lhapdf_write
from pdfscan.pdfsets.evolved import Knots, SetBasis, tabulate
from pdfscan.progress import progress
from pdfscan.qcd import xgrid
from pdfscan.qcd.evolution import Evolution

#: Members are evolved and written in batches of this size, since thousands would not fit in memory together.
_MEMBERS_AT_ONCE = 100
#: LHAPDF needs a range in Q to interpolate in, so a grid of the input PDFs reaches up to this multiple of Q0.
_INPUT_REACH = 1.1


def write_grids(
    form: Parametrisation, evolution: Evolution | SetBasis, parameters: Tensor, folder: Path, evolved: bool
) -> None:
    """One member for each row of ``parameters`` (member, par): at all scales if ``evolved``, or else near Q0."""
    qcd = evolution.qcd
    next_edge = next(edge for edge in qcd.edges if edge > qcd.q0)
    near_q0 = [qcd.q0, min(next_edge, _INPUT_REACH * qcd.q0)]
    knots = Knots.covering(xgrid.X_MIN, qcd.edges if evolved else near_q0)
    for start in progress(range(0, len(parameters), _MEMBERS_AT_ONCE), "grids"):
        batch = parameters[start : start + _MEMBERS_AT_ONCE]
        part = tabulate(form, batch, evolution, knots, form.hadron)
        if not start:
            info = part.info | {"SetDesc": "pdfscan parameter points. Their spread is not a PDF uncertainty."}
            described = replace(part, error_type="replicas", confidence=-1, info=info)
            lhapdf_write.write_info(folder, described, len(parameters))
        lhapdf_write.write_members(folder, part, info, start, "replica")
