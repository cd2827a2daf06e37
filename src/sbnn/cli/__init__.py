"""The command line. Commands import the library only when they run, so that --help is quick."""

import csv
import os
import signal
import sys
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

import platformdirs
import typer

import sbnn
from sbnn.cli.options import with_flags, with_groups
from sbnn.cli.output import complain
from sbnn.errors import ReadingError, SbnnError, SbnnWarning

_CACHE_BYTES = 2**28
_DAMAGED = "Error reading persistent compilation cache"
_LONGEST_CELL = 16_000_000
_PLAIN: dict[str, Any] = {"pretty_exceptions_enable": False, "rich_markup_mode": None}
app = typer.Typer(no_args_is_help=True, add_completion=False, **_PLAIN)
_COMMANDS = "demo fit predict explain total invert check export serve inspect evaluate forecast"
_COMMANDS += " plan suggest update tune benchmark"
for _name in _COMMANDS.split():
    app.command(_name)(with_groups(import_module(f"sbnn.cli.{_name}").command))


@app.callback(invoke_without_command=True)
def _root(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Predictions with error bars you can trust. Start with: sbnn demo"""
    if version:
        print(sbnn.__version__)
        raise typer.Exit


def _cache() -> str:
    return str(platformdirs.user_cache_path("sbnn") / "compiled")


def main() -> None:
    # JAX reads these at import. Its cache is process-wide, so the library never turns it on.
    if os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", _cache()) == _cache():
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
    # JAX would take three quarters of a GPU's memory at once.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Turn a request to stop into an exception, so that scratch files are still removed. A signal
    # that is being ignored, as under nohup, stays ignored.
    for request in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(request) != signal.SIG_IGN:
            signal.signal(request, lambda number, _: sys.exit(128 + number))
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    # Typer expands wildcards on Windows only if it reads the arguments itself.
    sys.exit(run())


def run(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status. Each warning is shown once, and a user's mistake is
    shown without a traceback."""
    csv.field_size_limit(_LONGEST_CELL)
    shown: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        ours = os.environ.get("JAX_COMPILATION_CACHE_DIR") == _cache()
        if ours and str(message).startswith(_DAMAGED):
            # JAX compiles the program again, but never replaces an entry that exists.
            for entry in Path(_cache()).glob("*-cache"):
                entry.unlink(missing_ok=True)
        elif str(message) not in shown:
            shown.add(str(message))
            complain("Warning", str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", SbnnWarning)
        warnings.showwarning = show
        try:
            app(arguments, prog_name="sbnn")
        except SystemExit as stop:
            return int(stop.code or 0)
        except ReadingError as error:
            complain("Error", with_flags(error))
        except (SbnnError, OSError) as error:
            complain("Error", str(error))
        except MemoryError:
            complain("Error", "The machine ran out of memory.")
    return 1
