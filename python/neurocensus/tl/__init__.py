"""Analyses of an AnnData, in the manner of ``scanpy.tl``."""

from neurocensus.cells.annotate import assign, cluster
from neurocensus.cells.checks import crosstab, mean_variance, quality_control, saturation
from neurocensus.cells.curation import merge_clusters, rename_clusters, tree
from neurocensus.cells.embedding import nbtsne
from neurocensus.cells.factors import factor_agreement, factor_correlations, latent_factors
from neurocensus.cells.gene_sets import gene_set_scores, read_gene_sets
from neurocensus.cells.markers import markers
from neurocensus.cells.separation import separation

__all__ = [
    "assign",
    "cluster",
    "crosstab",
    "factor_agreement",
    "factor_correlations",
    "gene_set_scores",
    "latent_factors",
    "markers",
    "mean_variance",
    "merge_clusters",
    "nbtsne",
    "quality_control",
    "read_gene_sets",
    "rename_clusters",
    "saturation",
    "separation",
    "tree",
]
