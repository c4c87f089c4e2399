"""What a watch carries from call to call: a tail of rows, and each pair's capital. And its stored form."""

import io
import zipfile
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from undercut.audit.timeline import WEEK, Timeline
from undercut.audit.watch.constants import BETS, EXTENT_STAKES, FIRST_WEEK_S, LONGEST_TERM_WEEKS, WINDOWS
from undercut.core.results.watch import Alarm
from undercut.evidence.chain import refuse_newer_format

FORMAT = 1

Table = NDArray[Any]
"""An array with named columns."""

_CELLS = (len(WINDOWS), len(EXTENT_STAKES))

ROW = np.dtype([("series", "<i4"), ("firm", "<i4"), ("time", "<f8"), ("price", "<f8"), ("cost", "<f8")])
COST = np.dtype([("series", "<i4"), ("time", "<f8"), ("price", "<f8")])
DAY_DIGEST = np.dtype([("day", "<i8"), ("rows", "<i8"), ("sum", "<u8")])
COPIED = np.dtype([("meeting", "<i8"), ("windows", "<i8")])
PAIR = np.dtype(
    [
        ("firms", "<i8"),
        ("claim", "<f8", (*_CELLS, len(BETS))),
        ("cause", "<f8", (*_CELLS, 2, len(BETS))),
        # The winning streak: its gain, its start, its rises, and how many were and would be answered.
        ("streak", "<f8", (*_CELLS, 5)),
        # Fading counts, each of a part and its whole: of chance answers, of control firms and of costs.
        ("rates", "<f8", (len(WINDOWS), 3, 2)),
        # Rises, days with one, and the sums over those days of the shares answered and answered by chance.
        ("totals", "<f8", (len(WINDOWS), 4)),
    ]
)


def joined(first: Any, second: Any) -> Any:
    """Two positions as one number, which sorts by the first."""
    return np.asarray(first, np.int64) << 32 | second


class StateHeader(BaseModel):
    """All that is not an array. Series and firms are known by their positions here."""

    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    term: int = Field(le=LONGEST_TERM_WEEKS)
    client: str | None = None
    radius: float | None = None
    timezone: str = "UTC"
    numbered: bool = False
    origin: float | None = None
    """The start of the first day by which two firms had been seen."""
    weeks: int = 0
    """How many have been scored."""
    series: list[tuple[str, str, str]] = []
    """Market, product and seller."""
    cost_series: list[tuple[str | None, str | None, str | None]] = []
    firms: list[str] = []
    last_seen: list[float | None] = []
    outlasting: list[int] = []
    """The firms that have given rows from after the term."""
    places: dict[str, tuple[float, float]] = {}
    labels: dict[str, str] = {}
    alarms: list[Alarm] = []


@dataclass
class State:
    header: StateHeader
    rows: Table = field(default_factory=lambda: np.empty(0, ROW))
    """In time order: each series' last row before the tail, the tail, and rows whose week is open."""
    costs: Table = field(default_factory=lambda: np.empty(0, COST))
    days: Table = field(default_factory=lambda: np.empty(0, DAY_DIGEST))
    """For telling whether rows older than the tail are those that were scored."""
    pairs: Table = field(default_factory=lambda: np.empty(0, PAIR))
    copied: Table = field(default_factory=lambda: np.empty(0, COPIED))
    """For two outlets, a bit for each window in which the leader's last rise was copied."""
    curves: Table = field(default_factory=lambda: np.empty((0, 0), "<f4"))
    """Each pair's e-value at the end of each week."""
    files: dict[str, bytes] = field(default_factory=dict)
    """Side files that later calls need again, by role/name."""

    @property
    def timeline(self) -> Timeline:
        return Timeline(self.header.timezone, self.header.numbered)

    def names_of(self, pair: int) -> tuple[str, str]:
        """The leader's and the follower's."""
        leader, follower = divmod(int(self.pairs["firms"][pair]), 1 << 32)
        return self.header.firms[leader], self.header.firms[follower]

    def end_of(self, week: int) -> float:
        """Weeks count from 1."""
        assert self.header.origin is not None
        return self.header.origin + FIRST_WEEK_S + (week - 1) * WEEK

    @property
    def scored_until(self) -> float:
        return self.end_of(self.header.weeks) if self.header.weeks else -np.inf


_ARRAYS = ("rows", "costs", "days", "pairs", "copied", "curves")


def dump_state(state: State) -> bytes:
    """A ZIP file, with no clock time in it."""
    members = {"header.json": state.header.model_dump_json().encode()}
    for name in _ARRAYS:
        np.save(array := io.BytesIO(), getattr(state, name), allow_pickle=False)
        members[f"{name}.npy"] = array.getvalue()
    members |= {f"files/{name}": data for name, data in state.files.items()}
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return stored.getvalue()


class _Label(BaseModel):
    format: int


def load_state(data: bytes, place: str) -> State:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        header = archive.read("header.json")
        refuse_newer_format(_Label.model_validate_json(header).format, FORMAT, place)
        arrays = {name: np.load(io.BytesIO(archive.read(f"{name}.npy"))) for name in _ARRAYS}
        kept = [name for name in archive.namelist() if name.startswith("files/")]
        files = {name.removeprefix("files/"): archive.read(name) for name in kept}
    return State(StateHeader.model_validate_json(header), files=files, **arrays)
