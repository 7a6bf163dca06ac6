"""Find the table in a sheet: which way round it lies, where its header is, what it calls things."""

import warnings
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import Sheet, filled, numbers, numeric, read_sheets, squashed
from neurocensus.tracing.reading import names
from neurocensus.tracing.reading.names import Role

_LAYOUT = (
    "Use one row per brain (or one column per brain) under a single header, with the brain's "
    "name, its starters and a count for each area."
)


class ValuesNote(UserWarning):
    """A note that quotes what a column says about a brain, and so stays out of reports."""


@dataclass(frozen=True)
class Wanted:
    """The names that the user gave to columns."""

    brain: str | None = None
    starters: str | None = None
    inputs: str | None = None
    area: str | None = None
    count: str | None = None


@dataclass(frozen=True)
class Table:
    """Named columns, with a row for each brain or, if ``long``, for each brain and area."""

    body: Sheet
    names: list[str]
    long: bool = False

    def find(self, role: Role, wanted: str | None = None) -> int | None:
        return names.find(role, wanted, self.names, self.body.columns, self.body.where)

    def take_rows(self, kept: np.ndarray) -> "Table":
        return replace(self, body=self.body.take_rows(kept))

    def take_columns(self, kept: list[int]) -> "Table":
        columns = [self.body.columns[index] for index in kept]
        body = replace(self.body, values=self.body.values[:, kept], columns=columns)
        return replace(self, body=body, names=[self.names[index] for index in kept])

    def note(self, message: str, *, quotes_values: bool = False) -> None:
        kind = ValuesNote if quotes_values else UserWarning
        warnings.warn(f"{self.body.where}: {message}", kind, stacklevel=3)


@dataclass(frozen=True)
class _Header:
    sheet: Sheet
    """Turned so that the header is a row."""
    row: int
    line: str
    """The row of the file that the others must not outrun."""
    long: bool = False


def find_table(path: Path, wanted: Wanted, sheet: str | int | None, encoding: str | None) -> Table:
    """The one table of brains in a file."""
    sheets = read_sheets(path, sheet=sheet, encoding=encoding)
    headers = [h for s in sheets if (h := _long_header(s, wanted) or _wide_header(s, wanted))]
    if len(headers) > 1:
        found = listing(repr(header.sheet.name) for header in headers)
        raise InputError(f"{path} has a table on several sheets: {found}. Choose one with --sheet.")
    if not headers:
        raise InputError(_why_not(path, sheets, wanted))
    return _cut(headers[0])


def find_list(sheets: list[Sheet], *roles: Role) -> Table | None:
    """A list of brains that need have no counts: the table with a column for each role."""
    found = []
    for sheet in sheets:
        headers = (
            _Header(view, row, view.rows[row] if view is sheet else "")
            for view in (sheet, sheet.transposed())
            for row, line in enumerate(view.values[:20, :100])
            if all(role.matches(list(line)) for role in roles)
        )
        found += list(islice(headers, 1))
    if len(found) > 1:
        places = listing(header.sheet.where for header in found)
        raise InputError(f"Several sheets list brains: {places}. Choose one with --sheet.")
    if not found:
        return None
    titles = list(found[0].sheet.values[found[0].row])
    return _cut(found[0], described=not names.STARTERS.matches(titles))


def _long_header(sheet: Sheet, wanted: Wanted) -> _Header | None:
    for row, line in enumerate(sheet.values[:50]):
        brain = names.BRAIN.matches(line, wanted.brain)
        area = names.AREA.matches(line, wanted.area)
        if brain and area and names.COUNT.matches(line, wanted.count or wanted.inputs):
            brains = sheet.values[row + 1 :, brain[0]]
            brains = brains[filled(sheet.values[row + 1 :, area[0]])]
            if wanted.area or len(set(brains) - {None}) <= 0.8 * len(brains):
                return _Header(sheet, row, sheet.rows[row], long=True)
    return None


def _wide_header(sheet: Sheet, wanted: Wanted) -> _Header | None:
    """Starters are the one thing that every table has; their numbers run down or across."""
    labels = _starter_labels(sheet, wanted)
    turned = sheet.transposed()
    for view, places in ((sheet, labels), (turned, [(c, r) for r, c in labels])):
        for row, column in places:
            counts = view.values[row + 1 :, column]
            found = numeric(counts).sum()
            beside = view.values[row]
            if (
                found
                and 2 * found >= sum(map(numbers.is_text, counts))
                and filled(beside).sum() > 1
            ):
                line = view.rows[row] if view is sheet else view.columns[column]
                return _Header(view, row, line)
    for view in (sheet, turned):
        for column in names.called(view.columns, wanted.starters or ""):
            if (is_count := numeric(view.values[:, column])).any():
                above = np.flatnonzero(filled(view.values[: is_count.argmax()]).sum(axis=1) > 1)
                return _Header(view, int(max(above, default=-1)), "")
    return None


def _starter_labels(sheet: Sheet, wanted: Wanted) -> list[tuple[int, int]]:
    texts = [value for value in set(sheet.values.flat) if numbers.is_text(value)]
    if wanted.starters is None:
        labels = {text for text in texts if names.STARTERS.rank(text) is not None}
    else:
        labels = {texts[index] for index in names.called(texts, wanted.starters)}
    is_label = np.frompyfunc(labels.__contains__, 1, 1)(sheet.values).astype(bool)
    return [(row, column) for row, column in np.argwhere(is_label)[:50]]


def _why_not(path: Path, sheets: list[Sheet], wanted: Wanted) -> str:
    for sheet in sheets:
        for row, column in _starter_labels(sheet, wanted):
            if not numeric(sheet.values).any():
                return f"{sheet.where} has a header, but no counts."
            return (
                f"{sheet.where}: no counts lie below or beside {sheet.values[row, column]!r} "
                f"({sheet.rows[row]}, {sheet.columns[column]}), so starters cannot be matched to "
                f"brains. Separate blocks of starters and inputs are not read. {_LAYOUT}"
            )
    start = sheets[0].values[:20]
    header = start[filled(start).sum(axis=1).argmax()]
    missing = repr(wanted.starters) if wanted.starters else "starters"
    return (
        f"{path} has no column or row of {missing}; it has "
        f"{listing(map(numbers.as_label, filter(None, header)), 12)}. Name it with --starters, by "
        f'its header or its place ("column B", "row 3"). {_LAYOUT}'
    )


def _cut(header: _Header, *, described: bool = False) -> Table:
    """With ``described``, a row of text alone may be a brain, so the header is one row."""
    sheet, row = header.sheet, header.row
    sheet.check_widths(header.line)
    values = sheet.values
    first, stop = max(row, 0), row + 1
    while not described and first > 0 and row - first < 2 and _is_header_row(values[first - 1]):
        first -= 1
    while (
        not (header.long or described)
        and 0 < stop < len(values)
        and _is_subheader(values[stop], values[row])
    ):
        stop += 1
    body = replace(sheet, values=values[stop:], rows=sheet.rows[stop:]).unmerged()
    titles = _titles(values[first:stop], row - first) if stop else [""] * values.shape[1]
    table = Table(body, [title or "" for title in titles], header.long)
    if stray := [sheet.rows[r] for r in range(first) if numeric(values[r]).sum() > 2]:
        table.note(f"numbers before the header are left out ({listing(stray)}).")
    if row >= 0:
        table = table.take_rows((body.values != values[row]).any(axis=1))  # repeated headers
    used = filled(table.body.values).sum(axis=0)
    return table.take_columns([c for c, t in enumerate(titles) if t is not None and used[c]])


def _is_header_row(line: np.ndarray) -> bool:
    """Titles have one entry, and brains have numbers."""
    return filled(line).sum() > 1 and not numeric(line).any()


def _is_subheader(line: np.ndarray, header: np.ndarray) -> bool:
    """Whether a row of text gives units or parts, and is not a brain that has no counts yet."""
    under_starters = (line[column] for column in names.STARTERS.matches(list(header)))
    described = any(
        isinstance(text, str) and (_is_unit(text) or "starter" in text.lower())
        for text in under_starters
    )
    splits = (filled(line) & ~filled(header))[1:].sum() > 1
    unnamed = line[filled(header).argmax()] is None and line[0] is None
    return _is_header_row(line) and (splits or unnamed or described)


def _titles(header: np.ndarray, main: int) -> list[str | None]:
    """A name for each column under a header of one or more rows; None for percentages."""
    levels = [[numbers.as_label(value) for value in line] for line in header]
    titles: list[str | None] = []
    parents = []
    spanning = ""  # a merged heading is stored in its first column only
    for column, following in zip(
        zip(*levels, strict=True), [*levels[main][1:], "end"], strict=True
    ):
        spanning = next((part for part in reversed(column[:-1]) if part), spanning)
        parts = [part for part in column if part] or [""]
        last = squashed(column[-1])
        if len(column) > 1 and names.SHARE.fullmatch(last):
            titles.append(None)
        elif column[main] and following and not _is_unit(column[main]):
            titles.append(column[main])  # whatever lies below describes it, and does not split it
        elif len(parts) > 1 and last != "total" and _is_unit(parts[-1]):
            titles.append(parts[-2])
        else:
            titles.append(parts[-1])
        parents.append(spanning if column[-1] and titles[-1] != spanning else "")
    repeats = Counter(titles)
    return [
        f"{parent} {title}"
        if title and parent and (repeats[title] > 1 or squashed(title) == "total")
        else title
        for title, parent in zip(titles, parents, strict=True)
    ]


def _is_unit(text: str) -> bool:
    return text[0] in "([" or bool(names.MEASURE.fullmatch(squashed(text)))
