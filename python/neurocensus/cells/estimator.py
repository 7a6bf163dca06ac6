"""ProMMT as a scikit-learn estimator."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_array, check_is_fitted

from neurocensus import defaults
from neurocensus.cells import fitting, inputs, mapping
from neurocensus.cells.model import CellModel
from neurocensus.cells.storage import Source, open_source
from neurocensus.cells.tables import FLAGS
from neurocensus.errors import InputError
from neurocensus.execution import execution


class ProMMT(ClusterMixin, BaseEstimator):
    """Cluster cells by their raw counts, with no resolution to tune.

    Counts are cells x genes: an array, a sparse matrix, a Dask array, a DataFrame or an AnnData.
    The last two name their genes, which `predict` then matches by name. The parameters are those
    of `neurocensus.tl.cluster`.

    Attributes
    ----------
    labels_, types_, classes_
        Each cell's cluster, type and class; -1 for an empty droplet.
    flags_, doublet_scores_
        ``"empty"``, ``"doublet"``, ``"damaged"`` or ``""``, and the probability of a doublet.
    probabilities_, runners_up_
        The probability of each cell's cluster, and its second-best cluster.
    n_clusters_, n_iter_, score_
        The number of clusters and of rounds, and the penalised log-likelihood.
    clusters_, genes_, pairs_, states_
        Tables, as the ``cluster`` command writes them.
    model_
        The fitted model, with ``types`` for each cluster and the tree as ``linkage``.
    """

    def __init__(
        self,
        *,
        preset: str = "standard",
        rounds: int = defaults.CLUSTERING.rounds,
        min_cells: int = defaults.CLUSTERING.min_cells,
        num_genes: int = defaults.CLUSTERING.num_genes,
        flag_cells: bool = True,
        assume_counts: bool = False,
        memory: float = defaults.MEMORY,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.preset = preset
        self.rounds = rounds
        self.min_cells = min_cells
        self.num_genes = num_genes
        self.flag_cells = flag_cells
        self.assume_counts = assume_counts
        self.memory = memory
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None, *, batches: Any = None, init: Any = None) -> Self:
        """Cluster ``X``. ``batches`` and ``init`` (labels to start from) have a value per cell."""
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        keys = None if batches is None else "batches", None if init is None else "init"
        options = fitting.Options(
            self.preset,
            self.rounds,
            self.min_cells,
            self.num_genes,
            int(seed),
            *keys,
            self.flag_cells,
        )
        with self._open(X, reset=True) as (source, names):
            names = _with_labels(names, X, batches=batches, init=init)
            result = fitting.fit(source, names, options, n_jobs=self.n_jobs, memory=self.memory)
        self.model_ = result.model
        self.labels_, self.types_, self.classes_, self.runners_up_ = (
            _codes(result.cells[name]) for name in ("cluster", "type", "class", "runner_up")
        )
        self.flags_ = np.array([*FLAGS, ""])[_codes(result.cells["flag"])]
        self.doublet_scores_ = result.cells["doublet_score"].to_numpy()
        self.states_ = result.states
        self.probabilities_ = result.cells["probability"].to_numpy()
        self.clusters_, self.genes_, self.pairs_ = result.clusters, result.genes, result.pairs
        self.n_clusters_ = len(result.clusters)
        self.n_iter_, self.score_ = result.summary["rounds"], result.summary["score"]
        return self

    def predict(self, X: Any, *, batches: Any = None) -> np.ndarray:
        """Each new cell's cluster, or -1 if it is empty or fits none."""
        check_is_fitted(self)
        with self._open(X, reset=False) as (source, names):
            names = _with_labels(names, X, batches=batches)
            batch_key = None if batches is None else "batches"
            by_name = _gene_names(X) is not None and hasattr(self, "feature_names_in_")
            places = mapping.gene_places(self.model_, names) if by_name else None
            running = execution(self.n_jobs)
            found = mapping.map_cells(
                self.model_, source, names, running, places, batch_key, flag_cells=self.flag_cells
            )
        return np.append(self.model_.clusters.codes, -1)[found["labels"]].astype(np.int64)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as a ``model.h5``."""
        check_is_fitted(self)
        self.model_.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """An estimator that predicts with the model in a ``model.h5``."""
        estimator = cls()
        estimator.model_ = model = CellModel.load(path)
        estimator.n_clusters_ = len(model.clusters.categories)
        estimator.n_features_in_ = len(model.gene_names)
        estimator.feature_names_in_ = np.array(model.gene_names, dtype=object)
        return estimator

    @contextmanager
    def _open(self, X: Any, *, reset: bool) -> Iterator[tuple[Source, AnnData]]:
        """The counts, and an AnnData without them that names their genes."""
        names = _gene_names(X)
        settings: dict[str, Any] = {"n_jobs": self.n_jobs, "memory": self.memory}
        if isinstance(X, AnnData):
            opened = inputs.open_counts(X, assume_counts=True, **settings)
        elif hasattr(X, "dask") or hasattr(X, "group"):
            opened = open_source(X, **settings)
        else:
            checks = {"accept_sparse": ("csr", "csc"), "ensure_non_negative": True}
            opened = open_source(check_array(X, **checks, estimator=self), **settings)
        with opened as source:
            num_cells, num_genes = source.shape
            if reset:
                self.n_features_in_ = num_genes
                self.__dict__.pop("feature_names_in_", None)
                if names is not None:
                    self.feature_names_in_ = np.array(names, dtype=object)
            elif num_genes != self.n_features_in_ and (
                names is None or not hasattr(self, "feature_names_in_")
            ):
                raise InputError(
                    f"X has {num_genes} features, but ProMMT is expecting {self.n_features_in_} "
                    "features as input. Name the genes, in a DataFrame or AnnData, to match them."
                )
            if not self.assume_counts:
                inputs.check_counts(source)
            numbered = pd.RangeIndex(num_genes).astype(str)
            var = X.var if isinstance(X, AnnData) else pd.DataFrame(index=names or numbered)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about duplicate names, which are allowed
                described = AnnData(shape=(num_cells, num_genes))
                described.var = var
            yield source, described

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        return tags


def _gene_names(X: Any) -> list[str] | None:
    names = X.var_names if isinstance(X, AnnData) else getattr(X, "columns", None)
    return list(names) if names is not None and all(isinstance(n, str) for n in names) else None


def _with_labels(adata: AnnData, X: Any, **labels: Any) -> AnnData:
    """``adata`` with these columns. A Series goes by its index if ``X`` names its cells."""
    cells = X.obs_names if isinstance(X, AnnData) else X.index if hasattr(X, "iloc") else None
    for name, values in labels.items():
        if values is None:
            continue
        values = values if cells is None else inputs.aligned(values, name, cells)
        if len(values) != adata.n_obs:
            raise InputError(f"{name} has {len(values):,} values for {adata.n_obs:,} cells.")
        adata.obs[name] = pd.Categorical(values)
    return adata


def _codes(column: pd.Series) -> np.ndarray:
    return column.cat.codes.to_numpy(np.int64)
