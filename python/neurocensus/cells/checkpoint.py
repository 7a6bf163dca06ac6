"""The file in which a run keeps its state after each round."""

from pathlib import Path

import h5py
import numpy as np

from neurocensus import _core
from neurocensus.errors import InputError
from neurocensus.io import limits
from neurocensus.io.results import hdf5_file

FORMAT = "neurocensus checkpoint"
FORMAT_VERSION = 2


def save(path: Path, checkpoint: _core.Checkpoint) -> None:
    """Replace the file in one step, so that a kill or a full disk leaves the earlier state."""
    with hdf5_file(path, FORMAT, FORMAT_VERSION) as file:
        file.attrs["fingerprint"] = np.uint64(checkpoint.fingerprint)
        for kind, arrays in {"integers": checkpoint.integers, "reals": checkpoint.reals}.items():
            group = file.create_group(kind)
            for name, array in arrays.items():
                group.create_dataset(name, data=array, fletcher32=True)


def load(path: Path) -> _core.Checkpoint | None:
    """The saved state, if there is a file."""
    if not path.exists() or not path.stat().st_size:
        return None
    with limits.reading(path), h5py.File(path, "r") as file:
        if file.attrs.get("format") != FORMAT:
            raise InputError(f"{path} is not a checkpoint. Name another file.")
        if (version := file.attrs["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{path} has format version {version}. Upgrade neurocensus.")
        # h5py's iterators hold its global lock, and one left half-way by an error would keep it.
        integers, reals = (
            {name: array[()] for name, array in list(file[kind].items())}
            for kind in ("integers", "reals")
        )
        return _core.Checkpoint(int(file.attrs["fingerprint"]), integers, reals)
