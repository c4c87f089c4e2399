"""The commands for evidence: verify and keygen."""

from pathlib import Path
from typing import Annotated

from undercut.cli.options import argument, option, switch
from undercut.core.errors import InputError
from undercut.core.text import printable


def verify(
    paths: Annotated[
        list[Path] | None,
        argument("DIR", "A result folder, or a file in it. Without one, only the log is checked."),
    ] = None,
    log: Annotated[
        Path | None, option("FILE", "The evidence log, if it is not undercut-evidence.jsonl.")
    ] = None,
    key: Annotated[Path | None, option("PUBLIC", "Require a signature by this public key.")] = None,
    head: Annotated[str | None, option("HASH", "Require the log to hold the entry with this hash.")] = None,
    replay: Annotated[
        list[Path] | None,
        option("FILE...", "Run the audit again from these source files, and compare the results."),
    ] = None,
    redraw: Annotated[
        Path | None,
        option("DIR", "Write new copies of the reports to this folder. An audit also needs --replay."),
    ] = None,
    timestamp_root: Annotated[
        Path | None, option("PEM", "Require a timestamp from the authority with this root certificate.")
    ] = None,
    receipt_only: Annotated[
        bool, switch("--receipt-only", "Check a folder that came without its log.")
    ] = False,
    complete: Annotated[
        bool, switch("--complete", "Fail if any issued file is missing, or any other was added.")
    ] = False,
    repair: Annotated[
        bool,
        switch("--repair", "If the log's last line was only partly written, move it to another file first."),
    ] = False,
) -> None:
    """Check a result and its evidence log, and say what was and was not proved."""
    from undercut.api.verify import verify_chain
    from undercut.evidence.folder import USUAL_FILES

    # An option takes one value, so the rest of --replay's files arrive here, before or after the folder.
    folders_first = sorted(paths or [], key=lambda path: (path.is_file(), path.name not in USUAL_FILES))
    more_files = folders_first[1:]
    if more_files and not replay:
        raise InputError(
            "Verify one folder at a time. An audit's source files go after --replay.", code="several_folders"
        )
    verification = verify_chain(
        folders_first[0] if paths else None,
        log=log,
        key=key,
        head=head,
        replay=[*replay, *more_files] if replay else None,
        timestamp_root=timestamp_root,
        receipt_only=receipt_only,
        complete=complete,
        repair=repair,
        redraw=redraw,
    )
    print("Verified against its receipt alone." if receipt_only else "Verified.")
    if verification.kind:
        method = f", method {verification.method}" if verification.method else ""
        print(printable(f"Outcome: {verification.outcome or 'none'} ({verification.kind}{method})"))
    for title, claims in (("Proved", verification.proved), ("Not proved", verification.not_proved)):
        print(f"\n{title}", *(f"  - {printable(claim)}" for claim in claims), sep="\n")
    print()
    if verification.document:
        print(f"Document: {verification.document}")
    if verification.head:
        print(f"Head:     {verification.head}")


def keygen(name: Annotated[str, argument("NAME", "The keys are written to NAME.key and NAME.pub.")]) -> None:
    """Make an Ed25519 key pair for signing results."""
    from undercut.evidence.keys import generate_keys

    private, public = generate_keys(name)
    print(printable(f"Private key: {private}  (keep it secret, and give it to --sign)"))
    print(printable(f"Public key:  {public}  (hand it to verifiers, who give it to --key)"))
