"""Check a table of brains, and hold it in the form that the analyses use."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.tracing.anatomy import Site, doubted_sides, side_named, split_side
from neurocensus.tracing.areas import Areas, by_injected_side, refuse_shares, sites_of
from neurocensus.tracing.atlas import Atlas, allen_mouse, read_atlas
from neurocensus.tracing.checks import Names, as_list, warn
from neurocensus.tracing.choice import UNKNOWN, Choice
from neurocensus.tracing.columns import (
    BRAIN,
    INPUTS,
    STARTERS,
    as_numbers,
    is_blank,
    is_remainder,
)

MAX_BRAINS = 2_000
MAX_COLUMNS = 5_000
MAX_VALUES = 250_000
MAX_COUNT = 1e12
_SIDE = "side"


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
    #: Where the atlas puts each area that it knows.
    sites: Mapping[str, Site] = field(repr=False)
    atlas: Atlas | None = field(repr=False)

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

    @property
    def separate(self) -> np.ndarray:
        """Which rows of ``counts`` are areas that contain no others."""
        return self.is_area & ~np.isin(self.names, list(self.pooled))

    @property
    def cells(self) -> np.ndarray:
        """The mean count of each row."""
        counted = (~np.isnan(self.counts)).sum(axis=1)
        return np.nansum(self.counts, axis=1) / np.where(counted > 0, counted, np.nan)

    def anatomy(self) -> pd.DataFrame:
        """Each ``area`` with its ``acronym``, ``name``, ``id``, ``parent`` and ``hemisphere``."""
        rows = []
        for area in self.names:
            row: dict[str, Any] = {"area": area, "hemisphere": split_side(area)[1]}
            if self.atlas and (site := self.sites.get(area)):
                region, *above = self.atlas.lineage(site.region)
                row |= vars(region) | {"parent": above[0].acronym if above else None}
            rows.append(row)
        columns = ["area", "acronym", "name", "id", "parent", "hemisphere"]
        return pd.DataFrame(rows, columns=columns).astype({"id": "Int64"})

    def of(self, area: str) -> np.ndarray:
        """One area's counts."""
        return self.counts[self.row(area)]

    def row(self, area: str) -> int:
        if area not in self.names:
            raise InputError(f"{area!r} is not one of the areas: {listing(self.names)}.")
        return self.names.index(area)

    def describe_columns(self, *, covariates: bool = True) -> str:
        """Say which columns were taken as areas, and which were not."""
        text = f"Areas ({len(self.areas)}): {listing(self.areas, 25) or 'none'}."
        for role, label in [
            ("pooled", "containing other areas"),
            ("part", "lying within an area"),
            ("remainder", "the rest of the brain"),
            *[("covariate", "not counts of input cells")] * covariates,
        ]:
            if len(names := self.roles["column"][self.roles["role"] == role]):
                text += f" Left out as {label}: {listing(names, 12)}."
        if covariates and len(unknown := self.roles["column"][self.roles["reason"] == UNKNOWN]):
            text += f" The atlas has no {listing(unknown)}: list any that are areas with --areas."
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


def find_areas(table: Table, **options: Any) -> pd.DataFrame:
    """Say how :func:`prepare` uses each column: ``column``, ``role`` and ``reason``.

    The roles are ``brain``, ``starters``, ``whole brain``, ``area``, and for columns that are
    left out ``pooled``, ``part``, ``remainder``, ``covariate`` and ``not listed``.
    """
    return prepare(table, **options).roles


def prepare(
    table: Table,
    *,
    areas: Names | None = None,
    covariates: Names = (),
    atlas: str | os.PathLike[str] | None = None,
    level: str | int | None = None,
    nested: bool | None = None,
    side: str | None = None,
    pool_hemispheres: bool = False,
    trust_sides: bool = False,
) -> Brains:
    """Check a table with one row per brain and a column ``starters``, and choose its areas.

    Parameters
    ----------
    areas
        Columns, patterns such as ``"area_*"``, or regions of the atlas, which are added up from
        their parts. By default, the columns that the atlas knows. Without ``inputs`` the whole
        brain is their sum, so a column that may or may not be an area is refused.
    covariates
        Columns that are never areas.
    atlas
        A file with the hierarchy of regions, or ``"none"``. The default is the Allen mouse atlas.
    level
        Add the areas up to ``"divisions"``, ``"summary"``, ``"finest"``, ``"layers"`` or a depth.
    nested
        Whether regions include their parts. By default their counts show which.
    side
        The injected side, unless a column ``side`` gives it. It makes columns of left and right
        ipsilateral and contralateral. Without it they are added, as with ``pool_hemispheres``.
    trust_sides
        Accept brains with most of their cells opposite the injected side.
    """
    covariates = as_list(covariates)
    if isinstance(table, Brains):
        require_columns(table.table, covariates)
        if atlas or level is not None or nested is not None or side or pool_hemispheres:
            raise InputError("These brains are prepared already. Give the anatomy to prepare.")
        return table if areas is None else table.only(as_list(areas))
    if areas is not None and level is not None:
        raise InputError("Give --areas or --level, not both.")
    table = _tidy(table)
    require_columns(table, [STARTERS, *covariates])
    ids = brain_ids(table)
    starters = checked_numbers(table, STARTERS, ids, positive=True)
    total = checked_numbers(table, INPUTS, ids) if INPUTS in table else None
    tree = None if str(atlas) == "none" else read_atlas(Path(atlas)) if atlas else allen_mouse()
    columns = Choice(table, covariates, areas, tree)
    counts = pd.DataFrame(
        {name: checked_numbers(table, name, ids) for name in columns.counted}, index=table.index
    )
    origins: dict[str, list[str]] = {}
    if areas is None or columns.regions or pool_hemispheres:
        injected = _injected(table, ids, side) if columns.has_left else None
        counts, origins = by_injected_side(counts, injected, pool=pool_hemispheres)
    sites = sites_of(counts, tree) if tree and columns.in_atlas else {}
    layout = Areas(counts, sites, tree, nested)
    if origins and not trust_sides:
        _check_sides(ids, layout.own)
    if areas is None:
        layout = columns.without_unknown(layout, total)
        members = {a: c for a, c in layout.at(level).items() if not is_remainder(a)}
    else:
        members = columns.listed_members(layout, origins)
    if not members and total is None:
        raise InputError(
            f"The table has no counts of input cells. Its columns are {listing(table, 25)}: "
            "name the whole brain's column, or list the areas."
        )
    refuse_shares(layout.own, total, list(members))
    values = [sum(counts[name].to_numpy() for name in names) for names in members.values()]
    return Brains(
        table,
        ids,
        starters,
        [INPUTS, *members],
        np.vstack([_whole_brain(ids, layout, total), *values]),
        columns.roles(layout, members, origins),
        layout.overlapping(members),
        sites_of(members, tree) if tree and sites else {},
        tree,
    )


def _injected(table: pd.DataFrame, ids: np.ndarray, side: str | None) -> np.ndarray | None:
    """Each brain's injected side, or None if no brain has one."""
    column = next((table[name] for name in table if name.casefold() == _SIDE), None)
    words = np.full(len(ids), side or "", dtype=object)
    if column is not None:
        words = np.where(is_blank(column), words, column.astype(str).str.strip())
    if not any(words):
        warn("No injected side is given (--side), so left and right are added together.")
        return None
    for name, word in zip(ids, words, strict=True):
        if not side_named(word):
            raise InputError(f"The side of brain {name!r} is {word!r}, not left or right.")
    return np.array([side_named(word) for word in words])


def _check_sides(ids: np.ndarray, own: pd.DataFrame) -> None:
    sides = np.array([split_side(name)[1] for name in own])
    ipsi, contra = (own.loc[:, sides == s].sum(axis=1).to_numpy() for s in ("ipsi", "contra"))
    if doubt := doubted_sides(ids, ipsi, contra):
        raise InputError(doubt)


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


def _whole_brain(ids: np.ndarray, layout: Areas, total: np.ndarray | None) -> np.ndarray:
    own = layout.own
    if total is not None:
        _warn_of_excess(ids, own, total)
        return total
    if layout.roots:
        return layout.counts[layout.roots].sum(axis=1, skipna=False).to_numpy()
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
