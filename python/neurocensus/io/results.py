"""Write results: whole or not at all, and never over an input or anybody else's file.

A command does its work inside `result_directory`, writes any files to the folder that it yields,
and reads through `limits.reading`. A single HDF5 file is written with `hdf5_file`.
"""

import hashlib
import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import pandas as pd

from neurocensus.errors import InputError
from neurocensus.io import limits
from neurocensus.version import __version__

RECORD = "run.json"
_PROGRAM = "neurocensus"
_FORMULA = re.compile(r"(?![+-][0-9]+(\.[0-9]+)?\Z)\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")


def hidden_path(out: Path, purpose: str) -> Path:
    """Where to keep working files for ``out``: on its file system, without creating it.

    That is inside ``out`` if it exists, unless an earlier run left the file beside it.
    """
    out = out.expanduser().resolve()
    name = f".{out.name}.{purpose}"
    return (out if out.is_dir() and not (out.parent / name).exists() else out.parent) / name


@contextmanager
def result_directory(
    out: Path, command: str, *, overwrite: bool = False, names: Iterable[str] = ()
) -> Iterator[Path]:
    """Yield an empty folder whose files move to ``out`` when the block succeeds.

    Enter it before the work, with any ``names`` of files to come, so that a refusal comes first.
    ``overwrite`` replaces what the same ``command`` wrote there, if it is unchanged and the block
    has not read it. Whatever else is put beside the yielded folder is deleted at the end.
    """
    out = out.expanduser().resolve()
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder with --out.")
    with _workspace(out) as work:
        earlier = _replaceable(out, command, overwrite, names)

        def spare(path: Path) -> None:
            if any(path.samefile(out / name) for name in earlier if (out / name).exists()):
                raise InputError(f"The results would replace {path}, an input. Change --out.")

        new = work / "new"
        new.mkdir()
        with limits.watching(spare):
            yield new
        written = _seal(new, command)
        if out.exists():
            _swap(work, out, _replaceable(out, command, overwrite, written), written)
        else:
            new.rename(out)


@contextmanager
def _workspace(out: Path) -> Iterator[Path]:
    """A hidden folder that one run at a time holds, cleared of what a killed run left."""
    work = hidden_path(out, "work")
    made = [folder for folder in (work, *work.parents) if not folder.exists()]
    work.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(work / "lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another run is writing to {out}. Wait, or change --out.") from None
    try:
        _clear(work, out)
        try:
            yield work
        finally:
            _clear(work, out)
    finally:
        lock.release()
        with suppress(OSError):
            (work / "lock").unlink()
        for folder in [work, *made]:
            with suppress(OSError):  # it holds the results, or a checkpoint
                folder.rmdir()


def _replaceable(out: Path, command: str, overwrite: bool, names: Iterable[str]) -> list[str]:
    """The earlier result's files, record first. Refuses if anything else is in the way."""
    checksums = _recorded(out, command)
    own = [name for name, checksum in checksums.items() if _is_intact(out / name, checksum)]
    for name in (RECORD, *names):
        if os.path.lexists(out / name) and name not in own:
            cause = "has been changed since" if name in checksums else "is not a file that"
            raise InputError(
                f"{out / name} {cause} `neurocensus {command}` wrote{' it' * (name in checksums)}, "
                "so it is never replaced. Move it, or change --out."
            )
    if own and not overwrite:
        raise InputError(f"{out} already holds a result. Change --out, or pass --overwrite.")
    return own


def _recorded(folder: Path, command: str | None = None) -> dict[str, str | None]:
    """The files that ``command`` (or any) says it wrote there, with their checksums if known."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
        if record.get("program") == _PROGRAM:
            writer, checksums = record["command"], dict(record["sha256"])
        elif record["version"] == "0.1.0":
            writer = record["command"] if "notes" not in record else "tracing analyze"
            writer, checksums = writer.split(f"{_PROGRAM} ")[-1], dict.fromkeys(record["files"])
        else:
            return {}
        inside = all((folder / name).resolve().is_relative_to(folder) for name in checksums)
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}
    return {RECORD: None} | checksums if inside and command in (None, writer) else {}


def _is_intact(path: Path, checksum: str | None) -> bool:
    return path.is_file() and not path.is_symlink() and checksum in (None, _checksum(path))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def _seal(new: Path, command: str) -> list[str]:
    """Complete the record and flush everything to disk. Returns the files, record last."""
    facts = json.loads((new / RECORD).read_bytes()) if (new / RECORD).exists() else {}
    names = [name for name in _files(new) if name != RECORD]
    head = {"program": _PROGRAM, "version": __version__, "command": command}
    checksums = {name: _checksum(new / name) for name in names}
    write_record(new, head | facts | head | {"files": names, "sha256": checksums})
    for name in (*names, RECORD):
        _flush(new / name)
    return [*names, RECORD]


def _swap(work: Path, out: Path, earlier: list[str], written: list[str]) -> None:
    """The record leaves first and returns last, so it never vouches for a mixture of two runs."""
    (work / "old").mkdir()
    for name in earlier:
        _move(out / name, work / "old" / name)
    for name in written:
        _move(work / "new" / name, out / name)


def _clear(work: Path, out: Path) -> None:
    """Undo a swap that failed or was killed midway, and only then delete the working files."""
    new, old = work / "new", work / "old"
    if old.exists() and (new / RECORD).exists():
        for name, checksum in _recorded(new).items():
            if not (new / name).exists() and _is_intact(out / name, checksum):
                _move(out / name, new / name)
        for name in sorted(_files(old), key=lambda name: name == RECORD):
            if not os.path.lexists(out / name):
                _move(old / name, out / name)
    for folder in (old, *work.iterdir()):
        if folder.is_dir():
            shutil.rmtree(folder, ignore_errors=True)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name for the file that replaces ``path`` in one step when the block succeeds."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        _flush(partial)
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def hdf5_target(path: str | os.PathLike[str], format: str) -> Path:
    """The absolute path for a file of this ``format``, unless something else is there."""
    import h5py

    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise InputError(f"The folder of {path} does not exist.")
    if not target.exists() or (target.is_file() and not target.stat().st_size):
        return target
    with suppress(OSError), h5py.File(target, "r") as file:
        if str(file.attrs.get("format")) == format:
            return target
    kind = format.removeprefix(f"{_PROGRAM} ")
    raise InputError(f"{path} is not a {kind}, or is damaged, and is kept. Name another file.")


@contextmanager
def hdf5_file(path: str | os.PathLike[str], format: str, version: int) -> Iterator[Any]:
    """Yield an HDF5 file that is written in one step, over nothing but one of its ``format``."""
    import h5py

    target = hdf5_target(path, format)
    image = io.BytesIO()  # HDF5 does not recover from a failed write, so it never sees the disk
    # From version 1.10 of the layout, attributes and indexes have checksums.
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        file.attrs.update({"format": format, "format_version": version})
        yield file
    with replacing(target) as partial:
        partial.write_bytes(image.getbuffer())


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    """Write the facts for run.json. `result_directory` adds the version, command and files."""
    (folder / RECORD).write_text(json.dumps(record, indent=2, default=str) + "\n", encoding="utf-8")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table without its index. Text that a spreadsheet would run gains an apostrophe."""
    safe = table.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else c.map(_as_text))
    safe.rename(columns=_as_text).to_csv(path, index=False, lineterminator="\n")


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
