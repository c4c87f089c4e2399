import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.evidence.documents import LOG, issue, log_lines, rehashed
from undercut import VerificationError, verify_chain
from undercut.evidence.canonical import canonical_bytes
from undercut.evidence.keys import generate_keys, read_signer

RECEIPT = Path("out/receipt.json")


@pytest.fixture
def fails(cli):
    def run(*arguments):
        finished = cli("verify", *arguments)
        assert (finished.status, finished.out) == (1, "")
        return finished.err

    return run


def mentions(claims, words):
    return any(words in claim for claim in claims)


def test_a_fresh_document_passes_and_the_output_says_what_was_not_proved(cli):
    digest = issue()
    finished = cli("verify", "out")
    proved, _, not_proved = finished.out.partition("Not proved")
    assert finished.status == 0
    assert "is intact: 1 entry" in proved and "result.json, pairs.csv, report.html" in proved
    assert all(words in not_proved for words in ("--head", "Who issued it", "When it was issued"))
    assert digest in finished.out and json.loads(LOG.read_bytes())["hash"] in finished.out


def test_a_folder_a_file_in_it_or_a_log_may_be_named():
    digest = issue(log="my.log")
    assert verify_chain("out", log="my.log").document == digest
    assert verify_chain("out/report.html", log="my.log").document == digest
    assert verify_chain("my.log") == verify_chain(log="my.log")
    assert verify_chain("my.log").document is None


@pytest.mark.parametrize("receipt", [True, False])
@pytest.mark.parametrize("name", ["result.json", "report.html", "pairs.csv"])
def test_one_changed_byte_fails_and_names_the_file(fails, name, receipt):
    issue()
    if not receipt:
        RECEIPT.unlink()
    data = bytearray(Path("out", name).read_bytes())
    data[-2] ^= 1
    Path("out", name).write_bytes(data)
    assert f"Error: out/{name}:" in fails("out")


def test_an_edited_receipt_or_a_lost_result_fails(fails):
    issue()
    RECEIPT.write_bytes(rehashed(LOG.read_bytes(), views={}))
    assert "entry 1 is not the one that out/receipt.json holds" in fails("out")
    RECEIPT.write_bytes(LOG.read_bytes())
    Path("out/result.json").unlink()
    assert "out/result.json: is missing" in fails("out")


def test_missing_and_foreign_files_are_not_vouched_for(fails):
    issue()
    Path("out/report.html").rename("out/notes.txt")
    verification = verify_chain("out")
    assert not mentions(verification.proved, "report")
    assert mentions(verification.not_proved, "missing: report.html")
    assert mentions(verification.not_proved, "omits: notes.txt")
    assert "out/notes.txt: not issued" in fails("out", "--complete")
    Path("out/notes.txt").rename("out/Report.html")
    assert "out/Report.html: not issued" in fails("out")
    Path("out/Report.html").unlink()
    assert "out/report.html: missing" in fails("out", "--complete")


def test_damage_after_the_documents_own_entry_fails(fails):
    issue()
    issue("later", 2)
    first, last = log_lines()
    LOG.write_bytes(first + last.replace(b'"number":2', b'"number":3'))
    assert "line 2: the entry was edited" in fails("out")


def test_removing_the_documents_entry_fails_though_the_same_document_was_logged_before(fails):
    issue()
    issue()
    LOG.write_bytes(log_lines()[0])
    assert "has 1 whole entry, and lacks entry 2" in fails("out")


def test_without_a_receipt_the_entry_that_fits_the_folder_is_found(fails):
    generate_keys("a")
    issue("other", 1)
    issue(sign="a.key")
    issue("again")
    RECEIPT.unlink()
    assert mentions(verify_chain("out", key="a.pub").proved, "Entry 2")
    LOG.write_bytes(log_lines()[0])
    assert "no entry in" in fails("out")


def test_a_missing_log_is_never_a_verified_chain(cli, fails):
    generate_keys("a")
    issue(sign="a.key")
    LOG.unlink()
    assert "--receipt-only" in fails("out", "--key", "a.pub")
    assert "absent.log: there is no evidence log" in fails("out", "--log", "absent.log")
    alone = verify_chain("out", key="a.pub", receipt_only=True)
    assert mentions(alone.proved, "signed") and not mentions(alone.proved, "chain")
    assert mentions(alone.not_proved, "in any log") and alone.head is None
    assert cli("verify", "out", "--receipt-only").out.startswith("Verified against its receipt alone.")
    Path("out/pairs.csv").write_text("edited")
    assert "pairs.csv" in fails("out", "--receipt-only")
    RECEIPT.unlink()
    assert "receipt.json: is missing" in fails("out", "--receipt-only")


@pytest.mark.parametrize("place", ["sent", "sent/out"])
def test_a_log_sent_with_the_folder_is_found(place):
    issue("sent/out")
    shutil.move(LOG, place)
    assert verify_chain("sent/out").entries == 1


@pytest.mark.parametrize("place", ["sent", "sent/out"])
@pytest.mark.parametrize("receipt", [True, False])
def test_the_readers_own_log_does_not_hide_the_one_sent(fails, place, receipt):
    issue("sent/out")
    sent = Path(shutil.move(LOG, place))
    issue("mine", value=1)
    if not receipt:
        Path("sent/out/receipt.json").unlink()
    assert mentions(verify_chain("sent/out").proved, f"{sent} is intact")
    assert "--log" in fails("sent/out", "--log", LOG)
    sent.write_bytes(sent.read_bytes().replace(b'"study"', b'"audit"', 1))
    assert str(sent) in fails("sent/out")


@pytest.mark.parametrize("kept", [[], [0], [1], [1, 0]])
def test_a_copy_of_the_log_does_not_excuse_damage_to_it(fails, kept):
    issue("earlier", value=1)
    issue()
    shutil.copy(LOG, "out")
    lines = log_lines()
    LOG.write_bytes(b"".join(lines[index] for index in kept))
    assert fails("out").startswith(f"Error: {LOG}")


def test_a_folder_of_results_is_answered_with_one_of_them(cli):
    issue("sent/out")
    finished = cli("verify", "sent")
    assert finished.status == 2 and f"such as {Path('sent/out')}." in finished.err


def test_a_key_accepts_only_what_it_signed(fails):
    generate_keys("a")
    generate_keys("b")
    issue("signed", 1, sign="a.key")
    assert mentions(verify_chain(LOG, key="a.pub").proved, "Every entry was signed")
    issue("unsigned", 2)
    assert mentions(verify_chain("signed", key="a.pub").proved, "signed by the holder")
    assert not mentions(verify_chain("signed").proved, "signed by")
    assert "signed by another key" in fails("signed", "--key", "b.pub")
    assert "is not signed" in fails("unsigned", "--key", "a.pub")
    assert "entry 2: is not signed" in fails("--key", "a.pub")


def test_a_signature_cannot_be_kept_claimed_or_stripped_by_an_editor(fails):
    generate_keys("a")
    generate_keys("b")
    issue(sign="b.key")
    line = LOG.read_bytes()
    for forged in (
        rehashed(line, views={}),
        rehashed(line, signer=read_signer(Path("a.pub"))),
        rehashed(line, signer="not a key"),
        canonical_bytes(json.loads(line) | {"signature": None}),
    ):
        LOG.write_bytes(forged)
        RECEIPT.write_bytes(forged)
        assert "signature does not match" in fails("out")


def test_a_head_catches_the_cut_tail_and_the_rewrite_that_a_bare_chain_misses(fails):
    issue()
    issue("unwelcome", 2)
    head = verify_chain().head
    issue("later", 3)
    assert mentions(verify_chain("out", head=head.upper()).proved, "Entry 2 has the hash")
    assert mentions(verify_chain("later", head=head).not_proved, "entry 3 included")
    LOG.write_bytes(log_lines()[0])
    assert verify_chain("out") and "cut short or rewritten" in fails("out", "--head", head)
    issue("welcome", 4)
    assert verify_chain(LOG)
    with pytest.raises(VerificationError, match=head):
        verify_chain(LOG, head=head)


def test_a_documents_hash_is_not_taken_to_pin_the_log():
    verification = verify_chain(head=issue())
    assert mentions(verification.proved, "pins no entry") and mentions(verification.not_proved, "--head")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "absent: does not exist"),
        (["."], "holds no result.json"),
        (["--log", "absent.log"], "no evidence log"),
        (["out", "out"], "one folder at a time"),
        (["out", "--head", "abc"], "64 hexadecimal digits"),
        (["out", "--key", "absent.pub"], "absent.pub: cannot be read"),
        (["out", "--receipt-only", "--log", LOG], "reads no log"),
        ([LOG, "--log", LOG], "not a result folder"),
        (["--replay", "out/pairs.csv"], "Name its folder"),
        (["out", "--replay", "out/pairs.csv"], "holds a study, and only an audit or a watch can be replayed"),
    ],
)
def test_bad_usage_is_not_a_failed_verification(cli, arguments, message):
    issue()
    finished = cli("verify", *arguments)
    assert finished.status == 2 and message in finished.err


@pytest.mark.slow
def test_verification_loads_no_numerical_library():
    issue()
    script = "import sys, undercut; undercut.verify_chain('out'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "undercut.evidence.log" in loaded
    assert not {"numpy", "scipy", "numba", "polars"} & set(loaded)
