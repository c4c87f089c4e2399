"""Invented files that an earlier method judged wrongly, each with its right verdict."""

from datetime import date
from pathlib import Path

import pytest

from tests.audit.following.files import firms_of, named
from undercut import audit_prices

CASES = Path(__file__).parent / "cases"
FIVE_RIVALS = ("R0", "R1", "R2", "R3", "R4")


def case(name):
    [file] = CASES.glob(f"{name}.*")
    return audit_prices(file, workers=1)


def formula(rule):
    return rule.follower, rule.basis, tuple(sorted(rule.rivals)), rule.plus, rule.times


def test_a_bot_that_charges_the_mean_of_five_rivals_is_a_finding_with_that_rule():
    result = case("average-of-five")
    [rule] = result.rules
    assert result.outcome == "findings"
    assert {follower for _, follower in named(result)} == {"BOT"}
    assert formula(rule) == ("BOT", "mean", FIVE_RIVALS, 0, 1)
    assert rule.share > 0.98
    assert result.reasons[0].startswith(f"BOT charged the mean of five rivals at {rule.fitted} of")


def test_a_bot_that_stays_a_cent_under_the_cheapest_of_five_is_named_with_that_rule():
    result = case("cheapest-of-five")
    [rule] = result.rules
    assert {follower for _, follower in named(result)} == {"BOT"}
    assert formula(rule) == ("BOT", "lowest", FIVE_RIVALS, -0.01, 1)
    assert rule.summary in result.reasons[0]


def test_a_copier_of_small_steps_is_a_finding():
    result = case("small-steps")
    assert (result.outcome, firms_of(result, "A", "B").status) == ("findings", "finding")


def test_the_leader_of_those_small_steps_is_not_said_to_follow():
    assert ("B", "A") not in named(case("small-steps"))


def test_nightly_resets_earn_no_certificate_and_are_described():
    result = case("nightly-reset")
    assert result.outcome != "certificate"
    assert "resets" in " ".join(result.reasons)


@pytest.mark.parametrize("name", ["daily-job", "weekly-job-among-ten"])
def test_a_scheduled_job_is_named_with_its_rule(name):
    result = case(name)
    assert named(result) == {("A", "B")}
    assert list(map(formula, result.rules)) == [("B", "rival", ("A",), 0, 1.05)]


def test_a_copier_of_rises_that_are_taken_back_is_named_with_all_those_rises():
    result = case("up-and-back-among-ten")
    assert named(result) == {("A", "B")}
    assert firms_of(result, "A", "B").rises >= 40


def test_a_late_copier_two_days_behind_is_named_and_dated():
    result = case("late-copier-two-days-behind")
    assert named(result) == {("Dogwood", "Birch")}
    since = date.fromisoformat(firms_of(result, "Dogwood", "Birch").since.estimate[:10])
    assert abs((since - date(2025, 2, 6)).days) <= 7


def test_a_copier_of_a_fifth_of_a_catalogue_is_not_certified():
    result = case("fifth-of-a-catalogue")
    assert result.outcome != "certificate"
    assert not firms_of(result, "Alder", "Dogwood").is_cleared


def test_the_order_in_which_a_scraper_visits_is_no_order_of_moves():
    result = case("scraper-order")
    assert (result.outcome, named(result)) == ("inconclusive", set())
    assert firms_of(result, "A", "B").status == "moves_together"
    assert "automated" not in " ".join(result.reasons)


def test_hotels_that_price_the_same_holidays_follow_and_are_not_accused():
    result = case("shared-holidays")
    first = result.firms[0]
    assert (result.outcome, first.status, result.reasons[0]) == ("inconclusive", "follows", first.summary)
    assert "copied" not in first.summary
    assert first.needed
