"""Analyses of an AnnData, in the manner of ``scanpy.tl``."""

from neurocensus.tl.checks import crosstab, mean_variance, quality_control, saturation
from neurocensus.tl.clustering import cluster, cut
from neurocensus.tl.curation import merge_clusters, rename_clusters, tree
from neurocensus.tl.discreteness import separation
from neurocensus.tl.expression import markers
from neurocensus.tl.factors import factor_agreement, factor_correlations, latent_factors
from neurocensus.tl.gene_sets import gene_set_scores, read_gene_sets
from neurocensus.tl.handover import export
from neurocensus.tl.maps import nbtsne
from neurocensus.tl.naming import names
from neurocensus.tl.references import assign, panel, train
from neurocensus.tl.samples import pseudobulk

__all__ = [
    "assign",
    "cluster",
    "crosstab",
    "cut",
    "export",
    "factor_agreement",
    "factor_correlations",
    "gene_set_scores",
    "latent_factors",
    "markers",
    "mean_variance",
    "merge_clusters",
    "names",
    "nbtsne",
    "panel",
    "pseudobulk",
    "quality_control",
    "read_gene_sets",
    "rename_clusters",
    "saturation",
    "separation",
    "train",
    "tree",
]
