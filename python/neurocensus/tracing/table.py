"""Check a table of brains, and hold it in the form that the analyses use."""

import warnings
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from neurocensus.errors import InputError
from neurocensus.tracing.columns import (
    BRAIN,
    INPUTS,
    STARTERS,
    as_numbers,
    classify_counts,
    describes_brain,
    is_blank,
)

MAX_BRAINS = 2_000
MAX_COLUMNS = 5_000
MAX_VALUES = 250_000
MAX_COUNT = 1e12


class TooFewBrains(InputError):
    """The table is sound, but too small for one analysis."""


@dataclass(frozen=True)
class Brains:
    """A checked table. Every function takes one in place of a DataFrame, and skips the checks."""

    table: pd.DataFrame
    ids: np.ndarray
    starters: np.ndarray
    #: ``inputs``, the whole brain, then the areas.
    names: list[str]
    #: One row for each name, one column for each brain. NaN where an area was not counted.
    counts: np.ndarray
    #: ``column``, ``role`` and ``reason`` for each column of the table.
    roles: pd.DataFrame
    #: Areas that contain other areas.
    pooled: frozenset[str]

    @property
    def areas(self) -> list[str]:
        return self.names[1:]

    @property
    def is_area(self) -> np.ndarray:
        return np.arange(len(self.names)) > 0

    @property
    def total(self) -> np.ndarray:
        return self.counts[0]

    @property
    def log_starters(self) -> np.ndarray:
        return np.log10(self.starters)

    def of(self, area: str) -> np.ndarray:
        """One area's counts."""
        return self.counts[self.row(area)]

    def row(self, area: str) -> int:
        if area not in self.names:
            raise InputError(f"{area!r} is not one of the areas: {listing(self.names)}.")
        return self.names.index(area)

    def describe_columns(self) -> str:
        """Say which columns were taken as areas, and which were not."""
        text = f"Areas ({len(self.areas)}): {listing(self.areas) or 'none'}."
        for role, label in [
            ("pooled", "containing other areas"),
            ("remainder", "the rest of the brain"),
            ("covariate", "not counts of input cells"),
        ]:
            if len(names := self.roles["column"][self.roles["role"] == role]):
                text += f" Left out as {label}: {listing(names)}."
        return text

    def only(self, areas: Iterable[str]) -> "Brains":
        """The whole brain and some of the areas."""
        names = list(dict.fromkeys([INPUTS, *areas]))
        return replace(self, names=names, counts=self.counts[[self.row(name) for name in names]])

    def where(self, keep: np.ndarray) -> "Brains":
        """Some of the brains."""
        return replace(
            self,
            table=self.table[keep],
            ids=self.ids[keep],
            starters=self.starters[keep],
            counts=self.counts[:, keep],
        )


Table: TypeAlias = pd.DataFrame | Brains
Names: TypeAlias = str | Sequence[str]


def listing(names: Iterable[object], limit: int = 25) -> str:
    """Names separated by commas, cut short when there are many."""
    names = list(names)
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(str, names[:limit])) + more


def as_list(names: Names | None) -> list[str]:
    """One name, several or none, as a list without repeats."""
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))


def find_areas(table: Table, *, areas: Names | None = None, covariates: Names = ()) -> pd.DataFrame:
    """Say how each column is used: ``column``, ``role`` and ``reason``.

    The roles are ``brain``, ``starters``, ``whole brain``, ``area``, and for columns that are
    left out ``pooled``, ``remainder``, ``covariate`` and ``not listed``.
    """
    return prepare(table, areas=areas, covariates=covariates).roles


def prepare(table: Table, *, areas: Names | None = None, covariates: Names = ()) -> Brains:
    """Check a table with one row per brain, and choose its areas unless ``areas`` lists them.

    ``starters`` is required. Without an ``inputs`` column the whole brain is the sum of the
    areas. ``covariates`` are never taken as areas.
    """
    covariates = as_list(covariates)
    if isinstance(table, Brains):
        require_columns(table.table, covariates)
        return table if areas is None else table.only(as_list(areas))
    table = _tidy(table)
    require_columns(table, [STARTERS, *covariates, *as_list(areas)])
    ids = brain_ids(table)
    starters = checked_numbers(table, STARTERS, ids, positive=True)

    fixed = {BRAIN: "brain", STARTERS: "starters", INPUTS: "whole brain"}
    roles = {name: (role, "") for name, role in fixed.items()}
    if areas is None:
        described = describes_brain(table, covariates)
        roles |= {name: ("covariate", reason) for name, reason in described.items()}
        counted = [name for name in table if name not in roles]
    else:
        counted = [name for name in as_list(areas) if name not in roles]
    if not counted and INPUTS not in table:
        raise InputError(
            f"The table has no counts of input cells. Its columns are {listing(table)}: "
            "name the whole brain's column, or list the areas."
        )
    counts = pd.DataFrame(
        {name: checked_numbers(table, name, ids) for name in counted}, index=table.index
    )
    pooled, remainders = classify_counts(counts)
    if areas is None:
        roles |= dict.fromkeys(remainders, ("remainder", "counted in the whole brain only"))
        roles |= {name: ("pooled", f"contains {listing(pooled[name])}") for name in pooled}
    chosen = [name for name in counted if name not in roles]
    roles |= dict.fromkeys(chosen, ("area", ""))
    rows = [(name, *roles.get(name, ("not listed", ""))) for name in table]
    return Brains(
        table,
        ids,
        starters,
        [INPUTS, *chosen],
        np.vstack([_whole_brain(table, ids, counts, pooled), counts[chosen].to_numpy(float).T]),
        pd.DataFrame(rows, columns=["column", "role", "reason"]),
        frozenset(name for name in pooled if not set(pooled[name]).isdisjoint(chosen)),
    )


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise InputError("Give a DataFrame with one row per brain, as nc.tracing.read returns.")
    if not 0 < len(table) <= MAX_BRAINS or table.shape[1] > MAX_COLUMNS or table.size > MAX_VALUES:
        raise InputError(
            f"The table has {len(table):,} brains and {table.shape[1]:,} columns; 1 to "
            f"{MAX_BRAINS:,} brains and at most {MAX_COLUMNS:,} columns can be analysed, with "
            f"{MAX_VALUES:,} values in all."
        )
    table = table.rename(columns=str)
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()][0]
        raise InputError(f"Two columns are named {repeated!r}. Rename or remove one.")
    if BRAIN not in table:
        table = pd.concat([pd.Series(table.index.map(str), table.index, name=BRAIN), table], axis=1)
    return table.reset_index(drop=True)


def require_columns(table: pd.DataFrame, names: Iterable[str]) -> None:
    """Refuse a name that is not a column."""
    for name in names:
        if name not in table:
            raise InputError(f"The table has no column {name!r}. It has {listing(table, 60)}.")


def brain_ids(table: pd.DataFrame) -> np.ndarray:
    """The brains' names, which must be present and distinct."""
    blank = is_blank(table[BRAIN])
    if blank.any():
        raise InputError(f"Row {blank.argmax() + 1} has no name in column {BRAIN!r}.")
    ids = table[BRAIN].astype(str).str.strip()
    if ids.duplicated().any():
        raise InputError(
            f"Brain {ids[ids.duplicated()].iloc[0]!r} appears more than once in column {BRAIN!r}. "
            "Give each brain one row and a name of its own."
        )
    return ids.to_numpy(dtype=object)


def checked_numbers(
    table: pd.DataFrame, name: str, ids: np.ndarray, *, positive: bool = False
) -> np.ndarray:
    """A column of counts. With ``positive``, neither a zero nor a blank is allowed."""
    column = table[name]
    values, blank = as_numbers(column), is_blank(column)
    valid = (values <= MAX_COUNT) & (values > 0 if positive else values >= 0)
    wrong = ~valid if positive else ~valid & ~blank
    if not wrong.any():
        return values
    row = wrong.argmax()
    value = repr(column.iloc[row]) if np.isnan(values[row]) else f"{values[row]:g}"
    need = (
        "Every brain needs a count above zero there: correct it, or leave the brain out."
        if positive
        else "A count is a number from zero up, or blank if the area was not imaged."
    )
    found = "no value" if blank[row] else value
    raise InputError(f"Brain {ids[row]!r} has {found} in column {name!r}. {need}")


def _whole_brain(
    table: pd.DataFrame, ids: np.ndarray, counts: pd.DataFrame, pooled: dict[str, list[str]]
) -> np.ndarray:
    # What each column adds to the others: all of a leaf, and what a parent has beyond its parts.
    own = counts.copy()
    for parent, parts in pooled.items():
        beyond = (counts[parent] - counts[parts].sum(axis=1, skipna=False)).clip(lower=0)
        own[parent] = beyond if (beyond > 1e-6 * counts[parent]).any() else 0.0
    if INPUTS in table:
        total = checked_numbers(table, INPUTS, ids)
        _warn_of_excess(ids, own, total)
        return total
    blank = own.isna()
    complete = ~blank.any(axis=1)
    if complete.all():
        return own.sum(axis=1).to_numpy()
    if complete.mean() >= 0.5 or blank.any().all():
        warn(
            f"The whole brain's count is unknown for {listing(ids[~complete])}: it is the sum of "
            "the areas, and some are blank."
        )
        return own.sum(axis=1, skipna=False).to_numpy()
    warn(
        "Most brains have a blank area, so the whole brain is the sum of the areas counted in "
        f"every brain. It leaves out {listing(own.columns[blank.any()])}."
    )
    return own.loc[:, ~blank.any()].sum(axis=1).to_numpy()


def _warn_of_excess(ids: np.ndarray, own: pd.DataFrame, total: np.ndarray) -> None:
    excess = own.sum(axis=1).to_numpy() > 1.01 * total
    if excess.any():
        warn(
            f"The areas add up to more than column {INPUTS!r} in {listing(ids[excess])}. Check "
            "those counts, and whether one area contains another."
        )


def warn(message: str) -> None:
    """Tell the user something that affects how a result is read."""
    warnings.warn(message, UserWarning, stacklevel=3)


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse an option that is not one of the choices."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {listing(choices)}.")


def require_between(name: str, value: float, low: float, high: float) -> None:
    """Refuse an option out of range, or NaN."""
    if not low <= value <= high:
        raise InputError(f"{name} must be between {low:,.10g} and {high:,.10g}, not {value:g}.")
