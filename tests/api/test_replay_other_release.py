"""Another release's result replays if its figures are the same, whatever its wording."""

import json
import shutil
from pathlib import Path

import pytest

from tests.evidence.documents import publish
from tests.watch.prices import copier, feed, write_weeks
from undercut import AuditResult, VerificationError, audit_prices, verify_chain

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parents[1]
PRICES = TESTS / "pinned" / "inputs" / "copier-fast.csv.gz"


@pytest.fixture(scope="module")
def audit():
    return audit_prices(PRICES, workers=1).model_dump_json()


@pytest.fixture
def issue(audit, monkeypatch):
    def edited(release, edit):
        edit(fields := json.loads(audit))
        with monkeypatch.context() as patch:
            if release:
                patch.setattr("undercut.evidence.chain.VERSION", release)
            publish(AuditResult.model_validate(fields), "out", lambda digest: {})

    return edited


def reword(fields):
    fields["firms"][0]["summary"] = "Other words."
    fields["reading"]["warnings"].append("One more warning.")


def test_its_wording_is_not_proved_and_stays_out_of_fresh_reports(issue):
    issue("0.2.0", reword)
    verified = verify_chain("out", replay=PRICES, redraw="fresh")
    assert "the same figures, names and statuses" in verified.proved[-1]
    assert "summary, warnings" in verified.not_proved[0] and "commit 925a798" in verified.not_proved[0]
    assert "Other words." not in Path("fresh/firms.csv").read_text()


def test_this_releases_wording_must_be_the_same(issue):
    issue(None, reword)
    with pytest.raises(VerificationError, match=r"firms\[0\]\.summary"):
        verify_chain("out", replay=PRICES)


@pytest.mark.parametrize(
    "edit",
    [
        lambda fields: fields.update(outcome="certificate"),
        lambda fields: fields["firms"][0].update(rises=1),
        lambda fields: fields["firms"][0].update(follower="Some Other Firm"),
        lambda fields: fields["firms"].pop(),
    ],
)
def test_other_figures_fail_and_the_release_to_ask_is_named(issue, edit):
    issue("0.2.0", edit)
    with pytest.raises(VerificationError, match="commit 925a798") as failure:
        verify_chain("out", replay=PRICES)
    assert failure.value.code == "replay_differs"


def test_a_result_that_release_0_2_0_stored_replays():
    stored = shutil.copytree(TESTS / "format1" / "samples-0.2.0", Path("stored"))
    verified = verify_chain(stored / "audit-aac", log=stored / "evidence.jsonl", replay=PRICES)
    assert "gave the same bytes" in verified.proved[-1]


def test_a_watch_that_another_release_began_replays(monkeypatch):
    first, second = write_weeks(copier(), 2)
    with monkeypatch.context() as patch:
        patch.setattr("undercut.evidence.chain.VERSION", "0.2.0")
        patch.setattr("undercut.audit.watch.standing._gaps", lambda *_: ["Old words."])
        feed(first)
    feed(second, report="html")
    proved = verify_chain("w", replay=[first, second]).proved
    assert "the same figures" in proved[-1] and "firms.csv, report.html" in proved[-2]


def test_a_watch_that_only_this_release_kept_must_have_the_same_wording(monkeypatch):
    (first,) = write_weeks(copier(), 1)
    with monkeypatch.context() as patch:
        patch.setattr("undercut.audit.watch.standing._gaps", lambda *_: ["Forged words."])
        feed(first)
    with pytest.raises(VerificationError, match="Forged words"):
        verify_chain("w", replay=first)
