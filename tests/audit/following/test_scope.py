"""Choosing whom, when and what to audit, and saying what was left out."""

import json
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.audit.following.files import alone, audit, catalogue, copied, firms_of, town
from undercut import audit_prices
from undercut.core.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def towns(rng):
    return [
        town([*copied(rng), *alone(rng, 1)]),
        town(copied(rng), "South"),
        town(alone(rng, 1), "East", firms=["Birch"]),
        town(alone(rng), "West", firms=["Alder", "Dogwood"]),
    ]


def test_an_owner_as_client_is_judged_in_all_its_markets_and_told_what_was_never_compared(towns):
    result = audit(*towns, client=" birch")
    assert (result.client, result.outcome, firms_of(result).items) == ("Birch", "findings", 2)
    assert {frozenset((pair.leader, pair.follower)) - {"Birch"} for pair in result.firms} == {
        frozenset({"Alder"}),
        frozenset({"Cedar"}),
    }
    assert result.reasons[-2:] == (
        "1 of Birch's 3 items (33%) met no rival, and were not compared.",
        "Never compared with Birch: Dogwood.",
    )


def test_one_outlet_as_client(towns):
    result = audit(*towns, client="Birch South")
    assert ([market.market for market in result.markets], firms_of(result).items) == (["South"], 1)


def test_a_name_that_is_both_a_seller_and_an_owner_keeps_its_released_meaning(towns):
    renamed = [part.with_columns(pl.col("seller").replace("Birch North", "Birch")) for part in towns]
    assert len(audit(*renamed, client="Birch").markets) == 3
    assert len(audit(*renamed, client="Birch", method="aac-0.3.0").markets) == 1


def test_dates_are_inclusive_and_keep_an_earlier_copier_out(rng):
    parts = [town(copied(rng), days_later=-91), town(alone(rng, per_day=5))]
    result = audit(*parts, start="2024-01-01", end=date(2024, 3, 15))
    assert (firms_of(audit(*parts)).status, result.outcome) == ("follows", "certificate")
    assert (result.start[:10], result.end[:10]) == ("2024-01-01", "2024-03-15")
    assert result.input_hash == audit(*parts, start=" 20240101", end="2024-03-15").input_hash


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ({"start": "01/02/2024"}, "--start 01/02/2024: give a date as year-month-day"),
        ({"start": "2024-02-01", "end": "2024-01-31"}, "is before --start"),
        ({"end": "2020-01-01"}, "They run from 2024-01-01"),
    ],
)
def test_bad_dates_name_the_cause(rng, dates, message):
    with pytest.raises(InputError, match=message):
        audit(town(alone(rng)), **dates)


@pytest.mark.slow
def test_products_dates_and_labels_are_audited_and_replayed_from_the_command_line(rng, cli):
    prices = catalogue(rng, lambda *_: True, firms=2, products=20)
    own_name = pl.format("{} of {}", "product", "seller")
    prices.with_columns(product=own_name, name=pl.col("seller") + " Foods").write_csv("prices.csv")
    prices.select(product=own_name, item="product").unique().write_csv("items.csv")
    assert audit_prices("prices.csv").firms == ()
    options = ("--products", "items.csv", "--label", "name", "--start", "2024-01-10", "--report", "none")
    assert cli("audit", "prices.csv", *options, "--out", "out").status == 0
    first = json.loads(Path("out/result.json").read_bytes())["firms"][0]
    assert (first["leader"], first["status"], first["items"]) == ("Alder", "follows", 20)
    assert first["summary"].startswith("Birch Foods ")
    assert pl.read_csv("out/firms.csv")["follower"].to_list() == ["Birch", "Alder"]
    assert cli("verify", "out", "--replay", "prices.csv", "items.csv").status == 0
