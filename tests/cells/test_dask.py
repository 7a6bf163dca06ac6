"""Counts in Dask arrays, on a scheduler and workers that run as their own processes."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace

import dask
import dask.array as da
import distributed
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from anndata.experimental import read_elem_lazy
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import neurocensus as nc
from neurocensus.cells import checkpoint
from neurocensus.cells.storage import distributed as storage
from neurocensus.cells.storage import open_source


class Cluster:
    """`dask scheduler` and `dask worker` processes on the loopback interface."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        record = folder / "scheduler.json"
        ports = "--port", "0", "--dashboard-address", "127.0.0.1:0"
        self.scheduler = self.start("scheduler", *ports, "--scheduler-file", record)
        while not (record.exists() and record.read_text().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(record.read_text())["address"]

    def start(self, *arguments):
        argv = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        process = self.stack.enter_context(subprocess.Popen(argv, cwd=self.folder))
        self.stack.callback(process.kill)
        return process

    def add_worker(self):
        options = "--no-nanny", "--nthreads", "2", "--dashboard-address", "127.0.0.1:0"
        return self.start("worker", self.address, *options, "--local-directory", self.folder)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("dask"), stack)
        cluster.add_worker()
        cluster.doomed = cluster.add_worker()
        with distributed.Client(cluster.address) as client:
            client.wait_for_workers(2, timeout=120)
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster.address) as client:
        yield client


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(storage, "BLOCK_CELLS", 220)


def lazy(adata, counts):
    return AnnData(counts, obs=adata.obs.copy(), var=adata.var.copy())


def sparse_blocks(adata, chunks, kind=sp.csr_matrix):
    return da.from_array(adata.X.toarray(), chunks=chunks).map_blocks(kind)


ARRAYS = {
    "csr": lambda adata: sparse_blocks(adata, ((100, 0, 30, 250, 220), -1)),
    "csc": lambda adata: sparse_blocks(adata, (-1, 250), sp.csc_matrix),
    "dense tiles": lambda adata: da.from_array(adata.X.toarray().astype(int), chunks=250),
}


@pytest.mark.parametrize("with_client", [False, True])
@pytest.mark.parametrize("layout", ARRAYS)
def test_dask_arrays_give_the_result_in_memory(planted, clustered, layout, with_client, request):
    if with_client:
        request.getfixturevalue("client")
    adata = lazy(planted, ARRAYS[layout](planted))
    nc.tl.cluster(adata)
    assert isinstance(adata.X, da.Array)
    assert_frame_equal(adata.obs, clustered.obs, check_exact=True)


@pytest.mark.parametrize(
    "options",
    [{"preset": "paper", "rounds": 2}, {"batch_key": "batch", "restrict_to": ("some", [True])}],
)
def test_options_work_on_workers(options, client):
    adata = nc.datasets.simulate_cells(700, 500, 3, num_batches=2)
    adata.obs["some"] = np.arange(700) >= 250
    remote = nc.tl.cluster(lazy(adata, sparse_blocks(adata, (220, -1))), copy=True, **options)
    assert_frame_equal(remote.obs, nc.tl.cluster(adata, copy=True, **options).obs, check_exact=True)


def test_the_estimator_takes_an_array_of_unknown_length(planted, client):
    counts = da.from_array(planted.X.toarray(), chunks=(220, -1))
    deep = counts[counts.sum(axis=1) > 1000]
    assert_array_equal(nc.ProMMT().fit(deep).labels_, nc.ProMMT().fit(deep.compute()).labels_)


def test_separation_on_a_lazily_read_file(adata, counts_file, client):
    with h5py.File(counts_file) as file:
        remote = lazy(adata, read_elem_lazy(file["X"], chunks=(200, -1)))
    for each in (adata, remote):
        nc.tl.separation(each, "label")
    assert_frame_equal(*(each.uns["separation_label"]["pairs"] for each in (adata, remote)))


def test_maps_factors_and_markers_are_made_on_the_workers(clustered, client, monkeypatch):
    fetched, fetch = [], storage._Workers.fetch
    monkeypatch.setattr(
        storage._Workers, "fetch", lambda w, c: fetched.append(len(c)) or fetch(w, c)
    )
    near, far = clustered.copy(), lazy(clustered, sparse_blocks(clustered, (220, -1)))
    far.uns = clustered.copy().uns
    genes = list(clustered.var_names[::3])
    for adata in (near, far):
        nc.tl.nbtsne(adata, genes=genes, n_iter=5, assume_counts=True)
        nc.tl.latent_factors(adata, max_cells=200, assume_counts=True)
        nc.tl.markers(adata, assume_counts=True)
    assert not fetched, "no whole rows should travel"
    for key in ("X_nbtsne", "X_nbfactors"):
        assert_array_equal(far.obsm[key], near.obsm[key])
    assert_frame_equal(
        *(a.uns["rank_genes_groups"]["table"] for a in (near, far)), check_exact=True
    )


def test_a_bad_count_on_a_worker_is_named(adata, client):
    adata.X = adata.X.toarray()
    adata.X[501, 3] = -1
    with pytest.raises(nc.InputError, match="cell 501"):
        nc.tl.cluster(lazy(adata, da.from_array(adata.X, chunks=(100, -1))))


@pytest.mark.parametrize(
    ("name", "layout"),
    [("a.h5ad", sp.csr_matrix), ("a.h5ad", sp.csc_matrix), ("a.zarr", sp.csr_matrix.toarray)],
)
def test_the_command_on_a_scheduler(
    adata, clustered, name, layout, cluster, cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    adata.X = layout(adata.X)
    adata.write_zarr(name) if name.endswith("zarr") else adata.write_h5ad(name, compression="gzip")
    assert cli("cluster", name, "--out", "out", "--scheduler", cluster.address).status == 0
    labels = pd.read_csv("out/cells.csv")["cluster"]
    assert_array_equal(labels, clustered.obs["prommt_cluster"].cat.codes)
    assert cli("assign", "out", name, "--out", "far", "--scheduler", cluster.address).status == 0
    assert cli("assign", "out", name, "--out", "near").status == 0
    assert_frame_equal(pd.read_csv("far/cells.csv"), pd.read_csv("near/cells.csv"))


def test_a_damaged_block_on_a_worker_gets_one_message(adata, cluster, cli, tmp_path):
    adata.write_zarr(tmp_path / "a.zarr")
    chunk = min(p for p in (tmp_path / "a.zarr/X/indices").rglob("0") if p.is_file())
    chunk.write_bytes(chunk.read_bytes()[:40])
    run = cli(
        "cluster", tmp_path / "a.zarr", "--out", tmp_path / "b", "--scheduler", cluster.address
    )
    assert run.status == 2 and "a.zarr" in run.errors[0] and "damaged" in run.errors[0]


@pytest.mark.parametrize("fault", ["cannot see", "another version of"])
def test_a_file_that_workers_lack_is_named(planted, counts_file, fault, client, tmp_path):
    """The client has read one file, and the workers find none, or another, under its path."""
    origin = replace(nc.read(counts_file, backed=True).origin, path=tmp_path / "local.h5ad")
    if fault != "cannot see":
        planted[::-1].copy().write_h5ad(origin.path)
    with h5py.File(counts_file) as file:
        counts = storage.lazy_array(origin, file["X"])
    with pytest.raises(nc.InputError, match=rf"{fault} .*local\.h5ad"):
        nc.ProMMT().fit(counts)


def test_a_mistyped_address_gets_one_message(counts_file, cluster, cli, tmp_path):
    address = cluster.address.replace("tcp", "tpc")
    run = cli("cluster", counts_file, "--out", tmp_path, "--scheduler", address)
    assert run.status == 2 and "HOST:PORT" in run.errors[0]


def test_the_loss_of_the_last_worker_ends_the_run(planted, monkeypatch):
    monkeypatch.setattr(storage, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(storage, "GRACE_SECONDS", 0.2)
    options = {"processes": False, "n_workers": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(**options) as local,
        distributed.Client(local),
        pytest.warns(UserWarning, match="no workers"),
        pytest.raises(OSError, match="last Dask worker"),
    ):
        adata = lazy(planted, sparse_blocks(planted, (220, -1)))
        nc.tl.cluster(adata, progress=lambda stage, *_: stage == "Round 1" and local.scale(0))


def test_fractional_and_large_counts_travel_unchanged(planted, client):
    counts = planted.X.toarray()
    counts[0, 0], counts[300, 0] = 0.25, 70_000
    cells = np.array([599, 300, 0, 300, 7])
    with open_source(da.from_array(counts, chunks=(220, -1))) as source:
        assert_array_equal(source.rows(cells).toarray(), counts[cells])


def test_workers_are_left_empty(planted, client):
    nc.tl.cluster(lazy(planted, sparse_blocks(planted, (220, -1))), rounds=1)
    deadline = time.monotonic() + 30
    while any(client.has_what().values()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_killed_worker_changes_nothing(planted, clustered, cluster, client):
    held = []

    def kill(stage, done, total):
        if stage == "Round 1" and cluster.doomed.poll() is None:
            held.extend(client.has_what().values())
            cluster.doomed.kill()
            cluster.doomed.wait()

    adata = lazy(planted, sparse_blocks(planted, (220, -1)))
    nc.tl.cluster(adata, progress=kill, n_jobs=1)
    assert len(held) == 2 and all(held), "both workers should have held counts"
    assert_frame_equal(adata.obs, clustered.obs, check_exact=True)


def test_a_lost_scheduler_ends_the_command_with_one_message(
    counts_file, cluster, cli, tmp_path, monkeypatch
):
    """This ends the cluster, so it comes last."""
    save = checkpoint.save
    monkeypatch.setattr(checkpoint, "save", lambda *a: (save(*a), cluster.scheduler.kill()))
    arguments = "cluster", counts_file, "--out", tmp_path / "out"
    with dask.config.set({"distributed.comm.timeouts.connect": "2s"}):
        run = cli(*arguments, "--scheduler", cluster.address)
    assert run.status == 2 and "Lost the scheduler" in run.errors[0]
    assert "Resuming" in cli(*arguments).stderr
