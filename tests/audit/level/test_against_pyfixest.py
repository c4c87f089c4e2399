import numpy as np
import pandas as pd
import pytest

from undercut.audit.level.regression import FixedEffects, PanelFit, fit_sales

pyfixest = pytest.importorskip("pyfixest")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def sales(rng, size):
    store, week = np.indices((5, 80)).reshape(2, -1)
    frame = pd.DataFrame({"store": store, "block": week // 10, "cell": store * 8 + week // 10})
    frame["a"], frame["b"] = rng.normal(0, 0.2, (2, len(frame)))
    frame["sold"] = rng.poisson(size * np.exp(store / 4 - 3 * frame.a + frame.b)).astype(float)
    return frame, fit_sales(frame.sold.values, frame[["a", "b"]].values, store, frame.block.values, 8)


def test_pooled_demand_and_each_jackknife_replicate():
    frame, ours = sales(np.random.default_rng(1), 200)
    frame["logs"] = np.log(frame.sold)
    for row, kept in ((0, frame), (4, frame[frame.block != 3])):
        assert ours[row] == pytest.approx(pyfixest.feols("logs ~ a + b | cell", kept).coef().values, rel=1e-6)


def test_pooled_demand_with_zero_sales():
    frame, ours = sales(np.random.default_rng(2), 1)
    assert ours[0] == pytest.approx(pyfixest.fepois("sold ~ a + b | cell", frame).coef().values, rel=1e-5)


def test_the_vendor_regression_on_a_ragged_panel():
    rng = np.random.default_rng(3)
    known, (same, other) = rng.random((60, 14)) < 0.85, rng.random((2, 60, 14))
    prices = 0.03 * same + 0.01 * other + rng.normal(0, 0.01, known.shape)
    products, markets = np.arange(60) % 2, np.arange(60) // 2
    fit = PanelFit(prices, [same, other], FixedEffects(known, products, degree=1))
    ours = fit.contrast([1], [markets])
    seller, month = np.nonzero(known)
    columns = {"y": prices[known], "same": same[known], "other": other[known], "seller": seller}
    columns |= {"month": 2 * month + products[seller], "market": markets[seller]}
    trends = {f"t{one}": month * (seller == one) * 1.0 for one in range(2, 60)}
    theirs = pyfixest.feols(
        f"y ~ same + other + {' + '.join(trends)} | seller + month",
        pd.DataFrame(columns | trends),
        vcov={"CRV1": "market"},
        ssc=pyfixest.ssc(k_adj=False, G_adj=False),
        fixef_tol=1e-10,
    )
    assert ours.value == pytest.approx(theirs.coef()["same"], rel=1e-5)
    # Ours also allows for each cluster's pull on the fit.
    assert 1 < ours.error / theirs.se()["same"] < 1.1
