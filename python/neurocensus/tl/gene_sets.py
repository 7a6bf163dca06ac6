"""Gene sets from GMT and Gene Ontology files, scored against a latent factor."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from neurocensus.cells.lookup import choose
from neurocensus.errors import InputError
from neurocensus.io.tables import text
from neurocensus.tl.factors import ALL_CELLS

_MAX_BYTES = 1 << 30
_GO_TERM = re.compile(r"GO:\d+")


def read_gene_sets(
    path: str | PathLike[str], ontology: str | PathLike[str] | None = None
) -> dict[str, list[str]]:
    """Read a GMT file or a GO annotation file (GAF), compressed or not, as {set: gene symbols}.

    GO annotations qualified by NOT are left out. With ``ontology``, an OBO file, terms gain their
    names and the genes of the terms that are a kind or a part of them.
    """
    rows = [
        [field.strip(' "') for field in line.split("\t")]
        for line in _lines(Path(path))
        if line.strip() and not line.startswith(("!", "#"))
    ]
    if not any(len(row) >= 3 for row in rows):
        raise InputError(
            f"{path} is neither GMT nor GAF. Each line of a GMT file holds a name, a description "
            "and genes, separated by tabs."
        )
    sets: dict[str, set[str]] = defaultdict(set)
    annotated = len(rows[0]) > 4 and _GO_TERM.fullmatch(rows[0][4])
    for row in rows:
        if not annotated:
            sets[row[0]].update(gene for gene in row[2:] if gene)
        elif len(row) < 5 or not _GO_TERM.fullmatch(row[4]):
            raise InputError(f"{path} has a line with no GO term in its fifth field: {row[:5]}.")
        elif "NOT" not in row[3].split("|"):
            sets[row[4]].add(row[2])
    if ontology is not None:
        sets = _with_ontology(sets, Path(ontology))
    return {name: sorted(genes) for name, genes in sets.items() if genes}


def _lines(path: Path) -> list[str]:
    return text.decode(text.read_bytes(path, _MAX_BYTES)).splitlines()


def _with_ontology(sets: Mapping[str, set[str]], path: Path) -> dict[str, set[str]]:
    names: dict[str, str] = {}
    parents: dict[str, list[str]] = defaultdict(list)
    term = ""
    for line in _lines(path):
        tag, _, value = line.partition(": ")
        if tag == "id":
            term = value.strip()
        elif tag == "name":
            names[term] = value.strip()
        elif tag == "is_a" or (tag == "relationship" and value.startswith("part_of ")):
            parents[term] += _GO_TERM.findall(value)[:1]
    if not names:
        raise InputError(f"{path} names no terms. The ontology must be OBO, such as go-basic.obo.")
    whole: dict[str, set[str]] = defaultdict(set)
    for term, genes in sets.items():
        lineage = [term]
        for ancestor in lineage:
            lineage += [p for p in dict.fromkeys(parents[ancestor]) if p not in lineage]
            whole[f"{ancestor} {names.get(ancestor, '')}".rstrip()] |= genes
    return whole


def gene_set_scores(
    correlations: pd.DataFrame | pd.Series,
    gene_sets: Mapping[str, Collection[str]] | str | PathLike[str],
    *,
    group: str = ALL_CELLS,
    min_genes: int = 5,
) -> pd.DataFrame:
    """Score gene sets, given as a file or a mapping, by a column of `factor_correlations`.

    Returns ``gene_set``, ``genes`` (how many have a correlation), ``score`` (the sum of their
    correlations, as in the article) and ``z``, by which it is sorted. ``z`` standardises the score
    against random sets of the same size. Genes are not independent, so it ranks sets and gives no
    p-value. Names are matched without regard to case.
    """
    if isinstance(correlations, pd.DataFrame):
        correlations = choose("group", group, dict(correlations.items()))
    if not isinstance(gene_sets, Mapping):
        gene_sets = read_gene_sets(gene_sets)
    values = correlations.dropna().groupby(lambda gene: str(gene).casefold()).mean()
    lookup, rows = values.to_dict(), []
    for name, genes in gene_sets.items():
        found = sorted(lookup.keys() & {gene.casefold() for gene in genes})
        if len(found) >= max(min_genes, 1):
            rows.append((name, len(found), sum(lookup[gene] for gene in found)))
    if not rows:
        raise InputError(
            f"No gene set has {min_genes} genes of the data, whose names are like "
            f"{list(correlations.index[:3])}. Are both symbols, and of one species?"
        )
    table = pd.DataFrame(rows, columns=["gene_set", "genes", "score"])
    size, total = table["genes"], len(values)
    spread = values.std() * np.sqrt(size * (total - size) / total)  # Drawn without replacement.
    table["z"] = (table["score"] - size * values.mean()) / spread.where(spread > 0)
    return table.sort_values("z", ascending=False, kind="stable", ignore_index=True)
