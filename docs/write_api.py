"""Write the reference in docs/api from the docstrings: ``python docs/write_api.py``."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import neurocensus as nc

FOLDER = Path(__file__).parent / "api"
PAGES = {
    "cells": {"nc": nc, "nc.tl": nc.tl, "nc.pl": nc.pl, "nc.datasets": nc.datasets},
    "tracing": {"nc.tracing": nc.tracing, "nc.tracing.plot": nc.tracing.plot},
}
SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
LISTS = {"Parameters", "Attributes"}


def public(owner: Any) -> Iterator[tuple[str, Any]]:
    """The functions and classes of a module, or the methods of a class, that are this package's."""
    for name in sorted(getattr(owner, "__all__", vars(owner)), key=str.lower):
        member = getattr(owner, name)
        ours = callable(member) and member.__module__.startswith("neurocensus")
        if ours and not name.startswith("_"):
            yield name, member


def signature(name: str, member: Any) -> str:
    """The call with its defaults, and without annotations."""
    parameters = inspect.signature(member).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return textwrap.fill(f"{name}{inspect.Signature(bare)}", 96, subsequent_indent="    ")


def markdown(docstring: str) -> Iterator[str]:
    """The paragraphs of a docstring in NumPy's style."""
    summary, *sections = SECTION.split(docstring.replace("``", "`"))
    yield summary.strip()
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        if title not in LISTS:
            yield f"**{title}.** {text.strip()}"
            continue
        rows = [f"| {title} | |", "|---|---|"]
        for entry in re.split(r"\n(?=\S)", text.strip()):
            names, _, meaning = entry.partition("\n")
            meaning = " ".join(meaning.split()).replace("|", r"\|")
            rows.append(f"| `{names.replace(', ', '`, `')}` | {meaning} |")
        yield "\n".join(rows)


def describe(name: str, member: Any, level: int) -> Iterator[str]:
    yield f"{'#' * level} {name}"
    if not (inspect.isclass(member) and issubclass(member, Exception)):
        yield f"```text\n{signature(name.rpartition('.')[2], member)}\n```"
    yield from markdown(inspect.cleandoc(member.__doc__ or ""))
    if inspect.isclass(member):
        for method, function in public(member):
            if function.__doc__:
                yield from describe(f"{name}.{method}", function, level + 1)


def page(subject: str) -> str:
    parts = [
        f"# Python reference: {subject}",
        "After `import neurocensus as nc`. `python docs/write_api.py` writes this page from the"
        " docstrings.",
    ]
    for prefix, module in PAGES[subject].items():
        members = dict(public(module))
        links = [f"[{name}](#{prefix.replace('.', '')}{name.lower()})" for name in members]
        parts += [f"## {prefix}", textwrap.fill(", ".join(links), 100)]
        for name, member in members.items():
            parts += describe(f"{prefix}.{name}", member, 3)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for subject in PAGES:
        (FOLDER / f"{subject}.md").write_text(page(subject), encoding="utf-8")
