"""However the rows arrive, what is scored is the same."""

import json
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.watch.prices import START, accused, answer, between, copier, feed, reported, write_weeks
from undercut import InputError, verify_chain, watch_prices
from undercut.api.audit import parse_request
from undercut.api.watch import Watch, WatchCall
from undercut.audit.watch.state import State, dump_state, load_state
from undercut.core.runner import Runner

FIXED = {"term": 104, "audit": {}, "reading": {}}
ROWS = copier(weeks=7, since=3)
PAIR = [("Alder", "Birch")]
QUARTERS = sorted((Path(__file__).parent / "cases" / "mistyped-year").iterdir())


@pytest.fixture(scope="module")
def at_once():
    return watch_prices(ROWS)


def moved(rows, days):
    return rows.with_columns(pl.col("time") + timedelta(days))


@st.composite
def files(draw):
    """The rows cut by time and by firm, with repeats and misdated copies, in any order."""
    cuts = [0, *sorted(cut / 14 for cut in draw(st.sets(st.integers(1, 97), max_size=4))), 7]
    parts = [between(ROWS, first, last) for first, last in pairwise(cuts)]
    parts += parts.pop(draw(st.integers(0, len(parts) - 1))).partition_by("seller")
    parts.append(between(ROWS, week := draw(st.integers(0, 6)), week + draw(st.integers(1, 3))))
    for years in draw(st.lists(st.sampled_from([-20, -1, 1, 9]), max_size=2, unique=True)):
        stray = moved(between(ROWS, day := draw(st.integers(0, 48)) / 7, day + 1 / 7), 365 * years)
        parts.append(pl.concat([stray, *([parts.pop(0)] if draw(st.booleans()) else [])]))
    return [part for part in draw(st.permutations(parts)) if part.height]


@pytest.mark.slow
@settings(max_examples=6)
@given(files())
def test_files_that_are_cut_shuffled_repeated_and_misdated_give_the_same_answer(at_once, parts):
    state, result = State(), None
    for part in parts:
        watch = Watch(load_state(dump_state(state), "", 0), result, FIXED)
        if (latest := watch.update(part, parse_request({}), WatchCall(), Runner())) is not result:
            state, result = watch.state, latest
    assert accused(at_once) == PAIR
    assert answer(result) == answer(at_once)
    assert sum(len(update.raised) for update in result.looks) == 1


@pytest.mark.slow
def test_a_mistyped_year_is_held_back_and_each_firm_may_come_alone(cli):
    said = cli("watch", QUARTERS[0], "--out", "w", "--report", "none").out
    assert "week 13 of 104" in said
    assert "Held back: 2 prices of A and B, dated far from the rest (2032-01-22)" in said
    together = feed(QUARTERS[1:3])
    assert (reported(together), len(together.week_ends)) == ([("A", "B")], 39)
    for quarter in QUARTERS[:3]:
        for rows in pl.read_csv(quarter).filter(pl.col("time") < "2030").partition_by("seller"):
            alone = feed(rows, out="alone")
    assert answer(alone) == answer(together)


def test_unknown_sellers_in_another_period_are_held_back_and_starve_the_watch(cli):
    before = feed(between(ROWS, 0, 2))
    between(ROWS, 2, 7).with_columns(pl.col("seller") + " of Elsewhere").write_csv("other.csv")
    said = cli("watch", "other.csv", "--out", "w", "--fail-on", "findings")
    assert (said.status, said.out[:7], "No alarm" in said.out) == (3, "Starved", False)
    assert "Alder of Elsewhere" in said.out
    assert feed("other.csv").week_ends == before.week_ends
    later = feed(between(ROWS, 2, 3).filter(pl.col("time") < START + timedelta(15)))
    assert (later.condition, later.firms, later.week_ends) == ("watching", 3, before.week_ends)


def test_old_rows_that_are_repeated_do_not_hide_that_the_watch_is_starved():
    old, costs = between(ROWS, 0, 2), ROWS.filter(seller="Cedar").select("time", cost=pl.col("price") / 2)
    feed(old, costs=between(costs, 0, 2))
    assert feed(old, costs=between(costs, 0, 3)).condition == "watching"
    assert feed(old, costs=costs).condition == "starved"
    assert feed(between(ROWS, 0, 3)).condition == "watching"
    assert feed(pl.concat([old, moved(between(ROWS, 3, 4), -365)])).condition == "starved"


def test_a_week_with_the_wrong_year_never_takes_over_unless_it_came_first():
    feed(between(ROWS, 0, 1))
    assert feed(moved(between(ROWS, 1, 7), 730)).through < "2024-01-08"
    feed(moved(between(ROWS, 0, 1), 365), out="first")
    feed(between(ROWS, 0, 1), out="first")
    assert feed(between(ROWS, 1, 2), out="first").week_ends == ("2024-01-07", "2024-01-14")


def test_prices_that_resume_after_a_long_gap_are_used_once_they_go_on():
    feed(between(ROWS, 0, 2))
    assert feed(moved(between(ROWS, 2, 3), 70)).condition == "starved"
    assert feed(moved(between(ROWS, 3, 6), 70)).held_back == ()


@pytest.mark.slow
def test_late_rows_that_change_an_answer_are_a_correction_and_withdraw_nothing(at_once):
    feed(pl.concat([between(ROWS, 0, 3), between(ROWS, 3, 7).filter(pl.col("seller") != "Birch")]))
    result = feed(ROWS)
    (correction,) = result.looks[-1].corrections
    assert (correction.of, correction.was, correction.now) == ("alarm", None, at_once.alarms[0].raised)
    assert result.new_alarms == at_once.alarms
    flat = feed(ROWS.filter(seller="Birch").with_columns(price=50.0), report="html")
    assert (flat.alarms, [one.follower for one in flat.lapsed]) == (at_once.alarms, ["Birch"])
    assert "do not give the alarm for Birch following Alder. It stands" in Path("w/report.html").read_text()
    again = feed(None, undo=True)
    assert (answer(again), again.lapsed) == (answer(at_once), ())


@pytest.mark.slow
def test_undo_takes_back_one_update_after_another_in_new_entries(cli):
    names = write_weeks(copier(), 3)
    first = feed(names[0])
    assert feed(names[1:]).alarms
    said = cli("watch", "--undo", "--out", "w")
    assert "Update 2 (week-2.csv and week-3.csv) was taken back" in said.out
    assert "alarm for Birch following Alder. It stays in the log" in " ".join(said.out.split())
    assert answer(feed(names[0])) == answer(first)
    assert feed(None, undo=True, report="html").condition == "starved"
    with pytest.raises(InputError, match="no update that --undo can take back"):
        feed(None, undo=True)
    assert len(feed(names).new_alarms) == 1
    assert verify_chain("w", replay=names).entries == 5


def test_a_dry_run_shows_dates_sellers_and_rows_and_writes_nothing(cli):
    first, second = write_weeks(ROWS, 2)
    assert "2024-01-01 to 2024-01-07" in cli("watch", first, "--out", "w", "--dry-run").out
    assert not Path("w").exists()
    feed(first)
    before, said = folder(), cli("watch", first, second, "--out", "w", "--dry-run").out
    assert "Alder, Birch, Cedar" in said
    assert f"{between(ROWS, 1, 2).height} new; {between(ROWS, 0, 1).height} given before" in said
    assert folder() == before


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
    assert "Alarm: Birch" in loud.out
    stored = json.loads(Path("w/result.json").read_bytes())
    assert (stored["outcome"], stored["new_alarms"]) == ("findings", stored["alarms"])
    before, again = folder(), cli("watch", third, "--out", "w")
    assert (again.status, again.out.count("\n"), folder()) == (0, 1, before)
    assert feed(third).new_alarms == feed("week-4.csv").new_alarms == ()
    assert not Path("w/report.html").exists()


def test_of_two_prices_for_one_time_the_lower_stands_and_the_other_is_reported():
    rows = between(ROWS, 0, 2)
    before = feed(rows)
    result = feed(rows.tail(1).with_columns(pl.col("price") + 1))
    intake = result.looks[-1].prices
    assert (intake.rows, intake.examples[0].kept) == ({"contradicting": 1}, rows["price"][-1])
    assert answer(result) == answer(before)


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


def test_firms_that_move_together_take_one_line_and_none_is_said_to_follow(cli):
    alder = copier(weeks=3).filter(seller="Alder")
    pl.concat(alder.with_columns(seller=pl.lit(name)) for name in "AB").write_csv("same.csv")
    said = cli("watch", "same.csv", "--out", "w", "--report", "none").out
    assert (said.count("do not show: A with B."), "following" in said) == (1, False)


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
        ({}, {"term": 52}, "--term: the watch's first call fixed its options, as 104.*add --renew"),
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


@pytest.mark.parametrize(
    ("slip", "code"),
    [
        (pl.col("price") * 100, "unit_changed"),
        (pl.col("price") / 100, "unit_changed"),
        (pl.col("time") + timedelta(weeks=48), "year_skipped"),
        (pl.col("time") - timedelta(weeks=5), "dates_taken"),
        (pl.col("time").dt.strftime("%Y-%d-%m %H:%M:%S"), "swapped_dates"),
    ],
)
def test_a_misdated_file_or_one_in_another_unit_is_refused_and_loses_nothing(slip, code):
    feed(between(ROWS, 0, 1))
    before, week = folder(), between(ROWS, 5, 6).with_columns(slip)
    with pytest.raises(InputError) as refusal:
        feed(week)
    assert (refusal.value.code, folder()) == (code, before)


def test_future_dates_are_refused_only_if_they_skip_ahead_and_could_be_reached():
    shift = (date.today() - date(2024, 1, 1)).days - 7
    rows = moved(ROWS, shift)
    feed(moved(between(ROWS, 0, 1), shift))
    with pytest.raises(InputError) as refusal:
        feed(moved(rows, 90))
    assert refusal.value.code == "future_dates"
    assert feed(moved(rows, 3_650)).condition == "starved"
    assert feed(rows).looks[-1].prices.rows["added"] == between(ROWS, 1, 7).height


def test_other_polls_of_the_same_days_are_taken_along_with_the_first():
    rows = between(ROWS, 0, 1)
    feed(rows[::2])
    assert feed([rows[::2], rows[1::2]]).looks[-1].prices.rows["late"] == rows[1::2].height


def test_a_later_file_may_name_its_columns_otherwise_and_the_next_as_before():
    rows = copier(weeks=4, share=0).with_columns(brand=pl.col("seller") + " Ltd")
    names = write_weeks(rows, 4)
    for name in names[1::2]:
        pl.read_csv(name).rename({"seller": "who", "price": "now", "brand": "Marke"}).write_csv(name)
    feed(names[0], owner="brand")
    feed(names[1], seller="who", price="now", owner="Marke")
    feed(names[2])
    assert answer(feed(names[3])) == answer(watch_prices(rows, owner="brand"))
    assert verify_chain("w", replay=names).entries == 4


@pytest.mark.slow
def test_a_list_of_matches_applies_to_all_the_prices_however_late_it_comes(at_once):
    rows = ROWS.with_columns(product=pl.col("seller") + "'s tea")
    matches = rows.select("seller", "product").unique().with_columns(item=pl.lit("tea"))
    matches.sort("seller").write_csv("matches.csv")
    between(rows, 0, 5).write_csv("first.csv")
    between(rows, 5, 7).write_csv("second.csv")
    assert feed("first.csv").condition == "starved"
    feed(None, products="matches.csv")
    assert feed("second.csv").pairs == at_once.pairs
    assert verify_chain("w", replay=["first.csv", "second.csv", "matches.csv"]).entries == 3


@pytest.mark.slow
def test_an_expired_watch_says_so_and_a_renewal_scores_what_it_kept(cli):
    names = write_weeks(copier(weeks=8, since=4), 8)
    assert feed(names[:4], term=4).outcome == "quiet"
    for _ in range(2):
        said = cli("watch", *names[4:], "--out", "w", "--fail-on", "findings")
        assert (said.status, "Expired" in said.out, "No alarm" in said.out) == (3, True, False)
        assert "The term ended on 2024-01-28" in said.out
    renewed = feed(None, renew=True)
    assert (renewed.term, renewed.condition, accused(renewed)) == (8, "watching", PAIR)
    assert verify_chain("w", replay=names).entries == 3


@pytest.mark.slow
def test_a_history_longer_than_the_term_is_its_baseline():
    rows = copier(weeks=9, since=6)
    begun = feed(between(rows, 0, 6), term=4)
    assert (begun.outcome, begun.baseline, begun.week_ends) == ("quiet", ("2024-01-01", "2024-02-11"), ())
    later = feed(between(rows, 6, 9))
    assert (len(later.week_ends), accused(later)) == (3, PAIR)
    assert accused(watch_prices(between(copier(), 0, 6), term=4)) == PAIR


@pytest.mark.parametrize(
    "rows",
    [
        ROWS.filter(seller="Alder"),
        ROWS.with_columns(price=5.0),
        ROWS.with_columns(product="seller"),
        pl.concat([between(ROWS, 0, 2), between(ROWS, 2, 7).filter(seller="Alder")]),
    ],
    ids=["one firm", "no rise", "no shared product", "rivals stopped"],
)
def test_no_alarm_is_not_said_of_prices_that_were_not_scored(rows):
    result = watch_prices(rows)
    assert (result.outcome, result.condition) == ("inconclusive", "starved")
    assert "no alarm" not in str(result).lower()


def test_a_watch_that_is_given_nothing_new_for_weeks_is_starved(monkeypatch):
    feed(between(ROWS, 0, 1))
    monkeypatch.setattr("undercut.api.watch.STALE", timedelta(seconds=-1))
    assert feed(between(ROWS, 0, 1)).condition == "starved"


def test_numbered_periods_are_watched_as_days():
    rows = pl.DataFrame({"time": range(1, 22), "A": range(10, 31), "B": [7, 8, 9] * 7})
    result = feed(rows, wide=True, report="html")
    assert (result.week_ends, result.scored) == (("7", "14", "21"), "through period 21, week 3 of 104")
