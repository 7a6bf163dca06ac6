"""Render a self-contained HTML page from a template."""

import base64
import math
from pathlib import Path
from typing import Any, Literal

import jinja2
from markupsafe import Markup

from neurocensus.version import __version__

_SHARED_TEMPLATES = Path(__file__).parent / "templates"
_MEDIA_TYPES = {"svg": "image/svg+xml", "png": "image/png"}


def render(template: Path, /, **context: Any) -> str:
    """Fill in a template, escaping every value that is not ``Markup``.

    The template may include its neighbours, and extend ``base.html``, which needs ``title`` and
    has the blocks ``head``, ``navigation``, ``content`` and ``scripts``. The filter ``number``
    is :func:`format_number`.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, _SHARED_TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = format_number
    return environment.get_template(template.name).render(version=__version__, **context)


def image_html(image: bytes, alt: str, format: Literal["svg", "png"], width: int) -> Markup:
    """An ``<img>`` holding a saved figure, ``width`` CSS pixels wide where the page allows."""
    return Markup('<img alt="{}" width="{}" src="data:{};base64,{}">').format(
        alt, width, _MEDIA_TYPES[format], base64.b64encode(image).decode("ascii")
    )


def format_number(value: float, digits: int = 3) -> str:
    """Round for reading: ``1,858``, ``0.496``, ``2.1e-07``, and a dash for a missing value."""
    if math.isnan(value):
        return "\N{EN DASH}"
    if math.isinf(value):
        return "\N{INFINITY}" if value > 0 else "-\N{INFINITY}"
    if 10 ** (digits - 1) <= abs(value) < 1e10:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"
