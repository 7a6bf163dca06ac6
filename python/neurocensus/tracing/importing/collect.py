"""Gather each brain's cells from its files, making sure that none is taken twice."""

import re
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from neurocensus.errors import InputError, listing
from neurocensus.tracing.importing import programs, qupath
from neurocensus.tracing.importing.atlas import Atlas
from neurocensus.tracing.importing.manifest import Source
from neurocensus.tracing.importing.output import Place

_SECTION = re.compile(r"_s\d+")
_TOO_FEW_TO_TELL = 5


@dataclass
class BrainCells:
    cells: Counter[Place] = field(default_factory=Counter)
    programs: set[str] = field(default_factory=set)
    has_sides: bool = True


def collect(
    sources: list[Source],
    atlas: Atlas,
    marker: str | None,
    decimal: str | None,
    encoding: str | None,
) -> dict[str, BrainCells]:
    """The cells of each brain, by region and hemisphere."""
    users = defaultdict(list)
    for source in sources:
        users[source.path.resolve()].append(source)
    brains = {source.brain: BrainCells() for source in sources}
    pieces: dict[str, dict[str, Counter[Place]]] = defaultdict(dict)
    for sharing in users.values():
        path = sharing[0].path
        program, output = programs.open_output(path, decimal, encoding)
        if program == programs.QUPATH:
            sections = qupath.count_sections(output, atlas, marker)
        else:
            sections = {"": programs.count_cells(program, output, atlas)}
        for image, source in _owners(list(sections), sharing, path).items():
            cells, brain = _on_side(sections[image], source), brains[source.brain]
            piece = f"image {image}" if image else str(path)
            if piece in pieces[source.brain]:
                raise InputError(f"Brain {source.brain!r} has {piece} in two files.")
            pieces[source.brain][piece] = +cells
            brain.cells.update(+cells)
            brain.programs.add(program.title)
            brain.has_sides &= not cells or any(place.side for place in cells)
    for name, brain in brains.items():
        _refuse_repeats(name, brain, pieces[name], [s for s in sources if s.brain == name])
    return brains


def _owners(images: list[str], sharing: list[Source], path: Path) -> dict[str, Source]:
    owners: dict[str, Source] = {}
    for source in sharing:
        own = [image for image in images if _is_of(image, source.images)]
        if not own:
            raise InputError(
                f"Brain {source.brain!r}: no image in {path} matches {source.images!r}. It has "
                f"{listing(images, 4)}."
            )
        for image in own:
            if image in owners:
                remedy = " Give each brain's images in a column 'images'." if image else ""
                raise InputError(
                    f"{path} is listed twice (brains {owners[image].brain!r} and "
                    f"{source.brain!r}), so its cells would be counted twice.{remedy}"
                )
            owners[image] = source
    if unused := [image for image in images if image not in owners]:
        warnings.warn(
            f"{path}: images of no brain are left out ({listing(unused, 4)}).", stacklevel=2
        )
    return owners


def _is_of(image: str, pattern: str) -> bool:
    """A pattern with *, or the start of the name: m1 takes m1_03.tif, but not m10_03.tif."""
    if not pattern or not image or "*" in pattern:
        return not pattern or not image or fnmatchcase(image, pattern)
    return (
        image.startswith(pattern) and not image[len(pattern) - 1 :][:2].isdigit()
    ) or image == pattern


def _on_side(cells: Counter[Place], source: Source) -> Counter[Place]:
    if source.side is None:
        return cells
    if any(place.side for place in cells):
        raise InputError(f"{source.path} gives its own hemispheres. Leave its file_side blank.")
    return Counter({place._replace(side=source.side): count for place, count in cells.items()})


def _refuse_repeats(
    name: str, brain: BrainCells, pieces: dict[str, Counter[Place]], sources: list[Source]
) -> None:
    """A whole brain's report beside its sections' reports, or two reports of the same cells."""
    is_section = {bool(_SECTION.search(source.path.stem)) for source in sources}
    if len(is_section) > 1 and brain.programs <= {"Nutil", "PyNutil"}:
        raise InputError(
            f"Brain {name!r} has reports of single sections and of the whole series, so cells "
            "would be counted twice. List one kind."
        )
    for piece, cells in pieces.items():
        is_half = 2 * cells.total() == brain.cells.total() > 2 * _TOO_FEW_TO_TELL
        if is_half and cells + cells == brain.cells:
            raise InputError(
                f"Brain {name!r}: {piece} holds the same cells as the brain's other files, so they "
                "would be counted twice."
            )
