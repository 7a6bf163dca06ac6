"""Which features are genes, what they are called, and which genes of two lists are the same."""

import fnmatch
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.io.tables import squashed

STABLE_ID = re.compile(r"(ENS[A-Z]*G|FBgn|WBGene|AT[1-5CM]G)\d{5,}(\.\d+)?")
SYMBOL_HEADER = re.compile(
    r"(gene|feature|hgnc|mgi)?(symbols?|(short)?names?)|externalgenename|genes?|features?"
)
ID_HEADER = re.compile(r"(ensembl|entrez)(gene)?(ids?)?|(gene|feature)ids?|accession")

_ROW_NUMBER = re.compile(r"[VX]?\d{1,5}")  # a list of Entrez ids has longer ones
_MADE_UNIQUE = re.compile(r"(.+)[-.]1")
_SPIKE_IN = re.compile(r"ERCC[-_.]\d{5}")
_KIND_COLUMNS = ("feature_types", "feature_type", "modality")
_NOT_GENES = re.compile(
    r"\w+(capture|codeword|controlprobe)|peaks?|atac|adt|hto|prot(ein(expression)?)?|custom"
)
_KINDS_BY_NAME = re.compile(
    r"(?P<Peaks>chr\w+[:_-]\d+[-_]\d+)"
    r"|(?P<antibodies>.+([_-]TotalSeq_?[ABC]?|\|pAbO|_ADT)|ADT[_-][A-Z].*)"
    r"|(?P<hashtags>HTO[_-]?(\d+|[A-Z])|(?i:hashtag)[_-]?\d+|CMO3\d\d)"
    r"|(?P<controls>(?i:blank|NegPrb|Negative|FalseCode|SystemControl)[_.-]?\d+"
    r"|(NegControl(Probe|Codeword)|(Unassigned|Deprecated)Codeword|Intergenic.Region)[_-].+)"
    r"|(?P<summaries>(__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|__ambiguous"
    r"|N_(unmapped|multimapping|noFeature|ambiguous))"
)

_MITOCHONDRIAL = re.compile(
    r"(^|_)mt[-:.]"
    r"|ENSG00000(198(888|763|804|712|899|938|840|886|786|695|727)|228253|212907)"
    r"|ENSMUSG0000006(43(41|45|51|54|56|57|58|60|63|67|68|70)|5947)",
    re.IGNORECASE,
)


def are_row_numbers(names: Sequence[str]) -> bool:
    """Whether these only say where each gene stood in some table."""
    return all(map(_ROW_NUMBER.fullmatch, names))


def names_and_ids(var: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Each gene's best name, a symbol if there is one, and its id. There may be no ids at all."""
    index = list(map(str, var.index))
    sample = index[:: len(index) // 200 + 1]
    ids = _column(var, ID_HEADER, index)
    if are_row_numbers(index):
        return _column(var, SYMBOL_HEADER, ids or index) or ids or index, ids
    like_ids = sum(name.isdigit() or bool(STABLE_ID.fullmatch(name)) for name in sample)
    if 2 * like_ids > len(sample) and (symbols := _column(var, SYMBOL_HEADER, index)):
        return symbols, ids if "gene_ids" in var and ids else index
    return index, ids


def _column(var: pd.DataFrame, header: re.Pattern[str], otherwise: list[str]) -> list[str]:
    for title in sorted(var, key=lambda title: title != "gene_ids"):
        if header.fullmatch(squashed(str(title))) and var[title].dtype.kind in "Oiu":
            values = var[title].astype(object).to_numpy()
            filled = ~pd.isna(values)
            filled[filled] = values[filled] != ""
            own = list(map(str, values[filled]))
            if 2 * len(set(own)) > len(own) and not are_row_numbers(own):
                return list(map(str, np.where(filled, values, np.array(otherwise, object))))
    return []


def is_gene(var: pd.DataFrame, where: object = "The AnnData") -> np.ndarray:
    """Which features are genes. The others are reported, unless ``var["is_gene"]`` marks them."""
    if "is_gene" in var:
        return var["is_gene"].to_numpy(bool)
    matches = map(_KINDS_BY_NAME.fullmatch, names_and_ids(var)[0])
    kinds = np.array([match.lastgroup if match else "" for match in matches], dtype=object)
    for column in (name for name in _KIND_COLUMNS if name in var):
        codes, values = pd.factorize(var[column])
        plain = {str(value): squashed(str(value)) for value in values}
        # Some files keep biotypes in this column, so an unknown kind may well be a gene.
        genes = {"geneexpression", "gex"} & set(plain.values())
        other = [
            v * bool(p not in genes if genes else _NOT_GENES.fullmatch(p)) for v, p in plain.items()
        ]
        stated = np.array([*other, ""], dtype=object)[codes]
        kinds = np.where(stated == "", kinds, stated)
    if found := listing(f"{n:,} {kind}" for kind, n in Counter(kinds[kinds != ""]).items()):
        if (kinds != "").all():
            raise InputError(f"{where} has no gene expression, only {found}.")
        warnings.warn(f"{where}: features that are not genes are left out ({found}).", stacklevel=2)
    return kinds == ""


def usable(var: pd.DataFrame) -> np.ndarray:
    """The features that analyses use: genes, less spike-ins."""
    spike_ins = [bool(_SPIKE_IN.match(name)) for name in names_and_ids(var)[0]]
    return is_gene(var) & ~np.array(spike_ins, bool)


def mitochondrial(var: pd.DataFrame) -> np.ndarray:
    """Genes of the mitochondrial genome: named ``MT-ND1``, ``mt-Nd1`` or ``mt:ND1``, or else the
    protein-coding ones of human and mouse by their Ensembl ids."""
    found = np.zeros(len(var), bool)
    for naming in filter(len, names_and_ids(var)):
        found |= [_MITOCHONDRIAL.search(name) is not None for name in naming]
    return found


def matching(var: pd.DataFrame, patterns: Sequence[str]) -> np.ndarray:
    """The genes with one of these names or ids, in any case. ``*`` and ``?`` are wildcards."""
    found = np.zeros(len(var), bool)
    namings = [pd.Index(keys(naming)).str.upper() for naming in names_and_ids(var) if naming]
    for pattern in keys(patterns):
        regex = fnmatch.translate(pattern.upper())
        wild = any(mark in pattern for mark in "*?[")
        hits = [own.str.match(regex) if wild else own == pattern.upper() for own in namings]
        if not np.any(hits):
            raise InputError(
                f"No gene is called {pattern}. The genes are named like {listing(namings[0], 3)}."
            )
        found |= np.any(hits, axis=0)
    return found


def keys(names: Sequence[str]) -> list[str]:
    """Names as they are compared: without an id's version, or the suffix that made one unique."""
    plain = [name.split(".")[0] if STABLE_ID.fullmatch(name) else name for name in names]
    known, repeats = set(plain), {}
    for match in filter(None, map(_MADE_UNIQUE.fullmatch, plain)):
        number = 1
        while match[1] in known and (name := f"{match[0][:-1]}{number}") in known:
            repeats[name], number = match[1], number + 1
    return [repeats.get(name, name) for name in plain]


def match_genes(
    own_names: Sequence[str], own_ids: Sequence[str], names: Sequence[str], ids: Sequence[str] = ()
) -> np.ndarray:
    """For each gene of ``names`` and ``ids``, its place among a model's own genes, or -1.

    Ids come before names, and exact names before those that differ in case, which in flies are
    different genes. Row numbers and repeated names identify nothing, unless the lists are one.
    """
    own = [keys(labels) for labels in (own_ids, own_names) if not are_row_numbers(labels)]
    given = [keys(labels) for labels in (ids, names) if not are_row_numbers(labels)]
    if not (own and given):
        if list(own_names) != list(names):
            raise InputError(
                f"The genes of the {'counts' if own else 'model'} have row numbers for names, so "
                "they cannot be matched. Name them in var_names, or in a column gene_ids."
            )
        return np.arange(len(names), dtype=np.int32)
    places = np.full(len(names), -1, np.int32)
    for fold, (ours, theirs) in product([False, True], product(own, given)):
        if (places >= 0).all():
            break
        found = np.arange(len(ours))
        if ours != theirs:
            left, right = (pd.Index([n.upper() if fold else n for n in k]) for k in (ours, theirs))
            single = np.flatnonzero(~left.duplicated(keep=False))
            found = np.append(single, -1)[left[single].get_indexer(right)]
            found[right.duplicated(keep=False)] = -1
        free = (places < 0) & ~np.isin(found, places)
        places[free] = found[free]
    return places
