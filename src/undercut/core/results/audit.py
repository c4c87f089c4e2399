"""An audit's result.json."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

from pydantic import AfterValidator, SerializerFunctionWrapHandler, model_serializer

from undercut.core.errors import InputError
from undercut.core.results.base import (
    Figure,
    Outcome,
    Record,
    Source,
    omit_if_default,
)
from undercut.core.results.display import Displayed
from undercut.core.results.firms import FirmPair, Scope
from undercut.core.results.markets import (
    LATENCY_EDGES_S,
    Coverage,
    Indices,
    MarketResult,
    PairResult,
    PairStatus,
)
from undercut.core.results.reading import Reading
from undercut.core.results.seller import SellerResult
from undercut.core.results.vendors import VendorTest
from undercut.core.text import count
from undercut.core.withdrawn import WITHDRAWN

if TYPE_CHECKING:
    import polars as pl

__all__ = [
    "LATENCY_EDGES_S",
    "AuditResult",
    "Coverage",
    "Indices",
    "MarketResult",
    "MethodName",
    "PairResult",
    "PairStatus",
    "StoredMethodName",
]

MethodName = Literal["undercut-2", "aac-0.3.0"]
"""The methods that this release can run."""


def _known_method(name: str) -> str:
    if name not in get_args(MethodName) and name not in WITHDRAWN:
        raise ValueError(f"this release knows no method called {name!r}")
    return name


StoredMethodName = Annotated[str, AfterValidator(_known_method)]
"""A stored result may also name a method that has since been withdrawn."""


class AuditResult(Displayed, Record):
    format: Literal[1] = 1
    kind: Literal["audit"] = "audit"
    method: StoredMethodName
    input_hash: str
    sources: tuple[Source, ...]
    outcome: Outcome
    reasons: tuple[str, ...]
    client: str | None = None
    start: str
    end: str
    markets: tuple[MarketResult, ...]
    firms: tuple[FirmPair, ...] = ()
    """Each ordered pair of firms that meet: the gravest first, and then by the share followed."""
    scope: Scope | None = omit_if_default(None)
    vendors: VendorTest | None = omit_if_default(None)
    labels: dict[str, str] = omit_if_default({})
    """The name to show for a seller, where that is not its own."""
    sellers: tuple[SellerResult, ...] = ()
    risk: Figure | None = None
    expected_false_findings: Figure | None = None
    """At most this many markets would have findings, on average, if all were competitive."""
    hypotheses: dict[str, str] = {}
    """The null hypothesis of each check, by name."""
    notes: tuple[str, ...] = ()
    limits: tuple[str, ...]
    options: dict[str, Any]
    """The options that replay needs; side files are named as in `sources`."""
    parameters: dict[str, Any]
    """The method's constants."""
    reading: Reading
    side_readings: dict[str, Reading] = {}
    """How the side files were read."""

    @model_serializer(mode="wrap")
    def _without_firms_where_none_are_judged(self, write: SerializerFunctionWrapHandler) -> Any:
        """A method that judges firms always lists them, even if none meet. The others never do."""
        written = write(self)
        if self.scope is None:
            written.pop("firms", None)
        return written

    def ranked(self) -> list[MarketResult]:
        """The markets, strongest evidence first."""
        return sorted(self.markets, key=lambda market: market.rank)

    def to_frame(self, rows: Literal["markets", "pairs", "firms"] = "markets") -> "pl.DataFrame":
        """A row for each market, or for each ordered pair of sellers or of firms, as in the CSV files."""
        from undercut.core.results.audit_frames import FRAMES

        if rows not in FRAMES:
            raise InputError(f"to_frame() takes 'markets', 'pairs' or 'firms', not {rows!r}.")
        return FRAMES[rows](self)

    def _headline(self) -> str:
        firms = f"{count(self.scope.firms, 'firm')}, " if self.scope else ""
        return f"{self.outcome}, {firms}{count(len(self.markets), 'market')}, method {self.method}"

    def _preview(self) -> tuple["pl.DataFrame", str]:
        from undercut.core.results.audit_frames import firm_preview

        return (firm_preview(self), 'to_frame("firms")') if self.firms else super()._preview()

    def _remarks(self) -> tuple[str, ...]:
        return self.reasons
