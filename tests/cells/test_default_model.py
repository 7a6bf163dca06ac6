"""The C++ against default_model.py."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from cells import default_model
from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.storage import open_source
from neurocensus.cells.tables import VERDICTS
from neurocensus.execution import execution

seeds = st.integers(0, 2**32 - 1)
EVERYTHING = inputs.design(None, None, None)


def two_families(seed, difference):
    """Counts and labels of two pairs of siblings, of unequal sizes."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(range(4), [150, 30, 200, 120]))

    def changes(count, genes, size):
        return np.exp(size * rng.normal(size=(count, 200)) * (rng.random((count, 200)) < genes))

    means = (
        rng.lognormal(0, 1, 200) * changes(2, 0.5, 2)[[0, 0, 1, 1]] * changes(4, 0.1, difference)
    )
    expected = rng.lognormal(0, 0.4, (len(labels), 1)) * means[labels]
    return rng.negative_binomial(3, 3 / (3 + expected)).astype(float), labels


@settings(max_examples=10)
@given(seeds)
def test_the_m_step(seed):
    counts, labels = two_families(seed, 0.7)
    with open_source(counts) as source:
        model = _core.fit_model(source.core, labels, EVERYTHING, 0, execution(2)).fields()

    weights = default_model.depth_weights(counts)
    depths = counts @ weights
    means, telling = default_model.m_step(counts, depths, labels, ((0, 1), (2, 3)))
    assert_allclose(model["depth_weights"], weights, rtol=1e-3)
    assert_allclose(
        model["dispersions"], default_model.dispersions(counts, depths, labels), rtol=1e-3
    )
    assert_allclose(model["priors"], np.bincount(labels) / len(labels))
    assert_allclose(model["means"], means, rtol=2e-3)
    assert 20 < telling.sum() < 200
    assert len(set(model["genes"]) ^ set(np.flatnonzero(telling))) <= 1  # by rounding


@pytest.mark.parametrize("seed", range(3))
def test_the_places_on_a_line(seed):
    counts, labels = two_families(seed, 1)
    with open_source(counts) as source:
        pairs = _core.separation(source.core, labels, EVERYTHING, 3, 1000, 0, execution(2))
    assert len(pairs) == 6
    cells = counts, counts @ default_model.depth_weights(counts), labels
    for pair in pairs:
        ends = pair["first"], pair["second"]
        first = default_model.held_out_places(*cells, *ends)
        second = 1 - default_model.held_out_places(*cells, *ends[::-1])
        assert_allclose(np.sort(pair["first_scores"]), np.sort(first), atol=2e-3)
        assert_allclose(np.sort(pair["second_scores"]), np.sort(second), atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_verdict(seed):
    counts, labels = two_families(seed, 0.5)
    with open_source(counts) as source:
        pairs = _core.separation(source.core, labels, EVERYTHING, 3, 100, 0, execution(2))
    assert {VERDICTS[pair["verdict"]] for pair in pairs} >= {"continuous", "discrete"}
    for pair in pairs:
        scores = pair["first_scores"].astype(float), pair["second_scores"].astype(float)
        sizes = np.bincount(labels)[[pair["first"], pair["second"]]]
        d_prime, valley, verdict = default_model.verdict(*scores, *sizes)
        assert pair["d_prime"] == pytest.approx(d_prime, rel=2e-3)
        assert pair["valley"] == pytest.approx(valley, abs=0.03)  # The C++ bins the scores.
        assert VERDICTS[pair["verdict"]] == verdict
