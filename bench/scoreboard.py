"""How truthful the types and the flags are, beside scanpy, scranpy and Scrublet."""

import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import (
    adjusted_mutual_info_score,
    adjusted_rand_score,
    average_precision_score,
    homogeneity_score,
)

import common
import neurocensus as nc
from common import BATCHED, FOURTEEN, THREADS, Rows, atlas, observed, peer, quality, tissue

SEEDS = range(3)


def cells_of(
    path: Path, batched: bool = False, seed: int = 0, shuffle: bool = False
) -> pd.DataFrame:
    """The columns of ``cells.csv``, in the file's order even if the cells were shuffled."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        adata = nc.read(path, backed=not shuffle)
        names = adata.obs_names
        if shuffle:
            adata = adata[np.random.default_rng(seed).permutation(adata.n_obs)].copy()
        batch_key = "batch" if batched else None
        nc.tl.cluster(adata, batch_key=batch_key, random_state=seed, n_jobs=THREADS)
    cells = adata.obs.loc[names].filter(regex="^prommt_")
    return cells.rename(columns=lambda name: name.removeprefix("prommt_"))


def ami(path: Path, labels: pd.Series) -> float:
    return adjusted_mutual_info_score(common.truth(path), pd.factorize(labels)[0])


def real(_: Path) -> Rows:
    """AMI with the published labels, and in brackets the number of groups."""
    peers = [("scanpy", ""), ("scanpy", "--resolution 0.5"), ("scranpy", "")]
    yield ["", "`type`", "scanpy", "scanpy, 0.5", "scranpy", "Homogeneity of `cluster`"]
    scores = []
    for name, path in FOURTEEN.items():
        cells = cells_of(path, name in BATCHED)
        key = {"scanpy": "--batch-key batch"} if name in BATCHED else {}
        found = [cells["type"]]
        found += [peer(p, path, f"{own} {key.get(p, '')}").cells["type"] for p, own in peers]
        purity = homogeneity_score(common.truth(path), cells["cluster"].cat.codes)
        scores.append([*(ami(path, labels) for labels in found), purity])
        sizes = [labels.nunique() for labels in (*found, cells["cluster"])]
        yield [name, *(f"{s:.3f} ({n})" for s, n in zip(scores[-1], sizes, strict=True))]
    yield ["Mean", *(f"{mean:.3f}" for mean in np.mean(scores, axis=0))]


def steadiness(_: Path) -> Rows:
    """Mean ARI of type between three runs, and the shares of cells flagged."""
    yield ["", "Seeds 0-2", "Cells shuffled", "Empty", "Doublet", "Damaged"]
    for name, path in FOURTEEN.items():
        agreements = []
        for shuffle in (False, True):
            runs = [cells_of(path, name in BATCHED, seed, shuffle) for seed in SEEDS]
            pairs = combinations([cells["type"].cat.codes for cells in runs], 2)
            agreements.append(np.mean([adjusted_rand_score(*pair) for pair in pairs]))
        shares = runs[0]["flag"].value_counts(sort=False) / len(runs[0])
        yield [name, *(f"{a:.2f}" for a in agreements), *(f"{share:.1%}" for share in shares)]


def simulated(work: Path) -> Rows:
    """ARI of type among sound cells, the share of types recovered, and the number found."""
    yield ["", *(f"Seed {seed}" for seed in SEEDS), "Flagged"]
    for make, options in [
        (tissue, "--cells 20000 --types 30"),
        (tissue, "--cells 20000 --types 20 --batches 6"),
        (tissue, "--cells 20000 --types 1"),
        (atlas, "--cells 20000 --types 30"),
        (atlas, "--cells 10000 --types 6 --gradient"),
        (atlas, "--cells 10000 --types 12 --batches 3"),
        (atlas, "--cells 20000 --types 1"),
    ]:
        paths = [make(work, f"{options} --seed {seed}") for seed in SEEDS]
        runs = [cells_of(path, "--batches" in options) for path in paths]
        scores = [quality(*pair) for pair in zip(paths, runs, strict=True)]
        flagged = np.mean([cells["flag"].notna().mean() for cells in runs])
        results = [f"{ari}, {share} ({found})" for ari, found, share in scores]
        yield [f"`{make.__name__} {options}`", *results, f"{flagged:.1%}"]


def flags(work: Path) -> Rows:
    """Average precision for doublets, and the precision and recall of ``damaged``."""
    yield ["", "Doublets", "Scrublet", "Damaged: precision", "Recall"]
    files = {name: path for name, path in FOURTEEN.items() if name in ("stoeckius", "5cl")}
    files = {name: path for name, path in files.items() if path.exists()}
    for options in ("--cells 20000 --types 30", "--cells 20000 --types 20 --batches 6"):
        files[f"`tissue {options}`"] = tissue(work, f"{options} --seed 0")
    for name, path in files.items():
        obs, cells = observed(path), cells_of(path, "--batches" in name)
        true = obs["demuxlet_cls"] == "DBL" if name == "5cl" else obs["doublet"].astype(bool)
        scores = [cells["doublet_score"], peer("scrublet", path).cells["cluster"]]
        row = [f"{average_precision_score(true, own.fillna(0)):.2f}" for own in scores]
        if "damaged" in obs:
            known, called = obs["damaged"].to_numpy(), (cells["flag"] == "damaged").to_numpy()
            row += [f"{known[called].mean():.2f}", f"{called[known].mean():.2f}"]
        yield [name, *row, *[""] * (4 - len(row))]


if __name__ == "__main__":
    common.main(__doc__, real, steadiness, simulated, flags)
