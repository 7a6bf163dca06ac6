"""Give several commands the same group of options without listing them in each."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

Command = Callable[..., None]
Option = tuple[Any, Any]
"""An annotation and a default."""

PANEL = "Reading the file"


def text_option(description: str, metavar: str) -> Option:
    option = typer.Option(help=description, metavar=metavar, rich_help_panel=PANEL)
    return Annotated[str | None, option], None


def flag(name: str, description: str) -> Option:
    return Annotated[bool, typer.Option(name, help=description, rich_help_panel=PANEL)], False


_FOR_ANY_TABLE = {
    "sheet": text_option("Sheet of a workbook: its name or number.", "SHEET"),
    "decimal": text_option("Decimal mark, if 1,234 is ambiguous.", ".|,"),
    "encoding": text_option("Text encoding, if not Unicode or Windows-1252.", "NAME"),
}


def reading_options(group: Mapping[str, Option]) -> Callable[[Command], Command]:
    """A decorator that swaps a command's ``reading`` parameter for the options in ``group``.

    The command receives their values as a dictionary of keyword arguments for the reader.
    """
    group = {**group, **_FOR_ANY_TABLE}
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [
        inspect.Parameter(name, keyword, annotation=annotation, default=default)
        for name, (annotation, default) in group.items()
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            reading = {name: given.pop(name) for name in group}
            command(**given, reading=reading)

        own = inspect.signature(command, eval_str=True).parameters.values()
        parameters = [p.replace(kind=keyword) for p in own if p.name != "reading"] + added
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
