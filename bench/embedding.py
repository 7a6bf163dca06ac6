"""Maps and latent factors beside openTSNE and glmpca."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.neighbors import NearestNeighbors

import common
import neurocensus as nc
from common import HERE, REAL, THREADS, Rows, atlas, tissue
from embedding_peers import clocks
from neurocensus import _core
from neurocensus.cells.selection import Selection, select
from neurocensus.cells.storage.source import borrow
from neurocensus.execution import execution

PERPLEXITY = 15


def peer(task: str, **arrays: object) -> dict[str, np.ndarray]:
    """Run a function of embedding_peers.py."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "arrays.npz")
        np.savez(path, **arrays)
        script = HERE / "embedding_peers.py"
        subprocess.run([os.environ["PEERS_PYTHON"], script, task, path], check=True)
        return dict(np.load(path))


def timed(seconds: np.ndarray) -> str:
    """Elapsed seconds, and in brackets the processor seconds of all threads."""
    return f"{seconds[0]:.3g} ({seconds[1]:.3g})"


def agreement(positions: np.ndarray, labels: pd.Series) -> float:
    """The share of each cell's 15 nearest neighbours on the map that have its label."""
    near = NearestNeighbors(n_neighbors=15).fit(positions).kneighbors(return_distance=False)
    codes = labels.cat.codes.to_numpy()
    return float((codes[near] == codes[:, None]).mean())


def mapped(adata: AnnData, max_cells: int | None = None) -> float:
    nc.tl.nbtsne(adata, max_cells=max_cells, n_jobs=THREADS)
    return agreement(adata.obsm["X_nbtsne"], adata.obs["label"])


def labels(_: Path) -> Rows:
    yield ["Data", "openTSNE", "`nbtsne` alone", "After `cluster`", "With `max_cells` at a third"]
    table = []
    for path in sorted(REAL.values()):
        adata = nc.read(path)
        row = [agreement(peer("usual_map", path=str(path))["positions"], adata.obs["label"])]
        row.append(mapped(adata))
        nc.tl.cluster(adata, n_jobs=THREADS)
        row += [mapped(adata), mapped(adata, adata.n_obs // 3)]
        table.append(row)
        yield [path.stem, *(f"{share:.3f}" for share in row)]
    yield ["Mean", *(f"{share:.3f}" for share in np.mean(table, axis=0))]


def block(data: Selection, rows: np.ndarray, genes: np.ndarray | None = None) -> _core.CellBlock:
    return _core.CellBlock(borrow(data.read(rows, genes)), data.depths[rows], [])


def speed(work: Path) -> Rows:
    adata, run = nc.read(atlas(work)), execution(THREADS)
    start = clocks()
    with select(adata, n_jobs=THREADS) as data:
        rows = data.sample(30_000, 0)
        genes = data.genes[_core.variable_genes(block(data, rows), 2000, run)]
        space = _core.CellSpace(block(data, rows, genes), _core.SpaceOptions(), run)
        points = space.locate(block(data, np.arange(len(data)), genes), run)
    preparing = clocks() - start

    times = [clocks()]
    neighbours = _core.find_neighbours(points, False, 3 * PERPLEXITY, 0, run)
    graph = _core.calibrate(neighbours, PERPLEXITY, run)
    times.append(clocks())
    first = _core.principal_start(points, False, 0, run)
    tsne = _core.Tsne(graph, first, _core.TsneOptions(), run)
    tsne.run(-1, run)
    times.append(clocks())
    parts = {"values": graph.values, "cells": graph.cells, "offsets": graph.offsets}
    theirs = peer("timed_map", points=points, perplexity=PERPLEXITY, **parts)

    exact = _core.TsneOptions()
    exact.repulsion = _core.Repulsion.exact
    probes = np.arange(0, len(points), 100)
    truth = (
        NearestNeighbors(n_neighbors=3 * PERPLEXITY + 1).fit(points).kneighbors(points[probes])[1]
    )
    yield ["", "Neighbours, s", "Optimisation, s", "Both, s", "Recall", "KL divergence", "Labels"]
    for name, seconds, found, positions in [
        ("neurocensus", np.diff(times, axis=0), neighbours.cells, tsne.positions()),
        ("openTSNE", theirs["seconds"], theirs["neighbours"], theirs["positions"]),
    ]:
        found = found.reshape(len(points), -1)[probes]
        recall = (truth[:, 1:, None] == found[:, None]).any(axis=2).mean()
        divergence = _core.Tsne(graph, positions, exact, run).objective(run)[0]
        shares = (
            f"{recall:.3f}",
            f"{divergence:.3f}",
            f"{agreement(positions, adata.obs['label']):.3f}",
        )
        yield [name, *(timed(s) for s in (*seconds, sum(seconds))), *shares]

    nc.tl.cluster(adata, n_jobs=THREADS)
    start = clocks()
    nc.tl.nbtsne(adata, n_jobs=THREADS)
    seconds, share = (
        clocks() - start,
        agreement(adata.obsm["X_nbtsne"], adata.obs["label"]),
    )
    print(
        f"\nThe components took {timed(preparing)} s. After `cluster`, the whole of `nbtsne` takes "
        f"{timed(seconds)} s, and labels agree at {share:.3f}."
    )


def factors(work: Path) -> Rows:
    path = atlas(work, "--cells 10000 --types 1 --gradient")
    gradient = nc.read(path)
    nc.tl.latent_factors(gradient, n_jobs=THREADS)
    found = abs(np.corrcoef(gradient.obsm["X_nbfactors"][:, 0], gradient.obs["position"])[0, 1])

    adata = nc.read(REAL["zheng"])
    start = clocks()
    nc.tl.latent_factors(adata, n_jobs=THREADS)
    seconds, result = clocks() - start, adata.uns["nbfactors"]
    yield ["", "Seconds", "Iterations"]
    yield ["neurocensus", timed(seconds), len(result["objective"])]
    counts = adata[:, result["genes"]].X.toarray()
    for family in "nb", "poi":
        theirs = peer("glm_factor", counts=counts, family=family)
        yield [f'glmpca, `fam="{family}"`', timed(theirs["seconds"]), theirs["iterations"]]
    print(f"\n{counts.shape[1]} genes. On the gradient, the correlation is {found:.3f}.")


def report(work: Path) -> Rows:
    path = tissue(work, "--cells 100000 --types 60")
    yield ["", "Whole process, s", "Of that the report, s", "Peak memory, GB", "Labels"]
    plain, run = common.ours(path), common.ours(path, "--report")
    yield ["Without", f"{plain.seconds:.1f}", "", f"{plain.megabytes / 1000:.1f}", ""]
    sound = run.cells["flag"].isna().to_numpy()
    truth = nc.read(path, backed=True).obs["label"][sound]
    share = agreement(run.cells[["x", "y"]].to_numpy()[sound], truth)
    costs = run.seconds, run.record["timings"]["reporting"], run.megabytes / 1000
    yield ["With `--report`", *(f"{cost:.1f}" for cost in costs), f"{share:.3f}"]


if __name__ == "__main__":
    common.main(__doc__, labels, speed, factors, report)
