"""Whether files that were given together are batches of one tissue, or different populations."""

import warnings

import numpy as np
import pandas as pd

from neurocensus.cells import clustering
from neurocensus.cells.storage import Source, open_source

_PILOT_CELLS = 3000
_LEAST_PER_SAMPLE = 100
_PRESENT = 0.02  # a type's share of a sample's cells
_IMPURITY = 0.1  # the share of other types that a sorted population may hold


def are_batches(
    source: Source,
    samples: pd.Categorical,
    genes: np.ndarray,
    seed: int,
    n_jobs: int | None,
) -> bool:
    """Whether most samples share several types with others, in a trial on some of their cells.

    A shift is a batch effect if several types have it in common. In a sample of one type it
    cannot be told from the type itself, and removing it would merge sorted populations.
    """
    random = np.random.default_rng(seed)
    each = max(_LEAST_PER_SAMPLE, _PILOT_CELLS // len(samples.categories))
    members = (np.flatnonzero(samples.codes == code) for code in range(len(samples.categories)))
    cells = np.sort(np.concatenate([random.permutation(own)[:each] for own in members]))
    with open_source(source.rows(cells)) as pilot, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the run itself gives any note
        found = clustering.cluster(
            pilot,
            clustering.Options(seed=seed),
            gene_names=list(map(str, range(len(genes)))),
            gene_mask=genes,
            batches=samples[cells],
            n_jobs=n_jobs,
        )
    shares = pd.crosstab(samples[cells], found.cells["type"].array, normalize="index").to_numpy()
    shared = shares * ((shares >= _PRESENT).sum(axis=0) > 1)
    return bool(np.mean(shared.sum(axis=1) - shared.max(axis=1) >= _IMPURITY) >= 0.5)
