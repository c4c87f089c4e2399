"""Where sellers are."""

import re

import numpy as np
import polars as pl

from undercut.core import scratch
from undercut.core.arrays import Bools, Floats
from undercut.core.messages import Option
from undercut.core.text import count
from undercut.panel.batches import Column
from undercut.panel.parsing.cells import Cells, Positions, distinct
from undercut.panel.parsing.names import Names
from undercut.panel.parsing.numbers import or_nan, parse_number
from undercut.panel.parsing.rows import SERIES, Rows
from undercut.panel.vocabulary import PLACE

_HEMISPHERE = re.compile(r"\s*°?\s*([NSEW]?)\s*$", re.IGNORECASE)
# Degrees beyond the middle nine tenths of the sellers within which a place is still among them.
_NEARBY_DEGREES = 3


def read_places(cells: Cells, positions: Positions) -> dict[str, Floats]:
    """Degrees for every row of `cells`, NaN where they are no place. Faults count only at `positions`."""
    places = places_of(*(cells.frame[name] for name in PLACE))
    given = ~(cells.frame["latitude"].is_null() & cells.frame["longitude"].is_null())
    bad = positions[(given & np.isnan(places["latitude"]))[positions]]
    cells.enter("repaired", "bad coordinates, taken as blank", bad)
    problem = "and its longitude are no place: blank, zero, swapped or not degrees."
    cells.warn(bad, "latitude", problem, code="bad_coordinates")
    return places


def places_of(latitudes: Column, longitudes: Column) -> dict[str, Floats]:
    latitude, longitude = _degrees(latitudes), _degrees(longitudes)
    valid = scratch.rowwise(
        lambda up, along: (np.abs(up) <= 90) & (np.abs(along) <= 180), latitude, longitude
    )
    # 0, 0 is in the sea and stands for "unknown", unless the sellers lie on a made-up grid around it.
    distance = scratch.rowwise(np.hypot, latitude, longitude)
    if not (valid & (distance > 0) & (distance < 1)).any():
        valid &= distance > 0
    if valid.any():
        valid &= ~_swapped(latitude, longitude, valid)
    return {"latitude": or_nan(latitude, valid), "longitude": or_nan(longitude, valid)}


def _degrees(column: Column) -> Floats:
    if column.dtype.is_numeric():
        return column.floats()
    codes, values = distinct(column)
    degrees = []
    for text in values.fill_null("").to_list():
        mark = _HEMISPHERE.search(text[-8:])
        number, side = (text.removesuffix(mark[0]), mark[1].upper()) if mark else (text, "")
        # A degree has no thousands, so either mark is the decimal one.
        degrees.append(parse_number(number.replace(",", ".")).with_point * (-1 if side in ("S", "W") else 1))
    return scratch.take(np.array(degrees), codes)


def _swapped(latitude: Floats, longitude: Floats, valid: Bools) -> Bools:
    """Far from the other sellers as it stands, and among them the other way round."""
    (south, north), (west, east) = (
        np.quantile(scratch.take(degrees, valid), [0.05, 0.95], method="nearest", overwrite_input=True)
        + np.array([-1, 1]) * _NEARBY_DEGREES
        for degrees in (latitude, longitude)
    )

    def among(up: Floats, along: Floats) -> Bools:
        return (south <= up) & (up <= north) & (west <= along) & (along <= east)  # type: ignore[no-any-return]

    return ~among(latitude, longitude) & among(longitude, latitude)


def take_locations(rows: Rows) -> pl.DataFrame | None:
    """Move the coordinates out of the sorted rows. A seller that moved is where it was last."""
    if "latitude" not in rows.numbers:
        return None
    latitude, longitude = (rows.numbers.pop(name) for name in PLACE)
    last = np.append(rows.starts(SERIES)[1:], True)
    placed = ~np.isnan(latitude)
    chosen = placed & (last | np.append(~placed[1:], True))
    sellers = rows.names["seller"]
    places = pl.DataFrame(
        [
            Names(sellers.codes[chosen], sellers.labels).to_text("seller"),
            pl.Series("time", rows.time[chosen]),
            pl.Series("latitude", latitude[chosen]),
            pl.Series("longitude", longitude[chosen]),
        ]
    )
    places = places.sort(pl.all()).unique("seller", keep="last", maintain_order=True).drop("time")
    if unplaced := len(sellers.used()) - places.height:
        rows.cells.log.warn(
            "No place is known for {sellers}, so {option} finds them no rivals.",
            code="no_coordinates",
            sellers=count(unplaced, "seller"),
            option=Option("radius"),
        )
    return places if places.height else None
