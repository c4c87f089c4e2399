"""The report of a method that judges firms: it answers first, in real names and plain words."""

import math
import re
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import get_args

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.report.audit import audits
from tests.report.audit.audits import HASH
from tests.report.audit.test_documents import squeezed, words
from tests.report.browser import assert_well_drawn, open_page, pdf_pages
from undercut.audit.methods import DEFAULT_METHOD
from undercut.core.messages import TERMINAL, Interface
from undercut.core.results.base import Estimate, Untested
from undercut.core.results.firms import FirmStatus
from undercut.report.audit.appendix import untested_section
from undercut.report.audit.firms import answer, ranking
from undercut.report.audit.firms import words as firm_words
from undercut.report.audit.firms.market import market_groups
from undercut.report.audit.firms.pair import timeline
from undercut.report.audit.views import print_audit
from undercut.report.document import Document
from undercut.report.layout import cell_text, lay_out

LABELS = {"s-17": "Alder Road", "s-42": "Birch Lane", "s-99": "Cedar Hill"}
OPTION = re.compile(r"(?<![\w-])--[a-z]")


@cache
def late_rows():
    """From 15 February, s-42 copies s-17 five seconds later. s-99 trades alone."""
    late = pl.col("time") >= datetime(2024, 2, 15)
    town = [
        audits.seller_rows("s-17", 1),
        audits.seller_rows("s-42", 2).filter(~late),
        audits.seller_rows("s-42", 1, delay_s=5).filter(late),
    ]
    hill = audits.seller_rows("s-99", 3).with_columns(market=pl.lit("Hill"))
    rows = pl.concat([pl.concat(town).with_columns(market=pl.lit("Town")), hill])
    return rows.with_columns(site=pl.col("seller").replace(LABELS))


@cache
def late():
    return audits.audit(late_rows(), {"label": "site"})


def changed(audit, **fields):
    return replace(audit, result=audit.result.model_copy(update=fields))


def crowd(firms, reach):
    """Each firm meets the next `reach`. The last but one has a finding against the last."""
    finding, clear = audits.copier().result.firms
    names = [f"Firm {number:03}" for number in range(firms)]
    met = [(a, b) for at, a in enumerate(names) for b in names[max(at - reach, 0) : at + reach + 1] if a != b]
    met.remove((names[-2], names[-1]))
    pairs = [
        finding.model_copy(update={"leader": names[-2], "follower": names[-1], "examples": ()}),
        *(clear.model_copy(update={"leader": a, "follower": b}) for a, b in met),
    ]
    return changed(audits.copier(), firms=tuple(pairs), rules=())


def counsels_pages(audit):
    return words(audit).rpartition("Technical appendix")[0]


@pytest.mark.slow
def test_page_one_says_who_follows_whom_how_often_how_fast_and_since_when(capsys):
    result = late().result
    since = datetime.fromisoformat(result.firms[0].since.estimate)
    assert abs((since - datetime(2024, 2, 15, tzinfo=since.tzinfo)).days) <= 2
    print_audit(result)
    for view in (pdf_pages(late().file("report.pdf"))[0], capsys.readouterr().out):
        for text in (
            "Birch Lane follows the price rises of Alder Road",
            f"{result.firms[0].share.estimate:.0%} (",
            "usually after 5 seconds",
            f"since about {since.day} February 2024",
            "1 January 2024 to 30 March 2024",
            "1 of 2 items (50%) met no rival. Cedar Hill never met a rival.",
        ):
            assert squeezed(text) in squeezed(view)


@pytest.mark.slow
def test_a_pair_has_a_timeline_and_examples_that_stand_in_the_source():
    assert "Timeline" in words(late())
    with open_page(changed(late(), rules=()).page()) as page:
        assert_well_drawn(page, charts=4)
        assert page.is_visible("figure:has-text('Timeline: how Birch Lane responds to Alder Road')")
        assert page.is_visible("#pair-1 figure:has-text('Close-up')")
        rows = [row.locator("td").all_inner_texts() for row in page.locator("#pair-1 tbody tr").all()]
    source = set(late_rows().select("time", "seller", "price").iter_rows())
    assert len(rows) >= 5
    for place, led_at, led, followed_at, followed, delay in rows:
        assert (datetime.fromisoformat(led_at), "s-17", float(led.split()[-1])) in source
        assert (datetime.fromisoformat(followed_at), "s-42", float(followed.split()[-1])) in source
        assert (place, delay) == ("Town", "5 seconds")


@pytest.mark.slow
def test_sellers_are_shown_by_their_labels_everywhere():
    features = pl.DataFrame({"seller": "s-42", "name": ["competitor_occupancy"]})
    interrupted = late_rows().filter(
        (pl.col("seller") != "s-17") | ~pl.col("time").dt.ordinal_day().is_between(5, 25)
    )
    audit = audits.audit(interrupted, {"label": "site"}, features=features)
    text = words(audit)
    for said in (
        "Birch Lane's pricing model",
        "Alder Road has no rows for",
        "Birch Lane competitor_occupancy",
    ):
        assert said in text
    for seller in LABELS:
        assert seller not in text
        assert seller not in audit.result._repr_html_().partition("<table>")[2]


@pytest.mark.slow
@pytest.mark.parametrize("make", [audits.copier, audits.independent, audits.too_quiet])
def test_options_constants_and_indices_stay_in_the_appendix(make):
    noted = changed(make(), notes=("The features of Cedar were not assessed.",))
    front, _, back = words(noted).rpartition("Technical appendix")
    assert "Limits" in front and HASH in front and "The features of Cedar" in front
    assert OPTION.search(back) and not OPTION.search(front)
    for term in ("copy_share", "PPI", "Corrected p"):
        assert term not in front


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.floats(0.001, 0.49), min_size=2, max_size=2))
def test_a_certificate_leads_with_a_bound_that_no_pair_exceeds(bounds):
    result = audits.independent().result
    firms = [
        pair.model_copy(update={"bound": bound}) for pair, bound in zip(result.firms, bounds, strict=True)
    ]
    result = result.model_copy(update={"firms": firms})
    for text in (answer.answer(result).headline, answer.tiles(result).items[0][0]):
        stated = int(re.match(r"At most (\d+)%", text)[1])
        assert stated - 1 < 100 * max(bounds) <= stated + 1e-6


def test_a_share_above_the_bound_is_marked_as_explained():
    result = crowd(4, 4).result
    explained = result.firms[0].model_copy(update={"status": "responsive", "cause": "costs", "claim": None})
    arrows, grid = ranking.pictures(result.model_copy(update={"firms": (explained, *result.firms[1:])}), ())
    assert arrows.items[0].below.startswith("explained by costs")
    assert sum(square.text.endswith("*") for row in grid.squares for square in row if square) == 1


def test_a_certificates_headline_does_not_cover_pairs_that_its_bound_leaves_out():
    result = audits.independent().result
    first, second = result.firms
    for change, opening in (
        ({"status": "undecided", "thin": True}, "Where the data can tell"),
        ({"status": "responsive", "cause": "costs"}, "Innocent causes aside"),
    ):
        firms = first, second.model_copy(update=change | {"bound": 0.99})
        headline = answer.answer(result.model_copy(update={"firms": firms})).headline
        assert headline.startswith(f"{opening}, at most {math.ceil(100 * first.bound)}%")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sampled_from([60, 3_600, 86_400]), st.floats(0, 5))
def test_no_delay_is_shorter_than_the_records_step(step, steps):
    result = audits.copier().result
    pair = result.firms[0].model_copy(update={"resolution_s": step})
    shown = firm_words.delay(result, pair, steps * step)
    if shown == firm_words.UNORDERED:
        assert steps <= 0.5
    else:
        amount, unit = shown.removesuffix("s").split()
        assert float(amount) * {"minute": 60, "hour": 3_600, "day": 86_400}[unit] >= step


def test_a_claim_on_some_items_shows_their_share_beside_the_whole():
    result = audits.copier().result
    shares = {
        "share": Estimate(estimate=0.2, ci=(0.15, 0.25)),
        "extent_share": Estimate(estimate=0.9, ci=(0.8, 1)),
    }
    result = result.model_copy(
        update={"firms": (result.firms[0].model_copy(update=shares | {"extent": "group"}),)}
    )
    (arrow,) = ranking.pictures(result, ())[0].items
    assert arrow.above.startswith("20%") and arrow.below.startswith("90% in a group of items")
    assert ("90%", "in a group of items") in answer.tiles(result).items


@pytest.mark.slow
def test_a_claim_on_one_item_names_it():
    result = late().result
    pair = result.firms[0].model_copy(update={"extent": "item"})
    audit = changed(late(), firms=(pair,))
    assert answer.answer(audit.result).headline.endswith("Alder Road in one item: Town")
    assert squeezed("The one item Town") in squeezed(counsels_pages(audit))
    assert "one item" not in answer.answer(result).headline


def test_a_clients_certificate_does_not_clear_its_rivals_of_following_each_other():
    rows = [audits.seller_rows("A", 1), audits.seller_rows("B", 1, delay_s=5), audits.seller_rows("C", 3)]
    result = audits.audit(pl.concat(rows), client="C").result
    assert result.outcome == "certificate"
    assert answer.answer(result).verdict.startswith("C was compared with its rivals, but they were not")


@pytest.mark.slow
def test_a_share_over_many_outlets_says_how_it_is_counted():
    pair = late().result.firms[0]
    many = changed(late(), firms=(pair.model_copy(update={"meetings": 25, "timeline": ()}),))
    assert "a fifth of it counts" in counsels_pages(many)
    assert "a fifth of it counts" not in counsels_pages(late())


@pytest.mark.slow
def test_the_picture_holds_the_firms_that_matter_and_says_if_it_left_any_out():
    everyone = ranking.pictures(crowd(14, 14).result, ())[1]
    assert len(everyone.rows) == 14 and "firms are shown" not in everyone.note
    audit = crowd(300, 4)
    first = pdf_pages(audit.file("report.pdf"))[0]
    assert "Who follows whom" in first and HASH in first
    assert "14 of 300 firms are shown" in first
    with open_page(audit.page()) as page:
        assert_well_drawn(page)
        assert page.locator(".grid tbody tr").count() == 14
        assert page.get_attribute(".grid td.alert", "title").startswith(
            "How Firm 299 responds to Firm 298: finding"
        )
        page.click(".grid td.alert a")
        assert page.is_visible("#pair-1:target")


def test_firms_that_each_meet_few_others_get_arrows_and_a_tally():
    tally, arrows = ranking.pictures(crowd(300, 1).result, ())
    assert [figure for figure, _ in tally.items] == ["300", "1 pair", "597 pairs"]
    assert (arrows.items[0].target, arrows.note[:14]) == ("Firm 299", "1 of 598 pairs")


def test_two_firms_whose_order_is_unknown_are_listed_once():
    result = audits.copier().result
    tied = [pair.model_copy(update={"status": "moves_together", "delay_s": None}) for pair in result.firms]
    table = ranking.leading_pairs(result.model_copy(update={"firms": tied}), 10)
    assert len(table.rows) == 1 and "only repeat another for 1 pair" in table.note


def test_a_share_in_step_comes_with_its_window_and_that_of_the_cleared_pairs():
    result = crowd(6, 6).result
    first, second, *rest = (
        pair.model_copy(update={"in_step": Estimate(estimate=0.6, ci=(0.4, 0.8)), "in_step_window_s": 864e3})
        for pair in result.firms
    )
    faint = {"status": "follows", "q": 1.0, "share": Estimate(estimate=0, ci=(0, 0.1)), "extent_share": None}
    firms = (
        first.model_copy(update=faint | {"in_step_extent": "whole"}),
        second.model_copy(update=faint | {"in_step_extent": None}),
        *rest,
    )
    result = result.model_copy(update={"firms": firms})
    arrows, grid = ranking.pictures(result, ())
    for note in (arrows.note, grid.note, ranking.leading_pairs(result, 25).note):
        assert "stretches of 10 days" in note and "over half in 28 of the 28 cleared pairs" in note
    assert {one.text for row in grid.squares for one in row if one and one.tone != "good"} == {"60%‡", "0%¶"}


def test_a_timeline_draws_no_bar_across_a_gap():
    result = audits.copier().result
    first, *rest = result.firms[0].timeline
    pair = result.firms[0].model_copy(
        update={"timeline": [first.model_copy(update={"start": "2019-01-01"}), *rest]}
    )
    (figure,) = timeline(result, pair, "")
    days = [(bar["x2"] - bar["x"]) / 86_400_000 for bar in figure.chart.spec["layer"][0]["data"]["values"]]
    assert len(days) == len(rest) + 2 and max(days) < 10


def test_a_firm_that_is_in_every_pair_gets_two_columns_and_not_a_square():
    result = crowd(9, 9).result
    own = tuple(pair for pair in result.firms if "Firm 008" in (pair.leader, pair.follower))
    grid = ranking.pictures(result.model_copy(update={"firms": own}), ())[1]
    assert grid.columns == ["Firm 008 follows the rival", "The rival follows Firm 008"]
    assert (len(grid.rows), grid.rows[0], grid.squares[0][0].tone) == (8, "Firm 007", "alert")


def test_rows_that_are_alike_are_folded_and_counted():
    result = crowd(6, 6).result
    thin = result.firms[-1].model_copy(update={"status": "undecided", "rises": 2})
    table = ranking.leading_pairs(result.model_copy(update={"firms": (*result.firms[:-1], thin)}), 25)
    assert [cell_text(row[2]) for row in table.rows] == ["Finding", *["Clear"] * 4]
    assert "25 more pairs (24 “Clear” and 1 “Undecided”)" in table.note


@pytest.mark.slow
def test_thousands_of_markets_are_grouped_and_keep_the_report_small():
    audit = audits.copier()
    (market,) = audit.result.markets
    many = [market, *(market.model_copy(update={"product": f"Tin {n}", "rank": n}) for n in range(2, 5_001))]
    prices = audits.copier_rows().with_columns(product=pl.lit("Tin 1"))
    panel = audits.read_prices(
        pl.concat(prices.with_columns(product=pl.lit(one.product)) for one in many[:5])
    )
    scope = audit.result.scope.model_copy(update={"meetings": 10_000, "pairs_not_stored": 9_000})
    audit = changed(replace(audit, panel=panel), markets=many, scope=scope)
    html = audit.file("report.html")
    assert len(html) < 1_500_000 and b"Tin 4999" in html
    assert b"9,000 of 10,000 pairs of outlets had too few rises to list alone" in html
    assert [row[2] for row in market_groups(audit.result).rows] == ["5,000"]


def test_the_risk_of_error_is_one_allowance_for_firms_and_one_for_each_tested_level():
    result = audits.copier().result
    assert dict(answer.main_scope(result))["Risk of error"].endswith(
        "following in at most 2% of such audits."
    )
    markets = [result.markets[0].model_copy(update={"level_tested": True})] * 10
    tested = result.model_copy(update={"markets": markets, "expected_false_findings": 0.32})
    assert "up to 0.30 of the 10 markets tested" in dict(answer.main_scope(tested))["Risk of error"]


@pytest.mark.slow
def test_a_clients_report_says_once_what_was_never_compared():
    elsewhere = audits.seller_rows("Alder", 4).with_columns(market=pl.lit("Vale"))
    town = pl.concat([audits.seller_rows("Alder", 1), audits.seller_rows("Birch", 2)])
    hill = audits.seller_rows("Cedar", 3).with_columns(market=pl.lit("Hill"))
    rows = pl.concat([town.with_columns(market=pl.lit("Town")), elsewhere, hill])
    first = pdf_pages(audits.audit(rows, client="Alder").file("report.pdf"))[0]
    assert "1 of Alder's 2 items (50%) met no rival. Cedar never met the client." in first
    assert first.count("Cedar") == first.count("met no rival") == 1


def test_an_open_audit_says_what_would_settle_it_and_passes_nobody(capsys):
    result = audits.too_quiet().result
    print_audit(result)
    for view in (counsels_pages(audits.too_quiet()), " ".join(capsys.readouterr().out.split())):
        assert "The data are not enough to decide" in view and result.firms[0].needed in view
        assert "Clear" not in view


def test_a_notebook_shows_the_firms():
    result = late().result
    assert repr(result) == f"<AuditResult: findings, 2 firms, 2 markets, method {DEFAULT_METHOD}>"
    assert "<td>Alder Road</td><td>Birch Lane</td><td>finding</td>" in result._repr_html_()


def test_the_grid_and_the_tally_use_the_pairs_own_labels():
    result = crowd(4, 4).result
    unsettled = result.firms[1].model_copy(update={"status": "undecided", "follows": True})
    _, grid = ranking.pictures(result.model_copy(update={"firms": (unsettled, *result.firms[2:])}), ())
    assert [badge.text for badge in grid.legend] == ["Unsettled", "Clear"]
    thin = [pair.model_copy(update={"status": "undecided", "rises": 1}) for pair in result.firms[1:]]
    tally, _ = ranking.pictures(result.model_copy(update={"firms": thin}), ())
    assert tally.items == [("4", "firms compared"), ("11 pairs", "Undecided")]


def test_a_certificate_for_a_corner_of_the_file_says_so_in_its_verdict():
    result = audits.independent().result
    assert "only 2" not in answer.answer(result).verdict
    scope = result.scope.model_copy(update={"never_compared": ("Elm",), "items": 90, "items_compared": 1})
    verdict = answer.answer(result.model_copy(update={"scope": scope})).verdict
    assert re.search(r"It covers only 2 of the 3 firms \(.+ and .+\)\. Only 1 of 90 items", verdict)


def test_stored_sentences_are_shown_whole_whatever_they_say():
    reasons = "Oak with --costs is open.", "Never compared with anything like it.", "And 2 such pairs."
    result = audits.too_quiet().result.model_copy(update={"reasons": reasons})
    assert answer.answer(result).verdict.startswith(reasons[0])
    assert answer.reasons(result)[0].items == list(reasons[1:])


def test_a_test_that_did_not_run_names_its_options_in_each_interfaces_words(capsys):
    class Controls(Interface):
        def option(self, option, verb):
            return f"“{option.key}”"

    result = audits.too_quiet().result
    gap = Untested(test="overcharge", reason="Name a {competitive} period.", options=("reference", "costs"))
    market = result.markets[0].model_copy(update={"untested": (gap,)})
    result = result.model_copy(update={"markets": (market,)})
    document = Document("", "", "", [untested_section(result)], [], HASH)
    for interface, said in ((TERMINAL, "--reference, --costs"), (Controls(), "“reference”, “costs”")):
        rows = lay_out(document, str, True, interface)["summary"][0]["blocks"][1]["rows"]
        assert ["Overcharge", f"{gap.reason} See {said}.", "Whole market"] in rows
    print_audit(result)
    assert "To test more --reference, --costs" in " ".join(capsys.readouterr().out.split())


def test_a_test_that_did_not_run_in_many_markets_has_one_row_with_its_commonest_reason():
    result = audits.too_quiet().result
    markets = [
        result.markets[0].model_copy(update={"untested": (Untested(test="peers", reason=reason),)})
        for reason in ("It has 1 peer.", "It has 2 peers.", "It has 2 peers.")
    ]
    _, table = untested_section(result.model_copy(update={"markets": markets})).blocks
    assert [row for row in table.rows if row[0] == "Peers"] == [
        ("Peers", "For example: It has 2 peers.", "3 markets")
    ]


def test_every_stored_status_has_its_words():
    assert set(get_args(FirmStatus)) <= set(firm_words.STATUSES)


def test_moving_together_in_some_items_is_not_headlined_as_in_all():
    result = audits.copier().result
    some = {"status": "moves_together", "extent": "group", "extent_share": result.firms[0].share}
    firms = (result.firms[0].model_copy(update=some),)
    open_result = result.model_copy(update={"outcome": "inconclusive", "firms": firms, "markets": ()})
    assert "raise prices together in a group of items," in answer.answer(open_result).headline
