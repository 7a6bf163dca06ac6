import sys
from types import SimpleNamespace

import pytest

import neurocensus as nc
from neurocensus.cli import main


@pytest.fixture(scope="session")
def planted():
    """Four types in 600 cells. Tests that write to it take `adata`."""
    return nc.datasets.simulate_cells(600, 600, 4, depth=1500, seed=1)


@pytest.fixture
def adata(planted):
    return planted.copy()


@pytest.fixture(scope="session")
def clustered(planted):
    return nc.tl.cluster(planted, copy=True)


@pytest.fixture(scope="session")
def counts_file(planted, tmp_path_factory):
    path = tmp_path_factory.mktemp("counts") / "counts.h5ad"
    planted.write_h5ad(path)
    return path


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command's `main` in this process. An exception other than an exit fails the test."""

    def run(*args):
        monkeypatch.setattr(sys, "argv", ["neurocensus", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        stderr = capsys.readouterr().err
        errors = [line for line in stderr.splitlines() if line.startswith("Error:")]
        return SimpleNamespace(status=stop.value.code, stderr=stderr, errors=errors)

    return run
