"""Putting a design on record before it is run, and telling afterwards what was planned."""

from collections.abc import Sequence

from undercut.core.results.study import Registration
from undercut.evidence.chain import Entry
from undercut.evidence.log import PathLike, append_entry, find_entries
from undercut.lab.design import Design, digest
from undercut.lab.study_file import ContrastPlan

KIND = "registration"

UNREGISTERED = Registration(
    status="unregistered", note="This design was not registered, so every analysis is exploratory."
)
LATE = (
    "These cells had already been run with this seed when the design was registered, so every analysis is "
    "exploratory. Register with a fresh seed to test it."
)


def register(
    design: Design, log: PathLike | None = None, sign: PathLike | None = None, timestamp: str | None = None
) -> Entry:
    details = {"study": design.file.name, "input_hash": design.input_hash, "blocks": str(design.file.blocks)}
    details |= {f"contrast:{plan.name}": _plan_hash(design, plan) for plan in design.contrasts}
    return append_entry(KIND, design.hash, details, log=log, sign=sign, timestamp=timestamp)


def registration_status(design: Design, log: PathLike | None = None) -> tuple[Registration, set[str]]:
    """Compare the design with the log. Also return the names of the contrasts that count as registered."""
    entries = find_entries(KIND, log)
    same_name = [entry for entry in entries if entry.body.details.get("study") == design.file.name]
    same_hash = [entry for entry in entries if entry.body.document == design.hash]
    if not (same_name or same_hash):
        return UNREGISTERED, set()
    earlier_runs = find_entries("study", log, input_hash=design.input_hash)
    in_time = [
        entry
        for entry in same_hash + same_name[::-1]
        if not earlier_runs or entry.body.number < earlier_runs[0].body.number
    ]
    if not in_time:
        return Registration(
            status="late", design_hash=(same_hash or same_name)[-1].body.document, note=LATE
        ), set()
    body = in_time[0].body
    changed = _changed_runs(design, body.details)
    planned = [
        plan
        for plan in design.contrasts
        if body.details.get(f"contrast:{plan.name}") == _plan_hash(design, plan)
    ]
    names = set() if changed else {plan.name for plan in planned if not plan.exploratory}
    if body.document == design.hash:
        note = "This design was registered before it was run, and has not changed since."
        return Registration(status="registered", design_hash=body.document, note=note), names
    effect = (
        f"It differs in {' and in '.join(changed)}, so every analysis is exploratory."
        if changed
        else "The runs are as planned; contrasts that were added or edited are exploratory."
    )
    note = f"The design has changed since it was registered. {effect}{_dropped(design, list(body.details))}"
    return Registration(status="changed", design_hash=body.document, note=note), names


def _changed_runs(design: Design, details: dict[str, str]) -> list[str]:
    changes = ["its settings, factors or seed"] if details.get("input_hash") != design.input_hash else []
    if details.get("blocks") != str(design.file.blocks):
        changes.append(f"its blocks ({design.file.blocks}, not {details.get('blocks')})")
    return changes


def _dropped(design: Design, keys: Sequence[str]) -> str:
    registered = {key.removeprefix("contrast:") for key in keys if key.startswith("contrast:")}
    missing = sorted(registered - {plan.name for plan in design.contrasts})
    return f" Registered but not reported: {', '.join(missing)}." if missing else ""


def _plan_hash(design: Design, plan: ContrastPlan) -> str:
    """Hash the contrast's whole family, since its verdict depends on those that it is corrected with."""
    return digest([other.model_dump() for other in design.contrasts if other.is_tested_with(plan)])
