"""Counts on disk give the result that they give in memory."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import neurocensus as nc
from neurocensus.cells.fitting import share_memory
from neurocensus.cells.storage import disk, open_source

LAYOUTS = {"csr": sp.csr_matrix, "csc": sp.csc_matrix, "dense": lambda matrix: matrix.toarray()}
COLUMNS = [f"prommt_{name}" for name in ("cluster", "type", "probability", "runner_up")]


def write(adata, folder, layout, kind):
    adata.X = LAYOUTS[layout](adata.X)
    path = folder / ("counts.zarr" if kind == "zarr" else "counts.h5ad")
    if kind == "zarr":
        adata.write_zarr(path)
    else:
        adata.write_h5ad(path, compression=None if kind == "plain" else kind)
    return path


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file take the path of one that is too large for memory."""
    monkeypatch.setattr(disk, "block_entries", lambda memory: 20_000)


@pytest.mark.parametrize("spooled", [False, True])
@pytest.mark.parametrize("kind", ["plain", "gzip", "zarr"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_command_streams_every_format(
    adata, clustered, layout, kind, spooled, cli, tmp_path, request
):
    if spooled:
        request.getfixturevalue("small_blocks")
    path = write(adata, tmp_path, layout, kind)
    assert cli("cluster", path, "--out", tmp_path / "out").status == 0
    cells = pd.read_csv(tmp_path / "out" / "cells.csv")
    assert_array_equal(cells["cluster"], clustered.obs["prommt_cluster"].cat.codes)
    assert_array_equal(
        cells["probability"].astype("f4"), clustered.obs["prommt_probability"].round(4)
    )
    assert set(tmp_path.iterdir()) == {path, tmp_path / "out"}


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_backed_anndata(adata, clustered, layout, mode, tmp_path):
    backed = anndata.read_h5ad(write(adata, tmp_path, layout, "plain"), backed=mode)
    nc.tl.cluster(backed)
    assert backed.isbacked
    assert_frame_equal(backed.obs[COLUMNS], clustered.obs[COLUMNS], check_exact=True)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_view_of_backed_anndata(adata, layout, tmp_path):
    cells, genes = np.arange(600) % 3 > 0, slice(50, None)
    expected = nc.tl.cluster(adata[cells, genes], copy=True)
    view = anndata.read_h5ad(write(adata, tmp_path, layout, "plain"), backed="r")[cells, genes]
    assert_array_equal(nc.ProMMT().fit(view).labels_, expected.obs["prommt_cluster"].cat.codes)
    copied = nc.tl.cluster(view, copy=True)
    assert_frame_equal(copied.obs[COLUMNS], expected.obs[COLUMNS], check_exact=True)
    with pytest.raises(nc.InputError, match="copy=True"):
        nc.tl.cluster(view, progress=pytest.fail)


@pytest.mark.parametrize("kind", ["plain", "zarr"])
def test_counts_left_on_disk_by_read(adata, clustered, kind, tmp_path):
    adata.layers["counts"], adata.X = adata.X, adata.X.log1p()
    on_disk = nc.read(write(adata, tmp_path, "csr", kind), layer="counts", backed=True)
    nc.tl.cluster(on_disk)
    assert on_disk.X is None
    assert_frame_equal(on_disk.obs[COLUMNS], clustered.obs[COLUMNS], check_exact=True)


@pytest.mark.parametrize(
    "index", [np.s_[:100, :], np.s_[::-1, :], np.s_[:, ::-1], np.s_[[0, 2, 1, *range(3, 600)], :]]
)
def test_counts_on_disk_are_not_matched_with_other_cells_or_genes(counts_file, index):
    with pytest.raises(nc.InputError, match="no longer match"):
        nc.tl.cluster(nc.read(counts_file, backed=True)[index].copy())


def test_renaming_cells_and_genes_on_disk_is_harmless(counts_file, clustered):
    adata = nc.read(counts_file, backed=True)
    adata.obs_names, adata.var_names = "s1_" + adata.obs_names, adata.var_names.str.upper()
    nc.tl.cluster(adata)
    assert list(adata.obs["prommt_cluster"]) == list(clustered.obs["prommt_cluster"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_packed_counts_are_read_once(adata, layout, small_blocks, tmp_path):
    counts = adata.X.toarray()
    with h5py.File(write(adata, tmp_path, layout, "gzip")) as file:
        with open_source(file["X"], scratch=tmp_path) as source:
            file.close()
            assert len(list(tmp_path.iterdir())) == 2
            assert_array_equal(source.rows(np.arange(600)).toarray(), counts)
        assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("dtype", ["<u2", "<i8", "<f8", ">f4", "<f2"])
@pytest.mark.parametrize("chunks", [None, (1000,)])
def test_hdf5_types_and_chunks(planted, dtype, chunks, tmp_path):
    counts = planted.X[:100]
    with h5py.File(tmp_path / "counts.h5", "w") as file:
        file.attrs["shape"], file["indptr"] = counts.shape, counts.indptr
        file.create_dataset("data", data=counts.data, dtype=dtype, chunks=chunks)
        file.create_dataset("indices", data=counts.indices, dtype="i8", chunks=chunks)
    with h5py.File(tmp_path / "counts.h5") as file, open_source(file) as source:
        assert (source.rows(np.arange(100)) != counts).nnz == 0


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_offsets_beyond_32_bits(planted, clustered, compression, tmp_path):
    """The counts straddle entry 2^32 of arrays whose start is a hole in the file."""
    counts, first = planted.X, 2**32 - planted.X.nnz // 2
    storage = {"compression": compression, "chunks": (2**16,)} if compression else {}
    with h5py.File(tmp_path / "counts.h5", "w") as file:
        file.attrs["shape"], file["indptr"] = counts.shape, first + counts.indptr.astype(np.int64)
        for name in ("data", "indices"):
            values = getattr(counts, name).astype(np.uint16)
            array = file.create_dataset(name, (first + counts.nnz,), values.dtype, **storage)
            array[first:] = values
    with h5py.File(tmp_path / "counts.h5") as file, open_source(file) as source:
        assert (source.rows(np.arange(600)) != counts).nnz == 0
        assert_array_equal(source.totals(), counts.sum(axis=1).A1)


@pytest.mark.parametrize("kind", ["gzip", "zarr"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_damaged_block_gets_one_message(adata, layout, kind, cli, tmp_path):
    path = write(adata, tmp_path, layout, kind)
    name = "X" if layout == "dense" else "X/indices"
    if kind == "zarr":
        chunk = min(p for p in (path / name).rglob("*") if p.is_file() and p.name[0].isdigit())
        chunk.write_bytes(chunk.read_bytes()[:40])
    else:
        with h5py.File(path) as file:
            start = file[name].id.get_chunk_info(1).byte_offset
        with path.open("r+b") as file:
            file.seek(start)
            file.write(bytes(40))
    run = cli("cluster", path, "--out", tmp_path / "out")
    assert run.status == 2 and len(run.errors) == 1
    assert path.name in run.errors[0] and "damaged" in run.errors[0]
    assert list(tmp_path.iterdir()) == [path]


def test_a_tight_budget_costs_threads_but_not_the_result(planted, clustered):
    with open_source(planted.X) as source:
        assert share_memory(source, 8, 7)[1] == 7
        assert share_memory(source, 0.27, 7)[1] < 7
    labels = nc.ProMMT(memory=0.27, n_jobs=7).fit(planted.X).labels_
    assert_array_equal(labels, clustered.obs["prommt_cluster"].cat.codes)


def test_the_paper_preset_refuses_counts_beyond_its_memory(planted):
    counts = sp.vstack([planted.X] * 30)
    with pytest.raises(nc.InputError, match="paper preset holds all counts"):
        nc.ProMMT(preset="paper", memory=0.33).fit(counts)
