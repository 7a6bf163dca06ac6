"""Which results in ``uns`` describe a column of labels, and so lapse when it is replaced."""

from collections.abc import Collection, Mapping
from typing import Any


def derived_from(uns: Mapping[str, Any], columns: Collection[str]) -> list[str]:
    """The keys of colours, trees, markers, verdicts and checks of these columns of ``obs``."""
    named = {key for c in columns for key in (f"{c}_colors", f"{c}_sizes", f"dendrogram_{c}")}
    return [
        key for key, result in uns.items() if key in named or set(_groupings(result)) & {*columns}
    ]


def _groupings(result: Any) -> list[str]:
    """The columns that a result names, in the places where scanpy and `nc.tl` put them."""
    if not isinstance(result, Mapping):
        return []
    params = result.get("params")
    named = [result.get("groupby"), result.get("groups")]  # a dendrogram, and PAGA
    named.append(params.get("groupby") if isinstance(params, Mapping) else None)
    lists = [[name] if isinstance(name, str) else name for name in named]
    return [str(name) for names in lists if hasattr(names, "__iter__") for name in names]
