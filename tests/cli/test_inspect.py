import json
import shlex
from pathlib import Path

import pytest

from tests.panel.support import write
from undercut.core.text import as_arguments
from undercut.panel.options import ReadOptions

MESSY = "Datum;Wer;Preis;Brand\n13.01.2024;=1+1;1,5;X\n13.01.2024;[b]\x1b[31m;1,6;Y\n14.01.2024;=1+1;;X\n"


def test_it_shows_the_columns_the_losses_and_the_next_command(cli):
    done = cli("inspect", write(MESSY, "my prices.csv"), "--seller", "Wer")
    assert done.status == 0
    for expected in (
        "Read 3 rows and kept 2",
        "Datum",
        "blank price: 1",
        "my prices.csv, row 4",
        "[b]\\x1b",
        "--owner Brand",
    ):
        assert expected in done.out
    command = next(line for line in done.out.splitlines() if "undercut audit" in line)
    assert shlex.split(command) == ["undercut", "audit", "my prices.csv", "--seller", "Wer", "--out", "audit"]


def test_json(cli):
    account = json.loads(cli("inspect", write(MESSY), "--seller", "Wer", "--json").out)
    expected = {"rows_read": 3, "rows_kept": 2, "dropped": {"blank price": 1}, "sellers": 2, "products": 1}
    assert (
        account.items()
        >= (expected | {"start": "2024-01-13T00:00:00Z", "end": "2024-01-13T00:00:00Z"}).items()
    )


def test_the_export_is_harmless_and_reads_back(cli):
    places = write("Wer,latitude,longitude\n=1+1,-33.5,151\n", "places.csv")
    first = cli(
        "inspect", write(MESSY), "--seller", "Wer", "--sellers", places, "--json", "--export", "tidy.csv"
    )
    again = cli("inspect", "tidy.csv", "--json")
    assert json.loads(again.out)["panel_hash"] == json.loads(first.out)["panel_hash"]
    printed = cli("inspect", "tidy.csv", "--export", "-").out
    assert printed == Path("tidy.csv").read_text()
    assert printed.splitlines()[1] == "2024-01-13T00:00:00Z,'=1+1,1.5,all,all,'=1+1,-33.5,151.0"


def test_bad_input_gives_one_message_and_writes_nothing(cli):
    done = cli("inspect", write(MESSY), "--export", "tidy.csv")
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert "'Datum', 'Wer', 'Preis', 'Brand'" in done.err
    assert not Path("tidy.csv").exists()


def test_the_export_never_replaces_the_input(cli):
    assert cli("inspect", write(MESSY), "--seller", "Wer", "--export", "./prices.csv").status == 2
    assert Path("prices.csv").read_text() == MESSY


def test_every_reading_option_is_on_the_command_line(cli):
    usage = cli("inspect", "--help").out
    assert [key for key in ReadOptions.model_fields if as_arguments({key: True}) not in usage] == []


def crowd(columns, cells):
    """Too many sellers for one market, with `cells(n)` as the list's row for seller n."""
    write("time,seller,price\n" + "".join(f"{t},s{n},{n + t}\n" for n in range(60) for t in (1, 2)))
    return write(f"seller,{columns}\n" + "".join(f"s{n},{cells(n)}\n" for n in range(60)), "list.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "cells", "added"),
    [
        ("Brand,lat,lng", lambda n: f"b{n},{50 + n // 2},10", "--radius 2"),
        ("Brand,Town,owner_id", lambda n: f"b{n},t{n // 2},o{n}", "--market Town"),
    ],
)
def test_the_next_command_makes_local_markets_of_a_crowd_and_runs(cli, columns, cells, added):
    page = cli("inspect", "prices.csv", "--sellers", crowd(columns, cells)).out
    command = next(line for line in page.splitlines() if "undercut audit" in line)
    assert added in command and f"this adds {added}" in page
    assert ("add --owner Brand" in page) == ("owner_id" not in columns)
    assert cli(*shlex.split(command)[1:], "--report", "none").status == 0


def test_a_config_gives_the_reading_options_and_goes_into_the_next_command(cli):
    config = write('seller = "Wer"\nowner = "Wer"\nclient = "=1+1"\nfail-on = "findings"\n', "audit.toml")
    done = cli("inspect", write(MESSY), "--config", config, "--owner", "Brand")
    assert "owner     Brand" in done.out
    assert "undercut audit prices.csv --owner Brand --config audit.toml --out audit" in done.out


def test_the_export_is_not_given_the_name_of_another_format(cli):
    done = cli("inspect", write(MESSY), "--seller", "Wer", "--export", "tidy.xlsx")
    assert done.status == 2 and "tidy.csv" in done.err and not Path("tidy.xlsx").exists()


def test_it_shows_how_the_side_files_are_read(cli):
    write("time,seller,name,product,price\n2024-01-02,1,North,p,1.5\n2024-01-02,2,South,q,1.6\n")
    items = write("product,item\np,milk\nq,milk\n", "items.csv")
    costs = write("Datum;Cost\n01.01.2024;1,20\n02.01.2024;\n", "costs.csv")
    arguments = ("inspect", "prices.csv", "--label", "name", "--products", items, "--costs", costs)
    page = cli(*arguments).out
    for expected in ("2 (North; South)", "1 (milk)", "--costs: read 2 rows and kept 1", "00:00, 1.2"):
        assert expected in page
    assert "--products items.csv --costs costs.csv --out audit" in page
    assert json.loads(cli(*arguments, "--json").out)["side_files"]["costs"]["dropped"] == {"blank cost": 1}


def test_the_export_replaces_only_an_earlier_export(cli):
    command = ("inspect", write(MESSY), "--seller", "Wer", "--export")
    for name, text in (("mine.csv", "time,seller,price\n1,a,2\n"), ("analyst.key", "secret")):
        done = cli(*command, write(text, name))
        assert (done.status, name in done.err, Path(name).read_text()) == (2, True, text)
    write("", "tidy.csv")
    assert [cli(*command, "tidy.csv").status for _ in range(2)] == [0, 0]
