"""Which curve, and which kind of error, describe inputs against starters."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from neurocensus.tracing.checks import Names, require_choice
from neurocensus.tracing.lines import power_of_ten
from neurocensus.tracing.statistics.counts import CONSTANT
from neurocensus.tracing.statistics.least_squares import LeastSquares, dot, log10, ratio
from neurocensus.tracing.statistics.search import minimise, value_at
from neurocensus.tracing.statistics.testing import TIE, aicc, mean
from neurocensus.tracing.table import Table, prepare

Scale = Literal["lognormal", "linear", "log"]

#: Curves y = c0 * shape(x, c1).
SHAPES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "power-law": lambda x, c1: x**c1,
    "exponential": lambda x, c1: np.exp(c1 * x),
    "growth": lambda x, c1: x / (c1 + x),
    "pool": lambda x, c1: -np.expm1(-c1 * x),
}
#: How far beyond the observed starters a saturating curve's bend is sought, in natural logarithms.
_REACH = 18.0


class Curve(NamedTuple):
    """One kind of curve, fitted to every area."""

    coefficients: list[np.ndarray]
    rss: np.ndarray
    at_boundary: np.ndarray | bool = False


def positive_logs(counts: np.ndarray) -> np.ndarray:
    """log10 counts. An area with a zero is left out whole: dropping the zero would bias it."""
    return np.where((counts == 0).any(axis=-1, keepdims=True), np.nan, log10(counts))


def select_curves(
    table: Table, *, areas: Names | None = None, scale: Scale = "lognormal"
) -> pd.DataFrame:
    """Fit rival curves of inputs y against starters x, and rank them by AICc.

    ``scale="lognormal"`` assumes multiplicative errors and compares ``proportional`` (c0 x),
    ``power-law`` (c0 x^c1), ``growth`` (c0 x / (c1 + x)) and ``pool`` (c0 (1 - (1 - c1)^x)).
    ``"linear"`` assumes additive errors and compares ``linear``, ``quadratic``, ``power-law``,
    ``exponential`` (c0 exp(c1 x)) and ``growth``. ``"log"`` compares ``linear`` and ``quadratic``
    in log10 x for log10 y. Only ``"linear"`` is defined for an area with zeros.

    Returns one row per area and ``model``: ``n``, ``c0``, ``c1``, ``c2``, ``rss``, ``aicc``,
    ``delta`` (above the area's best), ``best`` (within 2 of it) and ``at_boundary`` (a saturating
    curve that has straightened into y = c x). AICc is NaN with too few brains for the curve.
    """
    require_choice("scale", scale, ("lognormal", "linear", "log"))
    brains = prepare(table, areas=areas)
    x, y = brains.starters, brains.counts if scale == "linear" else positive_logs(brains.counts)
    if scale == "lognormal":
        curves = _multiplicative_curves(x, y)
    elif scale == "log":
        curves = _polynomials(brains.log_starters, y)
    else:
        shapes = ("power-law", "exponential", "growth")
        curves = _polynomials(x, y) | {name: fit_shape(name, x, y) for name in shapes}
    # Without a spread of starters, or without any cells, no curve is better than another.
    usable = (LeastSquares([CONSTANT, x], y).df < LeastSquares([CONSTANT], y).df) & (
        np.nansum(brains.counts, axis=1) > 0
    )
    n = (~np.isnan(y)).sum(axis=1)
    parts = []
    for model, curve in curves.items():
        size = len(curve.coefficients)
        part = pd.DataFrame(dict(zip(["c0", "c1", "c2"], curve.coefficients, strict=False)))
        part = part.reindex(columns=["c0", "c1", "c2"])
        part = part.assign(rss=curve.rss, aicc=aicc(curve.rss, n, size))
        part.loc[~usable | (n < size)] = np.nan
        labels = pd.DataFrame({"area": brains.names, "n": n, "model": model})
        parts.append(labels.join(part).assign(at_boundary=curve.at_boundary & usable))
    ranked = pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)
    lowest = ranked.groupby("area")["aicc"].transform("min")
    ranked["delta"] = (ranked["aicc"] - lowest).mask(ranked["aicc"] == lowest, 0.0)
    ranked.loc[ranked.groupby("area")["aicc"].transform("count") < 2, "delta"] = np.nan
    return ranked.assign(best=ranked["delta"] < TIE)


def _polynomial(x: np.ndarray, y: np.ndarray, degree: int) -> Curve:
    model = LeastSquares([x**power for power in range(degree + 1)], y)
    return Curve([model.coefficient(j).estimate for j in range(degree + 1)], model.deviance)


def _polynomials(x: np.ndarray, y: np.ndarray) -> dict[str, Curve]:
    return {"linear": _polynomial(x, y, 1), "quadratic": _polynomial(x, y, 2)}


def _multiplicative_curves(x: np.ndarray, v: np.ndarray) -> dict[str, Curve]:
    ratios, line = _polynomial(x, v - np.log10(x), 0), _polynomial(np.log10(x), v, 1)
    pool = fit_shape("pool", x, v, logs=True)
    return {
        "proportional": Curve([power_of_ten(ratios.coefficients[0])], ratios.rss),
        "power-law": Curve([power_of_ten(line.coefficients[0]), line.coefficients[1]], line.rss),
        "growth": fit_shape("growth", x, v, logs=True),
        "pool": pool._replace(
            coefficients=[pool.coefficients[0], -np.expm1(-pool.coefficients[1])]
        ),
    }


def fit_shape(name: str, x: np.ndarray, y: np.ndarray, *, logs: bool = False) -> Curve:
    """Least squares of c0 * shape(x, c1) on ``y``, or of its log10 on ``y`` if ``logs``.

    Given c1 the best c0 has a closed form, so scanning c1 finds the global optimum.
    """
    low, high, to_c1 = _scan_range(name, x)
    y = y[:, None]
    used, filled = ~np.isnan(y), np.nan_to_num(y)

    def best_scale(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shape = SHAPES[name](x, to_c1(position)[..., None])
        if logs:
            level = mean(y - np.log10(shape))
            c0, residuals = 10**level, used * (filled - np.log10(shape) - level[..., None])
        else:
            c0 = ratio(dot(shape, filled), dot(shape * used, shape))
            residuals = used * (filled - c0[..., None] * shape)
        return c0, dot(residuals, residuals)

    def rss(position: np.ndarray) -> np.ndarray:
        return best_scale(position)[1]

    ends = np.full(len(y), low), np.full(len(y), high)
    position = minimise(rss, *ends, points=161)
    c0, least = (values[:, 0] for values in best_scale(position[:, None]))
    if name not in ("growth", "pool"):
        return Curve([c0, to_c1(position)], least)
    straight = value_at(rss, ends[1]) <= least * (1 + 1e-9)
    c1 = to_c1(np.where(straight, np.inf, position))
    return Curve([np.where(straight, np.inf, c0), c1], least, straight)


def _scan_range(name: str, x: np.ndarray) -> tuple[float, float, Callable]:
    """The ends of the scan, and the map from a position in it to c1."""
    if name == "power-law":
        return -3.0, 3.0, np.sinh
    if name == "exponential":
        return -6.0, 6.0, lambda position: np.sinh(position) / x.max()
    # The position is the logarithm of the starters at which the curve bends.
    sign = 1 if name == "growth" else -1
    return np.log(x.min()) - _REACH, np.log(x.max()) + _REACH, lambda at: np.exp(sign * at)


def error_model(table: Table, *, areas: Names | None = None) -> pd.DataFrame:
    """Ask whether scatter about the power law is multiplicative (log-normal) or additive (normal).

    Returns ``aicc_lognormal``, ``aicc_normal``, their difference ``delta`` and the ``favoured``
    model (``tie`` within 2). Both are likelihoods of the counts, so they can be compared. Areas
    with zeros have no log-normal likelihood.
    """
    brains = prepare(table, areas=areas)
    n, lognormal, normal = error_model_aicc(brains.starters, brains.counts)
    with np.errstate(invalid="ignore"):
        delta = lognormal - normal
    favoured = np.select(
        [delta <= -TIE, delta >= TIE, np.abs(delta) < TIE], ["lognormal", "normal", "tie"], ""
    )
    return pd.DataFrame(
        {
            "area": brains.names,
            "n": n,
            "aicc_lognormal": lognormal,
            "aicc_normal": normal,
            "delta": delta,
            "favoured": favoured,
        }
    )


def error_model_aicc(x: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, ...]:
    """The number of brains, then AICc of the power law with log-normal and with normal errors."""
    n = (~np.isnan(counts)).sum(axis=1)
    constant = n * (np.log(2 * np.pi) + 1)
    logs = positive_logs(counts) * np.log(10)
    line = LeastSquares([CONSTANT, np.log(x)], logs)
    jacobian = 2 * np.nansum(logs, axis=1)
    lognormal = aicc(line.deviance, line.n, 2) + constant + jacobian
    return n, lognormal, aicc(fit_shape("power-law", x, counts).rss, n, 2) + constant
