"""Turn the outputs of atlas-registration programs into a table of brains."""

import os
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import numbers
from neurocensus.tracing.anatomy import doubted_sides, side_named
from neurocensus.tracing.atlas import installed_atlas, read_atlas
from neurocensus.tracing.importing import programs
from neurocensus.tracing.importing.collect import BrainCells, Reader, collect
from neurocensus.tracing.importing.manifest import (
    SECTIONING,
    Manifest,
    Source,
    read_manifest,
    with_samples,
)
from neurocensus.tracing.importing.output import Place, is_outside
from neurocensus.tracing.importing.rollup import EXCLUDED, UNMATCHED, USED, Rollup, is_ipsi
from neurocensus.tracing.importing.scaling import scale_factors
from neurocensus.tracing.importing.starters import remove_starters, with_starters

#: Beyond this share of a brain's cells, several unknown regions are a sign of another atlas.
_MOST_UNMATCHED = 0.2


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
    level: str | int | None = None,
    exclude: str | Sequence[str] = (),
    atlas: str | os.PathLike[str] | None = None,
    marker: str | None = None,
    nested: bool | None = None,
    samples: str | os.PathLike[str] | None = None,
    starters: str | os.PathLike[str] | None = None,
    starter_marker: str | None = None,
    starter_areas: str | Sequence[str] = (),
    starters_apart: bool = False,
    side: str | None = None,
    trust_sides: bool = False,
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
    """Count each brain's cells by area, from a counting program's files or a table of regions.

    Parameters
    ----------
    manifest
        A CSV or Excel table with `brain`, `file`, `starters` and the injected `side`. Other
        columns, such as `group`, pass to the result. A brain may have several rows.
        Or a table of regions with counts for each brain, as LifeCanvas writes.
    areas
        Acronyms, names or ids. Each takes its sub-regions, less any that are named too.
    level
        Without ``areas``: ``"divisions"`` (the default for a manifest), ``"summary"`` (for a table
        of regions), ``"finest"`` or a depth.
    exclude
        Regions to leave out, with their sub-regions, such as ``"HB"`` for the hindbrain.
    atlas
        BrainGlobe's structures.json, or a table of id, acronym, name and parent_structure_id. The
        default is the Allen mouse atlas.
    marker
        The class of QuPath's detections that are input cells.
    nested
        Whether a table's regions include their parts. By default its counts show which.
    samples
        A table with a row for each brain, whose columns join the result.
    starters, starter_marker
        A table of regions with each brain's double-labelled cells, or their class in QuPath. A
        manifest may have a column `starter_file` instead.
    starter_areas
        Count as starters only the double-labelled cells in these regions, on the injected side.
    starters_apart
        The labelled cells do not include the double-labelled ones, so nothing is subtracted.
    side
        The injected side of brains that are given none. By default, that of the starters.
    trust_sides
        Accept brains with most of their cells opposite the injected side.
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
    path = Path(manifest).expanduser()
    tree = installed_atlas() if atlas is None else read_atlas(Path(atlas))
    reader = Reader(tree, nested, decimal, encoding)
    listed = read_manifest(path, sheet, decimal, encoding)
    level = level if level is not None else "divisions" if listed else "summary"
    listed = listed or _brains_in(path, reader)
    brains = listed.brains
    if samples is not None:
        brains = with_samples(brains, Path(samples).expanduser(), decimal, encoding)
    if side is not None and side_named(side) is None:
        raise InputError(f"--side is {side!r}, not left or right.")
    brains["side"] = brains["side"].where(brains["side"].notna(), side_named(side or ""))
    settings = section_interval, starter_interval, section_thickness, cell_diameter
    scales = scale_factors(brains, dict(zip(SECTIONING, settings, strict=True)), keep_starters)
    found = collect(listed.sources, reader, marker, "--marker")
    sources = _starter_sources(listed, starters, starter_marker, reader)
    double = collect(sources, reader, starter_marker, "--starter-marker")
    if _as_list(starter_areas) and not double:
        raise InputError("--starter-areas needs starters that were counted by region: --starters.")
    brains = with_starters(brains, double, tree, _as_list(starter_areas))
    if brains["starters"].isna().all():
        raise InputError(
            "No brain has starters. Give a column 'starters' in the manifest or in --samples, or "
            "the file of double-labelled cells with --starters."
        )
    removed = {n: remove_starters(n, found[n], double[n]) for n in double if not starters_apart}
    by_side = not pool_hemispheres and _can_split_sides(brains, found)
    if (by_side or (double and starter_areas)) and not trust_sides:
        _check_sides(brains, found)
    rollup = Rollup(tree, _as_list(areas), _as_list(exclude), level, by_side=by_side)
    regions = _regions(brains, found, removed, rollup)
    accounting = _accounting(brains, found, regions, *scales)
    _report_unmatched(accounting, regions)
    table = _table(brains, regions, rollup, *scales)
    _blank_what_is_unknown(table, brains, found, rollup)
    return Imported(table, accounting, regions, tree.path)


def _brains_in(path: Path, reader: Reader) -> Manifest:
    """The manifest that a table of regions implies."""
    if reader.open(path)[0] != programs.TABLE:
        raise InputError(
            f"{path} does not name its brains. List it in a manifest, with the columns brain, "
            "file and starters."
        )
    names = [name or path.stem for name in reader.pieces(path)]
    brains = pd.DataFrame({"brain": names, "starters": np.nan, "side": None})
    return Manifest(brains, [Source(name, path, None, "") for name in names], [])


def _starter_sources(
    listed: Manifest, path: str | os.PathLike[str] | None, marker: str | None, reader: Reader
) -> list[Source]:
    if path is not None:
        own = {source.brain: source.images for source in listed.sources}
        return [Source(name, Path(path).expanduser(), None, own[name]) for name in own]
    if listed.starter_sources or marker is None:
        return listed.starter_sources
    if any(reader.open(source.path)[0] != programs.QUPATH for source in listed.sources):
        raise InputError("--starter-marker is a class of QuPath's, but not every file is QuPath's.")
    return listed.sources


def _check_sides(brains: pd.DataFrame, found: dict[str, BrainCells]) -> None:
    cells = np.zeros((2, len(brains)))
    for row, (name, injected) in enumerate(zip(brains["brain"], brains["side"], strict=True)):
        for place, count in found[name].cells.items():
            if place.side in ("left", "right") and isinstance(injected, str):
                cells[int(not is_ipsi(place, injected)), row] += count
    if doubt := doubted_sides(brains["brain"].to_numpy(), *cells):
        if len(brains) > 1:
            raise InputError(doubt)
        warnings.warn(doubt, stacklevel=3)


def _blank_what_is_unknown(
    table: pd.DataFrame, brains: pd.DataFrame, found: dict[str, BrainCells], rollup: Rollup
) -> None:
    """An area that may hold cells which a file cannot place has no count, rather than too few."""
    merged, blank = set(), set()
    for row, (name, injected) in enumerate(zip(brains["brain"], brains["side"], strict=True)):
        for place in (place for place in found[name].cells if place.among):
            merged.add(place.label)
            fates = rollup.possible_fates(place, injected)
            columns = {column for fate, column in fates if fate == USED and len(fates) > 1}
            columns -= {rollup.fate(place, injected)[1]}
            table.loc[row, sorted(columns)] = np.nan
            blank |= columns
    if merged:
        effect = f" So {listing(sorted(blank), 30)} are blank." if blank else ""
        warnings.warn(
            "ClearMap rounded large region ids, so it cannot tell apart: "
            f"{'; '.join(sorted(merged))}. Their cells count in the region around them.{effect}",
            stacklevel=3,
        )


def _as_list(labels: str | Sequence[str]) -> list[str]:
    return [labels] if isinstance(labels, str) else list(labels)


def _can_split_sides(brains: pd.DataFrame, found: dict[str, BrainCells]) -> bool:
    """Sides are split for every brain or for none, so that a column means one thing."""

    def is_relative(name: str) -> bool:
        return any(place.side in ("ipsi", "contra") for place in found[name].cells)

    for known, lack in (
        (brains["brain"].map(lambda name: found[name].has_sides), "hemispheres in its files"),
        (
            brains["side"].notna() | brains["brain"].map(is_relative),
            "injected side (left or right) in the manifest",
        ),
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


def _regions(
    brains: pd.DataFrame,
    found: dict[str, BrainCells],
    removed: dict[str, Counter[Place]],
    rollup: Rollup,
) -> pd.DataFrame:
    rows = [
        (name, place.label, place.side, cells, *rollup.fate(place, injected))
        for name, injected in zip(brains["brain"], brains["side"], strict=True)
        for place, cells in found[name].cells.items()
    ]
    rows += [
        (name, place.label, place.side, cells, EXCLUDED, "double-labelled")
        for name in removed
        for place, cells in removed[name].items()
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
    )
    fates = _sums(regions, "fate", brains, [USED, EXCLUDED, UNMATCHED])
    return (
        table.assign(cells=fates.sum(axis=1))
        .join(fates)
        .assign(input_scale=input_scale, starter_scale=starter_scale)
    )


def _report_unmatched(accounting: pd.DataFrame, regions: pd.DataFrame) -> None:
    lost = regions[regions["fate"] == UNMATCHED].sort_values("cells", ascending=False)
    for rows in [lost[lost["brain"] == name] for name in accounting["brain"]] + [lost]:
        own = rows.drop_duplicates(["region", "destination"])
        causes = listing((f"{r.region!r}: {r.destination}" for r in own.itertuples()), 3)
        cells = accounting["cells"][accounting["brain"].isin(rows["brain"])].sum()
        message = (
            f"Brain {listing(map(repr, sorted(set(rows['brain']))), 3)}: "
            f"{rows['cells'].sum():,} of {cells:,} cells are unmatched"
        )
        unknown = rows[~rows["region"].map(is_outside).astype(bool)]["cells"].sum()
        if unknown > cells * (_MOST_UNMATCHED if len(own) > 1 else 0.5):
            raise InputError(
                f"{message} ({causes}). Pass the atlas that was used with --atlas, "
                "or --pool-hemispheres if cells have no hemisphere."
            )
    if len(lost):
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
