"""Time and memory to read each format, at the usual size and at ten times that, beside scanpy.

Usage (on Linux): python bench/reading.py [--cells N] [--no-peer]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scipy.sparse as sp

from common import Rows, print_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from files import writers

NUM_GENES = 10_000
PEERS = {
    "csr.h5ad": "scanpy.read_h5ad(path)",
    "cell_ranger.h5": "scanpy.read_10x_h5(path)",
    "cell_ranger_3": "scanpy.read_10x_mtx(path)",
    "counts.loom": None,
    "umi_tools.tsv.gz": "anndata.io.read_umi_tools(path)",
    "genes_in_rows.txt.gz": "scanpy.read_text(path).T",
    "cells_in_rows.csv": "scanpy.read_csv(path)",
}
# A tiny file of the same kind is read first, which keeps imports out of the times.
TIMED = """
import json, sys, time, warnings
import {modules}
warnings.simplefilter("ignore")
seconds = []
for path in sys.argv[1:]:
    start = time.perf_counter()
    {call}
    seconds.append(time.perf_counter() - start)
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([*seconds[1:], int(peak.split()[1]) / 1024]))
"""


def measure(modules: str, call: str, *paths: Path) -> list[float]:
    """Seconds for each file after the first, then the process's peak memory in MB."""
    code = TIMED.format(modules=modules, call=call)
    python = (
        os.environ.get("PEERS_PYTHON", sys.executable) if "scanpy" in modules else sys.executable
    )
    return json.loads(subprocess.check_output([python, "-c", code, *paths]))


def make_counts(num_cells: int) -> anndata.AnnData:
    """About 500 genes detected in each cell."""
    names = writers.make_counts(1, NUM_GENES).var
    rng = np.random.default_rng(0)
    counts = sp.random_array((num_cells, NUM_GENES), density=0.05, format="csr", rng=rng)
    counts.data = rng.geometric(0.5, counts.nnz).astype(np.int32)
    cells = pd.DataFrame(index=[f"cell{number}" for number in range(num_cells)])
    return anndata.AnnData(sp.csr_matrix(counts), obs=cells, var=names)


def write_brains(num_areas: int, path: Path) -> Path:
    counts = np.random.default_rng(0).poisson(300, (50, num_areas))
    table = pd.DataFrame(counts).add_prefix("area")
    table = table.assign(starters=range(1, 51), brain=[f"m{number}" for number in range(50)])
    if "long" in path.name:
        table = table.melt(["brain", "starters"], var_name="area", value_name="count")
    (table.to_excel if path.suffix == ".xlsx" else table.to_csv)(path, index=False)
    return path


def row(name: str, ours: list[float], peer: list[float]) -> list[object]:
    usual, large, peak = ours
    own = f"{usual:.3f}", f"{large:.2f}", f"{large / usual:.1f}", f"{peak:.0f}"
    beside = (f"{peer[0]:.2f}", f"{peer[1]:.0f}") if peer else ("-", "-")
    return [f"`{name}`", *own, *beside]


def rows(cells: int, no_peer: bool) -> Rows:
    yield ["File", "Usual, s", "Ten times, s", "Ratio", "Peak, MB", "scanpy, s", "scanpy, MB"]
    samples = [make_counts(size) for size in (20, cells, 10 * cells)]
    for name, call in PEERS.items():
        with tempfile.TemporaryDirectory() as folder:
            paths = [writers.FORMATS[name](s, Path(folder) / f"{s.n_obs}_{name}") for s in samples]
            ours = measure("neurocensus", "neurocensus.read(path)", *paths)
            skip = no_peer or call is None
            yield row(name, ours, [] if skip else measure("anndata, scanpy", call, *paths[::2]))
    for name in ("brains.csv", "brains.xlsx", "long.csv"):
        with tempfile.TemporaryDirectory() as folder:
            paths = [write_brains(n, Path(folder) / f"{n}_{name}") for n in (3, 600, 6000)]
            yield row(name, measure("neurocensus", "neurocensus.tracing.read(path)", *paths), [])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=300, help="the usual size")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    print_table(rows(options.cells, options.no_peer))
