"""Error rates in simulated experiments. Each area of a table is an independent repeat."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from neurocensus import InputError, tracing

NOISE = 0.186


def table_of(starters, counts, **columns):
    areas = pd.DataFrame(counts.T).add_prefix("area_")
    return areas.assign(starters=starters, inputs=areas.sum(axis=1), **columns)


def log_uniform(rng, low, high, size):
    return np.exp(rng.uniform(np.log(low), np.log(high), size)).round()


def compare(draw, experiments=20, areas=200):
    """Ten brains with 10-300 starters against ten with 100-2,000."""
    rng = np.random.default_rng(0)
    results, zeros = [], []
    for _ in range(experiments):
        x = np.r_[log_uniform(rng, 10, 300, 10), log_uniform(rng, 100, 2000, 10)]
        counts = draw(rng, x**0.55 * 10 ** rng.normal(0, NOISE, (areas, 20)))
        table = table_of(x, counts, group=np.repeat(["a", "b"], 10))
        results.append(tracing.compare_groups(table, "group")["p"][1:])
        zeros.append(np.mean(counts == 0))
    return np.mean(np.array(results) < 0.05), np.mean(zeros)


@pytest.mark.parametrize("n", [5, 10, 28])
def test_intervals_cover(n):
    rng = np.random.default_rng(n)
    x = log_uniform(rng, 2, 1900, n)
    fits = tracing.fit(table_of(x, 100 * x**0.5 * 10 ** rng.normal(0, NOISE, (1500, n))))[1:]
    for name, truth in [("intercept", 2), ("slope", 0.5)]:
        assert 0.93 < np.mean((fits[f"{name}_low"] < truth) & (truth < fits[f"{name}_high"])) < 0.97


@pytest.mark.filterwarnings("ignore:Groups .* confounded")
class TestComparisons:
    def test_identical_groups_differ_at_the_nominal_rate(self):
        assert 0.04 < compare(lambda rng, shape: rng.poisson(40 * shape))[0] < 0.06

    def test_the_rate_holds_when_a_third_of_the_counts_are_zero(self):
        rate, zeros = compare(lambda rng, shape: rng.poisson(0.075 * shape))
        assert 0.3 < zeros < 0.37
        assert 0.03 < rate < 0.07

    def test_the_rate_holds_when_zeros_come_from_wide_scatter(self):
        rate, zeros = compare(lambda rng, s: rng.poisson(0.5 * s * rng.gamma(0.4, 2.5, s.shape)))
        assert zeros > 0.3
        assert 0.03 < rate < 0.07

    def test_a_threefold_difference_is_found(self):
        assert compare(lambda rng, shape: 40 * shape * np.repeat([1, 3], 10), areas=50)[0] > 0.8


def test_pool_size_limits_cover():
    rng = np.random.default_rng(1)
    x = log_uniform(rng, 2, 1900, 28)
    counts = 5e4 * (1 - (1 - 3 / x.max()) ** x) * 10 ** rng.normal(0, NOISE, (600, 28))
    fits = tracing.fit_pool(table_of(x, counts))[1:]
    assert 0.93 < np.mean((fits["pool_size_low"] < 5e4) & (fits["pool_size_high"] > 5e4)) < 0.98


def test_planned_power_is_that_of_a_t_test_less_the_cost_of_a_covariate():
    pilot = tracing.simulate_experiment(20, 4)
    power = tracing.plan(
        pilot, areas="area_1", fold_change=1.5, brains_per_group=[8, 20], runs=4000
    )
    for row in power.itertuples():
        n = row.brains_per_group
        shift = np.log10(1.5) / row.sigma * np.sqrt(n / 2 / (1 + 1 / (2 * n - 4)))
        exact = stats.ncf.sf(stats.f.isf(0.05, 1, 2 * n - 3), 1, 2 * n - 3, shift**2)
        assert row.power == pytest.approx(exact, abs=0.025)


def test_plan_without_a_change_gives_the_level_in_dense_and_sparse_areas():
    power = tracing.plan(tracing.simulate_experiment(15, 5), fold_change=1, brains_per_group=12)
    assert power["power"].between(0.02, 0.075).all()
    assert power["power_corrected"][1:].max() < 0.025


def test_planned_relative_power_is_no_more_than_experiments_have():
    ranges = {"a": (20, 900), "b": (20, 900)}
    pilot = tracing.simulate_experiment(40, 30, starters=ranges)
    power = tracing.plan(pilot, fold_change=1.7, brains_per_group=6, runs=100).iloc[1]
    tables = (
        tracing.simulate_experiment(6, 30, starters=ranges, changes={"area_1": 1.7}, seed=s)
        for s in range(30)
    )
    found = np.mean([tracing.compare_pairs(t, "group")["relative_p"][1] < 0.05 for t in tables])
    assert power.power < power.relative_power < found + 0.1


def test_a_pilots_group_difference_is_not_scatter():
    pilot = tracing.simulate_experiment(20, 3, changes={"area_1": 10})
    sigma = [tracing.plan(pilot, areas="area_1", group=g, runs=1)["sigma"] for g in (None, "group")]
    assert sigma[0].min() > 0.3 > sigma[1].max()


def test_a_confounded_design_has_no_power():
    pilot = tracing.simulate_experiment(10, 2)
    power = tracing.plan(pilot, starters=(5, 50), starters_b=(60, 900), fold_change=50, runs=20)
    assert (power["power"] == 0).all()
    assert tracing.brains_needed(power)["brains"].isna().all()


def test_two_brains_are_no_pilot():
    with pytest.raises(InputError, match="at least 3 brains"):
        tracing.plan(tracing.simulate_experiment(1, 2))
