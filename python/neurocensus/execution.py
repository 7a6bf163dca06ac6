"""Threads, instruction set and progress for calls into the compiled core."""

import os
from collections.abc import Callable

from neurocensus import _core
from neurocensus.errors import InputError

#: Called with the stage, the work done and the total (0 when unknown).
ProgressCallback = Callable[[str, int, int], None]


def execution(n_jobs: int | None, progress: ProgressCallback | None = None) -> _core.Execution:
    """Describe a run on ``n_jobs`` threads: None or -1 for all cores, -2 for all but one.

    The environment variable ``NEUROCENSUS_SIMD`` selects an instruction set other than the best.
    """
    if n_jobs is not None and n_jobs < -1:
        n_jobs = max(1, (os.cpu_count() or 1) + 1 + n_jobs)
    name = os.environ.get("NEUROCENSUS_SIMD", "best")
    choices = ["best", *(s.name for s in _core.supported_instruction_sets())]
    if name not in choices:
        raise InputError(f"NEUROCENSUS_SIMD is {name!r}; this processor has {', '.join(choices)}.")
    return _core.Execution(max(n_jobs or 0, 0), _core.InstructionSet[name], progress)
