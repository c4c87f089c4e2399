"""A folder of the app in format 1, on simulated prices. Every release must open it: never regenerate it."""

import json
import shutil
from pathlib import Path

import pytest

from undercut import verify_chain
from undercut.app.index import index_stored_audit, open_index
from undercut.app.survey import last_survey, take_survey
from undercut.app.wording import APP
from undercut.app.workspace import CASE_FILE, Workspace, prepare_folder
from undercut.core.runner import silent

SAMPLE = Path(__file__).with_name("format1")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(prepare_folder(shutil.copytree(SAMPLE, tmp_path / "work")).root)


def test_every_case_opens_whole_with_its_files(workspace):
    cases = workspace.cases()
    assert [case.kind for case in cases] == ["verification", "watch", "audit"]
    for case in cases:
        stored = json.loads((SAMPLE / "app" / str(case.number) / CASE_FILE).read_bytes())
        assert case.model_dump(mode="json", exclude_unset=True) == stored
        sizes = [workspace.storage.path(case, upload).stat().st_size for upload in case.uploads]
        assert sizes == [upload["size"] for upload in stored["uploads"]]


def test_a_message_that_was_stored_as_text_is_shown_as_it_is(workspace):
    said = "letter.zip: is damaged, or is not a zip that opens without a password."
    assert APP.word(workspace.get(3).job.reason) == said


def test_the_stored_answers_still_read_a_draft_s_files(workspace):
    draft = workspace.get(2)
    take_survey(workspace.storage, draft, silent)
    survey = last_survey(workspace.storage, draft)
    assert (survey.problem, survey.firm_count, survey.timezone) == ("", 2, "Europe/Paris")


@pytest.mark.slow
def test_the_audit_verifies_and_is_explored_with_its_prices(workspace):
    audit, storage = workspace.get(1), workspace.storage
    assert verify_chain(storage.result(audit), log=storage.log).outcome == audit.outcome == "findings"
    index_stored_audit(storage, audit, silent)
    with open_index(storage, audit) as index:
        assert index.row("pairs", 1)["follower_name"] == "Birch"
        assert index.rows("SELECT sum(row_count) FROM outlets")[0][0] == 400


@pytest.mark.slow
def test_a_withdrawn_methods_audit_is_explored_with_its_prices(workspace):
    audit, storage, tests = workspace.get(1), workspace.storage, SAMPLE.parents[1]
    shutil.rmtree(storage.result(audit))
    shutil.copytree(tests / "format1/samples-0.2.0/audit-undercut-1", storage.result(audit))
    shutil.copy(tests / "pinned/inputs/copier-fast.csv.gz", storage.path(audit, audit.uploads[0]))
    index_stored_audit(storage, audit, silent)
    with open_index(storage, audit) as index:
        assert index.rows("SELECT sum(row_count) FROM outlets")[0][0] > 0
