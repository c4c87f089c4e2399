"""This release's number, and where to find the earlier ones. The build reads `VERSION` from here."""

VERSION = "0.3.0"
"""Not taken from the package's metadata, which goes stale when an editable checkout is updated."""

RELEASE_COMMITS = {"0.1.0": "cbe9ec2", "0.2.0": "925a798"}


def describe_release(release: str) -> str:
    """Such as "Undercut 0.2.0 (commit 925a798)"."""
    commit = RELEASE_COMMITS.get(release)
    return f"Undercut {release} (commit {commit})" if commit else f"Undercut {release}"
