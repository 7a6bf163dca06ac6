"""Names for any groups: from their own genes, and from a table of known markers."""

import os
import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.lookup import CLUSTER, TYPE, labels_of
from neurocensus.cells.selection import Selection, select
from neurocensus.errors import InputError, listing
from neurocensus.io.genes import names_and_ids
from neurocensus.io.tables.markers import read_known_markers
from neurocensus.tl.expression import sound_codes

KnownMarkers = str | os.PathLike[str] | Mapping[str, Collection[str]]
Columns = dict[str, list[int]]
"""Each known type's markers, as positions in ``var``."""


def names(
    adata: AnnData,
    groupby: str = TYPE,
    known: KnownMarkers | None = None,
    *,
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    assume_counts: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Name any groups after their genes and, given known markers, propose a cell type for each.

    Cells that `cluster` flagged are left out. ``adata`` is not changed.

    Parameters
    ----------
    known
        ``{cell type: genes}``, or a CSV or Excel file of them. Genes are symbols or ids, in any
        case.
    layer, mask_var, assume_counts, n_jobs
        As in `cluster`.

    Returns
    -------
    A row for each ``group``, with its ``cells``, its ``name`` and a ``label`` to use: the proposal
    if there is one, or else the name of a group that is a bare number. With ``known``, also
    ``proposal`` (missing if none fits), ``support`` (the share of that type's markers that the
    group has), those ``genes``, ``runner_up`` and ``runner_up_support``.
    """
    columns = None if known is None else known_columns(adata, known, mask_var)
    with select(adata, layer, mask_var, None, assume_counts, n_jobs, labelled=groupby) as data:
        return name_table(data, groupby, columns)


def known_columns(adata: AnnData, known: KnownMarkers, mask_var: inputs.Mask = None) -> Columns:
    """Find the known markers among the genes. An exact match comes before one in another case."""
    used = np.flatnonzero(inputs.gene_mask(adata, mask_var)).tolist()
    symbols, ids = names_and_ids(adata.var)
    exact: dict[str, list[int]] = defaultdict(list)
    folded: dict[str, list[int]] = defaultdict(list)
    for gene in used:
        for name in [symbols[gene], *([ids[gene], ids[gene].split(".")[0]] if ids else [])]:
            exact[name].append(gene)
            for spelling in {name, name.replace(".", "-")}:  # R turns HLA-DRA into HLA.DRA.
                folded[spelling.upper()].append(gene)
    if not isinstance(known, Mapping):
        known = read_known_markers(Path(known).expanduser(), folded)
    columns, absent = {}, []
    for name, genes in known.items():
        listed = [genes] if isinstance(genes, str) else list(map(str, genes))
        found = {gene: exact.get(gene) or folded.get(gene.upper()) for gene in listed}
        absent += [gene for gene, places in found.items() if not places]
        if present := sorted({places[0] for places in found.values() if places}):
            columns[str(name)] = present
    if not columns:
        raise InputError(f"No known marker is a gene of the data, which has {listing(symbols, 3)}.")
    if absent:
        lost = listing(name for name in map(str, known) if name not in columns)
        warnings.warn(
            f"{len(set(absent))} known marker(s) are not genes of the data: "
            f"{listing(dict.fromkeys(absent))}.{f' That leaves none for {lost}.' if lost else ''}",
            stacklevel=3,
        )
    return columns


def name_table(data: Selection, groupby: str, known: Columns | None = None) -> pd.DataFrame:
    """See `names`."""
    groups, codes = data.labels(groupby), sound_codes(data, groupby)
    symbols = names_and_ids(data.adata.var)[0]
    found = _given_names(data, groupby)
    if found is None:
        counts = data.source.core
        (found,) = _core.group_names(counts, codes, symbols, [], data.design(), 0, data.execution)
    sizes = labels_of(data.adata, groupby).value_counts()[groups.categories].to_numpy()
    table = pd.DataFrame({"group": groups.categories, "cells": sizes, "name": found})
    label = table["name"].where(table["group"].str.fullmatch(r"[\d,+-]+"), table["group"])
    if known is None:
        return table.assign(label=label)
    genes = np.unique(np.concatenate(list(known.values())))
    moments = _core.GroupMoments(
        data.source.core, codes, data.design(), genes, np.empty(0), data.execution
    )
    types = [*known, None]
    rows = [
        (types[best], support, " ".join(symbols[genes[g]] for g in had), types[second], other)
        for best, support, had, second, other in moments.propose_types(
            [np.searchsorted(genes, own).tolist() for own in known.values()]
        )
    ]
    columns = ["proposal", "support", "genes", "runner_up", "runner_up_support"]
    table = table.join(pd.DataFrame(rows, columns=columns).round(2))
    return table.assign(label=table["proposal"].where(table["proposal"].notna(), label))


def name_column(groupby: str) -> str:
    """The column of ``obs`` with the names of these groups."""
    return "prommt_name" if groupby == CLUSTER else f"{groupby}_name"


def _given_names(data: Selection, groupby: str) -> list[str] | None:
    """The names from the clustering, while its groups are still the ones that it named."""
    if not groupby.startswith("prommt_") or name_column(groupby) not in data.adata.obs:
        return None
    groups = data.labels(groupby)
    given = labels_of(data.adata, name_column(groupby))[data.cells]
    pairs = pd.DataFrame({"group": groups, "name": given}).drop_duplicates().sort_values("group")
    current = pairs["group"].is_unique and pairs["name"].is_unique and pairs["name"].notna().all()
    return list(pairs["name"]) if current else None
