"""The method's formulas written the plain way, on dense arrays with scipy and statsmodels."""

import numpy as np
import statsmodels.api as sm
from scipy import stats
from statsmodels.tsa.stattools import adfuller

DAY = 86_400
HORIZONS = (3_600, DAY, 7 * DAY)


def grid_returns(times, prices, start, end, step):
    points = np.arange(start, end + 1e-6, step)
    return np.diff(np.log(prices[np.searchsorted(times, points, "right") - 1])).round(12)


def composite(a, b):
    both = (a != 0) & (b != 0)
    concordance = np.mean(np.sign(a[both]) == np.sign(b[both])) if both.any() else 0
    pearson, spearman = stats.pearsonr(a, b).statistic, stats.spearmanr(a, b).statistic
    return 0.4 * max(pearson, 0) + 0.3 * max(spearman, 0) + 0.3 * max((concordance - 0.5) / 0.5, 0)


def best_by_window(leader, follower, points):
    """(composite, lag) of each window in which both sides vary."""
    padded, best = np.pad(leader, 3), []
    for first in range(0, len(follower) - points + 1, points):
        a = follower[first : first + points]
        lagged = {lag: padded[3 + first - lag :][:points] for lag in (0, 1, -1, 2, -2, 3, -3)}
        scores = [(composite(a, b), lag) for lag, b in lagged.items() if np.ptp(a) and np.ptp(b)]
        if scores:
            top = max(scores)[0]
            best.append(next(score for score in scores if score[0] > top - 1e-12))
    return best


def ppi(leader, follower, step):
    for horizon in reversed(HORIZONS):
        if horizon // step >= 5 and len(best := best_by_window(leader, follower, horizon // step)) >= 3:
            return np.median([value for value, _ in best])
    return None


def adf(returns):
    test = adfuller(returns, maxlag=5, regression="c", autolag=None, result_object=True)
    return test.statistic, test.pvalue


def _lags(values, wanted, longest):
    return np.column_stack([values[longest - lag : len(values) - lag] for lag in wanted])


def granger(cause, target):
    """(p, F, lag) at the lag with the smallest p."""
    longest, tests = min(5, len(target) // 10), []
    for lag in range(1, longest + 1):
        own = sm.add_constant(_lags(target, range(1, lag + 1), longest))
        both = np.column_stack([own, _lags(cause, range(1, lag + 1), longest)])
        f, p, _ = sm.OLS(target[longest:], both).fit().compare_f_test(sm.OLS(target[longest:], own).fit())
        tests.append((p, f, lag))
    return min(tests, key=lambda test: test[0])


def asymmetry(leader, follower):
    """(contrast, F, p)."""
    sides = [_lags(side, range(4), 3) for side in (np.maximum(leader, 0), np.minimum(leader, 0))]
    fit = sm.OLS(follower[3:], sm.add_constant(np.column_stack(sides))).fit()
    weights = np.r_[0, np.ones(4), -np.ones(4)]
    test = fit.f_test(weights)
    return weights @ fit.params, float(test.fvalue), float(test.pvalue)


def events(leader, follower, start, end):
    """(size, latency, pass-through) of each trigger; the last two are NaN if it went unanswered."""
    rows = []
    for time, size in zip(*leader, strict=True):
        if abs(size) >= 0.002 and start <= time <= end - DAY:
            waits, shares = follower[0] - time, follower[1] / size
            answers = np.flatnonzero((waits > 0) & (waits <= DAY) & (shares >= 0.25))
            rows.append(
                (size, waits[answers[0]], shares[answers[0]]) if len(answers) else (size, np.nan, np.nan)
            )
    return np.array(rows).reshape(-1, 3)


def event_indices(rows):
    def side(part):
        followed = part[~np.isnan(part[:, 1])]
        latency, share = np.median(followed[:, 1:], axis=0) if len(followed) else (DAY, 0)
        return len(followed) / len(part), latency, share

    def gap(a, b):
        return max(a - b, 0) / (a + b) if a + b else 0

    up, down = side(rows[rows[:, 0] > 0]), side(rows[rows[:, 0] < 0])
    follow_rate, latency, _ = side(rows)
    return {
        "follow_rate": follow_rate,
        "reaction_speed": 1 - np.log1p(latency) / np.log1p(DAY),
        "ratchet": (max(up[0] - down[0], 0) + gap(up[2], down[2]) + gap(down[1], up[1])) / 3,
        "floor_rigidity": 1 - down[0],
    }


def null_draw(length, step, rng):
    """One PPI from each of the three competitive worlds."""
    delay, (leader, noise) = max(round(4 * 3_600 / step), 1), rng.standard_normal((2, 3, length))
    late = np.r_[np.zeros(delay), leader[2]][:length]
    followers = (noise[0], 0.5 * leader[1] + 0.75**0.5 * noise[1], 0.5 * late + 0.75**0.5 * noise[2])
    return [ppi(one, other, step) for one, other in zip(leader, followers, strict=True)]
