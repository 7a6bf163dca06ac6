"""From cells seen in sections to cells in the brain."""

import warnings

import numpy as np
import pandas as pd

from neurocensus.errors import InputError
from neurocensus.tracing.importing.manifest import SECTIONING


def scale_factors(
    brains: pd.DataFrame, options: dict[str, float | None], keep_starters: bool
) -> tuple[pd.Series, pd.Series]:
    """What to multiply each brain's inputs and starters by.

    Counting every k-th section of thickness T sees a cell of diameter d with probability
    (T + d) / (k T), so the factor is k T / (T + d) (Abercrombie 1946).
    """
    interval, starter_interval, thickness, diameter = (
        _setting(brains, name, options[name]) for name in SECTIONING
    )
    lacking = diameter.notna() & thickness.isna()
    if lacking.any() or (options["section_thickness"] is not None and diameter.isna().all()):
        raise InputError(
            "Correcting for split cells needs --section-thickness and --cell-diameter."
        )
    whole = (thickness / (thickness + diameter)).fillna(1)
    inputs = interval.fillna(1) * whole
    if keep_starters:
        return inputs, pd.Series(1.0, brains.index)
    if (starter_interval.isna() & (inputs != 1)).any():
        warnings.warn(
            "Starters are scaled like the inputs, as if counted in the same sections. If not, pass "
            "--starter-interval, or --keep-starters if they are final.",
            stacklevel=2,
        )
    return inputs, starter_interval.fillna(interval).fillna(1) * whole


def _setting(brains: pd.DataFrame, name: str, default: float | None) -> pd.Series:
    """The manifest's value for each brain, or else the option's."""
    option = "--" + name.replace("_", "-")
    own = brains.get(name, pd.Series(np.nan, brains.index))
    if own.dtype == object:
        raise InputError(f"The manifest's {name} must be numbers, not {own.dropna().iloc[0]!r}.")
    values = own if default is None else own.fillna(default)
    given = values.notna() | (default is not None)
    is_interval = name.endswith("interval")
    valid = np.isfinite(values) & (values >= 1 if is_interval else values > 0)
    for brain, value in zip(brains["brain"][given & ~valid], values[given & ~valid], strict=True):
        rule = "1 or more (4 for every fourth section)" if is_interval else "positive"
        raise InputError(f"{option} must be {rule}, but for brain {brain!r} it is {value:g}.")
    if name != "section_thickness" and given.any() and not given.all():
        raise InputError(
            f"Brain {brains['brain'][~given].iloc[0]!r} has no {name}, though others have. Fill it "
            f"in, or give a default with {option}."
        )
    return values
