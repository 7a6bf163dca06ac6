"""The simulators against their exact distributions, and slow obvious references."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from neurocensus import tracing


def test_every_small_network_has_its_probability():
    columns = tracing.sample_adjacency(4, 100_000, 0.3).toarray().T
    seen = np.bincount(columns @ 2 ** np.arange(4), minlength=16)
    edges = np.array([pattern.bit_count() for pattern in range(16)])
    assert stats.chisquare(seen, 100_000 * 0.3**edges * 0.7 ** (4 - edges)).pvalue > 1e-3


@given(st.integers(1, 300), st.integers(1, 40), st.floats(0, 1), st.integers(0, 2**32))
def test_degrees_are_those_of_the_adjacency(pool_size, starters, p, seed):
    matrix = tracing.sample_adjacency(pool_size, starters, p, seed=seed)
    matrix.check_format()
    assert matrix.has_canonical_format
    degrees = tracing.simulate_degrees(pool_size, starters, p, runs=1, seed=seed)
    for axis, side in enumerate(["starter", "input"]):
        rows = degrees[degrees["side"] == side]
        assert_array_equal(np.repeat(rows["degree"], rows["cells"]), np.sort(matrix.sum(axis=axis)))


def test_degrees_are_binomial():
    degrees = tracing.simulate_degrees(runs=30)
    trials = degrees["side"].map({"starter": 50_000, "input": 1_000})
    assert_allclose(degrees["share"], stats.binom.pmf(degrees["degree"], trials, 5e-4), atol=0.006)


def test_a_vast_sparse_matrix_needs_only_its_edges():
    matrix = tracing.sample_adjacency(2e8, 100_000, 1e-9)
    assert matrix.nnz == pytest.approx(20_000, rel=0.03)
    assert matrix.indices.mean() == pytest.approx(1e8, rel=0.02)


def test_configuration_has_the_degrees_asked_for():
    matrix = tracing.sample_configuration(2000, 80, 10)
    starters, inputs = matrix.sum(axis=0), matrix.sum(axis=1)
    assert_allclose([starters.mean(), inputs.mean()], [80, 10], 0.01)
    assert_allclose([starters.std(), inputs.std()], [8, 2], 0.06)


def test_configuration_pairs_ends_uniformly():
    # Two starters and two inputs of degree 2: a third of the pairings double both edges.
    draws = [tracing.sample_configuration(2, 2, 2, variability=(0, 0), seed=s) for s in range(1500)]
    assert np.mean([matrix.nnz == 2 for matrix in draws]) == pytest.approx(1 / 3, abs=0.04)


@given(st.integers(0, 999))
def test_each_count_of_inputs_belongs_to_some_sample_of_starters(seed):
    wired = tracing.sample_configuration(7, 300, 2, seed=seed).toarray() > 0
    (curve,) = tracing.configuration_curves(7, 300, 2, runs=1, seed=seed)
    for x, count in enumerate(curve, start=1):
        assert count in {wired[:, list(s)].any(axis=1).sum() for s in combinations(range(7), x)}


def test_mean_inputs_follow_the_hypergeometric_law():
    curves = tracing.configuration_curves(150, 40, 5, variability=(0, 0), runs=200)
    missed = stats.hypergeom.pmf(0, 6000, 5, 40 * np.arange(1, 151))
    assert_allclose(curves.mean(axis=0), 1200 * (1 - missed), 0.005)


@pytest.mark.parametrize(
    "simulate",
    [
        lambda **k: tracing.sample_adjacency(20_000, 500, 0.02, **k).indices,
        lambda **k: tracing.simulate_degrees(2000, 50, 0.01, runs=9, **k)["cells"],
        lambda **k: tracing.configuration_curves(runs=9, **k),
        lambda **k: tracing.simulate_sectioning(density=3000, runs=9, **k)["ratio"],
    ],
)
def test_draws_depend_on_the_seed_and_not_on_threads(simulate):
    serial = simulate(n_jobs=1)
    for n_jobs in (2, 7):
        assert_array_equal(simulate(n_jobs=n_jobs), serial)
    assert not np.array_equal(simulate(seed=1), serial)


def test_sectioning_real_cells_matches_cutting_section_by_section():
    depths = np.random.default_rng(0).normal(-100, 60, 200)
    ratios = []
    for first in np.linspace(-1000, -850, 600, endpoint=False):
        starts = first + 150 * np.arange(12)[:, None]
        ratios.append(3 * np.sum((depths + 6 > starts) & (depths - 6 < starts + 50)) / 200)
    got = tracing.simulate_sectioning(50, 3, depths=depths, diameter=12, runs=5000).iloc[0]
    assert_allclose([got.ratio, got.sd], [np.mean(ratios), np.std(ratios)], 0.03)
    assert (got.lowest, got.highest) == pytest.approx((min(ratios), max(ratios)), abs=0.02)
    assert tracing.abercrombie(200 * got.ratio, 50, 12) == pytest.approx(200, rel=0.01)


def test_crowded_tissue_loses_overlapping_cells_but_not_the_expected_ratio():
    got = tracing.simulate_sectioning(50, 2, density=40_000, runs=5).iloc[0]
    assert 20_000 < got.cells < 30_000
    assert got.ratio == pytest.approx(1.4, abs=0.01)


def test_pool_counts_are_binomial_without_variability():
    counts = tracing.simulate_pool(1000, 0.01, starters=50, variability=0, runs=20_000)["inputs"]
    assert_allclose([counts.mean(), counts.var()], stats.binom.stats(1000, 1 - 0.99**50), 0.03)


def test_fractions_drift_with_p_and_not_with_pool_size():
    both, brains = tracing.simulate_areas("both")
    assert stats.spearmanr(both["relative_p"], both["ratio"])[0] == pytest.approx(-0.98, abs=0.02)
    assert_array_equal(brains.filter(like="area").sum(axis=1), brains["inputs"])
    assert tracing.simulate_areas("pool_size")[0]["ratio"].mean() == pytest.approx(1, abs=0.01)


def test_a_change_touches_only_its_area_and_group():
    plain, changed = (tracing.simulate_experiment(50, changes=c) for c in ({}, {"area_2": 3}))
    sums = [table.groupby("group")[["area_1", "area_2"]].sum() for table in (plain, changed)]
    assert_allclose(sums[1] / sums[0], [[1, 1], [1, 3]], 0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tracing.sample_adjacency(10, 10, 1.5), "probability must be between 0 and 1"),
        (lambda: tracing.sample_adjacency(1e8, 10**6, 0.1), "number of connections"),
        (lambda: tracing.sample_adjacency(10.5, 10, 0.1), "whole number"),
        (lambda: tracing.sample_adjacency(10, 10, 0.1, seed=-1), "seed"),
        (lambda: tracing.sample_configuration(10, 0.2), "starter degree"),
        (lambda: tracing.simulate_sectioning(0), "thickness"),
        (lambda: tracing.simulate_sectioning(density=1e12), "number of cells"),
        (lambda: tracing.simulate_sectioning(depths=[1, np.nan]), "position of a cell"),
        (lambda: tracing.simulate_sectioning(depths=np.ones((5, 3))), "one coordinate per cell"),
        (lambda: tracing.sweep_pool(runs=10**9), "number of simulated counts"),
        (lambda: tracing.simulate_experiment(changes={"V1": 2}), "not one of the simulated"),
    ],
)
def test_impossible_settings_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
