"""Any table with a row for each region, such as LifeCanvas writes, for one brain or several."""

import re
import warnings
from collections import Counter, defaultdict

import numpy as np

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import key, numeric, squashed
from neurocensus.tracing.anatomy import Site, containers, locate, own_cells, side_named, split_side
from neurocensus.tracing.atlas import Atlas
from neurocensus.tracing.importing.output import Output, Place, is_outside
from neurocensus.tracing.reading import names

_OF_REGION = r"(?:brain|atlas)?(?:area|region|structure)s?"
#: Columns that name the regions, the most exact first. Programs number regions in their own ways.
_LABELS = (
    rf"(?:{_OF_REGION})?(?:acronym|abbreviation)",
    _OF_REGION,
    rf"(?:{_OF_REGION})?name",
    rf"(?:{_OF_REGION})?id",
)
_NOT_COUNTS = re.compile(
    r"\b(id|idx|index|parent|depth|level|order|volume|area|size|density|average|mean|sd|sem|std"
    r"|percent(age)?|pct|fraction|proportion|ratio|intensity|per|starters?)\b|%"
)
_COUNTED = re.compile(r"(.*?)[-_ .:]*\b(?:cell )?(?:counts?|cells)", re.IGNORECASE)


def is_table(output: Output) -> bool:
    """Whether there are regions, and counts beside them."""
    return bool(_label_columns(output) and _count_columns(output))


def _label_columns(output: Output) -> list[str]:
    return [t for pattern in _LABELS for t in output.header if re.fullmatch(pattern, squashed(t))]


def _column(output: Output, role: names.Role) -> str:
    """The title of the column of brains or hemispheres. A name or id is the region's."""
    titles = [title for title in output.header if title not in _label_columns(output)]
    return next((titles[index] for index in role.matches(titles)), "")


def _count_columns(output: Output) -> dict[str, tuple[str, str | None]]:
    """For each column of counts, its brain (blank if it is the file's only one) and its side."""
    taken = {"", *_label_columns(output), _column(output, names.BRAIN), _column(output, names.SIDE)}
    is_number = [numeric(column).any() for column in output.body.values.T]
    titles = [t for t, has in zip(output.header, is_number, strict=True) if has and t not in taken]
    if repeated := [title for title, times in Counter(titles).items() if times > 1]:
        raise InputError(f"{output.body.where} has two columns named {repeated[0]!r}.")
    titles = [title for title in titles if not _NOT_COUNTS.search(key(title))]
    stems = {t: found for t in titles if (found := _COUNTED.fullmatch(t.replace("_", " ")))}
    columns: dict[str, tuple[str, str | None]] = {}
    for title in stems or titles:
        stem = title[: stems[title].end(1)] if stems else title
        brain, side = ("", side_named(stem)) if side_named(stem) else split_side(stem)
        columns[title] = "" if names.MEASURE.fullmatch(squashed(brain)) else brain, side
    # A brain's total stands beside its hemispheres, and a total of all brains beside the brains.
    sided = {brain for brain, side in columns.values() if side}
    several = any(brain for brain, _ in columns.values())
    return {
        title: (brain, side)
        for title, (brain, side) in columns.items()
        if (side or brain not in sided)
        and not (several and (not brain or names.is_summary(brain)) and len(columns) > 2)
    }


def count_brains(output: Output, atlas: Atlas, nested: bool | None) -> dict[str, Counter[Place]]:
    """For each brain, the cells in each region that are in none of its parts."""
    labels, sites = _sites(output, atlas)
    brain_of, side_of = (output.labels(_column(output, r)) for r in (names.BRAIN, names.SIDE))
    columns = _count_columns(output)
    found: dict[str, dict[Place, int]] = defaultdict(dict)
    for title, (brain, side) in columns.items():
        for row, count in enumerate(output.counts(title, blank_is_zero=True).tolist()):
            site = sites[row]
            if site is None and names.is_summary(labels[row]):
                continue
            place = Place(
                site.region.acronym if site else labels[row],
                site.region if site else None,
                side or (site and site.side) or split_side(f"_ {side_of[row]}")[1],
            )
            own = found[" ".join(filter(None, [brain_of[row], brain]))]
            if site and place in own:
                raise InputError(
                    f"{output.body.where} has several counts for {labels[row]!r} "
                    f"({listing(columns)}), so cells would be counted twice."
                )
            own[place] = own.get(place, 0) + count
    return _without_parts(found, atlas, nested, output.body.where)


def _sites(output: Output, atlas: Atlas) -> tuple[list[str], list[Site | None]]:
    titles = _label_columns(output)
    named = [title for title in titles if not numeric(output.column(title)).any()]
    rows = list(zip(*map(output.labels, named or titles[:1]), strict=True))

    def site(label: str) -> Site | None:
        if not label.isdecimal():
            return locate(label, atlas)
        return Site(atlas.by_id[int(label)], None) if int(label) in atlas.by_id else None

    known = {row: next(filter(None, map(site, row)), None) for row in set(rows)}
    return [next(filter(None, reversed(row)), "") for row in rows], [known[row] for row in rows]


def _without_parts(
    found: dict[str, dict[Place, int]], atlas: Atlas, nested: bool | None, where: str
) -> dict[str, Counter[Place]]:
    every = dict.fromkeys(place for own in found.values() for place in own)
    sites = {place: Site(place.region, place.side) for place in every if place.region}
    counts = np.array([[own.get(place, 0) for own in found.values()] for place in sites], float)
    parents = containers(list(sites.values()), atlas)
    labels = [place.label for place in sites]
    cells, nested = own_cells(counts.reshape(-1, len(found)), parents, labels, nested)
    # The root of a nested table holds the cells of every region, known to the atlas or not.
    rooted = nested and any(len(atlas.lineage(site.region)) == 1 for site in sites.values())
    unknown = [place for place in every if place not in sites]
    inside = [p for p in unknown if rooted and not is_outside(p.label)]
    if inside:
        warnings.warn(
            f"{where}: the atlas has no {listing(place.label for place in inside)}. Their cells "
            "are counted in the regions around them.",
            stacklevel=2,
        )
    return {
        brain: Counter(dict(zip(sites, column.astype(int).tolist(), strict=True)))
        + Counter({place: own.get(place, 0) for place in unknown if place not in inside})
        for (brain, own), column in zip(found.items(), cells.T, strict=True)
    }
