"""report.html, as a browser shows it."""

import os
import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from playwright.sync_api import expect, sync_playwright

import neurocensus as nc
from neurocensus.cells.selection import select
from neurocensus.reports.cells.page import write_page

SCRIPT = "<script>"
BREAKOUT = '</script><img src=x onerror="window.ran=1">$\\x$'
#: The colour drawn at each of some places, which run from 0 to 1 across the cells.
COLOURS_AT = """places => {
  const canvas = document.getElementById("cells");
  const side = 0.92 * Math.min(canvas.width, canvas.height);
  return places.map(([x, y]) => canvas.getContext("2d")
    .getImageData(canvas.width / 2 + (x - 0.5) * side, canvas.height / 2 - (y - 0.5) * side, 1, 1)
    .data.slice(0, 3).join());
}"""
PALE = "223,227,232"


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
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def run(tmp_path_factory, command):
    """The folder of results, the counts, and the cells with their places on the canvas."""
    folder = tmp_path_factory.mktemp("report")
    adata = nc.datasets.simulate_cells(400, 1200, 4, num_batches=2, depth=4000)
    counts = adata.X.toarray()
    for gene, label in enumerate(["type0", "type1"]):
        counts[:, gene] = 60 * (adata.obs["label"] == label)
    counts[7] = 0
    adata.X, adata.var_names = sp.csr_matrix(counts), [SCRIPT, BREAKOUT, *adata.var_names[2:]]
    adata.obs["batch"] = adata.obs["batch"].cat.rename_categories(["<b>one</b>", "two"])
    adata.write_h5ad(folder / "counts.h5ad")
    options = "--report", "--batch-key", "batch", "--out", folder / "out"
    done = command("cluster", folder / "counts.h5ad", *options)
    assert done.returncode == 0, done.stderr
    cells = pd.read_csv(folder / "out" / "cells.csv", index_col="cell").join(adata.obs)
    places = cells[["x", "y"]] - (cells[["x", "y"]].min() + cells[["x", "y"]].max()) / 2
    cells[["left", "up"]] = 0.5 + places / (2 * places.abs().max(axis=None))
    return folder / "out", cells


def colours(page, cells):
    cells = cells.dropna()
    return pd.Series(page.evaluate(COLOURS_AT, cells[["left", "up"]].values.tolist()), cells.index)


def choose(page, label):
    (value,) = page.select_option("#colouring", label=label)
    expect(page.locator("#cells")).to_have_attribute("data-showing", value)


def test_every_cell_with_counts_has_a_place_and_a_factor(run):
    _, cells = run
    assert list(np.flatnonzero(cells[["x", "y", "factor"]].isna().any(axis=1))) == [7]


def test_each_colouring_colours_the_right_cells(run, visit):
    folder, cells = run
    page = visit(folder / "report.html")
    for label, column in {"Cluster": "cluster", "Type": "type", "Batch": "batch"}.items():
        choose(page, label)
        table = pd.crosstab(cells[column], colours(page, cells))
        assert table.idxmax(axis=1).is_unique
        assert table.max(axis=1).sum() > 0.7 * len(cells)  # Labels and neighbours hide some.

    choose(page, "Latent factor")
    rgb = colours(page, cells).str.split(",", expand=True).astype(int)
    assert (rgb[0] - rgb[2]).corr(cells["factor"]) > 0.9
    choose(page, SCRIPT)
    pale = (colours(page, cells) == PALE).groupby(cells["label"] == "type0").mean()
    assert pale[True] == 0
    assert pale[False] > 0.85


def test_names_stay_text(run, visit):
    page = visit(run[0] / "report.html")
    shown = page.locator("#marker-table .gene").all_text_contents()
    assert {SCRIPT, BREAKOUT} <= set(shown)
    page.locator("#marker-table .gene").nth(shown.index(BREAKOUT)).click()
    expect(page.locator("#key b")).to_have_text(BREAKOUT)
    choose(page, "Batch")
    assert page.locator("#key span").all_text_contents() == ["<b>one</b>", "two"]
    assert page.locator("script").count() == 2


def test_typing_pointing_zooming_and_singling_out(run, visit):
    folder, cells = run
    page = visit(folder / "report.html")
    page.fill("#gene", "gene77")
    page.press("#gene", "Enter")
    expect(page.locator("#key b")).to_have_text("Gene77")

    name = cells["left"].idxmax()
    page.locator("#cells").scroll_into_view_if_needed()
    box = page.locator("#cells").bounding_box()
    side = 0.92 * min(box["width"], box["height"])
    x = box["x"] + box["width"] / 2 + (cells.at[name, "left"] - 0.5) * side
    y = box["y"] + box["height"] / 2 - (cells.at[name, "up"] - 0.5) * side
    page.mouse.move(x, y)
    expect(page.locator("#tip")).to_contain_text(
        f"{name}\nCluster: {cells.at[name, 'cluster']:.0f} "
    )

    choose(page, "Cluster")
    before = colours(page, cells)
    for _ in range(3):
        page.click("#closer")
    assert (colours(page, cells) == before).mean() < 0.5
    page.click("#reset")
    assert (colours(page, cells) == before).all()
    page.locator("#key button").nth(1).click()
    assert (colours(page, cells) == PALE).groupby(cells["cluster"]).mean().round().sum() == (
        cells["cluster"].nunique() - 1
    )


@pytest.mark.parametrize(("size", "preset"), [(1, "standard"), (60, "paper")])
def test_one_type_or_one_cell_makes_a_page(tmp_path, command, visit, size, preset):
    adata = nc.datasets.simulate_cells(size, 200, 1)
    adata.obs["batch"] = np.resize([0.5, np.nan, 1.5], size)
    adata.write_h5ad(tmp_path / "one.h5ad")
    options = "--report", "--preset", preset, "--out", tmp_path / "out"
    done = command("cluster", tmp_path / "one.h5ad", *options)
    assert done.returncode == 0, done.stderr
    page = visit(tmp_path / "out" / "report.html")
    assert ("one cluster only" in page.content()) == (page.locator("#key button").count() == 1)
    choose(page, "Latent factor")


def test_a_report_beyond_the_memory_allowed_is_refused(run, command, tmp_path):
    options = "--report", "--memory", "0.4", "--out", tmp_path / "out"
    done = command("cluster", run[0].parent / "counts.h5ad", *options)
    assert done.returncode == 2
    assert "leave out --report" in done.stderr


def test_a_million_cells_of_noise_stay_under_30_megabytes(tmp_path, visit):
    size, rng = 1_000_000, np.random.default_rng(0)
    small = ad.AnnData(rng.poisson(rng.lognormal(3, 1, (4, 100)).repeat(50, axis=0)))
    nc.tl.cluster(small)
    nc.tl.nbtsne(small, n_iter=0)
    nc.tl.latent_factors(small)
    obs = small.obs.iloc[rng.integers(200, size=size)]
    obs.index = [f"{barcode:016x}-1" for barcode in rng.integers(2**63, size=size)]
    counts = rng.integers(256, size=(size, 100), dtype="u1")
    obsm = {"X_nbtsne": rng.random((size, 2)), "X_nbfactors": rng.normal(size=(size, 1))}
    adata = ad.AnnData(counts, obs, small.var, small.uns, obsm=obsm, varm=small.varm)
    with select(adata) as data:
        write_page(data, tmp_path / "report.html", "A million")
    assert (tmp_path / "report.html").stat().st_size < 30e6
    page = visit(tmp_path / "report.html")
    assert 20 < page.locator("#genes option").count() < 100  # The genes filled their room.
    choose(page, "Latent factor")
