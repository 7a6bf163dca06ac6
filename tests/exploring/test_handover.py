import json
import re
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import neurocensus as nc
from neurocensus.cells import viewer_file
from neurocensus.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def run(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Counts in a layer, with awkward annotations and an empty cell, and their clustering."""
    folder = tmp_path_factory.mktemp("handover")
    adata = nc.datasets.simulate_cells(300, 300, 3)
    counts = adata.X.toarray()
    counts[7] = 0
    adata.X, adata.layers["umis"] = None, counts
    adata.obs_names = ["=first", "NA", *(f"c{i}" for i in range(298))]
    adata.var_names = ["Gene1", *adata.var_names[1:]]
    adata.obs["donor"] = np.arange(300) % 3
    adata.obs["sex"] = np.where(adata.obs["donor"] == 0, "f", "m")
    adata.obs["age"] = pd.array([None, *range(299)], "Int64")
    adata.obsm["spatial"] = np.arange(600.0).reshape(300, 2)
    adata.write_h5ad(folder / "counts.h5ad")
    run("cluster", folder / "counts.h5ad", "--layer", "umis", "--out", folder / "found")
    return folder


def test_from_a_result_to_curated_files(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer_file, "_BLOCK_CELLS", 64)
    counts, given = folder / "counts.h5ad", ad.read_h5ad(folder / "counts.h5ad")
    run("name", counts, "--result", folder / "found", "--out", tmp_path / "named")
    names = pd.read_csv(tmp_path / "named/names.csv")
    names["label"] = ["L2/3", "L2/3", "Vip"]
    names.to_csv(tmp_path / "edited.csv", sep=";", index=False)
    options = "--result", folder / "found", "--rename", tmp_path / "edited.csv"
    run("export", counts, *options, "--sample-key", "donor", "--out", tmp_path / "out")

    adata = ad.read_h5ad(tmp_path / "out/annotated.h5ad")
    cells = pd.read_csv(folder / "found/cells.csv")
    labels = cells["type"].map(names.set_index("group")["label"])
    assert list(adata.obs["curated_label"].astype(object).fillna("")) == list(labels.fillna(""))
    x = given.layers["umis"]
    np.testing.assert_array_equal(adata.layers["counts"].toarray(), x)
    totals = np.maximum(x.sum(axis=1, keepdims=True), 1)
    typical = np.median(totals[labels.notna()])
    np.testing.assert_allclose(adata.X.toarray(), np.log1p(x / totals * typical), rtol=1e-5)
    # What cellxgene's loader demands.
    assert adata.obs_names.is_unique and adata.var_names.is_unique and adata.X.dtype == "f4"
    assert all(t == "category" or isinstance(t, np.dtype) for t in adata.obs.dtypes)
    assert np.isfinite(adata.obsm["X_nbtsne"][labels.notna()]).all()
    np.testing.assert_array_equal(adata.obsm["X_spatial"], given.obsm["spatial"])

    sound = labels.where(cells["flag"].isna()) if "flag" in cells else labels
    bulk = ad.read_h5ad(tmp_path / "out/pseudobulk.h5ad")
    expected = pd.DataFrame(x).groupby([given.obs["donor"].to_numpy(), sound]).sum()
    np.testing.assert_array_equal(bulk.X, expected)
    assert list(bulk.obs["sex"]) == list("ffmmmm")
    read = lambda name: pd.read_csv(tmp_path / "out" / name, index_col=0)  # noqa: E731
    np.testing.assert_array_equal(read("pseudobulk_counts.csv").T, expected)
    make_up = pd.crosstab(given.obs["donor"].to_numpy(), sound)
    np.testing.assert_array_equal(read("cells_by_sample.csv"), make_up)
    means = pd.DataFrame(x / totals * totals[sound.notna()].mean()).groupby(sound).mean()
    np.testing.assert_allclose(read("means.csv").T, means, atol=2e-4)
    for group, marker in read("markers.csv").iterrows():
        own = means.loc[:, given.var_names == marker["gene"]]
        assert group in set(own.idxmax())
    assert list(read("loupe_categories.csv")["curated_label"].fillna("")) == list(labels.fillna(""))
    assert read("loupe_projection.csv").shape == (labels.count(), 2)


def test_separation_of_a_shuffled_table_matches_python(folder, tmp_path):
    adata = nc.read(folder / "counts.h5ad", layer="umis")
    adata.obs[["label"]].rename_axis("Barcode")[::-1].to_csv(tmp_path / "labels.csv")
    options = "--result", tmp_path / "labels.csv", "--layer", "umis"
    run("separation", folder / "counts.h5ad", *options, "--out", tmp_path / "out")
    nc.tl.separation(adata, "label")
    found, expected = (
        pd.read_csv(tmp_path / "out/pairs.csv"),
        adata.uns["separation_label"]["pairs"],
    )
    assert list(found["verdict"]) == ["discrete"] * 3
    np.testing.assert_allclose(found["d_prime"], expected["d_prime"])


def test_the_batches_of_a_result_carry_over(folder, tmp_path):
    counts, options = folder / "counts.h5ad", ("--layer", "umis", "--batch-key", "donor,sex")
    run("cluster", counts, *options, "--out", tmp_path / "found")
    run("separation", counts, "--result", tmp_path / "found", "--out", tmp_path / "out")
    records = [json.loads((tmp_path / name / "run.json").read_text()) for name in ("found", "out")]
    assert records[1]["options"]["batch_key"] == records[0]["options"]["batch_key"] is not None


def test_labels_of_other_cells_or_none_are_refused(folder, tmp_path):
    (tmp_path / "labels.csv").write_text("cell,type\nelsewhere,a\n")
    (tmp_path / "names.csv").write_text("group,cells,label\n0,1,Basket\n")
    for options, message in [
        (["--result", folder / "found", "--rename", tmp_path / "names.csv"], "other labels"),
        (["--result", tmp_path / "labels.csv"], "not in the counts"),
        (["--result", tmp_path], "no cells.csv"),
        ([], "Give --result or --labels"),
        (["--labels", "lable"], "no column 'lable'"),
    ]:
        with pytest.raises(nc.InputError, match=message):
            run("name", folder / "counts.h5ad", *options, "--out", tmp_path / "out")


def test_an_export_changes_neither_its_anndata_nor_its_file(analysed, tmp_path):
    before = analysed.obs.copy(), set(analysed.obsm), set(analysed.uns)
    nc.tl.export(analysed, tmp_path, "label")
    assert analysed.obs.equals(before[0]) and (set(analysed.obsm), set(analysed.uns)) == before[1:]
    again = nc.read(tmp_path / "annotated.h5ad", backed=True)
    with pytest.raises(nc.InputError, match="an input"):
        nc.tl.export(again, tmp_path, "label", overwrite=True)


def test_the_manuals_example_finds_the_interferon_response_in_kangs_donors(shared):
    page = (Path(__file__).parents[2] / "docs/handover.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"```python\n(from pydeseq2.*?)```", page, re.DOTALL)
    adata = nc.read(shared / "data" / "tissues" / "kang_pbmc_ifnb.h5ad")
    adata = adata[adata.obs["donor"] != "NA"]
    induced = ["ISG15", "IFIT1", "CXCL10", "MX1"]
    adata = adata[:, adata.var_names.isin(induced) | (np.arange(adata.n_vars) % 50 == 0)].copy()
    adata.obs["cell_type"] = adata.obs["label"]
    adata.obs["treatment"] = adata.obs["batch"].str.upper().str.replace("CONTROL", "CTRL")
    scope = {"adata": adata, "nc": nc}
    exec(code, scope)
    changes = scope["changes"]
    assert len(scope["design"]) == 16 and (changes.loc[induced, "log2FoldChange"] > 4).all()
    assert (changes.loc[induced, "padj"] < 1e-10).all()
