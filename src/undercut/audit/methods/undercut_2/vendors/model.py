"""The regressions of the vendor test.

Better software raises prices whichever vendor the rivals use. Only a hub makes the vendor's identity matter,
so the effect sought is that of rivals on the seller's own vendor, beyond that of rivals on any.
"""

from dataclasses import dataclass

import numpy as np

from undercut.audit.level.history import known_mean
from undercut.audit.methods.undercut_2.vendors.constants import NAMED_VENDORS, QUARTER, QUARTERS
from undercut.audit.methods.undercut_2.vendors.months import Months
from undercut.audit.methods.undercut_2.vendors.regression import Coefficient, Effects, Fit
from undercut.core.arrays import Floats


@dataclass(frozen=True, slots=True)
class Estimates:
    """Each is None where the data cannot tell it from the controls."""

    straight: Coefficient | None
    curved: Coefficient | None
    """With a quadratic trend for each seller in place of a straight one."""
    pre_trend: Coefficient | None
    quarters: dict[int, Coefficient | None]
    adoption: Coefficient | None


def same_vendor(months: Months) -> Floats:
    """The share of each seller's rivals that use its own vendor."""
    same = np.zeros(months.vendor.shape)
    for position in range(len(months.names)):
        users = months.users(position)
        same += users * months.share(users)
    return same


def controls(months: Months) -> list[Floats]:
    adopted = (months.vendor >= 0).astype(float)
    anyone = months.share(adopted)
    age = np.clip(months.since // QUARTER, 0, QUARTERS)
    columns = [anyone, anyone * adopted, *(adopted * (age == quarter) for quarter in range(QUARTERS + 1))]
    # The big vendor's users have the most rivals on their own vendor, and may just have the best software.
    for position in range(min(NAMED_VENDORS, len(months.names) - 1)):
        users = months.users(position)
        share = months.share(users)
        columns += [users, share, users * anyone, adopted * share]
    return columns + _costs(months)


def _costs(months: Months) -> list[Floats]:
    known = np.isfinite(months.costs)
    centred = np.nan_to_num(months.costs - known_mean(months.costs, axis=1)[:, None])
    return [centred, known.astype(float)] if known.any() else []


def estimate(months: Months) -> Estimates:
    known, clusterings = np.isfinite(months.prices), (months.markets, months.owners)
    straight = Effects(known, months.products, degree=1)
    same, others = same_vendor(months), controls(months)
    adopted = (months.vendor >= 0).astype(float)

    def first(columns: list[Floats], effects: Effects) -> Coefficient | None:
        return Fit(months.prices, columns, effects).contrast([1], clusterings)

    adoption = first([adopted, *_costs(months)], straight)
    if len(months.names) < 2:
        return Estimates(None, None, None, {}, adoption)
    quarters = range(-QUARTERS, QUARTERS + 1)
    steps = [
        _lagged(same, quarter) - _lagged(same, quarter + 1) * (quarter < QUARTERS) for quarter in quarters
    ]
    # What comes before any adoption must not pass for what comes before a shared one.
    before = [
        _lagged(column, -lead) for column in (adopted, *others[:2]) for lead in (QUARTERS, QUARTERS // 2)
    ]
    study = Fit(months.prices, [*steps, *others, *before], straight)
    return Estimates(
        straight=first([same, *others], straight),
        curved=first([same, *others], Effects(known, months.products, degree=2)),
        pre_trend=study.contrast([1 / QUARTERS] * QUARTERS, clusterings),
        quarters={q: study.contrast([0] * at + [1], clusterings) for at, q in enumerate(quarters)},
        adoption=adoption,
    )


def _lagged(table: Floats, quarters: int) -> Floats:
    """Beyond either end, things are taken to have stood as they did at that end."""
    months = np.arange(table.shape[1])
    return table[:, np.clip(months - QUARTER * quarters, 0, months[-1])]
