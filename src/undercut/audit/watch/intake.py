"""Taking in a call's rows, and deciding which of all the rows held are in use.

Nothing is thrown away. What is in use is worked out afresh from all the rows, so the order in which they came
does not matter, and a row that was held back is used once others reach it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from undercut.audit.series import run_starts
from undercut.audit.watch.constants import (
    BRIDGED,
    FEWEST_DAYS,
    GAP_DAYS,
    GAP_STEPS,
    LONGEST_BRIDGE_DAYS,
    QUIET_DAYS,
)
from undercut.audit.watch.slips import check_slips
from undercut.audit.watch.state import NAMES, State, fold
from undercut.core.arrays import Ints
from undercut.core.errors import InputError
from undercut.core.results.base import Reading
from undercut.core.results.watch import HeldBack, Intake, RefusedRow
from undercut.panel.model import ALL, Panel

ROWS_QUOTED, SELLERS_QUOTED = 3, 20
_SERIES = [*NAMES, "owner"]
_DAY = pl.col("day")
_NO_READING = Reading(rows_read=0, rows_kept=0, sellers=0, products=0, start="", end="")


def take_prices(state: State, update: int, panel: Panel, today: date | None = None) -> pl.DataFrame:
    """Returns the panel's rows with their `day`, their `fate`, and the price `kept` for that time.

    A file that looks like a slip is refused, unless `today` is None.
    """
    _check_fit(state, panel)
    frame = panel.frame if "cost" in panel.frame else panel.frame.with_columns(cost=pl.lit(None, pl.Float64))
    starts = run_starts(frame, tuple(_SERIES))
    heads = _respelt(state, frame[starts].with_columns(pl.col(_SERIES).cast(pl.String)))
    new = heads.join(state.tables["series"], _SERIES, "anti", maintain_order="left")
    state.append("series", update, new.unique(_SERIES, keep="first", maintain_order=True))
    heads = heads.select(_SERIES).join(
        state.series.select(*_SERIES, "series", "key"), _SERIES, maintain_order="left"
    )
    runs = np.repeat(np.arange(len(starts)), np.diff(starts, append=frame.height))
    rows = state.with_days(heads[runs].hstack(frame.select("time", "price", "cost")))
    rows = _compared(rows, state.read_keyed(rows["day"]), ["key"], "price")
    if today:
        check_slips(state, rows, today)
    if (fresh := rows.filter(pl.col("fate") != "repeated")).height:
        state.add_rows(update, fresh)
    _take_sellers(state, update, panel)
    return rows


def take_costs(state: State, update: int, costs: pl.DataFrame) -> pl.DataFrame:
    names = (
        pl.col(name).cast(pl.String) if name in costs else pl.lit(None, pl.String).alias(name)
        for name in NAMES
    )
    rows = _compared(
        state.with_days(costs.select(*names, "time", "cost")), state.tables["costs"], NAMES, "cost"
    )
    state.append("costs", update, rows.filter(pl.col("fate") != "repeated"))
    return rows


def _compared(rows: pl.DataFrame, held: pl.DataFrame, keys: list[str], value: str) -> pl.DataFrame:
    """Of two values for one time the lower stands, as it does within a file, whichever came first."""
    on = [*keys, "time"]
    lowest = held.group_by(on).agg(kept=pl.min(value), others=pl.col(value))
    fate = (
        pl.when(pl.col("kept").is_null())
        .then(pl.lit("added"))
        .when(pl.col("others").list.contains(pl.col(value)))
        .then(pl.lit("repeated"))
        .otherwise(pl.lit("contradicting"))
    )
    joined = rows.join(lowest, on, "left", nulls_equal=True, maintain_order="left")
    return joined.with_columns(fate=fate, kept=pl.min_horizontal("kept", value)).drop("others")


def _respelt(state: State, names: pl.DataFrame) -> pl.DataFrame:
    """As the watch first saw them. Markets that differ in letter case stay apart, as in a single file."""
    known = state.tables["series"]
    for columns in (["product"], ["seller", "owner"]):
        spellings = {name: None for column in columns for name in known[column].unique(maintain_order=True)}
        first = {fold(name): name for name in reversed(spellings)}
        for column in (column for column in columns if column in names):
            unknown = (name for name in names[column].unique() if name not in spellings)
            changed = {name: first[fold(name)] for name in unknown if fold(name) in first}
            names = names.with_columns(pl.col(column).replace(changed)) if changed else names
    return names


def _take_sellers(state: State, update: int, panel: Panel) -> None:
    sellers = panel.frame.select(pl.col("seller").unique().cast(pl.String)).sort("seller")
    labels = pl.Series("label", [panel.labels.get(name) for name in sellers["seller"]], pl.String)
    if panel.locations is None:
        sellers = sellers.with_columns(latitude=None, longitude=None)
    else:
        places = panel.locations.with_columns(pl.col("seller").cast(pl.String))
        sellers = sellers.join(places, "seller", "left", maintain_order="left")
    described = sellers.with_columns(labels).filter(
        pl.any_horizontal(pl.col("label", "latitude").is_not_null())
    )
    state.append("sellers", update, _respelt(state, described))


def _check_fit(state: State, panel: Panel) -> None:
    header, series = state.header, state.tables["series"]
    if series.is_empty():
        header.timezone, header.numbered = panel.timezone, panel.clock == "periods"
        return
    if header.numbered != (panel.clock == "periods"):
        kinds = ("dates", "numbered periods")
        raise InputError(
            "These prices have {given}, and the watch has {kept}. Check the column of times.",
            code="clock_changed",
            given=kinds[not header.numbered],
            kept=kinds[header.numbered],
        )
    for column in ("market", "product"):
        had, has = (series[column] != ALL).unique().to_list(), panel.frame[column][0] != ALL
        if has not in had:
            raise InputError(
                "These prices {now} a {column}, and the watch's earlier ones {before}, so no series would "
                "go on. Give files with the same columns.",
                code="columns_changed",
                now="name" if has else "lack",
                column=column,
                before="did not" if has else "had one",
            )


def catalogue(state: State) -> Panel:
    """The first row of every series, by which a side file's names are matched to all the watch's prices."""
    return _panel(state, state.tables["series"].drop("update").sort(*NAMES, "time"))


def _panel(state: State, frame: pl.DataFrame) -> Panel:
    return Panel(
        frame, _NO_READING, (), "periods" if state.header.numbered else "calendar", state.header.timezone
    )


@dataclass(frozen=True)
class History:
    """The rows in use: those of some sellers, from one day to another."""

    state: State
    sellers: list[str]
    first: int
    last: int
    days: pl.DataFrame
    """The state's table of days, for those rows, with each seller's firm."""
    listed: pl.DataFrame
    """Each seller's latest label and place."""

    @classmethod
    def of(cls, state: State) -> "History":
        days = state.tables["days"]
        sellers, first, last = _in_use(days) if days.height else ([], 0, -1)
        used = days.filter(pl.col("seller").is_in(sellers), _DAY.is_between(first, last))
        listed = state.tables["sellers"].group_by("seller").agg(pl.exclude("update").drop_nulls().last())
        return cls(state, sellers, first, last, used.with_columns(_owners(state)), listed.sort("seller"))

    @cached_property
    def firms(self) -> pl.DataFrame:
        """Each `owner`, with the `days` on which it has rows."""
        return self.days.group_by("owner").agg(days=_DAY.unique().sort()).sort("owner")

    @property
    def met(self) -> tuple[int, int] | None:
        """The first day by which two firms had been seen, and the last that two have reached."""
        days = self.firms["days"]
        if len(days) < 2:
            return None
        return days.list.first().sort()[1], min(days.list.last().sort()[-2] + QUIET_DAYS, self.last)

    @property
    def labels(self) -> dict[str, str]:
        return dict(self.listed.select("seller", "label").drop_nulls().iter_rows())

    def panel(self, first: int, last: int) -> Panel:
        """Its rows have their `day` too."""
        rows = self.state.read_rows(_DAY.is_between(max(first, self.first), min(last, self.last)))
        series = self.state.tables["series"].select(*NAMES, _owners(self.state))
        # Numbers sort faster than names.
        series = series.with_columns(
            pl.col(name).cast(pl.Enum(series[name].unique().sort())) for name in _SERIES
        )
        ranks = series.select(
            pl.when(pl.col("seller").cast(pl.String).is_in(self.sellers)).then(
                pl.struct(pl.col(NAMES).to_physical()).rank("dense")
            )
        )
        rows = rows.with_columns(rank=ranks.to_series().gather(rows["series"])).drop_nulls("rank")
        rows = rows.sort("rank", "time", "price", "series")
        rows = rows[run_starts(rows, ("rank", "time"))]
        amounts = ["price", *["cost"] * bool(rows["cost"].count())]
        frame = series[rows["series"]].hstack(rows.select("time", "day", *amounts))
        places = self.listed.drop("label").drop_nulls()
        blank = _panel(self.state, frame)
        return Panel(frame, blank.reading, (), blank.clock, blank.timezone, places, labels=self.labels)

    def fates(self, rows: pl.DataFrame, scored: float, term_ends: float) -> pl.DataFrame:
        """Tells apart the prices that were added. `scored` and `term_ends` are the days after each."""
        return rows.with_columns(
            fate=pl.when(pl.col("fate") != "added")
            .then("fate")
            .when(~self._is_used)
            .then(self._reason)
            .when(term_ends <= _DAY)
            .then(pl.lit("after_term"))
            .when(scored > _DAY)
            .then(pl.lit("late"))
            .otherwise("fate")
        )

    def footprint(self) -> pl.DataFrame:
        """All that scoring reads, by day. Where two footprints first differ, the weeks are scored again."""
        prices = self.days.join(self.listed.drop("label"), "seller", "left")
        costs = self.state.tables["costs"].select("update", "day").unique()
        products = pl.lit((self.state.kept_file("products") or (None,))[0], pl.Int64)
        return pl.concat([prices, costs], how="diagonal").with_columns(products=products)

    def held_back(self) -> Iterator[HeldBack]:
        days = self.state.tables["days"].filter(~self._is_used).with_columns(reason=self._reason)
        label = self.state.day_label
        for (reason, _), own in days.sort("reason", "day").group_by(
            "reason", self.last < _DAY, maintain_order=True
        ):
            yield HeldBack(
                reason=reason,
                rows=int(own["rows"].sum()),
                first=label(own["day"][0]),
                last=label(own["day"][-1]),
                sellers=tuple(own["seller"].unique().sort().head(SELLERS_QUOTED)),
            )

    @property
    def _is_used(self) -> pl.Expr:
        return pl.col("seller").is_in(self.sellers) & _DAY.is_between(self.first, self.last)

    @property
    def _reason(self) -> pl.Expr:
        known = pl.col("seller").is_in(self.sellers)
        return pl.when(known).then(pl.lit("stray_date")).otherwise(pl.lit("unknown_seller"))


def _owners(state: State) -> pl.Expr:
    """An outlet whose owner is left out keeps it, or a chain would be found to follow itself."""
    owned = state.tables["series"].filter(pl.col("owner") != pl.col("seller")).sort("time", "owner")
    owners = dict(owned.select("seller", "owner").iter_rows())
    filled = pl.col("seller").replace(owners) if owners else pl.col("seller")
    return pl.when(pl.col("owner") == pl.col("seller")).then(filled).otherwise("owner").alias("owner")


def _in_use(days: pl.DataFrame) -> tuple[list[str], int, int]:
    """The sellers and the period grow together, from those of the first update.

    A new seller joins if a good part of one update's rows for it lie in the period, or if some do and they
    came along with known sellers'.
    """
    opening = days.filter(pl.col("update") == pl.col("update").min())
    known = set(opening.filter(_DAY.is_between(*_period(opening)))["seller"].unique())
    while True:
        is_known = pl.col("seller").is_in(list(known))
        first, last = _period(days.filter(is_known))
        inside = days.group_by("update", "seller").agg(share=_DAY.is_between(first, last).mean())
        share, along = pl.col("share"), is_known.any().over("update")
        joining = inside.filter(~is_known, (share >= 1 / BRIDGED) | (along & (share > 0)))
        if joining.is_empty():
            return sorted(known), first, last
        known |= set(joining["seller"])


def _period(rows: pl.DataFrame) -> tuple[int, int]:
    """The main run of days, with the runs that are long enough to bridge the gap to it."""
    days: Ints = rows["day"].unique().sort().to_numpy()
    steps = np.diff(days)
    reach = np.clip(GAP_STEPS * np.sort(steps)[(len(steps) - 1) * 9 // 10] if len(steps) else 0, *GAP_DAYS)
    runs = np.split(days, np.flatnonzero(steps > reach) + 1)
    own = rows.select("update", run=np.searchsorted([run[0] for run in runs], rows["day"], "right") - 1)
    firsts, updates = (
        own.group_by("run").agg(first=pl.min("update"), updates=pl.n_unique("update")).sort("run").drop("run")
    )
    main = min(range(len(runs)), key=lambda at: (firsts[at], -len(runs[at])))
    if len(runs[main]) < FEWEST_DAYS:
        main = max([main, *range(len(runs))], key=lambda at: len(runs[at]))
    first, last = _bridged(runs, main, reach)
    # The first file may be the misdated one, but no single file takes over from an established run.
    rivals = [
        at for at, run in enumerate(runs) if updates[at] > updates[main] and not first <= run[0] <= last
    ]
    return _bridged(runs, max([main, *rivals], key=lambda at: len(runs[at])), reach)


def _bridged(runs: list[Ints], main: int, reach: float) -> tuple[int, int]:
    first, last = int(runs[main][0]), int(runs[main][-1])
    for run in (*runs[main + 1 :], *runs[:main][::-1]):
        gap = max(run[0] - last, first - run[-1])
        if gap <= min(reach + BRIDGED * (run[-1] - run[0]), LONGEST_BRIDGE_DAYS):
            first, last = min(first, int(run[0])), max(last, int(run[-1]))
    return first, last


def describe(state: State, rows: pl.DataFrame, value: str | None) -> Intake:
    """What became of a call's rows. A result may be handed over, so the `value` of a cost is never quoted."""
    quoted = rows.filter(pl.col("fate") == "contradicting").sort("time", *NAMES).head(ROWS_QUOTED)
    sellers, days = rows["seller"].drop_nulls().unique().sort(), rows["day"].unique().sort()
    return Intake(
        rows=dict(rows.group_by("fate").len().sort("fate").iter_rows()),
        examples=tuple(
            RefusedRow(
                **{name: row[name] for name in ("fate", *NAMES)},
                time=state.timeline.label(row["time"].timestamp()),
                value=row[value] if value else None,
                kept=row["kept"] if value else None,
            )
            for row in quoted.iter_rows(named=True)
        ),
        first=state.day_label(days[0]) if len(days) else None,
        last=state.day_label(days[-1]) if len(days) else None,
        seller_count=len(sellers),
        sellers=tuple(sellers.head(SELLERS_QUOTED)),
    )
