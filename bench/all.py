"""Print every figure that the manual quotes.

This takes about an hour on two idle cores, and 40 GB in the work folder. PEERS_PYTHON names an
interpreter with the peers; see docs/benchmarks/clustering.md.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from common import HERE, SHARED, tissue

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=HERE / "work", help="folder for atlases")
    work = parser.parse_args().work
    work.mkdir(exist_ok=True)
    brains = SHARED / "data" / "tracing" / "brains.csv"
    for script, *arguments in [
        ("scoreboard.py", "--work", work),
        ("speed.py", "--work", work),
        ("traffic.py", tissue(work, "--cells 100000 --types 60")),
        ("embedding.py", "--work", work),
        ("references.py", "--work", work),
        ("reading.py",),
        ("tracing.py", "speed", brains),
        ("tracing.py", "analysis", brains),
        ("tracing.py", "rates", brains),
        ("tracing.py", "relative", brains),
        ("tracing.py", "shuffle", brains.parent / "whole_atlas" / "brains.csv", "--runs", "300"),
    ]:
        print(f"\n# {script}", flush=True)
        subprocess.run([sys.executable, HERE / str(script), *map(str, arguments)], check=True)
