"""docs/evidence.md promises verification with sha256sum and openssl alone."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.evidence.documents import LOG, issue, log_lines, rehashed
from undercut import verify_chain
from undercut.evidence.chain import Body
from undercut.evidence.keys import generate_keys

PAGE = (Path(__file__).parents[2] / "docs" / "evidence.md").read_text(encoding="utf-8")
SCRIPT = "".join(re.findall(r"```sh\n(.*?)```", PAGE.partition("## Verifying without Undercut")[2], re.S))


@pytest.fixture
def run_script(authority):
    if not shutil.which("sha256sum"):
        pytest.skip("sha256sum is not installed")
    generate_keys("analyst")
    shutil.copy(authority.root, "authority.pem")
    issue("earlier", 1)
    issue("out", 2, sign="analyst.key", timestamp=authority.url)
    issue("later", 3)
    return lambda: subprocess.run(["sh", "-c", SCRIPT], capture_output=True, text=True)


def test_the_commands_verify_a_document(run_script):
    finished = run_script()
    assert finished.returncode == 0, finished.stderr
    for name in ("result.json", "report.html", "pairs.csv"):
        assert f"out/{name}: OK" in finished.stdout
    assert "Signature Verified Successfully" in finished.stdout and "Verification: OK" in finished.stdout
    assert f"Head: {verify_chain(LOG).head}" in finished.stdout


@pytest.mark.slow
def test_the_commands_fail_on_each_kind_of_change(run_script, authority):
    first, own, last = log_lines()
    for name, changed in [
        ("out/result.json", b"{}"),
        ("out/report.html", b"edited"),
        ("out/pairs.csv", b"edited"),
        ("out/receipt.json", rehashed(own, time="2000-01-01T00:00:00Z")),
        ("analyst.pub", generate_keys("other")[1].read_bytes()),
        ("authority.pem", authority.other_root.read_bytes()),
        (LOG, first),
        (LOG, own + last),
        (LOG, first + last + own),
        (LOG, first + own + last.replace(b'"study"', b'"audit"')),
    ]:
        original = Path(name).read_bytes()
        Path(name).write_bytes(changed)
        assert run_script().returncode != 0, name
        Path(name).write_bytes(original)
    assert run_script().returncode == 0


def test_the_page_lists_every_field_of_an_entry():
    table = PAGE.partition("| Field of the body")[2].partition("\n\n")[0]
    assert re.findall(r"^\| `(\w+)`", table, re.M) == sorted(Body.model_fields)
