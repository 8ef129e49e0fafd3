"""From the settings of a data set to its measurement. The theory is added in ``datasets.py``.

``read_measurement`` takes these steps:

1. Read the set's files, and join them into one table.
2. Add the error under ``normalisation``, and apply ``uncertainties`` and ``systematics``.
3. Apply the covariance and correlation matrices.
4. Find which rows pass each cut.
5. Add the errors under ``theory_error``.

Nothing here imports torch, so that ``pdfscan data`` starts at once.
"""

import json
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from pdfscan.config import Config
from pdfscan.config.build.theory_errors import with_theory_error
from pdfscan.config.dataset import Adjustment, Cuts, Dataset, MatrixSource, TableSource
from pdfscan.config.references import locate
from pdfscan.data import (
    alpos,
    csv_measurement,
    ct_listing,
    hepdata,
    hepdata_breakdown,
    hepdata_files,
    jet_bins,
    matrices,
    nnpdf,
    nnusf,
    xfitter,
    xfitter_correlations,
)
from pdfscan.data.measurement import UNTYPED, Measurement, Source, join, listed
from pdfscan.data.nnpdf_faults import known_faults
from pdfscan.data.stated_errors import Declared
from pdfscan.data.tables import read_matrix
from pdfscan.errors import InputError, naming
from pdfscan.textfiles import read_text

#: For up to this many errors without a type, the message spells out the settings to add. For more it would be
#: unreadable, and refers to ``pdfscan data``, which prints them all.
_LABELS_IN_A_MESSAGE = 12
#: A set gets a warning about units if most of its errors exceed this multiple of their values. Even if the true
#: values are all zero, only 16% of Gaussian measurements lie within a fifth of their error from zero.
_ERROR_OVER_VALUE = 5
#: The label of the error that the setting `normalisation` adds.
NORMALISATION = "added normalisation"


@dataclass(frozen=True)
class Reading:
    """A data set as it was read, with its cuts found but not yet applied.

    ``whole`` has every row of the set's tables, and ``parts`` is the number of rows of each table. ``cuts``
    maps the description of each cut to a mask (row,) of the rows that pass it. ``regularise`` is the setting of
    that name. ``usual`` (row,) marks the rows that would be kept if the top-level ``cuts`` were no tighter than
    by default.
    """

    whole: Measurement
    parts: list[int]
    cuts: dict[str, np.ndarray]
    regularise: float | None
    usual: np.ndarray

    @property
    def keep(self) -> np.ndarray:
        """The mask (row,) of the rows that have a value and pass all cuts."""
        return np.all([self.whole.measured, *self.cuts.values()], 0)

    @property
    def untyped(self) -> list[str]:
        """The labels of the errors, among the kept rows, of which neither file nor settings say if they are
        correlated.
        """
        return self.whole.labels[
            (self.whole.shared == UNTYPED) & self.whole.errors[self.keep].any(0)
        ].tolist()

    def selected(self) -> Measurement:
        """The points that enter a fit, with their covariance regularised if the settings ask for it.

        An error of unknown type is refused, since either guess could change chi2 a great deal without any sign.
        """
        if untyped := self.untyped:
            shown = ", ".join(settings_for(label) for label in untyped[:_LABELS_IN_A_MESSAGE])
            raise InputError(
                f"the file does not say if the errors {listed(untyped)} are correlated between points; add "
                "'systematics: correlated' (or multiplicative, or uncorrelated) for them all, or say it for each"
                + (
                    f": 'uncertainties: {{{shown}}}'"
                    if len(untyped) <= _LABELS_IN_A_MESSAGE
                    else ", with the lines that 'pdfscan data' prints"
                )
            )
        data = self.whole.select(self.keep)
        data = replace(data, shared=np.where(data.shared == UNTYPED, "", data.shared))
        if np.median(data.total_errors() - _ERROR_OVER_VALUE * np.abs(data.values)) > 0 and len(data) > 1:
            data = data.noting(
                [],
                ["most errors are far larger than their values: are they in per cent, or in another unit?"],
            )
        return matrices.regularised(data, self.regularise) if self.regularise else data


def settings_for(label: str) -> str:
    """An entry of ``uncertainties`` for the user to paste. The label is quoted, so that YAML reads it as text."""
    return f"{json.dumps(label, ensure_ascii=False)}: {{correlated: true}}"


class _Files:
    """Reads the files of one data set. ``parts`` has one measurement for each of its tables, in their order.

    The values, their breakdown and their matrices often lie in one HEPData archive, which is opened only once.
    """

    def __init__(self, name: str, dataset: Dataset) -> None:
        self._dataset, self._record = dataset, cache(hepdata_files.Record)
        self._xfitter = xfitter.read([locate(file) for file in dataset.xfitter or []])
        changes = dataset.uncertainties.items()
        declared = Declared(
            {pattern: own.total for pattern, own in changes if own.total is not None},
            {pattern: own.percent for pattern, own in changes if own.percent is not None},
        )
        self.parts = [table.measurement for table in self._xfitter]
        self.parts += [nnpdf.read(part, dataset.variant) for part in dataset.nnpdf or []]
        if dataset.csv:
            self.parts += [
                csv_measurement.read(locate(dataset.csv), name, declared, dataset.columns, dataset.skip)
            ]
        if dataset.alpos:
            self.parts += [alpos.read(locate(dataset.alpos), name)]
        if own := dataset.nnusf:
            self.parts += [
                nnusf.read(locate(own.values), locate(own.kinematics), locate(own.uncertainties), name)
            ]
        if dataset.ct_listing:
            self.parts += [ct_listing.read(locate(dataset.ct_listing.file), dataset.ct_listing.set)]
        titles: list[str | None] = [*(dataset.table or [])] or [None]
        tables = [
            self._record(locate(file)).table(title) for file in dataset.hepdata or [] for title in titles
        ]
        for k, (table, column) in enumerate(product(tables, dataset.column)):
            data = hepdata.measurement(table, name, column, declared)
            if dataset.breakdown:
                errors = self._record(self._path(dataset.breakdown[k])).table(dataset.breakdown[k].table)
                detailed = hepdata_breakdown.with_breakdown(table, column, errors)
                data = hepdata_breakdown.compared(
                    hepdata.measurement(detailed, name, column, declared), data, errors.name
                )
            self.parts.append(
                data
                if dataset.normalisation is not None
                else hepdata.with_warning_of_normalisation(data, table, column)
            )

    def _path(self, source: TableSource) -> Path:
        """The file of a further table: the one that it names, or else the set's own HEPData record."""
        return locate(source.file or (self._dataset.hepdata or [])[0])

    def _matrix(self, source: MatrixSource, path: Path) -> matrices.Matrix:
        """The matrix in ``path``, which is a HEPData table or a plain square of numbers."""
        from_hepdata = (
            source.table is not None
            or path.is_dir()
            or path.suffix.lower() in (*hepdata_files.ARCHIVES, *hepdata_files.YAML)
            or hepdata_files.is_export(read_text(path))
        )
        if from_hepdata:
            return hepdata.matrix(self._record(path).table(source.table), source.column)
        values = read_matrix(path)
        with naming(path):
            return matrices.Matrix(path.name, values, added=True)

    def with_matrices(self, data: Measurement) -> Measurement:
        """``data``, which are the joined ``parts``, with the matrices under ``covariance``.

        A matrix normally covers the whole set. If there are as many matrices as tables, and each is smaller
        than the set, the k-th matrix belongs to the k-th table. xFitter's files of correlations name their own
        tables.
        """
        found, of_xfitter = [], []
        for source in self._dataset.covariance or []:
            path = self._path(source)
            if self._xfitter and xfitter_correlations.is_correlation_file(path):
                if source != MatrixSource.model_construct(file=source.file):
                    raise InputError(f"{path}: says itself what it holds, and takes no further settings")
                of_xfitter.append(path)
            else:
                found.append((source, self._matrix(source, path)))
        rows = np.arange(len(data))
        blocks = np.split(rows, np.cumsum([len(part) for part in self.parts])[:-1])
        by_table = len(found) == len(blocks) and all(len(m.values) < data.measured.sum() for _, m in found)
        for k, (source, matrix) in enumerate(found):
            with naming(matrix.name):
                data = matrices.with_matrix(
                    data, blocks[k] if by_table else rows, matrix, source.of, source.scale
                )
        return xfitter_correlations.with_files(data, self._xfitter, of_xfitter)


def _with_normalisation(name: str, fraction: float | None, data: Measurement) -> Measurement:
    """``data`` with one more source of error, the last: ``fraction`` of each value, correlated and multiplicative."""
    if not fraction:
        return data
    errors, fractions = fraction * np.nan_to_num(data.values), np.full(len(data), fraction)
    return data.with_sources(
        [*data.sources, Source(NORMALISATION, f"{name}/{NORMALISATION}", True, errors, fractions)]
    )


def _with_adjustment(name: str, change: Adjustment, chosen: np.ndarray, data: Measurement) -> Measurement:
    """``data`` of the set ``name``, with ``change`` made to the sources of error in the mask ``chosen`` (source,)."""
    # A source that becomes correlated gets a name that no other set has. One that is already shared stays so.
    own = np.where(np.isin(data.shared, ["", UNTYPED]), np.char.add(f"{name}/", data.labels), data.shared)
    shared: np.ndarray | str = data.shared if change.correlated is None else own if change.correlated else ""
    if change.shared:
        shared = change.shared if chosen.sum() == 1 else np.char.add(f"{change.shared}/", data.labels)
    if change.multiplicative is not None:
        data = replace(
            data,
            multiplicative=np.where(chosen, change.multiplicative, data.multiplicative),
            scaling=np.where(chosen, "", data.scaling),
        )
    data = replace(data, shared=np.where(chosen, shared, data.shared))
    data = data.scaled_errors(np.where(chosen, change.scale, 1))
    return jet_bins.with_split_errors(data, chosen, change.split) if change.split else data


def _with_systematics(name: str, dataset: Dataset, data: Measurement) -> Measurement:
    """``data`` with the type under ``systematics`` for every source of error that still has none."""
    if not (kind := dataset.systematics):
        return data
    if dataset.nnpdf or dataset.csv or dataset.nnusf:
        raise InputError(
            "systematics: this format says the type of every error; change it under 'uncertainties'"
        )
    chosen = data.shared == UNTYPED
    shared = "" if kind == "uncorrelated" else np.char.add(f"{name}/", data.labels)
    return replace(
        data,
        shared=np.where(chosen, shared, data.shared),
        multiplicative=data.multiplicative | (chosen & (kind == "multiplicative")),
    )


def _adjusted(name: str, dataset: Dataset, data: Measurement) -> Measurement:
    """``data`` after the changes under ``uncertainties``, in their order, and then ``systematics``.

    Errors that nnpdf-data is known to have wrong get a warning, unless one of the changes touched them.
    """
    adjusted: list[str] = []
    for pattern, change in dataset.uncertainties.items():
        with naming("uncertainties"):
            chosen = data.matching(pattern)
            adjusted += data.labels[chosen].tolist()
            data = _with_adjustment(name, change, chosen, data)
    data = _with_systematics(name, dataset, data)
    faults = [known_faults(part, dataset.variant, adjusted) for part in dataset.nnpdf or []]
    return data.noting([], [line for own in faults for line in own])


def _cuts(dataset: Dataset, dis: Cuts, data: Measurement) -> dict[str, np.ndarray]:
    """For each cut, its description and the mask (row,) of the rows that pass it.

    The cuts ``dis`` on Q and W apply to any set that has the columns x and Q2, whatever its process.
    """
    cuts = {} if data.measured.all() else {"rows with a value": data.measured}
    if {"x", "q2"} <= set(data.kinematics):
        cuts[f"Q > {dis.q_min:g} GeV"] = data.passes_dis_cuts(dis.q_min, 0)
        cuts[f"W > {dis.w_min:g} GeV"] = data.passes_dis_cuts(0, dis.w_min)
    elif dataset.cuts:
        raise InputError(
            f"cuts: need the kinematic columns x and q2; the set has {listed(list(data.kinematics))}"
        )
    if dataset.rows:
        first, last = dataset.rows
        cuts[f"rows {first} to {last}"] = (first <= data.rows) & (data.rows <= last)
    if dataset.drop:
        if max(dataset.drop) > data.rows.max():
            raise InputError(f"drop: has {max(dataset.drop)}, but the rows are 0 to {data.rows.max()}")
        cuts["rows under 'drop'"] = ~np.isin(data.rows, dataset.drop)
    for column, (low, high) in dataset.keep.items():
        with naming("keep"):
            cuts[f"{low:g} <= {column} <= {high:g}"] = (low <= data.column(column)) & (
                data.column(column) <= high
            )
    return cuts


def read_measurement(name: str, config: Config) -> Reading | None:
    """Read the data set ``name``. The result is None for pseudo-data from a luminosity, which have no file."""
    dataset = config.datasets[name]
    files = _Files(name, dataset)
    if not files.parts:
        return None
    data = join(files.parts)
    if dataset.rapidities:
        with naming("rapidities"):
            data = jet_bins.with_rapidities(data, dataset.rapidities)
    data = _adjusted(name, dataset, _with_normalisation(name, dataset.normalisation, data))
    # A published matrix replaces the errors that it contains. The user's own normalisation error cannot be one
    # of them, so it is taken out while the matrices are matched to the errors.
    added = data.sources[-1:] if dataset.normalisation else []
    with naming("covariance"):
        data = files.with_matrices(data.with_sources(data.sources[:-1]) if added else data)
    data = data.with_sources(data.sources + added) if added else data
    if dataset.xfitter:  # Number the rows as xFitter does, which skips those with flag 0.
        data = replace(data, rows=np.cumsum(data.measured) - 1)
    own = dataset.cuts.model_dump(exclude_none=True) if dataset.cuts else {}
    cuts = _cuts(dataset, config.cuts.model_copy(update=own), data)
    if "x" in data.kinematics and "q2" not in data.kinematics and not dataset.nnpdf:
        data = data.noting(["there is a column x but none for Q2, so the DIS cuts do not apply"])
    loosest = {key: min(value, getattr(config.cuts, key)) for key, value in Cuts()}
    usual = np.all([data.measured, *_cuts(dataset, Cuts(**loosest | own), data).values()], 0)
    reading = Reading(data, [len(part) for part in files.parts], cuts, dataset.regularise, usual)
    return replace(reading, whole=with_theory_error(name, dataset.theory_error, data, reading.keep))
