"""Small audits of simulated markets, each made once."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from undercut import audit_prices, read_prices
from undercut.audit.methods import DEFAULT_METHOD
from undercut.core.results.audit import AuditResult
from undercut.panel.model import Panel
from undercut.report.audit.views import render_audit
from undercut.scoreboard.demo import demo_markets
from undercut.scoreboard.registry import all_worlds

HASH = "0123456789abcdef" * 4
AAC = "aac-0.3.0"
START = np.datetime64("2024-01-01T00:00:00", "us")


@dataclass(frozen=True)
class Audit:
    result: AuditResult
    panel: Panel

    def file(self, name):
        formats = {Path(name).suffix[1:]} - {"csv"}
        return render_audit(self.result, self.panel, HASH, formats)[name]

    def page(self):
        Path("report.html").write_bytes(self.file("report.html"))
        return "report.html"


def audit(prices, reading=None, method=DEFAULT_METHOD, **options):
    panel = read_prices(prices, **(reading or {}))
    return Audit(audit_prices(panel, workers=1, method=method, **options), panel)


def seller_rows(name, seed, changes=600, delay_s=0, days=90):
    """Two sellers with one seed make the same changes; with a delay, one copies the other."""
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.choice(days * 86_400, changes, replace=False)) + delay_s
    prices = np.round(100 + 5 * rng.standard_normal(changes), 1)
    return pl.DataFrame({"time": START + seconds * np.timedelta64(1, "s"), "seller": name, "price": prices})


def copier_rows(leader="Alder", follower="Birch"):
    return pl.concat([seller_rows(leader, 1), seller_rows(follower, 1, delay_s=5)])


def slow_copier_rows():
    """Too slow to show a machine, and with no third firm or costs to rule out a common cause."""
    return pl.concat([seller_rows("Alder", 1, 200), seller_rows("Birch", 1, 200, delay_s=7_200)])


def averaging_rows():
    """Bot charges the mean of five rivals."""
    return next(market for market in demo_markets() if market.name == "average").prices


@cache
def copier(method=DEFAULT_METHOD):
    return audit(copier_rows(), method=method)


@cache
def independent(method=DEFAULT_METHOD):
    return audit(pl.concat([seller_rows("Alder", 1), seller_rows("Birch", 2)]), method=method)


@cache
def too_quiet(method=DEFAULT_METHOD):
    return audit(
        pl.concat([seller_rows("Alder", 1, changes=3), seller_rows("Birch", 2, changes=3)]), method=method
    )


def world(name):
    sample = all_worlds()[name].draw(np.random.default_rng(0))
    return audit(sample.prices, sample.reading, costs=sample.costs, **sample.options)
