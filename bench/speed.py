"""Time and memory of clustering beside scranpy. Needs an idle machine."""

import time
from pathlib import Path

import common
import neurocensus as nc
from common import FOURTEEN, REAL, THREADS, Rows, Run, atlas, ours, peer, quality, tissue
from neurocensus import _core
from neurocensus.cells.inputs import open_counts

THIRTY_TYPES = "--cells 20000 --types 30 --seed 0"
SIXTY_TYPES = "--cells 100000 --types 60"
THOUSAND_TYPES = "--cells 200000 --types 1000 --genes 8000"


def _cost(run: Run) -> list[str]:
    return [f"{run.seconds:.1f}", f"{run.megabytes:,.0f}"]


def _one_pass(path: Path) -> float:
    """Seconds to read and check every count once. It also brings the file into the page cache."""
    with open_counts(nc.read(path, backed=True), n_jobs=THREADS) as source:
        source.totals()
        start = time.perf_counter()
        source.totals()
        return time.perf_counter() - start


def _beside_scranpy(files: dict[str, Path]) -> Rows:
    yield ["", "Seconds", "MB", "scranpy, s", "MB", "Ratio", "ARI, recovered", "scranpy's"]
    for name, path in files.items():
        _one_pass(path)
        runs = [ours(path), peer("scranpy", path)]
        planted = name.startswith("`") and "--like" not in name
        scores = [", ".join(quality(path, r.cells)[::2]) if planted else "" for r in runs]
        ratio = f"{runs[0].seconds / runs[1].seconds:.2f}"
        yield [name, *_cost(runs[0]), *_cost(runs[1]), ratio, *scores]


def peers(work: Path) -> Rows:
    """Untidy tissue, beside scranpy."""
    return _beside_scranpy({f"`{own}`": tissue(work, own) for own in (SIXTY_TYPES, THOUSAND_TYPES)})


def real(work: Path) -> Rows:
    """Real files, and one grown from kang."""
    kang = FOURTEEN["kang"]
    files = {"kang": kang, "breast_xenium": common.TISSUES / "breast_xenium.h5ad"}
    files["`--cells 200000 --like` kang"] = tissue(work, f"--cells 200000 --like {kang}")
    return _beside_scranpy(files)


def scaling(work: Path) -> Rows:
    """Atlases that are too large for the peers."""
    yield ["Tissue", "Seconds", "Peak MB", "ARI", "Types found", "Recovered"]
    for options in (
        "--cells 1000000 --types 5000 --genes 8000",
        "--cells 1000000 --types 300 --genes 500 --depth 400",
        "--cells 10000000 --types 300 --genes 500 --depth 400",
    ):
        path = tissue(work, options)
        _one_pass(path)
        run = ours(path)
        yield [f"`{options}`", *_cost(run), *quality(path, run.cells)]


def threads(work: Path) -> Rows:
    """Whole processes on 1,000 types."""
    path = tissue(work, THOUSAND_TYPES)
    _one_pass(path)
    one, two = (ours(path, threads=count).seconds for count in (1, 2))
    yield ["One thread, s", "Two, s", "Gain"]
    yield [f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"]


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


if __name__ == "__main__":
    common.main(__doc__, peers, real, scaling, threads, paper, hardware)
