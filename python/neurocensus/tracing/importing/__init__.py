"""Turn the outputs of atlas-registration programs into a table of brains."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.io import numbers
from neurocensus.tracing.importing.atlas import read_atlas
from neurocensus.tracing.importing.collect import BrainCells, collect
from neurocensus.tracing.importing.manifest import SECTIONING, read_manifest
from neurocensus.tracing.importing.rollup import EXCLUDED, UNMATCHED, USED, Rollup
from neurocensus.tracing.importing.scaling import scale_factors


@dataclass(frozen=True)
class Imported:
    """The table to analyse, and where every cell went."""

    brains: pd.DataFrame
    """One row per brain, as `read` returns. The areas and `rest` add up to `inputs`."""
    accounting: pd.DataFrame
    """For each brain, unscaled: `cells` = `used` + `excluded` + `unmatched`; and its scales."""
    regions: pd.DataFrame
    """For each brain, region and hemisphere with cells: their number, `fate` and `destination`."""
    atlas: Path
    """The hierarchy that was used."""


def import_counts(
    manifest: str | os.PathLike[str],
    *,
    areas: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    atlas: str | os.PathLike[str] | None = None,
    marker: str | None = None,
    pool_hemispheres: bool = False,
    section_interval: float | None = None,
    starter_interval: float | None = None,
    section_thickness: float | None = None,
    cell_diameter: float | None = None,
    keep_starters: bool = False,
    sheet: str | int | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Imported:
    """Count each brain's cells by area, from brainmapper, Nutil, PyNutil, QuPath or ClearMap.

    Parameters
    ----------
    manifest
        A CSV or Excel table with `brain`, `file`, `starters` and the injected `side`. Other
        columns, such as `group`, pass to the result. A brain may have several rows.
    areas
        Acronyms, names or ids. Each takes its sub-regions, less any that are named too. The default
        is the Allen atlas's twelve major divisions.
    exclude
        Regions to leave out, with their sub-regions, such as ``"HB"`` for the hindbrain.
    atlas
        BrainGlobe's structures.json, or a table of id, acronym, name and parent_structure_id. The
        default is the Allen mouse atlas of BrainGlobe or of the iblatlas package, if installed.
    marker
        The class of QuPath's detections that are input cells.
    pool_hemispheres
        Give one column for each area, not ipsilateral and contralateral ones.
    section_interval, starter_interval
        k, if every k-th section was counted. Starters follow the inputs unless given their own.
    section_thickness, cell_diameter
        In one unit; together they correct for cells that are split between sections.
    keep_starters
        Take the manifest's starters as final, and scale only the inputs.
    sheet, decimal, encoding
        As for `read`.
    """
    numbers.check_decimal(decimal)
    brains, sources = read_manifest(Path(manifest).expanduser(), sheet, decimal, encoding)
    settings = section_interval, starter_interval, section_thickness, cell_diameter
    scales = scale_factors(brains, dict(zip(SECTIONING, settings, strict=True)), keep_starters)
    tree = read_atlas(None if atlas is None else Path(atlas).expanduser())
    found = collect(sources, tree, marker, decimal, encoding)
    by_side = not pool_hemispheres and _can_split_sides(brains, found)
    rollup = Rollup(tree, _as_list(areas), _as_list(exclude), by_side=by_side)
    regions = _regions(brains, found, rollup)
    accounting = _accounting(brains, found, regions, *scales)
    _report_unmatched(accounting, regions)
    return Imported(_table(brains, regions, rollup, *scales), accounting, regions, tree.path)


def _as_list(labels: str | Sequence[str]) -> list[str]:
    return [labels] if isinstance(labels, str) else list(labels)


def _can_split_sides(brains: pd.DataFrame, found: dict[str, BrainCells]) -> bool:
    """Sides are split for every brain or for none, so that a column means one thing."""
    for known, lack in (
        (brains["brain"].map(lambda name: found[name].has_sides), "hemispheres in its files"),
        (brains["side"].notna(), "injected side (left or right) in the manifest"),
    ):
        if not known.any():
            warnings.warn(f"No brain has {lack}, so both hemispheres are pooled.", stacklevel=3)
            return False
        if not known.all():
            raise InputError(
                f"Brain {brains['brain'][~known].iloc[0]!r} has no {lack}, though others have. "
                "Pass --pool-hemispheres to count both sides together in every brain."
            )
    return True


def _regions(brains: pd.DataFrame, found: dict[str, BrainCells], rollup: Rollup) -> pd.DataFrame:
    rows = [
        (name, place.label, place.side, cells, *rollup.fate(place, injected))
        for name, injected in zip(brains["brain"], brains["side"], strict=True)
        for place, cells in found[name].cells.items()
    ]
    columns = ["brain", "region", "hemisphere", "cells", "fate", "destination"]
    return pd.DataFrame(rows, columns=columns).astype({"cells": int})


def _sums(regions: pd.DataFrame, by: str, brains: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    sums = regions.groupby(["brain", by])["cells"].sum().unstack(fill_value=0)
    sums = sums.reindex(index=brains["brain"], columns=columns, fill_value=0).astype(int)
    return sums.reset_index(drop=True).rename_axis(columns=None)


def _accounting(
    brains: pd.DataFrame,
    found: dict[str, BrainCells],
    regions: pd.DataFrame,
    input_scale: pd.Series,
    starter_scale: pd.Series,
) -> pd.DataFrame:
    table = brains[["brain"]].assign(
        program=[", ".join(sorted(found[name].programs)) for name in brains["brain"]],
        cells=[found[name].cells.total() for name in brains["brain"]],
    )
    fates = _sums(regions, "fate", brains, [USED, EXCLUDED, UNMATCHED])
    return table.join(fates).assign(input_scale=input_scale, starter_scale=starter_scale)


def _report_unmatched(accounting: pd.DataFrame, regions: pd.DataFrame) -> None:
    lost = regions[regions["fate"] == UNMATCHED].sort_values("cells", ascending=False)
    for row in accounting[accounting[UNMATCHED] > 0].itertuples():
        own = lost[lost["brain"] == row.brain].drop_duplicates(["region", "destination"])
        causes = listing((f"{r.region!r}: {r.destination}" for r in own.itertuples()), 3)
        message = f"Brain {row.brain!r}: {row.unmatched:,} of {row.cells:,} cells are unmatched"
        if row.unmatched > 0.5 * row.cells and len(own) > 3:
            raise InputError(f"{message} ({causes}). Pass the atlas that was used with --atlas.")
        warnings.warn(f"{message}, and in no column ({causes}).", stacklevel=3)


def _table(
    brains: pd.DataFrame,
    regions: pd.DataFrame,
    rollup: Rollup,
    input_scale: pd.Series,
    starter_scale: pd.Series,
) -> pd.DataFrame:
    used = regions[regions["fate"] == USED]
    counts = _sums(used, "destination", brains, rollup.columns).mul(input_scale, axis=0)
    described = brains.drop(columns=["brain", "starters", *SECTIONING], errors="ignore")
    described = described.dropna(axis=1, how="all")
    if clashes := [name for name in described if name in ("inputs", *counts)]:
        raise InputError(
            f"The manifest's {listing(clashes)} would clash with the counts. Rename it."
        )
    first = brains[["brain"]].assign(
        starters=brains["starters"] * starter_scale, inputs=counts.sum(axis=1)
    )
    return pd.concat([first, described, counts], axis=1)
