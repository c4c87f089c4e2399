"""Adding a call's rows to the state. A row that was taken is never changed, and a scored week never grows."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import polars as pl

from undercut.audit.series import COST_KEYS, run_starts, seconds
from undercut.audit.timeline import DAY
from undercut.audit.watch.constants import TAIL_S
from undercut.audit.watch.state import COST, DAY_DIGEST, ROW, State, Table
from undercut.core.arrays import Floats, Ints
from undercut.core.errors import InputError
from undercut.core.results.watch import Intake, RefusedRow, RowStatus
from undercut.panel.model import Panel

ROW_STATUSES: tuple[RowStatus, ...] = (
    "added",
    "repeated",
    "contradicting",
    "late",
    "altered",
    "unchecked",
    "after_term",
)
ADDED, REPEATED, CONTRADICTING, LATE, ALTERED, UNCHECKED, AFTER_TERM = range(len(ROW_STATUSES))
ROWS_QUOTED = 3

Name = TypeVar("Name", bound=Hashable)


@lru_cache(maxsize=1 << 16)
def fold(name: str | None) -> str | None:
    """One week's export may spell a name in capitals."""
    return name and " ".join(name.casefold().split())


def series_key(names: tuple[Any, ...]) -> tuple[Any, ...]:
    """Markets that differ in letter case stay apart, as the readers leave them."""
    return names[0], fold(names[1]), fold(names[2])


def take_prices(state: State, panel: Panel) -> Intake:
    header = state.header
    if not header.series:
        header.timezone, header.numbered = panel.timezone, panel.clock == "periods"
    elif header.numbered != (panel.clock == "periods"):
        kinds = ("dates", "numbered periods")
        raise InputError(
            "These prices have {given}, and the watch has {kept}. Check the column of times.",
            code="clock_changed",
            given=kinds[not header.numbered],
            kept=kinds[header.numbered],
        )
    header.labels |= panel.labels
    if panel.locations is not None:
        places = panel.locations.select("seller", "latitude", "longitude").iter_rows()
        header.places = {fold(seller) or "": (north, east) for seller, north, east in places} | header.places
    rows = _rows(state, panel.frame)
    _fix_origin(state, rows)
    statuses, kept = _statuses(state, state.rows, rows)
    old = np.flatnonzero(rows["time"] < state.scored_until - TAIL_S)
    statuses[old] = _against_digests(state.days, rows[old])
    if header.origin is not None:
        statuses[rows["time"] >= state.end_of(header.term) + DAY] = AFTER_TERM
        header.outlasting = sorted(
            {*header.outlasting, *np.unique(rows["firm"][statuses == AFTER_TERM]).tolist()}
        )
    added = rows[statuses == ADDED]
    state.rows = _in_time_order(state.rows, added)
    state.days = _digests(np.concatenate((state.days, _row_digests(added))))
    last = np.array([*header.last_seen, *[None] * (len(header.firms) - len(header.last_seen))], float)
    np.fmax.at(last, added["firm"], added["time"])
    header.last_seen = [None if np.isnan(time) else time for time in last.tolist()]
    return _intake_record(state, header.series, rows, statuses, kept)


def take_costs(state: State, costs: pl.DataFrame) -> Intake:
    """Late costs are kept, since they hold until the next; they change nothing that was scored."""
    keyed = costs.with_columns(pl.lit(None, pl.String).alias(key) for key in COST_KEYS if key not in costs)
    names = keyed.select(pl.col("market", "product", "seller").cast(pl.String))
    rows = np.empty(costs.height, COST)
    rows["series"] = _positions(state.header.cost_series, names.iter_rows(), series_key)
    rows["time"], rows["price"] = seconds(costs["time"]), costs["cost"].to_numpy()
    statuses, kept = _statuses(state, state.costs, rows)
    oldest = np.full(len(state.header.cost_series), np.inf)
    np.minimum.at(oldest, state.costs["series"], state.costs["time"])
    forgotten = (rows["time"] < oldest[rows["series"]]) & np.isfinite(oldest[rows["series"]])
    statuses[(statuses == LATE) & forgotten] = REPEATED
    state.costs = _in_time_order(state.costs, rows[(statuses == ADDED) | (statuses == LATE)])
    return _intake_record(state, state.header.cost_series, rows, statuses, kept)


def _positions(known: list[Name], names: Iterable[Name], key: Any) -> list[int]:
    """New names join `known`."""
    positions, found = {key(name): at for at, name in enumerate(known)}, []
    for name in names:
        found.append(positions.setdefault(key(name), len(known)))
        if found[-1] == len(known):
            known.append(name)
    return found


def _rows(state: State, frame: pl.DataFrame) -> Table:
    header, starts = state.header, run_starts(frame, (*COST_KEYS, "owner"))
    names = frame[starts].select(pl.col("market", "product", "seller", "owner").cast(pl.String)).rows()
    owners = np.full(len(header.series) + len(names), -1)
    owners[state.rows["series"]] = state.rows["firm"]
    series = _positions(header.series, (one[:3] for one in names), series_key)
    # An outlet whose owner is left out keeps it, or a chain would be found to follow itself.
    firms = (
        header.firms[known] if owner == seller and known >= 0 else owner
        for (*_, seller, owner), known in zip(names, owners[series].tolist(), strict=True)
    )
    rows, lengths = np.empty(frame.height, ROW), np.diff(starts, append=frame.height)
    rows["series"] = np.repeat(series, lengths)
    rows["firm"] = np.repeat(_positions(header.firms, firms, fold), lengths)
    rows["time"], rows["price"] = seconds(frame["time"]), frame["price"].to_numpy()
    rows["cost"] = frame["cost"].to_numpy() if "cost" in frame else np.nan
    return rows


def _fix_origin(state: State, rows: Table) -> None:
    """By the second firm, so that one stray old row does not use up the term."""
    if state.header.weeks == 0:
        both, first = np.concatenate((state.rows, rows)), np.full(len(state.header.firms) + 1, np.inf)
        np.minimum.at(first, both["firm"], both["time"])
        second = float(np.sort(first)[1])
        state.header.origin = second // DAY * DAY if second < np.inf else None


def _statuses(state: State, held: Table, rows: Table) -> tuple[Ints, Floats]:
    """With the price that is held for each row's series and time, or NaN."""

    def frame(table: Table) -> pl.DataFrame:
        return pl.DataFrame({name: np.ascontiguousarray(table[name]) for name in ("series", "time", "price")})

    overlap = frame(held[held["time"].searchsorted(rows["time"].min(initial=np.inf)) :])
    matched = frame(rows).join(overlap, on=("series", "time"), how="left", maintain_order="left")
    kept = matched["price_right"].to_numpy()
    unknown = np.where(rows["time"] < state.scored_until, LATE, ADDED)
    return np.where(np.isnan(kept), unknown, np.where(kept == rows["price"], REPEATED, CONTRADICTING)), kept


def _in_time_order(held: Table, added: Table) -> Table:
    rows = np.concatenate((held, added))
    return rows.take(rows["time"].argsort(kind="stable"))


def _row_digests(rows: Table) -> Table:
    digests = np.empty(len(rows), DAY_DIGEST)
    mixed = rows["series"].astype(np.uint64)
    for column in ("time", "price"):
        mixed = mixed * np.uint64(0x9E3779B97F4A7C15) ^ rows[column].view(np.uint64)
        mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9)
        mixed ^= mixed >> np.uint64(29)
    digests["day"], digests["rows"], digests["sum"] = rows["time"] // DAY, 1, mixed
    return digests


def _digests(parts: Table) -> Table:
    days, which = np.unique(parts["day"], return_inverse=True)
    totals = np.zeros(len(days), DAY_DIGEST)
    totals["day"] = days
    for column in ("rows", "sum"):
        np.add.at(totals[column], which, parts[column])
    return totals


def _against_digests(days: Table, rows: Table) -> Ints:
    """Only a whole day can be compared."""
    own = _row_digests(rows)
    given, known = _digests(own), {day: (count, total) for day, count, total in days.tolist()}
    statuses = []
    for day, count, total in given.tolist():
        scored, digest = known.get(day, (0, 0))
        same = REPEATED if (count, total) == (scored, digest) else ALTERED
        statuses.append(LATE if not scored else UNCHECKED if count < scored else same)
    found: Ints = np.array(statuses, np.int64)[given["day"].searchsorted(own["day"])]
    return found


def _intake_record(state: State, names: list[Any], rows: Table, statuses: Ints, kept: Floats) -> Intake:
    counts, quoted = np.bincount(statuses, minlength=len(ROW_STATUSES)).tolist(), []
    for fate in range(CONTRADICTING, len(ROW_STATUSES)):
        own = np.flatnonzero(statuses == fate)
        for at in own[rows["time"][own].argsort(kind="stable")[:ROWS_QUOTED]]:
            market, product, seller = names[rows["series"][at]]
            quoted.append(
                RefusedRow(
                    fate=ROW_STATUSES[fate],
                    market=market,
                    product=product,
                    seller=seller,
                    time=state.timeline.label(rows["time"][at]),
                    value=rows["price"][at],
                    kept=kept[at] if fate == CONTRADICTING else None,
                )
            )
    return Intake(
        rows={fate: n for fate, n in zip(ROW_STATUSES, counts, strict=True) if n}, examples=tuple(quoted)
    )
