"""nbtSNE: a map of the cells."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core
from neurocensus.cells import inputs
from neurocensus.cells.annotations import CLUSTER, check_whole, choose, leaf_order, result_keys
from neurocensus.cells.selection import Restriction, Selection, select
from neurocensus.errors import InputError
from neurocensus.execution import ProgressCallback

_METRICS = {
    "nb": _core.Metric.negative_binomial,
    "euclidean": _core.Metric.euclidean,
    "log": _core.Metric.log_euclidean,
}
_PSEUDOCOUNTS = {"standard": 0.375, "paper": 0.1}
_SAMPLED_CELLS = 30_000
_VARIABLE_GENES = 2000
_FEWEST_SELECTED = 100
_MAX_COORDINATES = 500_000_000


@dataclass(frozen=True)
class MapOptions:
    """See `nbtsne`."""

    preset: str = "standard"
    metric: str = "nb"
    n_components: int | None = None
    perplexity: float = 15
    groupby: str = CLUSTER
    guided: bool = True
    batch_key: str | None = None
    use_rep: str | None = None
    n_iter: int = 500
    exaggeration: float = 1
    method: str = "auto"
    random_state: int = 0

    def __post_init__(self) -> None:
        choose("preset", self.preset, _PSEUDOCOUNTS)
        choose("metric", self.metric, _METRICS)
        choose("method", self.method, _core.Repulsion.__members__)
        check_whole("n_components", self.n_components or 0, 0, 500)
        check_whole("n_iter", self.n_iter, 0, 1_000_000)
        check_whole("random_state", self.random_state, 0, 2**32 - 1)
        for name, least in {"perplexity": 1, "exaggeration": 0.1}.items():
            if not least <= (value := getattr(self, name)) <= 1000:
                raise InputError(f"{name} must be between {least} and 1000, not {value}.")

    def for_core(self) -> _core.TsneOptions:
        options = _core.TsneOptions()
        options.repulsion, options.seed = _core.Repulsion[self.method], self.random_state
        options.iterations, options.exaggeration = self.n_iter, self.exaggeration
        return options


def nbtsne(
    adata: AnnData,
    *,
    preset: Literal["standard", "paper"] = "standard",
    genes: Literal["variable", "selected", "all"] | Sequence[str] | None = None,
    metric: Literal["nb", "euclidean", "log"] = "nb",
    n_components: int | None = None,
    perplexity: float = 15,
    init: Literal["tree", "pca"] | np.ndarray | None = None,
    groupby: str = CLUSTER,
    guided: bool = True,
    batch_key: str | None = None,
    use_rep: str | None = None,
    n_iter: int = 500,
    exaggeration: float = 1,
    method: Literal["auto", "exact", "interpolated"] = "auto",
    layer: str | None = None,
    mask_var: inputs.Mask = None,
    restrict_to: Restriction = None,
    key_added: str | None = None,
    random_state: int = 0,
    assume_counts: bool = False,
    n_jobs: int | None = None,
    progress: ProgressCallback | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Map cells in two dimensions by t-SNE on negative binomial distances (Harris et al. 2018).

    Writes ``obsm["X_nbtsne"]``, which is NaN for cells that are empty or left out, and
    ``uns["nbtsne"]`` with ``params``, ``genes`` and ``kl_divergence``.

    Parameters
    ----------
    preset
        ``"paper"`` takes the article's divergence on the clustering's genes, without denoising.
    genes
        Those ``"selected"`` by the clustering, which is the default once there are 100 of them;
        otherwise the 2,000 most ``"variable"``. Also ``"all"``, or a list of names.
    metric
        Negative binomial, or the article's comparisons: Euclidean, plain or after ln(1 + x).
    n_components
        Principal components kept; 0 for no denoising. By default 50, or 20 beside guided axes.
    perplexity
        Effective neighbours, at most a third of the cells. Time and memory grow in step with it.
    init
        ``"tree"`` puts the groups of ``groupby`` round a circle in leaf order, and is the default
        once they exist. Otherwise ``"pca"``, or a cells x 2 array.
    guided
        When denoising, add the axes along which the groups of ``groupby`` differ, if they exist.
        Principal components alone miss rare siblings. Each cell is measured against means that
        leave it out, so arbitrary groups are not drawn apart.
    batch_key
        Column of ``obs`` whose shifts, measured within the groups of ``groupby``, are removed.
    use_rep
        Coordinates in ``obsm`` to map instead of the counts.
    n_iter, exaggeration
        Steps after the 250 early ones, and the factor on attraction in them.
    method
        How repulsion is summed. ``"auto"`` is exact up to 3,000 cells.
    layer, mask_var, restrict_to, assume_counts, random_state, n_jobs, progress, copy
        As in `cluster`.
    key_added
        Write to ``obsm[key_added]`` and ``uns[key_added]`` instead.
    """
    options = MapOptions(
        preset,
        metric,
        n_components,
        perplexity,
        groupby,
        guided,
        batch_key,
        use_rep,
        n_iter,
        exaggeration,
        method,
        random_state,
    )
    adata = inputs.writable(adata, copy)
    with select(adata, layer, mask_var, restrict_to, assume_counts, n_jobs, progress) as data:
        positions, result = map_cells(data, options, genes, init)
    result["params"]["layer"] = layer
    obsm_key, key = result_keys("nbtsne", key_added)
    adata.obsm[obsm_key], adata.uns[key] = positions, result
    return adata if copy else None


def map_cells(
    data: Selection,
    options: MapOptions,
    genes: str | Sequence[str] | None = None,
    init: str | np.ndarray | None = None,
) -> tuple[np.ndarray, dict[str, Any]]:
    """What `nbtsne` writes to ``obsm`` and ``uns``."""
    adata, run, seed = data.adata, data.execution, options.random_state
    grouped = options.groupby != CLUSTER or CLUSTER in adata.obs
    groups = data.labels(options.groupby) if grouped else None
    num_groups = 0 if groups is None else len(groups.categories)
    if init is None:
        init = "tree" if num_groups > 2 else "pca"
    denoised = options.n_components or (options.n_components is None and options.preset != "paper")
    guided = (
        options.guided and num_groups > 0 and options.metric == "nb" and options.use_rep is None
    )
    perplexity = min(options.perplexity, max((len(data) - 1) / 3, 1))
    options = replace(options, guided=bool(guided and denoised), perplexity=perplexity)
    if options.n_components is None:
        options = replace(options, n_components=(20 if guided else 50) if denoised else 0)
    batches = inputs.batches(adata, options.batch_key)
    start = _fixed_start(data, init, options.groupby, seed)

    if options.use_rep is None:
        if batches is not None and options.n_components == 0 and options.metric == "nb":
            raise InputError("batch_key needs denoising. Set n_components, or omit the preset.")
        columns = _choose_genes(data, genes, options)
        points, paired = _locate(data, columns, groups if options.guided else None, options)
    else:
        columns, paired = np.zeros(0, int), False
        points = np.asarray(choose("use_rep", options.use_rep, adata.obsm), "f4")[data.cells]
    if batches is not None:
        _remove_batch_shifts(points, batches[data.cells], groups)
    if start is None:
        start = _core.principal_start(points, paired, seed, run)
    # Each stage is dropped once the next is made, so that no more than two are in memory.
    neighbours = _core.find_neighbours(points, paired, math.ceil(3 * perplexity), seed, run)
    del points
    affinities = _core.calibrate(neighbours, perplexity, run)
    del neighbours
    tsne = _core.Tsne(affinities, start, options.for_core(), run)
    del affinities
    tsne.run(-1, run)
    return data.for_all_cells(tsne.positions()), {
        "params": asdict(options) | {"init": init if isinstance(init, str) else "array"},
        "genes": adata.var_names[columns].to_numpy(object),
        "kl_divergence": tsne.objective(run)[0],
    }


def _fixed_start(
    data: Selection, init: str | np.ndarray, groupby: str, seed: int
) -> np.ndarray | None:
    """The start, unless it is to come from principal components."""
    if not isinstance(init, str):
        if np.shape(init) != (data.adata.n_obs, 2):
            raise InputError(f"init must be {data.adata.n_obs} x 2, not of shape {np.shape(init)}.")
        return np.asarray(init, "f4")[data.cells]
    if not choose("init", init, {"tree": True, "pca": False}):
        return None
    groups = data.labels(groupby).set_categories(leaf_order(data.adata, groupby))
    groups = groups.remove_unused_categories()
    start = _core.circle_start(groups.codes / max(len(groups.categories), 1), seed)
    start[groups.codes < 0] *= 0.01
    return start


def _choose_genes(
    data: Selection, genes: str | Sequence[str] | None, options: MapOptions
) -> np.ndarray:
    var, own = data.adata.var, options.groupby.removesuffix("_cluster") + "_selected"
    marked = np.flatnonzero(var.get(own, var.get("prommt_selected", [])))
    selected, paper = np.intersect1d(marked, data.genes), options.preset == "paper"
    if genes is None:
        genes = "selected" if len(selected) >= (1 if paper else _FEWEST_SELECTED) else "variable"
    if not isinstance(genes, str):
        return data.find_genes(genes)
    if genes == "variable":
        rows = data.sample(data.affordable(_SAMPLED_CELLS), options.random_state)
        sample, count = data.lend(rows, data.read(rows)), 150 if paper else _VARIABLE_GENES
        return data.genes[_core.variable_genes(sample, count, data.execution)]
    if genes == "selected" and not len(selected):
        raise InputError("No gene is selected in var['prommt_selected']. Run nc.tl.cluster first.")
    return choose("genes", genes, {"variable": selected, "selected": selected, "all": data.genes})


def _locate(
    data: Selection, genes: np.ndarray, groups: pd.Categorical | None, options: MapOptions
) -> tuple[np.ndarray, bool]:
    """Every cell's coordinates, and whether they are paired for the article's divergence."""
    settings, run = _core.SpaceOptions(), data.execution
    settings.metric, settings.num_components = _METRICS[options.metric], options.n_components or 0
    settings.pseudocount, settings.seed = _PSEUDOCOUNTS[options.preset], options.random_state
    profiles, codes = None, None
    if groups is not None:
        profiles, codes = _core.GroupProfiles(len(groups.categories), len(genes)), groups.codes
        for rows, counts in data.blocks(genes=genes, stage="Averaging clusters"):
            profiles.add(data.lend(rows, counts, codes), settings, run)
    rows = data.sample(data.affordable(_SAMPLED_CELLS, genes), options.random_state)
    space = _core.CellSpace(data.lend(rows, data.read(rows, genes), codes), settings, profiles, run)
    if len(data) * space.num_dimensions > _MAX_COORDINATES:
        raise InputError(
            f"{len(data):,} cells x {space.num_dimensions:,} coordinates are more than the "
            f"{_MAX_COORDINATES:,} that a map can hold. Use fewer genes, or set n_components."
        )
    points = np.empty((len(data), space.num_dimensions), "f4")
    for rows, counts in data.blocks(genes=genes, stage="Placing cells"):
        points[rows] = space.locate(data.lend(rows, counts, codes), run)
    return points, space.paired


def _remove_batch_shifts(
    points: np.ndarray, batches: pd.Categorical, groups: pd.Categorical | None
) -> None:
    """Fit point = group + batch, so that a type found in one batch only keeps its place."""
    batch = batches.codes.astype(int) + 1
    group = np.zeros_like(batch) if groups is None else groups.codes.astype(int) + 1
    sizes = np.zeros((group.max() + 1, batch.max() + 1))
    np.add.at(sizes, (group, batch), 1)
    group_sizes, batch_sizes = (np.maximum(sizes.sum(axis), 1) for axis in (1, 0))
    for column in points.T:
        by_group, by_batch = np.bincount(group, column), np.bincount(batch, column)
        shifts = np.zeros(len(batch_sizes))
        for _ in range(50):
            means = (by_group - (sizes * shifts).sum(1)) / group_sizes
            shifts = (by_batch - (sizes.T * means).sum(1)) / batch_sizes
        column -= shifts[batch]
