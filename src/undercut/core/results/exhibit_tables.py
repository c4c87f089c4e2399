"""The exhibits and the tests of the price level, as flat tables."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from undercut.core.results.base import Estimate
from undercut.core.results.exhibits import ALL_FIRMS, Exhibits
from undercut.core.results.firms import Moment
from undercut.core.results.markets import MarketResult

if TYPE_CHECKING:
    import polars as pl


def interval_names(name: str) -> tuple[str, str, str]:
    return name, f"{name}_low", f"{name}_high"


def interval_cells(name: str, figure: Estimate | Moment | None) -> dict[str, Any]:
    return dict(zip(interval_names(name), (figure.estimate, *figure.ci), strict=True)) if figure else {}


def _floats(*names: str) -> dict[str, type]:
    return {one: float for name in names for one in interval_names(name)}


_ROUNDS = (
    {"area": str, "product": str, "round": int, "firm": str, "first": datetime, "start": datetime}
    | {"joined": float, "outlets": int, "jumped": int, "price": float}
    | dict.fromkeys(("held", "failed", "started", "moved_first"), bool)
)
_LEADERS = (
    dict.fromkeys(("area", "product", "firm"), str)
    | dict.fromkeys(("outlets", "rounds", "started", "first_to_tenth", "first_to_half", "moved_first"), int)
    | dict.fromkeys(("median_behind_s", "chance", "p"), float)
    | {"leads": bool}
)
_CHANGES = (
    {"firm": str, "measure": str, "before": float, "after": float}
    | _floats("change")
    | {"peers_change": float}
)
_HARM = {
    "market": str,
    "product": str,
    "firm": str,
    "year": int,
    "quantity": float,
    "sales": float,
} | _floats("harm", "per_unit")
_LEVELS = (
    {"market": str, "product": str, "outcome": str}
    | _floats("overcharge")
    | {"overcharge_p": float}
    | {
        name: float
        for measure in ("margin", "price", "dispersion")
        for name in (*_floats(f"peer_{measure}_gap", f"peer_{measure}_change"), f"peer_{measure}_p")
    }
    | _floats("deviation_gain")
    | dict.fromkeys(("deviation_gain_p", "overcharge_bound", "gain_bound"), float)
)


def _frame(rows: Iterable[Mapping[str, Any]], schema: Mapping[str, type]) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame(list(rows), schema=schema)


def round_frame(exhibits: Exhibits, numbered: bool) -> "pl.DataFrame":
    """Times are in UTC, or are period numbers."""
    import polars as pl

    rows = (
        {"area": area.area, "product": area.product, "round": number, **vars(firm)}
        | {"joined": firm.jumped / firm.outlets, "held": one.held, "failed": one.failed}
        | {"started": firm.firm == one.starter, "moved_first": firm.firm == one.first_mover}
        for area in exhibits.rounds
        for number, one in enumerate(area.rounds, 1)
        for firm in one.firms
    )
    frame = _frame(rows, {name: str if kind is datetime else kind for name, kind in _ROUNDS.items()})
    read, kind = (int, pl.Int64()) if numbered else (datetime.fromisoformat, pl.Datetime("us", "UTC"))
    return frame.with_columns(
        pl.Series(name, [time and read(time) for time in frame[name]], kind) for name in ("first", "start")
    )


def leader_frame(exhibits: Exhibits) -> "pl.DataFrame":
    rows = (
        {"area": area.area, "product": area.product, **vars(standing)}
        for area in exhibits.rounds
        for standing in area.standings
    )
    return _frame(rows, _LEADERS)


def change_frame(exhibits: Exhibits) -> "pl.DataFrame":
    rows = (
        vars(one)
        | {"firm": ALL_FIRMS if one.firm is None else one.firm}
        | dict(zip(("change_low", "change_high"), one.ci or (), strict=False))
        for one in (exhibits.event.changes if exhibits.event else ())
    )
    return _frame(rows, _CHANGES)


def harm_frame(exhibits: Exhibits) -> "pl.DataFrame":
    rows = (
        vars(one) | interval_cells("harm", one.harm) | interval_cells("per_unit", one.per_unit)
        for one in exhibits.harm
    )
    return _frame(rows, _HARM)


def level_frame(markets: Sequence[MarketResult]) -> "pl.DataFrame":
    return _frame((_level_row(market) for market in markets if market.level_tested), _LEVELS)


def _level_row(market: MarketResult) -> dict[str, Any]:
    level = market.level
    gain = next(
        (one for one in (*level.deviations, level.joint) if one and one.gain == level.deviation_gain), None
    )
    row = {
        **{"market": market.market, "product": market.product, "outcome": market.outcome},
        **interval_cells("overcharge", level.overcharge),
        **interval_cells("deviation_gain", level.deviation_gain),
        "overcharge_p": level.reference and level.reference.p,
        "deviation_gain_p": gain and gain.p,
        "overcharge_bound": level.overcharge_bound and level.overcharge_bound.at_most,
        "gain_bound": level.gain_bound and level.gain_bound.at_most,
    }
    for test in level.peers:
        name = f"peer_{test.measure}"
        row |= interval_cells(f"{name}_gap", test.gap) | interval_cells(f"{name}_change", test.change)
        row[f"{name}_p"] = test.p
    return row
