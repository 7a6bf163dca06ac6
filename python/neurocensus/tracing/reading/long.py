"""Turn a row for each brain and area into a row for each brain."""

from dataclasses import replace

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.io import limits
from neurocensus.io.tables import filled, key, numbers, numeric
from neurocensus.tracing.anatomy import split_side
from neurocensus.tracing.reading import names
from neurocensus.tracing.reading.layout import Table, Wanted


def widen(table: Table, wanted: Wanted, absent_as_zero: bool | None) -> Table:
    """Areas become columns. Columns that hold one value for each brain are kept."""
    brain = table.find(names.BRAIN, wanted.brain)
    area = table.find(names.AREA, wanted.area)
    count = table.find(names.COUNT, wanted.count or _counts_called_inputs(table, wanted))
    if brain is None or area is None or count is None:
        raise InputError(f"{table.body.where}: the column of brains, areas or counts is empty.")
    table = _with_areas(table, area, count)
    values, where = table.body.values, table.body.where
    brain_of, brains = _codes(values[:, brain], fill=True)
    if (brain_of < 0).any():
        raise InputError(f"{where}: {table.body.rows[0]} has a count but no brain name.")
    area_of, areas = _codes(_area_labels(table, area, brain_of))
    limits.at_most(len(brains) * len(areas), limits.MAX_TABLE_VALUES, "values", where)
    if (again := pd.Index(brain_of * len(areas) + area_of).duplicated()).any():
        row = again.argmax()
        raise InputError(
            f"{where}: brain {brains[brain_of[row]]!r} has area {areas[area_of[row]]!r} twice "
            f"(again in {table.body.rows[row]}). Keep one row for each brain and area."
        )
    counts = np.full((len(brains), len(areas)), 0.0 if absent_as_zero else None, dtype=object)
    counts[brain_of, area_of] = values[:, count]
    if (absent := counts.size - len(values)) and absent_as_zero is None:
        _refuse_dropped_zeros(values[:, count], area_of, len(brains), where)
        table.note(
            f"{absent:,} pairs of brain and area have no row, and are taken as not imaged. "
            "If they had no cells, pass --absent-as-zero."
        )
    others = [c for c in range(len(table.names)) if c not in (brain, area, count)]
    kept = _per_brain(table, others, brain_of, brains, wanted)
    body = replace(
        table.body,
        values=np.column_stack([brains, *kept.values(), counts]),
        rows=[table.body.rows[row] for row in np.unique(brain_of, return_index=True)[1]],
        columns=[table.body.columns[c] for c in (brain, *kept, *[count] * len(areas))],
    )
    return Table(body, [*(table.names[c] for c in (brain, *kept)), *areas])


def _refuse_dropped_zeros(counts: np.ndarray, area_of: np.ndarray, brains: int, where: str) -> None:
    """Taking the zeros of sparse areas as not imaged would hide the areas that lose their cells."""
    cells = np.array([numbers.to_float(value, ".") for value in counts])
    incomplete = np.bincount(area_of)[area_of] < brains
    if not (cells == 0).any() and np.isin(cells[incomplete], range(1, 6)).any():
        raise InputError(
            f"{where} has no zeros, and some brains have no row for areas with few cells. Pass "
            "--absent-as-zero if they had no cells there, or --absent-as-blank if not imaged."
        )


def _counts_called_inputs(table: Table, wanted: Wanted) -> str | None:
    return None if names.COUNT.matches(table.names) else wanted.inputs


def _with_areas(table: Table, area: int, count: int) -> Table:
    values = table.body.values
    named = filled(values[:, area])
    if lost := table.take_rows(~named & numeric(values[:, count])).body.rows:
        table.note(f"counts without an area, such as totals, are left out ({listing(lost)}).")
    return table.take_rows(named)


def _codes(column: np.ndarray, *, fill: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Number the labels in order of appearance. With ``fill``, a blank repeats the one above."""
    codes, labels = pd.factorize(np.array([numbers.as_label(v) or None for v in column], object))
    if fill:
        codes = codes[np.maximum.accumulate(np.where(codes < 0, 0, np.arange(len(codes))))]
    return codes, labels


def _area_labels(table: Table, area: int, brain_of: np.ndarray) -> np.ndarray:
    """With a row for each hemisphere, the areas are named as in VISp_ipsi or VISp_left."""
    labels = table.body.values[:, area]
    for column in names.SIDE.matches(table.names):
        words = [key(value) for value in table.body.values[:, column]]
        sides = [split_side(f"_ {word}")[1] for word in words]
        # A column with one side for each brain says where it was injected.
        per_row = len(set(zip(brain_of, sides, strict=True))) > len(set(brain_of))
        understood = all(side or not word for side, word in zip(sides, words, strict=True))
        if understood and (per_row or {"ipsi", "contra"} & set(sides)):
            marks = [f"_{side}" if side else "" for side in sides]
            return np.array([numbers.as_label(a) + m for a, m in zip(labels, marks, strict=True)])
    return labels


def _same(first: numbers.Value, second: numbers.Value) -> bool:
    as_numbers = (numbers.to_float(first, m) == numbers.to_float(second, m) for m in ".,")
    return all(as_numbers) or names.loosely(first) == names.loosely(second)


def _per_brain(
    table: Table, columns: list[int], brain_of: np.ndarray, brains: np.ndarray, wanted: Wanted
) -> dict[int, np.ndarray]:
    kept, dropped = {}, []
    for column in columns:
        values = table.body.values[:, column]
        given = np.array([not numbers.is_missing(value) for value in values], dtype=bool)
        one = np.full(len(brains), None, dtype=object)
        one[brain_of[given]] = values[given]
        differs = given & (values != one[brain_of])
        for row in np.flatnonzero(differs):
            differs[row] = not _same(values[row], one[brain_of[row]])
        if not differs.any():
            kept[column] = one
        elif column in names.STARTERS.matches(table.names, wanted.starters):
            row = differs.argmax()
            raise InputError(
                f"{table.body.where}: brain {brains[brain_of[row]]!r} has both "
                f"{numbers.as_label(values[row])} and {numbers.as_label(one[brain_of[row]])} in "
                f"{table.names[column]!r}. Give the brain's total in every row, or in one."
            )
        elif column not in names.SIDE.matches(table.names):
            dropped.append(table.names[column] or table.body.columns[column])
    if dropped:
        table.note(f"columns that vary within a brain are left out ({listing(dropped)}).")
    return kept
