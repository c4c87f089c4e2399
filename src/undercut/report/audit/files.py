"""The files that stand beside an audit's result.json."""

from collections.abc import Collection

from undercut.core.results.audit import AuditResult
from undercut.panel.export import write_csv
from undercut.panel.model import Panel


def render_audit(
    result: AuditResult, panel: Panel, document_hash: str, formats: Collection[str]
) -> dict[str, bytes]:
    """pairs.csv, firms.csv if firms were judged, and a report in each of `formats`: "html" and "pdf"."""
    files = {"pairs.csv": write_csv(result.to_frame("pairs"))}
    if result.scope:
        files["firms.csv"] = write_csv(result.to_frame("firms"))
    if formats:
        # An audit with no report need not load the libraries that draw one.
        from undercut.report.audit import pages
        from undercut.report.audit.firms import pages as firm_pages

        files |= (firm_pages if result.scope else pages).render_pages(result, panel, document_hash, formats)
    return files
