"""What an analysis found, as the report takes it."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from neurocensus.tracing.table import Brains


@dataclass(frozen=True)
class Findings:
    """Tables of results by name, with the brains and options that gave them."""

    brains: Brains = field(repr=False)
    tables: dict[str, pd.DataFrame] = field(repr=False)
    #: What was left out or could not be run, and why.
    notes: list[str]
    options: dict[str, Any]

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name]
