"""Genes are told from other features, and matched by what they are and never by where."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurocensus as nc
from files import writers
from neurocensus.io import genes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def numbered(adata):
    var = pd.DataFrame({"feature_id": adata.var["gene_ids"], "feature_name": adata.var_names})
    return anndata.AnnData(adata.X, obs=adata.obs, var=var.reset_index(drop=True).rename(str))


@pytest.mark.parametrize("through_a_file", [False, True])
def test_row_numbers_are_not_names(tmp_path, through_a_file):
    truth = writers.make_counts(150, 60)
    reference, query = numbered(truth), numbered(truth[:, :9:-1].copy())
    if through_a_file:
        query.write_h5ad(tmp_path / "query.h5ad")
        query = nc.read(tmp_path / "query.h5ad", backed=True)
        assert list(query.var_names) == list(truth.var_names[:9:-1])
    nc.tl.cluster(reference, save_model=tmp_path / "model.h5")
    nc.tl.assign(query, tmp_path / "model.h5")
    assert np.mean(query.obs["assigned_type"] == reference.obs["prommt_type"]) > 0.95
    assert all(name.startswith("Tmem") for name in reference.obs["prommt_name"])
    with pytest.raises(nc.InputError, match="row numbers"):
        nc.tl.assign(anndata.AnnData(truth.X[:, 10:]), tmp_path / "model.h5")


def test_row_numbers_are_not_ids(tmp_path):
    truth = writers.make_counts()
    paths = []
    for name, sample in {"a": truth.copy(), "b": truth[:, ::-1].copy()}.items():
        sample.var["gene_ids"] = [str(n + 1) for n in range(sample.n_vars)]
        paths.append(writers.cell_ranger(sample, tmp_path / name))
        anndata.AnnData(sample.X).write_h5ad(tmp_path / f"{name}.h5ad")
    assert (nc.read(paths).X[30:] != truth.X).nnz == 0
    with pytest.raises(nc.InputError, match="row numbers"):
        nc.read([tmp_path / "a.h5ad", tmp_path / "b.h5ad"])


@given(st.permutations(range(7)), st.booleans(), st.booleans())
def test_a_gene_is_matched_to_itself_or_to_nothing(order, with_ids, made_unique):
    names = np.array(["Sst", "Tbce", "Tbce", "Vip", "Tbce", "Nkx2-1", "Npy"])
    ids = np.array([f"ENSMUSG{n:011d}" for n in range(7)])

    def labels(chosen, version):
        index = pd.Index(names[chosen])
        index = anndata.utils.make_index_unique(index) if made_unique else index
        return list(index), [f"{name}.{version}" for name in ids[chosen]] * with_ids

    order = np.array(order[:6])
    places = genes.match_genes(*labels(np.arange(7), 1), *labels(order, 2))
    np.testing.assert_array_equal(places, np.where(with_ids | (names[order] != "Tbce"), order, -1))


def test_repeated_symbols_in_two_samples_are_added(tmp_path):
    (tmp_path / "a.csv").write_text("gene,a,b\nGad1,1,2\nTbce,10,20\nTbce,100,200\n")
    (tmp_path / "b.csv").write_text("gene,c,d\nTbce,100,200\nGad1,1,2\nTbce,10,20\n")
    found = writers.frame(nc.read([tmp_path / "a.csv", tmp_path / "b.csv"]))
    assert found.to_dict("list") == {"Gad1": [1, 2] * 2, "Tbce": [110, 220] * 2}


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        (["CD3", "CD4"], "Antibody Capture"),
        (["x1", "x2"], "Some Future Control"),
        (["NegControlProbe_00042", "BLANK_0006"], None),
        (["NegPrb1", "SystemControl12"], None),
        (["Blank-3", "Hashtag1"], None),
    ],
)
def test_other_features_make_no_clusters(tmp_path, names, kind):
    rng = np.random.default_rng(0)
    tags = rng.poisson(np.where(np.arange(200)[:, None] % 2 == [0, 1], 300, 2))
    var = pd.DataFrame(index=[f"Tmem{n}" for n in range(40)] + names)
    if kind:
        var["feature_types"] = ["Gene Expression"] * 40 + [kind] * 2
    adata = anndata.AnnData(np.hstack([rng.poisson(3, (200, 40)), tags]), var=var)
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert nc.read(tmp_path / "a.h5ad").n_vars == 40
    for source in (adata, nc.read(tmp_path / "a.h5ad", backed=True)):
        nc.tl.cluster(source)
        assert source.obs["prommt_cluster"].nunique() == 1


def test_genes_with_suspicious_names_are_genes():
    names = ["neg-1", "NEGR1", "CHTOP", "Blnk", "adt-1", "CMO1", "hto", "Negative"]
    assert genes.is_gene(pd.DataFrame(index=names)).all()


def test_copies_of_cells_make_no_types(tmp_path):
    counts = np.random.default_rng(0).poisson(np.geomspace(0.1, 10, 300), (200, 300))
    copied = np.concatenate([np.arange(200), np.repeat(np.arange(4), 40)])
    adata = anndata.AnnData(counts[copied])
    with pytest.warns(UserWarning, match="160 cell.s. are copies"):
        nc.tl.cluster(adata, checkpoint=tmp_path / "state.h5")
    resumed = nc.tl.cluster(adata, checkpoint=tmp_path / "state.h5", copy=True)
    assert list(adata.obs["prommt_cluster"]) == list(resumed.obs["prommt_cluster"]) == ["0"] * 360
