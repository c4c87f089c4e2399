"""Jobs, run here as a worker process would run them."""

import shutil
import zipfile
from pathlib import Path
from threading import Event

import pytest

from tests.watch.prices import between, copier
from undercut import verify_chain, watch_prices
from undercut.app.bundle import write_bundle
from undercut.app.jobs import run_job
from undercut.app.pages.visit import case_badge
from undercut.app.watching import last_entry
from undercut.app.wording import asked_for, with_codes
from undercut.app.workspace import PRICES, Amendment, Job, Workspace, prepare_folder
from undercut.core.results.watch import WatchResult
from undercut.core.runner import silent
from undercut.evidence.folder import open_result


@pytest.mark.slow
def test_a_watch_s_warnings_keep_their_options_though_each_is_given_only_once(tmp_path):
    root = prepare_folder(tmp_path / "work").root
    options = {"independent": ["Nobody"], "report": "none"}
    number = Workspace(root).create("watch", name="Weekly", options=options).number
    for month in (1, 2):
        workspace = Workspace(root)
        rows = (f"2025-0{month}-{day:02},{firm},{firm},{day}\n" for day in range(1, 29) for firm in "AB")
        Path("given").write_text("time,seller,owner,price\n" + "".join(rows))
        workspace.add_file(number, Path("given"), f"month {month}.csv", PRICES)
        with workspace.editing(number) as case:
            case.job = Job(name="run")
            for name, value in run_job(workspace.storage, case, silent, Event()).items():
                setattr(case, name, value)
    case = Workspace(root).get(number)
    stored = open_result(root / case.folder, WatchResult).looks[-1].reading_warnings
    assert {"independent": None} in map(asked_for, with_codes(stored, case.warnings))


def test_a_watch_s_badge_says_that_it_expired_or_failed_and_a_resumed_renewal_is_made_once(tmp_path):
    workspace = Workspace(prepare_folder(tmp_path / "work").root)
    storage, case = workspace.storage, workspace.create("watch", name="Weekly")
    options = {"out": storage.result(case), "log": storage.log, "report": "none"}
    watch_prices(between(copier(share=0), 0, 3), term=2, start="2024-01-01", **options)
    for after, badge in (("an older entry", "Expired"), *[(last_entry(storage, case), "No alarm")] * 2):
        case.job = Job(name="run", amendment=Amendment(action="renew", after=after))
        case = case.model_copy(update=run_job(storage, case, silent, Event()) | {"job": None})
        assert case_badge(case).text == badge
    assert open_result(storage.result(case), WatchResult).term == 4
    case.job = Job(name="run", state="failed")
    assert case_badge(case).text == "Failed"


def test_the_zip_of_a_watch_of_release_0_2_0_leaves_its_state_out_and_verifies(tmp_path):
    workspace = Workspace(prepare_folder(tmp_path / "work").root)
    storage, stored = workspace.storage, Path(__file__).parents[1] / "format1" / "watch-0.2.0"
    shutil.copytree(stored / "w", storage.root / "w")
    shutil.copy(stored / "evidence.jsonl", storage.log)
    write_bundle(storage, workspace.cases()[0], Path("sent.zip"), sign=False, sources=False)
    with zipfile.ZipFile("sent.zip") as archive:
        archive.extractall("sent")
    assert sorted(path.name for path in Path("sent/result").iterdir()) == [
        "firms.csv",
        "receipt.json",
        "result.json",
    ]
    verified = verify_chain("sent/result", log=Path("sent", storage.log.name), complete=True)
    assert (verified.outcome, [one for one in verified.not_proved if "missing" in one]) == ("findings", [])
