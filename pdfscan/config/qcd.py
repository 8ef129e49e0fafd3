"""The section ``theory`` of a configuration: the order, alpha_s, the masses, the heavy-quark scheme and the scales."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pdfscan.sections import Order, Section, refuse


class QcdSettings(Section):
    order: Order = "nnlo"
    """Of the evolution, the coupling and the structure functions."""
    q0: Annotated[float, Field(ge=0.8, le=100)] = 1.295
    """The starting scale. For a fit without fitted charm it must not lie above `mc`."""
    q_min: Annotated[float, Field(ge=0.8)] | None = None
    """The lowest scale, if it is to be below Q0."""
    alpha_s: Annotated[float, Field(ge=0.08, le=0.14)] = 0.118
    mz: Annotated[float, Field(ge=10, le=1000)] = 91.187
    """The Z mass: the scale of `alpha_s`, and the mass in every built-in Z propagator."""
    mc: Annotated[float, Field(ge=1, le=3)] = 1.3
    mb: Annotated[float, Field(gt=3, le=10)] = 4.75
    heavy_quarks: Literal["s-acot-chi", "massless"] = "s-acot-chi"
    target_mass: bool = True
    """Whether deep-inelastic scattering has target-mass corrections."""
    mu_r: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    """A factor on the renormalisation scale of every process and grid."""
    mu_f: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    """A factor on their factorisation scale."""

    @model_validator(mode="after")
    def _lowest(self) -> Self:
        if self.q_min and self.q_min > self.q0:
            raise refuse("q_min", "must not be above q0")
        return self
