"""Bad counts get one clear message, and odd but valid ones get a result."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

import neurocensus as nc

presets = pytest.mark.parametrize("preset", ["standard", "paper"])


def with_value(value):
    def spoil(counts):
        counts[301, 7] = value
        return counts

    return spoil


def normalised(counts):
    return counts / counts.sum(axis=1, keepdims=True) * 1e4


def scaled(counts):
    return (counts - counts.mean(axis=0)) / (counts.std(axis=0) + 1)


FAULTS = {
    "negative": (with_value(-1), "not be negative.*cell 301.*gene 7"),
    "nan": (with_value(np.nan), "NaN.*cell 301"),
    "infinite": (with_value(np.inf), "infinite.*cell 301"),
    "huge": (with_value(1e20), "at most 1e9"),
    "logged": (lambda counts: np.log1p(normalised(counts)), "log-normalised"),
    "normalised": (normalised, "look normalised"),
    "scaled": (scaled, "scaled"),
    "all zero": (np.zeros_like, "Every cell is empty"),
    "no cells": (lambda counts: counts[:0], "no cells"),
    "no genes": (lambda counts: counts[:, :0], "no genes"),
}


def assert_refused(cli, folder, message, *arguments):
    before = set(folder.rglob("*"))
    run = cli("cluster", *arguments, "--out", folder / "results" / "today")
    assert run.status == 2
    assert pd.Series(run.errors).str.contains(message).tolist() == [True], run.stderr
    assert set(folder.rglob("*")) == before


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_matrix, sp.csc_matrix])
@pytest.mark.parametrize("fault", FAULTS)
def test_bad_values_are_refused(planted, fault, layout, cli, tmp_path):
    spoil, message = FAULTS[fault]
    adata = AnnData(layout(spoil(planted.X.toarray())))
    adata.write_h5ad(tmp_path / "bad.h5ad")
    with pytest.raises(nc.InputError, match=message):
        nc.tl.cluster(adata)
    assert adata.obs.columns.empty and not adata.uns
    assert_refused(cli, tmp_path, message, tmp_path / "bad.h5ad")


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("layout", [sp.csr_matrix, sp.csc_matrix])
@pytest.mark.parametrize(
    ("part", "value"), [("indices", 600), ("indices", -1), ("indptr", 10**8), ("indptr", -5)]
)
def test_corrupt_indices_are_refused(planted, part, value, layout, compression, cli, tmp_path):
    adata = AnnData(layout(planted.X.copy()))
    adata.write_h5ad(tmp_path / "bad.h5ad", compression=compression)
    with h5py.File(tmp_path / "bad.h5ad", "r+") as file:
        file["X"][part][301] = value
    getattr(adata.X, part)[301] = value
    with pytest.raises(nc.InputError, match="corrupt"):
        nc.tl.cluster(adata)
    assert_refused(cli, tmp_path, "corrupt", tmp_path / "bad.h5ad")


def test_a_refusal_in_a_real_process_has_no_traceback(planted, command, tmp_path):
    AnnData(-planted.X).write_h5ad(tmp_path / "bad.h5ad")
    run = command("cluster", tmp_path / "bad.h5ad", "--out", tmp_path / "out")
    assert (run.returncode, run.stdout) == (2, "")
    assert run.stderr.count("Error:") == 1 and "Traceback" not in run.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--batch-key", "donor"], "no column 'donor'.*label"),
        (["--init", "leiden"], "no column 'leiden'"),
        (["--layer", "counts"], "no layer 'counts'"),
        (["--memory", "0.01"], "Raise --memory"),
        (["--preset", "paper", "--batch-key", "label"], "no batch effects"),
    ],
)
def test_bad_options_are_refused_by_the_command(counts_file, options, message, cli, tmp_path):
    assert_refused(cli, tmp_path, message, counts_file, *options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "fast"}, "preset"),
        ({"rounds": -1}, "rounds"),
        ({"min_cells": 2.5}, "min_cells"),
        ({"random_state": -1}, "seed"),
        ({"layer": "counts"}, "no layer"),
        ({"mask_var": np.ones(3, bool)}, "600 genes"),
        ({"mask_var": np.zeros(600, bool)}, "no genes"),
        ({"restrict_to": ("label", ["type9"])}, "type9"),
        ({"restrict_to": ("label", [])}, "no cells"),
        ({"restrict_to": "label"}, "restrict_to must be"),
        ({"batch_key": "patchy"}, "1 cells have no value"),
        ({"save_model": "absent/model.h5"}, "absent.*does not exist"),
        ({"checkpoint": "absent/state.h5"}, "absent.*does not exist"),
    ],
)
def test_bad_arguments_are_refused_in_python(adata, options, message):
    adata.obs["patchy"] = [None, *["a"] * (adata.n_obs - 1)]
    with pytest.raises(nc.InputError, match=message):
        nc.tl.cluster(adata, **options)
    assert "prommt" not in adata.uns


@pytest.mark.parametrize("spoil", [FAULTS["logged"][0], scaled])
def test_the_refusal_points_to_a_layer_of_counts(adata, clustered, spoil):
    adata.layers["umis"], adata.X = adata.X, spoil(adata.X.toarray())
    with pytest.raises(nc.InputError, match="layer='umis'"):
        nc.tl.cluster(adata)
    nc.tl.cluster(adata, layer="umis")
    assert adata.obs["prommt_cluster"].equals(clustered.obs["prommt_cluster"])


def test_the_check_can_be_overridden(adata, cli, tmp_path):
    adata.X = normalised(adata.X.toarray())
    adata.write_h5ad(tmp_path / "counts.h5ad")
    nc.tl.cluster(adata, assume_counts=True, rounds=2)
    arguments = "--out", tmp_path / "out", "--assume-counts", "--rounds", 2
    assert cli("cluster", tmp_path / "counts.h5ad", *arguments).status == 0
    cells = pd.read_csv(tmp_path / "out" / "cells.csv")
    assert_array_equal(cells["cluster"], adata.obs["prommt_cluster"].astype(int))


@presets
def test_fractional_counts_are_not_truncated(planted, preset):
    counts = planted.X.copy()
    counts.data *= np.random.default_rng(0).uniform(0.6, 0.99, counts.nnz).astype(np.float32)
    found = nc.ProMMT(preset=preset).fit(counts)
    assert adjusted_rand_score(planted.obs["label"], found.types_) > 0.9
    model = nc.ProMMT(preset=preset, rounds=0).fit(counts).model_.core.fields()
    totals = counts.sum(axis=0).A1
    assert_allclose(model["means"][0] / model["means"].sum(), totals / totals.sum(), 0.15, 2e-5)


@presets
def test_empty_cells_stay_in_the_output_unassigned(adata, preset, cli, tmp_path):
    empty = np.isin(np.arange(adata.n_obs), [0, 17, 599])
    adata.X = sp.csr_matrix(adata.X.multiply(~empty[:, None]))
    adata.write_h5ad(tmp_path / "counts.h5ad")
    run = cli("cluster", tmp_path / "counts.h5ad", "--out", tmp_path / "out", "--preset", preset)
    assert run.status == 0 and "3 cell(s) have no counts" in run.stderr
    cells = pd.read_csv(tmp_path / "out" / "cells.csv", index_col="cell")
    assert list(cells.index) == list(adata.obs_names)
    labels = cells[["cluster", "type", "class", "name", "probability", "runner_up"]]
    assert labels[empty].isna().all(axis=None) and labels[~empty].notna().all(axis=None)
    assert list(cells["flag"] == "empty") == list(empty & (preset == "standard"))


DEGENERATE = {
    "one cell": lambda counts: counts[:1],
    "one count": lambda counts: np.ones((1, 1)),
    "one gene": lambda counts: counts[:, :1] + 1,
    "identical cells": lambda counts: np.tile(counts[0], (100, 1)),
}


@presets
@pytest.mark.parametrize("case", DEGENERATE)
def test_counts_with_nothing_to_split_give_one_cluster(planted, case, preset, cli, tmp_path):
    adata = AnnData(DEGENERATE[case](planted.X.toarray()))
    nc.tl.cluster(adata, preset=preset)
    assert set(adata.obs["prommt_cluster"]) == set(adata.obs["prommt_type"]) == {"0"}
    adata.write_h5ad(tmp_path / "counts.h5ad")
    out = tmp_path / "out"
    assert cli("cluster", tmp_path / "counts.h5ad", "--out", out, "--preset", preset).status == 0
    assert pd.read_csv(out / "clusters.csv")["cells"].tolist() == [adata.n_obs]
    assert cli("assign", out, tmp_path / "counts.h5ad", "--out", tmp_path / "new").status == 0


@presets
@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_few_genes_with_one_name_between_them(preset, cli, tmp_path):
    truth = np.arange(200) % 2
    counts = np.random.default_rng(0).poisson(np.where(np.arange(12) % 2 == truth[:, None], 20, 2))
    AnnData(counts, var=pd.DataFrame(index=["Vip"] * 12)).write_h5ad(tmp_path / "counts.h5ad")
    out = tmp_path / "out"
    assert cli("cluster", tmp_path / "counts.h5ad", "--out", out, "--preset", preset).status == 0
    assert adjusted_rand_score(truth, pd.read_csv(out / "cells.csv")["type"]) == 1
    assert pd.read_csv(out / "clusters.csv")["name"].is_unique
    assert pd.read_csv(out / "genes.csv")["gene"].tolist() == ["Vip"] * 12


@presets
@pytest.mark.filterwarnings("ignore:.*have no counts")
@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=30),
        elements=st.sampled_from([0, 0, 2**-10, 0.5, 1, 2, 50, 2**29]),
    ).filter(np.any),
    st.integers(1, 5),
)
def test_any_counts_give_a_consistent_result(preset, counts, min_cells):
    found = nc.ProMMT(preset=preset, min_cells=min_cells, assume_counts=True).fit(counts)
    used = counts.any(axis=1)
    assert_array_equal(found.labels_ >= 0, used)
    assert_array_equal(np.bincount(found.labels_[used]), found.clusters_["cells"])
    assert ((found.probabilities_[used] >= 0) & (found.probabilities_[used] <= 1)).all()
    assert np.isfinite(found.score_) and np.isfinite(found.genes_["gain"]).all()
    assert np.isin(found.predict(counts), [-1, *range(found.n_clusters_)]).all()
