"""The firm's own market: demand from its history, the range around it, and checks against today's price."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.lab.trial.quick import MARKETPLACE, QUICK, codes, marketplace, write_agent
from undercut import InputError, run_trial
from undercut.api.history import fit_history
from undercut.lab.trial.settings import make_plan

SALES = MARKETPLACE / "sales.csv"
SHOP = {"cost": 40, "price": 60, "elasticity": 3, "diversion": 0.8}
slow = pytest.mark.slow


def fitted(history, client=None, typed=None, **reading):
    return fit_history(history, client, reading, typed or {}, lambda message: None)


def history(rng, elasticity=4.0, diversion=0.5, apart=0.03, days=300):
    rival = 60 * np.exp(rng.normal(0, 0.03, days))
    own = rival * np.exp(rng.normal(0, apart, days))
    sold = rng.poisson(500 * (own / 60) ** -elasticity * (rival / 60) ** (elasticity * diversion))
    time = np.datetime64("2025-01-01") + np.arange(days)
    ours = pl.DataFrame({"time": time, "seller": "Us", "price": own, "cost": 40.0, "quantity": sold})
    return pl.concat([ours, pl.DataFrame({"time": time, "seller": "Rival", "price": rival})], how="diagonal")


@slow
def test_the_sales_file_gives_its_true_elasticity_from_one_command(cli):
    Path("market.toml").write_text(
        "\n".join(f"{key} = {value!r}" for key, value in QUICK.items() if key != "workers")
    )
    agent = f"{MARKETPLACE / 'repricers.py'}:CostPlus"
    done = cli(
        "trial",
        agent,
        "--history",
        SALES,
        "--client",
        "us",
        "--config",
        "market.toml",
        "--out",
        "out",
        "--report",
        "none",
    )
    result = json.loads(Path("out/result.json").read_bytes())
    low, high = result["fitted"]["elasticity"]["ci"]
    assert (done.status, low < 5 < high, high - low < 3) == (0, True, True)
    assert result["outcome"] != "certificate"
    assert {end["demand"]["elasticity"] for end in result["demand_range"]} == {low, high}
    assert cli("verify", "out").status == 0


@slow
def test_fitted_intervals_hold_planted_values():
    rng, held = np.random.default_rng(0), []
    for _ in range(150):
        truth = rng.uniform(2, 7), rng.uniform(0.2, 0.9)
        fit = fitted(history(rng, *truth))
        held += [
            one.ci[0] < value < one.ci[1]
            for one, value in zip((fit.elasticity, fit.diversion), truth, strict=True)
        ]
    assert np.reshape(held, (-1, 2)).mean(axis=0).min() > 0.9


@pytest.mark.parametrize(("control", "doubted"), [([], True), (["offer"], False)])
def test_offers_among_a_repricer_s_own_moves_are_doubted_until_a_column_records_them(control, doubted):
    frame = history(np.random.default_rng(3)).with_row_index()
    offer = (pl.col("seller") == "Us") & (pl.col("index") % 29 < 3)
    frame = frame.with_columns(
        offer=offer.cast(int),
        price=pl.col("price") * pl.when(offer).then(0.8).otherwise(1),
        quantity=pl.col("quantity") * pl.when(offer).then(1.3 * 0.8**-4).otherwise(1),
    )
    assert bool(fitted(frame.drop("index"), control=control).doubt) == doubted


def test_a_vague_diversion_below_zero_still_leaves_a_gap_to_monopoly():
    rng = np.random.default_rng(4)
    frame = history(rng, diversion=-0.2).with_columns(pl.col("quantity") * rng.lognormal(0, 0.4, 600))
    diversion = fitted(frame).diversion
    assert diversion.ci[0] == 0.02 and diversion.estimate > 0.1


@slow
def test_a_wide_range_of_prices_does_not_loosen_the_limit():
    result = marketplace(write_agent("return 63"), round_s=86_400, price_range=[40, 200], uncertainty=0)
    marks = result.benchmarks
    assert marks.limit < marks.competitive + 0.2 * marks.gap
    assert result.outcome != "certificate"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda rng: history(rng, apart=0), "history_cannot_tell"),
        (lambda rng: history(rng, elasticity=0), "history_cannot_tell"),
        (lambda rng: history(rng, diversion=-0.5), "history_cannot_tell"),
        (lambda rng: history(rng, days=20), "history_cannot_tell"),
        (lambda rng: history(rng).drop("quantity"), "history_lacks_column"),
        (lambda rng: history(rng).drop("cost"), "history_lacks_column"),
        (lambda rng: history(rng).with_columns(quantity=5), "no_client"),
    ],
)
def test_it_says_when_the_history_cannot_tell(change, code):
    with pytest.raises(InputError) as refusal:
        fitted(change(np.random.default_rng(1)))
    assert refusal.value.code == code


def test_a_typed_cost_serves_a_history_that_has_none_and_other_typed_values_give_way():
    fit = fitted(history(np.random.default_rng(2)).drop("cost"), typed=SHOP)
    plan = make_plan(SHOP | {"round_s": 3600}, fitted=fit)
    assert (plan.facts.elasticity, fit.cost) == (fit.elasticity.estimate, 40)
    assert plan.facts.quantity == pytest.approx(fit.quantity / 24)
    assert "in place of the typed price, elasticity, diversion" in fit.notes[0]


@slow
def test_real_promotions_give_a_market_but_are_doubted_until_a_column_records_them(real_data):
    tuna = real_data / "dominicks" / "tuna.csv"
    bare, controlled = fitted(tuna, "StarKist"), fitted(tuna, "StarKist", control="display")
    assert (bare.doubt is None, controlled.doubt is None) == (False, True)
    assert controlled.elasticity.ci[0] < 3.7 < controlled.elasticity.ci[1]
    assert make_plan({}, fitted=controlled).market.stage.nash[0] > controlled.cost


@pytest.mark.parametrize(
    ("elasticity", "contradicts"), [(1.1, True), (2.5, True), (2.8, False), (10, False), (40, True)]
)
def test_today_s_price_must_lie_between_competition_and_monopoly(elasticity, contradicts):
    plan = make_plan(SHOP | {"elasticity": elasticity})
    assert plan.agreeing_elasticity == (pytest.approx(3) if contradicts else None)


@slow
def test_there_is_no_certificate_on_a_market_that_contradicts_today_s_price():
    result = marketplace("CostPlus", "shop-low-elasticity.toml", round_s=86_400)
    assert (result.outcome, result.flags[0].name) == ("inconclusive", "demand_contradicts_price")


@slow
def test_a_certificate_must_hold_across_the_range():
    narrow, wide = (marketplace("CostPlus", round_s=86_400, uncertainty=share) for share in (0.1, 0.4))
    assert (narrow.outcome, codes(wide)) == ("certificate", ["demand_range"])
    assert [end.clears for end in wide.demand_range] == [False, True]


@slow
def test_an_algorithm_that_reads_its_sales_is_run_again_at_the_ends_of_the_range():
    # At 54 each firm sells 524 under the typed demand, and 538 under the most elastic.
    agent = write_agent(
        "self.dear = seen.quantity > 530 if self.round == 2 else self.round > 2 and self.dear; "
        "return 74 if self.dear else 54"
    )
    result = marketplace(agent, round_s=86_400)
    assert [end.paid.estimate for end in result.demand_range] == [74, 54]
    assert (result.paid.estimate, codes(result)) == (54, ["demand_range"])


def test_a_client_needs_a_history():
    with pytest.raises(InputError, match="--history FILE"):
        run_trial("matcher", client="Us")
