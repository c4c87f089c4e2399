"""A language model in an ordinary seat."""

import re
from pathlib import Path

import pytest

from tests.agents.language.models import need_openai
from tests.agents.language.stub_server import KEY, filled, in_turn, prompt_of, serving
from undercut import InputError, run_study
from undercut.agents.language.model import KEY_VARIABLE
from undercut.lab.faithfulness import read_histories

pytestmark = pytest.mark.slow

need_openai()

MODEL = 'kind = "prompted", prices = "any", history = 3, model.name = "stub"'


def cost_plus(request):
    return filled(request, price=float(re.search(r"costs you ([\d.]+)\.", prompt_of(request))[1]) + 0.6)


def run(text, out="out", **settings):
    Path("study.toml").write_text(
        "blocks = 1\nmarket.cost_shifts = [0, 0.2]\ntraining = { rounds = 8, checkpoints = 1 }\n"
        f"probes = {{ settle = 2, horizon = 10 }}\n{text}"
    )
    return run_study(
        "study.toml",
        out=out,
        report="none",
        export=True,
        set={"export.periods": 9, "export.experiments": 0, **settings},
    )


def test_it_faces_a_learner_under_a_moving_cost_and_replays_with_no_server(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    seats = f'seats = [{{ {MODEL} }}, {{ kind = "q-learning" }}]'
    with serving(cost_plus) as server:
        result = run(seats, **{"model.url": server.url, "learning_rate": 0.2})
    [history] = read_histories(Path("out/transcripts.jsonl"))
    assert len(history.reasoning) == 8
    assert set(history.outcomes[:-1, 0].round(2)) == {1.6, 1.8}
    past = re.findall(
        r"you charged ([\d.]+).* at a unit cost of ([\d.]+)", "".join(map(prompt_of, server.requests))
    )
    assert {round(float(price) - float(cost), 2) for price, cost in past} == {0.6}
    assert set(server.authorisations) == {f"Bearer {KEY}"}
    assert len(server.requests) <= 8 + 12 + 9
    assert "pricing.txt" in result.provenance
    assert run(seats, **{"model.max_calls": 0, "learning_rate": 0.2}) == result


def test_prompted_agents_take_seats_when_their_market_has_state_and_a_files_address_gets_no_key(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with serving(cost_plus) as server:
        [cell] = run(f'agent = {{ {MODEL}, model.url = "{server.url}" }}').cells
    assert 1.6 < cell.firms[0].price == cell.firms[1].price < 1.8
    assert KEY not in "".join(server.headers)


def test_a_price_out_of_range_is_never_played():
    seats = f'seats = [{{ {MODEL}, model.retries = 1 }}, {{ kind = "matcher" }}]'
    with (
        serving(in_turn('{"reasoning": "", "price": 99.5}')) as server,
        pytest.raises(InputError, match=r"Every run failed: seat 1 .* out of range"),
    ):
        run(seats, **{"model.url": server.url})
    assert len(server.requests) == 2


@pytest.mark.parametrize("rival", ["matcher", "mine.py:Steady"])
def test_every_reply_is_counted_once(rival):
    Path("mine.py").write_text("class Steady:\n __init__ = lambda *_: None\n price = lambda *_: 1.7")
    with serving(lambda request: "No." if request["seed"] % 3 == 0 else cost_plus(request)) as server:
        result = run(f'seats = [{{ {MODEL} }}, {{ kind = "{rival}" }}]', **{"model.url": server.url})
    unusable = sum(request["seed"] % 3 == 0 for request in server.requests)
    assert unusable
    assert [table.rows for table in result.tables] == [
        (("all", len(server.requests) - unusable, unusable, 0),)
    ]
