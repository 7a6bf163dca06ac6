"""Imports are half the time of a command on a small file."""

import importlib
import sys

_UNUSED = ("dask", "xarray")


def import_anndata() -> None:
    """Import anndata without the array libraries that it would load just because they are there.

    A command never hands it their arrays. They can still be imported afterwards.
    """
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        importlib.import_module("anndata")
    finally:
        for name in hidden:
            del sys.modules[name]
