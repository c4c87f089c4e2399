"""Taking inflation and taxes out of prices and costs."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import numpy as np
import polars as pl

from undercut.audit.case import AuditedMarket, Case, Path
from undercut.audit.level.averages import average
from undercut.audit.level.constants import ORDINARY_INFLATION, UNSEEN_INFLATION
from undercut.audit.level.periods import Calendar, PeriodSeries
from undercut.audit.series import seconds
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.messages import Option

_KEYS = ("market", "product")


def yearly_inflation(costed: bool) -> float:
    """What is allowed for where no deflator is given."""
    return ORDINARY_INFLATION if costed else UNSEEN_INFLATION


@dataclass(frozen=True, slots=True)
class PriceAdjustment:
    """For one market. A price includes the taxes, and a cost does not. The rate falls on the duty too."""

    index: Path | None = None
    duty: Path | None = None
    rate: Path | None = None

    @property
    def taxed(self) -> bool:
        """A row of the taxes applies to this market, if only to say that there are none."""
        return bool(self.duty or self.rate)

    def taxes(self, starts: Floats, ends: Floats) -> tuple[Floats, Floats]:
        """The mean duty and rate in each period. Before a tax's first row there is none."""

        def mean(tax: Path | None) -> Floats:
            if tax is None:
                return np.zeros(len(starts))
            times = np.append(min(starts[0], tax.times[0]) - 1, tax.times)
            until = np.append(tax.times, max(ends[-1], times[-1]))
            return average(times, np.append(0.0, tax.values), until, starts, ends)

        return mean(self.duty), mean(self.rate)

    def break_even(self, cost: Floats, starts: Floats, ends: Floats) -> Floats:
        """The shelf price that would just cover the cost and the taxes."""
        duty, rate = self.taxes(starts, ends)
        return (cost + duty) * (1 + rate)

    def index_at(self, times: Floats) -> Floats:
        """1 at the last time. Rows are joined up, since a monthly staircase would look like monthly steps."""
        if self.index is None:
            return np.ones(len(times))
        logs = np.interp(times, self.index.times, np.log(self.index.values))
        return np.asarray(np.exp(logs - logs[-1]))

    def real(self, history: PeriodSeries, calendar: Calendar) -> PeriodSeries:
        """In the last period's money, before the rate. A duty adds to the cost, or comes off the price."""
        if not (self.index or self.taxed):
            return history
        duty, rate = self.taxes(calendar.starts, calendar.ends)
        price = history.price / (1 + rate)
        if (price <= duty).any():
            raise InputError(
                "{taxes}: a duty is as large as the price. Give it in the prices' own unit.",
                code="duty_too_large",
                taxes=Option("taxes"),
            )
        if not np.isfinite(history.cost).any():
            price = price - duty
        index = self.index_at(calendar.middles)
        return replace(history, price=price / index, cost=(history.cost + duty) / index)


@dataclass(frozen=True)
class PriceAdjustments:
    """For every market of a case."""

    index: Path | None = None
    taxes: dict[str, dict[tuple[str | None, ...], Path]] = field(default_factory=dict)

    @classmethod
    def of(cls, case: Case) -> Self:
        index = None if case.deflator is None else _path(case.deflator, "index")
        if case.taxes is None:
            return cls(index)
        keyed = case.taxes.with_columns(
            pl.lit(None, pl.String).alias(k) for k in _KEYS if k not in case.taxes
        )
        return cls(
            index,
            {
                tax: {
                    key: _path(rows, tax)
                    for key, rows in keyed.drop_nulls(tax).partition_by(_KEYS, as_dict=True).items()
                }
                for tax in ("duty", "rate")
                if tax in keyed
            },
        )

    def __call__(self, market: AuditedMarket) -> PriceAdjustment:
        """The most particular tax applies: a market's before a product's, and that before everyone's."""

        def closest(tax: str) -> Path | None:
            paths = self.taxes.get(tax, {})
            keys = product((market.name, None), (market.product, None))
            return next((paths[key] for key in keys if key in paths), None)

        return PriceAdjustment(self.index, closest("duty"), closest("rate"))


def _path(rows: pl.DataFrame, column: str) -> Path:
    rows = rows.sort("time")
    return Path(seconds(rows["time"]), rows[column].to_numpy(writable=True))
