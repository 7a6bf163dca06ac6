"""QuPath's annotation measurements after ABBA, whose counts include sub-regions."""

import re
import warnings
from collections import Counter, defaultdict
from typing import NamedTuple

from neurocensus.errors import InputError, listing
from neurocensus.io.sheets import squashed
from neurocensus.tracing.importing.atlas import Atlas, Region
from neurocensus.tracing.importing.output import Output, Place

_SIDED = re.compile(r"(left|right)\s*:\s*(.*)", re.IGNORECASE)
_WHOLE = Place("outside the atlas", None, None)
_MOST_OVERLAP = 0.01


class _Row(NamedTuple):
    name: str
    parent: str
    cells: int
    direct: int
    """The cells outside any sub-region, in exports whose script adds such a column."""


def count_sections(output: Output, atlas: Atlas, marker: str | None) -> dict[str, Counter[Place]]:
    """For each image, the cells in each region that are in none of its parts."""
    kinds = output.labels("objecttype")
    output = output.where_rows(lambda row: kinds[row].lower() in ("", "annotation"))
    classes = output.labels("classification" if output.has("classification") else "class")
    column = _column(output, marker)
    counts = output.counts(column, blank_is_zero=True)
    direct = f"{column[4:]} Count"
    directs = output.counts(direct, blank_is_zero=True) if direct in output.header else 0 * counts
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


def _column(output: Output, marker: str | None) -> str:
    titles = [t for t in output.header if re.match(r"num[ _](?!.* per mm)", t, re.IGNORECASE)]
    classes = [title for title in titles if squashed(title) != "numdetections"]
    if marker is None and len(classes) <= 1:
        return classes[0] if classes else "numdetections"
    wanted = (marker or "").casefold()
    for prefix in (r"(num[ _])?", r"num[ _].*:[ _]?"):
        found = [t for t in titles if re.fullmatch(prefix + re.escape(wanted), t.casefold())]
        if len(found) == 1:
            return found[0]
    cause = f"has no single class {marker!r}" if marker else "counts several classes of cell"
    raise InputError(
        f"{output.body.where} {cause}. Choose the input cells with --marker, from: "
        f"{listing((repr(title[4:]) for title in titles), 20)}."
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
