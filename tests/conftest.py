import os
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from undercut.cli.app import main

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
NO_DATA = "the public price files are not in ../shared/data"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    """The evidence log defaults to the working folder, so no test runs in the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Run the `undercut` command in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Finished(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def real_data():
    if not SHARED_DATA.is_dir():
        pytest.skip(NO_DATA)
    return SHARED_DATA


def pytest_ignore_collect(collection_path, config):
    """`make quick` does not even import a file of slow tests, since torch and its like take seconds."""
    if config.option.markexpr == "not slow" and collection_path.suffix == ".py":
        source = collection_path.read_text(encoding="utf-8")
        return bool(re.search(r"^pytestmark = \[?pytest.mark.slow", source, re.MULTILINE)) or None
    return None


def pytest_sessionfinish(session):
    """Lets .ci/run pass the tests that skip with no extras to a second run, in which none may skip.

    UNDERCUT_LIST_SKIPS names a file to list them in. With UNDERCUT_NO_SKIPS set, a skip fails the run.
    """
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(session.config, "workerinput"):
        return
    # The public price files are third parties' data, which CI cannot install.
    skipped = {skip.nodeid for skip in reporter.stats.get("skipped", []) if NO_DATA not in str(skip.longrepr)}
    if file := os.environ.get("UNDERCUT_LIST_SKIPS"):
        Path(file).write_text("".join(f"{test}\n" for test in sorted(skipped)), encoding="utf-8")
    if skipped and os.environ.get("UNDERCUT_NO_SKIPS"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
