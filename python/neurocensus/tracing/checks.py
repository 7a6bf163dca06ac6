"""Checks on options, and the way to tell the user something."""

import warnings
from collections.abc import Collection, Sequence
from typing import TypeAlias

from neurocensus.errors import InputError, listing

Names: TypeAlias = str | Sequence[str]


def as_list(names: Names | None) -> list[str]:
    """One name, several or none, as a list without repeats."""
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(dict.fromkeys(map(str, names)))


def warn(message: str) -> None:
    """Tell the user something that affects how a result is read."""
    warnings.warn(message, UserWarning, stacklevel=3)


def require_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse an option that is not one of the choices."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}; choose from {listing(choices)}.")


def require_between(name: str, value: float, low: float, high: float) -> None:
    """Refuse an option out of range, or NaN."""
    if not low <= value <= high:
        raise InputError(f"{name} must be between {low:,.10g} and {high:,.10g}, not {value:g}.")
