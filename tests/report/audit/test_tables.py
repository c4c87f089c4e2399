"""pairs.csv, data frames, the notebook and the terminal."""

import re
from pathlib import Path

import polars as pl
import pytest

from tests.report.audit import audits
from tests.report.audit.audits import HASH
from undercut.audit.methods import DEFAULT_METHOD
from undercut.core.errors import InputError
from undercut.report.audit.views import print_audit

MANUAL = Path(__file__).parents[3] / "docs" / "reports.md"


@pytest.mark.parametrize("method", [DEFAULT_METHOD, audits.AAC])
def test_pairs_csv_holds_the_results_figures(method):
    audit = audits.copier(method)
    rows = pl.read_csv(audit.file("pairs.csv")).to_dicts()
    pairs = audit.result.markets[0].pairs
    assert len(rows) == len(pairs) == 2
    for row, pair in zip(rows, pairs, strict=True):
        assert row.items() >= pair.indices.model_dump().items()
        assert (row["leader"], row["follower"], row["status"]) == (pair.leader, pair.follower, pair.status)
    copying = next(row for row in rows if row["follower"] == "Birch")
    assert copying["median_latency_s"] == 5
    assert "automated_agent" in copying["flags"]


def test_a_missing_figure_is_empty_and_explained():
    frame = pl.read_csv(audits.too_quiet(audits.AAC).file("pairs.csv"))
    assert frame["ppi"].is_null().all()
    assert frame["not_computed"].str.contains("ppi: ").all()


def test_the_manual_names_every_column_and_field():
    result = audits.copier().result
    named = set(re.findall(r"`(\w+)`", MANUAL.read_text(encoding="utf-8")))
    fields = {*type(result).model_fields, *type(result.markets[0]).model_fields}
    fields |= {*type(result.firms[0]).model_fields, *type(result.scope).model_fields}
    fields |= set(result.to_frame("rules").columns)
    assert {*result.to_frame("pairs").columns, *result.to_frame("firms").columns, *fields} - named == set()


def test_a_result_converts_to_frames():
    result = audits.copier().result
    assert result.to_frame().select("outcome", "sellers", "pairs").rows() == [("findings", 2, 2)]
    with pytest.raises(InputError, match="markets, firms, pairs, rules, events, rounds"):
        result.to_frame("sellers")


def test_a_result_prints_briefly_and_safely_in_a_notebook():
    result = audits.copier(audits.AAC).result
    market = result.markets[0].model_copy(update={"market": "<i>m"})
    result = result.model_copy(update={"reasons": ("<b>why",), "markets": (market,)})
    assert repr(result) == "<AuditResult: findings, 1 market, method aac-0.3.0>"
    assert str(result).endswith("\n- <b>why")
    assert "<li>&lt;b&gt;why</li>" in result._repr_html_()
    assert "<td>&lt;i&gt;m</td>" in result._repr_html_()


def test_the_terminal_says_what_would_settle_an_inconclusive_audit(capsys):
    result = audits.too_quiet(audits.AAC).result
    Path("out").mkdir()
    Path("out/result.json").touch()
    print_audit(result, HASH, "out")
    out = " ".join(capsys.readouterr().out.split())
    assert out.startswith("Inconclusive Audit Report")
    for text in (result.markets[0].needed[0], HASH, "out (result.json)"):
        assert text in out
