"""Worlds that start from public price files: placebos, and planted followers. No real row is shipped."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator

from undercut.core.arrays import Floats
from undercut.panel.export import export_frame
from undercut.panel.options import ReadOptions
from undercut.panel.read import read_panel
from undercut.scoreboard.world import Following, Sample, World
from undercut.scoreboard.worlds.tracks import DAY, HOUR, MINUTE, Range, Track

LARGE_FIRMS = 5
FIRMS_DRAWN = 4
PRODUCTS_DRAWN = 200

Cut = Callable[[Generator, pl.DataFrame, Sequence[str], bool], pl.DataFrame]
"""From these firms' rows to one file, shuffled or not. The first firm leads and the second may follow."""
SERIES = ("market", "product", "seller")
PLANTED = {**dict.fromkeys(SERIES, pl.String()), **dict.fromkeys(("time", "price"), pl.List(pl.Float64))}
KM_A_DEGREE = 111.2
SMALLEST_RISE = 0.002


@dataclass(frozen=True, eq=False)
class RealSource:
    name: str
    title: str
    prices: tuple[str, ...]
    reading: Mapping[str, Any]
    cut: Cut
    polled: bool
    digits: int
    sellers: str | None = None
    radius: float | None = None

    def files(self, folder: Path) -> tuple[Path, ...]:
        return tuple(folder / name for name in (*self.prices, self.sellers) if name)

    @property
    def timezone(self) -> str:
        return str(self.reading.get("timezone", "UTC"))

    def draw(self, rng: Generator, folder: Path, shuffled: bool) -> tuple[pl.DataFrame, list[str]]:
        rows = _large_firms(self, folder)
        firms = _in_random_order(rng, rows["owner"]).head(FIRMS_DRAWN).to_list()
        return self.cut(rng, rows.filter(pl.col("owner").is_in(firms)), firms, shuffled), firms


@cache
def _large_firms(source: RealSource, folder: Path) -> pl.DataFrame:
    paths, sellers = [folder / name for name in source.prices], source.sellers and folder / source.sellers
    rows = export_frame(read_panel(paths, ReadOptions.parse(source.reading), sellers))
    rows = rows.cast(dict.fromkeys(("market", "product", "seller", "owner"), pl.String))
    sizes = rows.group_by("owner").len().sort("len", "owner").tail(LARGE_FIRMS)
    return rows.join(sizes, on="owner", how="semi", maintain_order="left")


def _in_random_order(rng: Generator, names: pl.Series) -> pl.Series:
    distinct = names.unique().sort()
    return distinct.gather(rng.permutation(len(distinct)))


def _shuffle_places(rng: Generator, rows: pl.DataFrame, place: Sequence[str]) -> pl.DataFrame:
    """Each outlet moves to the place of another of its firm's, so the firms meet as often as before."""
    outlets = rows.select("owner", "seller", *place).unique("seller", keep="first").sort("owner", "seller")
    order = np.lexsort((rng.random(outlets.height), outlets["owner"].rle_id().to_numpy()))
    moved = outlets.select("seller", pl.col(place).gather(order))
    return rows.drop(place).join(moved, on="seller", maintain_order="left")


def _suburbs(rng: Generator, rows: pl.DataFrame, firms: Sequence[str], shuffled: bool) -> pl.DataFrame:
    rows = _shuffle_places(rng, rows, ["market"]) if shuffled else rows
    return rows.filter(pl.col("owner").n_unique().over("market", "product") > 1)


def _stations(rng: Generator, rows: pl.DataFrame, firms: Sequence[str], shuffled: bool) -> pl.DataFrame:
    return _shuffle_places(rng, rows, ["latitude", "longitude"]) if shuffled else rows


def _catalogues(rng: Generator, rows: pl.DataFrame, firms: Sequence[str], shuffled: bool) -> pl.DataFrame:
    """Few names are shared. So the second grocer, or all when shuffled, stock the first one's products
    under series of their own, picked at random."""
    leader, *rivals = (rows.filter(owner=firm) for firm in firms)
    wanted = _in_random_order(rng, leader["product"]).head(PRODUCTS_DRAWN).to_list()
    for position, own in enumerate(rivals if shuffled else rivals[:1]):
        stocked = set() if shuffled else set(own["product"].unique())
        spare = own.filter(~pl.col("product").is_in(wanted))
        lacking = [name for name in wanted if name not in stocked]
        names = dict(zip(_in_random_order(rng, spare["product"]), lacking, strict=False))
        rivals[position] = (spare if shuffled else own).with_columns(pl.col("product").replace(names))
    return pl.concat([leader, *rivals]).filter(pl.col("product").is_in(wanted))


NEW_SOUTH_WALES = RealSource(
    "nsw",
    "New South Wales fuel",
    ("nsw/price_history_mar_2019.xlsx", "nsw/price_history_apr_2019.xlsx"),
    {
        "seller": "Address",
        "market": "Suburb",
        "owner": "Brand",
        "independent": "Independent",
        "fill_down": True,
        "ignore_case": True,
        "timezone": "Australia/Sydney",
    },
    _suburbs,
    polled=False,
    digits=1,
)
WESTERN_AUSTRALIA = RealSource(
    "wa",
    "Western Australian fuel",
    ("wa/prices.csv",),
    {"owner": "brandName", "independent": "IND", "timezone": "Australia/Perth"},
    _stations,
    polled=True,
    digits=1,
    sellers="wa/stations.csv",
    radius=2,
)
GROCERS = RealSource(
    "grocers",
    "Canadian grocers",
    ("canada/grocers.parquet",),
    {"time": "nowtime", "seller": "vendor", "price": "current_price"},
    _catalogues,
    polled=True,
    digits=2,
)
SOURCES = (NEW_SOUTH_WALES, WESTERN_AUSTRALIA, GROCERS)


@dataclass(frozen=True)
class Plant:
    """By default, a perfect copier that takes the rival's place."""

    keeps_own_moves: bool = False
    late: bool = False
    share: float = 1
    size: float = 1

    @property
    def copies(self) -> bool:
        return self.share == self.size == 1

    @property
    def delay(self) -> Range:
        """In a log. In polls, every answer comes one scrape later."""
        return (MINUTE, 4 * MINUTE) if self.copies else (2 * HOUR, 24 * HOUR)

    def insert(
        self, rng: Generator, source: RealSource, rows: pl.DataFrame, leader: str, follower: str
    ) -> tuple[pl.DataFrame, Following]:
        """An outlet that meets several of the leader's could not copy them all, and is left out."""
        seconds = rows["time"].dt.epoch("s").to_numpy()
        since = float(np.floor(np.quantile(seconds, rng.uniform(0.35, 0.6)))) if self.late else -np.inf
        last = seconds.max()
        meetings = _meetings(rows, leader, follower, source.radius)
        tracks = _tracks(rows.filter(pl.col("owner").is_in([leader, follower])))
        series, answered = [], []
        for market, product, seller, watched in meetings.filter(pl.len().over(SERIES) == 1).iter_rows():
            led, own = tracks[market, product, watched], tracks[market, product, seller]
            steps = np.diff(led.values, prepend=led.values[0])
            repeated = (led.times >= since) & (rng.random(len(steps)) < self.share)
            answered.append(repeated[steps >= SMALLEST_RISE])
            due = _next_scrape(led.times) if source.polled else led.times + round(rng.uniform(*self.delay))
            shown = (repeated | source.polled) & (led.times >= since) & (due <= last)
            answers = Track(due[shown], np.cumsum(steps[shown] * repeated[shown]) * self.size)
            times, levels = self._merge(own, answers, since, led.values[0])
            series.append((market, product, seller, times.tolist(), np.exp(levels).tolist()))
        details = rows.drop("time", "price").unique(SERIES, keep="last")
        planted = pl.DataFrame(series, PLANTED, orient="row").explode("time", "price").drop_nulls()
        planted = planted.with_columns(
            (pl.col("time").cast(pl.Int64) * 1_000_000).cast(rows.schema["time"]),
            pl.col("price").round(source.digits).clip(10.0**-source.digits),
        )
        untouched = rows.join(meetings, on=SERIES, how="anti", maintain_order="left")
        rows = pl.concat([untouched, planted.join(details, on=SERIES, maintain_order="left")], how="diagonal")
        began = datetime.fromtimestamp(since, UTC) if self.late else None
        return rows, Following(leader, follower, float(np.concatenate(answered).mean()), began)

    def _merge(self, own: Track, answers: Track, since: float, leaders_level: float) -> tuple[Floats, Floats]:
        """The times and log prices of the follower's rows."""
        kept = self.keeps_own_moves | (own.times < since)
        if not kept.any():
            return answers.times, leaders_level + answers.values
        times = np.union1d(own.times[kept], answers.times)
        base = Track(np.r_[0.0, own.times[kept]], np.r_[own.values[0], own.values[kept]])
        return times, base.at(times) + Track(np.r_[0.0, answers.times], np.r_[0.0, answers.values]).at(times)


def _tracks(rows: pl.DataFrame) -> dict[tuple[str, ...], Track]:
    """Times are seconds since 1970."""
    columns = pl.col("time").dt.epoch("s").cast(pl.Float64), pl.col("price").log()
    grouped = rows.sort("time").group_by(SERIES).agg(columns)
    return {
        tuple(names): Track(np.array(times), np.array(logs)) for *names, times, logs in grouped.iter_rows()
    }


def _meetings(rows: pl.DataFrame, leader: str, follower: str, radius: float | None) -> pl.DataFrame:
    """Each of the follower's series, beside each of the leader's outlets that is a rival to it."""
    outlets = rows.unique(SERIES, keep="last")
    pairs = outlets.filter(owner=follower).join(outlets.filter(owner=leader), on=("market", "product"))
    if radius is not None:
        north = pl.col("latitude") - pl.col("latitude_right")
        east = (pl.col("longitude") - pl.col("longitude_right")) * pl.col("latitude").radians().cos()
        pairs = pairs.filter((north**2 + east**2).sqrt() * KM_A_DEGREE <= radius)
    return pairs.select(*SERIES, "seller_right").sort(pl.all())


def _next_scrape(times: Floats) -> Floats:
    """The same time on the next day that has a row."""
    days, position = np.unique(times // DAY, return_inverse=True)
    return times + np.diff(days, append=np.inf)[position] * DAY


KINDS = {
    "placebo": ("each firm's places or products are shuffled", None),
    "answers-small": ("shuffled, and a firm answers a rival by a third", Plant(True, size=1 / 3)),
    "answers-seldom": ("shuffled, and a firm answers a fifth of a rival's moves", Plant(True, share=0.2)),
    "copier": ("a perfect copier takes the place of a rival", Plant()),
    "copier-on-top": ("a rival copies, on top of its real moves", Plant(keeps_own_moves=True)),
    "copier-late": ("a rival becomes a perfect copier midway", Plant(late=True)),
}


def real_worlds(folder: Path) -> list[World]:
    """In Western Australia prices jump on one weekday, so a copier looks like a firm with another weekday."""
    return [
        World(
            f"{source.name}-{kind}",
            f"{source.title}: {summary}.",
            partial(_draw_file, source, folder, plant),
            "real",
            hard=source is WESTERN_AUSTRALIA and plant is not None and plant.copies,
            files=source.files(folder),
        )
        for source in SOURCES
        for kind, (summary, plant) in KINDS.items()
    ]


def _draw_file(source: RealSource, folder: Path, plant: Plant | None, rng: Generator) -> Sample:
    """A copier is planted among rivals as they really were. Innocence is known only after a shuffle."""
    guilty = plant is not None and plant.copies
    rows, (leader, follower, *_) = source.draw(rng, folder, shuffled=not guilty)
    planted = []
    if plant is not None:
        rows, following = plant.insert(rng, source, rows, leader, follower)
        planted = [following] if plant.size == 1 else []
    return Sample(
        rows,
        "coordinated" if guilty else "competitive",
        options={"radius": source.radius},
        reading={"timezone": source.timezone},
        enough=False,
        copying=tuple(planted) if guilty else (),
        answering=() if guilty else tuple(planted),
        others_innocent=not guilty,
    )
