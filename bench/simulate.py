"""Write simulated counts with known cell types as .h5ad. Needs numba (see requirements.txt).

    simulate.py atlas atlas.h5ad --cells 100000 --types 60
    simulate.py atlas noise.h5ad --cells 20000 --types 1
    simulate.py tissue tissue.h5ad --cells 100000 --types 60
    simulate.py tissue grown.h5ad --cells 100000 --like real.h5ad

An atlas is clean: each gene has its own dispersion, depth varies about tenfold, and types nest in
families and differ widely in size. It may have a gradient inside every type, and batches that
shift every gene.

Tissue is untidy: genes vary together inside every type, and there are doublets, ambient RNA,
damaged cells, and batches that differ in make-up and shift each family of types in their own way.
Variation inside a type has one mode, so the right answer is still one group per type. With --like,
the types, their sizes and depths, and the genes that vary together inside each are measured from a
real file with obs["label"]. Published labels may overlap, so nothing scores 1 there.

obs has label (a doublet has that of its deeper cell), label_coarse and batch; for an atlas,
position along the gradient; for tissue, doublet (of two different types) and damaged.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import anndata as ad
import h5py
import numba
import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils.extmath import randomized_svd

BLOCK = 2000
MITOCHONDRIAL = 13


@dataclass
class Tissue:
    genes: list[str]
    names: list[str]
    shares: np.ndarray  # of cells, by type
    profiles: np.ndarray  # types x genes
    depths: np.ndarray  # median counts, by type
    family: np.ndarray  # by type
    programmes: list[np.ndarray]  # by family: axes x genes, in ln(mean) per standard deviation
    size: np.ndarray  # negative binomial r, by gene


def invent(rng: np.random.Generator, num_types: int, num_genes: int, depth: float) -> Tissue:
    """Types at the leaves of a random tree. Siblings differ in about 80 genes."""
    base = np.exp(rng.normal(0, 1.9, num_genes))
    base[:MITOCHONDRIAL] = 0.03 * base.sum() / MITOCHONDRIAL
    expressed = MITOCHONDRIAL + np.argsort(-base[MITOCHONDRIAL:])[: num_genes // 4]

    def sparse_normal(count: int, spread: float) -> np.ndarray:
        values = np.zeros(num_genes, np.float32)
        chosen = rng.choice(expressed, min(count, len(expressed)), replace=False)
        values[chosen] = rng.normal(0, spread, len(chosen))
        return values

    def leaves(profile: np.ndarray, count: int, changed: int) -> list[np.ndarray]:
        profile = profile * np.exp(sparse_normal(changed, 1.3))
        if count == 1:
            return [profile.astype(np.float32)]
        parts = np.array_split(np.arange(count), min(count, rng.integers(2, 6)))
        return [leaf for part in parts for leaf in leaves(profile, len(part), 40)]

    groups = np.array_split(np.arange(num_types), max(1, round(num_types**0.4)))
    profiles = np.array([leaf for group in groups for leaf in leaves(base, len(group), 300)])
    common = [sparse_normal(200, 0.3) for _ in range(3)]
    shares = np.exp(rng.normal(0, 1, num_types))
    family = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return Tissue(
        genes=[f"mt-Gene{g}" if g < MITOCHONDRIAL else f"Gene{g}" for g in range(num_genes)],
        names=[str(k) for k in range(num_types)],
        shares=shares / shares.sum(),
        profiles=profiles,
        depths=depth * np.exp(rng.normal(0, 0.3, len(groups)))[family],
        family=family,
        programmes=[
            np.array([*common, sparse_normal(150, 0.35), sparse_normal(150, 0.35)]) for _ in groups
        ],
        size=np.clip(np.exp(rng.normal(np.log(4), 0.8, num_genes)), 0.3, 30),
    )


def measure(path: str, rng: np.random.Generator) -> Tissue:
    """Each label of 30 cells or more, with its principal axes that stand above noise."""
    real = ad.read_h5ad(path)
    labels = real.obs["label"].astype(str)
    names = sorted(labels.value_counts().loc[lambda cells: cells >= 30].index)
    overall = np.asarray(real.X.sum(axis=0)).ravel() / real.X.sum()
    profiles, depths, programmes = [], [], []
    for name in names:
        counts = real.X[rng.permutation(np.flatnonzero(labels == name))[:1500]].toarray()
        depth = counts.sum(axis=1, keepdims=True)
        profile = (counts.sum(axis=0) + 0.5 * len(overall) * overall) / depth.sum()
        used = np.flatnonzero(profile * depth.mean() > 0.1)
        mean = depth * profile[used]
        information = mean / (1 + 0.1 * mean)
        residuals = np.clip((counts[:, used] / mean - 1) * np.sqrt(information), -6, 6)
        residuals -= residuals.mean(axis=0)
        spread = residuals.std(axis=0) + 1e-9
        _, values, axes = randomized_svd(
            residuals / spread / np.sqrt(len(counts)), 8, random_state=0
        )
        # The spiked covariance model turns a sample eigenvalue into the strength of its signal.
        aspect = len(used) / len(counts)
        excess = values**2 - 1 - aspect
        real_axis = values > 1.05 * (1 + np.sqrt(aspect))
        strength = real_axis * (excess + np.sqrt(np.maximum(excess**2 - 4 * aspect, 0))) / 2
        loadings = np.zeros((8, len(profile)), np.float32)
        loadings[:, used] = (
            np.sqrt(np.abs(strength))[:, None] * axes * spread / np.sqrt(information.mean(axis=0))
        )
        programmes.append(np.clip(loadings, -0.7, 0.7))
        profiles.append(profile)
        depths.append(np.median(depth))
    shares = labels.value_counts()[names].to_numpy()
    size = np.clip(np.exp(rng.normal(np.log(8), 0.8, real.n_vars)), 0.5, 50)
    return Tissue(
        list(real.var_names),
        names,
        shares / shares.sum(),
        np.array(profiles, np.float32),
        np.array(depths),
        np.arange(len(names)),
        programmes,
        size,
    )


def type_profiles(
    rng: np.random.Generator, num_types: int, num_genes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mean expression of each type, and its family. Siblings differ in about 80 genes."""
    base = np.exp(rng.normal(0, 1.9, num_genes))
    expressed = np.argsort(-base)[: num_genes // 4]

    def vary(profile: np.ndarray, genes: int, spread: float) -> np.ndarray:
        changed = profile.copy()
        chosen = rng.choice(expressed, min(genes, len(expressed)), replace=False)
        changed[chosen] *= np.exp(rng.normal(0, spread, len(chosen)))
        return changed

    families = [vary(base, 300, 1.3) for _ in range(max(1, round(num_types**0.5)))]
    family = np.arange(num_types) % len(families)
    return np.array([vary(families[f], 40, 1.3) for f in family]), family


@numba.njit
def invert(mean: float, size: float, tolerance: float) -> int:
    """One negative binomial count, by inversion."""
    u = np.random.random()
    if u >= mean:  # P(count > 0) never exceeds the mean.
        return 0
    x, mass = 0, np.exp(-size * np.log1p(mean / size))
    left = 1 - u - mass
    while left > tolerance:
        mass *= (x + size) / (x + 1) * mean / (mean + size)
        left -= mass
        x += 1
    return x


@numba.njit(parallel=True)
def draw_atlas(profiles, shifts, slopes, size, kind, batch, position, depth, seeds):
    """Counts, with one random stream per cell."""
    counts = np.zeros((len(kind), profiles.shape[1]), np.int32)
    for c in numba.prange(len(kind)):
        np.random.seed(seeds[c])
        mean = profiles[kind[c]] * shifts[batch[c]] * (1 + position[c] * slopes)
        mean *= depth[c] / mean.sum()
        for g, m in enumerate(mean):
            counts[c, g] = invert(m, size[g], 1e-12)
    return counts


@numba.njit(parallel=True)
def draw_tissue(means, size, seeds):
    """Counts, with one random stream per cell."""
    counts = np.zeros(means.shape, np.float32)
    for c in numba.prange(len(means)):
        np.random.seed(seeds[c])
        for g, m in enumerate(means[c]):
            r = size[g]
            if m > 20:
                counts[c, g] = np.random.poisson(np.random.gamma(r, m / r))
            else:
                counts[c, g] = invert(m, r, 1e-9)
    return counts


def write(
    path: str, obs: pd.DataFrame, genes: list[str], counts: Callable[[np.ndarray], np.ndarray]
) -> None:
    """Write the file, with the counts of one block of cells after another."""
    ad.AnnData(obs=obs, var=pd.DataFrame(index=genes)).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        for start in range(0, len(obs), BLOCK):
            cells = np.arange(start, min(start + BLOCK, len(obs)))
            block = sp.csr_matrix(counts(cells), dtype=np.float32)
            if start:
                ad.io.sparse_dataset(file["X"]).append(block)
            else:
                options = {"indptr_dtype": "int64", "chunks": (1 << 18,)}
                ad.io.write_elem(file, "X", block, dataset_kwargs=options)


def atlas(args: argparse.Namespace) -> None:
    rng = np.random.default_rng(args.seed)
    profiles, family = type_profiles(rng, args.types, args.genes)
    size = np.clip(np.exp(rng.normal(np.log(3), 0.8, args.genes)), 0.3, 30)
    shifts = np.exp(rng.normal(0, 0.4 * (args.batches > 1), (args.batches, args.genes)))
    slopes = rng.uniform(-0.9, 0.9, args.genes) * (rng.random(args.genes) < 0.1) * args.gradient
    share = 1 / (np.arange(args.types) + 2)
    kind = rng.choice(args.types, args.cells, p=share / share.sum())
    batch = rng.integers(args.batches, size=args.cells)
    position = rng.uniform(-1, 1, args.cells)
    depth = args.depth * np.exp(rng.normal(0, 0.55, args.cells))
    seeds = rng.permutation(args.cells) + int(rng.integers(2**30))

    obs = (
        pd.DataFrame(
            {"label": kind, "label_coarse": family[kind], "batch": batch},
            index=[f"cell{c}" for c in range(args.cells)],
        )
        .astype(str)
        .astype("category")
    )
    obs["position"] = position

    def counts(cells: np.ndarray) -> np.ndarray:
        per_cell = (values[cells] for values in (kind, batch, position, depth, seeds))
        return draw_atlas(profiles, shifts, slopes, size, *per_cell)

    write(args.out, obs, [f"gene{g}" for g in range(args.genes)], counts)


def untidy_tissue(args: argparse.Namespace) -> None:
    rng = np.random.default_rng(args.seed)
    tissue = (
        measure(args.like, rng) if args.like else invent(rng, args.types, args.genes, args.depth)
    )
    num_types, num_genes = tissue.profiles.shape
    tissue.profiles /= tissue.profiles.sum(axis=1, keepdims=True)
    mitochondrial = np.array([gene.lower().startswith("mt-") for gene in tissue.genes])

    several = args.batches > 1
    make_up = tissue.shares * np.exp(rng.normal(0, 0.8 * several, (args.batches, num_types)))
    make_up /= make_up.sum(axis=1, keepdims=True)
    strength = rng.uniform(0.1, 0.5, (args.batches, 1)) * several
    shifts = (strength * rng.standard_t(6, (args.batches, num_genes))).astype(np.float32)
    soups = ((make_up * tissue.depths) @ tissue.profiles * np.exp(shifts)).astype(np.float32)
    soups /= soups.sum(axis=1, keepdims=True)
    # A family's own response to a batch is a mix of two patterns.
    patterns = rng.normal(0, 0.1, (len(tissue.programmes), 2, num_genes)).astype(np.float32)
    responses = rng.normal(0, several, (args.batches, 2)).astype(np.float32)

    batch = rng.integers(args.batches, size=args.cells)
    kinds = np.empty((2, args.cells), int)
    for b in range(args.batches):
        kinds[:, batch == b] = rng.choice(num_types, (2, (batch == b).sum()), p=make_up[b])
    depths = tissue.depths[kinds] * np.exp(rng.normal(0, 0.45, kinds.shape))
    paired = rng.random(args.cells) < args.doublets
    swap = paired & (depths[1] > depths[0])
    kinds[:, swap], depths[:, swap] = kinds[::-1, swap], depths[::-1, swap]
    damaged = ~paired & (rng.random(args.cells) < args.damaged)
    # Of the RNA outside mitochondria.
    kept = np.where(damaged, rng.uniform(0.05, 0.3, args.cells), 1)
    soup = args.ambient * rng.gamma(3, 1 / 3, args.cells) * np.sqrt(depths[0] * np.median(depths))

    def means_of(cells: np.ndarray, member: int) -> np.ndarray:
        kind = kinds[member, cells]
        logs = shifts[batch[cells]]
        for f in np.unique(tissue.family[kind]):
            rows = tissue.family[kind] == f
            axes = tissue.programmes[f] * np.float32(args.programmes)
            scores = rng.standard_normal((rows.sum(), len(axes)), np.float32)
            # Skewed, as activity is.
            scores[:, 1] = np.minimum(rng.exponential(size=rows.sum()), 5) - 1
            logs[rows] += (
                scores @ axes
                - (axes**2).sum(axis=0) / 2
                + responses[batch[cells][rows]] @ patterns[f]
            )
        means = tissue.profiles[kind] * np.exp(logs)
        return means * (depths[member, cells] / means.sum(axis=1)).astype(np.float32)[:, None]

    def categories(values: np.ndarray) -> pd.Categorical:
        return pd.Categorical(np.asarray(values).astype(str))

    obs = pd.DataFrame(
        {
            "label": categories(np.array(tissue.names)[kinds[0]]),
            "label_coarse": categories(tissue.family[kinds[0]]),
            "batch": categories(batch),
            "doublet": paired & (kinds[0] != kinds[1]),
            "damaged": damaged,
        },
        index=[f"cell{c}" for c in range(args.cells)],
    )

    def counts(cells: np.ndarray) -> np.ndarray:
        means = means_of(cells, 0)
        means[paired[cells]] += means_of(cells[paired[cells]], 1)
        means[damaged[cells]] *= np.where(mitochondrial, 1, kept[cells][damaged[cells], None])
        means += soup[cells, None].astype(np.float32) * soups[batch[cells]]
        return draw_tissue(means, tissue.size, rng.integers(2**31, size=len(cells)))

    write(args.out, obs, tissue.genes, counts)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    kinds = parser.add_subparsers(required=True)
    clean, untidy = kinds.add_parser("atlas"), kinds.add_parser("tissue")
    for kind, simulate in ((clean, atlas), (untidy, untidy_tissue)):
        kind.set_defaults(simulate=simulate)
        kind.add_argument("out")
        kind.add_argument("--cells", type=int, default=100_000)
        kind.add_argument("--genes", type=int, default=20_000)
        kind.add_argument("--types", type=int, default=60)
        kind.add_argument("--depth", type=float, default=2500, help="median counts per cell")
        kind.add_argument("--batches", type=int, default=1)
        kind.add_argument("--seed", type=int, default=0)
    clean.add_argument("--gradient", action="store_true", help="a continuum inside each type")
    untidy.add_argument("--like", help="a real .h5ad, in place of --types, --genes and --depth")
    untidy.add_argument(
        "--programmes", type=float, default=1, help="strength of the variation inside types"
    )
    untidy.add_argument("--doublets", type=float, default=0.05, help="share of droplets")
    untidy.add_argument(
        "--ambient", type=float, default=0.06, help="mean share of a droplet's counts"
    )
    untidy.add_argument("--damaged", type=float, default=0.03, help="share of droplets")
    args = parser.parse_args()
    args.simulate(args)


if __name__ == "__main__":
    main()
