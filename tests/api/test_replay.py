import json
import random
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.evidence.documents import LOG, publish, rehashed
from undercut import InputError, VerificationError, audit_prices, read_prices, verify_chain
from undercut.api.replay import differences
from undercut.core.results.audit import AuditResult
from undercut.evidence.canonical import sha256_hex

JSON = st.recursive(
    st.none() | st.booleans() | st.integers(0, 1) | st.just("a"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(JSON, JSON)
def test_values_differ_somewhere_exactly_when_their_json_does(one, other):
    same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert same == (not list(differences(one, other)))
    assert not list(differences(one, one))


def test_each_difference_is_named_by_its_path():
    stored = {"markets": [{"p": 0.5, "flags": []}], "by name": True, "same": 1}
    replayed = {"markets": [{"p": 0.25, "flags": ["x"]}], "by name": 1, "same": 1}
    assert list(map(str, differences(stored, replayed))) == [
        "$.markets[0].p: stored 0.5, replayed 0.25",
        '$.markets[0].flags[0]: stored nothing, replayed "x"',
        '$["by name"]: stored true, replayed 1',
    ]


@pytest.fixture
def audited(cli):
    """One file for each seller, so that the files' names matter too."""
    rng = random.Random(0)
    for seller in ("north", "south"):
        minutes = sorted(rng.sample(range(30 * 24 * 60), 80))
        times = [datetime(2025, 1, 1) + timedelta(minutes=minute) for minute in minutes]
        rows = [f"{time.isoformat()},{rng.uniform(1.5, 1.9):.3f}\n" for time in times]
        Path(f"{seller}.csv").write_text("time,price\n" + "".join(rows))
    finished = cli(
        "audit", "north.csv", "south.csv", "--seller-from-filename", "--report", "none", "--out", "out"
    )
    assert finished.status == 0, finished.err
    return json.loads(Path("out/result.json").read_bytes())


def forge(fields):
    """A made-up result, issued properly: the chain has nothing to object to."""
    publish(AuditResult.model_validate(fields), "forged", lambda digest: {})
    assert verify_chain("forged")


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "out --replay north.csv south.csv",
        "--replay south.csv north.csv out",
        "out --replay south.csv --replay north.csv out/pairs.csv",
        "out --replay .",
        "out --replay north.csv out south.csv",
    ],
)
def test_an_audit_replays(cli, audited, arguments):
    finished = cli("verify", *arguments.split())
    assert finished.status == 0, finished.err
    assert "again on 2 source files gave the same bytes" in finished.out.partition("Not proved")[0]


def test_sources_are_found_by_their_bytes_not_their_names(audited):
    Path("north.csv").rename("exhibit 1")
    Path("south.csv").rename("north.csv")
    assert "same bytes" in verify_chain("out", replay=["north.csv", "exhibit 1"]).proved[-1]


def test_changed_and_missing_sources_are_named(cli, audited):
    Path("north.csv").write_text(Path("north.csv").read_text().replace("1.5", "1.6"))
    finished = cli("verify", "out", "--replay", "north.csv")
    assert finished.status == 1
    assert "north.csv: was changed" in finished.err and "south.csv: this source is missing" in finished.err
    assert cli("verify", "out", "--replay", "typo.csv").status == 2


def test_replay_exposes_a_result_that_does_not_follow_from_its_sources(audited):
    true_outcome = audited["markets"][0]["outcome"]
    audited["markets"][0]["outcome"] = "findings"
    forge(audited)
    with pytest.raises(VerificationError) as failure:
        verify_chain("forged", replay=["north.csv", "south.csv"])
    assert str(failure.value).splitlines() == [
        "forged/result.json: the replay differs in 1 place.",
        f'  $.markets[0].outcome: stored "findings", replayed "{true_outcome}"',
    ]


def test_options_that_cannot_run_fail_the_replay(audited):
    audited["options"]["audit"]["no_such_option"] = 1
    forge(audited)
    with pytest.raises(VerificationError, match="recorded options"):
        verify_chain("forged", replay=["north.csv", "south.csv"])


def test_an_audit_of_a_data_frame_cannot_be_replayed(audited):
    audit_prices(
        read_prices(["north.csv", "south.csv"], seller_from_filename=True), out="frame", report="none"
    )
    with pytest.raises(InputError, match="data frame"):
        verify_chain("frame", replay="north.csv")


def test_a_sources_name_is_never_written_to(audited):
    audited["sources"][0]["name"] = str(Path("elsewhere.csv").absolute())
    forge(audited)
    with pytest.raises(VerificationError, match="does not run again"):
        verify_chain("forged", replay=["north.csv", "south.csv"])
    assert not Path("elsewhere.csv").exists()


def test_the_right_values_in_other_bytes_fail_the_replay(audited):
    Path("out/result.json").write_text(json.dumps(audited))
    entry = rehashed(LOG.read_bytes(), document=sha256_hex(Path("out/result.json").read_bytes()), views={})
    LOG.write_bytes(entry)
    Path("out/receipt.json").write_bytes(entry)
    with pytest.raises(VerificationError, match="not as the canonical JSON"):
        verify_chain("out", replay=["north.csv", "south.csv"])
