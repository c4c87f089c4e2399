"""What stored results share: rounded figures, the record of the input, and their display."""

from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from undercut.core.text import printable

SIGNIFICANT_DIGITS = 6
SMALLEST_FIGURE = 1e-12

Outcome = Literal["certificate", "inconclusive", "findings"]
Severity = Literal["critical", "high", "medium", "information"]

PREVIEW_ROWS = 10


def round_figure(value: float) -> float:
    """Drop the digits that differ between processors and thread counts, so that replay holds."""
    return 0.0 if abs(value) < SMALLEST_FIGURE else float(f"{value:.{SIGNIFICANT_DIGITS}g}")


def round_probability(value: float) -> float:
    """As a figure, but never zero: no finite sample rules chance out altogether."""
    return max(round_figure(value), SMALLEST_FIGURE)


Figure = Annotated[float, AfterValidator(round_figure)]
"""A computed number. Values copied from the input, such as prices, are plain floats."""

Probability = Annotated[float, AfterValidator(round_probability)]


def omit_if_default(default: Any, **constraints: Any) -> Any:
    """A field that is not written while it has its default, so that adding it changes no hash."""
    return Field(default, exclude_if=lambda value: value == default, **constraints)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def stored(self) -> dict[str, Any]:
        """Its fields as result.json holds them, for `canonical_bytes`."""
        return self.model_dump(mode="json")


class Estimate(Record):
    """A figure with its 95% interval."""

    estimate: Figure
    ci: tuple[Figure, Figure]


class Source(Record):
    """An input file: its name, or its path in the folder that was given, and the SHA-256 of its bytes."""

    name: str
    sha256: str


class Flag(Record):
    """Something that a reader must see. High and critical flags bar a certificate."""

    name: str
    severity: Severity
    summary: str
    seller: str | None = None
    rival: str | None = None
    p: Probability | None = None

    @property
    def is_finding(self) -> bool:
        return self.severity in ("critical", "high")


class Check(Record):
    """One statistical test, or the reason that it could not run. `p` is raw and `q` corrected."""

    name: str
    statistic: Figure | None = None
    p: Probability | None = None
    q: Probability | None = None
    n: int = 0
    reason: str | None = None


class Untested(Record):
    """A test that did not run, and what would let it."""

    test: str
    reason: str
    options: tuple[str, ...] = omit_if_default(())
    """The keys of the options that would let it run, such as "costs". Each interface words them."""


class SampleRow(Record):
    """One row as the file has it. `row` counts from the top of the file or sheet, as a spreadsheet does."""

    file: str
    row: int
    text: str


class Reading(Record):
    """Counts are by reason, in plain words. Where a row holds several prices, each price counts."""

    rows_read: int
    """Non-empty rows below the header."""
    rows_kept: int
    """Rows of the tidy table."""
    dropped: dict[str, int] = {}
    repaired: dict[str, int] = {}
    """Kept, with a change."""
    suspect: dict[str, int] = {}
    """Kept as they are, but worth a look."""
    samples: dict[str, tuple[SampleRow, ...]] = {}
    """The first few rows for each reason in `dropped`, `repaired` and `suspect`."""
    sellers: int
    products: int
    markets: int = 1
    start: str
    end: str
    """ISO 8601 in UTC, or a period's number. Empty for a table with no times."""
    columns: dict[str, str] = {}
    """Where each field came from, such as {"time": "Date"}."""
    unused_columns: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """What was assumed or inferred."""
    warnings: tuple[str, ...] = ()
    """What the user should check before relying on the result."""
    matches: dict[str, int] = omit_if_default({})
    """The sellers' products in a file of matches, by their status, such as "sure" or "yes"."""


if TYPE_CHECKING:
    import polars as pl


class Displayed:
    """List it before `Record` among a result's bases, and supply `_headline` and `to_frame`."""

    def _headline(self) -> str:
        raise NotImplementedError

    def _remarks(self) -> Iterable[str]:
        """Sentences to show under the headline in a notebook."""
        return ()

    def to_frame(self) -> "pl.DataFrame":
        raise NotImplementedError

    def _preview(self) -> tuple["pl.DataFrame", str]:
        """The table to show in a notebook, and the call that returns all its rows."""
        return self.to_frame(), "to_frame()"

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {printable(self._headline())}>"

    def __str__(self) -> str:
        return printable("\n".join([self._headline(), *(f"- {remark}" for remark in self._remarks())]))

    def _repr_html_(self) -> str:
        frame, call = self._preview()
        remarks = "".join(_element("li", remark) for remark in self._remarks())
        header = "".join(_element("th", name) for name in frame.columns)
        rows = "".join(
            f"<tr>{''.join(_element('td', value) for value in row)}</tr>"
            for row in frame.head(PREVIEW_ROWS).iter_rows()
        )
        shown = f"{min(frame.height, PREVIEW_ROWS)} of {frame.height:,} rows. {call} returns them all."
        # The classes stop Jupyter from typesetting whatever stands between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{_element("strong", self._headline())}'
            f"<ul>{remarks}</ul><table><thead><tr>{header}</tr></thead><tbody>{rows}</tbody></table>"
            f"{_element('small', shown)}</div>"
        )


def _element(tag: str, value: object) -> str:
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    return f"<{tag}>{escape(printable(text))}</{tag}>"
