"""An audit of many markets is stored briefly, and reads back as it was."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.audit.following.files import catalogue
from undercut import audit_prices, verify_chain
from undercut.core.errors import InputError
from undercut.core.results import audit
from undercut.core.results.audit import AuditResult
from undercut.evidence.canonical import canonical_bytes
from undercut.evidence.folder import open_result


@pytest.fixture
def result(monkeypatch):
    monkeypatch.setattr(audit, "MOST_MARKETS_IN_FULL", 59)
    catalogue(np.random.default_rng(0), lambda product, day: product < 30).write_csv("p.csv")
    return audit_prices("p.csv", out="out", report="none", workers=1)


def test_it_reads_back_and_replays(result):
    assert open_result(Path("out"), AuditResult).model_dump() == result.model_dump()
    assert "the same bytes" in " ".join(verify_chain("out", replay="p.csv").proved)


def test_markets_keep_their_fields_and_findings_are_stored_in_full(result):
    stored, full = json.loads(Path("out/result.json").read_bytes()), result.model_dump(mode="json")
    assert {"findings"} < {market["outcome"] for market in full["markets"]}
    assert len(set(map(canonical_bytes, stored["texts"]))) == len(stored["texts"])
    for short, market in zip(stored["markets"], full["markets"], strict=True):
        assert short.keys() == market.keys()
        if market["outcome"] == "findings":
            assert short == market
        else:
            assert [stored["texts"][at] for at in short["reasons"]] == market["reasons"]
            assert short["level"]["overcharge"] is None


@pytest.mark.parametrize("damage", [{"texts": []}, {"texts": None}, {"markets": [3]}])
def test_texts_that_do_not_fit_are_refused(result, damage):
    file = Path("out/result.json")
    file.write_text(json.dumps(json.loads(file.read_bytes()) | damage))
    with pytest.raises(InputError, match="do not fit together"):
        open_result(file, AuditResult)
