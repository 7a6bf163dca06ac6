"""model.h5, and labelling new cells with it."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

import neurocensus as nc
from cells import reference
from neurocensus.cells import checkpoint
from neurocensus.datasets import simulate_cells

# From `simulate_cells(200, 200, 3, num_batches=2)`. Later versions must open them as they are.
SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model of four types, new cells of those, and cells of a fifth."""
    adata = simulate_cells(2400, 1000, 5, depth=3000, seed=5)
    adata.var["gene_ids"] = [f"ENSMUSG{g:011}" for g in range(adata.n_vars)]
    novel, first_half = adata.obs["label"] == "type4", np.arange(adata.n_obs) < 1600
    path = tmp_path_factory.mktemp("model") / "model.h5"
    nc.tl.cluster(adata[first_half & ~novel], save_model=path, copy=True)
    return path, adata[~first_half & ~novel].copy(), adata[novel].copy()


def assigned(adata, model, **options):
    return nc.tl.assign(adata, model, copy=True, **options).obs["assigned_type"].cat.codes.values


def assert_recovers(truth, labels, least=0.95):
    kept = labels >= 0
    assert kept.mean() > 0.95 and adjusted_rand_score(truth[kept], labels[kept]) > least


def test_new_cells_get_their_types(trained):
    model, new, _ = trained
    assert_recovers(new.obs["label"], assigned(new, model))


def test_cells_of_a_new_type_and_empty_cells_are_unassigned(trained):
    model, _, novel = trained
    counts = sp.vstack([novel.X, 0 * novel.X[0]], format="csr")
    obs = nc.tl.assign(AnnData(counts, var=novel.var), model, copy=True).obs
    assert obs["assigned_cluster"].isna().mean() > 0.5
    assert obs["assigned_runner_up"].iloc[:-1].notna().all()
    assert obs.iloc[-1].dropna().to_dict() == {"assigned_reason": "empty", "assigned_flag": "empty"}


@pytest.mark.parametrize("preset", ["standard", "paper"])
def test_a_saved_model_repeats_the_training_labels(planted, preset, tmp_path):
    fitted = nc.ProMMT(preset=preset).fit(planted)
    fitted.save(tmp_path / "model.h5")
    labels = nc.ProMMT.load(tmp_path / "model.h5").predict(planted)
    assert_array_equal(labels, fitted.predict(planted.X))
    assert np.mean(labels == fitted.labels_) > 0.98


def renamed(adata, names, ids=None):
    var = pd.DataFrame({} if ids is None else {"gene_ids": list(ids)}, index=list(names))
    return AnnData(adata.X, var=var)


NAMINGS = {
    "names": lambda a: renamed(a, a.var_names),
    "upper case": lambda a: renamed(a, a.var_names.str.upper()),
    "ids as names": lambda a: renamed(a, a.var["gene_ids"]),
    "ids with versions": lambda a: renamed(a, a.var["gene_ids"] + ".12"),
    "ids before names": lambda a: renamed(a, a.var_names[::-1], a.var["gene_ids"]),
    "unknown genes": lambda a: AnnData(
        sp.hstack([np.full((a.n_obs, 2), 500), a.X], format="csr"),
        var=pd.DataFrame(index=["tdTomato", "Cre", *a.var_names]),
    ),
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_shuffled_genes_are_matched(trained, naming):
    model, new, _ = trained
    shuffled = new[:, np.random.default_rng(0).permutation(new.n_vars)].copy()
    assert_array_equal(assigned(NAMINGS[naming](shuffled), model), assigned(new, model))


def test_genes_whose_names_differ_only_in_case_stay_apart(planted):
    names = [name for pair in range(300) for name in (f"Dl{pair}", f"dl{pair}")]
    fly = renamed(planted, names)
    model = nc.ProMMT().fit(fly)
    assert_array_equal(model.predict(fly[:, ::-1]), model.predict(fly))


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_repeated_names_match_those_made_unique(planted):
    twice = renamed(planted, [f"Gene{g // 2}" for g in range(600)])
    model = nc.ProMMT().fit(twice)
    expected = model.predict(twice)
    twice.var_names_make_unique()
    assert_array_equal(model.predict(twice), expected)
    with pytest.raises(nc.InputError, match="none of the genes"):
        model.predict(twice[:, ::-1])


def test_genes_outside_a_panel_are_not_taken_as_zero(trained):
    model, new, _ = trained
    with pytest.warns(UserWarning, match="informative genes were measured"):
        labels = assigned(new[:, ::4], model)
    assert_recovers(new.obs["label"], labels, least=0.85)
    with pytest.warns(UserWarning, match="informative genes were measured"):
        assert_array_equal(assigned(new, model, mask_var=np.arange(1000) % 4 == 0), labels)


def test_counts_with_other_genes_are_refused(trained):
    model, new, _ = trained
    with pytest.raises(nc.InputError, match="named like Gene0"):
        assigned(renamed(new, "Other" + new.var_names), model)
    with pytest.raises(nc.InputError, match="Name the genes"):
        nc.ProMMT.load(model).predict(new.X[:, :10])


def test_batches_that_were_and_were_not_clustered(tmp_path):
    adata = simulate_cells(1500, 1000, 3, num_batches=3, seed=1)
    new = (adata.obs["batch"] == "batch2").to_numpy()
    nc.tl.cluster(adata[~new], batch_key="batch", save_model=tmp_path / "model.h5", copy=True)
    adata.obs["batch"] = adata.obs["batch"].cat.reorder_categories(["batch2", "batch1", "batch0"])
    labels = assigned(adata, tmp_path / "model.h5", batch_key="batch")
    assert_recovers(adata.obs["label"][~new], labels[~new])
    assert_recovers(adata.obs["label"][new], labels[new])
    assert np.mean(labels[new] < 0) < 0.03


def test_a_new_batch_of_an_unknown_type_is_not_explained_away(shared):
    adata = nc.read(shared / "data" / "cells" / "baron_human1.h5ad")
    novel = (adata.obs["label"] == "endothelial").to_numpy()
    model = nc.ProMMT().fit(adata.X[~novel])
    assert np.mean(model.predict(adata.X[novel], batches=["new"] * novel.sum()) < 0) > 0.7


def test_the_assign_command(trained, cli, tmp_path):
    model, new, _ = trained
    new.write_h5ad(tmp_path / "new.h5ad")
    assert cli("assign", model, tmp_path / "new.h5ad", "--out", tmp_path / "out").status == 0
    cells = pd.read_csv(tmp_path / "out" / "cells.csv")
    assert {"cluster", "probability"} < set(cells) and list(cells["cell"]) == list(new.obs_names)
    assert_array_equal(cells["type"].fillna(-1), assigned(new, model))
    for arguments, message in [
        ((model, tmp_path / "new.h5ad", "--out", model), "is a file"),
        ((tmp_path / "new.h5ad", model, "--out", tmp_path / "swapped"), "is not a model"),
    ]:
        run = cli("assign", *arguments)
        assert run.status == 2 and message in run.errors[0]


def test_the_file_means_what_its_documentation_says():
    adata = simulate_cells(200, 200, 3, num_batches=2)
    with h5py.File(SAMPLES / "model-1.h5") as file:
        assert all(array.dtype.kind in "ifS" for array in file.values())
        model = {name: array[()] for name, array in file.items()} | dict(file.attrs)
    counts = adata.X.toarray()
    depths = counts @ model["depth_weights"]
    scores = reference.log_likelihoods(counts, model, depths, adata.obs["batch"].cat.codes)
    labels = nc.ProMMT.load(SAMPLES / "model-1.h5").predict(adata, batches=adata.obs["batch"])
    assert np.mean(labels == scores.argmax(axis=1)) > 0.9


def test_the_name_of_a_stored_batch_means_nothing():
    adata = simulate_cells(200, 200, 3, num_batches=2)
    adata.obs["other"] = adata.obs["batch"].cat.rename_categories(["a", "b"])
    for key in ("batch", "other"):
        nc.tl.assign(adata, SAMPLES / "model-1.h5", batch_key=key, key_added=key)
    assert_array_equal(adata.obs["batch_probability"], adata.obs["other_probability"])


def test_format_1_still_opens():
    model = nc.ProMMT.load(SAMPLES / "model-1.h5").model_
    assert model.gene_names == [f"Gene{g}" for g in range(200)]
    assert model.batch_names == ["batch0", "batch1"]
    assert model.core.fields()["batch_factors"].shape == (2, 200)
    assert len(checkpoint.load(SAMPLES / "checkpoint-1.h5").integers["labels"]) == 200


def replace(name, values):
    def damage(file):
        changed = values(file.pop(name)[()])
        file[name] = changed

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.attrs.modify("format_version", 99), "Upgrade"),
        (lambda file: file.pop("means"), "damaged"),
        (replace("means", lambda means: means * np.nan), "damaged"),
        (replace("means", lambda means: means[:, 1:]), "damaged"),
        (replace("genes", lambda genes: genes + 200), "damaged"),
        (replace("gene_names", lambda names: names[1:]), "damaged"),
        (replace("batch_names", lambda names: np.append(names, b"more")), "damaged"),
        (replace("types", lambda types: types - 5), "damaged"),
        (replace("types", lambda types: types + 2**30), "damaged"),
    ],
)
def test_damaged_and_newer_models_are_refused(damage, message, tmp_path):
    path = shutil.copy(SAMPLES / "model-1.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        damage(file)
    with pytest.raises(nc.InputError, match=message):
        nc.ProMMT.load(path)
