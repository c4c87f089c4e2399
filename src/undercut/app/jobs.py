"""The jobs that the app's worker processes run. Each returns the fields of its case that it changes.

Each imports what only it needs, so that the first reading of a file starts quickly.
"""

from threading import Event
from typing import Any

from undercut.api.audit import audit_prices
from undercut.app.survey import take_survey
from undercut.app.workspace import PRICES, CaseRecord, Storage, place_file
from undercut.core.runner import Progress

Changed = dict[str, Any]


def run_job(storage: Storage, case: CaseRecord, progress: Progress, cancel: Event) -> Changed:
    assert case.job
    match case.job.name, case.kind:
        case "read", _:
            return _read(storage, case, progress)
        case "check", _:
            from undercut.app.available_tests import check_question

            check_question(storage, case, progress)
            return {}
        case "match", _:
            from undercut.app.review import propose_matches

            propose_matches(storage, case, progress)
            return {}
        case "verify", _:
            from undercut.app.bundle import verify_bundle

            return verify_bundle(storage, case, progress)
        case "preview", _:
            from undercut.app.watching import preview_update

            return preview_update(storage, case, progress, cancel)
        case "run", "watch":
            from undercut.app.watching import update_watch

            return update_watch(storage, case, progress, cancel)
        case "run", _:
            return _audit(storage, case, progress, cancel)
    from undercut.app.index import index_stored_audit

    return index_stored_audit(storage, case, progress)


def _read(storage: Storage, case: CaseRecord, progress: Progress) -> Changed:
    changed: Changed = {}
    if case.sample:
        from undercut.panel.export import write_csv
        from undercut.scoreboard.demo import demo_markets

        progress("Making the sample", 0, 1)
        market = next(market for market in demo_markets() if market.name == case.sample)
        (made := storage.own(case) / "sample").write_bytes(write_csv(market.prices))
        place_file(storage, case, made, f"sample-{market.name}.csv", PRICES)
        case.sample = None
        changed = {"sample": None, "notice": f"These prices are simulated. The truth: {market.truth}"}
        progress("Making the sample", 1, 1)
    take_survey(storage, case, progress)
    return changed | {"uploads": case.uploads, "options": case.options}


def _audit(storage: Storage, case: CaseRecord, progress: Progress, cancel: Event) -> Changed:
    from undercut.app.index import index_audit, index_stored_audit

    if storage.has_result(case):  # the server stopped after the audit was recorded
        return index_stored_audit(storage, case, progress)
    prices, side = storage.inputs(case)
    keywords: dict[str, Any] = case.keywords | side
    keywords |= {"out": storage.result(case), "log": storage.log}
    result = audit_prices(prices, progress=progress, cancel=cancel, **keywords)
    return index_audit(storage, case, result, progress)
