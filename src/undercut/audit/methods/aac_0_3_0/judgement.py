"""The order of work: measure pairs, simulate nulls, screen sellers, then decide each market."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

from undercut.audit.aac import rules
from undercut.audit.aac.alignment import MAX_CELLS
from undercut.audit.aac.cartel_screens import Screened, Subject, screen_seller
from undercut.audit.aac.pairs import measure, rivalries, score_pairs
from undercut.audit.aac.verdict import decide
from undercut.audit.case import Case, Judgement
from undercut.audit.ranking import WORST_FIRST, with_ranks
from undercut.audit.sellers import assess_sellers, seller_notes
from undercut.core.checkpoints import json_codec
from undercut.core.results.audit import MarketResult
from undercut.core.results.markets import PairResult
from undercut.core.runner import Runner
from undercut.core.text import count

BATCH_SIZE = 50

_PAIRS = json_codec(list[list[PairResult]])
_SCREENS = json_codec(list[Screened])


def judge(case: Case, runner: Runner) -> Judgement:
    scored = score_pairs(_measure_pairs(case, runner), case.input_hash, runner)
    subjects = [[Subject(market.series[at], market.end) for at in market.subjects] for market in case.markets]
    screen = partial(screen_seller, timeline=case.timeline)
    screened = runner.map_groups("Screening sellers", screen, subjects, BATCH_SIZE, _SCREENS)
    sellers = assess_sellers(case, as_published=True)
    by_name = {result.seller: result for result in sellers}
    markets = [
        decide(case, market, pairs, screens, by_name)
        for market, pairs, screens in zip(case.markets, scored, screened, strict=True)
    ]
    gravity = [(WORST_FIRST.index(market.outcome), -(market.risk or 0)) for market in markets]
    return Judgement(
        markets=with_ranks(markets, gravity),
        limits=rules.LIMITS,
        parameters=rules.parameters(case.options),
        hypotheses=rules.HYPOTHESES,
        sellers=sellers,
        notes=(*_notes(case, markets), *seller_notes(case, as_published=True)),
        risk=max((market.risk for market in markets if market.risk is not None), default=None),
    )


def _measure_pairs(case: Case, runner: Runner) -> list[list[PairResult]]:
    """By market, in the order of its pairs."""
    work = partial(measure, quick_below_s=case.options.automated_threshold_s)
    groups = [list(rivalries(market)) for market in case.markets]
    measured = runner.map_groups("Measuring pairs", work, groups, BATCH_SIZE, _PAIRS)
    ordered = []
    for market, results in zip(case.markets, measured, strict=True):
        found = {(pair.leader, pair.follower): pair for pair in chain.from_iterable(results)}
        names = [series.seller for series in market.series]
        ordered.append([found[names[leader], names[follower]] for leader, follower in market.pairs])
    return ordered


def _notes(case: Case, markets: Sequence[MarketResult]) -> Iterator[str]:
    steps = [
        pair.aac.step_s for market in markets for pair in market.pairs if pair.aac and pair.aac.coarsened
    ]
    if steps:
        yield (
            f"For {count(len(steps), 'pair')}, the grid was coarsened to a step of up to "
            f"{case.timeline.duration(max(steps))}, to stay within {MAX_CELLS:,} cells. Reaction times still "
            "use the raw timestamps."
        )
    if case.timeline.numbered:
        yield "The data count periods, so the method's windows and its 24 hours read one period as one day."
