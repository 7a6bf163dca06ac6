"""Compare groups of brains at equal numbers of starters."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.tracing.checks import Names, as_list, warn
from neurocensus.tracing.columns import INPUTS
from neurocensus.tracing.comparison import Comparison
from neurocensus.tracing.covariates import groups_of, predictors_of
from neurocensus.tracing.lines import starter_range
from neurocensus.tracing.statistics.testing import LEVEL, false_discovery
from neurocensus.tracing.table import Brains, Table, TooFewBrains, prepare


class Grouped:
    """Brains with a group and every covariate."""

    def __init__(self, table: Table, group: Names, areas: Names | None, adjust: Names = ()) -> None:
        brains = prepare(table, areas=areas, covariates=[*as_list(group), *as_list(adjust)])
        covariates = [column for name in as_list(adjust) for column in predictors_of(brains, name)]
        complete = ~np.isnan([brains.starters, *covariates]).any(axis=0)
        members = {name: keep & complete for name, keep in groups_of(brains, group).items()}
        self.members = {name: keep for name, keep in members.items() if keep.any()}
        if len(self.members) < 2:
            raise TooFewBrains(
                f"Column {listing(map(repr, as_list(group)))} must hold at least two groups to "
                f"compare; it has {listing(self.members) or 'none'}."
            )
        self.brains, self._covariates = brains, covariates

    def of(self, name: str) -> Brains:
        return self.brains.where(self.members[name])

    def within(self, names: Sequence[str]) -> np.ndarray:
        return np.any([self.members[name] for name in names], axis=0)

    def comparison(
        self, names: Sequence[str], effects: Sequence[np.ndarray] | None = None
    ) -> Comparison:
        """The model for some groups' brains: by default, of each group against the last."""
        keep = self.within(names)
        effects = effects or [1.0 * self.members[name] for name in names[:-1]]
        adjustment = [column[keep] for column in self._covariates]
        return Comparison(self.brains.where(keep), adjustment, [e[keep] for e in effects])

    def confounded(self, sets: Sequence[np.ndarray]) -> np.ndarray:
        """For each area, whether some sets of brains split in two with no starters in common."""
        low, high = np.array([starter_range(self.brains.where(s)) for s in sets]).transpose(1, 2, 0)
        order = np.argsort(low, axis=1)
        reached = np.fmax.accumulate(np.take_along_axis(high, order, axis=1), axis=1)
        gaps = np.take_along_axis(low, order, axis=1)[:, 1:] > reached[:, :-1]
        return gaps.sum(axis=1) > 0

    def pairs(self, reference: str | None) -> list[tuple[str, str]]:
        if reference is None:
            return list(combinations(self.members, 2))
        if reference not in self.members:
            raise InputError(f"The reference {reference!r} is not one of {listing(self.members)}.")
        return [(name, reference) for name in self.members if name != reference]

    def warn_if_confounded(self, a: str, b: str) -> None:
        x_a, x_b = self.of(a).starters, self.of(b).starters
        if x_a.min() > x_b.max() or x_b.min() > x_a.max():
            warn(
                f"Groups {a} ({x_a.min():g} to {x_a.max():g} starters) and {b} ({x_b.min():g} to "
                f"{x_b.max():g}) are confounded with starters: their ranges do not overlap, so a "
                "difference between them cannot be told from a bend in the curve."
            )


def _counted(brains: Brains) -> np.ndarray:
    return (~np.isnan(brains.counts)).sum(axis=1)


def compare_groups(
    table: Table, group: Names, *, areas: Names | None = None, adjust: Names = ()
) -> pd.DataFrame:
    """Test whether any of the groups in column ``group`` differ in inputs at equal starters.

    This is analysis of covariance on log counts, or negative binomial regression in areas with
    zeros. ``adjust`` names further covariates to hold equal. Two columns make a group of each
    combination of their values.

    Returns ``n``, the mean count ``cells``, ``method``, ``curved`` (the line in log starters was
    allowed to bend), ``F``, ``p``, ``q`` (Benjamini-Hochberg over the areas; the whole brain keeps
    its p), ``confounded`` (starter ranges do not overlap), ``differs`` (q < 0.05 and not
    confounded), and ``interaction_p`` and ``interaction_q`` for unequal slopes.

    The columns that start with ``relative_`` test each area against the rest of its brain, and so
    ignore a change that all areas share. ``pattern_p`` is one such test of all areas together.
    """
    grouped = Grouped(table, group, areas, adjust)
    names = list(grouped.members)
    for a, b in grouped.pairs(None):
        grouped.warn_if_confounded(a, b)
    brains, model = grouped.brains.where(grouped.within(names)), grouped.comparison(names)
    tests = model.tests(range(len(names) - 1), grouped.confounded(list(grouped.members.values())))
    columns = {"area": brains.names, "n": _counted(brains), "cells": brains.cells}
    return pd.DataFrame(columns | tests | model.unequal_slopes())


def compare_pairs(
    table: Table,
    group: Names,
    *,
    areas: Names | None = None,
    adjust: Names = (),
    reference: str | None = None,
) -> pd.DataFrame:
    """Compare each pair of groups, or each group with ``reference``, at equal starters.

    A pair uses only its own brains. Returns the columns of :func:`compare_groups` for each
    ``group_a`` and ``group_b``, with ``n_a`` and ``n_b``. These come also with the prefix
    ``relative_``:

    - ``effect`` (a minus b in log10 units) and its ``se``.
    - ``fold_change`` (a over b) with the 95% limits ``fold_low`` and ``fold_high``.
    - ``cells_changed``: the cells per brain that the fold change amounts to.
    - ``detectable``: the fold change, up or down, that had an 80% chance of being found.
    - ``q`` corrects for the areas of one pair. ``q_all_pairs`` also corrects for the number of
      pairs, and decides ``differs``. ``pattern_q`` corrects ``pattern_p`` for the pairs.
    """
    grouped = Grouped(table, group, areas, adjust)
    chosen, parts = grouped.pairs(reference), []
    for a, b in chosen:
        grouped.warn_if_confounded(a, b)
        model = grouped.comparison([a, b])
        columns = {
            "group_a": a,
            "group_b": b,
            "area": grouped.brains.names,
            "n_a": _counted(grouped.of(a)),
            "n_b": _counted(grouped.of(b)),
            "cells": grouped.brains.where(grouped.within([a, b])).cells,
        }
        tests = model.tests([0], grouped.confounded([grouped.members[a], grouped.members[b]]))
        parts.append(
            pd.DataFrame(columns | model.sizes(0, len(chosen)) | tests | model.unequal_slopes())
        )
    pairs = pd.concat(parts, ignore_index=True)
    whole = (pairs["area"] == INPUTS).to_numpy()
    for prefix in ("", "relative_"):
        p = pairs[f"{prefix}p"].to_numpy()
        q = np.where(whole, false_discovery(p, whole), false_discovery(p, ~whole))
        pairs.insert(pairs.columns.get_loc(f"{prefix}q") + 1, f"{prefix}q_all_pairs", q)
        pairs[f"{prefix}differs"] = (q < LEVEL) & ~pairs["confounded"]
    pattern = false_discovery(pairs["pattern_p"].to_numpy()[whole])
    return _relative_last(pairs.assign(pattern_q=np.repeat(pattern, len(grouped.brains.names))))


def _relative_last(table: pd.DataFrame) -> pd.DataFrame:
    return table[sorted(table, key=lambda name: (name.startswith("pattern"), "relative_" in name))]


def compare_factors(
    table: Table, factors: Sequence[str], *, areas: Names | None = None, adjust: Names = ()
) -> pd.DataFrame:
    """Test two factors, such as genotype and drug, and their interaction, at equal starters.

    Returns the tests of :func:`compare_groups` for each ``term``. A factor's effect is its mean
    over the other's levels. Terms with one degree of freedom also have the sizes of
    :func:`compare_pairs`, for the ``contrast`` named: an interaction's is a ratio of fold changes.
    """
    if len(names := as_list(factors)) != 2:
        raise InputError(f"Give two factors, not {len(names)}.")
    grouped = Grouped(table, names, areas, adjust)
    keep = grouped.within(list(grouped.members))
    levels = [
        {
            level: own & keep
            for level, own in groups_of(grouped.brains, n).items()
            if own[keep].any()
        }
        for n in names
    ]
    if min(map(len, levels)) < 2 or len(grouped.members) < len(levels[0]) * len(levels[1]):
        raise TooFewBrains(
            f"It needs brains with every combination of two or more values of {names[0]!r} and of "
            f"{names[1]!r}; there are {listing(map(repr, grouped.members), 12)}."
        )
    sets = [list(own.values()) for own in levels]
    first, second = ([0.5 * level - 0.5 * own[-1] for level in own[:-1]] for own in sets)
    contrasts = [" / ".join(own) for own in levels]
    both = [a * b for a, b in product(first, second)]
    terms = [
        (names[0], contrasts[0], first, sets[0]),
        (names[1], contrasts[1], second, sets[1]),
        (" x ".join(names), "({}) x ({})".format(*contrasts), both, list(grouped.members.values())),
    ]
    model = grouped.comparison(list(grouped.members), [*first, *second, *both])
    brains, parts, start = grouped.brains.where(keep), [], 0
    for term, contrast, effects, compared in terms:
        columns = {"term": term, "area": brains.names, "n": _counted(brains), "cells": brains.cells}
        if len(effects) == 1:
            columns |= {"contrast": contrast} | model.sizes(start)
        tests = model.tests(range(start, start + len(effects)), grouped.confounded(compared))
        parts.append(pd.DataFrame(columns | tests))
        start += len(effects)
    return _relative_last(pd.concat(parts, ignore_index=True))
