"""States, technologies, batches and levels, against planted truth."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import neurocensus as nc
from cells.planting import draw, log_means

seeds = pytest.mark.parametrize("seed", range(2))


def with_state(rng, share, on, off, num_genes=15):
    """Four types, in each of which some cells have further genes at `on` counts, not `off`."""
    label, state = rng.integers(4, size=2000), rng.random(2000) < share
    counts = draw(rng, log_means(rng, 4, 1000)[label], 2000)
    levels = np.where(state[:, None], on, off) * rng.gamma(2, 0.5, num_genes)
    extra = rng.negative_binomial(5, 5 / (5 + levels * counts.sum(axis=1, keepdims=True) / 2000))
    return AnnData(sp.csr_matrix(np.hstack([counts, extra]), dtype=np.float32)), label, state


@seeds
@pytest.mark.parametrize(("share", "on", "off"), [(0.2, 4, 0.03), (0.35, 30, 3)])
def test_a_state_is_reported_and_makes_no_types(seed, share, on, off):
    adata, label, state = with_state(np.random.default_rng(seed), share, on, off)
    nc.tl.cluster(adata)
    assert adjusted_rand_score(label, adata.obs["prommt_type"]) > 0.95
    states = adata.uns["prommt"]["states"]
    assert set(states["state"]) == {1}
    assert (states["gene"].astype(int)[:8] >= 1000).all()
    assert roc_auc_score(state, adata.obs["prommt_state_1"]) > 0.99
    assert adata.obs["prommt_flag"].isna().mean() > 0.99


def test_a_marker_of_one_type_is_no_state():
    rng = np.random.default_rng(0)
    label = rng.integers(5, size=2500)
    means = np.exp(log_means(rng, 5, 600))
    means[0, :30] += 40
    spill = rng.random((2500, 1)) < 0.15
    found = nc.ProMMT().fit(draw(rng, np.log(means[label] + 0.15 * spill * means[0]), 1500))
    assert pd.crosstab(found.types_, label == 0).min(axis=1).sum() < 10
    assert not found.states_["gene"].astype(int).lt(30).any()


@seeds
def test_genes_that_covary_do_not_cut_a_type(seed):
    rng = np.random.default_rng(seed)
    label = rng.integers(2, size=4000)
    axes = rng.normal(0, 0.3, (4, 1000)) * (rng.random((4, 1000)) < 0.15)
    means = log_means(rng, 2, 1000)[label] + rng.normal(size=(4000, 4)) @ axes
    found = nc.ProMMT().fit(draw(rng, means, 1500))
    assert adjusted_rand_score(label, found.types_) > 0.99
    assert found.n_clusters_ <= 3


def test_a_long_lineage_is_several_types_marked_continuous():
    rng = np.random.default_rng(0)
    time = rng.random((3000, 1))
    waves = 4 * np.exp(-(((time - rng.random(150)) / 0.15) ** 2)) - 2
    adata = AnnData(draw(rng, np.hstack([waves, np.tile(rng.normal(size=450), (3000, 1))]), 1000))
    nc.tl.cluster(adata)
    types = adata.uns["prommt"]["types"]
    assert len(types) >= 4 and (types["continuous_with"] != "").all()
    spans = pd.Series(time[:, 0]).groupby(adata.obs["prommt_type"].to_numpy()).std()
    assert spans.max() < 0.1
    assert adata.obs["prommt_flag"].isna().mean() > 0.98


@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from([5, 50, 400]))
def test_reads_give_the_types_of_their_molecules(seed, per_molecule):
    rng = np.random.default_rng(seed)
    label = rng.integers(4, size=500)
    reads = np.ceil(rng.gamma(draw(rng, log_means(rng, 4, 1500)[label], 4000), per_molecule))
    assert adjusted_rand_score(label, nc.ProMMT().fit(reads).types_) > 0.95


@pytest.mark.parametrize("what", ["cell", "count"])
def test_no_one_cell_or_count_sways_the_fit(what):
    rng = np.random.default_rng(1)
    label = rng.integers(6, size=1500)
    means = log_means(rng, 6, 1000)
    counts = draw(rng, means[label], 1500)
    before = nc.ProMMT().fit(counts).types_
    if what == "cell":
        counts[0] = draw(rng, means[:1], 2e6)
    else:
        counts[0, 7] = 10**6
    assert adjusted_rand_score(before[1:], nc.ProMMT().fit(counts).types_[1:]) > 0.98


@seeds
def test_unbalanced_batches_keep_their_types(seed):
    rng = np.random.default_rng(seed)
    label = rng.integers(3, size=1500)
    batch = (rng.random(1500) < np.array([0.05, 0.5, 0.95])[label]).astype(int)
    means = log_means(rng, 3, 1000)[label] + rng.normal(0, 0.4, (2, 1000))[batch]
    found = nc.ProMMT().fit(draw(rng, means, 2000), batches=batch)
    assert adjusted_rand_score(label, found.types_) > 0.95


@pytest.mark.parametrize("seed", range(8))
def test_two_types_of_one_batch_each_are_not_aligned_onto_each_other(seed):
    rng = np.random.default_rng(seed)
    label = rng.integers(4, size=2000)
    batch = np.where(label < 2, label, rng.integers(2, size=2000))
    counts = draw(rng, log_means(rng, 4, 2000)[label], 3000)
    assert adjusted_rand_score(label, nc.ProMMT().fit(counts, batches=batch).types_) > 0.95


def test_types_in_opposite_batches_stay_apart_and_are_marked_confounded():
    rng = np.random.default_rng(0)
    label = rng.integers(4, size=1600)
    batch = np.where(label < 2, label, rng.integers(2, size=1600))
    found = nc.ProMMT().fit(draw(rng, log_means(rng, 4, 1500)[label], 2500), batches=batch)
    assert adjusted_rand_score(label, found.types_) > 0.95
    holds = pd.crosstab(found.labels_, label).idxmax(axis=1).to_numpy()
    ends = holds[found.pairs_[["first", "second"]].astype(int).to_numpy()]
    assert list(found.pairs_["confounded"]) == list(ends.sum(axis=1) == 1)


def test_several_batch_keys(cli, tmp_path):
    rng = np.random.default_rng(0)
    label, donor, run = (rng.integers(n, size=1500) for n in (3, 2, 2))
    shifts = rng.normal(0, 0.5, (2, 2, 800))
    means = log_means(rng, 3, 800)[label] + shifts[0, donor] + shifts[1, run]
    adata = AnnData(sp.csr_matrix(draw(rng, means, 2000)))
    adata.obs["donor"], adata.obs["run"] = donor, run
    adata.write_h5ad(tmp_path / "a.h5ad")
    nc.tl.cluster(adata, batch_key=["donor", "run"])
    assert adjusted_rand_score(label, adata.obs["prommt_type"]) > 0.95
    adata.write_h5ad(tmp_path / "b.h5ad")
    for keys in (["donor,run"], ["donor", "--batch-key", "run"]):
        out = tmp_path / str(len(keys))
        assert cli("cluster", tmp_path / "a.h5ad", "--out", out, "--batch-key", *keys).status == 0
        types = pd.read_csv(out / "cells.csv", dtype=str)["type"]
        assert list(types) == list(adata.obs["prommt_type"])
        assert "cells_in_1+0" in pd.read_csv(out / "types.csv")


def test_genes_are_left_out_on_the_command_line(counts_file, cli, tmp_path):
    arguments = "cluster", counts_file, "--out", tmp_path / "out", "--exclude-genes"
    refused = cli(*arguments, "Gene1,Xist")
    assert refused.status == 2 and "No gene is called Xist" in refused.errors[0]
    assert cli(*arguments, "gene7,Gene5?").status == 0
    genes = pd.read_csv(tmp_path / "out" / "genes.csv")
    assert list(np.flatnonzero(genes["dispersion"].isna())) == [7, *range(50, 60)]


@pytest.fixture(scope="module")
def families():
    """Three families of three types."""
    rng = np.random.default_rng(0)
    label = rng.integers(9, size=2700)
    means = log_means(rng, 3, 1000, changed=0.4).repeat(3, axis=0)
    means += log_means(rng, 9, 1000, changed=0.05, spread=0)
    adata = AnnData(sp.csr_matrix(draw(rng, means[label], 2500)))
    adata.obs["label"] = label
    return nc.tl.cluster(adata, copy=True)


def test_classes_are_the_families(families):
    obs = families.obs
    assert adjusted_rand_score(obs["label"], obs["prommt_type"]) > 0.95
    assert adjusted_rand_score(obs["label"] // 3, obs["prommt_class"]) == 1
    assert families.uns["prommt"]["types"]["stability"].min() > 0.9


def test_every_cut_is_nested_in_the_one_before(families):
    levels = families.uns["prommt"]["clusters"].nunique()
    before = np.zeros(families.n_obs)
    for count in range(1, levels["cluster"] + 1):
        groups = nc.tl.cut(families, count, copy=True).obs[f"prommt_{count}"]
        assert groups.nunique() == count
        assert (pd.crosstab(groups.to_numpy(), before) > 0).sum(axis=1).max() == 1
        for level in levels[["class", "type", "cluster"]].loc[lambda n: n == count].index:  # noqa: B023
            assert list(groups) == list(families.obs[f"prommt_{level}"])
        before = groups.to_numpy()
    with pytest.raises(nc.InputError, match="from 1 to"):
        nc.tl.cut(families, levels["cluster"] + 1)


def test_the_commands_give_cuts_and_classes(families, cli, tmp_path):
    counts, found = tmp_path / "a.h5ad", tmp_path / "found"
    place = np.arange(families.n_obs)
    obs = pd.DataFrame({"day": place % 2, "lane": place // 2 % 2}, families.obs_names)
    AnnData(families.X, obs).write_h5ad(counts)
    cli("cluster", counts, "--out", found)
    assert cli("cut", found, "--groups", 5, "--out", tmp_path / "cut").status == 0
    cells = pd.read_csv(tmp_path / "cut" / "cells.csv", dtype=str)
    assert list(cells["group"]) == list(nc.tl.cut(families, 5, copy=True).obs["prommt_5"])
    assert "from 1 to" in cli("cut", found, "--groups", 99, "--out", tmp_path / "no").errors[0]

    keys = "--batch-key", "day", "--batch-key", "lane"
    assert cli("assign", found, counts, "--out", tmp_path / "new", *keys).status == 0
    cells = pd.read_csv(tmp_path / "new" / "cells.csv", dtype=str)
    assert list(cells.columns[:4]) == ["cell", "cluster", "type", "class"]
    assert np.mean(cells["class"].to_numpy() == families.obs["prommt_class"]) > 0.99
    assert len(json.loads((tmp_path / "new" / "run.json").read_text())["result"]["shifts"]) == 4


@pytest.mark.parametrize("level", ["cluster", "type", "class"])
@pytest.mark.parametrize("merge", [False, True])
def test_curation_keeps_every_level_in_step(families, level, merge):
    adata, column = families.copy(), f"prommt_{level}"
    adata.obs["prommt_doublet_with"] = adata.obs["prommt_type"]
    adata.uns["prommt"]["types"].loc[1, "continuous_with"] = "0; 8"
    first, *_, last = adata.obs[column].cat.categories
    if merge:
        nc.tl.merge_clusters(adata, {"new": [first, last]}, column)
    else:
        nc.tl.rename_clusters(adata, {first: "new"}, column)
    obs = adata.obs.rename(columns=lambda name: name.removeprefix("prommt_"))
    clusters, types = (adata.uns["prommt"][name] for name in ("clusters", "types"))
    assert obs["class"].nunique() == 3 - merge
    assert list(obs["doublet_with"]) == list(obs["type"])
    for own, table in (("cluster", clusters), ("type", types)):
        rows = table.set_index(own)
        assert rows["cells"].to_dict() == obs[own].value_counts().to_dict()
        assert list(rows["class"][obs[own]]) == list(obs["class"])
        assert rows["stability"].isna().sum() == (merge and level in ("cluster", own))
    assert list(types["clusters"]) == list(clusters["type"].value_counts()[types["type"]])
    ends = obs["type"][families.obs["prommt_type"].isin(["0", "8"])]
    assert set(types["continuous_with"][1].split("; ")) == set(ends)


def test_a_familys_clusters_do_not_depend_on_what_else_is_in_the_file():
    rng = np.random.default_rng(0)
    base = rng.normal(0, 1.3, 300)
    family = base + rng.normal(0, 1.5, 300) * (rng.random(300) < 0.2)
    siblings = family + rng.normal(0, 0.5, (4, 300)) * (rng.random((4, 300)) < 0.3)
    label = np.arange(800) % 4
    own = draw(rng, siblings[label], 700)
    for others in (1000, 30_000):
        counts = np.vstack([own, draw(rng, np.tile(base, (others, 1)), 700)])
        assert adjusted_rand_score(label, nc.ProMMT().fit(counts).labels_[:800]) > 0.85


def test_too_few_cells_leave_a_pair_undecided(adata):
    inside = (adata.obs["label"] == "type0").to_numpy()
    for size, verdict in [(8, "undecided"), (inside.sum() // 2, "continuous")]:
        adata.obs["part"] = pd.Categorical(np.where(inside, inside.cumsum() <= size, None))
        nc.tl.separation(adata, "part")
        assert list(adata.uns["separation_part"]["pairs"]["verdict"]) == [verdict]
