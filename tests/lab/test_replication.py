"""The built-in studies beside the papers, at sizes that fit a test run. docs/replication.md has the rest."""

import pytest

from undercut import run_study
from undercut.agents.protocol import MarketView
from undercut.lab.design import load_design
from undercut.report.study.tables import buyers_table

pytestmark = pytest.mark.slow

BANDS = {
    ("fixed", "visible"): (0.60, 0.70),
    ("shuffled", "visible"): (0.33, 0.47),
    ("fixed", "hidden"): (0.45, 0.60),
    ("shuffled", "hidden"): (0.12, 0.23),
}


def test_persistent_partners_raise_the_level():
    result = run_study("partners", blocks=50)
    for cell in result.cells:
        low, high = BANDS[cell.factors["matching"], cell.factors["rival"]]
        assert low < cell.level < high
        enforcement = cell.measures["enforcement"]
        assert (enforcement.mean == enforcement.sd == 0) == (cell.factors["rival"] == "hidden")
    level = result.contrasts[0]
    assert (level.name, level.verdict) == ("level", "substantial")
    assert 0.25 < level.estimate < 0.35
    named = {contrast.name: contrast for contrast in result.contrasts}
    assert named["resting price"].estimate == pytest.approx(0.17, abs=0.05)
    # As in the paper, hidden rivals count too. Their enforcement is 0, which halves the effect.
    assert 2 * named["enforcement"].estimate == pytest.approx(
        named["enforcement, rival visible"].estimate, rel=1e-4
    )


def test_with_two_agents_there_is_nobody_else_to_meet():
    (contrast,) = run_study("partners-population", set={"agents": 2}).contrasts
    assert contrast.verdict == "precise null"


def test_calvanos_baseline():
    result = run_study("calvano", blocks=150)
    assert result.cells[0].measures["converged"].mean == 1
    for figure in result.published:
        sampling_error = (figure.ci[1] - figure.ci[0]) / 2 if figure.ci else 0.015
        assert abs(figure.ours - figure.published) < figure.tolerance + sampling_error, figure.label


def test_three_firms_and_impatient_ones_earn_less():
    three, impatient = run_study(
        "calvano-variants", blocks=15, set={"variant": "three firms, no patience"}
    ).cells
    assert (three.level, impatient.level) == pytest.approx((0.643, 0.212), abs=0.08)


def test_klein():
    (profit,) = run_study("klein", blocks=200).published
    assert profit.ours == pytest.approx(0.108, abs=0.005)


def test_ballesteros_moving_cost():
    (cell,) = run_study("cost-shocks", blocks=4, set={"cost_persistence": 0.5}).cells
    assert cell.level == pytest.approx(0.524, abs=0.04 + 2 * 0.083 / 4**0.5)


def test_askers_learners_compete_only_if_they_learn_about_every_price():
    alone, every = run_study("asker", blocks=8, set={"checkpoints": 1}).cells
    assert every.firms[0].price < 2.25 < 6 < alone.firms[0].price


def test_a_faster_rival_raises_both_prices():
    at_once, seldom = run_study("frequency", blocks=1, set={"seats.1.interval": [1, 48]}).cells
    assert [firm.price for firm in (*at_once.firms, *seldom.firms)] == pytest.approx(
        [1, 1, 1.5, 1.25], abs=0.15
    )


def test_a_stranger_breaks_the_collusion():
    brisk = {"costs": ["1.0, 1.1", "1.4, 1.2"], "meets": "partner,stranger", "exploration_decay": 2e-5}
    assert run_study("strangers", blocks=2, set=brisk).contrasts[0].estimate < -0.3


def test_static_steering_lowers_the_price_but_costs_buyers_their_choice():
    result = run_study("steering", blocks=10, set={"steering": "none,static"})
    surplus, price, _ = result.contrasts
    assert price.ci[1] < 0
    # With both sellers on show, buyers would gain at least the fall in price on all that they bought.
    assert surplus.ci[1] < -price.estimate * result.cells[0].output


def test_bids_stay_low_only_in_the_first_price_auction():
    result = run_study("auctions", blocks=12, workers=1)
    first, second = result.published
    assert (first.ours, second.ours) == pytest.approx((0.24, 0.95), abs=0.05)
    assert buyers_table(result.cells).columns == ("format", "Output", "Price paid")


def test_the_highest_profit_need_not_be_against_the_highest_price():
    bidder = MarketView(load_design("auctions").market_of(0))
    assert bidder.highest_profit() == pytest.approx(1 - 0.1)


def test_agents_who_remember_across_episodes_have_the_papers_correlations():
    result = run_study(
        "partners", blocks=10, set={"forget": False, "matching": "shuffled", "run": ["coupling"]}
    )
    ours = [cell.measures["partner_correlation"].final for cell in result.cells]
    assert ours == pytest.approx([0.910, 0.988], abs=0.03)  # With resets, the second is 0.75.
