"""Tables that users write about their groups: known markers, and labels for groups or cells."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import Sheet, read_sheets, squashed
from neurocensus.io.tables.numbers import as_label

#: Headers of the column of types, the likeliest first.
_TYPES = "celltype", "cellname", "subclass", "type", "label", "class", "cluster", "group", "name"
_GENES = re.compile(
    r"(official|known|positive|canonical|cell)?(genes?|markers?|symbols?|names?(?<!^name)){1,3}\d*"
)
_CELLS = "cell", "barcode", "cellid", "cellbarcode"
_BETWEEN_GENES = re.compile(r"[,;|\s]+")


def read_known_markers(path: Path, genes: Collection[str]) -> dict[str, list[str]]:
    """Each type's markers. A table has columns headed like ``cell_type`` and ``gene``, or else a
    row or a column for each type, which ``genes``, the data's in upper case, tell apart."""
    found = [_known_markers(sheet, genes) for sheet in read_sheets(path)]
    tables = [table for table in found if table]
    if len(tables) > 1:
        raise InputError(f"{path} has markers on several sheets. Save the one to use by itself.")
    if not tables:
        raise InputError(
            f"{path} names no type with a gene of the data, which has {listing(genes, 3)}. Give "
            "columns headed cell_type and gene, with symbols of the same species."
        )
    return tables[0]


def _known_markers(sheet: Sheet, genes: Collection[str]) -> dict[str, list[str]]:
    grid = _text(sheet.unmerged())
    rows = _under_header(sheet, grid)
    if rows is None:
        hits = np.array([[_lists_a_gene(entry, genes) for entry in row] for row in grid])
        if not hits.any():
            return {}
        first = int(hits.any(axis=1).argmax())
        # The names of types head either the rows or the columns, and none of them is a gene.
        heads = grid[first - 1][hits.any(axis=0)] if first else [""]
        named = all(head and not _GENES.fullmatch(squashed(head)) for head in heads)
        if not hits[:, 0].any():
            rows = [list(row) for row in grid[first:]]
        elif named and hits.any(axis=0).mean() > 0.5:
            rows = [list(column) for column in grid[first - 1 :].T]
        else:
            raise InputError(
                f"{sheet.where} does not show which of its entries are types. Give columns "
                "headed cell_type and gene."
            )
    known: dict[str, list[str]] = {}
    for name, *entries in rows:
        if name and (listed := [gene for entry in entries for gene in _split(entry)]):
            known[name] = list(dict.fromkeys([*known.get(name, []), *listed]))
    return known if any(g.upper() in genes for listed in known.values() for g in listed) else {}


def _under_header(sheet: Sheet, grid: np.ndarray) -> list[list[str]] | None:
    """Each row's type and genes, if some row heads their columns. A blank type is the one above."""
    for top, row in enumerate(grid):
        heads = [squashed(value) for value in row]
        types = [heads.index(h) for name in _TYPES for h in (name, f"{name}s") if h in heads]
        columns = [i for i, head in enumerate(heads) if _GENES.fullmatch(head) and i not in types]
        if not (types and columns):
            continue
        if all(not head for head in heads[columns[-1] + 1 :]):  # A list may run past its header.
            columns += range(columns[-1] + 1, len(heads))
        else:
            sheet.check_widths(sheet.rows[top])
        body = np.array([line for line in grid[top + 1 :] if list(line) != list(row)], object)
        body = body.reshape(-1, len(row))
        names = pd.Series(body[:, types[0]], dtype="string").replace("", None).ffill().fillna("")
        return [[name, *line] for name, line in zip(names, body[:, columns], strict=True)]
    return None


def _lists_a_gene(entry: str, genes: Collection[str]) -> bool:
    """Unlike the name of a type, such as "Sst neuron"."""
    lists = map(_split, re.split("[,;|]", entry.upper()))
    return any(sum(word in genes for word in words) > len(words) / 2 for words in lists)


def _split(entry: str) -> list[str]:
    return [gene for part in _BETWEEN_GENES.split(entry) if (gene := part.strip("[]'\"+"))]


def _text(sheet: Sheet) -> np.ndarray:
    return np.frompyfunc(lambda value: "" if value is None else as_label(value), 1, 1)(sheet.values)


def _headed(path: Path, *wanted: Collection[str]) -> tuple[pd.DataFrame, list[str]]:
    """The table whose header has one of each of the ``wanted``, and those columns' names."""
    for sheet in read_sheets(path):
        grid = _text(sheet)
        for top, row in enumerate(grid[:50]):
            found = [next((v for v in row if squashed(v) in names), "") for names in wanted]
            if all(found):
                sheet.check_widths(sheet.rows[top])
                table = pd.DataFrame(grid[top + 1 :], columns=row).drop(columns="", errors="ignore")
                if table.columns.has_duplicates:
                    raise InputError(f"{sheet.where} has two columns with the same header.")
                table = table[table[found[0]] != ""].drop_duplicates()
                if len(twice := table[found[0]][table[found[0]].duplicated()]):
                    raise InputError(f"{sheet.where} lists {listing(twice)} more than once.")
                return table, found
    heads = " and ".join(repr(next(iter(names))) for names in wanted)
    raise InputError(f"{path} needs a header with {heads}.")


def read_group_labels(path: Path) -> tuple[dict[str, str], dict[str, int]]:
    """From an edited names.csv: the ``label`` of each ``group`` that has one, and its ``cells``."""
    table, (group, label) = _headed(path, ["group"], ["label"])
    table = table.set_index(group)
    if not (labels := {old: new for old, new in table[label].items() if new}):
        raise InputError(f"{path} has nothing in its column {label!r}.")
    return labels, {old: int(n) for old, n in table.get("cells", {}).items() if n.isdecimal()}


def read_cell_labels(path: Path) -> pd.DataFrame:
    """Columns of text, indexed by the column ``cell`` or ``Barcode``. Blanks are missing."""
    table, (cell,) = _headed(path, _CELLS)
    table = table.set_index(cell)
    return table.mask(table == "")
