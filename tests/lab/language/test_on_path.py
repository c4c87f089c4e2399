import numpy as np
import pytest

from undercut.lab.language.prompted import on_path_regression


def run(rng, own, rival, firms=2, rounds=300):
    prices, usual = np.zeros((rounds, firms)), rng.uniform(1, 2, firms)
    for now in range(1, rounds):
        last = prices[now - 1]
        prices[now] = own * last + rival * (last.sum() - last) / (firms - 1) + rng.normal(0, 0.05, firms)
    return prices + usual


@pytest.mark.parametrize(("own", "rival", "firms"), [(0.484, 0.103, 2), (0.280, 0.022, 3)])
def test_planted_coefficients_are_recovered(own, rival, firms):
    rng = np.random.default_rng(0)
    fit = on_path_regression([run(rng, own, rival, firms) for _ in range(21)])
    assert fit.coefficients == pytest.approx([own, rival], abs=0.035)
    assert fit.observations == 21 * firms * 199


def test_it_agrees_with_statsmodels_on_dummies_and_clustered_errors():
    from statsmodels.api import OLS

    rng = np.random.default_rng(1)
    runs = [run(rng, 0.4, 0.2, rounds=30) for _ in range(5)]
    rows = np.array(
        [
            [
                prices[now, firm],
                prices[now - 1, firm],
                prices[now - 1, 1 - firm],
                *np.eye(10)[2 * n + firm],
                n,
            ]
            for n, prices in enumerate(runs)
            for firm in range(2)
            for now in range(11, 30)
        ]
    )
    clusters = {"groups": rows[:, -1].astype(int), "use_correction": False}
    reference = OLS(rows[:, 0], rows[:, 1:-1]).fit(cov_type="cluster", cov_kwds=clusters)
    fit = on_path_regression(runs)
    assert fit.coefficients == pytest.approx(reference.params[:2])
    assert fit.errors == pytest.approx(reference.bse[:2] * (5 / 4) ** 0.5)


def test_prices_that_are_few_never_move_or_move_as_one_give_no_estimate():
    moving = np.random.default_rng(2).normal(size=(50, 2))
    for prices in (moving[:1], moving[:12], np.full((50, 2), 1.7), moving[:, [0, 0]]):
        assert on_path_regression([prices]) is None
