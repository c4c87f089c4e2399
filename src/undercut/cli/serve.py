"""The `undercut serve` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from undercut.cli.console import print_notice
from undercut.cli.options import switch


def serve(
    folder: Annotated[
        Path,
        Argument(
            metavar="FOLDER", help="Where the work is kept. Default: undercut-work.", show_default=False
        ),
    ] = Path("undercut-work"),
    port: Annotated[
        int | None,
        Option(
            metavar="N",
            min=0,
            max=65_535,
            help="The port to listen on. Default: the last one used, or a free one.",
        ),
    ] = None,
    no_browser: Annotated[
        bool, switch("--no-browser", "Print the address, and do not open a browser.")
    ] = False,
) -> None:
    """Open the web app, to audit, watch and verify in a browser."""
    import webbrowser
    from threading import Thread

    from undercut.app.server import serve_folder

    def announce(address: str) -> None:
        print(f"Undercut is at {address}", flush=True)
        print_notice(
            f"Its work is kept in {folder.resolve()}. The address works like a password, so keep it private."
        )
        print_notice("Leave this window open while you work. Ctrl-C stops the app.")
        if not no_browser:
            Thread(target=webbrowser.open, args=(address,)).start()  # some browsers do not return

    if not serve_folder(folder, port, announce):
        print_notice("The app was running already, in another window, so this one may be closed.")
