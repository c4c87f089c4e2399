"""Saying what went wrong in a user's agent, and where."""

import sysconfig
import textwrap
import traceback
from collections.abc import Sequence
from pathlib import Path

from undercut.core.errors import InputError, UndercutError

QUOTED_CHARACTERS = 400

PACKAGE = Path(__file__).parents[1]
LIBRARIES = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}

Frame = tuple[str, int]
"""A file and a line in it."""


class AgentError(InputError):
    """A user's agent broke the protocol."""


def locate(stack: Sequence[Frame]) -> str:
    """Such as " (pricer.py, line 12)": the user's own innermost line, from a stack that ends innermost."""
    theirs = [(Path(file), line) for file, line in stack if not _is_ours(file)]
    own = [frame for frame in theirs if LIBRARIES.isdisjoint(frame[0].parents)]
    if not theirs:
        return ""
    # An agent may itself be installed as a library. Its own line is then the first outside Undercut.
    file, line = own[-1] if own else theirs[0]
    return f" ({file.name}, line {line})"


def describe(error: BaseException) -> tuple[str, str]:
    """What the agent did, as a verb phrase, and where."""
    if isinstance(error, UndercutError):
        return f"failed: {str(error).rstrip('.')}", ""
    stack = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SystemExit):
        return f"called sys.exit({error.code!r})", locate(stack)
    said = str(error)
    if isinstance(error, SyntaxError) and error.filename:
        said, stack = error.msg, [(error.filename, error.lineno or 0)]
    quoted = textwrap.shorten(said, QUOTED_CHARACTERS, placeholder="…").rstrip(".")
    return f"raised {type(error).__name__}{': ' * bool(quoted)}{quoted}", locate(stack)


def _is_ours(file: str) -> bool:
    return file.startswith("<") or PACKAGE in Path(file).parents
