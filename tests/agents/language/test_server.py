import logging
import threading
import traceback
from pathlib import Path

import pytest

from tests.agents.language.models import need_openai
from tests.agents.language.stub_server import (
    GOOD,
    KEY,
    STORE,
    Http,
    client,
    completion,
    in_turn,
    price_of,
    prompt_of,
    questions,
    serving,
)
from undercut.agents.language.client import ModelClient
from undercut.agents.language.model import KEY_VARIABLE, ModelError, ModelSettings
from undercut.agents.language.transcripts import Transcripts, read_exchanges
from undercut.core.errors import InputError

pytestmark = pytest.mark.slow

need_openai()

SOON = {"Retry-After": "0.01"}


def test_the_request_names_the_model_and_constrains_the_price():
    with serving(in_turn(GOOD)) as server:
        [response] = client(server, temperature=0.3, max_tokens=50).ask(questions())
    [request] = server.requests
    assert price_of(response) == 1.75
    assert (request["model"], request["temperature"], request["max_completion_tokens"]) == ("stub", 0.3, 50)
    assert request["response_format"]["json_schema"]["schema"]["properties"]["price"]["enum"] == [
        1.5,
        1.75,
        2,
    ]


def test_the_schema_can_be_left_out_for_a_server_that_refuses_it():
    with serving(in_turn(f"Certainly!\n```json\n{GOOD}\n```")) as server:
        [response] = client(server, json_schema=False).ask(questions())
    assert price_of(response) == 1.75
    assert "response_format" not in server.requests[0]


def test_after_a_429_the_client_waits_as_long_as_it_is_told():
    # The client's own first back-off is at most half a second.
    with serving(in_turn(Http(429, {}, {"Retry-After": "1"}), GOOD)) as server:
        [response] = client(server).ask(questions())
    assert price_of(response) == 1.75
    assert server.arrivals[1] - server.arrivals[0] >= 1


@pytest.mark.parametrize("fault", [Http(500, {}), Http(body=completion('{"price": 2}'), delay_s=2.5)])
def test_a_server_error_or_a_time_out_is_tried_again(fault):
    with serving(in_turn(fault, GOOD)) as server:
        [response] = client(server, timeout_s=1).ask(questions())
    assert (price_of(response), response.problems, len(server.requests)) == (1.75, (), 2)


@pytest.mark.parametrize(
    ("fault", "requests", "message"),
    [
        (Http(500, {"error": {"message": "out of memory"}}, SOON), 3, "500 .out of memory"),
        (Http(429, {}, SOON), 3, "Lower model.concurrency"),
        (Http(429, {}, {"Retry-After": "3600"}), 1, "429"),
        (Http(404, b"no such page"), 1, "ends in /v1"),
        (Http(400, {"error": {"message": "bad response_format"}}), 1, "json_schema=false"),
        (Http(200, b"<html>a login page</html>"), 1, "did not answer with a chat completion"),
    ],
)
def test_a_lasting_fault_stops_with_its_remedy(fault, requests, message):
    with serving(in_turn(fault)) as server, pytest.raises(ModelError, match=message):
        client(server, http_retries=2).ask(questions())
    assert len(server.requests) == requests


def test_a_server_that_is_too_slow_or_gone_is_named():
    with (
        serving(in_turn(Http(delay_s=0.5))) as server,
        pytest.raises(ModelError, match="did not answer within"),
    ):
        client(server, timeout_s=0.05, http_retries=0).ask(questions())
    with pytest.raises(ModelError, match=f"No server answers at {server.url}"):
        client(server, http_retries=0).ask(questions())


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ("", "empty"),
        (None, "empty"),
        (Http(body={"choices": []}), "empty"),
        ('{"price": 1.', "not one JSON object"),
        ('{"price": 1.6}', "not on the list"),
    ],
)
def test_an_unusable_reply_is_stored_counted_and_asked_again(reply, problem):
    with serving(in_turn(reply, GOOD)) as server:
        [response] = client(server).ask(questions())
    first, second = read_exchanges(STORE)
    assert price_of(response) == 1.75
    assert response.problems == (first.problem,)
    assert problem in first.problem
    assert (second.attempt, second.problem) == (1, None)
    assert server.requests[0]["seed"] != server.requests[1]["seed"]


def test_no_price_is_invented_when_every_reply_is_unusable():
    with serving(in_turn("I would rather not say.")) as server:
        [response] = client(server).ask(questions())
    assert (response.answer, len(response.problems), len(server.requests)) == (None, 11, 11)


def test_requests_run_together_and_answers_keep_their_order():
    all_waiting = threading.Barrier(3, timeout=20)

    def answer(request):
        all_waiting.wait()
        return f'{{"price": {1.5 + 0.25 * int(prompt_of(request)[-1])}}}'

    with serving(answer) as server:
        responses = client(server, concurrency=3, http_retries=0).ask(questions(3))
    assert [price_of(response) for response in responses] == [1.5, 1.75, 2.0]


def test_the_cap_stops_the_calls_and_a_second_run_pays_only_for_the_rest():
    with serving(in_turn(GOOD)) as server:
        with pytest.raises(ModelError, match="after 3 calls"):
            client(server, max_calls=3).ask(questions(5))
        assert len(server.requests) == 3
        assert len(client(server, max_calls=3).ask(questions(5))) == 5
    assert len(server.requests) == 5


def test_replies_that_arrived_before_a_fault_are_kept():
    with serving(in_turn(GOOD, GOOD, Http(401, {}))) as server, pytest.raises(ModelError):
        client(server, concurrency=1).ask(questions(6))
    assert (len(list(read_exchanges(STORE))), len(server.requests)) == (2, 3)


def test_a_replay_needs_no_server_and_repeats_the_retries():
    with serving(in_turn("", GOOD)) as server:
        first = client(server, concurrency=1).ask(questions(2))
    replay = ModelClient(ModelSettings(name="stub", max_calls=0), Transcripts(STORE))
    assert replay.ask(questions(2)) == first
    with pytest.raises(ModelError, match="A reply is missing"):
        replay.ask(questions(3))


def test_a_store_that_cannot_be_written_fails_before_any_call():
    Path("taken").write_text("a file, not a folder")
    with serving(in_turn(GOOD)) as server, pytest.raises(OSError):
        ModelClient(ModelSettings(name="stub", url=server.url), Transcripts(Path("taken") / STORE)).ask(
            questions()
        )
    assert server.requests == []


@pytest.mark.parametrize("status", [400, 401, 500])
def test_the_key_reaches_the_server_and_nothing_else(status, monkeypatch, caplog, capfd):
    monkeypatch.setenv(KEY_VARIABLE, f" {KEY}\n")
    caplog.set_level(logging.DEBUG)
    echo = in_turn(f"Your key is {KEY}", Http(status, {"error": {"message": f"Bad key {KEY}"}}))
    with serving(echo) as server, pytest.raises(ModelError) as failure:
        client(server, http_retries=0).ask(questions())
    assert server.authorisations == [f"Bearer {KEY}"] * 2
    assert "Your key is [key]" in STORE.read_text()
    shown = [*traceback.format_exception(failure.value), caplog.text, *capfd.readouterr(), STORE.read_text()]
    assert KEY not in "".join(shown)


def test_the_key_for_another_service_is_not_sent(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    with serving(in_turn(GOOD)) as server:
        client(server).ask(questions())
    assert server.authorisations == ["Bearer no-key"]


def test_a_mangled_key_is_refused_unquoted(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\nsecond line")
    with serving(in_turn(GOOD)) as server, pytest.raises(InputError, match="Copy the key again") as failure:
        client(server).ask(questions())
    assert KEY not in str(failure.value)


@pytest.mark.parametrize(
    "url", [f"http://me:{KEY}@127.0.0.1/v1", f"http://127.0.0.1/v1?key={KEY}", KEY, "", "http://127.0.0.1:x"]
)
def test_an_address_that_is_malformed_or_holds_a_secret_is_refused_unquoted(url):
    with pytest.raises(InputError, match="'url'") as failure:
        ModelSettings.parse({"name": "stub", "url": url})
    assert KEY not in str(failure.value)


def test_there_is_no_default_address():
    assert ModelSettings(name="any").url is None
