"""Files that are cut short, or that claim to be huge, end in a message."""

import gzip
import io
import subprocess
import sys
import tarfile

import h5py
import numpy as np
import pytest

import neurocensus as nc
from files import writers
from neurocensus.io import limits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
import neurocensus as nc
for path in sys.argv[1:]:
    for backed in (False, True):
        try:
            nc.read(path, backed=backed)
            print(path, "was read")
        except nc.InputError as error:
            print("refused", error)
"""


@pytest.mark.parametrize("share", [0, 0.02, 0.51, 0.93])
@pytest.mark.parametrize("name", writers.FORMATS)
def test_truncated_counts(tmp_path, name, share):
    path = writers.FORMATS[name](writers.make_counts(60, 40), tmp_path / name)
    files = [path] if path.is_file() else [p for p in sorted(path.rglob("*")) if p.is_file()]
    if path.is_dir():
        files = [p for p in files if ".mtx" in p.name or p.parent.match("X/data*")]
    for file in files:
        file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(nc.InputError, match=name):
        nc.read(path)


@pytest.mark.parametrize("damage", ["missing", "cut"])
def test_a_zarr_store_that_was_not_copied_whole(tmp_path, damage):
    path = writers.FORMATS["store.zarr"](writers.make_counts(60, 40), tmp_path / "a.zarr")
    chunk = next((path / "X/data").rglob("0"))
    chunk.unlink() if damage == "missing" else chunk.write_bytes(chunk.read_bytes()[:200])
    with pytest.raises(nc.InputError, match="cut short"):
        nc.read(path, backed=True)


def test_truncated_workbook_of_brains(tmp_path):
    path = writers.workbook(tmp_path / "brains", data=[["brain", "starters"], ["a", 1]])
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(nc.InputError, match="cut short"):
        nc.tracing.read(path)


def inflate(path, name, shape):
    with h5py.File(path, "r+") as file:
        attributes = dict(file[name].attrs)
        del file[name]
        file.create_dataset(name, shape, "f4", chunks=True).attrs.update(attributes)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory cap")
def test_headers_that_claim_too_much(tmp_path):
    truth = writers.make_counts()

    def saved(name, size):
        (tmp_path / str(size)).mkdir(exist_ok=True)
        return writers.FORMATS[name](truth, tmp_path / str(size) / name)

    paths = []
    for size in (10**12, 10**10):
        side = round(size**0.5)
        folder = saved("cell_ranger_2", size)
        (folder / "matrix.mtx").write_text(
            f"%%MatrixMarket matrix coordinate integer general\n12 30 {size}\n1 1 1\n"
        )
        paths += [
            folder,
            inflate(saved("csr.h5ad", size), "X/data", (size,)),
            inflate(saved("csc.h5ad", size), "obs/_index", (size,)),
            inflate(saved("dense.h5ad", size), "X", (side, side)),
            inflate(saved("cell_ranger.h5", size), "matrix/data", (size,)),
            inflate(saved("counts.loom", size), "matrix", (side, side)),
        ]
    entry = tarfile.TarInfo("matrix.mtx")
    entry.size = 10**12
    paths.append(tmp_path / "claims.tar.gz")
    paths[-1].write_bytes(gzip.compress(entry.tobuf(tarfile.GNU_FORMAT) + bytes(4096)))
    paths.append(tmp_path / "one_line.csv.gz")
    paths[-1].write_bytes(gzip.compress(b"0," * 5_000_000) * 300)
    done = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["refused"] * 2 * len(paths)


def test_corrupt_indices(tmp_path):
    truth = writers.make_counts()
    truth.X.indices[5] = 10**6
    for name in ("cell_ranger.h5", "old.h5ad"):
        with pytest.raises(nc.InputError, match="corrupt indices"):
            nc.read(writers.FORMATS[name](truth, tmp_path / name))


@pytest.mark.parametrize("place", [0, 5, -1])
@pytest.mark.parametrize("name", ["csr.h5ad", "csc.h5ad", "cell_ranger.h5"])
def test_negative_offsets_in_one_of_two_files(tmp_path, name, place):
    paths = [writers.FORMATS[name](writers.make_counts(), tmp_path / (n + name)) for n in "ab"]
    with h5py.File(paths[1], "r+") as file:
        file["X/indptr" if "X" in file else "matrix/indptr"][place] = -7
    with pytest.raises(nc.InputError, match=r"corrupt|damaged"):
        nc.read(paths)


@pytest.mark.parametrize("error", [ValueError, KeyError, TypeError])
def test_a_mistake_of_ours_is_not_blamed_on_the_file(tmp_path, monkeypatch, error):
    def mistaken(*arguments, **options):
        raise error

    monkeypatch.setattr(limits, "check_matrix", mistaken)
    for name in ("csr.h5ad", "cell_ranger_3", "cells_in_rows.csv"):
        with pytest.raises(error) as raised:
            nc.read(writers.FORMATS[name](writers.make_counts(), tmp_path / name))
        assert raised.type is error


def test_a_table_beyond_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLE_BYTES", 20_000)
    rows = [["brain", "starters"], *([f"m{n}", n] for n in range(5000))]
    packed = writers.gzipped(writers.delimited([rows[1]] * 9000, tmp_path / "a.csv"))
    for path in (packed, writers.workbook(tmp_path / "b", data=rows)):
        with pytest.raises(nc.InputError, match="the limit is 20,000"):
            nc.tracing.read(path)


def test_a_stray_value_in_the_last_cell_of_a_sheet(tmp_path):
    import openpyxl

    path = writers.workbook(tmp_path / "a", data=[["brain", "starters"], ["a", 1], ["b", 2]])
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"] = "x"
    book.save(path)
    assert list(nc.tracing.read(path)["starters"]) == [1, 2]


def test_an_archive_writes_nothing_outside_its_scratch_folder(tmp_path):
    path = tmp_path / "counts.tar"
    with tarfile.open(path, "w") as tar:
        tar.add(writers.cell_ranger(writers.make_counts(), tmp_path / "packed"), "sample")
        tar.addfile(tarfile.TarInfo(str(tmp_path / "escaped")), io.BytesIO())
    assert nc.read(path).n_obs == 30
    assert not (tmp_path / "escaped").exists()


@pytest.mark.parametrize("read", ["counts", "brains"])
def test_files_of_other_kinds(tmp_path, read):
    read = nc.read if read == "counts" else nc.tracing.read
    (tmp_path / "noise.csv").write_bytes(np.random.default_rng(0).bytes(5000))
    (tmp_path / "prose.txt").write_text("Dear colleague,\nthe counts will follow.\n")
    (tmp_path / "seurat.rds").write_bytes(gzip.compress(b"X\n\0\0\0\3"))
    for name in ("noise.csv", "prose.txt", "seurat.rds", "absent.csv"):
        with pytest.raises(nc.InputError, match=name):
            read(tmp_path / name)
