"""From bytes to tables: one module for each kind of file, with its record `FORMAT`."""

from collections.abc import Callable
from typing import NamedTuple

from undercut.panel.options import ReadOptions
from undercut.panel.table import RawTable, TableCheck


class Format(NamedTuple):
    name: str
    """As in "is damaged, or is not a workbook"."""
    recognises: Callable[[bytes], bool]
    read: Callable[[str, bytes, ReadOptions, TableCheck], list[RawTable]]
    """From the file's name and bytes. The check says whether a table has the columns needed."""
    text: bool = False
    """It is given UTF-8, whatever the file's encoding."""
