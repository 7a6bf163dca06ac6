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


def pooled_columns(counts: pd.DataFrame) -> dict[str, list[str]]:
    """Map each pooled column of a brains x columns table to the columns it contains.

    A column pools others if it equals their sum in every brain, or if their names mark them as
    its parts and they never exceed it.
    """
    values = counts.fillna(0)
    pooled = {}
    for parent, parts in _parts_by_name(list(counts)).items():
        measured = values[counts[parent].notna()]
        if (measured[parts].sum(axis=1) <= measured[parent] * (1 + 1e-9)).all():
            pooled[parent] = parts
    matrix, blank = values.to_numpy(), counts.isna().to_numpy()
    names = np.array(counts.columns, dtype=object)
    leaf = ~counts.columns.isin(pooled)
    # Smaller columns first, so that nested parents are out of the way. Of two equal columns,
    # the later is taken to repeat the earlier.
    for index in np.lexsort([-np.arange(len(names)), matrix.sum(axis=0)]):
        if names[index] in pooled:
            continue
        rows = ~blank[:, index]
        total = matrix[rows, index]
        fits = leaf & (matrix[rows] <= total[:, None] * (1 + 1e-9)).all(axis=0)
        fits &= matrix[rows].any(axis=0)
        fits[index] = False
        chosen = _exact_sum(matrix[rows][:, fits], total, len(names)) if fits.any() else None
        if chosen is not None:
            pooled[names[index]] = list(names[fits][chosen])
            leaf[index] = False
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
    for chosen, choices in _candidate_sums(columns, total):
        convincing = evidence > (choices + 1) * np.log2(num_columns) + _MARGIN
        if convincing and np.allclose(columns[:, chosen].sum(axis=1), total, rtol=1e-6):
            return chosen
    return None


def _candidate_sums(columns: np.ndarray, total: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """Sets of columns that may add up to ``total``, each with the number of free choices in it."""
    mixing = np.sqrt(np.arange(2, len(total) + 2))
    keys, wanted = mixing @ columns, mixing @ total
    slack = 1e-6 * wanted

    running = np.r_[0, np.cumsum(keys)]
    ends = np.minimum(np.searchsorted(running, running + wanted - slack), len(keys))
    for start in np.flatnonzero(np.abs(running[ends] - running - wanted) <= slack):
        yield np.arange(start, ends[start]), min(ends[start] - start, 2)

    order = np.argsort(keys)
    partners = order[np.minimum(np.searchsorted(keys[order], wanted - keys - slack), len(keys) - 1)]
    for first in np.flatnonzero(np.abs(keys + keys[partners] - wanted) <= slack):
        if first < partners[first]:
            yield np.array([first, partners[first]]), 2

    # With more brains than columns this finds any sum; with fewer, often a short one.
    weights, _ = optimize.nnls(columns, total, maxiter=100 * len(keys))
    chosen = np.flatnonzero(weights > 0.5)
    yield chosen, len(chosen)
