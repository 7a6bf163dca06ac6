"""Read single-cell counts, in any of the usual formats, as an AnnData of cells x genes."""

import os
import re
import tempfile
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import pandas as pd
from anndata import AnnData

from neurocensus.errors import InputError, listing
from neurocensus.io import genes, limits
from neurocensus.io.counts import folders, samples, stores
from neurocensus.io.counts.annotated import read_annotated
from neurocensus.io.counts.backed import BackedAnnData
from neurocensus.io.counts.rawness import check_raw
from neurocensus.io.tables import numbers, text

PathLike = str | os.PathLike[str]

_HDF5 = b"\x89HDF"
_R_FILES = (".rda", ".rdata", ".robj", ".qs", ".h5seurat")
_GENOME_PREFIX = r"^([A-Za-z][\w.-]*?)_+(?=ENS[A-Z]*G\d)"
_MONTH = r"(Feb|Mar|Mär|Mrz|Apr|Sep|Sept|Oct|Okt|Nov|Dec|Dez)"
_DATE = re.compile(
    rf"\d\d?[-./ ]+(?i:{_MONTH})\.?([-./ ]+\d+)?|{_MONTH}[- ]\d\d(\d\d)?"
    r"|\d{4}-\d\d-\d\d([ T][\d:]+)?|\d\d?[./]\d\d?[./]\d{2,4}|\d[.,]\d+E\+\d\d"
)
_DAY_NUMBER = re.compile(r"(3[6-9]|4\d)\d{3}")


@dataclass(frozen=True)
class _Options:
    layer: str | None
    backed: bool
    assume_counts: bool
    genes_in: str | None
    genome: str | None
    sheet: str | int | None
    blank_as_zero: bool
    decimal: str | None
    encoding: str | None
    nesting: int = 0
    in_folder: bool = False


def read(
    path: PathLike | Iterable[PathLike],
    *,
    layer: str | None = None,
    backed: bool = False,
    assume_counts: bool = False,
    genes_in: str | None = None,
    genome: str | None = None,
    sheet: str | int | None = None,
    blank_as_zero: bool = False,
    decimal: str | None = None,
    encoding: str | None = None,
) -> AnnData:
    """Read .h5ad, Zarr, Cell Ranger, STARsolo, kallisto, loom, Seurat, a table of counts, etc.

    Parameters
    ----------
    path
        A file, folder or archive. Several become samples, in ``obs["batch"]``.
    layer
        The layer that holds the counts, or ``".raw"``. Without it X is read, unless X is absent or
        not counts and exactly one other matrix clearly is. In an .rds file, the assay.
    backed
        Leave the matrix of a single .h5ad file or Zarr store on disk. The result then has obs and
        var but no X, and saving it keeps all else that the file holds. Features that are not genes
        stay in var, with ``var["is_gene"]`` false. Other formats are read into memory.
    assume_counts
        Take X even if it looks normalised.
    genes_in
        ``"rows"`` or ``"columns"``, for a table whose names do not show which way round it is.
    genome
        The genome to keep, if Cell Ranger counted several.
    sheet
        A sheet's name, or its number from 1, if several hold a table.
    blank_as_zero
        Take a blank or NA in a table as 0.
    decimal
        ``"."`` or ``","``. Needed only if nothing else shows what ``1,234`` means.
    encoding
        For text in neither Unicode nor Windows-1252.

    Returns
    -------
    Cells x genes, with the counts in X, gene symbols as ``var_names`` (duplicates are kept) and
    ids in ``var["gene_ids"]`` if the file has both. Whatever is left out is reported in a warning.
    """
    numbers.check_decimal(decimal)
    if genes_in not in (None, "rows", "columns"):
        raise InputError(f"--genes-in must be 'rows' or 'columns', not {genes_in!r}.")
    given = [path] if isinstance(path, str | os.PathLike) else path
    paths = [Path(one).expanduser() for one in given]
    if not paths:
        raise InputError("No counts were given.")
    if len({one.resolve() for one in paths}) < len(paths):
        raise InputError(f"A sample is given twice: {listing(paths)}.")
    options = _Options(
        layer, backed, assume_counts, genes_in, genome, sheet, blank_as_zero, decimal, encoding
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(Variable|Observation) names are not unique")
        adata = _read_all(paths, options)
    if isinstance(adata, BackedAnnData):
        adata.origin.genes_as_read = adata.var.copy()
    return adata


def _read_all(paths: list[Path], options: _Options) -> AnnData:
    if len(paths) == 1:
        return _read_one(paths[0], options)
    found = {}
    for name, path in zip(samples.batch_names(paths), paths, strict=True):
        found[name] = sample = _read_one(path, replace(options, backed=False))
        try:  # once joined, one normalised sample could hide among the others
            if not options.assume_counts:
                check_raw(stores.sample_cells(sample.X))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    return samples.join(found)


def _read_one(path: Path, options: _Options) -> AnnData:
    with limits.reading(path):
        if text.plain_name(path).lower().endswith(_R_FILES):
            raise InputError(
                f"{path} is in a format of R that is not read. Save the object with saveRDS."
            )
        if path.is_dir() and not stores.is_zarr(path):
            found = folders.find_counts(path, path, options.genome)
            return _read_all(found, replace(options, in_folder=True))
        if path.is_file() and (folders.is_archive(path) or _is_packed_hdf5(path)):
            return _read_packed(path, replace(options, backed=False, nesting=options.nesting + 1))
        adata = _read_file(path, options)
        if adata.n_obs == 0 or adata.n_vars == 0:
            raise InputError(f"{path} has no {'genes' if adata.n_obs else 'cells'}.")
        return _tidy_genes(_of_genome(adata, options.genome, path), path)


def _read_packed(path: Path, options: _Options) -> AnnData:
    limits.at_most(options.nesting, limits.MAX_NESTING, "archives within archives", path)
    with tempfile.TemporaryDirectory(prefix="neurocensus-") as scratch:
        folder = Path(scratch) / path.name
        folder.mkdir()
        if not folders.is_archive(path):
            return _read_one(folders.decompress(path, folder), options)
        folders.unpack(path, folder)
        inside = [folder] if stores.is_zarr(folder) else None
        found = inside or folders.find_counts(folder, path, options.genome)
        return _read_all(found, replace(options, in_folder=True))


def _is_packed_hdf5(path: Path) -> bool:
    with text.open_bytes(path) as file:
        return _HDF5 in file.read(516) and not h5py.is_hdf5(path)


def _read_file(path: Path, options: _Options) -> AnnData:
    """Each reader is imported when it is needed, so that an .h5ad file waits for no other."""
    layer, assume_counts = options.layer, options.assume_counts
    if stores.is_store(path):
        backed = options.backed and options.genome is None
        return read_annotated(path, layer=layer, backed=backed, assume_counts=assume_counts)
    if h5py.is_hdf5(path) or path.suffix.lower() in (".h5", ".h5ad", ".loom"):
        from neurocensus.io.counts.hdf5 import read_hdf5

        return read_hdf5(path, layer=layer, genome=options.genome, assume_counts=assume_counts)
    if text.plain_name(path).lower().endswith(".rds"):
        from neurocensus.io.counts.rds import read_rds

        return read_rds(path, layer)
    if layer is not None:
        raise InputError(f"{path} has one matrix and no layers. Leave out --layer.")
    if text.plain_name(path).lower().endswith(".mtx"):
        from neurocensus.io.counts.matrix_market import read_matrix_market

        return read_matrix_market(path, options.genes_in, options.encoding, options.in_folder)
    from neurocensus.io.counts.table import read_count_table

    return read_count_table(
        path,
        genes_in=options.genes_in,
        sheet=options.sheet,
        blank_as_zero=options.blank_as_zero,
        decimal=options.decimal,
        encoding=options.encoding,
    )


def _of_genome(adata: AnnData, genome: str | None, path: Path) -> AnnData:
    """With several genomes, Cell Ranger starts each gene's name and id with its own."""
    var = adata.var
    if genome is None:
        return adata
    ids = pd.Series(var.get("gene_ids", var.index)).astype(str)
    genomes = var["genome"] if "genome" in var else ids.str.extract(_GENOME_PREFIX)[0]
    if not (wanted := (genomes == genome).to_numpy()).any():
        known = listing(filter(None, genomes.dropna().unique()))
        if not known and genome in path.parts:
            return adata
        raise InputError(f"{path} has no genome {genome!r}. It names {known or 'none'}.")
    prefix = f"^{re.escape(genome)}_+"
    if "gene_ids" in var:
        var["gene_ids"] = ids.str.replace(prefix, "", regex=True).to_numpy()
    adata.var_names = var.index.str.replace(prefix, "", regex=True)
    return adata if wanted.all() else adata[:, wanted].copy()


def _tidy_genes(adata: AnnData, path: Path) -> AnnData:
    """Name genes by symbol and drop other features, or only mark them if the counts are on disk."""
    names, ids = genes.names_and_ids(adata.var)
    if ids and ids != names:
        adata.var["gene_ids"] = ids
    if names != list(adata.var_names):
        adata.var_names = pd.Index(names, dtype=object)
    dates = list(filter(_DATE.fullmatch, names))
    if 2 * sum(map(str.isdigit, names)) < len(names):  # or else they are Entrez ids
        dates += filter(_DAY_NUMBER.fullmatch, names)
    if dates:
        warnings.warn(
            f"{path}: Excel seems to have turned {len(dates)} gene name(s) into dates or numbers "
            f"({listing(dates)}), as it does to MARCH1 and SEPT2. Their counts are kept under "
            "these names.",
            stacklevel=2,
        )
    if (is_gene := genes.is_gene(adata.var, path)).all():
        return adata
    if adata.X is not None:
        return adata[:, is_gene].copy()
    adata.var["is_gene"] = is_gene
    return adata
