"""The alpha_s and the quark masses of single members, for sets that were fitted together with them, such as ABMP16.

Such a member belongs with its own coupling: a larger gluon often comes with a smaller alpha_s, and a cross section
that ignores this has the wrong error. The values stand in each member's header.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pdfscan.errors import InputError

#: The keys of the metadata that describe the coupling and the quark masses.
QCD_KEYS = re.compile(r"AlphaS_\w+|MZ|(M|Threshold)(Up|Down|Strange|Charm|Bottom|Top)")
#: Sets state alpha_s and the masses to four or five digits, so a smaller relative difference is rounding.
_NEGLIGIBLE = 5e-5
#: Sums of metadata keep this many decimals. That makes the two knots on a threshold equal again.
_DECIMALS = 9


def own_qcd(infos: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The ``QCD_KEYS`` of each member's metadata, or an empty list if all members have the same."""
    own = [{key: value for key, value in info.items() if QCD_KEYS.fullmatch(key)} for info in infos]
    return own if any(one != own[0] for one in own) else []


def mixed_qcd(infos: Sequence[Mapping[str, Any]], weights: np.ndarray) -> list[dict[str, Any]]:
    """The metadata of sums of members, with ``weights`` (sum, member) whose rows add up to 1.

    Every number is summed with the same weights as the PDFs, be it a mass, alpha_s(MZ) or an entry of its table.
    """
    mixed = [dict(infos[0]) for _ in weights]
    for key, first in infos[0].items():
        if any(info.get(key, first) != first for info in infos):
            try:
                values = np.array([info.get(key, first) for info in infos], dtype=float)
            except ValueError:
                raise InputError(
                    f"its members have different kinds of {key}, so they cannot be mixed"
                ) from None
            for info, value in zip(mixed, values[0] + weights @ (values - values[0])):
                info[key] = value.round(_DECIMALS).tolist()
    return mixed


def spanning_members(changes: np.ndarray) -> tuple[list[int], np.ndarray]:
    """A few members, between whose settings any smooth function of the settings can be interpolated.

    ``changes`` (member, setting) are the relative changes from the centre of alpha_s, in the first column, and of the
    masses. The interpolation is linear in all of them, and has the square and the cube of the first where those matter.
    Each next member is the one that those already chosen describe worst, which keeps the weights of order one.

    Returns the members, and the weights (member, 1 + chosen) on the function's values at the centre and at those.
    """
    terms = np.hstack([changes, changes[:, :1] ** [2, 3]])
    chosen, rest = [], terms
    while (sizes := np.linalg.norm(rest, axis=1)).max() > _NEGLIGIBLE:
        chosen.append(worst := int(sizes.argmax()))
        rest = rest - np.outer(rest @ rest[worst], rest[worst]) / sizes[worst] ** 2
    weights = terms @ np.linalg.pinv(terms[chosen])
    return chosen, np.column_stack([1 - weights.sum(1), weights])
