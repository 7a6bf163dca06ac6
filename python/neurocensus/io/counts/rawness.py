"""Tell raw counts, whole or fractional, from normalised, logged or scaled values."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from neurocensus.errors import InputError
from neurocensus.io.counts import stores

_LARGEST_LOG = 20.0  # log2 of a million
_LOG_BASES = (np.e, 2.0, 10.0)
_SOME = 0.1  # of the cells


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
    """What was done to these values and how it shows, or None if they pass as counts.

    Whole and fractional cells are judged apart, since a file may have been joined from both.
    """
    cells = sp.csr_array(sample, dtype=np.float64, copy=True)
    if not np.isfinite(cells.data).all():
        return None
    if (lowest := cells.data.min(initial=0)) < 0:
        scaled = np.mean(cells.data < 0) > 0.01 and np.any(cells.data % 1)
        return f"scaled (they go down to {lowest:.3g})" if scaled else None
    cells.eliminate_zeros()
    cells = cells[np.diff(cells.indptr) > 0]
    # One of each set of identical cells, whose equal totals would prove nothing.
    fingerprints = cells @ np.sqrt(np.arange(2, cells.shape[1] + 2))
    cells = cells[np.unique(fingerprints, return_index=True)[1]]
    is_fraction = cells.data % 1 != 0
    fractional = _per_cell(cells, is_fraction) > 0
    finding = None if fractional.all() else _rounded(cells[~fractional])
    if not finding and fractional.any():
        finding = _transformed(cells[fractional])
    genes = np.unique(cells.indices[is_fraction])
    if not finding and 0 < len(genes) < 0.9 * len(np.unique(cells[fractional].indices)):
        part = cells[fractional][:, genes]
        finding = _transformed(part) if np.mean(part.data % 1 != 0) > 0.99 else None
    return finding


def _rounded(cells: sp.csr_array) -> str | None:
    """Scaling up leaves no ones: the many genes that had one count share a higher value."""
    totals, detected = cells.sum(axis=1), np.diff(cells.indptr)
    lowest, second, ties = _lowest_levels(cells)
    heaped = (lowest >= 2) & (ties >= np.maximum(10, detected / 5))
    stepped = (lowest >= 8) & (ties >= 2) & (np.abs(second - 2 * lowest) <= 1)
    coarse = heaped | stepped
    if coarse.sum() >= max(5, _SOME * len(coarse)) and np.ptp(lowest[coarse]) > 0:
        return "normalised and rounded (in many cells the lowest values are not 1, 2, 3)"
    # Counts that were downsampled have exactly equal totals.
    return _fills_a_total(totals, 1e5) if np.ptp(totals) > 0 else None


def _transformed(cells: sp.csr_array) -> str | None:
    totals, largest = cells.sum(axis=1), cells.data.max()
    lowest, second, ties = _lowest_levels(cells)
    doubles = _doubles(lowest, second)
    if largest <= _LARGEST_LOG and doubles.mean() <= 0.5 and (clue := _sign_of_logs(cells)):
        return f"log-normalised (the largest is {largest:.3g}, and {clue})"
    small = np.minimum([lowest, second], _LARGEST_LOG)
    for scale in np.log(_LOG_BASES):
        logged = _doubles(*np.expm1(scale * small)) & ~doubles & (ties > 1)
        if logged.sum() >= max(3, _SOME * len(logged)):
            return "log-normalised (cells step like counts once the log is undone)"
    if np.mean(_doubles(lowest**2, second**2) & (ties > 1)) > 0.5:
        return "like square roots (cells step like counts once squared)"
    if _near_equal(totals, 1e-3):
        return f"normalised (every cell sums to {np.median(totals):,.6g})"
    # Removing ambient RNA may scale a cell too, but never up, nor towards the others' total.
    scaled = doubles & (_per_cell(cells, cells.data % 1 != 0) > np.diff(cells.indptr) / 2)
    if scaled.sum() >= max(5, _SOME * len(scaled)):
        step, sums = lowest[scaled], totals[scaled]
        raised = (step > 1.05) & (ties[scaled] > 2)
        if raised.mean() > 0.25 or np.log(sums).std() < 0.6 * np.log(sums / step).std():
            return "normalised (each cell's values are multiples of a step of its own)"
    spread = np.log(np.diff(cells.indptr)).std()
    if len(totals) >= 50 and spread > 0.15 and np.log(totals).std() < 0.6 * spread:
        return "normalised (cells differ less in their totals than in their numbers of genes)"
    return _fills_a_total(totals, 1e4)


def _fills_a_total(totals: np.ndarray, least: float) -> str | None:
    """Counts per million still come near a million after some genes are dropped."""
    ceiling = 10 ** np.round(np.log10(np.median(totals)))
    fills = totals.max() <= 1.01 * ceiling and np.quantile(totals, 0.1) >= 0.8 * ceiling
    if fills and ceiling >= least and len(totals) >= 20:
        return f"normalised (every cell sums to nearly {ceiling:,.0f})"
    return None


def _sign_of_logs(cells: sp.csr_array) -> str | None:
    """A small maximum is not enough: shallow counts less their ambient RNA have one too."""
    lowest, second, _ = _lowest_levels(cells)
    for scale in np.log(_LOG_BASES):
        if _near_equal(_per_cell(cells, np.expm1(scale * cells.data)), 0.01):
            return "cells have equal totals once the log is undone"
        if _doubles(np.expm1(scale * lowest), np.expm1(scale * second)).mean() > 0.5:
            return "they step like counts once the log is undone"
    detected = np.diff(cells.indptr)
    typical = cells.sum(axis=1) / detected
    varied = len(detected) >= 50 and detected.std() > 0 and typical.std() > 0
    if varied and np.corrcoef(np.log(detected), typical)[0, 1] < -0.6:
        return "cells with more genes have lower values"
    if cells.nnz >= 1000 and np.median(cells.data) > 2.5 and detected.mean() < 0.7 * cells.shape[1]:
        return "there are many zeros but few values near one"
    return None


def _per_cell(cells: sp.csr_array, values: np.ndarray) -> np.ndarray:
    return np.add.reduceat(values, cells.indptr[:-1], dtype=float)


def _lowest_levels(cells: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What became of each cell's counts of 1 and 2 (or NaN), and how many genes have the first."""
    starts = cells.indptr[:-1]
    lowest = np.minimum.reduceat(cells.data, starts)
    above = cells.data > np.repeat(lowest, np.diff(cells.indptr))
    second = np.fmin.reduceat(np.where(above, cells.data, np.nan), starts)
    return lowest, second, _per_cell(cells, ~above)


def _doubles(lowest: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.abs(second / lowest - 2) < 0.004


def _near_equal(totals: np.ndarray, tolerance: float) -> bool:
    low, middle, high = np.quantile(totals, [0.1, 0.5, 0.9])
    return len(totals) >= 5 and bool(high - low <= tolerance * middle)
