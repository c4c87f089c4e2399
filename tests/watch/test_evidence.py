"""Each update is on record, and survives kills, races and later releases."""

import io
import json
import os
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

from tests.evidence.documents import rehashed
from tests.watch.prices import accused, between, copier, feed, write_weeks
from undercut import InputError, VerificationError, audit_prices, verify_chain, watch_prices
from undercut.audit.watch.state import load_state
from undercut.core.results.watch import WatchResult
from undercut.evidence.folder import open_result
from undercut.evidence.keys import generate_keys

LOG = Path("undercut-evidence.jsonl")
SAMPLE = Path(__file__).parents[1] / "format1" / "samples" / "watch"


@pytest.mark.slow
def test_a_watch_verifies_and_replays_from_its_files():
    names = write_weeks(copier().with_columns(pl.col("seller").replace("Birch", "=<b>Birch")), 3)
    for name in names:
        feed(name, report="html" if name == names[-1] else "none")
    page = Path("w/report.html").read_text()
    assert "=&lt;b&gt;Birch following Alder" in page
    assert "<b>Birch" not in page
    assert ">Alarm</text>" in page
    assert "'=<b>Birch" in Path("w/firms.csv").read_text()
    proved = " ".join(verify_chain("w", replay=names[::-1]).proved)
    assert "3 updates up to this one" in proved
    assert "3 updates again on 3 source files" in proved
    assert "Birch" not in LOG.read_text()
    with pytest.raises(VerificationError, match=r"week-2\.csv: this source is missing"):
        verify_chain("w", replay=names[::2])


@pytest.mark.slow
def test_the_first_report_is_drawn_again_the_same_whatever_the_options():
    (name,) = write_weeks(copier(), 1)
    Path("places.csv").write_text("seller,latitude,longitude\nAlder,50,8\nBirch,50,8.001\n")
    feed(name, report="html", sellers="places.csv", radius=2, time="time", seller="seller")
    assert "are the same: firms.csv, report.html" in " ".join(
        verify_chain("w", replay=[name, "places.csv"]).proved
    )


def test_an_update_that_was_withdrawn_shows():
    rows = copier(since=1)
    feed(between(rows, 0, 1))
    shutil.copytree("w", "copy")
    assert feed(between(rows, 1, 4)).alarms
    assert "records a later update" in verify_chain("copy").not_proved[0]
    assert not feed(between(copier(share=0), 1, 4), out="copy").alarms
    with pytest.raises(VerificationError, match="an update withdrawn"):
        verify_chain("copy")


@pytest.mark.parametrize("name", [".state-*", "result.json"])
def test_a_watch_does_not_go_on_from_a_file_that_was_changed(name):
    feed(between(copier(), 0, 1))
    (file,) = Path("w").glob(name)
    file.write_bytes(file.read_bytes() + b" ")
    with pytest.raises(InputError, match="cannot go on"):
        feed(between(copier(), 1, 2))


def test_the_files_that_are_issued_hold_no_costs_and_verify_without_the_state():
    rows = between(copier(), 0, 2)
    rows.write_csv("prices.csv")
    for name, cost in (("costs.csv", 61.2345), ("revised.csv", 62.3456)):
        rows.select("time", cost=cost).write_csv(name)
        feed("prices.csv", costs=name)
    shutil.copytree("w", "sent", ignore=shutil.ignore_patterns(".*"))
    assert {file.name for file in Path("sent").iterdir()} == {"firms.csv", "receipt.json", "result.json"}
    assert not any(cost in Path("sent/result.json").read_text() for cost in ("61.2345", "62.3456"))
    verified = verify_chain("sent", replay=["prices.csv", "costs.csv", "revised.csv"])
    assert not any("missing" in claim for claim in verified.not_proved)


def test_an_audit_does_not_replace_a_watch():
    feed(between(copier(), 0, 1))
    with pytest.raises(InputError, match="earlier watch's result"):
        audit_prices(copier(), out="w")


@pytest.mark.slow
@pytest.mark.parametrize("earlier", [0, 1])
def test_a_kill_at_any_write_loses_and_doubles_nothing(monkeypatch, earlier):
    """A kill leaves the files as they stand, so they are copied before every rename and flush."""
    first, last, kills = between(copier(), 0, 1), between(copier(), 0, 3), []

    def copying(call):
        def copy_then_call(*arguments):
            kills.append(shutil.copytree("live", f"kill-{len(kills)}"))
            return call(*arguments)

        return copy_then_call

    for rows in [first] * earlier:
        feed(rows, out="live/w", log="live/log")
    with monkeypatch.context() as patch:
        for name in ("replace", "fsync"):
            patch.setattr(os, name, copying(getattr(os, name)))
        feed(last, out="live/w", log="live/log")
    announced = []
    for kill in kills:
        announced.append(len(feed(last, out=f"{kill}/w", log=f"{kill}/log").new_alarms))
        assert Path(kill, "w/result.json").read_bytes() == Path("live/w/result.json").read_bytes()
        assert verify_chain(f"{kill}/w", log=f"{kill}/log").entries == earlier + 1
    assert announced == [1] * len(kills) and len(kills) > 10


def test_calls_at_once_take_turns():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(feed, [between(copier(), 0, weeks) for weeks in (4, 5, 5, 6)]))
    assert sum(len(result.new_alarms) for result in results) == 1
    last = feed(copier())
    assert last.pairs == watch_prices(copier()).pairs
    assert verify_chain("w").entries == len(last.looks)


def test_a_stored_watch_of_format_1_verifies_and_goes_on():
    shutil.copytree(SAMPLE, ".", dirs_exist_ok=True)
    assert verify_chain("w", log="evidence.jsonl").entries == 2
    result = feed("week-3.csv", report="html")
    assert (accused(result), len(result.week_ends), result.migrated) == ([("Alder", "Birch")], 3, 2)
    assert verify_chain("w", log="evidence.jsonl").entries == 3
    assert not Path("w/state.zip").exists()
    assert len(feed(None, undo=True).week_ends) == 2
    with pytest.raises(InputError, match="made its first 2 updates"):
        verify_chain("w", log="evidence.jsonl", replay="week-3.csv")


@pytest.mark.slow
def test_the_alarms_costs_and_sellers_of_release_0_2_0_stand():
    """Birch stopped copying after the third week, so the nine weeks that were kept no longer show it."""
    shutil.copytree(SAMPLE.parents[1] / "watch-0.2.0", ".", dirs_exist_ok=True)
    stored = open_result(Path("w"), WatchResult)
    Path("w/state.zip").rename("state.zip")
    assert verify_chain("w", log="evidence.jsonl").outcome == "findings"
    Path("state.zip").rename("w/state.zip")
    result = feed("week-15.csv", report="html", log="evidence.jsonl")
    assert (result.alarms, result.new_alarms, result.lapsed) == (stored.alarms, (), ())
    assert (accused(result), len(result.week_ends), result.condition) == ([("A", "B")], 15, "watching")
    assert result.pairs[0].rises > 50
    assert verify_chain("w", log="evidence.jsonl").entries == 2


def test_a_state_of_a_newer_format_is_refused():
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        archive.writestr("header.json", json.dumps({"format": 3}))
    with pytest.raises(InputError, match="Upgrade Undercut"):
        load_state(stored.getvalue(), "state.zip", 1)


@pytest.mark.parametrize(
    ("details", "message"),
    [({"look": "1", "follows": "0" * 64}, "not in the log"), ({"look": "2"}, "not numbered in turn")],
)
def test_an_update_whose_predecessor_was_left_out_fails(details, message):
    feed(between(copier(), 0, 1))
    LOG.write_bytes(rehashed(LOG.read_bytes(), details=details))
    shutil.copy(LOG, "w/receipt.json")
    with pytest.raises(VerificationError, match=message):
        verify_chain("w")


def test_a_key_does_not_vouch_for_earlier_updates_that_it_did_not_sign():
    generate_keys("late")
    feed(between(copier(), 0, 1))
    feed(between(copier(), 1, 2), sign="late.key")
    assert any(
        "Who issued 1 earlier update" in claim for claim in verify_chain("w", key="late.pub").not_proved
    )
