"""Plots of cells. Each takes ``ax`` and returns the axes that it drew on."""

from neurocensus.pl.checks import crosstab, mean_variance, quality_control, saturation
from neurocensus.pl.discreteness import separation, separation_matrix
from neurocensus.pl.expression import markers, tree
from neurocensus.pl.factors import factor, factor_agreement, factor_correlations, gene_sets
from neurocensus.pl.maps import nbtsne

__all__ = [
    "crosstab",
    "factor",
    "factor_agreement",
    "factor_correlations",
    "gene_sets",
    "markers",
    "mean_variance",
    "nbtsne",
    "quality_control",
    "saturation",
    "separation",
    "separation_matrix",
    "tree",
]
