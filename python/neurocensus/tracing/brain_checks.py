"""Point out brains that are unlike the rest."""

import numpy as np
import pandas as pd
from scipy import special

from neurocensus.tracing.checks import Names, as_list
from neurocensus.tracing.comparison import curve_of, needs_bend, yardstick_of
from neurocensus.tracing.covariates import group_terms
from neurocensus.tracing.lines import power_of_ten
from neurocensus.tracing.statistics.counts import CONSTANT
from neurocensus.tracing.statistics.least_squares import LeastSquares, log10, ratio
from neurocensus.tracing.statistics.relative import reliability
from neurocensus.tracing.statistics.testing import mean
from neurocensus.tracing.table import Table, prepare

#: The chance that one of a set of sound brains is pointed out, by each of the two tests.
_LEVEL = 0.01
#: With many areas or brains a small excess is significant, but no cause for concern.
_TWICE = 2.0
_ENOUGH_CELLS = 20


def check_brains(
    table: Table, *, areas: Names | None = None, group: Names | None = None
) -> pd.DataFrame:
    """Compare each brain with what the others predict for its starters and ``group``.

    ``labelling`` is its whole-brain count over that prediction. ``pattern`` is how far its areas
    lie from theirs, relative to the rest of the brain, where a typical brain has 1; ``worst_area``
    lies furthest. ``unlike`` names what stands out: ``labelling``, ``pattern``, both or nothing.
    """
    brains = prepare(table, areas=areas, covariates=as_list(group))
    n, u, terms = len(brains.ids), brains.log_starters, group_terms(brains, group)
    design = [CONSTANT, *curve_of(u)[: 1 + bool(needs_bend(u, [], terms, brains.total))], *terms]
    reliable = np.flatnonzero(
        (reliability(brains.counts[1:]) > 0) & (brains.cells[1:] >= _ENOUGH_CELLS)
    )
    relative = (log10(brains.counts[1:]) - yardstick_of(brains, design, []))[reliable]
    model = LeastSquares(design, np.vstack([log10(brains.total), relative]))
    # The residual of each brain, and the scatter, in a fit to the other brains alone.
    free = 1 - model.leverage()
    missed = ratio(model.residuals, np.where(free > 1e-6, free, 0))
    df = np.where(model.df > 2, model.df - 1.0, np.nan)[:, None]
    others = np.maximum(model.deviance[:, None] - missed * model.residuals, 0) / df
    t = np.abs(ratio(missed * np.sqrt(np.abs(free)), np.sqrt(others)))
    p = 2 * special.stdtr(df, -t)
    scores = np.clip(-special.ndtri(p[1:] / 2), 0, 6) ** 2
    distance = mean(scores.T)
    # Areas that vary together count as fewer.
    units = np.nan_to_num(ratio(model.residuals[1:].T, np.sqrt(model.deviance[1:])))
    overlap = np.sum((units @ units.T) ** 2) - len(reliable) ** 2 / max(1, model.df.max())
    effective = np.clip(ratio(len(reliable) ** 2, max(overlap, len(reliable))), 1, None)
    known = distance[~np.isnan(distance)]
    pattern = np.sqrt(ratio(distance, np.median(known) if len(known) else np.nan))
    flags = {
        "labelling": (p[0] < _LEVEL / n) & (np.abs(missed[0]) > np.log10(_TWICE)),
        "pattern": (special.chdtrc(effective, effective * distance) < _LEVEL / n)
        & (pattern**2 > _TWICE),
    }
    names = np.array([None, *np.array(brains.areas, dtype=object)[reliable]])
    columns = {
        "brain": brains.ids,
        "starters": brains.starters,
        "inputs": brains.total,
        "labelling": power_of_ten(missed[0]),
        "labelling_p": p[0],
        "pattern": pattern,
        "worst_area": names[np.vstack([np.zeros(n), np.nan_to_num(t[1:])]).argmax(axis=0)],
        "unlike": [" and ".join(name for name in flags if flags[name][b]) for b in range(n)],
    }
    return pd.DataFrame(columns)
