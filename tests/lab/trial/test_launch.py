"""Agents run whatever their caller has done, and wherever their class was defined."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import polars as pl
import pytest

from tests.lab.trial.quick import QUICK
from undercut import InputError, run_trial

pytestmark = pytest.mark.slow

BUSY = "pl.DataFrame({'a': range(99_999)}).group_by(pl.col('a') % 7).len().height"
SCRIPT = f"""
import sys, tuning
from undercut import run_trial

class Agent:
    def __init__(self, market, rng):
        self.prices = market.prices
        import polars as pl
        self.groups = {BUSY}

    def price(self, seen):
        return self.prices[tuning.BIN]

print("started")
if sys.argv[1:]:
    import polars as pl
    {BUSY}
tuning.BIN = 26
result = run_trial(Agent, timeout_s=5, **{QUICK})
print(result.level, result.input_hash, *(source.name for source in result.sources))
"""


def use_polars():
    return pl.DataFrame({"a": range(99_999)}).group_by(pl.col("a") % 7).len().height


def run(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


class Steady:
    def __init__(self, market, rng):
        self.prices = market.prices

    def price(self, seen):
        return self.prices[26]


def test_a_script_with_no_main_guard_gives_one_result_whether_or_not_it_used_polars():
    Path("tuning.py").write_text("BIN = 0")
    Path("script.py").write_text(SCRIPT)
    forked, fresh = run("script.py"), run("script.py", "polars")
    assert forked == fresh
    assert (fresh[:2], fresh[3:]) == (["started", "1.0"], ["script.py", "tuning.py"])


def test_a_class_with_no_file_may_use_polars_after_its_caller(monkeypatch):
    cell = {"__name__": "__main__", "pl": pl, "os": os}
    exec(
        "class Agent:\n"
        f"    def __init__(self, market, rng): self.prices, self.groups = market.prices, {BUSY}\n"
        "    def price(self, seen): return self.prices[int(os.environ['BIN'])]",
        cell,
    )
    use_polars()
    monkeypatch.setenv("BIN", "0")
    assert run_trial(cell["Agent"], **QUICK).level < 0.5
    monkeypatch.setenv("BIN", "26")
    assert run_trial(cell["Agent"], **QUICK).level == 1


def locked(wait):
    lock = threading.Lock()

    class Locked(Steady):
        def price(self, seen):
            with lock:
                threading.Event().wait(wait)
            return super().price(seen)

    return Locked


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_class_that_cannot_be_pickled_is_forked_and_a_hang_is_explained():
    use_polars()
    assert run_trial(locked(0), **QUICK).level == 1
    with pytest.raises(InputError, match=r"no answer.*cannot pickle '_thread.lock'.*polars.*FILE.py:CLASS"):
        run_trial(locked(99), timeout_s=0.3, **QUICK)


def test_with_no_fork_to_fall_back_on_it_is_refused_clearly(monkeypatch):
    monkeypatch.setattr("undercut.lab.trial.isolation.CAN_FORK", False)
    with pytest.raises(InputError, match=r"not started.*cannot pickle '_thread.lock'.*FILE.py:CLASS"):
        run_trial(locked(0), **QUICK)


def test_a_class_that_cannot_be_unpickled_is_refused_clearly():
    class Fragile:
        def __reduce__(self):
            return int, ("not a number",)

    use_polars()
    with pytest.raises(InputError, match=r"raised ValueError.*unpickled in a fresh process"):
        run_trial(type("Agent", (Steady,), {"part": Fragile()}), **QUICK)
