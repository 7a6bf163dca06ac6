"""nbtSNE: a map of the cells."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from neurocensus import _core, defaults
from neurocensus.cells import inputs
from neurocensus.cells.lookup import CLUSTER, check_whole, choose, leaf_order, result_keys
from neurocensus.cells.selection import Restriction, Selection, select
from neurocensus.errors import InputError
from neurocensus.execution import ProgressCallback

_METRICS = {
    "nb": _core.Metric.negative_binomial,
    "euclidean": _core.Metric.euclidean,
    "log": _core.Metric.log_euclidean,
}
_PRESETS = {"standard": _core.NbtsneOptions, "paper": _core.NbtsneOptions.paper}


@dataclass(frozen=True)
class MapOptions:
    """See `nbtsne`."""

    preset: str = "standard"
    metric: str = "nb"
    n_components: int | None = None
    perplexity: float = defaults.MAP.perplexity
    groupby: str = CLUSTER
    guided: bool = True
    batch_key: inputs.BatchKey = None
    use_rep: str | None = None
    n_iter: int = defaults.MAP.tsne.iterations
    exaggeration: float = defaults.MAP.tsne.exaggeration
    method: str = "auto"
    random_state: int = 0
    max_cells: int | None = None

    def __post_init__(self) -> None:
        choose("preset", self.preset, _PRESETS)
        choose("metric", self.metric, _METRICS)
        choose("method", self.method, _core.Repulsion.__members__)
        check_whole("n_components", self.n_components or 0, 0, 500)
        check_whole("n_iter", self.n_iter, 0, 1_000_000)
        check_whole("random_state", self.random_state, 0, 2**32 - 1)
        if self.max_cells is not None:
            check_whole("max_cells", self.max_cells, 1, 2**62)
        for name, least in {"perplexity": 1, "exaggeration": 0.1}.items():
            if not least <= (value := getattr(self, name)) <= 1000:
                raise InputError(f"{name} must be between {least} and 1000, not {value}.")

    def for_core(self) -> _core.NbtsneOptions:
        options = _PRESETS[self.preset]()
        options.guided, options.perplexity = self.guided, self.perplexity
        options.max_cells = self.max_cells or 0
        space, tsne = options.space, options.tsne
        space.metric, tsne.repulsion = _METRICS[self.metric], _core.Repulsion[self.method]
        space.seed = tsne.seed = self.random_state
        tsne.iterations, tsne.exaggeration = self.n_iter, self.exaggeration
        if self.n_components is not None:
            space.num_components = self.n_components
        return options


def nbtsne(
    adata: AnnData,
    *,
    preset: Literal["standard", "paper"] = "standard",
    genes: Literal["variable", "selected", "all"] | Sequence[str] | None = None,
    metric: Literal["nb", "euclidean", "log"] = "nb",
    n_components: int | None = None,
    perplexity: float = defaults.MAP.perplexity,
    init: Literal["tree", "pca"] | np.ndarray | None = None,
    groupby: str = CLUSTER,
    guided: bool = True,
    batch_key: str | None = None,
    use_rep: str | None = None,
    n_iter: int = defaults.MAP.tsne.iterations,
    exaggeration: float = defaults.MAP.tsne.exaggeration,
    method: Literal["auto", "exact", "interpolated"] = "auto",
    max_cells: int | None = None,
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
    ``uns["nbtsne"]`` with ``params``, ``genes``, the cells ``laid_out`` and ``kl_divergence``.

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
    max_cells
        Lay out only about this many cells, with small groups topped up, and put each other
        cell beside the likest of them in its group. Much faster, but blind to finer detail.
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
        max_cells,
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
    groups: pd.Categorical | None = None,
) -> tuple[np.ndarray, dict[str, Any]]:
    """What `nbtsne` writes to ``obsm`` and ``uns``. ``groups`` of the rows, with their categories
    in leaf order, stand in for the column ``groupby``."""
    adata, settings, groupby = data.adata, options.for_core(), options.groupby
    if init is not None and not isinstance(init, str):
        if np.shape(init) != (adata.n_obs, 2):
            raise InputError(f"init must be {adata.n_obs} x 2, not of shape {np.shape(init)}.")
        settings.start = init
    elif init is not None:
        settings.on_circle = choose("init", init, {"tree": True, "pca": False})
    if groups is None and (groupby != CLUSTER or CLUSTER in adata.obs or settings.on_circle):
        groups = data.labels(groupby).set_categories(leaf_order(adata, groupby))
    settings.clusters = data.codes(groups)
    settings.totals, points = data.for_all_cells(data.totals), None
    if options.use_rep is None:
        _choose_genes(data, genes, groupby, settings)
    else:
        points = np.asarray(choose("use_rep", options.use_rep, adata.obsm), "f4")
    design = data.design(inputs.batches(adata, options.batch_key))
    found = _core.nbtsne(data.source.core, design, settings, points, data.execution)
    settled = {
        "n_components": found["num_components"],
        "perplexity": found["perplexity"],
        "guided": found["guided"],
        "init": "array" if len(settings.start) else "tree" if found["on_circle"] else "pca",
    }
    return found["positions"], {
        "params": asdict(options) | settled,
        "genes": adata.var_names[found["genes"]].to_numpy(object),
        "laid_out": found["num_laid_out"],
        "kl_divergence": found["divergence"],
    }


def _choose_genes(
    data: Selection, genes: str | Sequence[str] | None, groupby: str, settings: _core.NbtsneOptions
) -> None:
    var, own = data.adata.var, groupby.removesuffix("_cluster") + "_selected"
    marked = np.flatnonzero(var.get(own, var.get("prommt_selected", [])))
    selected = np.intersect1d(marked, data.genes)
    if genes is None:
        settings.selected_genes = selected
    elif not isinstance(genes, str):
        settings.genes = data.find_genes(genes)
    elif genes == "selected" and not len(selected):
        raise InputError("No gene is selected in var['prommt_selected']. Run nc.tl.cluster first.")
    else:
        choices = {"variable": selected[:0], "selected": selected, "all": data.genes}
        settings.genes = choose("genes", genes, choices)
