"""The standard preset against planted truth."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

import neurocensus as nc
from neurocensus.datasets import simulate_cells

seeds = pytest.mark.parametrize("seed", range(3))


def agreement(adata, level="prommt_type"):
    return adjusted_rand_score(adata.obs["label"], adata.obs[level])


def best_f1(members, labels):
    return max(
        2 * np.sum(members & (labels == k)) / (members.sum() + np.sum(labels == k))
        for k in labels.unique()
    )


@seeds
def test_planted_types_are_found(seed):
    adata = nc.tl.cluster(simulate_cells(2000, 1500, 10, seed=seed), copy=True)
    assert agreement(adata) > 0.95
    assert adata.uns["prommt"]["summary"]["converged"]


@pytest.mark.parametrize(("num_cells", "seed"), [(50, 0), (500, 1), (2000, 2), (8000, 3)])
def test_noise_is_one_cluster(num_cells, seed):
    assert nc.ProMMT().fit(simulate_cells(num_cells, 800, 1, seed=seed).X).n_clusters_ == 1


def test_depth_does_not_make_clusters():
    counts = simulate_cells(1500, 800, 1, depth=5000).X.toarray().astype(int)
    counts[::2] = np.random.default_rng(0).binomial(counts[::2], 0.1)
    assert nc.ProMMT().fit(counts).n_clusters_ == 1


@seeds
def test_a_gradient_is_one_type(seed):
    adata = nc.tl.cluster(simulate_cells(2500, 1500, 3, num_gradients=2, seed=seed), copy=True)
    assert agreement(adata) > 0.95
    assert (pd.crosstab(adata.obs["prommt_cluster"], adata.obs["prommt_type"]) > 0).sum(
        axis=1
    ).max() == 1


def test_a_rare_type_is_found():
    adata = simulate_cells(5000, 1000, 2, seed=4)
    rare = (adata.obs["label"] == "type1").to_numpy()
    adata = nc.tl.cluster(adata[~rare | (rare.cumsum() <= 25)], copy=True)
    assert best_f1(adata.obs["label"] == "type1", adata.obs["prommt_type"]) > 0.9


@seeds
def test_batches_do_not_become_types_and_a_type_in_one_batch_survives(seed):
    adata = simulate_cells(2400, 1200, 5, num_batches=3, seed=seed)
    private = adata.obs["label"] == "type1"
    adata = adata[~private | (adata.obs["batch"] == "batch0")].copy()
    nc.tl.cluster(adata, batch_key="batch")
    assert agreement(adata) > 0.95
    assert best_f1(adata.obs["label"] == "type1", adata.obs["prommt_type"]) > 0.9
    nc.tl.cluster(adata)
    assert agreement(adata) < 0.7, "the batches are too mild to test anything"


@seeds
def test_donors_with_effects_of_their_own_in_each_type_do_not_become_types(seed):
    rng = np.random.default_rng(seed)
    label, donor = rng.integers(4, size=2400), rng.integers(3, size=2400)
    types = rng.normal(0, 1.3, 1000) + rng.normal(0, 1.5, (4, 1000)) * (rng.random((4, 1000)) < 0.2)
    donors = rng.normal(0, 0.3, (3, 1000)) + rng.normal(0, 0.2, (4, 3, 1000))
    means = np.exp(types[label] + donors[label, donor])
    means *= 2000 / means.sum(axis=1, keepdims=True)
    found = nc.ProMMT().fit(rng.negative_binomial(4, 4 / (4 + means)), batches=donor)
    assert adjusted_rand_score(label, found.types_) > 0.95


def test_clusters_csv_gives_the_make_up_by_batch(cli, tmp_path):
    adata = simulate_cells(600, 600, 3, num_batches=3)
    adata.obs["batch"] = adata.obs["batch"].cat.rename_categories(["P7/a", "10", "2"])
    adata.write_h5ad(tmp_path / "counts.h5ad")
    out = tmp_path / "out"
    assert (
        cli("cluster", tmp_path / "counts.h5ad", "--out", out, "--batch-key", "batch").status == 0
    )
    cells, clusters = pd.read_csv(out / "cells.csv"), pd.read_csv(out / "clusters.csv")
    for batch in ("P7/a", "10", "2"):
        own = cells["cluster"][adata.obs["batch"].to_numpy() == batch]
        expected = np.bincount(own, minlength=len(clusters))
        assert_array_equal(clusters[f"cells_in_{batch}"], expected)


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_starting_labels_are_used_even_if_some_are_missing(adata, preset):
    adata.obs["known"] = adata.obs["label"].where(np.arange(adata.n_obs) % 3 == 0)
    nc.tl.cluster(adata, preset=preset, init="known", rounds=0)
    assert agreement(adata, "prommt_cluster") > 0.95


def test_wrong_starting_labels_are_corrected(adata):
    adata.obs["guess"] = np.arange(adata.n_obs) % 7
    nc.tl.cluster(adata, init="guess")
    assert agreement(adata) > 0.95


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_restrict_to_clusters_those_cells_alone(adata, preset):
    inside = adata.obs["label"].isin(["type0", "type2"]).to_numpy()
    adata.obs["coarse"] = np.where(inside, "mixed", adata.obs["label"])
    nc.tl.cluster(adata, preset=preset, restrict_to=("coarse", ["mixed"]))
    alone = nc.tl.cluster(adata[inside], preset=preset, copy=True)
    labels = adata.obs["prommt_R_cluster"].astype(str)
    assert list(labels[inside]) == [f"mixed,{k}" for k in alone.obs["prommt_cluster"]]
    assert list(labels[~inside]) == list(adata.obs["coarse"][~inside])
    assert agreement(adata, "prommt_R_type") > 0.95


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_masked_genes_and_spike_ins_have_no_say(planted, preset):
    loud = np.random.default_rng(0).poisson(200 * (np.arange(600) % 2)[:, None], (600, 20))
    names = [*planted.var_names, *(f"Xist{i}" for i in range(10))]
    names += [f"ERCC-{i:05}" for i in range(10)]
    adata = AnnData(sp.hstack([planted.X, loud], format="csr"), var=pd.DataFrame(index=names))
    adata.var["wanted"] = ~adata.var_names.str.startswith("Xist")
    nc.tl.cluster(adata, preset=preset, mask_var="wanted")
    plain = nc.ProMMT(preset=preset).fit(planted.X)
    assert adjusted_rand_score(plain.types_, adata.obs["prommt_type"]) > 0.99
    assert not adata.var["prommt_selected"].iloc[600:].any()


def test_probability_and_runner_up_tell_of_doubt():
    adata = nc.tl.cluster(simulate_cells(3000, 600, 4, depth=250, seed=2), copy=True)
    obs = adata.obs
    stands_for = pd.crosstab(obs["prommt_cluster"], obs["label"]).idxmax(axis=1)
    right, second_right = (
        stands_for[obs[column]].to_numpy() == obs["label"]
        for column in ("prommt_cluster", "prommt_runner_up")
    )
    assert (obs["prommt_runner_up"] != obs["prommt_cluster"]).all()
    assert 0.7 < right.mean() < 0.995
    assert obs["prommt_probability"].mean() == pytest.approx(right.mean(), abs=0.07)
    assert right[obs["prommt_probability"] > 0.99].mean() > 0.95
    assert second_right[~right].mean() > 0.6


def test_min_cells_bounds_the_smallest_cluster(planted):
    assert planted.obs["label"].value_counts().min() < 100
    assert nc.ProMMT(min_cells=100).fit(planted.X).clusters_["cells"].min() >= 100


def test_names_are_unique_genes_that_the_cluster_expresses(clustered):
    table = clustered.uns["prommt"]["clusters"]
    assert table["name"].is_unique
    for cluster, name in zip(table["cluster"], table["name"], strict=True):
        assert 1 <= len(name.split(".")) <= 3
        counts = clustered[:, name.split(".")[-1]].X.toarray().ravel()
        means = pd.Series(counts).groupby(clustered.obs["prommt_cluster"].to_numpy()).mean()
        assert means[cluster] > 2 * means.min()


def test_numbering_does_not_depend_on_the_order_of_cells_or_the_seed(planted, clustered):
    order = np.random.default_rng(0).permutation(planted.n_obs)
    labels = nc.ProMMT(random_state=9).fit(planted.X[order]).labels_
    assert np.mean(labels == clustered.obs["prommt_cluster"].cat.codes.to_numpy()[order]) > 0.98
