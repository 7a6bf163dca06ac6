"""The core's operations against plain NumPy, with every instruction set."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.metrics import adjusted_rand_score

import neurocensus as nc
from cells import reference
from neurocensus import _core
from neurocensus.cells.storage.source import borrow

seeds = st.integers(0, 2**32 - 1)
gene_counts = st.sampled_from([1, 3, 15, 16, 17, 70, 255, 257, 600])
executions = st.builds(
    _core.Execution,
    st.integers(1, 3),
    st.sampled_from(_core.supported_instruction_sets()),
    st.none(),
)


def source_of(counts):
    return _core.Source.memory(borrow(sp.csr_array(counts)))


def tally(counts, depths, groups, execution):
    inputs = {"depths": depths.astype("f4"), "groups": groups.astype("i4")}
    work, cells = _core.Pass("tally", {}), np.arange(len(counts))
    _, (*sums, widths) = source_of(counts).run(work, cells, inputs, execution)
    return sp.csr_array(tuple(sums), shape=(len(widths), 2 * counts.shape[1])).toarray()


def e_step(counts, model, depths, batches, with_misfits, execution):
    inputs = {"depths": depths.astype("f4"), "batches": batches.astype("i4")}
    numbers = np.array([model["typical_depth"], model["rescale"], with_misfits])
    tables = {name: value for name, value in model.items() if isinstance(value, np.ndarray)}
    tables |= {"genes": model["genes"].astype("i4"), "numbers": numbers, **inputs}
    work, cells = _core.Pass("e_step", tables), np.arange(len(counts))
    return source_of(counts).run(work, cells, inputs, execution)[0]


def random_counts(rng, num_cells, num_genes, fractional=False):
    counts = rng.poisson(rng.lognormal(0, 2, num_genes), (num_cells, num_genes))
    scale = rng.uniform(0.5, 1, counts.shape) if fractional else 1
    return (counts * scale).astype(np.float32).astype(float)


def random_model(rng, num_clusters, num_genes, num_batches=0, rescale=False, spread=0.7):
    means = rng.lognormal(0, 1.5, num_genes) * rng.lognormal(0, spread, (num_clusters, num_genes))
    used = np.append(True, rng.random(num_genes - 1) < 0.9)
    return {
        "priors": rng.dirichlet(np.full(num_clusters, 3)),
        "means": (means / means.sum(axis=1, keepdims=True)).astype(np.float32),
        "dispersions": rng.lognormal(-1, 1, num_genes).astype(np.float32),
        "depth_weights": used.astype(np.float32),
        "batch_factors": rng.lognormal(0, 0.4, (num_batches, num_genes)).astype(np.float32),
        "genes": np.flatnonzero(used & np.append(True, rng.random(num_genes - 1) < 0.7)),
        "typical_depth": 2.0 * num_genes,
        "rescale": rescale,
        "misfit_limits": [],
    }


def cells_from(rng, model, num_cells):
    depths = (model["typical_depth"] * rng.lognormal(0, 1, num_cells)).astype(np.float32)
    means = depths[:, None] * rng.choice(model["means"], num_cells)
    batches = rng.integers(-1, len(model["batch_factors"]), num_cells)
    return rng.negative_binomial(2, 2 / (2 + means)).astype(float), depths.astype(float), batches


@given(seeds, gene_counts, st.booleans(), executions)
def test_depths_are_weighted_totals(seed, num_genes, fractional, execution):
    rng = np.random.default_rng(seed)
    counts, weights = random_counts(rng, 150, num_genes, fractional), rng.random(num_genes)
    assert_allclose(source_of(counts).depths(weights, execution), counts @ weights, rtol=1e-5)


@given(seeds, gene_counts, st.booleans(), executions)
def test_tally_adds_and_removes_cells(seed, num_genes, fractional, execution):
    rng = np.random.default_rng(seed)
    counts = random_counts(rng, 2500 if num_genes < 20 else 60, num_genes, fractional)
    depths = rng.uniform(500, 5000, len(counts)).astype("f4")
    groups = rng.integers(-1, 2, (len(counts), 2))
    signs = np.array([1.0 * (groups[:, 1] == k) - (groups[:, 0] == k) for k in range(2)])
    sums = tally(counts, depths, groups, execution)
    assert_allclose(sums[:, ::2], signs @ counts, atol=2e-3 if fractional else 0)
    assert_allclose(sums[:, 1::2], signs / depths @ (counts * (counts - 1)), atol=1e-4)
    assert_array_equal(sums, tally(counts[::-1], depths[::-1], groups[::-1], execution))


@given(seeds, gene_counts, executions)
def test_fetch_gives_the_rows_asked_for(seed, num_genes, execution):
    rng = np.random.default_rng(seed)
    counts, cells = random_counts(rng, 40, num_genes, fractional=True), rng.integers(40, size=300)
    rows = sp.csr_array(source_of(counts).fetch(cells, execution), shape=(300, num_genes))
    assert rows.has_canonical_format
    assert_array_equal(rows.toarray(), counts[cells])


@given(seeds, gene_counts, st.integers(2, 32), st.integers(0, 3), st.booleans(), executions)
def test_assignment_follows_the_likelihood(
    seed, num_genes, num_clusters, num_batches, rescale, execution
):
    rng = np.random.default_rng(seed)
    model = random_model(rng, num_clusters, num_genes, num_batches, rescale, spread=0.15)
    counts, depths, batches = cells_from(rng, model, 40)
    found = e_step(counts, model, depths, batches, False, execution)

    scores = reference.log_likelihoods(counts, model, depths, batches)
    best, second = np.sort(scores, axis=1).T[[-1, -2]]
    cells = np.arange(len(counts))
    # Single precision, and interpolation between depths, cost a few hundredths of a nat.
    assert_allclose(scores[cells, found["labels"]], best, rtol=0, atol=0.05)
    assert_allclose(scores[cells, found["runners_up"]], second, rtol=0, atol=0.05)
    assert (found["labels"] != found["runners_up"]).all()
    assert_allclose(found["margins"], best - second, rtol=1e-3, atol=0.05)
    assert_allclose(found["probabilities"], softmax(scores, axis=1).max(axis=1), atol=0.01)


@settings(max_examples=10)
@given(seeds, st.integers(33, 150), st.sampled_from([0.1, 0.3, 1.0]), executions)
def test_screening_many_clusters_keeps_the_best(seed, num_clusters, spread, execution):
    rng = np.random.default_rng(seed)
    model = random_model(rng, num_clusters, 300, num_batches=2, spread=spread)
    counts, depths, batches = cells_from(rng, model, 60)
    found = e_step(counts, model, depths, batches, False, execution)
    scores = reference.log_likelihoods(counts, model, depths, batches)
    chosen = scores[np.arange(len(counts)), found["labels"]]
    assert_allclose(chosen, scores.max(axis=1), rtol=0, atol=0.05)
    assert_allclose(found["probabilities"], softmax(scores, axis=1).max(axis=1), atol=0.01)


@given(seeds, gene_counts, st.integers(0, 2), executions)
def test_misfit_is_excess_deviance(seed, num_genes, num_batches, execution):
    rng = np.random.default_rng(seed)
    model = random_model(rng, 3, num_genes, num_batches)
    counts, depths, batches = cells_from(rng, model, 30)
    counts += 60 * (rng.random(counts.shape) < 0.05)
    found = e_step(counts, model, depths, batches, True, execution)
    expected = reference.misfits(counts, model, depths, batches, found["labels"])
    assert_allclose(found["misfits"], expected, rtol=1e-3, atol=1e-3)


@given(seeds, st.integers(2, 9), st.sampled_from([15, 17, 300]), executions)
def test_tree_is_wards_with_the_best_leaf_order(seed, num_clusters, num_genes, execution):
    model = random_model(np.random.default_rng(seed), num_clusters, num_genes)
    tree = _core.cluster_tree(_core.Model(model), execution)
    genes = model["genes"]
    means = model["typical_depth"] * model["means"][:, genes].astype(float)
    distances = reference.divergences(means, 1 / model["dispersions"][genes])

    nodes = [frozenset([k]) for k in range(num_clusters)]
    for left, right, _ in tree["joins"]:
        nodes.append(nodes[int(left)] | nodes[int(right)])
    branches = dict(zip(nodes[num_clusters:], tree["joins"][:, 2], strict=True))
    assert branches == pytest.approx(reference.ward(distances, model["priors"]), rel=1e-3)

    orders = reference.leaf_orders(tree["joins"], len(nodes) - 1)
    assert list(tree["leaves"]) == orders[0]
    lengths = [reference.path_length(order, distances) for order in orders]
    assert lengths[0] == pytest.approx(min(lengths), rel=1e-5)


@settings(max_examples=12)
@given(seeds, st.integers(1, 3), st.sampled_from([10, 25, 200]))
def test_paper_preset_follows_the_article(seed, rounds, num_genes):
    counts = nc.datasets.simulate_cells(200, 150, 5, depth=1500, seed=seed).X.toarray()
    counts = counts[:, counts.any(axis=0)].astype(float)
    totals = counts.sum(axis=1, keepdims=True)
    plain = reference.ProMMT(counts / totals * totals.mean(), min(num_genes, counts.shape[1]))
    found = nc.ProMMT(preset="paper", rounds=rounds, num_genes=num_genes).fit(counts)

    assert adjusted_rand_score(plain.run(rounds), found.labels_) == 1
    labels = found.labels_
    assert found.score_ == pytest.approx(plain.score(labels), abs=0.01)
    assert_allclose(found.genes_["gain"], plain.gains(labels), atol=0.01)
    if found.n_clusters_ > 1:
        assert set(np.flatnonzero(found.genes_["selected"])) == set(plain.selected(labels))
        bits = plain.losses(labels) / np.bincount(labels) / np.log(2)
        assert_allclose(found.clusters_["isolation"], bits, rtol=1e-3)


@given(seeds, st.integers(0, 250), st.integers(0, 30))
def test_a_sample_tops_up_small_groups(seed, count, per_group):
    groups = np.random.default_rng(seed).choice([-1, 0, 1, 3], 200, p=[0.1, 0.7, 0.15, 0.05])
    plain, topped = (_core.draw(groups, count, least, seed) for least in (0, per_group))
    assert len(plain) == min(count, 200)
    assert (np.diff(topped) > 0).all() and np.isin(plain, topped).all()
    for group in (0, 1, 3):
        least = min(per_group, np.sum(groups == group))
        assert np.sum(groups[topped] == group) == max(least, np.sum(groups[plain] == group))


@given(seeds, gene_counts, executions)
def test_chosen_genes_come_in_the_order_asked_for(seed, num_genes, execution):
    rng = np.random.default_rng(seed)
    counts, cells = random_counts(rng, 40, num_genes), np.sort(rng.integers(40, size=300))
    genes = rng.permutation(num_genes)[: 1 + num_genes // 2]
    rows = sp.csr_array(source_of(counts).fetch_genes(cells, genes, execution), (300, len(genes)))
    assert_array_equal(rows.toarray(), counts[np.ix_(cells, genes)])


def test_only_memory_limits_the_number_of_groups():
    source, labels = source_of(1 + np.random.default_rng(0).poisson(5, (5100, 4))), np.arange(5100)
    everything, execution = (
        _core.Design([], [], []),
        _core.Execution(2, _core.InstructionSet.best, None),
    )
    assert len(_core.fit_model(source, labels, everything, 0, execution).fields()["priors"]) == 5100
    with pytest.raises(nc.InputError, match="more than this machine has"):
        _core.fit_model(source, labels * 1000, everything, 0, execution)
