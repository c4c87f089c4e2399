"""The parts that a generated market is built from, and drawing a design from them at random."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, get_args

from numpy.random import Generator

from undercut.scoreboard.worlds.tracks import log_uniform, whole

Kind = Literal[
    "copier",
    "independent",
    "cost-supplied",
    "cost-unseen",
    "exchange-rate",
    "holidays",
    "seasons",
    "timetable",
    "peak-pricing",
    "list-price",
    "partial-response",
    "undercutting",
    "matched-promotions",
    "private-cost",
]
Reference = Literal["one-rival", "mean", "median", "lowest", "highest", "each-other", "last-mover"]
Formula = Literal["match", "offset", "factor", "most", "steps", "floor", "ceiling", "noise"]
Trigger = Literal["any-change", "rises", "large-rises", "gap", "schedule", "resets"]
Delay = Literal["seconds", "minutes", "hours", "days", "weeks"]
Timing = Literal["fixed", "random"]
Leader = Literal["sticky", "busy", "cycling", "promoting", "creeping", "spiking", "resetting"]
RecordKind = Literal["log", "polls", "uneven-polls", "scrape"]
Layout = Literal["products", "markets"]

Part = TypeVar("Part")

REAL_LEADERS: tuple[Leader, ...] = ("sticky", "busy", "cycling", "promoting")
DRAWN_MORE_OFTEN: tuple[Kind, ...] = ("independent",) * 3 + ("cost-supplied",) * 2
"""These should earn certificates, but only some of their draws have ample data."""
INNOCENT_KINDS: tuple[Kind, ...] = (*get_args(Kind)[1:], *DRAWN_MORE_OFTEN)
RESPONSES = ("partial-response", "undercutting", "matched-promotions")
PAIRWISE = ("copier", "private-cost", *RESPONSES)
"""The kinds that leave other firms in the market untouched. In the rest, every firm shares the cause."""

MOST_FIRMS = 10
MOST_ITEMS = 30
MOST_ROWS = 20_000
WEEKS = (6, 104)
LONGEST_REAL_WEEKS = {"sticky": 42, "busy": 104, "cycling": 42, "promoting": 26}
POLL_HOURS = (1, 4, 12, 24, 24, 24, 168)
FEWEST_POLLS = 40
CHANGES_A_WEEK = {"busy": 45, "cycling": 20, "creeping": 10, "resetting": 30}
"""Roughly, to keep files small. Other leaders make about five."""


@dataclass(frozen=True)
class MarketDesign:
    """One kind of market. The defaults describe a bot that matches one rival within minutes, in a log."""

    kind: Kind = "copier"
    reference: Reference = "one-rival"
    formula: Formula = "match"
    trigger: Trigger = "any-change"
    delay: Delay = "minutes"
    """A copier's or responder's delay. Under a common cause, how far apart the firms act on it."""
    timing: Timing = "fixed"
    """Whether the delay varies. Under a common cause, whether the firms keep to one order."""
    fifth: bool = False
    """Only a fifth of the items are affected."""
    lately: bool = False
    """The copying starts in the second half of the file."""
    own_moves: bool = False
    leader: Leader = "sticky"
    """How a seller moves when it looks at nobody."""
    real: bool = False
    """Those moves are cut from real price histories."""
    record: RecordKind = "log"
    poll_hours: int = 24
    gaps: bool = False
    weeks: int = 26
    rivals: int = 1
    """The firms involved, other than the first."""
    bystanders: int = 0
    """Firms that sell the same items, and are not involved."""
    items: int = 1
    layout: Layout = "products"
    other_markets: int = 0
    """Markets with two firms that sell nowhere else in the file."""

    @property
    def firms(self) -> int:
        """In the markets under test."""
        return 1 + self.rivals + self.bystanders

    @property
    def items_in_scope(self) -> int:
        return max(1, round(self.items / 5)) if self.fifth else self.items

    @property
    def on_timetable(self) -> bool:
        """Whether sellers who look at nobody still rise at the same hours, or on the same weekday."""
        return self.leader == "resetting" or (self.real and self.leader in ("busy", "promoting"))

    def parts(self) -> dict[str, str]:
        """The name of each part that applies to this kind, for breaking results down."""
        parts: dict[str, str] = {"kind": self.kind}
        if self.kind == "copier":
            parts |= {"reference": self.reference, "formula": self.formula, "trigger": self.trigger}
            parts["period"] = "lately" if self.lately else "throughout"
        if self.kind not in ("independent", "seasons", "list-price"):
            parts |= {"delay": self.delay, "timing": self.timing}
        beside = [
            name for name, there in (("firms", self.bystanders), ("markets", self.other_markets)) if there
        ]
        return parts | {
            "scope": "fifth" if self.fifth else "all-items",
            "own_moves": "yes" if self.own_moves else "no",
            "leader": f"real-{self.leader}" if self.real else self.leader,
            "record": self.record,
            "gaps": "yes" if self.gaps else "no",
            "beside": "-and-".join(beside) or "nothing",
        }


def pick(rng: Generator, values: Sequence[Part]) -> Part:
    return values[int(rng.integers(len(values)))]


def draw_design(rng: Generator, coordinated: bool, real: bool = False) -> MarketDesign:
    """Each part is drawn on its own. Whether a copier's rows then show coordination is measured later."""
    leader = pick(rng, REAL_LEADERS if real else (*REAL_LEADERS, *get_args(Leader)))
    longest = LONGEST_REAL_WEEKS[leader] if real else WEEKS[1]
    weeks = whole(rng, WEEKS[0], longest) if rng.random() < 0.5 else round(log_uniform(rng, (6, longest)))
    poll_hours = pick(rng, POLL_HOURS)
    design = MarketDesign(
        timing=pick(rng, get_args(Timing)),
        fifth=rng.random() < 0.25,
        own_moves=rng.random() < 0.5,
        leader=leader,
        real=real,
        record=pick(rng, ("log", *get_args(RecordKind))),
        poll_hours=poll_hours if weeks * 168 >= FEWEST_POLLS * poll_hours else 24,
        gaps=rng.random() < 0.25,
        weeks=weeks,
        bystanders=pick(rng, (0, 0, 0, 1, 2, whole(rng, 3, 8))),
        items=1 if rng.random() < 0.35 else round(log_uniform(rng, (2, MOST_ITEMS))),
        layout=pick(rng, get_args(Layout)),
        other_markets=whole(rng, 1, 4) if rng.random() < 0.2 else 0,
    )
    return _fit(_copier(rng, design) if coordinated else _innocent(rng, design))


def _copier(rng: Generator, design: MarketDesign) -> MarketDesign:
    reference: Reference = pick(rng, ("one-rival", *get_args(Reference)))
    return replace(
        design,
        reference=reference,
        formula=pick(rng, get_args(Formula)),
        trigger=pick(rng, get_args(Trigger)),
        delay=pick(rng, get_args(Delay)),
        lately=design.weeks >= 12 and rng.random() < 0.3,
        rivals=1 if reference in ("one-rival", "each-other") else whole(rng, 2, 5),
    )


def _innocent(rng: Generator, design: MarketDesign) -> MarketDesign:
    """No innocent firm rises a fixed few minutes after another: those would be the very prices of a bot."""
    kind = pick(rng, INNOCENT_KINDS)
    delay: Delay = pick(rng, ("minutes", "hours", "days"))
    changes: dict[str, Any] = {}
    if kind in ("partial-response", "matched-promotions"):
        delay = pick(rng, ("hours", "days"))
    if delay == "minutes" and kind != "undercutting":
        changes["timing"] = "random"
    if kind not in PAIRWISE:
        changes |= {"rivals": 1 + design.bystanders, "bystanders": 0}
    if kind in ("independent", "cost-supplied"):
        changes["fifth"] = False
    if kind in ("independent", "seasons", "timetable", *RESPONSES):
        changes["own_moves"] = True
    if kind in ("exchange-rate", "list-price"):
        changes["own_moves"] = False
    if kind == "list-price":
        changes["record"] = "scrape"
    if kind == "private-cost":
        changes["bystanders"] = max(1, design.bystanders)
    return replace(design, kind=kind, delay=delay, **changes)


def _fit(design: MarketDesign) -> MarketDesign:
    """Drop firms, items and then weeks, until the file is small."""
    room = MOST_FIRMS - 1 - (2 if design.other_markets else 0)
    rivals = min(design.rivals, room)
    design = replace(design, rivals=rivals, bystanders=min(design.bystanders, room - rivals))
    a_week: float = CHANGES_A_WEEK.get(design.leader, 5)
    if design.record != "log":
        polls = 168 / design.poll_hours
        a_week = a_week if design.record == "scrape" else max(polls, a_week)
    series_weeks = MOST_ROWS / a_week
    fewest, elsewhere = 5 if design.fifth else 1, 2 * design.other_markets
    items = max(fewest, min(design.items, int((series_weeks / design.weeks - elsewhere) / design.firms)))
    weeks = max(WEEKS[0], min(design.weeks, int(series_weeks / (items * design.firms + elsewhere))))
    return replace(design, items=items, weeks=weeks)
