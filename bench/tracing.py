"""Speed and error rates of the tracing half, as Markdown tables.

python bench/tracing.py speed BRAINS.csv    # the 28 brains of Tran-Van-Minh et al.
python bench/tracing.py analysis BRAINS.csv
python bench/tracing.py rates BRAINS.csv
python bench/tracing.py relative BRAINS.csv
python bench/tracing.py shuffle ATLAS.csv   # the 32 brains of Jiang et al.

The peers run in this process. networkx comes with scanpy.
"""

import argparse
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, product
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


def many_groups(groups: int) -> pd.DataFrame:
    """48 brains and 1,000 areas, from thousands of cells to none."""
    ranges = {f"g{number}": (10, 2000) for number in range(groups)}
    return tracing.simulate_experiment(48 // groups, 1000, starters=ranges, seed=1)


def analysis_speed(table: pd.DataFrame) -> Iterator[Row]:
    cases = [("28 x 19, 3 groups", table, "target")]
    cases += [(f"48 x 1,000, {n} groups", many_groups(n), "group") for n in (2, 12)]
    for name, brains, group in cases:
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


def experiments(table: pd.DataFrame) -> Callable[..., tracing.Brains]:
    """Draw two groups from the real areas' lines and the covariance of their residuals."""
    real = tracing.prepare(table)
    logs = np.log10(real.counts[1:])
    slope, intercept = np.polyfit(real.log_starters, logs.T, 1)[..., None]
    scatter = (logs - intercept - slope * real.log_starters) / np.sqrt(len(real.ids) - 2)

    def draw(
        rng: np.random.Generator,
        n: int,
        ranges: tuple[tuple[int, int], ...] = ((10, 1000), (10, 1000)),
        change: np.ndarray | float = 1.0,
        saturate: bool = False,
        thin: np.ndarray | float = 1.0,
    ) -> tracing.Brains:
        x = np.concatenate([log_uniform(rng, *ends, n) for ends in ranges])
        mean = 10**intercept * x**slope
        if saturate:  # Each area is a pool of its own, half labelled by 50 to 500 starters.
            half = np.geomspace(50, 500, len(logs))[rng.permutation(len(logs)), None]
            mean = 10**intercept * 2000**slope * (1 - 0.5 ** (x / half))
        mean = thin * mean * 10 ** (scatter @ rng.normal(size=(len(real.ids), 2 * n)))
        mean[:, n:] *= change
        return brains_of(x, rng.poisson(mean), group=np.repeat(["a", "b"], n))

    return draw


def findings(table: pd.DataFrame, runs: int) -> Iterator[Row]:
    """The share of experiments without a relative change that report one."""
    draw = experiments(table)
    cases: dict[str, dict] = {
        "Identical": {},
        "One labelled twice as well": {"change": 2.0},
        "10-300 against 100-2,000 starters": {"ranges": ((10, 300), (100, 2000))},
        "Saturating; 5-2,000 against 60-300": {"ranges": ((5, 2000), (60, 300)), "saturate": True},
        "Sparse; one labelled twice as well": {
            "change": 2.0,
            "thin": np.geomspace(1, 1e-3, 19)[:, None],
        },
    }
    for (name, options), n in product(cases.items(), (4, 10)):
        rng, found = np.random.default_rng(n), []
        for _ in range(runs):
            pairs = tracing.compare_pairs(draw(rng, n, **options), "group")
            pattern = pairs["pattern_p"][0] < 0.05 and not pairs["confounded"][0]
            found.append([pairs["relative_differs"].any(), pattern, pairs["differs"][0]])
        yield name, n, *(f"{rate:.1%}" for rate in np.mean(found, axis=0))


def shuffles(table: pd.DataFrame, within: str, runs: int) -> Iterator[Row]:
    """Real brains of one kind, dealt at random into two groups of four."""
    brains, rng, found = tracing.prepare(table), np.random.default_rng(0), []
    for kind in rng.choice(table[within].unique(), runs):
        drawn = rng.choice(np.flatnonzero(table[within] == kind), 8, replace=False)
        dealt = brains.where(np.isin(np.arange(len(table)), drawn))
        dealt = replace(dealt, table=dealt.table.assign(dealt=rng.permutation(list("aaaabbbb"))))
        pairs = tracing.compare_pairs(dealt, "dealt")
        found.append([pairs["relative_differs"].any(), pairs["pattern_p"][0] < 0.05])
    yield len(brains.areas), *(f"{rate:.1%}" for rate in np.mean(found, axis=0))


def sensitivity(table: pd.DataFrame, runs: int) -> Iterator[Row]:
    """How often a threefold change is found, in each of the 19 areas in turn."""
    draw = experiments(table)
    for n in (3, 4, 5, 10):
        rng, found = np.random.default_rng(n), []
        for run in range(runs):
            change = np.where(np.arange(19) == run % 19, 3.0, 1.0)[:, None]
            pairs = tracing.compare_pairs(draw(rng, n, change=change), "group")
            found.append(pairs.loc[1 + run % 19, ["differs", "relative_differs"]].to_numpy(bool))
        yield n, *(f"{rate:.1%}" for rate in np.mean(found, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["speed", "analysis", "rates", "relative", "shuffle"])
    parser.add_argument("--within", default="line", help="column of kinds, for `shuffle`")
    parser.add_argument("--runs", type=int, default=1000, help="experiments for each row")
    parser.add_argument("brains", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    table = tracing.read(arguments.brains)
    if arguments.part == "speed":
        show("Task | ms | Peer | Peer, ms | Times faster", network_speed())
        pool_speed(table)
    elif arguments.part == "analysis":
        show(
            "Brains x areas | Analysis, s | Files and report, s | Report, MB", analysis_speed(table)
        )
    elif arguments.part == "shuffle":
        show(
            "Areas | An area, relative | The pattern",
            shuffles(table, arguments.within, arguments.runs),
        )
    elif arguments.part == "relative":
        header = "Groups | Brains a group | An area, relative | The pattern | The whole brain"
        show(header, findings(table, arguments.runs))
        show("Brains a group | In counts | Relative", sensitivity(table, arguments.runs))
    else:
        show("Brains | Intercept | Slope | Intercept, bootstrap | Slope, sparse", coverage())
        show("Groups | Zeros | p < 0.05 | q < 0.05", comparisons(table))


if __name__ == "__main__":
    main()
