"""Write counts and tables as other programs, and people, write them."""

import csv
import gzip
import io
import tarfile
import zipfile

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import scipy.io
import scipy.sparse as sp


def make_counts(num_cells=30, num_genes=12, seed=0):
    """Three types of cell, with barcodes, symbols and ids, and some counts above 1,000."""
    rng = np.random.default_rng(seed)
    means = rng.gamma(0.5, 6, (3, num_genes)) + 0.3
    means[:, 1] = 1500
    counts = rng.poisson(means[np.arange(num_cells) % 3]).astype(np.int32)
    cells = ["".join(rng.choice(list("ACGT"), 16)) + "-1" for _ in range(num_cells)]
    ids = [f"ENSMUSG{number:011d}" for number in range(num_genes)]
    var = pd.DataFrame({"gene_ids": ids}, [f"Tmem{number}" for number in range(num_genes)])
    return anndata.AnnData(sp.csr_matrix(counts), obs=pd.DataFrame(index=cells), var=var)


def frame(adata):
    """The counts as a dense table, which `AnnData.to_df` gives only in older versions."""
    return pd.DataFrame(adata.X.toarray(), list(adata.obs_names), list(adata.var_names))


def _lines(path, rows):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wt") as file:
        file.writelines("\t".join(row) + "\n" for row in rows)


def matrix(path, counts):
    with (gzip.open if path.suffix == ".gz" else open)(path, "wb") as file:
        scipy.io.mmwrite(file, counts, symmetry="general")


def cell_ranger(adata, folder, prefix="", suffix=".gz", genes="features"):
    folder.mkdir(parents=True, exist_ok=True)
    kinds = adata.var.get("feature_types", ["Gene Expression"] * adata.n_vars)
    columns = [adata.var["gene_ids"], adata.var_names] + [kinds] * (genes == "features")
    _lines(folder / f"{prefix}{genes}.tsv{suffix}", zip(*columns, strict=True))
    _lines(folder / f"{prefix}barcodes.tsv{suffix}", zip(adata.obs_names))
    matrix(folder / f"{prefix}matrix.mtx{suffix}", adata.X.T)
    return folder


def starsolo(adata, folder):
    for kind in ("Gene", "GeneFull"):
        cell_ranger(adata[:3], folder / kind / "raw", suffix="")
        cell_ranger(adata if kind == "Gene" else adata[:5], folder / kind / "filtered", suffix="")
    return folder


def kallisto(adata, folder):
    folder.mkdir()
    _lines(folder / "cells_x_genes.barcodes.txt", zip(adata.obs_names))
    _lines(folder / "cells_x_genes.genes.txt", zip(adata.var["gene_ids"]))
    _lines(folder / "cells_x_genes.genes.names.txt", zip(adata.var_names))
    matrix(folder / "cells_x_genes.mtx", adata.X.astype(float))
    return folder


def tarball(adata, path):
    with tarfile.open(path, "w:gz") as tar:
        tar.add(cell_ranger(adata, path.with_name("packed")), "filtered_feature_bc_matrix")
    return path


def zipped(adata, path):
    with zipfile.ZipFile(path, "w") as archive:
        for file in cell_ranger(adata, path.with_name("packed")).iterdir():
            archive.write(file, f"sample/{file.name}")
    return path


def cell_ranger_h5(adata, path):
    with h5py.File(path, "w") as file:
        group = file.create_group("matrix")
        for name in ("data", "indices", "indptr"):
            group[name] = getattr(adata.X, name)
        group["shape"] = adata.shape[::-1]
        group["barcodes"] = np.array(adata.obs_names, "S")
        group["features/name"] = np.array(adata.var_names, "S")
        group["features/id"] = np.array(adata.var["gene_ids"], "S")
        group["features/feature_type"] = np.array(["Gene Expression"] * adata.n_vars, "S")
    return path


def loom(adata, path):
    with h5py.File(path, "w") as file:
        file.create_dataset("matrix", data=adata.X.T.toarray().astype("f4"), compression="gzip")
        file["col_attrs/CellID"] = np.array(adata.obs_names, "S")
        file["row_attrs/Gene"] = np.array(adata.var_names, "S")
        file["row_attrs/Accession"] = np.array(adata.var["gene_ids"], "S")
    return path


def old_h5ad(adata, path):
    """The layout before anndata 0.7, with obs and var as record arrays."""
    with h5py.File(path, "w") as file:
        group = file.create_group("X")
        group.attrs.update(h5sparse_format="csr", h5sparse_shape=adata.shape)
        for name in ("data", "indices", "indptr"):
            group[name] = getattr(adata.X, name)
        file["obs"] = np.rec.fromarrays([np.array(adata.obs_names, "S")], names="index")
        file["var"] = np.rec.fromarrays([np.array(adata.var_names, "S")], names="index")
    return path


def umi_tools(adata, path):
    entries = adata.X.tocsc().tocoo()
    long = {"gene": adata.var_names[entries.col], "cell": adata.obs_names[entries.row]}
    pd.DataFrame(long | {"count": entries.data}).to_csv(path, sep="\t", index=False)
    return path


def gzipped(path):
    target = path.with_name(path.name + ".gz")
    target.write_bytes(gzip.compress(path.read_bytes()))
    return target


def _saved(save):
    def write(adata, path):
        save(adata, path)
        return path

    return write


def _as(convert):
    return _saved(lambda a, p: anndata.AnnData(convert(a.X), obs=a.obs, var=a.var).write_h5ad(p))


FORMATS = {
    "csr.h5ad": _as(sp.csr_matrix),
    "csc.h5ad": _as(sp.csc_matrix),
    "dense.h5ad": _as(lambda counts: counts.toarray().astype("f4")),
    "old.h5ad": old_h5ad,
    "geo.h5ad": lambda adata, path: gzipped(_as(sp.csr_matrix)(adata, path)),
    "store.zarr": _saved(lambda adata, path: adata.copy().write_zarr(path)),
    "cell_ranger_3": cell_ranger,
    "cell_ranger_2": lambda adata, path: cell_ranger(adata, path, suffix="", genes="genes"),
    "geo_prefixed": lambda adata, path: cell_ranger(adata, path, prefix="GSM123_cortex_"),
    "cell_ranger.tar.gz": tarball,
    "cell_ranger.zip": zipped,
    "cell_ranger.h5": cell_ranger_h5,
    "Solo.out": starsolo,
    "kallisto": kallisto,
    "counts.loom": loom,
    "umi_tools.tsv.gz": umi_tools,
    "genes_in_rows.txt.gz": _saved(lambda adata, path: frame(adata).T.to_csv(path, sep="\t")),
    "cells_in_rows.csv": _saved(lambda adata, path: frame(adata).to_csv(path)),
    "r_table.txt": _saved(
        lambda adata, path: frame(adata).T.to_csv(
            path, sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC
        )
    ),
    "counts.xlsx": _saved(lambda adata, path: frame(adata).T.to_excel(path)),
}


def delimited(rows, path, separator=",", number=str, encoding="utf-8", newline="\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=newline).writerows(
        [value if isinstance(value, str) else number(value) for value in row] for row in rows
    )
    path.write_bytes(text.getvalue().encode(encoding))
    return path


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append([None if value == "" else value for value in row])
    path = path.with_suffix(".xlsx")
    book.save(path)
    return path


def _marks(thousands, point):
    return lambda value: f"{value:,}".translate({ord(","): thousands, ord("."): point})


def _totals(rows, label):
    columns = list(zip(*rows[1:], strict=True))[1:]
    return [*rows, [label, *("" if isinstance(c[0], str) else sum(c) for c in columns)]]


def _spaced(rows):
    padded = [["", *row[:2], "", *row[2:], ""] for row in rows]
    return [[], padded[0], [""] * len(padded[0]), *padded[1:3], [], *padded[3:], []]


def _across(rows):
    return [list(line) for line in zip(*rows, strict=True)]


_TITLE = [["Zählung, März 2021; 10 µm"], []]
SPELLINGS = {
    "semicolons": lambda rows, path: delimited(rows, path, ";", _marks("", ",")),
    "tabs": lambda rows, path: delimited(rows, path, "\t"),
    "1,234.5": lambda rows, path: delimited(rows, path, ",", _marks(",", ".")),
    "1.234,5": lambda rows, path: delimited(rows, path, ";", _marks(".", ",")),
    "1 234,5": lambda rows, path: delimited(rows, path, ";", _marks("\u202f", ",")),
    "1'234.5": lambda rows, path: delimited(rows, path, ";", _marks("'", ".")),
    "12,00": lambda rows, path: delimited(
        rows, path, ";", lambda v: (f"{v:.2f}" if v % 1 == 0 else str(v)).replace(".", ",")
    ),
    "bom": lambda rows, path: delimited(rows, path, encoding="utf-8-sig", newline="\r\n"),
    "old mac": lambda rows, path: delimited(rows, path, newline="\r"),
    "utf-16": lambda rows, path: delimited(rows, path, "\t", encoding="utf-16", newline="\r\n"),
    "windows": lambda rows, path: delimited(_TITLE + rows, path, ";", encoding="cp1252"),
    "spaces": lambda rows, path: delimited([[f" {name} " for name in rows[0]], *rows[1:]], path),
    "upper": lambda rows, path: delimited([[rows[0][0].upper(), *rows[0][1:]], *rows[1:]], path),
    "empty lines": lambda rows, path: delimited(_spaced(rows), path),
    "title": lambda rows, path: delimited(_TITLE + rows, path),
    "sep line": lambda rows, path: delimited([["sep=", ""], *rows], path, ";"),
    "footnote": lambda rows, path: delimited([*rows, [], ["Counted by eye"]], path),
    "totals": lambda rows, path: delimited(_totals(rows, "Total"), path),
    "totals unlabelled": lambda rows, path: delimited(_totals(rows, ""), path),
    "totals in finnish": lambda rows, path: delimited(_totals(rows, "Yhteensä"), path),
    "across": lambda rows, path: delimited(_across(rows), path),
    "across, titled": lambda rows, path: delimited(_TITLE + _across(_totals(rows, "Sum")), path),
    "workbook": lambda rows, path: workbook(path, data=rows),
    "sheets": lambda rows, path: workbook(
        path,
        notes=[["Made by", "the lab"]],
        empty=[],
        data=_TITLE + _spaced(_totals(rows, "Total")),
    ),
    "all at once": lambda rows, path: delimited(
        _TITLE + _spaced(_totals(rows, "Summe")), path, ";", _marks(".", ","), "utf-16", "\r\n"
    ),
}


def rows_of(table):
    return [list(table.columns), *map(list, table.astype(object).to_numpy())]
