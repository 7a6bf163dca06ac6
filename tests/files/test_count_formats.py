"""Count files: public samples, one matrix in every format, layers, features and batches."""

import subprocess
import sys
import tarfile
import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from typer.testing import CliRunner

import neurocensus as nc
from files import writers
from neurocensus.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def truth():
    return writers.make_counts()


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


def logged(counts):
    return sp.csr_matrix(np.log1p(1e4 * counts.toarray() / counts.toarray().sum(1, keepdims=True)))


@pytest.mark.parametrize(
    ("name", "shape", "total"),
    [
        ("cellranger/1.2.0", (12, 343), 12),
        ("cellranger/1.2.0/filtered_gene_bc_matrices_h5.h5", (12, 343), 12),
        ("cellranger/3.0.0", (1107, 507), 41_549),
        ("cellranger/3.0.0/filtered_feature_bc_matrix.h5", (1107, 507), 41_549),
        ("cellranger/outs_with_antibodies", (5, 3), 5610),
        ("cellranger/pbmc_10k_protein_v3_filtered_feature_bc_matrix.tar.gz", (1024, 100), 10_694),
        ("cellranger/int-ids", (5, 6), 8),
        ("starsolo", (20, 20), 83),
        ("kallisto", (29, 17), 2),
        ("kallisto/genes.mtx", (29, 17), 2),
        ("h5ad/anndata_0.7.0.h5ad", (30, 20), 285),
        ("umi_tools.tsv.gz", (2, 13), 145),
        ("loom/Cortex.loom", (50, 10), 649_518),
        ("loom/retina.loom", (25, 1316), 2825),
    ],
)
def test_public_samples(shared, name, shape, total):
    adata = nc.read(shared / "data/formats/counts" / name)
    assert (adata.shape, adata.X.sum()) == (shape, total)


def test_public_samples_that_need_a_choice(shared):
    folder = shared / "data/formats/counts"
    for backed in (False, True):
        with pytest.raises(nc.InputError, match="has no X"):
            nc.read(folder / "h5ad/anndata_0.11.4.h5ad", backed=backed)
    genomes = folder / "cellranger/1.2.0/multiple_genomes.h5"
    with pytest.raises(nc.InputError, match=r"another_genome, hg19_chr21.*--genome"):
        nc.read(genomes)
    assert nc.read(genomes, genome="hg19_chr21").var_names[0] == "DSCAM"


def test_cell_ranger_is_read_as_scanpy_reads_it(shared):
    import scanpy

    path = shared / "data/formats/counts/cellranger/3.0.0/filtered_feature_bc_matrix.h5"
    theirs = scanpy.read_10x_h5(path)
    for ours in (nc.read(path), nc.read(path.with_suffix(""))):
        assert (ours.X != theirs.X).nnz == 0
        assert list(ours.obs_names) == list(theirs.obs_names)
        assert ours.var["gene_ids"].to_dict() == theirs.var["gene_ids"].to_dict()


@pytest.mark.parametrize("shape", [(30, 12), (12, 12)])
@pytest.mark.parametrize("name", writers.FORMATS)
def test_every_format_gives_the_same_matrix(tmp_path, name, shape):
    truth = writers.make_counts(*shape)
    adata = nc.read(writers.FORMATS[name](truth, tmp_path / name))
    assert list(adata.obs_names) == list(truth.obs_names)
    assert list(adata.var_names) == list(truth.var_names)
    np.testing.assert_array_equal(dense(adata.X), truth.X.toarray())


@pytest.mark.parametrize("name", ["cell_ranger_3", "csr.h5ad"])
def test_antibodies_and_peaks_are_left_out(tmp_path, truth, name):
    truth.var["feature_types"] = ["Gene Expression"] * 9 + ["Antibody Capture"] * 2 + ["Peaks"]
    path = writers.FORMATS[name](truth, tmp_path / name)
    with pytest.warns(UserWarning, match="2 Antibody Capture, 1 Peaks"):
        assert (truth.X[:, :9] != nc.read(path).X).nnz == 0
    if name == "csr.h5ad":
        assert list(nc.read(path, backed=True).var["is_gene"]) == [True] * 9 + [False] * 3


def test_biotypes_are_genes_and_symbols_replace_ids(tmp_path, truth):
    symbols = list(truth.var_names)
    truth.var = truth.var.assign(feature_name=symbols, feature_type="lncRNA").set_index("gene_ids")
    truth.write_h5ad(tmp_path / "census.h5ad")
    adata = nc.read(tmp_path / "census.h5ad")
    assert list(adata.var_names) == symbols
    assert list(adata.var["gene_ids"]) == list(truth.var_names)


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.parametrize("element", ["layers/counts", "raw/X"])
@pytest.mark.parametrize("has_x", [True, False])
def test_counts_are_found_in_a_layer_or_raw(tmp_path, truth, suffix, element, has_x):
    adata = truth.copy()
    if element == "raw/X":
        adata.raw = truth
        adata = adata[:, :8].copy()
    else:
        adata.layers.update(counts=truth.X, spliced=truth.X * 2)
    adata.X = logged(adata.X) if has_x else None
    path = tmp_path / f"processed.{suffix}"
    getattr(adata, f"write_{suffix}")(path)
    with pytest.warns(UserWarning, match="counts are taken from"):
        assert (nc.read(path).X != truth.X).nnz == 0
    backed = nc.read(path, backed=True)
    assert backed.X is None
    assert backed.shape == truth.shape
    assert (backed.origin.path, backed.origin.element) == (path.resolve(), element)


def test_several_layers_of_counts_are_pointed_to(tmp_path, truth):
    layers = {"spliced": truth.X, "unspliced": truth.X * 2}
    path = tmp_path / "velocity.h5ad"
    anndata.AnnData(obs=truth.obs, var=truth.var, layers=layers).write_h5ad(path)
    with pytest.raises(nc.InputError, match=r"--layer spliced.*--layer unspliced"):
        nc.read(path)
    with pytest.raises(nc.InputError, match=r"no layer 'count'.*spliced, unspliced"):
        nc.read(path, layer="count")
    assert nc.read(path, layer="unspliced").X.sum() == 2 * truth.X.sum()


def test_assume_counts_keeps_x(tmp_path, truth):
    adata = anndata.AnnData(logged(truth.X), layers={"counts": truth.X})
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert (nc.read(tmp_path / "a.h5ad", assume_counts=True).X != adata.X).nnz == 0


def test_h5ad_needs_no_heavy_import(tmp_path, truth):
    truth.write_h5ad(tmp_path / "a.h5ad")
    code = (
        "import sys, neurocensus; neurocensus.read(sys.argv[1], backed=True); "
        "print(*{'scanpy', 'sklearn', 'matplotlib', 'openpyxl'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.h5ad"]).strip() == b""


def test_samples_become_batches_with_genes_matched(tmp_path, truth):
    first = writers.cell_ranger(truth, tmp_path / "day1/outs/filtered_feature_bc_matrix")
    second = writers.cell_ranger_h5(truth[:10, ::-1].copy(), tmp_path / "day2.h5")
    adata = nc.read([first, second])
    assert list(adata.obs["batch"]) == ["day1"] * 30 + ["day2"] * 10
    assert adata.obs_names.is_unique
    assert (sp.vstack([truth.X, truth.X[:10]]) != adata.X).nnz == 0
    with pytest.raises(nc.InputError, match="given twice"):
        nc.read([first, first])


@pytest.mark.parametrize(("kind", "num_genes"), [("umi_tools.tsv.gz", 12), ("csr.h5ad", 10)])
def test_a_gene_that_a_sample_lacks(tmp_path, truth, kind, num_genes):
    """It may not have been measured, unless the format lists only what was detected."""
    writers.frame(truth).to_csv(tmp_path / "a.csv")
    fewer = truth[:, :10].copy()
    adata = nc.read([tmp_path / "a.csv", writers.FORMATS[kind](fewer, tmp_path / kind)])
    assert adata.n_vars == num_genes
    assert adata.X[30:].sum() == fewer.X.sum()


def test_samples_that_cannot_be_joined(tmp_path, truth):
    table = writers.frame(truth)
    table.to_csv(tmp_path / "mouse.csv")
    table.rename(columns=str.upper).to_csv(tmp_path / "human.csv")
    np.log1p(table).to_csv(tmp_path / "logged.csv")
    with pytest.raises(nc.InputError, match="share only 0 genes"):
        nc.read([tmp_path / "mouse.csv", tmp_path / "human.csv"])
    table.assign(Tmem1=1).apply(np.log1p).to_csv(tmp_path / "logged.csv")
    with pytest.raises(nc.InputError, match=r"logged.csv.*log-normalised"):
        nc.read([tmp_path / "mouse.csv", tmp_path / "logged.csv"])


def test_a_geo_series_archive_is_one_batch_for_each_sample(tmp_path, truth):
    writers.cell_ranger(truth[:20], tmp_path / "raw", prefix="GSM1_wt_")
    writers.cell_ranger(truth[20:], tmp_path / "raw", prefix="GSM2_ko_")
    with tarfile.open(tmp_path / "GSE1_RAW.tar", "w") as tar:
        tar.add(tmp_path / "raw", ".")
    adata = nc.read(tmp_path / "GSE1_RAW.tar")
    assert adata.obs["batch"].value_counts().to_dict() == {"GSM1_wt": 20, "GSM2_ko": 10}
    assert (adata.X != truth.X).nnz == 0


def test_a_folder_of_several_samples_is_not_read_as_one(tmp_path, truth):
    writers.cell_ranger(truth, tmp_path / "a/filtered_feature_bc_matrix")
    writers.cell_ranger(truth, tmp_path / "b/raw_feature_bc_matrix")
    with pytest.raises(nc.InputError, match="several matrices"):
        nc.read(tmp_path)


def test_duplicate_gene_names_survive_quietly(tmp_path, truth):
    truth.var_names = ["Sst", "Sst", *truth.var_names[2:]]
    path = writers.cell_ranger(truth, tmp_path / "a")
    with warnings.catch_warnings(action="error"):
        assert list(nc.read(path).var_names[:2]) == ["Sst", "Sst"]


def test_every_format_gives_the_same_clusters(tmp_path):
    truth = writers.make_counts(150, 60)
    labels = {}
    for name, write in writers.FORMATS.items():
        out = tmp_path / f"{name}.result"
        arguments = ["cluster", str(write(truth, tmp_path / name)), "--out", str(out)]
        done = CliRunner().invoke(app, [*arguments, "--threads", "1"], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        labels[name] = pd.read_csv(out / "cells.csv")[["cell", "cluster", "type"]]
        pd.testing.assert_frame_equal(labels[name], labels["csr.h5ad"], obj=name)
    planted = np.arange(truth.n_obs) % 3
    assert (pd.crosstab(planted, labels["csr.h5ad"]["cluster"]) > 0).sum().tolist() == [1, 1, 1]
