"""Score other values of the constants in cpp/src/search/tuning.hpp on the real sets.

python bench/sweep.py resolution=0.4 resolution=0.4,neighbours=20
"""

import sys

import numpy as np

from common import BATCHED, FOURTEEN, Rows, print_table
from neurocensus import _core
from scoreboard import ami, cells_of


def sweep(settings: list[str]) -> Rows:
    yield ["", *FOURTEEN, "Mean AMI"]
    for setting in ["", *settings]:
        changes = [change.split("=") for change in setting.split(",") if change]
        usual = {name: _core.tune(name, float(value)) for name, value in changes}
        scores = [ami(p, cells_of(p, name in BATCHED)["type"]) for name, p in FOURTEEN.items()]
        yield [setting or "As built", *(f"{score:.3f}" for score in [*scores, np.mean(scores)])]
        for name, value in usual.items():
            _core.tune(name, value)


if __name__ == "__main__":
    print_table(sweep(sys.argv[1:]))
