"""The app's folder, and names and zips from outside."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from undercut.app.bundle import REPORT, VERDICT, read_verdict, verify_bundle
from undercut.app.workspace import MARKER, Workspace, file_name, prepare_folder
from undercut.core.errors import InputError
from undercut.core.runner import silent
from undercut.evidence.folder import read_receipt

AUDIT = Path(__file__).parents[1] / "format1" / "samples" / "audit"
RESULT = {f"result/{path.name}": path.read_bytes() for path in AUDIT.iterdir()}


@pytest.fixture
def workspace(tmp_path):
    return Workspace(prepare_folder(tmp_path / "a" / "work").root)


@given(st.text(st.sampled_from("./\\:\0 aé東\u202e"), max_size=300) | st.text())
@example("..")
@example("東" * 300 + ".csv")
def test_an_uploaded_name_is_never_a_path(given_name):
    name = file_name(given_name)
    assert Path("folder", name).parts == ("folder", name)
    assert not set(name) & set("/\\:\0")
    assert not name.startswith(".")
    assert len(name.encode()) <= 255


def test_a_name_keeps_its_date_and_its_ending():
    assert file_name("C:\\exports\\Müller 2024-03-15T1430.csv.gz") == "Müller 2024-03-15T1430.csv.gz"


def test_a_name_that_windows_takes_for_a_device_is_changed():
    assert [*map(file_name, ("NUL", "con.csv", "Console.csv"))] == ["_NUL", "_con.csv", "Console.csv"]


def verify(workspace, members, **options):
    with zipfile.ZipFile("given", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    number = workspace.create("verification", options=options).number
    workspace.add_file(number, Path("given"), "given.zip")
    changed = verify_bundle(workspace.storage, workspace.get(number), silent)
    cache = workspace.storage.cache(workspace.get(number))
    verdict = read_verdict(cache / VERDICT)
    return verdict | {"standing": changed["outcome"], "offers_pdf": (cache / REPORT).exists()}


def test_a_zip_is_only_intact_until_something_from_elsewhere_vouches_for_it(workspace):
    document = hashlib.sha256(RESULT["result/result.json"]).hexdigest()
    heads = None, document, read_receipt(AUDIT).hash, "0" * 64
    standings = [verify(workspace, RESULT, head=head)["standing"] for head in heads]
    assert standings == ["intact", "intact", "verified", "failed"]


def test_a_withdrawn_methods_zip_is_intact_though_its_sources_cannot_be_replayed(workspace):
    verdict = verify(workspace, RESULT | {"sources/prices.csv": "time,seller,price"})
    assert (verdict["standing"], verdict["not_proved"][0].code) == ("intact", "withdrawn_method")


@pytest.mark.parametrize(
    "name",
    ["result/Report.pdf", "result/.report.pdf", "result/x/a.csv", "Summary.docx", "sources/1/report.pdf"],
)
def test_a_file_that_was_added_to_a_zip_is_a_failure_that_names_it(workspace, name):
    verdict = verify(workspace, RESULT | {name: "%PDF all is well"}, head=read_receipt(AUDIT).hash)
    assert (verdict["standing"], verdict["offers_pdf"]) == ("failed", False)
    assert verdict["failure"].startswith(f"{name}: not issued")


def test_a_file_that_was_taken_from_a_zip_is_a_failure_that_names_it(workspace):
    verdict = verify(workspace, {name: data for name, data in RESULT.items() if name != "result/pairs.csv"})
    assert verdict["failure"].startswith("result/pairs.csv: missing")


def test_a_zip_that_a_mac_packed_again_is_intact(workspace):
    extras = {"__MACOSX/result/._pairs.csv": "", "result/.DS_Store": "", "README.txt": ""}
    assert (
        verify(workspace, {f"{'' if 'MAC' in n else 'a/'}{n}": d for n, d in (RESULT | extras).items()})[
            "standing"
        ]
        == "intact"
    )


def test_a_zip_writes_nothing_outside_its_place(workspace, tmp_path):
    strays = ("../stray", "result/../../../../stray", str(tmp_path / "stray"), "..\\..\\stray")
    verdict = verify(workspace, RESULT | dict.fromkeys(strays, "x"))
    assert verdict["failure"].startswith("../stray")
    assert not list(tmp_path.rglob("stray"))


def test_a_replay_obeys_no_option_that_names_a_place(workspace, tmp_path):
    result = json.loads(RESULT["result/result.json"])
    result["method"] = result["options"]["audit"]["method"] = "aac-0.3.0"  # one that can be replayed
    result["options"]["audit"]["out"] = str(tmp_path / "stray")
    verdict = verify(workspace, RESULT | {"result/result.json": json.dumps(result), "sources/a.csv": "x"})
    assert "does not hold options that Undercut records" in verdict["failure"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"letter.txt": ""}, "holds no results"),
        (RESULT | {"other/result.json": ""}, "holds 2 results"),
        (RESULT | {"result\\pairs.csv": "another"}, "two files named pairs.csv"),
        (RESULT | {"result/zeros": bytes(2**26 + 1)}, "unpacks to more than the limit"),
    ],
    ids=["none", "two", "twice", "bomb"],
)
def test_a_zip_that_is_not_one_result_is_refused(workspace, members, cause):
    with pytest.raises(InputError, match=cause):
        verify(workspace, members)


def test_deleting_spares_other_people_s_files_and_the_address(workspace):
    folder = shutil.copytree(AUDIT, workspace.storage.root / "old")
    (folder / "notes.txt").write_text("mine")
    (adopted,) = workspace.cases()
    workspace.delete(adopted.number)
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
    assert Workspace(workspace.storage.root).create("audit").number > adopted.number


def test_a_folder_from_a_later_release_is_refused(tmp_path, cli):
    (tmp_path / MARKER).write_text('{"format": 2}')
    refused = cli("serve", tmp_path, "--no-browser")
    assert (refused.status, "Upgrade Undercut" in refused.err) == (2, True)
