"""The options that shape an audit's result. Reading options belong to the panel."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.core.results.audit import MethodName
from undercut.core.results.base import omit_if_default
from undercut.core.settings import Settings
from undercut.core.withdrawn import refuse_withdrawn

DEFAULT_METHOD: MethodName = "undercut-3"
MAX_RADIUS_KM = 500
DESCRIPTIVE = {"area", "event", "event_markets", "matter", "author", "unit"}
"""They stay out of the input hash, which seeds the method's random draws, so they change no outcome."""

LivingMethod = Annotated[MethodName, BeforeValidator(refuse_withdrawn)]
Texts = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)
]
Day = Annotated[str | None, BeforeValidator(lambda value: value if value is None else str(value))]
"""TOML and Python give dates and period numbers as such."""


class FeatureTerms(Settings):
    """Words to add to the commingling screen's own lists."""

    competitor: Texts = ()
    private: Texts = ()
    public: Texts = ()
    shared: Texts = ()


class AuditOptions(Settings):
    method: LivingMethod = DEFAULT_METHOD
    client: str | None = Field(None, coerce_numbers_to_str=True)
    """A seller or an owner."""
    start: Day = omit_if_default(None)
    end: Day = omit_if_default(None)
    """The first and last day, or numbered period, to audit."""
    radius: float | None = Field(None, gt=0, le=MAX_RADIUS_KM)
    reference: Texts = ()
    peers: bool = False
    automated_threshold_s: float = Field(30, gt=0)
    """aac-0.3.0 flags an automated agent when nearly all reactions are quicker than this."""
    terms: FeatureTerms = FeatureTerms()
    area: str | None = omit_if_default(None)
    """The column that groups outlets for the search for rounds."""
    event: Day = omit_if_default(None)
    """The first day after an event."""
    event_markets: Texts = omit_if_default(())
    matter: str | None = omit_if_default(None, max_length=200, coerce_numbers_to_str=True)
    author: str | None = omit_if_default(None, max_length=200)
    unit: str | None = omit_if_default(None, max_length=40)
    """Of the prices, such as "cents a litre"."""

    @model_validator(mode="after")
    def _markets_need_a_date(self) -> Self:
        if self.event_markets and not self.event:
            raise InputError(
                "{markets} needs the date of the event. {event:Give}.",
                code="event_markets_without_event",
                markets=Option("event_markets"),
                event=Option("event", "DATE"),
            )
        return self
