"""An audit that an earlier release stored still replays when today's reader has more to say."""

import shutil

import polars as pl
import pytest

from tests.evidence.documents import LOG, rehashed
from tests.report.audit.audits import seller_rows
from undercut import VerificationError, audit_prices, verify_chain

PRICES = seller_rows("Alder", 1, changes=5).vstack(seller_rows("Birch", 2, changes=5))


def test_only_another_releases_remarks_may_differ(monkeypatch):
    PRICES.with_columns(size=pl.col("seller").rank("dense")).write_csv("prices.csv")
    with monkeypatch.context() as earlier:
        earlier.setattr("undercut.panel.read.run_checks", lambda *arguments: None)
        audit_prices("prices.csv", out="out", report="none", workers=1)
    with pytest.raises(VerificationError, match=r"reading\.warnings"):
        verify_chain("out", replay="prices.csv")

    LOG.write_bytes(rehashed(LOG.read_bytes(), release="0.1.0"))
    shutil.copy(LOG, "out/receipt.json")
    verified = verify_chain("out", replay="prices.csv")
    assert "but for the remarks" in verified.proved[-1]
    assert "the unused column 'size'" in verified.not_proved[0]

    monkeypatch.setattr("undercut.panel.read.drop_repeats", lambda rows, *_: rows.numbers["price"].fill(1))
    with pytest.raises(VerificationError, match="the replay differs"):
        verify_chain("out", replay="prices.csv")
