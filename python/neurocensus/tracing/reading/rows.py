"""Tell the rows that are brains from totals, group titles and footnotes."""

from collections import Counter
from dataclasses import replace

import numpy as np

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import filled, key, numbers, numeric
from neurocensus.tracing.reading import names
from neurocensus.tracing.reading.layout import Table, Wanted


def with_brain_column(table: Table, wanted: Wanted, starters: int) -> tuple[Table, int]:
    """Find the column that names the brains, or add one that numbers them."""
    if (column := table.find(names.BRAIN, wanted.brain)) is not None:
        return table, column
    values = table.body.values
    counted = values[numeric(values[:, starters])]
    for column, name in enumerate(table.names):
        entries = counted[:, column]
        if column == starters or (column > starters and name) or not filled(entries).all():
            continue
        textual = not numeric(entries).all()
        row_names = column == 0 and not name and (entries != counted[:, starters]).any()
        distinct = len(set(entries)) == len(entries)
        if (textual and distinct) or (row_names and (distinct or _has_titles(table, 0))):
            return table, column
    table.note("no column names the brains, so they are numbered in order (see --brain).")
    is_brain = np.array([numeric(line).any() and not _says_summary(line) for line in values])
    numbered = np.where(is_brain, np.cumsum(is_brain).astype(str).astype(object), np.array(None))
    return _with_column(table, "brain", numbered), len(table.names)


def only_brains(table: Table, brain: int, starters: int, decimal: str) -> Table:
    """Drop summaries and notes. Titles between brains become a column, `group` or `section`."""
    table = _without_titles(table, brain) if _has_titles(table, brain) else table
    values = table.body.values
    named = filled(values[:, brain])
    has_numbers = numeric(np.delete(values, brain, axis=1)).sum(axis=1) > 0
    after_last = np.cumsum(has_numbers[::-1])[::-1] == 0
    is_note = ~has_numbers & (~named | (after_last & (filled(values).sum(axis=1) <= 2)))
    is_note |= ~has_numbers & [names.is_remark(name) for name in values[:, brain]]
    summary = ~is_note & [
        _says_summary(line) if line[brain] is None else names.is_summary(line[brain])
        for line in values
    ]
    for row in range(1, len(values)):
        summary[row] |= summary[row - 1] and names.is_statistic(values[row, brain])
    summary |= _sums(values, ~summary & has_numbers, brain, starters, decimal)
    aside = ~named & has_numbers & ~summary & ~filled(values[:, starters])
    for dropped, what in (
        (summary, "totals or averages"),
        (aside, "numbers with no brain name and no starters"),
        (is_note, "lines without counts"),
    ):
        if dropped.any():
            table.note(f"{what} are left out ({listing(table.take_rows(dropped).body.rows)}).")
    table = table.take_rows(~(summary | aside | is_note))
    for place, name in zip(table.body.rows, table.body.values[:, brain], strict=True):
        if name is None:
            raise InputError(f"{table.body.where}: {place} has starters but no brain name.")
    return table


def _says_summary(line: np.ndarray) -> bool:
    """Whether a row without a brain's name is called a total somewhere near its start."""
    return any(names.is_summary(value) for value in line[:5] if numbers.is_text(value))


def _sums(
    values: np.ndarray, counted: np.ndarray, brain: int, starters: int, decimal: str
) -> np.ndarray:
    """A first or last row that adds up the others, under no name or a word in any language."""
    found = np.zeros(len(values), dtype=bool)
    rows = np.flatnonzero(counted)
    for row in rows[[0, -1]] if len(rows) > 2 else []:
        label = numbers.as_label(values[row, brain])
        if label and (len(rows) < 5 or any(map(str.isdigit, label))):
            continue
        amounts = np.frompyfunc(numbers.to_float, 2, 1)(values[rows], decimal).astype(float)
        own = amounts[np.searchsorted(rows, row)]
        adds_up = (own > 0) & np.isclose(np.nansum(amounts, axis=0), 2 * own, rtol=1e-9)
        found[row] = adds_up[starters] and adds_up.sum() > 1
    return found


def _is_title(table: Table, column: int) -> np.ndarray:
    values = table.body.values
    return (filled(values).sum(axis=1) == 1) & filled(values[:, column])


def _has_titles(table: Table, column: int) -> bool:
    """One such line could be a brain yet to be counted; titles start the table and recur."""
    is_title = _is_title(table, column)
    heads_brains = is_title[:-1] & ~is_title[1:]
    return heads_brains.sum() > 1 and bool(is_title[0])


def _without_titles(table: Table, brain: int) -> Table:
    is_title = _is_title(table, brain)
    labels = table.body.values[:, brain]
    titles = labels[is_title][np.cumsum(is_title) - 1]
    name = "section" if "group" in map(key, table.names) else "group"
    table = _with_column(table, name, titles).take_rows(~is_title)
    table.note(f"the titles between brains become the column {name!r}.")
    values = table.body.values
    if max(Counter(filter(None, values[:, brain])).values(), default=0) > 1:
        for line in values:
            if line[brain] is not None:
                line[brain] = f"{numbers.as_label(line[-1])}: {numbers.as_label(line[brain])}"
    return table


def _with_column(table: Table, name: str, column: np.ndarray) -> Table:
    values = np.column_stack([table.body.values, column])
    body = replace(table.body, values=values, columns=[*table.body.columns, name])
    return replace(table, body=body, names=[*table.names, name])
