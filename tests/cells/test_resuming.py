"""Interruptions, checkpoints and full disks."""

import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.metrics import adjusted_rand_score

import neurocensus as nc
from neurocensus.cells import checkpoint
from neurocensus.cells.storage import disk
from neurocensus.datasets import simulate_cells

resource = pytest.importorskip("resource", reason="signals and file size limits need POSIX")

# The command, sending itself a signal once the first checkpoint is on disk.
SIGNALLED = """
import os, signal, sys
from neurocensus.cells import checkpoint
from neurocensus.cli import main

signal.signal(signal.SIGINT, signal.default_int_handler)
number, save = int(sys.argv.pop(1)), checkpoint.save
checkpoint.save = lambda *arguments: (save(*arguments), os.kill(os.getpid(), number))
main()
"""


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name[0] != "."}


@pytest.mark.parametrize(
    ("number", "status", "options"),
    [
        (signal.SIGKILL, -9, ["--batch-key", "batch"]),
        (signal.SIGKILL, -9, ["--preset", "paper", "--rounds", "5"]),
        (signal.SIGINT, 130, []),
        (signal.SIGTERM, 143, []),
    ],
)
def test_a_stopped_command_resumes(number, status, options, cli, tmp_path):
    counts, out = tmp_path / "counts.h5ad", tmp_path / "out"
    simulate_cells(800, 500, 5, num_batches=2).write_h5ad(counts)
    arguments = ["cluster", counts, *options, "--out"]
    argv = [sys.executable, "-c", SIGNALLED, str(int(number)), *arguments, out]
    stopped = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert stopped.returncode == status and "Traceback" not in stopped.stderr
    assert not out.exists()
    if number != signal.SIGKILL:
        assert [path.name for path in tmp_path.glob(".*")] == [".out.checkpoint.h5"]

    refused = cli(*arguments, out, "--seed", 1)
    assert refused.status == 2 and ".out.checkpoint.h5 is from other" in refused.errors[0]
    out.mkdir()  # as a job script might, before it tries again
    resumed = cli(*arguments, out)
    assert resumed.status == 0 and "Resuming" in resumed.stderr
    assert "Round 1\n" not in resumed.stderr
    assert not list(tmp_path.rglob(".*"))

    assert cli(*arguments, tmp_path / "whole").status == 0
    for name in ("cells.csv", "clusters.csv", "genes.csv", "pairs.csv", "model.h5"):
        assert (out / name).read_bytes() == (tmp_path / "whole" / name).read_bytes(), name


def test_ctrl_c_reaches_the_core(adata):
    """Another thread raises the signal, and no Python code runs here until the core polls."""
    import _thread

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    counts = np.tile(adata.X.toarray(), (30, 1))
    timer = threading.Timer(0.5, _thread.interrupt_main)
    model = nc.ProMMT(preset="paper", rounds=10**6, n_jobs=2)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            model.fit(np.random.default_rng(0).poisson(counts))
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, before)
    assert not hasattr(model, "labels_")


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((1500, 500), {"batch_key": "batch"}),
        ((500, 500), {"preset": "paper", "rounds": 4}),
        ((500, 500), {"init": "batch"}),
        ((21_000, 120), {"batch_key": "batch"}),
    ],
    ids=["batches", "paper", "init", "sampled"],
)
def test_every_checkpoint_leads_to_the_same_result(size, options, tmp_path, monkeypatch):
    adata = simulate_cells(*size, 5, num_batches=2, seed=2)
    saved, save = [], checkpoint.save

    def keep(path, state):
        saved.append(tmp_path / f"{len(saved)}.h5")
        save(saved[-1], state)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save", keep)
        whole = nc.tl.cluster(adata, checkpoint=tmp_path / "state.h5", copy=True, **options)
    assert len(saved) >= (1 if "init" in options else 2)
    for path in saved:
        resumed = nc.tl.cluster(adata, checkpoint=path, copy=True, n_jobs=1, **options)
        assert_frame_equal(resumed.obs, whole.obs, check_exact=True)
        assert resumed.uns["prommt"]["summary"] == whole.uns["prommt"]["summary"]


@pytest.fixture
def state(adata, tmp_path):
    nc.tl.cluster(adata, checkpoint=tmp_path / "state.h5", copy=True)
    return tmp_path / "state.h5"


@pytest.mark.parametrize(
    "options",
    [
        {"random_state": 1},
        {"preset": "paper"},
        {"min_cells": 6},
        {"batch_key": "label"},
        {"init": "label"},
        {"mask_var": np.arange(600) > 0},
        {"restrict_to": ("label", ["type0"])},
        {"layer": "one more"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_options_or_counts_are_refused(adata, state, options):
    adata.layers["one more"] = adata.X.copy()
    adata.layers["one more"].data[5000] += 1
    before = state.read_bytes()
    with pytest.raises(nc.InputError, match="other counts or options"):
        nc.tl.cluster(adata, checkpoint=state, **options)
    assert state.read_bytes() == before


@pytest.mark.parametrize("name", ["labels", "parents"])
@pytest.mark.parametrize("damage", ["absent", "out of range", "changed byte"])
def test_a_damaged_checkpoint_is_refused(adata, state, name, damage):
    with h5py.File(state, "r+") as file:
        start = file["integers"][name].id.get_chunk_info(0).byte_offset
        if damage == "absent":
            del file["integers"][name]
        elif damage == "out of range":
            file["integers"][name][0] = 10**6
    if damage == "changed byte":
        image = bytearray(state.read_bytes())
        image[start] ^= 1
        state.write_bytes(image)
    with pytest.raises(nc.InputError, match=r"damaged|out of range") as refusal:
        nc.tl.cluster(adata, checkpoint=state)
    # A notebook keeps the last error. That must not lock other threads out of h5py.
    other = threading.Thread(target=lambda: h5py.File(state).close(), daemon=True)
    other.start()
    other.join(20)
    assert not other.is_alive(), refusal.value


@pytest.mark.parametrize("version", [1, 2])
def test_a_released_checkpoint_resumes(version, tmp_path):
    """Version 1 is from the middle of a run, and another engine's: only its labels are taken up."""
    adata = simulate_cells(200, 200, 3, num_batches=2)
    path = shutil.copy(Path(__file__).parent / "samples" / f"checkpoint-{version}.h5", tmp_path)
    adata.obs["saved"] = checkpoint.load(Path(path)).integers["labels"].astype(str)
    reports = []
    options = {"batch_key": "batch", "copy": True}
    resumed = nc.tl.cluster(
        adata, checkpoint=path, progress=lambda stage, *_: reports.append(stage), **options
    )
    assert adjusted_rand_score(adata.obs["label"], resumed.obs["prommt_type"]) > 0.9
    if version == 1:
        started = nc.tl.cluster(adata, init="saved", **options)
        assert_frame_equal(resumed.obs, started.obs)
        assert resumed.uns["prommt"]["summary"] == started.uns["prommt"]["summary"]
    else:
        assert "Round 1" not in reports


def test_another_file_is_not_taken_for_a_checkpoint(adata, counts_file):
    with pytest.raises(nc.InputError, match="not a checkpoint"):
        nc.tl.cluster(adata, checkpoint=counts_file)


@contextmanager
def room_for(num_bytes):
    """Writes beyond this size fail, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (num_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("failing", ["checkpoint", "tables", "unpacking", "archive"])
def test_a_full_disk_leaves_earlier_results(adata, failing, cli, tmp_path, monkeypatch):
    counts, out = tmp_path / "counts.h5ad", tmp_path / "out"
    adata.write_h5ad(counts, compression="gzip")
    assert cli("cluster", counts, "--out", out).status == 0
    before = contents(out)
    if failing == "unpacking":
        monkeypatch.setattr(disk, "block_entries", lambda memory: 20_000)
    if failing == "archive":
        with tarfile.open(tmp_path / "counts.tar", "w") as archive:
            archive.add(counts, counts.name)
        counts = tmp_path / "counts.tar"
    with room_for(5000):
        rounds = 0 if failing == "tables" else 50
        run = cli("cluster", counts, "--out", out, "--overwrite", "--rounds", rounds)
    assert run.status == 2 and "File too large" in run.errors[0] and "damaged" not in run.errors[0]
    assert contents(out) == before and not list(tmp_path.rglob(".*"))


def test_a_full_disk_leaves_the_earlier_checkpoint(state):
    before = state.read_bytes()
    with room_for(1000), pytest.raises(OSError, match="File too large"):
        checkpoint.save(state, checkpoint.load(state))
    assert [path.read_bytes() for path in state.parent.iterdir()] == [before]
