"""The client against a real llama.cpp server, which these tests start on 127.0.0.1."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.agents.language.gguf_file import write_gguf
from tests.agents.language.models import need_openai, small_model
from undercut import UndercutError, run_study
from undercut.agents.language.model import KEY_VARIABLE
from undercut.agents.language.transcripts import read_exchanges

pytestmark = pytest.mark.slow

KEY = "a-key-for-this-test"
START_TIMEOUT_S = 120


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    need_openai()
    pytest.importorskip("gguf", reason="needs the 'dev' extra")
    if not shutil.which("llama-server"):
        pytest.skip("llama.cpp's llama-server is not on PATH")
    folder = tmp_path_factory.mktemp("llama")
    write_gguf(small_model(), folder / "model.gguf")
    command = ["llama-server", "--model", folder / "model.gguf", "--host", "127.0.0.1", "--port", "0"]
    command += ["--threads", "1", "--ctx-size", "2048", "--parallel", "1"]
    environment = os.environ | {"LLAMA_API_KEY": KEY}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=environment) as server,
    ):
        try:
            yield _address(server, folder / "log")
        finally:
            server.kill()
    (folder / "model.gguf").unlink()


def _address(server, log):
    deadline = time.monotonic() + START_TIMEOUT_S
    while server.poll() is None and time.monotonic() < deadline:
        if found := re.search(r"server is listening on (http://127\.0\.0\.1:\d+)\s", log.read_text()):
            return f"{found[1]}/v1"
        time.sleep(0.1)
    pytest.fail(f"llama-server did not start:\n{log.read_text()}")


def study(url, **settings):
    cell = {"matching": "fixed", "rival": "visible", "schedule": "every-20", "agents": 2, "rounds": 2}
    model = {"model.name": "smollm2", "model.url": url}
    return run_study("partners-prompted", blocks=1, out="out", report="none", set=cell | model | settings)


def test_the_server_keeps_a_small_model_to_the_list_of_prices(url, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    result = study(url)
    assert 1.33 < result.cells[0].measures["price"].mean < 2.07
    assert [exchange.problem for exchange in read_exchanges(Path("out/transcripts.jsonl"))] == [None] * 4


def test_a_reply_that_the_server_cuts_off_is_not_used(url, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with pytest.raises(UndercutError, match="cut off"):
        study(url, **{"model.max_tokens": 2, "model.retries": 0})


def test_a_wrong_key_is_reported(url, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "another-key")
    with pytest.raises(UndercutError, match=f"answered 401 .* {KEY_VARIABLE}"):
        study(url)
