"""Recognise columns that pool others, so that no cell is counted twice."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import optimize

#: How the Allen atlas names a part: VISp of VIS, SSp-bfd of SSp, VISp2/3 of VISp.
_PART = re.compile(r"(?<=[A-Z]{2})[a-z].*|(?<=[A-Za-z])(-[a-z].*|[1-6][ab]?|2/3)")
#: A sum must be this many bits (a factor of 100) less likely than the search makes it by chance.
_MARGIN = 7
#: Every subset is tried when no more columns than this are small enough to be parts.
_MAX_EXHAUSTIVE = 28
_MAX_MATCHES = 100


def pooled_columns(counts: pd.DataFrame) -> dict[str, list[str]]:
    """Map each pooled column of a brains x columns table to the columns it contains.

    A column pools others if it equals their sum in every brain, or if their names mark two or more
    as its parts and they never exceed it by more than rounding.
    """
    values = counts.fillna(0)
    pooled = {}
    for parent, parts in _parts_by_name(list(counts)).items():
        measured = values[counts[parent].notna()]
        if len(parts) > 1 and (measured[parts].sum(axis=1) <= 1.01 * measured[parent]).all():
            pooled[parent] = parts
    matrix, blank = values.to_numpy(), counts.isna().to_numpy()
    names = np.array(counts.columns, dtype=object)
    leaf = ~counts.columns.isin(pooled)
    # Smaller columns first, so that nested parents are out of the way. Of two equal columns,
    # the later is taken to repeat the earlier.
    for index in np.lexsort([-np.arange(len(names)), matrix.sum(axis=0)]):
        if names[index] in pooled:
            continue
        # A blank part may have been summed as zero, or counted in the parent all the same.
        rows = ~blank[:, index]
        fits = leaf & (matrix[rows] <= matrix[rows, index, None] * (1 + 1e-9)).all(axis=0)
        fits &= matrix[rows].any(axis=0)
        fits[index] = False
        complete = rows & ~blank[:, fits].any(axis=1)
        for used in [rows] if (complete == rows).all() else [rows, complete]:
            chosen = _exact_sum(matrix[used][:, fits], matrix[used, index], len(names))
            if chosen is not None:
                pooled[names[index]] = list(names[fits][chosen])
                leaf[index] = False
                break
    return pooled


def _parts_by_name(names: list[str]) -> dict[str, list[str]]:
    known = set(names)
    parts: dict[str, list[str]] = {}
    for name in names:
        stems = [name[:end] for end in range(2, len(name)) if _PART.fullmatch(name, end)]
        parents = [stem for stem in stems if stem in known]
        if parents:
            parts.setdefault(parents[-1], []).append(name)
    return parts


def _exact_sum(columns: np.ndarray, total: np.ndarray, num_columns: int) -> np.ndarray | None:
    """Columns that add up to ``total``, if the match is too good to be chance.

    Small counts in a few brains match many sums by accident. Each brain's match is worth the
    bits of Poisson noise plus 10% scatter, and every choice made in the search costs some.
    """
    evidence = np.log2(1 + np.sqrt(total + (0.1 * total) ** 2)).sum()
    budget = evidence - np.log2(num_columns) - _MARGIN
    if budget <= 0 or not columns.size:
        return None
    for chosen, bits in _candidate_sums(columns, total, budget):
        if bits < budget and np.allclose(columns[:, chosen].sum(axis=1), total, rtol=1e-6):
            return chosen
    return None


def _candidate_sums(
    columns: np.ndarray, total: np.ndarray, budget: float
) -> Iterator[tuple[np.ndarray, float]]:
    """Sets of columns that may add up to ``total``, each with the bits that it took to choose."""
    mixing = np.sqrt(np.arange(2, len(total) + 2))  # Reduces each column to one number.
    keys, wanted = mixing @ columns, mixing @ total
    choice = np.log2(len(keys) + 1)

    running = np.r_[0, np.cumsum(keys)]
    for start, end in _pairs_adding_to(wanted, -running, running, 1e-6):
        yield np.arange(start, end), min(end - start, 2) * choice
    for pair in _pairs_adding_to(wanted, keys, keys, 1e-6):
        yield np.unique(pair), 2 * choice

    # With more brains than columns this finds any sum; with fewer, often a short one.
    chosen = np.flatnonzero(optimize.nnls(columns, total, maxiter=100 * len(keys))[0] > 0.5)
    yield chosen, min(len(chosen) * choice, len(keys))

    if len(total) < len(keys) <= _MAX_EXHAUSTIVE and budget > 3 * choice:
        half = len(keys) // 2
        sums = _subset_sums(keys[:half]), _subset_sums(keys[half:])
        for left, right in _pairs_adding_to(wanted, *sums, 1e-12):
            chosen = np.flatnonzero((int(left) | int(right) << half) >> np.arange(len(keys)) & 1)
            yield chosen, min(len(chosen) * choice, len(keys))


def _subset_sums(keys: np.ndarray) -> np.ndarray:
    """The sum of every subset. The bits of its index say which keys it holds."""
    sums = np.zeros(1)
    for key in keys:
        sums = np.r_[sums, sums + key]
    return sums


def _pairs_adding_to(wanted: float, a: np.ndarray, b: np.ndarray, tolerance: float) -> np.ndarray:
    """Rows (i, j) for which a[i] + b[j] is ``wanted``, to a relative tolerance."""
    slack, order = tolerance * wanted, np.argsort(b)
    partners = order[np.minimum(np.searchsorted(b[order], wanted - a - slack), len(b) - 1)]
    matched = np.flatnonzero(np.abs(a + b[partners] - wanted) <= slack)
    return np.column_stack([matched, partners[matched]])[:_MAX_MATCHES]
