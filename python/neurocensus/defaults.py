"""Default options. The core's headers state them; signatures and commands read them here."""

from neurocensus import _core

CLUSTERING = _core.ClusterOptions()
SEPARATION = _core.SeparationOptions()
MAP = _core.NbtsneOptions()
FACTORS = _core.FactorOptions()
FACTOR_SAMPLE = _core.FactorSample()

MEMORY = 8.0
"""Gigabytes that a run may use."""
