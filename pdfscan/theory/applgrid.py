"""APPLgrid ROOT files with MCFM's Drell-Yan and top-pair channel layouts, as blocks of weights."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import uproot

from pdfscan.errors import InputError
from pdfscan.partons import xgrid
from pdfscan.partons.flavours import vector
from pdfscan.theory.drell_yan import Coupling
from pdfscan.theory.tables import Block

_G, _UP, _DOWN = vector(g=1), vector(u=1, c=1), vector(d=1, s=1, b=1)
_QUARKS = _UP + _DOWN
_KINDS = (_UP, _UP[::-1], _DOWN, _DOWN[::-1])


def _annihilation(first: np.ndarray) -> np.ndarray:
    return np.diag(first)[:, ::-1]


_LAYOUTS = {
    "mcfm-z": [
        *map(_annihilation, (_UP, _DOWN, _UP[::-1], _DOWN[::-1])),
        *(np.outer(_G, kind) for kind in _KINDS),
        *(np.outer(kind, _G) for kind in _KINDS),
    ],
    "mcfm-TT": [
        np.outer(_G, _G),
        *(np.outer(*pair) for kind in (_QUARKS, _QUARKS[::-1]) for pair in ((kind, _G), (_G, kind))),
        _annihilation(_QUARKS),
        _annihilation(_QUARKS[::-1]),
    ],
}


class ApplGrid:
    """The same view as :class:`PineapplGrid`. The file has two hadrons, but does not name them."""

    fk_scale = None
    hadrons = ()

    def __init__(self, path: Path, orders: Sequence[tuple[int, int]] | None) -> None:
        try:
            self._file = uproot.open({path: None})
            state = self._file["grid/State"].member("fElements")
            # uproot has no model of the class that holds the tags; they are counted strings in its bytes.
            tags = self._file.key("grid/Tags").get_uncompressed_chunk_cursor()[0].raw_data.tobytes()
            self.widths = np.diff(self._file["grid/reference"].axis().edges())
        except (KeyError, ValueError, OSError, uproot.DeserializationError):
            raise InputError("not an APPLgrid ROOT file, or a damaged one") from None
        layouts = [name for name in _LAYOUTS if b"\x02f2" + bytes([len(name)]) + name.encode() in tags]
        if not layouts:
            raise InputError(
                f"only the channel layouts {' and '.join(_LAYOUTS)} with the transform f2 can be read"
            )
        self._channels = np.array(_LAYOUTS[layouts[0]])
        self._events, self._lowest = state[0] or 1.0, int(state[3])
        present = [(self._lowest + order, 0) for order in range(int(state[4]))]
        if missing := set(orders or ()) - set(present):
            raise InputError(
                f"has no order {list(missing.pop())}; it has {[list(order) for order in present]}"
            )
        self._powers = [power for power, _ in orders or present]

    def blocks(self, index: int, row: int, alpha_s: Coupling) -> Iterator[Block]:
        """Bin ``index``, divided by its width."""
        for power in self._powers:
            try:
                folder = self._file[f"grid/weight[alpha-{power - self._lowest}][{index:03d}]"]
                p = folder["Parameters"].member("fElements")
                weights = np.array(
                    [folder[f"weight[{channel}]"].values() for channel in range(len(self._channels))]
                )
            except (KeyError, ValueError, OSError, uproot.DeserializationError):
                raise InputError(f"bin {index} is damaged") from None
            x = tuple(xgrid.x_of_y(np.linspace(p[k + 1], p[k + 2], int(p[k])), p[11]) for k in (0, 3))
            scales = np.sqrt(0.0625 * np.exp(np.exp(np.linspace(p[8], p[9], int(p[7])))))
            factors = [(side**1.5 / (1 - 0.99 * side) ** 3 if p[13] else 1) / side for side in x]
            weights = weights * np.outer(*factors) / (self._events * self.widths[index])
            for q, at_q in zip(scales, weights.swapaxes(0, 1)):
                if at_q.any():
                    total = np.tensordot(self._channels, at_q, (0, 0)).transpose(0, 2, 1, 3)
                    yield Block(row, q, x, total * (alpha_s(np.array([q]))[0] / (2 * np.pi)) ** power)
