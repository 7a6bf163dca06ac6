"""What the page's map draws, packed so that the page stays small however many cells there are."""

import base64
import zlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from neurocensus.reports.cells.subject import Subject

_MAX_CELLS = 150_000
_MAX_GENES = 3000
_MAX_GENE_VALUES = 30_000_000
_MAX_GENE_BYTES = 10_000_000
_MAX_NAME_BYTES = 3_000_000
#: A gene's scaled count x is stored as this many times log2(1 + x), rounded up.
_LEVELS_PER_DOUBLING = 4
#: The 16-bit value of a missing label or place.
_MISSING = 65535


class Packer:
    """Packs values by row for the cells that are drawn. Those of the sample come first, since
    genes are known for them alone."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        first = subject.sample_rows
        others = np.delete(np.arange(len(subject.data)), first)
        count = int(np.clip(_MAX_CELLS - len(first), 0, len(others)))
        chosen = np.random.default_rng(subject.seed).choice(others, count, replace=False)
        self._rows = np.r_[first, np.sort(chosen)]

    def __len__(self) -> int:
        return len(self._rows)

    def places(self, places: np.ndarray) -> list[str]:
        """x and y, centred in a square."""
        places = places[self._rows].astype(float)
        known = np.isfinite(places).all(axis=1)
        if known.any():
            places -= (places[known].min(axis=0) + places[known].max(axis=0)) / 2
            places = 0.5 + places / max(2 * np.abs(places[known]).max(), 1e-9)
        return [_pack_words(np.where(known, axis * (_MISSING - 1), _MISSING)) for axis in places.T]

    def labels(self, labels: pd.Categorical) -> str:
        return _pack_words(labels.codes[self._rows].astype(int) % (_MISSING + 1))

    def numbers(self, values: np.ndarray) -> dict[str, Any]:
        """Bytes that index a table of quantiles, which suits any scale. The last means missing."""
        values = values[self._rows]
        known = np.sort(values[np.isfinite(values)]) if np.isfinite(values).any() else np.zeros(1)
        table = known[np.linspace(0, len(known) - 1, 255).round().astype(int)].astype(float)
        codes = np.searchsorted((table[1:] + table[:-1]) / 2, values)
        codes = np.where(np.isfinite(values), codes, 255).astype("u1")
        return {"codes": _pack(codes.tobytes()), "table": [float(f"{v:.4g}") for v in table]}

    def names(self) -> str | None:
        names = self._subject.adata.obs_names[self._subject.data.cells[self._rows]]
        text = _pack("\0".join(map(str, names.tolist())).encode(), zlib.Z_DEFAULT_STRATEGY)
        return text if len(text) <= _MAX_NAME_BYTES else None

    def genes(self, genes: np.ndarray) -> dict[str, Any]:
        """As many of these positions in ``var`` as there is room for."""
        sample = self._subject.sample
        genes = pd.unique(genes)[: min(_MAX_GENES, _MAX_GENE_VALUES // len(sample))]
        levels = np.empty((len(genes), len(sample)), "u1")

        def fill(first: int) -> None:
            rows = np.arange(first, min(first + 512, len(sample)))
            counts = sample.read(rows, genes)
            scales = np.repeat(1 / sample.depths[rows].astype("f4"), np.diff(counts.indptr))
            found = _LEVELS_PER_DOUBLING * np.log2(1 + counts.data * scales)
            counts.data = np.ceil(found).astype("u1")
            levels[:, first : first + len(rows)] = counts.toarray().T

        with ThreadPoolExecutor(sample.execution.num_threads or None) as pool:
            list(pool.map(fill, range(0, len(sample), 512)))
            parts = np.array_split(levels, 32)
            texts = [t for part in pool.map(lambda p: list(map(_pack, p)), parts) for t in part]
        fitting = np.cumsum([len(text) for text in texts]) <= _MAX_GENE_BYTES
        return {
            "size": len(sample),
            "levelsPerDoubling": _LEVELS_PER_DOUBLING,
            "levels": dict(zip(genes[fitting].tolist(), texts, strict=False)),
        }


def side_by_side(places: np.ndarray, sections: pd.Categorical) -> np.ndarray:
    """Sections that each have their own coordinates would overlap, so they are put in a grid."""
    by_section = pd.DataFrame(places).groupby(sections.codes)
    low, high = by_section.min(), by_section.max()
    whole = (high.max() - low.min()).prod()
    if not (high - low).prod(axis=1).sum() > 1.2 * whole > 0:
        return places
    pitch = 1.08 * (high - low).max().to_numpy()
    across = max(1, round((len(low) * pitch[1] / pitch[0]) ** 0.5))
    slots = low.index.get_indexer(sections.codes)
    return places - low.to_numpy()[slots] + pitch * np.c_[slots % across, -(slots // across)]


def _pack_words(values: np.ndarray) -> str:
    """16-bit values, with all the low bytes before the high ones, which compress better."""
    return _pack(np.round(values).astype("<u2").view("u1").reshape(-1, 2).T.tobytes())


def _pack(content: Any, strategy: int = zlib.Z_RLE) -> str:
    """Deflate and base 64. Noise holds no long repeats, and seeking them is slow."""
    packer = zlib.compressobj(1, strategy=strategy)
    return base64.b64encode(packer.compress(content) + packer.flush()).decode("ascii")
