"""``report.html``: the types of any labelled cells, with their map and markers, in one file."""

from neurocensus.reports.cells.page import check_memory, report, write_report
from neurocensus.reports.cells.subject import Contents

__all__ = ["Contents", "check_memory", "report", "write_report"]
