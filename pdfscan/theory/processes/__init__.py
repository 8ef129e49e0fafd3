"""The built-in processes. Each is one module with a subclass of ``Process``, and one entry of ``BUILT_IN``.

The other modules here hold the coefficient functions and matrix elements that these use.
"""

from pdfscan.theory.process import Process
from pdfscan.theory.processes import (
    dis,
    drell_yan,
    gluon_fusion,
    grid,
    inclusive,
    leptons,
    luminosity,
    neutrino_beam,
    prompt_photon,
)

#: A configuration chooses one by a value of its ``process`` setting, or by its key ``grid`` or ``luminosity``.
BUILT_IN: list[type[Process]] = [
    grid.Grid,
    dis.Dis,
    drell_yan.DrellYan,
    prompt_photon.PromptPhoton,
    neutrino_beam.NeutrinoBeam,
    inclusive.Inclusive,
    leptons.Leptons,
    gluon_fusion.GluonFusion,
    luminosity.Luminosity,
]
