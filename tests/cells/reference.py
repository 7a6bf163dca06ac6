"""The methods written slowly and plainly, in double precision, on dense arrays."""

from itertools import combinations, pairwise

import numpy as np
from scipy.stats import nbinom

R = 2


def log_likelihoods(counts, model, depths, batches):
    """Cells x clusters, up to a term for each cell. A batch of -1 has factors of 1."""
    genes = model["genes"]
    r = 1 / model["dispersions"][genes].astype(float)
    if model["rescale"]:
        counts = counts * (model["typical_depth"] / depths)[:, None]
        depths = np.full(len(depths), model["typical_depth"])
    means = depths[:, None, None] * _factors(model, batches)[:, None] * model["means"]
    p = means[..., genes] / (means[..., genes] + r)
    terms = counts[:, None, genes] * np.log(p) + r * np.log1p(-p)
    return np.log(model["priors"]) + terms.sum(axis=2)


def misfits(counts, model, depths, batches, labels, allowance=4):
    """Half-deviance beyond `allowance` in counts above 1 and their mean, by the genes detected."""
    r = 1 / model["dispersions"].astype(float)
    means = depths[:, None] * _factors(model, batches) * model["means"][labels]
    counts = counts * (model["depth_weights"] > 0)
    own = nbinom.logpmf(counts, r, r / (r + np.maximum(counts, 1)))
    excess = np.maximum(own - nbinom.logpmf(counts, r, r / (r + means)) - allowance, 0)
    counted = (counts > 1) & (counts > means)
    return (excess * counted).sum(axis=1) / ((counts > 0).sum(axis=1) + 200)


def _factors(model, batches):
    average = np.ones((1, len(model["dispersions"])))
    return np.vstack([model["batch_factors"], average])[batches]


def divergences(means, r):
    """Symmetrised Kullback-Leibler divergences between rows of means."""
    log_p = np.log(means / (means + r))
    return ((means[:, None] - means) * (log_p[:, None] - log_p)).sum(axis=2)


def ward(distances, sizes):
    """Each branch as a set of leaves, with its height: the rise in the weighted sum of squares."""

    def scatter(group):
        own = sorted(group)
        return sizes[own] @ distances[np.ix_(own, own)] @ sizes[own] / (2 * sizes[own].sum())

    def cost(pair):
        return scatter(pair[0] | pair[1]) - scatter(pair[0]) - scatter(pair[1])

    live, branches = [frozenset([k]) for k in range(len(sizes))], {}
    while len(live) > 1:
        pair = min(combinations(live, 2), key=cost)
        branches[pair[0] | pair[1]] = cost(pair)
        live = [group for group in live if group not in pair] + [pair[0] | pair[1]]
    return branches


def leaf_orders(joins, node):
    """Every order of a node's leaves that turning its branches can give."""
    if node <= len(joins):
        return [[node]]
    left, right = (leaf_orders(joins, int(child)) for child in joins[node - len(joins) - 1, :2])
    return [order for a in left for b in right for order in (a + b, b + a)]


def path_length(order, distances):
    return sum(distances[pair] for pair in pairwise(order))


def _log_terms(sums, cells):
    mean = (sums + 1e-4) / (cells + 1)
    return np.log(mean / (mean + R)), R * np.log(R / (mean + R))


def _likelihood(sums, cells):
    log_p, zero_terms = _log_terms(sums, cells)
    return sums * log_p + cells * zero_terms


class ProMMT:
    """The algorithm of Harris et al. (2018), on counts already scaled to equal totals."""

    def __init__(self, scaled, num_genes):
        self.x = scaled
        self.num_genes = num_genes
        self.penalty = num_genes * np.log(len(scaled)) / 2

    def gains(self, labels):
        groups = [self.x[labels == k] for k in np.unique(labels)]
        apart = sum(_likelihood(group.sum(axis=0), len(group)) for group in groups)
        return apart - _likelihood(self.x.sum(axis=0), len(self.x))

    def selected(self, labels):
        return np.argsort(-self.gains(labels))[: self.num_genes]

    def selected_gain(self, labels):
        return self.gains(labels)[self.selected(labels)].sum()

    def cell_scores(self, labels):
        x, columns = self.x[:, self.selected(labels)], []
        for k in np.unique(labels):
            size = np.sum(labels == k)
            log_p, zero_terms = _log_terms(x[labels == k].sum(axis=0), size)
            columns.append(np.log(size / len(x)) + x @ log_p + zero_terms.sum())
        return np.column_stack(columns)

    def em(self, labels):
        for _ in range(100):
            before = np.unique(labels, return_inverse=True)[1]
            labels = self.cell_scores(before).argmax(axis=1)
            if (labels == before).all():
                break
        return np.unique(labels, return_inverse=True)[1]

    def split(self):
        """The best division of all these cells in two, as labels of 0 and 1."""
        seeds = []
        for values in self.x.T:
            above = values > np.unique(values)[:-1, None]
            if len(above):
                gains = sum(_likelihood(side @ values, side.sum(1)) for side in (above, ~above))
                gains -= _likelihood(values.sum(), len(values))
                seeds.append((gains.max(), above[gains.argmax()]))
        trials = [self.em(side) for _, side in sorted(seeds, key=lambda seed: -seed[0])[:10]]
        halved = [labels for labels in trials if labels.max() == 1]
        return max(halved, key=self.selected_gain, default=np.zeros(len(self.x), int))

    def losses(self, labels):
        ranked = np.sort(self.cell_scores(labels), axis=1)
        return np.bincount(labels, ranked[:, -1] - ranked[:, -2])

    def prune(self, labels):
        while labels.max() > 0 and (losses := self.losses(labels)).min() < self.penalty:
            scores = self.cell_scores(labels)
            scores[:, losses.argmin()] = -np.inf
            labels = self.em(np.where(labels == losses.argmin(), scores.argmax(axis=1), labels))
        return labels

    def score(self, labels):
        sizes = np.bincount(labels)
        priors = sizes @ np.log(sizes / len(labels))
        return self.selected_gain(labels) + priors - (len(sizes) - 1) * self.penalty

    def run(self, rounds):
        history = [np.zeros(len(self.x), int)]
        for _ in range(rounds):
            labels = 2 * history[-1]
            for k in np.unique(labels):
                labels[labels == k] += ProMMT(self.x[labels == k], self.num_genes).split()
            history.append(self.prune(self.em(labels)))
        return max(history, key=self.score)
