"""Classes of types in the order of their tree, and colours that follow it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurocensus import _core
from neurocensus.cells.lookup import TYPE
from neurocensus.reports.cells.subject import Subject, counterparts

Join = tuple[int, int, float]

#: From the cubes of Oklab's cone responses to linear sRGB, and to those responses (Ottosson 2020).
_TO_RGB = [[4.0767, -3.3077, 0.2310], [-1.2684, 2.6098, -0.3413], [-0.0042, -0.7034, 1.7076]]
_TO_CONES = [[1, 0.3963, 0.2158], [1, -0.1056, -0.0639], [1, -0.0895, -1.2915]]
#: Up to this many types are shown together.
MOST_ROWS = 64
_TREE_CELLS = 200
_LIGHTNESS = np.array([0.60, 0.77, 0.47, 0.69, 0.54, 0.81])


@dataclass(frozen=True)
class Hierarchy:
    """The categories of ``types`` and ``classes`` are in the order of the tree's leaves."""

    types: pd.Categorical
    classes: pd.Categorical
    #: Left, right and height. The leaves are numbered first, as in a scipy linkage.
    joins: list[Join]
    #: Whether the types are the clustering's, under any names. If not, classes are bare branches.
    inherited: bool

    def colours(self) -> tuple[list[str], list[str]]:
        """Of the types, and of the classes. Each class has an arc of hues, along which its types
        alternate in lightness."""
        class_of = counterparts(self.types, self.classes)
        sizes = np.bincount(class_of)
        arcs = sizes**0.5 / (sizes**0.5).sum()
        middles = np.cumsum(arcs) - arcs / 2
        rank = np.arange(len(class_of)) - (np.cumsum(sizes) - sizes)[class_of]
        # Classes that are seen one at a time may overlap, and need the room.
        widest = np.maximum(0.7 * arcs, 0.25 * (len(class_of) > MOST_ROWS))
        spread = np.minimum(widest, 0.05 * sizes) if len(sizes) > 1 else arcs
        hues = middles[class_of] + spread[class_of] * ((rank + 0.5) / sizes[class_of] - 0.5)
        return _colours(hues - hues[0]), _colours(middles - hues[0])


def _colours(turns: np.ndarray) -> list[str]:
    angles = 2 * np.pi * (turns + 0.72)
    lightness = np.resize(_LIGHTNESS, len(turns))
    # Dark yellow is mud.
    lightness += 0.3 * (0.85 - lightness) * np.maximum(np.cos(angles - 1.65), 0) ** 2
    lab = np.stack([lightness, 0.155 * np.cos(angles), 0.155 * np.sin(angles)])
    linear = np.clip(_TO_RGB @ (_TO_CONES @ lab) ** 3, 0, 1)
    return [f"#{rgb.tobytes().hex()}" for rgb in (255 * linear.T ** (1 / 2.2)).round().astype("u1")]


def hierarchy_of(subject: Subject) -> Hierarchy:
    """The clustering's own if the groups are its types, and otherwise a new one."""
    groups, joins = subject.groups, _inherited_joins(subject)
    classes = None if joins is None else subject.own_labels("prommt_class")
    inherited = joins is not None and classes is not None
    if joins is None:
        joins = _fitted_joins(subject)
    count = len(groups.categories)
    order = leaves(joins, count)
    place = np.r_[np.argsort(order), np.arange(count, 2 * count)]
    joins = [(int(place[left]), int(place[right]), height) for left, right, height in joins]
    types = groups.reorder_categories(groups.categories[order])
    if classes is not None:
        along = pd.unique(counterparts(types, classes))
        classes = classes.reorder_categories(classes.categories[along])
    else:
        branches = np.zeros(1, int)
        if count > 1:
            branches = _core.cut_tree(np.array(joins)[:, :2], round(count**0.5))
        codes, found = pd.factorize(branches)
        names = [f"Branch {k + 1}" for k in range(len(found))]
        classes = pd.Categorical.from_codes(codes[types.codes], names)
    return Hierarchy(types, classes, joins, inherited)


def leaves(joins: list[Join], count: int) -> list[int]:
    """The leaves from left to right."""
    order, pending = [], [2 * count - 2]
    while pending:
        if (node := pending.pop()) < count:
            order.append(node)
        else:
            pending += joins[node - count][1::-1]
    return order


def _inherited_joins(subject: Subject) -> list[Join] | None:
    """The clustering's tree with each type as one leaf, unless the labels have since changed."""
    groups, clusters, result = subject.groups, subject.clusters, subject.clustering
    types, classes = subject.own_labels(TYPE), subject.own_labels("prommt_class")
    if clusters is None or types is None or classes is None or "linkage" not in result:
        return None
    count, linkage = len(groups.categories), result["linkage"]
    nested = [(types, groups), (groups, types), (groups, classes), (clusters, groups)]
    listed = clusters.categories.get_indexer(result["clusters"]["cluster"].astype(str))
    if not (len(linkage) + 1 == len(listed) == len(clusters.categories)) or (listed < 0).any():
        return None
    if any((counterparts(*pair) < 0).any() for pair in nested):
        return None
    nodes, joins = counterparts(clusters, groups)[listed].tolist(), []
    for left, right, height, _ in linkage:
        first, second = nodes[int(left)], nodes[int(right)]
        if first != second:
            joins.append((first, second, float(height)))
        nodes.append(first if first == second else count + len(joins) - 1)
    return joins if len(joins) == count - 1 else None


def _fitted_joins(subject: Subject) -> list[Join]:
    if len(subject.groups.categories) == 1:
        return []
    sample = subject.sample
    design = sample.design(subject.batches_of(subject.sample_rows))
    codes = subject.sample_codes(subject.groups)
    # The tree weighs groups by their size, and would join two rare ones before two alike.
    codes[np.delete(np.arange(len(codes)), sample.sample(1, subject.seed, codes, _TREE_CELLS))] = -1
    model = _core.fit_model(sample.source.core, codes, design, subject.seed, sample.execution)
    joins = _core.cluster_tree(model, sample.execution)["joins"]
    return [(int(left), int(right), float(height)) for left, right, height in joins]
