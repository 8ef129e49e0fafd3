"""W and Z production, in total or with cuts on the leptons, up to NLO in QCD: the settings, and the partons' flavours.

:mod:`boson_spectra` has the calculation.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from pdfscan.errors import InputError
from pdfscan.qcd import flavours
from pdfscan.sections import Edges, NonNegative, Positive, Range, refuse
from pdfscan.theory.blocks import Block, order_blocks
from pdfscan.theory.process import Bins, Hadrons, Layout, Points, Process, Theory
from pdfscan.theory.processes.electroweak import W_MASS, Boson, quark_pairs
from pdfscan.theory.processes.lepton_acceptance import Cuts

if TYPE_CHECKING:
    from pdfscan.pdfsets.pdfset import PdfSet
    from pdfscan.theory.processes.boson_spectra import Spectrum

_CHARGES = {"z": 0, "w+": 1, "w-": -1}
#: A W is followed down to this share of its mass, or of the highest mass asked for if that is lower. Its propagator
#: makes dsigma/dlnM fall like M^2 there, so that even without cuts less than 0.1% of the cross section is left out.
_LIGHTEST_W = 1 / 8
#: What a total cross section has in place of the usual cuts. No lepton reaches this pseudorapidity.
_NO_CUTS = {"pt_min": 0.0, "eta": (-20.0, 20.0)}
#: The masses in GeV that count as a Z in a total, since the photon's cross section is infinite without a lower limit.
_Z_WINDOW = (66.0, 116.0)


class Leptons(Process):
    """W or Z/photon production with cuts on the leptons, up to NLO, in pb for each unit of `variable`.

    Without a `variable` it is the total cross section in pb, which has only the cuts that are given, and for a Z
    the masses from 66 to 116 GeV. The decay is into one flavour of leptons. Momenta and masses are in GeV.
    """

    uses_dis_settings: ClassVar[bool] = False

    process: Literal["z", "w+", "w-"]
    sqrt_s: Positive
    beams: Literal["pp", "ppbar"] = "pp"
    """With ppbar, positive rapidities lie along the proton."""
    variable: Literal["mass", "rapidity", "eta"] | None = None
    """The pair's mass or rapidity or, for a W, the charged lepton's pseudorapidity. Rapidities have their sign."""
    edges: Edges | None = None
    centres: Annotated[list[float], Field(min_length=1, max_length=1000)] | None = None
    """In place of `edges`, for bins in eta whose limits are not known: the values at which to evaluate."""
    pt_min: NonNegative = 20.0
    """For every charged lepton, as are `pt_max` and `eta`."""
    pt_max: Positive | None = None
    eta: Range = (-2.5, 2.5)
    leading_pt_min: NonNegative = 0.0
    """For a Z: the cut on the harder lepton."""
    missing_et_min: NonNegative = 0.0
    """For a W: the cut on the neutrino's transverse momentum."""
    transverse_mass: Range | None = None
    """For a W."""
    mass: Range = (0.0, 1e5)
    """The pair's mass. Where neither this nor `edges` gives a Z a lower limit, that is twice the cut on pT."""
    ckm: bool = True
    """Whether quarks mix. Otherwise the CKM matrix is the unit matrix."""
    scale: Positive = 1.0
    """Multiplies the renormalisation and the factorisation scale."""
    order: Literal["lo", "nlo"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _total(cls, data: Any) -> Any:
        if not isinstance(data, dict) or data.get("variable") is not None:
            return data
        return _NO_CUTS | ({"mass": _Z_WINDOW} if str(data.get("process")).lower() == "z" else {}) | data

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.variable is None and (self.edges or self.centres):
            raise refuse("variable", "is needed for bins: mass, rapidity or eta")
        if self.variable and (self.edges is None) == (self.centres is None):
            raise refuse("edges", "give either 'edges' or 'centres'")
        if self.process == "z" and self.variable == "eta":
            raise refuse("variable", "a z has two leptons, so it is binned in mass or rapidity")
        if self.centres and self.variable != "eta":
            raise refuse("centres", f"is for bins in eta; give the 'edges' in {self.variable}")
        if outside := [eta for eta in self.centres or [] if not self.eta[0] <= eta <= self.eta[1]]:
            raise refuse("centres", f"{outside[0]:g} lies outside the cut 'eta', {list(self.eta)}")
        for key in ("missing_et_min", "transverse_mass") if self.process == "z" else ("leading_pt_min",):
            if getattr(self, key):
                raise refuse(key, f"is not a cut for a {self.process}")
        if self.pt_max is not None and self.pt_max <= max(self.pt_min, self.leading_pt_min):
            raise refuse("pt_max", "must lie above the lower cuts on pT")
        for key in ("mass", "transverse_mass"):
            if (limits := getattr(self, key)) and limits[1] <= 0:
                raise refuse(key, "must reach above 0")
        if self.process == "z" and self._lightest() <= 0:
            raise refuse(
                "mass", "needs a lower limit, since the photon's cross section is infinite without one"
            )
        usual = self._lightest() if self.process == "z" else min(W_MASS, self.mass[1])
        if self.sqrt_s <= (mass := self._stated_lightest() or usual):
            raise refuse("sqrt_s", f"must lie above the mass of the lepton pair, {mass:g}; both are in GeV")
        return self

    def _stated_lightest(self) -> float:
        """The lower limit on the mass that the settings give, or 0. No pair is lighter than its transverse mass."""
        first_edge = self.edges[0] if self.edges and self.variable == "mass" else 0.0
        return max(0.0, self.mass[0], first_edge, self.transverse_mass[0] if self.transverse_mass else 0.0)

    def _lightest(self) -> float:
        """The lowest mass of the pair that is computed.

        At LO the cuts on pT allow no mass below 2 pT. At NLO a photon of any mass passes them by recoiling against
        a parton, and the integral over its mass diverges, so a Z without a stated limit keeps that of LO.
        """
        if self.process == "z":
            return self._stated_lightest() or self._cuts().threshold
        tops = [edge for edge in self.edges or [] if self.variable == "mass" and edge > 0]
        return max(self._stated_lightest(), _LIGHTEST_W * min(W_MASS, self.mass[1], *tops[:1]))

    def _plain_total(self) -> Self:
        """The boson's total cross section with the default settings, at an energy that allows it."""
        return self.model_validate({"process": self.process, "sqrt_s": 2 * _Z_WINDOW[1]})

    def approximations(self, theory: Theory) -> list[str]:
        scale = "" if self.scale == 1 else f"{self.scale:g} times "
        lines = [
            f"Built-in W and Z production: {str(self.order).upper()} in QCD without resummation, "
            f"mu = {scale}the boson's mass (off the peak, the bin's mean mass), "
            f"electroweak LO from G_F, MW = {W_MASS:g} GeV and theory.mz"
        ]
        if self.variable is None:
            uncut = self._cuts() == self._plain_total()._cuts()
            top = f"to {self.mass[1]:g} GeV" if self.mass[1] < self.sqrt_s else "GeV up"
            lines.append(
                f"Total {self.process[0].upper()} cross section into one lepton flavour, for masses from "
                f"{self._lightest():.3g} {top}, {'without' if uncut else 'with the given'} cuts on the leptons"
            )
        if self.process != "z" and not self.ckm:
            lines.append("W production with a unit CKM matrix")
        if self.centres:
            lines.append("W production at the centres of the bins in eta, not averaged over them")
        if self.process == "z" and self.order == "nlo" and not self._stated_lightest():
            lines.append(
                f"Z production without a cut on the mass: pairs below {self._lightest():g} GeV are left out"
            )
        return lines

    def default_label(self, name: str) -> str:
        if vars(self) == vars(self._plain_total()) | {"sqrt_s": self.sqrt_s}:
            return f"sigma({self.process.upper()}) B [pb] at sqrt(s) = {self.sqrt_s / 1000:g} TeV"
        return name if self.variable else f"{name} [pb]"

    def own_bins(self) -> Bins:
        if self.variable is None:
            return Bins.total()
        if self.edges:
            return Bins.between(self.edges, self.variable)
        centres = np.array(self.centres)
        return Bins(np.full_like(centres, np.nan), self.variable, centres)

    def default_scale_group(self) -> str:
        return "drell_yan"

    def _lowest_x(self) -> float:
        """For a total. Below half a W's mass, at the largest rapidities, a set may be continued to lower x."""
        tail = min(W_MASS, self.mass[1]) / 2 if self.process != "z" else 0.0
        return 0.0 if self.variable else (max(self._lightest(), tail) / self.sqrt_s) ** 2

    def layout(self, points: Points) -> Layout:
        """Refuse bins that the default cut on eta would empty or halve, although the user never asked for a cut.

        This is not checked with the settings, so that a stored run with such bins can still be opened.
        """
        bounded = self.variable == "eta" or (self.variable, self.process) == ("rapidity", "z")
        outside = [edge for edge in self.edges or [] if not self.eta[0] <= edge <= self.eta[1]]
        if bounded and outside and "eta" not in self.model_fields_set:
            raise InputError(
                f"edges: {outside[0]:g} lies outside the default cut on the leptons, {list(self.eta)}; "
                "give the cut as 'eta', or 'eta: [-20, 20]' for none"
            )
        return super().layout(points)

    def colliding(self, fitted: str, target: "PdfSet | None") -> Hadrons:
        if fitted != "proton":
            raise InputError(
                f"{self.process} is for the beams {self.beams}, but the fitted hadron is a {fitted}"
            )
        return super().colliding(fitted, target)

    def blocks(self, points: Points, theory: Theory) -> Iterator[Block]:
        from pdfscan.theory.processes.boson_spectra import bin_weights

        channels, spectrum = self._channels(), self._spectrum(theory)
        if self.variable is None:
            # A total is the only bin of a spectrum in mass, times that bin's width.
            channels = channels * (spectrum.mass[1] - spectrum.mass[0])
        for one in bin_weights(spectrum, self.order != "lo"):
            born = np.zeros((len(channels), *one.born.shape))
            born[0] = one.born
            total = (
                born if one.correction is None else born + theory.alpha_s(one.scale) / np.pi * one.correction
            )
            total, born, pairs = (own.reshape(-1, *own.shape[-2:]) for own in (total, born, channels))
            yield from order_blocks(one.row, one.scale, total, born if theory.variation else None, pairs)

    def _cuts(self) -> Cuts:
        return Cuts(
            neutrino=self.process != "z",
            pt=(self.pt_min, self.pt_max or np.inf),
            eta=self.eta,
            leading_pt=self.leading_pt_min,
            missing_et=self.missing_et_min,
            transverse_mass=self.transverse_mass or (0.0, np.inf),
        )

    def _spectrum(self, theory: Theory) -> "Spectrum":
        from pdfscan.theory.processes.boson_spectra import Spectrum

        cuts, masses = self._cuts(), (self._lightest(), self.mass[1])
        bins = pairwise(self.edges) if self.edges else ((eta, eta) for eta in self.centres or [])
        boson, variable = Boson(cuts.neutrino, theory.mz), self.variable or "mass"
        return Spectrum(boson, self.sqrt_s, cuts, masses, variable, tuple(bins) or (masses,), self.scale)

    def _channels(self) -> np.ndarray:
        """The pairs of partons (channel, parity, kind, flavour, flavour) that the weights of a bin multiply.

        The weights are for a quark from beam 1 or an antiquark from beam 2. They also serve with quarks and
        antiquarks exchanged, with the opposite sign of the odd part. The V - A coupling sends a negative lepton
        along the quark and a positive one against it. The odd part of a Z cancels between its two leptons.
        """
        charge, gluon = _CHARGES[self.process], flavours.vector(g=1)
        pairs = quark_pairs(charge, self.ckm)
        direct, exchanged = (
            np.array([both, gluon[:, None] * both.sum(1, keepdims=True), both.sum(2, keepdims=True) * gluon])
            for both in (pairs, pairs.transpose(0, 2, 1))
        )
        parities = [direct + exchanged, -charge * (direct - exchanged)] if charge else [direct + exchanged]
        channels = np.stack(parities, 1)
        # An antiproton's partons are the proton's with the flavour axis reversed.
        return channels[..., ::-1] if self.beams == "ppbar" else channels
