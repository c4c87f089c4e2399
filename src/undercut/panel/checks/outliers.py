"""Prices that were never charged: placeholders, and slips of the decimal mark that the next price undoes.

Any other readable price is data, however odd, and gets at most a warning. A price is compared with the same
seller's prices before and after it, so inflation and cheap products raise no alarm.
"""

import numpy as np
import polars as pl

from undercut.core import scratch
from undercut.core.arrays import Bools, Floats, Ints
from undercut.core.messages import Message, Option
from undercut.core.text import count
from undercut.panel.parsing.cells import Codes, Positions, where
from undercut.panel.parsing.rows import SERIES, Rows, bounds

# Distances between prices, in log10.
JUMP = np.log10(1.5)
GLITCH = np.log10(3)
GROSS = np.log10(30)
NEAR = np.log10(1.25)
"""How close to a power of ten a jump must be, and how close to each other the prices around a spike."""
PLACEHOLDER_RATIO = 4
LIKE_USUAL = 1.1
CALM_JUMPS, CALM_SHARE = 4, 0.1
MOST_OFF_SCALE = 0.2
MOST_RIVALS = 20
ROUNDING = 1e-9
TOKEN_PRICE = 0.01

PLACEHOLDER = "placeholder price such as 9.999"
OFF_SCALE = "price off by a factor of 10, 100 or 1,000"
LEAP = "price jumps by a factor of 3 or more"
FAR_OFF = "price far from every other seller's"
SPIKE = "one-off spike"
NEW_UNIT = "price jumps by a factor of 10, 100 or 1,000"
OTHER_UNIT = "seller 10, 100 or 1,000 times its rivals"

_LEFT_OUT = Message("It was left out; {option} keeps it.", code="left_out", option=Option("keep_outliers"))
ERRORS = (PLACEHOLDER, OFF_SCALE)
_NINES = np.array([999, *(float("9" * n + f"e-{shift}") for n in range(4, 11) for shift in range(n))])
_CHARGED_NINES = (99.99, 999, 999.99)


def check_outliers(rows: Rows, keep: bool, in_pieces: bool = False) -> None:
    """Drop the prices that look like errors, or only count them if they are to be kept.

    A history that comes in pieces keeps them too, until `without_errors` can judge them in the whole.
    """
    outcome = "It was kept." if keep else "Such prices are not scored." if in_pieces else _LEFT_OUT
    while True:
        products, sales = rows.names["product"].codes, rows.numbers.get("quantity")
        series = _Series(rows.numbers["price"], rows.time, rows.starts(SERIES), products, sales)
        found = series.faults()
        errors = {reason: found.pop(reason) for reason in ERRORS if reason in found}
        for reason, mask in errors.items():
            problem = "looks like an error: {reason}. {outcome}"
            rows.cells.warn(
                rows.positions[mask], "price", problem, code="outlier", reason=reason, outcome=outcome
            )
        if keep or in_pieces or not errors:
            break
        # One error can hide another next to it, so look again.
        del series
        rows.drop_each(errors)
    for reason, mask in (errors | found).items():
        rows.enter("suspect", reason, mask)
    if NEW_UNIT in found:
        problem = "may be in another unit than the price before."
        rows.cells.warn(rows.positions[found[NEW_UNIT]], "price", problem, code="unit_changes")
    if LEAP in found:
        problem = "is at least three times, or at most a third of, the price next to it. It was kept."
        rows.cells.warn(rows.positions[found[LEAP]], "price", problem, code="price_leaps")
    _compare_rivals(rows, series)


def without_errors(frame: pl.DataFrame) -> pl.DataFrame:
    """What `check_outliers` would leave of a panel's rows."""
    while frame.height:
        changed = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in SERIES)
        columns = frame.select(
            "price", pl.col("time").dt.epoch("us"), changed, pl.col("product").rank("dense").alias("code")
        )
        found = _Series(*(column.to_numpy() for column in columns)).faults()
        if not (errors := [found[reason] for reason in ERRORS if reason in found]):
            break
        frame = frame.filter(~np.any(errors, axis=0))
    return frame


class _Series:
    """Each seller's prices for one product in one market, by number."""

    def __init__(
        self, prices: Floats, time: Ints, starts: Bools, products: Codes, sales: Floats | None = None
    ) -> None:
        self.prices, self.time, self.starts, self.sales = prices, time, starts, sales
        self.first, self.end = bounds(self.starts)
        self.low, self.high = (limit.reduceat(self.prices, self.first) for limit in (np.minimum, np.maximum))
        self.middle = self.prices[(self.first + self.end - 1) // 2]
        self.product = products[self.first]
        self.by_product = np.argsort(self.product, kind="stable")
        self.place = np.argsort(self.by_product)

    def faults(self) -> dict[str, Bools]:
        found: dict[str, Bools] = {}
        for number in where(self._worth_judging()):
            for reason, mask in self._judge(number).items():
                if mask.any():
                    whole = found.setdefault(reason, np.zeros(len(self.prices), dtype=bool))
                    whole[self._part(number)] = mask
        return found

    def _part(self, number: int) -> slice:
        return slice(self.first[number], self.end[number])

    def _worth_judging(self) -> Bools:
        """Those that span a factor of three, have a spike, or stand still far from the product's others."""
        before, after = self.prices[:-1], self.prices[1:]
        jumps = where(scratch.rowwise(_is_jump, before, after) & ~self.starts[1:])
        out = jumps[:-1][np.diff(jumps) == 1]
        spikes = out[np.abs(np.log10(after[out + 1] / before[out])) < NEAR + ROUNDING]
        worth: Bools = np.log10(self.high / self.low) >= GLITCH - ROUNDING
        worth[np.searchsorted(self.first, spikes, side="right") - 1] = True
        levels = np.where(np.isin(self.middle, _NINES), np.nan, np.log10(self.middle))
        frame = pl.DataFrame({"product": self.product, "level": levels}, nan_to_null=True)
        usual = frame.select(pl.col("level").quantile(0.5).over("product")).to_series().to_numpy()
        worth |= (self.low == self.high) & (np.abs(np.log10(self.middle) - usual) >= GLITCH)
        return worth

    def _judge(self, number: int) -> dict[str, Bools]:
        prices = self.prices[self._part(number)]
        if self.low[number] == self.high[number]:
            return {PLACEHOLDER: np.full(len(prices), self._is_placeholder(number))}
        found = _against_neighbours(prices)
        if any(found.get(reason, np.False_).any() for reason in (OFF_SCALE, LEAP)):
            real = self._confirmed_by_sales(number)
            found |= {reason: found[reason] & ~real for reason in (OFF_SCALE, LEAP) if reason in found}
        return found

    def _rivals(self, number: int) -> Positions:
        """Other series of the product: those of its own market first, as they lie nearest."""
        place = self.place[number]
        near = self.by_product[max(0, place - MOST_RIVALS // 2) : place + MOST_RIVALS // 2 + 1]
        rivals: Positions = near[(self.product[near] == self.product[number]) & (near != number)]
        return rivals

    def _rival_prices(self, number: int, indices: Positions) -> Floats:
        """In log10, a row for each rival: its last price by the time of each of these, or else its first."""
        times = self.time[self._part(number)][indices]
        parts = map(self._part, self._rivals(number))
        latest = [self.prices[p][np.maximum(self.time[p].searchsorted(times, "right") - 1, 0)] for p in parts]
        return np.log10(np.reshape(latest, (-1, len(indices))))

    def _is_placeholder(self, number: int) -> bool:
        """One price throughout: nines well above every rival, or a cent that is far below all of them."""
        price, rivals = self.middle[number], self._rival_prices(number, np.array([0]))[:, 0]
        gaps = np.log10(price) - rivals[~np.isin(rivals, np.log10([*_NINES, price]))]
        if price in _NINES and len(gaps) and np.median(gaps) >= np.log10(PLACEHOLDER_RATIO):
            return bool(np.quantile(gaps, 0.1) >= JUMP)
        return bool(price <= TOKEN_PRICE and len(gaps) > 1 and gaps.max() <= -GROSS)

    def _confirmed_by_sales(self, number: int) -> Bools:
        """Where a cut sold three times the usual, or a rise a third. A gross move is a change of unit."""
        prices = self.prices[self._part(number)]
        sales = None if self.sales is None else self.sales[self._part(number)]
        if sales is None or not (sales > 0).any():
            return np.zeros(len(prices), dtype=bool)
        move, usual = np.log10(prices / np.median(prices)), np.median(sales[sales > 0])
        answered = np.where(
            move < 0, sales >= usual * 10**GLITCH, (sales > 0) & (sales <= usual / 10**GLITCH)
        )
        return answered & (np.abs(move) < np.where(move < 0, GROSS, 1 - NEAR))  # type: ignore[no-any-return]


def _is_jump(before: Floats, after: Floats) -> Bools:
    ratios, least = after / before, 10 ** (JUMP - ROUNDING)
    return np.asarray((ratios >= least) | (ratios <= 1 / least))


def _against_neighbours(prices: Floats) -> dict[str, Bools]:
    steps = np.diff(np.log10(prices))
    jumps = np.abs(steps) >= JUMP
    if not jumps.any():
        return {}
    top = prices == prices.max()
    # A fare may well soar to 999 on its last day.
    soared = prices.max() in _CHARGED_NINES and top[top.argmax() :].all()
    ratio = 10**GROSS if soared else PLACEHOLDER_RATIO
    if prices.max() in _NINES and prices.max() >= ratio * np.median(prices[~top]):
        return {PLACEHOLDER: top}
    powers = _powers_of_ten(steps)
    calm = jumps.sum() <= max(min(CALM_JUMPS, len(prices) / 2 + 0.5), CALM_SHARE * len(prices))
    if not calm and (jumps & (powers == 0)).any():
        return {}
    scale = np.append(0, np.cumsum(powers))
    values, counts = np.unique(scale, return_counts=True)
    off_scale = _undone(prices, scale - values[counts.argmax()])
    allowed = max(MOST_OFF_SCALE * len(prices), min(CALM_JUMPS / 2, len(prices) // 3))
    if calm and 0 < off_scale.sum() <= allowed:
        return {OFF_SCALE: off_scale}
    height = np.zeros(len(prices))
    returns = (np.abs(steps[:-1] + steps[1:]) < NEAR) & calm
    height[1:-1] = np.minimum(np.abs(steps[:-1]), np.abs(steps[1:])) * returns
    # Between two spikes, the true price looks like one too.
    height[np.abs(np.log10(prices / np.median(prices))) < NEAR] = 0
    leaps = np.append(False, (np.abs(steps) >= GLITCH) & (powers == 0) & calm)
    # The way back from a leap is no second one.
    usual = np.abs(np.log10(prices / np.median(prices))) < NEAR
    leaps[0] = leaps[1] and usual[1]
    leaps &= ~usual
    return {LEAP: leaps, SPIKE: (height >= JUMP) & ~leaps, NEW_UNIT: np.append(False, powers != 0)}


def _undone(prices: Floats, scale: Floats) -> Bools:
    """The runs of prices off the usual scale that end with a step back to it.

    A dear week can be ten times the usual price. So at that factor a run must be a single price, and its
    digits must be those of a price that the seller might have charged.
    """
    usual = prices[scale == 0]
    low, high = usual.min() / LIKE_USUAL, usual.max() * LIKE_USUAL
    undone = np.zeros(len(prices), dtype=bool)
    for first, end in zip(*bounds(np.append(True, np.diff(scale != 0))), strict=True):
        run = slice(first, end)
        if scale[first] and end < len(prices):
            slipped = np.ptp(prices[run]) == 0 and low <= prices[first] / 10 ** scale[first] <= high
            undone[run] = np.abs(scale[run]).min() > 1 or slipped
    return undone


def _powers_of_ten(steps: Floats) -> Floats:
    """For each step in log10, the power of ten that it is, or 0."""
    powers = np.round(steps)
    return np.where((np.abs(steps - powers) < NEAR) & (np.abs(powers) <= 6), powers, 0)


def _compare_rivals(rows: Rows, series: _Series) -> None:
    """One file in cents among others in euros shows as a seller far from the rest of its market."""
    levels = np.log10(series.middle)
    if np.ptp(levels) < 1 - NEAR:
        return
    market = np.cumsum(rows.starts(SERIES[:2])[series.first]) - 1
    order = np.lexsort((levels, market))
    low, high = bounds(np.append(True, np.diff(market) != 0))
    gaps = levels - levels[order[(low + high - 1) // 2]][market]
    powers = _powers_of_ten(gaps) != 0
    for reason, apart, factor in (
        (OTHER_UNIT, powers, "10, 100 or 1,000"),
        (FAR_OFF, ~powers & (np.abs(gaps) >= GROSS), "30 or more"),
    ):
        if apart.any():
            rows.enter("suspect", reason, np.repeat(apart, series.end - series.first))
            rows.cells.warn_of_file(
                "{file}: the prices of {sellers} differ from their rivals' by a factor of {factor}. "
                "Check that all are in one unit, and for one product.",
                code="far_from_rivals",
                sellers=count(int(apart.sum()), "seller"),
                factor=factor,
            )
