"""Compare groups of brains at equal numbers of starters."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from neurocensus.errors import InputError
from neurocensus.tracing.columns import INPUTS
from neurocensus.tracing.covariates import groups_of, predictors_of
from neurocensus.tracing.lines import (
    MAX_DRAWS,
    bootstrap_limits,
    bootstrap_lines,
    limits_of,
    power_of_ten,
    starter_range,
)
from neurocensus.tracing.statistics.counts import CONSTANT, CountRegression
from neurocensus.tracing.statistics.least_squares import ratio
from neurocensus.tracing.statistics.testing import LEVEL, false_discovery, welch
from neurocensus.tracing.table import (
    Brains,
    Names,
    Table,
    TooFewBrains,
    as_list,
    listing,
    prepare,
    require_between,
    warn,
)


class _Grouped:
    """Brains with a group and every covariate, and the design that adjusts for those."""

    def __init__(self, table: Table, group: str, areas: Names | None, adjust: Names = ()) -> None:
        brains = prepare(table, areas=areas, covariates=[group, *as_list(adjust)])
        covariates = [column for name in as_list(adjust) for column in predictors_of(brains, name)]
        complete = ~np.isnan([brains.starters, *covariates]).any(axis=0)
        members = {name: keep & complete for name, keep in groups_of(brains, group).items()}
        self.members = {name: keep for name, keep in members.items() if keep.any()}
        if len(self.members) < 2:
            raise TooFewBrains(
                f"Column {group!r} must hold at least two groups to compare; it has "
                f"{listing(self.members) or 'none'}."
            )
        self.brains = brains
        self.adjustment = [CONSTANT, brains.log_starters, *covariates]

    def of(self, name: str) -> Brains:
        return self.brains.where(self.members[name])

    def model(self, names: list[str], *, slopes: bool = False) -> tuple[CountRegression, range]:
        """Parallel lines for some groups, against the last of them, and the group terms' indices.

        With ``slopes`` the lines are free, and the indices are those of the differences in slope.
        """
        terms = [1.0 * self.members[name] for name in names[:-1]]
        design = [*self.adjustment, *terms]
        if slopes:
            design += [term * self.brains.log_starters for term in terms]
        included = np.any([self.members[name] for name in names], axis=0)
        model = CountRegression(design, np.where(included, self.brains.counts, np.nan))
        return model, range(len(design) - len(terms), len(design))

    def tests(self, names: list[str]) -> dict[str, np.ndarray]:
        """The test of equal inputs at equal starters, and that of equal slopes."""
        model, terms = self.model(names)
        statistic, p = model.test(terms)
        free, slopes = self.model(names, slopes=True)
        interaction = free.test(slopes).p
        q, confounded = false_discovery(p, self.brains.is_area), self.confounded(names)
        return {
            "method": model.method,
            "F": statistic,
            "p": p,
            "q": q,
            "confounded": confounded,
            "differs": (q < LEVEL) & ~confounded,
            "interaction_p": interaction,
            "interaction_q": false_discovery(interaction, self.brains.is_area),
        }

    def confounded(self, names: list[str]) -> np.ndarray:
        """For each area, whether the groups split into sets with no starter counts in common."""
        low, high = np.array([starter_range(self.of(name)) for name in names]).transpose(1, 2, 0)
        order = np.argsort(low, axis=1)
        reached = np.fmax.accumulate(np.take_along_axis(high, order, axis=1), axis=1)
        gaps = np.take_along_axis(low, order, axis=1)[:, 1:] > reached[:, :-1]
        return gaps.sum(axis=1) > 0

    def pairs(self, reference: str | None) -> Iterator[tuple[str, str]]:
        if reference is None:
            return combinations(self.members, 2)
        if reference not in self.members:
            raise InputError(f"The reference {reference!r} is not one of {listing(self.members)}.")
        return ((name, reference) for name in self.members if name != reference)

    def warn_if_confounded(self, a: str, b: str) -> None:
        x_a, x_b = self.of(a).starters, self.of(b).starters
        if x_a.min() > x_b.max() or x_b.min() > x_a.max():
            warn(
                f"Groups {a} ({x_a.min():g} to {x_a.max():g} starters) and {b} ({x_b.min():g} to "
                f"{x_b.max():g}) are confounded with starters: their ranges do not overlap, so a "
                "difference between them cannot be told from a bend in the curve."
            )


def compare_groups(
    table: Table, group: str, *, areas: Names | None = None, adjust: Names = ()
) -> pd.DataFrame:
    """Test whether any of the groups in column ``group`` differ in inputs at equal starters.

    This is analysis of covariance on log counts, or negative binomial regression in areas with
    zeros. ``adjust`` names further covariates to hold equal.

    Returns ``n``, ``method``, ``F``, ``p``, ``q`` (Benjamini-Hochberg over the areas; the whole
    brain keeps its p), ``confounded`` (starter ranges do not overlap), ``differs`` (q < 0.05 and
    not confounded), and ``interaction_p`` and ``interaction_q`` for unequal slopes.
    """
    grouped = _Grouped(table, group, areas, adjust)
    names = list(grouped.members)
    for a, b in grouped.pairs(None):
        grouped.warn_if_confounded(a, b)
    n = sum(_counted(grouped.of(name)) for name in names)
    return pd.DataFrame({"area": grouped.brains.names, "n": n} | grouped.tests(names))


def compare_pairs(
    table: Table,
    group: str,
    *,
    areas: Names | None = None,
    adjust: Names = (),
    reference: str | None = None,
) -> pd.DataFrame:
    """Compare each pair of groups, or each group with ``reference``, at equal starters.

    A pair uses only its own brains. Returns the columns of :func:`compare_groups` for each
    ``group_a`` and ``group_b``, with ``n_a``, ``n_b``, ``effect`` (a minus b in log10 units), its
    ``se``, and ``fold_change`` (a over b) with the 95% limits ``fold_low`` and ``fold_high``.
    ``q`` corrects for the areas of one pair. ``q_all_pairs`` also corrects for the number of
    pairs, and decides ``differs``.
    """
    grouped = _Grouped(table, group, areas, adjust)
    parts = []
    for a, b in grouped.pairs(reference):
        grouped.warn_if_confounded(a, b)
        model, terms = grouped.model([a, b])
        effect = model.coefficient(terms[0])
        columns = {
            "group_a": a,
            "group_b": b,
            "area": grouped.brains.names,
            "n_a": _counted(grouped.of(a)),
            "n_b": _counted(grouped.of(b)),
            "effect": effect.estimate,
            "se": effect.se,
            "fold_change": power_of_ten(effect.estimate),
            "fold_low": power_of_ten(effect.low),
            "fold_high": power_of_ten(effect.high),
        }
        parts.append(pd.DataFrame(columns | grouped.tests([a, b])))
    pairs = pd.concat(parts, ignore_index=True)
    q = pairs.groupby(pairs["area"] == INPUTS)["p"].transform(lambda p: false_discovery(p.values))
    pairs.insert(pairs.columns.get_loc("q") + 1, "q_all_pairs", q)
    return pairs.assign(differs=(q < LEVEL) & ~pairs["confounded"])


def _counted(brains: Brains) -> np.ndarray:
    return (~np.isnan(brains.counts)).sum(axis=1)


def compare_lines(
    table: Table,
    group: str,
    *,
    areas: Names | None = None,
    reference: str | None = None,
    bootstrap: int = 5000,
    over: float = 200,
    seed: int = 0,
) -> pd.DataFrame:
    """The article's comparisons of each pair of groups. Prefer :func:`compare_pairs` for tests.

    Each group has its own log-log line. ``d_intercept`` and ``d_slope`` are a minus b, with the
    t test's ``_p`` and ``_q``, and ``_boot_low`` and ``_boot_high`` from ``bootstrap`` draws of
    the residuals (uncorrected, and too narrow for few brains). ``fraction_p`` and ``_q`` are
    Welch's test on input fractions, which ignores starters; ``fraction_over_p`` and ``_q`` keep
    only brains with more than ``over`` starters.
    """
    require_between("bootstrap", bootstrap, 0, MAX_DRAWS)
    grouped = _Grouped(table, group, areas)
    is_area = grouped.brains.is_area
    parts = []
    for a, b in grouped.pairs(reference):
        part = pd.DataFrame({"group_a": a, "group_b": b, "area": grouped.brains.names})
        model, terms = grouped.model([a, b], slopes=True)
        p = {}
        separable = ~np.isnan(model.coefficient(terms[0]).estimate)
        for name, index in [("d_intercept", terms[0] - 1), ("d_slope", terms[0])]:
            part[name] = np.where(separable, model.coefficient(index).estimate, np.nan)
            p[name] = np.where(separable, model.test([index]).p, np.nan)
        sides = grouped.of(a), grouped.of(b)
        if bootstrap:
            limits = [
                limits_of(
                    bootstrap_lines(sides[0], row, bootstrap, seed, stream=0)
                    - bootstrap_lines(sides[1], row, bootstrap, seed, stream=1)
                )
                for row in range(len(part))
            ]
            part = part.join(bootstrap_limits(limits, "d_"))
        for name, least in [("fraction", 0), ("fraction_over", over)]:
            fractions = [ratio(s.counts, s.total)[:, s.starters > least] for s in sides]
            p[name] = np.where(is_area, welch(*fractions), np.nan)
        for name, values in p.items():
            part[f"{name}_p"], part[f"{name}_q"] = values, false_discovery(values, is_area)
        parts.append(part)
    return pd.concat(parts, ignore_index=True)
