"""Checking a table of brains, and choosing its areas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from neurocensus import InputError, tracing


@pytest.fixture
def brains():
    return tracing.simulate_experiment(5, 6).drop(columns="area_6")


def changed(table, column, value, row=2):
    table = table.astype({column: object})
    table.loc[row, column] = value
    return table


def roles(table, **options):
    return tracing.find_areas(table, **options).set_index("column")["role"]


@pytest.mark.parametrize("value", [0, -3, np.nan, None, " ", "many", np.inf])
def test_bad_starters_name_the_brain_and_column(brains, value):
    with pytest.raises(InputError, match=r"'control_3' .* 'starters'"):
        tracing.fit(changed(brains, "starters", value))


@pytest.mark.parametrize("column", ["inputs", "area_2"])
@pytest.mark.parametrize("value", [-1, "12 cells", np.inf])
def test_bad_counts_name_the_brain_and_column(brains, column, value):
    with pytest.raises(InputError, match=f"'control_3' has .*{value}.* '{column}'"):
        tracing.fit(changed(brains, column, value))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda t: changed(t, "brain", "control_1 "), "'control_1' appears more than once"),
        (lambda t: changed(t, "brain", None), "Row 3 has no name"),
        (lambda t: t.drop(columns="starters"), "no column 'starters'"),
        (lambda t: t[["brain", "starters"]], "no counts"),
        (lambda t: t.rename(columns={"area_2": "area_1"}), "Two columns are named 'area_1'"),
        (lambda t: t[:0], "0 brains"),
        (lambda t: pd.concat([t] * 300), "3,000 brains"),
        (lambda t: "brains.csv", "DataFrame"),
    ],
)
def test_unusable_tables_are_refused(brains, damage, message):
    with pytest.raises(InputError, match=message):
        tracing.fit(damage(brains))


def test_the_callers_table_is_not_changed_and_its_index_can_name_brains(brains):
    indexed = brains.set_index("brain")
    before = indexed.copy()
    assert list(tracing.prepare(indexed).ids) == list(brains["brain"])
    pd.testing.assert_frame_equal(indexed, before)


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "str", "object", "float32"])
def test_storage_type_does_not_matter(brains, dtype):
    brains.loc[1, "area_2"] = np.nan
    other = brains.astype(dict.fromkeys(["starters", "area_2"], dtype))
    other.loc[1, "area_2"] = None
    pd.testing.assert_frame_equal(tracing.fit(other), tracing.fit(brains))


def test_covariates_are_not_areas(brains):
    rng = np.random.default_rng(0)
    named = ["Age (days)", "starters_V1", "AP", "ML", "DV", "MouseID", "cage", "V1 %", "AAV (nl)"]
    table = brains.assign(
        **{name: rng.integers(1, 90, 10) for name in named},
        position=rng.normal(size=10),
        purity=rng.uniform(size=10),
        perfused=True,
        when=pd.Timestamp("2024-01-01"),
        before_cleaning=2 * brains["inputs"],
        nothing=np.nan,
    )
    assert tracing.prepare(table).areas == [f"area_{n}" for n in range(1, 6)]


def test_areas_may_be_named_like_coordinates_or_hold_fractions(brains):
    table = brains.rename(columns={"area_1": "AP", "area_2": "Area X", "area_3": "inputs_LP"})
    table["area_4"] *= 0.71
    assert tracing.prepare(table).areas == ["AP", "Area X", "inputs_LP", "area_4", "area_5"]


def test_atlas_names_are_not_mistaken_for_covariates_or_parents(brains):
    names = ["PVH", "PVHd", "MM", "LM_ipsi", "Anterior group of the dorsal thalamus"]
    table = brains.rename(columns={f"area_{i + 1}": name for i, name in enumerate(names)})
    assert tracing.prepare(table).areas == names


def test_a_numbered_group_is_not_an_area(brains):
    table = brains.assign(cre=np.arange(10) % 2)
    assert "cre" not in set(tracing.compare_groups(table, "cre")["area"])


@given(st.sets(st.integers(1, 10), min_size=2), st.integers(0, 99))
def test_a_sum_of_a_labs_own_areas_is_not_added_to_them(members, seed):
    brains = tracing.simulate_experiment(13, 24, seed=seed)
    table = brains.assign(region=sum(brains[f"area_{number}"] for number in members))
    assert roles(table)["region"] == "pooled"
    assert_allclose(
        tracing.prepare(table.drop(columns="inputs"), areas="*").total, brains["inputs"]
    )


@pytest.mark.parametrize("brains_per_group", [1, 2, 3, 5])
def test_chance_sums_of_small_counts_are_not_parents(brains_per_group):
    assert len(tracing.prepare(tracing.simulate_experiment(brains_per_group, 600)).areas) == 600


def test_names_that_the_atlas_lacks_are_asked_about_where_totals_are_at_stake(brains):
    with pytest.raises(InputError, match=r"sum of the areas.*area_1, .*--areas"):
        tracing.fit(brains.drop(columns="inputs"))
    with pytest.raises(InputError, match=r"more than 'inputs'.*region.*--areas"):
        tracing.fit(brains.assign(region=brains.area_1 + brains.area_2 // 2))


def test_a_listed_parent_is_analysed_but_not_added_to_its_parts(brains):
    table = brains.drop(columns="inputs").assign(region=brains.area_1 + brains.area_2)
    areas = ["area_1", "area_2", "area_3", "region"]
    assert_allclose(tracing.prepare(table, areas=areas).total, table[areas[:3]].sum(axis=1))
    shares = tracing.single_starter_shares(table, areas=areas)["share"]
    assert shares[:3].sum() == pytest.approx(1)


def test_a_blank_area_leaves_a_summed_total_unknown(brains):
    table = changed(brains.drop(columns="inputs"), "area_1", np.nan)
    with pytest.warns(UserWarning, match="unknown for control_3"):
        assert list(tracing.fit(table, areas="area_*")["n"]) == [9, 9, 10, 10, 10, 10]


def test_with_blanks_in_most_brains_the_total_is_of_the_common_areas(brains):
    table = brains.drop(columns="inputs").astype({"area_1": float})
    table.loc[:6, "area_1"] = np.nan
    with pytest.warns(UserWarning, match="leaves out area_1"):
        assert_allclose(
            tracing.prepare(table, areas="*").total, table.loc[:, "area_2":].sum(axis=1)
        )


def test_areas_that_exceed_the_whole_brain_are_reported(brains):
    with pytest.warns(UserWarning, match="more than column 'inputs' in control_3"):
        tracing.prepare(changed(brains, "inputs", 5))
