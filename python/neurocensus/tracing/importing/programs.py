"""Read what brainmapper (cellfinder), Nutil, PyNutil, QuPath with ABBA, and ClearMap write."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import filled, numbers, read_sheets
from neurocensus.tracing.atlas import Atlas, Region
from neurocensus.tracing.importing import tables
from neurocensus.tracing.importing.output import Output, Place
from neurocensus.tracing.reading.names import is_summary

_SIDES = {"left": "left", "l": "left", "0": "left", "right": "right", "r": "right", "255": "right"}


@dataclass(frozen=True)
class Program:
    """The columns of one kind of file. Counts in all of them leave out sub-regions."""

    title: str
    name: str
    id: str = ""
    total: str = ""
    """Without it or ``left``, each row is one cell."""
    left: str = ""
    right: str = ""
    side: str = ""
    blank_is_zero: bool = False


QUPATH = Program("QuPath", "name", total="numdetections")
TABLE = Program("table of regions", "")
_ALL_POINTS = Program("brainmapper", "structurename", side="hemisphere")
_NUTIL = Program("Nutil", "regionname", "regionid", "objectcount")
_PROGRAMS = {
    ("structurename", "leftcellcount", "rightcellcount"): Program(
        "brainmapper", "structurename", "", "totalcells", "leftcellcount", "rightcellcount"
    ),
    ("structureid", "cellcounts", "hemisphere"): Program(
        "ClearMap",
        "structurename",
        "structureid",
        "cellcounts",
        side="hemisphere",
        blank_is_zero=True,
    ),
    ("regionid", "regionname", "objectcount"): _NUTIL,
    ("idx", "name", "objectcount"): Program(
        "PyNutil",
        "name",
        "idx",
        "objectcount",
        "lefthemiobjectcount",
        "righthemiobjectcount",
        blank_is_zero=True,
    ),
    ("xt", "yt", "zt", "name"): Program("ClearMap", "name", "id", side="hemisphere"),
    ("name", "numdetections"): QUPATH,
    # A section without detections has no such column.
    ("image", "name", "classification"): QUPATH,
    ("image", "name", "class"): QUPATH,
    ("imagename", "name", "classification"): QUPATH,
}


def open_output(path: Path, decimal: str | None, encoding: str | None) -> tuple[Program, Output]:
    """Recognise a file by its columns."""
    sheets = read_sheets(path, encoding=encoding)
    found = []
    for sheet in sheets:
        for row, line in enumerate(sheet.values[:20]):
            body = replace(sheet, values=sheet.values[row + 1 :], rows=sheet.rows[row + 1 :])
            output = Output(body, list(map(numbers.as_label, line)), decimal)
            if program := _recognise(output):
                sheet.check_widths(sheet.rows[row])
                is_data = (filled(body.values).sum(axis=1) > 1) & (body.values != line).any(axis=1)
                found.append((program, replace(output, body=body.take_rows(is_data))))
                break
    if len(found) > 1:
        raise InputError(f"{path} has counts on several sheets. Save each as a file of its own.")
    if not found:
        raise InputError(
            f"{path} is not an output that can be imported: brainmapper's summary.csv or "
            "all_points.csv, Nutil's RefAtlasRegions, PyNutil's counts, QuPath's annotation "
            "measurements, ClearMap's cells or cells_stats, or a table with a column of regions "
            "and columns of counts. It starts with "
            f"{listing(filter(None, sheets[0].values[0]))}."
        )
    return found[0]


def _recognise(output: Output) -> Program | None:
    for columns, program in _PROGRAMS.items():
        if output.has(*columns):
            return program
    per_cell = output.has("structurename", "hemisphere")
    counted = any(re.search("count|cells", title, re.IGNORECASE) for title in output.header)
    if per_cell and not counted:
        return _ALL_POINTS
    return TABLE if tables.is_table(output) else None


def count_cells(program: Program, output: Output, atlas: Atlas) -> Counter[Place]:
    """The cells in each region and hemisphere."""
    if not output.body.rows:  # These programs may list only what has cells.
        return Counter()
    if program == _NUTIL and set(map(str.upper, output.labels(program.total))) == {"N/A"}:
        raise InputError(
            f"{output.body.where}: every 'Object count' is N/A, because Nutil ran with object "
            "splitting on (called 'Area Fraction' from version 1.1). Run it again with object "
            "splitting off ('Counts')."
        )
    if program.total:
        output = _without_totals(program, output, atlas)
    places = _places(program, output, atlas)
    if not program.total:
        return Counter(places)
    if repeated := [place.label for place, n in Counter(places).items() if n > 1 and place.region]:
        raise InputError(
            f"{output.body.where} lists {listing(repeated)} more than once, so cells would be "
            "counted twice."
        )
    cells: Counter[Place] = Counter()
    for side, counts in _by_side(program, output).items():
        for place, count in zip(places, counts, strict=True):
            cells[place._replace(side=side or place.side)] += int(count)
    return cells


def _without_totals(program: Program, output: Output, atlas: Atlas) -> Output:
    """Drop a row of totals that was added in a spreadsheet: so named, or last and the sum."""
    names = zip(output.labels(program.name), output.labels(program.id), strict=True)
    labels = [name or number for name, number in names]
    totals = {
        row for row, label in enumerate(labels) if is_summary(label) and not atlas.match(label)
    }
    if not totals and not atlas.match(labels[-1]):
        counts = np.sum(list(_by_side(program, output).values()), axis=0)
        if 2 * counts[-1] == counts.sum() and (not labels[-1] or np.count_nonzero(counts) > 2):
            totals = {len(labels) - 1}
    return output.where_rows(lambda row: row not in totals)


def _by_side(program: Program, output: Output) -> dict[str | None, np.ndarray]:
    """Counts for left and right; under None, those that the file gives no side."""
    counts = partial(output.counts, blank_is_zero=program.blank_is_zero)
    if not output.has(program.left, program.right):
        return {None: counts(program.total)}
    left, right = counts(program.left), counts(program.right)
    total = counts(program.total) if output.has(program.total) else left + right
    for row in np.flatnonzero(left + right > total)[:1]:
        raise InputError(
            f"{output.body.where}: in {output.body.rows[row]}, left and right add up to more than "
            "the total."
        )
    return {"left": left, "right": right, None: total - left - right}


def _places(program: Program, output: Output, atlas: Atlas) -> list[Place]:
    """Match by id where the file has ids, once its names confirm that they are this atlas's."""
    names = output.labels(program.name)
    ids = output.labels(program.id)
    named = {name: atlas.match(name) for name in set(names)}
    numbered = {text: atlas.by_id.get(_number(text)) for text in set(ids)}
    rounded = _rounded_ids(set(ids), atlas) if program.title == "ClearMap" else {}
    both = [
        (i, n) for i, n in zip(ids, names, strict=True) if n and numbered[i] and i not in rounded
    ]
    if 2 * sum(numbered[i] == named[n] for i, n in both) < len(both):
        number, name = next((i, n) for i, n in both if numbered[i] != named[n])
        raise InputError(
            f"{output.body.where} is from another atlas than this one: its region {number} is "
            f"{name!r}. Pass the atlas that it was registered to with --atlas."
        )
    sides = output.labels(program.side)
    places = []
    for number, name, side in zip(ids, names, sides, strict=True):
        among = rounded.get(number, ())
        region = _around(among, atlas) if among else numbered[number] or named[name]
        label = " or ".join(r.acronym for r in among) or (
            region.acronym if region else name or number
        )
        hemisphere = _SIDES.get(re.sub(r"[.,]0+$", "", side.lower()))
        places.append(Place(label, region, hemisphere, among if len(among) > 1 else ()))
    return places


def _number(text: str) -> int:
    digits = re.sub(r"[.,]0{1,2}$|\W", "", text)
    return int(digits) if digits.isdecimal() else 0


def _rounded_ids(ids: set[str], atlas: Atlas) -> dict[str, tuple[Region, ...]]:
    """The regions that each large id may mean, if the ids passed through 32-bit floats."""
    large = {text: _number(text) for text in ids if 2**24 < _number(text) < 2**32}
    if any(int(np.float32(number)) != number for number in large.values()):
        return {}
    regions = defaultdict(list)
    for region in atlas.regions:
        regions[int(np.float32(region.id))].append(region)
    return {text: tuple(regions[number]) for text, number in large.items() if number in regions}


def _around(regions: tuple[Region, ...], atlas: Atlas) -> Region | None:
    """The smallest region that contains them all."""
    above = atlas.lineage(regions[0])
    return next((a for a in above if all(a in atlas.lineage(r) for r in regions)), None)
