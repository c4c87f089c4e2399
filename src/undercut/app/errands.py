"""What a worker process does. Each errand returns the fields of its dossier that it changes."""

from threading import Event
from typing import Any

from undercut.api.audit import audit_prices
from undercut.app.surveying import take_survey
from undercut.app.workspace import PRICES, Dossier, Shelves, place_file
from undercut.core.runner import Progress

Changed = dict[str, Any]


def carry_out(shelves: Shelves, dossier: Dossier, progress: Progress, cancel: Event) -> Changed:
    assert dossier.errand
    match dossier.errand.name, dossier.kind:
        case "read", _:
            return _read(shelves, dossier, progress)
        case "verify", _:
            from undercut.app.bundle import verify_bundle

            return verify_bundle(shelves, dossier, progress)
        case "run", "watch":
            return _watch(shelves, dossier, progress, cancel)
        case "run", _:
            return _audit(shelves, dossier, progress, cancel)
    from undercut.app.indexing import index_stored_audit

    return index_stored_audit(shelves, dossier, progress)


def _read(shelves: Shelves, dossier: Dossier, progress: Progress) -> Changed:

    changed: Changed = {}
    if dossier.sample:
        from undercut.panel.export import write_csv
        from undercut.scoreboard.demo import demo_markets

        progress("Making the sample", 0, 1)
        market = next(market for market in demo_markets() if market.name == dossier.sample)
        (made := shelves.own(dossier) / "sample").write_bytes(write_csv(market.prices))
        place_file(shelves, dossier, made, f"sample-{market.name}.csv", PRICES)
        dossier.sample = None
        changed = {"sample": None, "notice": f"These prices are simulated. The truth: {market.truth}"}
        progress("Making the sample", 1, 1)
    take_survey(shelves, dossier, progress)
    return changed | {"uploads": dossier.uploads}


def _audit(shelves: Shelves, dossier: Dossier, progress: Progress, cancel: Event) -> Changed:
    from undercut.app.indexing import index_audit, index_stored_audit

    if shelves.has_result(dossier):  # the server stopped after the audit was recorded
        return index_stored_audit(shelves, dossier, progress)
    prices, side = shelves.inputs(dossier)
    keywords: dict[str, Any] = dossier.options | side
    keywords |= {"out": shelves.result(dossier), "log": shelves.log}
    result = audit_prices(prices, progress=progress, cancel=cancel, **keywords)
    return index_audit(shelves, dossier, result, progress)


def _watch(shelves: Shelves, dossier: Dossier, progress: Progress, cancel: Event) -> Changed:
    from undercut.api.watch import watch_prices
    from undercut.app.bundle import signing_key
    from undercut.report.watch import standing

    before = shelves.receipt(dossier)
    take_survey(shelves, dossier, progress, glance_only=True)
    prices, side = shelves.inputs(dossier)
    keywords: dict[str, Any] = dossier.options | side
    keywords["out"] = shelves.result(dossier)
    keywords |= {} if before else {"log": shelves.log}  # a watch remembers its own
    keywords["sign"] = signing_key(shelves) if keywords.get("sign") else None
    result = watch_prices(prices, progress=progress, cancel=cancel, **keywords)
    news = before != shelves.receipt(dossier)
    return {
        "uploads": [upload.model_copy(update={"taken": True}) for upload in dossier.uploads],
        "outcome": result.outcome,
        "headline": f"Watched {standing(result)}",
        "notice": "" if news else "There was nothing new in those files, so the watch stands as it did.",
    }
