"""Delimited text and workbooks as grids of values that remember where each one stood."""

import datetime
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np

from neurocensus.errors import InputError, listing
from neurocensus.io import limits
from neurocensus.io.tables import numbers, text
from neurocensus.io.tables.numbers import Value

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u00ad\x1a"))
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_GUARDED = re.compile(r"'\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


@dataclass(frozen=True)
class Sheet:
    """A grid without its empty rows and columns."""

    name: str
    where: str
    """The file, and the sheet if there are several, for messages."""
    values: np.ndarray
    rows: list[str]
    """Where each row stood, such as "row 12" (or "column B", once transposed)."""
    columns: list[str]
    separator: str | None = None
    fields: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For each row of a text file: its number of fields, and the place of the last one filled."""
    merges: Callable[[], list[Any]] = list
    """Finds a workbook's merged ranges, which is slow."""

    def check_widths(self, header: str) -> None:
        """Refuse a row that runs past the header, since its values may be in the wrong columns."""
        if header not in self.fields:
            return
        names = list(self.fields)
        width = self.fields[header][0]
        for row in names[names.index(header) + 1 :]:
            if (found := self.fields[row][1]) > width:
                raise InputError(
                    f"{self.where}: {row} has {found} fields, but {header} has {width}. Give "
                    f"every column a header, and quote values that hold {self.separator!r}."
                )

    def unmerged(self) -> "Sheet":
        """With text that is merged over several rows, such as a group's name, in each of them."""
        values = self.values.copy()
        rows, columns = ({name: i for i, name in enumerate(n)} for n in (self.rows, self.columns))
        for merge in [] if filled(values).all() else self.merges():
            corners = (merge.min_row, merge.min_col), (merge.max_row, merge.max_col)
            places = ((f"row {row}", f"column {_letters(column - 1)}") for row, column in corners)
            (top, left), (bottom, right) = (p if p[0] in rows else p[::-1] for p in places)
            if top in rows and bottom in rows and left == right and left in columns:
                span = values[rows[top] : rows[bottom] + 1, columns[left]]
                span[1:] = span[0] if numbers.is_text(span[0]) else span[1:]
        return replace(self, values=values)

    def take_rows(self, kept: np.ndarray) -> "Sheet":
        return replace(self, values=self.values[kept], rows=list(compress(self.rows, kept)))

    def transposed(self) -> "Sheet":
        return replace(self, values=self.values.T, rows=self.columns, columns=self.rows)


def key(name: Value) -> str:
    """A header as it is compared: lower-case words, without punctuation."""
    return " ".join(
        re.findall(r"[^\W_]+|%", numbers.as_label(name).translate(numbers.NARROW).casefold())
    )


def squashed(name: Value) -> str:
    """`key` without its spaces, so that BrainID, brain_id and "Brain ID" are one."""
    return key(name).replace(" ", "")


def read_sheets(
    path: Path, *, sheet: str | int | None = None, encoding: str | None = None
) -> list[Sheet]:
    """Every sheet that holds something, or the one asked for by name or by number from 1."""
    with limits.reading(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give a CSV or Excel file.")
        found = _workbook(path, sheet) if is_workbook(path) else [_delimited(path, encoding)]
    if not (filled := [s for s in found if s.values.size]):
        raise InputError(f"{found[0].where} is empty.")
    return filled


@lru_cache(maxsize=1 << 16, typed=True)
def clean(value: Any) -> Value:
    """A value without stray spaces, or the apostrophe that kept it from being a formula."""
    if isinstance(value, str):
        if not value.isascii() or "\x1a" in value:
            value = unicodedata.normalize("NFC", value.translate(_INVISIBLE))
        value = " ".join(value.split())
        return (value[1:] if _GUARDED.match(value) else value) or None
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    return None if value is None else str(value)


def _delimited(path: Path, encoding: str | None) -> Sheet:
    content = text.decode(text.read_bytes(path, limits.MAX_TABLE_BYTES), encoding)
    if "\0" in content:
        raise InputError(f"{path} is not a table. Give a CSV or Excel file, or --encoding.")
    lines = io.StringIO(content, newline=None)
    separator = text.separator_of(list(islice(filter(str.strip, lines), 60)))
    lines.seek(0)
    most = content.count(separator) + content.count("\n")
    limits.at_most(most, limits.MAX_TABLE_VALUES, "values", path)
    rows = list(text.split(lines, separator))
    lengths = Counter(len(row) for row in rows[1:] if row)
    if rows and separator != "," and lengths.keys() == {len(rows[0]) + 1} and rows[-1][-1:] != [""]:
        rows[0].insert(0, "")  # R leaves out the header of its row names
    ends_early = lengths and len(rows[-1]) < max(lengths) and lengths[len(rows[-1])] == 1
    if ends_early and content[-1] not in "\r\n" and any(map(numbers.is_number, rows[-1])):
        raise InputError(
            f"{path} is cut short: it ends in the middle of row {len(rows)}. If that row is whole, "
            "add a line break after it."
        )
    return _gather(path.name, str(path), rows, separator)


def is_workbook(path: Path) -> bool:
    """Whether the content is Excel's. Many a file named .xls is tab-separated text."""
    with path.open("rb") as file:
        return file.read(4) == _OLD_EXCEL or text.is_zip(path)


def _workbook(path: Path, wanted: str | int | None) -> list[Sheet]:
    content = text.read_bytes(path, limits.MAX_TABLE_BYTES)
    if b"opendocument" in content[:100]:
        raise InputError(f"{path} is an OpenDocument file. Save it as .xlsx or CSV.")
    found = []
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions
        tabs = _xlsx(content, path) if text.is_zip(path) else _xls(content)
        for name in tabs if wanted is None else [_choose(list(tabs), wanted, path)]:
            where = f"{path}, sheet {name!r}" if len(tabs) > 1 else str(path)
            found.append(replace(_gather(name, where, tabs[name][0]), merges=tabs[name][1]))
    return found


def _xls(content: bytes) -> dict[str, Any]:
    import pandas as pd

    options = {"header": None, "dtype": object, "na_filter": False, "engine": "xlrd"}
    tabs = pd.read_excel(io.BytesIO(content), sheet_name=None, **options)
    return {name: (tab.itertuples(index=False), list) for name, tab in tabs.items()}


def _xlsx(content: bytes, path: Path) -> dict[str, Any]:
    """Values are streamed. Formulas and merges need the whole workbook, so they wait until used."""
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL

    @cache
    def whole() -> Any:
        with limits.decoding(path), warnings.catch_warnings(action="ignore"):
            return openpyxl.load_workbook(io.BytesIO(content))

    def value(cell: Any, title: str) -> Any:
        """A formula with no stored result is text, not a blank, and so cannot pass unnoticed."""
        if cell.value is not None or cell is EMPTY_CELL or cell.data_type != "n":
            return cell.value
        typed = whole()[title].cell(cell.row, cell.column).value
        return getattr(typed, "text", typed)

    def rows(sheet: Any) -> Iterator[list[Any]]:
        sheet.reset_dimensions()  # some programs declare a wrong size
        return ([value(cell, sheet.title) for cell in row] for row in sheet.iter_rows())

    def merges(title: str) -> list[Any]:
        return list(whole()[title].merged_cells.ranges)

    text.check_zip(path, limits.MAX_TABLE_BYTES)
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    return {sheet.title: (rows(sheet), partial(merges, sheet.title)) for sheet in book.worksheets}


def _choose(names: list[str], wanted: str | int, path: Path) -> str:
    same = [n for n in names if n == wanted] or [n for n in names if key(n) == key(str(wanted))]
    if same and isinstance(wanted, str):
        return same[0]
    if str(wanted).isdigit() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"{path} has no sheet {wanted!r}. Its sheets are {listing(names, 20)}.")


def _gather(
    name: str, where: str, rows: Iterable[Sequence[Any]], separator: str | None = None
) -> Sheet:
    kept: dict[int, list[Value]] = {}
    fields = {}
    width = 0
    for number, row in enumerate(rows, 1):
        values = [clean(value) for value in row]
        while values and values[-1] is None:
            values.pop()
        if values:
            kept[number] = values
            if separator:
                fields[f"row {number}"] = len(row), len(values)
            width = max(width, len(values))
            limits.at_most(len(kept) * width, limits.MAX_TABLE_VALUES, "values", where)
    grid = np.full((len(kept), width), None, dtype=object)
    for line, values in zip(grid, kept.values(), strict=True):
        line[: len(values)] = values
    used = np.flatnonzero(filled(grid).any(axis=0))
    columns = [f"column {_letters(index)}" for index in used.tolist()]
    places = [f"row {number}" for number in kept]
    return Sheet(name, where, grid[:, used], places, columns, separator, fields)


def filled(values: np.ndarray) -> np.ndarray:
    """Where there is something."""
    return np.not_equal(values, np.array(None))


def numeric(values: np.ndarray) -> np.ndarray:
    """Where there is a number."""
    return np.frompyfunc(numbers.is_number, 1, 1)(values).astype(bool)


def _letters(index: int) -> str:
    return (_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)
