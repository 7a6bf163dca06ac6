"""What the cell and tracing reports share: one page layout, and figures embedded in it."""
