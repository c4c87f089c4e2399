import numpy as np
import polars as pl
import pytest

from tests.audit.level.markets import case_of, covers, towns
from undercut.audit.level.vendors import assess_vendors, monthly_panel


def judged(seed=1, **story):
    prices, vendors = towns(np.random.default_rng(seed), **story)
    return assess_vendors(case_of(prices, vendors=vendors)).test


def test_a_hub_is_found_with_a_flat_pre_trend():
    test = judged(effect=0.03, software=0.02)
    assert test.outcome == "findings" and covers(test.effect, np.expm1(0.03)) and test.p < 0.025
    effects = {point.quarter: point.effect.estimate for point in test.event_study}
    assert effects == pytest.approx({quarter: 0.03 * (quarter >= 0) for quarter in range(-4, 5)}, abs=0.012)


def test_one_vendor_s_better_software_is_not_accused():
    test = judged(software=0.05)
    assert test.outcome == "certificate" and covers(test.effect, 0) and test.adoption.ci[0] > 0


def test_a_rise_that_comes_first_is_inconclusive():
    test = judged(effect=0.04, early=6)
    assert test.outcome == "inconclusive" and test.pre_trend_p < 0.025 and "year before" in test.summary


def test_one_vendor_gives_only_a_description():
    test = judged(software=0.03, vendors=1)
    assert (test.outcome, test.effect, test.p) == ("inconclusive", None, None)
    assert test.adoption.ci[0] > 0 and "one vendor" in test.summary


def test_a_few_markets_are_not_tested():
    test = judged(effect=0.1, count=4)
    assert (test.outcome, test.effect) == ("inconclusive", None)


@pytest.mark.parametrize(("shares", "expected"), [(True, "findings"), (False, "certificate")])
def test_a_finding_falls_on_a_client_only_if_it_shares_a_vendor(shares, expected):
    prices, vendors = towns(np.random.default_rng(1), effect=0.05, count=40)
    vendors = vendors.with_columns(
        vendor=pl.when(pl.col("seller").is_in(["S0", "S1", "S2"])).then(pl.lit("V0")).otherwise("vendor")
    )
    vendors = vendors if shares else vendors.filter(pl.col("seller") != "S0")
    found = assess_vendors(case_of(prices, vendors=vendors, client="S0"))
    assert (found.test.outcome, found.over("certificate", ())[0]) == ("findings", expected)


def test_spells_end_and_a_seller_s_rows_come_before_its_owner_s():
    prices, _ = towns(np.random.default_rng(2), count=1)
    prices = prices.with_columns(owner=pl.col("seller").replace({"S0": "Alder", "S1": "Alder"}))
    vendors = pl.DataFrame(
        {
            "seller": ["Alder", "S1", "S1", "S2", "S2"],
            "vendor": ["A", "B", "A", "B", "None"],
            "start": ["2020-03-01", "2020-02-01", "2020-06-01", "2020-02-01", "2020-05-01"],
            "end": [None, "2020-03-31", None, None, None],
        }
    )
    months = monthly_panel(case_of(prices, vendors=vendors))
    used = ["".join("-" if at < 0 else months.names[at] for at in row[:7]) for row in months.vendor]
    assert used == ["--AAAAA", "-BB--AA", "-BBB---"]
    assert months.rivals.toarray().tolist() == [[0, 0, 1], [0, 0, 1], [0.5, 0.5, 0]]
