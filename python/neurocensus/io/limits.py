"""The largest files that are read, and one message for a file that cannot be."""

import csv
import errno
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from neurocensus.errors import InputError

MAX_CELLS = 500_000_000
MAX_GENES = 10_000_000
MAX_ENTRIES_ON_DISK = 500_000_000_000
MAX_ENTRIES_IN_MEMORY = 20_000_000_000
MAX_UNPACKED_BYTES = 200_000_000_000
MAX_NESTING = 3
MAX_LINE_BYTES = 100_000_000
MAX_TABLE_BYTES = 200_000_000
MAX_TABLE_VALUES = 20_000_000

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_WATCHERS: ContextVar[tuple[Callable[[Path], None], ...]] = ContextVar("watchers", default=())
_BAD_BYTES = (OSError, EOFError, UnicodeError, csv.Error)
_DECODERS = re.compile(
    r"(h5py|zarr|anndata|scipy\.io|openpyxl|xlrd|rdata|json|gzip|bz2|lzma|zipfile|tarfile)\b"
)


def at_most(found: int, limit: int, what: str, where: object) -> None:
    """Refuse a file that holds, or claims to hold, more than ``limit`` of something."""
    if found > limit:
        raise InputError(
            f"{where} is too large or damaged: it has {found:,} {what} or more, "
            f"and the limit is {limit:,}."
        )


def check_matrix(
    num_cells: int, num_genes: int, num_entries: int, where: object, *, on_disk: bool = False
) -> None:
    """Refuse a matrix from its declared size, before anything is allocated for it."""
    limit = MAX_ENTRIES_ON_DISK if on_disk else MAX_ENTRIES_IN_MEMORY
    at_most(num_entries, limit, "matrix entries", where)
    at_most(num_cells, MAX_CELLS, "cells", where)
    at_most(num_genes, MAX_GENES, "genes", where)


@contextmanager
def watching(watcher: Callable[[Path], None]) -> Iterator[None]:
    """Show ``watcher`` each file that the block is about to read, so that it may refuse."""
    token = _WATCHERS.set((*_WATCHERS.get(), watcher))
    try:
        yield
    finally:
        _WATCHERS.reset(token)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises on a bad file into a message that names the file."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    for watcher in _WATCHERS.get():
        watcher(path)
    if path.is_file() and path.stat().st_size == 0:
        raise InputError(f"{path} is empty.")
    with decoding(path):
        yield


@contextmanager
def decoding(path: object) -> Iterator[None]:
    """As `reading`, for a file or store that is open already.

    Decoders raise all kinds of exception at a damaged file, as does a mistake of ours. So what
    counts is where it was raised.
    """
    try:
        yield
    except (InputError, ImportError, PermissionError, Warning):
        raise
    except MemoryError as error:
        raise InputError(f"{path} is damaged, or too large for the memory available.") from error
    except Exception as error:
        frames = traceback.walk_tb(error.__traceback__)
        modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
        decoded = isinstance(error, _BAD_BYTES) or any(map(_DECODERS.match, modules))
        if not decoded or getattr(error, "errno", None) in _NO_ROOM:
            raise
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        if isinstance(error, UnicodeError):
            cause = f"it is not all {getattr(error, 'encoding', 'Unicode')} text. Pass --encoding"
        elif isinstance(error, OSError) and re.search("plugin|required filter", detail):
            cause = "it is compressed with an HDF5 plug-in. Run: pip install hdf5plugin"
        else:
            cause = "it is cut short, damaged or in another format"
        raise InputError(f"{path} cannot be read: {cause} ({detail}).") from error
