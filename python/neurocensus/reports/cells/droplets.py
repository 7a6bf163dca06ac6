"""How many barcodes were flagged, and the curves of their counts against their rank."""

from typing import Any

import numpy as np

from neurocensus.reports.cells.subject import Subject

_MOST_CURVES = 12
_POINTS = 250


def flag_counts(subject: Subject) -> dict[str, int] | None:
    """None if nothing was checked, as under the paper preset."""
    scores = subject.own_numbers("doublet_score")
    scored = scores is not None and np.nansum(scores) > 0
    if subject.flags is None or (subject.flags.isna().all() and not scored):
        return None
    return dict.fromkeys(["empty", "doublet", "damaged"], 0) | {
        flag: int(size) for flag, size in subject.flags.value_counts().items()
    }


def rank_curves(subject: Subject) -> list[dict[str, Any]]:
    """For each batch, or for all if there are many: points of rank, counts and whether it is a
    cell."""
    counts, batches = subject.own_numbers("counts"), subject.batches
    if counts is None:
        counts = np.zeros(subject.adata.n_obs)
        counts[subject.data.cells] = subject.data.totals
    called = np.ones(len(counts), bool) if subject.flags is None else subject.flags != "empty"
    parts = {"All barcodes": counts > 0}
    if batches is not None and len(batches.categories) <= _MOST_CURVES:
        parts = {name: (batches == name) & (counts > 0) for name in batches.categories}
    curves = []
    for name, among in parts.items():
        order = np.flatnonzero(among)[np.argsort(-counts[among], kind="stable")]
        if len(order):
            spaced = np.r_[
                np.geomspace(1, len(order), _POINTS), np.linspace(1, len(order), _POINTS)
            ]
            ranks = np.unique(spaced.round().astype(int))
            points = np.c_[ranks, np.ceil(counts[order[ranks - 1]]), called[order[ranks - 1]]]
            curves.append({"name": name, "points": points.astype(int).tolist()})
    return curves
