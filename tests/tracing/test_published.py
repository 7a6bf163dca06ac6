"""The analyses against independently recomputed tables for the data of Tran-Van-Minh et al."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from neurocensus import tracing


@pytest.fixture(scope="module")
def data(shared):
    return shared / "data" / "tracing"


@pytest.fixture(scope="module")
def brains(data):
    return pd.read_csv(data / "brains.csv")


@pytest.fixture(scope="module")
def areas(data):
    return list(pd.read_csv(data / "areas.csv").query("role == 'area'")["area"])


@pytest.fixture(scope="module")
def external(data):
    return pd.read_csv(data / "external_studies.csv").dropna(subset="starters")


@pytest.fixture(scope="module")
def expected(data):
    return lambda name: pd.read_csv(data / "expected" / f"{name}.csv")


@pytest.fixture(scope="module")
def every_study(brains, external):
    """Apply an analysis to every area of the article's brains, and to each other lab's totals."""
    studies = dict(list(external.groupby("study")))
    for age in ("P5", "P30"):
        studies[f"Pouchelon_{age}"] = studies["Pouchelon"].query(f"condition.str.endswith('{age}')")

    def apply(analysis, **options):
        parts = {name: analysis(table, areas=[], **options) for name, table in studies.items()}
        parts["Rancz"] = analysis(brains, areas=list(brains.loc[:, "VISp":]), **options)
        return pd.concat(parts, names=["study"]).reset_index("study")

    return apply


def aligned(want, got, keys):
    """The rows of `got` in the order of `want`."""
    return want[keys].merge(got, how="left", on=keys, validate="one_to_one")


def check(want, got, columns, rtol=1e-3, atol=0):
    """`columns` maps the reference's names to ours, or lists the names that are the same."""
    names = columns if isinstance(columns, dict) else {name: name for name in columns.split()}
    for theirs, ours in names.items():
        assert_allclose(
            got[ours].astype(float), want[theirs].astype(float), rtol, atol, err_msg=ours
        )


def test_whole_brain(brains):
    whole = tracing.fit(brains).iloc[0]
    assert (whole.area, round(whole.intercept, 4), round(whole.slope, 4)) == (
        "inputs",
        3.2689,
        0.4964,
    )
    limits = whole[["inputs_per_starter", "inputs_per_starter_low", "inputs_per_starter_high"]]
    assert [round(value) for value in limits] == [1858, 1175, 2936]


def test_areas_are_found_without_a_list(data, brains):
    roles = tracing.find_areas(brains).set_index("column")["role"]
    truth = pd.read_csv(data / "areas.csv").set_index("area")["role"]
    assert roles[truth.index].to_dict() == truth.to_dict()
    assert set(roles[["genotype", "target_frac", "starters_VISp"]]) == {"covariate"}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_raw_workbook_gives_the_same_fits(data, brains):
    raw = tracing.fit(tracing.read(data / "raw" / "20220408_df.xlsx")).set_index("area")
    pd.testing.assert_frame_equal(raw, tracing.fit(brains).set_index("area"), check_like=True)


def test_areas_add_up_to_the_whole_brain(brains):
    assert_allclose(tracing.prepare(brains.drop(columns="inputs")).total, brains["inputs"])


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_curves(expected, every_study, scale):
    want = expected(f"aicc_{scale}_scale")
    got = aligned(want, every_study(tracing.select_curves, scale=scale), ["study", "area", "model"])
    check(want, got, "n c0 c1 c2 rss" + " at_boundary" * (scale == "linear"))
    check(want, got, "aicc", 0, 0.01)


def test_lognormal_curves(expected, every_study):
    want = expected("aicc_lognormal_curves").rename(columns={"power_law": "power-law"})
    want = want.melt(["study", "area", "n"], var_name="model", value_name="aicc")
    got = aligned(want, every_study(tracing.select_curves), ["study", "area", "model"])
    check(want, got, "n aicc", 0, 0.01)


def test_error_model(expected, every_study):
    want = expected("aicc_error_model")
    got = aligned(want, every_study(tracing.error_model), ["study", "area"])
    check(want, got, "n aicc_lognormal aicc_normal delta", 0, 0.01)


@pytest.mark.parametrize("parameter", ["intercept", "slope"])
def test_lines(expected, brains, parameter):
    want = expected("loglog_fits").query("parameter == @parameter").reset_index()
    options = {"areas": list(brains.loc[:, "VISp":]), "bootstrap": 20_000}
    fits = [tracing.fit(brains, group=group, **options) for group in ("target", None)]
    got = aligned(want, pd.concat(fits).fillna({"group": "all"}), ["group", "area"])
    check(want, got, "n sigma")
    ends = {"estimate": "", "se": "_se", "t_low": "_low", "t_high": "_high"}
    check(want, got, {theirs: parameter + end for theirs, end in ends.items()})
    for end in ("boot_low", "boot_high"):
        assert (abs(got[f"{parameter}_{end}"] - want[end]) < 0.15 * want["se"]).all()


def test_shares(expected, brains, areas):
    want, got = (
        expected("single_starter_shares"),
        tracing.single_starter_shares(brains, areas=areas),
    )
    check(want, got, {"inputs_at_one_starter": "inputs_per_starter", "share_of_19": "share"})
    check(want, got, "mean_input_fraction")


def test_groups(expected, brains, areas):
    want = expected("visp_vs_vispm").assign(group_a="VISp", group_b="VISpm")
    keys = ["group_a", "group_b", "area"]
    got = aligned(want, tracing.compare_pairs(brains, "target", areas=areas), keys)
    check(want, got, {f"ancova_{name}": name for name in ("effect", "se", "p", "q")})
    got = aligned(want, tracing.compare_lines(brains, "target", areas=areas), keys)
    check(want, got, {f"fraction_over200_{end}": f"fraction_over_{end}" for end in "pq"})
    check(want, got, "fraction_p fraction_q")
    for name in ("d_intercept", "d_slope"):
        check(want, got, f"{name} {name}_p {name}_q")
        check(want, got, f"{name}_boot_low {name}_boot_high", 0, 0.08)


def test_trends(expected, brains, areas):
    want, got = expected("fraction_vs_starters"), tracing.starter_trends(brains, areas=areas)
    check(want, got, {name: name.replace("200", "") for name in want.columns[1:]})


def test_chow(expected, brains, areas):
    want = expected("chow")
    got = aligned(want, tracing.chow_scan(brains, areas=areas), ["threshold", "area"])
    check(want, got, "n_low slope_low slope_high F p q p_loglog q_loglog")


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_regression(expected, brains, areas, scale):
    want = expected("multivariate_regression").query("scale == @scale")
    want = want.assign(subset=want["subset"].str.removesuffix("200"))
    got = tracing.regress(brains, ["target_frac", "genotype"], areas=areas, scale=scale, split=200)
    check(want, aligned(want, got, ["subset", "predictors", "area"]), "n r2 r2_adj p q")


def test_lognormal_pool(expected, brains, areas):
    want = expected("pool_fit")
    got = aligned(want, tracing.fit_pool(brains, areas=[*areas, "rest"]), ["area"])
    check(want, got, {"logn_Ni": "pool_size", "logn_p": "p", "logn_sigma": "sigma"})
    check(want, got, "max_count")
    for end in ("low", "high"):
        check(want, got, {f"logn_Ni_{end}": f"pool_size_{end}", f"logn_p_{end}": f"p_{end}"}, 0.01)
    assert list(got["area"][~got["identifiable"]]) == ["MOs"]
    assert got["below_max_count"].all()
    assert got.iloc[-1]["verdict"].startswith("model does not fit")


def test_binomial_pool(expected, brains, areas):
    want, options = expected("pool_fit"), {"areas": [*areas, "rest"], "model": "binomial"}
    got = aligned(want, tracing.fit_pool(brains, **options), ["area"])
    check(want, got, {"binom_Ni": "pool_size", "binom_p": "p", "binom_dispersion": "dispersion"})
    check(want, got, {"binom_loglik": "loglik"}, 0, 0.01)

    want = want.dropna(subset="p_min")
    bounds = {row.area: (row.p_min, row.p_max) for row in want.itertuples()}
    got = aligned(want, tracing.fit_pool(brains, p_bounds=bounds, **options), ["area"])
    check(want, got, {"capped_loglik": "loglik"}, 0, 0.01)
    check(want, got, {"capped_Ni": "pool_size", "capped_p": "p"})


def test_strain_classifier(expected, brains, external):
    own = brains.assign(study="Rancz", strain="N2c", cell_class="pyramidal")
    own = own.assign(cell_class_published="pyramidal")
    table = pd.concat([own, external.query("input_unit == 'cells'")], join="inner")
    table["lab"] = table["study"].str.split("_").str[0]
    two_classes = table.query("cell_class in ['pyramidal', 'interneuron']")
    cases = [(two_classes, "cell_class"), (table, "cell_class_published")]
    for want, (rows, classes) in zip(
        expected("strain_classifier").itertuples(), cases, strict=True
    ):
        by_lab, by_fold = tracing.classify_strain(rows, lab="lab", cell_class=classes).itertuples()
        assert (by_lab.n, by_lab.labs) == (want.n, want.labs)
        assert by_lab.majority_baseline == pytest.approx(want.majority_baseline)
        assert by_lab.accuracy == pytest.approx(want.accuracy_leave_lab_out, abs=0.03)
        balanced = want.balanced_accuracy_leave_lab_out
        assert by_lab.balanced_accuracy == pytest.approx(balanced, abs=0.03)
        assert by_fold.accuracy == pytest.approx(want.accuracy_4fold, abs=0.03)
        assert by_fold.sd == pytest.approx(want.sd_over_shuffles, rel=0.4)


def test_pool_sweep(expected):
    want = expected("pool_simulation_grid").rename(columns={"Ni": "pool_size"})
    want = want.astype({"pool_size": float})
    got = aligned(want, tracing.sweep_pool(), ["pool_size", "p"])
    check(want, got, "slope", 0, 0.015)
    check(want, got, "intercept", 0, 0.04)
    check(want, got, "slope_sd intercept_sd", 0.3)


def test_pool_simulation_has_lognormal_errors(expected):
    want = expected("pool_simulation_error_model").query("source == 'recomputed'")
    got = tracing.sweep_pool(50_000, 5e-4, error_model=True)
    check(want, got, "delta_mean delta_sd", 0, 8)
    check(want, got, "share_lognormal_wins")


def test_configuration_model(expected):
    want = expected("configuration_model")
    got = aligned(want, tracing.sweep_configuration(), ["starter_degree", "input_degree"])
    check(want, got, "slope intercept", 0, 0.02)


@pytest.mark.parametrize("cells", [10, 1000])
def test_sectioning(expected, cells):
    want = expected("slicing").rename(columns={"thickness_um": "thickness"})
    got = tracing.simulate_sectioning(density=cells, runs=2000)
    got = aligned(want, got, ["thickness", "every"])
    check(want, got, {"ratio_exact": "expected"})
    check(want, got, {"ratio_simulated": "ratio"}, 0, 0.02 if cells == 1000 else 0.05)
    check(want, got, {f"sd_{cells}_cells": "sd"}, 0.15)
    assert np.allclose(got["ratio"] * got["correction"], 1, atol=0.04)
