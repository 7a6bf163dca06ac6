"""A simulated experiment, analysed from end to end."""

import os
import warnings
from pathlib import Path

from neurocensus.io.results import write_csv
from neurocensus.tracing.analysis import Analysis, analyze
from neurocensus.tracing.simulation.experiment import simulate_experiment

#: The only true differences between the groups.
CHANGES = {"area_4": 4.0, "area_7": 0.25}


def run(out_dir: str | os.PathLike[str], *, seed: int = 0) -> Analysis:
    """Write a simulated ``brains.csv``, its tables and ``report.html`` into a folder.

    Files of the same names are replaced, so give the scratch folder of ``result_directory``.
    """
    folder = Path(out_dir)
    folder.mkdir(parents=True, exist_ok=True)
    brains = simulate_experiment(12, changes=CHANGES, seed=seed)
    write_csv(brains, folder / "brains.csv")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # The report has the notes.
        analysis = analyze(brains, group="group", reference="control", seed=seed)
    planted = " and ".join(f"{area} by {fold:g}" for area, fold in CHANGES.items())
    analysis.notes.insert(0, f"These brains are simulated. The treatment multiplies {planted}.")
    analysis.write_files(folder, title="Rabies tracing: a simulated experiment")
    return analysis
