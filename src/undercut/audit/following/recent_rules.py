"""A rule that one outlet took up lately, and that has given nearly every price since.

Its few rises are lost in a chain's shares, and are too few for a fitted rule or a histogram. But its cuts
keep to the formula too, and a run of changes that all do is most unlikely by chance.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, combinations, compress, islice

import numpy as np

from undercut.audit.following.baskets import COMBINED, each_basis
from undercut.audit.following.constants import DOUBT_LEVEL, FEWEST_BLOCKS, LAST_STRETCH
from undercut.audit.following.events import PRICE, SIZE, TIME, Stack, member
from undercut.audit.following.pairs import record_step
from undercut.audit.following.regression import Item
from undercut.audit.following.rules import tolerance
from undercut.audit.following.signatures import FEWEST_HITS, PERIODS, Signature, likelihood_ratio, surest
from undercut.audit.timeline import HOUR
from undercut.core.arrays import Bools, Floats, inner_kernel, kernel

MEMORY = 2
"""The rivals' prices as they stood, and before their last change, which may have come during the delay."""
POLLS_BEHIND = 4
"""In polls an hour or more apart, a rule may use the prices of this round or of one of the last three."""
MOST_GROUPS = 25
"""Of some but not all of the rivals, the smallest first. That is every group of five rivals."""
FORMULAS = 3
"""Each of the last few changes proposes an offset and a factor."""
RUN_SHARE = 0.8
"""Of the changes in a run."""


def recent_rules(items: Sequence[Item]) -> dict[str, Signature]:
    """For each rival, the surest run among all of one follower's items."""
    busy = [item for item in items if len(item[0].follower.changes) >= FEWEST_BLOCKS]
    found: dict[str, Signature | None] = {}
    for item in busy:
        for rival, signature in _closing_run(item, len(busy)):
            found[rival] = surest([found.get(rival), signature])
    return {rival: one for rival, one in found.items() if one}


def _closing_run(item: Item, items: int) -> Iterator[tuple[str, Signature]]:
    own, leaders = item[0].follower.changes[-LAST_STRETCH:], [meeting.leader for meeting in item]
    if np.count_nonzero(own[:, SIZE] > 0) < FEWEST_HITS:
        return
    # Prices that are seen in the same round of polls count as known.
    step = record_step(leaders[0].recording, item[0].follower.recording)
    lags = step * (np.arange(POLLS_BEHIND if step >= HOUR else 1) - 0.5)
    standing, moved = _rivals_prices(Stack.of(leaders), np.array([one.first for one in leaders]), own, lags)
    groups, fits = _groups(len(leaders)), np.zeros(len(own), np.bool_)
    # The formulas are an offset and a factor, for each rival and for each basis of each larger group.
    references = len(leaders) + len(COMBINED) * (len(groups) - len(leaders))
    tries = items * references * len(lags) * 2 * MEMORY * PERIODS
    needed = math.log(tries / DOUBT_LEVEL)
    ratio, group, lag, chance = _best_run(own, standing, groups, tolerance(own), needed, fits)
    if ratio < needed:
        return
    rivals, risen = list(compress(leaders, groups[group])), own[fits & (own[:, SIZE] > 0), SIZE]
    answered, led = moved[groups[group], lag].max(axis=0)[fits], Stack.of(rivals).changes
    led = led[led[:, TIME] >= answered[0], SIZE].clip(0)
    signature = Signature(
        exact=True,
        by_price=True,
        hits=len(risen),
        expected=chance * len(risen),
        delay_s=float(np.median(own[fits, TIME] - answered)),
        passed_on=min(risen.sum() * (1 - chance) / max(led.sum(), 1e-12), 1),
        since=own[fits, TIME][0],
        meeting=0,
        p=math.exp(-ratio) * tries,
        rows=np.zeros(0, np.int64),
        any_rival=len(rivals) > 1,
    )
    for rival in rivals:
        yield rival.firm, signature


@cache
def _groups(rivals: int) -> Bools:
    """Each rival alone, some groups, and all, from the smallest to the largest."""
    some = chain.from_iterable(combinations(range(rivals), size) for size in range(2, rivals))
    groups = [*islice(some, MOST_GROUPS), *[tuple(range(rivals))] * (rivals > 1)]
    return np.vstack([np.eye(rivals, dtype=np.bool_), *(np.isin(range(rivals), one) for one in groups)])


@kernel
def _rivals_prices(rivals: Stack, firsts: Floats, own: Floats, lags: Floats) -> tuple[Floats, Floats]:
    """By rival, lag, memory and change: the price. Also, with no memory, the time at which it was set."""
    prices = np.empty((len(firsts), len(lags), MEMORY, len(own)))
    moved = np.empty((len(firsts), len(lags), len(own)))
    for lag in range(len(lags)):
        for at in range(len(own)):
            until = own[at, TIME] - lags[lag]
            for back in range(MEMORY):
                latest = -np.inf
                for rival in range(len(firsts)):
                    led = member(rivals, rival)[0]
                    row = np.searchsorted(led[:, TIME], until, side="right") - 1
                    prices[rival, lag, back, at] = led[row, PRICE] if row >= 0 else firsts[rival, 1]
                    changed = led[row, TIME] if row >= 0 else firsts[rival, 0]
                    latest = max(latest, changed)
                    if back == 0:
                        moved[rival, lag, at] = changed
                until = latest - 1e-3
    return prices, moved


@kernel
def _best_run(
    own: Floats, standing: Floats, groups: Bools, near: float, needed: float, fits: Bools
) -> tuple[float, int, int, float]:
    """Of the surest closing run: the likelihood ratio, the group, the lag and the chance.

    It marks the changes that fit. Once a group has the ratio `needed`, a larger one must add as much again,
    or a bystander whose price happened to help would be named with it.
    """
    best, count, lags = (0.0, 0, 0, 1.0), len(own), standing.shape[1]
    for group in range(len(groups)):
        size = groups[group].sum()
        references = each_basis(standing.reshape(len(standing), -1), groups[group]).reshape(-1, MEMORY, count)
        for reference in range(len(references) if size > 1 else lags):
            stood = references[reference]
            for guess in range(2 * MEMORY * FORMULAS):
                source, is_factor = count - 1 - guess // (2 * MEMORY), guess % 2
                price, base = own[source, PRICE], stood[guess // 2 % MEMORY, source]
                # A factor comes from a rounded price, and so may be off by as much again.
                formula = (0.0, price / base, 2 * near) if is_factor else (price - base, 1.0, near)
                ratio, first, chance = _run_of(own, stood, formula)
                adds_rivals = best[0] >= needed and size > groups[best[1]].sum()
                if ratio > best[0] + (needed if adds_rivals else 1e-6):
                    best = ratio, group, reference % lags, chance
                    for at in range(count):
                        fits[at] = at >= first and _gives(own[at, PRICE], stood, at, formula)
    return best


@inner_kernel
def _gives(price: float, stood: Floats, at: int, formula: tuple[float, float, float]) -> bool:
    (plus, times, near), fit = formula, False
    for back in range(MEMORY):
        fit |= abs(stood[back, at] * times + plus - price) <= near
    return fit


@inner_kernel
def _run_of(own: Floats, stood: Floats, formula: tuple[float, float, float]) -> tuple[float, int, float]:
    """The surest closing run of one formula: its likelihood ratio, its first change and its chance."""
    best, hits, risen = (0.0, 0, 1.0), 0, 0
    for first in range(len(own) - 1, -1, -1):
        fit, length = _gives(own[first, PRICE], stood, first, formula), len(own) - first
        hits, risen = hits + fit, risen + (fit & (own[first, SIZE] > 0))
        if length - hits > 1 + (1 - RUN_SHARE) * length:
            break
        if fit and risen >= FEWEST_HITS and hits >= max(FEWEST_BLOCKS, RUN_SHARE * length):
            chance = _chance(own, stood, formula, first)
            ratio = likelihood_ratio(hits, chance * length, length)
            if ratio > best[0] + 1e-6:
                best = ratio, first, chance
    return best


@inner_kernel
def _chance(own: Floats, stood: Floats, formula: tuple[float, float, float], first: int) -> float:
    """The formula's best fit to the reference as it stood at any other change or at one nearby, or to the
    prices that the seller's other steps would have given."""
    others = other_hits = nearby = nearby_hits = step_hits = 0
    for at in range(first, len(own)):
        before = own[at, PRICE] / (1 + own[at, SIZE])
        for other in range(len(own)):
            # The next change remembers this one's reference.
            if other < at or other > at + 1:
                fit, is_near = _gives(own[at, PRICE], stood, other, formula), abs(other - at) <= 3
                others, other_hits = others + 1, other_hits + fit
                nearby, nearby_hits = nearby + is_near, nearby_hits + (fit & is_near)
                step = own[other, PRICE] * own[other, SIZE] / (1 + own[other, SIZE])
                step_hits += _gives(before + step, stood, at, formula)
    return max((max(other_hits, step_hits) + 1) / (others + 2), (nearby_hits + 1) / (nearby + 2))
