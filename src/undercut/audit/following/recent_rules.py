"""A rule that one outlet took up lately, and that has given nearly every price since.

Its few rises are lost in a chain's shares, and are too few for a fitted rule or a histogram. But its cuts
keep to the formula too, and a run of changes that all do is most unlikely by chance.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from undercut.audit.following.baskets import each_basis
from undercut.audit.following.constants import DOUBT_LEVEL, FEWEST_BLOCKS, LAST_STRETCH
from undercut.audit.following.events import PRICE, SIZE, TIME, Stack, member
from undercut.audit.following.pairs import record_step
from undercut.audit.following.regression import Item
from undercut.audit.following.rules import tolerance
from undercut.audit.following.signatures import FEWEST_HITS, PERIODS, Signature, likelihood_ratio, surest
from undercut.core.arrays import Bools, Floats, Ints, kernel

MEMORY = 2
"""The rivals' prices as they stood, and before their last change, which may have come during the delay."""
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
    own = item[0].follower.changes[-LAST_STRETCH:]
    if np.count_nonzero(own[:, SIZE] > 0) < FEWEST_HITS:
        return
    # Prices that are seen in the same round of polls count as known.
    times = own[:, TIME] + record_step(item[0].leader.recording, item[0].follower.recording) / 2
    leaders = [meeting.leader for meeting in item]
    standing, moved = _rivals_prices(Stack.of(leaders), np.array([one.first for one in leaders]), times)
    every = np.ones(len(item), np.bool_)
    references = np.vstack([standing, *([each_basis(standing, every)] * (len(item) > 1))])
    ratio, reference, chance, fits = _best_run(
        own[:, PRICE].copy(), own[:, SIZE] > 0, references.reshape(-1, MEMORY, len(own)), tolerance(own)
    )
    p = math.exp(-ratio) * items * len(references) * 2 * MEMORY * PERIODS
    if p > DOUBT_LEVEL:
        return
    risen = fits[own[fits, SIZE] > 0]
    combined = reference >= len(item)
    # A combined price is put down to the rivals whose changes it answered most.
    answered = moved[:, fits].argmax(axis=0) if combined else np.full(len(fits), reference)
    counts = np.bincount(answered)
    rivals = [leaders[at] for at in np.flatnonzero(2 * counts >= counts.max()).tolist()]
    led = np.concatenate([one.changes for one in rivals])
    led = led[led[:, TIME] >= moved[answered[0], fits[0]], SIZE]
    signature = Signature(
        exact=True,
        by_price=True,
        hits=len(risen),
        expected=chance * len(risen),
        delay_s=float(np.median(own[fits, TIME] - moved[answered, fits])),
        passed_on=min(own[risen, SIZE].sum() * (1 - chance) / max(led.clip(0).sum(), 1e-12), 1),
        since=own[fits[0], TIME],
        meeting=0,
        p=p,
        rows=risen[:0],
        any_rival=combined,
    )
    for rival in rivals:
        yield rival.firm, signature


@kernel
def _rivals_prices(rivals: Stack, firsts: Floats, times: Floats) -> tuple[Floats, Floats]:
    """By rival: its prices at these times, then just before any rival's last change; and its last change."""
    prices, moved = np.empty((len(firsts), MEMORY * len(times))), np.empty((len(firsts), len(times)))
    for at in range(len(times)):
        until = times[at]
        for back in range(MEMORY):
            latest = -np.inf
            for rival in range(len(firsts)):
                led = member(rivals, rival)[0]
                row = np.searchsorted(led[:, TIME], until, side="right") - 1
                prices[rival, back * len(times) + at] = led[row, PRICE] if row >= 0 else firsts[rival, 1]
                changed = led[row, TIME] if row >= 0 else firsts[rival, 0]
                latest, moved[rival, at] = max(latest, changed), moved[rival, at] if back else changed
            until = latest - 1e-3
    return prices, moved


@kernel
def _best_run(
    prices: Floats, rises: Bools, references: Floats, near: float
) -> tuple[float, int, float, Ints]:
    """The likelihood ratio of the surest closing run, its reference, its chance, and the changes that fit.

    Chance is how often the formula gives a price from the reference as it stood at the other changes.
    """
    count, best, chosen, its_chance, fitting = len(prices), 0.0, 0, 1.0, np.empty(0, np.int64)
    rows = np.empty(count, np.int64)
    for reference in range(len(references)):
        stood = references[reference]
        for guess in range(2 * MEMORY * FORMULAS):
            source, base = count - 1 - guess // (2 * MEMORY), guess // 2 % MEMORY
            times = prices[source] / stood[base, source] if guess % 2 else 1.0
            plus = prices[source] - stood[base, source] * times
            hits = risen = nearby = nearby_hits = others = other_hits = 0
            for at in range(count - 1, -1, -1):
                for other in range(count):
                    fit = False
                    for back in range(MEMORY):
                        fit |= abs(stood[back, other] * times + plus - prices[at]) <= near
                    if other == at:
                        rows[hits] = at
                        hits, risen = hits + fit, risen + (fit & rises[at])
                    elif other < at or other > at + 1:
                        others, other_hits = others + 1, other_hits + fit
                        if abs(other - at) <= 3:
                            nearby, nearby_hits = nearby + 1, nearby_hits + fit
                length = count - at
                if length - hits > 1 + (1 - RUN_SHARE) * length:
                    break
                if risen >= FEWEST_HITS and hits >= max(FEWEST_BLOCKS, RUN_SHARE * length):
                    chance = max((other_hits + 1) / (others + 2), (nearby_hits + 1) / (nearby + 2))
                    ratio = likelihood_ratio(hits, chance * length, length)
                    if ratio > best + 1e-6:
                        best, chosen, its_chance, fitting = ratio, reference, chance, rows[:hits][::-1].copy()
    return best, chosen, its_chance, fitting
