"""Which tests a question's data allow, and what each of the others needs.

The audit's own code gives the answers: it prepares the whole case, and tries its largest markets.
"""

from collections.abc import Iterator
from dataclasses import replace
from heapq import nlargest

from undercut.api.audit import parse_request, prepare
from undercut.app.controls import FILES, WATCH_ONLY
from undercut.app.question import AvailableTest, QuestionCheck, check_path, question_stamp
from undercut.app.survey import last_survey
from undercut.app.workspace import CaseRecord, Storage, save
from undercut.audit.case import Case
from undercut.audit.following.pairs import find_meetings, plan_for
from undercut.audit.level.assess import assess_level, reference_spans
from undercut.audit.level.sales import revenue
from undercut.audit.level.vendors import assess_vendors
from undercut.audit.sellers import assess_sellers
from undercut.core.errors import InputError
from undercut.core.runner import Progress, Runner
from undercut.core.text import count

TRIED_MARKETS = 8
MOSTLY_ALONE = 0.5
"""If rivals meet in a smaller share of the markets than this, they may name their products differently."""


def check_question(storage: Storage, record: CaseRecord, progress: Progress) -> None:
    try:
        prices, side = storage.inputs(record)
        options = {key: value for key, value in record.keywords.items() if key not in WATCH_ONLY}
        case, _, tables = prepare(prices, parse_request(options | side), Runner(progress=progress))
        tests = [*_following(case, tables.products is not None, last_survey(storage, record).dates_only)]
        if record.kind == "audit":
            tests += [*_level(case), *_from_side_files(case)]
        check = QuestionCheck(tests=tests, notes=list(case.notes))
    except InputError as problem:
        check = QuestionCheck(problem=problem.message)
    check.stamp = question_stamp(record)
    save(check_path(storage, record), check.model_dump_json())


def _test(name: str, ready: object, basis: str, need: str) -> AvailableTest:
    return AvailableTest(test=name, ready=bool(ready), note=basis if ready else need)


def _with_file(name: str, role: str, ready: object, refusal: str = "") -> AvailableTest:
    file = FILES[role]
    need = refusal or f"Add a file of “{file.label}”. {file.question}"
    return _test(name, ready, f"From “{file.label}”.", need)


def _largest(case: Case) -> Case:
    """The case cut down to its largest markets, with the others that sell their products as peers."""
    markets = nlargest(
        TRIED_MARKETS,
        case.markets,
        key=lambda market: (bool(market.pairs), sum(len(one.times) for one in market.series)),
    )
    products = {market.product for market in markets}
    peers = tuple(market for market in case.all_markets if market.product in products)
    return replace(case, markets=tuple(markets), all_markets=peers, unplaced=(), outcome_only=True)


def _following(case: Case, products_joined: bool, dates_only: bool) -> Iterator[AvailableTest]:
    contested = [market for market in case.markets if market.pairs]
    firms = {one.owner for market in contested for one in market.series}
    where = f", with rivals in {len(contested):,} of {len(case.markets):,} products and markets"
    yield _test(
        "Who follows whose price rises",
        contested,
        f"{count(len(firms), 'firm')}{where * (len(case.markets) > 1)}.",
        "No two firms sell one product in one market. Check the seller, owner and product columns.",
    )
    largest = _largest(case)
    meetings = find_meetings(replace(largest, all_markets=largest.markets)).by_firms.values()
    yield _test(
        "Answers too quick for a person",
        # A firm with a row or two shows no pace of recording, so its plan allows any delay.
        not dates_only and any(plan_for(own).fast.any() for own in meetings),
        "Only if the times say when prices changed, not when they were collected.",
        "Needs the time of each change, to within a few minutes.",
    )
    yield _test(
        "Costs as an innocent explanation",
        any(one.cost for market in case.markets for one in market.series),
        "Rises that follow a cost are not counted as following.",
        "Without costs, a slow firm can look like a copier. Add a file with columns time, cost.",
    )
    if len({one.product for one in case.markets}) > 1 and len(contested) < MOSTLY_ALONE * len(case.markets):
        yield _with_file("Products that rivals name differently", "products", products_joined)


def _level(case: Case) -> Iterator[AvailableTest]:
    referenced, peers = bool(reference_spans(case)), case.options.peers
    verdicts = assess_level(_largest(case), Runner()) if referenced or peers else []

    def refusal(test: str) -> str:
        return next((one.reason for verdict in verdicts for one in verdict.untested if one.test == test), "")

    yield _test(
        "Price level against a competitive period",
        any(verdict.level.reference for verdict in verdicts),
        "From the period that you named.",
        refusal("overcharge") if referenced else "Name such a period above.",
    )
    several = len({market.name for market in case.all_markets}) > 1
    asked = "Tick “Compare markets” above." if several else "Needs prices from several markets."
    yield _test(
        "Price level against other markets",
        any(verdict.level.peers for verdict in verdicts),
        "From the other markets that sell each product.",
        refusal("peers") if peers else asked,
    )
    audited = [market.series[at] for market in case.markets if market.pairs for at in market.subjects]
    missing = ["costs"] * all(one.cost is None for one in audited)
    missing += ["units sold"] * all(one.quantities is None for one in audited)
    yield _test(
        "Whether a price cut would have paid",
        any(revenue(one) is not None for one in audited),
        "From costs and units sold.",
        f"Needs {' and '.join(missing) or 'costs and units sold for the same seller'}.",
    )


def _from_side_files(case: Case) -> Iterator[AvailableTest]:
    vendors = None if case.vendors is None else assess_vendors(case).test
    yield _with_file(
        "A pricing vendor shared by rivals",
        "vendors",
        vendors and vendors.effect,
        vendors.summary if vendors else "",
    )
    sellers, unmatched = assess_sellers(case), "The file has no row for a seller under audit."
    yield _with_file(
        "Whether people review the algorithm's prices",
        "decisions",
        any(one.delegation for one in sellers),
        unmatched * (case.decisions is not None),
    )
    yield _with_file(
        "Whether the algorithm takes in rivals' private data",
        "features",
        any(one.commingling for one in sellers),
        unmatched * (case.features is not None),
    )
