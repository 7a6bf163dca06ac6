"""The model behind every comparison at equal starters, in counts and relative to the rest."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from neurocensus.tracing.lines import power_of_ten
from neurocensus.tracing.statistics.counts import CONSTANT, CountRegression
from neurocensus.tracing.statistics.least_squares import (
    Coefficient,
    LeastSquares,
    Test,
    log10,
    ratio,
)
from neurocensus.tracing.statistics.relative import RelativeRegression, yardsticks
from neurocensus.tracing.statistics.testing import LEVEL, false_discovery
from neurocensus.tracing.table import Brains

#: A bend is fitted if the whole brain shows one at this level, or if the groups could be taken
#: for one: their partial correlation with it is this large, over at least a tenfold range.
_BEND_LEVEL, _BEND_CORRELATION = 0.1, 0.4
_POWER = 0.8


def curve_of(u: np.ndarray) -> list[np.ndarray]:
    """Centred log starters, and a bend: the natural cubic spline with a knot in mid-range.

    It is a parabola near the middle and straightens towards the ends, as a saturating curve does.
    """
    low, high = u.min(axis=-1, keepdims=True), u.max(axis=-1, keepdims=True)
    away = np.abs(np.nan_to_num(ratio(2 * u - low - high, high - low)))
    return [column - column.mean(axis=-1, keepdims=True) for column in (u, away**2 * (3 - away))]


def needs_bend(
    u: np.ndarray,
    adjustment: Sequence[np.ndarray],
    effects: Sequence[np.ndarray],
    total: np.ndarray,
) -> np.ndarray:
    """Whether a straight line in log starters could pass a bend off as one of the ``effects``."""
    line, bend = curve_of(u)
    straight = [CONSTANT, line, *adjustment]
    before, after = (LeastSquares(design, bend) for design in (straight, [*straight, *effects]))
    alike = 1 - ratio(after.deviance, before.deviance) > _BEND_CORRELATION**2
    shown = LeastSquares([bend, *straight, *effects], log10(total)).test([0]).p < _BEND_LEVEL
    return (after.df > 2) & (shown | (alike & (np.ptp(u, axis=-1) >= 1)))


def yardstick_of(
    brains: Brains, design: Sequence[np.ndarray], effects: Sequence[int]
) -> np.ndarray:
    """For each area and brain, log10 of what the rest of the brain holds, up to a constant."""
    rest = brains.total - brains.counts[brains.separate].sum(axis=0)
    # A remainder of a few cells is rounding, or a parent's own.
    rest = np.where(rest > 0.01 * brains.total, rest, np.where(np.isnan(rest), np.nan, 0))
    counts = np.vstack([brains.counts[1:], rest])
    yardstick = yardsticks(counts, np.r_[brains.separate[1:], True], design, effects)[:-1]
    alone = np.isnan(yardstick).all(axis=1, keepdims=True)
    return np.where(alone, log10(brains.total - brains.counts[1:]), yardstick)


class Comparison:
    """Counts against starters, an ``adjustment`` and the ``effects`` that are to be tested."""

    def __init__(
        self, brains: Brains, adjustment: Sequence[np.ndarray], effects: Sequence[np.ndarray]
    ) -> None:
        self._brains, self._effects, u = brains, effects, brains.log_starters
        self.curved = bool(needs_bend(u, adjustment, effects, brains.total))
        fixed, curve = [CONSTANT, *effects, *adjustment], curve_of(u)
        self._design = [*fixed, *curve[: 1 + self.curved]]
        self._absolute = CountRegression(self._design, brains.counts)
        yardstick = yardstick_of(brains, self._design, range(1, 1 + len(effects)))
        self._relative = RelativeRegression(fixed, curve, self.curved, brains.counts[1:], yardstick)

    def tests(self, effects: Sequence[int], confounded: np.ndarray) -> dict[str, object]:
        """The columns that test some of the effects together."""
        terms = [1 + index for index in effects]
        columns: dict[str, object] = {"method": self._absolute.method, "curved": self.curved}
        relative = Test(*np.insert(self._relative.test(terms), 0, np.nan, axis=1))
        for prefix, (statistic, p) in [("", self._absolute.test(terms)), ("relative_", relative)]:
            q = false_discovery(p, self._brains.is_area)
            found = {"F": statistic, "p": p, "q": q, "differs": (q < LEVEL) & ~confounded}
            columns |= {prefix + name: values for name, values in found.items()}
        return columns | {"confounded": confounded, "pattern_p": self._relative.pattern(terms)}

    def unequal_slopes(self) -> dict[str, np.ndarray]:
        """The test of whether the effects change with starters."""
        design = [*self._design, *(e * self._brains.log_starters for e in self._effects)]
        p = (
            CountRegression(design, self._brains.counts)
            .test(range(len(self._design), len(design)))
            .p
        )
        return {"interaction_p": p, "interaction_q": false_discovery(p, self._brains.is_area)}

    def sizes(self, effect: int, comparisons: int = 1) -> dict[str, np.ndarray]:
        """The columns that give one effect's size, and the least that could have been found."""
        relative = np.insert(self._relative.coefficient(1 + effect), 0, np.nan, axis=1)
        columns: dict[str, np.ndarray] = {}
        for prefix, found, df in [
            ("", self._absolute.coefficient(1 + effect), self._absolute.df),
            ("relative_", Coefficient(*relative), np.r_[np.nan, self._relative.df]),
        ]:
            tested = max(1, int(np.count_nonzero(df[1:] > 0)))
            level = LEVEL / comparisons / np.where(self._brains.is_area, tested, 1)
            reach = special.stdtrit(df, 1 - level / 2) + special.stdtrit(df, _POWER)
            # Two groups that differ by this fold, and whose mean is the area's.
            changed = 2 * self._brains.cells * np.tanh(found.estimate * np.log(10) / 2)
            named = {
                "effect": found.estimate,
                "se": found.se,
                "fold_change": power_of_ten(found.estimate),
                "fold_low": power_of_ten(found.low),
                "fold_high": power_of_ten(found.high),
                "detectable": power_of_ten(reach * found.se),
                "cells_changed": changed,
            }
            columns |= {prefix + name: values for name, values in named.items()}
        return columns
