from pathlib import Path

import pytest

from tests.report.browser import check_page
from undercut.audit.methods import DEFAULT_METHOD
from undercut.report.scoreboard import manual_tables, print_scoreboard, render_scoreboard
from undercut.report.scoreboard.tables import show
from undercut.scoreboard import run
from undercut.scoreboard.judge import Verdict
from undercut.scoreboard.rates import rate
from undercut.scoreboard.run import ScoreboardOptions
from undercut.scoreboard.world import LevelScale, World

HASH = "ab" * 32
WORLDS = (
    World("quiet", "Nothing happens.", draw=None),
    World("learners", "Some rest high.", None, "level", hard=True, level_scale=LevelScale("Δ", (0.5,))),
)


@pytest.fixture
def scored(monkeypatch):
    """The default method is always right here, and aac-0.3.0 certifies everything."""
    monkeypatch.setattr(run, "select_worlds", lambda patterns, data: WORLDS)
    markets = [("quiet", "competitive", None)] * 4 + [("learners", "competitive", 0.1)]
    markets += [("learners", "coordinated", 0.8)] * 3
    verdicts = [
        Verdict(
            world=world,
            number=number,
            method=method,
            truth=truth,
            level=level,
            sellers=2,
            enough=True,
            outcome="findings" if (truth, method) == ("coordinated", DEFAULT_METHOD) else "certificate",
            findings=(),
        )
        for number, (world, truth, level) in enumerate(markets)
        for method in (DEFAULT_METHOD, "aac-0.3.0")
    ]
    return run.summarise(
        verdicts, ScoreboardOptions(markets=4, method=(DEFAULT_METHOD, "aac-0.3.0"))
    ), verdicts


@pytest.mark.parametrize(
    ("count", "markets", "text"),
    [
        (5, 200, "2.5% (0.8 to 5.7)"),
        (0, 200, "0% (0 to 1.8)"),
        (200, 200, "100% (98.2 to 100)"),
        (4_999, 5_000, "99.98% (99.9 to 99.999)"),
    ],
)
def test_rates_show_their_interval_and_never_round_to_none_or_all(count, markets, text):
    assert show(rate(count, markets)) == text


def test_markdown_lists_a_mixed_world_under_both_truths_and_gives_the_curve(scored):
    lines = render_scoreboard(*scored, HASH, set())["scoreboard.md"].decode().splitlines()
    assert (
        "| learners (hard) | 100% (29.2 to 100) | – | 0% (0 to 70.8) | 0% (0 to 60.2) | 0% (0 to 70.8) |"
        in lines
    )
    assert sum(line.startswith("| learners") for line in lines) == 2
    assert sum(line.startswith("| quiet") for line in lines) == 1
    assert "| 0.5 and over | aac-0.3.0 | 0% (0 to 70.8) | 100% (29.2 to 100) | 3 |" in lines


def test_the_manuals_tables_count_and_list_only_hard_and_weak_worlds(scored):
    result, _ = scored
    right, wrong = manual_tables(result).split("Under aac-0.3.0")
    assert "| False findings | 0 of 5 (0 to 52.2%) | 0 of 4 | 0 of 1 |" in right
    assert "| `learners` † | False findings: 0 of 1. Detections: 3 of 3 |" in right
    assert "Detections: 0 of 3. False certificates: 3 of 3 |" in wrong
    assert "`quiet`" not in right + wrong

    quiet = result.worlds[0]
    accused = quiet.scores[0].model_copy(update={"false_findings": rate(1, 4)})
    weak = [quiet.model_copy(update={"name": name, "scores": (accused, accused)}) for name in "ab"]
    printed = manual_tables(result.model_copy(update={"worlds": tuple(weak)}))
    assert "| `a`, `b` | False findings: 1 of 4 |" in printed


def test_totals_part_the_hard_cases_from_the_rest(scored):
    assert [(total.name, total.worlds) for total in scored[0].totals] == [
        ("all worlds", ("quiet", "learners")),
        ("ordinary conduct worlds", ("quiet",)),
        ("hard cases", ("learners",)),
    ]


def test_the_terminal_and_the_frame_give_the_result(scored, capsys):
    result, _ = scored
    print_scoreboard(result, HASH, Path("out"))
    printed = capsys.readouterr().out
    assert (
        f"{DEFAULT_METHOD} gave findings in 0 of 5 competitive markets (0.0%) and 3 of 3 coordinated"
        in printed
    )
    assert HASH in printed
    assert result.to_frame().filter(rate="detections")["count"].to_list() == [3, 0]


@pytest.mark.slow
def test_the_page_draws_both_rates_and_the_curve(scored):
    page = Path("report.html").resolve()
    page.write_bytes(render_scoreboard(*scored, HASH, {"html"})["report.html"])
    assert "Some rest high." in check_page(page, charts=3)
