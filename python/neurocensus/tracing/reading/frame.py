"""From a table's values to typed columns with names that cannot be confused."""

from collections import Counter

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import key, numbers, numeric
from neurocensus.tracing.reading import names
from neurocensus.tracing.reading.layout import Table


def decimal_mark(table: Table, brain: int) -> str:
    """The decimal mark, judged from the columns that hold numbers."""
    values = np.delete(table.body.values, brain, axis=1)
    amounts = (column for column in values.T if _mostly_numbers(column))
    return numbers.decimal_mark(amounts, table.body.separator, table.body.where)


def to_frame(table: Table, roles: dict[str, int], decimal: str) -> pd.DataFrame:
    """The columns in ``roles`` come first, under those names; then the rest under their own."""
    values = table.body.values
    brains = [numbers.as_label(value) for value in values[:, roles["brain"]]]
    columns = {
        index: _typed(table, index, brains, decimal, is_count=index in roles.values())
        for index in range(len(table.names))
        if index != roles["brain"]
    }
    others = [index for index in columns if index not in roles.values()]
    if unnamed := [i for i in others if not table.names[i] and columns[i].dtype != object]:
        places = listing(table.body.columns[index] for index in unnamed)
        table.note(f"numbers without a header are left out ({places}).")
    titles = {i: table.names[i] or table.body.columns[i] for i in others if i not in unnamed}
    if "starters" in roles:
        titles |= _starters_by_area(table, columns, roles["starters"])
    if "inputs" not in roles and (total := _grand_total(titles, columns)) is not None:
        table.note(f"{titles.pop(total)!r} is the sum of the areas, so it is read as inputs.")
        roles = roles | {"inputs": total}
    titles = {index: role for role, index in roles.items()} | _distinct(table, titles, set(roles))
    columns[roles["brain"]] = np.array(brains, dtype=object)
    return pd.DataFrame({title: columns[index] for index, title in titles.items()})


def _grand_total(titles: dict[int, str], columns: dict[int, np.ndarray]) -> int | None:
    """A total of unusual name, such as "Total labelled", that all other numbers add up to."""
    amounts = [index for index in titles if columns[index].dtype != object]
    whole = np.nansum([columns[index] for index in amounts], axis=0)
    totals = (
        index for index in amounts if {"total", "sum", "ni"} & set(key(titles[index]).split())
    )
    sums = (index for index in totals if np.allclose(2 * columns[index], whole))
    return next(sums, None) if whole.any() else None


def _mostly_numbers(column: np.ndarray) -> bool:
    return numeric(column).sum() >= sum(map(numbers.is_text, column))


def _typed(
    table: Table, index: int, brains: list[str], decimal: str, *, is_count: bool
) -> np.ndarray:
    column, name = table.body.values[:, index], table.names[index]
    texts = [row for row, value in enumerate(column) if numbers.is_text(value)]
    describes = not is_count and (not name or names.LABELS.search(key(name)))
    if not texts and (not describes or numeric(column).any()):
        return np.array([numbers.to_float(value, decimal) for value in column], dtype=float)
    has_formulas = bool(texts) and all(column[row].startswith("=") for row in texts)
    is_amount = (_mostly_numbers(column) or has_formulas) and not _percentages(column)
    if is_count or (is_amount and not describes):
        row = texts[0]
        remedy = "" if is_count else f', or leave the column out with --ignore "{name}"'
        if column[row].startswith("="):
            remedy = "; a formula has a value once a spreadsheet program has saved it"
        raise InputError(
            f"{table.body.where}: brain {brains[row]!r} has {column[row]!r} in {name!r} "
            f"({table.body.rows[row]}, {table.body.columns[index]}), which is not a number. "
            f"Give a count, or a blank if there is none{remedy}."
        )
    if texts and 2 * len(texts) < numeric(column).sum() and not _percentages(column):
        table.note(
            f"{name!r} is read as text: brain {brains[texts[0]]!r} has {column[texts[0]]!r}.",
            quotes_values=True,
        )
    return _labels(table, index)


def _labels(table: Table, index: int) -> np.ndarray:
    """Text, with WT and wt in their commoner spelling, so that they do not become two groups."""
    labels = [numbers.as_label(value) for value in table.body.values[:, index]]
    usual: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        if usual.setdefault(names.loosely(label), label) != label:
            same = usual[names.loosely(label)]
            table.note(
                f"in {table.names[index]!r}, {label!r} is read as {same!r}.", quotes_values=True
            )
    return np.array([usual[names.loosely(label)] or np.nan for label in labels], dtype=object)


def _percentages(column: np.ndarray) -> bool:
    return all(value.endswith("%") for value in column if numbers.is_text(value))


def _starters_by_area(
    table: Table, columns: dict[int, np.ndarray], starters: int
) -> dict[int, str]:
    """Rename a run of columns that add up to the starters: they are named as areas, not inputs."""
    total = columns[starters]
    is_count = [
        index != starters and index in columns and _are_counts(columns[index], total)
        for index in range(len(table.names))
    ]
    for first in range(starters + 1, min(starters + 4, len(is_count))):
        run: list[int] = []
        for index in range(first, min(first + 12, len(is_count))):
            if not is_count[index]:
                break
            run.append(index)
        while len(run) > 1 and np.mean(np.nansum([columns[i] for i in run], axis=0) == total) < 0.8:
            run.pop()
        renamed = {i: f"starters_{table.names[i]}" for i in run if table.names[i]}
        if len(run) > 1 and len(total) > 2 and not any("start" in key(table.names[i]) for i in run):
            table.note(
                f"{listing(table.names[i] for i in renamed)} (from {table.body.columns[first]}) "
                f"add up to the starters, so they are read as {listing(renamed.values())}."
            )
            return renamed
    return {}


def _are_counts(column: np.ndarray, total: np.ndarray) -> bool:
    return column.dtype != object and not np.any((column % 1 > 0) | (column < 0) | (column > total))


def _distinct(table: Table, titles: dict[int, str], reserved: set[str]) -> dict[int, str]:
    """No column keeps a name that another shares, so neither can be taken for the other."""
    uses = Counter([*titles.values(), *reserved])
    renamed = {i: f"{t} ({table.body.columns[i]})" for i, t in titles.items() if uses[t] > 1}
    if renamed:
        table.note(f"headers that are used twice become {listing(renamed.values())}.")
    return titles | renamed
