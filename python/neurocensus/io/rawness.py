"""Tell raw counts, whole or fractional, from normalised, logged or scaled values."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from neurocensus.errors import InputError
from neurocensus.io import stores

_LARGEST_LOG = 20.0  # log2 of a million
_LOG_BASES = (np.e, 2.0, 10.0)


def check_raw(sample: Any, *, alternatives: Iterable[str] = ()) -> None:
    """Raise `InputError` if a sample of cells (sparse or dense) does not hold raw counts.

    ``alternatives`` are the places that do, from `find_alternatives`. They are only looked at
    after a refusal.
    """
    if not (finding := diagnose(sample)):
        return
    places = " or ".join(map(how_to_select, alternatives))
    remedy = f"Counts are in {places}." if places else "Give the counts from before that step."
    raise InputError(
        f"The values look {finding}, but raw counts are needed. {remedy} If these are counts "
        "after all, pass --assume-counts (assume_counts=True)."
    )


def find_alternatives(source: Any) -> Iterator[str]:
    """Yield "layers/<name>" and "raw/X" where they hold counts, in an AnnData or at a path."""
    if not isinstance(source, str | os.PathLike):
        raw = {} if source.raw is None else {"raw/X": source.raw.X}
        layers = {f"layers/{name}": layer for name, layer in source.layers.items() if name}
        yield from holding_counts(layers | raw)
    elif stores.is_store(path := Path(source)):
        with stores.open_store(path) as store:
            yield from holding_counts(stores.matrices(store))


def holding_counts(matrices: dict[str, Any]) -> Iterator[str]:
    """Yield the names, other than X, of the matrices that hold counts."""
    for name, matrix in matrices.items():
        if name != "X":
            sample = stores.sample_cells(matrix)
            if sample.nnz and sample.data.min() >= 0 and not diagnose(sample):
                yield name


def how_to_select(element: str) -> str:
    """Name a matrix of an AnnData, with the option that selects it."""
    if element == "raw/X":
        return ".raw (--layer .raw; in Python, adata.raw.to_adata())"
    name = element.removeprefix("layers/")
    return f"the layer {name!r} (--layer {name}; in Python, layer={name!r})"


def diagnose(sample: Any) -> str | None:
    """What was done to these values and how it shows, or None if they pass as counts."""
    if sample.dtype.kind != "f":
        return None
    values = sample.data if sp.issparse(sample) else np.asarray(sample)
    if not np.isfinite(values).all() or (values == np.rint(values)).all():
        return None
    if values.min() < 0:
        scaled = np.mean(values < 0) > 0.01
        return f"scaled (they go down to {values.min():.3g})" if scaled else None
    cells = sp.csr_array(sample.astype(np.float64))
    cells.eliminate_zeros()
    cells = cells[np.diff(cells.indptr) > 0]
    cells = cells[_distinct(cells)]
    largest = cells.data.max()
    if largest <= _LARGEST_LOG and (clue := _sign_of_logs(cells)):
        return f"log-normalised (the largest is {largest:.3g}, and {clue})"
    totals = cells.sum(axis=1)
    if _near_equal(totals, 1e-3):
        return f"normalised (every cell sums to {np.median(totals):,.6g})"
    return None


def _distinct(cells: sp.csr_array) -> np.ndarray:
    """One of each set of identical cells, whose equal totals would prove nothing."""
    fingerprints = cells @ np.sqrt(np.arange(2, cells.shape[1] + 2))
    return np.unique(fingerprints, return_index=True)[1]


def _sign_of_logs(cells: sp.csr_array) -> str | None:
    """A small maximum is not enough: shallow counts less their ambient RNA have one too."""
    lowest, second = _two_lowest(cells)
    if _doubles(lowest, second):
        return None
    for scale in np.log(_LOG_BASES):
        if _near_equal(np.add.reduceat(np.expm1(scale * cells.data), cells.indptr[:-1]), 0.01):
            return "cells have equal totals once the log is undone"
        if _doubles(np.expm1(scale * lowest), np.expm1(scale * second)):
            return "they step like counts once the log is undone"
    detected = np.diff(cells.indptr)
    typical = cells.sum(axis=1) / detected
    varied = len(detected) >= 50 and detected.std() > 0 and typical.std() > 0
    if varied and np.corrcoef(np.log(detected), typical)[0, 1] < -0.6:
        return "cells with more genes have lower values"
    if cells.nnz >= 1000 and np.median(cells.data) > 2.5 and detected.mean() < 0.7 * cells.shape[1]:
        return "there are many zeros but few values near one"
    return None


def _two_lowest(cells: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The two lowest levels of each cell that has two: what became of counts of 1 and 2."""
    starts = cells.indptr[:-1]
    lowest = np.minimum.reduceat(cells.data, starts)
    above = cells.data > np.repeat(lowest, np.diff(cells.indptr))
    second = np.minimum.reduceat(np.where(above, cells.data, np.inf), starts)
    return lowest[np.isfinite(second)], second[np.isfinite(second)]


def _doubles(lowest: np.ndarray, second: np.ndarray) -> bool:
    return len(lowest) > 0 and bool(np.mean(np.abs(second / lowest - 2) < 0.004) > 0.5)


def _near_equal(totals: np.ndarray, tolerance: float) -> bool:
    low, middle, high = np.quantile(totals, [0.1, 0.5, 0.9])
    return len(totals) >= 5 and bool(high - low <= tolerance * middle)
