"""Find the counts in a folder or an archive."""

import os
import re
import shutil
import tarfile
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from neurocensus.errors import InputError, listing
from neurocensus.io import limits
from neurocensus.io.counts import stores
from neurocensus.io.tables import text

_KINDS = (
    (".mtx",),
    (".h5",),
    (".h5ad", ".h5mu", ".loom", ".zarr"),
    (".rds",),
    (".tar", ".tgz", ".zip"),
    (".csv", ".tsv", ".txt", ".xlsx"),
)
_DEPTH = 6
_MAX_MEMBERS = 100_000
_SAMPLE = re.compile(r"GSM\d+")
_NOT_COUNTS = re.compile(
    r"molecule_info|_posterior\.h5|(^|/)(SJ|Velocyto|analysis|spatial)/|UniqueAndMult"
)
# Cell Ranger multi keeps a pool's droplets beside its samples; Parse, each sample beside them all.
_WHOLE_RUN = re.compile(r"(^|/)(per_sample_outs|all-sample|all-well)/")
_END_OF_SAMPLE = re.compile(r"[._]?((?<![A-Za-z])(raw|(un)?filtered|Gene|cells_x)|\.h5$)")
_CALLED = re.compile(r"(?<!un)filtered")
_PREFERRED = (
    _CALLED,
    re.compile(r"(^|/)Gene/"),  # STARsolo's default
    re.compile(r"cells_x_genes\.(total\.)?mtx"),
    re.compile(r"cells_x_genes\.mature\.mtx"),  # which is read with the other two parts
)


def find_counts(folder: Path, shown: Path, genome: str | None) -> list[Path]:
    """The matrix in a folder, or one for each sample: by GEO's numbers, or if all are filtered."""
    files = {path.relative_to(folder).as_posix(): path for path in _walk(folder, _DEPTH)}
    for suffixes in _KINDS:
        names = [n for n, p in files.items() if text.plain_name(p).lower().endswith(suffixes)]
        if names := [name for name in names if not _NOT_COUNTS.search(name)]:
            break
    else:
        raise InputError(f"{shown} holds no count matrix (.mtx, .h5, .h5ad, .loom or a table).")
    runs = {name[: found.start()] for name in names if (found := _WHOLE_RUN.search(name))}
    samples: dict[str, list[str]] = {}
    for name in [n for n in names if genome in n.split("/")] or names:
        if _WHOLE_RUN.search(name) or not name.startswith(tuple(runs)):
            geo = _SAMPLE.search(name)
            samples.setdefault(geo[0] if geo else _END_OF_SAMPLE.split(name)[0], []).append(name)
    best = []
    for sample, own in samples.items():
        for pattern in _PREFERRED:
            own = list(filter(pattern.search, own)) or own
        is_sample = len(samples) == 1 or _SAMPLE.fullmatch(sample) or _CALLED.search(own[0])
        if len(own) > 1 or not is_sample:
            raise InputError(
                f"{shown} holds several matrices: {listing(names)}. Give the path of the one you "
                "want, or of several to join them."
            )
        best += own
    if others := [n for n in names if n not in best and not re.search("nascent|ambiguous", n)]:
        warnings.warn(f"{shown}: reading {listing(best)}, not {listing(others)}.", stacklevel=2)
    return [files[name] for name in best]


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX", "~$", "SC_")):
            continue
        if not path.is_dir() or stores.is_zarr(path):
            yield path
        elif depth:
            yield from _walk(path, depth - 1)


def is_archive(path: Path) -> bool:
    """Whether this is a tar or zip file, and not a workbook."""
    if text.is_zip(path):
        with zipfile.ZipFile(path) as archive:
            return not {"[Content_Types].xml", "mimetype"} & set(archive.namelist())
    with text.open_bytes(path) as file:
        return file.read(262)[257:] == b"ustar"


def unpack(path: Path, folder: Path) -> None:
    """Copy out the plain files. Links, and names that lead out of ``folder``, are left."""
    room = min(limits.MAX_UNPACKED_BYTES, shutil.disk_usage(folder).free)
    total = 0
    for number, (name, size, content) in enumerate(_members(path), 1):
        total += size
        limits.at_most(total, room, "bytes unpacked", path)
        limits.at_most(number, _MAX_MEMBERS, "files", path)
        target = Path(os.path.normpath(folder / PurePosixPath(name)))
        if target.is_relative_to(folder):
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as copy:
                shutil.copyfileobj(content, copy)


def _members(path: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    if text.is_zip(path):
        text.check_zip(path, limits.MAX_UNPACKED_BYTES)
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    with archive.open(entry) as file:
                        yield entry.filename, entry.file_size, file
        return
    with text.open_bytes(path) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, member.size, content
        stream.read(1 << 20)  # reach the checksum, which is what shows a download cut short


def decompress(path: Path, folder: Path) -> Path:
    """A plain copy of a compressed file that has to be read out of order, as HDF5 does."""
    room = min(limits.MAX_UNPACKED_BYTES, shutil.disk_usage(folder).free)
    target = folder / text.plain_name(path)
    with text.open_bytes(path) as file, target.open("wb") as copy:
        while block := file.read(1 << 22):
            limits.at_most(copy.tell() + len(block), room, "bytes unpacked", path)
            copy.write(block)
    return target
