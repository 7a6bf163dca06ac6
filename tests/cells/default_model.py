"""The standard preset's model in plain NumPy. Read this before the C++, which is tested against it.

In group k, a cell of depth d has a negative binomial count of gene g, with mean m = d means[k, g]
and variance m + dispersions[g] m^2. Counts are dense, cells x genes, and in one batch.
"""

import numpy as np


def _dispersion_terms(counts, depths):
    """By gene: a group's variance beyond Poisson, and what it would be at a dispersion of 1."""
    total, mean_depth = depths.sum(), depths.mean()
    means = counts.sum(axis=0) / total
    pairs = (counts * (counts - 1) / depths[:, None]).sum(axis=0)
    excess = pairs - means**2 * total + means
    scale = means**2 * total * (1 - (depths**2).sum() / total**2)
    return mean_depth * np.array([excess, scale])


def depth_weights(counts):
    """Depth is `counts @ weights`. Each gene weighs the Poisson share of its variance, so that a
    few loud genes do not make all the others rise and fall together."""
    excess, scale = _dispersion_terms(counts, counts.sum(axis=1))
    weights = 1 / (1 + np.maximum(excess / (scale + 1e-12), 0.05) * counts.mean(axis=0))
    return weights * counts.sum() / (counts @ weights).sum()


def dispersions(counts, depths, labels):
    """Pooled within the groups, and drawn towards 1/2 where counts are few."""
    terms = [_dispersion_terms(counts[labels == k], depths[labels == k]) for k in np.unique(labels)]
    excess, scale = np.sum(terms, axis=0)
    return np.maximum((excess + 20 * 0.5) / (scale + 20), 0.15)


def m_step(counts, depths, labels, tree, threshold=6):
    """The groups' means, and the genes that tell them apart. `tree` is nested pairs of labels.

    Means pass down the tree, and a branch changes only the genes that its counts show to differ.
    So a small group borrows most of its means from its relatives.
    """
    spread = dispersions(counts, depths, labels)
    means = np.empty((labels.max() + 1, counts.shape[1]))
    evidence = np.zeros(counts.shape[1])

    def leaves(node):
        return [*leaves(node[0]), *leaves(node[1])] if isinstance(node, tuple) else [node]

    def descend(node, parent):
        if not isinstance(node, tuple):
            means[node] = parent
            return
        for child in node:
            inside = np.isin(labels, leaves(child))
            own, squared_z = _shrink(counts[inside], depths[inside], parent, spread, threshold)
            np.maximum(evidence, squared_z, out=evidence)
            descend(child, own)

    descend(tree, (counts.sum(axis=0) + 0.5) / depths.sum())
    # With more branches, more genes pass somewhere by chance.
    return means, evidence > threshold + 2 * np.log(max(len(means) - 1, 1))


def _shrink(counts, depths, parent, spread, threshold):
    """A branch's means, moved from its parent's by the share 1 - threshold/z^2, and that z^2."""
    observed, total = counts.sum(axis=0), depths.sum()
    # Anscombe's square root keeps z honest for sums of a few counts.
    root, expected = np.sqrt(observed + 0.375), np.sqrt(parent * total + 0.375)
    spread_of_sum = spread * (depths**2).sum() / total**2
    squared_z = 4 * (root - expected) ** 2 / (1 + root * expected * spread_of_sum)
    kept = threshold / np.maximum(squared_z, threshold)
    return kept * parent + (1 - kept) * observed / total, squared_z


def roots(counts, depths, levels):
    """Square roots at the median depth, corrected so that their mean is the same at every depth.
    `levels` are the genes' counts in a typical cell that expresses them."""
    inverse = np.sort(depths)[len(depths) // 2] / depths[:, None]
    return np.sqrt(counts * inverse * (levels + 0.6 * inverse) / (levels + 0.6))


def root_moments(counts, depths, spread, usual_depth):
    """A group's mean root at the usual depth, its variance, and the share of that in the mean's."""
    m = usual_depth * counts.sum(axis=0) / depths.sum()
    excess = 0.4 * spread * m + (1 + 3 * m / 16) / (1 + 3 * m / 4)
    error = max(usual_depth / depths.sum(), (depths**2).sum() / depths.sum() ** 2)
    return m / np.sqrt(m + excess), m * excess / (m + excess), error


def line(start, end, threshold=6):
    """The weights and origin that place roots at 0 in one group and 1 in another, given their
    `root_moments`. A gene counts by as much as its squared step exceeds chance."""
    (origin, variance, error), (means, other_variance, other_error) = start, end
    step, pooled = means - origin, (variance + other_variance) / 2 + 0.01
    noise = np.maximum(
        variance * other_error + other_variance * error, pooled * (error + other_error)
    )
    weights = np.maximum(1 - threshold * noise / (step**2 + 1e-12), 0) * step / pooled
    return weights / (weights @ step), origin


def held_out_places(counts, depths, labels, own, other, folds=4):
    """Each cell of group `own` on the line to `other`, drawn without a quarter of that group."""
    usual_depth = np.sort(depths)[len(depths) // 2]
    spread = dispersions(counts, depths, labels)
    groups = [np.flatnonzero(labels == k) for k in np.unique(labels)]
    means = usual_depth * np.array([counts[g].sum(axis=0) / depths[g].sum() for g in groups])
    sizes = np.bincount(labels)
    values = roots(counts, depths, sizes @ means**2 / (sizes @ means + 1e-20))

    def moments(cells):
        return root_moments(counts[cells], depths[cells], spread, usual_depth)

    places = np.empty(sizes[own])
    for fold in range(folds):
        held = groups[own][fold::folds]
        weights, origin = line(moments(np.setdiff1d(groups[own], held)), moments(groups[other]))
        places[fold::folds] = (values[held] - origin) @ weights
    return np.clip(places, -1, 2)


def verdict(first, second, first_cells, second_cells):
    """d', the valley, and the verdict on two groups, from held-out scores of their cells."""
    d_prime = (second.mean() - first.mean()) / np.sqrt((first.var(ddof=1) + second.var(ddof=1)) / 2)
    places = np.linspace(np.median(first), np.median(second), 33)
    width = (places[-1] - places[0]) / 8
    density = sum(
        cells * np.exp(-0.5 * ((places[:, None] - scores) / width) ** 2).mean(axis=1)
        for scores, cells in [(first, first_cells), (second, second_cells)]
    )
    valley = density.min() / min(density[0], density[-1])
    # A flat continuum cut in the middle has d' = sqrt(12). Allow about three standard errors.
    error = np.sqrt(1 / len(first) + 1 / len(second))
    dips = valley < 0.9 and d_prime > np.sqrt(12)
    if dips and d_prime > np.sqrt(12) + 5 * error:
        return d_prime, valley, "discrete"
    return d_prime, valley, "undecided" if dips or error > 0.25 else "continuous"
