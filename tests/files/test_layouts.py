"""Files and folders as particular programs leave them."""

import csv

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from typer.testing import CliRunner

import neurocensus as nc
from files import writers
from neurocensus.cli import app

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def truth():
    return writers.make_counts()


def assert_same(found, truth):
    pd.testing.assert_frame_equal(writers.frame(found), writers.frame(truth), check_dtype=False)


def test_cosmx_numbers_cells_within_fields_of_view(tmp_path, truth):
    places = pd.DataFrame({"fov": np.arange(30) // 15 + 1, "cell_ID": np.arange(30) % 15})
    table = places.join(writers.frame(truth).reset_index(drop=True)).assign(NegPrb1=1)
    table.to_csv(tmp_path / "exprMat_file.csv", index=False)
    truth.obs_names = [f"{fov}_{cell}" for fov, cell in places.to_numpy()]
    assert_same(nc.read(tmp_path / "exprMat_file.csv"), truth[places["cell_ID"].to_numpy() > 0])


def from_one(names):
    return pd.Series(names, np.arange(len(names)) + 1, name="x")


@pytest.mark.parametrize(
    "write",
    [
        lambda names, path: from_one(names).to_csv(path, quoting=csv.QUOTE_ALL),
        lambda names, path: from_one(names).to_csv(path, sep=";"),
        lambda names, path: from_one(names).to_csv(path, index_label=False),
        lambda names, path: from_one(names).to_csv(path, header=False),
        lambda names, path: pd.Series(names).to_csv(path),
        lambda names, path: pd.Series(names).to_csv(path, index=False),
        lambda names, path: pd.DataFrame({"n": 7, "m": 1}, names).to_csv(path),
        lambda names, path: pd.DataFrame({"kind": "a"}, names).to_csv(path),
    ],
)
def test_lists_of_names_from_r_and_pandas(tmp_path, truth, write):
    writers.matrix(tmp_path / "matrix.mtx", truth.X.T)
    write(list(truth.obs_names), tmp_path / "barcodes.csv")
    write(list(truth.var_names), tmp_path / "genes.csv")
    assert_same(nc.read(tmp_path), truth)


def test_parse_keeps_its_samples(tmp_path, truth):
    for name, part in {"all-sample": truth, "a": truth[:10]}.items():
        (folder := tmp_path / name / "DGE_filtered").mkdir(parents=True)
        writers.matrix(folder / "count_matrix.mtx", part.X)
        cells = {"bc_wells": part.obs_names, "sample": "a", "gene_count": 5}
        genes = {"gene_id": part.var["gene_ids"], "gene_name": part.var_names, "genome": "mm10"}
        pd.DataFrame(cells).to_csv(folder / "cell_metadata.csv", index=False)
        pd.DataFrame(genes).to_csv(folder / "all_genes.csv", index=False)
    assert_same(found := nc.read(tmp_path), truth)
    assert found.obs.iloc[0].to_dict() == {"sample": "a", "gene_count": 5}


def test_a_genome_is_chosen_or_refused(tmp_path, truth):
    both = truth.copy()
    prefixes = np.repeat(["GRCh38_", "mm10___"], 6).astype(object)
    both.var = pd.DataFrame({"gene_ids": prefixes + truth.var["gene_ids"].to_numpy()})
    both.var_names = prefixes + truth.var_names.to_numpy()
    assert_same(nc.read(writers.cell_ranger(both, tmp_path / "a"), genome="mm10"), truth[:, 6:])
    for path in (tmp_path / "a", writers.cell_ranger(truth, tmp_path / "b")):
        with pytest.raises(nc.InputError, match="no genome 'mm39'"):
            nc.read(path, genome="mm39")


def test_each_sample_of_cell_ranger_multi_and_cellbender(tmp_path, truth):
    writers.cell_ranger(truth[:3], tmp_path / "outs/multi/count/raw_feature_bc_matrix")
    (tmp_path / "bender").mkdir()
    for name, part in {"s1": truth[:20].copy(), "s2": truth[20:].copy()}.items():
        folder = tmp_path / "outs/per_sample_outs" / name / "count"
        writers.cell_ranger(part, folder / "sample_filtered_feature_bc_matrix")
        writers.cell_ranger(truth, folder / "sample_raw_feature_bc_matrix")
        for suffix, cells in {"": truth, "_filtered": part, "_posterior": truth}.items():
            writers.cell_ranger_h5(cells, tmp_path / f"bender/{name}{suffix}.h5")
    for folder in ("outs", "bender"):
        assert_same(found := nc.read(tmp_path / folder), truth)
        assert list(found.obs["batch"]) == ["s1"] * 20 + ["s2"] * 10


def test_the_command_treats_samples_in_a_folder_as_it_does_files(tmp_path):
    truth = writers.make_counts(300, 60)
    parts = {"a": truth[:150], "b": truth[150:]}
    paths = [writers.cell_ranger(p, tmp_path / "in" / n / "filtered") for n, p in parts.items()]
    for name, given in {"files": paths, "folder": [tmp_path / "in"]}.items():
        arguments = ["cluster", *map(str, given), "--out", str(tmp_path / name)]
        CliRunner().invoke(app, arguments, catch_exceptions=False)
    files, folder = (pd.read_csv(tmp_path / name / "clusters.csv") for name in ("files", "folder"))
    pd.testing.assert_frame_equal(folder, files)
    assert "cells_in_a" in folder


def test_the_parts_of_kb_are_added(tmp_path, truth):
    folder = writers.kallisto(truth, tmp_path / "counts_unfiltered")
    (folder / "cells_x_genes.mtx").unlink()
    for part, times in {"mature": 1, "nascent": 2, "ambiguous": 4}.items():
        writers.matrix(folder / f"cells_x_genes.{part}.mtx", truth.X * times)
    assert (nc.read(tmp_path).X != 7 * truth.X).nnz == 0
    assert (nc.read(folder / "cells_x_genes.mature.mtx").X != truth.X).nnz == 0


def test_exponents_under_an_integer_header(tmp_path, truth):
    folder = writers.cell_ranger(truth[:2, :3], tmp_path, suffix="")
    header = "%%MatrixMarket matrix coordinate integer general\n3 2 2\n"
    (folder / "matrix.mtx").write_text(header + "1 1 1e+05\n2 2 2.5e+01\n")
    assert nc.read(folder).X.data.tolist() == [100_000, 25]


def test_loom_attributes_that_are_records(tmp_path, truth):
    paths = [writers.loom(truth, tmp_path / f"{name}.loom") for name in "ab"]
    for path in paths:
        with h5py.File(path, "r+") as file:
            file["col_attrs/Embedding"] = np.zeros(30, [("_X", "f4"), ("_Y", "f4")])
    assert (nc.read(paths).X[30:] != truth.X).nnz == 0


def test_the_rna_of_mudata(tmp_path, truth):
    with h5py.File(tmp_path / "a.h5mu", "w") as file:
        parts = {"obs": truth.obs.assign(donor="d")[::-1], "var": truth.var}
        for name, part in (parts | {"mod": {"prot": truth[:, :2].copy(), "rna": truth}}).items():
            anndata.io.write_elem(file, name, part)
    assert_same(found := nc.read(tmp_path / "a.h5mu", backed=True), truth)
    assert set(found.obs["donor"]) == {"d"}


@pytest.mark.parametrize("backed", [False, True])
@pytest.mark.parametrize("writer", ["fixed strings", "SeuratDisk"])
def test_h5ad_from_other_writers(tmp_path, writer, backed):
    truth = writers.make_counts(150, 60)
    saved = anndata.AnnData(sp.csc_matrix(truth.X), obs=truth.obs, var=truth.var)
    if writer == "SeuratDisk":
        saved.X, saved.raw = saved.X.log1p(), truth
    saved.write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        for name in ("encoding-type", "encoding-version"):
            file["X"].attrs[name] = np.bytes_(file["X"].attrs[name])
            if writer == "SeuratDisk":
                del file["raw/var"].attrs[name], file.attrs[name]
    found = nc.read(tmp_path / "a.h5ad", backed=backed)
    assert list(found.var_names) == list(truth.var_names)
    nc.tl.cluster(found)
    assert pd.crosstab(np.arange(150) % 3, found.obs["prommt_type"]).max().tolist() == [50] * 3


def test_the_shared_cases(shared, tmp_path):
    cases = shared / "cases/files"

    def read(name, **options):
        return nc.read(cases / name, **options)

    def run(command, *arguments):
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        arguments = [command, *(str(cases / name) for name in arguments), "--out", str(out)]
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
        return out, pd.read_csv(out / "cells.csv")

    for name in ("cosmx/S1_exprMat_file.csv", "cellxgene/cp10k_filtered.h5ad"):
        cells = run("cluster", name)[1]
        assert (cells["type"].nunique(), cells["cell"].is_unique) == (3, True), name
    hashed = anndata.read_h5ad(cases / "hashtags/hashed.h5ad")
    nc.tl.cluster(hashed)
    assert hashed.obs["prommt_cluster"].nunique() == 1
    model, reference = run("cluster", "census/ref.h5ad")
    query = read("census/query.h5ad")
    nc.tl.assign(query, model)
    assert reference["name"].str.match("[A-Z][a-z]").all()
    assert pd.crosstab(query.obs["truth"], query.obs["assigned_type"]).max(axis=1).sum() > 228
    for name in ("seuratdisk/converted.h5ad", "h5ad_fixed_strings/csc.h5ad"):
        assert run("cluster", name)[1]["cluster"].notna().all()
    for name, (shape, gene) in {
        "xenium": ((120, 60), "Gad1"),
        "mtx_r_lists/a": ((120, 55), "Npy"),
        "mtx_pandas_lists": ((240, 60), "Gad1"),
        "parse": ((120, 60), "Gad1"),
        "seuratdisk": ((120, 200), "Gene0"),
        "cellranger_multi/outs": ((60, 60), "Gad1"),
        "cellranger_multi/outs_v10": ((60, 60), "Gad1"),
        "cellbender_folder": ((240, 60), "Gad1"),
        "kb_nac": ((240, 60), "Gad1"),
        "h5mu": ((240, 60), "Gad1"),
    }.items():
        found = read(name)
        assert (found.shape, found.var_names[0]) == (shape, gene), name
        assert "lists" not in name or found.obs_names.str.fullmatch("[ACGT]+-1").all()
    assert (
        read("kb_nac").X.sum()
        == 3 * read("kb_nac/counts_unfiltered/cells_x_genes.mature.mtx").X.sum()
    )
    assert set(read("parse").obs["sample"]) == {"a", "b"}
    assert read("genome_ignored", genome="mm10").n_vars == 30
    assert read("mtx_integer_field").X.max() == 100_000
    assert nc.read(sorted(cases.glob("loom_scope/*"))).shape == (480, 60)
    with pytest.raises(nc.InputError, match="no genome"):
        read("parse", genome="mm39")
    try:
        assert read("h5ad_zstd").shape == (240, 60)
    except nc.InputError as error:
        assert "pip install hdf5plugin" in str(error)
