"""The ``neurocensus`` command. Commands import what they need only when they run."""

import gc
import signal
import sys
import warnings
from typing import Annotated, Any

import typer

from neurocensus.cli import cluster, demo, handover, references, report, tracing
from neurocensus.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _command in (demo.demo, cluster.cluster, cluster.cut):
    app.command()(_command)
for _command in (references.train, references.assign, references.panel):
    app.command()(_command)
for _command in (handover.name, report.report, handover.separation, handover.export):
    app.command()(_command)
app.add_typer(tracing.app, name="tracing")


def _print_version(wanted: bool) -> None:
    if wanted:
        from neurocensus.version import __version__

        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find cell types in single-cell RNA counts, and analyse rabies-tracing counts."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"Note: {message}", file=sys.stderr)


def _terminate(number: int, _: Any) -> None:
    """Unwind, so that working files are removed, and exit as a shell reports the signal."""
    sys.exit(128 + number)


def main() -> None:
    """Exit with 0 when done, 2 on bad input or usage, and 130 when interrupted.

    Any other exception is a fault of ours, and keeps its traceback.
    """
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    stops = [stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL]  # as for nohup
    for stop in stops:
        signal.signal(stop, _terminate)
    warnings.showwarning = _show_warning
    # Sweeping the objects of imported libraries, as they load and at exit, costs half a second.
    gc.set_threshold(100_000)
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        for stop in stops:
            signal.signal(stop, signal.SIG_DFL)
        gc.freeze()
