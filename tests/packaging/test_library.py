"""The C++ library as other projects use it, without Python.

NEUROCENSUS_BUILD names a finished CMake build of the library. CXX and CXXFLAGS must be those it
was built with.
"""

import io
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurocensus as nc

ROOT = Path(__file__).parents[2]
CXX = os.environ.get("CXX", "c++")
COMPILE = [CXX, "-std=c++17", f"-I{ROOT / 'cpp/include'}"]


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def build(require):
    folder = os.environ.get("NEUROCENSUS_BUILD")
    return Path(require(folder, "NEUROCENSUS_BUILD names no CMake build of the library"))


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """An installed library, moved from where it was installed."""
    folder = tmp_path_factory.mktemp("library")
    run("cmake", "--install", build, "--prefix", folder / "installed")
    return (folder / "installed").rename(folder / "moved here")


@pytest.fixture(scope="module", params=["find_package", "add_subdirectory"])
def example(request, prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    source = shutil.copytree(ROOT / "cpp/examples", folder / "source")
    if request.param == "find_package":
        options = [f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_Eigen3=ON"]
    else:
        # With the flags of the finished build, a compiler cache has every object already.
        options = [f"-DNEUROCENSUS_SOURCE={ROOT}", "-DNEUROCENSUS_WERROR=ON"]
    run("cmake", "-S", source, "-B", folder, *options)
    run("cmake", "--build", folder)
    return folder / "cluster_file"


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_an_outside_project_gets_the_results_of_python_from_a_file(example, preset, tmp_path):
    adata = nc.datasets.simulate_cells(400, 600, 3, seed=1)
    arrays = (
        np.r_[adata.shape, adata.X.indptr].astype("i8"),
        adata.X.indices.astype("i4"),
        adata.X.data.astype("f4"),
    )
    (tmp_path / "counts").write_bytes(b"".join(array.tobytes() for array in arrays))
    output = io.StringIO(run(example, tmp_path / "counts", preset))
    labels = ["cluster", "type", "name"]
    found = pd.read_csv(output, names=[*labels, "x", "y", "factor", "marker"], dtype=str)

    nc.tl.cluster(adata, preset=preset)
    nc.tl.nbtsne(adata, preset=preset)
    nc.tl.latent_factors(adata)
    nc.tl.markers(adata)
    assert found["cluster"].nunique() > 1
    for label in labels:
        assert list(found[label]) == list(adata.obs[f"prommt_{label}"])
    np.testing.assert_array_equal(found[["x", "y"]].astype("f4"), adata.obsm["X_nbtsne"])
    np.testing.assert_array_equal(found[["factor"]].astype("f4"), adata.obsm["X_nbfactors"])
    table = adata.uns["rank_genes_groups"]["table"].set_index("gene")
    best = table.groupby("group")["effect"].idxmax()
    assert list(found["marker"]) == list(best[found["cluster"]])


def test_each_installed_header_stands_alone(prefix):
    headers = sorted((prefix / "include/neurocensus").iterdir())
    assert len(headers) == len(list((ROOT / "cpp/include/neurocensus").iterdir()))
    for header in headers:
        assert not re.search(r"#include.*(omp\.h|Eigen|pybind11|Python)", header.read_text())
    run(CXX, "-std=c++17", f"-I{prefix / 'include'}", "-fsyntax-only", "-xc++", *headers)


def test_the_library_never_prints(prefix):
    (archive,) = prefix.glob("lib*/libneurocensus.a")
    used = run("nm", "--undefined-only", "--demangle", archive)
    assert "omp_get_max_threads" in used
    assert not re.findall(r"\b(std::(?:cout|cerr|clog)|stdout|stderr|printf|puts)\b", used)


def test_the_manual_s_examples_build_and_run(prefix, tmp_path):
    page = (ROOT / "docs/embedding.md").read_text(encoding="utf-8")
    blocks = "".join(re.findall(r"^```cpp\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    include = re.compile(r"^#include.*\n", re.MULTILINE)
    program = "".join(include.findall(blocks)) + f"int main() {{\n{include.sub('', blocks)}}}\n"
    (tmp_path / "manual.cpp").write_text(program, encoding="utf-8")
    (archive,) = prefix.glob("lib*/libneurocensus.a")
    flags = os.environ.get("CXXFLAGS", "").split()
    run(*COMPILE, *flags, "manual.cpp", archive, "-fopenmp", "-o", "manual", cwd=tmp_path)
    run(tmp_path / "manual")


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="needs x86-64 Linux"
)
@pytest.mark.parametrize("flags", ["-mavx2", "-mavx512f -mavx512dq -mavx512bw -mavx512vl"])
def test_kernels_share_no_code_between_instruction_sets(flags, require, tmp_path):
    """The linker keeps one copy of a shared inline function, and might keep the AVX one.

    Without optimisation nothing is inlined, so every such function shows as a weak symbol.
    """
    require(shutil.which(CXX), "no C++ compiler")
    sources = sorted((ROOT / "cpp/src/kernels").glob("*.cpp"))
    run(*COMPILE, f"-I{ROOT / 'cpp/src'}", "-O0", *flags.split(), "-c", *sources, cwd=tmp_path)
    for source in sources:
        symbols = run("nm", "--defined-only", "--demangle", tmp_path / f"{source.stem}.o")
        functions = re.findall(r"^\w+ [TW] (.*)", symbols, re.MULTILINE)
        assert len(functions) == 1, functions
        assert "::make<(neurocensus::InstructionSet)" in functions[0]
