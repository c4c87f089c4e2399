"""A watch's result.json. Times are ISO 8601 in the watch's time zone, or period numbers."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, get_args

from undercut.core.results.audit import StoredMethodName
from undercut.core.results.base import Displayed, Figure, Record, Source, omit_if_default
from undercut.core.results.firms import ClaimName, Example, Extent
from undercut.core.text import count

if TYPE_CHECKING:
    import polars as pl

HoldReason = Literal["stray_date", "unknown_seller"]
RowStatus = Literal[
    "added", "repeated", "contradicting", "late", "after_term", HoldReason, "altered", "unchecked"
]
"""What became of a row. Only release 0.2.0 wrote the last two, and it left late rows out."""

WatchStatus = Literal["alarm", "follows", "building", "moves_together", "quiet"]
STATUSES: tuple[WatchStatus, ...] = get_args(WatchStatus)

Condition = Literal["watching", "starting", "starved", "expired"]
"""A watch is starting until it has scored a rise, and starved if the latest prices cannot be scored."""

NOTICE_WEEKS = 4
"""A watch has this long to score its first rise, and gives this much notice of the end of its term."""

Names = tuple[tuple[str, str], ...]
"""Leaders and followers."""


class RefusedRow(Record):
    fate: RowStatus
    market: str | None
    product: str | None
    seller: str | None
    time: str
    value: float | None
    kept: float | None = None
    """The value that stands. Neither is given for a cost."""


class Intake(Record):
    rows: dict[RowStatus, int]
    examples: tuple[RefusedRow, ...] = ()
    first: str | None = None
    last: str | None = None
    """The days that the rows run between."""
    seller_count: int = 0
    sellers: tuple[str, ...] = ()
    """The first few."""


class HeldBack(Record):
    """Rows that are kept, but not used until others reach their dates."""

    reason: HoldReason
    rows: int
    first: str
    last: str
    sellers: tuple[str, ...]
    """The first few."""


class Lead(Record):
    """A pair that the audit names, with too little evidence of its cause for an alarm."""

    leader: str
    follower: str
    raised: str
    week: int
    summary: str
    needed: str
    examples: tuple[Example, ...]


class Correction(Record):
    """The day of an alarm or a lead, before and after its weeks were scored again. Null if there was none."""

    of: Literal["alarm", "lead"]
    leader: str
    follower: str
    was: str | None
    now: str | None


class Alarm(Record):
    """A finding, with the figures of the week in which its evidence crossed the line."""

    leader: str
    follower: str
    raised: str
    """The last day of that week."""
    since: str
    """When the following began. An estimate."""
    week: int
    claim: ClaimName
    extent: Extent
    within_s: float
    rises: int
    followed: Figure
    chance: Figure
    """The shares of rises that were answered since then, and that were at the same time of other weeks."""
    checked_against: Literal["third_firms", "costs", "nothing"]
    """What could have shown a common cause."""
    summary: str
    examples: tuple[Example, ...]
    evidence: Figure | None = None


class WatchedPair(Record):
    leader: str
    follower: str
    status: WatchStatus
    evidence: Figure
    """An e-value against chance. An alarm needs `line`, and no common cause."""
    rises: int
    followed: Figure | None
    chance: Figure | None
    within_s: float | None
    """These four are the audit's figures, at the last review of the whole history."""
    curve: tuple[Figure, ...] = ()
    """The evidence at the end of each week, for the first pairs."""


def names_of(one: Alarm | Lead | Correction | WatchedPair) -> tuple[str, str]:
    return one.leader, one.follower


class Silence(Record):
    firm: str
    last_seen: str


class WatchUpdate(Record):
    """One call that brought something new, took an update back or renewed the term, and what it changed."""

    number: int
    undoes: int | None = None
    renews: bool = False
    through: str = ""
    weeks: int = 0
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
    alarms: int = 0
    """Standing at its end."""
    raised: Names = ()
    leads: Names = ()
    building: Names = ()
    together: Names = ()
    """These four name the pairs that had the status for the first time."""
    corrections: tuple[Correction, ...] = ()
    joined: tuple[str, ...] = ()
    stopped: tuple[Silence, ...] = ()
    resumed: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    """Whatever makes a quiet watch mean less than it seems to."""
    reading_warnings: tuple[str, ...] = ()


class WatchResult(Displayed, Record):
    format: Literal[1, 2] = 2
    kind: Literal["watch"] = "watch"
    method: StoredMethodName
    outcome: Literal["findings", "quiet", "inconclusive"]
    """Only a watch that is `watching` can be quiet. That is no certificate: it bounds nothing."""
    condition: Condition = "watching"
    through: str
    """The time of the last price in use."""
    alarms: tuple[Alarm, ...]
    new_alarms: tuple[Alarm, ...]
    """Those that the last update raised."""
    leads: tuple[Lead, ...] = ()
    new_leads: tuple[Lead, ...] = ()
    line: float
    """The evidence that raises an alarm."""
    term: int
    """In weeks, with any renewals."""
    baseline: tuple[str, str] | None = None
    """The first and last day of the history from before the term."""
    week_ends: tuple[str, ...]
    """Of the weeks that have been scored."""
    pairs: tuple[WatchedPair, ...]
    """The gravest first. Quiet ones are in the order of the share followed beyond chance."""
    firms: int
    silent: tuple[Silence, ...]
    held_back: tuple[HeldBack, ...] = ()
    looks: tuple[WatchUpdate, ...]
    """The updates, oldest first."""
    migrated: int = 0
    """How many of them release 0.2.0 made."""
    preview: WatchUpdate | None = omit_if_default(None)
    """In a dry run, what the call would bring."""
    labels: dict[str, str] = {}
    numbered: bool = False
    options: dict[str, Any]
    parameters: dict[str, Any]
    limits: tuple[str, ...]

    @property
    def lapsed(self) -> tuple[Correction, ...]:
        """The alarms that the rows now held do not give. They stand, unless their update was taken back."""
        own = (one for update in self.looks for one in update.corrections if one.of == "alarm")
        latest = {names_of(one): one for one in own}
        return tuple(one for one in latest.values() if one.now is None)

    @property
    def undoable(self) -> WatchUpdate | None:
        """The update that an undo would take back."""
        undone = {one.undoes for one in self.looks}
        own = (one for one in reversed(self.looks) if not one.undoes and one.number not in undone)
        return next((one for one in own if one.number > self.migrated and self.format > 1), None)

    @property
    def is_ending(self) -> bool:
        return self.condition == "expired" or 0 < self.term - NOTICE_WEEKS < len(self.week_ends)

    @property
    def scored(self) -> str:
        """Such as "through 2025-04-07, week 1 of 104"."""
        last = (self.week_ends or self.baseline or (self.through,))[-1]
        return f"through {'period ' * self.numbered}{last[:10]}, week {len(self.week_ends)} of {self.term}"

    def _headline(self) -> str:
        alarms = count(len(self.alarms), "alarm") if self.alarms else "no alarm"
        if self.condition == "watching":
            return f"{alarms} {self.scored}"
        return self.condition + f", with {alarms}" * bool(self.alarms)

    def _remarks(self) -> Iterable[str]:
        summaries = [*(one.summary for one in self.alarms), *(f"Lead: {one.summary}" for one in self.leads)]
        return dict.fromkeys([*summaries, *(self.looks[-1].warnings if self.looks else ())])

    def to_frame(self) -> "pl.DataFrame":
        """A row for each ordered pair of firms."""
        import polars as pl

        leads = {names_of(lead): (lead.raised, None) for lead in self.leads}
        dates = leads | {names_of(alarm): (alarm.raised, alarm.since) for alarm in self.alarms}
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
