"""Lend a matrix in memory to the compiled core."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from neurocensus import _core
from neurocensus.errors import InputError


def borrow(matrix: Any) -> _core.Counts:
    """View cells x genes counts. Contiguous dense, CSR and CSC matrices are not copied."""
    if not sp.issparse(matrix):
        values = _native(np.asarray(matrix))
        if values.ndim != 2:
            raise InputError(f"Counts must be a cells x genes matrix, not of shape {values.shape}.")
        return _core.Counts.dense(values)
    if matrix.format not in ("csr", "csc"):
        matrix = matrix.tocsr()
    indices, offsets = (
        _native(a if a.dtype in (np.int32, np.int64) else a.astype(np.int64))
        for a in (matrix.indices, matrix.indptr)
    )
    num_cells, num_genes = matrix.shape
    by_cell = matrix.format == "csr"
    return _core.Counts.sparse(
        num_cells, num_genes, by_cell, _native(matrix.data), indices, offsets
    )


def _native(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind not in "biuf":
        raise InputError(f"Counts must be numbers, not {array.dtype}.")
    if array.dtype in (bool, np.float16, np.longdouble) or not array.dtype.isnative:
        return array.astype(np.float32)
    return array if array.flags.forc and array.flags.aligned else array.copy()
