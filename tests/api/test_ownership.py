"""No command destroys a file that is not an earlier result's, nor ever an input."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.evidence.documents import issue, snapshot
from tests.report.audit.audits import seller_rows
from undercut import InputError, verify_chain

STUDY = Path(__file__).parents[1] / "format1" / "samples" / "study.toml"
AGENT = f"{Path(__file__).parents[1] / 'pinned' / 'inputs' / 'pricer.py'}:Matcher"
PRICES = seller_rows("Alder", 1, changes=5).vstack(seller_rows("Birch", 2, changes=5)).write_csv()
COMMANDS = {
    "audit": (["audit", "prices.csv"], ["pairs.csv", "report.pdf"]),
    "study": (["lab", "run", STUDY, "--export"], ["runs.parquet", "panel.csv"]),
    "trial": (["trial", AGENT], ["runs.csv", "finished-runs.csv", "report.pdf"]),
    "scoreboard": (["scoreboard"], ["scoreboard.md", "markets.csv"]),
}


@pytest.fixture
def refused(cli, monkeypatch):
    """Run a command that must stop before any work, and change nothing."""

    def no_work(*arguments, **options):
        raise KeyboardInterrupt

    def run(*arguments):
        before = snapshot()
        with monkeypatch.context() as patch:
            patch.setattr("undercut.core.runner.Runner.__init__", no_work)
            patch.setattr("undercut.lab.trial.run.Trial.run", no_work)
            finished = cli(*arguments)
        assert finished.status == 2 and snapshot() == before
        return finished.err

    Path("prices.csv").write_text(PRICES)
    return run


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (command, name)
        for command, (_, own) in COMMANDS.items()
        for name in ("result.json", "receipt.json", "report.html", *own)
    ],
)
def test_a_users_file_is_named_and_kept(refused, command, name):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    assert f"out/{name}: " in refused(*COMMANDS[command][0], "--out", "out")


@pytest.mark.parametrize("inputs", [["pairs.csv"], ["prices.csv", "--costs", "pairs.csv"], ["link.csv"]])
def test_an_input_is_never_replaced(refused, inputs):
    Path("pairs.csv").write_text(PRICES)
    Path("link.csv").symlink_to("pairs.csv")
    assert f"{inputs[-1]}: is an input" in refused("audit", *inputs, "--out", ".")


@pytest.mark.slow
def test_an_audit_of_a_studys_prices_leaves_the_study_whole(cli, refused):
    assert cli("lab", "run", STUDY, "--export", "--report", "none", "--out", "pair").status == 0
    assert "pair/panel.csv: is an input" in refused("audit", "pair/panel.csv", "--out", "pair")
    assert "is an earlier study's result" in refused("audit", "prices.csv", "--out", "pair")


@pytest.mark.slow
def test_an_audit_replaces_an_audit_but_not_a_view_that_was_edited(cli, refused):
    command = ["audit", "prices.csv", "--report", "none", "--out", "."]
    assert cli(*command).status == cli(*command, "--client", "Birch").status == 0
    Path("pairs.csv").write_text(Path("pairs.csv").read_text() + "my notes")
    assert "pairs.csv: was changed after Undercut wrote it" in refused(*command)


def test_the_demo_keeps_a_file_with_the_name_of_its_prices(refused):
    from undercut.scoreboard.demo import demo_markets

    name = f"{list(demo_markets())[-1].name}.csv"
    Path(name).write_text(PRICES)
    assert name in refused("demo", "--out", ".")


NAMES = st.sets(st.sampled_from(["a.csv", "b.csv", "c.csv"]))


@pytest.mark.slow
@given(NAMES, NAMES, NAMES)
def test_whatever_a_user_wrote_survives_a_second_result(tmp_path_factory, first, mine, second):
    out = tmp_path_factory.mktemp("out")
    issue(out, 1, first)
    for name in mine:
        (out / name).write_text("mine")
    if mine & second:
        with pytest.raises(InputError, match=min(mine & second)):
            issue(out, 2, second)
    else:
        assert issue(out, 2, second) == verify_chain(out).document
        assert {path.name for path in out.glob("*.csv")} == mine | second
    assert all((out / name).read_text() == "mine" for name in mine)


def test_a_users_own_report_is_not_said_to_be_written(cli):
    Path("prices.csv").write_text(PRICES)
    Path("out").mkdir()
    Path("out/report.pdf").write_text("mine")
    done = cli("audit", "prices.csv", "--out", "out", "--report", "none")
    assert "result.json" in done.out and "report.pdf" not in done.out
