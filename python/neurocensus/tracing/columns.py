"""Decide which columns of a table count input cells."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy import optimize

BRAIN, STARTERS, INPUTS = "brain", "starters", "inputs"

_SHARE_WORDS = re.compile(r"frac|fractions?|proportion|ratio|percent|percentage|pct|%")
_COVARIATE_WORDS = re.compile(
    r"starters?|index|age|weight|sex|genotype|group|line|batch|cohort|litter|cage|id|unnamed|date"
    r"|days?|weeks?|dpi|dose|titer|titre|vol|volume|depth|ml|dv|[nu\u03bc]l"
)
_REMAINDER = re.compile(
    r"(rest|remainder|others?|unassigned|elsewhere)( of( the)? brain| areas| regions)?"
)
#: A whole atlas has areas of these names; a narrow table with a full set has coordinates.
_COORDINATES, _NARROW = ({"ap", "ml"}, {"ap", "dv"}, {"x", "y", "z"}), 100
#: A sum must be this many bits (a factor of 100) less likely than the search makes it by chance.
_MARGIN = 7
#: Among more columns than this, the brains are too few to single out a sum.
_MAX_SEARCHED = 200


def as_numbers(column: pd.Series) -> np.ndarray:
    """The column as floats, with NaN for a blank or for text."""
    if not pd.api.types.is_numeric_dtype(column):
        column = pd.to_numeric(column, errors="coerce")
    return column.to_numpy(dtype=float, na_value=np.nan)


def is_blank(column: pd.Series) -> np.ndarray:
    """Which cells are empty, or hold only spaces."""
    cells = column.to_numpy(dtype=object)
    return pd.isna(cells) | np.array([isinstance(c, str) and not c.strip() for c in cells], bool)


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID$)", " ", name)
    return re.findall(r"[^\W_]+|%", spaced.casefold())


def is_share(name: str) -> bool:
    """Whether a header says that its column holds percentages or fractions."""
    return any(map(_SHARE_WORDS.fullmatch, _words(name)))


def is_remainder(name: str) -> bool:
    return bool(_REMAINDER.fullmatch(" ".join(_words(name))))


def not_counts(table: pd.DataFrame, regions: Collection[str]) -> dict[str, str]:
    """The columns that cannot be counts of input cells, each with the reason.

    ``regions`` are the columns that the atlas knows.
    """
    names = [name for name in table if name not in (BRAIN, STARTERS, INPUTS)]
    words = {word for name in names for word in _words(name)} if len(names) < _NARROW else set()
    coordinates = {axis for axes in _COORDINATES if axes <= words for axis in axes}
    total = as_numbers(table[INPUTS]) if INPUTS in table else np.inf
    whole = all(
        not np.nansum(np.modf(as_numbers(table[name]))[0]) for name in set(regions) - {"AP"}
    )
    reasons = {}
    for name in names:
        values, filled = as_numbers(table[name]), ~is_blank(table[name])
        kind, present = pd.api.types.infer_dtype(table[name]), values[~np.isnan(values)]
        fractional = (present != present.round()).sum() > len(present) / 2
        if not filled.any():
            reasons[name] = "empty"
        elif kind.startswith(("bool", "date", "time", "categ")) or 2 * len(present) < filled.sum():
            reasons[name] = "not numbers"
        elif is_share(name):
            reasons[name] = "a share, not a count"
        elif name.casefold() in coordinates or (fractional and (present < 0).any()):
            reasons[name] = "a coordinate"
        elif (values > total)[filled].mean() > 0.5:
            reasons[name] = "larger than the whole brain's count"
        elif name not in regions and any(map(_COVARIATE_WORDS.fullmatch, _words(name))):
            reasons[name] = "its name is that of a covariate"
        elif (
            fractional
            and whole
            and (len(regions) > 1 or present.max() <= 1 < np.nanmin(total) < np.inf)
        ):
            reasons[name] = "fractions among columns of counts"
    return reasons


def exact_sums(counts: pd.DataFrame, candidates: Collection[str]) -> dict[str, list[str]]:
    """Those ``candidates`` that equal a sum of other columns in every brain, with their parts."""
    matrix, names = counts.fillna(0).to_numpy(), counts.columns.to_numpy()
    found: dict[str, list[str]] = {}
    if len(names) > _MAX_SEARCHED:
        return found
    # Smaller columns first, so that nested sums are out of the way.
    for index in np.lexsort([-np.arange(len(names)), matrix.sum(axis=0)]):
        total = matrix[:, index]
        fits = (matrix <= total[:, None] * (1 + 1e-9)).all(axis=0) & matrix.any(axis=0)
        fits &= ~counts.columns.isin([names[index], *found])
        # Small counts in a few brains match by accident. Each brain's match is worth the bits of
        # Poisson noise plus 10% scatter, and each part costs those that it takes to choose it.
        bits = np.log2(1 + np.hypot(np.sqrt(total), 0.1 * total)).sum() - _MARGIN
        if names[index] in candidates and fits.any() and bits > 0:
            parts = optimize.nnls(matrix[:, fits], total, maxiter=100 * fits.sum())[0] > 0.5
            exact = np.allclose(matrix[:, fits][:, parts].sum(axis=1), total, rtol=1e-6)
            if exact and bits > (parts.sum() + 1) * np.log2(len(names)):
                found[names[index]] = list(names[fits][parts])
    return found
