"""One folder for each name in `MethodName`, with its record `METHOD` and its `judgement.judge`."""

from importlib import import_module
from typing import cast, get_args

from undercut.audit.methods.record import Method, folder_of
from undercut.audit.options import DEFAULT_METHOD
from undercut.core.results.audit import MethodName
from undercut.core.withdrawn import WITHDRAWN

__all__ = ["DEFAULT_METHOD", "METHODS", "Method", "stored_method"]

METHODS: dict[MethodName, Method] = {
    name: import_module(folder_of(name)).METHOD for name in get_args(MethodName)
}


def stored_method(name: str) -> Method:
    """The record of a stored result's method, which may have been withdrawn since."""
    if withdrawn := WITHDRAWN.get(name):
        return Method(name, (withdrawn.notice,), calibrated=True, known_misses=withdrawn.notice)
    return METHODS[cast(MethodName, name)]
