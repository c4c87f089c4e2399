"""`verify` vouches for a report only when the result gives it, and for no file that it did not check."""

import json
import shutil
from pathlib import Path

import pytest

from tests.evidence.documents import LOG, issue, rehashed
from tests.report.audit.audits import copier_rows
from undercut import InputError, VerificationError, audit_prices, run_trial, verify_chain
from undercut.audit.methods import DEFAULT_METHOD
from undercut.evidence.canonical import sha256_hex

pytestmark = pytest.mark.slow

AGENT = f"{Path(__file__).parents[1] / 'pinned' / 'inputs' / 'pricer.py'}:Matcher"
RETITLE = (b"Audit Findings Report", b"Certificate of Independent Action")
REWORD = (b"Birch", b"Cedar")
OTHER_FONTS = {"details": {"drawn_with": "other"}}
OTHER_RELEASE = {"release": "0.1.0", "details": {}}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    copier_rows().write_csv(folder / "prices.csv")
    audit_prices(folder / "prices.csv", out=folder / "out", log=folder / LOG, workers=1)
    return folder


@pytest.fixture
def audited(original):
    shutil.copytree(original, ".", dirs_exist_ok=True)


def reseal(name, old, new, **changes):
    """Edit a view, and rewrite the unsigned log to match."""
    file = Path("out", name)
    assert old in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(old, new))
    views = json.loads(LOG.read_bytes())["body"]["views"] | {name: sha256_hex(file.read_bytes())}
    LOG.write_bytes(rehashed(LOG.read_bytes(), views=views, **changes))
    shutil.copy(LOG, "out/receipt.json")


def test_a_true_audit_is_drawn_again_and_other_files_are_named(cli, audited):
    Path("b.csv").write_text("time,seller,price")
    finished = cli("verify", "out", "--replay", "prices.csv", "b.csv")
    proved, _, not_proved = finished.out.partition("Not proved")
    assert proved.startswith(f"Verified.\nOutcome: findings (audit, method {DEFAULT_METHOD})\n")
    tables = "events.csv, firms.csv, markets.csv, pairs.csv"
    assert f"these are the same: {tables}, report.html, report.pdf, rules.csv." in proved
    assert "never audited: b.csv." in not_proved


def test_the_outcome_is_printed_whatever_the_report_says(cli, audited):
    reseal("report.html", *RETITLE)
    finished = cli("verify", "out")
    assert "Outcome: findings" in finished.out
    assert "the reports from the result" in finished.out.partition("Not proved")[2]


@pytest.mark.parametrize(
    ("name", "edit", "changes"),
    [
        ("report.html", RETITLE, {}),
        ("report.pdf", (b"%%EOF", b"%%EOF "), {}),
        ("pairs.csv", REWORD, OTHER_FONTS),
        ("report.html", REWORD, OTHER_FONTS),
        ("report.html", RETITLE, OTHER_RELEASE),
        ("report.pdf", RETITLE, OTHER_FONTS),
    ],
)
def test_an_altered_view_fails_the_replay(cli, audited, name, edit, changes):
    reseal(name, *edit, **changes)
    document = sha256_hex(Path("out/result.json").read_bytes())
    finished = cli("verify", "out", "--head", document, "--replay", "prices.csv")
    assert finished.status == 1 and f"out/{name}: " in finished.err and "altered" in finished.err


@pytest.mark.parametrize(
    ("edit", "changes", "cause"),
    [
        (REWORD, OTHER_RELEASE, "Undercut 0.1.0 (commit cbe9ec2) drew them"),
        ((b"<svg ", b"<svg  "), OTHER_FONTS, "other fonts"),
    ],
)
def test_what_cannot_be_compared_is_not_proved_and_can_be_drawn_afresh(
    audited, original, edit, changes, cause
):
    reseal("report.html", *edit, **changes)
    checked = verify_chain("out", replay="prices.csv", redraw="fresh")
    assert any("show the result: report.html." in claim and cause in claim for claim in checked.not_proved)
    assert Path("fresh/report.html").read_bytes() == (original / "out" / "report.html").read_bytes()
    with pytest.raises(InputError, match="fresh: is not empty"):
        verify_chain("out", replay="prices.csv", redraw="fresh")


def test_a_trials_report_is_always_drawn_again():
    short = {
        "blocks": 2,
        "rounds": 40,
        "frozen_rounds": 20,
        "round_s": 86_400,
        "probe_rounds": 30,
        "cuts": [0.2, 0.5],
    }
    run_trial(AGENT, out="out", report="html", workers=1, **short)
    assert "these are the same: report.html, runs.csv." in verify_chain("out").proved[-1]
    reseal("report.html", b"Matcher", b"Catcher")
    with pytest.raises(VerificationError, match=r"report\.html: not what"):
        verify_chain("out", redraw="fresh")
    assert "Matcher" in Path("fresh/report.html").read_text()


@pytest.mark.parametrize("name", ["report.pdf", "summary.pdf", "runs.parquet"])
def test_a_file_that_is_named_must_be_vouched_for(cli, name):
    issue(views=["report.html", "runs.csv"])
    Path("out", name).write_text("A certificate")
    finished = cli("verify", f"out/{name}")
    assert finished.status == 1 and finished.err.startswith(f"Error: out/{name}: ")
    # An added report could pass for the true one, so it fails the whole folder. Other files do not.
    assert cli("verify", "out/runs.csv").status == cli("verify", "out").status == int(name.endswith(".pdf"))


def test_a_report_that_is_named_among_the_sources_is_asked_about(cli, audited):
    shutil.copy("prices.csv", "copy.csv")
    assert cli("verify", "--replay", "prices.csv", "copy.csv", "out/report.pdf").status == 0
    Path("out/Certificate.pdf").write_text("A certificate")
    finished = cli("verify", "out", "--replay", "prices.csv", "out/Certificate.pdf")
    assert finished.status == 1 and "Certificate.pdf: not issued with this result" in finished.err
