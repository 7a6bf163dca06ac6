"""An AnnData whose counts stay in their file, and which can be saved over that file."""

import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import read_elem, write_elem

from neurocensus.errors import InputError
from neurocensus.io.counts import stores
from neurocensus.io.derived import derived_from
from neurocensus.io.results import replacing

PLACES = "place_on_disk"
"""The key in ``obsm`` and ``varm`` of each row's number in the file, which follows any subset."""

Stamp = tuple[int, int]


def stamp(path: Path) -> Stamp:
    """The size and last change of a file, or of all files in a folder."""
    files = [file for file in (path, *path.rglob("*")) if file.is_file()]
    found = [file.stat() for file in files]
    return sum(s.st_size for s in found), max((s.st_mtime_ns for s in found), default=0)


@contextmanager
def unchanged(path: Path, before: Stamp) -> Iterator[None]:
    """Refuse the block's outcome, good or bad, unless ``path`` has this stamp throughout."""

    def check() -> None:
        if stamp(path) != before:
            raise InputError(f"{path} has been changed or moved since it was read. Start again.")

    check()
    try:
        yield
    except Exception:
        check()
        raise
    check()


@dataclass
class Origin:
    """Where the counts are, and the state of the file when it was read."""

    path: Path
    element: str
    stamp: Stamp
    genes_as_read: pd.DataFrame

    @property
    def var(self) -> str:
        return "raw/var" if self.element == "raw/X" else "var"


class BackedAnnData(AnnData):
    """The ``obs`` and ``var`` of a file, with no X. Saving it keeps all else in the file."""

    origin: Origin

    @classmethod
    def of(cls, path: Path, element: str, at: Stamp, obs: pd.DataFrame, var: pd.DataFrame) -> Self:
        obsm, varm = ({PLACES: np.arange(len(frame))[:, None]} for frame in (obs, var))
        adata = cls(obs=obs, var=var, obsm=obsm, varm=varm)
        adata.origin = Origin(path.resolve(), element, at, var)
        return adata

    def _adopt(self, other: AnnData) -> Self:
        other.__class__, other.origin = type(self), self.origin
        return other

    def __getitem__(self, index: Any) -> Self:
        return self._adopt(super().__getitem__(index))

    def copy(self, filename: Any = None) -> Self:
        return self._adopt(super().copy(filename))

    def to_memory(self, *, copy: bool = False) -> Self:
        return self._adopt(super().to_memory(copy=copy))

    def matches(self, store: Any) -> bool:
        """Whether the cells and genes are still the file's, in its order. Renaming is harmless."""
        shape = stores.shape_of(store[self.origin.element])
        return (
            all(
                np.array_equal(np.ravel(places.get(PLACES, ())), np.arange(size))
                for places, size in zip((self.obsm, self.varm), shape, strict=True)
            )
            and not _reordered(read_elem(store["obs"][store["obs"].attrs["_index"]]), self.obs)
            and not _reordered(self.origin.genes_as_read.index, self.var)
        )

    def write_h5ad(self, filename: Any = None, **options: Any) -> None:
        """Save a copy of the file with this object's annotations, or replace it by such a copy."""
        target = Path(filename or self.origin.path).expanduser().resolve()
        if not self._can_copy_to(target, as_zarr=False):
            self._detached().write_h5ad(target, **options)
            return
        packing = {k: v for k, v in options.items() if k in ("compression", "compression_opts")}
        with replacing(target) as partial, unchanged(self.origin.path, self.origin.stamp):
            shutil.copyfile(self.origin.path, partial)
            with h5py.File(partial, "r+") as file:
                self._update(file, packing)
        self._saved_to(target)

    write = write_h5ad

    def write_zarr(self, store: Any, **options: Any) -> None:
        """As `write_h5ad`, for a Zarr store."""
        import zarr

        where = store if isinstance(store, str | os.PathLike) else getattr(store, "root", None)
        target = None if where is None else Path(where).expanduser().resolve()
        if target is None or not self._can_copy_to(target, as_zarr=True):
            self._detached().write_zarr(store, **options)
            return
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as work:
            new, old = Path(work, "new"), Path(work, "old")
            with unchanged(self.origin.path, self.origin.stamp):
                shutil.copytree(self.origin.path, new)
            root = zarr.open_group(new, mode="r+", use_consolidated=False)
            self._update(root, {})
            zarr.consolidate_metadata(root.store)
            try:
                if target.exists():
                    target.rename(old)
                new.rename(target)
            finally:
                if old.exists() and not target.exists():
                    old.rename(target)
        self._saved_to(target)

    def _can_copy_to(self, target: Path, *, as_zarr: bool) -> bool:
        """Whether the file can be saved with these annotations. If not, it must not be hit."""
        path = self.origin.path
        on_genes = self.X is not None or len(self.layers) or len(self.varp)
        fits = stamp(path) == self.origin.stamp and path.is_dir() == as_zarr
        if fits:
            with stores.open_store(path) as store:
                fits = self.matches(store) and not (on_genes and self.origin.var != "var")
        empty = not target.exists() or not stamp(target)[0]
        if not empty and not (target.is_dir() == as_zarr and stores.is_store(target)):
            raise InputError(f"{target} is of another kind, and is kept. Name another file.")
        same = target.exists() and path.exists() and target.samefile(path)
        overlap = not same and (path.is_relative_to(target) or target.is_relative_to(path))
        bare = not fits and self.X is None
        if overlap or (same and not fits) or (bare and not empty and _holds_counts(target)):
            raise InputError(
                f"Writing {target} would destroy counts that this AnnData does not hold: it is a "
                f"subset of {path}, or that has changed since it was read. Name another file."
            )
        if bare:
            warnings.warn(f"{target} gets the annotations, but not the counts.", stacklevel=3)
        return fits

    def _detached(self) -> AnnData:
        parts = {name: dict(getattr(self, name)) for name in _MAPPINGS}
        for name in ("obsm", "varm"):
            parts[name].pop(PLACES, None)
        return AnnData(self.X, obs=self.obs.copy(), var=self.var.copy(), raw=self.raw, **parts)

    def _update(self, root: Any, packing: dict[str, Any]) -> None:
        own = self._detached()
        own.strings_to_categoricals()
        earlier, ours = read_elem(root["obs"]), tuple(f"{key}_" for key in own.uns)
        relabelled = [c for c in _changed(earlier, own.obs) if c in earlier and c.startswith(ours)]
        if relabelled and "uns" in root:
            for key in derived_from(read_elem(root["uns"]), relabelled):
                del root["uns"][key]
        elements = {
            "obs": own.obs,
            self.origin.var: self._genes(stores.frame(root[self.origin.var])),
        }
        elements |= {name: m for name, m in {"X": own.X, "raw": own.raw}.items() if m is not None}
        for name in _MAPPINGS:
            group = self.origin.var + "m" if name == "varm" else name
            if len(getattr(own, name)) and group not in root:
                write_elem(root, group, {})
            elements |= {f"{group}/{key}": value for key, value in getattr(own, name).items()}
        for key, value in elements.items():
            write_elem(root, key, value, dataset_kwargs=packing)

    def _genes(self, stored: pd.DataFrame) -> pd.DataFrame:
        """The file's own table of genes, which `read` tidies, with what has changed since."""
        as_read = self.origin.genes_as_read
        if not self.var_names.equals(as_read.index):
            return self.var
        dropped = as_read.columns.difference(self.var.columns)
        changed = {name: self.var[name].array for name in _changed(as_read, self.var)}
        return stored.drop(columns=dropped, errors="ignore").assign(**changed)

    def _saved_to(self, target: Path) -> None:
        if target == self.origin.path:
            self.origin.stamp = stamp(target)


_MAPPINGS = ("obsm", "varm", "obsp", "varp", "layers", "uns")


def _holds_counts(path: Path) -> bool:
    with stores.open_store(path) as store:
        return bool(stores.matrices(store))


def _changed(before: pd.DataFrame, after: pd.DataFrame) -> list[str]:
    return [c for c in after if c not in before or not after[c].array.equals(before[c].array)]


def _reordered(stored: Any, frame: pd.DataFrame) -> bool:
    """Whether most names that differ from the file's have only moved, as in a sorted ``obs``."""
    stored, names = np.asarray(stored, object), np.asarray(frame.index, object)
    differ = stored != names
    return 2 * pd.Index(stored[differ]).isin(names[differ]).sum() > differ.sum()
