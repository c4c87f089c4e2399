"""How much of an audit its side files cover. One that covers none is refused, and any gap is stated."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product

import numpy as np
import polars as pl

from undercut.audit.case import AuditedMarket, Case, Path, Series
from undercut.audit.series import seconds
from undercut.audit.timeline import DAY, Timeline
from undercut.core.errors import InputError
from undercut.core.messages import Option
from undercut.core.text import count

INDEX_HOLE = 3.0
"""An index lacks rows where two are this many of its usual steps apart."""
NAMES_SHOWN = 3


def with_current_costs(named: Sequence[tuple[str, Series]], timeline: Timeline) -> list[tuple[str, Series]]:
    """Each series, without its costs if they are for another time altogether."""
    first, last = min(one.times[0] for _, one in named), max(one.times[-1] for _, one in named)
    paths = {id(one.cost): one.cost for _, one in named if one.cost}
    ends = {key: _last_period_end(path) for key, path in paths.items()}
    kept = [
        (market, replace(one, cost=None))
        if one.cost and (one.cost.times[0] > last or ends[id(one.cost)] < one.times[0])
        else (market, one)
        for market, one in named
    ]
    if paths and not any(one.cost for _, one in kept):
        raise InputError(
            "{file}: the costs run from {start} to {end}, but the prices from {first} to {last}. Give costs "
            "for the same dates, or leave them out.",
            code="side_file_misses_period",
            file=Option("costs"),
            start=timeline.day_label(min(path.times[0] for path in paths.values())),
            end=timeline.day_label(max(path.times[-1] for path in paths.values())),
            first=timeline.day_label(first),
            last=timeline.day_label(last),
        )
    return kept


def _last_period_end(cost: Path) -> float:
    """A monthly cost speaks for its month. A single row is a standing cost, with no end."""
    return float(cost.times[-1] + np.median(np.diff(cost.times))) if len(cost.times) > 1 else np.inf


def coverage_notes(case: Case) -> tuple[str, ...]:
    """A sentence for each part of the audit that a side file leaves out."""
    first, last = min(one.start for one in case.markets), max(one.end for one in case.markets)
    notes = list(_costs(case.markets, case.timeline))
    if case.deflator is not None:
        notes += _deflator(case.deflator, first, last, case.timeline)
    if case.taxes is not None:
        notes += _taxes(case.taxes, case.markets)
    if case.vendors is not None:
        notes += _vendors(case.vendors, case.markets, first, last, case.timeline)
    return tuple(notes)


def _costs(markets: Sequence[AuditedMarket], timeline: Timeline) -> Iterator[str]:
    series = [market.series[at] for market in markets for at in market.subjects]
    if not any(one.cost for one in series):
        return
    missed, first, last, assumed = 0, np.inf, -np.inf, []
    for _, sharing in groupby(sorted(series, key=lambda one: id(one.cost)), lambda one: id(one.cost)):
        ends = None
        for one in sharing:
            times = one.times
            if one.cost:
                ends = one.cost.known_until() if ends is None else ends
                rows = one.cost.times.searchsorted(times, "right") - 1
                if np.isinf(ends[-1]) and times[-1] > one.cost.times[-1]:
                    assumed.append(one.cost.times[-1])
                times = times[(rows < 0) | (times > ends[rows])]
            missed += len(times)
            first, last = times.min(initial=first), times.max(initial=last)
    if missed:
        prices = count(sum(len(one.times) for one in series), "price")
        yield (
            f"No cost is known for {missed:,} of the {prices}, between {timeline.day_label(first)} "
            f"and {timeline.day_label(last)}. Those are audited as having no costs."
        )
    if assumed:
        yield (
            "A cost that never changes on file is taken to have held after its last row, which is as early "
            f"as {timeline.day_label(min(assumed))}."
        )


def _deflator(table: pl.DataFrame, first: float, last: float, timeline: Timeline) -> Iterator[str]:
    """The reader has refused an index that falls far short."""
    times, day = np.sort(seconds(table["time"])), timeline.day_label
    gaps = np.diff(times)
    usual = float(np.median(gaps)) if gaps.size else 0.0
    if first < times[0] - DAY or last > times[-1] + usual:
        yield (
            f"The price index runs only from {day(times[0])} to {day(times[-1])}. No inflation is taken out "
            "of the prices before or after that."
        )
    holes = np.flatnonzero((gaps > INDEX_HOLE * usual) & (times[1:] > first) & (times[:-1] < last))
    if holes.size:
        at = holes[gaps[holes].argmax()]
        yield (
            f"The price index has no rows between {day(times[at])} and {day(times[at + 1])}. Inflation is "
            "taken to have been steady in between."
        )


def _taxes(table: pl.DataFrame, markets: Sequence[AuditedMarket]) -> Iterator[str]:
    keys = {(row.get("market"), row.get("product")) for row in table.iter_rows(named=True)}
    missed = [one for one in markets if keys.isdisjoint(product((one.name, None), (one.product, None)))]
    several_products = len({one.product for one in markets}) > 1
    names = [f"{one.name} ({one.product})" if several_products else one.name for one in missed]
    if len(missed) == len(markets):
        raise InputError(
            "No row of {file} applies to the markets under audit, such as {name}. Add a row for them, or "
            "one with a blank market and product, which applies to all.",
            code="side_file_matches_nothing",
            file=Option("taxes"),
            name=names[0],
        )
    if missed:
        rest = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
        yield (
            f"The file of taxes has no row for {', '.join(names[:NAMES_SHOWN])}{rest}. The taxes there are "
            "treated as unknown."
        )


def _vendors(
    table: pl.DataFrame, markets: Sequence[AuditedMarket], first: float, last: float, timeline: Timeline
) -> Iterator[str]:
    # A row with a blank end lasts until the seller's next row.
    spells = table.sort("seller", "time").with_columns(
        until=pl.coalesce(pl.col("end") + pl.duration(days=1), pl.col("time").shift(-1).over("seller"))
    )
    used = spells.drop_nulls("vendor")
    starts, ends = seconds(used["time"]), np.nan_to_num(seconds(used["until"]), nan=np.inf)
    if used.height and not ((starts <= last) & (ends > first)).any():
        raise InputError(
            "{file}: no vendor in it was in use while the prices ran, from {first} to {last}. List the "
            "vendors for those dates, or leave the file out.",
            code="side_file_misses_period",
            file=Option("vendors"),
            first=timeline.day_label(first),
            last=timeline.day_label(last),
        )
    listed = set(table["seller"])
    sellers = {one.seller: one.owner for market in markets for one in market.series}
    if missing := sum(listed.isdisjoint(names) for names in sellers.items()):
        yield (
            f"The file of vendors has no row for {missing:,} of {count(len(sellers), 'seller')}. They are "
            "taken to use no vendor."
        )
