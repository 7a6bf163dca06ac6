import re

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurocensus as nc
from neurocensus.tl import expression

GENES = ["Ins", "Gcg", "Sst", "Rpl13", "mt-Co1", "Rps6ka1", *(f"Gene{g}" for g in range(60))]


def islet(ambient=0.08):
    """Three types with a hormone each, and one with nothing but the soup and abundant genes."""
    label = np.repeat(["beta", "alpha", "delta", "plain"], [400, 200, 100, 100])
    means = np.full((800, len(GENES)), 10.0)
    means[:, :6] = 0, 0, 0, 20, 20, 0
    for gene, name in enumerate(["beta", "alpha", "delta"]):
        means[label == name, gene] = 150
    means[label == "plain", 3:5] = 90
    means[label == "delta", 5] = 8
    means += np.where(label == "plain", 3, 1)[:, None] * ambient * means.mean(axis=0)
    adata = ad.AnnData(np.random.default_rng(0).poisson(means), var=pd.DataFrame(index=GENES))
    adata.obs["label"] = pd.Categorical(label)
    return adata


def faults(adata, key, names):
    """The genes of names that are no higher in their group than outside it."""
    named = adata.var_names.isin([gene for name in names for gene in re.split("[. ]", name)])
    x = adata[:, named].to_df() / np.asarray(adata.X.sum(axis=1)).reshape(-1, 1)
    found = []
    for group, name in names.items():
        inside = (adata.obs[key] == group).to_numpy()
        for gene in {*name.split(" (")[0].split(".")} & {*x.columns}:
            if x.loc[inside, gene].mean() <= x.loc[~inside, gene].mean():
                found.append((group, gene))
    return found


def test_neither_the_soup_nor_abundant_genes_make_names_or_markers():
    adata = islet()
    names = nc.tl.names(adata, "label").set_index("group")["name"].to_dict()
    assert names == {"alpha": "Gcg", "beta": "Ins", "delta": "Sst.Rps6ka1", "plain": "Unmarked"}
    nc.tl.markers(adata, "label")
    table = adata.uns["rank_genes_groups"]["table"].set_index(["group", "gene"])
    assert (table.loc["plain"].loc[GENES[:5], "score"] <= 0).all()


def test_flagged_cells_shape_neither_names_nor_markers():
    adata = islet()
    flagged = np.arange(800) % 3 == 0
    clean = adata[~flagged].copy()
    adata.X[flagged & (adata.obs["label"] == "plain"), 10] = 5000
    assert "Gene4" in nc.tl.names(adata, "label")["name"].iloc[3]
    adata.obs["prommt_flag"] = pd.Categorical(np.where(flagged, "doublet", None))
    assert nc.tl.names(adata, "label")["name"].equals(nc.tl.names(clean, "label")["name"])
    found, expected = (nc.tl.markers(a, "label", copy=True).uns for a in (adata, clean))
    pd.testing.assert_frame_equal(*(uns["rank_genes_groups"]["table"] for uns in (found, expected)))


@given(st.integers(0, 999), st.integers(2, 12), st.sampled_from([100, 3000]))
def test_names_are_unique_enriched_and_the_same_on_any_threads(seed, num_types, depth):
    adata = nc.datasets.simulate_cells(200, 150, num_types, depth=depth, seed=seed)
    names = nc.tl.names(adata, "label", n_jobs=1).set_index("group")["name"]
    assert names.is_unique and not faults(adata, "label", names)
    assert list(names) == list(nc.tl.names(adata, "label", n_jobs=3)["name"])


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_a_clustering_names_each_level_and_a_merge_keeps_the_larger_name(preset):
    adata = nc.datasets.simulate_cells(600, 600, 6, seed=2)
    nc.tl.cluster(adata, preset=preset)
    for level, column in {"cluster": "name", "type": "type_name", "class": "class_name"}.items():
        names = adata.obs.groupby(f"prommt_{level}", observed=True)[f"prommt_{column}"].first()
        assert names.is_unique and not faults(adata, f"prommt_{level}", names)
        assert len(names) == 1 or names.str.startswith("Gene").all()
    types = adata.uns["prommt"]["types"].sort_values("cells", ascending=False, kind="stable")
    assert set(nc.tl.names(adata)["name"]) == set(types["name"])
    nc.tl.merge_clusters(adata, {"both": list(types["type"].iloc[[0, -1]])}, "prommt_type")
    merged = adata.obs["prommt_type_name"][adata.obs["prommt_type"] == "both"]
    assert set(merged) == {types["name"].iloc[0]}


def test_groups_drawn_at_random_are_unmarked():
    adata = nc.datasets.simulate_cells(4000, 300, 1)
    adata.obs["random"] = np.arange(4000) % 5
    assert nc.tl.names(adata, "random")["name"].str.startswith("Unmarked").all()


def test_markers_are_the_same_when_measured_a_few_genes_at_a_time(monkeypatch):
    whole = nc.tl.markers(islet(), "label", copy=True).uns["rank_genes_groups"]["table"]
    monkeypatch.setattr(expression, "_ENTRIES_PER_PASS", 100)
    parts = nc.tl.markers(islet(), "label", copy=True).uns["rank_genes_groups"]["table"]
    pd.testing.assert_frame_equal(whole, parts, check_dtype=False, atol=1e-4)


def test_known_markers_propose_only_types_that_are_there():
    known = {"Beta": ["INS", "Iapp"], "Alpha": "Gcg", "Delta": ["Sst", "Rps6ka1"], "Sst+": ["Sst"]}
    with pytest.warns(UserWarning, match="Iapp"):
        table = nc.tl.names(islet(), "label", known | {"Absent": ["Gene1", "Gene2"]})
    assert list(table["label"]) == ["Alpha", "Beta", "Delta", "plain"]
    assert list(table["proposal"].isna()) == [False, False, False, True]
    assert list(table.loc[2, ["genes", "runner_up"]]) == ["Sst Rps6ka1", "Sst+"]
    with pytest.raises(nc.InputError, match="No known marker"):
        nc.tl.names(islet(), "label", {"Beta": ["nothing"]})


def test_the_hormones_mark_and_name_barons_islet_cells(shared):
    adata = nc.read(shared / "data" / "cells" / "baron_human1.h5ad")
    hormones = {"alpha": "GCG", "beta": "INS", "delta": "SST", "gamma": "PPY"}
    table = nc.tl.names(adata, "label", hormones | {"macrophage": ["CD68", "HLA-DRA"]})
    proposed = table.dropna(subset="proposal")
    assert list(proposed["group"]) == list(proposed["proposal"]) == [*hormones, "macrophage"]
    assert not faults(adata, "label", table.set_index("group")["name"])

    nc.tl.cluster(adata)
    for level, column in {"cluster": "name", "type": "type_name", "class": "class_name"}.items():
        names = adata.obs.groupby(f"prommt_{level}", observed=True)[f"prommt_{column}"].first()
        assert not faults(adata, f"prommt_{level}", names)
    nc.tl.markers(adata, "prommt_type", n_genes=3)
    types = pd.crosstab(adata.obs["label"], adata.obs["prommt_type"]).idxmax(axis=1)
    for label, gene in hormones.items():
        assert gene in adata.uns["rank_genes_groups"]["names"][types[label]]
