"""The result depends on the counts, the options and the seed, and on nothing else."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import neurocensus as nc
from neurocensus import _core


def fit(counts, preset="standard", n_jobs=1, **arguments):
    return nc.ProMMT(preset=preset, rounds=6, n_jobs=n_jobs).fit(counts, **arguments)


def assert_same(first, second):
    for name in ("labels_", "types_", "runners_up_", "probabilities_", "score_"):
        assert_array_equal(getattr(first, name), getattr(second, name), err_msg=name)
    for name in ("clusters_", "genes_", "pairs_"):
        assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


@pytest.fixture(scope="module", params=["standard", "batches", "paper"])
def repeat(request):
    """A function that clusters enough cells to be sampled, and its result on one thread."""
    data = nc.datasets.simulate_cells(2600, 400, 7, num_gradients=1, num_batches=2, seed=3)
    arguments = {"batches": data.obs["batch"]} if request.param == "batches" else {}
    preset = "paper" if request.param == "paper" else "standard"

    def run(n_jobs):
        return fit(data.X, preset, n_jobs, **arguments)

    serial = run(1)
    assert serial.n_clusters_ > 2
    return run, serial


@pytest.mark.parametrize("n_jobs", [2, 7])
def test_threads_change_nothing(repeat, n_jobs):
    run, serial = repeat
    assert_same(run(n_jobs), serial)


@pytest.mark.parametrize("name", [s.name for s in _core.supported_instruction_sets()])
def test_instruction_sets_change_nothing(repeat, name, monkeypatch):
    run, serial = repeat
    monkeypatch.setenv("NEUROCENSUS_SIMD", name)
    assert_same(run(1), serial)


def test_an_unknown_instruction_set_is_refused(planted, monkeypatch):
    monkeypatch.setenv("NEUROCENSUS_SIMD", "mmx")
    with pytest.raises(nc.InputError, match="baseline"):
        fit(planted.X)


def with_indices(kind, indices, offsets):
    def convert(counts):
        matrix = kind(counts)
        matrix.indices, matrix.indptr = (
            matrix.indices.astype(indices),
            matrix.indptr.astype(offsets),
        )
        return matrix

    return convert


def untidy(kind):
    """Each count as two entries, one of them often 0, in no order."""

    def convert(counts):
        tidy = kind(counts)
        halves = tidy.data // 2
        values = np.column_stack([halves, tidy.data - halves]).ravel()
        lines = np.repeat(np.arange(len(tidy.indptr) - 1), 2 * np.diff(tidy.indptr))
        order = np.lexsort([np.random.default_rng(0).random(len(values)), lines])
        parts = values[order], np.repeat(tidy.indices, 2)[order], 2 * tidy.indptr
        return kind(parts, shape=counts.shape)

    return convert


DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f8"]
LAYOUTS = {
    "column-major": np.asfortranarray,
    "strided": lambda counts: np.repeat(counts, 2, axis=1)[:, ::2],
    "csr matrix": sp.csr_matrix,
    "coo": sp.coo_array,
    "lil": sp.lil_array,
    "untidy csr": untidy(sp.csr_array),
    "untidy csc": untidy(sp.csc_array),
    **{f"dense {t}": lambda counts, t=t: counts.astype(t) for t in [*DTYPES, "f2", ">i4", ">f8"]},
    **{f"csr {t}": lambda counts, t=t: sp.csr_array(counts.astype(t)) for t in DTYPES},
    **{
        f"{kind.__name__} {indices} {offsets}": with_indices(kind, indices, offsets)
        for kind in (sp.csr_array, sp.csc_array)
        for indices in ("i4", "i8")
        for offsets in ("i4", "i8")
    },
}


@pytest.fixture(scope="module")
def small(planted):
    counts = np.minimum(planted.X[:200].toarray(), 127)
    return counts, fit(counts)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_and_type_change_nothing(small, layout):
    counts, expected = small
    matrix = LAYOUTS[layout](counts)
    stored = matrix.data.copy() if sp.issparse(matrix) else None
    assert_same(fit(matrix), expected)
    if stored is not None:
        assert_array_equal(matrix.data, stored)


def test_runs_in_two_python_threads_do_not_meet(small):
    counts, expected = small
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(lambda _: fit(counts, n_jobs=2), range(4)):
            assert_same(result, expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_forked_child_can_cluster_after_its_parent(small):
    counts, expected = small
    fit(counts, n_jobs=2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(fit(counts, n_jobs=2), expected)
    )
    child.start()
    child.join(60)
    status = child.exitcode
    child.kill()
    assert status == 0
    assert_same(fit(counts, n_jobs=2), expected)
