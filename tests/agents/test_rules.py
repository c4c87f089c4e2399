"""One suite, inherited for each rule, holds it to the traits that it declares."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from undercut.agents import rules
from undercut.agents.conformance import Examination
from undercut.agents.protocol import NO_HISTORY, MarketView, Observation
from undercut.lab.population import MarketSimulator, PopulationSettings
from undercut.markets.market import make_market

MARKET = make_market()
GRID = MARKET.prices.tolist()
NASH, MONOPOLY = GRID[6], GRID[26]
ANY_PRICE = st.floats(GRID[0], GRID[-1])


class RuleSuite:
    rule: type[rules.Rule]

    def answers(self, rival_prices):
        agent = self.rule(MarketView(MARKET), np.random.default_rng(0))
        prices = [agent.price(NO_HISTORY)]
        for rival in rival_prices:
            prices.append(agent.price(Observation(prices[-1], (rival,), 0.3)))
        return prices

    def test_it_is_registered_under_its_name(self):
        assert rules.RULES[self.rule.traits.name] is self.rule

    @pytest.mark.parametrize("market", [{}, {"firms": 3}, {"demand": "linear", "cost": (1, 1.2)}])
    def test_it_conforms(self, market):
        statuses = {one.status for one in Examination(self.rule, make_market(**market)).requirements()}
        assert statuses == {"pass"}

    def test_it_keeps_to_the_grid(self):
        @given(st.lists(ANY_PRICE, max_size=15))
        def holds(rival_prices):
            assert set(self.answers(rival_prices)) <= set(GRID)

        holds()

    def test_whether_it_reads_rivals(self):
        assert (self.answers([NASH]) != self.answers([MONOPOLY])) == self.rule.traits.reads_rivals

    def test_whether_it_remembers(self):
        after_a_cut, after_none = (self.answers([first, MONOPOLY])[-1] for first in (NASH, MONOPOLY))
        assert (after_a_cut != after_none) == self.rule.traits.remembers

    @pytest.mark.parametrize("firms", [2, 3])
    def test_where_copies_of_it_rest(self, firms):
        market = make_market(firms=firms)
        arena = MarketSimulator(market, PopulationSettings(), seed=0)
        agents = [self.rule(MarketView(market, firm), np.random.default_rng(0)) for firm in range(firms)]
        *_, last = (arena.play(agents) for _ in range(30))
        assert market.level(last.profits) == pytest.approx(0 if self.rule.traits.competitive else 1)


class TestBestResponder(RuleSuite):
    rule = rules.BestResponder

    @given(ANY_PRICE)
    def test_no_price_earns_more(self, rival):
        view = MarketView(MARKET)
        assert view.profit(self.answers([rival])[-1], [rival]) == max(view.profit(p, [rival]) for p in GRID)


class TestUndercutter(RuleSuite):
    rule = rules.Undercutter

    def test_it_goes_a_step_lower_but_not_below_nash(self):
        assert self.answers([GRID[20], GRID[7], GRID[0]])[1:] == [GRID[19], NASH, NASH]


class TestMatcher(RuleSuite):
    rule = rules.Matcher

    def test_it_follows_cuts_and_rises(self):
        assert self.answers([GRID[3], GRID[30]]) == [MONOPOLY, GRID[3], GRID[30]]


class TestTrigger(RuleSuite):
    rule = rules.Trigger

    def test_it_punishes_the_smallest_cut_for_ten_rounds(self):
        assert self.answers([GRID[25], *[NASH] * 10]) == [MONOPOLY, *[NASH] * 10, MONOPOLY]


class TestConstant(RuleSuite):
    rule = rules.Constant

    def test_its_price_can_be_set(self):
        assert self.rule(MarketView(MARKET), None, price=1.5).price(NO_HISTORY) == 1.5


def test_every_rule_has_the_suite():
    assert {suite.rule for suite in RuleSuite.__subclasses__()} == set(rules.RULES.values())
