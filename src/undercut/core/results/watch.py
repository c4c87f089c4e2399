"""A watch's result.json. Times are ISO 8601 in the watch's time zone, or period numbers."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal

from undercut.core.results.audit import StoredMethodName
from undercut.core.results.base import Displayed, Figure, Record, Source
from undercut.core.results.firms import Example
from undercut.core.text import count

if TYPE_CHECKING:
    import polars as pl

RowStatus = Literal["added", "repeated", "contradicting", "late", "altered", "unchecked", "after_term"]
"""What became of a row. Days that have left the tail are compared whole: as repeated or as altered, or not
at all if only a part is given."""

WatchStatus = Literal["alarm", "building", "moves_together", "quiet"]


class RefusedRow(Record):
    fate: RowStatus
    market: str | None
    product: str | None
    seller: str | None
    time: str
    value: float
    kept: float | None = None
    """The earlier value, which stands."""


class Intake(Record):
    rows: dict[RowStatus, int]
    examples: tuple[RefusedRow, ...] = ()


class Alarm(Record):
    """As it was when it was raised. It is never changed or withdrawn."""

    leader: str
    follower: str
    raised: str
    """The end of the week whose evidence crossed the line."""
    since: str
    """The first answered rise of the streak that led to it. An estimate."""
    week: int
    claim: Literal["automated_agent", "copying"]
    extent: Literal["whole", "group"]
    within_s: float
    rises: int
    """Since then, less those that a supplied cost prompted."""
    followed: Figure
    chance: Figure
    """The shares of them that were answered, and that were at the same time of earlier weeks."""
    checked_against: Literal["third_firms", "costs", "nothing"]
    """What could have shown a common cause."""
    summary: str
    examples: tuple[Example, ...]


class WatchedPair(Record):
    leader: str
    follower: str
    status: WatchStatus
    evidence: Figure
    """An e-value. It raises an alarm at `line`."""
    rises: int
    """The leader's rises that have been scored, once for each rival outlet."""
    followed: Figure | None
    chance: Figure | None
    within_s: float | None
    """The shares of a day's rises answered, and answered in earlier weeks, over the whole watch, in the
    window where they differ most. They decide nothing, and are null with fewer than six days."""
    curve: tuple[Figure, ...] = ()
    """The evidence at the end of each week, for the first pairs."""


class Silence(Record):
    firm: str
    last_seen: str


class WatchUpdate(Record):
    """One call that brought something new, and what it changed."""

    number: int
    through: str
    weeks: int
    """Scored by its end."""
    input_hash: str
    sources: tuple[Source, ...]
    files: dict[str, Any] | None
    """Each source's role. Null if a data frame was read, which cannot be replayed."""
    reading: dict[str, Any] = {}
    """The options that say how this call's files are written."""
    end: str | None = None
    prices: Intake
    costs: Intake | None = None
    alarms: int
    """Raised by its end."""
    building: tuple[tuple[str, str], ...] = ()
    """Leaders and followers whose evidence began to build."""
    together: tuple[tuple[str, str], ...] = ()
    """Those that began to move together."""
    joined: tuple[str, ...] = ()
    stopped: tuple[Silence, ...] = ()
    resumed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """Whatever makes a quiet watch mean less than it seems to."""
    reading_warnings: tuple[str, ...] = ()


class WatchResult(Displayed, Record):
    format: Literal[1] = 1
    kind: Literal["watch"] = "watch"
    method: StoredMethodName
    outcome: Literal["findings", "quiet"]
    """A quiet watch is no certificate: it bounds nothing."""
    through: str
    """The last time read."""
    alarms: tuple[Alarm, ...]
    new_alarms: tuple[Alarm, ...]
    """Those that the last update raised."""
    line: float
    """The evidence that raises an alarm."""
    term: int
    """In weeks."""
    week_ends: tuple[str, ...]
    """Of the weeks that have been scored."""
    pairs: tuple[WatchedPair, ...]
    """The gravest first. Quiet ones are in the order of the share followed beyond chance."""
    firms: int
    silent: tuple[Silence, ...]
    looks: tuple[WatchUpdate, ...]
    """The updates, oldest first."""
    labels: dict[str, str] = {}
    numbered: bool = False
    options: dict[str, Any]
    parameters: dict[str, Any]
    limits: tuple[str, ...]

    def _headline(self) -> str:
        alarms = count(len(self.alarms), "alarm") if self.alarms else "no alarm"
        return f"{alarms} through {self.through}, week {len(self.week_ends)} of {self.term}"

    def _remarks(self) -> Iterable[str]:
        return (alarm.summary for alarm in self.alarms)

    def to_frame(self) -> "pl.DataFrame":
        """A row for each ordered pair of firms."""
        import polars as pl

        dates = {(alarm.leader, alarm.follower): (alarm.raised, alarm.since) for alarm in self.alarms}
        text = dict.fromkeys(("leader", "follower", "status"), pl.String)
        shares = dict.fromkeys(("followed", "chance", "within_s"), pl.Float64)
        fields = {**text, "evidence": pl.Float64, "rises": pl.Int64, **shares}
        rows = [
            (
                *(getattr(pair, name) for name in fields),
                *dates.get((pair.leader, pair.follower), (None, None)),
            )
            for pair in self.pairs
        ]
        return pl.DataFrame(
            rows, pl.Schema({**fields, "raised": pl.String, "since": pl.String}), orient="row"
        )
