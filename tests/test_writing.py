"""Everything that writes, against every way its path can collide with something: none is lost."""

import json
import os
import shutil
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import neurocensus as nc
from neurocensus.cli import app
from neurocensus.io import results
from neurocensus.reports import cells as report

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Each command's arguments, in which {file} is an input. A new command needs a row.
COMMANDS = {
    "demo": "",
    "cluster": "{counts.h5ad}",
    "cut": "{found} --groups 2",
    "train": "{counts.h5ad} --labels label",
    "assign": "{model.h5} {counts.h5ad}",
    "panel": "{model.h5} --genes 5",
    "name": "{counts.h5ad} --labels label --known {known.csv}",
    "report": "{counts.h5ad} --labels label --rename {names.csv}",
    "separation": "{counts.h5ad} --labels label",
    "export": "{counts.h5ad} --labels label --rename {names.csv} --sample-key batch",
    "tracing analyze": "{brains.csv} --bootstrap 0",
    "tracing plan": "{brains.csv} --runs 5 --brains-per-group 3",
    "tracing import": "{manifest.csv} --atlas {atlas.csv} --areas V --pool-hemispheres",
    "tracing simulate experiment": "--areas 2",
    "tracing simulate pool": "--runs 2 --p 0.001 --pool-size 5000 --starters 5,50,100",
    "tracing simulate areas": "--runs 2 --max-starters 20",
    "tracing simulate degrees": "--runs 2 --starters 20",
    "tracing simulate configuration": "--runs 2 --starter-degree 40 --input-degree 5",
    "tracing simulate sectioning": "--runs 2 --thickness 50 --every 1 --cells {cells.csv}",
}
FOLDER_WRITERS = [*COMMANDS, "Analysis.write"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    adata = nc.datasets.simulate_cells(200, 300, 2)
    adata.write_h5ad(folder / "counts.h5ad")
    nc.tl.cluster(adata, save_model=folder / "model.h5", checkpoint=folder / "state.h5")
    CliRunner().invoke(app, ["cluster", f"{folder}/counts.h5ad", "--out", f"{folder}/found"])
    nc.tracing.simulate_experiment(4, 2).to_csv(folder / "brains.csv", index=False)
    texts = {
        "atlas.csv": "id,acronym,name,parent_structure_id\n1,root,root,\n2,V,Visual area,1\n",
        "m1.csv": "structure_name,left_cell_count,right_cell_count\nVisual area,500,20\n",
        "manifest.csv": f"brain,file,starters\nm1,{folder / 'm1.csv'},10\n",
        "cells.csv": "x,z\n" + "".join(f"1,{7 * n}\n" for n in range(200)),
        "known.csv": "type,gene\nBasket,Gene1\n",
        "names.csv": "group,label\ntype0,Basket\n",
        "empty.h5": "",
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    return folder


@pytest.fixture(scope="module")
def write(inputs):
    """Run a writer, with some of its input files taken from elsewhere."""
    analysis = cache(lambda: nc.tracing.analyze(pd.read_csv(inputs / "brains.csv"), bootstrap=0))

    def run(writer, out, moved=(), overwrite=True):
        if writer == "Analysis.write":
            return analysis().write(out, overwrite=overwrite)
        paths = {f"{{{path.name}}}": path for path in inputs.iterdir()} | dict(moved)
        given = [str(paths.get(word, word)) for word in COMMANDS[writer].split()]
        argv = [*writer.split(), *given, "--out", str(out), *["--overwrite"] * overwrite]
        result = CliRunner().invoke(app, argv, catch_exceptions=False)
        assert result.exit_code == 0, result.output

    return run


@pytest.fixture(scope="module")
def result_of(write, tmp_path_factory):
    """A writer's real result. Reports and figures are slow, and to publishing they are bytes."""

    def stand_in(folder):
        (folder / "figures").mkdir()
        for name in ("report.html", "figures/scaling.svg"):
            (folder / name).write_text("drawn")

    @cache
    def made(writer):
        out = tmp_path_factory.mktemp("result") / "out"
        write(writer, out, overwrite=False)
        return out

    small = nc.datasets.simulate_cells(200, 300, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("neurocensus.datasets.simulate_cells", lambda *_, **__: small.copy())
        patch.setattr(report, "write_report", lambda *_: pd.DataFrame({"x": []}))
        patch.setattr("neurocensus.tracing.demo.run", lambda folder: folder.mkdir())
        patch.setattr("neurocensus.tracing.report.page.write_report", lambda _, f, *__: stand_in(f))
        patch.setattr("neurocensus.tracing.plot.style.side_by_side", lambda _: None)
        patch.setattr("neurocensus.reports.figures.saved", lambda *_: b"drawn")
        yield made


@pytest.fixture(params=FOLDER_WRITERS)
def case(request, write, result_of, tmp_path):
    """A writer, and a folder that holds its earlier result beside a file of the user's."""
    out = Path(shutil.copytree(result_of(request.param), tmp_path / "out"))
    (out / "notes.txt").write_text("mine")
    record = json.loads((out / "run.json").read_text())
    return SimpleNamespace(
        writer=request.param,
        out=out,
        record=record,
        table=out / next(name for name in record["files"] if name.endswith(".csv")),
        run=lambda **options: write(request.param, out, **options),
    )


def contents(folder):
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def rewrite_record(case, record):
    (case.out / "run.json").write_text(json.dumps(record))


def link_to_the_users_file(case):
    case.table.rename(case.out.parent / "kept.csv")
    case.table.symlink_to(case.out.parent / "kept.csv")


def out_is_a_file(case):
    shutil.rmtree(case.out)
    case.out.write_text("mine")


COLLISIONS = {
    "the user's file has a result's name": lambda case: (case.out / "run.json").unlink(),
    "the user has edited a result": lambda case: case.table.write_text("mine"),
    "a result's name is a link": link_to_the_users_file,
    "another command's result": lambda case: rewrite_record(case, case.record | {"command": "x"}),
    "another program's record": lambda case: rewrite_record(
        case, {"version": "3", "command": case.record["command"], "files": ["notes.txt"]}
    ),
    "the folder is a file": out_is_a_file,
}


def test_every_command_is_in_the_table():
    def leaves(command, *words):
        if not hasattr(command, "commands"):
            return [" ".join(words)]
        return [leaf for n, sub in command.commands.items() for leaf in leaves(sub, *words, n)]

    assert sorted(leaves(typer.main.get_command(app))) == sorted(COMMANDS)


@pytest.mark.parametrize("collision", COLLISIONS)
def test_a_collision_is_refused(case, collision, tmp_path):
    COLLISIONS[collision](case)
    before = contents(tmp_path)
    with pytest.raises(nc.InputError, match=r"never replaced|is a file"):
        case.run()
    assert contents(tmp_path) == before


def test_an_earlier_result_is_replaced_only_on_request(case, tmp_path):
    before = contents(tmp_path)
    with pytest.raises(nc.InputError, match="--overwrite"):
        case.run(overwrite=False)
    assert contents(tmp_path) == before
    inode = case.table.stat().st_ino
    case.run()
    assert contents(tmp_path).keys() == before.keys() and case.table.stat().st_ino != inode
    assert (case.out / "notes.txt").read_text() == "mine"


def test_an_input_among_the_earlier_results_is_kept(case, tmp_path):
    (tmp_path / "alias").symlink_to(case.out)
    before = contents(case.out)
    words = [word for word in COMMANDS.get(case.writer, "").split() if word[0] == "{"]
    for word in words:
        inside = case.table.relative_to(case.out) if "." in word else ""  # a file, or a folder
        with pytest.raises(nc.InputError, match="an input"):
            case.run(moved={word: tmp_path / "alias" / inside})
    assert contents(case.out) == before


def test_a_second_run_is_refused_and_the_first_is_unharmed(case):
    with results.result_directory(case.out, case.record["command"], overwrite=True) as folder:
        (folder / "first.txt").write_text("whole")
        with pytest.raises(nc.InputError, match="Another run"):
            case.run()
    files = {path.name for path in case.out.rglob("*") if path.is_file()}
    assert files == {"first.txt", "notes.txt", "run.json"}


def test_a_file_that_a_manifest_names_is_an_input(write, result_of, tmp_path):
    out = shutil.copytree(result_of("tracing import"), tmp_path / "out")
    (tmp_path / "manifest.csv").write_text("brain,file,starters\nm1,out/regions.csv,10\n")
    with pytest.raises(nc.InputError, match="an input"):
        write("tracing import", out, {"{manifest.csv}": tmp_path / "manifest.csv"})


@pytest.mark.parametrize(
    ("first", "second", "word", "name"),
    [
        ("cluster", "assign", "{model.h5}", "model.h5"),
        ("tracing import", "tracing analyze", "{brains.csv}", "brains.csv"),
        ("tracing simulate experiment", "tracing plan", "{brains.csv}", "brains.csv"),
        ("demo", "cluster", "{counts.h5ad}", "counts.h5ad"),
    ],
)
def test_the_next_step_keeps_the_last(first, second, word, name, write, result_of, tmp_path):
    out = shutil.copytree(result_of(first), tmp_path / "out")
    with pytest.raises(nc.InputError, match="never replaced"):
        write(second, out, {word: out / name})
    assert contents(out) == contents(result_of(first))


def publish(out, text, command="cluster"):
    with results.result_directory(out, command, overwrite=True) as folder:
        (folder / text).mkdir()
        for name in ("a.csv", "b.csv", f"{text}/c.csv"):
            (folder / name).write_text(text)


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("step", range(8))
def test_a_swap_that_stops_at_any_step_is_undone(step, killed, tmp_path, monkeypatch):
    """A killed run cannot move anything more, so the next one puts the earlier result back."""
    publish(tmp_path / "out", "old")
    before, moves, replace = contents(tmp_path), [], os.replace

    def failing(*paths):
        moves.append(paths)
        if len(moves) == step + 1 or (killed and len(moves) > step):
            raise OSError("Input/output error")
        replace(*paths)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="Input/output"):
        patch.setattr(os, "replace", failing)
        publish(tmp_path / "out", "new")
    if killed:
        with pytest.raises(nc.InputError, match="never replaced"):
            publish(tmp_path / "out", "next", "assign")
    assert {name: text for name, text in contents(tmp_path).items() if text} == {
        name: text for name, text in before.items() if text
    }


@pytest.mark.parametrize(
    ("record", "command"),
    [
        ({"command": "cluster"}, "cluster"),
        ({"command": "python -m neurocensus tracing plan"}, "tracing plan"),
        ({"options": {}, "notes": []}, "tracing analyze"),
    ],
)
def test_a_result_of_the_first_release_can_be_replaced(record, command, tmp_path):
    (tmp_path / "a.csv").write_text("old")
    (tmp_path / "run.json").write_text(
        json.dumps(record | {"version": "0.1.0", "files": ["a.csv"]})
    )
    with pytest.raises(nc.InputError, match="never replaced"):
        publish(tmp_path, "new", "assign")
    publish(tmp_path, "new", command)
    assert (tmp_path / "a.csv").read_text() == "new"


def test_a_failed_report_keeps_the_clustering(inputs, result_of, tmp_path, monkeypatch):
    def fail(adata, source, folder, *_):
        (folder / "report.html").write_text("half")
        raise MemoryError

    monkeypatch.setattr(report, "write_report", fail)
    argv = ["cluster", str(inputs / "counts.h5ad"), "--report", "--out", str(tmp_path)]
    with pytest.warns(UserWarning, match="report failed"), pytest.raises(MemoryError):
        CliRunner().invoke(app, argv, catch_exceptions=False)
    assert contents(tmp_path).keys() == contents(result_of("cluster")).keys()
    assert (tmp_path / "cells.csv").read_text() == (result_of("cluster") / "cells.csv").read_text()


# Each function that writes one file, and the earlier file that it may replace.
FILE_WRITERS = {
    "save_model": (lambda adata, path: nc.tl.cluster(adata, save_model=path), "model.h5"),
    "checkpoint": (lambda adata, path: nc.tl.cluster(adata, checkpoint=path), "state.h5"),
    "ProMMT.save": (lambda adata, path: nc.ProMMT().fit(adata).save(path), "model.h5"),
}


@pytest.mark.parametrize("name", ["counts.h5ad", "brains.csv", "model.h5", "state.h5", "empty.h5"])
@pytest.mark.parametrize("writer", FILE_WRITERS)
def test_a_file_replaces_only_its_own_kind(writer, name, inputs, tmp_path):
    folder = shutil.copytree(inputs, tmp_path / "copy")
    adata, (function, own) = nc.read(folder / "counts.h5ad", backed=True), FILE_WRITERS[writer]
    if name in (own, "empty.h5"):
        function(adata, folder / name)
        assert (folder / name).read_bytes().startswith(b"\x89HDF")
        return
    for path in (folder / name, folder):
        with pytest.raises(nc.InputError, match="is kept"):
            function(adata, path)
    assert contents(folder) == contents(inputs)


def test_a_model_and_a_checkpoint_cannot_share_a_path(inputs, tmp_path):
    paths = dict.fromkeys(["checkpoint", "save_model"], tmp_path / "a.h5")
    with pytest.raises(nc.InputError, match="different files"):
        nc.tl.cluster(nc.read(inputs / "counts.h5ad"), **paths)
