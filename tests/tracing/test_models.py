"""Fits and tests against statsmodels, scipy and planted truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

from neurocensus import InputError, tracing
from neurocensus.tracing.statistics.counts import CONSTANT
from neurocensus.tracing.statistics.negative_binomial import NegativeBinomial

seeds = st.integers(0, 10_000)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:Groups .* confounded")


def three_groups(seed):
    ranges = {"a": (5, 900), "b": (10, 2000), "c": (5, 500)}
    table = tracing.simulate_experiment(6, 8, starters=ranges, seed=seed)
    return table.assign(age=np.random.default_rng(seed).normal(60, 9, 18))


@given(seeds)
def test_comparisons_are_analysis_of_covariance(seed):
    table = three_groups(seed)
    table.loc[seed % 18, "area_2"] = np.nan
    options = {"areas": "area_2", "adjust": "age"}

    def fitted(rows, curved, terms):
        u = np.log10(rows["starters"])
        knots = f"knots=[{(u.min() + u.max()) / 2}], lower_bound={u.min()}, upper_bound={u.max()}"
        curve = f"cr(u, {knots}, constraints='center')" if curved else "u"
        return smf.ols(f"np.log10(area_2) ~ {curve} + age {terms}", rows.assign(u=u)).fit()

    got = tracing.compare_groups(table, "group", **options).iloc[1]
    slopes = "+ group + I(u * (group == 'a')) + I(u * (group == 'b'))"
    null, parallel, free = (fitted(table, got.curved, t) for t in ("", "+ group", slopes))
    assert got.n == 17
    assert_allclose([got.F, got.p], parallel.compare_f_test(null)[:2])
    assert got.interaction_p == pytest.approx(free.compare_f_test(parallel)[1])

    got = tracing.compare_pairs(table, "group", reference="a", **options).iloc[1]
    pair = fitted(table.query("group != 'c'"), got.curved, "+ group")
    assert (got.group_a, got.group_b) == ("b", "a")
    assert_allclose([got.fold_low, got.fold_high], 10 ** pair.conf_int().loc["group[T.b]"])


def test_pairs_are_corrected_for_their_number():
    pairs = tracing.compare_pairs(three_groups(0), "group", areas=["area_1", "area_2"])
    areas = pairs[pairs["area"] != "inputs"]
    assert_allclose(areas["q_all_pairs"], stats.false_discovery_control(areas["p"]))


@given(seeds)
def test_negative_binomial_matches_a_glm_with_the_same_dispersion(seed):
    rng = np.random.default_rng(seed)
    u, group = rng.uniform(1, 3, 24), np.arange(24) % 2.0
    counts = rng.poisson(0.3 * 10 ** (0.6 * u) * rng.gamma(2, 0.5, 24)) * 1.0
    model = NegativeBinomial([CONSTANT, u, group], counts[None], np.zeros(1))
    family = sm.families.NegativeBinomial(alpha=model.alpha[0])
    design = np.column_stack([np.ones(24), u, group])
    full = sm.GLM(counts, design, family).fit(tol=1e-12)

    def rise(log10_effect):
        offset = np.log(10) * log10_effect * group
        return sm.GLM(counts, design[:, :2], family, offset).fit().deviance - full.deviance

    effect = model.coefficient(2)
    assert effect.estimate[0] * np.log(10) == pytest.approx(full.params[2], abs=1e-3)
    assert model.test([2]).p[0] == pytest.approx(stats.f.sf(rise(0), 1, 21), abs=1e-3)
    assert_allclose([rise(effect.low[0]), rise(effect.high[0])], stats.f.isf(0.05, 1, 21), 1e-3)
    assert full.pearson_chi2 < 21.1


def test_zeros_do_not_flatten_the_slope():
    rng = np.random.default_rng(0)
    x = np.geomspace(2, 2000, 1000)
    y = rng.poisson(0.05 * x**0.8 * 10 ** rng.normal(0, 0.186, len(x)))
    got = tracing.fit(pd.DataFrame({"starters": x, "inputs": y})).iloc[0]
    assert got.method == "negative binomial"
    assert got.slope == pytest.approx(0.8, abs=0.04)
    assert np.polyfit(np.log(x[y > 0]), np.log(y[y > 0]), 1)[0] < 0.6


def test_a_blank_is_not_a_zero():
    table = three_groups(1)
    blank, zero = (table.assign(area_2=table.area_2.mask(table.index == 4, v)) for v in (np.nan, 0))
    columns = ["n", "intercept", "slope", "slope_low", "method"]
    dropped = tracing.fit(table.drop(index=4)).loc[2, columns]
    assert tracing.fit(blank).loc[2, columns].to_dict() == pytest.approx(dropped.to_dict())
    assert tracing.fit(blank).loc[2, "missing"] == 1
    assert list(tracing.fit(zero).loc[2, ["n", "zeros", "method"]]) == [18, 1, "negative binomial"]


def test_an_area_labelled_in_one_group_only_differs():
    table = tracing.simulate_experiment(8, changes={"area_6": 0})
    got = tracing.compare_pairs(table, "group", reference="control").set_index("area").loc["area_6"]
    assert got.differs
    assert (got.fold_change, got.fold_low) == (0, 0)
    assert 0 < got.fold_high < 0.05


def test_volumes_with_zeros_do_not_depend_on_their_unit():
    table = tracing.simulate_experiment(10)[["brain", "starters", "area_16"]]
    cells, volumes = (
        tracing.fit(table.assign(area_16=table.area_16 * k), areas="*") for k in (1, 1e-4)
    )
    assert cells["zeros"][1] > 0
    assert_allclose(volumes["slope_low"], cells["slope_low"], 1e-3)
    assert_allclose(volumes["intercept"], cells["intercept"] - 4, 1e-3)


def test_groups_without_common_starters_are_confounded():
    ranges = {"few": (10, 100), "many": (200, 2000)}
    table = tracing.simulate_experiment(starters=ranges, changes={"area_1": 100})
    with pytest.warns(UserWarning, match="few .* many .* confounded"):
        pairs = tracing.compare_pairs(table, "group")
    assert pairs["confounded"].all()
    assert not pairs["differs"].any()


def test_a_group_that_spans_the_others_joins_them():
    table = three_groups(0)
    table["starters"] = [*range(10, 16), *range(100, 106), 5, 20, 40, 80, 160, 320]
    assert not tracing.compare_groups(table, "group")["confounded"].any()
    pairs = tracing.compare_pairs(table, "group", areas=[])
    assert list(pairs["confounded"]) == [True, False, False]


def test_blanks_can_confound_a_single_area():
    table = tracing.simulate_experiment(15, 4)
    low = table["starters"] < 150
    table.loc[low != (table["group"] == "control"), "area_2"] = np.nan
    assert list(tracing.compare_groups(table, "group").query("confounded")["area"]) == ["area_2"]


def test_group_labels_are_read_as_typed():
    table = tracing.simulate_experiment(6, 3)
    clean = tracing.compare_pairs(table, "group")
    table.loc[0, "group"] = " control "
    pd.testing.assert_frame_equal(tracing.compare_pairs(table, "group"), clean)
    table.loc[0, "group"] = None
    with pytest.warns(UserWarning, match="blank for control_1"):
        assert tracing.compare_pairs(table, "group")["n_a"][0] == 5
    table.loc[0, "group"] = "Control"
    with pytest.raises(InputError, match="both 'Control' and 'control'"):
        tracing.compare_pairs(table, "group")


def test_an_empty_column_of_groups_is_refused():
    with pytest.raises(InputError, match="No brain has a value in column 'group'"):
        tracing.analyze(three_groups(0).assign(group=None), group="group")


def test_text_among_a_covariates_numbers_is_refused():
    table = three_groups(0).astype({"age": object})
    table.loc[1, "age"] = "9 weeks"
    with pytest.raises(InputError, match="'a_2' has '9 weeks' in column 'age'"):
        tracing.regress(table, "age")


@given(seeds)
def test_order_of_brains_does_not_matter(seed):
    table = three_groups(seed)
    shuffled = table.sample(frac=1, random_state=seed)
    pd.testing.assert_frame_equal(tracing.fit(table), tracing.fit(shuffled), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("model", "curve", "coefficients"),
    [
        ("power-law", lambda x: 30 * x**0.4, (30, 0.4)),
        ("exponential", lambda x: 900 * np.exp(-0.002 * x), (900, -0.002)),
        ("growth", lambda x: 5000 * x / (120 + x), (5000, 120)),
        ("pool", lambda x: 5000 * (1 - 0.99**x), (5000, 0.01)),
    ],
)
def test_a_planted_curve_wins(model, curve, coefficients):
    x = np.geomspace(2, 2000, 20)
    table = pd.DataFrame({"starters": x, "inputs": curve(x) * (1 + 1e-4 * np.cos(x))})
    fits = tracing.select_curves(table, scale="lognormal" if model == "pool" else "linear")
    (best,) = fits[fits["best"]].itertuples()
    assert best.model == model
    assert_allclose((best.c0, best.c1), coefficients, 1e-3)


def pool_table(p, seed=0, variability=0.2):
    starters = np.geomspace(2, 2000, 28).round()
    table = tracing.simulate_pool(50_000, p, starters=starters, variability=variability, seed=seed)
    return table.drop(columns="run")


@pytest.mark.parametrize("model", ["lognormal", "binomial"])
def test_a_planted_pool_is_recovered(model):
    fit = tracing.fit_pool(pool_table(1e-3, variability=0), model=model).iloc[0]
    assert_allclose([fit.pool_size, fit.p], [50_000, 1e-3], 0.08)
    assert fit.verdict == "fits"


def test_a_pool_that_is_never_strained_has_only_a_lower_limit():
    fit = tracing.fit_pool(pool_table(2e-5)).iloc[0]
    assert fit.pool_size_low < 50_000
    assert (fit.pool_size_high, fit.p_low) == (np.inf, 0)
    assert "not identifiable" in fit.verdict


@given(st.integers(0, 99), st.sampled_from([1e-4, 1e-3, 1e-2]), st.floats(2e5, 3e6))
def test_bounded_binomial_fit_is_no_worse_than_a_general_optimiser(seed, p, neurons):
    table = pool_table(p, seed)
    x, y = table["starters"].to_numpy(), table["inputs"].to_numpy()

    def loss(point):
        size, chance = np.exp(point)
        return -stats.binom.logpmf(y, np.ceil(size), 1 - (1 - chance) ** x).sum()

    box = np.log([(max(y.max(), neurons / 40), neurons * 2 / 3), (1e-5, 2e-3)])
    options = {"neurons": {"inputs": neurons}, "p_bounds": (1e-5, 2e-3), "model": "binomial"}
    fit = tracing.fit_pool(table, **options).iloc[0]
    point = np.log([fit.pool_size, fit.p])
    assert ((point > box[:, 0] - 1e-9) & (point < box[:, 1] + 1e-9)).all()
    # scipy's pool is a whole number, which costs a little likelihood.
    assert -loss(point) == pytest.approx(fit.loglik, rel=1e-4)
    rival = optimize.minimize(loss, box.mean(axis=1), bounds=box, method="Nelder-Mead")
    assert fit.loglik > -rival.fun * (1 + 1e-4)


def test_bounds_that_decide_a_fit_are_flagged():
    table = pool_table(3e-3)
    fit = tracing.fit_pool(table, pool_bounds=(100, 20_000)).iloc[0]
    assert fit.pool_size == pytest.approx(20_000)
    assert fit.at_bound and not fit.identifiable
    refused = tracing.fit_pool(table, pool_bounds=(100, 20_000), model="binomial")
    assert refused["verdict"][0] == "not fitted: a count exceeds the bound"
    with pytest.raises(InputError, match="bounds on p"):
        tracing.fit_pool(table, p_bounds=(0.5, 0.1))


@pytest.mark.parametrize("model", ["lognormal", "binomial"])
def test_brains_simulated_from_a_fit_surround_the_data(model):
    table = pool_table(1e-3)
    simulated = tracing.simulate_pool_fit(tracing.fit_pool(table, model=model), table["starters"])
    assert table["inputs"].between(simulated["low"], simulated["high"]).mean() > 0.8
    assert np.median(simulated["high"] / simulated["low"]) < 5


def test_a_strain_that_is_one_with_its_lab_is_exposed():
    table = tracing.simulate_experiment(10, 3, noise=0.05).rename(columns={"group": "lab"})
    table["strain"] = table["lab"].map({"control": "B19", "treated": "N2c"})
    table["inputs"] *= np.where(table["strain"] == "N2c", 30, 1)
    by_lab, by_fold = tracing.classify_strain(table, lab="lab", shuffles=3)["accuracy"]
    assert (by_lab, by_fold > 0.9) == (0, True)
