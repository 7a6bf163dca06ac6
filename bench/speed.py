"""Time and memory of clustering beside scanpy and scranpy. Needs an idle machine."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import common
import neurocensus as nc
from common import REAL, THREADS, Rows, Run, atlas, ours, peer, quality
from neurocensus import _core
from neurocensus.cells.inputs import open_counts

THIRTY_TYPES = "--cells 20000 --types 30 --seed 0"


def _cost(run: Run) -> list[str]:
    return [f"{run.seconds:.1f}", f"{run.megabytes:,.0f}"]


def _one_pass(path: Path) -> float:
    """Seconds to read and check every count once. It also brings the file into the page cache."""
    with open_counts(nc.read(path, backed=True), n_jobs=THREADS) as source:
        source.totals()
        start = time.perf_counter()
        source.totals()
        return time.perf_counter() - start


def peers(work: Path) -> Rows:
    """The default atlas: 100,000 cells of 60 types."""
    path = atlas(work)
    _one_pass(path)
    yield ["", "Seconds", "Peak MB", "ARI", "Types found", "Recovered"]
    for name in ("neurocensus", "scranpy", "scanpy"):
        run = ours(path) if name == "neurocensus" else peer(name, path)
        yield [name, *_cost(run), *quality(path, run)]


def scaling(work: Path) -> Rows:
    """Larger atlases, and the clustering's time as a number of readings of the counts."""
    yield ["Atlas", "Seconds", "Peak MB", "ARI", "Types found", "Recovered", "Readings"]
    for options in ("", "--cells 300000 --types 300", "--cells 1000000", "--cells 1500000"):
        path = atlas(work, options)
        reading = _one_pass(path)
        run = ours(path)
        passes = f"{run.record['timings']['clustering'] / reading:.0f} of {reading:.2f} s"
        yield [f"`{options or '--cells 100000'}`", *_cost(run), *quality(path, run), passes]


def paper(work: Path) -> Rows:
    """The paper preset: the best of three runs, each beside scranpy."""
    yield ["Data", "Rounds", "Seconds", "Peak MB", "scranpy, s", "scranpy, MB"]
    for name, path, rounds in [
        ("zheng", REAL["zheng"], 50),
        ("20,000 cells, 30 types", atlas(work, THIRTY_TYPES), 10),
    ]:
        options = f"--preset paper --rounds {rounds}"
        pairs = [(ours(path, options), peer("scranpy", path)) for _ in range(3)]
        best = [min(runs, key=lambda run: run.seconds) for runs in zip(*pairs, strict=True)]
        yield [name, rounds, *_cost(best[0]), *_cost(best[1])]


def hardware(work: Path) -> Rows:
    """Seconds of clustering, by instruction set and threads."""
    sets = [s.name for s in _core.supported_instruction_sets()]
    settings = [*((name, THREADS) for name in sets), (sets[-1], 1)]
    yield ["", *(f"{name}, {threads} thread(s)" for name, threads in settings)]
    for name, path, options in [
        ("Paper preset, zheng", REAL["zheng"], "--preset paper"),
        ("Standard preset, 20,000 cells", atlas(work, THIRTY_TYPES), ""),
    ]:
        runs = [ours(path, options, threads, NEUROCENSUS_SIMD=s) for s, threads in settings]
        assert all(run.cells.equals(runs[0].cells) for run in runs)
        yield [name, *(f"{run.record['timings']['clustering']:.1f}" for run in runs)]


#: The first pattern found in a function's name decides its line of the profile.
WORK = {
    "E step": ("count_terms", "zero_terms", "select_entries", "Scorer", "score_", "Leaders"),
    "Misfit": ("excess_deviance",),
    "Sums": ("tally", "move_cells"),
    "Components and proposals": ("multiply_row", "outer_product", "components", "Cutter"),
    "Split search": ("Columns", "find_seeds", "split_likelihoods", "split_gains", "Bisector"),
    "M step and score": ("likelihoods", "gain", "select_genes", "largest", "shrink", "Moments"),
    "Reading and checking": ("to_iter", "filemap", "xas_", "seek", " read", "tidy", "weighted_sum"),
    "Python": ("python",),
}


def profile(work: Path) -> Rows:
    """Shares of processor time. Needs perf, and a build with -Cinstall.strip=false."""
    jobs = {
        "Paper preset, 20,000 cells": [atlas(work, THIRTY_TYPES), "--preset=paper", "--rounds=10"],
        "Standard preset, 100,000 cells": [atlas(work)],
    }
    columns = []
    for arguments in jobs.values():
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "neurocensus", "cluster", *arguments, "--out", "out"]
            record = ["perf", "record", "--output=perf.data", *command]
            subprocess.run(record, cwd=folder, check=True, capture_output=True)
            report = ["perf", "report", "--input=perf.data", "--quiet", "--sort=symbol,dso"]
            lines = subprocess.check_output(report, cwd=folder, text=True).splitlines()
        shares = Counter[str]()
        for line in filter(str.strip, lines):
            percent, name = line.replace("cpython", "").split("%", 1)
            kinds = (kind for kind, parts in WORK.items() if any(part in name for part in parts))
            shares[next(kinds, "Other")] += float(percent)
        columns.append(shares)
    yield ["", *jobs]
    for kind in [*WORK, "Other"]:
        yield [kind, *(f"{shares[kind]:.0f}%" for shares in columns)]


if __name__ == "__main__":
    common.main(__doc__, peers, scaling, paper, hardware, profile)
