"""Read the plain tables that some options take: neurons per area, and cell coordinates."""

from pathlib import Path

import numpy as np

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import Sheet, key, numbers, read_sheets


def read_neurons(path: Path) -> dict[str, float]:
    """The columns ``area`` and ``neurons`` of a CSV or Excel file."""
    sheet = _first_sheet(path)
    areas = [numbers.as_label(value) for value in _column(sheet, "area")]
    if repeated := sorted({area for area in areas if areas.count(area) > 1}):
        raise InputError(f"{sheet.where} lists {listing(repeated)} more than once.")
    return dict(zip(areas, _numbers(sheet, "neurons"), strict=True))


def read_coordinate(path: Path, axis: str) -> np.ndarray:
    """One column of a CSV or Excel file with a row per cell."""
    return _numbers(_first_sheet(path), axis)


def _first_sheet(path: Path) -> Sheet:
    sheet = read_sheets(path, sheet=1)[0]
    sheet.check_widths(sheet.rows[0])
    return sheet


def _column(sheet: Sheet, name: str) -> np.ndarray:
    headers = [key(header) for header in sheet.values[0]]
    if headers.count(key(name)) != 1:
        found = listing(filter(None, sheet.values[0]))
        raise InputError(f"{sheet.where} needs one column named {name!r}. It has {found}.")
    return sheet.values[1:, headers.index(key(name))]


def _numbers(sheet: Sheet, name: str) -> np.ndarray:
    cells = _column(sheet, name)
    decimal = numbers.decimal_mark(sheet.values[1:].ravel(), sheet.separator, sheet.where)
    values = np.array([numbers.to_float(cell, decimal) for cell in cells])
    if (wrong := ~np.isfinite(values)).any():
        row = sheet.rows[1 + wrong.argmax()]
        raise InputError(f"{sheet.where}: {row} has no number in column {name!r}.")
    return values
