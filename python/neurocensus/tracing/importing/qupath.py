"""QuPath's annotation measurements after ABBA, whose counts include sub-regions."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import squashed
from neurocensus.tracing.atlas import Atlas, Region
from neurocensus.tracing.importing.output import Output, Place

_SIDED = re.compile(r"(left|right)\s*:\s*(.*)", re.IGNORECASE)
_WHOLE = Place("outside the atlas", None, None)
_MOST_OVERLAP = 0.01
_ALL = "Num Detections"
#: Columns that count an annotation's own vertices or its parts, not cells.
_NOT_CELLS = ("numpoints", "numannotations")


class _Row(NamedTuple):
    name: str
    parent: str
    cells: int
    direct: int
    """The cells outside any sub-region, in exports whose script adds such a column."""


def count_sections(output: Output, atlas: Atlas, column: str) -> dict[str, Counter[Place]]:
    """For each image, the cells in each region that are in none of its parts."""
    kinds = output.labels("objecttype")
    output = output.where_rows(lambda row: kinds[row].lower() in ("", "annotation"))
    classes = output.labels("classification" if output.has("classification") else "class")
    # QuPath writes no column for a class that a section does not have.
    counts = _counts(output, column)
    directs = _counts(output, f"{column[4:]} Count")
    names, parents = output.labels("name"), output.labels("parent")
    images = output.labels("image" if output.has("image") else "imagename")
    regions = {name: _region(name, atlas) for name in set(names)}
    sections: dict[str, dict[Place, _Row]] = defaultdict(dict)
    drawn = set()
    annotations = zip(images, names, classes, parents, strict=True)
    for row, (image, name, kind, parent) in enumerate(annotations):
        sided, region = _SIDED.fullmatch(kind) or _SIDED.fullmatch(name), regions[name]
        if name == "Root" and not sided:
            place = _WHOLE
        elif sided or region:
            place = Place(region.acronym if region else name, region, sided and sided[1].lower())
        else:
            drawn.add(name or "unnamed")
            continue
        if place in sections[image]:
            raise InputError(
                f"{output.body.where}: image {image!r} has {kind or name!r} twice, so cells would "
                "be counted twice. Remove the repeated annotations and export again."
            )
        sections[image][place] = _Row(name, parent, int(counts[row]), int(directs[row]))
    if drawn:
        _note(
            output,
            f"annotations that are not atlas regions are passed over ({listing(sorted(drawn))}).",
        )
    if not sections:
        raise InputError(f"{output.body.where} has no annotations of atlas regions.")
    return {image: _own_cells(rows, atlas, output, image) for image, rows in sections.items()}


def _counts(output: Output, column: str) -> np.ndarray:
    if title := _title(output, column):
        return output.counts(title, blank_is_zero=True)
    return np.zeros(len(output.body.rows), dtype=int)


def _title(output: Output, column: str) -> str:
    """The column as this file spells it, or a blank."""
    return next((title for title in output.header if _spelling(title) == _spelling(column)), "")


def _spelling(title: str) -> str:
    """Other punctuation is kept: it tells marker+ from marker-."""
    return re.sub(r"[_ ]", "", title.casefold())


def _titles(outputs: Sequence[Output]) -> list[str]:
    titles = {
        _spelling(title): title
        for output in outputs
        for title in output.header
        if re.match(r"num([ _]|detections)(?!.* per mm)", title, re.IGNORECASE)
    }
    return [title for title in titles.values() if squashed(title) not in _NOT_CELLS]


def counted_column(outputs: Sequence[Output], marker: str | None, option: str) -> str:
    """One column for all the files, so that every section counts the same kind of cell."""
    titles = _titles(outputs)
    if marker is None:
        classes = [title for title in titles if _spelling(title) != _spelling(_ALL)]
        if all(np.array_equal(_counts(o, c), _counts(o, _ALL)) for o in outputs for c in classes):
            return _ALL
    for prefix in ("(num)?", "num.*:") if marker else ():
        wanted = prefix + re.escape(_spelling(marker or ""))
        if len(found := [t for t in titles if re.fullmatch(wanted, _spelling(t))]) == 1:
            return found[0]
    cause = f"has no single class {marker!r}" if marker else "counts several kinds of cell"
    raise InputError(
        f"{outputs[0].body.where} {cause}. Choose the cells to count with {option}, from: "
        f"{listing((repr(title[4:]) for title in titles), 20)}."
    )


def require_column(brain: str, outputs: Sequence[Output], column: str) -> None:
    """A section may lack the column, but a brain that lacks it was measured in another way."""
    if not any(_title(output, column) for output in outputs):
        raise InputError(
            f"No file of brain {brain!r} has the column {column!r}. "
            "Detect and classify its cells as in the other brains, and export again."
        )


def _region(name: str, atlas: Atlas) -> Region | None:
    """ABBA names annotations by acronym, by name or by id, as the user chose."""
    name = sided[2] if (sided := _SIDED.fullmatch(name)) else name
    return atlas.by_id.get(int(name)) if name.isdecimal() else atlas.match(name)


def _own_cells(rows: dict[Place, _Row], atlas: Atlas, output: Output, image: str) -> Counter[Place]:
    """Subtract each region's parts, from the leaves up.

    QuPath sometimes gives a large region fewer cells than its parts. The parts are then believed,
    so that the difference is not counted again further up.
    """
    if _WHOLE in rows and sum(row.direct for row in rows.values()) == rows[_WHOLE].cells > 0:
        return Counter({place: row.direct for place, row in rows.items()})
    by_name = {(row.name, place.side): place for place, row in rows.items()}
    parts = defaultdict(list)
    for place, row in rows.items():
        if place != _WHOLE:
            parts[_parent(place, by_name.get((row.parent, place.side)), rows, atlas)].append(place)
    own: Counter[Place] = Counter()

    def settle(place: Place) -> int:
        within = sum(map(settle, parts[place]))
        own[place] = max(rows[place].cells - within, 0) if place in rows else 0
        return within + own[place]

    found = settle(_WHOLE)
    if rows.keys() - own.keys():
        raise InputError(f"{output.body.where}: in image {image!r}, regions contain each other.")
    stated = rows[_WHOLE].cells if _WHOLE in rows else sum(rows[p].cells for p in parts[_WHOLE])
    if found > stated:
        clash = f"image {image!r} has {stated:,} cells, but its regions hold {found:,}"
        if found - stated > max(2, _MOST_OVERLAP * stated):
            raise InputError(f"{output.body.where}: {clash}, so they overlap. Import them again.")
        _note(output, f"{clash}; QuPath put some on both sides of a border.")
    return own


def _parent(place: Place, stated: Place | None, rows: dict[Place, _Row], atlas: Atlas) -> Place:
    """The file's own parent, or else the nearest ancestor in the atlas that was exported."""
    if stated not in (None, place, _WHOLE):
        return stated
    above = atlas.lineage(place.region) if place.region else []
    options = (Place(r.acronym, r, side) for r in above for side in (place.side, None))
    return next((option for option in options if option != place and option in rows), _WHOLE)


def _note(output: Output, message: str) -> None:
    warnings.warn(f"{output.body.where}: {message}", stacklevel=2)
