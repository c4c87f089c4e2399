"""The exhibits and their tables as a reader gets them, and the faults that an expert would seek."""

import json
import re
import zipfile
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.audit.exhibits import worlds
from tests.report.audit import audits
from undercut import audit_prices, read_prices, verify_chain
from undercut.audit.following import event_table
from undercut.audit.timeline import DAY, HOUR
from undercut.core.seeds import stream
from undercut.report.audit import appendix, overview, rounds, tables
from undercut.report.audit.firms import answer, pages
from undercut.report.audit.firms.market import market_section
from undercut.report.audit.firms.pair import pair_section
from undercut.report.audit.firms.rule import other_rules
from undercut.report.audit.harm import harm_section
from undercut.report.audit.prices import ChartedPrices
from undercut.report.audit.views import print_audit
from undercut.report.layout import lay_out

pytestmark = pytest.mark.slow

HOSTILE = ["=1+1", "007", "<r><t>x</t></r>", "http://127.0.0.1/"]


def words(value):
    return json.dumps(lay_out(value, lambda chart: {}, all_rows=True), ensure_ascii=False)


@cache
def city():
    """Outlets on a line, 1 km apart, in rounds that F1 leads."""
    prices = worlds.cycling(stream("city"), (6, 5, 4, 3), leader=1).drop("market")
    sellers = prices.select("seller").unique().sort("seller").sample(fraction=1, shuffle=True, seed=1)
    placed = sellers.with_columns(latitude=50 + 0.009 * pl.int_range(pl.len()), longitude=8.0)
    return audits.audit(prices, {"sellers": placed}, radius=2.5, unit="cents a litre")


def test_page_one_leads_with_the_rounds_and_calls_a_neighbourhood_one(capsys):
    (document,) = pages.documents(city().result, city().panel, audits.HASH, ["pdf"]).values()
    print_audit(city().result)
    assert "F1 was the first to raise a quarter of its outlets in" in document.headline
    assert document.headline in " ".join(capsys.readouterr().out.split())
    text = words(document)
    assert len(re.findall(r"Round \d, around", text)) == 8 and "neighbourhoods" in text
    assert not re.search(r"\bitems?\b", re.sub(r'"items":|"[a-z_]+: [^"]*"', "", text))


def test_the_map_names_the_first_market_and_no_constant_is_cut():
    name = "Shell Reddy Express Springwood"
    result = city().result.model_copy(update={"labels": {city().result.ranked()[0].market: name}})
    assert f"1. {name}" in json.dumps(overview.map_figures(result)[0].chart.spec)
    assert "…" not in words(appendix.method_section(city().result))


def test_a_market_that_is_not_cleared_lists_those_pairs_first():
    result = city().result
    market = next(one for one in result.ranked() if any(pair.status == "untested" for pair in one.pairs))
    held_up = next(pair for pair in market.pairs if pair.status == "untested")
    alike = held_up.indices.model_copy(update={"ppi": 1.0})
    cleared = [held_up.model_copy(update={"status": "clear", "indices": alike})] * 6
    section = market_section(result, market.model_copy(update={"pairs": (*cleared, held_up)}), None)
    (table,) = (block for block in section.blocks if getattr(block, "title", "") == "Outlet by outlet")
    assert [row[2] for row in table.rows[:2]] == ["No", "Yes"]


def test_a_list_that_leaves_out_pairs_or_rules_says_so():
    result = audits.copier().result
    undecided = result.firms[0].model_copy(update={"status": "undecided", "follows": False})
    firms = undecided.model_copy(update={"thin": True, "rests_on": ("rule", 0.01)}), undecided, undecided
    result = result.model_copy(update={"outcome": "inconclusive", "firms": firms, "rules": ()})
    assert "Also undecided: 2 pairs" in dict(answer.main_scope(result))["Too few rises to judge"]
    assert "only the best for each firm" in other_rules(result, None, []).title


def test_a_headline_about_a_basket_begins_with_the_firm():
    result = audits.copier().result
    pair = result.firms[0].model_copy(update={"status": "moves_together", "basket": ("Alder", "Cedar")})
    result = result.model_copy(update={"outcome": "inconclusive", "firms": (pair,)})
    assert answer.answer(result).headline.startswith("Birch and its rivals raise prices together")


def test_in_an_example_the_leaders_rise_still_stands_and_the_prices_are_close():
    examples = [one for pair in city().result.firms for one in pair.examples]
    assert examples
    for one in examples:
        own = city().panel.frame.filter(seller=one.leader_seller)
        then = own.filter(pl.col("time") <= pl.lit(one.follower_time).str.to_datetime(time_zone="UTC"))
        assert then["price"][-1] == one.leader_to == pytest.approx(one.follower_to, rel=0.03)


@pytest.mark.parametrize("ends", [(9, 4), (4, 9)])
def test_a_rise_or_answer_that_was_soon_withdrawn_is_no_example(ends):
    result = audits.copier().result
    day = [f"2024-01-{at:02}T00:00:00+00:00" for at in range(1, 30)]
    rows = [
        *(
            (day[at], "a", "Alder", price)
            for at, price in ((0, 100), (2, 120), (ends[0], 100), (12, 120), (19, 100))
        ),
        *(
            (day[at], "b", "Birch", price)
            for at, price in ((0, 100), (3, 120), (ends[1], 100), (13, 120), (18, 100))
        ),
    ]
    panel = read_prices(pl.DataFrame(rows, schema=["time", "seller", "owner", "price"], orient="row"))
    moves = {"leader_from": 100, "leader_to": 120, "follower_from": 100, "follower_to": 120}
    both = moves | {"leader_seller": "a", "follower_seller": "b"}
    first = result.firms[0]
    examples = tuple(
        first.examples[0].model_copy(update=both | {"leader_time": day[at], "follower_time": day[at + 1]})
        for at in (2, 12)
    )
    result = result.model_copy(update={"firms": (first.model_copy(update={"examples": examples}),)})
    text = words(pair_section(result, 0, ChartedPrices(panel, result, [], examples)))
    assert "2024-01-13" in text and "2024-01-03" not in text and "b (Birch)" in text


def test_a_lead_that_holds_only_at_a_quarter_of_the_outlets_says_so():
    """In each round F1 has the first outlet, F0 the first two of eight, and F2 the first four."""
    rng, starts = stream("shares"), DAY * 20.0 * np.arange(1, 10)
    hours = {"F0": [2, 3, *[30] * 6], "F1": [1, *[25] * 7], "F2": [10] * 8, "F3": [20] * 8, "F4": [22] * 8}
    tracks = [
        (firm, *worlds.sawtooth(rng, starts[:-1] + HOUR * hour, starts[-1]))
        for firm, own in hours.items()
        for hour in own
    ]
    result = city().result.model_copy(update={"exhibits": worlds.exhibits(worlds.frame_of(tracks))})
    table = result.to_frame("leaders").select("firm", "first_to_tenth", "started", "first_to_half")
    assert table.sort("firm").rows()[:3] == [("F0", 0, 8, 0), ("F1", 8, 0, 0), ("F2", 0, 0, 8)]
    (area,) = result.exhibits.rounds
    assert rounds.headline(result, area).endswith("in all 8, though who is first depends on that share")
    assert "first to a tenth in none, and to half in none" in rounds.summary(result, area)


def test_the_terminal_gives_the_first_rule_although_the_rounds_lead(capsys):
    result, rule = city().result, audits.copier().result.rules[0]
    pair = result.firms[0].model_copy(update={"status": "follows", "basket": ()})
    rule = rule.model_copy(update={"follower": pair.follower, "rivals": (pair.leader,), "summary": "Copied."})
    print_audit(result.model_copy(update={"firms": (pair,), "rules": (rule,), "outcome": "inconclusive"}))
    assert "Copied." in capsys.readouterr().out


def test_only_a_silence_of_the_whole_log_is_shaded():
    def shaded(*frames):
        audit = audits.audit(pl.concat(frames))
        market = audit.result.markets[0].model_copy(update={"sellers": ("A", "B")})
        chart = ChartedPrices(audit.panel, audit.result, [market]).whole_period(market, []).chart
        return any(key.name == "No rows in the file" for key in chart.legend)

    quiet = [audits.seller_rows(name, ord(name), 150).filter(pl.col("time").dt.month() != 2) for name in "AB"]
    assert shaded(*quiet) and not shaded(*quiet, audits.seller_rows("C", 3, 900))


def test_harm_says_what_it_leaves_out():
    result = worlds.harm_of(worlds.overcharged(stream("harm", 1))[0], unit="euros")
    text = words(harm_section(result))
    assert f"{result.to_frame('harm')['harm'].sum():,.0f}" in text and "euros" in text and "interest" in text
    assert not result.markets[0].level.reference.finding and "Buyers paid" not in text


def test_every_table_is_a_file_and_a_sheet_and_the_audit_replays(cli):
    prices = worlds.cycling(stream("files"), (3, 3, 2, 2), leader=1).drop("market")
    named = prices.with_columns(pl.col("owner").replace({f"F{n}": name for n, name in enumerate(HOSTILE)}))
    named.with_columns(quantity=10).sample(fraction=1, shuffle=True, seed=1).write_csv("p.csv")
    options = "--event", "2024-03-01", "--reference", "2024-01-01..2024-02-29", "--matter", "<b>In re</b>"
    finished = cli("audit", "p.csv", *options, "--report", "html,xlsx", "--out", "out", "--workers", 1)
    assert finished.status == 0 and "Before and after 1 March 2024" in finished.out
    sheets = pl.read_excel("out/evidence.xlsx", sheet_id=0, infer_schema_length=None)
    for name in ("markets", "firms", "pairs", "events", "rounds", "leaders", "changes", "levels", "harm"):
        assert sheets[name].height == pl.read_csv(f"out/{name}.csv", infer_schema=False).height > 0
    assert set(sheets["leaders"]["firm"]) == set(HOSTILE)
    with zipfile.ZipFile("out/evidence.xlsx") as book:
        assert sum(book.read(part).count(b"<f>") for part in book.namelist()) == 1
        assert b"<f>IF(SUMIFS(events!P:P,events!A:A," in book.read("xl/worksheets/sheet1.xml")

    events, lines = sheets["events"].drop_nulls("answered_at"), pl.read_csv("p.csv", infer_schema=False)
    for row, seller, price in (
        ("row", "leader_seller", "after"),
        ("answer_row", "follower_seller", "answer_after"),
    ):
        source = lines[events[row] - 2]
        assert source["seller"].equals(events[seller]) and source["price"].cast(float).equals(events[price])
    shares = sheets["events"].group_by("pair").agg(redone=(pl.col("weight") * pl.col("followed")).sum())
    own = sheets["firms"].filter(basis="rival").drop_nulls("followed").join(shares, on="pair")
    assert own.height and np.allclose(own["redone"], own["followed"], atol=1e-6)

    year = json.loads(Path("out/receipt.json").read_bytes())["body"]["details"]["issued"][:4]
    assert re.search(rf"Matter: &lt;b&gt;In re.*Issued: \d+ \w+ {year}", Path("out/report.html").read_text())
    checked = verify_chain("out", replay="p.csv")
    assert "evidence.xlsx" in " ".join(checked.proved) and "differ" not in " ".join(checked.not_proved)


def test_many_events_go_to_parquet_and_a_cut_is_stated(monkeypatch):
    monkeypatch.setattr(tables, "MOST_CSV_EVENTS", 10)
    monkeypatch.setattr(tables, "MOST_EVENTS", 20)
    audits.copier_rows().write_csv("p.csv")
    result = audit_prices("p.csv", out="out", report="none", workers=1)
    assert pl.read_parquet("out/events.parquet").equals(result.to_frame("events").filter(pair=1))
    assert "first 1 pair" in tables.events_note(tables.audit_tables(result))
    assert "events.parquet" in " ".join(verify_chain("out", replay="p.csv").proved)


def test_events_are_the_same_in_parts_and_one_pair_cannot_fill_memory(monkeypatch):
    result = audit_prices(audits.copier_rows(), workers=1)
    whole = result.to_frame("events")
    monkeypatch.setattr(event_table, "ROWS_PER_PART", 7)
    assert result.to_frame("events").equals(whole)
    for module in (event_table, tables):
        monkeypatch.setattr(module, "MOST_EVENTS_OVER", 5)
    monkeypatch.setattr(tables, "MOST_EVENTS", 10)
    cut = tables.audit_tables(result)
    assert cut["events"].equals(whole.head(15))
    assert "only the earlier rises" in tables.events_note(cut)


def test_rows_are_traced_through_joined_products_and_several_files():
    rows = audits.copier_rows().with_columns(product=pl.col("seller") + " tea")
    for name, part in rows.partition_by("seller", as_dict=True).items():
        part.write_csv(f"{name[0]}.csv")
    products = pl.DataFrame({"product": ["Alder tea", "Birch tea"], "item": "tea"})
    result = audit_prices(["Birch.csv", "Alder.csv"], products=products, start="2024-02-01", workers=1)
    event = result.to_frame("events").filter(followed=1).row(0, named=True)
    assert (event["file"], event["answer_file"]) == ("Alder.csv", "Birch.csv")
    assert pl.read_csv("Alder.csv")["price"][event["row"] - 2] == event["after"]


def test_a_workbook_has_the_same_bytes_each_time_and_says_when_a_sheet_is_cut(monkeypatch):
    monkeypatch.setattr(tables, "SHEET_ROWS", 5)
    own = tables.audit_tables(audits.copier().result)
    assert tables.workbook(own, {}) == (book := tables.workbook(own, {}))
    assert "Only the first 5 of" in str(pl.read_excel(BytesIO(book), sheet_name="about").rows())
