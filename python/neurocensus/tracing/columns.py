"""Decide which columns of a table are areas."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from neurocensus.tracing.hierarchy import pooled_columns

BRAIN, STARTERS, INPUTS = "brain", "starters", "inputs"

_COVARIATE_WORDS = re.compile(
    r"starters?|frac|fractions?|proportion|ratio|percent|percentage|pct|%|index|convergence|mean"
    r"|age|weight|sex|gender|genotype|strain|condition|treatment|treated|batch|cohort|litter"
    r"|cage|id|animal|mouse|subject|sample|replicate|experiment|study|lab|unnamed|date|dob|year"
    r"|days?|weeks?|months?|hours?|dpi|survival|dose|titer|titre|injection|injected|depth|bregma"
    r"|coordinates?|thickness|sections?|slices?|notes?|comments?|keep|included?|excluded?|qc"
)
_COVARIATE_NAMES = re.compile(r"(\w+ )?(vol|volume|group|line|time)( \w+)?|n|no|number|run")
#: In lower case only: MM is the medial mammillary nucleus.
_UNIT = re.compile(r".*[\W_]([nu\u00b5\u03bc][lLm]|mm|mg)[)\]]?")
#: Real counts are never equal in this many brains.
_TOO_STEADY = 10
_REMAINDER = re.compile(
    r"(rest|remainder|others?|unassigned|elsewhere)( of( the)? brain| areas| regions)?"
)
#: A whole atlas has areas of these names; a narrow table with a full set has coordinates.
_COORDINATES, _NARROW = ({"ap", "ml", "dv"}, {"x", "y", "z"}), 100


def as_numbers(column: pd.Series) -> np.ndarray:
    """The column as floats, with NaN for a blank or for text."""
    if not pd.api.types.is_numeric_dtype(column):
        column = pd.to_numeric(column, errors="coerce")
    return column.to_numpy(dtype=float, na_value=np.nan)


def is_blank(column: pd.Series) -> np.ndarray:
    """Which cells are empty, or hold only spaces."""
    cells = column.to_numpy(dtype=object)
    return pd.isna(cells) | np.array([isinstance(c, str) and not c.strip() for c in cells], bool)


def describes_brain(table: pd.DataFrame, named: Collection[str]) -> dict[str, str]:
    """The columns that are not counts of input cells, each with the reason."""
    words = {name: _words(name) for name in table if name not in (BRAIN, STARTERS, INPUTS)}
    names = set(words.values()) if len(words) < _NARROW else set()
    coordinates = {axis for axes in _COORDINATES if axes <= names for axis in axes}
    total = as_numbers(table[INPUTS]) if INPUTS in table else np.inf
    reasons = {}
    for name, text in words.items():
        if name in named:
            reasons[name] = "named as a covariate"
        elif (
            text in coordinates
            or _UNIT.fullmatch(name)
            or _COVARIATE_NAMES.fullmatch(text)
            or any(map(_COVARIATE_WORDS.fullmatch, text.split()))
        ):
            reasons[name] = "its name is that of a covariate"
        elif reason := _unlike_counts(table[name], total):
            reasons[name] = reason
    rest = {name: _present(table[name]) for name in words if name not in reasons}
    whole = {name for name, values in rest.items() if (values == values.round()).all()}
    if len(whole) > len(rest) / 2:
        for name in rest.keys() - whole:
            if rest[name].max() <= 1 or "/" in name:
                reasons[name] = "fractions among columns of counts"
    return reasons


def _present(column: pd.Series) -> np.ndarray:
    values = as_numbers(column)
    return values[~np.isnan(values)]


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID$)", " ", name)
    return " ".join(re.findall(r"[^\W_]+|%", spaced.lower()))


def _unlike_counts(column: pd.Series, total: np.ndarray | float) -> str | None:
    filled, values = ~is_blank(column), _present(column)
    if not filled.any():
        return "empty"
    kind = pd.api.types.infer_dtype(column)
    if kind.startswith(("bool", "date", "time", "categorical")) or 2 * len(values) < filled.sum():
        return "not numbers"
    if len(values) >= _TOO_STEADY and values[0] > 0 and (values == values[0]).all():
        return "the same in every brain"
    if (values < 0).any() and (values != values.round()).mean() > 0.5:
        return "signed fractions, not counts"
    if (as_numbers(column) > total)[filled].mean() > 0.5:
        return "larger than the whole brain's count"
    return None


def classify_counts(counts: pd.DataFrame) -> tuple[dict[str, list[str]], list[str]]:
    """The pooled columns with their parts, and the columns that hold the rest of the brain."""
    return pooled_columns(counts), [name for name in counts if _REMAINDER.fullmatch(_words(name))]
