import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED = Path(os.environ.get("NEUROCENSUS_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data and tools, which is not part of the project."""
    if not (SHARED / "data").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no reference data in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def command():
    """Run `neurocensus` in a process of its own."""

    def run(*args, **options):
        argv = [sys.executable, "-m", "neurocensus", *map(str, args)]
        return subprocess.run(argv, capture_output=True, text=True, check=False, **options)

    return run
