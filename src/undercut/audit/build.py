"""From a panel, its side tables and the options to the case that a method judges."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace

import polars as pl

from undercut.audit.case import AuditedMarket, Case, Series
from undercut.audit.coverage import coverage_notes, with_current_costs
from undercut.audit.exhibits.event_date import event_time, touched_markets
from undercut.audit.methods import METHODS
from undercut.audit.options import DEFAULT_METHOD, DESCRIPTIVE, AuditOptions
from undercut.audit.rivals import client_markets, find_client, named_markets, radius_markets
from undercut.audit.series import seconds, split_series
from undercut.audit.timeline import Timeline
from undercut.core import scratch
from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.core.text import count
from undercut.evidence.canonical import canonical_bytes, sha256_hex
from undercut.panel.batches import take_rows
from undercut.panel.model import Panel, SideTable, frame_digest, panel_digest
from undercut.panel.provenance import take_provenance


@dataclass(frozen=True)
class SideTables:
    costs: SideTable | None = None
    decisions: SideTable | None = None
    features: SideTable | None = None
    products: SideTable | None = None
    """Only recorded here: `join_products` applies it to the panel."""
    deflator: SideTable | None = None
    taxes: SideTable | None = None
    vendors: SideTable | None = None

    def given(self) -> dict[str, SideTable]:
        tables = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: table for name, table in tables.items() if table is not None}


NO_SIDE_TABLES = SideTables()


def build_case(panel: Panel, options: AuditOptions, side: SideTables = NO_SIDE_TABLES) -> Case:
    timeline, panel = Timeline.of(panel), within_dates(panel, options)
    frames = {name: table.frame for name, table in side.given().items()}
    check_side_files(options, frames)
    named = split_series(panel.frame, frames.get("costs"), panel.locations)
    panel, provenance = take_provenance(panel)
    notes = _cost_notes(named) if "costs" in frames else []
    # aac-0.3.0 uses none of these files, and its results are fixed.
    uses_files = bool(METHODS[options.method].reads)
    if uses_files and "costs" in frames:
        named = with_current_costs(named, timeline)
    series = [one for _, one in named]
    client = _client(options, series)
    options = options.model_copy(update={"client": client and str(client)})
    if options.radius is None:
        markets = named_markets(named, client)
    else:
        markets = _around_sellers(series, options.radius)
        notes += _radius_notes(series, markets, options.radius)
    placed = {id(market.series[subject]) for market in markets for subject in market.subjects}
    judged = markets if client is None else client_markets(markets, client)
    if not judged:
        raise InputError(
            "{client} '{name}' has no known place, or no rival within {km:g} km. Check its row in {sellers}, "
            "or use a larger {radius}.",
            code="client_without_rivals",
            client=Option("client"),
            name=options.client,
            km=options.radius,
            sellers=Option("sellers"),
            radius=Option("radius"),
        )
    case = Case(
        markets=tuple(judged),
        all_markets=tuple(markets),
        options=options,
        timeline=timeline,
        input_hash=_input_hash(panel, frames, options, timeline),
        decisions=frames.get("decisions"),
        features=frames.get("features"),
        notes=tuple(notes),
        labels=panel.labels,
        deflator=frames.get("deflator"),
        taxes=frames.get("taxes"),
        vendors=frames.get("vendors"),
        unplaced=tuple(one for one in series if id(one) not in placed),
        provenance=provenance,
    )
    if options.event:
        event_time(case, touched_markets(case)[0])
    return replace(case, notes=(*case.notes, *coverage_notes(case))) if uses_files else case


def check_side_files(options: AuditOptions, roles: Iterable[str]) -> None:
    asked = [key for key in ("area", "event") if getattr(options, key)]
    if asked and not METHODS[options.method].judges_firms:
        raise InputError(
            "Method {method} has no exhibits. Leave {option} out, or {choice:use}.",
            code="option_not_for_method",
            method=options.method,
            option=Option(asked[0]),
            choice=Option("method", DEFAULT_METHOD),
        )
    for role in roles:
        able = [name for name, method in METHODS.items() if role in method.reads]
        if able and options.method not in able:
            raise InputError(
                "Method {method} cannot use {file}. Leave it out, or {choice:use}.",
                code="side_file_not_for_method",
                method=options.method,
                file=Option(role),
                choice=Option("method", able[0]),
            )


def _client(options: AuditOptions, series: list[Series]) -> str | None:
    """A name that is both a seller's and an owner's means the owner, for a method that judges firms."""
    if options.client is None:
        return None
    sellers, owners = {one.seller for one in series}, {one.owner for one in series if one.owner != one.seller}
    if METHODS[options.method].judges_firms:
        sellers -= owners
    return find_client(options.client, sellers, owners)


def _input_hash(
    panel: Panel, side: dict[str, pl.DataFrame], options: AuditOptions, timeline: Timeline
) -> str:
    """Covers what was audited and how, but not how it was saved or typed."""
    reference = sorted({timeline.span(text) for text in options.reference})
    inputs = {
        "prices": panel_digest(panel),
        "side": {name: frame_digest(frame) for name, frame in side.items()},
        "options": options.model_dump(mode="json", exclude_defaults=True, exclude=DESCRIPTIVE)
        | {"method": options.method, "reference": reference}
        | date_limits(options, timeline),
    }
    return sha256_hex(canonical_bytes(inputs))


def _around_sellers(series: list[Series], radius: float) -> list[AuditedMarket]:
    if not any(one.location for one in series):
        raise InputError(
            "{radius} needs the sellers' places. {sellers:Give} a file with latitude and longitude columns.",
            code="radius_without_places",
            radius=Option("radius"),
            sellers=Option("sellers"),
        )
    seen = set()
    for one in series:
        if (one.seller, one.product) in seen:
            raise InputError(
                "Seller '{name}' is in more than one market, so {radius} cannot place it. Choose a {seller} "
                "column that names one outlet, or leave {radius} out.",
                code="seller_in_several_markets",
                name=one.seller,
                radius=Option("radius"),
                seller=Option("seller"),
            )
        seen.add((one.seller, one.product))
    markets = radius_markets(series, radius)
    if not markets:
        raise InputError(
            "No seller has a rival within {km:g} km. Use a larger {radius}.",
            code="no_rivals_in_radius",
            km=radius,
            radius=Option("radius"),
        )
    return markets


def _radius_notes(series: list[Series], markets: list[AuditedMarket], radius: float) -> list[str]:
    sellers = {one.seller for one in series}
    unplaced = {one.seller for one in series if one.location is None}
    alone = sellers - unplaced - {market.name for market in markets}
    notes = [
        f"Each market is one seller and its rivals within {radius:g} km, and is named after that seller."
    ]
    if unplaced:
        notes.append(f"Not audited, for want of a known place: {count(len(unplaced), 'seller')}.")
    if alone:
        notes.append(f"Not audited, for want of a rival within {radius:g} km: {count(len(alone), 'seller')}.")
    return notes


def _cost_notes(named: list[tuple[str, Series]]) -> list[str]:
    without = {one.seller for _, one in named if one.cost is None}
    if all(one.cost is None for _, one in named):
        raise InputError(
            "No row of {file} applies to these prices. Its seller, market and product columns, where it "
            "has them, must use the same names as the prices.",
            code="side_file_matches_nothing",
            file=Option("costs"),
        )
    return [f"The cost file has no row for {count(len(without), 'seller')}."] if without else []


def date_limits(options: AuditOptions, timeline: Timeline) -> dict[str, float]:
    """In seconds, for those given: the start of the first day, and the end of the last."""
    typed = {"start": (options.start, 0), "end": (options.end, 1)}
    return {name: timeline.boundary(name, text, days) for name, (text, days) in typed.items() if text}


def within_dates(panel: Panel, options: AuditOptions) -> Panel:
    timeline = Timeline.of(panel)
    limits = date_limits(options, timeline)
    if not limits:
        return panel
    start, end = limits.get("start", float("-inf")), limits.get("end", float("inf"))
    if end <= start:
        raise InputError(
            "{end} {last} is before {start} {first}. Swap them.",
            code="dates_reversed",
            end=Option("end"),
            last=options.end,
            start=Option("start"),
            first=options.start,
        )
    times = seconds(panel.frame["time"])
    kept = (times >= start) & (times < end)
    if not kept.any():
        first, last = timeline.day_label(times.min()), timeline.day_label(times.max())
        raise InputError(
            "No prices lie within {start} and {end}. They run from {first} to {last}: name days with prices.",
            code="no_prices_in_dates",
            start=Option("start"),
            end=Option("end"),
            first=first,
            last=last,
        )
    return panel if kept.all() else replace(panel, frame=take_rows(panel.frame, scratch.flatnonzero(kept)))
