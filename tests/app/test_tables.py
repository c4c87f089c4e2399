"""Each table has its own role and columns, and the app asks where it is in doubt."""

import io
import json
import shlex
import zipfile
from pathlib import Path

import polars as pl
import pytest

from tests.app.harness import CASES, cases
from undercut.app.survey import last_survey, take_survey
from undercut.app.workspace import Workspace, prepare_folder
from undercut.core.runner import silent

SHOPS, BY_SELLER, WHOLESALE = cases("four-shops.csv", "costs-by-seller.csv", "wholesale.csv").values()
STATIONS = b"seller,owner\nAlpha,One\nBeta,One\nGamma,Two\nDelta,Three\n"
COSTS = b"date,cost\n2023-12-29,7.1\n2024-02-01,7.3\n2024-06-01,7.2\n"
THREE = {"prices": SHOPS, "stations": STATIONS, "outlay": COSTS}


def surveyed(files):
    workspace = Workspace(prepare_folder(Path("work")).root)
    number = workspace.create("audit").number
    for name, data in files.items():
        Path("given").write_bytes(data)
        workspace.add_file(number, Path("given"), name)
    case = workspace.get(number)
    take_survey(workspace.storage, case, silent)
    return last_survey(workspace.storage, case)


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in THREE.items():
            archive.writestr(f"{name}.csv", content)
    return {"all.zip": data.getvalue()}


def workbook():
    with pytest.importorskip("xlsxwriter").Workbook(data := io.BytesIO()) as book:
        for name, content in (THREE | {"Notes": b"Read me\nThese are our prices.\n"}).items():
            pl.read_csv(content).write_excel(book, name)
    return {"all.xlsx": data.getvalue()}


def books():
    return {f"Book{number}.csv": data for number, data in enumerate(THREE.values(), 1)}


@pytest.mark.parametrize("files", [books, zipped, workbook])
def test_each_table_gets_its_own_role(files):
    survey = surveyed(files())
    assert [table.role for table in survey.previews][:3] == ["prices", "sellers", "costs"]
    assert (survey.problem, survey.firm_count, survey.side_readings["costs"].rows_kept) == ("", 3, 3)


@pytest.mark.parametrize(("data", "role"), [(STATIONS, "sellers"), (COSTS, "costs")])
def test_a_side_file_that_comes_first_is_not_taken_for_prices(data, role):
    assert [table.role for table in surveyed({"first.csv": data}).previews] == [role]


@pytest.mark.parametrize(
    "files",
    [
        {"four-shops.csv": SHOPS, "costs-by-seller.csv": BY_SELLER},
        {"Book1.csv": SHOPS, "Book2.csv": BY_SELLER},
        {"export.csv": WHOLESALE},
    ],
)
def test_costs_that_look_like_prices_are_asked_about(files):
    problem = surveyed(files).problem
    assert (problem.code, problem.values["file"]) == ("ask_role", [*files][-1])


def test_exports_that_overlap_raise_no_doubt():
    header, *rows = SHOPS.splitlines(keepends=True)
    assert not surveyed(
        {"a.csv": header + b"".join(rows[:600]), "b.csv": header + b"".join(rows[300:])}
    ).problem


@pytest.mark.slow
def test_a_role_is_given_beside_the_question_and_the_shown_command_keeps_it(tab, cli):
    tab.open()
    assert "may hold costs rather than prices" in tab.drag_in(
        CASES / "four-shops.csv", CASES / "costs-by-seller.csv"
    )
    tab.asked("What costs-by-seller.csv holds").select_option("Costs")
    assert "cannot tell which column holds the cost" in tab.press("Read again")
    tab.asked("Cost").select_option("price")
    assert "Costs: 512 kept" in tab.press("Read again")
    assert "costs-by-seller.csv (costs)" in tab.press("Next: ask a question")
    tab.press("Run the audit")
    tab.press("Keep and hand over", "link")
    assert cli(*shlex.split(tab.page.inner_text("#command"))[1:], "--report", "none").status == 0
    again = next(Path().glob("*-again/receipt.json"))
    assert json.loads(again.read_bytes())["body"]["document"] == tab.page.inner_text("#hash")


@pytest.mark.slow
def test_files_with_different_columns_are_read_together(tab):
    ours, rivals = (pl.read_csv(data) for data in cases("ours.csv", "rivals.csv").values())
    ours, rivals = ours.drop("Store").rename({"Price": "Ours"}), rivals.rename({"current_price": "Theirs"})
    tab.open()
    tab.drop({"ours.csv": ours.write_csv().encode(), "rivals.csv": rivals.write_csv().encode()})
    tab.asked("Price").select_option("Ours")
    tab.press("Read again")
    tab.asked("Price").select_option("Theirs")
    tab.press("Read again")
    tab.asked("One seller").fill("Beta")
    assert "817 prices, from 817 rows\n\n4 sellers" in tab.press("Read again").replace(
        "817\n", "817 "
    ).replace("4\n", "4 ")


@pytest.mark.slow
def test_a_dropped_folder_with_a_file_for_each_seller(tab):
    (folder := Path("shops/2024")).mkdir(parents=True)
    Path("shops/.DS_Store").write_bytes(b"\0\0\0\1")
    for (seller,), rows in pl.read_csv(SHOPS).group_by("seller"):
        rows.drop("seller").write_csv(folder / f"{seller}.csv", include_header=False)
    tab.open()
    assert "has no header" in tab.drag_in("shops")
    tab.asked("Column names").fill("time, price")
    tab.press("Read again")
    tab.asked("A file for each seller").check()
    tab.press("Read again")
    assert "among all 4 firms" in tab.press("Next: ask a question")
