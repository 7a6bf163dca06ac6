import io
from itertools import combinations

import anndata as ad
import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import neurocensus as nc
from neurocensus.cells.lookup import colours_of

ODD = r"$\odd$"
PLOTS = {
    "map": lambda a, **k: nc.pl.nbtsne(a, **k),
    "map by factor": lambda a, **k: nc.pl.nbtsne(a, factor=1, **k),
    "map by number": lambda a, **k: nc.pl.nbtsne(a, "position", size=ODD, **k),
    "map by gene": lambda a, **k: nc.pl.nbtsne(a, ODD, **k),
    "map of some": lambda a, **k: nc.pl.nbtsne(a, groups=[ODD], labels=True, **k),
    "tree": lambda a, **k: nc.pl.tree(a, **k),
    "new tree": lambda a, **k: nc.pl.tree(a, "label", genes=[ODD, "Gene5"], **k),
    "markers": lambda a, **k: nc.pl.markers(a, **k),
    "separation": lambda a, **k: nc.pl.separation(a, pair=("1", ODD), **k),
    "matrix": lambda a, **k: nc.pl.separation_matrix(a, **k),
    "factor": lambda a, **k: nc.pl.factor(a, **k),
    "quality": lambda a, **k: nc.pl.quality_control(a, **k),
    "noise": lambda a, **k: nc.pl.mean_variance(nc.tl.mean_variance(a), **k),
    "crosstab": lambda a, **k: nc.pl.crosstab(nc.tl.crosstab(a, "prommt_cluster", "label"), **k),
    "saturation": lambda a, **k: nc.pl.saturation(nc.tl.saturation(a, [0.1]), "depth", **k),
    "genes": lambda a, **k: nc.pl.factor_correlations(correlations(a), **k),
    "two groups": lambda a, **k: nc.pl.factor_correlations(correlations(a), ODD, "1", **k),
    "agreement": lambda a, **k: nc.pl.factor_agreement(
        nc.tl.factor_agreement(correlations(a)), **k
    ),
    "sets": lambda a, **k: nc.pl.gene_sets(
        nc.tl.gene_set_scores(correlations(a), {ODD: a.var_names[:50]}), **k
    ),
}


def correlations(adata):
    return nc.tl.factor_correlations(adata, "prommt_cluster")


def svg(ax):
    text = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(text, format="svg")
    return text.getvalue()


@pytest.mark.parametrize("name", PLOTS)
def test_every_plot_draws_on_given_axes_with_odd_names_and_few_shapes(analysed, name):
    analysed.var_names = [ODD, *analysed.var_names[1:]]
    nc.tl.rename_clusters(analysed, {"0": ODD})
    ax = plt.subplots()[1]
    assert PLOTS[name](analysed, ax=ax) is ax
    drawn = svg(ax)
    assert drawn.count("<use") + drawn.count("<path") < 300
    assert ODD in drawn or name in ("map by factor", "quality", "noise", "saturation", "genes")


def test_symbol_area_follows_the_scaled_count(analysed):
    points = nc.pl.nbtsne(analysed, size="Gene3").collections[1]
    scaled = analysed[:, "Gene3"].X.toarray().ravel() / analysed.obs["qc_counts"].to_numpy()
    by_place = dict(zip(map(tuple, analysed.obsm["X_nbtsne"]), scaled, strict=True))
    values = np.array([by_place[tuple(place)] for place in points.get_offsets().astype("f4")])
    areas = points.get_sizes()
    assert len(values) == np.count_nonzero(scaled)
    ratios = (areas / values)[areas < areas.max()]
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-5)


def test_the_heat_map_holds_each_leafs_mean(analysed):
    ax = nc.pl.tree(analysed, "label", genes=["Gene3", "Gene1"])
    leaves = [label.get_text() for label in ax.get_yticklabels()]
    scaled = analysed[:, ["Gene3", "Gene1"]].to_df().div(analysed.obs["qc_counts"], axis=0)
    means = scaled.groupby(analysed.obs["label"], observed=True).mean().loc[leaves]
    assert leaves == analysed.uns["dendrogram_label"]["categories_ordered"]
    np.testing.assert_allclose(ax.images[0].get_array(), means / means.max(), rtol=1e-5)


@pytest.mark.parametrize("count", [5, 300])
def test_labels_do_not_overlap_with_few_groups_or_many(count):
    rng = np.random.default_rng(0)
    group = np.arange(10 * count) % count
    adata = ad.AnnData(rng.poisson(rng.lognormal(0, 1, (count, 200))[group]))
    adata.obs["group"] = pd.Categorical(group.astype(str))
    adata.obsm["X_nbtsne"] = rng.uniform(0, 100, (count, 2))[group] + rng.normal(
        size=(10 * count, 2)
    )
    adata.obsm["X_nbfactors"] = adata.obsm["X_nbtsne"]
    for plot in nc.pl.nbtsne, nc.pl.tree, nc.pl.factor:
        ax = plot(adata, "group")
        legend = ax.get_legend()
        labels = legend.get_texts() if legend else ax.texts or ax.get_yticklabels()
        ax.figure.draw_without_rendering()
        boxes = [label.get_window_extent().padded(-1) for label in labels]
        assert len(boxes) >= (0.97 if plot is nc.pl.nbtsne else 1) * count
        assert min(label.get_fontsize() for label in labels) >= 6
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_colours_are_shared_with_scanpy_and_neighbours_differ_in_lightness(analysed):
    nc.pl.nbtsne(analysed)
    colours = colours_of(analysed, "prommt_cluster")
    assert analysed.uns["prommt_cluster_colors"] == list(colours.values())
    analysed.obs["nine"] = np.arange(analysed.n_obs) % 9
    lightness = mpl.colors.to_rgba_array(list(colours_of(analysed, "nine").values()))[:, :3]
    assert np.abs(np.diff(lightness @ [0.3, 0.6, 0.1])).min() > 0.05


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda a: nc.pl.nbtsne(a, size="GENE12"), "Did you mean 'Gene12'"),
        (lambda a: nc.pl.nbtsne(a, "lable"), "Did you mean 'label'"),
        (lambda a: nc.pl.nbtsne(a, basis="absent"), "Run nc.tl.nbtsne"),
        (lambda a: nc.pl.factor(a, factor=2), "between 0 and 1"),
        (lambda a: nc.pl.separation(a, "label"), "Run nc.tl.separation"),
        (lambda a: nc.pl.separation(a, pair=("0", "x")), "was not compared"),
    ],
)
def test_what_is_missing_is_named(analysed, draw, message):
    with pytest.raises(nc.InputError, match=message):
        draw(analysed)


def test_more_expression_is_darker():
    adata = nc.datasets.simulate_cells(200, 100, 2)
    adata.obsm["X_nbtsne"] = np.random.default_rng(0).random((200, 2))
    for ax in nc.pl.nbtsne(adata, "Gene5"), nc.pl.markers(adata, "label"):
        colours = ax.collections[-1].get_cmap()(np.linspace(0, 1, 10))[:, :3]
        assert (np.diff(colours.sum(axis=1)) < 0).all()
        assert np.ptp(colours[0]) < 0.3  # Pale, not the yellow that means much elsewhere.
        plt.close(ax.figure)
