import hashlib
import json
from pathlib import Path

import pytest

from tests.lab.trial.quick import PRICERS, QUICK, SHORT, documented, trial_of, write_agent
from tests.report.browser import HOSTILE_NAMES, check_page, pdf_pages
from undercut import InputError, run_trial
from undercut.report.trial.page import render_trial

pytestmark = pytest.mark.slow


@pytest.fixture
def short():
    Path("market.toml").write_text("\n".join(f"{key} = {value}" for key, value in SHORT.items()))
    return ("--config", "market.toml", "--report", "none")


def test_the_documented_pricer_is_checked_tried_logged_and_verified(cli, short):
    source = documented("pricer.py")
    Path("pricer.py").write_text(source)
    assert cli("trial", "pricer.py:MyPricer", "--check").status == 0
    done = cli("trial", f"{Path.cwd()}/pricer.py:MyPricer", "--out", "trial", *short, "--fail-on", "findings")
    stored = Path("trial/result.json").read_bytes()
    result = json.loads(stored)

    assert (done.status, done.err) == (3, "")
    assert done.out.startswith("Trial Findings Report")
    assert hashlib.sha256(stored).hexdigest() in done.out
    named = ("outcome", "level", "level_ci", "punishes", "profitable_deviation")
    assert [result[name] for name in named] == ["findings", 1, [1, 1], True, False]
    assert result["sources"] == [{"name": "pricer.py", "sha256": hashlib.sha256(source.encode()).hexdigest()}]
    assert str(Path.cwd()).encode() not in stored
    assert cli("verify", "trial").status == 0


def test_the_seed_alone_decides_the_bytes(cli, short):
    # It draws on a global generator, and keeps a count that outlives its instances.
    agent = write_agent(
        "import random; Agent.n = getattr(Agent, 'n', 0) + 1; "
        "return 1.4 + random.random() / 9 + Agent.n % 7 / 99"
    )

    def stored(name, *options):
        assert cli("trial", agent, "--out", name, *short, "--blocks", 3, *options).status == 0
        return Path(name, "result.json").read_bytes()

    assert stored("one", "--workers", 1) == stored("three", "--workers", 3)
    assert json.loads(stored("other", "--seed", 2))["level"] != json.loads(stored("one"))["level"]


def test_siblings_are_imported_and_hashed_by_file_or_by_module():
    Path("firm").mkdir()
    Path("firm/rate_card.py").write_text("PRICE = 1.9")
    agent = write_agent("import rate_card; return rate_card.PRICE", "firm/random.py")
    assert [source.name for source in run_trial(agent, **QUICK).sources] == ["random.py", "rate_card.py"]
    write_agent("pass", "my_agent.py")
    assert [source.name for source in run_trial("my_agent:Agent", **QUICK).sources] == ["my_agent.py"]


def test_without_out_nothing_is_written_or_printed(capfd):
    result = run_trial(f"{PRICERS}:Talkative", **QUICK)
    assert repr(result) == "<TrialResult: pricers.py:Talkative: findings, level 0.88>"
    assert result.to_frame()["block"].to_list() == [1, 2]
    assert (list(Path().iterdir()), capfd.readouterr().out) == ([], "")
    with pytest.raises(InputError, match="Give out=FOLDER too"):
        run_trial(f"{PRICERS}:Talkative", log="log.jsonl")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((), "--out DIR"),
        (("--out", "x", "--report", "docx"), "html, pdf"),
        (("--out", "x", "--workers", 0), "'workers'"),
        (("--out", "x", "--fail-on", "x"), "--fail-on takes"),
        (("--out", "x", "--config", "absent.toml"), "absent.toml: cannot be read"),
    ],
)
def test_bad_usage(cli, options, said):
    done = cli("trial", f"{PRICERS}:Grim", *options)
    assert (done.status, said in done.err) == (2, True)


def test_the_page_draws_and_keeps_a_name_as_text():
    result = trial_of("Grim", rival=["visible", "hidden"], opponents=["trigger"])
    name = " ".join(HOSTILE_NAMES)
    result = result.model_copy(update={"agent": result.agent.model_copy(update={"name": name})})
    Path("report.html").write_bytes(render_trial(result, "0" * 64, {"html"})["report.html"])
    text = check_page("report.html", charts=6)
    assert all(words in text for words in (name, "It punishes", "Against other algorithms"))


def test_page_one_tells_counsel_the_outcome_and_what_was_not_tested():
    result = trial_of("Unseeded")
    first = pdf_pages(render_trial(result, "ab" * 32, {"pdf"})["report.pdf"])[0]
    for words in ("Inconclusive Trial Report", "Not testable", "What would settle it", "Limits", "ab" * 32):
        assert words in first
