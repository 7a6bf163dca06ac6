import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from hypothesis import given
from hypothesis import strategies as st

import neurocensus as nc


@given(st.integers(0, 999), st.integers(2, 5), st.integers(1, 12))
def test_effects_match_a_direct_calculation(seed, num_groups, genes):
    rng = np.random.default_rng(seed)
    counts = rng.negative_binomial(1, 0.2, (40, genes))
    counts[:, 0] += 1
    adata = ad.AnnData(counts)
    adata.obs["group"] = group = rng.permutation(np.arange(40) % num_groups).astype(str)
    nc.tl.markers(adata, "group", n_genes=None)

    x = pd.DataFrame(counts / counts.sum(axis=1)[:, None] * counts.sum(axis=1).mean())
    logs = np.log1p(x).groupby(group)
    mean, variance = logs.mean(), logs.var() + 0.25
    for name, found in adata.uns["rank_genes_groups"]["table"].groupby("group"):
        assert found["score"].is_monotonic_decreasing
        found = found.set_index(found["gene"].astype(int)).sort_index()
        others, spreads = mean.drop(name), variance.drop(name)
        highest = spreads.to_numpy()[others.to_numpy().argmax(axis=0), np.arange(genes)]
        effect = (mean.loc[name] - others.mean()) / np.sqrt(
            (variance.loc[name] + spreads.mean()) / 2
        )
        least = (mean.loc[name] - others.max()) / np.sqrt((variance.loc[name] + highest) / 2)
        size = (effect + least) / 2
        own, rest = x[group == name], x[group != name]
        expected = {
            "effect": effect,
            "least_effect": least,
            "score": size.where(size < 0, size * (1 - rest.mean() / own.mean()).clip(0)),
            "mean": own.mean(),
            "fraction": (own > 0).mean(),
            "fraction_rest": (rest > 0).mean(),
            "log2_fold_change": np.log2((own.mean() + 0.01) / (rest.mean() + 0.01)),
        }
        for column, values in expected.items():
            np.testing.assert_allclose(found[column], values, atol=1e-4, err_msg=column)


def test_a_types_own_gene_beats_one_shared_with_its_sibling():
    group = np.arange(600) % 6
    means = np.full((600, 40), 5.0)
    means[:, 0], means[:, 1] = np.where(group < 2, 12, 0.1), np.where(group == 0, 6, 0.1)
    adata = ad.AnnData(np.random.default_rng(0).poisson(means))
    adata.obs["group"] = group
    nc.tl.markers(adata, "group")
    assert list(adata.uns["rank_genes_groups"]["names"]["0"][:2]) == ["1", "0"]


def test_known_markers_of_sorted_blood_cells(shared):
    adata = nc.read(shared / "data" / "cells" / "zheng_pbmc_facs.h5ad")
    nc.tl.markers(adata, "label", n_genes=10)
    table = adata.uns["rank_genes_groups"]["table"]
    for group, gene in {"CD19": "CD79A", "CD14": "S100A9", "CD56": "GNLY"}.items():
        assert gene in set(table["gene"][table["group"].str.contains(group)])


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_results_survive_a_file_and_drive_scanpy(analysed, tmp_path, suffix):
    nc.tl.rename_clusters(analysed, {"0": "L2/3"})
    nc.tl.tree(analysed, "label")
    getattr(analysed, f"write_{suffix}")(tmp_path / "a")
    adata = getattr(ad, f"read_{suffix}")(tmp_path / "a")
    for key in "X_nbtsne", "X_nbfactors":
        np.testing.assert_array_equal(adata.obsm[key], analysed.obsm[key])
    for key in "nbtsne", "nbfactors", "rank_genes_groups", "qc":
        assert adata.uns[key]["params"] == analysed.uns[key]["params"]

    found = sc.get.rank_genes_groups_df(adata, "L2/3")
    table = analysed.uns["rank_genes_groups"]["table"]
    assert list(found["names"][:100]) == list(table["gene"][table["group"] == "L2/3"])
    assert found["pvals"].isna().all()
    order = list(analysed.uns["dendrogram_prommt_cluster"]["categories_ordered"])
    ax = sc.pl.embedding(adata, "nbtsne", color="prommt_cluster", show=False)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == order
    ax = sc.pl.dendrogram(adata, "prommt_cluster", show=False)
    assert [label.get_text() for label in ax.get_xticklabels()] == order
    assert sc.pl.rank_genes_groups(adata, show=False)[0].get_title().startswith("L2/3")
    for axes in (
        sc.pl.dotplot(adata, ["Gene1"], "prommt_cluster", dendrogram=True, show=False),
        sc.pl.rank_genes_groups_dotplot(adata, n_genes=2, show=False),
        sc.pl.rank_genes_groups_matrixplot(
            adata, n_genes=2, values_to_plot="logfoldchanges", show=False
        ),
    ):
        assert [label.get_text() for label in axes["mainplot_ax"].get_yticklabels()] == order
    assert sc.pl.dotplot(adata, ["Gene1"], "label", dendrogram=True, show=False)
    nc.tl.merge_clusters(adata, {"both": ["L2/3", "1"]})
    assert adata.uns["rank_genes_groups"]["names"].dtype.names[0] == "both"


def test_one_group_has_no_markers(analysed):
    with pytest.raises(nc.InputError, match="only one"):
        nc.tl.markers(analysed, "batch")
