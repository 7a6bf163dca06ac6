"""The sheets of an Excel file, as rows of values."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from neurocensus.errors import InputError
from neurocensus.io import limits, text

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_NEVER_CALCULATED = re.compile(rb"</f>(<v\s*/>|<v></v>)?</c>")
_MERGED = re.compile(rb'<mergeCell ref="([A-Z]+)(\d+):([A-Z]+)(\d+)"')


class Merge(NamedTuple):
    """A range of merged cells, by the places of its corners."""

    first: tuple[str, str]
    last: tuple[str, str]


class Tab(NamedTuple):
    rows: Iterator[Sequence[Any]]
    merges: Sequence[Merge] = ()


def is_workbook(path: Path) -> bool:
    """Whether the content is Excel's. Many a file named .xls is tab-separated text."""
    with path.open("rb") as file:
        return file.read(4) == _OLD_EXCEL or text.is_zip(path)


def read_tabs(path: Path) -> dict[str, Tab]:
    """Each sheet by name. Rows of an .xlsx file are parsed only when asked for."""
    content = io.BytesIO(text.read_bytes(path, limits.MAX_TABLE_BYTES))
    if text.is_zip(path):
        if b"opendocument" in content.getvalue()[:100]:
            raise InputError(f"{path} is an OpenDocument file. Save it as .xlsx or CSV.")
        text.check_zip(path, limits.MAX_TABLE_BYTES)
        return _xlsx(content)
    import pandas as pd

    tabs = pd.read_excel(content, sheet_name=None, header=None, dtype=object, na_filter=False)
    return {name: Tab(tab.itertuples(index=False)) for name, tab in tabs.items()}


def _xlsx(content: IO[bytes]) -> dict[str, Tab]:
    import openpyxl

    def rows(sheet: Any) -> Iterator[Sequence[Any]]:
        sheet.reset_dimensions()  # some programs declare a wrong size
        return sheet.iter_rows(values_only=True)

    def with_formulas(sheet: Any) -> Iterator[Sequence[Any]]:
        """A formula with no stored result is text, not a blank, and so cannot pass unnoticed."""
        typed = openpyxl.load_workbook(content, read_only=True)[sheet.title]
        for values, formulas in zip(rows(sheet), rows(typed), strict=True):
            yield [
                getattr(f, "text", f) if v is None else v
                for v, f in zip(values, formulas, strict=True)
            ]

    tabs = {}
    for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
        with sheet._get_source() as source:  # openpyxl shows neither fact in read-only mode
            xml = source.read()
        corners = ([part.decode() for part in found] for found in _MERGED.findall(xml))
        merges = [
            Merge((f"row {top}", f"column {left}"), (f"row {bottom}", f"column {right}"))
            for left, top, right, bottom in corners
        ]
        uncalculated = any(
            b't="str"' not in xml[xml.rfind(b"<c ", 0, found.start()) : found.start()]
            for found in _NEVER_CALCULATED.finditer(xml)
        )
        tabs[sheet.title] = Tab((with_formulas if uncalculated else rows)(sheet), merges)
    return tabs
