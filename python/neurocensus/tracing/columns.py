"""Decide which columns of a table are areas."""

import re
from collections.abc import Collection

import pandas as pd

from neurocensus.tracing.hierarchy import pooled_columns

BRAIN, STARTERS, INPUTS = "brain", "starters", "inputs"

_COVARIATE_WORDS = re.compile(
    r"starters?|frac|fractions?|proportion|ratio|percent|percentage|pct|%|index|convergence|mean"
    r"|age|weight|sex|gender|genotype|strain|condition|treatment|treated|batch|cohort|litter"
    r"|cage|id|animal|mouse|subject|sample|replicate|experiment|study|lab|unnamed|date|dob|year"
    r"|days?|weeks?|months?|hours?|dpi|survival|dose|titer|titre|injection|injected|depth|bregma"
    r"|coordinates?|thickness|sections?|slices?|notes?|comments?"
)
_COVARIATE_NAMES = re.compile(r"(\w+ )?(vol|volume|group|line|time)( \w+)?|n|no|number|run")
#: In lower case only: MM is the medial mammillary nucleus.
_UNIT = re.compile(r".*[\W_]([nu\u00b5\u03bc][lLm]|mm|mg)[)\]]?")
_REMAINDER = re.compile(
    r"(rest|remainder|others?|unassigned|elsewhere)( of( the)? brain| areas| regions)?"
)
#: A whole atlas has areas of these names; a narrow table with a full set has coordinates.
_COORDINATES, _NARROW = ({"ap", "ml", "dv"}, {"x", "y", "z"}), 100


def as_numbers(column: pd.Series) -> pd.Series:
    """The column as floats, with NaN for a blank or for text."""
    return pd.to_numeric(column, errors="coerce").astype(float)


def is_blank(column: pd.Series) -> pd.Series:
    """Which cells are empty, or hold only spaces."""
    return column.isna() | column.astype(str).str.strip().eq("")


def describes_brain(table: pd.DataFrame, named: Collection[str]) -> dict[str, str]:
    """The columns that are not counts of input cells, each with the reason."""
    words = {name: _words(name) for name in table if name not in (BRAIN, STARTERS, INPUTS)}
    names = set(words.values()) if len(words) < _NARROW else set()
    coordinates = {axis for axes in _COORDINATES if axes <= names for axis in axes}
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
        elif reason := _unlike_counts(table, name):
            reasons[name] = reason
    rest = {name: as_numbers(table[name]).dropna() for name in words if name not in reasons}
    whole = {name for name, values in rest.items() if (values % 1 == 0).all()}
    if len(whole) > len(rest) / 2:
        for name in rest.keys() - whole:
            if rest[name].max() <= 1:
                reasons[name] = "fractions among columns of counts"
    return reasons


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID$)", " ", name)
    return " ".join(re.findall(r"[^\W_]+|%", spaced.lower()))


def _unlike_counts(table: pd.DataFrame, name: str) -> str | None:
    filled = table[name][~is_blank(table[name])]
    if filled.empty:
        return "empty"
    if pd.api.types.infer_dtype(filled).startswith(("bool", "date", "time", "categorical")):
        return "not numbers"
    values = as_numbers(filled)
    if values.isna().mean() > 0.5:
        return "not numbers"
    if (values < 0).any() and (values.dropna() % 1 != 0).mean() > 0.5:
        return "signed fractions, not counts"
    if INPUTS in table and (values > as_numbers(table[INPUTS])[values.index]).mean() > 0.5:
        return "larger than the whole brain's count"
    return None


def classify_counts(counts: pd.DataFrame) -> tuple[dict[str, list[str]], list[str]]:
    """The pooled columns with their parts, and the columns that hold the rest of the brain."""
    return pooled_columns(counts), [name for name in counts if _REMAINDER.fullmatch(_words(name))]
