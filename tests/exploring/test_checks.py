import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import neurocensus as nc
from neurocensus.tl.checks import thin


def test_quality_control_scores_scaled_counts_of_the_articles_genes():
    counts = np.array([[10, 10, 0, 80], [100, 50, 0, 150], [0, 0, 0, 0]])
    adata = ad.AnnData(counts, var=pd.DataFrame(index=["MALAT1", "mt-Co1", "Mt1", "Gad1"]))
    nc.tl.quality_control(adata)
    np.testing.assert_allclose(adata.obs["qc_score"], [40, 100, np.nan])
    assert list(adata.obs["qc_counts"]) == [100, 300, 0]
    assert list(adata.obs["qc_genes"]) == [3, 3, 0]
    assert list(adata.obs["qc_pass"]) == [True, True, False]
    nc.tl.quality_control(adata, max_score=60)
    assert list(adata.obs["qc_pass"]) == [True, False, False]
    with pytest.raises(nc.InputError, match="No gene is called"):
        nc.tl.quality_control(adata[:, 2:], max_score=60)


@pytest.mark.parametrize("model", ["poisson", "negative_binomial"])
def test_mean_variance_follows_the_model_that_drew_the_counts(model):
    rng = np.random.default_rng(0)
    means = rng.lognormal(0, 0.6, (2000, 1)) * rng.lognormal(0, 1, 400)
    means = means if model == "poisson" else rng.gamma(2, means / 2)
    adata = ad.AnnData(rng.poisson(means))
    adata.obs["prommt_cluster"] = "0"
    table = nc.tl.mean_variance(adata)
    assert (table["sd"] / table[model]).median() == pytest.approx(1, abs=0.02)


def test_mean_variance_has_each_genes_dispersion_and_the_batch_factors():
    rng = np.random.default_rng(0)
    batch, r = np.arange(3000) % 2, np.where(np.arange(400) % 2, 0.5, 4)
    factors = rng.lognormal(0, 0.5, (2, 400))[batch]
    means = rng.lognormal(0, 0.4, (3000, 1)) * rng.lognormal(1.5, 0.5, 400) * factors
    adata = ad.AnnData(rng.poisson(rng.gamma(r, means / r)))
    adata.obs["prommt_cluster"], adata.obs["run"] = "0", batch
    adata.uns["prommt"] = {"params": {"batch_key": "run"}, "clusters": None}
    table = nc.tl.mean_variance(adata)
    ratios = (table["sd"] / table["negative_binomial"]).groupby(r).median()
    np.testing.assert_allclose(ratios, 1, atol=0.03)

    adata.uns["prommt"]["params"] = {"preset": "paper"}
    table = nc.tl.mean_variance(adata)
    excess = table["negative_binomial"] ** 2 - table["poisson"] ** 2
    np.testing.assert_allclose(excess, table["mean"] ** 2 / 2)


def test_crosstab_counts_cells_and_shows_agreement_as_a_diagonal():
    obs = pd.DataFrame({"a": list("xxxyyz"), "b": ["2", "2", "1", "1", "1", None]}, list("abcdef"))
    table = nc.tl.crosstab(ad.AnnData(obs=obs), "a", "b")
    assert table.to_dict("split") == {
        "index": ["x", "y"],
        "columns": ["2", "1"],
        "data": [[2, 1], [0, 2]],
    }


def test_thinning_is_binomial_and_keeps_the_mean_of_fractions():
    counts = sp.csr_array(np.tile([20, 0.5], (20_000, 1)))
    thinned = thin(counts, 0.25, np.random.default_rng(0)).toarray()
    np.testing.assert_allclose(thinned.mean(axis=0), [5, 0.125], rtol=0.03)
    assert thinned[:, 0].var() == pytest.approx(20 * 0.25 * 0.75, rel=0.05)
    assert counts.data[0] == 20


def test_fewer_cells_or_counts_reveal_fewer_types(analysed):
    table = nc.tl.saturation(analysed, [0.01, 1]).set_index(["varied", "fraction"])
    assert list(table["cells"]) == [9, 900, 900, 900]
    depth = analysed.X.sum() / 900
    assert table.at[("depth", 0.01), "mean_counts"] == pytest.approx(depth / 100, rel=0.05)
    for varied in "cells", "depth":
        assert table.at[(varied, 1), "clusters"] == analysed.obs["prommt_cluster"].nunique()
        assert table.at[(varied, 0.01), "types"] < table.at[(varied, 1), "types"]
