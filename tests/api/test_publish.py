import errno
import hashlib
import itertools
import os
from pathlib import Path

import pytest

from tests.evidence.documents import LOG, Note, issue, output, publish, snapshot
from undercut import InputError, verify_chain
from undercut.core.checkpoints import Checkpoints


def check(out, **options):
    output(out, **options).check()


def names(folder="out"):
    return {path.name for path in Path(folder).iterdir()}


def test_the_folder_holds_the_document_its_views_and_its_entry():
    digest = issue("a/b/out")
    assert digest == hashlib.sha256(Path("a/b/out/result.json").read_bytes()).hexdigest()
    assert names("a/b/out") == {"result.json", "receipt.json", "report.html", "pairs.csv"}
    assert Path("a/b/out/report.html").read_text() == f"report.html {digest}"
    assert Path("a/b/out/receipt.json").read_bytes() == LOG.read_bytes()


@pytest.mark.parametrize(("out", "log"), [(".", None), ("out", "out/log.jsonl"), ("out", "logs/2026/log")])
def test_the_log_may_be_anywhere(out, log):
    issue(out, 1, log=log)
    assert issue(out, 2, log=log) == verify_chain(out, log=log).document


@pytest.mark.parametrize("lose", [None, LOG, Path("out/receipt.json")])
def test_a_rerun_clears_stale_views_and_checkpoints_and_nothing_else(lose):
    issue(value=1, views=["report.html", "report.pdf"])
    Path("out/notes.txt").write_text("mine")
    Path("out/runs.parquet").write_text("mine too")
    Checkpoints(Path("out"), "job").put("piece", b"half done")
    if lose:
        lose.unlink()
    issue(value=2, views=["pairs.csv"])
    assert names() == {"result.json", "receipt.json", "pairs.csv", "notes.txt", "runs.parquet"}
    assert verify_chain("out")


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("file", {}, "file: is a file, where a folder is needed. Choose another --out"),
        ("file/out", {}, "file: is a file"),
        ("taken", {}, "report.html: is a folder"),
        ("x" * 300, {}, "too long.*--out"),
        ("out", {"sign": "absent.key"}, "absent.key: cannot be read"),
        ("out", {"sign": "file"}, "file: is not a private key"),
        ("out", {"log": "file"}, "file, line 1: is not an entry"),
        ("out", {"log": "taken"}, "taken: is not a file"),
        ("out", {"log": "file/log"}, "Choose another --log"),
        ("out", {"log": "out"}, "needed for the output"),
        ("out", {"log": "out/result.json"}, "needed for the output"),
        ("out", {"timestamp": "an authority"}, "http:// or https://"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_options_are_refused_early_and_write_nothing(out, options, message):
    Path("file").write_text("time,seller,price")
    Path("taken/report.html").mkdir(parents=True)
    before = snapshot()
    for attempt in (check, issue):
        with pytest.raises(InputError, match=message):
            attempt(out, **options)
    assert snapshot() == before


def test_a_folder_without_write_permission_is_refused(monkeypatch):
    def denied(path, **options):  # permission bits would not stop a test that runs as root
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr("pathlib.Path.touch", denied)
    with pytest.raises(InputError, match=r"out: cannot be written in \(Permission denied\)"):
        check("out")


def test_a_check_that_passes_writes_nothing():
    check("a/out", log="b/log")
    assert names(".") == set()


def test_a_failure_before_writing_leaves_nothing():
    with pytest.raises(ZeroDivisionError):
        publish(Note(), "out", lambda digest: 1 / 0)
    with pytest.raises(InputError, match=str(2**53)):
        issue(value=2**53)
    assert snapshot() == {}


@pytest.mark.slow
@pytest.mark.parametrize("rerun", [False, True])
@pytest.mark.parametrize(
    ("fault", "seen"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), InputError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_fault_at_any_step_changes_nothing(monkeypatch, rerun, fault, seen):
    if rerun:
        issue("a/out", 1, views=["report.html", "report.pdf"])
        Checkpoints(Path("a/out"), "job").put("piece", b"hours of work")
    before = snapshot()

    def faulty(function, steps, faulty_step):
        def call(*arguments):
            if next(steps) == faulty_step:
                raise fault
            return function(*arguments)

        return call

    for step in itertools.count():
        steps = itertools.count()
        with monkeypatch.context() as patch:
            for name in ("fsync", "replace"):
                patch.setattr(os, name, faulty(getattr(os, name), steps, step))
            try:
                issue("a/out", 2)
                break
            except seen:
                assert snapshot() == before
    assert step >= 10 and verify_chain("a/out")
