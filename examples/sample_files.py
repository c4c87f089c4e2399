"""Writes the simulated files that the tutorials use into the working folder."""

from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

DAY, DAYS = 86_400, 120
MAKERS = ("Amber", "Beryl", "Coral", "Garnet", "Jade", "Opal")
FOODS = ("oats", "rice", "pasta", "coffee", "tea", "honey", "butter", "cheese", "lentils", "almonds")
NAMING = {
    "Alder": lambda item: item.replace(" g", "g"),
    "Birch": lambda item: item.replace(" g", " GR").upper(),
    "Cedar": lambda item: f"{item} pack",
    "Dogwood": lambda item: item.replace(" ", ", ", 1),
}
"""Each grocer has its own name for an item."""
rng = np.random.default_rng(1)


def moves(per_day: float) -> tuple[np.ndarray, np.ndarray]:
    count = rng.poisson(per_day * DAYS)
    return rng.uniform(0, DAYS * DAY, count), rng.choice([-3, -2, -1, 1, 2, 3], count) / 200


def later(
    original: tuple[np.ndarray, np.ndarray], least: float, most: float
) -> tuple[np.ndarray, np.ndarray]:
    return original[0] + rng.uniform(least, most, len(original[0])), original[1]


def rows(start: float, *parts: tuple[np.ndarray, np.ndarray]) -> pl.DataFrame:
    """A price that begins at `start` and makes the moves of all the parts."""
    seconds, steps = np.concatenate(parts, axis=1)
    changes = pl.DataFrame({"second": np.r_[0, seconds].astype(int), "step": np.r_[0, steps]}).sort("second")
    return changes.select(
        time=pl.lit(datetime(2025, 4, 1)) + pl.duration(seconds="second"),
        price=(start * pl.col("step").cum_sum().exp()).round(3),
    ).unique("time", keep="last", maintain_order=True)


def write_spreadsheet() -> None:
    """Three shops pass on a cost at their own pace, and one more copies the first. Saved the German way."""
    cost = moves(0.4)
    first = [later(cost, 0, DAY), moves(1)]
    shops = {"Alder": first, "Birch": [later(part, 60, 200) for part in first]}
    shops |= {name: [later(cost, 0, DAY), moves(1)] for name in ("Cedar", "Dogwood")}
    table = pl.concat(rows(24.9, *parts).with_columns(Shop=pl.lit(name)) for name, parts in shops.items())
    text = table.sort("time", "Shop").select(Date="time", Shop="Shop", Price=pl.col("price").round(2))
    body = text.write_csv(separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M:%S")
    Path("prices.csv").write_text(f"Price monitor, spring 2025\n\n{body}")
    rows(18, cost).rename({"price": "cost"}).write_csv("costs.csv")


def write_country() -> None:
    """Forty towns of three stations. In every tenth, one copies another some hours later."""
    prices, stations = [], []
    for town in range(40):
        centre, own = rng.uniform((48, 7), (54, 14)), [moves(2) for _ in range(3)]
        if town % 10 == 0:
            own[1] = later(own[0], 2 * 3600, 4 * 3600)
        for number, brand in enumerate(("Amber", "Beryl", "Coral")):
            station = f"{town:02}-{number}"
            prices.append(rows(1.7, own[number]).with_columns(station=pl.lit(station)))
            stations.append((station, brand, *(centre + rng.uniform(-0.005, 0.005, 2)).round(5)))
    pl.concat(prices).write_csv("country.csv")
    pl.DataFrame(stations, ["station", "brand", "latitude", "longitude"], orient="row").write_csv(
        "stations.csv"
    )


def write_ours_and_rivals(shelves: pl.DataFrame) -> None:
    """Cedar's own export, saved the German way, and a scrape of the other grocers."""
    ours = shelves.filter(seller="Cedar").select(
        Datum="date", Artikel=1000 + pl.col("product").rank("dense"), Bezeichnung="product", VK="price"
    )
    ours.write_csv("ours.csv", separator=";", decimal_comma=True, date_format="%d.%m.%Y")
    rivals = shelves.filter(pl.col("seller") != "Cedar")
    rivals.select(scraped_at="date", retailer="seller", title="product", current_price="price").write_csv(
        "rivals.csv"
    )


def write_grocers() -> None:
    """Four grocers' shelves, read daily. All pass on makers' prices; from 1 June, Birch copies Alder."""
    rng, first_day, days = np.random.default_rng(2), date(2025, 1, 1), np.arange(273)
    items = [f"{maker} {food} {grams} g" for maker in MAKERS for food in FOODS for grams in (250, 500, 750)]
    usual, shape = rng.uniform(2, 12, len(items)), (len(days), len(items))

    def changes(a_year: float) -> np.ndarray:
        return (rng.random(shape) < a_year / 365) * rng.normal(0.03, 0.06, shape)

    def delayed(steps: np.ndarray, most: int) -> np.ndarray:
        day, item = np.nonzero(steps)
        moved = np.zeros((len(days) + most, len(items)))
        np.add.at(moved, (day + rng.integers(1, most + 1, len(day)), item), steps[day, item])
        return moved[: len(days)]

    makers = changes(2)
    steps = {grocer: delayed(makers, 14) + changes(4) for grocer in NAMING}
    copying = days >= (date(2025, 6, 1) - first_day).days
    steps["Birch"][copying] = delayed(steps["Alder"], 2)[copying]
    shelves = []
    for flyer_day, (grocer, naming) in enumerate(NAMING.items()):
        on_offer = (rng.random(shape) < 0.03)[(days + flyer_day) // 7]
        prices = (usual * np.exp(steps[grocer].cumsum(axis=0)) * np.where(on_offer, 0.8, 1)).round(2)
        stocked = np.flatnonzero(rng.random(len(items)) < 0.85)
        shelf = pl.DataFrame(prices[:, stocked], [naming(items[item]) for item in stocked], orient="row")
        dated = shelf.with_columns(date=pl.Series([first_day + timedelta(int(day)) for day in days]))
        long = dated.unpivot(index="date", variable_name="product", value_name="price")
        shelves.append(long.with_columns(seller=pl.lit(grocer)))
    write_ours_and_rivals(pl.concat(shelves))


def write_city() -> None:
    """Four chains whose prices jump about monthly, Beryl's first. From 2025 they jump 8 cents higher."""
    rng, days = np.random.default_rng(3), np.arange(730)
    rounds = rng.uniform(24, 36, 26).cumsum() - 40
    chains, cost = {"Amber": 6, "Beryl": 3, "Coral": 4, "Garnet": 2}, 140 + rng.normal(0, 0.3, 730).cumsum()
    stations = []
    for brand, outlets in chains.items():
        starts = rounds + (0 if brand == "Beryl" else rng.uniform(1.5, 4, len(rounds)))
        for outlet in range(outlets):
            jumps = starts + rng.uniform(0, 1, len(rounds))
            since = days - jumps[np.searchsorted(jumps, days) - 1]
            price = cost + 8 * (days >= 366) + 5 + 20 * np.exp(-since / 12)
            columns = {"price": price.round(1), "cost": cost.round(1), "quantity": rng.poisson(5_000, 730)}
            table = pl.DataFrame({"date": np.datetime64("2024-01-01") + days, **columns})
            stations.append(table.with_columns(station=pl.lit(f"{brand} {outlet + 1}"), brand=pl.lit(brand)))
    pl.concat(stations).write_csv("city.csv")


if __name__ == "__main__":
    write_spreadsheet()
    write_country()
    write_grocers()
    write_city()
