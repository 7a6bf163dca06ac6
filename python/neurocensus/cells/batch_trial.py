"""Whether files that were given together are batches of one tissue, or different populations."""

import warnings

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import fitting, inputs
from neurocensus.cells.storage import Source, open_source

_PILOT_CELLS = 3000
_LEAST_PER_SAMPLE = 100
_PRESENT = 0.02  # a type's share of a sample's cells
_IMPURITY = 0.1  # the share of other types that a sorted population may hold


def are_batches(source: Source, adata: AnnData, key: str, seed: int, n_jobs: int | None) -> bool:
    """Whether most samples share several types with others, in a trial on some of their cells.

    A shift is a batch effect if several types have it in common. In a sample of one type it
    cannot be told from the type itself, and removing it would merge sorted populations.
    """
    samples = inputs.groups(adata, key)
    cells = _core.draw(
        samples.codes, 0, max(_LEAST_PER_SAMPLE, _PILOT_CELLS // len(samples.categories)), seed
    )
    if inputs.is_measurement(samples.categories, np.bincount(samples.codes[cells])):
        return False
    with open_source(source.rows(cells)) as pilot, warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the run itself gives any note
        part = AnnData(obs=adata.obs.iloc[cells][[key]], var=adata.var)
        found = fitting.fit(pilot, part, fitting.Options(seed=seed, batch_key=key), n_jobs=n_jobs)
    shares = pd.crosstab(samples[cells], found.cells["type"].array, normalize="index").to_numpy()
    shared = shares * ((shares >= _PRESENT).sum(axis=0) > 1)
    return bool(np.mean(shared.sum(axis=1) - shared.max(axis=1) >= _IMPURITY) >= 0.5)
