import polars as pl
import pytest

from tests.audit.exhibits.worlds import harm_of, overcharged
from undercut.core.seeds import stream

pytestmark = pytest.mark.slow


def test_a_planted_harm_is_recovered_by_firm_and_year():
    frame, truth = overcharged(stream("harm", 1))
    result = harm_of(frame)
    harm, later = result.to_frame("harm"), frame.filter(pl.col("time") > pl.date(2022, 1, 2))
    sales = later.group_by("seller", pl.col("time").dt.year()).agg(
        (pl.col("price") * pl.col("quantity")).sum()
    )
    assert harm.select("firm", "year").rows() == sales.sort("seller", "time").select("seller", "time").rows()
    assert harm["sales"].to_list() == pytest.approx(sales.sort("seller", "time")["price"].to_list(), rel=1e-5)
    totals = harm.group_by("firm").agg(pl.col("harm", "harm_low", "harm_high").sum()).sort("firm")
    assert (totals["harm_low"].to_numpy() < truth).all() and (truth < totals["harm_high"].to_numpy()).all()
    assert (totals["harm_high"] < 2 * totals["harm_low"]).all()
    (level,) = result.to_frame("levels").rows(named=True)
    assert harm["harm"][0] == pytest.approx(harm["sales"][0] * (1 - 1 / (1 + level["overcharge"])), rel=1e-4)


def test_with_no_quantities_harm_is_given_for_a_unit():
    frame, truth = overcharged(stream("harm", 1))
    harm = harm_of(frame.drop("quantity")).to_frame("harm")
    sold = frame.filter(pl.col("time") > pl.date(2022, 1, 2))["quantity"].sum()
    assert harm["harm"].is_null().all() and harm["sales"].is_null().all()
    assert 0 < harm["per_unit_low"].mean() < truth.sum() / sold < harm["per_unit_high"].mean()


def test_sales_go_to_the_owner_of_the_time():
    frame = overcharged(stream("harm", 1))[0]
    sold = (pl.col("seller") == "C") & (pl.col("time").dt.year() == 2023)
    harm = harm_of(frame.with_columns(owner=pl.when(sold).then(pl.lit("New")).otherwise("seller"))).to_frame(
        "harm"
    )
    assert harm.filter(pl.col("firm").is_in(["C", "New"])).select("firm", "year").rows() == [
        ("C", 2022),
        ("New", 2023),
    ]
