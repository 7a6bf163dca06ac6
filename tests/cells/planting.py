"""Counts with planted types."""

import numpy as np


def log_means(rng, num_types, num_genes, changed=0.04, spread=1.3):
    """Types that each change a share of the genes of one profile, two- to twelvefold."""
    shape = num_types, num_genes
    change = rng.choice([-1, 1], shape) * rng.uniform(0.7, 2.5, shape)
    return rng.normal(0, spread, num_genes) + change * (rng.random(shape) < changed)


def draw(rng, logs, depth):
    """A negative binomial cell for each row of log means."""
    means = np.exp(logs)
    means *= depth * rng.lognormal(0, 0.4, (len(means), 1)) / means.sum(axis=1, keepdims=True)
    return rng.negative_binomial(3, 3 / (3 + means)).astype(np.float32)
