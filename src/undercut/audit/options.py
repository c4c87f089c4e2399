"""The options that shape an audit's result. Reading options belong to the panel."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from undercut.core.results.audit import MethodName
from undercut.core.results.base import omit_if_default
from undercut.core.settings import Settings
from undercut.core.withdrawn import refuse_withdrawn

DEFAULT_METHOD: MethodName = "undercut-3"
MAX_RADIUS_KM = 500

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
