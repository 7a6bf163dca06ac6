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
def require():
    """Skip a test for want of something that pip does not install. In CI, fail it."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        return present

    return check


@pytest.fixture(scope="session")
def shared(require):
    """The folder of reference data, which is not ours to distribute, so that CI too may lack it.

    In CI, a folder that exists or that NEUROCENSUS_SHARED names must hold the data.
    """
    reason = f"no reference data in {SHARED}"
    if not SHARED.exists() and "NEUROCENSUS_SHARED" not in os.environ:
        pytest.skip(reason)
    require((SHARED / "data").is_dir(), reason)
    return SHARED


@pytest.fixture(scope="session")
def command():
    """Run `neurocensus` in a process of its own."""

    def run(*args, **options):
        argv = [sys.executable, "-m", "neurocensus", *map(str, args)]
        return subprocess.run(argv, capture_output=True, text=True, check=False, **options)

    return run
