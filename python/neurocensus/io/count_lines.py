"""The lines of a table of counts, streamed from text or taken from a workbook's sheet."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from neurocensus.errors import InputError, listing
from neurocensus.io import limits, numbers, text
from neurocensus.io.count_rows import Line
from neurocensus.io.sheets import Sheet, numeric, read_sheets
from neurocensus.io.workbooks import is_workbook

_BLOCK_SIZE = 1 << 22
_MOST_BLANK_LINES = 2_000_000


class Lines:
    """Text within the limits: the lines that hold something, or else blocks of whole lines."""

    def __init__(self, stream: IO[str], path: Path) -> None:
        self._stream, self._path = stream, path
        self._number = self._size = self._blank = 0

    def __iter__(self) -> Iterator[Line]:
        while line := self._checked(self._rest_of_line()):
            self._number += 1
            if line.strip(' \t\n,;"\ufeff\x1a'):
                yield self._number, line.lstrip("\ufeff")
            else:
                self._blank += 1
                limits.at_most(self._blank, _MOST_BLANK_LINES, "empty lines", self._path)

    def blocks(self) -> Iterator[str]:
        """All that is left, faster than line by line."""
        while block := self._stream.read(_BLOCK_SIZE):
            yield self._checked(block + self._rest_of_line())

    def _rest_of_line(self) -> str:
        line = self._stream.readline(limits.MAX_LINE_BYTES + 1)
        limits.at_most(len(line), limits.MAX_LINE_BYTES, "bytes in one line", self._path)
        return line

    def _checked(self, piece: str) -> str:
        self._size += len(piece)
        limits.at_most(self._size, limits.MAX_UNPACKED_BYTES, "bytes unpacked", self._path)
        if "\0" in piece:
            raise InputError(f"{self._path} is not a table of counts, or any other known format.")
        return piece


@contextmanager
def open_lines(path: Path, sheet: str | int | None, encoding: str | None) -> Iterator[Lines]:
    """A text file's lines, or a workbook's rows as tab-separated lines."""
    if is_workbook(path):
        yield Lines(_as_text(_only_table(read_sheets(path, sheet=sheet), path)), path)
        return
    with text.open_bytes(path) as file:
        sample = file.read(_BLOCK_SIZE)
    if len(sample) == _BLOCK_SIZE and b"\0" not in sample:
        sample = sample.rstrip(bytes(range(128, 256)))  # not in the middle of a UTF-8 character
    encoding = encoding or text.encoding_of(sample)
    try:
        with io.TextIOWrapper(text.open_bytes(path), encoding) as stream:
            yield Lines(stream, path)
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not all {encoding} text. Name its encoding with --encoding, such as cp1252."
        ) from error


def _only_table(sheets: list[Sheet], path: Path) -> Sheet:
    tables = [s for s in sheets if (numeric(s.values[:100]).sum(axis=1) > 1).sum() > 1]
    tables = tables or [max(sheets, key=lambda s: numeric(s.values[:100]).sum())]
    if len(tables) > 1:
        found = listing(repr(table.name) for table in tables)
        raise InputError(f"{path} has a table on several sheets: {found}. Choose one with --sheet.")
    return tables[0]


def _as_text(sheet: Sheet) -> IO[str]:
    stream = io.StringIO()
    writer = csv.writer(stream, delimiter="\t", lineterminator="\n")
    written = 0
    for place, values in zip(sheet.rows, sheet.values, strict=True):
        number = int(place.removeprefix("row "))
        stream.write("\n" * (number - written - 1))  # so that messages give the sheet's own rows
        # An exponent keeps a stored 1.234 from looking like 1234 with a separator.
        writer.writerow(
            f"{v:.17e}" if isinstance(v, float) and v % 1 else numbers.as_label(v) for v in values
        )
        written = number
    stream.seek(0)
    return stream
