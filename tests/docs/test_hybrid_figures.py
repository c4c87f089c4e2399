"""The replication page's hybrid figures are those of the stored results, with none left out."""

from pathlib import Path

import pytest

from undercut.core.results.study import StudyResult
from undercut.evidence.folder import open_result
from undercut.lab.design import load_design

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "replication-language-models.md").read_text(encoding="utf-8").replace("−", "-")
MARKS = {"matches": "", "uninformative": " ?", "miss": " **miss**"}


@pytest.mark.parametrize("study", ["partners-frozen", "partners-frozen-ablations"])
def test_the_page_holds_every_stored_comparison(study):
    result = open_result(DOCS / "replication" / study, StudyResult)
    assert [figure.published for figure in result.published] == [
        figure.value for figure in load_design(study).published
    ]
    for figure in result.published:
        assert f"| {figure.published:g} / {figure.ours:.3f}{MARKS[figure.verdict]} |" in PAGE, figure.label
    verdicts = [figure.verdict for figure in result.published]
    counts = map(verdicts.count, ("matches", "miss", "uninformative"))
    assert "| {} | {} | {} |".format(*counts) in PAGE
