"""A large step that all rivals keep bars a certificate, unless something on file explains it."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.audit.level.markets import case_of, findings, fuel, table, verdict, verdicts, weekly, weeks
from undercut import audit_prices
from undercut.audit.level.summary import for_whole_file, summarise

CASES = Path(__file__).parent / "cases"
ALL_FILES = {"costs": "late-step-costs", "deflator": "flat-index", "taxes": "no-tax"}
YEAR = {"reference": "2023-01-02..2023-12-31"}


def stepped(onsets, size=0.25, seed=0):
    """Prices and costs over two years, and the factor by which each seller's price was raised."""
    prices, costs = fuel(np.random.default_rng(seed), 104)
    factor = 1 + size * (np.arange(104)[:, None] >= onsets)
    return prices * factor, costs, factor


def has_step(found):
    return any(flag.name == "common_step" for flag in found.flags)


@pytest.mark.slow
@pytest.mark.parametrize(("files", "options"), [(ALL_FILES, YEAR), ({}, YEAR), ({}, {})])
def test_a_rise_of_three_tenths_in_the_last_three_weeks_gets_no_certificate(files, options):
    options = options | {role: CASES / f"{name}.csv.gz" for role, name in files.items()}
    late, honest = (audit_prices(CASES / f"{name}.csv.gz", **options) for name in ("late-step", "honest"))
    assert late.outcome != "certificate" and has_step(late.markets[0])
    assert not has_step(honest.markets[0])


@pytest.mark.parametrize("onsets", [[10] * 3, [60] * 3, [58, 60, 62], [102] * 3])
def test_prices_alone_show_the_step_whenever_it_comes(onsets):
    found = verdict(table(stepped(onsets)[0], weeks(104)))
    assert found.doubt.code == "common_step" and not findings(found) and not found.tested
    assert found.doubt.options == ("costs", "taxes", "deflator")
    assert any(str(weeks(104)[onset]) in found.doubt.text for onset in onsets)


@pytest.mark.parametrize("onset", [60, 101])
@pytest.mark.parametrize("cause", ["costs", "taxes", "deflator"])
@pytest.mark.parametrize(("share", "explained"), [(1.0, True), (0.3, False)])
def test_only_a_cause_that_is_large_enough_clears_the_step(onset, cause, share, explained):
    prices, costs, factor = stepped(onset)
    factor = 1 + share * (factor[:, 0] - 1)
    column, values = {
        "costs": ("cost", costs[:, 0] * factor),
        "taxes": ("rate", factor - 1),
        "deflator": ("index", 100 * factor),
    }[cause]
    found = verdict(table(prices, weeks(104)), **{cause: pl.DataFrame({"time": weeks(104), column: values})})
    assert has_step(found) != explained and (explained or found.doubt)


def test_costs_that_stop_before_the_step_do_not_explain_it():
    prices, costs, factor = stepped(90)
    given = pl.DataFrame({"time": weeks(104), "cost": (costs * factor)[:, 0]}).head(60)
    found = verdict(table(prices, weeks(104)), costs=given)
    assert found.doubt.code == "common_step" and "costs" in found.doubt.options


def test_a_cost_that_is_passed_on_late_explains_it():
    prices, costs, _ = stepped(60)
    assert not has_step(verdict(weekly(prices, costs * (1 + 0.25 * (np.arange(104)[:, None] >= 55)))))


@pytest.mark.parametrize(
    "factor",
    [
        1 + 0.25 * (np.arange(104)[:, None] >= [60, 60, 999]),
        1 + 0.25 * (np.arange(104)[:, None] // 3 == 20),
        1 - 0.25 * (np.arange(104)[:, None] // 6 == 10),
        1.015 ** np.arange(104)[:, None],
    ],
    ids=["one rival stays put", "a brief spike", "the end of a promotion", "steady inflation"],
)
def test_what_is_no_common_lasting_step(factor):
    assert verdict(table(fuel(np.random.default_rng(1), 104)[0] * factor, weeks(104))).doubt is None


def test_one_owner_s_outlets_are_not_rivals():
    assert not has_step(verdict(table(stepped(60)[0], weeks(104), owner=np.array(["Alder"] * 3))))


@pytest.mark.parametrize(("periods", "noise"), [(40, 0.02), (104, 0.01), (104, 0.06)])
def test_independent_random_walks_seldom_step_together(periods, noise):
    walks = np.exp(np.cumsum(np.random.default_rng(2).normal(0, noise, (200, periods, 2)), axis=1))
    frames = (table(one, weeks(periods)).with_columns(market=pl.lit(f"M{n}")) for n, one in enumerate(walks))
    assert sum(map(has_step, verdicts(pl.concat(frames)))) <= 2


def test_a_doubt_names_only_the_product_where_the_market_has_no_name():
    frames = (table(stepped(60, 0.25 * n, n)[0], weeks(104)) for n in range(2))
    frame = pl.concat(
        one.drop("market", strict=False).with_columns(product=pl.lit(name))
        for one, name in zip(frames, ("petrol", "diesel"), strict=True)
    )
    (doubt,) = (one.doubt for one in for_whole_file(case_of(frame), verdicts(frame)) if one.doubt)
    assert doubt.text.startswith("diesel: ")


@pytest.mark.parametrize(("steps", "bars_file"), [(1, False), (2, True)])
def test_steps_in_more_markets_than_chance_explains_bar_the_whole_file(steps, bars_file):
    frames = (table(stepped(60, 0.25 * (n < steps), n)[0], weeks(104), market=f"M{n}") for n in range(40))
    frame = pl.concat(frames)
    found = verdicts(frame)
    overall = for_whole_file(case_of(frame), found)
    assert sum(one.doubt is not None for one in found) == steps
    assert any(one.doubt for one in overall) == bars_file and f"In {steps} market" in summarise(overall)
