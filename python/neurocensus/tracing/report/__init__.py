"""The tracing report: its figures, its tables and the page that explains them."""
