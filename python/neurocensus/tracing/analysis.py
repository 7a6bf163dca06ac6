"""Run every analysis that a table allows, and write the results."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from neurocensus.errors import InputError, listing
from neurocensus.io.results import result_directory, write_csv, write_record
from neurocensus.tracing import curves, dependence, groups, lines, pools
from neurocensus.tracing.brain_checks import check_brains
from neurocensus.tracing.checks import Names, as_list, require_choice, warn
from neurocensus.tracing.findings import Findings
from neurocensus.tracing.hemispheres import compare_sides, paired_areas
from neurocensus.tracing.line_comparison import compare_lines
from neurocensus.tracing.simulation.pool import simulate_pool_fit
from neurocensus.tracing.statistics.counts import MIN_LABELLED, too_sparse
from neurocensus.tracing.table import Brains, Table, TooFewBrains, prepare

FigureFormat = Literal["svg", "pdf"]
_ANATOMY = ("atlas", "level", "nested", "side", "pool_hemispheres", "trust_sides")
#: The tables that give each area's place in the atlas.
_PLACED = ("fits", "fits_by_group", "shares", "pairs", "groups", "factors", "trends", "sides")


class Analysis(Findings):
    """The result of :func:`analyze`. ``analysis["fits"]`` is one of its ``tables``."""

    def write(
        self,
        out: str | os.PathLike[str],
        *,
        title: str = "Rabies tracing",
        figures: FigureFormat = "svg",
        overwrite: bool = False,
    ) -> None:
        """Write a CSV per table, ``report.html``, ``figures/`` and ``run.json`` to ``out``."""
        with result_directory(Path(out), "tracing analyze", overwrite=overwrite) as folder:
            self.write_files(folder, title=title, figures=figures)
            write_record(folder, {"options": self.options, "notes": self.notes})

    def write_files(self, folder: Path, *, title: str, figures: FigureFormat = "svg") -> None:
        """Write the tables, report and figures into an existing folder, without any check."""
        from neurocensus.tracing.report.page import write_report

        require_choice("figures", figures, ("svg", "pdf"))
        for name, table in self.tables.items():
            write_csv(table, folder / f"{name}.csv")
        write_report(self, folder, title, figures)


class _Step(NamedTuple):
    title: str
    run: Callable[[], pd.DataFrame]
    #: The column that is blank throughout if the step could not be run, and what it lacked.
    result: str
    needs: str


def analyze(
    table: Table,
    *,
    areas: Names | None = None,
    group: Names | None = None,
    reference: str | None = None,
    adjust: Names = (),
    covariates: Names = (),
    categorical: Names = (),
    thresholds: Sequence[float] = (150, 200, 500, 700),
    split: float = 200,
    bootstrap: int = 5000,
    p_bounds: pools.Limits | None = None,
    pool_bounds: pools.Limits | None = None,
    neurons: Mapping[str, float] | None = None,
    strain: str | None = None,
    lab: str | None = None,
    cell_class: str | None = None,
    atlas: str | os.PathLike[str] | None = None,
    level: str | int | None = None,
    nested: bool | None = None,
    side: str | None = None,
    pool_hemispheres: bool = False,
    trust_sides: bool = False,
    seed: int = 0,
    progress: Callable[[str, int, int], None] | None = None,
) -> Analysis:
    """Run the whole analysis. What the table cannot support is skipped, with a note.

    The options are those of the separate functions. ``group``, one column or two, turns on the
    comparisons, which hold ``adjust`` equal; ``strain`` turns on the classifier. ``atlas`` to
    ``trust_sides`` are :func:`prepare`'s. Input fractions are regressed on
    starters and ``covariates`` (by default the group), of which ``categorical`` are categories.
    ``split`` is the number of starters at which the article divides brains into few and many.
    """
    options = {name: value for name, value in locals().items() if name not in ("table", "progress")}
    if group is None and (reference is not None or as_list(adjust)):
        raise InputError("A reference or an adjustment needs a group column to compare.")
    if strain is None and (lab or cell_class):
        raise InputError("A lab or cell class column is used only with a strain column.")
    predictors = as_list([*as_list(covariates), *as_list(categorical)]) or as_list(group)
    described = [name for names in (group, strain, lab, cell_class) for name in as_list(names)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        brains = prepare(
            table,
            areas=areas,
            covariates=[*described, *predictors, *as_list(adjust)],
            **{name: options[name] for name in _ANATOMY},
        )
        _note_data(brains)
        tables = {
            "fits": lines.fit(brains, bootstrap=bootstrap, seed=seed),
            "columns": brains.roles,
            "per_brain": lines.per_brain(brains),
            "brain_checks": check_brains(brains, group=group),
        }
        if tables["fits"]["slope_se"].isna().all():
            warn("Not run: intervals for the lines. They need 3 brains with differing starters.")
        steps = _group_steps(brains, options) | _curve_steps(brains, options)
        steps |= _area_steps(brains, predictors, options) | _strain_steps(brains, options)
        for done, (name, step) in enumerate(steps.items()):
            if progress:
                progress("Fitting models", done, len(steps))
            if (result := _attempt(step)) is not None:
                tables[name] = result
        if fitted := [tables[name] for name in ("pool", "pool_binomial") if name in tables]:
            x = np.unique(brains.starters)
            simulated = {f["model"][0]: simulate_pool_fit(f, x, seed=seed) for f in fitted}
            tables["pool_simulated"] = lines.stack(simulated, "model")
    anatomy = _anatomy(brains)
    tables |= {n: tables[n].merge(anatomy, on="area", how="left") for n in _PLACED if n in tables}
    notes = list(dict.fromkeys(str(w.message) for w in caught if w.category is UserWarning))
    for other in (w for w in caught if w.category is not UserWarning):  # No fault of the data.
        warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    for note in notes if areas is not None else [brains.describe_columns(), *notes]:
        warn(note)
    return Analysis(brains, tables, notes, options)


def _anatomy(brains: Brains) -> pd.DataFrame:
    """The areas' places in the atlas, and those of the regions that have an area on each side."""
    places = brains.anatomy()
    regions = {stem: ipsi for stem, (ipsi, _) in paired_areas(brains).items()}
    both = places.iloc[list(regions.values())].assign(area=list(regions), hemisphere=None)
    return pd.concat([places, both]).drop_duplicates("area")


def _attempt(step: _Step) -> pd.DataFrame | None:
    try:
        result = step.run()
    except TooFewBrains as error:
        warn(f"Not run: {step.title}. {error}")
        return None
    if result[step.result].isna().all():
        warn(f"Not run: {step.title}. It needs {step.needs}.")
        return None
    return result


def _note_data(brains: Brains) -> None:
    names = np.array(brains.names)
    blanks = np.isnan(brains.counts).sum(axis=1)
    if blanks.any():
        where = (f"{name} ({n})" for name, n in zip(names, blanks, strict=True) if n)
        warn(f"Blank counts are left out, not taken as zero: {listing(where, 10)}.")
    empty = too_sparse(brains.counts)
    if (zeros := (brains.counts == 0).any(axis=1) & ~empty).any():
        warn(
            "Areas with zeros are fitted by negative binomial regression, and have no bootstrap "
            f"or log-normal curves: {listing(names[zeros], 10)}."
        )
    if empty.any():
        warn(
            f"Areas with cells in fewer than {MIN_LABELLED} brains are not modelled: "
            f"{listing(names[empty], 10)}."
        )
    if "whole brain" not in set(brains.roles["role"]):
        warn("No column holds the whole brain's inputs, so they are the sum of the areas.")


def _group_steps(brains: Brains, options: dict[str, Any]) -> dict[str, _Step]:
    if (group := options["group"]) is None:
        return {}
    adjust, reference = options["adjust"], options["reference"]
    drawn = {"bootstrap": options["bootstrap"], "seed": options["seed"]}
    needs = "more brains than coefficients, and groups that no covariate sets apart"
    factors = _Step(
        "the test of two factors",
        lambda: groups.compare_factors(brains, group, adjust=adjust),
        "p",
        needs,
    )
    return ({"factors": factors} if len(as_list(group)) > 1 else {}) | {
        "groups": _Step(
            "the comparison of all groups",
            lambda: groups.compare_groups(brains, group, adjust=adjust),
            "p",
            needs,
        ),
        "pairs": _Step(
            "the comparison of pairs of groups",
            lambda: groups.compare_pairs(brains, group, adjust=adjust, reference=reference),
            "p",
            needs,
        ),
        "pair_lines": _Step(
            "the comparison of intercepts and slopes",
            lambda: compare_lines(
                brains, group, reference=reference, over=options["split"], **drawn
            ),
            "d_slope_p",
            "5 brains in two groups, with differing starters in each",
        ),
        "fits_by_group": _Step(
            "a line for each group",
            lambda: lines.fit(brains, group=group, **drawn),
            "slope",
            "2 brains with differing starters in a group",
        ),
    }


def _curve_steps(brains: Brains, options: dict[str, Any]) -> dict[str, _Step]:
    bounds = {name: options[name] for name in ("p_bounds", "pool_bounds", "neurons")}
    scales: list[curves.Scale] = ["lognormal", "linear", "log"]
    return {
        "curves": _Step(
            "curve selection",
            lambda: lines.stack(
                {s: curves.select_curves(brains, scale=s) for s in scales}, "scale"
            ),
            "delta",
            "5 brains with differing starters",
        ),
        "error_model": _Step(
            "the test of error models",
            lambda: curves.error_model(brains),
            "delta",
            "5 brains with differing starters, and no zeros",
        ),
        "pool": _Step(
            "the log-normal pool model",
            lambda: pools.fit_pool(brains, **bounds),
            "pool_size",
            "3 brains with differing starters, and no zeros",
        ),
        "pool_binomial": _Step(
            "the binomial pool model",
            lambda: pools.fit_pool(brains, model="binomial", **bounds),
            "pool_size",
            "3 brains with differing starters, and counts within the bounds",
        ),
    }


def _area_steps(brains: Brains, predictors: list[str], options: dict[str, Any]) -> dict[str, _Step]:
    if not brains.areas:
        warn("Not run: shares and input fractions. They need counts for separate areas.")
        return {}
    categorical = [*as_list(options["categorical"]), *as_list(options["group"])]
    split, thresholds = options["split"], options["thresholds"]
    tried = listing(f"{threshold:g}" for threshold in thresholds)

    def regress(scale: Literal["log", "linear"]) -> pd.DataFrame:
        return dependence.regress(
            brains, predictors, categorical=categorical, scale=scale, split=split
        )

    group = options["group"]
    sides = _Step(
        "the comparison of sides",
        lambda: compare_sides(brains, group=group),
        "contra_share",
        "cells",
    )
    return ({"sides": sides} if paired_areas(brains) else {}) | {
        "shares": _Step(
            "the shares of a single starter's inputs",
            lambda: lines.single_starter_shares(brains),
            "share",
            "2 brains with differing starters",
        ),
        "trends": _Step(
            "the trends of input fractions",
            lambda: dependence.starter_trends(brains, group=group, over=split),
            "trend_p",
            "3 brains with differing starters, and fractions that vary",
        ),
        "chow": _Step(
            "the Chow scan",
            lambda: dependence.chow_scan(brains, group=group, thresholds=thresholds),
            "p",
            f"5 brains, with 2 on each side of a threshold ({tried} starters)",
        ),
        "regression": _Step(
            "the regression of input fractions",
            lambda: lines.stack({"log": regress("log"), "linear": regress("linear")}, "scale"),
            "r2",
            "3 brains, and fractions that vary",
        ),
    }


def _strain_steps(brains: Brains, options: dict[str, Any]) -> dict[str, _Step]:
    if options["strain"] is None:
        return {}
    from neurocensus.tracing.strain import classify_strain

    chosen = {name: options[name] for name in ("strain", "lab", "cell_class", "seed")}
    step = _Step("the strain classifier", lambda: classify_strain(brains, **chosen), "accuracy", "")
    return {"strain": step}
