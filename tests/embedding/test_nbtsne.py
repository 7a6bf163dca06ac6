import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import NearestNeighbors

import neurocensus as nc
from neurocensus import _core
from neurocensus.cells.selection import select


def agreement(adata, key="label", count=15):
    """The share of each cell's nearest neighbours on the map that have its label."""
    search = NearestNeighbors(n_neighbors=count).fit(adata.obsm["X_nbtsne"])
    labels = adata.obs[key].to_numpy()
    return (labels[search.kneighbors(return_distance=False)] == labels[:, None]).mean()


@pytest.fixture
def cells():
    return nc.datasets.simulate_cells(400, 1500, 4, depth=3000)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preset": "paper"},
        {"metric": "log", "n_components": 0, "genes": "all"},
        {"metric": "log"},
        {"method": "interpolated"},
    ],
)
def test_planted_types_are_islands(cells, options):
    before = cells.X.copy()
    nc.tl.nbtsne(cells, **options)
    assert agreement(cells) > 0.95
    assert (before != cells.X).nnz == 0


def test_real_labels_agree_at_least_as_well_as_with_opentsne(shared):
    # openTSNE on scanpy's principal components reaches 0.842: see bench/embedding.py.
    scores = []
    for path in sorted((shared / "data" / "cells").glob("*.h5ad")):
        if "control" not in path.name:
            scores.append(agreement(nc.tl.nbtsne(ad.read_h5ad(path), copy=True)))
    assert len(scores) == 6
    assert np.mean(scores) > 0.842


def test_the_paper_preset_starts_on_the_circle_and_uses_the_selected_genes(cells):
    nc.tl.cluster(cells, preset="paper", rounds=3)
    nc.tl.nbtsne(cells, preset="paper")
    result = cells.uns["nbtsne"]
    assert list(result["genes"]) == list(cells.var_names[cells.var["prommt_selected"]])
    assert (result["params"]["n_components"], result["params"]["init"]) == (0, "tree")

    with select(cells) as data:
        options = _core.NbtsneOptions.paper()
        options.clusters = data.codes(data.labels("prommt_cluster"))
        options.tsne.early_iterations = options.tsne.iterations = 0
        found = _core.nbtsne(data.source.core, data.design(), options, None, data.execution)
    start = found["positions"]
    leaves = cells.uns["dendrogram_prommt_cluster"]["categories_ordered"]
    turns = np.array([leaves.index(c) for c in cells.obs["prommt_cluster"]]) / len(leaves)
    np.testing.assert_allclose(start @ [1, 1j], np.exp(2j * np.pi * turns), atol=0.015)


@pytest.mark.parametrize("clustered", [False, True])
def test_threads_and_storage_do_not_change_the_map(cells, tmp_path, clustered):
    if clustered:
        cells.obs["prommt_cluster"] = cells.obs["label"]
    cells.write_h5ad(tmp_path / "cells.h5ad")
    nc.tl.nbtsne(cells, n_jobs=1, n_iter=20)
    others = [ad.AnnData(x, cells.obs) for x in (cells.X.toarray().astype(int), cells.X.tocsc())]
    for other in [*others, nc.read(tmp_path / "cells.h5ad", backed=True)]:
        nc.tl.nbtsne(other, n_jobs=3, n_iter=20)
        np.testing.assert_array_equal(other.obsm["X_nbtsne"], cells.obsm["X_nbtsne"])


def test_cells_and_genes_left_out_have_no_effect(cells):
    counts = cells.X.toarray()
    counts[cells.obs["label"].to_numpy().argmin()] = 0
    cells.layers["counts"], cells.X = counts, np.log1p(counts)
    mask = np.arange(cells.n_vars) % 3 > 0
    wanted = ["type0", "type2"]
    options = {"layer": "counts", "n_iter": 20, "key_added": "part"}
    nc.tl.nbtsne(cells, mask_var=mask, restrict_to=("label", wanted), **options)
    used = cells.obs["label"].isin(wanted).to_numpy() & counts.any(axis=1)
    alone = nc.tl.nbtsne(cells[used, mask], copy=True, **options)
    np.testing.assert_array_equal(cells.obsm["part"][used], alone.obsm["part"])
    assert np.isnan(cells.obsm["part"][~used]).all()


def test_batches_mix_while_a_type_of_one_batch_stays_apart():
    cells = nc.datasets.simulate_cells(900, 500, 4, num_batches=2, depth=3000)
    cells = cells[(cells.obs["label"] != "type1") | (cells.obs["batch"] == "batch0")].copy()
    nc.tl.nbtsne(cells)
    assert agreement(cells, "batch") > 0.95
    nc.tl.nbtsne(cells, batch_key="batch", groupby="label")
    assert agreement(cells) > 0.95
    assert agreement(cells[cells.obs["label"] != "type1"], "batch") < 0.7


@pytest.mark.parametrize("count", [2, 10, 250])
def test_arbitrary_groups_are_not_drawn_apart(count):
    cells = nc.datasets.simulate_cells(1000, 1500, 1)
    cells.obs["arbitrary"] = np.arange(cells.n_obs) % count
    nc.tl.nbtsne(cells, groupby="arbitrary")
    assert agreement(cells, "arbitrary") == pytest.approx(1 / count, abs=0.03)


def test_a_continuum_cut_in_two_stays_whole():
    cells = nc.datasets.simulate_cells(1000, 1500, 1, num_gradients=1)
    cells.obs["half"] = cells.obs["position"] > 0
    nc.tl.nbtsne(cells, groupby="half")
    assert agreement(cells[cells.obs["position"].abs() < 0.1], "half") < 0.8


def test_guidance_shows_siblings_that_principal_components_miss():
    rng = np.random.default_rng(0)
    label = np.minimum(np.arange(3000) // 100, 5)
    means = np.tile(rng.lognormal(0, 0.5, 1000), (6, 1))
    means[np.arange(50) // 10, np.arange(50)] *= 4
    cells = ad.AnnData(rng.poisson(means[label] * rng.lognormal(0, 0.4, (3000, 1))))
    cells.obs["label"] = label
    shares = [
        agreement(nc.tl.nbtsne(cells, groupby="label", guided=guided, copy=True)[label < 5])
        for guided in (False, True)
    ]
    assert shares[1] > max(0.9, shares[0] + 0.05)


def test_own_coordinates_and_start_are_used(cells):
    cells.obs["side"] = np.arange(cells.n_obs) % 2
    noise = np.random.default_rng(0).normal(size=(cells.n_obs, 3))
    cells.obsm["mine"] = noise + 20 * cells.obs[["side"]].to_numpy()
    nc.tl.nbtsne(cells, use_rep="mine", init=cells.obsm["mine"][:, :2] * [-0.1, 0.01])
    assert np.corrcoef(cells.obs["side"], cells.obsm["X_nbtsne"][:, 0])[0, 1] < -0.9


@given(st.integers(1, 12), st.integers(1, 4), st.booleans(), st.integers(0, 99), st.data())
def test_tiny_and_identical_cells_get_a_place(size, genes, identical, seed, data):
    counts = np.random.default_rng(seed).poisson(20, (1 if identical else size, genes)) + 1
    cells = ad.AnnData(sp.csr_matrix(np.broadcast_to(counts, (size, genes))))
    if data.draw(st.booleans()):
        cells.obs["prommt_cluster"] = [None, "a", "b"][-size:] + ["a"] * (size - 3)
    preset = data.draw(st.sampled_from(["standard", "paper"]))
    method = data.draw(st.sampled_from(["exact", "interpolated"]))
    nc.tl.nbtsne(cells, preset=preset, method=method, n_iter=5)
    assert np.isfinite(cells.obsm["X_nbtsne"]).all()
    assert cells.uns["nbtsne"]["kl_divergence"] > -1e-3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "cosine"}, "Choose from: 'nb'"),
        ({"perplexity": float("nan")}, "perplexity must be between"),
        ({"n_components": 2.5}, "whole number"),
        ({"genes": ["gene7"]}, "Did you mean 'Gene7'"),
        ({"genes": "selected"}, "Run nc.tl.cluster first"),
        ({"init": "tree"}, "Run nc.tl.cluster first"),
        ({"init": np.zeros((3, 2))}, "400 x 2"),
        ({"groupby": "position2"}, "no column"),
        ({"preset": "paper", "batch_key": "batch"}, "needs denoising"),
    ],
)
def test_bad_options_are_named(cells, options, message):
    with pytest.raises(nc.InputError, match=message):
        nc.tl.nbtsne(cells, **options)
    assert "X_nbtsne" not in cells.obsm


def test_logged_counts_are_refused(cells):
    cells.X = (cells.X / cells.X.sum(axis=1) * 1e4).tocsr().log1p()
    with pytest.raises(nc.InputError, match="log"):
        nc.tl.nbtsne(cells)


def test_an_interruption_leaves_nothing_behind(cells):
    def interrupt(stage, done, _):
        if stage == "Laying out the map" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nc.tl.nbtsne(cells, progress=interrupt)
    assert "X_nbtsne" not in cells.obsm


@pytest.mark.parametrize("seed", range(2))
def test_a_sampled_map_keeps_rare_types_and_gradients_on_any_threads(seed):
    adata = nc.datasets.simulate_cells(3000, 800, 4, depth=3000, num_gradients=1, seed=seed)
    rare = adata.obs["label"] == "type3"
    adata = adata[~rare | (rare.cumsum() <= 20)].copy()
    options = {"groupby": "label", "max_cells": 400, "random_state": seed}
    nc.tl.nbtsne(adata, n_jobs=2, **options)
    places = adata.obsm["X_nbtsne"]
    assert 400 <= adata.uns["nbtsne"]["laid_out"] < 800
    assert len(np.unique(places, axis=0)) == adata.n_obs and agreement(adata) > 0.99
    along = adata.obs["position"].groupby(adata.obs["label"], observed=True).transform("std") > 0
    position = adata.obs["position"][along].to_numpy()
    near = NearestNeighbors(n_neighbors=15).fit(places[along]).kneighbors(return_distance=False)
    assert np.corrcoef(position, position[near].mean(axis=1))[0, 1] > 0.7
    again = nc.tl.nbtsne(adata, n_jobs=1, copy=True, **options)
    np.testing.assert_array_equal(again.obsm["X_nbtsne"], places)


def test_a_sampled_map_does_not_draw_arbitrary_groups_apart():
    adata = nc.datasets.simulate_cells(3000, 800, 1, depth=3000)
    adata.obs["half"] = np.resize(["a", "b"], 3000)
    nc.tl.nbtsne(adata, groupby="half", max_cells=600)
    assert agreement(adata, "half", count=100) < 0.56
