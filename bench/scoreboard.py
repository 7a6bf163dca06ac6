"""How truthful the clusters are, beside scanpy and scranpy."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score, homogeneity_score
from sklearn.neighbors import KNeighborsClassifier

import common
import neurocensus as nc
from common import REAL, Rows, Run, atlas, ours, peer, quality, truth

SEEDS = range(3)
SIMULATIONS = {
    "--cells 20000 --types 30": "",
    "--cells 10000 --types 6 --gradient": "",
    "--cells 10000 --types 12 --batches 3": "--batch-key batch",
}


def real(_: Path) -> Rows:
    """AMI with the published labels, and in brackets the number of groups."""
    methods = {
        "neurocensus": ours,
        "neurocensus, `--seed 1`": lambda path: ours(path, "--seed 1"),
        "neurocensus, `--seed 2`": lambda path: ours(path, "--seed 2"),
        "`--preset paper --rounds 10`": lambda path: ours(path, "--preset paper --rounds 10"),
        "scanpy": lambda path: peer("scanpy", path),
        "scanpy, resolution 0.5": lambda path: peer("scanpy", path, "--resolution 0.5"),
        "scranpy": lambda path: peer("scranpy", path),
    }
    yield ["", *REAL, "Mean AMI", "Mean homogeneity"]
    for name, method in methods.items():
        runs = [(truth(path), method(path).cells) for path in REAL.values()]
        levels = {"neurocensus": ["type", "cluster"]}.get(name, ["type"])
        for level in ["cluster"] if "paper" in name else levels:
            scores = [adjusted_mutual_info_score(true, cells[level]) for true, cells in runs]
            sizes = [cells[level].nunique() for _, cells in runs]
            purity = np.mean([homogeneity_score(true, cells[level]) for true, cells in runs])
            yield [
                f"{name}, `{level}`" if "neurocensus" in name else name,
                *(f"{score:.3f} ({size})" for score, size in zip(scores, sizes, strict=True)),
                f"{np.mean(scores):.3f}",
                f"{purity:.3f}",
            ]


def _summary(path: Path, run: Run) -> str:
    ari, found, share = quality(path, run)
    return f"{ari}, {share} ({found})"


def simulated(work: Path) -> Rows:
    """ARI of type, share of types recovered, and in brackets the number found."""
    yield ["Atlas", *(f"Seed {seed}" for seed in SEEDS), "scanpy, seed 0", "scranpy, seed 0"]
    for simulation, options in SIMULATIONS.items():
        paths = [atlas(work, f"{simulation} --seed {seed}") for seed in SEEDS]
        yield [
            f"`{simulation}`",
            *(_summary(path, ours(path, options)) for path in paths),
            *(_summary(paths[0], peer(name, paths[0])) for name in ("scanpy", "scranpy")),
        ]


def noise(work: Path) -> Rows:
    """Clusters found in one type."""
    yield ["Cells", *(f"Seed {seed}" for seed in SEEDS), "scanpy, seed 0", "scranpy, seed 0"]
    for cells in (2000, 20_000, 100_000):
        paths = [atlas(work, f"--cells {cells} --types 1 --seed {seed}") for seed in SEEDS]
        runs = [ours(path) for path in paths]
        runs += [peer(name, paths[0]) for name in ("scanpy", "scranpy") if cells < 100_000]
        found = [run.cells["cluster"].nunique() for run in runs]
        yield [f"{cells:,}", *found, *["not run"] * (5 - len(runs))]
    control = ours(common.CELLS / "control_rna_only_celseq2.h5ad").cells.nunique()
    print(f"\nThe RNA-only control: {control['cluster']} cluster(s), {control['type']} type(s).")


def _vote(train: np.ndarray, labels: pd.Series, test: np.ndarray) -> np.ndarray:
    return KNeighborsClassifier(15).fit(train, labels).predict(test)


def assignment(_: Path) -> Rows:
    """Half of zheng labels the other half, each cluster standing for its commonest label."""
    import scanpy as sc

    adata = nc.read(REAL["zheng"])
    adata.X = adata.X.astype(np.float32)
    labels = adata.obs["label"].to_numpy(str)
    logged = adata.copy()
    sc.pp.normalize_total(logged)
    sc.pp.log1p(logged)
    sc.pp.highly_variable_genes(logged, n_top_genes=2000)
    points = sc.pp.pca(logged[:, logged.var["highly_variable"]].X, n_comps=50)
    yield [
        "Halving",
        "`assign`",
        "Vote on clusters",
        "Vote on sorted labels",
        "Monocytes unassigned",
        "Others unassigned",
    ]
    for seed in SEEDS:
        train = np.random.default_rng(seed).permutation(len(labels)) % 2 == 0
        model = nc.ProMMT().fit(adata.X[train])
        commonest = pd.crosstab(model.labels_, labels[train]).idxmax(axis=1).to_numpy()
        guesses = [
            np.append(commonest, "")[model.predict(adata.X[~train])],
            _vote(points[train], commonest[model.labels_], points[~train]),
            _vote(points[train], labels[train], points[~train]),
        ]
        novel = labels == "CD14+ Monocyte"
        left = nc.ProMMT().fit(adata.X[train & ~novel]).predict(adata.X[~train]) < 0
        shares = [np.mean(guess == labels[~train]) for guess in guesses]
        shares += [left[novel[~train]].mean(), left[~novel[~train]].mean()]
        yield [seed, *(f"{share:.1%}" for share in shares)]


if __name__ == "__main__":
    common.main(__doc__, real, simulated, noise, assignment)
