import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import squareform

import neurocensus as nc
from neurocensus.cells.lookup import colours_of

KEY = "prommt_cluster"


def heights(adata):
    names = adata.obs[KEY].cat.categories
    return pd.DataFrame(
        squareform(cophenet(adata.uns[f"dendrogram_{KEY}"]["linkage"])), names, names
    )


def test_renaming_changes_nothing_but_names(analysed):
    names = {"0": "1", "1": "0", 2: "Pvalb basket"}
    renamed = nc.tl.rename_clusters(analysed, names, copy=True)

    def new(labels):
        return [{str(k): v for k, v in names.items()}.get(label, label) for label in labels]

    for column in KEY, "prommt_runner_up":
        assert list(renamed.obs[column]) == new(analysed.obs[column])
    colours = colours_of(analysed, KEY)
    assert colours_of(renamed, KEY) == dict(zip(new(colours), colours.values(), strict=True))
    np.testing.assert_array_equal(heights(renamed), heights(analysed))
    for key, table, column in [
        ("prommt", "clusters", "cluster"),
        ("prommt", "pairs", "second"),
        (f"separation_{KEY}", "scores", "group"),
        ("rank_genes_groups", "table", "group"),
    ]:
        assert list(renamed.uns[key][table][column]) == new(analysed.uns[key][table][column])
    found, before = (a.uns["rank_genes_groups"]["names"] for a in (renamed, analysed))
    assert list(found["0"]) == list(before["1"])


@given(st.data())
def test_any_merge_leaves_everything_consistent(_analysed, data):
    before, groups = _analysed, list(_analysed.obs[KEY].cat.categories)
    members = data.draw(st.lists(st.sampled_from(groups), min_size=2, max_size=4, unique=True))
    adata = nc.tl.merge_clusters(before, {"new": members}, copy=True)
    sizes = before.obs[KEY].value_counts(sort=False)
    heir = sizes[sizes.index.isin(members)].idxmax()
    np.testing.assert_array_equal(adata.obs[KEY] == "new", before.obs[KEY].isin(members))
    assert colours_of(adata, KEY)["new"] == colours_of(before, KEY)[heir]

    old = [heir if group == "new" else group for group in adata.obs[KEY].cat.categories]
    np.testing.assert_array_equal(heights(adata), heights(before).loc[old, old])
    table = adata.uns["prommt"]["clusters"].set_index("cluster")
    assert table["cells"].to_dict() == adata.obs[KEY].value_counts().to_dict()
    for level in "type", "name":
        assert list(table[level][adata.obs[KEY]]) == list(adata.obs[f"prommt_{level}"])
    assert not (adata.obs["prommt_runner_up"] == adata.obs[KEY]).any()
    pairs = adata.uns["prommt"]["pairs"]
    assert {*pairs["first"], *pairs["second"]} <= set(groups) - set(members)
    fresh = nc.tl.markers(adata, copy=True)
    pd.testing.assert_frame_equal(*(a.uns["rank_genes_groups"]["table"] for a in (adata, fresh)))


def test_merging_everything_drops_what_needs_two_groups(analysed):
    with pytest.warns(UserWarning, match="removed"):
        nc.tl.merge_clusters(analysed, {"all": analysed.obs[KEY].cat.categories})
    assert analysed.obs["prommt_type"].nunique() == 1
    assert not {"rank_genes_groups", f"dendrogram_{KEY}"} & set(analysed.uns)


def test_a_merge_that_cannot_measure_markers_changes_nothing(analysed):
    analysed.layers["counts"], labels = analysed.X.copy(), analysed.obs[KEY].copy()
    sc.pp.normalize_total(analysed)
    sc.pp.log1p(analysed)
    with pytest.raises(nc.InputError, match="counts"):
        nc.tl.merge_clusters(analysed, {"new": ["0", "1"]})
    pd.testing.assert_series_equal(analysed.obs[KEY], labels)
    assert "0" in analysed.uns[f"dendrogram_{KEY}"]["categories_ordered"]
    nc.tl.merge_clusters(analysed, ["0", "1"], layer="counts")
    assert analysed.uns["rank_genes_groups"]["names"].dtype.names[0] == "0+1"


@pytest.mark.filterwarnings("ignore:overflow")
def test_scanpys_own_markers_are_renamed(analysed):
    sc.tl.rank_genes_groups(analysed, "label", pts=True, key_added="theirs")
    before = sc.get.rank_genes_groups_df(analysed, "type0", key="theirs")
    nc.tl.rename_clusters(analysed, {"type0": "Sst"}, "label")
    after = sc.get.rank_genes_groups_df(analysed, "Sst", key="theirs")
    pd.testing.assert_frame_equal(after, before)


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        ("rename_clusters", {"0": "1"}, "merge_clusters"),
        ("rename_clusters", {"99": "x"}, "no group '99'"),
        ("rename_clusters", {"0": " "}, "empty"),
        ("merge_clusters", {"2": ["0", "1"]}, "already called '2'"),
        ("merge_clusters", {"a": ["0", "1"], "b": ["1", "2"]}, "cannot be both"),
    ],
)
def test_slips_are_refused(analysed, function, argument, message):
    with pytest.raises(nc.InputError, match=message):
        getattr(nc.tl, function)(analysed, argument)


def test_the_tree_of_any_labels_joins_halves_of_a_type_first(analysed):
    halves = np.where(np.arange(analysed.n_obs) % 2, "a", "b")
    analysed.obs["halves"] = halves + analysed.obs["label"].astype(str)
    nc.tl.tree(analysed, "halves")
    leaves = [leaf[1:] for leaf in analysed.uns["dendrogram_halves"]["categories_ordered"]]
    assert leaves[::2] == leaves[1::2]


def test_the_tree_of_the_clusters_is_that_of_the_clustering(analysed):
    own = analysed.uns.pop("dendrogram_prommt_cluster")
    nc.tl.tree(analysed, "prommt_cluster")
    rebuilt = analysed.uns["dendrogram_prommt_cluster"]
    assert list(rebuilt["categories_ordered"]) == list(own["categories_ordered"])
    np.testing.assert_allclose(rebuilt["linkage"], own["linkage"], rtol=0.02)
