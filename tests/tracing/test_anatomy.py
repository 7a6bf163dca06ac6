"""Tables whose areas are the Allen atlas's: nesting, levels and hemispheres."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from neurocensus import InputError, tracing

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

#: Each region with those above it, typed in from the atlas's published tree.
ABOVE = {
    "root": "",
    "Isocortex": "root",
    "MOs": "Isocortex root",
    "MOs5": "MOs Isocortex root",
    "MOs6a": "MOs Isocortex root",
    "VISp": "Isocortex root",
    "VISp5": "VISp Isocortex root",
    "TH": "root",
    "MD": "TH root",
    "LP": "TH root",
}
STARTERS = [20, 60, 200, 700]


def own_cells(seed=0):
    rng = np.random.default_rng(seed)
    sizes = [1000 if name in ("MOs5", "MOs6a", "VISp5", "MD", "LP") else 20 for name in ABOVE]
    return pd.DataFrame(rng.poisson(sizes, (4, len(sizes))), columns=list(ABOVE))


def within(own, region):
    return sum(own[name] for name in ABOVE if region in (name, *ABOVE[name].split()))


def nested(own):
    return pd.DataFrame({region: within(own, region) for region in ABOVE})


def prepared(counts, **options):
    brains = tracing.prepare(counts.assign(starters=STARTERS), **options)
    return pd.DataFrame(brains.counts.T, columns=brains.names).astype(int)


@given(st.integers(0, 99), st.permutations(list(ABOVE)), st.booleans())
def test_nested_or_not_each_cell_is_counted_once(seed, order, is_nested):
    own = own_cells(seed)
    table = (nested(own) if is_nested else own)[order]
    for level, areas in [("summary", "MOs VISp MD LP"), ("divisions", "Isocortex TH")]:
        got = prepared(table, level=level)
        assert list(got["inputs"]) == list(own.sum(axis=1))
        for area in areas.split():
            assert list(got[area]) == list(within(own, area))


def test_levels_and_regions_that_are_not_columns():
    own = own_cells()
    assert list(prepared(nested(own))) == ["inputs", "MOs", "VISp", "MD", "LP"]
    assert list(prepared(nested(own), level="finest"))[1:4] == ["MOs5", "MOs6a", "VISp5"]
    assert list(prepared(nested(own), level="layers")["layer 5"]) == list(own.MOs5 + own.VISp5)
    got = prepared(nested(own), areas=["MO", "DORpm"])
    assert list(got["DORpm"]) == list(own.MD + own.LP)
    assert list(got["inputs"]) == list(own.sum(axis=1))
    shares = tracing.single_starter_shares(
        nested(own).assign(starters=STARTERS), areas=["TH", "MD", "LP"]
    )
    assert shares["share"][1:].sum() == pytest.approx(1)


@pytest.mark.parametrize("retype", [str.lower, str.upper, str.title])
def test_headers_in_another_case(retype):
    table = nested(own_cells())
    np.testing.assert_array_equal(prepared(table.rename(columns=retype)), prepared(table))


def test_a_table_that_is_nested_only_in_part_is_refused():
    with pytest.raises(InputError, match="TH has fewer cells than its parts"):
        prepared(nested(own_cells()).assign(TH=5))


@pytest.mark.parametrize("pattern", ["{0}-{1[0]}", "{0}_{1}", "{1} {0}", "{0} ({1})"])
def test_left_and_right_follow_each_brains_injection(pattern):
    near, far = nested(own_cells(1)) * 5, nested(own_cells(2))
    sides = np.array(["left", "right", "right", "left"])
    halves = [
        near.where(pd.Series(sides == side), far, axis=0).rename(
            columns=lambda n, s=side: pattern.format(n, s.title())
        )
        for side in ("left", "right")
    ]
    table = pd.concat(halves, axis=1)
    assert list(prepared(table)["VISp"]) == list(near.VISp + far.VISp)
    got = prepared(table.assign(side=sides))
    assert list(got["VISp_ipsi"]) == list(near.VISp)
    assert list(got["MD_contra"]) == list(far.MD)
    assert list(got["inputs"]) == list(near.root + far.root)
    with pytest.raises(InputError, match=r"brain '1' .*'2' .*--trust-sides"):
        prepared(table, side="left")
    assert "MD_ipsi" in prepared(table, side="left", trust_sides=True)


def test_a_guess_that_would_change_the_totals_is_asked_for():
    table = own_cells()[["MD", "LP", "MOs5"]].assign(score=[3, 9, 4, 1])
    with pytest.raises(InputError, match=r"whether these are areas: score\. .*--areas"):
        prepared(table)
    assert list(prepared(table, areas="*"))[-1] == "score"
    assert "score" not in prepared(table.assign(inputs=9000))


@pytest.mark.parametrize("whole", [1, 100])
def test_percentages_are_not_counts(whole):
    counts = own_cells()[["MD", "LP", "MOs5"]]
    shares = whole * counts.div(counts.sum(axis=1), axis=0)
    for table in (shares, (shares / 2).assign(inputs=9000)):
        with pytest.raises(InputError, match="percentages or fractions"):
            prepared(table)
    assert list(prepared(counts.join(shares.add_suffix(" %")))) == ["inputs", *counts]


def test_a_labs_own_names_are_not_read_as_the_atlass():
    table = own_cells().iloc[:, :4].set_axis(["V1", "V2", "V3", "V4"], axis=1)
    assert not tracing.prepare(table.assign(starters=STARTERS), areas="*").sites


def test_results_say_where_each_area_is():
    table = own_cells()[["MD", "LP"]].add_suffix("_ipsi").assign(starters=STARTERS)
    row = tracing.analyze(table, bootstrap=0)["fits"].set_index("area").loc["MD_ipsi"]
    name = "Mediodorsal nucleus of thalamus"
    assert list(row["acronym":"hemisphere"]) == ["MD", name, 362, "MED", "ipsi"]


def test_the_hierarchy_is_as_tall_as_the_cells():
    table = nested(own_cells())
    ax = tracing.plot.hierarchy(table.assign(starters=STARTERS), ax=Figure().subplots())
    boxes = zip(ax.texts, ax.collections[0].get_paths(), strict=True)
    heights = {text.get_text(): np.ptp(box.vertices[:, 1]) for text, box in boxes}
    assert heights["MOs"] == pytest.approx(table.MOs.sum() / table.root.sum())
    assert heights["TH"] == pytest.approx(heights["MD"] + heights["LP"])
