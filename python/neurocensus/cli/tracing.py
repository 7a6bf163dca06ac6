"""``neurocensus tracing``: statistics of rabies-tracing counts."""

import typer

app = typer.Typer(no_args_is_help=True, help="Analyse rabies-tracing counts.")
