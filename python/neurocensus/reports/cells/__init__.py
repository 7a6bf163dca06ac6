"""``report.html``: the map, the tree, the verdicts and the markers of a clustering, in one file."""

from neurocensus.reports.cells.page import check_memory, write_report

__all__ = ["check_memory", "write_report"]
