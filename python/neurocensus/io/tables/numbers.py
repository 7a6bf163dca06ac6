"""Numbers as people and spreadsheets write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, 1'234.5."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache

from neurocensus.errors import InputError

Value = str | float | None
"""What a table holds in one place: text, a workbook's own number, or nothing."""

NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: ord("-")}
"""Full-width characters, as East Asian keyboards type them, and the minus sign, to ASCII."""

_MISSING = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "nd", "n.d.", "."}
_MISSING |= {"-", "--", "\N{EN DASH}", "\N{EM DASH}"}
_SPACES = " '\N{NO-BREAK SPACE}\N{THIN SPACE}\N{NARROW NO-BREAK SPACE}\u2019"


def _pattern(point: str, thousands: str) -> re.Pattern[str]:
    mark = f"[{thousands}{_SPACES}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"
    digits = rf"(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+"
    return re.compile(rf"[-+]?(?:{digits})(?:[eE][-+]?\d+)?", re.ASCII)


_remembered = lru_cache(maxsize=1 << 16)  # tables repeat their values
_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


@_remembered
def _readings(text: str) -> dict[str, float]:
    """The value of ``text`` under each decimal mark that makes it a number."""
    text = text.translate(NARROW).removeprefix("'")
    found = {
        point: float(re.sub(rf"[^-+\deE{point}]", "", text).replace(",", "."))
        for point, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }
    return {point: value for point, value in found.items() if math.isfinite(value)}


@_remembered
def is_missing(value: Value) -> bool:
    """Whether this is a blank, or one of the usual ways to write one."""
    return value is None or (isinstance(value, str) and value.lower() in _MISSING)


@_remembered
def is_number(value: Value) -> bool:
    """Whether this is a number under either decimal mark."""
    return bool(_readings(value)) if isinstance(value, str) else value is not None


@_remembered
def is_text(value: Value) -> bool:
    """Whether this is neither a number nor a blank."""
    return not is_number(value) and not is_missing(value)


def as_label(value: Value) -> str:
    """A name that a workbook may have stored as a number."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    return value or ""


def _marks_shown(values: Iterable[Value]) -> set[str]:
    readings = (_readings(value) for value in values if isinstance(value, str))
    return {next(iter(reading)) for reading in readings if len(reading) == 1}


def shown_mark(values: Iterable[Value]) -> str | None:
    """The decimal mark, if some of these numbers can be read with it alone, as 0,5 can."""
    shown = _marks_shown(values)
    return shown.pop() if len(shown) == 1 else None


def decimal_mark(columns: Iterable[Iterable[Value]], separator: str | None, where: object) -> str:
    """The decimal mark that a table's numbers use, which decides what ``1,234`` means."""
    distinct = [list(dict.fromkeys(column)) for column in columns]
    values = list(dict.fromkeys(value for column in distinct for value in column))
    if not (doubtful := list(filter(_is_doubtful, values))):
        return "."
    shown = _marks_shown(values)
    if len(shown) == 1:
        return shown.pop()
    if not shown:
        if separator == ",":
            return "."
        # Three digits after every mark, in a column that also has 57 and not 57,000, are groups.
        marks = {str(text)[-4] for text in doubtful}
        is_regular = len(doubtful) > 2 or any(str(text).endswith("0") for text in doubtful)
        mixed = (c for c in distinct if any(map(_is_doubtful, c)) and any(map(_whole_digits, c)))
        wholes = [max(map(_whole_digits, column)) for column in mixed]
        if len(marks) == 1 and is_regular and 0 < max(wholes, default=0) < 4:
            return "." if marks == {","} else ","
    low, high = sorted(_readings(doubtful[0]).values(), key=abs)
    raise InputError(
        f"{where}: {doubtful[0]} is ambiguous. It is {high:g} with a thousands separator and "
        f"{low:g} with a decimal mark. Name the decimal mark with --decimal . or --decimal ,"
    )


def _is_doubtful(value: Value) -> bool:
    return isinstance(value, str) and len(set(_readings(value).values())) == 2


def _whole_digits(value: Value) -> int:
    """The digits of a plain whole number; 0 for zero and for anything else."""
    text = as_label(value)
    return len(text.lstrip("0")) if text.isdecimal() else 0


def check_decimal(decimal: str | None) -> None:
    """Refuse anything but a point or a comma as the option."""
    if decimal not in (None, *_PATTERNS):
        raise InputError(f"--decimal must be '.' or ',', not {decimal!r}.")


def to_float(value: Value, decimal: str) -> float:
    """The number, or NaN for a blank or text."""
    if not isinstance(value, str):
        return math.nan if value is None else value
    readings = _readings(value)
    return readings.get(decimal, next(iter(readings.values()), math.nan))
