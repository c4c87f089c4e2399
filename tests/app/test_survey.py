"""What the app asks about a file before any audit."""

import pytest

from undercut.app.survey import last_survey, stamp_of, take_survey
from undercut.app.wording import asked_for
from undercut.app.workspace import PRICES, Workspace, prepare_folder
from undercut.core.runner import silent


def draft(tmp_path, *names, text=""):
    workspace = Workspace(prepare_folder(tmp_path / "work").root)
    number = workspace.create("audit").number
    for name in names:
        (tmp_path / "given").write_text(text)
        workspace.add_file(number, tmp_path / "given", name, PRICES)
    return workspace.storage, workspace.get(number)


@pytest.mark.parametrize(
    ("cell", "asked"),
    [
        (lambda seller, row: ("Diesel", "Super E10")[row % 2], True),
        (lambda seller, row: f"Street of {seller}", False),
        (lambda seller, row: f"Note {row}", False),
        (lambda seller, row: row % 2, False),
        (lambda seller, row: ("yes", "no")[row % 2], False),
    ],
)
def test_an_unread_column_of_products_is_asked_about(tmp_path, cell, asked):
    rows = (
        f"{13 + row}.01.2025 10:00;{seller};{cell(seller, row)};1,{60 + row}9\n"
        for seller in "AB"
        for row in range(12)
    )
    storage, case = draft(tmp_path, "Preise.csv", text="Datum;Tankstelle;Sorte;Preis\n" + "".join(rows))
    take_survey(storage, case, silent)
    doubts = map(asked_for, last_survey(storage, case).things_to_check())
    proposed = {key: value for doubt in doubts for key, value in doubt.items() if value}
    assert proposed == ({"product": "Sorte"} if asked else {})


def test_a_corrected_file_of_the_same_name_and_size_is_read_afresh(tmp_path):
    text = "date,seller,price\n2024-01-01,A,1\n2024-01-02,B,2\n"
    storage, case = draft(tmp_path, "prices.csv", text=text)
    take_survey(storage, case, silent)
    workspace = Workspace(storage.root)
    workspace.remove_file(case.number, case.uploads[0].number)
    (tmp_path / "given").write_text(text.replace("B,2", "B,3"))
    workspace.add_file(case.number, tmp_path / "given", "prices.csv", PRICES)
    case = workspace.get(case.number)
    assert last_survey(storage, case).stamp != stamp_of(case)
    take_survey(storage, case, silent)
    assert last_survey(storage, case).previews[0].rows[-1] == ["2024-01-02", "B", "3"]


def test_an_audit_of_several_files_is_not_named_after_one(tmp_path):
    assert draft(tmp_path, "prices_mar.csv", "prices_apr.csv")[1].title == "prices mar and 1 more"
