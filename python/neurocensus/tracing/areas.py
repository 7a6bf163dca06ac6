"""From a table's columns of counts to the areas that are analysed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.tracing import anatomy
from neurocensus.tracing.anatomy import Site, split_side
from neurocensus.tracing.atlas import Atlas
from neurocensus.tracing.columns import exact_sums

#: As in VIS_other: the cells of a region that are in none of its listed parts.
_OTHER = "_other"


def sites_of(names: Iterable[str], atlas: Atlas) -> dict[str, Site]:
    """The columns that name a region of the atlas."""
    labels = {name: name.replace(_OTHER, "") for name in names}
    found = {name: anatomy.locate(label, atlas) for name, label in labels.items()}
    stems = {split_side(labels[name])[0]: site.region for name, site in found.items() if site}
    # Short acronyms keep their case (CM is not cm), unless the table has plainly lost its own.
    retyped = sum(s != r.acronym and s.upper() == r.acronym.upper() for s, r in stems.items())
    if retyped > 1 or all(name == name.lower() for name in labels):
        found = {n: anatomy.locate(labels[n].upper(), atlas) or found[n] for n in labels}
    return {name: site for name, site in found.items() if site}


def by_injected_side(
    counts: pd.DataFrame, injected: np.ndarray | None, *, pool: bool
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Turn left and right into ipsi and contra, or add the hemispheres together.

    They are added if ``pool`` says so, or if they are left and right and ``injected`` is unknown.
    Returns the counts, and the columns that each new one was made from.
    """
    halves: dict[str, dict[str, str]] = defaultdict(dict)
    for name in counts:
        stem, side = split_side(name)
        if side in ("left", "right") or (side and pool):
            halves[stem][side] = name
    if not any(len(sides) > 1 for sides in halves.values()):
        return counts, {}
    columns, origins = {}, {}
    for name in counts:
        stem, side = split_side(name)
        if stem not in halves:
            columns[name] = counts[name].to_numpy()
        elif side is None:
            continue  # The sum of the hemispheres, which stand beside it.
        elif pool or injected is None:
            origins[stem] = list(halves[stem].values())
            columns[stem] = sum(counts[half].to_numpy() for half in origins[stem])
        else:
            left, right = (counts.get(halves[stem].get(s), np.nan) for s in ("left", "right"))
            for suffix, ipsi in [("_ipsi", "left"), ("_contra", "right")]:
                columns[stem + suffix] = np.where(injected == ipsi, left, right)
                origins[stem + suffix] = list(halves[stem].values())
    return pd.DataFrame(columns, index=counts.index), origins


@dataclass
class Areas:
    """Brains x columns of counts, and how the columns lie within each other."""

    counts: pd.DataFrame
    sites: dict[str, Site]
    atlas: Atlas | None
    nested: bool | None
    #: For each column that includes others, those directly within it.
    parts: dict[str, list[str]] = field(init=False)
    #: The cells that each column adds to the others.
    own: pd.DataFrame = field(init=False)

    def __post_init__(self) -> None:
        self.parts, names = {}, np.array(list(self.sites), dtype=object)
        own = dict(self.counts.items())
        if self.atlas is not None and len(names):
            parents = anatomy.containers(list(self.sites.values()), self.atlas)
            is_other = np.array([_OTHER in name for name in names] + [False])
            while is_other[parents].any():
                parents = np.where(is_other[parents], parents[parents], parents)
            values = self.counts[names].to_numpy().T
            cells, self.nested = anatomy.own_cells(values, parents, list(names), self.nested)
            own |= dict(zip(names, cells, strict=True))
            for child in np.flatnonzero(parents >= 0) if self.nested else []:
                self.parts.setdefault(names[parents[child]], []).append(names[child])
        leaves = self.counts.drop(columns=list(self.parts))
        sums = exact_sums(leaves, set(leaves) - set(self.sites))
        self.parts |= sums
        self.own = pd.DataFrame(own | dict.fromkeys(sums, 0.0), index=self.counts.index)

    @property
    def roots(self) -> list[str]:
        """The columns that hold a whole brain or hemisphere."""
        return [n for n in self.parts if n in self.sites and len(self._lineage(self.sites[n])) == 1]

    def _lineage(self, site: Site) -> list[Site]:
        assert self.atlas is not None
        return [Site(region, site.side) for region in self.atlas.lineage(site.region)]

    def contents(self, name: str) -> set[str]:
        """A column, and every column within it."""
        return {name}.union(*map(self.contents, self.parts.get(name, [])))

    def at(self, level: str | int | None) -> dict[str, list[str]]:
        """The areas of a level, each with the columns that add up to it.

        With no level the areas are the columns, but of a nested table only those that contain no
        others, down to the summary structures.
        """
        leaves = [name for name in self.counts if name not in self.parts]
        if level is not None and not self.sites:
            raise InputError("--level needs areas that are named as in the atlas; see --atlas.")
        if self.atlas is None or not self.sites or (level is None and not self.nested):
            return {name: [name] for name in leaves}
        if level == "layers":
            return self._layers()
        regions = set(anatomy.regions_at("summary" if level is None else level, self.atlas))
        present = set(self.sites.values())
        targets: dict[Site | str, None] = {}
        for name in leaves:
            above = self._lineage(self.sites[name]) if name in self.sites else []
            within = (
                s for s in above if s.region in regions and (level is not None or s in present)
            )
            targets[next(within, name)] = None
        return self._members(targets)

    def named(self, label: str) -> dict[str, list[str]]:
        """A region that need not be a column, on each side that the table has."""
        site = anatomy.locate(label, self.atlas) if self.atlas and self.sites else None
        if site is None:
            return {}
        sides = dict.fromkeys(s.side for s in self.sites.values() if site.side in (None, s.side))
        return self._members(Site(site.region, side) for side in sides)

    def _members(self, targets: Iterable[Site | str]) -> dict[str, list[str]]:
        within = defaultdict(list)
        inner = {part: whole for whole, parts in self.parts.items() for part in parts}
        for name, site in self.sites.items():
            above = self._lineage(site)
            # From the column that includes this one upwards, its cells are counted already.
            stop = self.sites.get(inner.get(name, ""))
            for container in above[: above.index(stop)] if stop in above else above:
                within[container].append(name)
        found = {}
        for target in targets:
            if isinstance(target, str):
                found[target] = [target]
            elif columns := within[target]:
                itself = len(columns) == 1 and self.sites[columns[0]] == target
                name = columns[0] if itself else _sided(target.region.acronym, target.side)
                found[name] = columns
        return found

    def _layers(self) -> dict[str, list[str]]:
        assert self.atlas is not None
        found = defaultdict(list)
        for name, site in self.sites.items():
            if layer := anatomy.layer_of(site.region, self.atlas):
                found[_sided(f"layer {layer}", site.side)].append(name)
        if not found:
            raise InputError("--level layers needs columns of cortical layers, such as MOp5.")
        return dict(sorted(found.items()))

    def overlapping(self, members: dict[str, list[str]]) -> frozenset[str]:
        """The areas that contain other areas."""
        held = {area: set().union(*map(self.contents, members[area])) for area in members}
        wide = [area for area in members if len(held[area]) > 1]
        return frozenset(a for a in wide if any(other < held[a] for other in held.values()))


def _sided(name: str, side: str | None) -> str:
    return f"{name}_{side}" if side else name


def refuse_shares(own: pd.DataFrame, total: np.ndarray | None, names: Sequence[str]) -> None:
    """Refuse areas that hold percentages or fractions of a brain."""
    sums = own.sum(axis=1).to_numpy()
    complete = any(np.allclose(sums, whole, rtol=0.015) for whole in (1, 100))
    fractional = np.nansum(own.to_numpy() % 1) > 0
    beside_counts = total is not None and np.nanmedian(total) > 1000 and (sums <= 101).all()
    if (complete and len(sums) > 2 and own.shape[1] > 1) or (fractional and beside_counts):
        raise InputError(
            f"The areas ({listing(names)}) hold percentages or fractions, not counts: in every "
            f"brain they add up to {sums.max():.3g} at most. Give the numbers of cells."
        )
