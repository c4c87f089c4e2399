"""An event's date and the markets that it touched, checked against the prices before any long work."""

from collections.abc import Sequence
from difflib import get_close_matches

from undercut.audit.case import AuditedMarket, Case
from undercut.core.errors import InputError
from undercut.core.messages import Option


def touched_markets(case: Case) -> tuple[list[AuditedMarket], list[AuditedMarket]]:
    """The markets that the event touched, and the others if they are to serve as peers."""
    if not case.options.event_markets:
        return list(case.markets), []
    known = {name.casefold(): name for market in case.markets for name in _names(market)}
    for typed in case.options.event_markets:
        if typed.strip().casefold() not in known:
            names = sorted(known.values())
            raise InputError(
                "{option} '{typed}' is not a market or an area under audit. Give its exact name, such as "
                "{hints}.",
                code="unknown_event_market",
                option=Option("event_markets"),
                typed=typed,
                hints=", ".join(f"'{name}'" for name in get_close_matches(typed, names) or names[:3]),
            )
    wanted = {typed.strip().casefold() for typed in case.options.event_markets}

    def is_touched(market: AuditedMarket) -> bool:
        return any(name.casefold() in wanted for name in _names(market))

    touched = list(filter(is_touched, case.markets))
    products = {market.product for market in touched} if case.options.peers else set()
    return touched, [one for one in case.all_markets if one.product in products and not is_touched(one)]


def _names(market: AuditedMarket) -> set[str]:
    return {market.name, *filter(None, (market.series[at].area for at in market.subjects))}


def event_time(case: Case, touched: Sequence[AuditedMarket]) -> float:
    assert case.options.event
    time = case.timeline.boundary("event", case.options.event, 0)
    first, last = min(market.start for market in touched), max(market.end for market in touched)
    if not first < time <= last:
        raise InputError(
            "{option} {text}: it needs prices both before and after it. They run from {first} to {last}.",
            code="event_outside_prices",
            option=Option("event"),
            text=case.options.event,
            first=case.timeline.day_label(first),
            last=case.timeline.day_label(last),
        )
    return time
