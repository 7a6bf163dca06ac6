"""Counts from the pool model. They are binomial, so no network has to be drawn."""

from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from neurocensus.tracing.checks import require_between, require_choice
from neurocensus.tracing.curves import error_model_aicc
from neurocensus.tracing.simulation.settings import Values, as_values, check_size, whole
from neurocensus.tracing.statistics.counts import CONSTANT
from neurocensus.tracing.statistics.least_squares import LeastSquares, log10, ratio
from neurocensus.tracing.statistics.testing import mean

#: Five brains at each of 1, 5, 10, 20, 45, 70, ..., 995 starters.
ARTICLE_STARTERS = np.repeat([1, 5, 10, *range(20, 1000, 25)], 5)
_QUANTILES = (0.5, 0.025, 0.975)


def _checked_starters(starters: Values) -> np.ndarray:
    x = np.array(as_values(starters), dtype=float)
    for extreme in (x.min(), x.max()):
        require_between("starters", extreme, 1e-3, 1e9)
    return x


def _vary(shape: tuple[int, ...], variability: float, rng: np.random.Generator) -> np.ndarray:
    """Factors from a normal about 1, truncated at zero."""
    require_between("variability", variability, 0, 10)
    factors = rng.normal(1, variability, shape)
    while (negative := factors <= 0).any():
        factors[negative] = rng.normal(1, variability, negative.sum())
    return factors


def _draw(
    x: np.ndarray,
    pool_size: float,
    p: float,
    variability: float,
    runs: int,
    rng: np.random.Generator,
) -> np.ndarray:
    require_between("pool_size", pool_size, 0, 1e15)
    require_between("p", p, 0, 1)
    check_size(runs, len(x))
    sizes = np.rint(pool_size * _vary((runs, len(x)), variability, rng)).astype(np.int64)
    chances = np.minimum(p * _vary((runs, len(x)), variability, rng), 1)
    return rng.binomial(sizes, 1 - (1 - chances) ** x)


def simulate_pool(
    pool_size: float = 50_000,
    p: float = 5e-4,
    *,
    starters: Values = ARTICLE_STARTERS,
    variability: float = 0.2,
    runs: int = 1,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate one brain for each number of ``starters``, in each run.

    Each brain draws its own pool size and p, with an SD of ``variability`` times their means.
    Returns ``run``, ``brain``, ``starters`` and ``inputs``: a table of brains for each run.
    """
    x = _checked_starters(starters)
    counts = _draw(x, pool_size, p, variability, runs, np.random.default_rng(seed))
    return pd.DataFrame(
        {
            "run": np.repeat(np.arange(runs), len(x)),
            "brain": np.arange(counts.size).astype(str),
            "starters": np.tile(x, runs),
            "inputs": counts.ravel(),
        }
    )


def summarise_lines(x: np.ndarray, counts: np.ndarray) -> dict[str, float]:
    """The mean and SD over runs of the log-log line through the counts above zero."""
    model = LeastSquares([CONSTANT, np.log10(x)], log10(counts))
    summary: dict[str, float] = {}
    for index, name in [(1, "slope"), (0, "intercept")]:
        estimates = pd.Series(model.coefficient(index).estimate)
        summary |= {name: estimates.mean(), f"{name}_sd": estimates.std()}
    return summary


def sweep_pool(
    pool_size: Values = (5e3, 1e4, 5e4, 2e5),
    p: Values = (5e-5, 1e-4, 5e-4, 1e-3, 5e-3, 1e-2),
    *,
    starters: Values = ARTICLE_STARTERS,
    variability: float = 0.2,
    runs: int = 100,
    error_model: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """The log-log line of :func:`simulate_pool`, for every pair of pool size and p.

    Returns the mean ``slope`` and ``intercept``, each with its ``_sd`` over runs. As in the
    article, brains without inputs are dropped; ``share_zero`` says how many. ``error_model`` adds
    ``delta_mean``, ``delta_sd`` and ``share_lognormal_wins``: log-normal minus normal AICc.
    """
    x, rng = _checked_starters(starters), np.random.default_rng(seed)
    rows = []
    for size, chance in product(as_values(pool_size), as_values(p)):
        counts = _draw(x, size, chance, variability, runs, rng)
        row = {"pool_size": size, "p": chance, **summarise_lines(x, counts)}
        row["share_zero"] = np.mean(counts == 0)
        if error_model:
            batches = np.array_split(np.where(counts > 0, counts, np.nan), runs // 50 + 1)
            scores = np.hstack([error_model_aicc(x, batch) for batch in batches])
            delta = pd.Series(scores[1] - scores[2])
            row |= {"delta_mean": delta.mean(), "delta_sd": delta.std()}
            row["share_lognormal_wins"] = (delta < 0).mean()
        rows.append(row)
    return pd.DataFrame(rows)


def simulate_areas(
    vary: Literal["p", "pool_size", "both"] = "both",
    *,
    areas: int = 5,
    max_starters: int = 1000,
    runs: int = 100,
    seed: int = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Show how input fractions drift with starters when areas differ in p or in pool size.

    Each run draws p from 1e-4 to 8e-3 (else 5e-4) and pools of 100 to 500 cells (else 100), and
    has one brain for each number of starters up to ``max_starters``. Returns two tables. The
    first has, for each ``run`` and ``area``: ``pool_size``, ``p``, ``relative_p`` (over the run's
    mean), and the quadratic fit of the fraction averaged over the lowest and highest tenth of
    starters (``fraction_low``, ``fraction_high`` and their ``ratio``, high over low). The second
    is the first run's table of brains.
    """
    require_choice("vary", vary, ("p", "pool_size", "both"))
    check_size(runs, whole("areas", areas, low=2) * whole("max_starters", max_starters, low=10))
    rng, shape = np.random.default_rng(seed), (runs, areas)
    p = np.full(shape, 5e-4) if vary == "pool_size" else rng.uniform(1e-4, 8e-3, shape)
    sizes = np.full(shape, 100) if vary == "p" else rng.integers(100, 500, shape, endpoint=True)
    x = np.arange(1.0, max_starters + 1)
    counts = rng.binomial(sizes[..., None], 1 - (1 - p[..., None]) ** x)
    fractions = ratio(counts, counts.sum(axis=1, keepdims=True))
    smooth = fractions - LeastSquares([CONSTANT, x, x * x], fractions).residuals
    low, high = (
        mean(smooth[..., x <= max_starters / 10]),
        mean(smooth[..., x >= 0.9 * max_starters]),
    )
    names = [f"area {number + 1}" for number in range(areas)]
    columns = {
        "pool_size": sizes,
        "p": p,
        "relative_p": p / p.mean(axis=1, keepdims=True),
        "fraction_low": low,
        "fraction_high": high,
        "ratio": ratio(high, low),
    }
    index = pd.MultiIndex.from_product([range(runs), names], names=["run", "area"])
    summary = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index=index)
    first = {"brain": x.astype(int).astype(str), "starters": x, "inputs": counts[0].sum(axis=0)}
    return summary.reset_index(), pd.DataFrame(first | dict(zip(names, counts[0], strict=True)))


def simulate_pool_fit(
    fits: pd.DataFrame,
    starters: Values,
    *,
    variability: float = 0.2,
    runs: int = 200,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate brains from the result of :func:`fit_pool`, to set beside the data.

    A log-normal fit scatters by its own ``sigma``. A binomial fit varies its pool size and p
    from brain to brain by ``variability``, over ``runs`` brains. Returns, for each fitted
    ``area`` and number of ``starters``: the ``median`` count, its central 95% (``low``, ``high``),
    and one ``draw``.
    """
    x, rng = _checked_starters(starters), np.random.default_rng(seed)
    check_size(runs, len(x))
    fits = fits[fits["pool_size"].notna()]
    summaries = np.empty((len(fits), 4, len(x)))
    for summary, fit in zip(summaries, fits.itertuples(), strict=True):
        # An endless pool behaves as any other that is too large to exhaust.
        size = min(fit.pool_size, 1e6 * max(fit.max_count, 1))
        p = fit.inputs_per_starter / size
        if fit.model == "binomial":
            counts = _draw(x, size, min(p, 1), variability, runs, rng)
            summary[:] = *np.quantile(counts, _QUANTILES, axis=0), counts[0]
        else:
            summary[:3], summary[3] = special.ndtri(_QUANTILES)[:, None], rng.normal(size=len(x))
            summary[:] = size * (1 - max(1 - p, 0) ** x) * 10 ** (fit.sigma * summary)
    values = summaries.transpose(1, 0, 2).reshape(4, -1)
    labels = {"area": fits["area"].to_numpy().repeat(len(x)), "starters": np.tile(x, len(fits))}
    return pd.DataFrame(labels | dict(zip(["median", "low", "high", "draw"], values, strict=True)))
