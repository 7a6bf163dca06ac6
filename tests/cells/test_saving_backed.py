"""Saving an AnnData whose counts were left on disk."""

import anndata
import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import neurocensus as nc

pytestmark = pytest.mark.filterwarnings("ignore:Writing zarr")


@pytest.fixture
def atlas(adata):
    adata.var["feature_name"] = adata.var_names
    adata.var_names = [f"ENSMUSG{g:011}" for g in range(600)]
    adata.raw = adata.copy()
    adata = adata[:, :500].copy()
    adata.layers["counts"] = adata.X.copy()
    adata.obsm["X_umap"] = np.arange(1200.0).reshape(600, 2)
    adata.uns["title"] = "An atlas"
    return adata


def write(adata, path):
    adata.write_zarr(path) if path.suffix == ".zarr" else adata.write_h5ad(path)


def load(path):
    return anndata.read_zarr(path) if path.suffix == ".zarr" else anndata.read_h5ad(path)


@pytest.mark.parametrize(
    ("source", "target", "layer", "copy"),
    [
        ("a.h5ad", "a.h5ad", None, False),
        ("a.h5ad", "a.h5ad", ".raw", True),
        ("a.h5ad", "b.h5ad", "counts", False),
        ("a.zarr", "a.zarr", None, True),
        ("a.zarr", "b.zarr", ".raw", False),
    ],
)
def test_labels_are_saved_and_nothing_is_lost(atlas, source, target, layer, copy, tmp_path):
    write(atlas, tmp_path / source)
    adata = nc.read(tmp_path / source, backed=True, layer=layer)
    adata = nc.tl.cluster(adata, copy=True) if copy else nc.tl.cluster(adata) or adata
    adata.obsm["mine"] = np.ones((600, 2))
    write(adata, tmp_path / target)

    saved = load(tmp_path / target)
    for found, expected in [(saved, atlas), (saved.raw, atlas.raw)]:
        assert (found.X != expected.X).nnz == 0
        assert_frame_equal(found.var[expected.var.columns], expected.var)
    assert (saved.layers["counts"] != atlas.X).nnz == 0
    assert set(saved.obsm) == {"X_umap", "mine"} and {"title", "prommt"} < set(saved.uns)
    assert list(saved.obs["prommt_cluster"]) == list(adata.obs["prommt_cluster"])
    assert (saved.raw if layer == ".raw" else saved).var["prommt_selected"].any()
    assert {path.name for path in tmp_path.iterdir()} == {source, target}
    nc.tl.markers(adata, "prommt_cluster")  # The counts are still within reach.


def test_saved_markers_go_with_the_labels_they_describe(clustered, tmp_path):
    path = tmp_path / "a.h5ad"
    nc.tl.markers(clustered, "prommt_cluster", copy=True).write_h5ad(path)
    for rounds, kept in [(50, True), (0, False)]:
        adata = nc.read(path, backed=True)
        nc.tl.cluster(adata, rounds=rounds)
        adata.write(path)
        assert ("rank_genes_groups" in load(path).uns) == kept


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_a_subset_cannot_replace_its_file(atlas, name, tmp_path):
    write(atlas, tmp_path / name)
    subset = nc.read(tmp_path / name, backed=True)[:100]
    for each in (subset, subset.copy()):
        with pytest.raises(nc.InputError, match="would destroy counts"):
            write(each, tmp_path / name)
    with pytest.warns(UserWarning, match="not the counts"):
        write(subset, tmp_path / f"other-{name}")
    assert load(tmp_path / f"other-{name}").n_obs == 100
    assert (load(tmp_path / name).X != atlas.X).nnz == 0


def test_neither_a_moved_file_nor_one_of_another_kind_is_replaced(atlas, tmp_path):
    atlas.write_h5ad(tmp_path / "a.h5ad")
    (tmp_path / "notes.txt").write_text("mine")
    adata = nc.read(tmp_path / "a.h5ad", backed=True)
    with pytest.raises(nc.InputError, match="another kind"):
        adata.write_h5ad(tmp_path / "notes.txt")
    with pytest.raises(nc.InputError, match="another kind"):
        adata.write_zarr(tmp_path)
    with pytest.raises(nc.InputError, match="would destroy counts"):
        adata.write_h5ad((tmp_path / "a.h5ad").rename(tmp_path / "b.h5ad"))
    assert (load(tmp_path / "b.h5ad").X != atlas.X).nnz == 0


def test_a_save_that_fails_leaves_the_file(atlas, tmp_path):
    atlas.write_h5ad(path := tmp_path / "a.h5ad")
    before = path.read_bytes()
    adata = nc.read(path, backed=True)
    adata.uns["cannot be saved"] = object()
    with pytest.raises(Exception, match="No method registered"):
        adata.write_h5ad(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]
