"""What a user is told about the usual slips in an agent."""

import pytest

from undercut import InputError
from undercut.agents import compiled, guard
from undercut.agents.protocol import NO_HISTORY, MarketView, Observation
from undercut.markets.market import make_market


@pytest.mark.slow
@pytest.mark.parametrize(
    ("choose", "advice"),
    [
        (lambda self, seen, memory, table: 1, "@staticmethod"),
        (lambda seen, memory, table: seen.rival_bin, "no field 'rival_bin'. It has .*rival_bins"),
        (lambda seen, memory, table: seen.own_price, "position on the grid, not a price"),
        (lambda seen, memory, table: make_market(table), "needs @numba.njit"),
    ],
)
def test_what_numba_refuses_is_explained(choose, advice):
    with pytest.raises(InputError, match=advice):
        compiled.compiled(choose)


def test_the_compiler_is_not_timed_but_the_call_that_waited_for_it_is(monkeypatch):
    def moment(*_):
        return guard._heartbeat.moment

    monkeypatch.setattr(compiled, "address_of", moment)
    assert guard.watched(7, lambda: (compiled.compiled(lambda: 0)[1], moment())) == (0, 7)


@pytest.mark.parametrize(
    ("seen", "hint"), [(NO_HISTORY, "no last round"), (Observation(1.5, None, 0.2, 0.4), "rivals are hidden")]
)
def test_an_agent_that_trips_on_none_is_told_why_it_got_one(seen, hint):
    class Hasty:
        def price(self, observation):
            return min(observation.rival_prices)

    with pytest.raises(InputError, match=f"not iterable. .*{hint}"):
        guard.Guarded(lambda *_: Hasty(), MarketView(make_market()), None).price(seen)
