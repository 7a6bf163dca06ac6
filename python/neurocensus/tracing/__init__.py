"""Statistics of rabies-tracing counts, corrected for the number of starter cells.

Functions take a table with one row per brain, as :func:`read` returns, and give DataFrames.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
