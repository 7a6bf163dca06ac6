"""Write a command's results: whole or not at all, and never over earlier ones unasked."""

import glob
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

import pandas as pd

from neurocensus.errors import InputError
from neurocensus.version import __version__

RECORD = "run.json"
_FORMULA = re.compile(r"(?![+-][0-9]+(\.[0-9]+)?\Z)\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")


def hidden_path(out: Path, purpose: str) -> Path:
    """Where to keep working files for ``out``: on its file system, without creating it.

    That is inside ``out`` if it exists, unless an interrupted run left the file beside it.
    """
    out = out.resolve()
    name = f".{out.name}.{purpose}"
    return (out if out.is_dir() and not (out.parent / name).exists() else out.parent) / name


@contextmanager
def result_directory(
    out: Path, *, overwrite: bool = False, names: Iterable[str] = ()
) -> Iterator[Path]:
    """Yield a scratch folder whose files move to ``out`` when the block succeeds.

    Enter it before the work, with the ``names`` of the files to come, so that a refusal comes
    first. ``overwrite`` replaces the files of an earlier result; other files are left alone.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give a folder with --out.")
    _refuse_existing(out, [RECORD, *names], overwrite)
    scratch = hidden_path(out, f"partial-{uuid.uuid4().hex[:8]}")
    made = [folder for folder in scratch.parents if not folder.exists()]
    scratch.mkdir(parents=True)
    try:
        yield scratch
        _publish(scratch, out, overwrite)
        pattern = glob.escape(scratch.name[:-8]) + "[0-9a-f]" * 8
        for stale in [*out.glob(pattern), *out.resolve().parent.glob(pattern)]:
            shutil.rmtree(stale, ignore_errors=True)  # left by a run that was killed
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        for folder in made:
            with suppress(OSError):  # it holds the results, or a checkpoint
                folder.rmdir()


def _refuse_existing(out: Path, names: list[str], overwrite: bool) -> None:
    for name in names:
        if not overwrite and (out / name).exists():
            raise InputError(
                f"{out} already holds {name}. Choose another --out, or pass --overwrite."
            )


def _files(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def _publish(scratch: Path, out: Path, overwrite: bool) -> None:
    names = sorted(_files(scratch), key=lambda name: name == RECORD)
    for name in names:
        with (scratch / name).open("r+b") as file:
            os.fsync(file.fileno())
    if not out.exists():
        scratch.rename(out)
        return
    _refuse_existing(out, names, overwrite)
    # The record goes first and returns last, so it never vouches for a mixture of two runs.
    for name in [RECORD, *_recorded_files(out)]:
        (out / name).unlink(missing_ok=True)
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).replace(out / name)


def _recorded_files(out: Path) -> list[str]:
    """The files that an earlier run wrote to ``out``."""
    try:
        listed = json.loads((out / RECORD).read_bytes())["files"]
    except (OSError, ValueError, KeyError, TypeError):
        return []
    return [name for name in _files(out) if name in listed]


@contextmanager
def hdf5_file(path: Path) -> Iterator[Any]:
    """Yield an HDF5 file that replaces ``path`` in one step when the block succeeds."""
    import h5py

    image = io.BytesIO()  # HDF5 does not recover from a failed write, so it never sees the disk
    with h5py.File(image, "w") as file:
        yield file
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as target:
            target.write(image.getbuffer())
            target.flush()
            os.fsync(target.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_record(folder: Path, record: Mapping[str, Any]) -> None:
    """Write run.json, with the version and the files written so far. Call it last."""
    whole = {"version": __version__, **record, "files": _files(folder)}
    (folder / RECORD).write_text(json.dumps(whole, indent=2, default=str) + "\n", encoding="utf-8")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table without its index. Text that a spreadsheet would run gains an apostrophe."""
    safe = table.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else c.map(_as_text))
    safe.rename(columns=_as_text).to_csv(path, index=False, lineterminator="\n")


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
