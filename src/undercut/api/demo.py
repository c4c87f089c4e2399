"""The demo: each market is saved as a file and audited as a user's file would be."""

import os
from collections.abc import Iterator
from pathlib import Path

from undercut.api.audit import audit_output, audit_prices, parse_request
from undercut.core.results.audit import AuditResult
from undercut.evidence.disk import would_overwrite
from undercut.evidence.log import DEFAULT_LOG
from undercut.panel.export import save, write_csv
from undercut.scoreboard.demo import DemoMarket, demo_markets


def demo_log(out: Path) -> Path:
    """Apart from the user's own log, which should hold only real work."""
    return out / DEFAULT_LOG


def audit_demo_markets(out: Path) -> Iterator[tuple[DemoMarket, AuditResult, Path]]:
    log = demo_log(out)
    markets = [(market, write_csv(market.prices)) for market in demo_markets()]
    for market, prices in markets:
        source = out / f"{market.name}.csv"
        audit_output(source, parse_request({"out": out / market.name, "log": log})).check()
        if os.path.lexists(source) and not (source.is_file() and source.read_bytes() == prices):
            raise would_overwrite(
                "{file}: does not hold the demo's prices, and would be overwritten.", source
            )
    out.mkdir(parents=True, exist_ok=True)
    for market, prices in markets:
        source, folder = out / f"{market.name}.csv", out / market.name
        save(source, prices)
        yield market, audit_prices(source, out=folder, log=log), folder
