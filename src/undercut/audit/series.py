"""Cutting a panel into one series for each seller and product, each with its costs."""

from itertools import product

import numpy as np
import polars as pl

from undercut.audit.case import Path, Series
from undercut.core import scratch
from undercut.core.arrays import Floats, Ints
from undercut.panel.provenance import AREA

MICROSECONDS = 1e6
COST_KEYS = ("seller", "market", "product")

CostKey = tuple[str | None, ...]


def split_series(
    frame: pl.DataFrame, costs: pl.DataFrame | None = None, locations: pl.DataFrame | None = None
) -> list[tuple[str, Series]]:
    """Each series with its market's name, in the frame's order. The arrays are views, not copies."""
    starts = run_starts(frame, COST_KEYS)
    names = frame.select(pl.col("market", "product", "seller").gather(starts).cast(pl.String))
    handovers = np.union1d(starts, run_starts(frame, ("owner",)))
    owners = frame["owner"].gather(handovers).cast(pl.String).to_list()
    times = seconds(frame["time"])
    columns = {column.name: _writable(column) for column in frame if column.dtype == pl.Float64}
    areas = _areas(frame, starts)
    cost_paths = {} if costs is None else _cost_paths(costs)
    rows = () if locations is None else locations.select("seller", "latitude", "longitude").iter_rows()
    places = {seller: (latitude, longitude) for seller, latitude, longitude in rows}
    found = []
    for (market, goods, seller), area, start, stop in zip(
        names.iter_rows(), areas, starts, [*starts[1:], frame.height], strict=True
    ):
        own = {name: values[start:stop] for name, values in columns.items()}
        held = slice(handovers.searchsorted(start), handovers.searchsorted(stop))
        *former, owner = owners[held]
        series = Series(
            seller=seller,
            owner=owner,
            product=goods,
            times=times[start:stop],
            prices=own["price"],
            cost=closest_cost(cost_paths, (seller, market, goods))
            or known_path(times[start:stop], own.get("cost")),
            quantities=own.get("quantity"),
            dispersion=own.get("dispersion"),
            controls=_prefixed(own, "control:"),
            instruments=_prefixed(own, "instrument:"),
            former_owners=frozenset(former),
            tenures=tuple(zip((handovers[held] - start).tolist(), owners[held], strict=True))
            if former
            else (),
            area=area,
            location=places.get(seller),
            first_row=int(start),
        )
        found.append((market, series))
    return found


def _writable(column: pl.Series) -> Floats:
    """Kernels would be compiled again for arrays that are read-only."""
    return scratch.concatenate(column[chunk].to_numpy() for chunk in scratch.chunks(len(column)))


def _areas(frame: pl.DataFrame, starts: Ints) -> list[str | None]:
    """Each series' first area that is not blank."""
    if AREA not in frame:
        return [None] * len(starts)
    runs = np.union1d(starts, run_starts(frame, (AREA,)))
    areas = zip(starts.searchsorted(runs, "right") - 1, frame[AREA].gather(runs), strict=True)
    first = {series: area for series, area in reversed(list(areas)) if area}
    return [first.get(series) for series in range(len(starts))]


def seconds(times: pl.Series) -> Floats:
    return scratch.rowwise(lambda micros: micros / MICROSECONDS, times.dt.epoch("us").to_numpy())


def run_starts(frame: pl.DataFrame, keys: tuple[str, ...]) -> Ints:
    lengths = (frame[key].rle().struct.field("len").to_numpy() for key in keys)
    return np.unique(np.concatenate([runs.cumsum(dtype=np.int64) - runs for runs in lengths]))


def _prefixed(columns: dict[str, Floats], prefix: str) -> dict[str, Floats]:
    return {name.removeprefix(prefix): values for name, values in columns.items() if name.startswith(prefix)}


def known_path(times: Floats, values: Floats | None) -> Path | None:
    if values is None:
        return None
    known = ~np.isnan(values)
    if known.all():
        return Path(times, values)
    return Path(times[known], values[known]) if known.any() else None


def _cost_paths(costs: pl.DataFrame) -> dict[CostKey, Path]:
    keyed = costs.with_columns(pl.lit(None, pl.String).alias(key) for key in COST_KEYS if key not in costs)
    return {
        key: Path(seconds(rows["time"]), rows["cost"].to_numpy(writable=True))
        for key, rows in keyed.sort("time").partition_by(COST_KEYS, as_dict=True).items()
    }


def closest_cost(paths: dict[CostKey, Path], names: CostKey) -> Path | None:
    """The most particular cost that applies: a seller's before a market's, and that before a product's."""
    if not paths:
        return None
    return next((paths[key] for key in product(*((name, None) for name in names)) if key in paths), None)
