"""A study's design: its cells, blocks, planned contrasts and hashes, all checked before anything runs."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

from undercut.agents.kinds import KINDS
from undercut.agents.qlearning.settings import QSettings
from undercut.core.errors import InputError
from undercut.core.messages import Message
from undercut.core.results.study import FactorLevel, describe, study_warnings
from undercut.core.seeds import derive_seed
from undercut.core.settings import Settings
from undercut.evidence.canonical import canonical_bytes, sha256_hex
from undercut.lab.dotted_keys import errors_in, flatten, nest
from undercut.lab.engine import ASSUMED_MEMORY, ENGINES, SEATED, Cell, RunJob, engine_for, payoff_bytes
from undercut.lab.measures import buyers_measures
from undercut.lab.seats.isolation import call_apart
from undercut.lab.seats.settings import (
    PROMPTED,
    LineupSettings,
    SeatOptions,
    SeatSettings,
    numbered_seats,
    parse_lineup,
    refuse_unused_keys,
    with_turn_taking,
)
from undercut.lab.seats.user_code import UserClass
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
    given_urls,
    read_study,
    unknown_level,
)
from undercut.markets.market import Market, build_market
from undercut.markets.settings import MAX_FIRMS, RulesSettings
from undercut.probes.settings import ProbeSettings

MAX_CELLS = 10_000
MAX_RUNS = 250_000
MAX_CELLS_MAPPED = 24
"""A design with more cells than this stores no reply maps."""
PROBES_OF_MODELS = {"run": (), "settle": 10, "horizon": 50}
"""The defaults where a language model has a seat, since each round of a probe costs a reply."""


@dataclass(frozen=True)
class Design:
    file: StudyFile
    cells: Sequence[Cell[Settings]]
    contrasts: Sequence[ContrastPlan]
    published: Sequence[PublishedFigure]
    notes: Sequence[str] = ()
    rankings: Sequence[RankingPlan] = ()
    given_urls: Sequence[str] = ()
    """The models' addresses among the overrides."""

    @cached_property
    def settings(self) -> list[dict[str, Any]]:
        """Every setting of each cell, by its full key."""
        return [{KIND_KEY: cell.kind} | dict(flatten(_settings_by_section(cell))) for cell in self.cells]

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
        """The hash of everything that decides what the runs of one block do."""
        cells = [[cell.factors, settings] for cell, settings in zip(self.cells, self.settings, strict=True)]
        return digest([cells, self.provenance, self.file.seed])

    @cached_property
    def hash(self) -> str:
        """The hash of the runs and their analysis. It ignores titles, comments and the order of keys."""
        return digest([self.input_hash, self.file.blocks, [plan.model_dump() for plan in self.contrasts]])

    @property
    def fingerprint(self) -> str:
        """Identifies runs that can be resumed. Changing only the blocks or the contrasts keeps it."""
        return f"{self.input_hash} {self.file.export.model_dump_json()}" + " buyers" * self.cells[0].buyers

    @property
    def warnings(self) -> list[Message]:
        return list(study_warnings(self.settings, [plan.measure for plan in self.contrasts]))

    @property
    def inputs(self) -> list[Path]:
        """The files of saved policies that the study reads."""
        lineups = [cell.agent for cell in self.cells if isinstance(cell.agent, LineupSettings)]
        return sorted({seat.policy.path for lineup in lineups for seat in lineup.seats if seat.policy})

    @property
    def classes(self) -> list[UserClass]:
        """The Python code that the study names."""
        lineups = [cell.agent for cell in self.cells if isinstance(cell.agent, LineupSettings)]
        return list(dict.fromkeys(code for lineup in lineups for code in lineup.classes))

    def market_of(self, index: int) -> Market:
        """Under a user's rules, which only a worker may run, the plain market that they are given."""
        cell = self.cells[index]
        if isinstance(cell.agent, LineupSettings):
            lineup = cell.agent
            return build_market(lineup.market.plain()) if lineup.rules else lineup.build_market().stage
        return build_market(cell.market)

    def seat_of(self, index: int, firm: int) -> SeatSettings:
        """A firm's agent in one cell, whichever engine plays it."""
        cell = self.cells[index]
        if isinstance(cell.agent, LineupSettings):
            return cell.agent.seats[firm]
        seat = SeatSettings(kind=cell.kind, keywords=cell.agent.model_dump(mode="json"))
        return with_turn_taking(seat, firm, cell.market.firms)

    def jobs(self) -> list[RunJob[Settings]]:
        """One job for each run: block by block, and cell by cell within each block."""
        export = self.file.export
        seeds = [derive_seed(self.file.seed, "block", block) for block in range(self.file.blocks)]
        drawn = len(self.cells) <= MAX_CELLS_MAPPED
        jobs = []
        for block, seed in enumerate(seeds):
            exported, keeps = export if block < export.blocks else None, block < export.policies
            jobs += [RunJob(cell, block, seed, exported, keeps, drawn and not block) for cell in self.cells]
        return jobs

    def select(self, where: Mapping[str, FactorLevel]) -> list[int]:
        """The positions of the cells that have these levels."""
        return [index for index, cell in enumerate(self.cells) if where.items() <= cell.factors.items()]


def _settings_by_section(cell: Cell[Settings]) -> dict[str, Any]:
    sections = {name: getattr(cell, name).model_dump(mode="json") for name in SECTIONS}
    if isinstance(cell.agent, LineupSettings):
        return sections | numbered_seats(seat.record() for seat in cell.agent.seats)
    return sections | {"agent": cell.agent.model_dump(mode="json")}


def digest(value: Any) -> str:
    try:
        return sha256_hex(canonical_bytes(value))
    except ValueError as error:
        raise InputError(
            "A setting cannot be stored exactly: {error}. Change its value.",
            code="inexact_setting",
            error=str(error),
        ) from None


def load_design(study: str | Path, overrides: Mapping[str, Any] | None = None) -> Design:
    """A built-in study or a file, with `overrides` applied. Raises InputError if it could not be run."""
    design = read_design(study, overrides)
    if not design.classes:
        return design
    timeout_s = max(cell.training.timeout_s for cell in design.cells)
    return call_apart(partial(read_design, study, overrides, run_code=True), design.classes, timeout_s)


def read_design(
    study: str | Path, overrides: Mapping[str, Any] | None = None, run_code: bool = False
) -> Design:
    """Without `run_code`, cells that name Python code are not fully checked, and the hash may be wrong."""
    path = find_study(study)
    built_in = path.parent == BUILT_IN
    typed = StudyFile.parse(read_study(path), path.name)
    file, forced = apply_overrides(typed, overrides or {})
    with errors_in(path.name):
        cells = _make_cells(file, forced, Path.cwd() if built_in else path.parent, run_code)
        _check_names(typed)
    # An override that narrows a factor can leave some analyses without their cells.
    contrasts = [plan for plan in file.contrasts if _has_cells(file, plan)]
    notes = [
        f"The contrast '{plan.name}' is left out, because the cells that it compares are not run."
        for plan in file.contrasts
        if plan not in contrasts
    ]
    published = file.published
    if published and (forced or file.factors != typed.factors):
        published = ()
        notes.append("Published figures are not shown, because the study's settings were changed.")
    rankings = [plan for plan in file.rankings if _has_cells(file, plan)]
    design = Design(file, cells, contrasts, published, notes, rankings, given_urls(overrides or {}))
    if built_in:
        design = _without_unmeasured(design)
    maps = (FigureChoice(measure=name) for name in file.heat_maps)
    with errors_in(path.name):
        for choice in (*design.contrasts, *published, *rankings, *maps):
            _check_measure(design, choice)
    return design


def _without_unmeasured(design: Design) -> Design:
    """Drop contrasts whose probe an override removed, since the user cannot edit a built-in file."""
    lost = [plan for plan in design.contrasts if plan.measure not in design.measures]
    notes = [f"The contrast '{plan.name}' is left out, as '{plan.measure}' is not measured." for plan in lost]
    kept = [plan for plan in design.contrasts if plan not in lost]
    return replace(design, contrasts=kept, notes=[*design.notes, *notes])


def _levels_needed(choice: FigureChoice) -> list[tuple[str, Any]]:
    needed: list[tuple[str, Any]] = list(choice.where.items())
    if isinstance(choice, ContrastPlan) and choice.factor is not None:
        needed += [(choice.factor, choice.treatment), (choice.factor, choice.control)]
    if isinstance(choice, RankingPlan):
        needed.append((choice.factor, choice.control))
    return needed


def _has_cells(file: StudyFile, choice: FigureChoice) -> bool:
    return all(level in file.factors.get(name, ()) for name, level in _levels_needed(choice))


def _check_names(file: StudyFile) -> None:
    names = [plan.name for plan in file.contrasts]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError("two contrasts are named '{name}'. Rename one.", code="duplicate_name", name=twice)
    for choice in (*file.contrasts, *file.published, *file.rankings):
        for factor, level in _levels_needed(choice):
            if factor not in file.factors:
                raise InputError(
                    "{where} uses '{factor}', which is not under [factors]. Add it there.",
                    code="unknown_factor",
                    where=_label(choice),
                    factor=factor,
                )
            if level not in file.factors[factor]:
                raise unknown_level(_label(choice), factor, level, file.factors[factor])
    for figure in file.published:
        if figure.contrast not in (None, *names):
            raise InputError(
                "a published figure names the contrast '{contrast}', which is not defined.",
                code="unknown_contrast",
                contrast=figure.contrast,
            )


def _check_measure(design: Design, choice: FigureChoice) -> None:
    if choice.measure not in design.measures:
        raise InputError(
            "{where}: these runs do not measure '{measure}'. Add its probe to 'run' under "
            "[probes], or choose from: {choices}.",
            code="unknown_measure",
            where=_label(choice),
            measure=choice.measure,
            choices=", ".join(design.measures),
        )


def _label(choice: FigureChoice) -> str:
    if isinstance(choice, ContrastPlan):
        return f"the contrast '{choice.name}'"
    return {PublishedFigure: "a published figure", RankingPlan: "a ranking"}.get(type(choice), "a heat map")


@dataclass(frozen=True)
class _TypedCell:
    """The settings of one cell as the user typed them. Only the market is validated so far."""

    factors: dict[str, FactorLevel]
    kind: str
    values: dict[str, Any]
    """Every setting by its full key. Later entries override earlier ones."""
    market: RulesSettings

    def section(self, name: str) -> dict[str, Any]:
        own = {key: value for key, value in self.values.items() if key.startswith(f"{name}.")}
        return dict(nest(own).get(name, {}))

    @property
    def seat_keys(self) -> list[str]:
        return [key for key in self.values if key.startswith(("agent.", "seats."))]


def _make_cells(
    file: StudyFile, forced: Mapping[str, Any], folder: Path, run_code: bool
) -> list[Cell[Settings]]:
    """Cross the factors into cells, and give each cell the engine that can play it."""
    count = math.prod(len(levels) for levels in file.factors.values())
    if count > MAX_CELLS or count * file.blocks > MAX_RUNS:
        raise InputError(
            "{count:,} cells by {blocks:,} blocks is past the limit of {max_cells:,} cells and "
            "{max_runs:,} runs. Use fewer levels or blocks.",
            code="study_too_large",
            count=count,
            blocks=file.blocks,
            max_cells=MAX_CELLS,
            max_runs=MAX_RUNS,
        )
    sections = {name: getattr(file, name) for name in CELL_SECTIONS}
    base = {"market.firms": len(file.seats)} if len(file.seats) > 1 else {}
    base |= flatten(sections | numbered_seats(file.seats))
    typed, seated = [], []
    for levels in product(*file.factors.values()):
        factors: dict[str, FactorLevel] = dict(zip(file.factors, levels, strict=True))
        with _in_cell(factors):
            typed.append(_typed_cell(factors, base, _factor_settings(file, factors), forced))
            seated.append(bool(file.seats) or _needs_seats(typed[-1]))

    choices = (*file.contrasts, *file.published, *file.rankings)
    buyers = not {*file.heat_maps, *(one.measure for one in choices)}.isdisjoint(buyers_measures(MAX_FIRMS))
    # If any cell needs seats, all Q-learners use that engine, so that cells are scored alike.
    # Prompted agents do so only if some of them must.
    seated_kinds = {
        kind for one, needs in zip(typed, seated, strict=True) if needs for kind in (DEFAULT_KIND, one.kind)
    }
    cells, unchecked = [], False
    offered: dict[str, None] = {}
    used: set[str] = set()
    for one, needs_seats in zip(typed, seated, strict=True):
        with _in_cell(one.factors):
            if file.seats and len(file.seats) != one.market.firms:
                raise InputError(
                    "the market has {firms} firms, and [[seats]] lists {seats}. "
                    "Give one table for each firm.",
                    code="wrong_seat_count",
                    firms=one.market.firms,
                    seats=len(file.seats),
                )
            if needs_seats or one.kind in seated_kinds & {DEFAULT_KIND, PROMPTED}:
                lineup, keys = parse_lineup(one.values, one.market, folder, run_code)
                offered, used = offered | dict.fromkeys(one.seat_keys), used | keys
                discounts = [seat.keywords["discount"] for seat in lineup.seats if seat.kind == DEFAULT_KIND]
                cells.append(_cell(one, SEATED, lineup, lineup.market, discounts, buyers))
                if lineup.classes and not run_code:
                    unchecked = True
                    continue
            else:
                cells.append(_plain_cell(one, buyers))
            engine_for(cells[-1].kind).check(cells[-1])
    if file.export.policies and not {cell.kind for cell in cells} & {SEATED, DEFAULT_KIND}:
        raise InputError(
            "export: these agents have no policies to save. Leave 'policies' out.", code="nothing_to_export"
        )
    if not unchecked:
        refuse_unused_keys(key for key in offered if key not in used)
    return cells


def _in_cell(factors: Mapping[str, FactorLevel]) -> AbstractContextManager[None]:
    return errors_in(describe(factors) and f"in the cell ({describe(factors)})")


def _factor_settings(file: StudyFile, factors: Mapping[str, FactorLevel]) -> list[tuple[str, Any]]:
    changes: list[tuple[str, Any]] = []
    for name, level in factors.items():
        levels = file.factors[name]
        changes += flatten(levels[str(level)]) if isinstance(levels, dict) else [(name, level)]
    return changes


def _typed_cell(
    factors: dict[str, FactorLevel],
    base: Mapping[str, Any],
    changes: Sequence[tuple[str, Any]],
    forced: Mapping[str, Any],
) -> _TypedCell:
    everything = [*base.items(), *changes, *forced.items()]
    kind = str([DEFAULT_KIND, *(value for key, value in everything if key in ("kind", KIND_KEY))][-1])
    # With a user's class in a seat, any short key may be one of its keywords.
    kinds = [str(value) for key, value in everything if key.endswith(".kind")]
    agent_kind = next((one for one in kinds if ":" in one), PROMPTED if PROMPTED in kinds else kind)
    keys = [full_key(key, agent_kind) for key, _ in changes]
    if twice := next((key for key in keys if keys.count(key) > 1), None):
        raise InputError(
            "two factors both set '{name}'. Keep it in one of them.", code="conflicting_settings", name=twice
        )
    values: dict[str, Any] = {}
    for key, value in everything:
        values.pop(key := full_key(key, agent_kind), None)
        values[key] = value
    market = RulesSettings.parse(nest(values).get("market", {}), "market")
    return _TypedCell(factors, kind, values, market)


def _needs_seats(typed: _TypedCell) -> bool:
    """Whether the cell asks for something that only the general engine, that of seats, can do."""
    if typed.kind not in ENGINES or any(key.startswith("seats.") for key in typed.values):
        return True
    probes = ProbeSettings.parse(typed.section("probes"), "probes")
    extras = [
        *typed.market.additions,
        *(["shock"] if "shock" in probes.run else []),
        *(["horizon"] if "horizon" in probes.model_dump() else []),
    ]
    if typed.kind != DEFAULT_KIND:
        if extras and typed.kind not in (*KINDS, PROMPTED):
            raise InputError(
                "agents of the kind '{kind}' cannot have '{key}'. Leave it out.",
                code="unsupported_setting",
                kind=typed.kind,
                key=extras[0],
            )
        return bool(extras)
    agent = typed.section("agent")
    seat_keys = {*SeatOptions.model_fields, *KINDS[DEFAULT_KIND].settings.model_fields}
    seats_only = seat_keys - {"kind", *QSettings.model_fields}
    too_large = payoff_bytes(typed.market) > ASSUMED_MEMORY
    return bool(extras or seats_only & agent.keys() or agent.get("initial") == "optimistic" or too_large)


def _plain_cell(typed: _TypedCell, buyers: bool) -> Cell[Settings]:
    values = {key: value for key, value in typed.section("agent").items() if key != "kind"}
    agent = engine_for(typed.kind).settings.parse(values, "agent")
    discounts = [agent.discount] if hasattr(agent, "discount") else []
    return _cell(typed, typed.kind, agent, typed.market.plain(), discounts, buyers)


def _cell(
    typed: _TypedCell, kind: str, agent: Settings, market: Any, discounts: Sequence[Any], buyers: bool
) -> Cell[Settings]:
    probes = PROBES_OF_MODELS if isinstance(agent, LineupSettings) and agent.models else {}
    defaults = {"probes": probes | ({"deviation_discount": discounts[0]} if discounts else {})}
    sections: dict[str, Any] = {
        name: model.parse(defaults.get(name, {}) | typed.section(name), name)
        for name, model in SECTIONS.items()
        if name != "market"
    }
    cell = Cell(typed.factors, kind, agent, market, **sections, buyers=buyers)
    cell.population.shape(build_market(typed.market.plain()))
    return cell
