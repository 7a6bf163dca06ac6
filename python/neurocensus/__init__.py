"""Cell types from single-cell RNA counts, and sound conclusions from rabies-tracing counts."""

import lazy_loader

# Names load on first use, as listed in __init__.pyi, so that the command starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
