"""What the level tests of all markets say about the whole file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from undercut.audit.case import Case
from undercut.audit.level import wording
from undercut.audit.level.constants import BALANCED_RISES, CHANCE_STEPS, FEWEST_YARDSTICKS, ORDINARY_RISE
from undercut.audit.level.verdict import LevelVerdict
from undercut.core.text import count

_SHIFTS = ("margin_shift", "price_shift")


def for_whole_file(case: Case, levels: Sequence[LevelVerdict]) -> list[LevelVerdict]:
    """With the doubts that bear on the file, each naming its markets unless all of them share it."""
    levels, places = _without_chance_steps(_without_wandering(levels)), defaultdict(list)
    for market, level in sorted(zip(case.markets, levels, strict=True), key=lambda pair: -pair[1].strength):
        places[level.doubt].append(case.title(market.name, market.product))
    placed = {
        doubt: replace(doubt, text=wording.placed(doubt.text, names))
        for doubt, names in places.items()
        if doubt
    }
    ranked = sorted(levels, key=lambda level: -level.strength)
    return (
        ranked
        if len(places) == 1
        else [replace(one, doubt=one.doubt and placed[one.doubt]) for one in ranked]
    )


def _without_wandering(levels: Sequence[LevelVerdict]) -> Sequence[LevelVerdict]:
    """Without the doubts that are only margins wandering up, where others wander down as far."""
    swings = np.array([level.swings for level in levels if level.swings])
    if len(swings) < FEWEST_YARDSTICKS:
        return levels
    rises, falls = swings.T
    # The second largest, since a cartel that ended has a fall of its own.
    ordinary = ORDINARY_RISE * np.sort(falls)[-2]
    if np.minimum(rises, ordinary).mean() > BALANCED_RISES * falls.mean():
        return levels
    return [
        replace(level, doubt=None)
        if level.only_margin and level.swings and level.swings[0] <= ordinary
        else level
        for level in levels
    ]


def _without_chance_steps(levels: Sequence[LevelVerdict]) -> Sequence[LevelVerdict]:
    """Without the doubts that are only a common step, if so few markets have one that chance explains it."""
    if sum(map(_has_common_step, levels)) > CHANCE_STEPS * len(levels):
        return levels
    return [
        replace(one, doubt=None) if one.doubt and one.doubt.code == "common_step" else one for one in levels
    ]


def _has_common_step(level: LevelVerdict) -> bool:
    return any(flag.name == "common_step" for flag in level.flags)


def summarise(levels: Sequence[LevelVerdict]) -> str:
    """What the level tests add to an outcome, where they found nothing and left no doubt."""
    sentences = [*_tested(levels), *_dated(levels)]
    if steps := sum(map(_has_common_step, levels)):
        sentences.append(
            f"In {count(steps, 'market')}, rivals took a large step together, which is not cleared."
        )
    return " ".join(sentences)


def _tested(levels: Sequence[LevelVerdict]) -> Iterator[str]:
    """What was ruled out, in the market where that is least, since an imprecise test clears little."""
    overcharges = [one.level.overcharge_bound for one in levels if one.level.overcharge_bound]
    gains = [one.level.gain_bound for one in levels if one.level.gain_bound]
    tested = sum(level.tested for level in levels)
    if not (overcharges or gains):
        yield "The price level was not tested, so prices that rest high without following would be missed."
        return
    where = f" in {tested:,} of {count(len(levels), 'market')}" if len(levels) > 1 else ""
    yield f"The price level was tested{where}, with no finding."

    def some(markets: int) -> str:
        return f"In {markets:,} of them: " if markets < tested else ""

    if overcharges:
        yield some(len(overcharges)) + wording.overcharge_ruled_out(overcharges)
    if gains:
        yield some(len(gains)) + wording.gain_ruled_out(gains)
    yield "Milder collusion is not ruled out."
    if tested < len(levels):
        yield "In the other markets, prices that rest high without following would be missed."


def _dated(levels: Sequence[LevelVerdict]) -> list[str]:
    shifts = [flag.summary for level in levels for flag in level.flags if flag.name in _SHIFTS]
    if len(levels) == 1 or not shifts:
        return shifts
    return [f"Lasting steps are dated in {count(len(shifts), 'market')}."]
