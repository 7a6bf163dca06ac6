"""report.html, as a browser shows it."""

import json
import os
import re
import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

import neurocensus as nc
from neurocensus.cli import app
from neurocensus.reports.cells import catalogue
from neurocensus.reports.cells.payload import side_by_side

SCRIPT = "<script>"
BREAKOUT = '</script><img src=x onerror="window.ran=1">$\\x$'
#: The colour drawn at each of some places, which run from -1 to 1 across the cells on each axis.
COLOURS_AT = """([id, places, aspect]) => {
  const canvas = document.getElementById(id);
  const half = 0.46 * Math.min(canvas.width / aspect, canvas.height);
  return places.map(([x, y]) => canvas.getContext("2d")
    .getImageData(canvas.width / 2 + x * half * aspect, canvas.height / 2 - y * half, 1, 1)
    .data.slice(0, 3).join());
}"""
PALE, GREY = "223,227,232", "169,176,184"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open a page, and fail if it ever logs an error or asks for anything but itself."""
    page, faults = browser.new_page(offline=True), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error))

    def open_page(path):
        own = ("data:", path.as_uri())
        page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        page.goto(path.as_uri())
        page.wait_for_selector("[data-showing]")
        return page

    yield open_page
    assert page.evaluate("window.ran") is None
    page.close()
    assert faults == []


def cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def put_in_tissue(adata):
    """On a grid, with the batches next to each other."""
    places = adata.obs["batch"].cat.codes.rank(method="first").to_numpy() - 1
    adata.obs[["u", "v"]] = adata.obsm["spatial"] = np.c_[np.divmod(places, 20)]


def payload_of(path):
    return json.loads(re.search(r'application/json">(.*?)</script>', path.read_text("utf-8"))[1])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The folder of results, and the cells with their metadata."""
    folder = tmp_path_factory.mktemp("report")
    adata = nc.datasets.simulate_cells(400, 1200, 4, num_batches=2, depth=4000)
    counts, rng = adata.X.toarray(), np.random.default_rng(0)
    for gene, label in enumerate(["type0", "type1"]):
        counts[:, gene] = 60 * (adata.obs["label"] == label)
    counts[7] = 0
    adata.X, adata.var_names = sp.csr_matrix(counts), [SCRIPT, BREAKOUT, *adata.var_names[2:]]
    adata.obs["batch"] = adata.obs["batch"].cat.rename_categories(["<b>one</b>", "two"])
    adata.obs["donor"] = rng.choice(["d1", "d2", "d3"], 400)
    adata.obs["age"] = rng.uniform(20, 80, 400)
    adata.obs["diagnosis"] = rng.choice(["Unnamed-A", "Unnamed-B"], 400)
    put_in_tissue(adata)
    adata.write_h5ad(folder / "counts.h5ad")
    options = "--report", "--batch-key", "batch", "--obs", "age,donor", "--out", folder / "out"
    cli("cluster", folder / "counts.h5ad", *options)
    cells = pd.read_csv(folder / "out" / "cells.csv", index_col="cell").join(adata.obs)
    return folder / "out", cells


@pytest.fixture(scope="module")
def clustered():
    adata = nc.datasets.simulate_cells(400, 600, 4, num_batches=2, depth=4000)
    nc.tl.cluster(adata, batch_key="batch")
    return adata


def centred(places):
    half = (places.max() - places.min()) / 2
    return (places - places.min()) / half - 1, half.iloc[0] / half.iloc[1]


def colours(page, cells, canvas="cells"):
    places, aspect = centred(cells[["x", "y"] if canvas == "cells" else ["u", "v"]].dropna())
    found = page.evaluate(COLOURS_AT, [canvas, places.values.tolist(), aspect])
    return pd.Series(found, places.index)


def choose(page, label):
    (value,) = page.select_option("#colouring", label=label)
    expect(page.locator("#cells")).to_have_attribute("data-showing", value)


def find(page, text):
    page.fill("#find", text)
    page.press("#find", "Enter")


def test_every_cell_with_counts_has_a_place_and_a_factor(run):
    _, cells = run
    assert list(np.flatnonzero(cells[["x", "y", "factor"]].isna().any(axis=1))) == [7]


def test_each_colouring_colours_the_right_cells(run, visit):
    folder, cells = run
    page = visit(folder / "report.html")
    for label in "Cluster", "Type", "batch", "donor":
        choose(page, label)
        for canvas, least in {"cells": 0.6, "tissue": 0.95}.items():  # Neighbours hide some.
            table = pd.crosstab(cells[label.lower()], colours(page, cells, canvas))
            assert table.idxmax(axis=1).is_unique
            assert table.max(axis=1).sum() > least * len(cells)

    def channels():
        return colours(page, cells, "tissue").str.split(",", expand=True).astype(int)

    choose(page, "Latent factor")
    assert (channels()[0] - channels()[2]).corr(cells["factor"]) > 0.9
    choose(page, "age")
    assert channels()[1].corr(cells["age"]) > 0.95
    find(page, SCRIPT)
    expect(page.locator("#key b")).to_have_text(SCRIPT)
    has_it = (cells["label"] == "type0")[cells["x"].notna()]
    assert ((colours(page, cells, "tissue")[has_it.index] != PALE) == has_it).all()
    assert channels().sum(axis=1)[has_it.index[has_it]].median() < 400  # Much is dark.


def test_the_figures_are_those_of_the_cells(run):
    folder, cells = run
    payload = payload_of(folder / "report.html")
    counts = nc.read(folder.parent / "counts.h5ad").to_df()
    (panel,), (batch, donor) = payload["panels"], payload["columns"]
    age = next(measure for measure in payload["measures"] if measure["name"] == "age")
    assert batch["name"] == "batch" and len(payload["types"]) == 4
    for k, row in enumerate(payload["types"]):
        own = cells[cells["type"] == int(row["label"])]
        sound = own[own["flag"].isna()]
        assert (row["cells"], row["flagged"]) == (len(own), len(own) - len(sound))
        assert donor["types"][k][1::2] == sound["donor"].value_counts().sort_index().tolist()
        quantiles = own["age"].quantile([0.05, 0.25, 0.5, 0.75, 0.95], "nearest")
        np.testing.assert_allclose(age["types"][k], quantiles, rtol=1e-3)
        detected = 100 * (counts.loc[sound.index].iloc[:, panel["genes"]] > 0).mean()
        np.testing.assert_allclose(panel["fractions"][k], detected, atol=0.51)


def test_only_named_metadata_is_in_the_page(run):
    text = (run[0] / "report.html").read_text("utf-8")
    assert '"donor"' in text
    for private in "Unnamed-", "diagnosis", "type0", str(run[0].parent.name):
        assert private not in text


def test_names_stay_text(run, visit):
    page = visit(run[0] / "report.html")
    shown = page.locator("#marker-table .gene").all_text_contents()
    assert {SCRIPT, BREAKOUT} <= set(shown)
    page.locator("#marker-table .gene").nth(shown.index(BREAKOUT)).click()
    expect(page.locator("#key b")).to_have_text(BREAKOUT)
    choose(page, "batch")
    assert page.locator("#key span").all_text_contents() == ["<b>one</b>", "two"]
    assert page.locator("script").count() == 2


def test_typing_pointing_zooming_and_singling_out(run, visit):
    folder, cells = run
    page = visit(folder / "report.html")
    find(page, "gene77")
    expect(page.locator("#key b")).to_have_text("Gene77")

    places, aspect = centred(cells[["x", "y"]])
    name = places["x"].idxmax()
    box = page.locator("#cells").bounding_box()
    half = 0.46 * min(box["width"] / aspect, box["height"])
    x = box["x"] + box["width"] / 2 + half * aspect
    page.mouse.move(x, box["y"] + box["height"] / 2 - places.at[name, "y"] * half)
    tip = page.locator(".tip").first
    expect(tip).to_contain_text(f"{name}\nType: {cells.at[name, 'type']:.0f} ")

    choose(page, "Type")
    before = colours(page, cells)
    for _ in range(3):
        page.click("#closer")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert (colours(page, cells) == before).mean() < 0.5
    page.click("#reset")
    assert (colours(page, cells) == before).all()
    page.locator("#key button").nth(1).click()
    pale = (colours(page, cells, "tissue") == PALE).groupby(cells["type"]).mean()
    assert sorted(pale) == [0, 1, 1, 1]
    expect(page.locator("#card")).to_contain_text(f"{(cells['type'] == pale.idxmin()).sum()} cells")


def test_the_command_keeps_the_clusterings_findings_under_curated_names(run, tmp_path):
    folder, cells = run
    (tmp_path / "names.csv").write_text("group,label\n0,Basket\n2,Ivy\n")
    options = "--result", folder, "--rename", tmp_path / "names.csv", "--sample-key", "donor"
    cli("report", folder.parent / "counts.h5ad", *options, "--out", tmp_path / "out")
    before, after = (payload_of(path / "report.html") for path in (folder, tmp_path / "out"))
    assert after["inherited"]
    places = pd.read_csv(tmp_path / "out" / "map.csv", index_col="cell")[["x", "y"]]
    pd.testing.assert_frame_equal(places, cells[["x", "y"]])
    assert {row["title"] for row in after["types"]} >= {"Basket", "Ivy"}
    assert [column["name"] for column in after["columns"]] == ["batch", "donor"]
    for field in "cells", "stability", "class":
        assert [row[field] for row in after["types"]] == [row[field] for row in before["types"]]
    assert after["pairs"] == before["pairs"]


def test_a_changed_table_of_the_result_is_named(run, tmp_path):
    result = shutil.copytree(run[0], tmp_path / "result")
    (result / "types.csv").write_text((result / "types.csv").read_text().replace(",", ";"))
    arguments = "report", run[0].parent / "counts.h5ad", "--out", tmp_path / "out", "--result"
    with pytest.raises(nc.InputError, match=r"types\.csv is no longer"):
        cli(*arguments, result)
    cli(*arguments, result / "cells.csv")
    assert len(payload_of(tmp_path / "out" / "report.html")["types"]) == 4


def test_flags_states_and_doubtful_verdicts_are_shown(clustered, tmp_path, visit):
    adata = clustered.copy()
    flags = np.array(["empty"] * 5 + ["doublet"] * 30 + ["damaged"] * 7 + [None] * 358)
    adata.obs["prommt_flag"] = pd.Categorical(flags)
    put_in_tissue(adata)
    counts = adata.X.toarray()
    counts[:, 0] = 1000 * ((flags == "doublet") & (adata.obs["prommt_type"] == "0"))
    adata.X = counts
    adata.obs["prommt_state_1"] = np.linspace(-1, 1, 400)
    result = adata.uns["prommt"]
    result["states"] = pd.DataFrame({"state": 1, "gene": ["Gene5", "Gene9"], "weight": [-1, 2]})
    result["pairs"]["verdict"], result["pairs"]["confounded"] = "undecided", True
    nc.report(adata, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    assert page.locator(".flagged b").all_text_contents() == ["5", "30", "7"]
    drawn = colours(page, adata.obs, "tissue")
    assert (drawn[:5] == "0,0,0").all() and (drawn[5:42] == GREY).all()
    assert GREY not in set(drawn[42:])
    assert "Gene0" not in page.locator("#marker-table .gene").all_text_contents()
    state = page.locator("#state-table tbody tr").first.locator("td")
    assert state.all_text_contents() == ["State 1", "Gene9", "Gene5"]
    expect(page.locator("#tally")).to_contain_text("0 discrete")
    expect(page.locator("#marker-table")).to_contain_text("Undecided against")
    expect(page.locator("#marker-table")).to_contain_text("Confounded by batch with")


def test_outside_labels_get_their_own_tree_and_verdicts(clustered, tmp_path, visit):
    adata = ad.AnnData(clustered.X, clustered.obs[["label"]].astype(str), clustered.var[[]])
    halved = np.flatnonzero(adata.obs["label"] == adata.obs["label"].mode()[0])
    adata.obs.iloc[halved, 0] = np.resize(["left", "right"], len(halved))
    adata.obs.iloc[:3, 0] = None
    nc.report(adata, tmp_path / "report.html", "label")
    assert not adata.obsm and not adata.uns and list(adata.obs) == ["label"]
    payload = payload_of(tmp_path / "report.html")
    labels = [row["label"] for row in payload["types"]]
    assert abs(labels.index("left") - labels.index("right")) == 1
    (joined,) = (pair for pair in payload["pairs"] if pair["verdict"] != "discrete")
    assert {labels[joined["first"]], labels[joined["second"]]} == {"left", "right"}
    expect(visit(tmp_path / "report.html").locator(".note")).to_contain_text("3 of the 400")


def test_many_types_are_charted_a_part_at_a_time(tmp_path, visit):
    labels, rng = np.arange(1500) % 150, np.random.default_rng(0)
    counts = rng.poisson(1 + 30 * (labels[:, None] == np.arange(200)))
    adata = ad.AnnData(counts, pd.DataFrame({"label": [f"t{k}" for k in labels]}).rename(str))
    adata.var_names = [f"g{k}" for k in range(200)]
    adata.obsm["X_umap"] = rng.random((1500, 2))
    nc.report(adata, tmp_path / "report.html", "label", basis="umap")
    page = visit(tmp_path / "report.html")
    assert page.locator("#marker-table tbody tr").count() == 12
    find(page, "t77")
    expect(page.locator("#marker-table .picked .gene").first).to_have_text("g77")
    assert 1 < page.locator("#marker-table tbody tr").count() <= 32


@pytest.mark.parametrize("seed", range(5))
def test_panels_hold_each_type_once_and_cut_no_small_class(seed):
    sizes = np.random.default_rng(seed).geometric(0.06, 40)
    class_of = np.repeat(np.arange(40), sizes)
    runs = catalogue._runs(class_of)
    assert [k for run in runs for k in run] == list(range(len(class_of)))
    assert all(0 < len(run) <= 32 for run in runs)
    cut = [class_of[run.start] for run in runs[1:] if np.ptp(class_of[run.start - 1 :][:2]) == 0]
    assert (sizes[cut] > 32).all()


def test_only_overlapping_sections_are_moved_apart():
    places = np.random.default_rng(0).random((300, 2))
    sections = pd.Categorical(np.arange(300) // 100)
    moved = side_by_side(places, sections).reshape(3, 100, 2)
    for one, other in (0, 1), (0, 2), (1, 2):
        assert np.abs(moved[one].mean(axis=0) - moved[other].mean(axis=0)).max() > 0.9
    assert np.ptp(moved - places.reshape(3, 100, 2), axis=1).max() < 1e-9
    places[:, 0] += sections.codes
    assert side_by_side(places, sections) is places
    places[:, 0] = 0
    assert side_by_side(places, sections) is places


@pytest.mark.parametrize(("size", "preset"), [(1, "standard"), (60, "paper")])
def test_one_type_or_one_cell_makes_a_page(tmp_path, visit, size, preset):
    adata = nc.datasets.simulate_cells(size, 200, 1)
    adata.obs["batch"] = np.resize([0.5, np.nan, 1.5], size)
    adata.write_h5ad(tmp_path / "one.h5ad")
    options = "--report", "--preset", preset, "--obs", "batch", "--out", tmp_path / "out"
    cli("cluster", tmp_path / "one.h5ad", *options)
    page = visit(tmp_path / "out" / "report.html")
    assert ("one type only" in page.content()) == (page.locator("#key button").count() == 1)
    assert preset == "standard" or page.locator(".flagged").count() == 0
    assert "NaN" not in page.locator("main").inner_html()
    choose(page, "Latent factor")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--report", "--memory", "0.4"], "do without the report"),
        (["--report", "--obs", "Donor"], "no column 'Donor'"),
        (["--report", "--sample-key", "age"], "measurement"),
        (["--obs", "donor"], "Add --report"),
    ],
)
def test_a_report_that_cannot_be_made_is_refused_before_any_work(run, tmp_path, options, message):
    with pytest.raises(nc.InputError, match=message):
        cli("cluster", run[0].parent / "counts.h5ad", *options, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_python_replaces_nothing_but_its_own_report(clustered, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("mine")
    with pytest.raises(nc.InputError, match="is kept"):
        nc.report(clustered, path, overwrite=True)
    assert path.read_text() == "mine"
    path.unlink()
    nc.report(clustered, path, title="A long title. " * 1000)
    with pytest.raises(nc.InputError, match="overwrite=True"):
        nc.report(clustered, path)
    nc.report(clustered, path, title="Second", overwrite=True)
    assert "<h1>Second</h1>" in path.read_text("utf-8")


def test_many_cells_of_noise_make_a_small_page(tmp_path, visit):
    size, rng = 300_000, np.random.default_rng(0)
    names = [f"{barcode:016x}-1" for barcode in rng.integers(2**63, size=size)]
    obs = pd.DataFrame({"label": pd.Categorical(["one"] * size)}, names)
    counts = rng.integers(8, size=(size, 30), dtype="u1")
    adata = ad.AnnData(counts, obs, obsm={"X_nbtsne": rng.random((size, 2))})
    nc.report(adata, tmp_path / "report.html", "label", assume_counts=True)
    assert (tmp_path / "report.html").stat().st_size < 6e6
    expect(visit(tmp_path / "report.html").locator("main")).to_contain_text("A random 150,000")
