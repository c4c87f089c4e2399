"""Servers that differ from OpenAI's, played as their sources and trackers describe them."""

import json
from pathlib import Path

import pytest

from tests.agents.language.models import need_openai
from tests.agents.language.stub_server import (
    GOOD,
    KEY,
    Http,
    client,
    completion,
    filled,
    in_turn,
    price_of,
    prompt_of,
    questions,
    serving,
)
from undercut import InputError, UndercutError, run_study, run_trial
from undercut.agents.language.model import KEY_VARIABLE, ModelError, ModelSettings
from undercut.agents.language.prompted import prompted_pricer

pytestmark = pytest.mark.slow

need_openai()

NO_TEMPERATURE = "Unsupported value: 'temperature' does not support 0 with this model."
OVERFLOW = "the request exceeds the available context size, try increasing it"


def refusal(message, status=400):
    return Http(status, {"error": {"message": message}})


def counted(text, read, written=9):
    return Http(body=completion(text) | {"usage": {"prompt_tokens": read, "completion_tokens": written}})


def mistral(request):
    unknown = sorted(request.keys() & {"max_completion_tokens", "seed"})
    detail = [{"loc": ["body", name], "msg": "Extra inputs are not permitted"} for name in unknown]
    return Http(422, {"object": "error", "message": {"detail": detail}}) if unknown else GOOD


def reasoner(request):
    return refusal(NO_TEMPERATURE) if request.get("temperature", 1) != 1 else filled(request, price=1.92)


def with_context(tokens, cuts):
    def answer(request):
        length = len(prompt_of(request)) // 2
        if length > tokens and not cuts:
            return refusal(OVERFLOW)
        return counted(filled(request, price=1.5), min(length, tokens))

    return answer


def fish(server, rounds=60, **more):
    study = Path("fish.toml")
    study.write_text(
        f'name = "fish"\nblocks = 1\n[training]\nrounds = {rounds}\ncheckpoints = 1\n'
        '[agent]\nkind = "prompted"\nprices = "any"\n'
        f'[agent.model]\nname = "stub"\nurl = "{server.url}"\n'
    )
    return run_study(study, out="out", report="none", **more)


def test_nothing_meant_for_another_service_is_sent(monkeypatch):
    custom = ["Authorization: Bearer secret", "X-Gateway: secret", "User-Agent: secret", "Host: secret"]
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "\n".join(custom))
    for name in ("ORG_ID", "PROJECT_ID", "API_KEY", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with serving(in_turn(GOOD)) as server:
        client(server).ask(questions())
    assert server.authorisations == [f"Bearer {KEY}"]
    assert "secret" not in server.headers[0]


def test_the_key_does_not_follow_a_redirect_elsewhere(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with serving(in_turn(GOOD)) as other, serving(in_turn(Http(307, {}, {"Location": other.url}))) as server:
        [response] = client(server).ask(questions())
    assert (price_of(response), other.authorisations) == (1.75, [None])


def test_a_422_names_the_settings_that_mend_it():
    with serving(mistral) as server:
        with pytest.raises(ModelError, match="Extra inputs are not permitted") as failure:
            client(server).ask(questions())
        assert "model.rename.max_completion_tokens=max_tokens" in str(failure.value)
        assert "model.rename.seed=random_seed" in str(failure.value)
        client(server, rename={"max_completion_tokens": "max_tokens", "seed": "random_seed"}).ask(questions())
    assert server.requests[-1]["max_tokens"] == 1024 and "random_seed" in server.requests[-1]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (refusal(OVERFLOW), "available context size.*larger context"),
        (refusal("maximum context length is 4096 tokens; lower max_completion_tokens"), "larger context"),
        (refusal("Context size has been exceeded.", 500), "larger context"),
        (refusal(NO_TEMPERATURE), "does not support 0.*model.omit=temperature"),
        (refusal("credit is used up", 402), "credit is used up.*would fail again"),
        (refusal("model not loaded"), "model not loaded.*would fail again"),
        (refusal("model not loaded", 200), "model not loaded"),
        (refusal(f"Region not served for {KEY[:8]}...{KEY[-4:]}", 403), r"\(Region not served for \[key\]\)"),
        (counted(GOOD, 9, 2000), "wrote 2,000 tokens.*model.rename.max_completion_tokens=max_tokens"),
    ],
)
def test_the_servers_own_reason_chooses_the_remedy(monkeypatch, fault, message):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with serving(in_turn(fault)) as server, pytest.raises(ModelError, match=message) as failure:
        client(server, http_retries=0).ask(questions())
    assert "json_schema" not in str(failure.value) and "again later" not in str(failure.value)


@pytest.mark.parametrize(
    "settings", [{"omit": "top_p"}, {"rename": {"seed": "model"}}, {"rename": {"x": "y"}}]
)
def test_only_the_parameters_sent_can_be_omitted_or_renamed(settings):
    with pytest.raises(InputError, match=r"omit|rename"):
        ModelSettings.parse({"name": "stub", **settings})


def test_a_trial_learns_in_one_call_that_frozen_requests_are_refused():
    brief = {"blocks": 2, "rounds": 4, "frozen_rounds": 4, "probe_rounds": 8, "cuts": [0.5], "opponents": []}
    brief |= {"matching": "fixed", "rival": "visible", "timeout_s": 60, "workers": 1}
    with serving(reasoner) as server:
        model = {"name": "stub", "url": server.url}
        with pytest.raises(InputError, match=r"model\.omit=temperature"):
            run_trial(prompted_pricer(model=model, history=1), **brief)
        assert len(server.requests) == 1
        result = run_trial(prompted_pricer(model=model | {"omit": ["temperature"]}, history=1), **brief)
    assert result.level == 1 and not any("temperature" in request for request in server.requests[1:])


@pytest.mark.parametrize(("cuts", "message"), [(True, "reads only 2,048 tokens"), (False, "context size")])
def test_a_study_learns_before_its_first_round_that_the_history_will_not_fit(cuts, message):
    with serving(with_context(2048, cuts)) as server, pytest.raises(UndercutError, match=message):
        fish(server)
    assert len(server.requests) <= 2 and not Path("out/transcripts.jsonl").read_text()


@pytest.mark.parametrize("cuts", [True, False])
def test_a_history_that_only_just_fits_is_played_and_replays_with_no_call(cuts):
    with serving(with_context(10**6, cuts)) as server:
        fish(server, 40)
    longest = max(
        len(json.loads(line)["prompt"]) for line in Path("out/transcripts.jsonl").read_text().splitlines()
    )
    Path("out/transcripts.jsonl").unlink()
    with serving(with_context(longest // 2 + 40, cuts)) as server:
        fish(server, 40, set={"model.omit": "seed,temperature"})
        paid = len(server.requests)
        fish(server, 40, set={"model.omit": ["temperature", "seed"]})
    assert 80 < paid == len(server.requests) <= 83


def test_notes_that_outgrow_the_context_stop_the_run_and_no_reply_to_a_cut_prompt_is_kept():
    def answer(request):
        notes = filled(request, price=1.5, plans="and so on " * 60 * len(server.requests))
        return counted(notes, min(len(prompt_of(request)) // 2, 2048))

    with serving(answer) as server, pytest.raises(UndercutError, match="drops the rest"):
        fish(server, 10, set={"notes": "plans"})
    kept = [
        len(json.loads(line)["prompt"]) // 2
        for line in Path("out/transcripts.jsonl").read_text().splitlines()
    ]
    assert 1000 < max(kept) <= 2048
