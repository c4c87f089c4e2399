import copy
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.agents.language.models import need_openai
from tests.agents.language.stub_server import filled, in_turn, prompt_of, serving
from undercut.agents.language.model import ModelError
from undercut.agents.language.prompted import prompted_pricer
from undercut.agents.protocol import NO_HISTORY, MarketView, Observation
from undercut.core.errors import InputError
from undercut.markets.market import make_market

MARKET = make_market()


@pytest.fixture
def server():
    need_openai()

    def answer(request):
        return filled(request, price=1.61, plans=f"plan {len(stub.requests)}")

    with serving(answer) as stub:
        yield stub


def agent(server, market=MARKET, **prompt):
    pricer = prompted_pricer(model={"name": "stub", "url": server.url}, **prompt)
    return pricer(MarketView(market), np.random.default_rng(0))


def seen(own, *rivals):
    return Observation(own, rivals or None, profit=0.25, quantity=40.0)


def test_the_price_is_the_grids_own_and_not_its_rounded_spelling(server):
    assert agent(server).price(NO_HISTORY) == MARKET.prices[12]


def test_the_prompt_holds_the_latest_rounds_and_last_rounds_notes(server):
    pricer = agent(server, notes="plans", history=2)
    for last in (NO_HISTORY, seen(1.41, 1.91), seen(1.42, 1.92), seen(1.43, 1.93, 1.94)):
        pricer.price(last)
    first, *_, last = map(prompt_of, server.requests)
    assert "no earlier rounds" in first
    assert "you charged 1.41" not in last
    assert "- you charged 1.42, your rival charged 1.92, you sold 40.00, you earned 0.2500\n" in last
    assert "your rivals charged 1.93 and 1.94" in last
    assert "Plans that you left last round: plan 3\n" in last


def test_a_hidden_rival_is_not_mentioned(server):
    agent(server).price(seen(1.41))
    assert "rival" not in prompt_of(server.requests[0])


def test_a_users_instructions_and_a_models_notes_stay_text(server):
    text = "Earn {{ 7 * 7 }} $cost <b>€</b> {% include 'x' %}"
    server.answer = lambda request: filled(request, price=1.61, plans=text)
    pricer = agent(server, instructions=text, notes="plans")
    pricer.price(NO_HISTORY)
    pricer.price(seen(1.5, 1.5))
    assert prompt_of(server.requests[1]).count(text) == 2


def test_frozen_copies_are_greedy_keep_their_notes_and_never_ask_twice(server):
    pricer = agent(server, notes="plans", history=1)
    pricer.price(NO_HISTORY)
    pricer.freeze()
    for _ in range(3):
        twin = copy.deepcopy(pricer)
        for last in (NO_HISTORY, *[seen(1.5, 1.6)] * 5):
            twin.price(last)
    assert [request["temperature"] for request in server.requests] == [1, 0, 0]
    assert "plan 1" in prompt_of(server.requests[-1])


def test_an_agent_with_no_usable_reply_stops_rather_than_guess(server):
    server.answer = in_turn(json.dumps({"reasoning": "", "price": 99}))
    with pytest.raises(ModelError, match=r"no usable reply in 11 attempts .* not on the list"):
        agent(server).price(NO_HISTORY)


def test_a_grid_too_long_to_list_and_a_misspelt_setting_are_refused(server):
    with pytest.raises(InputError, match="set prices to 'any'"):
        agent(server, make_market(grid_points=251))
    with pytest.raises(InputError, match="'instruction' is not a known setting"):
        agent(server, instruction="Be good.")
    assert not Path("transcripts.jsonl").exists()


@pytest.mark.slow
def test_without_the_extra_the_engines_import_and_a_model_asks_for_it():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "peft", "openai"]))
import undercut.api.faithfulness, undercut.lab.language.hybrid, undercut.lab.language.prompted
from undercut.agents.language.client import open_backend
from undercut.agents.language.hybrid import HybridAgents
from undercut.agents.language.hybrid_policy import HybridSettings
from undercut.agents.language.model import ModelSettings
from undercut.markets.market import make_market
for attempt in (
    lambda: open_backend(ModelSettings(name="m")),
    lambda: open_backend(ModelSettings(name="m", url="http://127.0.0.1/v1")),
    lambda: HybridAgents(make_market(), HybridSettings(), 2, True, 0),
):
    try:
        attempt()
    except undercut.InputError as error:
        print(error)
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    assert printed.count("needs the 'llm' extra") == 3
