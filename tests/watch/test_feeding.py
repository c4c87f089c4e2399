"""However the rows arrive, what is scored is the same."""

import json
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.watch.prices import START, accused, between, copier, feed, write_weeks
from undercut import InputError, watch_prices
from undercut.api.audit import parse_request
from undercut.api.watch import _update, new_state
from undercut.audit.watch.state import dump_state, load_state

FIXED = {"term": 104, "audit": {}, "reading": {}}
ROWS = copier(weeks=13, since=8)


@pytest.fixture(scope="module")
def at_once():
    return watch_prices(ROWS)


@pytest.mark.slow
@settings(max_examples=4)
@given(cuts=st.sets(st.integers(1, 181), max_size=7), overlap=st.sampled_from([0, 0.3, 99]))
def test_any_cuts_give_the_same_alarms_and_evidence(at_once, cuts, overlap):
    state, result, raised = new_state(FIXED), None, []
    for first, last in pairwise([0, *(cut / 14 for cut in sorted(cuts)), 13]):
        rows = between(ROWS, first - overlap, last)
        if rows.height and (latest := _update(state, result, rows, parse_request({}), FIXED)):
            state, result = load_state(dump_state(state), ""), latest
            raised += result.new_alarms
            assert set(result.looks[-1].prices.rows) <= {"added", "repeated"}
    assert accused(at_once) == [("Alder", "Birch")]
    assert (result.alarms, tuple(raised), result.pairs) == (at_once.alarms, at_once.alarms, at_once.pairs)


def test_the_state_keeps_only_a_tail():
    state = new_state(FIXED)
    _update(state, None, ROWS, parse_request({}), FIXED)
    assert len(state.rows) == between(ROWS, 13 - 9 - 1 / 7, 13).height + 3


def folder():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_quiet_week_is_one_line_and_the_same_file_twice_changes_nothing(cli):
    first, second, third, *_ = write_weeks(copier(), 6)
    quiet = cli("watch", first, "--out", "w", "--report", "none", "--fail-on", "findings")
    assert (quiet.status, quiet.out) == (0, "No alarm through 2024-01-07, week 1 of 104.\n")
    loud = cli("watch", second, third, "--out", "w", "--fail-on", "findings")
    assert loud.status == 3
    assert "1 new alarm" in loud.out
    assert "Birch answered 100% of Alder's rises within 5 minutes" in loud.out
    stored = json.loads(Path("w/result.json").read_bytes())
    assert (stored["outcome"], stored["new_alarms"]) == ("findings", stored["alarms"])
    before, again = folder(), cli("watch", third, "--out", "w")
    assert (again.status, again.out.count("\n"), folder()) == (0, 1, before)
    assert feed(third).new_alarms == feed("week-4.csv").new_alarms == ()
    assert not Path("w/report.html").exists()


def test_rows_that_contradict_or_precede_are_reported_and_rewrite_nothing(at_once):
    feed(between(ROWS, 0, 12))
    recent, old = between(ROWS, 10, 11).head(1), between(ROWS, 0, 1 / 7)
    wrong = [
        recent.with_columns(pl.col("price") + 1),
        recent.with_columns(pl.col("time") + timedelta(seconds=1)),
        old.with_columns(pl.col("price") + 1),
        between(ROWS, 1, 8 / 7).head(1),
    ]
    result = feed(pl.concat([*wrong, between(ROWS, 12, 13)]))
    intake = result.looks[-1].prices
    refused = {"contradicting": 1, "late": 1, "altered": old.height, "unchecked": 1}
    assert intake.rows == {"added": between(ROWS, 12, 13).height, **refused}
    assert intake.examples[0].kept == recent["price"].item()
    assert (result.alarms, result.pairs) == (at_once.alarms, at_once.pairs)


def test_which_of_two_conflicting_prices_is_kept_does_not_depend_on_the_cuts():
    def day(number, *prices):
        rows = pl.DataFrame({"seller": ["Birch", *["Alder"] * len(prices)], "price": [5.0, *prices]})
        return rows.with_columns(time=START + timedelta(number))

    feed(pl.concat([day(0, 9.0), day(1, 8.0, 9.0)]))
    assert len(feed(day(1, 8.0, 9.0)).looks) == 1


def test_a_skipped_file_is_pointed_out_once():
    feed(between(ROWS, 0, 2))
    (warning,) = feed(between(ROWS, 3, 4)).looks[-1].warnings
    assert "between 2024-01-14 and 2024-01-22" in warning
    assert feed(between(ROWS, 4, 5)).looks[-1].warnings == ()


def test_a_warning_about_the_files_is_not_repeated_each_week():
    rows, warnings = ROWS.with_columns(owner="seller"), []
    for week in range(2):
        feed(between(rows, week, week + 1), independent="Unbranded", warn=warnings.append)
    assert len(warnings) == 1


@pytest.mark.slow
def test_firms_that_join_stop_and_return_are_named_once(cli):
    rows = copier(weeks=7, share=0)
    cedar = pl.concat([between(rows, 1, 4), between(rows, 6, 7)]).filter(seller="Cedar")
    names = write_weeks(pl.concat([rows.filter(pl.col("seller") != "Cedar"), cedar]), 7)
    said = [cli("watch", name, "--out", "w", "--report", "none").out for name in names]
    assert "New in the watch: Cedar" in said[1]
    assert sum("Data stopped: Cedar" in text for text in said) == 1
    assert "Data resumed: Cedar" in said[6]


def test_a_new_firm_that_meets_no_rival_is_no_news():
    rows = copier(weeks=3, share=0).with_columns(market=pl.lit("Here"))
    feed(between(rows, 0, 1))
    far = between(rows, 1, 3).filter(seller="Cedar").with_columns(seller=pl.lit("Elm"), market=pl.lit("Far"))
    assert feed(pl.concat([between(rows, 1, 2), between(far, 1, 2)])).looks[-1].joined == ()
    near = between(far, 2, 3).with_columns(market=pl.lit("Here"))
    assert feed(pl.concat([between(rows, 2, 3), near])).looks[-1].joined == ("Elm",)


def test_names_in_capitals_and_a_missing_owner_column_make_no_new_firm():
    rows = copier().with_columns(owner=pl.when(seller="Cedar").then(pl.lit("C")).otherwise(pl.lit("Chain")))
    feed(between(rows, 0, 1))
    result = feed(between(rows, 1, 6).drop("owner").with_columns(pl.col("seller").str.to_uppercase()))
    assert (result.firms, result.alarms) == (2, ())


def test_side_files_and_options_are_kept_from_the_first_call():
    rows = copier().rename({"seller": "shop id"})
    pl.DataFrame({"shop id": ["Alder", "Birch", "Cedar"], "brand": ["A", "B", "C"]}).write_csv("shops.csv")
    feed(between(rows, 0, 1), seller="shop id", sellers="shops.csv", owner="brand", log="kept.jsonl")
    Path("shops.csv").unlink()
    assert accused(feed(between(rows, 1, 5))) == [("A", "B")]
    assert len(feed(between(rows, 5, 6), seller="shop id", owner="brand").looks) == 3
    assert Path("kept.jsonl").read_text().count("\n") == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"term": 52}, "--term: the watch's first call fixed its options, as 104"),
        ({}, {"client": "Alder"}, "--client: .* without it"),
        ({}, {"method": "aac-0.3.0"}, "not aac-0.3.0"),
        ({}, {"log": "other.jsonl"}, "keeps to one log"),
        ({"product": pl.lit("tea")}, {}, "name a product"),
        ({"time": pl.int_range(pl.len())}, {}, "numbered periods"),
    ],
)
def test_a_call_that_does_not_fit_is_refused_and_loses_nothing(change, options, message):
    feed(between(ROWS, 0, 1))
    before = folder()
    with pytest.raises(InputError, match=message):
        feed(between(ROWS, 1, 2).with_columns(**change), **options)
    assert folder() == before


def test_a_stray_date_neither_uses_up_the_term_nor_closes_weeks():
    rows = copier()
    strays = [rows.head(1).with_columns(time=pl.lit(START + timedelta(days))) for days in (-9_000, 200)]
    first = feed(pl.concat([between(rows, 0, 1), *strays]))
    assert (len(first.week_ends), first.silent) == (1, ())
    assert "check their dates" in first.looks[0].warnings[0]
    assert accused(feed(between(rows, 1, 6))) == [("Alder", "Birch")]


def test_nothing_after_the_term_is_scored_and_each_call_says_so(cli):
    ROWS.write_csv("all.csv")
    for _ in range(2):
        said = cli("watch", "all.csv", "--out", "w", "--term", 4, "--report", "none").out
        assert "No alarm" in said
        assert "The term of 4 weeks ended on 2024-01-28" in said
