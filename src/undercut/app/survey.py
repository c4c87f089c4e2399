"""What the app learns from a case's files before any audit, and the questions that this raises."""

from contextlib import suppress
from datetime import time
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import BaseModel, ValidationError

from undercut.api.read import Inputs, read_inputs
from undercut.app.tables import FIRST_ROWS, Preview, check_names, check_overlaps, preview_tables
from undercut.app.workspace import PRICES, CaseRecord, Storage, StoredMessage, fingerprint, save
from undercut.audit.build import within_dates
from undercut.audit.options import AuditOptions
from undercut.audit.timeline import Timeline
from undercut.core.errors import InputError
from undercut.core.messages import Message, Option
from undercut.core.releases import VERSION
from undercut.core.results.base import Reading
from undercut.core.runner import Progress
from undercut.panel.checks.unused_columns import likely_columns
from undercut.panel.model import ALL, Panel
from undercut.panel.options import ReadOptions
from undercut.panel.table import shorten

LAYOUT = 5
"""Raise it when `Survey` changes, and every survey is taken again."""
FEW_SELLERS = 8
"""This many sellers may well all be rivals, so the app does not ask about markets."""
MOST_TYPED_OWNERS = 40
MOST_FIRMS = 50_000
MOST_CHAINS = 40
MOST_MARKETS = 2_000


class Survey(BaseModel):
    stamp: str
    previews: list[Preview] = []
    problem: StoredMessage = ""
    """Why the files cannot be read. If they can, the fields below are set."""
    reading: Reading | None = None
    side_readings: dict[str, Reading] = {}
    messages: list[StoredMessage] = []
    """The warnings and notes of all the readings, with their codes and values."""
    header: list[str] = []
    rows: list[list[str]] = []
    firms: list[tuple[str, str]] = []
    """Each one's name, and how to show it. The largest come first."""
    chains: list[str] = []
    """Owners of several sellers."""
    firm_count: int = 0
    sellers: list[tuple[str, str]] = []
    """Each one's name, and how to show it, if they are few."""
    markets: list[str] = []
    """Their names, unless they are too many to choose from."""
    placed: int = 0
    """Sellers with coordinates."""
    first: str = ""
    last: str = ""
    numbered: bool = False
    dates_only: bool = False
    timezone: str = "UTC"
    likely_columns: dict[str, str] = {}
    """Unused columns that seem to give the owner or the market, by that field."""

    def things_to_check(self) -> list[str]:
        """What the reader would not guess but the user may know. Each affects the whole audit."""
        zone = [one for one in self._coded() if one.code == "assumed_utc" and not self.dates_only]
        return [*self.doubts_about_rivals(), *zone, *self.warnings(of_rows=False)]

    def assumes_utc(self) -> bool:
        """If so, a zone would relabel the times rather than convert them."""
        return any(one.code == "assumed_utc" for one in self._coded())

    def warnings(self, of_rows: bool) -> list[str]:
        """Those about single rows need no answer, since the reader has already dealt with the rows."""
        warned = {warning for reading in self.readings().values() for warning in reading.warnings}
        return [one for one in self._coded() if one in warned and ("row" in one.values) == of_rows]

    def readings(self) -> dict[str, Reading]:
        """By the role of the files."""
        return {PRICES: self.reading, **self.side_readings} if self.reading else {}

    def _coded(self) -> list[Message]:
        return [one for one in dict.fromkeys(self.messages) if isinstance(one, Message)]

    def doubts_about_rivals(self) -> list[Message]:
        doubts, sellers = [], self.reading.sellers if self.reading else 0
        if owner := self.likely_columns.get("owner"):
            doubts.append(
                Message(
                    "Does the column '{column}' say who owns each seller? If so, {option:give}. Sellers "
                    "with one owner are not rivals, and are judged together as one firm.",
                    code="likely_owner",
                    column=owner,
                    option=Option("owner", value=owner),
                )
            )
        if (market := self.likely_columns.get("market")) and sellers > FEW_SELLERS:
            doubts.append(
                Message(
                    "All {sellers:,} sellers count as rivals of one another. If only those with the same "
                    "'{column}' compete, {option:give}. {otherwise}",
                    code="likely_market",
                    sellers=sellers,
                    column=market,
                    option=Option("market", value=market),
                    otherwise="Or leave it, and choose rivals by distance." if self.placed else "",
                )
            )
        return doubts

    def sellers_of_unknown_owner(self, case: CaseRecord) -> list[tuple[str, str]]:
        """The sellers to ask about one by one, if no file gives their owners and they are few enough."""
        if case.owners:
            return self.sellers
        listed = any(table.role == "sellers" for table in self.previews)
        if self.reading is None or "owner" in self.reading.columns or listed:
            return []
        return self.sellers if self.firm_count > 2 and "owner" not in self.likely_columns else []


def reading_options(case: CaseRecord) -> dict[str, Any]:
    return {key: value for key, value in case.keywords.items() if key in ReadOptions.model_fields}


def stamp_of(case: CaseRecord) -> str:
    files = [upload.model_dump() for upload in case.pending]
    return fingerprint(LAYOUT, VERSION, files, reading_options(case), _dates(case), case.sample)


def _dates(case: CaseRecord) -> dict[str, Any]:
    """The first and last day matter to the reading only if a side file must cover them."""
    must_cover = any(role in ("deflator", "taxes") for one in case.pending for role in one.roles.values())
    return {key: case.options.get(key) for key in ("start", "end") if must_cover}


def survey_path(storage: Storage, case: CaseRecord) -> Path:
    return storage.cache(case) / "survey.json"


def last_survey(storage: Storage, case: CaseRecord) -> Survey:
    """The stored survey. It is up to date only if its stamp is `stamp_of(case)`."""
    with suppress(OSError, ValidationError):
        return Survey.model_validate_json(survey_path(storage, case).read_bytes())
    return Survey(stamp="")


def take_survey(storage: Storage, case: CaseRecord, progress: Progress, preview_only: bool = False) -> None:
    """Gives each of the case's files a role, and stores the survey."""
    last = last_survey(storage, case)
    found: dict[str, Any] = {"previews": last.previews, "sellers": last.sellers}
    try:
        found["previews"] = previews = preview_tables(storage, case, _parsed(case), last.previews, progress)
        if not preview_only:
            progress("Reading", 0, 1)
            (prices, side), options = storage.inputs(case), _parsed(case)
            check_names(case, previews)
            audited = partial(within_dates, options=AuditOptions.parse(_dates(case)))
            inputs = read_inputs(prices, options, side, audited)
            check_overlaps(storage, case, previews, options)
            found |= _describe(inputs)
    except InputError as problem:
        found["problem"] = problem.message
    survey = Survey(stamp="" if preview_only else stamp_of(case), **found)
    save(survey_path(storage, case), survey.model_dump_json())


def _parsed(case: CaseRecord) -> ReadOptions:
    return ReadOptions.parse(reading_options(case), "The settings")


def _describe(inputs: Inputs) -> dict[str, Any]:
    panel, tables = inputs
    frame, timeline = panel.frame, Timeline.of(panel)
    outlets = frame.select("market", "product", "seller", "owner").unique().cast(pl.String)
    firms = outlets.group_by("owner").agg(sellers=pl.col("seller").n_unique())
    firms = firms.sort("sellers", "owner", descending=[True, False])
    sellers = (
        outlets["seller"].unique().sort().to_list() if panel.reading.sellers <= MOST_TYPED_OWNERS else []
    )
    seconds = frame["time"].dt.epoch("s")
    some = seconds.gather_every(max(1, len(seconds) // 200))
    dates_only = all(timeline.moment(second).time() == time() for second in some)
    first, last = (timeline.label(float(str(end))) for end in (seconds.min(), seconds.max()))
    return {
        "reading": panel.reading,
        "side_readings": {role: table.reading for role, table in tables.items()},
        "messages": inputs.messages,
        **_sample_rows(panel, timeline),
        "firms": [(name, panel.labels.get(name, name)) for name in firms["owner"].head(MOST_FIRMS)],
        "chains": firms.filter(pl.col("sellers") > 1)["owner"].head(MOST_CHAINS).to_list(),
        "firm_count": firms.height,
        "sellers": [(name, panel.labels.get(name, name)) for name in sellers],
        "markets": sorted(outlets["market"].unique()) if panel.reading.markets <= MOST_MARKETS else [],
        "placed": 0 if panel.locations is None else panel.locations.height,
        "first": first,
        "last": last,
        "numbered": timeline.numbered,
        "dates_only": dates_only,
        "timezone": panel.timezone,
        "likely_columns": likely_columns(panel),
    }


def _sample_rows(panel: Panel, timeline: Timeline) -> dict[str, Any]:
    """Sample rows from all over the panel, since its first rows are all one seller's."""
    rows = panel.frame.gather_every(max(1, panel.frame.height // FIRST_ROWS)).head(FIRST_ROWS)
    times = [timeline.label(second)[:19].replace("T", " ") for second in rows["time"].dt.epoch("s")]
    shown = {"Period" if timeline.numbered else f"Time ({panel.timezone})": times}
    for name in ("seller", "owner", "market", "product", "price", "cost", "quantity"):
        if name in rows.columns and (name != "owner" or name in panel.reading.columns):
            cells = [
                f"{cell:.10g}" if isinstance(cell, float) else shorten(cell or "") for cell in rows[name]
            ]
            shown |= {} if set(cells) == {ALL} else {name.capitalize(): cells}
    return {"header": list(shown), "rows": [list(row) for row in zip(*shown.values(), strict=True)]}
