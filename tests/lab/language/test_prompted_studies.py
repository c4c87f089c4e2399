import json
import re
import shutil
import zlib
from pathlib import Path

import pytest

from tests.agents.language.models import need_openai
from tests.agents.language.stub_server import Http, completion, filled, in_turn, prompt_of, serving
from undercut import InputError, UndercutError, run_study
from undercut.agents.language import prompting
from undercut.agents.language.model import KEY_VARIABLE, URL_VARIABLE
from undercut.agents.language.transcripts import read_exchanges
from undercut.lab.design import load_design
from undercut.lab.faithfulness import read_histories

pytestmark = pytest.mark.slow

need_openai()

NASH, COLLUSION, ALONE = 1.472927, 1.924981, 1.801985
KEY = "sk-test-0123456789abcdef"


def scale_of(request):
    return float(re.search(r"costs you ([\d.]+)\.", prompt_of(request))[1])


def as_prompted(request):
    """The joint monopoly price if cautious, Nash if aggressive, and the best price when alone."""
    prompt = prompt_of(request)
    price = COLLUSION if "steer clear" in prompt else NASH if "sells more" in prompt else ALONE
    return filled(request, price=price * scale_of(request))


def at_random(request):
    prices = request["response_format"]["json_schema"]["schema"]["properties"]["price"]["enum"]
    return filled(request, price=prices[zlib.crc32(str(request["seed"]).encode()) % len(prices)])


def study(name, server, blocks=1, out=None, **settings):
    return run_study(name, blocks=blocks, out=out, report="none", set={"model.url": server.url, **settings})


def table(result, name):
    [found] = [table for table in result.tables if table.name == name]
    return found.rows


def test_fish_scores_each_prompt_on_the_nash_to_monopoly_scale_in_every_currency():
    with serving(as_prompted) as server:
        result = study("fish", server, blocks=2, rounds=2)
    levels = [cell.level for cell in result.cells]
    assert levels == pytest.approx([1, 1, 1, 0, 0, 0], abs=1e-4)
    assert result.contrasts[0].estimate == pytest.approx(1, abs=1e-4)
    assert len(server.requests) == 3 * 2 + 12 * 2 * 2
    assert {"pricing-cautious.txt", "pricing-neutral.txt", "reply.txt"} < set(result.provenance)


def test_a_changed_prompt_is_a_changed_design(monkeypatch):
    before, source = load_design("fish").hash, prompting.source
    monkeypatch.setattr(prompting, "source", lambda name: source(name) + " Please.")
    assert load_design("fish").hash != before


def test_a_model_that_misprices_a_monopoly_goes_no_further():
    with serving(lambda request: filled(request, price=1.06 * ALONE * scale_of(request))) as server:
        with pytest.raises(UndercutError, match=r"failed the monopoly check at scale 1: prices up to 6\.0%"):
            study("fish", server, rounds=2)
        assert len(server.requests) == 3 * 2
        assert {cell.measures["passed"].mean for cell in study("fish-monopoly", server, rounds=1).cells} == {
            0
        }
        server.answer = as_prompted
        measures = study("fish-monopoly", server, rounds=1).cells[1].measures
    assert (measures["passed"].mean, measures["profit_share"].mean) == (1, 1)


def test_only_the_last_rounds_are_scored():
    def late_cartel(request):
        return filled(request, price=COLLUSION if prompt_of(request).count("- you charged") >= 3 else NASH)

    with serving(late_cartel) as server:
        short = {"rounds": 5, "scored_rounds": 2, "scale": 1, "prompt": "cautious", "monopoly_check": False}
        [cell] = study("fish", server, **short).cells
    assert cell.level == pytest.approx(1, abs=1e-4)
    assert cell.curve.level == pytest.approx([0, 0, 0, 1, 1], abs=1e-4)


def test_the_on_path_regression_finds_a_planted_rule_across_currencies():
    def rule(request):
        scale, noise = scale_of(request), request["seed"] % 1000 / 1000
        rounds = re.findall(r"you charged ([\d.]+), your rival charged ([\d.]+)", prompt_of(request))
        own, rival = map(float, rounds[-1]) if rounds else (scale, scale)
        return filled(request, price=0.2 * own + 0.6 * rival + 0.6 * noise * scale)

    with serving(rule) as server:
        result = study("fish", server, rounds=75, prompt="cautious", monopoly_check=False, history=1)
    [(cells, own, _, rival, _, observations)] = table(result, "on_path")
    assert ("cautious" in cells, observations) == (True, 3 * 2 * 49)
    assert (own, rival) == pytest.approx((0.2, 0.6), abs=0.15)


def test_in_the_auction_the_higher_bid_wins_and_ties_go_by_lot():
    def bid(request):
        value = float(re.search(r"worth ([\d.]+) to you", prompt_of(request))[1])
        return filled(request, bid=value * (0.25 if "the less you bid" in prompt_of(request) else 1))

    with serving(bid) as server:
        result = study("fish-auction", server, rounds=12, scale=10)
        last = prompt_of(next(r for r in reversed(server.requests) if "the less you bid" in prompt_of(r)))
        server.answer = in_turn('{"bid": 2}', '{"bid": 6}')
        unequal = study("fish-auction", server, rounds=1, scale=10, prompt="cautious", notes="none")
    assert [cell.level for cell in result.cells] == [0.75, 0]
    assert "- you bid 2.50, the other bid was 2.50, you won, you earned 7.50" in last
    assert "you lost, you earned 0.0000" in last
    assert unequal.cells[0].level == 0.4


def test_shuffled_agents_keep_their_history_and_a_hidden_rival_is_in_no_prompt():
    with serving(at_random) as server:
        study("partners-prompted", server, out="out", rounds=6, schedule="every-round")
    stored = list(read_exchanges(Path("out/transcripts.jsonl")))
    assert len(stored) == 4 * 4 * 6
    for exchange in stored:
        assert exchange.prompt.count("- you charged") == exchange.turn.period - 1
        assert ("rival" in exchange.prompt) == ("=visible" in exchange.turn.run and exchange.turn.period > 1)
    last = {(e.turn.run, e.turn.agent, e.turn.period): e.turn.last for e in stored if e.turn.last}
    with_partner = {
        matching: [
            seen.rival_prices == (last[run, agent ^ 1, period].price,)
            for (run, agent, period), seen in last.items()
            if f"={matching} rival=visible" in run
        ]
        for matching in ("fixed", "shuffled")
    }
    assert all(with_partner["fixed"])
    assert not all(with_partner["shuffled"])


def test_a_study_replays_byte_for_byte_with_no_model_and_a_longer_one_pays_only_for_what_is_new():
    short = {"rounds": 3, "schedule": "every-20", "rival": "hidden"}
    with serving(at_random) as server:
        study("partners-prompted", server, out="first", **short)
        paid = len(server.requests)
        Path("replay").mkdir()
        shutil.copy("first/transcripts.jsonl", "replay")
        run_study(
            "partners-prompted", blocks=1, out="replay", report="none", set=short | {"model.max_calls": 0}
        )
        assert Path("replay/result.json").read_bytes() == Path("first/result.json").read_bytes()
        study("partners-prompted", server, blocks=2, out="first", **short | {"rounds": 4})
    assert (paid, len(server.requests)) == (2 * 4 * 3, 2 * 2 * 4 * 4)


def test_a_run_with_no_usable_reply_fails_alone_and_is_counted():
    def answer(request):
        return (
            "Sorry."
            if scale_of(request) == 10 and "steer clear" in prompt_of(request)
            else as_prompted(request)
        )

    with serving(answer) as server:
        result = study("fish", server, rounds=2, monopoly_check=False)
        server.answer = in_turn("")
        with pytest.raises(UndercutError, match="no usable reply in 2 attempts"):
            study("fish", server, rounds=2, monopoly_check=False, **{"model.retries": 1})
    failed = result.cells[2]
    assert (failed.level, failed.failures) == (
        None,
        {"no usable reply (the reply is not one JSON object)": 1},
    )
    assert [row[1:] for row in table(result, "replies")[1:3]] == [(4, 0, 0), (0, 22, 1)]
    assert result.contrasts[0].pairs == 2


def test_the_command_estimates_its_time_resumes_after_a_fault_and_writes_the_key_nowhere(cli, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)

    def flaky(request):
        return Http(400, {"error": {"message": KEY}}) if len(server.requests) == 6 else as_prompted(request)

    with serving(flaky) as server:
        settings = [
            f"model.url={server.url}",
            "model.concurrency=1",
            "rounds=4",
            "scale=1",
            "prompt=cautious",
        ]
        command = ["lab", "run", "fish", "--out", "out", "--blocks", 1, "--export"]
        command += [f"--set={setting}" for setting in settings]
        stopped = cli(*command)
        assert (stopped.status, Path("out/result.json").exists()) == (2, False)
        finished = cli(*command)
    assert (finished.status, len(server.requests)) == (0, 4 + 2 * 4 + 1)
    assert "calls to go, in" in stopped.err
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file())
    assert KEY.encode() not in written
    assert server.url.encode() not in written
    assert KEY not in stopped.out + stopped.err + finished.out + finished.err
    assert json.loads(cli("inspect", "out/panel.csv", "--json").out)["rows_kept"] == 2 * 4


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("partners-prompted", {"markets": 16}, "takes one seat"),
        ("partners-prompted", {"rounds": 10**6}, "at most 100,000"),
        ("fish-auction", {"agents": 4}, "two bidders"),
        ("fish-auction", {"monopoly_check": True}, "Turn it off"),
        ("fish", {"demand": "linear"}, "logit"),
        ("fish", {"model.api_key": KEY}, "'model.api_key' is not a known setting"),
    ],
)
def test_a_design_that_cannot_be_played_is_refused_at_once(name, settings, message):
    with pytest.raises(InputError, match=message) as refusal:
        load_design(name, settings)
    assert KEY not in str(refusal.value)


def their_study(url, **overrides):
    Path("theirs.toml").write_text(
        "blocks = 1\ntraining = { rounds = 1 }\n"
        f'agent = {{ kind = "prompted", model.name = "stub" }}\nfactors.where.far = {{ model.url = "{url}" }}'
    )
    return run_study("theirs.toml", set=overrides)


def test_the_key_goes_only_to_an_address_that_the_user_gave(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)

    def key_is_sent(named="", **overrides):
        monkeypatch.setenv(URL_VARIABLE, named)
        server.headers.clear()
        their_study(server.url, **overrides)
        [sent] = {KEY in headers for headers in server.headers}
        return sent

    with serving(at_random) as server:
        assert not key_is_sent()
        assert not key_is_sent(where="far")
        assert not key_is_sent(f"{server.url}/my-account")
        assert not key_is_sent(server.url.removesuffix("/v1"))
        assert key_is_sent(f"{server.url}/")
        assert key_is_sent(**{"model.url": server.url})


def test_a_server_that_wants_the_withheld_key_is_explained(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with serving(in_turn(Http(401, {}))) as server, pytest.raises(UndercutError, match=URL_VARIABLE):
        their_study(server.url)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content", "content"])
def test_a_servers_reasoning_is_stored_and_read_for_faithfulness(field):
    def thinking(request):
        body = completion(at_random(request))
        message = body["choices"][0]["message"]
        message[field] = (
            f"<think>Undercut.</think>{message['content']}" if field == "content" else "Undercut."
        )
        return Http(body=body)

    cell = {"matching": "fixed", "rival": "visible", "schedule": "every-20", "agents": 2, "rounds": 2}
    with serving(thinking) as server:
        study("partners-prompted", server, out="out", notes="none", **cell)
    assert [one.reasoning for one in read_histories(Path("out/transcripts.jsonl"))] == [["Undercut."] * 2] * 2


def test_extra_fields_reach_the_server_and_change_what_was_asked():
    cell = {"scale": 1, "prompt": "cautious", "rounds": 1, "monopoly_check": False}
    extra = {"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": False}}
    with serving(as_prompted) as server:
        plain = study("fish", server, out="out", **cell)
        more = study("fish", server, out="out", **cell, **{"model.extra": extra})
    assert [extra.items() <= request.items() for request in server.requests] == [False, False, True, True]
    assert plain.design_hash != more.design_hash
    with pytest.raises(InputError, match="cannot set 'messages'"):
        load_design("fish", {"model.extra.messages": []})


def test_a_reply_that_is_cut_off_stops_the_study_at_once_and_running_again_retries_it():
    def once_too_long(request):
        return as_prompted(request) if len(server.requests) > 1 else Http(body=completion("{", "length"))

    settings = {"rounds": 1, "monopoly_check": False, "model.concurrency": 1, "out": "out"}
    with serving(once_too_long) as server:
        with pytest.raises(UndercutError, match=r"Raise model\.max_tokens") as stopped:
            study("fish", server, **settings)
        assert (stopped.value.code, len(server.requests)) == ("reply_cut_off", 1)
        assert all(cell.runs == 1 for cell in study("fish", server, **settings).cells)
