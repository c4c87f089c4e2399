"""Building blocks of every stored result."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

SIGNIFICANT_DIGITS = 6
SMALLEST_FIGURE = 1e-12

Outcome = Literal["certificate", "inconclusive", "findings"]
Severity = Literal["critical", "high", "medium", "information"]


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
    """A field that is not written while it has its default, so that earlier results keep their bytes."""
    return Field(default, exclude_if=lambda value: value == default, **constraints)


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Estimate(Record):
    """A figure with its 95% interval."""

    estimate: Figure
    ci: tuple[Figure, Figure]


class Source(Record):
    """An input file: its name without the folder, and the SHA-256 of its bytes."""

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
