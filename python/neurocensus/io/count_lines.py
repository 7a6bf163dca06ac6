"""The lines of a table of counts, streamed from text or taken from a workbook's sheet."""

import csv
import io
from collections.abc import Generator
from pathlib import Path

from neurocensus.errors import InputError
from neurocensus.io import limits, numbers, text
from neurocensus.io.count_rows import Line
from neurocensus.io.sheets import Sheet, listing, numeric, read_sheets
from neurocensus.io.workbooks import is_workbook

_SAMPLE_BYTES = 1 << 22
_MOST_BLANK_LINES = 2_000_000


def lines_of(
    path: Path, sheet: str | int | None, encoding: str | None
) -> Generator[Line, None, None]:
    """Each line that holds something, with its number."""
    if is_workbook(path):
        yield from _sheet_lines(_only_table(read_sheets(path, sheet=sheet), path))
    else:
        yield from _text_lines(path, encoding)


def _only_table(sheets: list[Sheet], path: Path) -> Sheet:
    tables = [s for s in sheets if (numeric(s.values[:100]).sum(axis=1) > 1).sum() > 1] or sheets[
        :1
    ]
    if len(tables) > 1:
        found = listing(repr(table.name) for table in tables)
        raise InputError(f"{path} has a table on several sheets: {found}. Choose one with --sheet.")
    return tables[0]


def _sheet_lines(sheet: Sheet) -> Generator[Line, None, None]:
    for place, values in zip(sheet.rows, sheet.values, strict=True):
        line = io.StringIO()
        # An exponent keeps a stored 1.234 from looking like 1234 with a separator.
        fields = (
            f"{v:.17e}" if isinstance(v, float) and v % 1 else numbers.as_label(v) for v in values
        )
        csv.writer(line, delimiter="\t", lineterminator="\n").writerow(fields)
        yield int(place.removeprefix("row ")), line.getvalue()


def _text_lines(path: Path, encoding: str | None) -> Generator[Line, None, None]:
    with text.open_bytes(path) as file:
        sample = file.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:
        sample = sample.rstrip(bytes(range(128, 256)))  # not in the middle of a character
    encoding = encoding or text.encoding_of(sample)
    number = size = blank = 0
    with io.TextIOWrapper(text.open_bytes(path), encoding) as lines:
        try:
            while line := lines.readline(limits.MAX_LINE_BYTES + 1):
                number += 1
                size += len(line)
                if "\0" in line:
                    raise InputError(f"{path} is not a table of counts, or any other known format.")
                if len(line) > limits.MAX_LINE_BYTES or size > limits.MAX_UNPACKED_BYTES:
                    limits.at_most(len(line), limits.MAX_LINE_BYTES, "bytes in one line", path)
                    limits.at_most(size, limits.MAX_UNPACKED_BYTES, "bytes unpacked", path)
                if line.strip(' \t\n,;"\ufeff\x1a'):
                    yield number, line.lstrip("\ufeff")
                else:
                    limits.at_most(blank := blank + 1, _MOST_BLANK_LINES, "empty lines", path)
        except UnicodeDecodeError as error:
            raise InputError(
                f"{path} is not {encoding} text after row {number}. Name its encoding with "
                "--encoding, such as cp1252."
            ) from error
