"""Complete and check the settings of alpha_s, mc and mb as theory parameters."""

from pdfscan.config.fit import TheoryParameter
from pdfscan.config.qcd import QcdSettings
from pdfscan.sections import QCD_PARAMETERS, refuse

#: By default the tables reach this far to either side of the value under `theory`.
_HALF_WIDTHS = {"alpha_s": 0.008, "mc": 0.3, "mb": 0.6}
#: No range may leave these limits, which are those of the section `theory`.
_LIMITS = {"alpha_s": (0.08, 0.14), "mc": (1.0, 3.0), "mb": (3.0, 10.0)}
#: Without a fit to tell, training points are spread by this share of the range.
_STEP_SHARE = 0.25


def completed(name: str, given: TheoryParameter, theory: QcdSettings) -> TheoryParameter:
    """``given`` with the defaults that follow from ``theory``, if ``name`` is one of ``QCD_PARAMETERS``."""
    if name not in QCD_PARAMETERS:
        if given.range:
            raise refuse(f"{name}.range", "is for alpha_s, mc and mb; use parametrisation.limits")
        return given
    if given.datasets:
        raise refuse(
            f"{name}.datasets", f"{name} acts on all data by itself; name your own parameter otherwise"
        )
    central, half, (lowest, highest) = getattr(theory, name), _HALF_WIDTHS[name], _LIMITS[name]
    # The form is given with three active flavours, so the threshold cannot sink below the starting scale.
    floor = theory.q0 if name == "mc" and theory.q0 <= theory.mc else lowest
    low, high = given.range or (
        round(max(central - half, floor, lowest), 9),
        round(min(central + half, highest), 9),
    )
    if low < lowest or high > highest:
        raise refuse(f"{name}.range", f"must lie between {lowest:g} and {highest:g}")
    if name != "alpha_s" and low < theory.q0 < high:
        raise refuse(f"{name}.range", f"the threshold must not pass Q0; set theory.q0 to {low:g} or less")
    if name == "mc" and central == (theory.q_min or theory.q0) < high:
        raise refuse(
            name,
            f"theory.mc must lie above the lowest scale of {central:g} GeV; lower theory.q0, or raise it",
        )
    start = given.start if "start" in given.model_fields_set else central
    for key, value in ((f"theory.{name}", central), ("start", start), ("fixed", given.fixed)):
        if value is not None and not low <= value <= high:
            raise refuse(f"{name}.range", f"{low:g} to {high:g} does not hold {key} = {value:g}")
    step = given.step if "step" in given.model_fields_set else _STEP_SHARE * (high - low)
    return given.model_copy(update={"start": start, "range": (low, high), "step": step})
