"""Simulated data with known answers."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus.errors import InputError

__all__ = ["simulate_cells"]

_BLOCK_CELLS = 1000


def simulate_cells(
    num_cells: int = 3000,
    num_genes: int = 2000,
    num_types: int = 8,
    *,
    num_gradients: int = 0,
    num_batches: int = 1,
    depth: float = 2000,
    seed: int = 0,
) -> AnnData:
    """Negative binomial counts of cell types that are related like the tips of a tree.

    Each type arises from an earlier one, whose expression it changes in 4% of the genes. Genes
    differ in dispersion, cells in depth, and the commonest type is five times the rarest.

    Parameters
    ----------
    num_gradients
        How many of the types hold a continuum, along which a tenth of the genes rise or fall.
    num_batches
        With more than one, every gene has its own factor in each batch.
    depth
        Median counts per cell.

    Returns
    -------
    Counts in ``X``, and the truth in ``obs``: ``label``, ``batch`` and ``position`` (from -1 to 1
    along the type's continuum; 0 without one).
    """
    if min(num_cells, num_genes, num_types, num_batches) < 1 or not depth > 0:
        raise InputError("The numbers of cells, genes, types and batches must be positive.")
    rng = np.random.default_rng(seed)

    def some_genes(share: float, shape: tuple[int, ...]) -> np.ndarray:
        return rng.random((*shape, num_genes)) < share

    log_means = np.empty((num_types, num_genes))
    log_means[0] = rng.normal(0, 1.3, num_genes)
    for new in range(1, num_types):
        change = rng.choice([-1, 1], num_genes) * rng.uniform(0.7, 2.5, num_genes)
        log_means[new] = log_means[rng.integers(new)] + change * some_genes(0.04, ())
    slopes = rng.uniform(-1, 1, (num_types, num_genes)) * some_genes(0.1, (num_types,))
    shifts = rng.normal(0, 0.4 if num_batches > 1 else 0, (num_batches, num_genes))
    r = rng.lognormal(1.2, 0.6, num_genes)

    shares = np.geomspace(5, 1, num_types)
    label = rng.choice(num_types, num_cells, p=shares / shares.sum())
    batch = rng.integers(num_batches, size=num_cells)
    position = rng.uniform(-1, 1, num_cells) * (label < num_gradients)
    depths = depth * rng.lognormal(0, 0.4, num_cells)
    blocks = []
    for start in range(0, num_cells, _BLOCK_CELLS):
        cells = slice(start, start + _BLOCK_CELLS)
        means = np.exp(log_means[label[cells]] + shifts[batch[cells]])
        means *= 1 + position[cells, None] * slopes[label[cells]]
        means *= depths[cells, None] / means.sum(axis=1, keepdims=True)
        blocks.append(sp.csr_matrix(rng.negative_binomial(r, r / (r + means)), dtype=np.float32))

    obs = pd.DataFrame(
        {
            "label": pd.Categorical.from_codes(label, [f"type{t}" for t in range(num_types)]),
            "batch": pd.Categorical.from_codes(batch, [f"batch{b}" for b in range(num_batches)]),
            "position": position,
        },
        index=[f"cell{c}" for c in range(num_cells)],
    )
    var = pd.DataFrame(index=[f"Gene{g}" for g in range(num_genes)])
    return AnnData(sp.vstack(blocks, format="csr"), obs=obs, var=var)
