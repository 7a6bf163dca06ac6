"""Which results in ``uns`` describe a column of labels, and so lapse when it is replaced."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

_BY_GROUP = {"names", "pairs", "linkage", "connectivities"}
"""Fields that make a result one about each group: markers, verdicts, a tree or PAGA."""


def derived_from(uns: Mapping[str, Any], columns: Collection[str]) -> list[str]:
    """The keys of colours, trees, markers and verdicts of these columns of ``obs``."""
    named = {key for c in columns for key in (f"{c}_colors", f"{c}_sizes", f"dendrogram_{c}")}
    return [
        key for key, result in uns.items() if key in named or set(_groupings(result)) & {*columns}
    ]


def _groupings(result: Any) -> list[str]:
    """The columns that a result names, in the places where scanpy and `nc.tl` put them."""
    if not isinstance(result, Mapping) or not _BY_GROUP & result.keys():
        return []
    params = result["params"] if isinstance(result.get("params"), Mapping) else {}
    named = [result.get("groupby"), result.get("groups"), params.get("groupby")]
    lists = [[name] if isinstance(name, str) else name for name in named]
    return [str(name) for names in lists if isinstance(names, Iterable) for name in names]
