"""The CT18 parametrisation, Eqs. (4)-(7) of arXiv:2201.06586, at any polynomial degrees.

Each shape is x^a1 (1 - x)^a2 times a Bernstein polynomial in y, where y = sqrt(x) for the valence quarks and the
gluon, and y = 1 - (1 - sqrt(x))^4 for the sea.

Parameters keep the paper's names with the flavour in front: ``uv_a1``, ``g_a3``, ``s_a4``. The two
free normalisations are ``g_log_momentum``, the log of the gluon's momentum fraction, and
``s_log_ratio``, the log of the momentum of s + sbar over that of 2 (ubar + dbar).
"""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np
import yaml

from pdfscan.parametrisations.bernstein import bernstein
from pdfscan.parametrisations.bernstein_form import BernsteinDeclaration, Shape
from pdfscan.parametrisations.parameters import Affine
from pdfscan.parametrisations.sum_rules import Norm

DEGREES = {"valence": 4, "gluon": 3, "sea": 5}
#: Which of the degrees each shape has.
GROUPS = {"uv": "valence", "dv": "valence", "g": "gluon", "ubar": "sea", "dbar": "sea", "s": "sea"}
#: The shapes whose momentum is a parameter, with its name. The sum rule for the momentum normalises ubar and dbar.
AMOUNTS = {"g": "g_log_momentum", "s": "s_log_ratio"}
NORMS = {
    "uv": Norm.NUMBER,
    "dv": Norm.NUMBER,
    "g": Norm.MOMENTUM,
    "ubar": Norm.REST,
    "dbar": Norm.REST,
    "s": Norm.SHARE,
}


def sea_stretch(x: np.ndarray) -> np.ndarray:
    """y(x) of the sea. It is 4 sqrt(x) at small x, and passes 1/2 at x = 0.025."""
    return 1 - (1 - np.sqrt(x)) ** 4


def _constraints(sea_degree: int) -> tuple[dict[str, float], dict[str, str]]:
    """The parameters that CT18 fixes and ties.

    Shared powers keep d / u and dbar / ubar finite as x goes to 0 or 1, and s / ubar as x goes to 0. The strange
    quark's coefficients are tied in pairs.
    """
    last = 3 + sea_degree
    tied = {"dv_a1": "uv_a1", "dv_a2": "uv_a2", "dbar_a1": "ubar_a1", "dbar_a2": "ubar_a2", "s_a1": "ubar_a1"}
    tied |= {f"s_a{k + 1}": f"s_a{k}" for k in range(4, last - 1, 2)}
    return {f"dbar_a{last}": 1.0, f"s_a{last}": 1.0}, tied


@cache
def members() -> list[dict[str, float]]:
    """All parameters of CT18NNLO members 0-56, as recovered by a fit to the published grid.

    The table gives the normalisations of the gluon and of s as prefactors. They are converted to momenta here.
    """
    table = yaml.load((files(__package__) / "ct18_parameters.yaml").read_text(), yaml.CSafeLoader)
    fixed, tied = _constraints(DEGREES["sea"])
    names = [name.replace("val_", "uv_").replace("sea_", "ubar_") for name in table["names"]]
    rows = [table["members"][member] for member in range(57)]
    columns = dict(zip(names, np.transpose([row["values"] for row in rows])))
    columns |= {name: np.full(len(rows), value) for name, value in fixed.items()}
    columns |= {name: columns[other] for name, other in tied.items()}
    nodes, weights = np.polynomial.legendre.leggauss(48)
    t, weights = (nodes + 1) / 2, weights / 2

    def momentum(flavour: str) -> np.ndarray:
        """Of a sea shape with the prefactor 1, (member,). In t = x^(1/8) the integrand is smooth at both ends."""
        coefficients = np.array([np.ones(len(rows))] + [columns[f"{flavour}_a{k}"] for k in range(4, 9)])
        a, b, x = columns[f"{flavour}_a1"], columns[f"{flavour}_a2"], t[:, None] ** 8
        polynomial = bernstein(5, sea_stretch(x[:, 0])).T @ coefficients
        return (8 * t**7 * weights) @ (x**a * (1 - x) ** b * polynomial)

    columns["s_log_ratio"] = np.log(
        columns.pop("s_a0_ratio") * momentum("s") / (momentum("ubar") + momentum("dbar"))
    )
    columns["g_log_momentum"] = np.log([row["derived"]["gluon_momentum"] for row in rows])
    del columns["g_a0"]
    return [{name: float(values[k]) for name, values in columns.items()} for k in range(len(rows))]


def _coefficients(name: str, degree: int) -> list[Affine]:
    """The Bernstein coefficients of a shape. One is 1, since the sum rules set the overall size.

    For the valence quarks and the gluon, the free ones are sinh(parameter), and the last but one follows from a1.
    """
    if GROUPS[name] == "sea":
        return [Affine(constant=1.0)] + [Affine({f"{name}_a{4 + k}": 1.0}) for k in range(degree)]
    free = [Affine({f"{name}_a{3 + k}": 1.0}, sinh=True) for k in range(degree - 1)]
    return [*free, Affine({f"{name}_a1": 2 / degree}, 1.0), Affine(constant=1.0)]


def _value(variable: Affine, parameters: Mapping[str, float]) -> float:
    raw = variable.constant + sum(weight * parameters[name] for name, weight in variable.terms.items())
    return float(np.sinh(raw)) if variable.sinh else raw


def _published(name: str) -> list[float]:
    """CT18NNLO's Bernstein coefficients of a shape."""
    return [_value(variable, members()[0]) for variable in _coefficients(name, DEGREES[GROUPS[name]])]


def polynomial(name: str, x: np.ndarray) -> np.ndarray:
    """What multiplies x^a1 (1 - x)^a2 in a shape of CT18NNLO, up to its normalisation."""
    y = sea_stretch(x) if GROUPS[name] == "sea" else np.sqrt(x)
    return np.asarray(_published(name) @ bernstein(DEGREES[GROUPS[name]], y))


def declare(degrees: Mapping[str, int]) -> BernsteinDeclaration:
    """The form with polynomials of these ``degrees``, for "valence", "gluon" and "sea".

    It starts from a least-squares fit to CT18NNLO's polynomials, which is exact as far as degrees and ties allow.
    """
    central = members()[0]
    y = np.linspace(0, 1, 50)
    shapes, start = [], dict[str, float]()
    for name, group in GROUPS.items():
        coefficients = _coefficients(name, degrees[group])
        curve = _published(name) @ bernstein(DEGREES[group], y)
        fitted = np.linalg.lstsq(bernstein(degrees[group], y).T, curve)[0]
        start |= {key: central[key] for key in (f"{name}_a1", f"{name}_a2")}
        for variable, value in zip(coefficients, fitted):
            if variable.terms and not variable.constant:
                start[next(iter(variable.terms))] = float(np.arcsinh(value) if variable.sinh else value)
        shapes.append(
            Shape(
                name,
                sea_stretch if group == "sea" else np.sqrt,
                Affine({f"{name}_a1": 1.0}),
                Affine({f"{name}_a2": 1.0}),
                coefficients,
                NORMS[name],
                Affine({AMOUNTS[name]: 1.0} if name in AMOUNTS else {}),
            )
        )
    start |= {key: central[key] for key in AMOUNTS.values()}
    return BernsteinDeclaration("proton", shapes, start, *_constraints(degrees["sea"]), quadrature_step=1 / 8)
