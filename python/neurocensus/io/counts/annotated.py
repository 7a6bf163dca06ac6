"""AnnData's own formats, .h5ad and Zarr, and the choice of the matrix that holds the counts."""

import re
import warnings
from pathlib import Path
from typing import Any

import anndata
import numpy as np
from anndata import AnnData

from neurocensus.errors import InputError, listing
from neurocensus.io import limits
from neurocensus.io.counts import rawness, stores
from neurocensus.io.counts.backed import BackedAnnData, stamp
from neurocensus.io.tables import key

_NAMED_COUNTS = re.compile(r"(raw |umi |rna )?(counts?|umis?)( raw| rna)?|raw( x)?")
_PART_OF_COUNTS = re.compile(r"(un)?spliced|ambiguous|nascent|mature|spanning")
_RNA = re.compile(r"(sc|sn|m)?rna( ?seq)?|gex|gene expression")


def read_annotated(path: Path, *, layer: str | None, backed: bool, assume_counts: bool) -> AnnData:
    """Read the file, or when ``backed`` only its obs and var, with the counts as X."""
    with stores.open_store(path) as store:
        if backed and "encoding-type" in store["obs"].attrs:
            return _describe(store, path, layer, assume_counts)
        limits.at_most(stores.bytes_in(store), limits.MAX_UNPACKED_BYTES, "bytes unpacked", path)
        for matrix in stores.matrices(store).values():
            stores.check_size(matrix, path, on_disk=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about old encodings, which are read all the same
        adata = anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)
        with stores.open_store(path) as store:
            raw_genes = stores.frame(store["raw/var"]) if "raw/var" in store else None
    counts = with_counts_as_x(adata, path, layer, assume_counts)
    if counts is not adata and raw_genes is not None:
        counts.var = raw_genes
    return counts


def with_counts_as_x(adata: AnnData, path: Path, layer: str | None, assume_counts: bool) -> AnnData:
    """Put the chosen matrix in X. The X that a layer displaces becomes layers["original_X"]."""
    found = {"X": adata.X} | {f"layers/{name}": m for name, m in adata.layers.items() if name}
    found["raw/X"] = None if adata.raw is None else adata.raw.X
    found = {name: stores.checked(matrix) for name, matrix in found.items() if matrix is not None}
    element = choose_matrix(found, path, layer, assume_counts)
    if element == "raw/X":
        return adata.raw.to_adata()
    if element != "X":
        if adata.X is not None:
            adata.layers["original_X"] = adata.X
        adata.X = found[element]
    return adata


def choose_matrix(found: dict[str, Any], path: Path, layer: str | None, assume_counts: bool) -> str:
    """The matrix asked for; else X, unless it is not counts and one other clearly is."""
    if layer is not None:
        return _named(found, path, layer)
    finding = None
    if "X" in found:
        if assume_counts or found.keys() == {"X"}:
            return "X"
        if not (finding := rawness.diagnose(stores.sample_cells(found["X"]))):
            return "X"
    candidates = list(rawness.holding_counts(found))
    if choice := _obvious(candidates, found):
        cause = f"X looks {finding}" if finding else "There is no X"
        place = ".raw" if choice == "raw/X" else f"the layer {choice.removeprefix('layers/')!r}"
        warnings.warn(f"{path}: {cause}, so the counts are taken from {place}.", stacklevel=2)
        return choice
    if "X" in found:
        return "X"  # for `check_raw` to refuse, if counts are what the caller needs
    places = " or ".join(map(rawness.how_to_select, candidates))
    remedy = f"Counts are in {places}." if places else "No layer or .raw holds counts either."
    raise InputError(f"{path} has no X. {remedy}")


def _obvious(candidates: list[str], found: dict[str, Any]) -> str | None:
    names = {c: key(c.removeprefix("layers/")) for c in candidates if c != "raw/X"}
    named = [c for c, name in names.items() if _NAMED_COUNTS.fullmatch(name)]
    options = named or [
        c
        for c in candidates
        if not _PART_OF_COUNTS.search(names.get(c, ""))
        and not np.any(stores.sample_cells(found[c]).data % 1)
    ]
    return options[0] if len(options) == 1 else None


def _named(found: dict[str, Any], path: Path, layer: str) -> str:
    aliases = {"X": "X", "raw": "raw/X", ".raw": "raw/X", "raw/X": "raw/X"}
    for element in (f"layers/{layer}", aliases.get(layer)):
        if element in found:
            return element
    names = [".raw" if name == "raw/X" else name.removeprefix("layers/") for name in found]
    raise InputError(
        f"{path} has no layer {layer!r}. It holds {listing(names, 20) or 'no matrix'}."
    )


def read_modality(file: Any, path: Path, layer: str | None, assume_counts: bool) -> AnnData:
    """The RNA of a MuData file, with the annotations that its modalities share."""
    names = [n for n in file["mod"] if _RNA.fullmatch(key(n))]
    if len(names) != 1:
        raise InputError(
            f"{path} has the modalities {listing(file['mod'])}, and none is plainly the RNA. "
            "Save that one as .h5ad."
        )
    for matrix in stores.matrices(file["mod"][names[0]]).values():
        stores.check_size(matrix, path, on_disk=False)
    adata, shared = anndata.io.read_elem(file["mod"][names[0]]), stores.frame(file["obs"])
    if shared.index.is_unique:
        own = [c for c in shared if c not in adata.obs and ":" not in c]
        adata.obs = adata.obs.join(shared[own])
    return with_counts_as_x(adata, path, layer, assume_counts)


def _describe(store: Any, path: Path, layer: str | None, assume_counts: bool) -> AnnData:
    found, at = stores.matrices(store), stamp(path)
    for matrix in found.values():
        stores.check_size(matrix, path, on_disk=True)
    element = choose_matrix(found, path, layer, assume_counts)
    groups = store["obs"], store["raw/var" if element == "raw/X" else "var"]
    shape = stores.shape_of(found[element])
    for group in groups:
        limits.at_most(stores.bytes_in(group), limits.MAX_UNPACKED_BYTES, "bytes unpacked", path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about old encodings, which are read all the same
        obs, var = map(stores.frame, groups)
        if shape != (len(obs), len(var)):
            raise InputError(
                f"{path} is damaged: its matrix is {shape[0]:,} x {shape[1]:,}, but it names "
                f"{len(obs):,} cells and {len(var):,} genes."
            )
        return BackedAnnData.of(path, element, at, obs, var)
