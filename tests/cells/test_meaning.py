"""The counts, masks and batches that are used are those meant, and results hold nothing more."""

import json
import os
import warnings

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

import neurocensus as nc
from neurocensus.cells import fitting, inputs
from neurocensus.datasets import simulate_cells


@pytest.mark.parametrize("axis", ["obs", "var"])
@pytest.mark.parametrize("how", ["view", "copy", "in place"])
def test_renamed_and_sorted_annotations_get_no_other_cells_labels(counts_file, axis, how):
    adata = nc.read(counts_file, backed=True)
    setattr(adata, f"{axis}_names", "new_" + getattr(adata, f"{axis}_names"))
    order = np.arange(600)[::-1]
    if how == "in place":
        getattr(adata, f"_inplace_subset_{axis}")(order)  # as scanpy's filters do
    else:
        adata = adata[order] if axis == "obs" else adata[:, order]
    with pytest.raises(nc.InputError, match="no longer match"):
        nc.tl.cluster(adata.copy() if how == "copy" else adata)


@pytest.mark.parametrize("when", ["before", "during"])
@pytest.mark.parametrize("read", [nc.read, anndata.read_h5ad], ids=["ours", "anndata"])
def test_a_replaced_file_lends_no_counts(planted, clustered, when, read, tmp_path):
    path, other = tmp_path / "a.h5ad", tmp_path / "b.h5ad"
    planted.write_h5ad(path)
    anndata.AnnData(planted.X[::-1], planted.obs, planted.var).write_h5ad(other)
    adata = read(path, backed=True if read is nc.read else "r")

    def replace(*_):
        if other.exists():
            other.replace(path)

    if when == "before":
        replace()
    if when == "before" and read is not nc.read:  # which still has the first file open
        nc.tl.cluster(adata)
        assert adata.obs["prommt_cluster"].equals(clustered.obs["prommt_cluster"])
        return
    with pytest.raises(nc.InputError, match="changed or moved since it was read"):
        nc.tl.cluster(adata, progress=replace)
    assert "prommt_cluster" not in adata.obs


@pytest.mark.parametrize("read", [nc.read, anndata.read_h5ad], ids=["ours", "anndata"])
def test_the_working_directory_may_change(planted, clustered, read, tmp_path, monkeypatch):
    for folder, cells in {"a": planted, "b": planted[::-1].copy()}.items():
        (tmp_path / folder).mkdir()
        cells.write_h5ad(tmp_path / folder / "counts.h5ad")
    monkeypatch.chdir(tmp_path / "a")
    adata = read("counts.h5ad", backed=True if read is nc.read else "r")
    os.chdir(tmp_path / "b")
    nc.tl.cluster(adata, save_model="model.h5", progress=lambda *_: os.chdir(tmp_path))
    assert adata.obs["prommt_cluster"].equals(clustered.obs["prommt_cluster"])
    assert (tmp_path / "b" / "model.h5").exists()


@given(st.integers(0, 2**32 - 1))
def test_a_mask_goes_by_its_index(planted, seed):
    random = np.random.default_rng(seed)
    mask = pd.Series(random.random(600) < 0.5, planted.var_names)
    assert_array_equal(inputs.gene_mask(planted, mask.iloc[random.permutation(600)]), mask)
    assert_array_equal(inputs.gene_mask(planted[:, 5:], mask), mask[5:])
    assert_array_equal(inputs.gene_mask(planted, mask.reset_index(drop=True)), mask)
    with pytest.raises(nc.InputError, match="does not name each"):
        inputs.gene_mask(planted, mask.add_prefix("other"))


def test_the_estimators_labels_go_by_their_index(planted):
    start = planted.obs["label"].sample(frac=1, random_state=0)
    labels = nc.ProMMT(rounds=0).fit(planted, init=start).labels_
    assert adjusted_rand_score(planted.obs["label"], labels) > 0.95


def test_a_measurement_is_not_a_batch(adata):
    totals = adata.X.sum(axis=1).A1
    adata.obs = adata.obs.assign(
        total=totals.astype(int),
        share=np.round(totals / totals.max(), 2),
        barcode=adata.obs_names,
        donor=np.r_[np.arange(598) % 40, 40, 41],
        dose=np.resize([0.5, 1, 2.5], 600),
    )
    for key in ("total", "share", "barcode"):
        with pytest.raises(nc.InputError, match="not a batch"):
            nc.tl.cluster(adata, batch_key=key)
    assert [len(inputs.batches(adata, key).categories) for key in ("donor", "dose")] == [42, 3]


@pytest.mark.parametrize(
    ("by", "options", "batch_key"),
    [
        ("label", [], None),
        ("batch", [], "batch"),
        ("batch", ["--no-batches"], None),
        ("label", ["--batch-key", "batch"], "batch"),
    ],
)
def test_files_are_batches_only_if_they_share_types(by, options, batch_key, cli, tmp_path):
    adata = simulate_cells(600, 600, 3, num_batches=2 if by == "batch" else 1)
    adata = adata[np.argsort(adata.obs[by].to_numpy(), kind="stable")]
    for name in adata.obs[by].unique():
        part = adata[adata.obs[by] == name]
        anndata.AnnData(part.X.copy(), part.obs[[]], part.var).write_h5ad(tmp_path / f"{name}.h5ad")
    out = tmp_path / "out"
    assert cli("cluster", *sorted(tmp_path.iterdir()), "--out", out, *options).status == 0
    assert json.loads((out / "run.json").read_text())["options"]["batch_key"] == batch_key
    assert pd.read_csv(out / "clusters.csv").filter(like="cells_in_").to_numpy().sum() == 600
    if not options:
        assert (
            adjusted_rand_score(adata.obs["label"], pd.read_csv(out / "cells.csv")["type"]) > 0.95
        )


def test_results_about_earlier_labels_are_removed(clustered):
    adata = clustered.copy()
    nc.tl.markers(adata, "prommt_cluster")
    nc.tl.markers(adata, "prommt_type", key_added="by_type")
    nc.tl.separation(adata, "prommt_cluster")
    nc.tl.tree(adata, "prommt_type")
    nc.tl.markers(adata, "label", key_added="by_label")
    adata.uns |= {"prommt_cluster_colors": ["red"] * 4, "mine": {"groupby": "prommt_cluster"}}
    nc.tl.cluster(adata, rounds=0)
    assert set(adata.uns) == {"prommt", "by_label", "mine"}


def test_the_limit_of_rounds_is_said(adata):
    with pytest.warns(UserWarning, match="limit of 1 round"):
        nc.tl.cluster(adata, rounds=1)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        nc.tl.cluster(adata)


def test_our_own_fault_is_not_blamed_on_the_input(counts_file, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "fit", lambda *_, **__: int("a bug"))
    with pytest.raises(ValueError, match="a bug"):
        cli("cluster", counts_file, "--out", tmp_path / "out")


@pytest.fixture(scope="module")
def donors(tmp_path_factory):
    adata = simulate_cells(400, 300, 3, num_batches=2)
    adata.obs["batch"] = adata.obs["batch"].cat.rename_categories(["Donor-Ada", "Donor-Bo"])
    path = tmp_path_factory.mktemp("private-folder") / "model.h5"
    nc.tl.cluster(adata, batch_key="batch", save_model=path)
    return adata, path


def test_a_model_holds_nothing_about_donors(donors):
    adata, path = donors
    with h5py.File(path) as file:
        assert file.attrs["format_version"] == 2 and not [key for key in file if "batch" in key]
    assert b"Donor-" not in path.read_bytes()
    model = nc.ProMMT().fit(adata, batches=adata.obs["batch"]).model_
    assert not model.batch_names and not model.core.fields()["batch_factors"].size


def test_uns_and_the_report_hold_no_path_or_unnamed_metadata(donors, cli, tmp_path):
    path = donors[1].with_name("counts.h5ad")
    donors[0].write_h5ad(path)
    adata = nc.read(path, backed=True)
    nc.tl.cluster(adata)
    nc.tl.assign(adata, donors[1])
    assert cli("cluster", path, "--report", "--out", tmp_path).status == 0
    with pd.option_context("display.max_columns", None):
        for text in (repr(adata.uns), (tmp_path / "report.html").read_text(encoding="utf-8")):
            assert "private-folder" not in text and "Donor-" not in text


def test_a_changed_bit_in_any_part_of_a_model_is_noticed(donors, tmp_path):
    image = donors[1].read_bytes()
    with h5py.File(donors[1]) as file:
        places = [a.id.get_chunk_info(0).byte_offset for a in file.values() if a.size]
        places.append(image.index(file.attrs["typical_depth"].tobytes()))
    assert len(places) > 10
    for place in places:
        changed = bytearray(image)
        changed[place] ^= 1
        (tmp_path / "model.h5").write_bytes(changed)
        with pytest.raises(nc.InputError, match="damaged"):
            nc.ProMMT.load(tmp_path / "model.h5")
