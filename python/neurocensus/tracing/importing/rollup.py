"""Give every cell one fate: a column of the table, excluded, or unmatched."""

from collections.abc import Sequence
from pathlib import Path

from neurocensus.errors import InputError
from neurocensus.io import limits
from neurocensus.io.tables import numbers, read_sheets, text
from neurocensus.tracing.anatomy import regions_at
from neurocensus.tracing.atlas import Atlas
from neurocensus.tracing.importing.output import Place
from neurocensus.tracing.reading.names import AREA

USED, EXCLUDED, UNMATCHED = "used", "excluded", "unmatched"
REST = "rest"


class Rollup:
    """A cell goes to the smallest region above it that the user named or excluded."""

    def __init__(
        self,
        atlas: Atlas,
        areas: Sequence[str],
        exclude: Sequence[str],
        level: str | int,
        *,
        by_side: bool,
    ) -> None:
        self._atlas = atlas
        self._suffixes = ("_ipsi", "_contra") if by_side else ("",)
        self._excluded = {atlas.require(label, "--exclude") for label in exclude}
        named = [atlas.require(label, "--areas") for label in areas] or [
            region
            for region in regions_at(level, atlas)
            if self._excluded.isdisjoint(atlas.lineage(region))
        ]
        for region in self._excluded.intersection(named):
            raise InputError(f"{region.acronym} is in both --areas and --exclude.")
        parents = {above for region in named for above in atlas.lineage(region)[1:]}
        self._titles = {r: r.acronym + ("_other" if r in parents else "") for r in named}

    @property
    def columns(self) -> list[str]:
        """The table's columns of counts. No cell is in two."""
        return [t + suffix for suffix in self._suffixes for t in self._titles.values()] + [REST]

    def fate(self, place: Place, injected: str | None) -> tuple[str, str]:
        """The fate, with the column, the excluded region, or why the cells are unmatched."""
        if len(fates := self.possible_fates(place, injected)) == 1:
            return fates.pop()
        if place.region is None:
            return UNMATCHED, "not in the atlas"
        for region in self._atlas.lineage(place.region):
            if region in self._excluded:
                return EXCLUDED, region.acronym
            if region in self._titles:
                if len(self._suffixes) == 1:
                    return USED, self._titles[region]
                if place.side is None:
                    return UNMATCHED, "no hemisphere"
                return USED, self._titles[region] + self._suffixes[not is_ipsi(place, injected)]
        return USED, REST

    def possible_fates(self, place: Place, injected: str | None) -> set[tuple[str, str]]:
        """The fates of the regions that a file cannot tell apart."""
        return {self.fate(Place("", region, place.side), injected) for region in place.among}


def is_ipsi(place: Place, injected: str | None) -> bool:
    return place.side in ("ipsi", injected)


def read_area_list(path: Path) -> list[str]:
    """The names in a file's first column, below a header such as `area` if it has one."""
    if path.suffix.lower() == ".txt":  # whole lines, since names hold commas and spaces
        with limits.reading(path):
            content = text.decode(text.read_bytes(path, limits.MAX_TABLE_BYTES))
        labels = [line.strip() for line in content.splitlines()]
    else:
        labels = [numbers.as_label(value) for value in read_sheets(path)[0].values[:, 0]]
    return [label for label in labels if label and AREA.rank(label) is None]
