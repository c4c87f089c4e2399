"""What a watch carries from call to call, and its stored form.

It keeps every row that it was given, marked with the update that brought it, so that any week can be scored
again and any update taken back. Days are counted from 1970 in the watch's time zone.
"""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from undercut.audit.series import seconds
from undercut.audit.timeline import DAY, Timeline
from undercut.core.results.watch import Alarm, Lead
from undercut.evidence.chain import refuse_newer_format

FORMAT = 2

NAMES = ["market", "product", "seller"]
TIME = pl.Datetime("us", "UTC")
_TEXT, _INT, _FLOAT = pl.String(), pl.Int64(), pl.Float64()
_NAMES = dict.fromkeys(NAMES, _TEXT)

ROWS = pl.Schema({"series": _INT, "time": TIME, "day": _INT, "price": _FLOAT, "cost": _FLOAT})
SCORES = pl.Schema(
    {"week": _INT, "leader": _TEXT, "follower": _TEXT, "status": _TEXT, "evidence": _FLOAT, "rises": _INT}
    | dict.fromkeys(("in_view", "suspect", "quick", "reviewed"), pl.Boolean())
    | dict.fromkeys(("followed", "chance", "within_s"), _FLOAT)
)
_TABLES: dict[str, Mapping[str, pl.DataType]] = {
    # A row's `series` is a position in this table.
    "series": {**_NAMES, "owner": _TEXT, "time": TIME, "price": _FLOAT},
    # Which updates hold which days, so that the others need not be opened.
    "days": {"seller": _TEXT, "owner": _TEXT, "day": _INT, "rows": _INT},
    "sellers": {"seller": _TEXT, "label": _TEXT, "latitude": _FLOAT, "longitude": _FLOAT},
    "costs": {**_NAMES, "time": TIME, "day": _INT, "cost": _FLOAT},
}


class WeekLayout(BaseModel):
    """How the weeks lay after one update."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    update: int = 0
    origin: int | None = None
    """The first day by which two firms had been seen."""
    start: int | None = None
    """The first day of the first term. Any history before it is the baseline."""
    terms: int = 1
    weeks: int = -1
    """The last that was scored. The baseline is week 0."""

    def end(self, week: int) -> int:
        """The day after it."""
        return (self.start or 0) + 7 * week


class StateHeader(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    timezone: str = "UTC"
    numbered: bool = False
    migrated: int = 0
    """How many updates an earlier release made. Their rows count as update 0."""
    calendars: list[WeekLayout] = [WeekLayout()]
    """The first, and one for each update that has not been taken back."""
    alarms: list[Alarm] = []
    leads: list[Lead] = []
    """These two are what the rows now held give."""
    issued: list[tuple[int, Alarm]] = []
    """Each alarm as it was first raised, with its update."""


def _empty_tables() -> dict[str, pl.DataFrame]:
    return {name: pl.DataFrame(schema={"update": _INT, **own}) for name, own in _TABLES.items()}


@dataclass
class State:
    header: StateHeader = field(default_factory=StateHeader)
    tables: dict[str, pl.DataFrame] = field(default_factory=_empty_tables)
    scores: pl.DataFrame = field(default_factory=SCORES.to_frame)
    """A row for each week and pair of firms. Only a review fills the shares."""
    files: dict[tuple[int, str, str], bytes] = field(default_factory=dict)
    """By update, role and name: its new rows as Parquet, and the lists of sellers and products."""

    @property
    def timeline(self) -> Timeline:
        return Timeline(self.header.timezone, self.header.numbered)

    @property
    def calendar(self) -> WeekLayout:
        return self.header.calendars[-1]

    def append(self, name: str, update: int, rows: pl.DataFrame) -> None:
        table = self.tables[name]
        own = rows.with_columns(update=update).select(table.columns).cast(table.schema)
        self.tables[name] = pl.concat([table, own])

    def add_rows(self, update: int, rows: pl.DataFrame) -> None:
        """In time order, so that a few weeks can be read from years of history."""
        rows.select(ROWS.names()).cast(ROWS).sort("day").write_parquet(data := io.BytesIO())
        self.files[update, "rows", "rows.parquet"] = data.getvalue()
        names = self.tables["series"].select("seller", "owner")[rows["series"]]
        days = names.with_columns(rows["day"]).group_by(pl.all()).agg(rows=pl.len())
        self.append("days", update, days.sort("day", "seller", "owner"))

    def read_rows(self, wanted: pl.Expr) -> pl.DataFrame:
        """`wanted` is a condition on the day."""
        updates = self.tables["days"].filter(wanted)["update"].unique().sort()
        parts = [pl.scan_parquet(io.BytesIO(self.files[one, "rows", "rows.parquet"])) for one in updates]
        return pl.concat([ROWS.to_frame().lazy(), *parts]).filter(wanted).collect()

    @property
    def series(self) -> pl.DataFrame:
        """A series that changed hands has several rows in the table, which share a `key`."""
        return self.tables["series"].with_row_index("series").with_columns(key=pl.min("series").over(NAMES))

    def read_keyed(self, days: pl.Series) -> pl.DataFrame:
        rows = self.read_rows(pl.col("day").is_in(days.unique().implode()))
        return rows.with_columns(key=self.series["key"].gather(rows["series"]))

    def kept_file(self, role: str) -> tuple[int, str, bytes] | None:
        """The latest, with its update and its name."""
        own = ((update, name, data) for (update, kind, name), data in self.files.items() if kind == role)
        return max(own, default=None)

    def holds(self, update: int) -> bool:
        """Whether it brought anything."""
        return any(key[0] == update for key in self.files) or update in self.tables["costs"]["update"]

    def remove(self, update: int) -> None:
        self.tables = {name: table.filter(pl.col("update") != update) for name, table in self.tables.items()}
        self.files = {key: data for key, data in self.files.items() if key[0] != update}
        self.header.issued = [one for one in self.header.issued if one[0] != update]

    def with_days(self, rows: pl.DataFrame) -> pl.DataFrame:
        times = seconds(rows["time"])
        days, which = np.unique(times // DAY, return_inverse=True)
        offsets = [self.timeline.moment(day * DAY).utcoffset() for day in days.tolist()]
        shifts = np.array([offset.total_seconds() if offset else 0.0 for offset in offsets])
        return rows.with_columns(day=((times + shifts[which]) // DAY).astype(np.int64))

    def day_label(self, day: int) -> str:
        """ISO 8601, or the period's number."""
        return str(day if self.header.numbered else np.datetime64(day, "D"))


def dump_state(state: State) -> bytes:
    """A ZIP file, with no clock time in it. Earlier updates' rows are copied as they are."""
    members = {"header.json": state.header.model_dump_json().encode()}
    for name, table in (state.tables | {"scores": state.scores}).items():
        table.write_parquet(data := io.BytesIO())
        members[f"{name}.parquet"] = data.getvalue()
    members |= {f"files/{update}/{role}/{name}": data for (update, role, name), data in state.files.items()}
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return stored.getvalue()


def load_state(data: bytes, place: str, updates: int) -> State:
    """`updates` is how many the watch has had."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["header.json"])
    refuse_newer_format(header["format"], FORMAT, place)
    if header["format"] == 1:
        return _migrate(header, members, updates)
    paths = {name: name.split("/") for name in members if name.startswith("files/")}
    return State(
        StateHeader.model_validate(header),
        {name: pl.read_parquet(members[f"{name}.parquet"]) for name in _TABLES},
        pl.read_parquet(members["scores.parquet"]),
        {(int(update), role, name): members[path] for path, (_, update, role, name) in paths.items()},
    )


def _migrate(old: Mapping[str, Any], members: Mapping[str, bytes], updates: int) -> State:
    """Format 1 held nine weeks of rows. They are scored afresh, and its term and its alarms stand."""
    start = None if old["origin"] is None else int(old["origin"] // DAY)
    state = State(
        StateHeader(
            timezone=old["timezone"],
            numbered=old["numbered"],
            migrated=updates,
            calendars=[WeekLayout(origin=start, start=start)],
            issued=[(0, Alarm.model_validate(alarm)) for alarm in old["alarms"]],
        )
    )

    def named(table: str, names: Iterable[list[str | None]]) -> pl.DataFrame:
        array = np.load(io.BytesIO(members[f"{table}.npy"]))
        rows = pl.DataFrame({name: array[name].copy() for name in array.dtype.names})
        series = pl.DataFrame(list(names), _NAMES, orient="row")[rows["series"]]
        times = (pl.col("time") * 1e6).round().cast(pl.Int64).cast(TIME)
        return state.with_days(rows.hstack(series).with_columns(times))

    rows = named("rows", old["series"])
    rows = rows.with_columns(
        pl.col("cost").fill_nan(None), owner=pl.Series(old["firms"], dtype=_TEXT)[rows["firm"]]
    )
    rows = rows.sort("series", "firm", "time").with_columns(series=pl.struct("series", "firm").rle_id())
    state.append("series", 0, rows.unique("series", keep="first", maintain_order=True))
    state.add_rows(0, rows)
    state.append("costs", 0, named("costs", old["cost_series"]).rename({"price": "cost"}))
    sellers = [
        (seller, old["labels"].get(seller), *old["places"].get(fold(seller), (None, None)))
        for seller in sorted({names[2] for names in old["series"]})
    ]
    state.append("sellers", 0, pl.DataFrame(sellers, dict(_TABLES["sellers"]), orient="row"))
    for path in (name for name in members if name.startswith("files/")):
        _, role, name = path.split("/")
        state.files[0, role, name] = members[path]
    return state


def fold(name: str) -> str:
    """One week's export may spell a name in capitals."""
    return " ".join(name.casefold().split())
