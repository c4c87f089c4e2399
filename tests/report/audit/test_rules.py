"""Rules, baskets, timetables and following of unknown cause, and the scope that each report states."""

import io
from functools import cache

import numpy as np
import polars as pl
import pytest

from tests.app.harness import COPIER, LEADER, chains
from tests.report.audit import audits
from tests.report.audit.test_documents import squeezed
from tests.report.audit.test_firms import changed, crowd
from tests.report.browser import assert_well_drawn, open_page, pdf_pages
from undercut.core.results.base import Estimate
from undercut.core.results.level import GainBound, OverchargeBound
from undercut.report.audit.firms import answer, ranking
from undercut.report.audit.firms.rule import other_rules, rule_chart
from undercut.report.audit.views import print_audit, render_audit
from undercut.report.document import Bullets

pytestmark = pytest.mark.slow


@cache
def averaging():
    return audits.audit(audits.averaging_rows())


@cache
def wednesdays():
    """Both jump each Wednesday, and then each cuts by its own amounts."""
    rng, days = np.random.default_rng(0), np.arange(182)
    times = audits.START + days * np.timedelta64(1, "D")
    rows = []
    for name in ("Alder", "Birch"):
        prices = 200 - (days - 2) % 7 * 5 + rng.uniform(-2, 2, len(days))
        rows.append(pl.DataFrame({"time": times, "seller": name, "price": prices.round(1)}))
    return audits.audit(pl.concat(rows))


def first_pages(audit, capsys):
    """Of the PDF and of the terminal, without white space."""
    print_audit(audit.result)
    return squeezed(pdf_pages(audit.file("report.pdf"))[0]), squeezed(capsys.readouterr().out)


def assert_all_say(views, *texts):
    for view in views:
        for text in texts:
            assert squeezed(text) in view


def test_a_rule_is_stated_on_page_one_and_drawn_over_the_real_price(capsys):
    result = averaging().result
    (rule,) = result.rules
    said = f"Bot charged the mean of five rivals at {rule.fitted} of {rule.changes} changes"
    views = first_pages(averaging(), capsys)
    assert_all_say(views, "Bot follows the mean of five rivals' prices", said)
    assert_all_say(views[:1], "Charged by Bot", "Given by the rule")
    (figure,) = rule_chart(result, rule)
    drawn = [[row["y"] for row in layer["data"]["values"]] for layer in figure.chart.spec["layer"]]
    assert drawn == [[one.price for one in rule.points], [one.rule_price for one in rule.points]]


def test_a_basket_is_shown_once():
    assert sum(bool(pair.basket) for pair in averaging().result.firms) == 5
    with open_page(averaging().page()) as page:
        assert_well_drawn(page)
        assert page.locator(".arrow").count() == 1
        assert page.locator("figure:has-text('Given by the rule')").count() == 1
        assert page.locator("tbody tr:has-text('The mean of five rivals'):has-text('Finding')").count() == 1
        assert page.inner_text("body").count("How Bot responds to") == 1
        assert [text.strip() for text in page.locator(".grid td.alert").all_inner_texts()] == ["†"] * 5
        assert "such pairs" not in page.inner_text(".verdict")


def test_a_copier_of_one_rivals_equal_steps_is_not_said_to_follow_a_basket():
    result = audits.audit(chains(sizes=[0.02]), {"seller": "Outlet name or so", "owner": "Brand"}).result
    assert answer.answer(result).headline == f"{COPIER} follows the price rises of {LEADER}"


def test_rules_are_written_only_when_there_are_some():
    rules, firms = (pl.read_csv(io.BytesIO(averaging().file(name))) for name in ("rules.csv", "firms.csv"))
    assert rules.select("follower", "basis", "plus", "times").rows() == [("Bot", "mean", 0, 1)]
    first = averaging().result.firms[0].in_step
    assert firms.select("in_step", "in_step_low", "in_step_high").row(0) == pytest.approx(
        (first.estimate, *first.ci)
    )
    clean = audits.independent()
    assert "rules.csv" not in render_audit(clean.result, clean.panel, audits.HASH, ())


def test_following_of_unknown_cause_leads_with_a_findings_figures_and_says_what_would_settle_it(capsys):
    audit = audits.audit(audits.slow_copier_rows())
    pair = audit.result.firms[0]
    assert (audit.result.outcome, pair.status) == ("inconclusive", "follows")
    assert_all_say(
        first_pages(audit, capsys),
        "Birch follows the price rises of Alder, and why is not settled",
        "usually after 2 hours",
        "What would settle it",
        pair.needed,
        "Cleared 1 of 2 pairs: Alder, of following Birch.",
    )
    firms = (pair.model_copy(update={"status": "finding"}),)
    as_finding = changed(audit, outcome="findings", firms=firms).result
    assert answer.tiles(audit.result) == answer.tiles(as_finding)
    assert ("2 hours", "usual delay") in answer.tiles(audit.result).items


def test_a_pair_that_follows_is_not_hidden_by_anothers_finding():
    result = crowd(3, 3).result
    follows = result.firms[1].model_copy(
        update={"status": "follows", "summary": "It did.", "needed": "Costs."}
    )
    result = result.model_copy(update={"firms": (result.firms[0], follows)})
    assert [block.items for block in answer.reasons(result)[1:]] == [["It did."], ["Costs."]]


def test_a_rule_that_a_reason_quotes_is_not_listed_again():
    result = audits.copier().result
    (rule,) = result.rules
    assert other_rules(result, None, []).items == [rule.summary]
    assert not other_rules(result, None, [Bullets([result.firms[0].summary])]).items


def test_an_inconclusive_page_groups_the_firms_that_follow_nobody():
    result = crowd(3, 3).result.model_copy(update={"outcome": "inconclusive"})
    assert dict(answer.main_scope(result))["Cleared"] == (
        "5 of 6 pairs: Firm 000 and Firm 001, of following any rival compared; "
        "Firm 002, of following Firm 000."
    )


def test_a_timetable_is_described_and_its_share_in_step_comes_first(capsys):
    result = wednesdays().result
    pair = result.firms[0]
    assert pair.timetables and pair.share.estimate < 0.2 < 0.7 < pair.in_step.estimate
    assert_all_say(first_pages(wednesdays(), capsys), "both raise prices on Wednesdays")
    in_step = f"{pair.in_step.estimate:.0%}"
    (arrows,) = ranking.pictures(result, ())
    assert arrows.items[0].above.startswith(f"{in_step} of rises in step")
    assert all("in step" in arrow.above + arrow.below for arrow in arrows.items)
    table = ranking.leading_pairs(result, 10)
    assert table.rows[0][table.columns.index("In step")] == in_step
    many = crowd(4, 4).result
    named = pair.model_copy(update=many.firms[0].model_dump(include={"leader", "follower"}))
    _, grid = ranking.pictures(many.model_copy(update={"firms": (named, *many.firms[1:])}), ())
    assert f"{in_step}‡" in [square.text for row in grid.squares for square in row if square]


def test_a_claim_on_large_rises_leads_with_their_share():
    result = audits.copier().result
    large = {"extent": "large", "least_size": 0.1234, "extent_share": Estimate(estimate=0.9, ci=(0.6, 1))}
    pair = result.firms[0].model_copy(update=large | {"share": Estimate(estimate=0.06, ci=(0, 0.1))})
    result = result.model_copy(update={"firms": (pair,)})
    (arrow,) = ranking.pictures(result, ())[0].items
    assert arrow.above == "90% of large rises followed (60% to 100%)"
    assert arrow.below.startswith("among rises of 12.3% or more (of all rises, 6%)")
    assert answer.tiles(result).items[0] == ("90%", "of large rises followed")


def test_a_certificate_states_its_scope_on_page_one(capsys):
    rows = [audits.seller_rows(name, seed) for seed, name in enumerate(("Alder", "Birch"), 1)]
    falling = audits.seller_rows("Cedar", 3).with_columns(price=200 - pl.int_range(pl.len()) / 10)
    costs = audits.seller_rows("Alder", 9, changes=60, days=45).select("time", cost=pl.col("price") / 2)
    audit = audits.audit(pl.concat([*rows, falling]), costs=costs)
    assert audit.result.outcome == "certificate"
    assert_all_say(
        first_pages(audit, capsys),
        "For Alder, Birch and Cedar · 1 January 2024 to 30 March 2024 · covers 100% of price changes",
        "Too few rises to judge Whether Alder and Birch follow Cedar.",
        "No cost is known for",
        "within 1 day",
    )
    with open_page(audit.page()) as page:
        assert page.inner_text("h1 + .subtitle").startswith("For Alder, Birch and Cedar")


def test_a_certificate_gives_the_loosest_bounds_on_the_level_and_where_they_hold():
    result = audits.independent().result
    (market,) = result.markets
    gain = GainBound(at_most=0.011, cut=0.05, sellers=2, sellers_untested=0)
    levels = [
        {"overcharge_bound": OverchargeBound(at_most=0.021, against="reference"), "gain_bound": gain},
        {"overcharge_bound": OverchargeBound(at_most=0.043, against="reference")},
    ]
    markets = [market.model_copy(update={"level": market.level.model_copy(update=one)}) for one in levels]
    assert answer.tiles(result.model_copy(update={"markets": markets})).items[-2:] == [
        ("At most 4.3%", "overcharge, on average"),
        ("At most 1.1%", "to gain from a price cut, in 1 of 2 markets"),
    ]


def test_a_certificate_that_covers_too_few_changes_for_a_bound_claims_none():
    result = audits.independent().result
    result = result.model_copy(update={"scope": result.scope.model_copy(update={"covered": 0.5})})
    assert answer.subtitle(result).endswith("the price level only")
    assert "At most" not in answer.answer(result).headline


def test_a_stored_certificate_of_the_earlier_method_keeps_its_bound():
    result = audits.independent().result
    scope = result.scope.model_copy(update={"covered": None, "least_covered": None})
    earlier = {"method": "undercut-2", "scope": scope, "parameters": {"following": {"cleared_share": 0.8}}}
    assert answer.answer(result.model_copy(update=earlier)).headline == answer.answer(result).headline
    assert "covers" not in answer.subtitle(result.model_copy(update=earlier))
