"""Each stage of nbtSNE against a slow, obvious reference."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from scipy.special import softmax, xlogy

from neurocensus import _core
from neurocensus.cells.storage.source import borrow
from neurocensus.execution import execution

RUN = execution(2)
seeds = st.integers(0, 2**32 - 1)


def blobs(size, width=10, seed=0, spread=0.5):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(8, width))[rng.integers(8, size=size)]
    return (centres + spread * rng.normal(size=(size, width))).astype("f4")


def graph(points, perplexity=5):
    neighbours = _core.find_neighbours(points, False, 3 * perplexity, 0, RUN)
    return _core.calibrate(neighbours, perplexity, RUN)


def dense(affinities):
    size = len(affinities.offsets) - 1
    parts = affinities.values, affinities.cells, affinities.offsets
    return sp.csr_array(parts, (size, size)).toarray().astype(float)


def tsne(affinities, start, method="auto", run=RUN):
    options = _core.TsneOptions()
    options.repulsion = _core.Repulsion[method]
    return _core.Tsne(affinities, start, options, run)


def divergence(p, positions):
    w = 1 / (1 + cdist(positions, positions, "sqeuclidean"))
    return (xlogy(p, p) - p * np.log(w / (w.sum() - len(w)))).sum()


def space(counts, depths, metric, components):
    options, cells = _core.SpaceOptions(), _core.CellBlock(borrow(counts), depths, [])
    options.metric, options.num_components, options.pseudocount = (
        _core.Metric[metric],
        components,
        0.1,
    )
    made = _core.CellSpace(cells, options, RUN)
    return made.locate(cells, RUN), made.paired


@given(seeds, st.integers(2, 90), st.integers(1, 40), st.sampled_from(_core.Metric))
def test_neighbours_are_nearest_by_each_metric_of_the_article(seed, size, genes, metric):
    rng = np.random.default_rng(seed)
    counts, depths = rng.negative_binomial(1, 0.2, (size, genes)), rng.uniform(0.5, 2, size)
    x = counts / depths[:, None]
    if metric.name == "negative_binomial":
        a, b = x, np.log((x + 0.1) / (x + 2.1))
    else:
        a = b = x if metric.name == "euclidean" else np.log1p(x)
    expected = ((a[:, None] - a) * (b[:, None] - b)).sum(axis=2)
    np.fill_diagonal(expected, np.inf)

    found = _core.find_neighbours(*space(counts, depths, metric.name, 0), 7, 0, RUN)
    count = min(7, size - 1)
    distances, cells = found.distances.reshape(size, count), found.cells.reshape(size, count)
    np.testing.assert_allclose(distances, np.sort(expected)[:, :count], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(distances, np.take_along_axis(expected, cells, 1), 1e-4, 1e-4)
    assert all(len(set(row)) == count for row in cells)


@pytest.mark.parametrize("paired", [False, True])
def test_a_tenth_of_the_candidates_finds_nearly_all_neighbours(paired):
    points = blobs(6000)
    points = np.hstack([np.exp(points), points]) if paired else points
    exact, approximate = (
        _core.find_neighbours(points, paired, 15, 0, RUN, budget).cells.reshape(-1, 15)
        for budget in (6000, 600)
    )
    assert (exact[:, :, None] == approximate[:, None]).any(axis=2).mean() > 0.95


@given(seeds, st.integers(12, 400), st.integers(1, 6))
def test_every_cell_gets_distinct_neighbours_however_the_lists_fall(seed, size, distinct):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(distinct, 3))[rng.geometric(0.6, size) % distinct]
    cells = _core.find_neighbours(points, False, 10, seed, RUN, 11).cells.reshape(size, 10)
    assert all(len(set(row) - {cell}) == 10 for cell, row in enumerate(cells))


def test_components_match_a_singular_value_decomposition():
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(size=(300, 4)) @ rng.normal(0, 0.5, (4, 90))))
    logs = np.log1p(counts)
    u, s, _ = np.linalg.svd(logs - logs.mean(axis=0), full_matrices=False)
    points, _ = space(counts, np.ones(300), "log_euclidean", 4)
    np.testing.assert_allclose(np.abs(points), np.abs(u * s)[:, :4], atol=2e-3)


def test_variable_genes_are_those_that_differ_between_types():
    rng = np.random.default_rng(0)
    means = np.tile(rng.lognormal(0.5, 0.7, 600), (400, 1))
    planted = np.arange(0, 600, 20)
    means[:200, planted] *= 8
    depths = rng.lognormal(0, 0.3, 400)
    counts = rng.poisson(means * depths[:, None])
    np.testing.assert_array_equal(
        _core.variable_genes(_core.CellBlock(borrow(counts), depths, []), 30, RUN), planted
    )


@given(seeds, st.floats(1.5, 12), st.sampled_from([1e-4, 1, 1e4]))
def test_affinities_have_the_perplexity_and_are_symmetrised(seed, perplexity, scale):
    size, count = 40, 20
    neighbours = _core.find_neighbours(scale * blobs(size, seed=seed), False, count, 0, RUN)
    expected = np.zeros((size, size))
    for cell, row in enumerate(neighbours.distances.reshape(size, count).astype(float)):

        def excess(log_lambda, row=row):
            p = softmax(-np.exp(log_lambda) * row)
            return -xlogy(p, p).sum() - np.log(perplexity)

        p = softmax(-np.exp(brentq(excess, -50, 50)) * row)
        expected[cell, neighbours.cells.reshape(size, count)[cell]] = p
    found = dense(_core.calibrate(neighbours, perplexity, RUN))
    np.testing.assert_allclose(found, (expected + expected.T) / (2 * size), atol=2e-6)


@given(seeds, st.integers(2, 40), st.sampled_from([0.1, 1, 10]))
def test_gradient_matches_finite_differences(seed, size, scale):
    affinities = graph(blobs(size, seed=seed))
    positions = scale * blobs(size, 2, seed).astype(float)
    value, gradient = tsne(affinities, positions).objective(RUN)
    p, step = dense(affinities), 1e-5
    nudges = step * np.eye(2 * size).reshape(-1, size, 2)
    slopes = [divergence(p, positions + n) - divergence(p, positions - n) for n in nudges]
    assert value == pytest.approx(divergence(p, positions), abs=1e-5)
    np.testing.assert_allclose(gradient.ravel(), np.array(slopes) / (2 * step), atol=2e-6)


def test_interpolated_repulsion_matches_exact_throughout_a_run():
    points = blobs(4000)
    affinities = graph(points, 15)
    unattracted = _core.Affinities(np.zeros(len(points) + 1), [], [])
    run = tsne(affinities, 1e-5 * points[:, :2])
    for steps in 0, 20, 230, 100, 400:
        run.run(steps, RUN)
        positions, methods = run.positions(), ("exact", "interpolated")
        exact, near = (tsne(unattracted, positions, m).objective(RUN)[1] for m in methods)
        assert np.linalg.norm(near - exact) < 0.03 * np.linalg.norm(exact)
        exact, near = (tsne(affinities, positions, m).objective(RUN)[0] for m in methods)
        assert near == pytest.approx(exact, rel=1e-3)


def test_both_methods_reach_the_same_divergence():
    points = blobs(1000)
    affinities = graph(points, 15)
    reached = []
    for method in "exact", "interpolated":
        run = tsne(affinities, points[:, :2], method)
        run.run(-1, RUN)
        reached.append(divergence(dense(affinities), run.positions().astype(float)))
    assert reached[1] == pytest.approx(reached[0], rel=0.02)


@pytest.mark.parametrize("method", ["exact", "interpolated"])
def test_threads_instruction_sets_and_pauses_do_not_change_the_map(method):
    points = blobs(4500 if method == "interpolated" else 700)

    def lay_out(run, pauses=(270,)):
        neighbours = _core.find_neighbours(points, False, 15, 0, run, 500)
        start = _core.principal_start(points, False, 0, run)
        optimiser = tsne(_core.calibrate(neighbours, 5, run), start, method, run)
        for steps in pauses:
            optimiser.run(steps, run)
        return optimiser.positions()

    expected = lay_out(execution(1))
    np.testing.assert_array_equal(lay_out(execution(7), (1, 249, 20)), expected)
    for instructions in _core.supported_instruction_sets():
        np.testing.assert_array_equal(lay_out(_core.Execution(2, instructions, None)), expected)
