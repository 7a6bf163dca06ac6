"""Gene names: symbols before ids, rows that are not genes, and names that Excel has mangled."""

import re
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus.errors import InputError, listing
from neurocensus.io.sheets import squashed

STABLE_ID = re.compile(r"(ENS[A-Z]*G|FBgn|WBGene|AT[1-5CM]G)\d{5,}(\.\d+)?")
SYMBOL_HEADER = re.compile(r"(gene|feature|hgnc|mgi)?(symbols?|(short)?names?)|externalgenename")

_KIND_COLUMNS = ("feature_types", "feature_type", "modality")
_GENES = re.compile(r"geneexpression|gex|rna")
_NOT_GENES = re.compile(r"\w+capture|peaks?|atac|adt|hto|protein(expression)?|custom")
_KINDS_BY_NAME = {
    "Peaks": re.compile(r"chr\w+[:_-]\d+[-_]\d+$"),
    "Antibody Capture": re.compile(r".*[_-]TotalSeq_?[ABC]?$|ADT[_-][A-Z]|.*\|pAbO$|.*_ADT$"),
    "HTSeq summary": re.compile(
        r"(__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)$|__ambiguous$"
    ),
}
_MONTH = r"(Feb|Mar|Mär|Mrz|Apr|Sep|Sept|Oct|Okt|Nov|Dec|Dez)"
_DATE = re.compile(
    rf"\d\d?[-./ ]+(?i:{_MONTH})\.?([-./ ]+\d+)?|{_MONTH}[- ]\d\d(\d\d)?"
    r"|\d{4}-\d\d-\d\d([ T][\d:]+)?|\d\d?[./]\d\d?[./]\d{2,4}|\d[.,]\d+E\+\d\d"
)
_DAY_NUMBER = re.compile(r"(3[6-9]|4\d)\d{3}")


def tidy_genes(adata: AnnData, path: Path) -> AnnData:
    """Name genes by symbol and drop other features, or only mark them if the counts are on disk."""
    _prefer_symbols(adata.var)
    _report_dates(adata.var_names, path)
    kinds = _other_kinds(adata.var)
    is_gene = kinds == ""
    if is_gene.all():
        return adata
    found = listing(f"{n:,} {kind}" for kind, n in Counter(kinds[~is_gene]).items())
    if not is_gene.any():
        raise InputError(f"{path} has no gene expression, only {found}.")
    warnings.warn(f"{path}: features that are not genes are left out ({found}).", stacklevel=2)
    if adata.X is not None:
        return adata[:, is_gene].copy()
    adata.var["is_gene"] = is_gene
    return adata


def _prefer_symbols(var: pd.DataFrame) -> None:
    columns = [name for name in var if SYMBOL_HEADER.fullmatch(squashed(str(name)))]
    sample = var.index[:: len(var) // 200 + 1]
    if columns and 2 * sum(bool(STABLE_ID.fullmatch(name)) for name in sample) > len(sample):
        symbols = var[columns[0]].astype(object)
        if "gene_ids" not in var:
            var["gene_ids"] = var.index
        named = symbols.notna() & (symbols != "")
        var.index = pd.Index(np.where(named, symbols, var.index)).astype(str)


def _other_kinds(var: pd.DataFrame) -> np.ndarray:
    """What each feature is, if not a gene. Some files keep gene biotypes in the same column."""
    for column in _KIND_COLUMNS:
        if column in var:
            codes, kinds = pd.factorize(var[column])
            plain = [squashed(str(kind)) for kind in kinds]
            has_genes = any(map(_GENES.fullmatch, plain))
            others = [
                str(kind) if _NOT_GENES.fullmatch(name) else ""
                for kind, name in zip(kinds, plain, strict=True)
            ]
            if has_genes or any(others):
                return np.array([*others, ""], dtype=object)[codes]
    found = np.full(len(var), "", dtype=object)
    for kind, pattern in _KINDS_BY_NAME.items():
        found[[bool(pattern.match(name)) for name in var.index]] = kind
    return found


def _report_dates(names: pd.Index, path: Path) -> None:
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
