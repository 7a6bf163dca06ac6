"""The page layout and figures that all reports share, and the report on cells."""
