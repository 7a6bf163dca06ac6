"""The manual's examples run, its links lead somewhere, and its commands exist."""

import gzip
import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import anndata
import numpy as np
import pandas as pd
import pytest
import typer

from files import writers
from neurocensus.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
#: Pages whose commands and Python follow on from each other.
GUIDES = {f"docs/{name}.md" for name in ("tutorial", "droplets", "spatial", "conditions")}


def blocks(page, *languages):
    return [code for language, code in FENCE.findall(PAGES[page]) if language in languages]


def anchors(text):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(page):
    """The arguments of each call of `neurocensus`, in shell blocks and in running text."""
    shell = "".join(blocks(page, "sh", "bash", "console")).replace("\\\n", " ")
    prose = FENCE.sub("", PAGES[page])
    calls = re.findall(r"(?:^|^\$ |&& |/bin/)neurocensus ([^\n&|;>]*)", shell, re.MULTILINE)
    calls += re.findall(r"`neurocensus ([^`]*)`", prose)
    return [shlex.split(call, comments=True) for call in calls]


def unknown_words(words):
    """The subcommand or options among `words` that the command line does not have."""
    command = typer.main.get_command(app)
    while words and hasattr(command, "commands") and words[0][0].islower():
        if words[0] not in command.commands:
            return words[:1]
        command, words = command.commands[words[0]], words[1:]
    known = {"--help"}.union(*(option.opts + option.secondary_opts for option in command.params))
    return [name for name in re.findall(r"--[a-z][\w-]*", " ".join(words)) if name not in known]


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Do as a guide says, in an empty folder. Returns the variables that its Python leaves."""
    monkeypatch.chdir(tmp_path)

    def run(name):
        text, scope = PAGES[f"docs/{name}.md"], {}
        for block in FENCE.finditer(text):
            language, code = block.groups()
            if language == "python":
                exec(code, scope)
            elif language == "csv":
                Path(re.findall(r"as `(\w+\.csv)`", text[: block.start()])[-1]).write_text(code)
            elif not code.startswith("curl "):
                for program, *words in map(shlex.split, code.splitlines()):
                    assert program == "neurocensus"
                    assert not app(words, standalone_mode=False)
        return scope

    return run


def write_as_geo_has_it(adata, path):
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.write(",".join(["", "barcode", "assigned_cluster", *adata.var_names]) + "\n")
        for (cell, label), row in zip(adata.obs["label"].items(), adata.X, strict=True):
            counts = np.full(adata.n_vars, "0", object)
            counts[row.indices] = row.data.astype(str)
            file.write(",".join([cell, "ACGT-ACGT", label, *counts.tolist()]) + "\n")


@pytest.mark.filterwarnings("ignore:.*describe the rows")
def test_the_tutorial_names_the_cells_as_their_authors_did(shared, follow):
    (download,) = re.findall(r"^curl -O .*/(.*)", PAGES["docs/tutorial.md"], re.MULTILINE)
    write_as_geo_has_it(anndata.read_h5ad(shared / "data/cells/baron_human1.h5ad"), download)
    adata = follow("tutorial")["adata"]
    published = adata.obs["published"].str.replace(r".*_stellate", "stellate", regex=True)
    assert (adata.obs["curated_label"].str.lower() == published).mean() > 0.95
    assert "HERPUD1" in set(pd.read_csv("named/markers.csv").groupby("group").head(5)["gene"])
    assert "Endothelial" in Path("curated/report.html").read_text(encoding="utf-8")


def test_raw_droplets_become_named_types_a_report_and_an_annotated_file(shared, follow):
    raw = anndata.read_h5ad(shared / "data/tissues/brain_raw_droplets.h5ad")
    raw.var["gene_ids"] = [f"id{gene}" for gene in range(raw.n_vars)]
    writers.cell_ranger(raw, Path("raw_feature_bc_matrix"))
    sound = follow("droplets")["sound"]
    assert 80 < sound.n_obs < 150
    markers = {"Excitatory neuron": "Neurod6", "Inhibitory neuron": "Gad2", "Radial glia": "Aldoc"}
    counts = raw[sound.obs_names, raw.var_names.isin(markers.values())].to_df()
    means = counts.groupby(sound.obs["curated_label"], observed=True).mean()
    assert means.idxmax().to_dict() == {gene: label for label, gene in markers.items()}
    report = Path("curated/report.html").read_text(encoding="utf-8")
    assert all(label in report for label in markers)


def test_the_guide_to_spatial_data_finds_the_layers(follow):
    cells = follow("spatial")["adata"].obs
    assert pd.crosstab(cells["prommt_type"], cells["label"]).max(axis=1).sum() > 0.9 * len(cells)


def test_the_guide_to_conditions_finds_each_type_in_every_sample(follow):
    cells = follow("conditions")["cells"]
    assert cells.shape == (8, 4) and (cells > 0).all(axis=None)


@pytest.mark.parametrize("subject", ["cells", "tracing"])
def test_the_python_reference_is_current(subject):
    page = runpy.run_path(str(ROOT / "docs/write_api.py"))["page"]
    assert PAGES[f"docs/api/{subject}.md"] == page(subject), "Run python docs/write_api.py"


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") and p not in GUIDES])
def test_python_examples_run(page, tmp_path):
    argv = [sys.executable, "-c", "\n".join(blocks(page, "python"))]
    env = os.environ | {"MPLBACKEND": "agg"}
    done = subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", FENCE.sub("", PAGES[page])):
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = (ROOT / page).parent / unquote(parts.path) if parts.path else ROOT / page
        assert target.exists(), link
        if parts.fragment and target.suffix == ".md":
            assert parts.fragment in anchors(target.read_text(encoding="utf-8")), link


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_and_options_exist(page):
    assert [word for words in commands(page) for word in unknown_words(words)] == []


def test_a_mistyped_command_is_noticed():
    assert unknown_words(["tracing", "analyse", "brains.csv"]) == ["analyse"]
    assert unknown_words(["cluster", "counts.h5ad", "--out", "a", "--round=2"]) == ["--round"]
