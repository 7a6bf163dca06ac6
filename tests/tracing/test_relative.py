"""Areas against the rest of the brain, two factors, hemispheres and unusual brains."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from neurocensus import tracing
from neurocensus.tracing.statistics.sharing import prior_variance

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


def experiment(seed, n=5, areas=19, change=1.0, ranges=((10, 1000), (10, 1000)), saturate=False):
    """Brains whose areas share one labelling efficiency, and differ in slope and scatter."""
    rng = np.random.default_rng(seed)
    x = np.concatenate([np.exp(rng.uniform(*np.log(ends), n)) for ends in ranges]).round()
    shape = x ** rng.uniform(0.35, 0.75, (areas, 1))
    if saturate:
        shape = 50 * (1 - 0.5 ** (x / rng.uniform(50, 400, (areas, 1))))
    own = rng.uniform(0.13, 0.3, (areas, 1)) * rng.normal(size=(areas, 2 * n))
    mean = np.geomspace(400, 30, areas)[:, None] * shape * 10 ** (own + rng.normal(0, 0.23, 2 * n))
    mean[:, :n] *= np.reshape(change, (-1, 1))
    counts = pd.DataFrame(rng.poisson(mean).T).add_prefix("area_")
    return counts.assign(starters=x, inputs=counts.sum(axis=1), group=np.repeat(["a", "b"], n))


def one_area(fold, areas=19):
    return np.where(np.arange(areas) == 3, fold, 1.0)


@pytest.mark.parametrize(
    "options",
    [{"n": 4, "change": 2}, {"n": 10, "ranges": ((5, 2000), (60, 300)), "saturate": True}],
    ids=["better labelling", "a bent curve"],
)
def test_null_tests_hold_their_level(options):
    runs = [tracing.compare_pairs(experiment(s, areas=100, **options), "group") for s in range(30)]
    assert 0.025 < np.mean([run["relative_p"][1:] < 0.05 for run in runs]) < 0.07
    assert np.mean([run["relative_differs"].any() for run in runs]) < 0.15
    assert stats.kstest([run["pattern_p"][0] for run in runs], "uniform").pvalue > 0.01


def test_a_threefold_change_is_found_among_few_brains():
    runs = [tracing.compare_pairs(experiment(s, change=one_area(3)), "group") for s in range(60)]
    rows = pd.DataFrame([run.iloc[4] for run in runs])
    assert rows["relative_differs"].mean() > max(0.27, 2 * rows["differs"].mean())
    assert 10 ** rows["relative_effect"].mean() == pytest.approx(3, rel=0.12)
    assert ((rows["relative_fold_low"] < 3) & (rows["relative_fold_high"] > 3)).mean() > 0.85


def test_the_stated_change_is_found_four_times_in_five():
    def row(seed, fold):
        return tracing.compare_pairs(experiment(seed, 8, change=one_area(fold)), "group").iloc[4]

    found = [row(s, row(s, 1).relative_detectable).relative_differs for s in range(40)]
    assert 0.65 < np.mean(found) < 0.95


@settings(max_examples=8)
@given(st.integers(0, 999), st.floats(1.5, 20))
def test_a_groups_efficiency_changes_no_relative_result(seed, efficiency):
    table = experiment(seed)
    counted = [*table.filter(like="area_"), "inputs"]
    table[counted] *= 1e3
    scaled = table.copy()
    scaled.loc[:4, counted] *= efficiency
    before, after = (tracing.compare_pairs(t, "group") for t in (table, scaled))
    assert_allclose(after["fold_change"], efficiency * before["fold_change"])
    assert_allclose(after["relative_effect"][1:], before["relative_effect"][1:], atol=0.02)


def test_a_change_in_the_largest_area_does_not_show_in_the_others():
    pairs = tracing.compare_pairs(experiment(0, 15, 6, change=[30, 1, 1, 1, 1, 1]), "group")
    assert list(pairs["area"][pairs["relative_differs"]]) == ["area_0"]
    assert pairs["relative_cells_changed"][1] > pairs["cells"][1]


def test_an_area_that_vanishes_is_found_with_four_brains_a_group():
    pairs = tracing.compare_pairs(experiment(1, 4, change=one_area(0)), "group")
    assert (pairs["relative_fold_change"][4], pairs["relative_differs"][4]) == (0, True)


def test_blanks_do_not_move_the_yardstick():
    table = experiment(2, 10).astype({"area_0": float})
    full = tracing.compare_pairs(table, "group")["relative_effect"]
    table.loc[:5, "area_0"] = np.nan
    assert_allclose(
        tracing.compare_pairs(table, "group")["relative_effect"][2:], full[2:], atol=0.04
    )


def test_the_prior_of_the_variances_is_recovered():
    rng, size = np.random.default_rng(0), np.linspace(1, 4, 4000)
    truth = 0.3 / 10 ** (size / 3)
    variance = truth * 4 / rng.chisquare(4, 4000) * rng.chisquare(6, 4000) / 6
    prior, df = prior_variance(variance, np.full(4000, 6.0), size, size)
    assert df == pytest.approx(4, rel=0.15)
    assert_allclose(prior, truth, rtol=0.12)


def test_two_factors_are_a_two_way_analysis_of_covariance():
    table = experiment(3, 12, ranges=((100, 600), (100, 600))).assign(drug=["psi", "sal"] * 12)
    table.loc[(table.group == "a") & (table.drug == "psi"), "area_3"] *= 30
    got = tracing.compare_factors(table, ["group", "drug"])
    assert not got["curved"].any()
    want = smf.ols(
        "np.log10(area_3) ~ C(group, Sum) * C(drug, Sum) + np.log10(starters)", table
    ).fit()
    rows = got[got["area"] == "area_3"]
    assert_allclose(rows["p"], want.pvalues.iloc[1:4])
    assert_allclose(rows["effect"], want.params.iloc[1:4] * [2, 2, 4])
    assert list(got.query("relative_differs and term == 'group x drug'")["area"]) == ["area_3"]
    assert set(tracing.compare_pairs(table, ["group", "drug"])["group_b"]) == {
        "a + sal",
        "b + psi",
        "b + sal",
    }


def test_a_missing_combination_of_factors_is_a_note():
    table = experiment(0, 4).assign(drug=["psi", "sal"] * 2 + ["sal"] * 4)
    notes = tracing.analyze(table, group=["group", "drug"], bootstrap=0).notes
    assert any("every combination" in note for note in notes)


def test_unusual_brains_are_pointed_out():
    table = experiment(4, 8, 40)
    areas = list(table.filter(like="area_"))
    table.loc[2, areas] *= 100
    table.loc[11, areas] = table.loc[11, areas].to_numpy()[::-1]
    checks = tracing.check_brains(table.assign(inputs=table[areas].sum(axis=1)), group="group")
    assert checks["unlike"][checks["unlike"] != ""].to_dict() == {2: "labelling", 11: "pattern"}
    sound = [tracing.check_brains(experiment(seed), group="group") for seed in range(40)]
    assert np.mean([(checks["unlike"] != "").any() for checks in sound]) < 0.1


def test_hemispheres_are_compared_within_brains():
    names = ["MOs_ipsi", "MOs_contra", "MD_ipsi", "MD_contra"]
    table = experiment(5, 10, 4, change=[1, 1, 1, 0.1])
    table = table.rename(columns={f"area_{i}": name for i, name in enumerate(names)})
    sides = tracing.compare_sides(table, group="group").set_index("area")
    share = table["MOs_contra"] / (table["MOs_ipsi"] + table["MOs_contra"])
    assert sides["contra_share"]["MOs"] == pytest.approx(share.mean())
    assert sides["p"]["MOs"] == pytest.approx(stats.ttest_1samp(share, 0.5).pvalue)
    assert list(sides["group_q"][1:] < 0.05) == [False, True]
