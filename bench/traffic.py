"""Bytes that travel in each round of a run on Dask.

Usage: python bench/traffic.py COUNTS.h5ad [--workers N]

The client, scheduler and workers share this process but talk over TCP on the loopback interface,
so that every message is serialised, and counted once for each hop.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import distributed
import pandas as pd
from distributed.comm.tcp import TCP

from common import print_table
from neurocensus.cells import checkpoint, fitting
from neurocensus.cells.storage.distributed import _Workers
from neurocensus.cli import cell_runs

KINDS = {"fetch": "Samples", "tally": "Sums", "route": "Routing"}
OTHER = "Other passes"


class Meter:
    """Counts the bytes written to Dask's connections, by round and by the operation under way."""

    def __init__(self) -> None:
        self.rounds = [Counter[str]()]
        self.kind = KINDS["fetch"]
        write = TCP.write

        async def counted(*arguments: Any, **options: Any) -> int:
            size = await write(*arguments, **options)
            self.rounds[-1][self.kind] += size
            return size

        TCP.write = counted
        checkpoint.save = lambda *_: self.rounds.append(Counter())
        for operation in ("fetch", "run"):
            self._watch(operation)

    def _watch(self, operation: str) -> None:
        method = getattr(_Workers, operation)

        def watched(*arguments: Any) -> Any:
            self.kind = KINDS.get(arguments[1] if operation == "run" else operation, OTHER)
            return method(*arguments)

        setattr(_Workers, operation, watched)


def print_with_totals(table: pd.DataFrame) -> None:
    table = table.assign(All=table.sum(axis=1)).map("{:,.1f}".format)
    print_table([["", *table.columns], *table.itertuples()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    meter = Meter()
    local = {"processes": False, "protocol": "tcp://", "host": "127.0.0.1"}
    local |= {"dashboard_address": "127.0.0.1:0", "threads_per_worker": 1, "memory_limit": None}
    with (
        distributed.LocalCluster(n_workers=arguments.workers, **local) as cluster,
        tempfile.TemporaryDirectory() as folder,
    ):
        job = cell_runs.Job(
            [arguments.counts], {}, Path(folder), scheduler=cluster.scheduler_address
        )
        cell_runs.cluster(job, fitting.Options())
        cells = pd.read_csv(Path(folder, "cells.csv"))

    names = [f"Round {number}" for number in range(1, len(meter.rounds))] + ["Finishing"]
    sent = pd.DataFrame(meter.rounds, index=names, columns=[*KINDS.values(), OTHER]).fillna(0)
    print(f"Measured, in MB: {len(cells):,} cells, {cells['cluster'].nunique()} clusters.\n")
    print_with_totals(pd.concat([sent, sent.sum().to_frame("Whole run").T]) / 1e6)


if __name__ == "__main__":
    main()
