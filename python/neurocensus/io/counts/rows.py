"""Stream the lines of a table of counts into a sparse matrix, a block at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import scipy.sparse as sp

from neurocensus.errors import InputError, listing
from neurocensus.io import limits
from neurocensus.io.counts.stores import compact
from neurocensus.io.tables import Sheet, clean, is_workbook, numbers, numeric, read_sheets, text

Line = tuple[int, str]
"""A line's number in the file, and its text."""

TOTAL = re.compile(r"(grand)?totals?(counts?|umis?|reads)?|(col|row)sums?|sum|mean|average")

GENE_HEADER = re.compile(
    r"(ensembl|entrez|hgnc|mgi)?(genes?|features?)(short)?(ids?|names?|symbols?)?"
    r"|(hgnc|mgi)?symbols?|(ensembl|entrez)(id)?"
)
CELL_HEADER = re.compile(r"(cells?|samples?|wells?)(ids?|names?|index)?|(cell)?barcodes?")

_BLOCK_CHARACTERS = 1 << 21
_MOST_BLANK_LINES = 2_000_000
_MOST_BREAKS = 100
_OPEN_QUOTE = re.compile(r'(^|[,;\t])"[^"]*$')
_MOST_CLUES = 100_000


class Lines:
    """Text within the limits: the lines that hold something, or else blocks of whole lines."""

    def __init__(self, stream: IO[str], path: Path) -> None:
        self._stream, self._path = stream, path
        self._number = self._size = self._blank = 0

    def __iter__(self) -> Iterator[Line]:
        while line := self._checked(self._rest_of_line()):
            self._number += 1
            for _ in range(_MOST_BREAKS):  # within a quoted name
                if line.count('"') % 2 == 0 or not _OPEN_QUOTE.search(line):
                    break
                line = line.rstrip("\n") + " " + self._checked(self._rest_of_line())
            if line.strip(' \t\n,;"\ufeff\x1a'):
                yield self._number, line.lstrip("\ufeff")
            else:
                self._blank += 1
                limits.at_most(self._blank, _MOST_BLANK_LINES, "empty lines", self._path)

    def blocks(self) -> Iterator[str]:
        """All that is left, faster than line by line."""
        while block := self._stream.read(_BLOCK_CHARACTERS):
            yield self._checked(block + self._rest_of_line())

    def _rest_of_line(self) -> str:
        line = self._stream.readline(limits.MAX_LINE_BYTES + 1)
        limits.at_most(len(line), limits.MAX_LINE_BYTES, "bytes in one line", self._path)
        return line

    def _checked(self, piece: str) -> str:
        self._size += len(piece)
        limits.at_most(self._size, limits.MAX_UNPACKED_BYTES, "bytes unpacked", self._path)
        if "\0" in piece:
            raise InputError(
                f"{self._path} is in no known format, or is text that needs --encoding."
            )
        return piece


@contextmanager
def open_lines(path: Path, sheet: str | int | None, encoding: str | None) -> Iterator[Lines]:
    """A text file's lines, or a workbook's rows as tab-separated lines."""
    if is_workbook(path):
        yield Lines(_as_text(_only_table(read_sheets(path, sheet=sheet), path)), path)
        return
    with text.open_text(path, encoding) as stream:
        yield Lines(stream, path)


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


@dataclass(frozen=True)
class Layout:
    """Which fields of a line are counts, and which describe the row."""

    separator: str
    header: list[str]
    labels: list[int]
    counts: list[int]
    long: bool = False
    """Whether each line is one count, with the cell and the gene as its labels."""


@dataclass
class CountRows:
    """Collects rows. Plain numbers go through NumPy's parser, and the rest one by one."""

    layout: Layout
    where: str
    decimal: str | None
    blank_as_zero: bool
    labels: list[list[str]] = field(default_factory=list)
    without_counts: list[str] = field(default_factory=list)
    _blocks: list[sp.csr_matrix] = field(default_factory=list)
    _with_comma: dict[int, sp.csr_matrix] = field(default_factory=dict)
    """Blocks that would read otherwise if the decimal mark turns out to be a comma."""
    _clues: dict[numbers.Value, None] = field(default_factory=dict)
    _shown: str | None = None
    _entries: int = 0

    def read(self, lines: Iterable[Line]) -> sp.csr_matrix:
        """The matrix, with a row for each entry of ``labels``."""
        for block in _blocks(lines):
            if not self._add_plain(block):
                self._add_spelt(block)
            limits.check_matrix(len(self.labels), 0, self._entries, self.where)
        if not self.labels:
            raise InputError(f"{self.where} has a header, but no counts.")
        if self._with_comma:
            separator = self.layout.separator
            if (self.decimal or numbers.decimal_mark([self._clues], separator, self.where)) == ",":
                self._blocks = [self._with_comma.get(i, b) for i, b in enumerate(self._blocks)]
        return sp.vstack(self._blocks, format="csr")

    def _add_plain(self, block: list[Line]) -> bool:
        separator, counts = self.layout.separator, self.layout.counts
        if (
            counts[-1] - counts[0] + 1 != len(counts)
            or max(self.layout.labels, default=-1) > counts[0]
        ):
            return False
        # The labels are left to the tokeniser, which must find that the counts begin after them.
        rests = [line.split(separator, counts[0])[-1] for _, line in block]
        starts = [line.removesuffix(rest) for (_, line), rest in zip(block, rests, strict=True)]
        labels = list(text.split(starts, separator))
        if [len(fields[:-1]) for fields in labels] != [counts[0]] * len(block):
            return False
        rests = [rest.rstrip(separator + " \n") or "blank" for rest in rests]
        values = self._parse(rests)
        if values is None or values.shape != (len(block), len(counts)):
            return False
        self._clues[str(int(values.max()))] = None
        self.labels += map(self._label, labels)
        self._append(values)
        return True

    def _parse(self, rests: list[str]) -> np.ndarray | None:
        separator = self.layout.separator
        has_point = any("." in rest for rest in rests)
        has_comma = separator != "," and any("," in rest for rest in rests)
        point = self.decimal or self._shown or ("." if separator == "," else None)
        if (has_point and point != ".") or (has_comma and point != ","):
            return None
        if has_comma:
            rests = [rest.replace(",", ".") for rest in rests]
        for dtype in (np.float64,) if has_point or has_comma else (np.int32, np.float64):
            try:
                values = np.loadtxt(rests, dtype, comments=None, delimiter=separator, ndmin=2)
            except ValueError:
                continue
            return values if np.isfinite(values).all() else None
        return None

    def _add_spelt(self, block: list[Line]) -> None:
        rows, places, labels = [], [], []
        for (number, _), fields in zip(block, self._fields(block), strict=True):
            row = [fields[column] for column in self.layout.counts]
            unnamed = self.layout.labels and not any(self._label(fields))
            if not "".join(row).strip() or (unnamed and not any(map(numbers.is_number, row))):
                self.without_counts += filter(None, self._label(fields)[:1])
            elif fields != self.layout.header:
                rows.append(row)
                places.append(number)
                labels.append(self._label(fields))
        if not rows:
            return
        codes, spellings = pd.factorize(np.array(rows, dtype=object).ravel())
        codes, values = codes.reshape(len(rows), -1), [clean(s) for s in spellings]
        blank = np.array([numbers.is_missing(value) for value in values]) & self.blank_as_zero
        point, comma = (
            np.where(blank, 0, [numbers.to_float(value, mark) for value in values]) for mark in ".,"
        )
        for row, column in np.argwhere(np.isnan(point)[codes])[:1]:
            value = values[codes[row, column]]
            self._refuse(value, places[row], labels[row], self.layout.counts[column])
        if len(self._clues) < _MOST_CLUES or (point != comma).any():
            self._clues.update(dict.fromkeys(values))
        self._shown = self._shown or numbers.shown_mark(values)
        if (point != comma).any():
            self._with_comma[len(self._blocks)] = _sparse(comma[codes])
        self.labels += labels
        self._append(point[codes])

    def _fields(self, block: list[Line]) -> Iterator[list[str]]:
        width, needed = len(self.layout.header), self.layout.counts[-1] + 1
        for number, line in block:
            fields = next(text.split([line.rstrip("\n")], self.layout.separator))
            is_note = len(fields) == 1 and needed > 1 and line.endswith("\n")
            if any(map(str.strip, fields[width:])) or (len(fields) < needed and not is_note):
                cause = "cut short" if len(fields) < needed else "ragged"
                raise InputError(
                    f"{self.where} is {cause}: row {number} has {len(fields):,} fields, but the "
                    f"header has {width:,}."
                )
            yield fields + [""] * (width - len(fields))

    def _label(self, fields: list[str]) -> list[str]:
        return [numbers.as_label(clean(fields[column])) for column in self.layout.labels]

    def _append(self, values: np.ndarray) -> None:
        self._blocks.append(_sparse(values))
        self._entries += self._blocks[-1].nnz

    def _refuse(self, value: numbers.Value, number: int, label: list[str], column: int) -> None:
        place = (
            f"row {number}{f' ({label[0]})' if label else ''}, under {self.layout.header[column]!r}"
        )
        if numbers.is_missing(value):
            raise InputError(
                f"{self.where}: {place} has {repr(value) if value else 'a blank'} for a count. If "
                "that means 0, pass --blank-as-zero."
            )
        raise InputError(f"{self.where}: {place} has {value!r}, which is not a count.")


def _blocks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    """Blocks start small, because the first may be read the slow way to learn the decimal mark."""
    block, size, limit = [], 0, _BLOCK_CHARACTERS >> 5
    for line in lines:
        block.append(line)
        size += len(line[1])
        if size >= limit:
            yield block
            block, size, limit = [], 0, min(2 * limit, _BLOCK_CHARACTERS)
    if block:
        yield block


def _sparse(values: np.ndarray) -> sp.csr_matrix:
    """As `csr_matrix(values)`, several times faster."""
    height, width = values.shape
    places = np.flatnonzero(values != 0)
    offsets = np.searchsorted(places, np.arange(height + 1) * width)
    parts = compact(values.ravel()[places]), places % width, offsets
    return sp.csr_matrix(parts, shape=values.shape)
