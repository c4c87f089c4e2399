import ast
from pathlib import Path

import pytest

import undercut
from undercut.api.audit import SIDE_FILES
from undercut.app import controls, forms
from undercut.app.survey import Survey
from undercut.app.wording import APP, AppInterface, asked_for, reworded
from undercut.app.workspace import Job, Workspace, prepare_folder
from undercut.core.messages import Message, Option, Remedy, joined
from undercut.panel.options import ReadOptions, advice
from undercut.panel.read import read_panel


def test_every_reading_option_and_side_file_has_a_control():
    assert set(controls.READING) == set(ReadOptions.model_fields) - {"table"}
    assert set(SIDE_FILES) <= set(controls.FILES)


def test_every_option_that_the_reader_names_has_a_control():
    paths = (Path(undercut.__file__).parent / "panel").rglob("*.py")
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    calls = [node for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)]
    keys = set()
    for call in (call for call in calls if call.args and isinstance(call.args[0], ast.Constant)):
        if call.func.id == "Option":
            keys.add(call.args[0].value)
        elif call.func.id == "advice":
            values = {keyword.arg: "" for keyword in call.keywords}
            keys |= {option.key for option in advice(call.args[0].value, **values).options}
    assert len(keys) > 20
    assert keys - {"table"} <= set(controls.CONTROLS)


@pytest.mark.parametrize(
    ("message", "shown", "asked"),
    [
        (
            advice("{date_order:Give}.", Option("date_order", "dmy, mdy or ymd")),
            "Set “Order of dates”.",
            {"date_order": None},
        ),
        (
            advice("If it means 'as above', {fill_down:give}."),
            "If it means 'as above', tick “Blank means as above”.",
            {"fill_down": None},
        ),
        (
            advice("If so, {owner:give}, or choose with {sheet}.", Option("owner", value="O'Neil")),
            "If so, set “Owner” to 'O'Neil', or choose with “Sheet”.",
            {"owner": "O'Neil", "sheet": None},
        ),
        (
            Remedy("{option:Give} {what}.", code="give_option", option=Option("key"), what="their key"),
            "Add “Signer's key”.",
            {"key": None},
        ),
        (joined(["It follows.", advice("{replay:Give} the source files.")]), "It follows.", {}),
        (
            Message("{option} needs a file.", code="no_file", option=Option("timestamp_root")),
            "“timestamp root” needs a file.",
            {},
        ),
        ("Stored long ago. Give --time COLUMN.", "Stored long ago. Give --time COLUMN.", {}),
    ],
)
def test_an_option_becomes_the_label_of_its_control(message, shown, asked):
    assert (APP.word(message), asked_for(message)) == (shown, asked)


def test_a_job_s_message_keeps_its_options_in_the_folder(tmp_path):
    root = prepare_folder(tmp_path / "work").root
    message = advice("{owner:Give}.", Option("owner", value="Brand"))
    Workspace(root).create("audit", errand=Job(name="run", state="failed", message=message, coded=message))
    job = Workspace(root).get(1).job
    assert (job.message, asked_for(job.reason)) == ("Give --owner 'Brand'.", {"owner": "Brand"})


def test_a_path_is_cut_down_to_what_the_user_knows(tmp_path):
    message = Message("{file}: is empty.", code="empty", file=tmp_path / "app/3/files/2/prices.csv")
    assert AppInterface(tmp_path).word(message) == "prices.csv: is empty."


def test_a_form_changes_only_the_options_that_it_showed_and_may_change():
    form = {
        "shown": ["time", "price", "only", "wide", "out"],
        "time": ["Day", "Hour"],
        "price": ["", "e5", "e10"],
        "only": ["Town", ""],
        "only-2": ["a=b", ""],
        "seller": ["not shown"],
        "out": ["elsewhere"],
    }
    assert forms.answered({"wide": True, "owner": "Brand"}, form, controls.READING) == {
        "owner": "Brand",
        "time": "Day+Hour",
        "price": ["e5", "e10"],
        "only": ["Town=a=b"],
    }


@pytest.mark.parametrize(
    "name", ["X --price", "--out Fuel", "Give --owner 'A'", "Oak (--log)", "Elm --time FILE"]
)
def test_a_name_that_holds_a_flag_stays_as_it_is(name):
    message = joined([f"{name} copied most rises.", advice("{radius:Give}.", Option("radius", "KM"))])
    assert APP.word(message) == f"{name} copied most rises. Set “Distance to rivals”."
    assert asked_for(message) == {"radius": None}


@pytest.mark.parametrize(
    ("clock", "since"), [("00:00", "22 March 2024."), ("10:24", "22 March 2024, 10:24 UTC.")]
)
def test_a_reading_is_reworded_with_its_shorthand_spelled_out(clock, since):
    days = [*(f"{day:02}/03/2024" for day in range(1, 23)), *(f"{day:02}/05/2024" for day in range(1, 23))]
    rows = (f"{day} {clock},{seller},1.5\n" for day in days for seller in "AB")
    Path("prices.csv").write_text("time,seller,price\n" + "".join(rows))
    panel = read_panel("prices.csv", ReadOptions.parse({"only": ["seller=A"]}))
    reading = reworded(panel.reading, panel.messages)
    assert "Read the dates in the order day, month, year." in reading.notes
    assert reading.warnings[0].endswith(f", from {since}")
    assert reading.dropped == {"excluded by “Keep only”": len(days)}
    assert not any("--" in note for note in reading.notes)


def test_chains_come_before_lone_sellers_and_periods_are_not_called_days():
    firms = [(name, name) for name in ("Shell", "BP", "106")]
    survey = Survey(stamp="", firms=firms, chains=["Shell", "BP"], numbered=True)
    assert [name for name, _ in forms.fill("client", {}, survey).choices] == ["BP", "Shell", "106"]
    assert forms.fill("start", {}, survey).control.label == "First period"
