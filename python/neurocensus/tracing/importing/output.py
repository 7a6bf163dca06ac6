"""One program's table of counts, and the cells found in it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neurocensus.errors import InputError
from neurocensus.io.tables import Sheet, numbers, squashed
from neurocensus.tracing.atlas import Region


class Place(NamedTuple):
    """Where cells lie. They are in this region itself, not in any of its parts."""

    label: str
    """As the file has it, or the atlas's acronym once matched."""
    region: Region | None
    side: str | None
    """"left" or "right", "ipsi" or "contra", or None if the file does not say."""
    among: tuple[Region, ...] = ()
    """The parts of the region that the cells may be in, if the file cannot tell them apart."""


def is_outside(label: str) -> bool:
    """Whether this is a program's name for what lies around the brain."""
    return bool(re.fullmatch("background|outside.*|void|clearlabel|universe|0", squashed(label)))


@dataclass(frozen=True)
class Output:
    """The rows under a header, with columns found by name in any case and order."""

    body: Sheet
    header: list[str]
    decimal: str | None

    def has(self, *names: str) -> bool:
        return all(names) and set(names) <= {*self.header, *map(squashed, self.header)}

    def index(self, name: str) -> int:
        titles = self.header if name in self.header else list(map(squashed, self.header))
        return titles.index(name)

    def column(self, name: str) -> np.ndarray:
        return self.body.values[:, self.index(name)]

    def labels(self, name: str) -> list[str]:
        """A column as text; blanks if there is no such column."""
        if not self.has(name):
            return [""] * len(self.body.rows)
        return [numbers.as_label(value) for value in self.column(name)]

    def counts(self, name: str, *, blank_is_zero: bool = False) -> np.ndarray:
        """A column of cell counts."""
        index = self.index(name)
        column, body = self.body.values[:, index], self.body
        decimal = self.decimal or self._decimal_mark(column)
        found = np.array([numbers.to_float(value, decimal) for value in column])
        if blank_is_zero:
            found[[numbers.is_missing(value) for value in column]] = 0
        for row in np.flatnonzero(~((found >= 0) & (found < 2**53) & (found == np.rint(found))))[
            :1
        ]:
            raise InputError(
                f"{body.where}: {body.rows[row]} has {column[row] or 'a blank'} in "
                f"{self.header[index]!r}, which is not a count of cells."
            )
        return found.astype(np.int64)

    def _decimal_mark(self, column: np.ndarray) -> str:
        """These programs count whole cells, so a mark that leaves fractions must be grouping."""
        values = set(column)
        whole = [m for m in ".," if not any(numbers.to_float(v, m) % 1 > 0 for v in values)]
        if len(whole) == 1:
            return whole[0]
        return numbers.decimal_mark([column], self.body.separator, self.body.where)

    def where_rows(self, keep: Callable[[int], bool]) -> "Output":
        kept = np.array([keep(row) for row in range(len(self.body.rows))], dtype=bool)
        return Output(self.body.take_rows(kept), self.header, self.decimal)
