"""scanpy's conventions, scikit-learn's, and the files that the command writes."""

import json
import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.cluster import hierarchy
from sklearn.utils.estimator_checks import parametrize_with_checks

import neurocensus as nc

FILES = ["cells.csv", "clusters.csv", "genes.csv", "model.h5", "pairs.csv", "run.json"]
FILES += ["states.csv", "types.csv"]


def test_results_go_where_scanpy_users_look(adata, planted):
    assert nc.tl.cluster(adata, key_added="mine", random_state=3) is None
    assert (adata.X != planted.X).nnz == 0 and adata.X.dtype == planted.X.dtype
    for column in ("mine_cluster", "mine_type", "mine_name", "mine_runner_up"):
        assert all(isinstance(name, str) for name in adata.obs[column].cat.categories)
    assert adata.uns["mine"]["params"]["seed"] == 3
    assert not [key for key in (*adata.obs, *adata.var, *adata.uns) if "prommt" in key]


def test_copy_leaves_the_original(planted, clustered):
    assert "prommt_cluster" in clustered.obs
    assert "prommt_cluster" not in planted.obs and not planted.uns


def test_clustering_again_drops_stale_colours_and_trees(clustered):
    adata = clustered.copy()
    adata.uns["prommt_cluster_colors"] = ["red"] * 4
    nc.tl.cluster(adata, rounds=0)
    assert set(adata.uns) == {"prommt"}


def test_clusters_are_numbered_along_the_tree(clustered):
    linkage = clustered.uns["prommt"]["linkage"]
    assert hierarchy.is_valid_linkage(linkage) and hierarchy.is_monotonic(linkage)
    assert list(hierarchy.leaves_list(linkage)) == list(range(len(linkage) + 1))


@pytest.mark.parametrize("options", [{}, {"restrict_to": ("label", ["type0"])}, {"rounds": 0}])
def test_results_survive_saving(adata, options, tmp_path):
    adata.obs["layer"] = pd.Categorical(np.where(np.arange(adata.n_obs) % 2, "L2/3", "L5"))
    nc.tl.cluster(adata, batch_key="layer", key_added="k", **options)
    adata.write_h5ad(tmp_path / "saved.h5ad")
    loaded = anndata.read_h5ad(tmp_path / "saved.h5ad")
    assert_frame_equal(loaded.obs, adata.obs)
    assert loaded.uns["k"]["params"] == adata.uns["k"]["params"]
    for name in ("clusters", "pairs"):
        tables = loaded.uns["k"][name], adata.uns["k"][name]
        assert_frame_equal(*tables, check_index_type=False)


def test_saved_results_drive_scanpy(clustered, tmp_path):
    import matplotlib

    matplotlib.use("agg")
    import scanpy as sc
    from matplotlib import pyplot

    clustered.copy().write_h5ad(tmp_path / "saved.h5ad")
    adata = anndata.read_h5ad(tmp_path / "saved.h5ad")
    clusters = list(adata.obs["prommt_cluster"].cat.categories)
    axes = sc.pl.dendrogram(adata, "prommt_cluster", show=False)
    assert [label.get_text() for label in axes.get_xticklabels()] == clusters
    plot = sc.pl.dotplot(adata, ["Gene1", "Gene2"], "prommt_cluster", dendrogram=True, show=False)
    assert [label.get_text() for label in plot["mainplot_ax"].get_yticklabels()] == clusters
    adata.obsm["X_map"] = adata.X[:, :2].toarray()
    sc.pl.embedding(adata, "map", color=["prommt_type", "prommt_probability"], show=False)
    pyplot.close("all")


def test_progress_is_reported_and_its_exception_ends_the_run(adata):
    def stop(stage, done, total):
        if stage.startswith("Round"):
            raise TimeoutError(stage)

    with pytest.raises(TimeoutError, match="Round 1"):
        nc.tl.cluster(adata, progress=stop, n_jobs=2)
    assert not adata.uns


def test_the_command_writes_what_python_finds(counts_file, clustered, command, tmp_path):
    run = command("cluster", counts_file, "--out", tmp_path / "out")
    assert (run.returncode, run.stdout) == (0, "") and "Round 1" in run.stderr
    assert [path.name for path in sorted(tmp_path.rglob("*"))] == ["out", *FILES]
    cells = pd.read_csv(tmp_path / "out" / "cells.csv", dtype=str)
    assert list(cells["cell"]) == list(clustered.obs_names)
    for column in ("cluster", "type", "name", "runner_up"):
        assert list(cells[column]) == list(clustered.obs[f"prommt_{column}"])
    record = json.loads((tmp_path / "out" / "run.json").read_text())
    assert record["version"] == nc.__version__ and record["options"]["preset"] == "standard"
    assert record["input"]["cells"] == 600 and record["timings"]["clustering"] > 0


def test_an_earlier_result_is_replaced_only_on_request(counts_file, cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert cli("cluster", counts_file, "--out", tmp_path).status == 0
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    again = "cluster", counts_file, "--out", tmp_path, "--rounds", 0
    refused = cli(*again)
    assert refused.status == 2 and "--overwrite" in refused.errors[0]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert cli(*again, "--overwrite").status == 0
    assert len(pd.read_csv(tmp_path / "clusters.csv")) == 1
    assert set(tmp_path.iterdir()) == set(before)


def test_a_users_own_file_is_not_overwritten_and_no_work_is_wasted(counts_file, cli, tmp_path):
    (tmp_path / "genes.csv").write_text("mine")
    run = cli("cluster", counts_file, "--out", tmp_path)
    assert run.status == 2 and "genes.csv" in run.errors[0] and "Round" not in run.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_names_stay_text_in_a_spreadsheet(adata, cli, tmp_path):
    adata.obs_names = ["=1+1", 'a,"b"', *adata.obs_names[2:]]
    adata.var_names = [f"@é{name}" for name in adata.var_names]
    adata.write_h5ad(tmp_path / "counts.h5ad")
    assert cli("cluster", tmp_path / "counts.h5ad", "--out", tmp_path / "out").status == 0
    cells = pd.read_csv(tmp_path / "out" / "cells.csv")
    assert list(cells["cell"][:2]) == ["'=1+1", 'a,"b"']
    assert cells["name"].str.startswith("'@é").all()


def test_the_estimator_takes_tables_and_can_be_pickled(planted, clustered):
    table = planted.to_df()
    model = pickle.loads(pickle.dumps(nc.ProMMT().fit(table)))
    assert_array_equal(model.labels_, clustered.obs["prommt_cluster"].cat.codes)
    assert list(model.feature_names_in_) == list(planted.var_names)
    with pytest.raises(ValueError, match="batches has 3 values"):
        model.fit(table, batches=[0, 1, 2])


NOT_COUNTS = {
    "check_clustering": "its blobs are standardised, so half of the values are negative",
}


@pytest.mark.filterwarnings("ignore:.*have no counts")
@parametrize_with_checks(
    [nc.ProMMT(assume_counts=True)], expected_failed_checks=lambda _: NOT_COUNTS
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
