"""What the benchmarks share: data, whole-process runs, scores and Markdown tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

HERE = Path(__file__).parent
SHARED = Path(os.environ.get("NEUROCENSUS_SHARED", HERE.parents[1] / "shared"))
CELLS = SHARED / "data" / "cells"
REAL = {
    "zheng": CELLS / "zheng_pbmc_facs.h5ad",
    "baron": CELLS / "baron_human1.h5ad",
    "zeisel": CELLS / "zeisel2015_4000genes.h5ad",
    "5cl": CELLS / "cellbench_5cl_celseq2.h5ad",
    "rnamix": CELLS / "cellbench_rnamix_celseq2.h5ad",
    "packer": CELLS / "packer2019_worm_embryo_neurons.h5ad",
}
TISSUES = SHARED / "data" / "tissues"
FOURTEEN = REAL | {
    "kang": TISSUES / "kang_pbmc_ifnb.h5ad",
    "pancreas": TISSUES / "pancreas_two_technologies.h5ad",
    "chen": TISSUES / "chen_cortex_nuclei.h5ad",
    "moffitt": TISSUES / "moffitt_hypothalamus_merfish.h5ad",
    "codeluppi": TISSUES / "codeluppi_cortex_osmfish.h5ad",
    "wang": TISSUES / "wang_cortex_starmap.h5ad",
    "paul": TISSUES / "paul_myeloid_progenitors.h5ad",
    "stoeckius": TISSUES / "stoeckius_hashed_lines.h5ad",
}
BATCHED = ("kang", "pancreas")
THREADS = 2
PEERS_PYTHON = os.environ.get("PEERS_PYTHON", sys.executable)
"""An interpreter that has requirements.txt."""

Rows = Iterator[list[object]]
"""A table, header first."""


def _simulated(kind: str, work: Path, options: str) -> Path:
    name = options.replace("--", "_").replace(" ", "").replace("/", "_")
    path = work / f"{kind}{name}.h5ad"
    if not path.exists():
        partial = work / "partial.h5ad"
        command = [PEERS_PYTHON, HERE / "simulate.py", kind, partial, *options.split()]
        subprocess.run(command, check=True)
        partial.rename(path)
    return path


def atlas(work: Path, options: str = "") -> Path:
    """The clean atlas that simulate.py makes with these options, kept in the work folder."""
    return _simulated("atlas", work, options)


def tissue(work: Path, options: str = "") -> Path:
    """As `atlas`, for untidy tissue."""
    return _simulated("tissue", work, options)


@dataclass
class Run:
    """A whole process that clustered a file."""

    seconds: float
    megabytes: float
    cells: pd.DataFrame
    record: dict[str, Any] = field(default_factory=dict)


def _timed(command: list[Any], folder: str, variables: Mapping[str, str]) -> tuple[float, float]:
    log = Path(folder, "time")
    environment = {**os.environ, "OMP_NUM_THREADS": str(THREADS), **variables}
    timed = ["/usr/bin/time", "-o", log, "-f", "%e %M", *command]
    result = subprocess.run(timed, env=environment, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)
    seconds, kibibytes = map(float, log.read_text().split())
    return seconds, kibibytes * 1024 / 1e6


def ours(path: Path, options: str = "", threads: int = THREADS, **variables: str) -> Run:
    """``neurocensus cluster``, with some environment variables."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        command = [sys.executable, "-m", "neurocensus", "cluster", path, "--out", out]
        cost = _timed([*command, "--threads", str(threads), *options.split()], folder, variables)
        record = json.loads((out / "run.json").read_text())
        return Run(*cost, pd.read_csv(out / "cells.csv"), record)


def peer(name: str, path: Path, options: str = "") -> Run:
    """scanpy or scranpy, as their tutorials use them. Their clusters also stand as types."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "cells.csv")
        command = [PEERS_PYTHON, HERE / "peers.py", name, path, out]
        cost = _timed([*command, *options.split()], folder, {})
        return Run(*cost, pd.read_csv(out).assign(type=lambda cells: cells["cluster"]))


def observed(path: Path) -> pd.DataFrame:
    with h5py.File(path) as file:
        return anndata.io.read_elem(file["obs"])


def truth(path: Path) -> np.ndarray:
    return pd.factorize(observed(path)["label"])[0]


def recovered(true: np.ndarray, found: np.ndarray) -> float:
    """The share of true types that one found group matches with an F1 of 0.8 or more."""
    table = contingency_matrix(true, found)
    f1 = 2 * table / (table.sum(axis=0) + table.sum(axis=1, keepdims=True))
    return float(np.mean(f1.max(axis=1) >= 0.8))


def quality(path: Path, cells: pd.DataFrame) -> tuple[str, int, str]:
    """Types against the planted ones, among the cells that are neither doublets nor damaged: the
    ARI, the number found and the share recovered."""
    obs = observed(path)
    sound = ~obs.filter(["doublet", "damaged"]).any(axis=1).to_numpy()
    true, found = (pd.factorize(labels)[0][sound] for labels in (obs["label"], cells["type"]))
    ari = adjusted_rand_score(true, found)
    return f"{ari:.3f}", cells["type"].nunique(), f"{recovered(true, found):.0%}"


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown as the rows come, header first."""
    for number, row in enumerate(rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
        if not number:
            print("|---" * len(row) + "|")


def main(description: str | None, *sections: Callable[[Path], Rows]) -> None:
    """Print the tables of the sections named on the command line, or of all."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", default=list(by_name), help=", ".join(by_name))
    parser.add_argument("--work", type=Path, default=HERE / "work", help="folder for atlases")
    args = parser.parse_args()
    args.work.mkdir(exist_ok=True)
    for name in args.sections:
        print(f"\n## {name}\n")
        print_table(by_name[name](args.work))
