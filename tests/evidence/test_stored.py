from pathlib import Path

import pytest

from tests.evidence.documents import Note, issue
from undercut import InputError
from undercut.evidence.folder import open_result


@pytest.mark.parametrize("path", ["out", "out/result.json"])
def test_a_stored_result_opens_as_its_record(path):
    issue(value=0.00001)
    assert open_result(Path(path), Note) == Note(value=0.00001)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format":2,"kind":"study","novel":1}', "has format 2, .* up to 1. Upgrade"),
        ('{"format":1,"kind":"audit"}', "kind 'audit', not 'study'"),
        ('{"format":1,"kind":"study","study":[]}', r"\$\.study does not fit format 1"),
        ("time,seller,price", "not a result"),
        (None, "cannot be read"),
    ],
)
def test_anything_else_is_refused_with_its_cause(text, message):
    if text:
        Path("result.json").write_text(text)
    with pytest.raises(InputError, match=message):
        open_result(Path(), Note)
