"""Write report.html and its figures."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from neurocensus.reports.figures import saved
from neurocensus.reports.page import image_html, render
from neurocensus.tracing.columns import INPUTS
from neurocensus.tracing.findings import Findings
from neurocensus.tracing.lines import power_of_ten
from neurocensus.tracing.report.figures import figures, largest_areas, shown_pairs
from neurocensus.tracing.statistics.testing import LEVEL
from neurocensus.tracing.table import as_list, listing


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
    brains, options, tables = findings.brains, findings.options, dict(findings.tables)
    shares = tables.get("shares", pd.DataFrame({"area": brains.areas, "share": float("nan")}))
    fits = tables["fits"].merge(shares[["area", "share"]].astype({"area": object}), how="left")
    size = pd.Series(pd.DataFrame(brains.counts).mean(axis=1).to_numpy(), index=brains.names)
    size[INPUTS] = float("inf")
    shown = {"fits": fits} | {n: tables[n] for n in ("pool", "pool_binomial") if n in tables}
    for name, table in shown.items():
        shown[name] = table.sort_values("area", key=lambda a: -a.map(size), kind="stable")
    for name, by in [("pairs", "p"), ("groups", "p"), ("trends", "trend_p")]:
        if name in tables:
            shown[name] = tables[name].sort_values(by, kind="stable")
    if "trends" in shown:
        for end in ("", "_low", "_high"):
            shown["trends"][f"tenfold{end}"] = power_of_ten(shown["trends"][f"trend{end}"])
    shown |= {name: tables[name] for name in ("columns", "strain") if name in tables}
    by_group = tables.get("fits_by_group", fits[:0])
    return {
        "brains": brains,
        "options": options,
        "adjusted": as_list(options["adjust"]),
        "notes": findings.notes,
        "files": list(tables),
        "rows": {name: table.to_dict("records") for name, table in shown.items()},
        "whole": fits.iloc[0].to_dict(),
        "largest": largest_areas(findings),
        "groups": by_group[by_group["area"] == INPUTS].to_dict("records"),
        "differing": _names(tables, "pairs", "differs"),
        "pairs": _pairs(tables["pairs"]) if "pairs" in tables else [],
        "drawn_pairs": [rows.iloc[0].to_dict() for rows in shown_pairs(findings)],
        "drifting": _names(tables, "trends", f"trend_q < {LEVEL}"),
        "broken": _names(tables, "chow", f"q_loglog < {LEVEL}"),
        "errors": list(tables["error_model"]["favoured"]) if "error_model" in tables else [],
    }


def _names(tables: dict[str, pd.DataFrame], name: str, condition: str) -> list[str]:
    return list(tables[name].query(condition)["area"].unique()) if name in tables else []


def _pairs(table: pd.DataFrame) -> list[dict[str, Any]]:
    summaries = []
    for (a, b), rows in table.groupby(["group_a", "group_b"], sort=False):
        tested = rows.dropna(subset="p").sort_values("p")
        summaries.append(
            {
                "a": a,
                "b": b,
                "tested": len(tested) > 0,
                "confounded": tested["confounded"].all(),
                "differing": tested[tested["differs"]].to_dict("records"),
                "unequal_slopes": list(tested["area"][tested["interaction_q"] < LEVEL]),
            }
        )
    return summaries
