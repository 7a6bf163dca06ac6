"""Which way round a table of counts lies, from what its rows and columns are called."""

import re
import warnings
from collections.abc import Sequence

from neurocensus.errors import InputError, listing
from neurocensus.io.genes import STABLE_ID
from neurocensus.io.sheets import squashed

GENE_HEADER = re.compile(
    r"(ensembl|entrez|hgnc|mgi)?(genes?|features?)(short)?(ids?|names?|symbols?)?"
    r"|(hgnc|mgi)?symbols?|(ensembl|entrez)(id)?"
)
CELL_HEADER = re.compile(r"(cells?|samples?|wells?)(ids?|names?|index)?|(cell)?barcodes?")

_FAMILIES = (
    r"RP[LS]\d+[AXL]?|MRP[LS]\d+|MT-(ND\d|CO\d|ATP\d|CYT?B)|SLC\d+A\d+|ZNF\d+|ZFP\d+|TMEM\d+[A-Z]?"
    r"|NDUF[ABSV]\d+|COX\d[ABC]\d?|KCN[A-Z]\d+|CACN[ABG]\d[A-Z]?|GABR[ABG]\d|GRI[AKN]\d[A-D]?"
    r"|CCDC\d+|FAM\d+[A-Z]|LINC\d{5}|C\d+ORF\d+|GM\d{3,5}|\d{7}[A-Z]\d\dRIK|A[CLP]\d{6}\.\d"
    r"|OLFR\d+|ERCC-\d{5}|EEF\d[A-Z]?\d?|EIF\d[A-Z]\d?|COL\d+A\d|S100(A\d+|B)|HLA-\w+|UNC-\d+"
)
_WELL_KNOWN = (
    "ACTB GAPDH MALAT1 B2M TMSB4X XIST NEAT1 FTH1 FTL TP53 A1BG A2M XKR4 SOX17 SNAP25 SYT1 RBFOX3 "
    "GAD1 GAD2 SST VIP PVALB NPY CCK LAMP5 RELN CALB1 CALB2 CAMK2A GFAP AQP4 MBP PLP1 MOG OLIG1 "
    "OLIG2 PDGFRA CX3CR1 CLDN5 SOX2 PAX6 FOS APOE CD3D CD3E MS4A1 CD79A NKG7 LYZ PTPRC"
)
_GENE = re.compile(
    rf"{STABLE_ID.pattern}.*|gene[ _.-]?\w*\d+|{_FAMILIES}|{_WELL_KNOWN.replace(' ', '|')}", re.I
)
_CELL = re.compile(
    r".*[ACGT]{10}.*|[ACGT]{6,}(-\d+)?|(.*[ _.-])?(?i:cell|nucleus|well|sample)[ _.#-]?\d+.*"
    r"|(GSM|[SE]RR)\d{5,}.*"
)


def genes_are_in_rows(
    rows: Sequence[str], columns: Sequence[str], corner: str, genes_in: str | None, where: object
) -> bool:
    """Decide from the names, or else from the header above the row names; never from the shape."""
    if genes_in is not None:
        return genes_in == "rows"
    for_rows = _look_like_genes(rows) or _look_like_cells(columns)
    for_columns = _look_like_genes(columns) or _look_like_cells(rows)
    if for_rows != for_columns:
        return for_rows
    header = squashed(corner)
    if not for_rows and (GENE_HEADER.fullmatch(header) or CELL_HEADER.fullmatch(header)):
        in_rows = bool(GENE_HEADER.fullmatch(header))
        warnings.warn(
            f"{where}: the first column is headed {corner!r}, so each row is taken as a "
            f"{'gene' if in_rows else 'cell'}. If not, pass --genes-in "
            f"{'columns' if in_rows else 'rows'}.",
            stacklevel=2,
        )
        return in_rows
    raise InputError(
        f"{where}: the names do not show which way round the table is. Its rows are "
        f"{listing(rows, 3)}; its columns are {listing(columns, 3)}. Pass --genes-in rows or "
        "--genes-in columns (genes_in=...)."
    )


def _look_like_genes(names: Sequence[str]) -> bool:
    share = _share(_GENE, names)
    return share >= 0.2 or (share >= 0.01 and share * len(names) >= 3)


def _look_like_cells(names: Sequence[str]) -> bool:
    return _share(_CELL, names) > 0.5


def _share(pattern: re.Pattern[str], names: Sequence[str]) -> float:
    sample = names[:: len(names) // 3000 + 1]
    return sum(bool(pattern.fullmatch(name[:100])) for name in sample) / max(len(sample), 1)
