"""The whole analysis, its files and its report."""

import base64
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from neurocensus import InputError, tracing

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")

AWKWARD = ["<script>x()</script>", "$\\sqrt{$", "=1+1", "_L2/3 海馬"]


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """The results for a table with many areas, whose names need escaping."""
    table = tracing.simulate_experiment(6, 40, changes={"area_1": 20})
    table = table.rename(columns={f"area_{i + 1}": name for i, name in enumerate(AWKWARD)})
    table["group"] = table["group"].map({"control": "<b>$a$", "treated": "_b&c"})
    out = tmp_path_factory.mktemp("awkward") / "out"
    tracing.analyze(table, group="group", bootstrap=200).write(out)
    return out


def test_names_stay_text(awkward):
    page = (awkward / "report.html").read_text(encoding="utf-8")
    assert AWKWARD[0] not in page
    assert "&lt;script&gt;x()" in page
    assert "'=1+1" in set(pd.read_csv(awkward / "fits.csv")["area"])
    figure = ElementTree.parse(awkward / "figures" / "areas_scaling.svg")
    assert {*AWKWARD, "<b>$a$", "_b&c"} <= set(figure.getroot().itertext())


def test_the_page_holds_every_figure_and_fetches_nothing(awkward):
    page = (awkward / "report.html").read_text(encoding="utf-8")
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(link.startswith(("#", "data:")) for link in links)
    assert all(f'id="{link[1:]}"' in page for link in links if link.startswith("#"))
    embedded = {base64.b64decode(link.split(",")[1]) for link in links if "base64" in link}
    assert embedded == {path.read_bytes() for path in (awkward / "figures").iterdir()}
    assert not re.search(r"\b(nan|inf|None)\b", re.sub(r"base64,[^\"]*", "", page))


def test_the_page_works_in_a_browser(awkward, require, tmp_path):
    require(shutil.which("chromium"), "chromium is not installed")
    probe = """<script>addEventListener("load", () => {
      const box = document.querySelector("#table-fits input");
      box.value = "AREA_17";
      box.dispatchEvent(new Event("input"));
      const rows = [...document.querySelectorAll("#table-fits tbody tr:not([hidden])")];
      document.body.textContent = JSON.stringify({
        rows: rows.map(row => row.cells[0].textContent),
        broken: [...document.images].filter(image => !image.naturalWidth).length,
        overflow: document.documentElement.scrollWidth > innerWidth,
      });
    })</script>"""
    page = tmp_path / "report.html"
    page.write_bytes((awkward / "report.html").read_bytes() + probe.encode())
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    argv = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    dom = subprocess.run(argv, capture_output=True, text=True, check=True, timeout=120).stdout
    found = json.loads(re.search(r"<body>(.*)</body>", dom)[1])
    assert found == {"rows": ["area_17"], "broken": 0, "overflow": False}


def test_earlier_results_are_kept(awkward):
    with pytest.raises(InputError, match="already holds"):
        tracing.analyze(tracing.simulate_experiment(2, 1)).write(awkward)


def test_the_demo_finds_what_it_planted(tmp_path):
    tracing.demo.run(tmp_path)
    pairs = pd.read_csv(tmp_path / "pairs.csv").query("differs").set_index("area")
    assert set(pairs.index) - {"inputs"} == set(tracing.demo.CHANGES)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    summary = page.split('id="summary"')[1].split("</ul>")[0]
    for area, fold in tracing.demo.CHANGES.items():
        assert pairs.fold_change[area] == pytest.approx(fold, rel=0.5)
        assert f'"found">{area}<' in summary


@pytest.mark.parametrize(
    ("brains", "run", "skipped"),
    [
        (1, set(), "intervals for the lines"),
        (2, {"shares"}, "the comparison of all groups"),
        (4, {"groups", "pairs", "pool", "trends"}, "curve selection"),
    ],
)
def test_with_few_brains_what_can_be_run_is(tmp_path, brains, run, skipped):
    table = tracing.simulate_experiment(2, 2).iloc[[0, 2, 1, 3][:brains]]
    analysis = tracing.analyze(table, group="group")
    assert run <= analysis.tables.keys()
    analysis.write(tmp_path)
    assert f"Not run: {skipped}" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "damage",
    [
        lambda t: t.assign(starters=1),
        lambda t: t.assign(area_1=0, area_2=np.nan, inputs=0),
        lambda t: t.assign(area_1=t.starters * 3, area_2=5, inputs=t.starters * 10),
    ],
    ids=["one starter each", "no cells", "no scatter"],
)
def test_degenerate_tables_give_a_report_without_false_precision(tmp_path, damage):
    table = damage(tracing.simulate_experiment(4, 2))
    analysis = tracing.analyze(table, areas=["area_1", "area_2"], group="group")
    analysis.write(tmp_path)
    assert analysis["fits"]["slope_se"].fillna(0).max() == 0


counts = st.sampled_from([0, 0, 1, 2, 7, 0.5, 300, 1e6, np.nan])
rows = st.tuples(st.sampled_from([1, 2, 30, 31, 500, 1e4]), st.sampled_from("abc"), counts, counts)


@settings(max_examples=10)
@given(st.lists(rows, min_size=1, max_size=9))
def test_any_sound_table_gives_coherent_results(rows):
    table = pd.DataFrame(rows, columns=["starters", "group", "V1", "LP"])
    analysis = tracing.analyze(table, areas=["V1", "LP"], group="group", bootstrap=20)
    fits = analysis["fits"].dropna(subset=["slope", "slope_low"])
    assert fits["slope"].between(fits["slope_low"], fits["slope_high"]).all()
    for result in analysis.tables.values():
        if "q" in result:
            tested = result.dropna(subset="p")
            assert tested["q"].between(tested["p"] - 1e-12, 1).all()


def test_a_figure_can_be_drawn_alone_for_a_pooled_area():
    table = tracing.simulate_experiment(5, 4).eval("region = area_1 + area_2")
    ax = tracing.plot.fraction(table, "region", ax=Figure().subplots())
    np.testing.assert_allclose(ax.lines[0].get_ydata(), 100 * table["region"] / table["inputs"])
