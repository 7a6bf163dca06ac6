"""An atlas's hierarchy of regions, from the user's file or from the Allen Institute's package."""

import importlib.metadata
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from neurocensus.errors import InputError, listing
from neurocensus.io import limits
from neurocensus.io.tables import numbers, read_sheets, squashed, text

_PACKAGED = "aind_data_schema_models/_generators/models/brain_atlas.csv"
_BRAINGLOBE = (
    "brainglobe-atlasapi/terminologies/allen_mouse-terminology/*/terminology.csv",
    "allen_mouse_[0-9]*um_v*/structures.json",
)
_ID_KEYS, _ACRONYM_KEYS = ("id", "structureid", "identifier"), ("acronym", "abbreviation")
_PARENT_KEYS = ("parentstructureid", "parentid", "parentidentifier", "parent", "parentacronym")


@dataclass(frozen=True)
class Region:
    id: int
    acronym: str
    name: str


class Atlas:
    """Regions by id, acronym or name, and the chain from each to the root."""

    def __init__(self, records: Iterable[dict[str, Any]], path: Path) -> None:
        self.path = path
        self.by_id: dict[int, Region] = {}
        parents = {}
        for record in records:
            region = _region(record, path)
            if region.id in self.by_id:
                raise InputError(f"{path} lists the id {region.id} twice.")
            if region.id != 0:  # which every program uses for outside the brain
                self.by_id[region.id] = region
                parents[region] = _parent(record, region)
        self._exact = _index((r.acronym, r) for r in parents)
        self._names = _index((squashed(r.name), r) for r in parents)
        self._unpunctuated = _index((_letters(r.acronym), r) for r in parents)
        self._any_case = _index((squashed(r.acronym), r) for r in parents)
        self._lineages: dict[Region, list[Region]] = {}
        self._parents = {region: self._resolve(parent) for region, parent in parents.items()}
        if not any(self._parents.values()):
            raise InputError(
                f"{path} has no hierarchy. It needs parent_structure_id or structure_id_path."
            )
        #: The regions that have parts.
        self.divided = set(filter(None, self._parents.values()))
        #: Every region, each followed by its parts.
        self.regions = sorted(parents, key=lambda r: [a.acronym for a in self.lineage(r)[::-1]])

    def _resolve(self, parent: str) -> Region | None:
        return self.by_id.get(int(parent)) if parent.isdigit() else self.match(parent)

    def match(self, label: str) -> Region | None:
        """The region with this acronym (CM is not cm) or this name, ignoring punctuation.

        Sources differ in the case of longer acronyms, such as MMl and Mml.
        """
        for found in (
            self._exact.get(label),
            self._names.get(squashed(label)),
            self._unpunctuated.get(_letters(label)),
            self._any_case.get(squashed(label)) if len(label) > 2 else None,
        ):
            if found:
                return found[0] if len(found) == 1 else None
        return None

    def require(self, label: str, option: str) -> Region:
        """The region that a user means: as `match`, or by id, or in any case if only one fits."""
        alike = self._any_case.get(squashed(label), [])
        region = self.match(label) or (alike[0] if len(alike) == 1 else self._resolve(label))
        if region is None:
            close = [r.acronym for r in alike] or get_close_matches(label, list(self._exact), 4)
            hint = f" Did you mean {listing(close)}?" if close else ""
            raise InputError(f"{option}: the atlas has no region {label!r}.{hint}")
        return region

    def lineage(self, region: Region) -> list[Region]:
        """The region, its parent, and so on up to the root."""
        if region in self._lineages:
            return self._lineages[region]
        chain = [region]
        while parent := self._parents[chain[-1]]:
            if parent in chain:
                raise InputError(f"{self.path}: {parent.acronym} is its own ancestor.")
            chain.append(parent)
        return self._lineages.setdefault(region, chain)


def read_atlas(path: Path) -> Atlas:
    """Read BrainGlobe's structures.json or terminology.csv, the Allen's nested JSON, or a table."""
    path = path.expanduser()
    if path.is_dir():
        path = next(path.glob("terminology.csv"), path / "structures.json")
    return Atlas(_records(path), path)


@cache
def allen_mouse() -> Atlas:
    """The regions of the Allen mouse atlas (CCFv3), as the Allen Institute distributes them."""
    package = importlib.metadata.distribution("aind-data-schema-models")
    path = Path(str(package.locate_file(_PACKAGED)))
    # The package respells the cranial nerves, since cm is CM in another case.
    records = [r | {"acronym": "cm"} if r["acronym"] == "cne" else r for r in _records(path)]
    return Atlas(records, path)


def installed_atlas() -> Atlas:
    """BrainGlobe's copy of the Allen mouse atlas if there is one, since it registered the cells."""
    for pattern in _BRAINGLOBE:
        if found := sorted(Path.home().glob(f".brainglobe/{pattern}")):
            return read_atlas(found[-1])
    return allen_mouse()


def _records(path: Path) -> list[dict[str, Any]]:
    if text.plain_name(path).lower().endswith(".json"):
        with limits.reading(path):
            content = json.loads(text.decode(text.read_bytes(path, limits.MAX_TABLE_BYTES)))
        return list(_nested(content, None))
    rows = iter(read_sheets(path)[0].values)
    header = next((row for row in rows if set(_ACRONYM_KEYS) & set(map(squashed, row))), None)
    if header is None:
        raise InputError(f"{path} is not an atlas: it has no column of acronyms.")
    keys = list(map(squashed, header))
    return [dict(zip(keys, row, strict=True)) for row in rows]


def _nested(node: Any, parent: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, list):
        for child in node:
            yield from _nested(child, parent)
    elif not isinstance(node, dict):
        yield {}  # Refused, as a region without an id.
    elif "msg" in node:
        yield from _nested(node["msg"], parent)
    else:
        yield {"parent": parent} | {squashed(name): value for name, value in node.items()}
        yield from _nested(node.get("children") or [], node.get("id"))


def _region(record: dict[str, Any], path: Path) -> Region:
    number, acronym = _first(record, _ID_KEYS), _first(record, _ACRONYM_KEYS)
    if not number.isdigit() or not acronym:
        raise InputError(f"{path}: every region needs an id and an acronym, but not {acronym!r}.")
    return Region(int(number), acronym, _text(record.get("name")) or acronym)


def _parent(record: dict[str, Any], region: Region) -> str:
    steps = [
        s for s in re.findall(r"\d+", _text(record.get("structureidpath"))) if int(s) != region.id
    ]
    return steps[-1] if steps else _first(record, _PARENT_KEYS)


def _first(record: dict[str, Any], keys: Iterable[str]) -> str:
    return next(filter(None, (_text(record.get(name)) for name in keys)), "")


def _text(value: Any) -> str:
    label = numbers.as_label(value) if isinstance(value, str | float | None) else str(value)
    return re.sub(r"^(\d+)[.,]0$", r"\1", label)


def _letters(acronym: str) -> str:
    return re.sub(r"[\W_]", "", acronym)


def _index(pairs: Iterable[tuple[str, Region]]) -> dict[str, list[Region]]:
    found = defaultdict(list)
    for label, region in pairs:
        if label:
            found[label].append(region)
    return dict(found)
