"""CellTypist with its defaults: REFERENCE.h5ad QUERY.h5ad OUT.csv, for one or more such triples."""

import sys
import time

import anndata
import celltypist
import pandas as pd
import scanpy as sc


def normalised(path: str) -> anndata.AnnData:
    adata = anndata.read_h5ad(path)
    adata.X = adata.X.astype("float32")
    adata.var_names_make_unique()
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


if __name__ == "__main__":
    paths = sys.argv[1:]
    for reference, query, out in zip(paths[::3], paths[1::3], paths[2::3], strict=True):
        cells = normalised(reference)
        start = time.perf_counter()
        model = celltypist.train(cells, "label", n_jobs=2, check_expression=False)
        seconds = time.perf_counter() - start
        labels = celltypist.annotate(normalised(query), model).predicted_labels["predicted_labels"]
        pd.DataFrame({"label": labels, "seconds": seconds}).to_csv(out)
