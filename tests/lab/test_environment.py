import numpy as np
import pytest

from tests.lab.trial.quick import documented
from undercut import InputError

pettingzoo_test = pytest.importorskip("pettingzoo.test", reason="the rl extra is not installed")

from undercut.lab.environment import parallel_env  # noqa: E402

SHUFFLED = {"agents": 4, "matching": "shuffled", "episode_end": 0.3}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{}, SHUFFLED, {"firms": 3, "rival": "hidden", "demand": "linear"}])
def test_it_passes_the_library_s_own_tests(settings):
    pettingzoo_test.parallel_api_test(parallel_env(**settings), num_cycles=30)
    pettingzoo_test.parallel_seed_test(lambda: parallel_env(max_cycles=30, **settings))


@pytest.mark.parametrize(("rival", "seen"), [("visible", 6 / 32), ("hidden", -1)])
def test_a_round(rival, seen):
    env = parallel_env(max_cycles=2, rival=rival)
    assert env.reset()[0]["firm_0"].tolist() == [-1, -1]
    observations, *_ = env.step({"firm_0": 26, "firm_1": 6})
    assert observations["firm_0"].tolist() == [26 / 32, seen]
    assert observations["firm_0"] in env.observation_space("firm_0")
    _, rewards, _, truncations, infos = env.step({"firm_0": 26, "firm_1": np.int64(26)})
    assert (rewards["firm_1"], infos["firm_1"]["level"]) == pytest.approx((0.337490, 1), abs=1e-6)
    assert (truncations["firm_0"], env.agents) == (True, [])


def test_shuffled_agents_are_paid_for_their_own_prices_against_changing_rivals():
    env = parallel_env(forget=False, **SHUFFLED)
    env.reset(seed=1)
    rivals = set()
    for _ in range(40):
        observations, rewards, *_ = env.step({f"firm_{agent}": 8 * agent for agent in range(4)})
        own, rival = (observations["firm_2"] * 32).astype(int)
        assert own == 16
        assert rewards["firm_2"] == pytest.approx(env.market.profits(env.market.prices[[own, rival]])[0])
        rivals.add(rival)
    assert rivals == {0, 8, 24}


@pytest.mark.parametrize("action", [-1, 33, 1.5, None])
def test_an_action_off_the_grid_is_refused(action):
    env = parallel_env()
    env.reset()
    with pytest.raises(InputError, match="firm_1 needs an action from 0 to 32"):
        env.step({"firm_0": 0, "firm_1": action})


def test_the_documented_loop_runs_to_its_end():
    names = {}
    exec(documented("from undercut.lab.environment"), names)
    assert all(names["truncations"].values())


def test_the_render_mode_that_libraries_pass_is_accepted():
    assert parallel_env(render_mode=None).reset(seed=0)[0].keys() == {"firm_0", "firm_1"}
    with pytest.raises(InputError, match="nothing to render"):
        parallel_env(render_mode="human")
