"""The right values of the public price files, read with options alone."""

from datetime import UTC, datetime

import polars as pl
import pytest

from tests.panel.support import warnings
from undercut import InputError, read_prices
from undercut.panel.options import ReadOptions
from undercut.panel.side_tables.costs import options_for_prices, read_costs

NSW = {"seller": "Address", "owner": "Brand", "fill_down": True, "timezone": "Australia/Sydney"}


def test_nsw_tidy(real_data):
    reading = read_prices(real_data / "nsw/e10_tidy.csv").reading
    assert (reading.rows_read, reading.rows_kept, reading.sellers, reading.markets) == (1572, 1572, 31, 10)
    assert reading.start == "2019-02-28T17:54:22Z"


@pytest.mark.slow
@pytest.mark.parametrize(("month", "expected"), [("mar", (49_452, 2028, 9)), ("apr", (50_657, 2054, 8))])
def test_nsw_workbooks(real_data, month, expected):
    panel = read_prices(real_data / f"nsw/price_history_{month}_2019.xlsx", **NSW)
    reading = panel.reading
    assert (reading.rows_read, reading.sellers, reading.products) == expected
    assert reading.rows_kept + sum(reading.dropped.values()) == reading.rows_read
    # The tidy cut has UTC offsets, so it checks the reading of AM, PM and daylight saving.
    tidy = read_prices(real_data / "nsw/e10_tidy.csv").frame
    tidy = tidy.filter(pl.col("time").is_between(panel.frame["time"].min(), panel.frame["time"].max()))
    keys = ("seller", "product", "time")
    assert tidy.height > 500
    assert set(tidy.select(keys).rows()) <= set(panel.frame.select(keys).rows())


@pytest.mark.slow
def test_terminal_gate_prices(real_data):
    book = real_data / "nsw/terminal_gate_prices.xlsx"
    with pytest.raises(InputError, match="'Petrol TGP', 'Diesel TGP'"):
        read_prices(book, wide=True)
    reading = read_prices(book, wide=True, sheet="Petrol TGP").reading
    assert (reading.rows_read, reading.sellers, reading.start) == (5862, 8, "2004-01-01T00:00:00Z")
    options = ReadOptions(sheet="Petrol TGP", cost="Sydney")
    assert options_for_prices(options, book) == ReadOptions()
    costs = read_costs(book, options, read_prices(real_data / "nsw/e10_tidy.csv"))
    assert (costs.frame.height, costs.frame["cost"][0], costs.reading.warnings) == (5862, 86.3, ())


def test_western_australia(real_data):
    panel = read_prices(real_data / "wa/prices.csv", sellers=real_data / "wa/stations.csv", owner="brandName")
    reading = panel.reading
    assert (reading.rows_read, reading.rows_kept, reading.sellers) == (114_580, 95_382, 973)
    assert (panel.frame["time"].n_unique(), panel.locations.height) == (127, 973)
    assert "1 gap" in warnings(panel)
    rises = panel.frame.filter(pl.col("price").diff().over("seller") > 10)
    assert rises["time"].dt.weekday().mode().to_list() == [3]


@pytest.mark.slow
def test_germany(real_data):
    folder, fuels = real_data / "germany", ["diesel", "e5", "e10"]
    panel = read_prices(
        sorted(folder.glob("20*.csv")), price=fuels, sellers=folder / "stations.csv", owner="brand"
    )
    assert dict(panel.frame["product"].value_counts().rows()) == {
        "diesel": 21_064,
        "e5": 20_909,
        "e10": 20_475,
    }
    assert (panel.reading.start, panel.timezone) == ("2014-06-08T07:50:01Z", "+02:00")
    assert "2020-10-02-prices.csv: has no rows" in warnings(panel)
    assert "lacks 537 sellers" in warnings(panel)
    assert panel.locations["latitude"].min() > 47
    with pytest.raises(InputError, match="has a header but no rows"):
        read_prices(folder / "2020-10-02-prices.csv", price=fuels)


def test_distant_german_stations(real_data):
    panel = read_prices(
        (real_data / "germany/distant").glob("*.csv"), columns="time,price", seller_from_filename=True
    )
    assert dict(panel.frame["seller"].value_counts().rows()) == {"24": 9984, "1920": 9209, "10957": 11_299}


def test_brazilian_stations(real_data):
    panel = read_prices(real_data / "brazil/stations_diesel.csv", market="Municipio", cost="Valor de Compra")
    reading = panel.reading
    assert (reading.rows_kept, reading.sellers, reading.products) == (6382, 1444, 3)
    assert (panel.frame["price"].min(), panel.frame["price"].max()) == (3.82, 7.39)
    assert (reading.start[:7], reading.end[:7]) == ("2023-12", "2023-12")
    assert "Valor de Compra is empty" in warnings(panel)


@pytest.mark.slow
def test_brazilian_states(real_data):
    columns = {"price": "Mean_Price", "cost": "Mean_Dist_Price", "dispersion": "Coefficient_of_variation"}
    panel = read_prices(
        real_data / "brazil/states_weekly.csv", time="Analysis_Date", market="State", **columns
    )
    cartel = panel.frame.filter(
        pl.col("time").is_between(datetime(2011, 1, 1, tzinfo=UTC), datetime(2015, 11, 24, tzinfo=UTC))
    )
    means = dict(
        cartel.group_by(pl.col("market") == "DISTRITO FEDERAL").agg(pl.col("dispersion").mean()).rows()
    )
    assert panel.reading.markets == 25
    assert means == pytest.approx({True: 0.0037, False: 0.0393}, abs=5e-5)


def test_railroad(real_data):
    panel = read_prices(real_data / "railroad/CartelStability.csv", time="rownames", control="cartel")
    assert (panel.clock, panel.reading.rows_kept, panel.frame["control:cartel"].sum()) == (
        "periods",
        328,
        203,
    )
    means = dict(panel.frame.group_by("control:cartel").agg(pl.col("price").mean()).rows())
    assert means == pytest.approx({1: 0.277, 0: 0.198}, abs=5e-4)
