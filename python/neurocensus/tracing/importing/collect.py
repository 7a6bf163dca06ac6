"""Gather each brain's cells from its files, making sure that none is taken twice."""

import re
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path

from neurocensus.errors import InputError, listing
from neurocensus.tracing.atlas import Atlas
from neurocensus.tracing.importing import programs, qupath, tables
from neurocensus.tracing.importing.manifest import Source
from neurocensus.tracing.importing.output import Output, Place
from neurocensus.tracing.reading.names import called

_SECTION = re.compile(r"_s\d+")
_TOO_FEW_TO_TELL = 5


@dataclass
class BrainCells:
    cells: Counter[Place] = field(default_factory=Counter)
    programs: set[str] = field(default_factory=set)
    has_sides: bool = True


@dataclass
class Reader:
    """Opens each file once, and counts its cells."""

    atlas: Atlas
    nested: bool | None
    decimal: str | None
    encoding: str | None
    _opened: dict[Path, tuple[programs.Program, Output]] = field(default_factory=dict)
    _counted: dict[tuple[Path, str], dict[str, Counter[Place]]] = field(default_factory=dict)

    def open(self, path: Path) -> tuple[programs.Program, Output]:
        if path not in self._opened:
            self._opened[path] = programs.open_output(path, self.decimal, self.encoding)
        return self._opened[path]

    def pieces(self, path: Path, column: str = "") -> dict[str, Counter[Place]]:
        """The cells of each image or brain in a file, or of the whole file under a blank name."""
        if (path, column) not in self._counted:
            program, output = self.open(path)
            if program == programs.QUPATH:
                found = qupath.count_sections(output, self.atlas, column)
            elif program == programs.TABLE:
                found = tables.count_brains(output, self.atlas, self.nested)
            else:
                found = {"": programs.count_cells(program, output, self.atlas)}
            self._counted[path, column] = found
        return self._counted[path, column]

    def qupath_column(self, sources: list[Source], marker: str | None, option: str) -> str:
        outputs = defaultdict(list)
        for source in sources:
            program, output = self.open(source.path)
            if program == programs.QUPATH:
                outputs[source.brain].append(output)
        if not outputs:
            return ""
        column = qupath.counted_column(list(chain(*outputs.values())), marker, option)
        for brain, own in outputs.items():
            qupath.require_column(brain, own, column)
        return column


def collect(
    sources: list[Source], reader: Reader, marker: str | None, option: str
) -> dict[str, BrainCells]:
    """The cells of each brain, by region and hemisphere. ``option`` is what gives ``marker``."""
    users = defaultdict(list)
    for source in sources:
        users[source.path.resolve()].append(source)
    brains = {source.brain: BrainCells() for source in sources}
    pieces: dict[str, dict[str, Counter[Place]]] = defaultdict(dict)
    column = reader.qupath_column(sources, marker, option)
    for sharing in users.values():
        path = sharing[0].path
        program, sections = reader.open(path)[0], reader.pieces(path, column)
        of_brains = program == programs.TABLE
        owners = (_table_owners if of_brains else _owners)(list(sections), sharing, path)
        for image, source in owners.items():
            cells, brain = _on_side(sections[image], source), brains[source.brain]
            piece = f"image {image}" if image and not of_brains else f"{path} {image}".strip()
            if piece in pieces[source.brain]:
                raise InputError(f"Brain {source.brain!r} has {piece} in two files.")
            pieces[source.brain][piece] = +cells
            brain.cells.update(+cells)
            brain.programs.add(program.title)
            brain.has_sides &= not cells or any(place.side for place in cells)
    for name, brain in brains.items():
        _refuse_repeats(name, brain, pieces[name], [s for s in sources if s.brain == name])
    return brains


def _table_owners(columns: list[str], sharing: list[Source], path: Path) -> dict[str, Source]:
    """In a table of several brains, each takes the counts that bear its name."""
    if len(columns) == 1 and len(sharing) == 1:
        return {columns[0]: sharing[0]}
    owners: dict[str, Source] = {}
    for source in sharing:
        found = called(columns, source.images or source.brain)
        if len(found) != 1 or columns[found[0]] in owners:
            raise InputError(
                f"{path} has no counts of their own for brain {source.brain!r}. It has "
                f"{listing(filter(None, columns)) or 'one column of counts'}. Name each brain as "
                "the table does, or give that name in a column 'column'."
            )
        owners[columns[found[0]]] = source
    return owners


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
