"""Counts pass, however shallow or fractional; logged and scaled values do not."""

import anndata
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import neurocensus as nc
from neurocensus.io.counts.rawness import check_raw, find_alternatives


def simulate(depth, seed=0, num_cells=200, num_genes=400):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(num_genes, 0.3))
    depths = depth * rng.lognormal(0, 0.4, (num_cells, 1))
    return rng.negative_binomial(4, 4 / (4 + depths * shares)).astype(float)


def per_total(counts, total=1e4):
    return total * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def corrections(counts, seed=0):
    rng = np.random.default_rng(seed)
    soup = counts.sum(axis=1, keepdims=True) * counts.sum(axis=0) / counts.sum()
    yield counts
    yield np.maximum(counts - 0.1 * soup, 0)
    yield counts * rng.beta(9, 1, counts.shape)
    yield counts * rng.uniform(0.6, 1, (len(counts), 1))
    yield counts * rng.uniform(0.6, 1, counts.shape[1])
    yield counts * 0.9
    yield np.maximum(counts - 0.3, 0)
    reads = rng.poisson(rng.gamma(0.7 * counts + 1e-9, 60))  # amplified, without UMIs
    yield reads
    yield reads * rng.beta(9, 1, counts.shape)
    yield counts + rng.binomial(3, 0.05, counts.shape) * (counts > 0) / 4  # shared among genes
    yield np.where(counts > 1, counts, 0)


def transforms(counts):
    yield np.log1p(per_total(counts))
    yield np.log1p(per_total(counts)).round(2)
    yield np.log1p(per_total(counts))[:, ::4]
    yield np.log2(1 + per_total(counts, 1e6))
    yield np.log2(1 + per_total(counts, counts.sum(axis=1).mean()))[:, ::4]
    yield np.log10(1 + counts)
    yield np.log1p(counts).astype(np.float32)
    yield np.log1p(per_total(list(corrections(counts))[2]))
    yield (counts - counts.mean(axis=0)) / (counts.std(axis=0) + 1)
    yield per_total(counts)
    yield per_total(counts)[:, ::4]
    yield per_total(counts, 1)[:, ::2]
    yield per_total(counts, np.median(counts.sum(axis=1)))[:, ::2]
    yield per_total(counts, 1e6).round()
    yield per_total(counts, 1e6).round()[:, ::2]
    yield np.sqrt(counts)
    half, logs = len(counts) // 2, np.log1p(per_total(counts))
    yield np.vstack([counts[:half], logs[half:]])
    yield np.vstack([counts[:-10], per_total(counts)[-10:]])
    yield np.vstack([list(corrections(counts))[2][:half], logs[half:]])
    yield np.hstack([counts[:, ::2], logs[:, 1::2]])


def wrongly_judged(counts):
    def passes(values):
        try:
            check_raw(sp.csr_matrix(values))
        except nc.InputError:
            return False
        return True

    refused = [("counts", i) for i, v in enumerate(corrections(counts)) if not passes(v)]
    return refused + [("other", i) for i, v in enumerate(transforms(counts)) if passes(v)]


@given(depth=st.sampled_from([40, 150, 1000, 20_000]), seed=st.integers(0, 1000))
def test_simulated_data(depth, seed):
    assert wrongly_judged(simulate(depth, seed)) == []


def test_real_data(shared):
    for path in sorted(shared.glob("data/[ct]*/*.h5ad")):
        counts = sp.csr_matrix(nc.read(path).X)
        check_raw(counts[:: counts.shape[0] // 400 + 1])
        counts = counts[np.diff(counts.indptr) > 5]
        sample = counts[:: counts.shape[0] // 80].toarray().astype(float)
        assert wrongly_judged(sample) == [], path.name


def test_corrected_then_normalised_then_filtered():
    with pytest.raises(nc.InputError, match="normalised"):
        check_raw(per_total(list(corrections(simulate(150)))[2])[:, ::2] * 0.3)


@pytest.mark.parametrize("depth", [100, 10_000, 1_000_000])
def test_downsampled_counts_pass(depth):
    check_raw(np.random.default_rng(0).multinomial(depth, simulate(1e4).mean(0) / 2e4, 100))


@pytest.mark.parametrize("num_cells", [1, 50])
def test_one_cell_or_identical_cells_pass(num_cells):
    check_raw(np.tile([0.9, 0, 1.7, 3.2, 0.4], (num_cells, 1)))
    check_raw(np.zeros((num_cells, 5)))


def test_the_message_points_to_the_counts(tmp_path):
    counts = simulate(500)
    logs = np.log1p(per_total(counts))
    adata = anndata.AnnData(logs, layers={"umis": sp.csc_matrix(counts), "logs": logs})
    adata.raw = anndata.AnnData(sp.csr_matrix(counts))
    adata.write_h5ad(tmp_path / "a.h5ad")
    for source in (adata, tmp_path / "a.h5ad"):
        assert list(find_alternatives(source)) == ["layers/umis", "raw/X"]
    with pytest.raises(nc.InputError, match=r"log-normalised.*--layer umis.*raw.*--assume-counts"):
        check_raw(logs, alternatives=find_alternatives(adata))
