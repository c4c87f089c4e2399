"""Time-series tests on two sellers' returns: stationarity, Granger causality and asymmetric response.

Each is least squares on lags of sparse returns, from one Gram matrix that is built by visiting only the
cells in which a price changed.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from undercut.audit.aac.alignment import Returns, too_flat
from undercut.audit.significance import ScreenResult
from undercut.core.arrays import Floats, Ints, kernel

ADF_LAGS = 5
ADF_LEVEL = 0.05
MIN_RETURNS = 2 * ADF_LAGS + 4
ADF_NULL = "The seller's returns have a unit root."

# The ADF regression is an autoregression of one more lag, whose coefficients sum to 1 under the null.
_TARGET = 1
_ADF_WEIGHTS = np.array([0.0, 0.0] + [1.0] * (ADF_LAGS + 1))

# MacKinnon's (1994) approximation for one series with a constant: a probit polynomial for each tail.
_LOWEST, _TAILS_MEET, _HIGHEST = -18.83, -1.61, 2.74
_LEFT = (2.1659, 1.4412, 0.038269)
_RIGHT = (1.7339, 0.93202, -0.12745, -0.010368)

GRANGER_MAX_LAG = 5
RETURNS_PER_LAG = 10
LEAD_LEVEL = 0.05
GRANGER_NULL = "One seller's past returns do not help to predict the other's, given the other's own past."

ASYMMETRY_MAX_LAG = 3
MIN_EACH_WAY = 5
ASYMMETRY_NULL = "The follower's summed response to the leader's rises equals that to its cuts."

_ASYMMETRY_TERMS = ASYMMETRY_MAX_LAG + 1
_ASYMMETRY_WEIGHTS = np.repeat(
    [0.0, 0.0, 1.0, -1.0], [1, _ASYMMETRY_TERMS, _ASYMMETRY_TERMS, _ASYMMETRY_TERMS]
)
_NO_CONTRAST = 1e-7

EXACT_FIT = 1e-10
"""A column is explained exactly when this share of its sum of squares, or less, is left."""


def adf(returns: Returns) -> ScreenResult:
    """The augmented Dickey-Fuller test, with a constant and a fixed number of lags."""
    if reason := too_flat(returns):
        return ScreenResult(ADF_NULL, reason=reason)
    if returns.length < MIN_RETURNS:
        return ScreenResult(ADF_NULL, reason=f"The history is too short: {MIN_RETURNS} returns are needed.")
    persistence, error, exact = fit_contrast(lagged_gram([returns], ADF_LAGS + 1), _TARGET, _ADF_WEIGHTS)
    if exact or math.isnan(persistence):
        reason = "The returns follow a fixed pattern, or vary only at one end, so stationarity is untestable."
        return ScreenResult(ADF_NULL, reason=reason)
    statistic = (persistence - 1) / error
    return ScreenResult(ADF_NULL, statistic, _mackinnon_p(statistic), returns.length - ADF_LAGS - 1)


def _mackinnon_p(statistic: float) -> float:
    if not _LOWEST <= statistic <= _HIGHEST:
        return float(statistic > 0)
    terms = _LEFT if statistic <= _TAILS_MEET else _RIGHT
    probit = sum(term * statistic**power for power, term in enumerate(terms))
    return math.erfc(-probit / math.sqrt(2)) / 2


@dataclass(frozen=True, slots=True)
class Prediction:
    """Whether one seller's past predicts the other, at the lag with the smallest p."""

    test: ScreenResult
    lag: int | None = None
    perfect: bool = False
    """The prediction is exact. The F statistic, infinite in theory, is then capped by rounding."""


@dataclass(frozen=True, slots=True)
class GrangerLead:
    forward: Prediction
    """The leader predicts the follower."""
    backward: Prediction

    @property
    def index(self) -> float | None:
        forward, backward = self.forward.test.p, self.backward.test.p
        if forward is None or backward is None:
            return None
        return (1 - forward) * backward if forward < LEAD_LEVEL else 0.0

    @property
    def reason(self) -> str | None:
        return self.forward.test.reason or self.backward.test.reason

    def reversed(self) -> "GrangerLead":
        """The same tests with the roles swapped."""
        return GrangerLead(self.backward, self.forward)


def granger_lead(
    leader: Returns, follower: Returns, stationarity: tuple[ScreenResult, ScreenResult] | None = None
) -> GrangerLead:
    """Pass `stationarity` if the two ADF tests are at hand."""
    for test in stationarity or (adf(leader), adf(follower)):
        if test.p is None or test.p >= ADF_LEVEL:
            reason = test.reason or "A seller's returns are not shown to be stationary (ADF test)."
            untested = Prediction(ScreenResult(GRANGER_NULL, reason=reason))
            return GrangerLead(untested, untested)
    lags = min(GRANGER_MAX_LAG, follower.length // RETURNS_PER_LAG)
    gram = lagged_gram([leader, follower], lags)
    return GrangerLead(_predict(gram, lags + 2, 1, lags), _predict(gram, 1, lags + 2, lags))


def _predict(gram: Floats, target: int, cause: int, lags: int) -> Prediction:
    statistics, orders, freedoms, exact = _f_tests(gram, target, cause, lags)
    p_values = fdtrc(orders, freedoms, statistics)
    best = p_values.argmin()
    test = ScreenResult(GRANGER_NULL, float(statistics[best]), float(p_values[best]), int(gram[0, 0]))
    return Prediction(test, int(best) + 1, bool(exact[best]))


@kernel
def _f_tests(gram: Floats, target: int, cause: int, lags: int) -> tuple[Floats, Floats, Floats, Floats]:
    """By lag order: F, its two degrees of freedom, and whether the cause makes the fit exact."""
    results = np.zeros((4, lags))
    own, both = gram.copy(), gram.copy()
    sweep(own, gram, 0)
    freedom = gram[0, 0] - sweep(both, gram, 0)
    floor = EXACT_FIT * gram[target, target]
    for lag in range(1, lags + 1):
        sweep(own, gram, target + lag)
        freedom -= sweep(both, gram, target + lag)
        freedom -= sweep(both, gram, cause + lag)
        results[1, lag - 1], results[2, lag - 1] = lag, freedom
        if own[target, target] > floor:
            residual = max(both[target, target], floor)
            results[0, lag - 1] = max(own[target, target] - residual, 0.0) / lag / (residual / freedom)
            results[3, lag - 1] = residual == floor
    return results[0], results[1], results[2], results[3]


@dataclass(frozen=True, slots=True)
class Asymmetry:
    test: ScreenResult
    """The Wald F test, with ordinary least-squares errors."""
    contrast: float | None = None
    """The summed response to rises less that to cuts."""


def asymmetry(leader: Returns, follower: Returns) -> Asymmetry:
    """Whether the follower answers the leader's rises more strongly than its cuts."""
    if reason := too_flat(leader, follower):
        return _no_asymmetry(reason)
    rose = leader.values > 0
    rises = Returns(leader.cells[rose], leader.values[rose], leader.length)
    cuts = Returns(leader.cells[~rose], leader.values[~rose], leader.length)
    if min(len(rises), len(cuts)) < MIN_EACH_WAY:
        return _no_asymmetry(
            f"Too few changes: the leader needs {MIN_EACH_WAY} rises and {MIN_EACH_WAY} cuts."
        )
    contrast, error, _ = fit_contrast(
        lagged_gram([follower, rises, cuts], ASYMMETRY_MAX_LAG), _TARGET, _ASYMMETRY_WEIGHTS
    )
    if math.isnan(contrast) or error == 0:
        return _no_asymmetry("The price changes are too few or too regular to tell rises from cuts.")
    # An exact copier leaves only rounding error on both sides of the ratio.
    contrast = contrast if abs(contrast) > _NO_CONTRAST else 0.0
    statistic, size = (contrast / error) ** 2, follower.length - ASYMMETRY_MAX_LAG
    p = float(fdtrc(1, size - 1 - 2 * _ASYMMETRY_TERMS, statistic))
    return Asymmetry(ScreenResult(ASYMMETRY_NULL, statistic, p, size), contrast)


def _no_asymmetry(reason: str) -> Asymmetry:
    return Asymmetry(ScreenResult(ASYMMETRY_NULL, reason=reason))


def lagged_gram(series: Sequence[Returns], lags: int) -> Floats:
    """X'X for a constant, then lags 0 to `lags` of each series, over the cells that have every lag."""
    width, length = lags + 1, series[0].length
    gram = np.zeros((1 + len(series) * width,) * 2)
    gram[0, 0] = length - lags
    for position, one in enumerate(series):
        row = 1 + position * width
        _fill_sums(gram, row, one.cells, one.values, length, lags)
        for earlier, other in enumerate(series[: position + 1]):
            column = 1 + earlier * width
            _fill_block(gram, row, column, one.cells, one.values, other.cells, other.values, length, lags)
    return gram


@kernel
def sweep(matrix: Floats, gram: Floats, column: int) -> bool:
    """Add `column` to the regression held in `matrix`, a working copy of `gram`; False if it is redundant.

    Afterwards the swept rows and columns hold -(X'X)^-1, a swept row holds the coefficient in each other
    column, and the other diagonal entries are residual sums of squares.
    """
    pivot = matrix[column, column]
    if pivot <= EXACT_FIT * gram[column, column]:
        return False
    size = len(matrix)
    for row in range(size):
        if row != column:
            factor = matrix[row, column] / pivot
            for other in range(size):
                matrix[row, other] -= factor * matrix[column, other]
            matrix[row, column] = factor
    for other in range(size):
        matrix[column, other] /= pivot
    matrix[column, column] = -1 / pivot
    return True


@kernel
def fit_contrast(gram: Floats, target: int, weights: Floats) -> tuple[float, float, bool]:
    """Regress `target` on the constant and every column with a weight.

    Returns the weighted sum of coefficients, its standard error, and whether the fit is exact. The
    first two are NaN when the regressors are collinear.
    """
    matrix = gram.copy()
    freedom = gram[0, 0]
    for column in range(len(gram)):
        if column == 0 or weights[column] != 0:
            freedom -= 1
            if freedom < 1 or not sweep(matrix, gram, column):
                return np.nan, np.nan, False
    estimate = variance = 0.0
    for row in range(len(gram)):
        estimate += weights[row] * matrix[row, target]
        for column in range(len(gram)):
            variance -= weights[row] * matrix[row, column] * weights[column]
    floor = EXACT_FIT * gram[target, target]
    residual = max(matrix[target, target], floor)
    return estimate, (variance * residual / freedom) ** 0.5, residual == floor


@kernel
def _fill_sums(gram: Floats, row: int, cells: Ints, values: Floats, length: int, lags: int) -> None:
    for lag in range(lags + 1):
        total = 0.0
        for index in range(len(cells)):
            if lags <= cells[index] + lag < length:
                total += values[index]
        gram[0, row + lag] = gram[row + lag, 0] = total


@kernel
def _fill_block(
    gram: Floats,
    row: int,
    column: int,
    cells: Ints,
    values: Floats,
    other_cells: Ints,
    other_values: Floats,
    length: int,
    lags: int,
) -> None:
    # Away from the sample's ends a product lands on a whole diagonal, so it is added once, by distance.
    by_distance, edges = np.zeros(2 * lags + 1), np.zeros((lags + 1, lags + 1))
    low = 0
    for index in range(len(cells)):
        cell = cells[index]
        while low < len(other_cells) and other_cells[low] < cell - lags:
            low += 1
        other = low
        while other < len(other_cells) and other_cells[other] <= cell + lags:
            distance, product = cell - other_cells[other], values[index] * other_values[other]
            other += 1
            if lags <= cell < length - lags:
                by_distance[distance + lags] += product
                continue
            for lag in range(lags + 1):
                if 0 <= lag + distance <= lags and lags <= cell + lag < length:
                    edges[lag, lag + distance] += product
    for lag in range(lags + 1):
        for other_lag in range(lags + 1):
            total = by_distance[other_lag - lag + lags] + edges[lag, other_lag]
            gram[row + lag, column + other_lag] = gram[column + other_lag, row + lag] = total
