"""Can the virus strain be told from a brain's counts?"""

import numpy as np
import pandas as pd
from sklearn.metrics import recall_score
from sklearn.model_selection import LeaveOneGroupOut, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import LinearSVC

from neurocensus.errors import listing
from neurocensus.tracing.checks import as_list, require_between, warn
from neurocensus.tracing.columns import BRAIN, INPUTS
from neurocensus.tracing.covariates import labels_of
from neurocensus.tracing.table import Brains, Table, TooFewBrains, prepare, require_columns


def classify_strain(
    table: Table,
    strain: str = "strain",
    *,
    lab: str | None = None,
    cell_class: str | None = None,
    folds: int = 4,
    shuffles: int = 50,
    seed: int = 0,
) -> pd.DataFrame:
    """Predict column ``strain`` from log starters, log inputs and ``cell_class``, by linear SVM.

    Returns a row for each ``validation``, with ``n``, ``labs``, ``accuracy``,
    ``balanced_accuracy``, ``sd`` (over shuffles) and ``majority_baseline``. Trust the first row,
    ``leave one lab out``, which needs ``lab``. In the article's stratified ``folds`` a lab's
    brains are on both sides, so the classifier can learn the lab instead of the strain.
    """
    require_between("shuffles", shuffles, 1, 10_000)
    require_between("folds", folds, 2, 100)
    brains = _described_brains(table, [strain, *as_list(lab), *as_list(cell_class)], lab)
    truth = labels_of(brains.table[strain])
    sizes = pd.Series(truth).value_counts()
    if len(sizes) < 2 or sizes.min() < folds:
        found = listing(f"{name} ({size})" for name, size in sizes.items()) or "none"
        raise TooFewBrains(
            f"The classifier needs two strains or more, with at least {folds} brains each; "
            f"column {strain!r} has {found}."
        )
    features = np.column_stack([brains.log_starters, np.log10(brains.total)])
    if cell_class is not None:
        features = np.hstack([features, pd.get_dummies(labels_of(brains.table[cell_class]))])
    classifier = make_pipeline(MinMaxScaler(), LinearSVC(C=1, dual=False))

    predictions = {}
    labs = labels_of(brains.table[lab]) if lab is not None else np.array([], dtype=object)
    if len(set(labs)) > 1:
        predicted = truth.copy()
        for train, test in LeaveOneGroupOut().split(features, groups=labs):
            if len(set(truth[train])) == 1:  # The other labs used one strain, so it is the guess.
                predicted[test] = truth[train[0]]
            else:
                predicted[test] = classifier.fit(features[train], truth[train]).predict(
                    features[test]
                )
        predictions["leave one lab out"] = [predicted]
    else:
        warn("Without two labs or more, the strain classifier cannot be tested on a new lab.")
    state = np.random.RandomState(seed)
    splitter = StratifiedKFold(folds, shuffle=True, random_state=state)
    predictions[f"{folds} folds"] = [
        cross_val_predict(classifier, features, truth, cv=splitter) for _ in range(shuffles)
    ]
    scores = pd.DataFrame([_score(name, truth, runs) for name, runs in predictions.items()])
    return scores.assign(
        majority_baseline=sizes.max() / len(truth), n=len(truth), labs=len(set(labs))
    )


def _described_brains(table: Table, columns: list[str], lab: str | None) -> Brains:
    """The brains that have inputs and every label."""
    if isinstance(table, pd.DataFrame) and lab is not None and BRAIN in table:
        require_columns(table, [lab])
        # Different labs may use the same names for their brains.
        table = table.assign(brain=table[lab].astype(str) + " " + table[BRAIN].astype(str))
    has_total = isinstance(table, pd.DataFrame) and INPUTS in table
    brains = prepare(table, areas=[] if has_total else None, covariates=columns)
    keep = np.all([brains.total > 0, *(labels_of(brains.table[c]) != "" for c in columns)], axis=0)
    if not keep.all():
        warn(
            f"The classifier leaves out {listing(brains.ids[~keep])}: no inputs, or a blank label."
        )
    return brains.where(keep)


def _score(validation: str, truth: np.ndarray, runs: list[np.ndarray]) -> dict[str, object]:
    accuracy = pd.Series([np.mean(predicted == truth) for predicted in runs])
    balanced = [recall_score(truth, predicted, average="macro") for predicted in runs]
    return {
        "validation": validation,
        "accuracy": accuracy.mean(),
        "sd": accuracy.std(),
        "balanced_accuracy": np.mean(balanced),
    }
