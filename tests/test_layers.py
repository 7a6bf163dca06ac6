"""No layer uses one above it, as docs/architecture.md has them."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = ROOT / "cpp/src"

#: What each folder may include, besides whatever those may.
CPP = {
    "runtime": [],
    "kernels": ["runtime"],
    "counts": ["kernels"],
    "model": ["counts"],
    "separation": ["model"],
    "search": ["separation"],
    "quality": ["search"],
    "paper": ["model"],
    "factors": ["counts"],
    "map": ["factors"],
    "markers": ["counts"],
    "reference": ["model", "factors"],
    "connectivity": ["runtime"],
    "drivers": ["quality", "paper", "map", "markers", "reference"],
}
#: The public headers that know no model.
PLAIN_HEADERS = {"execution", "counts", "source", "cell_block"}
#: What each part of the package may import, besides whatever those may.
PYTHON = {
    **dict.fromkeys(["_core", "errors", "version"], ()),
    **dict.fromkeys(["datasets", "defaults", "execution"], ("_core", "errors")),
    "io": ["errors", "version"],
    "reports": ["errors", "version"],
    "cells": ["io", "defaults", "execution"],
    "tl": ["cells"],
    "pl": ["tl", "reports"],
    "reports.cells": ["tl", "reports"],
    "tracing": ["io", "execution", "reports"],
    "cli": ["reports.cells", "tracing", "datasets"],
    "__init__": [],
    "__main__": ["cli"],
}


def below(layer, layers):
    return {layer}.union(*(below(lower, layers) for lower in layers[layer]))


def includes(path):
    return re.findall(r'^#include "(\w+)/(\w+)\.hpp"', path.read_text(encoding="utf-8"), re.M)


@pytest.mark.parametrize("folder", sorted(path.name for path in SOURCES.iterdir()))
def test_cpp_includes_point_down(folder):
    allowed = below(folder, CPP)
    for path in (SOURCES / folder).iterdir():
        for place, name in includes(path):
            if place != "neurocensus":
                assert place in allowed, f"{path} includes {place}/{name}.hpp"
            elif folder in below("counts", CPP):
                assert name in PLAIN_HEADERS, f"{path} includes {name}.hpp"


def test_public_headers_hide_the_sources_and_those_of_storage_know_no_model():
    for path in (ROOT / "cpp/include/neurocensus").iterdir():
        for place, name in includes(path):
            assert place == "neurocensus", path
            assert name in PLAIN_HEADERS or path.stem not in PLAIN_HEADERS, path


def imports(path):
    """The dotted names that a module imports, also within functions."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(parts):
    return ".".join(parts[:2]) if ".".join(parts[:2]) in PYTHON else parts[0]


def test_python_imports_point_down():
    package = ROOT / "python/neurocensus"
    for path in package.rglob("*.py"):
        allowed = below(layer_of(path.relative_to(package).with_suffix("").parts), PYTHON)
        for name in imports(path):
            top, *parts = name.split(".")
            if top == "neurocensus":
                assert parts and layer_of(parts) in allowed, f"{path} imports {name}"


def test_workers_can_find_every_pass():
    code = "".join(path.read_text(encoding="utf-8") for path in SOURCES.rglob("*.cpp"))
    variables, names = zip(*re.findall(r'const Pass::Kind (\w+)\{\s*"(\w+)"', code), strict=True)
    listed = re.findall(r"[&:](\w+_pass)\b", (SOURCES / "drivers/passes.cpp").read_text("utf-8"))
    assert sorted(variables) == sorted(listed)
    assert len(set(names)) == len(names)
