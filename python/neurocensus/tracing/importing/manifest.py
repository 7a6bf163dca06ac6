"""The manifest: which files belong to which brain, and what else is known about each."""

import glob
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.io import numbers
from neurocensus.io.sheets import filled, key, numeric
from neurocensus.tracing.reading import frame, names
from neurocensus.tracing.reading.layout import Table, Wanted, find_table
from neurocensus.tracing.reading.names import Role

_FILE = Role("--file", (r"(counts?|output|data)?(files?|paths?|folder)(name|path)?",))
_SIDE = Role(
    "--side", (r"inj(ect(ed|ion))?(side|hemisphere)", "side|hemisphere|ipsi(lateral)?(side)?")
)
_FILE_SIDE = Role("--file-side", ("file(side|hemisphere)",))
_IMAGES = Role("--images", ("images?",))
SECTIONING = ("section_interval", "starter_interval", "section_thickness", "cell_diameter")
_SIDES = {"l": "left", "left": "left", "r": "right", "right": "right", "": None}
_SIDES |= {"lh": "left", "rh": "right", "both": None, "bilateral": None, "midline": None}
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
    """The brain's images in a QuPath file of several brains."""


def read_manifest(
    path: Path, sheet: str | int | None, decimal: str | None, encoding: str | None
) -> tuple[pd.DataFrame, list[Source]]:
    """One row per brain, with `brain`, `starters`, `side` and other columns; and their files."""
    table = find_table(path, Wanted(), sheet, encoding)
    brain, starters, file = map(table.find, (names.BRAIN, names.STARTERS, _FILE))
    if brain is None or starters is None or file is None:
        raise InputError(
            f"{table.body.where} needs the columns brain, file and starters; it has "
            f"{listing(table.names, 20)}."
        )
    table = _rows_with_files(table, brain, starters, file)
    side, file_side, images = map(table.find, (_SIDE, _FILE_SIDE, _IMAGES))
    labels = np.frompyfunc(numbers.as_label, 1, 1)(table.body.values)
    sources = [
        Source(
            row[brain],
            found,
            None if file_side is None else _side(row[file_side], row[brain], table),
            "" if images is None else row[images],
        )
        for row in labels
        for found in _files(path.parent, row[file], row[brain])
    ]
    kept = [c for c in range(len(table.names)) if c not in (file, file_side, images, side)]
    roles = {"brain": kept.index(brain), "starters": kept.index(starters)}
    described = table.take_columns(kept)
    decimal = decimal or frame.decimal_mark(described, roles["brain"])
    brains = frame.to_frame(described, roles, decimal)
    brains = brains.rename(columns=_standard_name)
    brains["side"] = [None if side is None else _side(r[side], r[brain], table) for r in labels]
    return _one_row_each(brains, table), sources


def _standard_name(name: str) -> str:
    plain = (
        key(name).removesuffix(" um").removesuffix(" \N{GREEK SMALL LETTER MU}m").replace(" ", "_")
    )
    return plain if plain in (*SECTIONING, "group") else name


def _rows_with_files(table: Table, brain: int, starters: int, file: int) -> Table:
    """A row with a file but no brain continues the brain above it."""
    values = table.body.values
    for row in np.flatnonzero(~filled(values[:, file]) & numeric(values[:, starters])).tolist():
        if values[row, brain] is not None and not names.is_summary(values[row, brain]):
            raise InputError(f"{table.body.where}: brain {values[row, brain]!r} has no file.")
    table = table.take_rows(filled(values[:, file]))
    values = table.body.values
    for row, place in enumerate(table.body.rows):
        if values[row, brain] is None:
            if row == 0 or values[row, starters] is not None:
                raise InputError(f"{table.body.where}: {place} has a file but no brain name.")
            values[row, brain] = values[row - 1, brain]
    return table


def _side(value: str, brain: str, table: Table) -> str | None:
    word = key(value).removesuffix(" hemisphere").removesuffix(" side")
    if word not in _SIDES and not numbers.is_missing(value):
        raise InputError(
            f"{table.body.where}: the side of brain {brain!r} is {value!r}, not left or right."
        )
    return _SIDES.get(word)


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
