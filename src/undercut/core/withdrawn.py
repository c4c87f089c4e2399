"""Methods that earlier releases shipped. Their code is gone, but their results still open and verify.

To withdraw a method, add it to `WITHDRAWN` and take its name out of `MethodName` or `TrialMethodName`.
"""

from dataclasses import dataclass
from typing import TypeVar

from undercut.core.errors import InputError
from undercut.core.messages import Message
from undercut.core.releases import RELEASE_COMMITS, describe_release

Name = TypeVar("Name")


@dataclass(frozen=True)
class WithdrawnMethod:
    name: str
    reason: str
    """Completes the sentence "It was withdrawn because ..."."""
    replacement: str
    release: str
    """The last release that has its code. `RELEASE_COMMITS` gives its commit."""

    @property
    def notice(self) -> Message:
        """For the reader of a stored result."""
        return Message(
            "Method {method} was withdrawn because {reason}. Its replacement is {replacement}.",
            code="withdrawn_method",
            method=self.name,
            reason=self.reason,
            replacement=self.replacement,
        )

    def release_for(self, issued_by: str) -> str:
        """Names the release that can replay a result. Only the one that issued it draws the same reports."""
        return describe_release(issued_by if issued_by in RELEASE_COMMITS else self.release)


WITHDRAWN = {
    method.name: method
    for method in (
        WithdrawnMethod(
            "undercut-1",
            reason="it could certify a chain that copies its rival in several towns, "
            "or a seller who began copying late",
            replacement="undercut-3",
            release="0.2.0",
        ),
        WithdrawnMethod(
            "undercut-2",
            reason="it issued a certificate whenever one count found nothing, and so could certify a bot "
            "that follows its rivals' average, a slow copier, or firms that rise on one timetable",
            replacement="undercut-3",
            release="0.2.0",
        ),
        WithdrawnMethod(
            "trial-1",
            reason="it could certify an algorithm that ratchets prices up, "
            "and its advice went by profit rather than by the price that buyers pay",
            replacement="trial-3",
            release="0.2.0",
        ),
        WithdrawnMethod(
            "trial-2",
            reason="it scored only part of a day, and trusted the demand that was typed, "
            "and so could certify a repricer that charges more than a monopolist all night",
            replacement="trial-3",
            release="0.2.0",
        ),
    )
}


def refuse_withdrawn(name: Name) -> Name:
    """Returns a method's name unchanged, so that settings can use it as a `BeforeValidator`."""
    if isinstance(name, str) and name in WITHDRAWN:
        raise InputError(WITHDRAWN[name].notice)
    return name
