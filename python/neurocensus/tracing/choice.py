"""Which columns are areas. The atlas or the user says; where neither does, the user is asked."""

from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.tracing.anatomy import split_side
from neurocensus.tracing.areas import Areas, sites_of
from neurocensus.tracing.atlas import Atlas
from neurocensus.tracing.checks import Names, as_list
from neurocensus.tracing.columns import BRAIN, INPUTS, STARTERS, is_remainder, is_share, not_counts

UNKNOWN = "not in the atlas"
_FIXED = {BRAIN: "brain", STARTERS: "starters", INPUTS: "whole brain"}


class Choice:
    """The columns of a table that count input cells, and why each of the others does not."""

    def __init__(
        self, table: pd.DataFrame, covariates: list[str], areas: Names | None, atlas: Atlas | None
    ) -> None:
        self._columns, self._listed = list(table), areas is not None
        free = [name for name in table if name not in _FIXED and name not in covariates]
        known = sites_of(free, atlas) if atlas else {}
        self._reasons = not_counts(table, known)
        self._reasons |= dict.fromkeys(covariates, "named as a covariate")
        possible = [name for name in free if name not in self._reasons]
        self._wanted = [
            name
            for label in as_list(areas)
            for name in _expanded(label, possible, table)
            if name not in _FIXED
        ]
        if shares := list(filter(is_share, self._wanted)):
            raise InputError(f"{shares[0]!r} holds percentages or fractions. Give counts of cells.")
        #: Listed names that are no columns, but may be regions of the atlas.
        self.regions = [name for name in self._wanted if name not in table]
        self.counted = possible
        if self._listed:
            rooted = atlas and any(len(atlas.lineage(s.region)) == 1 for s in known.values())
            sided = [name for name in possible if split_side(name)[0] in self.regions]
            around = [name for name in possible if name in known] if self.regions or rooted else []
            columns = [name for name in self._wanted if name in table]
            self.counted = list(dict.fromkeys([*columns, *sided, *around]))
        # A lab's own names may be the atlas's by chance: V3 and V4 are ventricles there.
        judged = [n for n in dict.fromkeys([*possible, *self.counted]) if not is_remainder(n)]
        self.in_atlas = 2 * sum(name in known for name in judged) > len(judged)
        self.has_left = {"left", "right"} <= {split_side(name)[1] for name in self.counted}

    def without_unknown(self, layout: Areas, total: np.ndarray | None) -> Areas:
        """Settle the columns that the atlas does not know, or ask about them."""
        placed = {*layout.sites, *layout.parts}
        unknown = [name for name in layout.counts if name not in placed and not is_remainder(name)]
        summed = layout.own.sum(axis=1).to_numpy()
        if not unknown or (total is not None and np.allclose(summed, total, equal_nan=True)):
            return layout
        if total is None and not layout.roots:
            cause = "The whole brain is the sum of the areas"
        elif self.in_atlas:
            self._reasons |= dict.fromkeys(unknown, UNKNOWN)
            kept = layout.counts.drop(columns=unknown)
            return Areas(kept, layout.sites, layout.atlas, layout.nested)
        elif total is not None and np.mean(summed > 1.01 * total) > 0.5:
            cause = f"The columns add up to more than {INPUTS!r}"
        else:
            return layout
        raise InputError(
            f"{cause}, and the atlas does not say whether these are areas: {listing(unknown, 20)}. "
            "List the areas with --areas (areas= in Python; '*' takes them all), leave other "
            "columns out with --ignore, or give your --atlas."
        )

    def listed_members(self, layout: Areas, origins: dict[str, list[str]]) -> dict[str, list[str]]:
        """Each listed area, with the columns that add up to it."""
        members: dict[str, list[str]] = {}
        for name in self._wanted:
            made = [new for new in origins if name in (*origins[new], split_side(new)[0])]
            columns = [name] if name in layout.counts else made
            if not (found := {column: [column] for column in columns} or layout.named(name)):
                raise InputError(
                    f"The table has no column {name!r}. It has {listing(self._columns, 60)}."
                )
            members |= found
        return members

    def roles(
        self, layout: Areas, members: dict[str, list[str]], origins: dict[str, list[str]]
    ) -> pd.DataFrame:
        """``column``, ``role`` and ``reason`` for each column of the table."""
        roles = dict.fromkeys(layout.counts, ("remainder", "counted in the whole brain only"))
        roles |= {n: ("pooled", f"contains {listing(parts)}") for n, parts in layout.parts.items()}
        if INPUTS not in self._columns:
            roles |= dict.fromkeys(layout.roots, ("whole brain", ""))
        for area, columns in members.items():
            inside = set().union(*map(layout.contents, columns))
            roles |= dict.fromkeys(inside, ("part", f"within {area}"))
        if self._listed:
            roles = {name: role for name, role in roles.items() if role[0] == "whole brain"}
        roles |= {area: ("area", "") for area in members if members[area] == [area]}
        for new, columns in origins.items():
            roles |= dict.fromkeys(columns, roles[new]) if new in roles else {}
        if not self._listed:
            roles = {name: ("covariate", why) for name, why in self._reasons.items()} | roles
        roles |= {name: (role, "") for name, role in _FIXED.items()}
        other = ("not listed", "") if self._listed else ("covariate", UNKNOWN)
        rows = [(name, *roles.get(name, other)) for name in self._columns]
        return pd.DataFrame(rows, columns=["column", "role", "reason"])


def _expanded(label: str, possible: list[str], table: pd.DataFrame) -> list[str]:
    if label in table or "*" not in label:
        return [label]
    found = [name for name in possible if fnmatchcase(name, label)]
    return [name for name in found if label != "*" or not is_remainder(name)] or [label]
