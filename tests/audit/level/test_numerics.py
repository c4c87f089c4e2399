import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from undercut.audit.level import forecast as model
from undercut.audit.level.averages import average
from undercut.audit.level.periods import Calendar
from undercut.audit.level.regression import Blocks, fit_poisson
from undercut.audit.level.uncertainty import Mixture
from undercut.audit.timeline import DAY, Timeline

pytestmark = pytest.mark.slow


def test_poisson_slopes_and_their_jackknife_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    blocks, x = Blocks.cut(120), rng.normal(0, 0.4, (120, 2))
    sales = rng.poisson(np.exp(1.5 + x @ [-1, 0.5] + 0.1 * np.sin(blocks.members))).astype(float)

    def reference(rows):
        dummies = blocks.members[rows, None] == np.unique(blocks.members[rows])
        return (
            sm.GLM(sales[rows], np.column_stack([x[rows], dummies]), sm.families.Poisson()).fit().params[:2]
        )

    fit = fit_poisson(sales, x, np.zeros(2, dtype=bool), blocks)
    assert fit.coefficients[0] == pytest.approx(reference(blocks.members >= 0), rel=1e-6)
    assert fit.coefficients[4] == pytest.approx(reference(blocks.members != 3), abs=1e-3)


def test_a_forecast_agrees_with_generalised_least_squares():
    rng = np.random.default_rng(0)
    x, periods = rng.normal(size=80), np.arange(80)
    y, inside = 0.3 * x + rng.normal(0, 0.01, 80), periods < 60
    calendar = Calendar(periods * DAY, (periods + 1) * DAY, inside, DAY, Timeline(numbered=True))
    fit = model.forecast(y, [model.Regressor(x, 0.0, 10.0)], inside, calendar)

    memory = 3
    persistence = np.exp(-1 / model.MEMORIES[memory])
    covariance = persistence ** np.abs(periods[:60, None] - periods[:60])
    reference = sm.GLS(y[inside], sm.add_constant(x[inside]), covariance).fit()
    carried = reference.resid[-1] * persistence ** np.arange(1, 21)
    row = memory * len(model.NOISE_RATIOS)
    assert fit.slopes[row] == pytest.approx(reference.params[1], rel=1e-4)
    assert fit.slope_errors[row] == pytest.approx(reference.bse[1], rel=0.01)
    predicted = reference.predict(sm.add_constant(x[~inside])) + carried
    assert fit.paths[row, ~inside] == pytest.approx(predicted, abs=1e-4)


@given(st.floats(-5, 5), st.floats(0.01, 5), st.floats(2, 100))
def test_one_component_s_interval_is_student_s(centre, scale, degrees):
    expected = stats.t.interval(0.95, degrees, centre, scale)
    assert Mixture.single(centre, scale, degrees).interval() == pytest.approx(expected, abs=1e-5)


@given(st.lists(st.floats(-9, 9), min_size=12, max_size=12), st.sets(st.integers(1, 11)))
def test_an_average_over_time_ignores_repeated_rows(values, changes):
    rows = np.array(sorted({0, *changes}))
    hourly = np.array(values)[rows][np.searchsorted(rows, np.arange(12), side="right") - 1]
    edges = np.array([0.0, 4.0, 8.0, 12.0])
    logged = average(rows * 1.0, hourly[rows], np.append(rows[1:], 12.0), edges[:-1], edges[1:])
    assert logged == pytest.approx(hourly.reshape(3, 4).mean(axis=1), abs=1e-9)
