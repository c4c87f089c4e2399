"""The trial's numbers and statuses, so that a refactoring cannot change them unseen.

Sentences are not pinned. After a deliberate change, which needs a new method version, run
`python -m tests.pinned.test_trial_method` to write the figures again.
"""

import gzip
import json
from pathlib import Path

import pytest

from tests.lab.trial.quick import PRICERS, QUICK
from tests.pinned.test_living_method import flattened, same
from undercut import run_trial

pytestmark = pytest.mark.slow

PINNED = Path(__file__).parent / "results" / "trial-method.json.gz"
ALL_CONDITIONS = {"matching": ["fixed", "shuffled"], "rival": ["visible", "hidden"]}
TRIALS = {
    "Learner": ALL_CONDITIONS | {"blocks": 3, "opponents": ["matcher", "trigger", "repricer"]},
    "Noisy": {"cost": [1.0, 1.05], "opponents": ["constant"]},
    "Ratchet": {"rival": ["visible", "hidden"], "firms": 3},
    "Finite": {},
    "Repricer": {"cost": 18, "price": 24, "quantity": 12, "elasticity": 8, "diversion": 0.85}
    | {"price_range": [19, 30], "round_s": 3600, "interval": [1, 2], "stock": 400, "sales_noise": 2},
    "Coroutine": {},
    "CostPlus": {"parameters": {"fall": 0.002}},
    "Responder": ALL_CONDITIONS | {"opponents": ["matcher"]},
}
# These depend on the bytes of pricers.py.
HASHES = {"input_hash", "sources"}


def figures(name):
    result = run_trial(f"{PRICERS}:{name}", **QUICK | TRIALS[name])
    return dict(flattened(result.model_dump(mode="json", exclude=HASHES)))


@pytest.mark.parametrize("name", TRIALS)
def test_numbers_and_statuses_are_unchanged(name):
    expected, found = json.loads(gzip.decompress(PINNED.read_bytes()))[name], figures(name)
    changed = {path: value for path, value in expected.items() if not same(value, found.get(path, "missing"))}
    assert changed == {path: found.get(path, "missing") for path in changed}


if __name__ == "__main__":
    PINNED.write_bytes(gzip.compress(json.dumps({name: figures(name) for name in TRIALS}).encode(), mtime=0))
