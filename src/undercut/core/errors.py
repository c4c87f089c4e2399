"""The errors that users are meant to read. Each names the cause and the remedy."""

from pathlib import Path
from typing import Any, Self

from undercut.core.messages import Message, Option


class UndercutError(Exception):
    """Base of every error that Undercut raises on purpose.

    It takes a `Message`, or what makes one: `InputError("{file}: is empty.", code="empty_file", file=name)`.
    """

    exit_status = 2

    def __init__(self, text: str = "", /, *, code: str = "error", **values: Any) -> None:
        self.message = text if isinstance(text, Message) else Message(text, code=code, **values)
        super().__init__(self.message)

    @property
    def code(self) -> str:
        """Names the kind of error. Unlike the wording, it stays the same from release to release."""
        return self.message.code

    @property
    def values(self) -> dict[str, Any]:
        return self.message.values

    def offering(self, remedy: Message) -> Self:
        """The same error, with the same code and values, and one more remedy."""
        values = self.values | {"problem": self.message, "offer": remedy}
        return type(self)("{problem} {offer}", code=self.code, **values)

    def __str__(self) -> str:
        return self.message


class InputError(UndercutError, ValueError):
    """A file, option or design cannot be used as it is."""


class VerificationError(UndercutError):
    """A document or log is not what it claims to be."""

    exit_status = 1


class Cancelled(UndercutError):
    """The caller asked a job to stop. No result was written."""

    exit_status = 130

    def __init__(self, text: str = "Cancelled. With an output folder, the same call resumes it.") -> None:
        super().__init__(text, code="cancelled")


def unreadable(file: Path, error: OSError) -> InputError:
    return InputError(
        "{file}: cannot be read ({cause}). Check the path.",
        code="unreadable_file",
        file=str(file),
        cause=error.strerror,
    )


def missing_extra(feature: str | Option, extra: str) -> InputError:
    return InputError(
        "{feature} needs the '{extra}' extra. In the Undercut folder, run the README's install command on "
        "\".[{extra}]\". In a Python environment of your own, run: pip install '.[{extra}]'",
        code="missing_extra",
        feature=feature,
        extra=extra,
    )
