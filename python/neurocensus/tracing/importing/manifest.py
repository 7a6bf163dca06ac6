"""The manifest: which files belong to which brain, and what else is known about each."""

import glob
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import filled, key, numbers, numeric, read_sheets
from neurocensus.tracing.anatomy import side_named
from neurocensus.tracing.reading import frame, names
from neurocensus.tracing.reading.layout import Table, find_list
from neurocensus.tracing.reading.names import Role

_FILE = Role("--file", (r"(counts?|output|data)?(files?|paths?|folder)(name|path)?",))
_SIDE = Role(
    "--side", (r"inj(ect(ed|ion))?(side|hemisphere)", "side|hemisphere|ipsi(lateral)?(side)?")
)
_FILE_SIDE = Role("--file-side", ("file(side|hemisphere)",))
_IMAGES = Role("--images", ("images?|column",))
_STARTER_FILE = Role("--starter-file", ("starters?(files?|paths?)(name|path)?",))
SECTIONING = ("section_interval", "starter_interval", "section_thickness", "cell_diameter")
_NO_SIDE = ("both", "bilateral", "midline")
_IN_FOLDERS = (
    "summary.csv",
    "cells_stats.csv",
    "*cells_stats.csv",
    "*RefAtlasRegions.csv",
    "counts.csv",
)


@dataclass(frozen=True)
class Source:
    """One file of one brain."""

    brain: str
    path: Path
    side: str | None
    """The hemisphere that the whole file is of."""
    images: str
    """The brain's images or column, in a file of several brains."""


@dataclass(frozen=True)
class Manifest:
    brains: pd.DataFrame
    """One row per brain, with `brain`, `starters`, `side` and other columns."""
    sources: list[Source]
    starter_sources: list[Source]


def read_manifest(
    path: Path, sheet: str | int | None, decimal: str | None, encoding: str | None
) -> Manifest | None:
    """The brains and their files, or None if the table is no list of brains."""
    sheets = read_sheets(path, sheet=sheet, encoding=encoding)
    table = find_list(sheets, names.BRAIN, _FILE) or find_list(sheets, names.STARTERS)
    if table is None:
        return None
    brain, file = table.find(names.BRAIN), table.find(_FILE)
    if brain is None or file is None:
        raise InputError(
            f"{table.body.where} needs the columns brain, file and starters; it has "
            f"{listing(table.names, 20)}."
        )
    table = _rows_with_files(table, brain, table.find(names.STARTERS), file)
    file_side, images, starter_file = map(table.find, (_FILE_SIDE, _IMAGES, _STARTER_FILE))
    labels = np.frompyfunc(numbers.as_label, 1, 1)(table.body.values)

    def sources(column: int | None) -> list[Source]:
        return [
            Source(
                row[brain],
                found,
                None if file_side is None else _side(row[file_side], row[brain], table),
                "" if images is None else row[images],
            )
            for row in labels
            if column is not None and row[column]
            for found in _files(path.parent, row[column], row[brain])
        ]

    kept = [c for c in range(len(table.names)) if c not in (file, file_side, images, starter_file)]
    brains = _described(table.take_columns(kept), decimal)
    return Manifest(brains, sources(file), sources(starter_file))


def with_samples(
    brains: pd.DataFrame, path: Path, decimal: str | None, encoding: str | None
) -> pd.DataFrame:
    """Join a sample sheet, which must have a row for every brain."""
    table = find_list(read_sheets(path, encoding=encoding), names.BRAIN)
    if table is None or (column := table.find(names.BRAIN)) is None:
        raise InputError(f"{path} needs a column 'brain', with a row for each brain.")
    samples = _described(table.take_rows(filled(table.body.values[:, column])), decimal)
    rows = [names.called(list(samples["brain"]), name) for name in brains["brain"]]
    if absent := [name for name, at in zip(brains["brain"], rows, strict=True) if len(at) != 1]:
        raise InputError(
            f"{path} has no row for brain {listing(absent)}. It has {listing(samples['brain'])}."
        )
    samples = samples.iloc[[at[0] for at in rows]].drop(columns="brain").reset_index(drop=True)
    for name in brains.columns.intersection(samples.columns):
        if (brains[name].notna() & samples[name].notna() & (brains[name] != samples[name])).any():
            raise InputError(f"{path} and the manifest disagree on {name!r}. Give it in one.")
        samples[name] = samples[name].where(samples[name].notna(), brains[name])
    return brains.assign(**samples)


def _described(table: Table, decimal: str | None) -> pd.DataFrame:
    """One row per brain, from a table that may have several."""
    side = table.find(_SIDE)
    described = table.take_columns([c for c in range(len(table.names)) if c != side])
    found = {"brain": described.find(names.BRAIN), "starters": described.find(names.STARTERS)}
    roles = {role: column for role, column in found.items() if column is not None}
    decimal = decimal or frame.decimal_mark(described, roles["brain"])
    brains = frame.to_frame(described, roles, decimal).rename(columns=_standard_name)
    sides = [""] * len(brains) if side is None else table.body.values[:, side]
    brains["side"] = [
        _side(numbers.as_label(value), name, table)
        for value, name in zip(sides, brains["brain"], strict=True)
    ]
    return _one_row_each(brains if "starters" in roles else brains.assign(starters=np.nan), table)


def _standard_name(name: str) -> str:
    plain = (
        key(name).removesuffix(" um").removesuffix(" \N{GREEK SMALL LETTER MU}m").replace(" ", "_")
    )
    return plain if plain in (*SECTIONING, "group") else name


def _rows_with_files(table: Table, brain: int, starters: int | None, file: int) -> Table:
    """A row with a file but no brain continues the brain above it."""
    values = table.body.values
    counted = (
        numeric(values[:, starters]) if starters is not None else filled(values).sum(axis=1) > 1
    )
    for row in np.flatnonzero(~filled(values[:, file]) & counted).tolist():
        if values[row, brain] is not None and not names.is_summary(values[row, brain]):
            raise InputError(f"{table.body.where}: brain {values[row, brain]!r} has no file.")
    table = table.take_rows(filled(values[:, file]))
    values = table.body.values
    for row, place in enumerate(table.body.rows):
        if values[row, brain] is None:
            if row == 0 or (starters is not None and values[row, starters] is not None):
                raise InputError(f"{table.body.where}: {place} has a file but no brain name.")
            values[row, brain] = values[row - 1, brain]
    return table


def _side(value: str, brain: str, table: Table) -> str | None:
    side = side_named(key(value))
    if side is None and key(value) not in _NO_SIDE and value and not numbers.is_missing(value):
        raise InputError(
            f"{table.body.where}: the side of brain {brain!r} is {value!r}, not left or right."
        )
    return side


def _files(folder: Path, entry: str, brain: str) -> list[Path]:
    """A path, relative to the manifest; a pattern with *; or a program's output folder."""
    path = folder / Path(entry.replace("\\", "/")).expanduser()
    if path.is_dir():
        found = next(filter(None, (sorted(path.rglob(name)) for name in _IN_FOLDERS)), [])
        if len(found) != 1:
            held = listing(p.relative_to(path) for p in found) or "no known output"
            raise InputError(
                f"Brain {brain!r}: {path} holds {held}. Name the file in the manifest."
            )
        return found
    pattern = glob.escape(str(path)).replace("[*]", "*")
    found = [path] if path.exists() else sorted(map(Path, glob.iglob(pattern)))  # noqa: PTH207
    if not found:
        raise InputError(f"Brain {brain!r}: {path} does not exist. Paths start from the manifest.")
    return found


def _one_row_each(rows: pd.DataFrame, table: Table) -> pd.DataFrame:
    by_brain = rows.groupby("brain", sort=False)
    differs = by_brain.nunique() > 1
    for row, column in np.argwhere(differs.to_numpy())[:1]:
        raise InputError(
            f"{table.body.where}: the rows of brain {differs.index[row]!r} disagree on "
            f"{differs.columns[column]!r}. Give the whole brain's value in every row, or in one."
        )
    brains = by_brain.first().reset_index()
    for name in brains["brain"][brains["starters"] < 0][:1]:
        raise InputError(f"{table.body.where}: brain {name!r} has a negative number of starters.")
    return brains
