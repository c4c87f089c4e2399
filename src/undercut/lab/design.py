"""A study's design: its cells, blocks and planned contrasts, checked before anything runs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from undercut.agents.kinds import KINDS
from undercut.agents.qlearning.settings import QSettings
from undercut.core.errors import InputError
from undercut.core.results.study import FactorLevel, describe, study_warnings
from undercut.core.seeds import derive_seed
from undercut.core.settings import Settings
from undercut.evidence.canonical import canonical_bytes, sha256_hex
from undercut.lab.dotted_keys import flatten, nest
from undercut.lab.engine import ASSUMED_MEMORY, ENGINES, SEATED, Cell, Job, engine_for, payoff_bytes
from undercut.lab.measures import buyers_measures
from undercut.lab.seats.settings import (
    LineupSettings,
    SeatOptions,
    SeatSettings,
    in_turns,
    parse_lineup,
    refuse_untaken,
)
from undercut.lab.study_file import (
    BUILT_IN,
    CELL_SECTIONS,
    DEFAULT_KIND,
    KIND_KEY,
    SECTIONS,
    ContrastPlan,
    FigureChoice,
    PublishedFigure,
    RankingPlan,
    StudyFile,
    apply_overrides,
    find_study,
    full_key,
    read_study,
)
from undercut.markets.market import Market, build_market
from undercut.markets.settings import MAX_FIRMS, RulesSettings
from undercut.probes.settings import ProbeSettings

MAX_CELLS = 10_000
MAX_RUNS = 250_000
MOST_CELLS_MAPPED = 24
"""A larger design stores no pictures of its policies."""


@dataclass(frozen=True)
class Design:
    file: StudyFile
    cells: Sequence[Cell[Settings]]
    contrasts: Sequence[ContrastPlan]
    published: Sequence[PublishedFigure]
    notes: Sequence[str] = ()
    rankings: Sequence[RankingPlan] = ()

    @cached_property
    def settings(self) -> list[dict[str, Any]]:
        """Every setting of each cell, by its full key."""
        return [{KIND_KEY: cell.kind} | dict(flatten(_sections(cell))) for cell in self.cells]

    @cached_property
    def shared_settings(self) -> dict[str, Any]:
        first, *others = self.settings
        return {
            key: value for key, value in first.items() if all(one.get(key, ...) == value for one in others)
        }

    @cached_property
    def measures(self) -> dict[str, str]:
        return {
            name: text for cell in self.cells for name, text in engine_for(cell.kind).measures(cell).items()
        }

    @cached_property
    def provenance(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for kind in dict.fromkeys(cell.kind for cell in self.cells):
            found |= engine_for(kind).provenance([cell for cell in self.cells if cell.kind == kind])
        return found

    @cached_property
    def input_hash(self) -> str:
        """Of all that fixes what a block's runs do."""
        cells = [[cell.factors, settings] for cell, settings in zip(self.cells, self.settings, strict=True)]
        return digest([cells, self.provenance, self.file.seed])

    @cached_property
    def hash(self) -> str:
        """Of the runs and their analysis. Wording, comments and the order of keys do not enter it."""
        return digest([self.input_hash, self.file.blocks, [plan.model_dump() for plan in self.contrasts]])

    @property
    def fingerprint(self) -> str:
        """Without blocks and contrasts, so that finished runs still count when only they have changed."""
        return f"{self.input_hash} {self.file.export.model_dump_json()}" + " buyers" * self.cells[0].buyers

    @property
    def warnings(self) -> list[str]:
        return list(study_warnings(self.settings, [plan.measure for plan in self.contrasts]))

    @property
    def inputs(self) -> list[Path]:
        """The saved policies that it reads."""
        lineups = [cell.agent for cell in self.cells if isinstance(cell.agent, LineupSettings)]
        return sorted({seat.policy.path for lineup in lineups for seat in lineup.seats if seat.policy})

    def market_of(self, index: int) -> Market:
        cell = self.cells[index]
        return (
            cell.agent.build_market().stage
            if isinstance(cell.agent, LineupSettings)
            else build_market(cell.market)
        )

    def seat_of(self, index: int, firm: int) -> SeatSettings:
        """A firm's agent in one cell, whichever engine plays it."""
        cell = self.cells[index]
        if isinstance(cell.agent, LineupSettings):
            return cell.agent.seats[firm]
        return in_turns(
            SeatSettings(kind=cell.kind, keywords=cell.agent.model_dump(mode="json")), firm, cell.market.firms
        )

    def jobs(self) -> list[Job[Settings]]:
        """Block by block, and cell by cell within each."""
        export = self.file.export
        seeds = [derive_seed(self.file.seed, "block", block) for block in range(self.file.blocks)]
        drawn = len(self.cells) <= MOST_CELLS_MAPPED
        return [
            Job(
                cell,
                block,
                seed,
                export if block < export.blocks else None,
                block < export.policies,
                drawn and not block,
            )
            for block, seed in enumerate(seeds)
            for cell in self.cells
        ]

    def select(self, where: Mapping[str, FactorLevel]) -> list[int]:
        """The positions of the cells that have these levels."""
        return [index for index, cell in enumerate(self.cells) if where.items() <= cell.factors.items()]


def _sections(cell: Cell[Settings]) -> dict[str, Any]:
    sections = {name: getattr(cell, name).model_dump(mode="json") for name in SECTIONS}
    if isinstance(cell.agent, LineupSettings):
        return sections | {
            "seats": {str(number): one.record() for number, one in enumerate(cell.agent.seats, 1)}
        }
    return sections | {"agent": cell.agent.model_dump(mode="json")}


def digest(value: Any) -> str:
    try:
        return sha256_hex(canonical_bytes(value))
    except ValueError as error:
        raise InputError(f"A setting cannot be stored exactly: {error}. Change its value.") from None


def load_design(study: str | Path, overrides: Mapping[str, Any] | None = None) -> Design:
    """A built-in study or a file, changed as by --set. Raises InputError if it could not be run."""
    path = find_study(study)
    built_in = path.parent == BUILT_IN
    typed = StudyFile.parse(read_study(path), path.name)
    file, forced = apply_overrides(typed, overrides or {})
    with placing(path.name):
        cells = make_cells(file, forced, Path.cwd() if built_in else path.parent)
        _check_names(typed)
    # Narrowing a factor with --set leaves some analyses without their cells.
    contrasts = [plan for plan in file.contrasts if _has_cells(file, plan)]
    notes = [
        f"The contrast '{plan.name}' is left out, as its cells are."
        for plan in file.contrasts
        if plan not in contrasts
    ]
    published = file.published
    if published and (forced or file.factors != typed.factors):
        published = ()
        notes.append("Published figures are not shown, since --set changed the study.")
    rankings = [plan for plan in file.rankings if _has_cells(file, plan)]
    design = Design(file, cells, contrasts, published, notes, rankings)
    if built_in:
        design = _without_unmeasured(design)
    maps = (FigureChoice(measure=name) for name in file.heat_maps)
    with placing(path.name):
        for reading in (*design.contrasts, *published, *rankings, *maps):
            _check_measure(design, reading)
    return design


def _without_unmeasured(design: Design) -> Design:
    """--set may take away a contrast's probe, and a built-in file is not the user's to mend."""
    lost = [plan for plan in design.contrasts if plan.measure not in design.measures]
    notes = [f"The contrast '{plan.name}' is left out, as '{plan.measure}' is not measured." for plan in lost]
    kept = [plan for plan in design.contrasts if plan not in lost]
    return replace(design, contrasts=kept, notes=[*design.notes, *notes])


def _levels_needed(reading: FigureChoice) -> list[tuple[str, Any]]:
    needed: list[tuple[str, Any]] = list(reading.where.items())
    if isinstance(reading, ContrastPlan) and reading.factor is not None:
        needed += [(reading.factor, reading.treatment), (reading.factor, reading.control)]
    if isinstance(reading, RankingPlan):
        needed.append((reading.factor, reading.control))
    return needed


def _has_cells(file: StudyFile, reading: FigureChoice) -> bool:
    return all(level in file.factors.get(name, ()) for name, level in _levels_needed(reading))


def _check_names(file: StudyFile) -> None:
    names = [plan.name for plan in file.contrasts]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"two contrasts are named '{twice}'. Rename one.")
    for reading in (*file.contrasts, *file.published, *file.rankings):
        for factor, level in _levels_needed(reading):
            if factor not in file.factors:
                raise InputError(
                    f"{_label(reading)} uses '{factor}', which is not under [factors]. Add it there."
                )
            if level not in file.factors[factor]:
                known = ", ".join(map(str, file.factors[factor]))
                raise InputError(
                    f"{_label(reading)}: '{factor}' has no level '{level}'. Choose from: {known}."
                )
    for figure in file.published:
        if figure.contrast not in (None, *names):
            raise InputError(
                f"a published figure names the contrast '{figure.contrast}', which is not defined."
            )


def _check_measure(design: Design, reading: FigureChoice) -> None:
    if reading.measure not in design.measures:
        raise InputError(
            f"{_label(reading)}: these runs do not measure '{reading.measure}'. Add its probe to 'run' under "
            f"[probes], or choose from: {', '.join(design.measures)}."
        )


def _label(reading: FigureChoice) -> str:
    if isinstance(reading, ContrastPlan):
        return f"the contrast '{reading.name}'"
    return {PublishedFigure: "a published figure", RankingPlan: "a ranking"}.get(type(reading), "a heat map")


@dataclass(frozen=True)
class _Typed:
    factors: dict[str, FactorLevel]
    kind: str
    values: dict[str, Any]
    """By full key, in the order in which they prevail."""
    market: RulesSettings

    def section(self, name: str) -> dict[str, Any]:
        own = {key: value for key, value in self.values.items() if key.startswith(f"{name}.")}
        return dict(nest(own).get(name, {}))

    @property
    def seat_keys(self) -> list[str]:
        return [key for key in self.values if key.startswith(("agent.", "seats."))]


def make_cells(file: StudyFile, forced: Mapping[str, Any], folder: Path) -> list[Cell[Settings]]:
    count = math.prod(len(levels) for levels in file.factors.values())
    if count > MAX_CELLS or count * file.blocks > MAX_RUNS:
        raise InputError(
            f"{count:,} cells by {file.blocks:,} blocks is past the limit of {MAX_CELLS:,} cells and "
            f"{MAX_RUNS:,} runs. Use fewer levels or blocks."
        )
    sections = {name: getattr(file, name) for name in CELL_SECTIONS}
    base = {"market.firms": len(file.seats)} if len(file.seats) > 1 else {}
    base |= flatten(sections | {"seats": {str(number): seat for number, seat in enumerate(file.seats, 1)}})
    typed, seated = [], []
    for levels in product(*file.factors.values()):
        factors: dict[str, FactorLevel] = dict(zip(file.factors, levels, strict=True))
        with _in_cell(factors):
            typed.append(_gather(factors, base, _changes(file, factors), forced))
            seated.append(bool(file.seats) or _needs_seats(typed[-1]))

    readings = (*file.contrasts, *file.published, *file.rankings)
    buyers = not {*file.heat_maps, *(one.measure for one in readings)}.isdisjoint(buyers_measures(MAX_FIRMS))
    cells, any_seated = [], any(seated)
    offered: dict[str, None] = {}
    taken: set[str] = set()
    for one, needs_seats in zip(typed, seated, strict=True):
        with _in_cell(one.factors):
            if file.seats and len(file.seats) != one.market.firms:
                raise InputError(
                    f"the market has {one.market.firms} firms, and [[seats]] lists {len(file.seats)}. "
                    "Give one table for each firm."
                )
            # Q-learners that could have the faster engine join the rest, so that cells are scored alike.
            if needs_seats or (any_seated and one.kind == DEFAULT_KIND):
                lineup, keys = parse_lineup(one.values, one.market, folder)
                offered, taken = offered | dict.fromkeys(one.seat_keys), taken | keys
                discounts = [seat.keywords["discount"] for seat in lineup.seats if seat.kind == DEFAULT_KIND]
                cells.append(_cell(one, SEATED, lineup, lineup.market, discounts, buyers))
            else:
                cells.append(_plain_cell(one, buyers))
    if file.export.policies and not {cell.kind for cell in cells} & {SEATED, DEFAULT_KIND}:
        raise InputError("export: these agents have no policies to save. Leave 'policies' out.")
    refuse_untaken(key for key in offered if key not in taken)
    return cells


@contextmanager
def placing(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None


def _in_cell(factors: Mapping[str, FactorLevel]) -> Any:
    return placing(describe(factors) and f"in the cell ({describe(factors)})")


def _changes(file: StudyFile, factors: Mapping[str, FactorLevel]) -> list[tuple[str, Any]]:
    changes: list[tuple[str, Any]] = []
    for name, level in factors.items():
        levels = file.factors[name]
        changes += flatten(levels[str(level)]) if isinstance(levels, dict) else [(name, level)]
    return changes


def _gather(
    factors: dict[str, FactorLevel],
    base: Mapping[str, Any],
    changes: Sequence[tuple[str, Any]],
    forced: Mapping[str, Any],
) -> _Typed:
    everything = [*base.items(), *changes, *forced.items()]
    kind = str([DEFAULT_KIND, *(value for key, value in everything if key in ("kind", KIND_KEY))][-1])
    # With a user's class in a seat, any short key may be one of its keywords.
    classes = [value for key, value in everything if key.endswith(".kind") and ":" in str(value)]
    widest = str([*classes, kind][0])
    keys = [full_key(key, widest) for key, _ in changes]
    if twice := next((key for key in keys if keys.count(key) > 1), None):
        raise InputError(f"two factors both set '{twice}'. Keep it in one of them.")
    values: dict[str, Any] = {}
    for key, value in everything:
        values.pop(key := full_key(key, widest), None)
        values[key] = value
    market = RulesSettings.parse(nest(values).get("market", {}), "market")
    return _Typed(factors, kind, values, market)


def _needs_seats(typed: _Typed) -> bool:
    if typed.kind not in ENGINES or any(key.startswith("seats.") for key in typed.values):
        return True
    probes = ProbeSettings.parse(typed.section("probes"), "probes")
    new = [
        *typed.market.additions,
        *["shock"] * ("shock" in probes.run),
        *{"horizon"} & {*probes.model_dump()},
    ]
    if typed.kind != DEFAULT_KIND:
        if new and typed.kind not in KINDS:
            raise InputError(f"agents of the kind '{typed.kind}' cannot have '{new[0]}'. Leave it out.")
        return bool(new)
    agent = typed.section("agent")
    own = {*SeatOptions.model_fields, *KINDS[DEFAULT_KIND].settings.model_fields} - {
        "kind",
        *QSettings.model_fields,
    }
    too_large = payoff_bytes(typed.market) > ASSUMED_MEMORY
    return bool(new or own & agent.keys() or agent.get("initial") == "optimistic" or too_large)


def _plain_cell(typed: _Typed, buyers: bool) -> Cell[Settings]:
    values = {key: value for key, value in typed.section("agent").items() if key != "kind"}
    agent = engine_for(typed.kind).settings.parse(values, "agent")
    discounts = [agent.discount] if hasattr(agent, "discount") else []
    return _cell(typed, typed.kind, agent, typed.market.plain(), discounts, buyers)


def _cell(
    typed: _Typed, kind: str, agent: Settings, market: Any, discounts: Sequence[Any], buyers: bool
) -> Cell[Settings]:
    defaults = {"probes": {"deviation_discount": discounts[0]}} if discounts else {}
    sections: dict[str, Any] = {
        name: model.parse(defaults.get(name, {}) | typed.section(name), name)
        for name, model in SECTIONS.items()
        if name != "market"
    }
    cell = Cell(typed.factors, kind, agent, market, **sections, buyers=buyers)
    cell.population.shape(build_market(typed.market.plain()))
    engine_for(kind).check(cell)
    return cell
