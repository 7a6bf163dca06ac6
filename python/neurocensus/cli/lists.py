"""Options that take several values: separated by commas, or by repeating the option."""

from collections.abc import Collection
from typing import Any

import typer

from neurocensus.errors import InputError


def list_option(description: str, metavar: str, panel: str | None = None) -> Any:
    """An option to annotate ``list[str]`` with."""
    return typer.Option(help=description, metavar=f"{metavar},...", rich_help_panel=panel)


def names(given: list[str] | None, known: Collection[str] = ()) -> list[str]:
    """Split at commas, except in a value that is itself a ``known`` name."""
    parts = [
        part for text in given or [] for part in ([text] if text in known else text.split(","))
    ]
    return [part.strip() for part in parts if part.strip()]


def numbers(given: list[str] | None, option: str) -> list[float]:
    """Numbers such as ``10,50,2e3``."""
    texts = names(given)
    for text in texts:
        if text[0] == "0" and text[1:2].isdigit():
            raise InputError(f"Commas separate the values of {option}: write 10000, not 10,000.")
    try:
        return [float(text) for text in texts]
    except ValueError:
        raise InputError(f"{option} takes numbers, not {', '.join(texts)!r}.") from None


def given_numbers(**options: list[str] | None) -> dict[str, Any]:
    """Keyword arguments for those options that were given."""
    return {
        name: numbers(given, f"--{name.replace('_', '-')}")
        for name, given in options.items()
        if given
    }
