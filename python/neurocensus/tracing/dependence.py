"""How input fraction and convergence index depend on starters, and on other covariates."""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from neurocensus.errors import InputError
from neurocensus.tracing.checks import Names, as_list, require_choice
from neurocensus.tracing.columns import STARTERS
from neurocensus.tracing.covariates import group_terms, predictors_of
from neurocensus.tracing.statistics.counts import CONSTANT, CountRegression
from neurocensus.tracing.statistics.least_squares import LeastSquares, ratio
from neurocensus.tracing.statistics.testing import false_discovery, mean, welch
from neurocensus.tracing.table import Brains, Table, prepare

MAX_COVARIATES = 5


def fractions_of(brains: Brains) -> np.ndarray:
    """Areas x brains: each area's share of the whole brain."""
    return ratio(brains.counts[1:], brains.total)


def _log_fraction(brains: Brains, design: list[np.ndarray]) -> CountRegression:
    return CountRegression(design, brains.counts[1:], per=brains.total)


def starter_trends(
    table: Table,
    *,
    areas: Names | None = None,
    group: Names | None = None,
    low: float = 125,
    high: float = 325,
    convergence_high: float = 600,
    over: float = 200,
) -> pd.DataFrame:
    """Test whether each area's input fraction and convergence index change with starters.

    ``trend`` is the slope of log10 fraction on log10 starters, with ``_low``, ``_high``, ``_p``
    and ``_q``; ``trend_over`` is the same among brains with more than ``over`` starters. With a
    ``group`` these are slopes within the groups, so a difference between groups is no trend.

    The rest is the article's comparison of few with many starters, by Welch's test:
    ``fraction_low`` and ``convergence_low`` are means below ``low`` starters, ``fraction_high``
    above ``high``, and ``convergence_high`` above ``convergence_high``.
    """
    brains = prepare(table, areas=areas, covariates=as_list(group))
    x, terms = brains.starters, group_terms(brains, group)
    trends = pd.DataFrame({"area": brains.areas})
    for name, keep in {"trend": x > 0, "trend_over": x > over}.items():
        design = [CONSTANT, brains.log_starters[keep], *(term[keep] for term in terms)]
        model = _log_fraction(brains.where(keep), design)
        trends[name], _, trends[f"{name}_low"], trends[f"{name}_high"] = model.coefficient(1)
        _add_test(trends, f"{name}_", model.test([1]).p)
    for name, values, many in [
        ("fraction", fractions_of(brains), x > high),
        ("convergence", brains.counts[1:] / x, x > convergence_high),
    ]:
        trends[f"{name}_low"], trends[f"{name}_high"] = (
            mean(values[:, x < low]),
            mean(values[:, many]),
        )
        _add_test(trends, f"{name}_", welch(values[:, x < low], values[:, many]))
    return trends


def _add_test(table: pd.DataFrame, prefix: str, p: np.ndarray) -> None:
    table[f"{prefix}p"], table[f"{prefix}q"] = p, false_discovery(p)


def chow_scan(
    table: Table,
    *,
    areas: Names | None = None,
    group: Names | None = None,
    thresholds: Sequence[float] = (150, 200, 500, 700),
) -> pd.DataFrame:
    """Test for a break in input fraction against starters, at each of the ``thresholds``.

    Returns ``n_low`` (brains at or below the threshold), ``slope_low``, ``slope_high``, Chow's
    ``F``, ``p`` and ``q``, and the same test on log-log axes as ``p_loglog`` and ``q_loglog``.
    Each side needs two different starter counts. A smooth power law looks broken on linear axes,
    so trust the log-log test, and take no threshold as a safe number of starters. Each ``group``
    has a level of its own.
    """
    brains = prepare(table, areas=areas, covariates=as_list(group))
    terms = group_terms(brains, group)
    if not len(thresholds):
        raise InputError("Give at least one threshold.")
    x, u = brains.starters, brains.log_starters
    parts = []
    for threshold in thresholds:
        above = 1.0 * (x > threshold)
        model = LeastSquares([CONSTANT, x, above, above * x, *terms], fractions_of(brains))
        slope_low, change = model.coefficient(1).estimate, model.coefficient(3).estimate
        both_sides = ~np.isnan(change)
        statistic, p = np.where(both_sides, model.test([2, 3]), np.nan)
        loglog = _log_fraction(brains, [CONSTANT, u, above, above * u, *terms]).test([2, 3])
        p_loglog = np.where(both_sides, loglog.p, np.nan)
        columns = {
            "threshold": threshold,
            "area": brains.areas,
            "n_low": (~np.isnan(model.residuals) & (x <= threshold)).sum(axis=1),
            "slope_low": slope_low,
            "slope_high": slope_low + change,
            "F": statistic,
            "p": p,
            "q": false_discovery(p),
            "p_loglog": p_loglog,
            "q_loglog": false_discovery(p_loglog),
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)


def regress(
    table: Table,
    covariates: Names = (),
    *,
    areas: Names | None = None,
    categorical: Names = (),
    scale: Literal["log", "linear"] = "log",
    split: float | None = None,
) -> pd.DataFrame:
    """Regress each area's input fraction on every subset of starters and the ``covariates``.

    Text columns, and those named in ``categorical``, are categories. ``scale="log"`` takes log10
    of the fraction and of starters. ``split`` repeats the analysis ``under`` that many starters
    and ``over`` (at or above) it. Brains that lack a covariate are left out of every model.

    Returns ``subset``, ``predictors``, ``n``, ``r2``, ``r2_adj``, and the F test's ``p`` and
    ``q``. Compare predictors by ``r2_adj``, as ``r2`` favours a covariate with many categories.
    """
    require_choice("scale", scale, ("log", "linear"))
    covariates = [name for name in as_list(covariates) if name != STARTERS]
    if len(covariates) > MAX_COVARIATES:
        raise InputError(f"At most {MAX_COVARIATES} covariates can be used, not {len(covariates)}.")
    brains = prepare(table, areas=areas, covariates=covariates)
    terms = {STARTERS: [brains.log_starters if scale == "log" else brains.starters]}
    for name in covariates:
        terms[name] = predictors_of(brains, name, categorical=name in as_list(categorical))
    complete = np.isfinite(sum(column for term in terms.values() for column in term))
    subsets = {"all": complete}
    if split is not None:
        under = brains.starters < split
        subsets |= {"under": complete & under, "over": complete & ~under}
    choices = [names for size in range(len(terms)) for names in combinations(terms, size + 1)]
    parts = []
    for subset, keep in subsets.items():
        for names in choices:
            design = [CONSTANT, *(column[keep] for name in names for column in terms[name])]
            labels = {"subset": subset, "predictors": "+".join(names), "area": brains.areas}
            parts.append(pd.DataFrame(labels | _explain(brains.where(keep), design, scale)))
    return pd.concat(parts, ignore_index=True)


def _explain(brains: Brains, design: list[np.ndarray], scale: str) -> dict[str, np.ndarray]:
    model = (
        _log_fraction(brains, design)
        if scale == "log"
        else LeastSquares(design, fractions_of(brains))
    )
    r2 = np.where(model.df > 0, model.explained(), np.nan)
    p = model.test(range(1, len(design))).p
    adjusted = 1 - (1 - r2) * ratio(model.n - 1, model.df)
    return {"n": model.n, "r2": r2, "r2_adj": adjusted, "p": p, "q": false_discovery(p)}
