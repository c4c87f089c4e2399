"""The default method's numbers and statuses, so that a refactoring cannot change them unseen.

Sentences are not pinned. After a deliberate change, which needs a new method version, run this file as a
script to write the figures again.
"""

import gzip
import json
import math
import tomllib
from functools import cache
from pathlib import Path

import pytest

from undercut import audit_prices
from undercut.audit.options import AuditOptions
from undercut.audit.run import run_audit
from undercut.scoreboard.draw import draw_file

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
PINNED = HERE / "results" / "living-method.json.gz"
AUDITS = tomllib.loads((HERE / "audits.toml").read_text())
WORLDS = (HERE / "worlds.txt").read_text().split()
NOT_FIGURES = {"parameters", "hypotheses", "options", "reading", "side_readings", "sources", "exhibits"}


def audit(name):
    if name.startswith("world:"):
        panel, side, truth = draw_file(name.removeprefix("world:"), seed=1)
        return run_audit(panel, AuditOptions.parse(truth.options), side)
    options = {
        key: HERE / "inputs" / value if str(value).endswith(".gz") else value
        for key, value in AUDITS[name].items()
    }
    return audit_prices(options.pop("prices"), workers=1, **options)


def flattened(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from flattened(inner, f"{path}.{key}")
    elif isinstance(value, list):
        yield f"{path}.length", len(value)
        for at, inner in enumerate(value):
            yield from flattened(inner, f"{path}[{at}]")
    elif not (isinstance(value, str) and " " in value):
        yield path, value


def figures(name):
    return dict(flattened(audit(name).model_dump(mode="json", exclude=NOT_FIGURES)))


@cache
def pinned():
    return json.loads(gzip.decompress(PINNED.read_bytes()))


def same(expected, found):
    """Processors may round the last of a figure's six digits differently."""
    numbers = isinstance(expected, float) and isinstance(found, float)
    return math.isclose(expected, found, rel_tol=2e-5) if numbers else expected == found


CASES = [*AUDITS, *(f"world:{name}" for name in WORLDS)]


@pytest.mark.parametrize("name", CASES)
def test_numbers_and_statuses_are_unchanged(name):
    expected, found = pinned()[name], figures(name)
    changed = {path: value for path, value in expected.items() if not same(value, found.get(path, "missing"))}
    assert changed == {path: found.get(path, "missing") for path in changed}


if __name__ == "__main__":
    PINNED.write_bytes(gzip.compress(json.dumps({name: figures(name) for name in CASES}).encode(), mtime=0))
