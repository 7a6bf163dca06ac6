"""Write report.html and its figures."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurocensus.errors import listing
from neurocensus.reports.figures import saved
from neurocensus.reports.page import image_html, render
from neurocensus.tracing.anatomy import split_side
from neurocensus.tracing.checks import as_list
from neurocensus.tracing.columns import INPUTS
from neurocensus.tracing.findings import Findings
from neurocensus.tracing.lines import inputs_at, power_of_ten
from neurocensus.tracing.report.figures import figures, largest_areas, shown_pairs
from neurocensus.tracing.report.statements import comparisons, ranked
from neurocensus.tracing.statistics.testing import LEVEL

MAX_ROWS = 3000


def write_report(findings: Findings, folder: Path, title: str, format: str) -> None:
    """Write ``report.html``, and each of its figures to ``figures/`` as SVG or PDF."""
    (folder / "figures").mkdir(exist_ok=True)
    images = {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Column .* is blank")  # Already among the notes.
        for name, figure in figures(findings):
            svg = saved(figure, "svg")
            image = svg if format == "svg" else saved(figure, format)
            (folder / "figures" / f"{name}.{format}").write_bytes(image)
            width = round(96 * figure.get_figwidth())
            images[name] = image_html(svg, f"Figure: {name.replace('_', ' ')}", "svg", width)
        facts = _facts(findings)
    template = Path(__file__).with_name("templates") / "report.html"
    page = render(template, title=title, images=images, listing=listing, **facts)
    (folder / "report.html").write_text(page, encoding="utf-8")


def _facts(findings: Findings) -> dict[str, Any]:
    """What the page states, as plain values and lists of rows."""
    brains, options, tables = findings.brains, findings.options, findings.tables
    shares = tables.get("shares", pd.DataFrame({"area": brains.areas, "share": np.nan}))
    fits = tables["fits"].merge(shares[["area", "share"]].astype({"area": object}), how="left")
    size = pd.Series(brains.cells, index=brains.names)
    size[INPUTS] = np.inf
    shown = {"fits": fits} | {
        n: tables[n] for n in ("pool", "pool_binomial", "trends") if n in tables
    }
    for name, table in shown.items():
        shown[name] = table.sort_values("area", key=lambda a: -a.map(size), kind="stable")
    shown |= {
        name: ranked(tables[name]) for name in ("pairs", "groups", "factors") if name in tables
    }
    if "trends" in shown:
        for end in ("", "_low", "_high"):
            shown["trends"][f"tenfold{end}"] = power_of_ten(shown["trends"][f"trend{end}"])
    if "sides" in tables:
        shown["sides"] = pd.concat(
            [tables["sides"][:1], tables["sides"][1:].sort_values("ipsi", ascending=False)]
        )
    shown |= {name: tables[name] for name in ("brain_checks", "strain") if name in tables}
    by_group = tables.get("fits_by_group", fits[:0])
    middle = np.median(brains.starters)
    inputs, _, low, high = power_of_ten(np.array(inputs_at(brains.only([]), middle))[:, 0])
    full_names = {split_side(area)[0]: site.region.name for area, site in brains.sites.items()}
    full_names |= {area: site.region.name for area, site in brains.sites.items()}
    return {
        "brains": brains,
        "options": options,
        "grouping": " + ".join(as_list(options["group"])),
        "adjusted": as_list(options["adjust"]),
        "notes": findings.notes,
        "files": list(tables),
        "columns": brains.describe_columns(covariates=False),
        "full_names": {area: name for area, name in full_names.items() if name not in area},
        "rows": {name: table[:MAX_ROWS].to_dict("records") for name, table in shown.items()},
        "lengths": {name: len(table) for name, table in shown.items()},
        "whole": fits.iloc[0].to_dict(),
        "typical": {"starters": middle, "inputs": inputs, "low": low, "high": high},
        "largest": largest_areas(findings),
        "groups": by_group[by_group["area"] == INPUTS].to_dict("records"),
        "pairs": comparisons(tables["pairs"], ["group_a", "group_b"]) if "pairs" in tables else [],
        "terms": comparisons(tables["factors"], ["term"]) if "factors" in tables else [],
        "drawn_pairs": [rows.iloc[0].to_dict() for rows in shown_pairs(findings)],
        "drifting": _names(shown, "trends", f"trend_q < {LEVEL}"),
        "broken": _names(tables, "chow", f"q_loglog < {LEVEL}"),
        "errors": list(tables["error_model"]["favoured"]) if "error_model" in tables else [],
    }


def _names(tables: dict[str, pd.DataFrame], name: str, condition: str) -> list[str]:
    return list(tables[name].query(condition)["area"].unique()) if name in tables else []
