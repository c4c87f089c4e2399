"""A watch's entries. Each names the one before it, so that no look can be left out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from undercut.core.errors import InputError, VerificationError
from undercut.core.text import count
from undercut.evidence.disk import check_writable
from undercut.evidence.entry import Entry
from undercut.evidence.verification import Claims

KIND = "watch"
LOOK, FOLLOWS = "look", "follows"
"""Details of an entry: the look's number, and the hash of the entry of the look before."""
STATE = "state.zip"
LOCK = ".watch.lock"
LOCK_TIMEOUT_S = 1800


def look_details(previous: Entry | None) -> dict[str, str]:
    if previous is None:
        return {LOOK: "1"}
    return {LOOK: str(int(previous.body.details[LOOK]) + 1), FOLLOWS: previous.hash}


@contextmanager
def taking_turns(folder: Path) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    check_writable(folder, "--out")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(LOCK_TIMEOUT_S)
    except Timeout:
        raise InputError(
            f"{folder}: another call has been at this watch for {LOCK_TIMEOUT_S // 60} minutes. "
            "Let it finish, then give these files again."
        ) from None
    with held:
        yield


def successors(entries: Sequence[Entry]) -> dict[str | None, list[Entry]]:
    """By an entry's hash, the looks that follow it. First looks follow None."""
    following = defaultdict(list)
    for entry in entries:
        if entry.body.kind == KIND:
            following[entry.body.details.get(FOLLOWS)].append(entry)
    return following


def check_looks(last: Entry, entries: Sequence[Entry], signer: str | None, claims: Claims) -> None:
    """`signer` is the key that the verifier trusts."""
    if not entries:
        claims.not_proved.append("Anything about the watch's earlier looks, which only its log shows.")
        return
    by_hash, following, looks = {entry.hash: entry for entry in entries}, successors(entries), [last]
    while previous := looks[-1].body.details.get(FOLLOWS):
        if previous not in by_hash:
            raise VerificationError(f"Entry {looks[-1].body.number} follows a look that is not in the log.")
        for other in following[previous]:
            if other.body.document != looks[-1].body.document:
                raise VerificationError(
                    f"Entries {other.body.number} and {looks[-1].body.number} are different looks that "
                    "follow the same one. The watch was wound back, and a look withdrawn."
                )
        looks.append(by_hash[previous])
    if [entry.body.details.get(LOOK) for entry in looks] != [str(n) for n in range(len(looks), 0, -1)]:
        raise VerificationError(f"The looks that lead to entry {last.body.number} are not numbered in turn.")
    claims.proved.append(
        f"The log holds the watch's {count(len(looks), 'look')} up to this one, each naming the one before, "
        "and none was replaced."
    )
    if signer and (others := sum(entry.body.signer != signer for entry in looks)):
        claims.not_proved.append(f"Who issued {count(others, 'earlier look')}, which that key did not sign.")
    if later := following[last.hash]:
        claims.not_proved.insert(
            0, f"That this is how the watch now stands: entry {later[0].body.number} records a later look."
        )
    if others := len(following[None]) - 1:
        claims.not_proved.append(
            f"That this watch was not chosen for its result: the log holds {count(others, 'other')}."
        )
