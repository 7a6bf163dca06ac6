"""``neurocensus tracing``: statistics of rabies-tracing counts."""

import typer

from neurocensus.cli import tracing_import

app = typer.Typer(no_args_is_help=True, help="Analyse rabies-tracing counts.")
app.command("import")(tracing_import.import_)
