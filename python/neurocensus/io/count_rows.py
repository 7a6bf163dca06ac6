"""Turn the lines of a table of counts into a sparse matrix, a block at a time."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.sparse as sp

from neurocensus.errors import InputError
from neurocensus.io import limits, numbers, text
from neurocensus.io.assemble import compact
from neurocensus.io.sheets import clean

Line = tuple[int, str]
"""A line's number in the file, and its text."""

TOTAL = re.compile(r"(grand)?totals?(counts?|umis?|reads)?|(col|row)sums?|sum|mean|average")

_BLOCK_CHARACTERS = 1 << 21
_MOST_CLUES = 100_000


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
        leading = re.compile(rf'(?:(?:"[^"]*"|[^"{separator}]*)[{separator}]){{{counts[0]}}}')
        starts = [match[0] for _, line in block if (match := leading.match(line))]
        if len(starts) < len(block):
            return False
        rests = [
            line[len(start) :].rstrip(separator + " \n") or "blank"
            for (_, line), start in zip(block, starts, strict=True)
        ]
        values = self._parse(rests)
        if values is None or values.shape != (len(block), len(counts)):
            return False
        self._clues[str(int(values.max()))] = None
        self.labels += [self._label(fields) for fields in text.split(starts, separator)]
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
