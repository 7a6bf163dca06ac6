"""No layer uses one above it, as docs/architecture.md has them."""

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
    "paper": ["model"],
    "factors": ["counts"],
    "map": ["factors"],
    "markers": ["counts"],
    "connectivity": ["runtime"],
    "drivers": ["search", "paper", "map", "markers"],
}
#: The public headers that know no model.
PLAIN_HEADERS = {"execution", "counts", "source", "cell_block"}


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


def test_workers_can_find_every_pass():
    code = "".join(path.read_text(encoding="utf-8") for path in SOURCES.rglob("*.cpp"))
    variables, names = zip(*re.findall(r'const Pass::Kind (\w+)\{\s*"(\w+)"', code), strict=True)
    listed = re.findall(r"[&:](\w+_pass)\b", (SOURCES / "drivers/passes.cpp").read_text("utf-8"))
    assert sorted(variables) == sorted(listed)
    assert len(set(names)) == len(names)
