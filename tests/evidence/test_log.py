import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from filelock import FileLock

from tests.evidence.documents import LOG, issue, log_lines, rehashed
from undercut import InputError, VerificationError, verify_chain
from undercut.evidence.canonical import sha256_hex
from undercut.evidence.chain import parse_chain
from undercut.evidence.keys import generate_keys
from undercut.evidence.log import append_entry, find_entries


def register(study="partners", **options):
    return append_entry("registration", "a" * 64, {"study": study}, **options)


@pytest.fixture
def lines():
    for name in "abc":
        register(name)
    return log_lines()


def test_entries_are_found_by_kind_and_detail():
    assert find_entries("registration") == []
    first, _, third = register(), register("calvano"), register()
    issue()
    assert find_entries("registration", study="partners") == [first, third]
    assert [entry.body.number for entry in find_entries("study", study="東京")] == [4]


def test_a_change_to_any_byte_is_placed_on_its_line_and_never_called_torn():
    generate_keys("a")
    register()
    register(sign="a.key")
    data = LOG.read_bytes()
    for position in range(len(data)):
        changed = bytearray(data)
        changed[position] ^= 1
        line = 1 + data.count(b"\n", 0, position)
        with pytest.raises(VerificationError, match=f"line {line}:"):
            parse_chain(bytes(changed), LOG)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ((1, 2), "line 1: holds entry 2 where entry 1 belongs"),
        ((0, 2), "line 2: holds entry 3 where entry 2 belongs"),
        ((0, 2, 1), "line 2: .*reordered"),
        ((0, 1, 1, 2), "line 3: .*repeated"),
        ((), "holds no entries"),
    ],
)
def test_removing_or_reordering_entries_fails(lines, order, message):
    LOG.write_bytes(b"".join(lines[index] for index in order))
    with pytest.raises(VerificationError, match=message):
        verify_chain(LOG)


def test_an_edit_with_a_fresh_hash_breaks_the_next_link(lines):
    LOG.write_bytes(lines[0] + rehashed(lines[1], document="b" * 64) + lines[2])
    with pytest.raises(VerificationError, match="line 3: entry 3 does not carry the hash"):
        verify_chain(LOG)


@pytest.mark.parametrize("change", [{"extra": 1}, {"number": "3"}, {"views": {"../x": "a" * 64}}])
def test_fields_that_undercut_never_writes_fail(lines, change):
    LOG.write_bytes(lines[0] + lines[1] + rehashed(lines[2], **change))
    with pytest.raises(VerificationError, match=r"line 3: .*fields"):
        verify_chain(LOG)


def test_a_newer_format_asks_for_an_upgrade(lines):
    LOG.write_bytes(rehashed(lines[0], format=2, novel=True))
    with pytest.raises(InputError, match=r"format 2.*Upgrade"):
        verify_chain(LOG)


@pytest.mark.parametrize(
    "resave", [lambda data: data.replace(b"\n", b"\r\n"), bytes.rstrip, lambda data: data + b"\n"]
)
def test_an_editors_line_endings_lose_nothing(lines, resave):
    LOG.write_bytes(resave(LOG.read_bytes()))
    assert verify_chain(LOG).head == json.loads(lines[2])["hash"]
    register()
    assert verify_chain(LOG).entries == 4


def test_an_append_cut_at_any_byte_is_torn():
    first = register().line + b"\n"
    second = register("東京 }}").line
    for fragment in [second[:size] for size in range(1, len(second))] + [b"\0" * 40]:
        chain = parse_chain(first + fragment, LOG)
        assert (len(chain.entries), chain.torn) == (1, fragment)


def test_repair_sets_a_torn_line_aside(cli, lines):
    LOG.write_bytes(lines[0] + lines[1] + lines[2][:50])
    torn = cli("verify")
    assert torn.status == 1
    assert "torn: entry 3 is incomplete" in torn.err and "--repair" in torn.err
    repaired = cli("verify", "--repair")
    (aside,) = Path().glob("*.torn-*")
    assert repaired.status == 0 and aside.name in repaired.out
    assert (log_lines(), aside.read_bytes()) == (lines[:2], lines[2][:50])


def test_the_next_append_sets_a_torn_line_aside(lines):
    LOG.write_bytes(lines[0] + lines[1][:50])
    assert register().body.number == verify_chain(LOG).entries == 2
    assert [path.read_bytes() for path in Path().glob("*.torn-*")] == [lines[1][:50]]


def test_a_tampered_log_is_neither_repaired_nor_added_to(cli, lines):
    damaged = lines[0] + lines[1][:50] + b"\n" + lines[2][:50]
    LOG.write_bytes(damaged)
    finished = cli("verify", "--repair")
    assert finished.status == 1 and "line 2" in finished.err and "torn" not in finished.err
    for use in (register, lambda: find_entries("registration")):
        with pytest.raises(InputError, match=r"line 2.*--log"):
            use()
    assert LOG.read_bytes() == damaged


def test_repair_does_not_hide_the_loss_of_a_documents_entry(cli):
    register()
    issue()
    LOG.write_bytes(LOG.read_bytes()[:-30])
    finished = cli("verify", "out", "--repair")
    assert finished.status == 1 and "lacks entry 2" in finished.err


def test_threads_share_one_lock_through_any_link_to_the_log():
    register()
    Path("link").symlink_to(LOG)
    with ThreadPoolExecutor(8) as pool:
        entries = list(pool.map(lambda log: register(log=log), [LOG, "link"] * 12))
    assert sorted(entry.body.number for entry in entries) == list(range(2, 26))
    assert verify_chain(LOG).entries == 25


def test_a_lock_that_is_never_released_is_reported(monkeypatch):
    monkeypatch.setattr("undercut.evidence.log.LOCK_TIMEOUT_S", 0.05)
    with FileLock(f"{LOG}.lock"), ThreadPoolExecutor(1) as pool, pytest.raises(InputError, match="lock"):
        pool.submit(register).result()
    assert not LOG.exists()


def test_a_later_entry_cannot_pose_as_the_first(lines):
    with pytest.raises(VerificationError) as failure:
        parse_chain(rehashed(lines[1], number=1), LOG)
    assert failure.value.code == "broken_link"


def test_a_repeated_key_cannot_show_other_tools_another_document(lines):
    body = lines[0].removeprefix(b'{"body":').partition(b',"hash":')[0]
    twice = b'{"document":"' + b"b" * 64 + b'",' + body[1:]
    line = lines[0].replace(body, twice).replace(sha256_hex(body).encode(), sha256_hex(twice).encode())
    with pytest.raises(VerificationError) as failure:
        parse_chain(line, LOG)
    assert failure.value.code == "wrong_entry_fields"


def test_a_key_must_have_signed_every_entry_of_a_log_that_is_checked_alone():
    generate_keys("a")
    register()
    register(sign="a.key")
    with pytest.raises(VerificationError, match="entry 1: is not signed"):
        verify_chain(LOG, key="a.pub")
