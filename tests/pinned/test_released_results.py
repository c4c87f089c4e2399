"""What release 0.1.0 made of these inputs. A released method keeps its bytes: never regenerate them."""

import gzip
import json
import tomllib
from pathlib import Path

import pytest

from undercut import audit_prices, run_study
from undercut.api.audit import rerun
from undercut.api.replay import differences
from undercut.evidence.canonical import canonical_bytes

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
INPUTS = HERE / "inputs"
AUDITS = tomllib.loads((HERE / "audits.toml").read_text())
METHOD = "aac-0.3.0"


def stored(name):
    return gzip.decompress((HERE / "results" / f"{name}.json.gz").read_bytes())


def assert_unchanged(result, name):
    document = canonical_bytes(result.model_dump(mode="json"))
    assert list(differences(json.loads(stored(name)), json.loads(document))) == []
    assert document == stored(name)


@pytest.mark.parametrize("name", AUDITS)
def test_an_audit_gives_the_released_bytes(name):
    options = {
        key: INPUTS / value if str(value).endswith(".gz") else value for key, value in AUDITS[name].items()
    }
    result = audit_prices(options.pop("prices"), method=METHOD, workers=1, **options)
    assert_unchanged(result, f"{name}.{METHOD}")


@pytest.mark.parametrize("name", ["radius.aac-0.3.0", "side-files.aac-0.3.0", "margin-step.aac-0.3.0"])
def test_a_stored_audit_replays_from_its_recorded_options(name):
    files = {file.name: file for file in INPUTS.iterdir()}
    assert_unchanged(rerun(json.loads(stored(name))["options"], files)[0], name)


def test_a_study_gives_the_released_bytes():
    assert_unchanged(run_study(HERE.parent / "format1" / "samples" / "study.toml", workers=1), "study")
