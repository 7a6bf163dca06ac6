"""Read a lab's table of starter and input cells."""

import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import numbers
from neurocensus.tracing.reading import frame, long, names, rows
from neurocensus.tracing.reading.layout import Table, Wanted, find_table


def read(
    path: str | os.PathLike[str],
    *,
    starters: str | None = None,
    inputs: str | None = None,
    brain: str | None = None,
    sheet: str | int | None = None,
    area: str | None = None,
    count: str | None = None,
    ignore: Sequence[str] = (),
    spellings: Sequence[str] = (),
    absent_as_zero: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV or Excel table, wide or long, with brains down or across.

    Parameters
    ----------
    starters, inputs, brain
        The columns (or rows) with the starter cells, the whole brain's inputs and the brains'
        names: a header, or a place such as ``"column F"`` or ``"row 32"``. The usual names are
        found without them.
    sheet
        A sheet's name, or its number from 1. Needed only if several hold a table.
    area, count
        In a long table, the columns with each row's area and its count.
    ignore
        Columns to leave out.
    spellings
        Names that you will use. A header that differs from one only in case or spacing takes it.
    absent_as_zero
        In a long table, take a brain and area without a row as 0 cells, or (``False``) as not
        imaged. That is the default, unless the table looks as if its zeros were left out.
    decimal
        ``"."`` or ``","``. Needed only if nothing else shows what ``1,234`` means.
    encoding
        For text in neither Unicode nor Windows-1252.

    Returns
    -------
    One row per brain: ``brain`` (text), ``starters``, ``inputs`` if the table has them, then every
    other column under its own name, as floats where it holds numbers. Blanks are NaN. Whatever is
    left out or renamed is reported in a warning.
    """
    numbers.check_decimal(decimal)
    wanted = Wanted(brain, starters, inputs, area, count)
    table = _without(find_table(Path(path).expanduser(), wanted, sheet, encoding), ignore)
    if table.long:
        table = long.widen(table, wanted, absent_as_zero)
        wanted = Wanted(
            starters=starters,
            inputs=inputs if inputs in table.names else None,
            brain=table.names[0],
        )
    brains, places = _brain_rows(table, wanted, decimal)
    repeated = brains["brain"].duplicated(keep=False)
    if repeated.any():
        name = brains["brain"][repeated].iloc[0]
        found = listing(places[row] for row in brains.index[brains["brain"] == name])
        raise InputError(
            f"{table.body.where}: brain {name!r} appears more than once ({found}). Give each brain "
            "its own name; for a row per brain and area, pass --area and --count."
        )
    return _respelt(brains, spellings)


def _respelt(brains: pd.DataFrame, spellings: Sequence[str]) -> pd.DataFrame:
    own = [name for name in brains if name not in (*spellings, "brain", "starters", "inputs")]
    found = {name: names.called(own, name) for name in spellings if name not in brains}
    return brains.rename(columns={own[at[0]]: name for name, at in found.items() if len(at) == 1})


def _brain_rows(
    table: Table, wanted: Wanted, decimal: str | None
) -> tuple[pd.DataFrame, list[str]]:
    """The typed rows that name a brain, and where each stood."""
    starters = table.find(names.STARTERS, wanted.starters)
    if starters is None:
        raise InputError(
            f"{table.body.where} has no column of starters; it has {listing(table.names, 30)}. "
            "Name it with --starters."
        )
    table, brain = rows.with_brain_column(table, wanted, starters)
    roles = {"brain": brain, "starters": starters}
    if (inputs := table.find(names.INPUTS, wanted.inputs)) is not None:
        roles["inputs"] = inputs
    if len(set(roles.values())) < len(roles):
        raise InputError("--brain, --starters and --inputs must be different columns.")
    decimal = decimal or frame.decimal_mark(table, brain)
    table = rows.only_brains(table, brain, starters, decimal)
    if not table.body.rows:
        raise InputError(f"{table.body.where} has a header, but no brains.")
    return frame.to_frame(table, roles, decimal), table.body.rows


def _without(table: Table, ignore: Sequence[str]) -> Table:
    role = names.Role("--ignore", ())
    dropped = {table.find(role, name) for name in ([ignore] if isinstance(ignore, str) else ignore)}
    return table.take_columns([c for c in range(len(table.names)) if c not in dropped])
