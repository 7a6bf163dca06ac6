"""Turn the columns that describe brains into groups and predictors."""

from itertools import product

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.tracing.checks import Names, as_list, warn
from neurocensus.tracing.columns import as_numbers, is_blank
from neurocensus.tracing.table import Brains

MAX_GROUPS = 12


def labels_of(column: pd.Series) -> np.ndarray:
    """The column as text, with an empty string for a blank. Spaces around a label do not count."""
    text = column.astype(object).map(lambda v: f"{v:.15g}" if isinstance(v, float) else str(v))
    labels = text.str.strip().where(~is_blank(column), "").to_numpy(dtype=object)
    spellings: dict[str, str] = {}
    for label in labels:
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            raise InputError(
                f"Column {column.name!r} has both {other!r} and {label!r}. Spell them alike if "
                "they are the same, or give them names that differ by more than case."
            )
    return labels


def levels_of(column: pd.Series) -> list[str]:
    """The distinct labels: in a categorical's own order, by size if numbers, else sorted."""
    filled = column[~is_blank(column)]
    if isinstance(filled.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(filled):
        return list(dict.fromkeys(labels_of(filled.sort_values())))
    return sorted(set(labels_of(filled)), key=str.casefold)


def groups_of(brains: Brains, group: Names) -> dict[str, np.ndarray]:
    """Which brains are in each group. A brain with a blank is in none.

    Two columns make a group of each combination that occurs, named as in ``PT + saline``.
    """
    columns = [brains.table[name] for name in as_list(group)]
    if not 0 < len(columns) <= 2:
        raise InputError(f"Give one or two columns of groups, not {len(columns)}.")
    labels = np.array([labels_of(column) for column in columns]).T
    present = set(map(tuple, labels))
    levels = [level for level in product(*map(levels_of, columns)) if level in present]
    if not levels:
        raise InputError(f"No brain has a value in column {listing(map(repr, as_list(group)))}.")
    if len(levels) > MAX_GROUPS:
        raise InputError(
            f"Column {listing(map(repr, as_list(group)))} has {len(levels)} different values, and "
            f"at most {MAX_GROUPS} groups can be compared. Use a measurement as a covariate."
        )
    for name in as_list(group):
        _warn_of_blanks(brains, name)
    return {" + ".join(level): (labels == level).all(axis=1) for level in levels}


def group_terms(brains: Brains, group: Names | None) -> list[np.ndarray]:
    """Design columns that give each group its own level, and so do the brains without a group.

    They are centred, so that the intercept is that of the average brain.
    """
    members = [] if group is None else list(groups_of(brains, group).values())
    if members and not (grouped := np.any(members, axis=0)).all():
        members.append(~grouped)
    return [keep - keep.mean() for keep in members[1:]]


def predictors_of(brains: Brains, column: str, *, categorical: bool = False) -> list[np.ndarray]:
    """Design columns for a covariate: a standardised number, or indicators of its categories."""
    values = brains.table[column]
    blank = is_blank(values)
    _warn_of_blanks(brains, column)
    numbers = as_numbers(values)
    text = ~np.isfinite(numbers) & ~blank
    if (
        categorical
        or isinstance(values.dtype, pd.CategoricalDtype)
        or 2 * text.sum() >= (~blank).sum()
    ):
        labels = labels_of(values)
        return [np.where(blank, np.nan, labels == level) for level in levels_of(values)[1:]]
    if text.any():
        raise InputError(
            f"Brain {brains.ids[text][0]!r} has {values[text].iloc[0]!r} in column {column!r}, "
            "where the others have numbers."
        )
    return [(numbers - np.nanmean(numbers)) / (np.nanstd(numbers) or 1)]


def _warn_of_blanks(brains: Brains, column: str) -> None:
    blank = is_blank(brains.table[column])
    if blank.any():
        warn(
            f"Column {column!r} is blank for {listing(brains.ids[blank])}, left out wherever that "
            "column is used."
        )
