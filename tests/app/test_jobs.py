"""Jobs, run here as a worker process would run them."""

from pathlib import Path
from threading import Event

import pytest

from undercut.app.jobs import run_job
from undercut.app.wording import asked_for, with_codes
from undercut.app.workspace import PRICES, Job, Workspace, prepare_folder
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
