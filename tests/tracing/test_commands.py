"""``neurocensus tracing analyze``, ``plan`` and ``simulate``."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from neurocensus import InputError, tracing
from neurocensus.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def run(tmp_path):
    """Run a tracing command in this process, and return a reader of its tables."""

    def invoke(*args):
        argv = ["tracing", *map(str, args), "--out", str(tmp_path / "out")]
        result = CliRunner().invoke(app, argv, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return lambda name: pd.read_csv(tmp_path / "out" / f"{name}.csv")

    return invoke


@pytest.fixture
def table(tmp_path):
    brains = tracing.simulate_experiment(6, 4).rename(columns={"area_2": "Pons, dorsal"})
    brains.assign(age=np.arange(12) % 5, virus=["B19", "N2c"] * 6).to_csv(
        tmp_path / "brains.csv", index=False
    )
    return tmp_path / "brains.csv"


def test_the_articles_brains(command, shared, tmp_path):
    source = shared / "data" / "tracing" / "brains.csv"
    done = command("tracing", "analyze", source, "--group", "target", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    (note,) = (line for line in done.stderr.splitlines() if line.startswith("Note"))
    assert "Areas (19): VISp," in note
    assert round(pd.read_csv(tmp_path / "fits.csv")["inputs_per_starter"][0]) == 1858
    assert "1,858" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert json.loads((tmp_path / "run.json").read_text())["options"]["group"] == "target"


def test_bad_input_is_one_message_and_leaves_nothing(command, tmp_path):
    (tmp_path / "brains.csv").write_text("brain,starter,input\nm1,5,100\nm2,0,30\nm3,9,200\n")
    done = command("tracing", "analyze", "brains.csv", "--out", "out", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: Brain 'm2' has 0 in column 'starters'")
    assert [path.name for path in tmp_path.iterdir()] == ["brains.csv"]


def test_options_reach_the_analysis(run, table, tmp_path):
    (tmp_path / "neurons.csv").write_text("Area;Neurons\narea_1;3000\n")
    options = (
        "--areas area_1,area_3 --exclude control_1 --group group --reference control --adjust age "
        "--covariates age --thresholds 100,300 --strain virus --bootstrap 0 --figures pdf"
    )
    extra = ["--areas", "Pons, dorsal", "--neurons", tmp_path / "neurons.csv"]
    result = run("analyze", table, *options.split(), *extra)
    areas = ["area_1", "area_3", "Pons, dorsal"]
    want = tracing.compare_pairs(pd.read_csv(table)[1:], "group", areas=areas, adjust="age")
    assert list(result("pairs")["area"]) == ["inputs", *areas]
    np.testing.assert_allclose(result("pairs")["effect"], -want["effect"])
    assert set(result("regression")["predictors"]) == {"starters", "age", "starters+age"}
    assert set(result("chow")["threshold"]) == {100, 300}
    assert result("pool")["pool_size"][1] == pytest.approx(2000)
    assert result("strain")["n"][0] == 11
    assert (tmp_path / "out" / "figures" / "whole_brain.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--group grup", "no column 'grup'"),
        ("--areas V1", "no column 'V1'"),
        ("--areas group", "'control_1' has 'control' in column 'group'"),
        ("--exclude m9", "no such brain"),
        ("--group group --reference wt", "not one of control, treated"),
        ("--adjust age", "needs a group"),
        ("--thresholds 1,000", "write 10000"),
        ("--thresholds few", "takes numbers"),
    ],
)
def test_mistaken_options_are_explained(run, table, options, message):
    with pytest.raises(InputError, match=message):
        run("analyze", table, *options.split())


def test_two_factors_on_an_atlas_and_a_report_that_can_be_shared(run, tmp_path):
    names = ["MOs-L", "MOs-R", "MD-L", "MD-R"]
    brains = tracing.simulate_experiment(6, 12, starters={"wt": (300, 900), "ko": (300, 900)})
    brains = (
        brains.iloc[:, :8]
        .drop(columns="inputs")
        .set_axis(["brain", "line", "starters", *names], axis=1)
    )
    brains = brains.assign(drug=["psi", "saline"] * 6, keeper=["Ada Roe", "ada roe"] * 6)
    path = tmp_path / "private folder" / "brains.csv"
    path.parent.mkdir()
    path.write_text(brains.to_csv(index=False) + "Total,,1,1,1,1,1,,\n")
    result = run("analyze", path, "--group", "line,drug", "--side", "left", "--bootstrap", 0)
    assert list(result("factors")["term"].unique()) == ["line", "drug", "line x drug"]
    assert list(result("sides")["acronym"][1:]) == ["MOs", "MD"]
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "brains.csv: totals or averages are left out" in page
    assert "cannot say how many inputs one starter has" in page
    assert not any(text in page for text in ("private folder", "Ada Roe", "keeper"))


def test_plan(run, table):
    result = run(
        "plan", table, "--fold-change", "1.1,20", "--brains-per-group", "6,9", "--runs", 99
    )
    needed = result("brains_needed").query("area == 'inputs'")["brains"]
    np.testing.assert_array_equal(needed, [np.nan, 6])


@pytest.mark.parametrize(
    ("arguments", "name", "direct"),
    [
        (
            "experiment --areas 3 --change area_2=4",
            "brains",
            lambda: tracing.simulate_experiment(areas=3, changes={"area_2": 4}),
        ),
        (
            "pool --pool-size 5e4 --p 1e-4,1e-3 --runs 5 --error-model",
            "pool",
            lambda: tracing.sweep_pool(5e4, [1e-4, 1e-3], runs=5, error_model=True),
        ),
        ("areas --vary p --runs 3", "areas", lambda: tracing.simulate_areas("p", runs=3)[0]),
        ("degrees --runs 2 --seed 4", "degrees", lambda: tracing.simulate_degrees(runs=2, seed=4)),
        ("configuration --runs 3", "configuration", lambda: tracing.sweep_configuration(runs=3)),
        ("sectioning --density 50", "sectioning", lambda: tracing.simulate_sectioning(density=50)),
    ],
)
def test_simulations_match_the_functions(run, tmp_path, arguments, name, direct):
    result = run("simulate", *arguments.split())
    pd.testing.assert_frame_equal(result(name), direct(), check_dtype=False)
    assert (tmp_path / "out" / f"{arguments.split()[0]}.svg").exists()


def test_sectioning_a_file_of_cells(run, tmp_path):
    cells = tmp_path / "cells.csv"
    cells.write_text("X;Y\n1;0,25\n2;0,31\n3;1,5\n")
    got = run("simulate", "sectioning", "--cells", cells, "--axis", "y", "--unit", 1000)
    want = tracing.simulate_sectioning(depths=[250, 310, 1500])
    np.testing.assert_allclose(got("sectioning")["ratio"], want["ratio"])
    cells.write_text("z\n1\nlost\n")
    with pytest.raises(InputError, match="row 3 has no number in column 'z'"):
        run("simulate", "sectioning", "--cells", cells, "--overwrite")
