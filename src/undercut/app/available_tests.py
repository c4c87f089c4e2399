"""Which tests a case's data allow, and what each of the others needs."""

from dataclasses import dataclass

from undercut.app.controls import FILES
from undercut.app.survey import Survey
from undercut.app.workspace import CaseRecord
from undercut.core.text import count

MOSTLY_ALONE = 0.5
"""If rivals meet in a smaller share of the items than this, they may name their products differently."""


@dataclass(frozen=True)
class AvailableTest:
    test: str
    ready: bool
    note: str
    """What it rests on if it is ready, and otherwise what it needs."""
    option: str = ""
    """The control of the same page that would make it ready."""


def available_tests(case: CaseRecord, survey: Survey) -> list[AvailableTest]:
    assert survey.reading
    roles = {upload.role for upload in case.pending}
    costed = "costs" in roles or "cost" in survey.fields

    def with_file(test: str, role: str) -> AvailableTest:
        file = FILES[role]
        need = f"Add a file of “{file.label}”. {file.question}"
        return AvailableTest(test, role in roles, f"From “{file.label}”." if role in roles else need)

    following = [
        _following(survey),
        AvailableTest(
            "Answers too quick for a person",
            not survey.dates_only,
            "Needs the time of day of each change."
            if survey.dates_only
            else "Only if the times say when prices changed, not when they were collected.",
        ),
        AvailableTest(
            "Costs as an innocent explanation",
            costed,
            "Rises that follow a cost are not counted as following."
            if costed
            else "Without costs, a slow firm can look like a copier. Add a file with columns time, cost.",
        ),
    ]
    if survey.reading.products > 1 and survey.contested_items < MOSTLY_ALONE * survey.items:
        following.append(with_file("Products that rivals name differently", "products"))
    if case.kind == "watch":
        return following
    several = survey.reading.markets > 1 or survey.placed > 0
    missing = [
        name for name, has in (("costs", costed), ("units sold", "quantity" in survey.fields)) if not has
    ]
    return [
        *following,
        AvailableTest(
            "Price level against a competitive period", False, "Name such a period above.", "reference"
        ),
        AvailableTest("Price level against other markets", False, "Tick “Compare markets” above.", "peers")
        if several
        else AvailableTest("Price level against other markets", False, "Needs prices from several markets."),
        AvailableTest(
            "Whether a price cut would have paid",
            not missing,
            f"Needs {' and '.join(missing)}." if missing else "From costs and units sold.",
        ),
        with_file("A pricing vendor shared by rivals", "vendors"),
        with_file("Whether people review the algorithm's prices", "decisions"),
        with_file("Whether the algorithm takes in rivals' private data", "features"),
    ]


def _following(survey: Survey) -> AvailableTest:
    if not survey.contested_items:
        need = "No two firms sell one product in one market. Check the seller, owner and product columns."
        return AvailableTest("Who follows whose price rises", False, need)
    where = f", with rivals in {survey.contested_items:,} of {survey.items:,} products and markets"
    note = f"{count(survey.firm_count, 'firm')}{where * (survey.items > 1)}."
    return AvailableTest("Who follows whose price rises", True, note)
