"""Ipsilateral against contralateral inputs."""

import numpy as np
import pandas as pd

from neurocensus.tracing.anatomy import split_side
from neurocensus.tracing.checks import Names, as_list
from neurocensus.tracing.columns import INPUTS
from neurocensus.tracing.comparison import curve_of, needs_bend
from neurocensus.tracing.covariates import group_terms
from neurocensus.tracing.groups import Grouped
from neurocensus.tracing.statistics.counts import CONSTANT
from neurocensus.tracing.statistics.least_squares import LeastSquares, ratio
from neurocensus.tracing.statistics.testing import false_discovery, mean
from neurocensus.tracing.table import Brains, Table, TooFewBrains, prepare


def paired_areas(brains: Brains) -> dict[str, tuple[int, int]]:
    """The regions that were counted on both sides, with their ipsi and contra rows."""
    rows = {split_side(name): row for row, name in enumerate(brains.names)}
    return {
        stem: (row, rows[stem, "contra"])
        for (stem, side), row in rows.items()
        if side == "ipsi" and (stem, "contra") in rows
    }


def compare_sides(
    table: Table, *, areas: Names | None = None, group: Names | None = None
) -> pd.DataFrame:
    """For each region counted on both sides, the share of its cells that is contralateral.

    Returns the mean counts ``ipsi`` and ``contra``; the mean ``contra_share`` of the ``n`` brains
    with cells there, with ``_low`` and ``_high``; and ``p`` and ``q`` for a share of one half.
    The first row, ``inputs``, adds the regions up. With a ``group``, ``group_p`` and ``group_q``
    test for unequal shares at equal starters, and are blank if the groups are confounded.
    """
    brains = prepare(table, areas=areas, covariates=as_list(group))
    if not (paired := paired_areas(brains)):
        raise TooFewBrains("No area has columns for both sides, such as MOs_ipsi and MOs_contra.")
    rows = np.array(list(paired.values())).T
    separate = brains.separate[rows].all(axis=0)
    ipsi, contra = (
        np.vstack([brains.counts[r[separate]].sum(axis=0), brains.counts[r]]) for r in rows
    )
    share, is_area = ratio(contra, ipsi + contra), np.arange(len(ipsi)) > 0
    model = LeastSquares([CONSTANT], share - 0.5)
    excess, p = model.coefficient(0), model.test([0]).p
    columns = {
        "area": [INPUTS, *paired],
        "n": model.n,
        "ipsi": mean(ipsi),
        "contra": mean(contra),
        "contra_share": 0.5 + excess.estimate,
        "contra_share_low": np.clip(0.5 + excess.low, 0, 1),
        "contra_share_high": np.clip(0.5 + excess.high, 0, 1),
        "p": p,
        "q": false_discovery(p, is_area),
    }
    if group is not None and (terms := group_terms(brains, group)):
        u, grouped = brains.log_starters, Grouped(brains, group, None)
        curve = curve_of(u)[: 1 + bool(needs_bend(u, [], terms, brains.total))]
        angles = np.where(grouped.within(list(grouped.members)), np.arcsin(np.sqrt(share)), np.nan)
        p = LeastSquares([*terms, CONSTANT, *curve], angles).test(range(len(terms))).p
        p[grouped.confounded(list(grouped.members.values()))[np.r_[0, rows[0]]]] = np.nan
        columns |= {"group_p": p, "group_q": false_discovery(p, is_area)}
    return pd.DataFrame(columns)
