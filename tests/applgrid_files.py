"""Write made-up APPLgrids in APPLgrid's own ``.appl`` format, which APPLgrid 1.6 itself can read back."""

import gzip

import numpy as np

GUARD = 1234567890123456


def _words(value):
    """Arrays are doubles, and all else is 64-bit integers. Tuples are members; other sequences are counted."""
    if isinstance(value, int):
        return np.array([value], "<i8")
    if isinstance(value, str):
        return np.array([len(value), *map(ord, value)], "<i8")
    if isinstance(value, np.ndarray):
        return np.append(value.size, value.astype("<f8").ravel().view("<i8"))
    return np.concatenate(
        [_words(item) for item in (value if isinstance(value, tuple) else (len(value), *value))]
    )


def _record(name, value):
    body = _words((name, value))
    return np.concatenate([[GUARD, len(body) + 3], body, [GUARD]])


def write_appl(path, entries):
    mark = np.array([float(GUARD)]).view("<i8")
    parts = (
        {"header": mark} | {name: _record(name, value) for name, value in entries.items()} | {"trailer": mark}
    )
    sizes = [8 * len(part) for part in parts.values()]
    starts = np.cumsum([0, *sizes]).tolist()
    index = _record("index", list(zip(parts, sizes, starts)))
    end = [starts[-1], starts[-1] + 8 * len(index) + 24, GUARD]
    path.write_bytes(gzip.compress(np.concatenate([*parts.values(), index, end]).tobytes(), 1))
    return path


def combinations(channels, charge=0):
    """APPLgrid's list of the parton pairs in each channel. It stores each integer half a unit further from zero."""
    numbers = [len(channels)]
    for index, pairs in enumerate(channels):
        numbers += [index, len(pairs), *np.ravel(pairs)]
    numbers = np.array([*numbers, charge])
    return numbers + np.where(numbers < 0, -0.5, 0.5)


def toy_entries(
    layout,
    channels,
    state=None,
    parameters=None,
    transform="f2",
    y=(2.0, 6.0),
    q_transform="h0",
    tau=(2.2, 2.5),
):
    """Three bins of random weights. ``channels`` has the number of channels of each stored order.

    ``state`` and ``parameters`` change entries of APPLgrid's vectors of those names.
    """
    generator = np.random.default_rng(1)
    flags = dict(enumerate([50, 1, 0, 1, len(channels), 7000, 0, 0, 0, 0, 0])) | (state or {})
    entries = {
        "Tags": [transform, layout, "1.6.36", ""],
        "QTags": [q_transform],
        "State": np.array(list(flags.values())),
        "reference": (np.array([0, 1, 3, 3.5]), np.zeros(3), np.zeros(3)),
        "UserData": np.zeros(0),
    }
    for order, count in enumerate(channels):
        own = dict(enumerate([4, *y, 4, *y, 3, 2, *tau, 1, 5, count, 0, 0, 1, 0, 0, 0, 0])) | (
            parameters or {}
        )
        axes = [np.linspace(own[k + 1], own[k + 2], own[k]) for k in (7, 0, 3)]
        for index in range(3):
            folder = f"weight[alpha-{order}][{index:03d}]"
            entries[f"{folder}/Transform"], entries[f"{folder}/QTransform"] = [transform], [q_transform]
            entries[f"{folder}/Parameters"] = np.array(list(own.values()))
            for channel in range(count):
                entries[f"{folder}/weight[{channel}]"] = (
                    *axes,
                    generator.random([len(axis) for axis in axes]),
                )
    return entries
