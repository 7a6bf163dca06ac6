"""The small tables with known right answers, and another lab's whole-atlas data."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from neurocensus import tracing
from neurocensus.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


@pytest.fixture
def case(shared):
    return lambda name: tracing.read(shared / "cases" / "tracing" / f"{name}.csv")


@pytest.fixture(scope="module")
def atlas_data(shared):
    return shared / "data" / "tracing" / "whole_atlas"


def test_stray_cells_take_no_share(case):
    shares = tracing.single_starter_shares(case("stray_cells"))
    np.testing.assert_allclose(shares["share"], [0.76, 0.24, 0], atol=0.03)
    assert np.isnan(tracing.fit(case("stray_cells"))["inputs_per_starter"].iloc[-1])


def test_the_whole_of_a_nested_table_is_its_root(case):
    assert round(tracing.fit(case("nested_areas"))["inputs_per_starter"][0]) == 798


@pytest.mark.parametrize(
    ("name", "areas"),
    [
        ("starters_by_layer", ["CA1", "SUB"]),
        ("coordinate_column", ["CA1", "SUB"]),
        ("long_left_right", ["MOs"]),
    ],
)
def test_areas(case, name, areas):
    assert tracing.prepare(case(name)).areas == areas


@pytest.mark.parametrize(
    ("name", "whole", "relative"),
    [
        ("efficiency_only", True, []),
        ("hidden_change", False, ["LGd"]),
        ("saturation", False, []),
        ("trend_from_group", False, ["LP"]),
    ],
)
def test_findings(case, name, whole, relative):
    pairs = tracing.compare_pairs(case(name), "group")
    assert pairs["differs"][0] == whole
    assert list(pairs["area"][pairs["relative_differs"]]) == relative
    assert (pairs["pattern_p"][0] < 0.05) == bool(relative)
    assert name != "saturation" or not pairs["differs"].any()


def test_a_difference_between_groups_is_no_trend(case):
    trends = tracing.analyze(case("trend_from_group"), group="group", bootstrap=0)["trends"]
    assert trends["trend_p"].min() > 0.05


def test_a_plan_takes_its_scatter_from_the_planned_starters(case):
    power = tracing.plan(case("pilot_scatter"), starters=(200, 2000), runs=300)
    assert tracing.brains_needed(power).set_index("area")["brains"]["LP"] == 5


def test_lifecanvas_workbooks_give_the_labs_own_totals(atlas_data, tmp_path):
    arguments = [
        *("tracing", "import", atlas_data / "fezf2_labelled.xlsx", "--out", tmp_path),
        *("--starters", atlas_data / "fezf2_starters.xlsx", "--starter-areas"),
        "MOp,MOs,ACAd,ACAv,PL,ILA,ORBl,ORBm,ORBvl",
    ]
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    got = tracing.prepare(tracing.read(tmp_path / "brains.csv"))
    want = tracing.prepare(pd.read_csv(atlas_data / "fezf2_nested.csv"), side="right")
    assert list(got.starters) == list(want.starters)
    assert set(got.areas) == set(want.areas)
    np.testing.assert_array_equal(got.counts, want.only(got.areas).counts)


def test_a_whole_atlas_has_sound_shares_and_findings(atlas_data):
    from neurocensus.tracing.report.statements import ranked

    brains = tracing.prepare(pd.read_csv(atlas_data / "brains.csv"))
    shares = tracing.single_starter_shares(brains)
    assert (shares["share"] - shares["mean_input_fraction"]).abs().max() < 0.03
    leading = ranked(tracing.compare_pairs(brains, "line"))[1:11]
    assert leading["relative_differs"].all()
    assert leading["cells"].min() > 1000
