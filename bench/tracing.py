"""Speed and error rates of the tracing half, as Markdown tables.

python bench/tracing.py speed BRAINS.csv    # the 28 brains of Tran-Van-Minh et al.
python bench/tracing.py rates BRAINS.csv

Every peer is a dependency of the package (networkx through scanpy), so all run in this process.
"""

import argparse
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy import optimize, sparse, special

from common import print_table
from neurocensus import tracing

NOISE = 0.186
Row = tuple[object, ...]


def show(header: str, rows: Iterator[Row]) -> None:
    print_table(chain([header.split(" | ")], rows))
    print()


def seconds(work: Callable[[], object], number: int = 1) -> float:
    """The median of five timings, after one call to warm up."""
    work()
    return float(np.median(timeit.repeat(work, number=number, repeat=5))) / number


def versus(task: str, ours: float, peer: str, theirs: float) -> Row:
    return task, f"{ours * 1e3:,.2f}", peer, f"{theirs * 1e3:,.1f}", f"{theirs / ours:,.1f}"


def networkx_graph(rng: np.random.Generator) -> nx.MultiGraph:
    """100 starters of degree 80, and inputs of degree 10."""
    starters = np.rint(rng.normal(80, 8, 100)).astype(int)
    ends = np.cumsum(np.rint(rng.normal(10, 2, 2000)).clip(1).astype(int))
    inputs = np.diff(np.r_[0, ends[ends < starters.sum()], starters.sum()])
    return nx.bipartite.configuration_model(starters.tolist(), inputs.tolist(), seed=0)


def networkx_curves(runs: int, rng: np.random.Generator) -> None:
    for _ in range(runs):
        graph = networkx_graph(rng)
        inputs = [set(graph[starter]) for starter in range(100)]
        for x in range(1, 101):
            len(set().union(*(inputs[s] for s in rng.permutation(100)[:x])))


def network_speed() -> Iterator[Row]:
    rng, shape, p = np.random.default_rng(0), (50_000, 1_000), 5e-4
    ours = seconds(lambda: tracing.sample_adjacency(*shape, p, n_jobs=1), 50)
    dense = seconds(lambda: rng.random(shape) < p)
    scipy = seconds(lambda: sparse.random_array(shape, density=p, rng=rng), 20)
    yield versus("Adjacency", ours, "dense NumPy", dense)
    yield versus("Adjacency", ours, "`scipy.sparse.random_array`", scipy)
    ours = seconds(tracing.sample_configuration, 100)
    yield versus(
        "Configuration model, one graph", ours, "networkx", seconds(lambda: networkx_graph(rng), 5)
    )
    theirs = seconds(lambda: networkx_curves(20, rng))
    for threads in (1, 2):
        ours = seconds(partial(tracing.configuration_curves, runs=20, n_jobs=threads), 10)
        yield versus(f"20 graphs and their curves, {threads} thread(s)", ours, "networkx", theirs)


def evolve(x: np.ndarray, y: np.ndarray, p_bounds: tuple[float, float]) -> float:
    """The binomial log-likelihood that differential evolution reaches for one area."""

    def loss(point: np.ndarray) -> float:
        size, log_miss = max(np.exp(point[0]), y.max()), x * np.log1p(-np.exp(point[1]))
        ways = special.gammaln(size + 1) - special.gammaln(y + 1) - special.gammaln(size - y + 1)
        return -np.sum(ways + y * np.log(-np.expm1(log_miss)) + (size - y) * log_miss)

    return -optimize.differential_evolution(loss, np.log([(y.max(), 1e9), p_bounds]), rng=0).fun


def pool_speed(table: pd.DataFrame) -> None:
    brains = tracing.prepare(table, areas=[*tracing.prepare(table).areas, "rest"])
    bounds = dict.fromkeys(brains.areas, (1e-7, 6e-4)) | {"rest": (1e-8, 1e-4)}
    fit = partial(tracing.fit_pool, table, areas=brains.areas, model="binomial", p_bounds=bounds)

    def rival() -> list[float]:
        return [evolve(brains.starters, brains.of(area), bounds[area]) for area in brains.areas]

    row = versus("20 binomial pool fits", seconds(fit, 5), "differential evolution", seconds(rival))
    gain = fit()["loglik"][1:] - rival()
    header = "Task | ms | Peer | Peer, ms | Times faster | Log-likelihood above the peer's"
    show(header, iter([(*row, f"{gain.min():.1g} to {gain.max():.2g}")]))


def analysis_speed(table: pd.DataFrame) -> Iterator[Row]:
    wide = tracing.simulate_experiment(5, 600, seed=1)
    for name, brains, group in [("28 x 19", table, "target"), ("10 x 600", wide, "group")]:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            analysis = tracing.analyze(brains, group=group)
            middle = time.perf_counter()
            analysis.write(folder)
            size = (Path(folder) / "report.html").stat().st_size / 1e6
            yield (
                name,
                f"{middle - start:.1f}",
                f"{time.perf_counter() - middle:.1f}",
                f"{size:.1f}",
            )


def log_uniform(rng: np.random.Generator, low: float, high: float, size: int) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), size)).round()


def brains_of(x: np.ndarray, counts: np.ndarray, **columns: np.ndarray) -> tracing.Brains:
    areas = pd.DataFrame(counts.T).add_prefix("area_")
    return tracing.prepare(areas.assign(starters=x, inputs=areas.sum(axis=1), **columns))


def coverage(designs: int = 60, areas: int = 100) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for n in (5, 10, 28):
        dense, thin = [], []
        for design in range(designs):
            x = log_uniform(rng, 2, 1900, n)
            shape = x**0.5 * 10 ** rng.normal(0, NOISE, (areas, n))
            dense.append(tracing.fit(brains_of(x, 100 * shape), bootstrap=1000, seed=design)[1:])
            thin.append(tracing.fit(brains_of(x, rng.poisson(0.17 * shape)))[1:])
        fits, zeros = pd.concat(dense), pd.concat(thin).dropna(subset="slope_low")
        cases = [(fits, "intercept", 2), (fits, "slope", 0.5), (fits, "intercept_boot", 2)]
        rates = [
            ((rows[f"{name}_low"] < truth) & (truth < rows[f"{name}_high"])).mean()
            for rows, name, truth in [*cases, (zeros, "slope", 0.5)]
        ]
        yield n, *(f"{rate:.1%}" for rate in rates)


def comparisons(table: pd.DataFrame, runs: int = 500) -> Iterator[Row]:
    """Two groups of ten brains, drawn from the real areas' own lines."""
    fits, rng = tracing.fit(table)[1:], np.random.default_rng(1)
    intercept, slope = (fits[name].to_numpy()[:, None] for name in ("intercept", "slope"))
    group = np.repeat(["a", "b"], 10)

    def sparse_counts(level: float, sd: float) -> Callable[[np.ndarray], np.ndarray]:
        return lambda mean: rng.poisson(level * mean / np.median(mean, axis=1)[:, None] * noise(sd))

    def noise(sd: float) -> np.ndarray:
        return 10 ** rng.normal(0, sd, (len(fits), 20))

    def changed(mean: np.ndarray) -> np.ndarray:
        mean[0, 10:] *= 3
        return mean * noise(NOISE)

    cases: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "Identical": lambda mean: mean * noise(NOISE),
        "Identical, sparse": sparse_counts(1.2, NOISE),
        "Identical, sparse, SD 0.4": sparse_counts(1.4, 0.4),
        "One area threefold": changed,
    }
    for name, draw in cases.items():
        rates = []
        for _ in range(runs):
            x = np.r_[log_uniform(rng, 10, 300, 10), log_uniform(rng, 100, 2000, 10)]
            counts = draw(10**intercept * x**slope)
            tests = tracing.compare_groups(brains_of(x, counts, group=group), "group")[1:]
            tests = tests[:1] if draw is changed else tests
            rates.append([np.mean(counts == 0), *(tests[["p", "q"]] < 0.05).mean()])
        yield name, *(f"{rate:.1%}" for rate in np.mean(rates, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "rates"])
    parser.add_argument("brains", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    table = tracing.read(arguments.brains)
    if arguments.part == "speed":
        show("Task | ms | Peer | Peer, ms | Times faster", network_speed())
        pool_speed(table)
        show(
            "Brains x areas | Analysis, s | Files and report, s | Report, MB", analysis_speed(table)
        )
    else:
        show("Brains | Intercept | Slope | Intercept, bootstrap | Slope, sparse", coverage())
        show("Groups | Zeros | p < 0.05 | q < 0.05", comparisons(table))


if __name__ == "__main__":
    main()
