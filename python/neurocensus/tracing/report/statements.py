"""What the report says about each comparison of groups."""

from typing import Any

import pandas as pd

from neurocensus.tracing.statistics.testing import LEVEL

#: The least change that could be found is stated for this many of the largest areas.
_LARGEST = 20


def ranked(rows: pd.DataFrame) -> pd.DataFrame:
    """The whole brain; then relative findings, then others, by the cells that they concern."""
    changed = rows.reindex(columns=["relative_cells_changed", "cells_changed"]).abs()
    concerned = changed["relative_cells_changed"].where(
        rows["relative_differs"], changed["cells_changed"]
    )
    found = rows["relative_differs"] | rows["differs"]
    keys = pd.DataFrame(
        {
            "whole": rows["area"] == "inputs",
            "relative": rows["relative_differs"],
            "found": found,
            "cells": concerned.where(found).fillna(rows["cells"]),
        }
    )
    return rows.loc[keys.sort_values(list(keys), ascending=False, kind="stable").index]


def comparisons(table: pd.DataFrame, by: list[str]) -> list[dict[str, Any]]:
    """For each pair of groups or term: the whole brain's row, and the findings among the areas."""
    summaries = []
    for _, rows in table.groupby(by, sort=False):
        areas = ranked(rows)[1:]
        tested = rows.dropna(subset="p")
        relative = areas[areas["relative_differs"]]
        largest = areas.nlargest(_LARGEST, "cells").reindex(columns=["relative_detectable"])
        slopes = tested.reindex(columns=["interaction_q"])["interaction_q"] < LEVEL
        summaries.append(
            {
                "whole": rows.iloc[0].to_dict(),
                "tested": len(tested) > 0,
                "confounded": len(tested) > 0 and tested["confounded"].all(),
                "compared": areas["relative_p"].notna().sum(),
                "found": len(relative),
                "leading": relative[:8].to_dict("records"),
                "in_counts": list(areas["area"][areas["differs"]]),
                "detectable": largest["relative_detectable"].dropna().median(),
                "unequal_slopes": list(tested["area"][slopes]),
            }
        )
    return summaries
