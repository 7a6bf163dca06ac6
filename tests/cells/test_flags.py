"""Empty droplets, doublets, damaged cells and ambient RNA, against planted truth."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from sklearn.metrics import adjusted_rand_score, average_precision_score

import neurocensus as nc
from cells.planting import draw, log_means

MITOCHONDRIAL = 10


def tissue(seed, cells=3000, types=6):
    """With 6% doublets, 4% damaged cells, and ambient RNA."""
    rng = np.random.default_rng(seed)
    means = log_means(rng, types, 800, changed=0.12)
    means[:, :MITOCHONDRIAL] = 2
    label, partner = rng.integers(types, size=(2, cells))
    kind = rng.choice(["", "doublet", "damaged"], cells, p=[0.9, 0.06, 0.04])
    counts = draw(rng, means[label], 2000)
    counts[kind == "doublet"] += draw(rng, means[partner[kind == "doublet"]], 2000)
    outside = np.ix_(kind == "damaged", np.arange(MITOCHONDRIAL, 800))
    counts[outside] = rng.binomial(counts[outside].astype(int), 0.12)
    counts += rng.poisson(0.04 * rng.gamma(2, 0.5, (cells, 1)) * counts.mean(axis=0))
    kind[(kind == "doublet") & (label == partner)] = ""
    names = [f"MT-{g}" if g < MITOCHONDRIAL else f"Gene{g}" for g in range(800)]
    adata = AnnData(sp.csr_matrix(counts), var=pd.DataFrame(index=names))
    adata.obs["label"], adata.obs["partner"], adata.obs["kind"] = label, partner, kind
    return adata


def with_droplets(adata, rng, count=20_000):
    soup = adata.X.sum(axis=0).A1 / adata.X.sum()
    droplets = rng.poisson(rng.lognormal(2.5, 0.9, (count, 1)) * soup).astype(np.float32)
    return AnnData(sp.vstack([adata.X, sp.csr_matrix(droplets)], format="csr"), var=adata.var)


@pytest.fixture(scope="module", params=range(2))
def flagged(request):
    return nc.tl.cluster(tissue(request.param), copy=True)


def test_flagged_cells_keep_a_label_and_make_no_types(flagged):
    obs = flagged.obs
    assert obs["prommt_type"].notna().all() and obs["prommt_cluster"].nunique() == 6
    single = obs[obs["kind"] != "doublet"]
    assert adjusted_rand_score(single["label"], single["prommt_type"]) > 0.98


@pytest.mark.parametrize("flag", ["doublet", "damaged"])
def test_flags_are_right(flagged, flag):
    true, called = flagged.obs["kind"] == flag, flagged.obs["prommt_flag"] == flag
    assert true[called].mean() > 0.9 and called[true].mean() > 0.85
    assert flagged.uns["prommt"]["summary"][flag] == called.sum()


def test_a_doublet_is_scored_and_both_its_types_are_named(flagged):
    obs = flagged.obs
    assert average_precision_score(obs["kind"] == "doublet", obs["prommt_doublet_score"]) > 0.95
    assert (obs["prommt_doublet_with"].notna() == (obs["prommt_flag"] == "doublet")).all()
    holds = pd.crosstab(obs["prommt_type"], obs["label"]).idxmax(axis=1)
    found = obs[(obs["prommt_flag"] == "doublet") & (obs["kind"] == "doublet")]
    named = np.column_stack([holds[found[f"prommt_{c}"]] for c in ("type", "doublet_with")])
    right = np.sort(named) == np.sort(found[["label", "partner"]].to_numpy())
    assert right.all(axis=1).mean() > 0.95


def test_each_cells_counts_are_reported(flagged):
    counts, obs = flagged.X.toarray(), flagged.obs
    np.testing.assert_array_equal(obs["prommt_counts"], counts.sum(axis=1))
    np.testing.assert_array_equal(obs["prommt_genes"], (counts > 0).sum(axis=1))
    share = counts[:, :MITOCHONDRIAL].sum(axis=1) / counts.sum(axis=1)
    np.testing.assert_allclose(obs["prommt_mito_share"], share, rtol=1e-5)


def test_one_option_turns_the_flags_off(cli, tmp_path):
    tissue(0).write_h5ad(tmp_path / "a.h5ad")
    on = cli("cluster", tmp_path / "a.h5ad", "--out", tmp_path / "on")
    off = cli("cluster", tmp_path / "a.h5ad", "--out", tmp_path / "off", "--no-flags")
    flags = pd.read_csv(tmp_path / "on" / "cells.csv")["flag"].value_counts()
    assert f"Flagged: {flags['doublet']} doublet, {flags['damaged']} damaged." in on.stderr
    cells = pd.read_csv(tmp_path / "off" / "cells.csv")
    assert cells["flag"].isna().all() and "Flagged" not in off.stderr
    assert cells["cluster"].nunique() > 6


def test_a_clean_file_is_left_alone():
    adata = nc.datasets.simulate_cells(3000, 1000, 5, num_gradients=2)
    assert np.mean(nc.ProMMT().fit(adata).flags_ != "") < 0.005


def test_mixtures_that_are_common_are_no_doublets():
    rng = np.random.default_rng(0)
    label = rng.integers(3, size=900)
    ends = np.exp(log_means(rng, 2, 800, changed=0.3))
    found = nc.ProMMT().fit(draw(rng, np.log([*ends, ends.mean(axis=0)])[label], 3000))
    assert adjusted_rand_score(label, found.types_) > 0.98 and np.mean(found.flags_ != "") < 0.01


@pytest.mark.parametrize("types", [1, 5])
def test_empty_droplets_change_nothing_and_have_no_label(types):
    adata = nc.datasets.simulate_cells(1000, 600, types)
    found = nc.ProMMT().fit(with_droplets(adata, np.random.default_rng(0)))
    assert np.mean(found.flags_[:1000] == "empty") < 0.01
    assert np.mean(found.flags_[1000:] == "empty") > 0.999
    assert ((found.labels_ < 0) == (found.flags_ == "empty")).all()
    assert found.types_.max() + 1 == types
    assert types == 1 or adjusted_rand_score(adata.obs["label"], found.types_[:1000]) > 0.95


def test_small_cells_are_told_from_the_soup_by_their_genes():
    rng = np.random.default_rng(0)
    label = np.repeat([0, 1], [1000, 150])
    counts = draw(rng, log_means(rng, 2, 600, 0.3)[label], np.where(label, 350, 5000)[:, None])
    found = nc.ProMMT().fit(with_droplets(AnnData(sp.csr_matrix(counts)), rng))
    assert np.mean(found.labels_[1000:1150] >= 0) > 0.85


def test_a_filtered_batch_beside_an_unfiltered_one_is_left_alone():
    adata = nc.datasets.simulate_cells(1500, 600, 3)
    rng = np.random.default_rng(0)
    raw = with_droplets(adata[:800], rng, 8000).X
    shallow = sp.csr_matrix(rng.binomial(adata.X[800:].toarray().astype(int), 0.06))
    batches = np.repeat(["raw", "shallow"], [8800, 700])
    flags = nc.ProMMT().fit(sp.vstack([raw, shallow], format="csr"), batches=batches).flags_
    assert np.mean(flags[800:8800] == "empty") > 0.99 and "empty" not in flags[8800:]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A model of the sound cells in half a tissue, and the other half."""
    adata, path = tissue(0, 5000), tmp_path_factory.mktemp("study") / "model.h5"
    known = adata[:2500]
    nc.tl.cluster(known[known.obs["kind"] == ""].copy(), save_model=path)
    return path, adata[2500:].copy()


def test_assign_flags_likewise(study):
    model, adata = study
    obs = nc.tl.assign(adata, model, copy=True).obs
    for flag in ("doublet", "damaged"):
        true, called = obs["kind"] == flag, obs["assigned_flag"] == flag
        assert true[called].mean() > 0.9 and called[true].mean() > 0.85
        assert obs["assigned_cluster"][called].notna().mean() > 0.95
    scores = obs["assigned_doublet_score"].fillna(0)
    assert average_precision_score(obs["kind"] == "doublet", scores) > 0.9


def test_assign_takes_no_new_type_for_doublets_or_damaged_cells(study):
    sound = study[1][study[1].obs["kind"] == ""]
    known, adata = sound[::2].copy(), sound[1::2].copy()
    nc.tl.assign(adata, nc.tl.train(known[known.obs["label"] != 2], "label"))
    assert (adata.obs["assigned_reason"][adata.obs["label"] == 2] == "unknown type").mean() > 0.95
    assert adata.obs["assigned_flag"].notna().mean() < 0.005


def test_empty_droplets_do_not_sway_assign(study):
    model, adata = study
    adata = adata[adata.obs["kind"] == ""].copy()
    raw = nc.tl.assign(with_droplets(adata, np.random.default_rng(0)), model, copy=True)
    cells, droplets = raw.obs[: adata.n_obs], raw.obs[adata.n_obs :]
    assert (droplets["assigned_flag"] == "empty").all()
    assert droplets[["assigned_type", "assigned_doublet_score"]].isna().all(axis=None)
    kept = (cells["assigned_flag"] != "empty").to_numpy()
    alone = nc.tl.assign(adata[kept].copy(), model, copy=True).obs
    assert kept.mean() > 0.99
    for column in ("assigned_cluster", "assigned_probability"):
        np.testing.assert_array_equal(cells[column][kept], alone[column])


def test_the_same_option_turns_assigns_flags_off(study, cli, tmp_path):
    model, adata = study
    with_droplets(adata, np.random.default_rng(0), 8000).write_h5ad(tmp_path / "a.h5ad")
    on = cli("assign", model, tmp_path / "a.h5ad", "--out", tmp_path / "on")
    off = cli("assign", model, tmp_path / "a.h5ad", "--out", tmp_path / "off", "--no-flags")
    flags = pd.read_csv(tmp_path / "on" / "cells.csv")["flag"].value_counts()
    assert f"Flagged: {flags['empty']:,} empty, {flags['doublet']} doublet" in on.stderr
    cells = pd.read_csv(tmp_path / "off" / "cells.csv")
    assert cells[["flag", "doublet_score"]].isna().all(axis=None) and "Flagged" not in off.stderr
    assert cells["runner_up"][adata.n_obs :].notna().mean() > 0.9
