"""How an audit's seconds map to the dates or period numbers that users see."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.core.text import duration

if TYPE_CHECKING:
    from undercut.panel.model import Panel

HOUR = 3_600.0
DAY = 86_400.0
WEEK = 7 * DAY

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Timeline:
    timezone: str = "UTC"
    numbered: bool = False
    """The data count periods; each is stored as one day."""

    @classmethod
    def of(cls, panel: "Panel") -> "Timeline":
        return cls(panel.timezone, panel.clock == "periods")

    @property
    def zone(self) -> tzinfo:
        if self.timezone[0] in "+-":
            return datetime.strptime(self.timezone, "%z").tzinfo or UTC
        return ZoneInfo(self.timezone)

    def moment(self, seconds: float) -> datetime:
        return (_EPOCH + timedelta(seconds=float(seconds))).astimezone(self.zone)

    def label(self, seconds: float) -> str:
        """ISO 8601 in the audit's zone, or the period's number."""
        return str(round(seconds / DAY)) if self.numbered else self.moment(seconds).isoformat()

    def seconds(self, label: str) -> float:
        """The reverse of `label`."""
        return int(label) * DAY if self.numbered else datetime.fromisoformat(label).timestamp()

    def day_label(self, seconds: float) -> str:
        return f"period {self.label(seconds)}" if self.numbered else self.moment(seconds).date().isoformat()

    def duration(self, seconds: float) -> str:
        return duration(seconds, self.numbered)

    def span(self, text: str) -> tuple[float, float]:
        """The half-open interval that an inclusive `START..END` covers."""
        try:
            first, last = (part.strip() for part in text.split(".."))
            start, end = self._start_of(first, 0), self._start_of(last, 1)
        except (ValueError, OverflowError):
            form = (
                "period numbers, such as 1..52" if self.numbered else "dates, such as 2024-01-01..2024-06-30"
            )
            raise _unreadable("reference", text, f"two inclusive {form}") from None
        if end <= start:
            raise InputError(
                "{option} {text}: it ends before it starts. Put the earlier one first.",
                code="dates_reversed",
                option=Option("reference"),
                text=text,
            )
        return start, end

    def boundary(self, option: str, text: str, days_later: int) -> float:
        """When the day or period that was typed starts, or a later one. `option` is the option's key."""
        try:
            return self._start_of(text.strip(), days_later)
        except (ValueError, OverflowError):
            form = (
                "a period number, such as 52"
                if self.numbered
                else "a date as year-month-day, such as 2024-06-30"
            )
            raise _unreadable(option, text, form) from None

    def _start_of(self, text: str, days_later: int) -> float:
        if self.numbered:
            return (int(text) + days_later) * DAY
        day = date.fromisoformat(text) + timedelta(days=days_later)
        return datetime(day.year, day.month, day.day, tzinfo=self.zone).timestamp()


def _unreadable(option: str, text: str, form: str) -> InputError:
    return InputError(
        "{option} {text}: give {form}.",
        code="unreadable_date_option",
        option=Option(option),
        text=text,
        form=form,
    )
