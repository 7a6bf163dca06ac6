"""Cell types from single-cell RNA counts."""
