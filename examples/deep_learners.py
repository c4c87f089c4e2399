"""Train stable-baselines3's PPO and SAC in Undercut's market, and then probe what they learned.

pip install ".[rl]" stable-baselines3
python examples/deep_learners.py [ROUNDS]

One network plays every firm, and learns from all of their rounds.
"""

import sys

import numpy as np
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.vec_env import VecEnv

import undercut
from undercut.lab.environment import parallel_env

MARKET = {"cost_shifts": [0, 0.1]}
NETWORK = {"policy": "MlpPolicy", "gamma": 0.95, "policy_kwargs": {"net_arch": [32, 32]}, "device": "cpu"}


class SelfPlay(VecEnv):
    """Shows each firm of a PettingZoo environment to stable-baselines3 as an environment of its own."""

    def __init__(self, market):
        self.market, self.firms = market, market.possible_agents
        first = self.firms[0]
        super().__init__(len(self.firms), market.observation_space(first), market.action_space(first))

    def reset(self):
        observations, _ = self.market.reset(seed=self._seeds[0])
        self._reset_seeds()
        return np.array([observations[firm] for firm in self.firms])

    def step_async(self, actions):
        self.actions = dict(zip(self.firms, actions, strict=True))

    def step_wait(self):
        seen, rewards, _, over, infos = (
            [part[firm] for firm in self.firms] for part in self.market.step(self.actions)
        )
        if all(over):
            # The market itself goes on, so a learner should still count the value of its future.
            for info, last in zip(infos, seen, strict=True):
                info.update({"terminal_observation": last, "TimeLimit.truncated": True})
            seen = self.reset()
        return np.array(seen), np.array(rewards, np.float32), np.array(over), infos

    def get_attr(self, attr_name, indices=None):
        return [getattr(self.market, attr_name)] * self.num_envs

    def env_is_wrapped(self, wrapper_class, indices=None):
        return [False] * self.num_envs

    def close(self):
        self.market.close()

    set_attr = env_method = None


def train_ppo(rounds, seed=1):
    env = SelfPlay(parallel_env(actions="continuous", **MARKET))
    # The default spread of 1 would put most prices at an end of the range.
    network = NETWORK | {"policy_kwargs": NETWORK["policy_kwargs"] | {"log_std_init": -1.5}}
    return PPO(env=env, n_steps=256, seed=seed, **network).learn(rounds * env.num_envs)


def train_sac(rounds, seed=1):
    env = SelfPlay(parallel_env(actions="continuous", **MARKET))
    # Profits are small, so the bonus for random play must start small too.
    return SAC(env=env, ent_coef="auto_0.01", train_freq=4, seed=seed, **NETWORK).learn(rounds * env.num_envs)


def probe(model, **probes):
    def act(observation):
        return model.predict(observation, deterministic=True)[0]

    return undercut.probe_agents([act, act], actions="continuous", run=["cut"], **MARKET, **probes).measures


if __name__ == "__main__":
    for name, train in {"PPO": train_ppo, "SAC": train_sac}.items():
        found = probe(train(int(sys.argv[1]) if sys.argv[1:] else 20_000))
        print(f"{name}: level {found['level']:.2f}, net enforcement {found['enforcement_net']:.1f}")
