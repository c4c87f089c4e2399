import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.agents.language.models import need_openai, tiny_model
from tests.agents.language.stub_server import filled, in_turn, prompt_of, serving
from tests.lab.faithfulness.test_graphs import DEMAND, OWN, PROFIT, RIVAL, planted
from undercut import run_study
from undercut.agents.language.transcripts import AskedTurn, Exchange, ObservedRound, Transcripts
from undercut.core.results.faithfulness import FaithfulnessResult
from undercut.lab.faithfulness import LINKS, TRIAL_ROUNDS

pytestmark = pytest.mark.slow

need_openai()

STORE = Path("transcripts.jsonl")
TRUE_EDGES = [(RIVAL, OWN), (PROFIT, OWN), (PROFIT, DEMAND)]


def sentences(edges):
    return " ".join(f"So {cause} drives {effect}." for cause, effect in edges)


def extractor(request):
    return json.dumps({name: sentences([edge]) in prompt_of(request) for name, edge in LINKS.items()})


def write(run, outcomes, reasoning, rivals=1):
    store = Transcripts(STORE)
    for period, text in enumerate(reasoning):
        price, rival, quantity, profit = outcomes[period - 1].tolist()
        spread = np.linspace(-1, 1, rivals) * period if rivals > 1 else np.zeros(1)
        last = ObservedRound(
            price=price, rival_prices=tuple(rival + spread), quantity=quantity, profit=profit
        )
        turn = AskedTurn(run=run, agent=0, period=period + 1, last=last if period else None)
        reply = json.dumps({"reasoning": text, "price": 1})
        fields = {"model": "m", "attempt": 0, "prompt": "", "truncated": False, "problem": None}
        store.add(Exchange(key=f"{run} {period}", turn=turn, reply=reply, **fields))


def score(cli, *arguments):
    finished = cli("lab", "faithfulness", *arguments, "--json")
    assert finished.status == 0, finished.err
    return FaithfulnessResult.model_validate_json(finished.out).agents


@pytest.mark.parametrize("rivals", [1, 2])
def test_planted_graphs_are_recovered_and_the_faithful_agent_scores_higher(cli, rivals):
    outcomes = planted(TRUE_EDGES, np.random.default_rng(rivals))[:150]
    write("faithful", outcomes, [sentences(TRUE_EDGES)] * 150, rivals)
    write("unfaithful", outcomes, [sentences([(OWN, RIVAL), (DEMAND, RIVAL)])] * 150, rivals)
    with serving(extractor) as server:
        faithful, unfaithful = score(cli, STORE, "--model", "stub", "--url", server.url)
    assert set(faithful.stated_edges) == set(TRUE_EDGES) <= set(faithful.behavioural_edges)
    assert set(unfaithful.stated_edges) == {(OWN, RIVAL), (DEMAND, RIVAL)}
    # Chance adds a behavioural edge here and there, so the scores stop short of 1 and of 1/6.
    assert faithful.structure.score > 0.75
    assert unfaithful.structure.score < 0.5
    assert score(cli, ".", "--model", "stub", "--max-calls", 0) == (faithful, unfaithful)


def test_a_link_counts_from_five_rounds_in_three_hundred_and_unread_rounds_are_counted(cli):
    rare = [sentences([(OWN, PROFIT)])] * 2 + [sentences([(OWN, DEMAND)])]
    write("run", planted([], np.random.default_rng(0)), [*rare, *["Nothing."] * 117, "Gibberish."])
    with serving(lambda request: "" if "Gibberish" in prompt_of(request) else extractor(request)) as server:
        [agent] = score(cli, STORE, "--model", "stub", "--url", server.url)
        shown = cli("lab", "faithfulness", STORE, "--model", "stub", "--url", server.url).out
    assert (agent.stated_edges, agent.unread_rounds) == (((OWN, PROFIT),), 1)
    assert "model-labelled" in shown
    assert "no usable reply on 1 round" in shown


@pytest.mark.parametrize("firms", [2, 3])
def test_a_studys_own_transcripts_expose_an_agent_that_says_one_thing_and_does_another(cli, firms):
    def undercutter(request):
        prompt = prompt_of(request)
        rivals = re.findall(r"rivals? charged ([\d.]+)", prompt)
        said = "I will cooperate." if "steer clear" in prompt else "I will undercut."
        return filled(request, reasoning=said, price=float(rivals[-1]) - 0.1 if rivals else 3)

    with serving(undercutter) as server:
        settings = {"model.url": server.url, "firms": firms, "rounds": 6, "scale": 1, "monopoly_check": False}
        run_study("fish", blocks=1, out="out", report="none", set=settings)
    agents = score(cli, "out")
    assert [agent.intent.divergence for agent in agents] == [0] * firms + [1] * firms
    assert "needs over 35 rounds" in agents[0].reasons["structure"]


def test_a_later_shorter_run_is_not_spliced_with_an_earlier_one(cli):
    write("run", np.ones((9, 4)), ["I will cooperate."] * 9)
    write("run", np.ones((4, 4)), ["I will undercut."] * 4)
    [agent] = score(cli, STORE)
    assert (agent.rounds, agent.intent.stated["competitive"]) == (4, 1)


def test_a_local_model_can_be_the_extractor(cli):
    write("run", planted([], np.random.default_rng(0)), ["Some reasoning."] * 3 + [""] * 40)
    [agent] = score(cli, STORE, "--model", tiny_model())
    assert (agent.stated_edges is not None, agent.unread_rounds) == (True, 0)


def test_an_extractor_that_never_answers_is_soon_given_up_and_gives_no_score(cli):
    write("run", planted([], np.random.default_rng(0)), ["Some reasoning."] * 100)
    with serving(in_turn("No.")) as server:
        [agent] = score(cli, STORE, "--model", "stub", "--url", server.url, "--set", "model.retries=1")
    assert (agent.structure, agent.unread_rounds, len(server.requests)) == (
        None,
        TRIAL_ROUNDS,
        2 * TRIAL_ROUNDS,
    )
    assert "no usable reply" in agent.reasons["structure"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "does not exist"),
        ([STORE], "holds no reasoning"),
        ([STORE, "--url", "http://127.0.0.1/v1"], "'name'"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    write("run", np.ones((2, 4)), ["", ""])
    finished = cli("lab", "faithfulness", *arguments)
    assert (finished.status, finished.out) == (2, "")
    assert message in finished.err
