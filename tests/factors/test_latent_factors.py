import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import spearmanr

import neurocensus as nc
from neurocensus import _core
from neurocensus.cells.storage.source import borrow
from neurocensus.execution import execution


def planted(size=300, genes=60, rank=1, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(size, rank)) * 0.6 ** np.arange(rank)
    means = np.exp(1.5 + truth @ rng.normal(0, 0.5, (rank, genes)))
    return rng.negative_binomial(2, 2 / (2 + means)), truth


def fit(counts, groups=(), run=None, depths=None, **settings):
    options = _core.FactorOptions()
    for name, value in settings.items():
        setattr(options, name, value)
    depths = np.ones(len(counts)) if depths is None else depths
    cells = _core.CellBlock(borrow(counts), depths, groups)
    return _core.LatentFactors(cells, options, run or execution(2))


def objective(x, groups, b, w, f, penalty):
    eta = b.T[groups] + f @ w.T
    return (x * eta - (x + 2) * np.logaddexp(0, eta)).sum() - penalty * (
        (w**2).sum() + (f**2).sum()
    )


@given(st.integers(0, 999), st.integers(1, 50), st.integers(1, 20), st.integers(1, 3), st.data())
def test_objective_is_the_articles_and_never_falls(seed, size, genes, rank, data):
    rng = np.random.default_rng(seed)
    counts = planted(size, genes, rank, seed)[0] * data.draw(st.sampled_from([1, 100]))
    counts[:, 0] *= data.draw(st.booleans())
    groups = rng.integers(data.draw(st.integers(1, 3)), size=size)
    depths, penalty = rng.uniform(0.3, 3, size), data.draw(st.sampled_from([0.5, 50]))
    found = fit(counts, groups, depths=depths, num_factors=rank, penalty=penalty, tolerance=0)
    assert (np.diff(found.objective()) >= 0).all()
    tables = found.intercepts(), found.weights(), found.factors()
    expected = objective(counts / depths[:, None], groups, *tables, penalty)
    assert found.objective()[-1] == pytest.approx(expected, rel=1e-5, abs=1e-4)


def test_a_general_optimiser_finds_no_better_fit():
    counts, _ = planted(80, 25)

    def loss(values):
        b, w, f = np.split(values, [25, 50])
        slopes = counts - (counts + 2) * expit(b + np.outer(f, w))
        gradient = np.r_[slopes.sum(axis=0), f @ slopes - 100 * w, slopes @ w - 100 * f]
        tables = b[:, None], w[:, None], f[:, None]
        return -objective(counts, np.zeros(80, int), *tables, 50), -gradient

    start = np.random.default_rng(0).normal(0, 0.1, 130)
    best = minimize(loss, start, jac=True, method="BFGS")
    found = fit(counts, tolerance=1e-8)
    assert found.objective()[-1] == pytest.approx(-best.fun, abs=0.01)
    np.testing.assert_allclose(np.abs(found.factors()[:, 0]), np.abs(best.x[50:]), atol=0.005)


def test_several_factors_are_ordered_uncorrelated_and_of_fixed_sign():
    counts, truth = planted(600, 200, 3)
    found = fit(counts, num_factors=3)
    factors = found.factors()
    assert np.abs(np.corrcoef(factors.T, truth.T)[:3, 3:].diagonal()).min() > 0.9
    np.testing.assert_allclose(np.corrcoef(factors.T), np.eye(3), atol=1e-6)
    assert ((found.weights() ** 3).sum(axis=0) > 0).all()
    reversed_cells = fit(counts[::-1].copy(), num_factors=3, seed=5).factors()[::-1]
    np.testing.assert_allclose(reversed_cells, factors, atol=0.01)


def test_threads_and_instruction_sets_do_not_change_the_factors():
    counts, _ = planted(333, 77, 2)
    groups = np.arange(333) % 3
    expected = fit(counts, groups, execution(1), num_factors=2).factors()
    for instructions in _core.supported_instruction_sets():
        run = _core.Execution(7, instructions, None)
        np.testing.assert_array_equal(fit(counts, groups, run, num_factors=2).factors(), expected)


@pytest.fixture(scope="module")
def gradient():
    cells = nc.datasets.simulate_cells(1200, 1000, 1, num_gradients=1, depth=4000)
    nc.tl.latent_factors(cells)
    return cells


def test_the_factor_follows_a_planted_gradient(gradient):
    factor = gradient.obsm["X_nbfactors"][:, 0]
    assert abs(np.corrcoef(factor, gradient.obs["position"])[0, 1]) > 0.9
    expressed = np.asarray((gradient.X >= 5).sum(axis=0)).ravel() >= 10
    np.testing.assert_array_equal(gradient.varm["nbfactors"][:, 0] != 0, expressed)


def test_cells_beyond_the_sample_are_scored_alike(gradient):
    sampled = nc.tl.latent_factors(gradient, max_cells=600, copy=True)
    both = sampled.obsm["X_nbfactors"].T, gradient.obsm["X_nbfactors"].T
    assert abs(np.corrcoef(*both)[0, 1]) > 0.97


def test_within_groups_the_factor_ignores_their_differences():
    counts, truth = planted(600, 120)
    group = np.arange(600) % 2
    counts[:, :60] *= 1 + 9 * group[:, None]
    cells = ad.AnnData(counts)
    cells.obs["group"] = pd.Categorical(np.where(np.arange(600) < 5, None, group.astype(str)))
    nc.tl.latent_factors(cells)
    nc.tl.latent_factors(cells, groupby="group", key_added="within")
    assert abs(np.corrcoef(cells.obsm["X_nbfactors"].T, group)[0, 1]) > 0.9
    assert np.isnan(cells.obsm["within"][:5]).all()
    assert abs(np.corrcoef(cells.obsm["within"][5:].T, truth[5:].T)[0, 1]) > 0.9


def test_shallow_data_fall_back_on_their_best_genes():
    cells = ad.AnnData(np.random.default_rng(0).poisson(0.2, (50, 300)))
    nc.tl.latent_factors(cells)
    assert len(cells.uns["nbfactors"]["genes"]) == 100
    assert np.isfinite(cells.obsm["X_nbfactors"]).all()


def test_stopping_early_is_said(gradient):
    with pytest.warns(UserWarning, match="still changing"):
        nc.tl.latent_factors(gradient, max_iter=1, copy=True)


@pytest.mark.filterwarnings("ignore:An input array is constant")
@given(st.integers(0, 999), st.integers(3, 40), st.sampled_from([0.1, 1, 10]))
def test_rank_correlations_match_scipy_with_ties(seed, size, mean):
    rng = np.random.default_rng(seed)
    counts, depths = rng.poisson(mean, (size, 6)), rng.choice([0.5, 1, 2], size)
    values = rng.integers(5, size=size)
    found = _core.rank_correlations(
        _core.CellBlock(borrow(counts), depths, []), values, execution(2)
    )
    expected = [spearmanr(gene / depths, values).statistic for gene in counts.T]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_correlations_by_group_and_their_agreement(gradient):
    cells = gradient.copy()
    cells.obs["half"] = np.where(np.arange(cells.n_obs) % 2, "L2/3", "L5")
    table = nc.tl.factor_correlations(cells, "half")
    assert list(table) == ["all cells", "L2/3", "L5"]
    part = cells[cells.obs["half"] == "L5"]
    gene = table["L5"].idxmax()
    scaled = part[:, gene].X.toarray() / np.asarray(part.X.sum(axis=1))
    expected = spearmanr(scaled, part.obsm["X_nbfactors"]).statistic
    assert table.at[gene, "L5"] == pytest.approx(expected, abs=1e-4)

    known = table.dropna()
    agreement = nc.tl.factor_agreement(known)
    assert agreement.at["L5", "L2/3"] == pytest.approx(spearmanr(known.iloc[:, 1:]).statistic)
    own = nc.tl.factor_agreement(table, -table["L5"].iloc[::-2].rename("activity"))
    assert own.at["L5", "activity"] == pytest.approx(-1)
    with pytest.raises(nc.InputError, match="Fewer than three"):
        nc.tl.factor_agreement(table, pd.Series([1, 2, 3], ["a", "b", "c"]))
