"""Starter cells that were counted by region, as the inputs were."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from neurocensus.errors import InputError
from neurocensus.tracing.anatomy import outnumbers
from neurocensus.tracing.atlas import Atlas
from neurocensus.tracing.importing.collect import BrainCells
from neurocensus.tracing.importing.output import Place


def with_starters(
    brains: pd.DataFrame, found: dict[str, BrainCells], atlas: Atlas, areas: Sequence[str]
) -> pd.DataFrame:
    """Fill in ``starters``, and ``side`` where it is not given and the starters show it."""
    regions = {atlas.require(label, "--starter-areas") for label in areas}
    brains = brains.astype({"side": object})
    for row, name, given in zip(brains.index, brains["brain"], brains["side"], strict=True):
        if name not in found:
            continue
        sides: Counter[str | None] = Counter()
        for place, count in found[name].cells.items():
            if place.region and (
                not regions or not regions.isdisjoint(atlas.lineage(place.region))
            ):
                sides[place.side] += count
        cells = np.array([sides["left"], sides["right"]])
        shown = next(
            iter(np.array(["left", "right"], object)[outnumbers(cells, cells[::-1])]), None
        )
        side = given if isinstance(given, str) else shown
        opposite = {"left": "right", "right": "left"}.get(side or "")
        brains.loc[row, "side"] = side
        brains.loc[row, "starters"] = sides.total() - (sides[opposite] if regions and side else 0)
    return brains


def remove_starters(name: str, labelled: BrainCells, double: BrainCells) -> Counter[Place]:
    """Take the double-labelled cells out of a brain's labelled ones, and return those in the atlas.

    They are no inputs, wherever they lie.
    """
    if labelled.has_sides != double.has_sides:
        raise InputError(
            f"Brain {name!r} has hemispheres for its inputs or its starters, not both."
        )
    removed = Counter({place: n for place, n in double.cells.items() if place.region})
    for place in removed - labelled.cells:
        raise InputError(
            f"Brain {name!r} has {removed[place]:,} starters in {place.label}, but only "
            f"{labelled.cells[place]:,} labelled cells. Check that the two files are the right way "
            "round. If the labelled cells do not include the starters, pass --starters-apart."
        )
    labelled.cells -= removed
    return removed
