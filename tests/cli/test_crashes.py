"""Status 1 means a failed verification, and nothing else."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

UNCACHED = """
import undercut.agents.qlearning.kernels, undercut.api.audit
from undercut.core.arrays import kernel

@kernel
def twice(x):
    return 2 * x

print(twice(21), len(twice.signatures))
"""


class Panic(BaseException):
    pass


@pytest.mark.parametrize(
    "fault", [RuntimeError(), MemoryError(), EOFError(), Panic(), SystemExit(1), SystemExit("no")], ids=repr
)
def test_a_crash_is_not_a_failed_verification(cli, monkeypatch, fault):
    def crash(*arguments, **options):
        raise fault

    monkeypatch.setattr("undercut.api.verify.verify_chain", crash)
    finished = cli("verify")
    assert finished.status == 70
    assert type(fault).__name__ in finished.err and "Undercut crashed" in finished.err


@pytest.mark.slow
def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    # Permission bits would not stop root. This leaves numba only a folder that cannot be made.
    (tmp_path / "script.py").write_text(UNCACHED)
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "script.py/cache",
    }
    done = subprocess.run([sys.executable, "script.py"], env=os.environ | nowhere, capture_output=True)
    assert (done.stdout.split(), done.stderr) == ([b"42", b"1"], b"")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on address space.")
def test_a_cap_on_address_space_costs_only_the_charts(cli):
    capped = 'ulimit -v 32000000; exec "$@"'
    prices = Path(__file__).parents[1] / "app" / "cases" / "four-shops.csv"
    command = [sys.executable, "-m", "undercut", "audit", prices, "--out", "out", "--workers", "1"]
    finished = subprocess.run(["sh", "-c", capped, "sh", *command], capture_output=True, text=True)
    assert finished.returncode == 0 and "The reports have no charts" in finished.stderr
    assert "No chart could be drawn" in Path("out/report.html").read_text(encoding="utf-8")
    assert cli("verify", "out").status == 0
