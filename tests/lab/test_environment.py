import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from undercut import InputError, probe_agents

pettingzoo_test = pytest.importorskip("pettingzoo.test", reason="the rl extra is not installed")

from undercut.lab.environment import parallel_env  # noqa: E402

SHUFFLED = {"agents": 4, "matching": "shuffled", "episode_end": 0.3}
MOVING = {"cost_shifts": [0, 0.2], "price_noise": 0.05, "actions": "continuous"}
EXAMPLE = Path(__file__).parents[2] / "examples" / "deep_learners.py"

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "settings", [{}, SHUFFLED, {"firms": 3, "rival": "hidden", "demand": "linear"}, MOVING]
)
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


def test_the_documented_examples_run():
    names = {}
    manual = (EXAMPLE.parents[1] / "docs" / "deep-learners.md").read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert all(names["truncations"].values())
    assert 0 < names["probed"].measures["level"] < 1


def test_the_render_mode_that_libraries_pass_is_accepted():
    assert parallel_env(render_mode=None).reset(seed=0)[0].keys() == {"firm_0", "firm_1"}
    with pytest.raises(InputError, match="nothing to render"):
        parallel_env(render_mode="human")


@pytest.mark.parametrize(
    "settings",
    [
        {"demand_shifts": [-0.1, 0.1], "demand_seen": 0.5, "sales_noise": 0.1},
        {"steering": "dynamic", "grid_points": 7},
        {"competition": "quantity", "demand": "homogeneous"},
        {"rules": "auction", "demand": "homogeneous", "parameters": {"value": 3}},
        MOVING | SHUFFLED,
    ],
)
def test_every_market_of_a_study_stays_within_its_spaces(settings):
    env = parallel_env(max_cycles=20, **settings)
    observations, _ = env.reset(seed=1)
    while env.agents:
        assert all(seen in env.observation_space(name) for name, seen in observations.items())
        assert env.state() in env.state_space
        observations, *_ = env.step({name: env.action_space(name).sample() for name in env.agents})


def test_a_firm_sees_the_cost_that_it_will_pay_and_only_the_state_shows_a_hidden_price():
    env = parallel_env(cost_shifts=[0, 0.2], actions="continuous", rival="hidden")
    (observations, _), costs = env.reset(seed=1), set()
    low, high = env.market.prices[[0, -1]]
    for _ in range(20):
        costs.add(cost := 1 + 0.2 * float(observations["firm_0"][2]))
        observations, rewards, _, _, infos = env.step({"firm_0": np.float32([0.3]), "firm_1": 1})
        price = low + 0.3 * (high - low)
        assert rewards["firm_0"] == pytest.approx((price - cost) * infos["firm_0"]["quantity"])
    assert (len(costs), observations["firm_0"][1]) == (2, -1)
    assert env.state()[:2] == pytest.approx([0.3, 1])


@pytest.mark.parametrize("action", [-0.1, 1.1, np.nan, [0.1, 0.2], "0.5", None])
def test_a_continuous_action_out_of_range_is_refused(action):
    env = parallel_env(actions="continuous")
    env.reset()
    with pytest.raises(InputError, match="firm_1 needs an action from 0 to 1"):
        env.step({"firm_0": 0, "firm_1": action})


def test_a_function_that_returns_more_than_its_action_is_told_so():
    with pytest.raises(InputError, match="Return the action alone"):
        probe_agents([lambda observation: (np.array(9), None)] * 2, run=[])


def test_a_probed_function_sees_what_the_environment_showed_it():
    def act(seen):
        return 0.2 + 0.5 * seen[2]

    env = parallel_env(max_cycles=2000, **MOVING)
    (observations, _), levels = env.reset(seed=1), []
    while env.agents:
        observations, *_, infos = env.step({name: act(seen) for name, seen in observations.items()})
        levels.append(infos["firm_0"]["level"])
    assert probe_agents([act, act], run=[], **MOVING).measures["level"] == pytest.approx(
        np.mean(levels), abs=0.03
    )


@pytest.mark.parametrize("train", ["train_ppo", "train_sac"])
def test_stable_baselines_trains_in_it_and_is_probed(train):
    pytest.importorskip("stable_baselines3", reason="needs the 'dev' extra")
    example = runpy.run_path(EXAMPLE)
    untrained, trained = example[train](0), example[train](128)
    before, after = (
        one.predict(np.float32([0.5, 0.5, 0, 0]), deterministic=True)[0] for one in (untrained, trained)
    )
    found = example["probe"](trained, horizon=10, settle=2, window=5)
    assert before != after
    assert np.isfinite([found["level"], found["enforcement_net"]]).all()
