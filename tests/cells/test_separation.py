"""Discrete or continuous, on labels that the user brings."""

import anndata
import numpy as np
import pandas as pd
import pytest

import neurocensus as nc
from neurocensus.datasets import simulate_cells


def pairs_of(adata, labels, **options):
    adata.obs["groups"] = labels
    nc.tl.separation(adata, "groups", **options)
    return adata.uns["separation_groups"]["pairs"]


@pytest.mark.parametrize("seed", range(3))
def test_a_random_halving_is_not_discrete(seed):
    pairs = pairs_of(simulate_cells(800, 800, 1, seed=seed), np.arange(800) % 2)
    assert list(pairs["verdict"]) == ["continuous"]
    assert abs(pairs["d_prime"][0]) < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_a_gradient_cut_in_two_is_not_discrete(seed):
    adata = simulate_cells(1500, 1000, 1, num_gradients=1, depth=4000, seed=seed)
    pairs = pairs_of(adata, adata.obs["position"] > 0)
    assert list(pairs["verdict"]) == ["continuous"]
    assert 2 < pairs["d_prime"][0] < 3.8  # a uniform continuum without noise gives 3.46


def test_planted_types_are_discrete_and_the_scores_show_it(adata, tmp_path):
    pairs = pairs_of(adata, adata.obs["label"], max_cells=40)
    assert len(pairs) == 6 and set(pairs["verdict"]) == {"discrete"}
    adata.write_h5ad(tmp_path / "saved.h5ad")
    scores = anndata.read_h5ad(tmp_path / "saved.h5ad").uns["separation_groups"]["scores"]
    for pair in pairs.itertuples():
        own = scores[(scores["first"] == pair.first) & (scores["second"] == pair.second)]
        low, high = (own["score"][own["group"] == group] for group in (pair.first, pair.second))
        assert len(low) == len(high) == 40
        assert (low.mean(), high.mean()) == pytest.approx((0, 1), abs=0.25)
        d_prime = (high.mean() - low.mean()) / np.sqrt((low.var() + high.var()) / 2)
        assert pair.d_prime == pytest.approx(d_prime, rel=0.03)


def test_missing_labels_single_cells_and_restrict_to(adata):
    labels = adata.obs["label"].astype(object)
    labels.iloc[:50], labels.iloc[50] = None, "lone"
    pairs = pairs_of(adata, labels)
    assert not (pairs[(pairs["first"] == "lone")]["verdict"] == "discrete").any()
    pairs = pairs_of(adata, labels, restrict_to=("label", ["type2", "type3"]))
    assert {*pairs["first"], *pairs["second"]} - {"lone"} == {"type2", "type3"}


def test_many_groups_are_compared_with_neighbours_only(adata):
    pairs = pairs_of(adata, np.arange(adata.n_obs) % 60, num_neighbours=2)
    assert len(pairs) <= 60 * 3
    assert pd.concat([pairs["first"], pairs["second"]]).nunique() == 60


def test_one_group_is_refused(adata):
    with pytest.raises(nc.InputError, match="two groups"):
        pairs_of(adata, "all")


def test_flagged_doublets_do_not_fill_the_valley():
    cells = simulate_cells(600, 800, 2)
    first, second = (cells[cells.obs["label"] == label].X[:80] for label in ("type0", "type1"))
    adata = anndata.concat([cells, anndata.AnnData(first + second, var=cells.var)])
    adata.obs["prommt_flag"] = pd.Categorical([None] * 600 + ["doublet"] * 80)
    found = pairs_of(adata, [*cells.obs["label"], *["type0"] * 80])
    assert found["d_prime"][0] == pytest.approx(pairs_of(cells, cells.obs["label"])["d_prime"][0])
