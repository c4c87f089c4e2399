"""Which rivals' prices predict a seller's new price, beyond what its own past does, and after what delay.

At each of the seller's changes, the change is regressed on its own recent prices and on a rival's price as it
stood some time before. This is a test of Granger causality in the seller's own time.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from undercut.audit.following.constants import COPY_SHARE, DELAYS_S, MOST_RIVALS
from undercut.audit.following.events import PRICE, SIZE, TIME, Stack
from undercut.audit.following.pairs import Meeting, record_step
from undercut.audit.following.shares import SURE_Z
from undercut.audit.order_statistics import count_up_to, search_index
from undercut.audit.timeline import DAY, HOUR
from undercut.core.arrays import Bools, Floats, Ints, inner_kernel, kernel

Item = Sequence[Meeting]
"""The meetings of one of the follower's series with all its rivals."""

PERIODS = (0.0, 0.5, 0.75)
"""Where they start: the whole history, its last half and its last quarter."""
SURE_EVIDENCE = 10.0
"""About one independent seller in fifty reaches this on some group of its rivals."""
SHOWN_Z, PART_Z = 5.0, 3.0
"""The first allows for a search of some hundred thousand lags and groups. The second is for one test."""
MOST_ITEMS = 100
FEWEST_CHANGES = 4
MOST_CHANGES = 400
"""Of one item. An even sample is taken."""
LAG_STEPS_S = (4 * HOUR, 2 * DAY)
"""Lags are half of a rival's mean wait between changes apart, within these limits."""
LARGEST_RESIDUAL = 3.0
"""In standard deviations, so that one coincidence of large moves counts for little."""
OWN_MEMORY = 5
"""The seller's usual price is an exponential average over about this many changes."""


@dataclass(frozen=True, slots=True)
class RegressionRows:
    """Some of a seller's changes, item after item, with its rivals' prices at one lag."""

    prices: Floats
    """By rival and change. NaN where the rival does not sell the item."""
    moves: Floats
    own: Floats
    """An orthonormal basis, within each item, of what the seller's own past says."""
    surprises: Floats
    """What that leaves of each move, in standard deviations."""
    items: Ints

    def _news(self, references: Floats) -> Floats:
        """What the seller's own past leaves of each row of prices."""
        logs: Floats = np.log(np.where(np.isnan(references), 1.0, references))
        for first, last in pairwise(self.items.searchsorted(np.arange(self.items[-1] + 2)).tolist()):
            logs[:, first:last] -= logs[:, first:last] @ self.own[:, first:last].T @ self.own[:, first:last]
        return logs

    def z(self, references: Floats) -> Floats:
        """The score statistic for each row of prices."""
        news = self._news(references)
        return np.asarray(news @ self.surprises / np.sqrt(np.einsum("ij,ij->i", news, news) + 1e-12)).round(6)

    def slope(self, reference: Floats) -> float:
        """How much of a move in the reference the seller's new price takes on."""
        news = self._news(reference[None])[0]
        return round(float(news @ self.moves / (news @ news + 1e-12)), 6)


class Dependence(NamedTuple):
    rivals: Bools
    """Those that predict the seller's changes most surely between them."""
    evidence: float
    """Half the square of their joint z, less the logarithm of the number of choices."""
    tables: Sequence["_Tables"]
    lag: Floats
    since: float
    """The items, the lag and the period at which they do."""

    def changes(self, rises_only: bool = False) -> RegressionRows | None:
        parts: list[tuple[Floats | Ints, ...]] = []
        for changes, leaders, columns in self.tables:
            changes = changes[changes[:, SIZE] > 0] if rises_only else changes
            first = int(changes[:, TIME].searchsorted(self.since))
            if (count := len(changes) - first) >= FEWEST_CHANGES:
                logs = _standing(changes[first:], leaders, columns, len(self.rivals), self.lag)
                moves, item = np.log1p(changes[first:, SIZE]), np.full(count, len(parts))
                parts.append((np.exp(logs[:, 0].T, order="C"), moves, *_own_model(changes, first), item))
        return (
            RegressionRows(*(np.concatenate(one, axis=-1) for one in zip(*parts, strict=True)))
            if parts
            else None
        )

    def pass_through(self, reference: Callable[[Floats], Floats]) -> float | None:
        """The share of a move in the reference, made from the rivals' prices, that the seller takes on.

        It is None unless the reference surely predicts the changes, and the rises as well, and the share is
        not bounded below a half.
        """
        changes, rises = self.changes(), self.changes(rises_only=True)
        if not (changes and rises):
            return None
        z, of_rises = (float(one.z(reference(one.prices)[None])[0]) for one in (changes, rises))
        slope = changes.slope(reference(changes.prices))
        return (
            slope if z >= SHOWN_Z and of_rises >= PART_Z and slope * (1 + SURE_Z / z) >= COPY_SHARE else None
        )


class _Tables(NamedTuple):
    changes: Floats
    leaders: Stack
    columns: Ints
    """For each of the leaders, its firm's place, or -1."""

    @classmethod
    def of(cls, item: Item, firms: Sequence[str]) -> "_Tables":
        changes, spans = item[0].follower.changes, item[0].follower.spans
        changes = np.ascontiguousarray(changes[:: len(changes) // MOST_CHANGES + 1])
        if len(spans) > 1:
            # After a gap in the records, every seller seems to move at once.
            changes = changes[~np.isin(changes[:, TIME], spans[:, 0])]
        columns = [firms.index(one.leader.firm) if one.leader.firm in firms else -1 for one in item]
        return cls(changes, Stack.of([one.leader for one in item]), np.array(columns))


@dataclass(frozen=True, slots=True)
class Regression:
    """One firm's busiest items on each of the rivals that it meets most."""

    firms: list[str]
    tables: list[_Tables]
    lags: Floats
    since: Floats
    z: Floats
    """By item, period, lag and rival. The first row is for all the items together."""

    @classmethod
    def of(cls, items: Sequence[Item]) -> "Regression":
        items = items[:MOST_ITEMS]
        met = Counter(meeting.leader.firm for item in items for meeting in item)
        firms = [firm for firm, _ in met.most_common(MOST_RIVALS)]
        lags, since, tables = _lags(items), _period_starts(items), [_Tables.of(item, firms) for item in items]
        sums = np.zeros((2, len(items) + 1, len(since), len(lags), len(firms)))
        for row, table in enumerate(tables, 1):
            _score_item(*table, lags, since, sums[0, row], sums[1, row])
        sums[:, 0] = sums.sum(axis=1)
        return cls(firms, tables, lags, since, (sums[0] / np.sqrt(sums[1] + 1e-9)).round(6))

    def strongest(self, among: Bools, fewest: int) -> Dependence:
        """Over lags, periods and groups of these rivals, in all the items together or in any one alone."""
        z, sizes = self.z[..., among], range(fewest, among.sum() + 1)
        evidence = (-np.sort(-z)).cumsum(axis=-1)[..., fewest - 1 :].clip(0) ** 2 / (2 * np.array(sizes))
        evidence -= np.log([math.comb(sizes[-1], size) * len(self.lags) for size in sizes])
        evidence[1:] -= math.log(len(self.tables))
        row, period, lag, size = best = np.unravel_index(evidence.argmax(), evidence.shape)
        rivals = among & (self.z[row, period, lag] >= np.sort(z[row, period, lag])[-sizes[size]])
        tables = self.tables[row - 1 : row] if row else self.tables
        return Dependence(rivals, evidence[best], tables, self.lags[lag : lag + 1], float(self.since[period]))

    def pass_through(self, rival: str) -> float | None:
        """Of this rival alone."""
        if rival not in self.firms or self.z[..., (at := self.firms.index(rival))].max() < SHOWN_Z:
            return None
        found = self.strongest(np.arange(len(self.firms)) == at, 1)
        # The other rivals' prices need not be looked up.
        alone = [one._replace(columns=np.where(one.columns == at, at, -1)) for one in found.tables]
        found = found._replace(tables=alone)
        return found.pass_through(lambda prices: prices[at]) if found.evidence >= SURE_EVIDENCE else None


def item_key(meeting: Meeting) -> tuple[str, int]:
    return meeting.place.market, id(meeting.follower)


def items_of(meetings: Iterable[Meeting]) -> list[Item]:
    """From all the meetings in which one firm is the follower. The busiest come first."""
    grouped: dict[tuple[str, int], list[Meeting]] = {}
    for meeting in meetings:
        grouped.setdefault(item_key(meeting), []).append(meeting)
    return sorted(grouped.values(), key=lambda item: (-len(item[0].follower.changes), item[0].follower.first))


def _lags(items: Sequence[Item]) -> Floats:
    meetings = [meeting for item in items for meeting in item]
    step = record_step(meetings[0].leader.recording, meetings[0].follower.recording)
    wait = sum(one.seconds for one in meetings) / max(sum(len(one.leader.changes) for one in meetings), 1)
    apart = float(np.clip(wait / 2, *LAG_STEPS_S))
    apart = math.ceil(apart / step) * step if step else apart
    longest = min(DELAYS_S[-1], max(one.seconds for one in meetings) / 4)
    # Prices that are seen in the same round of polls count as known.
    return np.arange(0, longest + apart, apart) - step / 2


def _period_starts(items: Sequence[Item]) -> Floats:
    start = min(item[0].follower.spans[0, 0] for item in items)
    end = max(item[0].follower.spans[-1, 1] for item in items)
    return np.asarray(start + (end - start) * np.array(PERIODS))


@kernel
def _standing(changes: Floats, leaders: Stack, columns: Ints, rivals: int, lags: Floats) -> Floats:
    """By change, lag and rival: the log price. For a rival with several outlets, it is their mean."""
    logs, outlets = np.zeros((len(changes), len(lags), rivals)), np.zeros(rivals)
    for at in range(len(columns)):
        led = leaders.changes[leaders.change_starts[at] : leaders.change_starts[at + 1]]
        if columns[at] < 0 or len(led) == 0:
            continue
        outlets[columns[at]] += 1
        (times, before, scale), levels = search_index(led[:, TIME]), np.empty(len(led) + 1)
        levels[0] = math.log(led[0, PRICE] / (1 + led[0, SIZE]))
        for row in range(len(led)):
            levels[row + 1] = math.log(led[row, PRICE])
        for row in range(len(changes)):
            for lag in range(len(lags)):
                logs[row, lag, columns[at]] += levels[
                    count_up_to(times, before, scale, changes[row, TIME] - lags[lag])
                ]
    for rival in range(rivals):
        share = 1 / outlets[rival] if outlets[rival] else np.nan
        for row in range(len(changes) * (share != 1)):
            for lag in range(len(lags)):
                logs[row, lag, rival] *= share
    return logs


@kernel
def _own_model(changes: Floats, first: int) -> tuple[Floats, Floats]:
    """For the changes from `first` on. The regressors are 1, the last price, the time and the usual price."""
    count = len(changes) - first
    table, usual = np.empty((5, count)), math.log(changes[0, PRICE] / (1 + changes[0, SIZE]))
    for row in range(len(changes)):
        move = math.log1p(changes[row, SIZE])
        last = math.log(changes[row, PRICE]) - move
        usual += (last - usual) / OWN_MEMORY
        if row >= first:
            at = row - first
            table[0, at], table[1, at], table[3, at], table[4, at] = 1.0, last, usual, move
            table[2, at] = (changes[row, TIME] - changes[first, TIME]) / DAY
    used = min(4, max(count // 4, 2))
    # The moves take two steps, since their outliers are cut back after the first.
    for step in range(6):
        for at in range(count if step == 5 else 0):
            table[4, at] = min(max(table[4, at], -LARGEST_RESIDUAL), LARGEST_RESIDUAL)
        _orthonormalise(table, min(step, 4), math.sqrt(count - used) if step >= 4 else 1.0 * (step < used))
    return table[:4], table[4]


@inner_kernel
def _orthonormalise(table: Floats, row: int, length: float) -> None:
    """A step of Gram and Schmidt's process. A row that the earlier ones explain becomes zero."""
    for earlier in range(row + 1):
        product = 0.0
        for at in range(table.shape[1]):
            product += table[earlier, at] * table[row, at]
        for at in range(table.shape[1]):
            if earlier < row:
                table[row, at] -= product * table[earlier, at]
            else:
                table[row, at] *= length / math.sqrt(product) if product > 1e-14 else 0.0


@kernel
def _score_item(
    changes: Floats, leaders: Stack, columns: Ints, lags: Floats, since: Floats,
    scores: Floats, variances: Floats,
) -> None:  # fmt: skip
    """Fills both by period, lag and rival, on a scale that gives each change of each item equal weight."""
    rivals = scores.shape[-1]
    logs = _standing(changes, leaders, columns, rivals, lags).reshape(len(changes), len(lags) * rivals)
    first, cells = 0, logs.shape[1]
    for period in range(len(since)):
        while first < len(changes) and changes[first, TIME] < since[period]:
            first += 1
        if len(changes) - first < FEWEST_CHANGES:
            return
        (own, surprises), sums = _own_model(changes, first), np.zeros((6, cells))
        for at in range(len(surprises)):
            one, two, three, four, surprise = own[0, at], own[1, at], own[2, at], own[3, at], surprises[at]
            for cell in range(cells):
                x = logs[first + at, cell] - logs[first, cell]
                sums[0, cell] += x * one
                sums[1, cell] += x * two
                sums[2, cell] += x * three
                sums[3, cell] += x * four
                sums[4, cell] += x * surprise
                sums[5, cell] += x * x
        total, known = 1e-12, 0
        for cell in range(cells):
            for column in range(4):
                sums[5, cell] -= sums[column, cell] ** 2
            if sums[5, cell] > 1e-12:
                total, known = total + sums[5, cell], known + 1
        scale = known * len(surprises) / total
        for cell in range(cells):
            if sums[5, cell] > 1e-12:
                scores[period, cell // rivals, cell % rivals] = sums[4, cell] * math.sqrt(scale)
                variances[period, cell // rivals, cell % rivals] = sums[5, cell] * scale
