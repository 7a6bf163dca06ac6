"""Counts, the model and its fit. Analyses are in ``tl``, and plots in ``pl``."""
