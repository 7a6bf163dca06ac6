"""``neurocensus tracing``: statistics of rabies-tracing counts."""

import typer

from neurocensus.cli import tracing_analyze, tracing_import, tracing_simulate

app = typer.Typer(no_args_is_help=True, help="Analyse rabies-tracing counts.")
app.command()(tracing_analyze.analyze)
app.command("import")(tracing_import.import_)
app.command()(tracing_analyze.plan)
app.add_typer(tracing_simulate.app, name="simulate")
