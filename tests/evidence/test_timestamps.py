import json
import random
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.evidence.documents import LOG, issue, log_lines, rehashed, snapshot
from undercut import InputError, VerificationError, verify_chain
from undercut.evidence.log import append_entry
from undercut.evidence.timestamps import read_roots, request_timestamp, verify_timestamp


def test_a_timestamp_is_proved_only_against_the_authority_named(cli, authority):
    issue(timestamp=authority.url)
    assert any("Give --timestamp-root" in claim for claim in verify_chain("out").not_proved)
    claim = verify_chain("out", timestamp_root=authority.root).proved[-1]
    seen = datetime.fromisoformat(claim.partition("existed by ")[2][:19] + "Z")
    assert abs(datetime.now(UTC) - seen) < timedelta(minutes=10)
    other = cli("verify", "out", "--timestamp-root", authority.other_root)
    assert other.status == 1 and "timestamp" in other.err
    assert cli("verify", "out", "--timestamp-root", "out/pairs.csv").status == 2


def test_a_registration_can_be_timestamped(authority):
    append_entry("registration", "a" * 64, timestamp=authority.url)
    assert "existed by" in verify_chain(timestamp_root=authority.root).proved[-1]


def test_a_missing_or_borrowed_timestamp_fails(authority):
    issue("first", 1, timestamp=authority.url)
    issue("out", 2)
    with pytest.raises(VerificationError, match="has no timestamp"):
        verify_chain("out", timestamp_root=authority.root)
    first, second = log_lines()
    for token in (json.loads(first)["body"]["timestamp"], "AAAA"):
        forged = rehashed(second, timestamp=token)
        LOG.write_bytes(first + forged)
        Path("out/receipt.json").write_bytes(forged)
        with pytest.raises(VerificationError, match="not one that this authority gave for this document"):
            verify_chain("out", timestamp_root=authority.root)


def test_a_faulty_authority_leaves_nothing_written(authority):
    unrelated = authority.answer(authority.openssl("ts -query -data tsa.cnf -sha256 -cert"))
    refusal = authority.answer(authority.openssl("ts -query -data tsa.cnf -sha512"))
    for reply, message in [
        ((503, b""), "request failed"),
        ((200, b"<html>"), "not an RFC 3161 timestamp"),
        (refusal, "refused.*digest algorithm is not supported"),
        (unrelated, "some other request"),
    ]:
        authority.answer = lambda query, reply=reply: reply
        with pytest.raises(InputError, match=message):
            issue(timestamp=authority.url)
        assert snapshot() == {}


def with_mods(reply):
    granted = bytes.fromhex("3003020100")
    assert reply[4:9] == granted
    return reply.replace(granted, bytes.fromhex("3003020101"), 1)


def of_indefinite_length(reply):
    return b"\x30\x80" + reply[4:] + b"\0\0"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("chain", "edit"),
    [(["root", "other"], bytes), (["other", "root"], bytes), ([], with_mods), ([], of_indefinite_length)],
)
def test_what_openssl_verifies_is_accepted_and_stored_as_it_came(authority, chain, edit):
    """At most one order of the certificates is that of DER."""
    certificates = "".join((authority.folder / f"{name}.pem").read_text() for name in chain)
    (authority.folder / "chain.pem").write_text(certificates)
    authority.options, authority.edit = "-chain chain.pem" if chain else "", edit
    (authority.folder / "document").write_text(issue(timestamp=authority.url))
    (authority.folder / "reply").write_bytes(b64decode(json.loads(LOG.read_bytes())["body"]["timestamp"]))
    assert b"OK" in authority.openssl("ts -verify -data document -in reply -CAfile root.pem")
    assert "existed by" in verify_chain("out", timestamp_root=authority.root).proved[-1]


def test_a_root_that_only_the_reply_brings_is_not_trusted(authority):
    authority.options = "-chain root.pem"
    issue(timestamp=authority.url)
    with pytest.raises(VerificationError, match="not one that this authority gave"):
        verify_chain("out", timestamp_root=authority.other_root)


@pytest.mark.slow
def test_no_damage_changes_the_time_or_escapes_as_another_error(authority):
    reply, roots = b64decode(request_timestamp(authority.url, "a" * 64)), read_roots(authority.root)
    true_time = verify_timestamp(b64encode(reply).decode(), "a" * 64, roots, "here")
    year = reply.index(f"{true_time:%Y%m%d%H%M%S}".encode())
    rng, failed = random.Random(0), set()
    for position in range(len(reply)):
        damaged = bytearray(reply)
        damaged[position] ^= 1 << rng.randrange(8)
        try:
            assert verify_timestamp(b64encode(damaged).decode(), "a" * 64, roots, "here") == true_time
        except VerificationError:
            failed.add(position)
    assert failed >= set(range(year, year + 14))


def test_an_earlier_answer_for_the_same_document_is_refused(authority):
    earlier = b64decode(request_timestamp(authority.url, "a" * 64))
    authority.answer = lambda query: (200, earlier)
    with pytest.raises(InputError, match="some other request"):
        request_timestamp(authority.url, "a" * 64)
