"""Published figures and sorted cells."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.neighbors import KNeighborsClassifier

import neurocensus as nc

LABELLED = [
    "zheng_pbmc_facs",
    "baron_human1",
    "zeisel2015_4000genes",
    "cellbench_5cl_celseq2",
    "cellbench_rnamix_celseq2",
    "packer2019_worm_embryo_neurons",
]


@pytest.fixture(scope="module")
def path_of(shared):
    return lambda name: shared / "data" / "cells" / f"{name}.h5ad"


@pytest.fixture(scope="module")
def zheng(path_of):
    return nc.read(path_of("zheng_pbmc_facs"))


@pytest.mark.parametrize(
    ("name", "gain", "sizes"),
    [
        ("zheng_pbmc_facs", 110_319.7, [1620, 2154]),
        ("baron_human1", 215_775.0, [612, 1325]),
        ("zeisel2015_4000genes", 343_776.8, [1388, 1617]),
    ],
)
def test_first_round_of_the_paper_preset(path_of, name, gain, sizes, cli, tmp_path):
    run = cli("cluster", path_of(name), "--out", tmp_path, "--preset", "paper", "--rounds", 1)
    assert run.status == 0
    result = json.loads((tmp_path / "run.json").read_text())["result"]
    assert result["selected_gain"] == pytest.approx(gain, abs=0.5)
    assert sorted(pd.read_csv(tmp_path / "clusters.csv")["cells"]) == sizes


def test_types_agree_with_published_labels(path_of):
    scores = []
    for name in LABELLED:
        adata = nc.read(path_of(name))
        scores.append(adjusted_mutual_info_score(adata.obs["label"], nc.ProMMT().fit(adata).types_))
    assert np.mean(scores) >= 0.78, scores


def test_plain_rna_is_one_type(path_of):
    assert set(nc.ProMMT().fit(nc.read(path_of("control_rna_only_celseq2"))).types_) == {0}


def is_monocyte(adata):
    return (adata.obs["label"] == "CD14+ Monocyte").to_numpy()


def test_b_cells_and_monocytes_are_discrete(zheng):
    chosen = is_monocyte(zheng) | (zheng.obs["label"] == "CD19+ B").to_numpy()
    both = nc.tl.separation(zheng[chosen], "label", copy=True)
    assert list(both.uns["separation_label"]["pairs"]["verdict"]) == ["discrete"]


def neighbour_vote(counts, train, labels):
    """Labels by the 15 nearest cells on 50 principal components of 2,000 variable genes."""
    logs = (sp.diags(1e4 / counts.sum(axis=1).A1) @ counts).log1p().tocsc()
    mean = logs.mean(axis=0).A1
    variance = logs.power(2).mean(axis=0).A1 - mean**2
    logs = logs[:, np.argsort(-variance)[:2000]].toarray()
    points = PCA(50, random_state=0).fit(logs[train]).transform(logs)
    return KNeighborsClassifier(15).fit(points[train], labels).predict(points[~train])


def test_assign_does_as_well_as_a_vote_of_neighbours(zheng):
    train = np.random.default_rng(0).random(zheng.n_obs) < 0.5
    truth = zheng.obs["label"].to_numpy()
    model = nc.ProMMT().fit(zheng[train])
    stands_for = pd.crosstab(model.labels_, truth[train]).idxmax(axis=1)

    def accuracy(clusters):
        return np.mean(stands_for.reindex(clusters).to_numpy() == truth[~train])

    voted = neighbour_vote(sp.csr_matrix(zheng.X, dtype=float), train, model.labels_)
    assert accuracy(model.predict(zheng[~train])) >= accuracy(voted)


def test_monocytes_are_unassigned_by_a_model_that_never_saw_any(zheng):
    train = np.random.default_rng(0).random(zheng.n_obs) < 0.5
    novel = is_monocyte(zheng)
    # Some monocytes were sorted as other types, and would make a cluster of their own.
    novel = novel | (zheng[:, ["S100A8", "S100A9", "LYZ"]].X.sum(axis=1).A1 >= 5)
    labels = nc.ProMMT().fit(zheng[train & ~novel]).predict(zheng)
    assert np.mean(labels[novel] < 0) > 0.5
    assert np.mean(labels[~train & ~novel] < 0) < 0.05
