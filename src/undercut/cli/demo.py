"""`undercut demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the results.")] = Path("demo"),
) -> None:
    """Audit four simulated markets whose truth is known, and verify the evidence."""
    from undercut.api.demo import audit_demo_markets, demo_log
    from undercut.api.verify import verify_chain
    from undercut.report.demo import print_demo_market, print_demo_verification

    folders = []
    for market, result, folder in audit_demo_markets(out):
        print_demo_market(market, result, folder)
        folders.append(folder)
    checked = [verify_chain(folder, log=demo_log(out)) for folder in folders]
    print_demo_verification(checked, folders[-1], demo_log(out))
