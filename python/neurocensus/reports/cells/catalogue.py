"""A row for each type and class, and the panels in which they are charted."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from neurocensus.cells.lookup import CLUSTER, TYPE
from neurocensus.reports.cells.hierarchy import MOST_ROWS, Hierarchy
from neurocensus.reports.cells.subject import Subject, counterparts
from neurocensus.tl.expression import Expression, marker_table, measure
from neurocensus.tl.naming import name_column, name_table

Row = dict[str, Any]

_MARKERS = 8
#: More types than `MOST_ROWS` are cut into panels of at most this many.
_PANEL_ROWS = 32
_DOT_COLUMNS = 66
#: Of each group's best markers, among which a panel chooses.
_CANDIDATES = 30
_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


class Catalogue:
    """The rows of ``types`` and ``classes``; the ``panels``; and the ``genes`` worth colouring the
    map by, best first, as positions in ``var``."""

    def __init__(self, subject: Subject, hierarchy: Hierarchy) -> None:
        self._subject = subject
        types, classes = hierarchy.types, hierarchy.classes
        type_colours, class_colours = hierarchy.colours()
        class_of = counterparts(types, classes)
        self.types = self._rows(types, subject.contents.groupby, type_colours)
        self.classes = self._rows(classes, "prommt_class", class_colours)
        for row, stability, k in zip(self.types, self._stability(types), class_of, strict=True):
            row |= {"class": int(k), "stability": stability, "clusters": []}
        self.cluster_titles: list[str] = []
        if subject.clusters is not None:
            self._add_clusters(subject.clusters, types)

        measured, ranking = self._add_markers(types, self.types)
        runs = _runs(class_of)
        self.panels = [_panel("types", run, measured, ranking) for run in runs]
        best = measured.genes[np.argsort(-measured.scores.max(axis=0), kind="stable")]
        self.genes = np.r_[measured.genes[ranking[:, :_MARKERS]].T.ravel(), best]
        if len(runs) > 1 and len(self.classes) > 1:
            measured, ranking = self._add_markers(classes, self.classes)
            self.panels.insert(0, _panel("classes", range(len(self.classes)), measured, ranking))
            self.genes = np.r_[measured.genes[ranking[:, :2]].ravel(), self.genes]

    def _rows(self, labels: pd.Categorical, key: str, colours: list[str]) -> list[Row]:
        given = self._subject.adata.uns.get(f"{key}_colors", [])
        if key == self._subject.contents.groupby and len(given) >= len(colours):
            from matplotlib.colors import to_hex

            own = pd.Categorical(self._subject.adata.obs[key]).categories.astype(str)
            if len(given) >= len(own):
                colours = [to_hex(given[k]) for k in own.get_indexer(labels.categories)]
        sizes = np.bincount(labels.codes)
        flagged = np.bincount(labels.codes[~self._subject.sound], minlength=len(sizes))
        columns = labels.categories, self._titles(labels, key), colours, sizes, flagged
        return [
            {"label": label, "title": title, "colour": colour, "cells": int(n), "flagged": int(f)}
            for label, title, colour, n, f in zip(*columns, strict=True)
        ]

    def _titles(self, labels: pd.Categorical, key: str) -> list[str]:
        """A label that is a bare number is followed by a name made of its genes."""
        subject, groups = self._subject, labels.categories
        numbered = groups.str.fullmatch(r"[\d,+-]+")
        if not numbered.any():
            return list(groups)
        given = subject.own_labels(name_column(key)) if key.startswith("prommt_") else None
        if given is not None and ((codes := counterparts(labels, given)) >= 0).all():
            names = given.categories[codes]
        else:
            names = name_table(subject.sample, subject.sampled("labels", labels))["name"]
        return [
            f"{g} {n}" if bare else g for g, n, bare in zip(groups, names, numbered, strict=True)
        ]

    def _stability(self, groups: pd.Categorical) -> list[float | None]:
        """That of the clustering's type, for each group that is exactly one."""
        types, table = self._subject.own_labels(TYPE), self._subject.clustering.get("types")
        if types is None or table is None:
            return [None] * len(groups.categories)
        listed = table.set_index(table["type"].astype(str)).reindex(types.categories)
        own, back = counterparts(groups, types), counterparts(types, groups)
        unchanged = listed["cells"].to_numpy() == np.bincount(types.codes)
        same = (own >= 0) & (back[own] == np.arange(len(own))) & unchanged[own]
        return numbers(np.where(same, listed["stability"].to_numpy(float)[own], np.nan))

    def _add_clusters(self, clusters: pd.Categorical, types: pd.Categorical) -> None:
        table = self._subject.clustering.get("clusters", pd.DataFrame({"cluster": []}))
        listed = table.set_index(table["cluster"].astype(str))
        listed = listed.reindex(index=clusters.categories, columns=["stability"])
        stability = numbers(listed["stability"].to_numpy(float))
        self.cluster_titles = titles = self._titles(clusters, CLUSTER)
        owners, sizes = counterparts(clusters, types), np.bincount(clusters.codes).tolist()
        for k, owner in enumerate(owners):
            if owner >= 0:
                row = {"code": k, "title": titles[k], "cells": sizes[k], "stability": stability[k]}
                self.types[owner]["clusters"].append(row)

    def _add_markers(
        self, labels: pd.Categorical, rows: list[Row]
    ) -> tuple[Expression, np.ndarray]:
        """Returns the expression, and each group's best columns of it."""
        measured = measure(self._subject.sample, self._subject.sampled("labels", labels))
        table = marker_table(measured, _MARKERS)
        ranking = measured.ranking(_CANDIDATES)
        shares = (100 * table[["fraction", "fraction_rest"]]).round().to_numpy(int)
        markers = np.column_stack([measured.genes[ranking[:, :_MARKERS].ravel()], shares])
        useful = (table["score"].to_numpy() > 0) | (len(rows) == 1)
        for row, own, kept in zip(
            rows, np.split(markers, len(rows)), np.split(useful, len(rows)), strict=True
        ):
            row["markers"] = own[kept].tolist()
        return measured, ranking


def _runs(class_of: np.ndarray) -> list[range]:
    """Consecutive types. Small classes share a panel, and only large ones are cut."""
    if len(class_of) <= MOST_ROWS:
        return [range(len(class_of))]
    edges = np.r_[0, np.flatnonzero(np.diff(class_of)) + 1, len(class_of)]
    runs = [range(0)]
    for first, end in itertools.pairwise(edges):
        for part in np.array_split(np.arange(first, end), -((first - end) // _PANEL_ROWS)):
            start = runs.pop().start if len(runs[-1]) + len(part) <= _PANEL_ROWS else int(part[0])
            runs.append(range(start, int(part[-1]) + 1))
    return runs


def _panel(level: str, run: range, measured: Expression, ranking: np.ndarray) -> Row:
    """The dots: percentages of the cells with each gene, and of its highest mean in the panel."""
    each = int(np.clip(_DOT_COLUMNS // len(run), 1, 5))
    columns: dict[int, int] = {}
    for row in run:
        own, means = ranking[row], measured.means[run.start : run.stop, ranking[row]]
        merits = measured.scores[row, own]
        if 1 < len(run) < len(ranking):  # Markers of the whole class would be alike in every row.
            merits = merits * np.maximum(
                1 - means.mean(axis=0) / (means[row - run.start] + 1e-9), 0
            )
        useful = [own[k] for k in np.argsort(-merits, kind="stable") if not merits[k] <= 0]
        useful = [column for column in useful if column not in columns]
        columns |= dict.fromkeys(map(int, useful[:each]), row)
    part = np.ix_(np.array(run), np.array(list(columns), int))
    highest = np.maximum(measured.means[part].max(axis=0), 1e-12)
    return {
        "level": level,
        "first": run.start,
        "end": run.stop,
        "genes": measured.genes[list(columns)].tolist(),
        "owners": list(columns.values()),
        "highest": numbers(highest),
        "means": (100 * measured.means[part] / highest).round().astype(int).tolist(),
        "fractions": (100 * measured.fractions[part]).round().astype(int).tolist(),
    }


def numbers(values: np.ndarray) -> list[Any]:
    """Four digits of each, with None for those that are missing."""
    return [float(f"{value:.4g}") if np.isfinite(value) else None for value in values.tolist()]


def spreads(values: np.ndarray, labellings: list[pd.Categorical]) -> list[list[Any]]:
    """For each labelling and each of its groups, five quantiles of the values, or None."""
    order = np.argsort(values)[: np.isfinite(values).sum()]
    found = []
    for labels in labellings:
        codes = labels.codes[order]
        ordered = values[order[np.argsort(codes, kind="stable")]]
        sizes = np.bincount(codes.astype(int) + 1, minlength=len(labels.categories) + 1)
        found.append(
            [
                numbers(ordered[start + (_QUANTILES * (n - 1)).round().astype(int)]) if n else None
                for start, n in zip(np.cumsum(sizes), sizes[1:], strict=False)
            ]
        )
    return found


def make_up(groups: pd.Categorical, labels: pd.Categorical, among: np.ndarray) -> list[list[int]]:
    """For each group, the codes of its labels, each followed by its number of cells."""
    among = among & (labels.codes >= 0)
    width = len(labels.categories)
    both = groups.codes[among].astype(np.int64) * width + labels.codes[among]
    both, sizes = np.unique(both, return_counts=True)
    cuts = np.searchsorted(both, width * np.arange(1, len(groups.categories)))
    return [part.ravel().tolist() for part in np.split(np.c_[both % width, sizes], cuts)]
