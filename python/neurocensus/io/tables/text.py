"""From a file, perhaps compressed, to text and its separator."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from neurocensus.errors import InputError
from neurocensus.io import limits
from neurocensus.io.tables import numbers

COMPRESSED = (".gz", ".bz2", ".xz")
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_SEPARATORS = "\t;,| "


def plain_name(path: Path) -> str:
    """The file's name without a compression suffix."""
    return path.stem if path.suffix.lower() in COMPRESSED else path.name


def is_zip(path: Path) -> bool:
    """Whether the file starts as a zip archive (or a workbook) does, even if cut short."""
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file, decompressing by content: browsers unpack downloads and keep the name."""
    with path.open("rb") as file:
        start = file.read(8)
    opener = next((o for magic, o in _OPENERS.items() if start.startswith(magic)), open)
    return opener(path, "rb")


def read_bytes(path: Path, limit: int) -> bytes:
    """The decompressed content, refused as soon as it passes ``limit``."""
    limits.at_most(path.stat().st_size, limit, "bytes", path)
    content = io.BytesIO()
    with open_bytes(path) as file:
        while block := file.read(1 << 22):
            content.write(block)
            limits.at_most(content.tell(), limit, "bytes", path)
    return content.getvalue()


def check_zip(path: Path, limit: int) -> None:
    """Refuse an archive that would unpack to more than ``limit`` bytes."""
    with zipfile.ZipFile(path) as archive:
        limits.at_most(sum(m.file_size for m in archive.infolist()), limit, "bytes unpacked", path)


def _encoding(content: bytes) -> str:
    """What a byte-order mark says; or else UTF-8; or else Windows-1252."""
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"


def decode(content: bytes, encoding: str | None = None) -> str:
    """Text without its byte-order mark."""
    return content.decode(_known(encoding) or _encoding(content)).lstrip("\ufeff")


def open_text(path: Path, encoding: str | None) -> IO[str]:
    """As `decode`, for a file too large to hold, which is judged by its first lines."""
    with open_bytes(path) as file:
        start = file.read(1 << 23) + file.readline(1 << 20)
    start += bytes(-len(start) % 4)  # whole characters of any width
    return io.TextIOWrapper(open_bytes(path), _known(encoding) or _encoding(start))


def _known(encoding: str | None) -> str | None:
    try:
        return encoding and codecs.lookup(encoding).name
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Try one such as cp1251.") from None


def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """The tokeniser of every table: the fields of each line.

    With a space as separator, several count as one.
    """
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def separator_of(lines: list[str]) -> str:
    """The separator that cuts these lines into most numbers, in rows of one width.

    Counting marks, as `csv.Sniffer` does, fails on titles and on decimal commas.
    """
    starts = [line[:2000] for line in lines if line.strip()][:60]

    def merit(separator: str) -> tuple[int, int]:
        rows = [row for line in starts for row in split([line], separator) if len(row) > 1]
        same_width = max(Counter(map(len, rows)).values(), default=0)
        return sum(numbers.is_number(field.strip()) for row in rows for field in row), same_width

    marks = [s for s in _SEPARATORS[:-1] if 2 * sum(s in line for line in starts) > len(starts)]
    return max(marks or _SEPARATORS, key=merit)
