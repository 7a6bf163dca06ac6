"""The last step of every reader: a matrix and its names become an AnnData."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from neurocensus.errors import InputError


def annotations(names: Iterable[Any], columns: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """A table for obs or var."""
    return pd.DataFrame(dict(columns or {}), index=pd.Index(list(map(str, names)), dtype=object))


def assemble(matrix: Any, obs: pd.DataFrame, var: pd.DataFrame, where: object) -> AnnData:
    """Cells x genes as CSR, with whole counts as 32-bit integers and fractional ones as read."""
    if matrix.shape != (len(obs), len(var)):
        raise InputError(
            f"{where} is damaged: its matrix is {matrix.shape[0]:,} x {matrix.shape[1]:,}, but it "
            f"names {len(obs):,} cells and {len(var):,} genes."
        )
    counts = sp.csr_matrix(matrix)
    counts.data = compact(counts.data)
    counts.sum_duplicates()
    return AnnData(counts, obs=obs, var=var)


def compact(values: np.ndarray) -> np.ndarray:
    """The same values as int32, if that loses nothing."""
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int32, copy=False)
    return whole if whole is values or np.array_equal(whole, values) else values
