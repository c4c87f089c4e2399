"""A scoreboard's result.json."""

from typing import TYPE_CHECKING, Literal

from undercut.core.results.audit import StoredMethodName
from undercut.core.results.base import Displayed, Estimate, Figure, Record, Source, omit_if_default
from undercut.core.text import count

if TYPE_CHECKING:
    import polars as pl


class Rate(Estimate):
    """`count` of `markets`, with the exact binomial interval."""

    count: int
    markets: int


class Score(Record):
    """One method on a set of markets. A rate is null where the set holds no market that it applies to."""

    method: StoredMethodName
    false_findings: Rate | None
    """Competitive markets with findings."""
    certificates: Rate | None
    """Competitive markets with a certificate."""
    certificates_given_enough: Rate | None
    """The same, among those whose data should suffice."""
    detections: Rate | None
    """Coordinated markets with findings."""
    false_certificates: Rate | None
    """Coordinated markets with a certificate."""
    inconclusive: Rate | None
    """Of all markets."""
    named: Rate | None = omit_if_default(None)
    """Markets with a copier, in which its pair is a finding or has the status `follows`."""
    named_given_order: Rate | None = omit_if_default(None)
    """The same, among generated designs whose records can show who moved first."""
    innocents_following: Rate | None = omit_if_default(None)
    """Competitive markets in which a pair has the status `follows`."""
    pairs_found: Rate | None = omit_if_default(None)
    """Files with a copier, in which a finding names it and its leader."""
    wrong_pairs: Rate | None = omit_if_default(None)
    """Files with a copier, in which a finding names an innocent pair, or the right one in reverse."""
    copiers_cleared: Rate | None = omit_if_default(None)
    """Files with a copier that get a certificate, or in which its pair is clear or responsive."""
    starts_covered: Rate | None = omit_if_default(None)
    """Late copiers that were found, with an interval for their start that holds the true one."""
    bounds_true: Rate | None = omit_if_default(None)
    """Files in which no stated bound is below the true share of rises repeated."""
    median_weeks: Figure | None = omit_if_default(None)
    """In a watch, from the start of the copying to its alarm. Null if half of the copiers were missed."""


class PartScore(Record):
    """The designs of a generated world that share one part, such as the `record` called "scrape"."""

    part: str
    value: str
    scores: tuple[Score, ...]


class WorldScore(Record):
    name: str
    summary: str
    family: str
    hard: bool
    scores: tuple[Score, ...]
    parts: tuple[PartScore, ...] = omit_if_default(())


class Total(Record):
    """Several worlds pooled, each market counting once."""

    name: str
    worlds: tuple[str, ...]
    scores: tuple[Score, ...]


class CurvePoint(Record):
    """The markets whose true level is from `low` up to `high`. A null end is open."""

    method: StoredMethodName
    low: float | None
    high: float | None
    mean_level: Figure
    findings: Rate
    certificates: Rate


class OutcomeCurve(Record):
    """Outcomes over the true price level."""

    scale: str
    worlds: tuple[str, ...]
    points: tuple[CurvePoint, ...]


class ScoreboardResult(Displayed, Record):
    format: Literal[1] = 1
    kind: Literal["scoreboard"] = "scoreboard"
    seed: int
    markets_per_world: int
    files_per_world: int | None = omit_if_default(None)
    """For the worlds that draw whole files. In rates, a file counts as one market."""
    data: tuple[Source, ...] = omit_if_default(())
    """The real files that worlds started from."""
    methods: tuple[StoredMethodName, ...]
    enough_moves: int
    """The rises, and the cuts, that every seller needs for a market to count as having enough moves."""
    totals: tuple[Total, ...]
    """The first covers every world."""
    worlds: tuple[WorldScore, ...]
    curves: tuple[OutcomeCurve, ...]

    def _headline(self) -> str:
        size = f"{count(len(self.worlds), 'world')} of {count(self.markets_per_world, 'market')}"
        size += f" or {count(self.files_per_world, 'file')}" if self.files_per_world else ""
        return f"{' and '.join(self.methods)} on {size}"

    def to_frame(self) -> "pl.DataFrame":
        """A row for each world, method and rate."""
        import polars as pl

        columns = ("world", "method", "rate", "count", "markets", "estimate", "low", "high")
        rows = [
            (world.name, score.method, name, rate.count, rate.markets, rate.estimate, *rate.ci)
            for world in self.worlds
            for score in world.scores
            for name, rate in score
            if isinstance(rate, Rate)
        ]
        return pl.DataFrame(rows, schema=columns, orient="row")
