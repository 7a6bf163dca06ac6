"""What the page's map draws, packed so that the page stays small however many cells there are."""

import base64
import zlib
from typing import Any

import numpy as np
from matplotlib.colors import to_hex

from neurocensus.cells.lookup import (
    CLUSTER,
    TYPE,
    colours_of,
    label_places,
    labels_of,
    titles_of,
)
from neurocensus.cells.selection import Selection

_MAX_CELLS = 250_000
_CELLS_PER_CLUSTER = 200
_MAX_GENES = 3000
_MAX_GENE_VALUES = 150_000_000
_MAX_GENE_BYTES = 12_000_000
_MAX_NAME_BYTES = 4_000_000
_MAX_BATCHES = 5000
#: A gene's scaled count x is stored as this many times log2(1 + x), rounded up.
_LEVELS_PER_DOUBLING = 4


def map_payload(data: Selection, genes: np.ndarray, listed: set[int]) -> dict[str, Any]:
    """The cells to draw, their labels and factor, and as many of ``genes`` as there is room for.
    The menu offers those that are ``listed``; the rest are found by typing."""
    adata = data.adata
    rows = data.sample(_MAX_CELLS, 0, data.labels(CLUSTER).codes, _CELLS_PER_CLUSTER)
    order = np.random.default_rng(0).permutation(len(rows))  # No cluster hides another.
    cells = data.cells[rows[order]]
    places = adata.obsm["X_nbtsne"][cells].astype(float)
    places -= (places.min(axis=0) + places.max(axis=0)) / 2
    places = 0.5 + places / max(2 * np.abs(places).max(), 1e-9)

    keys = {"Cluster": CLUSTER, "Type": TYPE}
    batch_key = adata.uns["prommt"]["params"].get("batch_key")
    if batch_key is not None and 1 < adata.obs[batch_key].nunique() <= _MAX_BATCHES:
        keys["Batch"] = batch_key
    factor = adata.obsm["X_nbfactors"][cells, 0]
    reach = float(np.quantile(np.abs(factor), 0.99)) or 1.0
    extreme = float(np.abs(factor).max()) or 1.0
    names = _pack("\n".join(" ".join(n.split()) for n in adata.obs_names[cells]).encode(), True)
    return {
        "size": len(cells),
        "x": _pack_words(places[:, 0] * 65535),
        "y": _pack_words(places[:, 1] * 65535),
        "names": names if len(names) <= _MAX_NAME_BYTES else None,
        "labellings": [_labelling(data, name, key, cells, places) for name, key in keys.items()],
        "factor": {
            "values": _pack_words(32768 + 2000 * factor / extreme),
            "step": extreme / 2000,
            "reach": reach,
        },
        "levelsPerDoubling": _LEVELS_PER_DOUBLING,
        "genes": _genes(data, rows, order, genes[: min(_MAX_GENES, _MAX_GENE_VALUES // len(rows))]),
        "listed": sorted(map(int, listed)),
    }


def _labelling(
    data: Selection, name: str, key: str, cells: np.ndarray, places: np.ndarray
) -> dict[str, Any]:
    groups = labels_of(data.adata, key)
    anchors = label_places(places, groups[cells])
    return {
        "name": name,
        "labels": list(groups.categories),
        "titles": list(titles_of(data.adata, key)),
        "colours": [to_hex(colour) for colour in colours_of(data.adata, key).values()],
        "sizes": groups.value_counts().tolist(),
        "anchors": [
            [int(groups.categories.get_loc(group)), round(x, 5), round(y, 5)]
            for group, x, y in anchors.itertuples()
        ],
        "codes": _pack_words(groups.codes[cells].astype(int) % 65536),
    }


def _genes(
    data: Selection, rows: np.ndarray, order: np.ndarray, genes: np.ndarray
) -> list[dict[str, Any]]:
    levels = np.empty((len(genes), len(rows)), "u1")
    for block, counts in data.blocks(rows, genes, "Packing the report"):
        scaled = counts.data / np.repeat(data.depths[block], np.diff(counts.indptr))
        counts.data = np.ceil(_LEVELS_PER_DOUBLING * np.log2(1 + scaled)).astype("u1")
        first = np.searchsorted(rows, block[0])
        levels[:, first : first + len(block)] = counts.toarray().T
    packed, room = [], _MAX_GENE_BYTES
    for gene, values in zip(genes, levels, strict=True):
        text = _pack(values[order].tobytes())
        if (room := room - len(text)) < 0:
            break
        packed.append({"position": int(gene), "name": data.adata.var_names[gene], "levels": text})
    return packed


def _pack_words(values: np.ndarray) -> str:
    """16-bit values, with all the low bytes before the high ones, which compress better."""
    return _pack(np.round(values).astype("<u2").view("u1").reshape(-1, 2).T.tobytes())


def _pack(content: bytes, repetitive: bool = False) -> str:
    """Deflate and base 64. Noise holds no long repeats, and seeking them is slow."""
    packer = zlib.compressobj(strategy=zlib.Z_DEFAULT_STRATEGY if repetitive else zlib.Z_RLE)
    return base64.b64encode(packer.compress(content) + packer.flush()).decode("ascii")
