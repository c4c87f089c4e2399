"""The `undercut` command: its subcommands, its help, and how errors become exit statuses."""

import atexit
import gc
import os
import sys
import traceback
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from undercut.cli.audit import audit, demo, watch
from undercut.cli.console import prepare_output, print_error, print_notice
from undercut.cli.evidence import keygen, verify
from undercut.cli.inspect import inspect
from undercut.cli.lab import lab
from undercut.cli.match import match
from undercut.cli.scoreboard import scoreboard
from undercut.cli.serve import serve
from undercut.cli.trial import trial
from undercut.core.errors import UndercutError, VerificationError
from undercut.core.garbage import fewer_garbage_collections
from undercut.core.releases import VERSION

INTERRUPTED_STATUS = 130
CRASH_STATUS = 70
"""EX_SOFTWARE. Python's own status for a crash is 1, which here means that a verification failed."""


class PlainCommand(TyperCommand):
    """Help that spells arguments as the manual does, without Typer's braces and Python types."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        names = [str(one.metavar) if one.required else f"[{one.metavar}]" for one in self._arguments()]
        return [*names, "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = (one for one in self.get_params(ctx) if not isinstance(one, TyperArgument))
        sections = {
            "Arguments": [(one.metavar, one.help) for one in self._arguments()],
            "Options": [record for one in options if (record := one.get_help_record(ctx))],
        }
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def _arguments(self) -> list[TyperArgument]:
        return [one for one in self.params if isinstance(one, TyperArgument)]


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for _command in (serve, demo, inspect, match, audit, watch, verify, keygen, trial, scoreboard):
    app.command()(_command)
app.add_typer(lab, name="lab")
for _registered in (*app.registered_commands, *lab.registered_commands):
    _registered.cls = PlainCommand


def _print_version(asked: bool) -> None:
    if asked:
        print(f"undercut {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Are pricing algorithms keeping prices high? Audit real prices, or run experiments in the lab."""


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        _set_up_process()
    try:
        _run(arguments)
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException:  # a panic in a Rust library is no Exception
        with suppress(OSError):
            traceback.print_exc()
            print_error("Undercut crashed. That says nothing about your data or evidence. Please report it.")
        sys.exit(CRASH_STATUS)


def _set_up_process() -> None:
    """Settings that only a program, and no library, may make."""
    # Our own workers fill the cores, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Python would otherwise search the libraries for cycles as it exits.
    atexit.register(gc.freeze)


@fewer_garbage_collections()
def _run(arguments: list[str] | None) -> None:
    prepare_output()
    try:
        app(arguments, prog_name="undercut")
    except SystemExit as stop:
        if stop.code == INTERRUPTED_STATUS:  # Typer turns Ctrl-C into this
            print_notice("Interrupted. An audit, study or scoreboard resumes if its command is run again.")
        if stop.code == VerificationError.exit_status or isinstance(stop.code, str):
            raise RuntimeError("A library ended the program.") from stop  # as Typer does on an EOFError
        raise
    except UndercutError as error:
        print_error(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print_error(f"{place}{error.strerror or error}. Check the path, its permissions and the free space.")
        sys.exit(UndercutError.exit_status)
