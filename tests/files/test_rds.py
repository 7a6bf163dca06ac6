"""Files that R wrote, by samples/write.R."""

import sys
from pathlib import Path

import numpy as np
import pytest

import neurocensus as nc

pytest.importorskip("rdata")

SAMPLES = Path(__file__).with_name("samples")
COUNTS = np.outer(np.arange(1, 31), np.arange(1, 13)) % 7 // 2
OBJECTS = ["seurat4", "seurat5", "seurat5_split", "experiment"]


@pytest.mark.parametrize("name", [*OBJECTS, "dgCMatrix", "dgTMatrix", "matrix"])
def test_counts_and_names(name, tmp_path):
    adata = nc.read(SAMPLES / f"{name}.rds")
    np.testing.assert_array_equal(adata.X.toarray(), COUNTS)
    assert list(adata.obs_names) == [f"cell{n}" for n in range(1, 31)]
    assert list(adata.var_names) == [f"Tmem{n}" for n in range(1, 13)]
    if name in OBJECTS:
        assert list(adata.obs["donor"]) == ["a", "b"] * 15
        assert set(adata.obs["note"]) == {"Zoë"}
        np.testing.assert_array_equal(adata.obs["age"], [np.nan, *range(2, 31)])
    adata.write_h5ad(tmp_path / "saved.h5ad")


def test_an_assay_is_chosen():
    assert nc.read(SAMPLES / "seurat5.rds", layer="SCT").X.sum() == 2 * COUNTS.sum()
    with pytest.raises(nc.InputError, match=r"no assay 'RNA'.*logcounts, counts"):
        nc.read(SAMPLES / "experiment.rds", layer="RNA")


def test_what_cannot_be_read(tmp_path, monkeypatch):
    (tmp_path / "cut.rds").write_bytes((SAMPLES / "seurat5.rds").read_bytes()[:500])
    with pytest.raises(nc.InputError, match="cut short"):
        nc.read(tmp_path / "cut.rds")
    with pytest.raises(nc.InputError, match="an R list"):
        nc.read(SAMPLES / "list.rds")
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(nc.InputError, match=r"neurocensus\[rds\]"):
        nc.read(SAMPLES / "seurat5.rds")
