"""Hemispheres, levels and nesting: what the atlas says about a set of named counts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neurocensus.errors import InputError, listing
from neurocensus.tracing.atlas import Atlas, Region

LEVELS = ("divisions", "summary", "finest")
_DIVISIONS = "Isocortex OLF HPF CTXsp STR PAL TH HY MB P MY CB"
#: The regions that lie above the Allen atlas's summary structures.
_GROUPINGS = """
    root grey CH CTX CTXpl Isocortex MO SS SSp AUD VIS ACA ORB AI RSP PTLp OLF COA HPF HIP CA RHP
    ENT CTXsp EP CNU STR STRd STRv LSX LS sAMY PAL PALd PALv PALm MSC PALc BS IB TH DORsm VENT VP
    SPF GENd DORpm LAT ATN MED MTN ILM GENv EPI HY PVZ PVR MEZ MBO TM LZ MB MBsen MBmot PRT MBsta
    RAmb HB P P-sen P-mot P-sat MY MY-sen CN DCN MY-mot PGRN PHY VNC MY-sat CB CBX VERM HEM CBN
"""
_SIDE_WORD = r"left|right|ipsi(?:lateral)?|contra(?:lateral)?"
_SIDED = (
    re.compile(rf"(?P<name>.+?)[-_ .:(]+(?P<side>{_SIDE_WORD}|[lr]h?)\)?", re.IGNORECASE),
    re.compile(rf"(?P<side>{_SIDE_WORD})[-_ .:]+(?P<name>.+)", re.IGNORECASE),
)
_SIDES = {"l": "left", "r": "right", "i": "ipsi", "c": "contra"}
_LAYER = re.compile(r"\blayer (1|2/3|4|5|6a|6b)$", re.IGNORECASE)
#: One hemisphere clearly has more cells than the other: this many times, and this many at least.
_LOPSIDED, _ENOUGH_CELLS = 2, 50


class Site(NamedTuple):
    """A region on one side, or on both."""

    region: Region
    side: str | None


def split_side(label: str) -> tuple[str, str | None]:
    """``MOs-L``, ``left MOs`` and ``MOs_ipsi`` as a name and a side."""
    for pattern in _SIDED:
        if found := pattern.fullmatch(label):
            return found["name"], _SIDES[found["side"][0].lower()]
    return label, None


def side_named(word: str) -> str | None:
    """``left`` or ``right``, from the ways in which they are typed."""
    found = re.fullmatch(r"(l(?:eft|h)?|r(?:ight|h)?)([ _](hemisphere|side))?", word.lower())
    return found and _SIDES[found[1][0]]


def locate(label: str, atlas: Atlas) -> Site | None:
    """The region and side that a label names."""
    name, side = split_side(label)
    whole = atlas.match(label)
    # The side comes first, since VISp-L without its punctuation is VISpl.
    if side and not (whole and whole.acronym == label) and (region := atlas.match(name)):
        return Site(region, side)
    return Site(whole, None) if whole else None


def layer_of(region: Region, atlas: Atlas) -> str | None:
    """The layer, if the region is one of the isocortex's."""
    found = _LAYER.search(region.name)
    cortical = any(above.acronym == "Isocortex" for above in atlas.lineage(region))
    return found[1].lower() if found and cortical else None


def regions_at(level: str | int, atlas: Atlas) -> list[Region]:
    """The regions of a level, in the atlas's order: a name, or a depth below the root."""
    if not str(level).isdecimal() and level not in LEVELS:
        raise InputError(f"--level is {level!r}; choose from {listing(LEVELS)}, or give a depth.")
    divisions = [atlas.match(acronym) for acronym in _DIVISIONS.split()]
    if level == "divisions" and all(divisions):
        return list(filter(None, divisions))
    if level in ("divisions", "summary") and not all(divisions):
        level = 1 if level == "divisions" else "finest"  # Another atlas has no such lists.
    groupings = set(_GROUPINGS.split())

    def opened(region: Region) -> bool:
        if level == "summary":
            return region.acronym in groupings
        return level == "finest" or len(atlas.lineage(region)) <= int(level)

    def division(region: Region) -> int:
        return min(
            divisions.index(r) if r in divisions else len(divisions) for r in atlas.lineage(region)
        )

    return [
        region
        for region in sorted(atlas.regions, key=division)
        if all(map(opened, atlas.lineage(region)[1:]))
        and not (opened(region) and region in atlas.divided)
    ]


def containers(sites: Sequence[Site], atlas: Atlas) -> np.ndarray:
    """For each site, the index of the smallest other one that contains it, or -1."""
    index = {site: number for number, site in enumerate(sites)}

    def container(site: Site) -> int:
        above = (Site(r, side) for r in atlas.lineage(site.region) for side in (site.side, None))
        return next((index[other] for other in above if other != site and other in index), -1)

    return np.array([container(site) for site in sites], dtype=int)


def own_cells(
    counts: np.ndarray, parents: np.ndarray, labels: Sequence[str], nested: bool | None = None
) -> tuple[np.ndarray, bool]:
    """Each row's cells that are in no other row, and whether parents included their parts.

    A nested table has no parent with fewer cells than its parts; in any other, most parents have.
    """
    parts = np.zeros(counts.shape)
    np.add.at(parts, parents[parents >= 0], np.nan_to_num(counts[parents >= 0]))
    # The slack is for rounding, and for cells that a program puts on both sides of a border.
    short = ((counts < 0.98 * parts - 1) | ((counts == 0) & (parts > 0))).any(axis=1)
    if nested is None:
        nested = bool(parts.any() and 2 * short.sum() <= parts.any(axis=1).sum())
    if nested and short.any():
        raise InputError(
            f"Some regions include their parts, but {listing(np.array(labels)[short])} has fewer "
            "cells than its parts. Correct those counts or leave them out; or, if no region "
            "includes its parts, pass --no-nested."
        )
    return (np.maximum(counts - parts, 0) if nested else counts), nested


def outnumbers(cells: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Where one hemisphere clearly has more cells than the other."""
    return (cells > _LOPSIDED * others) & (cells >= _ENOUGH_CELLS)


def doubted_sides(brains: np.ndarray, ipsi: np.ndarray, contra: np.ndarray) -> str | None:
    """What to tell the user if most of a brain's cells lie opposite its injection."""
    rows = np.flatnonzero(outnumbers(contra, ipsi))
    found = (f"{brains[r]!r} ({contra[r]:,.0f} against {ipsi[r]:,.0f})" for r in rows)
    if not len(rows):
        return None
    return (
        f"Most cells lie opposite the injected side in brain {listing(found)}. Correct the side, "
        "which is as the counting program labels the hemispheres, or confirm it with --trust-sides."
    )
