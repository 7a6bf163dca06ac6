"""A whole tracing experiment with known answers."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.tracing.checks import require_between
from neurocensus.tracing.simulation.settings import log_uniform, whole
from neurocensus.tracing.table import MAX_BRAINS, MAX_COLUMNS

_STARTERS = MappingProxyType({"control": (10, 600), "treated": (40, 2000)})


def simulate_experiment(
    brains_per_group: int = 10,
    areas: int = 16,
    *,
    starters: Mapping[str, tuple[float, float]] = _STARTERS,
    changes: Mapping[str, float] | None = None,
    noise: float = 0.186,
    seed: int = 0,
) -> pd.DataFrame:
    """Simulate a table with ``brain``, ``group``, ``starters``, ``inputs`` and the areas.

    ``starters`` names the groups and gives each one's range. The areas, ``area_1`` onwards, follow
    power laws with slopes from 0.35 to 0.8. Their inputs per starter fall from 400 to 0.1, so the
    last ones have zeros. ``noise`` is the SD of log10 counts, half of whose variance is shared by
    a brain's areas; Poisson noise comes on top. ``changes`` multiplies some areas in the last
    group, as in ``{"area_3": 3}``; otherwise the groups differ only in starters.
    """
    size = whole("brains_per_group", brains_per_group)
    require_between("The number of brains", size * len(starters), 1, MAX_BRAINS)
    require_between("areas", areas, 1, MAX_COLUMNS - 4)
    require_between("noise", noise, 0, 2)
    rng = np.random.default_rng(seed)
    names = [f"area_{number + 1}" for number in range(whole("areas", areas))]
    x = np.concatenate([log_uniform(limits, size, rng) for limits in starters.values()])
    scatter = rng.normal(size=(len(x), 1)) + rng.normal(size=(len(x), len(names)))
    means = np.geomspace(400, 0.1, len(names)) * x[:, None] ** rng.uniform(0.35, 0.8, len(names))
    means *= 10 ** (noise * scatter / np.sqrt(2))
    for area, fold in (changes or {}).items():
        if area not in names:
            raise InputError(f"{area!r} is not one of the simulated areas: {listing(names, 3)}.")
        require_between(f"The change in {area}", fold, 0, 1e3)
        means[-size:, names.index(area)] *= fold
    counts = rng.poisson(means)
    description = {
        "brain": [f"{group}_{number + 1}" for group in starters for number in range(size)],
        "group": np.repeat(list(starters), size),
        "starters": x,
        "inputs": counts.sum(axis=1),
    }
    return pd.DataFrame(description).join(pd.DataFrame(counts, columns=names))
