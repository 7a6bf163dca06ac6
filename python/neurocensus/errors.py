"""What users are told when their input cannot be used."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few of some names, for a message."""
    shown = [str(name) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
