"""What a report says, apart from how it is shown. HTML, PDF and the terminal all draw these blocks.

Every string is plain text: no renderer reads markup in it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from undercut.report.drawing import Chart

Tone = Literal["good", "caution", "alert", "neutral"]
Hue = Literal["", "violet", "olive", "green", "teal"]


@dataclass(frozen=True)
class Badge:
    """A short status. Each tone has a shape as well as a colour."""

    text: str
    tone: Tone = "neutral"
    hue: Hue = ""
    """In place of the tone's colour, to tell apart statuses that share a tone."""


@dataclass(frozen=True)
class Link:
    """Leads to the section with this anchor."""

    text: str
    anchor: str


@dataclass(frozen=True)
class Code:
    """A hash, a command or a row of a file, in fixed-width type."""

    text: str


Cell = str | Badge | Link | Code


@dataclass(frozen=True)
class Paragraph:
    text: str
    small: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    title: str = ""


@dataclass(frozen=True)
class Facts:
    """Labels and their values."""

    rows: Sequence[tuple[str, Cell]]
    title: str = ""


def filled(rows: Mapping[str, object]) -> list[tuple[str, Cell]]:
    """The rows for `Facts` that hold a cell, and not an empty or missing value."""
    return [(name, value) for name, value in rows.items() if value and isinstance(value, Cell)]


@dataclass(frozen=True)
class Tiles:
    """A few headline figures, each as (figure, what it is)."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """Columns of figures are aligned right. A searchable table shows its first rows and finds the rest."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    note: str = ""
    searchable: bool = False
    keywords: Sequence[str] = ()
    """For each row of a searchable table, more text that a search should match."""
    text_columns: int = 1
    """How many columns at the left hold names, even names that look like figures."""
    unbroken: bool = False
    """On a wide screen, short cells such as dates stay on one line."""


@dataclass(frozen=True)
class Figure:
    """Narrow figures that follow one another stand side by side."""

    chart: Chart
    title: str
    caption: str = ""


@dataclass(frozen=True)
class Arrow:
    """From one name to another. The line is filled to `strength`, from 0 to 1."""

    source: str
    target: str
    strength: float
    above: str
    below: str
    badge: Badge
    anchor: str = ""


@dataclass(frozen=True)
class Arrows:
    items: Sequence[Arrow]
    ends: tuple[str, str]
    """What the names at the two ends are."""
    note: str = ""


@dataclass(frozen=True)
class Square:
    """A cell of a grid. `depth`, from 0 to 1, deepens its tone."""

    text: str
    tone: Tone
    depth: float
    description: str
    anchor: str = ""
    hue: Hue = ""


@dataclass(frozen=True)
class Grid:
    """A square for each row and column, or None where there is nothing to say."""

    rows: Sequence[str]
    columns: Sequence[str]
    squares: Sequence[Sequence[Square | None]]
    corner: tuple[str, str]
    """What the rows are, and what the columns are."""
    legend: Sequence[Badge]
    title: str
    note: str = ""
    upright: bool = True
    """Otherwise the columns' names are turned on their side."""


@dataclass(frozen=True)
class Section:
    """Sections nest. One with no blocks is left out."""

    title: str
    blocks: Sequence["Block"]
    badge: Badge | None = None
    anchor: str = ""
    folded: bool = False
    """Closed on screen until the reader opens it."""
    new_page: bool = False


Block = Paragraph | Bullets | Facts | Tiles | Table | Figure | Arrows | Grid | Section


@dataclass(frozen=True)
class Document:
    kind: str
    """Such as "Price audit"; it stands above the title."""
    title: str
    verdict: str
    """The result in a sentence or two."""
    summary: Sequence[Block]
    """What follows the verdict. In a PDF it is fitted to page one, so keep it short."""
    sections: Sequence[Section]
    document_hash: str
    tone: Tone = "neutral"
    headline: str = ""
    """The answer in a few words, above the verdict."""
    subtitle: str = ""
    """The rest of the title, in smaller type."""
    byline: Sequence[tuple[str, str]] = ()
    """Such as the matter, the author and the date of issue, each with its label."""
