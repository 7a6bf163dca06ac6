"""Training, assignment and panels on real data, beside CellTypist in PEERS_PYTHON."""

import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterable
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from sklearn.linear_model import LogisticRegression

import neurocensus as nc
from common import HERE, PEERS_PYTHON, SHARED, THREADS, Rows, atlas, main

SETS = (
    "zheng baron zeisel 5cl rnamix packer kang pancreas chen moffitt codeluppi wang paul stoeckius"
)
BLOOD = {
    "CD19+ B": "B",
    "B Activated": "B",
    "CD56+ NK": "NK",
    "CD14+ Monocyte": "monocyte",
    "CD14 Mono": "monocyte",
}
Pair = tuple[AnnData, AnnData]


def load(name: str) -> AnnData:
    return anndata.read_h5ad(next((SHARED / "data").glob(f"*/*{name}*.h5ad")))


def halves(name: str) -> Pair:
    adata = load(name)
    order = np.random.default_rng(1).permutation(adata.n_obs)
    return adata[np.sort(order[::2])].copy(), adata[np.sort(order[1::2])].copy()


def ours(reference: AnnData, query: AnnData, key: str = "label") -> pd.DataFrame:
    return nc.tl.assign(query, nc.tl.train(reference, key), copy=True).obs


def celltypist(pairs: Iterable[Pair]) -> list[pd.DataFrame]:
    with tempfile.TemporaryDirectory() as folder:
        paths: list[Path] = []
        for number, (reference, query) in enumerate(pairs):
            paths += [Path(folder, f"{number}{end}") for end in ("a.h5ad", "b.h5ad", ".csv")]
            reference.write_h5ad(paths[-3])
            query.write_h5ad(paths[-2])
        command = [PEERS_PYTHON, HERE / "references_peer.py", *paths]
        subprocess.run(command, check=True, capture_output=True)
        return [pd.read_csv(path, dtype={"label": str}) for path in paths[2::3]]


def shared_names(labels: pd.Series) -> np.ndarray:
    """Blood labels as both studies have them: B, NK, monocyte, CD4 and CD8."""
    names = labels.astype(object).map(str).replace(BLOOD)
    return names.str.replace(r"^(CD[48])\b.*", r"\1", regex=True).to_numpy()


def compare(pairs: dict[str, Pair], across_studies: bool) -> Rows:
    yield ["Data", "Accuracy", "CellTypist", "Labelled", "At 0.9 or more", "Right among those"]
    names = shared_names if across_studies else lambda labels: labels.astype(str).to_numpy()
    rows = []
    for (name, (reference, query)), peer in zip(
        pairs.items(), celltypist(pairs.values()), strict=True
    ):
        cells = ours(reference, query)
        truth = names(query.obs["label"])
        shared = np.isin(truth, names(reference.obs["label"])) | (not across_studies)
        right = (names(cells["assigned_label"]) == truth)[shared]
        sure = (cells["assigned_probability"].to_numpy() >= 0.9)[shared]
        theirs = (names(peer["label"]) == truth)[shared]
        columns = right, theirs, cells["assigned_label"].notna()[shared], sure, right[sure]
        rows.append([np.mean(column) for column in columns])
        yield [name, *(f"{value:.3f}" for value in rows[-1])]
    yield ["Mean", *(f"{value:.3f}" for value in np.nanmean(rows, axis=0))]


def within(_: Path) -> Rows:
    return compare({name: halves(name) for name in SETS.split()}, across_studies=False)


def across(_: Path) -> Rows:
    kang, pancreas = load("kang"), load("pancreas")
    indrop = pancreas.obs["batch"].str.startswith("inDrop")
    first, second = pancreas[indrop].copy(), pancreas[~indrop].copy()
    pairs = {
        "zheng to kang's controls": (load("zheng"), kang[kang.obs["batch"] == "CTRL"].copy()),
        "inDrop to CEL-seq": (first, second),
        "CEL-seq to inDrop": (second, first),
    }
    return compare(pairs, across_studies=True)


def unknown(_: Path) -> Rows:
    yield ["Data", "Types", "Of the type left out, unassigned", "Of the others"]
    for name, key in (("zheng", "label_coarse"), ("baron", "label")):
        reference, query = halves(name)
        rows = []
        for label in query.obs[key].unique():
            left = ours(reference[reference.obs[key] != label], query, key)["assigned_type"].isna()
            new = query.obs[key] == label
            rows.append([left[new].mean(), left[~new].mean()])
        yield [name, len(rows), *(f"{value:.3f}" for value in np.mean(rows, axis=0))]


def logged(adata: AnnData) -> AnnData:
    adata = adata.copy()
    adata.X = adata.X.astype("float32")
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    return adata


def panels(_: Path) -> Rows:
    """Markers are each label's best in turn, by scanpy's t-test."""
    yield [
        "Data",
        "Genes",
        "Panel, by regression",
        "Markers, by regression",
        "Panel, by `assign`",
        "Markers, by `assign`",
        "Expected",
    ]
    for name in ("zheng", "baron", "chen"):
        reference, query = halves(name)
        trained, truth = nc.tl.train(reference, "label"), query.obs["label"].astype(str)
        sizes = reference.obs["label"].value_counts()
        ranked = logged(reference)
        sc.tl.rank_genes_groups(ranked, "label", groups=list(sizes.index[sizes > 1]), n_genes=50)
        markers = pd.DataFrame(ranked.uns["rank_genes_groups"]["names"]).stack().unique()
        for count in (15, 50):
            panel, expected = nc.tl.panel(trained, count, return_accuracy=True)
            regression, assigned = [], []
            for genes in (list(panel["gene"]), list(markers[:count])):
                known, new = (
                    np.log1p(a[:, genes].to_df().astype(float)) for a in (reference, query)
                )
                fitted = LogisticRegression(max_iter=1000).fit(known, reference.obs["label"])
                regression.append(np.mean(fitted.predict(new) == truth))
                cells = nc.tl.assign(query[:, genes].copy(), trained, copy=True).obs
                assigned.append(np.mean(cells["assigned_label"].astype(str) == truth))
            hope = np.average(expected["accuracy"], weights=expected["share"])
            yield [name, count, *(f"{value:.3f}" for value in (*regression, *assigned, hope))]


def speed(work: Path) -> Rows:
    yield ["Cells", "Genes", "`train`, s", "CellTypist, s"]
    adata = anndata.read_h5ad(atlas(work))
    start = time.perf_counter()
    nc.tl.train(adata, "label", n_jobs=THREADS)
    seconds = time.perf_counter() - start
    peer = celltypist([(adata, adata[:100].copy())])[0]["seconds"].iloc[0]
    yield [*adata.shape, f"{seconds:.1f}", f"{peer:.0f}"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(__doc__, within, across, unknown, panels, speed)
