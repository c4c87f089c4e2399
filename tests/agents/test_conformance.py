from pathlib import Path

import pytest

from tests.lab.trial.quick import PRICERS, write_agent
from undercut.api.trial import check_agent


def problems(agent, **options):
    conformance = check_agent(agent, **options)
    return conformance.passed, {one.name: one.status for one in conformance.requirements if one.problem}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Learner", "Locked", "Experimenter"])
def test_a_sound_agent_passes(name):
    assert problems(f"{PRICERS}:{name}") == (True, {})


@pytest.mark.parametrize("name", ["Coroutine", "Closure"])
def test_an_agent_that_cannot_be_copied_passes_with_a_warning(name):
    assert problems(f"{PRICERS}:{name}") == (True, {"Can be copied": "warning"})


def test_unseeded_chance_is_a_warning():
    passed, found = problems(f"{PRICERS}:Unseeded")
    assert passed
    assert found["Repeats itself from the same seed"] == "warning"


def test_state_that_instances_share_is_a_warning():
    class Shared:
        def __init__(self, market, rng):
            Shared.calls = 0
            self.first = Shared.made = getattr(Shared, "made", 0) + 1

        def price(self, observation):
            return 1.5 if Shared.made == self.first else 1.6

    assert problems(Shared) == (True, {"Keeps its state apart from other instances": "warning"})


def test_needing_rivals_on_the_grid_is_a_warning():
    agent = write_agent("return self.prices[list(self.prices).index((seen.rival_prices or self.prices)[0])]")
    assert problems(agent) == (True, {"Prices against rivals off the grid": "warning"})


def test_the_command_fails_an_agent_that_needs_to_see_its_rivals(cli):
    done = cli("trial", write_agent("return 1.5 if seen.profit is None else seen.rival_prices[0]"), "--check")
    assert done.status == 2
    assert "is not ready for a trial" in done.out
    assert "Prices with rivals hidden: in round 2 (agent.py, line 10)" in done.out
    assert [file.name for file in Path().iterdir()] == ["agent.py"]


def test_a_hang_fails_the_check():
    assert not check_agent(write_agent("while True: pass"), timeout_s=0.2)
