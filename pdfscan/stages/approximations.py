"""The approximations behind a configuration's results, in words."""

from pdfscan.stages.config import Config, terms
from pdfscan.stages.grid_tables import grid_notes

_PROCESSES = {
    "drell_yan": "Built-in Drell-Yan: NLO, photon exchange only, mu = M",
    "prompt_photon": "Prompt photons: LO without fragmentation; any K-factors are a calibration, not NLO",
    "hh": "pp -> hh: LO with full top-quark loops",
    "tth": "pp -> ttH: LO, with the scale averaged at each invariant mass",
    "neutrino_beam": "Flux-integrated neutrino cross sections: PDFs and alpha_s are frozen below the lowest scale",
} | dict.fromkeys(("z", "w+", "w-"), "Built-in W and Z production: LO, unit CKM matrix")
_DEFINITIONS = {
    "t0": "multiplicative errors by the t0 method",
    "experimental": "all errors as published",
    "xfitter": "xFitter's definition, with its logarithmic term",
}


def pseudodata_sets(config: Config) -> list[str]:
    return [name for name, dataset in config.datasets.items() if dataset.pseudodata or config.pseudodata]


def _dis(order: str, heavy_quarks: str) -> str:
    scheme = "massless heavy quarks" if heavy_quarks == "massless" else "S-ACOT-chi, with exact masses"
    if heavy_quarks != "massless" and order == "NNLO":
        scheme += " except in the alpha_s^2 terms of charged currents"
    return f"DIS: {order}, {scheme}; no target-mass or nuclear corrections"


def approximations(config: Config, observables: bool = False) -> list[str]:
    """Those of the fit and, if asked, of the observables."""
    theory, form = config.theory, config.parametrisation
    notes = [
        f"Evolution: {theory.order.upper()} from Q0 = {theory.q0:.5g} GeV, "
        f"alpha_s(MZ) = {theory.alpha_s:g}, pole masses "
        f"{theory.mc:g} and {theory.mb:g} GeV, at most five flavours, no QED",
        f"Parametrisation: {form.form}, {'' if form.positivity else 'not '}kept positive at Q0, with Gaussian priors "
        f"of width {form.priors.width:g}",
        f"chi2: {_DEFINITIONS[config.likelihood.definition]}; no theory uncertainties beyond those in the data",
    ]
    used = {name: terms.operands(dataset.theory) for name, dataset in config.datasets.items()}
    if observables:
        used |= {f"observable {name}": terms.operands(one) for name, one in config.observables.items()}
    kinds: dict[str, dict[str, None]] = {}
    for name, own in used.items():
        for term in own:
            if isinstance(term, terms.Grid):
                texts = grid_notes(term, theory.order)
            elif isinstance(term, terms.Dis):
                texts = [_dis((term.order or theory.order).upper(), theory.heavy_quarks)]
            else:
                texts = [_PROCESSES[term.process]]
            for kind in texts:
                kinds.setdefault(kind, {})[name] = None
            if term.k_factors:
                kinds.setdefault("K-factors that do not depend on the PDFs", {})[name] = None
    notes += [
        f"{kind} ({', '.join(names) if len(names) <= 3 else f'{len(names)} entries'})"
        for kind, names in kinds.items()
    ]
    if pseudo := pseudodata_sets(config):
        notes.append(f"PSEUDO-DATA, not measurements: {', '.join(pseudo)}")
    if config.compute_truth.external:
        notes.append("The truth comes from an outside program, with its own approximations")
    return notes
