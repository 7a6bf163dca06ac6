"""The peers' side of embedding.py: ``embedding_peers.py TASK FILE.npz`` replaces the arguments in
the file with the task's results."""

import contextlib
import io
import sys
import time

import numpy as np

THREADS = 2


def clocks() -> np.ndarray:
    """Elapsed and processor time."""
    return np.array([time.perf_counter(), time.process_time()])


def usual_map(path: np.ndarray) -> dict[str, object]:
    """openTSNE's defaults on the principal components of scanpy's tutorial."""
    import openTSNE
    import scanpy as sc

    adata = sc.read_h5ad(path.item())
    adata.X = adata.X.astype(np.float32)
    sc.pp.filter_genes(adata, min_cells=1)
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    sc.pp.highly_variable_genes(adata, n_top_genes=2000)
    sc.tl.pca(adata, n_comps=50)
    return {"positions": openTSNE.TSNE(n_jobs=THREADS, random_state=0).fit(adata.obsm["X_pca"])}


def timed_map(points: np.ndarray, perplexity: np.ndarray, **graph: np.ndarray) -> dict[str, object]:
    """openTSNE's own search for neighbours, then its optimiser on the given affinities."""
    import openTSNE
    import scipy.sparse as sp

    times = [clocks()]
    found = openTSNE.affinity.PerplexityBasedNN(
        points, perplexity.item(), n_jobs=THREADS, random_state=0
    )
    times.append(clocks())
    found.P = sp.csr_matrix((graph["values"].astype(float), graph["cells"], graph["offsets"]))
    positions = openTSNE.TSNE(n_jobs=THREADS, random_state=0).fit(points, affinities=found)
    times.append(clocks())
    neighbours = found._PerplexityBasedNN__neighbors
    return {"positions": positions, "seconds": np.diff(times, axis=0), "neighbours": neighbours}


def glm_factor(counts: np.ndarray, family: np.ndarray) -> dict[str, object]:
    from glmpca.glmpca import glmpca

    np.random.seed(0)  # noqa: NPY002 (glmpca draws from the global generator)
    start = clocks()
    with contextlib.redirect_stdout(io.StringIO()):
        fit = glmpca(counts.T.astype(float), 1, fam=family.item())
    return {"seconds": clocks() - start, "iterations": len(fit["dev"])}


if __name__ == "__main__":
    task, file = sys.argv[1:]
    np.savez(file, **globals()[task](**np.load(file)))
