"""Training on given labels, assigning across batches, and choosing panels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.stats import nbinom

import neurocensus as nc
from neurocensus.cells.model import CellModel

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# The L5 types are alike in every gene, and "Glia" has no subtypes.
MARKERS = {"L5 a": [0], "L5 b": [0], "L5 c": [0], "Pvalb": [1, 2], "Sst": [1, 3], "Glia": [4]}
CLASSES = {"Pvalb": "GABA", "Sst": "GABA", "Glia": "Glia", "Novel": "Novel"}


def tissue(seed, labels=tuple(MARKERS), each=120, shift=0.0, depth=1.0):
    """Genes 10 b to 10 b + 9 are marker block b. ``shift`` moves every gene in every type."""
    base = np.random.default_rng(0).gamma(1, 2, 400) + 0.05
    base[:80] = 0.2
    random = np.random.default_rng(seed)
    names = np.repeat(labels, each)
    means = np.tile(base, (len(names), 1))
    for row, name in zip(means, names, strict=True):
        for block in MARKERS.get(name, [1, 5, 6]):
            row[10 * block : 10 * block + 10] *= 40
    means *= random.lognormal(0, shift, 400) * depth * random.lognormal(0, 0.3, (len(names), 1))
    counts = random.poisson(random.gamma(5, means / 5))
    obs = pd.DataFrame({"class": [CLASSES.get(name, "Glut") for name in names], "label": names})
    obs["subclass"] = obs["label"].where(obs["label"] != "Glia")
    var = pd.DataFrame(index=[f"Gene{g}" for g in range(400)])
    return AnnData(sp.csr_matrix(counts, dtype="f4"), obs=obs.rename(index=str), var=var)


@pytest.fixture(scope="module")
def trained():
    return nc.tl.train(tissue(1), ["class", "subclass"])


def assigned(adata, model, **options):
    obs = nc.tl.assign(adata, model, copy=True, **options).obs
    return obs.filter(like="assigned_").rename(columns=lambda name: name[9:])


def test_accuracy_and_confusion_show_which_labels_are_alike(trained):
    table = trained.accuracy.set_index(["level", "label"])
    assert (table.loc["class", "accuracy"] > 0.99).all()
    fine = table.loc["subclass"]
    assert set(fine.index) == set(MARKERS) - {"Glia"} and (fine["tried"] == 120).all()
    assert (fine.loc[["Pvalb", "Sst"], "accuracy"] > 0.99).all()
    assert fine.loc[["L5 a", "L5 b", "L5 c"], "accuracy"].mean() == pytest.approx(1 / 3, abs=0.1)
    assert trained.confusion["taken_for"].str.startswith("L5").all()


def test_an_unsure_cell_stops_at_its_parent(trained):
    new = tissue(2)
    cells, alike = assigned(new, trained), new.obs["class"] == "Glut"
    assert_array_equal(cells["class"], new.obs["class"])
    assert_array_equal(cells["type"][~alike], new.obs["label"][~alike])
    assert cells["reason"][~alike].isna().all() and cells["probability"][alike].max() < 0.9
    stopped = cells[cells["reason"] == "unsure"]
    assert len(stopped) > alike.sum() / 2 and (stopped["type"] == "Glut").all()
    assert stopped["subclass"].isna().all() and stopped["runner_up"].str.startswith("L5").all()


@pytest.mark.parametrize(("shift", "depth"), [(0, 1), (0.3, 0.3), (0.3, 5)])
def test_a_new_batch_keeps_its_labels_and_a_new_type_gets_none(trained, shift, depth):
    new = tissue(3, [*MARKERS, "Novel"], shift=shift, depth=depth)
    cells, novel = assigned(new, trained), new.obs["label"] == "Novel"
    assert np.mean(cells["class"].astype(str)[~novel] == new.obs["class"][~novel]) > 0.98
    assert np.mean(cells["reason"][novel] == "unknown type") > 0.9


@pytest.mark.parametrize("shift", [0, 0.4, 0.8])
def test_the_shift_of_a_batch_is_measured(trained, shift):
    new = nc.tl.assign(tissue(4, shift=shift), trained, copy=True)
    assert new.uns["assigned"]["summary"]["shifts"] == [pytest.approx(shift, abs=0.15)]


def test_genes_padded_with_zeros_count_as_not_measured(trained):
    new, measured = tissue(5), np.arange(400) % 3 == 0
    padded = AnnData(sp.csr_matrix(new.X.multiply(measured)), obs=new.obs, var=new.var)
    with pytest.warns(UserWarning, match="266 genes are zero throughout"):
        cells = assigned(padded, trained)
    assert_frame_equal(cells, assigned(new[:, measured].copy(), trained), atol=1e-3)
    assert np.mean(cells["class"].astype(str) == new.obs["class"]) > 0.99


def test_genes_that_tell_nothing_apart_are_refused(trained):
    with pytest.raises(nc.InputError, match="too few to tell its types apart"):
        assigned(tissue(6)[:, 100:110].copy(), trained)


def test_one_cell_and_a_label_of_one_cell():
    adata = tissue(7, ["Pvalb", "Sst", "Glia"], each=40)[:81].copy()
    result = nc.tl.train(adata, "label")
    assert result.accuracy.set_index("label").loc["Glia", "tried"] == 0
    for label in ("Pvalb", "Glia"):
        assert list(assigned(tissue(8, [label], each=1), result)["label"]) == [label]


def test_results_do_not_depend_on_threads_or_storage(trained, tmp_path):
    tissue(1).write_h5ad(tmp_path / "a.h5ad")
    backed = nc.read(tmp_path / "a.h5ad", backed=True)
    again = nc.tl.train(backed, ["class", "subclass"], n_jobs=1, save_model=tmp_path / "m.h5")
    for name, values in trained.model.core.fields().items():
        assert_array_equal(again.model.core.fields()[name], values)
    new = tissue(9, shift=0.5)
    expected = assigned(new, trained, n_jobs=3)
    assert_frame_equal(assigned(new, tmp_path / "m.h5", n_jobs=1), expected, check_exact=True)


def test_means_give_the_observed_mean_log_count(trained):
    fields, adata = trained.model.core.fields(), tissue(1)
    counts = adata[adata.obs["label"] == "Glia"].X.toarray()
    scales = fields["typical_depth"] / (counts @ fields["depth_weights"])
    parts = np.flatnonzero(np.array(trained.model.cluster_labels) == "Glia")
    x, r = np.arange(400)[:, None], 1 / fields["dispersions"]
    expected = [
        np.log1p(x.T * fields["typical_depth"] / depth) @ nbinom.pmf(x, r, r / (r + depth * means))
        for depth, means in zip(
            fields["cluster_depths"][parts], fields["means"][parts], strict=True
        )
    ]
    expected = np.average(expected, axis=0, weights=fields["priors"][parts])[0]
    assert_allclose(
        expected[40:50], np.log1p(counts * scales[:, None]).mean(axis=0)[40:50], atol=0.02
    )


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "Name the column"),
        ("absent", "no column"),
        (["label", "class"], "coarse to fine"),
        ("barcode", "measurement or a name"),
        ("same", "two labels"),
        ("reason", "its own column"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    adata = tissue(1, each=10)
    adata.obs = adata.obs.assign(barcode=adata.obs_names, same="a", reason=adata.obs["label"])
    with pytest.raises(nc.InputError, match=message):
        nc.tl.train(adata, labels)


def test_a_panel_covers_each_distinction_and_keeps_to_its_limits(trained):
    genes, accuracy = nc.tl.panel(trained, 10, return_accuracy=True)
    blocks = genes["gene"].str[4:].astype(int) // 10
    assert {0, 2, 3} <= set(blocks) and blocks.iloc[:4].max() <= 4
    assert (accuracy.set_index("label").loc[["Pvalb", "Sst"], "accuracy"] > 0.9).all()
    best = list(genes["gene"][:3])
    limited = nc.tl.panel(trained, 10, require=["Gene399"], forbid=best, min_mean=1, max_mean=7.5)
    assert limited["gene"][0] == "Gene399" and limited["gene"].is_unique
    assert not set(best) & set(limited["gene"]) and limited["mean"][1:].between(1, 7.5).all()
    for options, message in [
        ({"require": ["Gen1"]}, "no gene 'Gen1'"),
        ({"require": best, "forbid": best}, "required and forbidden"),
        ({"min_mean": 1e3}, "Only 0 genes"),
        ({"level": "family"}, "level"),
    ]:
        with pytest.raises(nc.InputError, match=message):
            nc.tl.panel(trained, 10, **options)


def test_the_three_commands(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tissue(1).write_h5ad("atlas.h5ad")
    (new := tissue(2, [*MARKERS, "Novel"])).write_h5ad("new.h5ad")
    assert cli("train", "atlas.h5ad", "--labels", "class, subclass", "--out", "model").status == 0
    assert json.loads(Path("model/run.json").read_text())["result"]["accuracy"]["class"] == 1
    run = cli("assign", "model/model.h5", "new.h5ad", "--out", "labels")
    assert "120 form groups that fit no known type" in run.stderr
    cells = pd.read_csv("labels/cells.csv")
    assert_array_equal(cells["class"].fillna("Novel"), new.obs["class"])
    assert cli("panel", "model", "--genes", 6, "--require", "Gene7,Gene8", "--out", "p").status == 0
    assert list(pd.read_csv("p/panel.csv")["gene"][:2]) == ["Gene7", "Gene8"]
    assert "name their labels" in cli("train", "atlas.h5ad", "--out", "none").errors[0]


def test_a_table_of_means(cli, tmp_path):
    adata = tissue(1, ["Pvalb", "Sst", "Glia"])
    means = adata.to_df().groupby(adata.obs["label"]).mean().T.rename_axis("gene")
    means.to_csv(tmp_path / "means.csv")
    assert cli("train", tmp_path / "means.csv", "--out", tmp_path / "out").status == 0
    new = tissue(2, ["Pvalb", "Sst", "Glia"], shift=0.4, depth=0.3)
    for model in (tmp_path / "out", nc.tl.train(means)):
        assert np.mean(assigned(new, model)["label"].astype(str) == new.obs["label"]) > 0.98


def test_the_articles_classes_keep_their_names(shared, cli, tmp_path):
    path = shared / "data" / "cells" / "harris2018_class_means_92genes.csv"
    assert cli("train", path, "--out", tmp_path).status == 0
    assert CellModel.load(tmp_path).cluster_labels == list(pd.read_csv(path, index_col=0))


def test_renames_and_merges_reach_a_clusterings_model(adata, tmp_path):
    nc.tl.cluster(adata, save_model=tmp_path / "m.h5")
    nc.tl.rename_clusters(adata, {"0": "basket"})
    nc.tl.merge_clusters(adata, {"ivy": ["1", "2"]}, model=tmp_path / "m.h5")
    nc.tl.rename_clusters(adata, {"0": "fast"}, "prommt_type", model=tmp_path / "m.h5")
    cells = assigned(adata, tmp_path / "m.h5")
    for column in ("cluster", "type"):
        assert (
            np.mean(cells[column].astype(str) == adata.obs[f"prommt_{column}"].astype(str)) > 0.98
        )
    assert cells["probability"][cells["cluster"] == "ivy"].mean() > 0.98


def test_renames_and_merges_reach_a_trained_model(trained, tmp_path):
    adata, path = tissue(1), tmp_path / "m.h5"
    trained.model.save(path)
    nc.tl.merge_clusters(adata, {"L5": ["L5 a", "L5 b", "L5 c"]}, "subclass", model=path)
    cells = assigned(adata, path)
    assert_array_equal(cells["subclass"].astype(str), adata.obs["subclass"].astype(str))
    assert cells["probability"].min() > 0.9
    with pytest.raises(nc.InputError, match="not trained on"):
        nc.tl.rename_clusters(adata, {"Sst": "SST"}, "label", model=path)
    assert "Sst" in set(adata.obs["label"])


def test_format_2_still_opens():
    """The sample is the `trained` fixture on the first 100 genes."""
    new = tissue(2)
    cells = assigned(new, Path(__file__).parent / "samples" / "model-2.h5")
    assert np.mean(cells["class"].astype(str) == new.obs["class"]) > 0.98
    assert set(cells["subclass"].cat.categories) == set(MARKERS) - {"Glia"}


def test_blood_is_labelled_across_studies(shared):
    zheng = nc.read(shared / "data" / "cells" / "zheng_pbmc_facs.h5ad")
    kang = nc.read(shared / "data" / "tissues" / "kang_pbmc_ifnb.h5ad")
    kang = kang[kang.obs["batch"] == "CTRL"].copy()
    cells = assigned(kang, nc.tl.train(zheng, "label"))
    for theirs, ours in [
        ("B", "CD19"),
        ("CD14 Mono", "CD14"),
        ("CD4 Naive T", "CD4"),
        ("NK", "CD56"),
    ]:
        assert (
            cells["label"][kang.obs["label"] == theirs].astype(str).str.startswith(ours).mean()
            > 0.7
        )
    without = nc.tl.train(zheng[zheng.obs["label_coarse"] != "NK cell"][::2], "label_coarse")
    left = assigned(zheng, without)["type"].isna().groupby(zheng.obs["label_coarse"] == "NK cell")
    assert left.mean()[True] > 0.9 and left.mean()[False] < 0.03
