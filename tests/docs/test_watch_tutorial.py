"""The watch's tutorial, run in this process, since starting Python for each call took most of its time."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.slow
def test_the_tutorial_runs_as_it_is_printed(cli):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "tutorial-watch.md").read_text(), re.DOTALL)
    calls = []
    for line in "".join(blocks).replace("\\\n", "").splitlines():
        program, *words = shlex.split(line.partition("||")[0])
        if program == "python":
            subprocess.run([sys.executable, ROOT.joinpath(*words)], check=True)
        else:
            assert program == "undercut"
            calls.append(cli(*(name for word in words for name in sorted(Path().glob(word)) or [word])))
    assert [call.status for call in calls] == [0, 0, 3, 0]
    _, first, later, verified = calls
    assert first.out == "No alarm through 2025-04-07, week 1 of 104.\n"
    assert "Data stopped: Cedar" in later.out
    assert "2 updates again on 8 source files" in verified.out
    (alarm,) = json.loads(Path("watch/result.json").read_bytes())["alarms"]
    assert (alarm["leader"], alarm["follower"], alarm["since"][:7]) == ("Alder", "Birch", "2025-04")
