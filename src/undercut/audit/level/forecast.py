"""Predicting a series outside the reference period from the reference period alone.

The error is noise plus a part that persists. A year of weekly prices cannot say how long it persists, and
an interval that takes one estimate of that on trust is far too narrow. So the regression is fitted under
each of a range of error processes, up to a near random walk, and each fit is weighted by its evidence.
This is Bayesian model averaging.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from undercut.audit.level.periods import Calendar
from undercut.audit.timeline import DAY
from undercut.core.arrays import Bools, Floats

YEAR = 365.25 * DAY

MEMORIES = np.array([0.02, 0.6, 1.2, 2.2, 4.0, 8.0, 16.0, 40.0, 500.0, 6.0, 30.0, 500.0])
"""The periods in which the persistent error decays by a factor of e."""
ONSETS = np.array([1e-9] * 9 + [1.5] * 3)
"""The same for a shock's arrival, which is gradual when prices lag a cost that is not on file."""
NOISE_RATIOS = np.array([0.0, 2.0, 12.0])
"""The noise's variance over that of the persistent error's shocks."""
NOISE_PRIOR = np.array([0.7, 0.2, 0.1])

DESIGNS = ((0.0, 0.0), (0.03, 0.0), (0.2, 0.0), (0.0, 0.02), (0.08, 0.02))
"""The likely size of a trend per year, and of a seasonal swing. Zero leaves one out."""

ANCHORED = np.outer([75, 12, 4, 5, 4], [2, 2, 2, 1.5, 1, 0.7, 0.5, 0.3, 0.3, 0.3, 0.15, 0.15])
"""Prior odds by design and memory, for a price held to its cost or to its peers."""
DRIFTING = np.outer([45, 25, 10, 10, 10], np.where(MEMORIES > 100, 30, 1))
"""The same for a price alone, which drifts with a cost that nobody has put on file."""

SMALLEST_ERROR = 1e-4
VARIANCE_ROUNDS = 3


@dataclass(frozen=True, slots=True)
class Regressor:
    """With a normal prior on its coefficient, which matters only where the reference period is silent."""

    values: Floats
    expected: float
    prior_sd: float


@dataclass(frozen=True, slots=True)
class Forecast:
    """Arrays have one entry, or row, for each model fitted."""

    evidence: Floats
    """The log of the prior times the marginal likelihood."""
    means: Floats
    """Of the series outside the reference period, as predicted."""
    errors: Floats
    degrees: Floats
    paths: Floats
    """For every period; NaN where the series is."""
    slopes: Floats
    """The first regressor's coefficient."""
    slope_errors: Floats


@dataclass(frozen=True, slots=True)
class _Processes:
    """Each error process in the basis that makes it independent. The axes are memory and noise."""

    bases: Floats
    variances: Floats
    links: Floats
    """Covariances of the other periods with the basis."""
    target_variances: Floats


def forecast(
    values: Floats, regressors: list[Regressor], fitted: Bools, calendar: Calendar, priors: Floats = ANCHORED
) -> Forecast:
    """Fit in the `fitted` periods and predict the others. `values` are logs, or shares of their mean."""
    known = np.isfinite(values + sum(regressor.values for regressor in regressors))
    inside, outside = known & fitted, known & ~fitted
    columns, prior_sds = _designs(regressors, inside, calendar)
    expected = values[inside].mean() + sum(
        r.expected * (r.values - r.values[inside].mean()) for r in regressors
    )
    clock = np.round((calendar.middles - calendar.middles[inside][0]) / calendar.step, 1)
    process = _processes(clock[inside].tobytes(), clock[outside].tobytes())

    # From here the axes are design, memory and noise; coefficients are in prior standard deviations.
    x = process.bases.mT @ columns[inside]
    y = (values - expected)[inside] @ process.bases
    weighted = x[:, None] / process.variances[..., None]
    scaling = prior_sds[:, None, None, :]
    gram = (weighted.mT @ x[:, None]) * scaling[..., None] * scaling[..., None, :]
    moments = np.vecmat(y[:, None], weighted) * scaling
    total = (y[:, None] ** 2 / process.variances).sum(-1)
    variance, inverse, coefficients, degrees = _shrunk_fit(gram, moments, total, int(inside.sum()))

    misfit = np.maximum(total - np.vecdot(coefficients, moments), 0) / variance
    volume = (inside.sum() - columns.shape[1]) * np.log(variance) - np.linalg.slogdet(inverse)[1]
    evidence = np.log(priors[..., None] * NOISE_PRIOR) - 0.5 * (
        misfit + volume + np.log(process.variances).sum(-1)
    )
    coefficients = coefficients * scaling
    residuals = (y[:, None] - np.matvec(x[:, None], coefficients)) / process.variances
    paths = np.where(known, expected + coefficients @ np.nan_to_num(columns).T, np.nan)
    paths[..., outside] += residuals @ process.links.mT

    link = process.links.mean(axis=1)[:, None]
    reach = (columns[outside].mean(axis=0) - np.vecmat(link, weighted)) * scaling
    unexplained = np.maximum(process.target_variances - (link**2 / process.variances).sum(-1), 0)
    errors = np.sqrt(variance * (unexplained + np.vecdot(reach, np.matvec(inverse, reach))))
    return Forecast(
        evidence=evidence.ravel(),
        means=paths[..., outside].mean(axis=-1).ravel(),
        errors=errors.ravel(),
        degrees=degrees.ravel(),
        paths=paths.reshape(-1, len(values)),
        slopes=(coefficients[..., 0] + (regressors[0].expected if regressors else 0)).ravel(),
        slope_errors=(np.sqrt(variance * inverse[..., 0, 0]) * scaling[..., 0]).ravel(),
    )


def _designs(regressors: list[Regressor], inside: Bools, calendar: Calendar) -> tuple[Floats, Floats]:
    """The columns, and each design's prior standard deviations for their coefficients."""
    if calendar.timeline.numbered:
        # Numbered periods may be weeks or months.
        year, cycles = 52 * DAY, [(52 * DAY, 2), (12 * DAY, 1)]
    else:
        year, cycles = YEAR, [(YEAR, 2)]
    times = calendar.middles
    waves = [
        wave(2 * np.pi * harmonic * times / length)
        for length, harmonics in [*cycles, (7 * DAY, 2)]
        for harmonic in range(1, harmonics + 1)
        for wave in (np.sin, np.cos)
        if length / harmonic > 2 * calendar.step
    ]
    varying = np.column_stack([*(regressor.values for regressor in regressors), times / year, *waves])
    columns = np.column_stack([varying - varying[inside].mean(axis=0), np.ones(len(times))])
    always = [regressor.prior_sd for regressor in regressors]
    prior_sds = [[*always, trend, *[swing] * len(waves), 1.0] for trend, swing in DESIGNS]
    return columns, np.array(prior_sds)


def _shrunk_fit(gram: Floats, moments: Floats, total: Floats, periods: int) -> tuple[Floats, ...]:
    """Ridge regressions whose penalty, the error variance, is estimated along with them."""
    identity = np.eye(gram.shape[-1])
    variance = np.broadcast_to(np.maximum(total / periods / 10, SMALLEST_ERROR**2), moments.shape[:-1])
    for remaining in reversed(range(VARIANCE_ROUNDS)):
        inverse = np.linalg.inv(gram + variance[..., None, None] * identity)
        coefficients = np.matvec(inverse, moments)
        degrees = np.maximum(periods - len(identity) + variance * np.einsum("...ii", inverse), 1.0)
        if remaining:
            squares = total - np.vecdot(coefficients, moments + variance[..., None] * coefficients)
            variance = np.maximum(squares / degrees, SMALLEST_ERROR**2)
    return variance, inverse, coefficients, degrees


@lru_cache(maxsize=8)
def _processes(inside: bytes, outside: bytes) -> _Processes:
    """Markets on one calendar share these. The arguments are the bytes of times, counted in periods."""
    fitted, predicted = np.frombuffer(inside), np.frombuffer(outside)
    memories, onsets = MEMORIES[:, None, None], ONSETS[:, None, None]

    def covariance(rows: Floats, columns: Floats) -> Floats:
        lags = np.abs(rows[:, None] - columns)
        decay = memories * np.exp(-lags / memories) - onsets * np.exp(-lags / onsets)
        return np.asarray(decay / (memories - onsets) / -np.expm1(-2 / memories))

    spectrum, bases = np.linalg.eigh(covariance(fitted, fitted))
    return _Processes(
        bases=bases,
        variances=np.maximum(spectrum, 1e-3)[:, None, :] + NOISE_RATIOS[:, None],
        links=covariance(predicted, fitted) @ bases,
        target_variances=covariance(predicted, predicted).mean(axis=(1, 2))[:, None]
        + NOISE_RATIOS / len(predicted),
    )
