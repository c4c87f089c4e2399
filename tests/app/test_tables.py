"""Each table has its own role and columns, and the app asks where it is in doubt."""

import io
import json
import shlex
import zipfile
from pathlib import Path

import polars as pl
import pytest

from tests.app.harness import CASES, cases
from undercut.app.available_tests import check_question
from undercut.app.question import current_check
from undercut.app.survey import last_survey, take_survey
from undercut.app.tables import answered_tables
from undercut.app.workspace import Workspace, prepare_folder
from undercut.core.runner import silent

SHOPS, BY_SELLER, WHOLESALE = cases("four-shops.csv", "costs-by-seller.csv", "wholesale.csv").values()
STATIONS = b"seller,owner\nAlpha,One\nBeta,One\nGamma,Two\nDelta,Three\n"
COSTS = b"date,cost\n2023-12-29,7.1\n2024-02-01,7.3\n2024-06-01,7.2\n"
SPARSE = b"2024-01-01,A,1\n2024-01-09,A,2\n2024-01-02,B,1\n2024-01-08,B,3\n"
THREE = {"prices": SHOPS, "stations": STATIONS, "outlay": COSTS}


def surveyed(files, **fields):
    return surveyed_case(files, **fields)[-1]


def surveyed_case(files, **fields):
    workspace = Workspace(prepare_folder(Path("work")).root)
    number = workspace.create("audit", **fields).number
    for name, data in files.items():
        Path("given").write_bytes(data)
        workspace.add_file(number, Path("given"), name)
    case = workspace.get(number)
    take_survey(workspace.storage, case, silent)
    return workspace.storage, case, last_survey(workspace.storage, case)


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in THREE.items():
            archive.writestr(f"{name}.csv", content)
    return {"all.zip": data.getvalue()}


def workbook(**sheets):
    with pytest.importorskip("xlsxwriter").Workbook(data := io.BytesIO()) as book:
        for name, content in (THREE | sheets | {"Notes": b"Read me\nThese are our prices.\n"}).items():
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


def test_a_sheet_of_sellers_is_not_left_unused_for_the_titles_of_its_columns():
    survey = surveyed(workbook(stations=STATIONS.replace(b"seller,owner", b"Station,Brand")))
    assert [table.role for table in survey.previews] == ["prices", "sellers", "costs", "ignore"]


def again(files, answers, new):
    """The survey of `new` files, after an audit of `files` with these answers about its tables."""
    _, case, survey = surveyed_case(files)
    for upload in case.uploads:
        for key, own in answers.items():
            if key.startswith(upload.name):
                upload.tables[key] = upload.tables.get(key, {}) | own
                upload.confirm_role(key, upload.role_of(key))
    return surveyed(new, answered=answered_tables(case, survey.previews))


def test_new_files_with_the_same_header_keep_the_answers_about_columns_but_not_dates():
    old = b"date,seller,Ours,Theirs\n03/04/2024,A,1,2\n03/05/2024,B,3,4\n"
    answers = {"may.csv": {"price": ["Theirs"], "date_order": "dmy"}}
    assert (
        "could start with the day or the month" in again({"may.csv": old}, answers, {"new.csv": old}).problem
    )
    new = old.replace(b"03/05", b"23/05")
    survey = again({"may.csv": old}, answers, {"june.csv": new})
    assert [row[-1] for row in survey.rows] == ["2", "4"]
    other = again({"may.csv": old}, answers, {"june.csv": new.replace(b"Ours", b"Mine")})
    assert "which column holds the price" in other.problem


def test_one_seller_s_name_is_kept_only_for_a_file_of_the_same_name():
    rows = b"date,price\n2024-01-01,1\n2024-01-02,2\n"
    files, answers = {"ours.csv": rows}, {"ours.csv": {"seller_name": "Us"}}
    assert again(files, answers, files).sellers == [("Us", "Us")]
    assert ("Us", "Us") not in again(files, answers, {"theirs.csv": rows}).sellers


def test_a_new_workbook_s_sheets_keep_the_roles_that_were_given():
    files = workbook(outlay=BY_SELLER)
    answers = {"all.xlsx/outlay": {"role": "costs", "cost": "price"}}
    survey = again(files, answers, {"next.xlsx": files["all.xlsx"]})
    assert (survey.problem, survey.side_readings["costs"].rows_kept) == ("", 512)


def test_dates_alone_promise_no_test_of_speed():
    storage, case, _ = surveyed_case({"few.csv": b"date,seller,price\n" + SPARSE})
    check_question(storage, case, silent)
    ready = {one.test: one.ready for one in current_check(storage, case).tests}
    assert ready["Who follows whose price rises"] and not ready["Answers too quick for a person"]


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
    tab.press("Next: ask a question")
    tab.press("Run the audit")
    tab.press("Keep and hand over", "link")
    tab.press("Run again on new data")
    again = tab.drop({"ours.csv": ours.write_csv().encode(), "new.csv": rivals.write_csv().encode()})
    assert "817 prices, from 817 rows 4 sellers" in " ".join(again.split())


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
