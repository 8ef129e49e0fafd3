"""A flexible proton form like MSHT20's (arXiv:2012.04684). Each shape is

    xf = N x^a1 (1 - x)^a2 [1 + sum_k t_k T_k(1 - 2 sqrt(x))],    k = 1, ..., n,

with the Chebyshev polynomials T_k. The formula is that of ``q_msht`` in FPPDF (github.com/FPPDF/fppdf), a public
fitting code with the MSHT parametrisation. The shapes and their normalisations are those of ``ct18.py``, so MSHT's
ratio dbar / ubar and the second term of its gluon are absent; docs/forms.md lists the differences.

The bracket is a polynomial in sqrt(x), whose Bernstein coefficients are linear in the t_k. ``BernsteinForm``
therefore evaluates, normalises and bounds it as it stands.

A polynomial of high degree can mimic other powers: a factor sqrt(x) or 1 - x may stand in the powers or in the
bracket. With free powers, chi2 therefore has many minima that hold nearly the same PDFs. So only the sea's power of
x is free by default, and the series have two more terms than MSHT's six in place of the two powers.

Parameters carry the shape's name: ``uv_a1``, ``uv_a2``, ``uv_t1`` and so on. ubar and dbar share one N, so the
series of dbar has a constant term ``dbar_t0`` too.
"""

from collections.abc import Mapping

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from pdfscan.parametrisations import ct18
from pdfscan.parametrisations.bernstein import bernstein
from pdfscan.parametrisations.bernstein_form import BernsteinDeclaration, Shape
from pdfscan.parametrisations.parameters import Affine

#: The sea shares one power of x, since data at small x do not tell its flavours apart.
_TIED = {"dbar_a1": "ubar_a1", "s_a1": "ubar_a1"}
#: This much of CT18NNLO's power of x is moved into the bracket. Its gluon vanishes like x^0.53, and with that power
#: fixed no gluon could level off at small x.
_INTO_BRACKET = {"g": 0.5}
#: The start is fitted to CT18NNLO at these sqrt(x).
_ROOTS = np.linspace(0, 1, 101)


def _to_bernstein(degree: int) -> np.ndarray:
    """The matrix (j, k) of the Bernstein coefficients c_j, in sqrt(x), of each T_k(1 - 2 sqrt(x))."""
    roots = np.linspace(0, 1, degree + 1)
    return np.linalg.solve(bernstein(degree, roots).T, chebvander(1 - 2 * roots, degree))


def _series_of_ct18(name: str, degree: int) -> np.ndarray:
    """The coefficients (degree + 1,) of the Chebyshev series that is closest to CT18NNLO's polynomial."""
    x = _ROOTS**2
    relative = chebvander(1 - 2 * _ROOTS, degree) / ct18.polynomial(name, x)[:, None]
    return np.linalg.lstsq(relative, x ** _INTO_BRACKET.get(name, 0.0))[0]


def declare(degrees: Mapping[str, int]) -> BernsteinDeclaration:
    """The form with series of these ``degrees``, for "valence", "gluon" and "sea".

    It starts from CT18NNLO's powers and momenta, and from a least-squares fit to its polynomials. That is exact for
    the valence quarks and the gluon, from the degree 4 on. CT18's sea is of degree 20 in sqrt(x).
    """
    central = ct18.members()[0]
    series = {name: _series_of_ct18(name, degrees[group]) for name, group in ct18.GROUPS.items()}
    shapes, start, fixed = [], dict[str, float](), dict[str, float]()
    for name, own in series.items():
        powers = [f"{name}_a1", f"{name}_a2"]
        terms = {f"{name}_t{k}": k for k in range(name != "dbar", len(own))}
        values = own / series["ubar" if name == "dbar" else name][0]
        start |= {key: central[key] for key in powers}
        start[powers[0]] -= _INTO_BRACKET.get(name, 0.0)
        fixed |= {key: start[key] for key in powers if key not in (*_TIED, *_TIED.values())}
        start |= {key: float(values[k] - (k == 0)) for key, k in terms.items()}
        # The Bernstein polynomials add up to 1, so the 1 in the bracket is added to every coefficient.
        coefficients = [
            Affine({key: row[k] for key, k in terms.items()}, 1.0) for row in _to_bernstein(len(own) - 1)
        ]
        small_x, large_x = (Affine({key: 1.0}) for key in powers)
        amount = Affine({ct18.AMOUNTS[name]: 1.0} if name in ct18.AMOUNTS else {})
        shapes.append(Shape(name, np.sqrt, small_x, large_x, coefficients, ct18.NORMS[name], amount))
    start |= {key: central[key] for key in ct18.AMOUNTS.values()}
    return BernsteinDeclaration("proton", shapes, start, fixed, _TIED, quadrature_step=1 / 8)
