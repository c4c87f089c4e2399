"""Measuring each pair of sellers, and scoring it against simulated competitive markets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from undercut.audit.aac import rules
from undercut.audit.aac.alignment import Returns, TimeGrid, align, make_grid
from undercut.audit.aac.nulls import DRAWS, WORLDS, NullDesign, empirical_p, null_design, simulate_nulls
from undercut.audit.aac.parallelism import HORIZONS_S, LAGS, MAX_LAG, HorizonIndex, horizon_index, parallelism
from undercut.audit.aac.time_series import GrangerLead, adf, asymmetry, granger_lead
from undercut.audit.case import AuditedMarket, Series
from undercut.audit.reactions import Changes, Reactions, match_reactions, median_spacing, price_changes
from undercut.audit.significance import ScreenResult, q_values
from undercut.core.arrays import Floats
from undercut.core.checkpoints import array_codec
from undercut.core.results.base import Check, round_probability
from undercut.core.results.markets import (
    NULL_QUANTILES,
    AacDetail,
    AnsweredChanges,
    HorizonParallelism,
    Indices,
    PairResult,
    SimulatedNull,
)
from undercut.core.runner import Runner
from undercut.core.seeds import stream

_NO_TRIGGER = "The leader made no change of 0.2% or more, leaving out the last 24 hours."

_UNSCORED = "The pair has no parallelism index, so it is not scored."

_TestKey = tuple[int, str, str, str]


@dataclass(frozen=True, slots=True)
class Seller:
    name: str
    first_row: float
    spacing_s: float
    changes: Changes

    @classmethod
    def of(cls, series: Series) -> "Seller":
        changes = price_changes(series.times, series.prices)
        return cls(series.seller, float(series.times[0]), median_spacing(series.times), changes)


@dataclass(frozen=True, slots=True)
class Rivalry:
    """Two sellers, whose two orders share a grid, the ADF tests and the Granger tests."""

    leader: Seller
    follower: Seller
    end: float
    both_orders: bool


@dataclass(frozen=True, slots=True)
class _Side:
    seller: Seller
    returns: Returns
    stationarity: ScreenResult


def rivalries(market: AuditedMarket) -> Iterator[Rivalry]:
    wanted = set(market.pairs)
    sellers = {position: Seller.of(market.series[position]) for position in set().union(*wanted)}
    for leader, follower in market.pairs:
        both_orders = (follower, leader) in wanted
        if leader < follower or not both_orders:
            yield Rivalry(sellers[leader], sellers[follower], market.end, both_orders)


def measure(rivalry: Rivalry, quick_below_s: float) -> list[PairResult]:
    """One result for each order wanted. They have no risk yet, so their status is `untested`."""
    one, other = rivalry.leader, rivalry.follower
    grid = make_grid(max(one.first_row, other.first_row), rivalry.end, min(one.spacing_s, other.spacing_s))
    first, second = _side(one, grid), _side(other, grid)
    lead = granger_lead(first.returns, second.returns, (first.stationarity, second.stationarity))
    orders = [(first, second, lead), (second, first, lead.reversed())][: 1 + rivalry.both_orders]
    return [_measure_order(*order, grid, rivalry.end, quick_below_s) for order in orders]


def _side(seller: Seller, grid: TimeGrid) -> _Side:
    returns = align(seller.changes, grid)
    return _Side(seller, returns, adf(returns))


def _measure_order(
    leader: _Side, follower: _Side, lead: GrangerLead, grid: TimeGrid, end: float, quick_below_s: float
) -> PairResult:
    parallel = parallelism(leader.returns, follower.returns, grid.step_s)
    headline = parallel.headline
    horizons = [
        headline
        if headline and headline.seconds == seconds
        else horizon_index(leader.returns, follower.returns, grid.step_s, seconds)
        for seconds in HORIZONS_S
    ]
    events = match_reactions(leader.seller.changes, follower.seller.changes, grid.start, end)
    skew = asymmetry(leader.returns, follower.returns)
    reasons = {"ppi": parallel.reason, "lead": lead.reason, **_event_reasons(events)}
    return PairResult(
        leader=leader.seller.name,
        follower=follower.seller.name,
        status="untested",
        indices=Indices(
            ppi=parallel.ppi,
            lead=lead.index,
            reaction_speed=events.speed,
            ratchet=events.ratchet,
            floor_rigidity=events.floor_rigidity,
            follow_rate=events.follow_rate,
            median_latency_s=events.median_latency_s,
        ),
        reasons={index: reason for index, reason in reasons.items() if reason},
        checks=(
            leader.stationarity.as_check("adf_leader"),
            follower.stationarity.as_check("adf_follower"),
            lead.forward.test.as_check("granger"),
            lead.backward.test.as_check("granger_reverse"),
            skew.test.as_check("asymmetry"),
        ),
        latency_counts=events.latency_counts(),
        aac=AacDetail(
            step_s=grid.step_s,
            returns=grid.length,
            coarsened=grid.coarsened,
            headline_s=headline.seconds if headline else None,
            horizons=tuple(_horizon(index) for index in horizons if len(index.lags) + index.skipped),
            best_lags=tuple(headline.lags.tolist()) if headline else (),
            granger_lag=lead.forward.lag,
            perfect_lead=lead.forward.perfect,
            asymmetry=skew.contrast,
            events=AnsweredChanges(
                rises=events.rises,
                cuts=events.cuts,
                rises_followed=events.rises_followed,
                cuts_followed=events.cuts_followed,
                quick=int(np.count_nonzero(events.latencies < quick_below_s)),
            ),
        ),
    )


def _horizon(index: HorizonIndex) -> HorizonParallelism:
    return HorizonParallelism(
        seconds=index.seconds,
        ppi=index.ppi,
        windows=len(index.lags),
        skipped=index.skipped,
        lag_counts=tuple(np.bincount(index.lags + MAX_LAG, minlength=LAGS).tolist()),
    )


def _event_reasons(events: Reactions) -> dict[str, str]:
    if events.follow_rate is None:
        return dict.fromkeys(("ratchet", "floor_rigidity", "follow_rate", "median_latency_s"), _NO_TRIGGER)
    reasons = {}
    if events.ratchet is None:
        reasons["ratchet"] = _NO_TRIGGER.replace("change", "cut" if events.rises else "rise")
    if events.floor_rigidity is None:
        reasons["floor_rigidity"] = reasons["ratchet"]
    if events.median_latency_s is None:
        reasons["median_latency_s"] = "None of the leader's changes was followed within 24 hours."
    return reasons


def score_pairs(
    markets: Sequence[Sequence[PairResult]], input_hash: str, runner: Runner
) -> list[list[PairResult]]:
    designs = sorted({design for pairs in markets for pair in pairs if (design := _design(pair))})
    drawn = runner.map(
        "Simulating competitive worlds", partial(_simulate, input_hash), designs, array_codec()
    )
    worlds = dict(zip(designs, drawn, strict=True))
    scored = [
        [_score(pair, worlds[design]) if (design := _design(pair)) else _unscored(pair) for pair in pairs]
        for pairs in markets
    ]
    return _corrected(scored)


def reaches_threshold(risk: float | None) -> bool:
    return risk is not None and risk >= rules.RISK_THRESHOLD


def _design(pair: PairResult) -> NullDesign | None:
    return (
        null_design(pair.aac.returns, pair.aac.step_s) if pair.aac and pair.indices.ppi is not None else None
    )


def _simulate(input_hash: str, design: NullDesign) -> dict[str, Floats]:
    rng = stream(input_hash, "aac-0.3.0 nulls", design.points, design.windows, design.tail, design.delay)
    draws = simulate_nulls(design, rng)
    return {"draws": draws, "quantiles": np.quantile(draws, NULL_QUANTILES, axis=1).T}


def _score(pair: PairResult, simulated: dict[str, Floats]) -> PairResult:
    assert pair.aac and pair.indices.ppi is not None
    p_values = empirical_p(simulated["draws"], pair.indices.ppi).tolist()
    nulls = tuple(
        SimulatedNull(name=name, p=p, quantiles=quantiles)
        for name, p, quantiles in zip(WORLDS, p_values, simulated["quantiles"].tolist(), strict=True)
    )
    parts = dict(pair.indices) | {"null_significance": 1 - max(p_values)}
    risk = sum(weight * (parts[name] or 0.0) for name, weight in rules.WEIGHTS.items())
    calibration = Check(name="null_calibration", statistic=pair.indices.ppi, p=max(p_values), n=DRAWS)
    return pair.model_copy(
        update={
            "status": "clear",
            "indices": Indices(**parts | {"risk": round(risk, rules.RISK_PLACES)}),
            "checks": (*pair.checks, calibration),
            "aac": pair.aac.model_copy(update={"nulls": nulls}),
        }
    )


def _unscored(pair: PairResult) -> PairResult:
    return pair.model_copy(
        update={
            "reasons": pair.reasons | dict.fromkeys(("null_significance", "risk"), _UNSCORED),
            "checks": (*pair.checks, Check(name="null_calibration", reason=_UNSCORED)),
        }
    )


def _corrected(markets: Sequence[Sequence[PairResult]]) -> list[list[PairResult]]:
    family = {
        key: check.p
        for market, pairs in enumerate(markets)
        for pair in pairs
        for check in pair.checks
        if (key := _test_key(market, pair, check))
    }
    corrected = dict(zip(family, q_values(list(family.values())), strict=True))

    def with_q(market: int, pair: PairResult, check: Check) -> Check:
        key = _test_key(market, pair, check)
        q = corrected[key] if key else None
        return check if q is None else check.model_copy(update={"q": round_probability(q)})

    return [
        [
            pair.model_copy(update={"checks": tuple(with_q(market, pair, check) for check in pair.checks)})
            for pair in pairs
        ]
        for market, pairs in enumerate(markets)
    ]


def _test_key(market: int, pair: PairResult, check: Check) -> _TestKey | None:
    """Each test that feeds a flag counts once, though both orders of a pair show its Granger tests."""
    if check.name == "granger_reverse":
        return market, "granger", pair.follower, pair.leader
    return None if check.name.startswith("adf") else (market, check.name, pair.leader, pair.follower)
