"""The article's comparisons of groups: intercepts, slopes and input fractions."""

import numpy as np
import pandas as pd

from neurocensus.tracing.checks import Names, require_between
from neurocensus.tracing.groups import Grouped
from neurocensus.tracing.lines import (
    MAX_DRAWS,
    bootstrap_limits,
    bootstrap_lines,
    in_blocks,
    limits_of,
)
from neurocensus.tracing.statistics.counts import CONSTANT, CountRegression
from neurocensus.tracing.statistics.least_squares import ratio
from neurocensus.tracing.statistics.testing import false_discovery, welch
from neurocensus.tracing.table import Table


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
    grouped = Grouped(table, group, areas)
    pairs = grouped.pairs(reference)
    limits = _bootstrap(grouped, pairs, bootstrap, seed) if bootstrap else {}
    is_area = grouped.brains.is_area
    parts = []
    for a, b in pairs:
        keep = grouped.members[a] | grouped.members[b]
        both, first = grouped.brains.where(keep), 1.0 * grouped.members[a][keep]
        u = both.log_starters
        model = CountRegression([CONSTANT, u, first, first * u], both.counts)
        separable = ~np.isnan(model.estimate(3))
        columns: dict[str, object] = {"group_a": a, "group_b": b, "area": both.names}
        p = {}
        for name, index in [("d_intercept", 2), ("d_slope", 3)]:
            columns[name] = np.where(separable, model.estimate(index), np.nan)
            p[name] = np.where(separable, model.test([index]).p, np.nan)
        if bootstrap:
            columns |= bootstrap_limits(limits[a, b], "d_")
        for name, least in [("fraction", 0), ("fraction_over", over)]:
            sides = grouped.of(a), grouped.of(b)
            fractions = [ratio(s.counts, s.total)[:, s.starters > least] for s in sides]
            p[name] = np.where(is_area, welch(*fractions), np.nan)
        for name, values in p.items():
            columns |= {f"{name}_p": values, f"{name}_q": false_discovery(values, is_area)}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def _bootstrap(
    grouped: Grouped, pairs: list[tuple[str, str]], draws: int, seed: int
) -> dict[tuple[str, str], list[np.ndarray]]:
    """Each pair's limits, block by block. A group is resampled once for all its pairs."""
    limits: dict[tuple[str, str], list[np.ndarray]] = {pair: [] for pair in pairs}
    for rows in in_blocks(grouped.brains):
        lines = {
            name: bootstrap_lines(grouped.of(name), rows, draws, seed, stream)
            for stream, name in enumerate(grouped.members)
        }
        for a, b in pairs:
            limits[a, b].append(limits_of(lines[a] - lines[b]))
    return limits
