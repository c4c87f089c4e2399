"""Reading a study file: its schema, the built-in studies, the names of settings, and overrides."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from undercut.core.errors import InputError
from undercut.core.messages import Option, Remedy
from undercut.core.results.study import Direction, FactorLevel
from undercut.core.settings import Settings, read_toml
from undercut.lab.dotted_keys import flatten, parse_value, suggest_key, unknown_setting
from undercut.lab.engine import ENGINES, ExportSettings, TrainingSettings, engine_for
from undercut.lab.population import PopulationSettings
from undercut.lab.seats.settings import PROMPTED, seat_fields
from undercut.markets.settings import MAX_FIRMS, RulesSettings
from undercut.probes.settings import ProbeSettings

BUILT_IN = Path(__file__).parent / "studies"
MAX_SEED = 2**53 - 1
MAX_CONTRASTS = 200
MAX_VIEWS = 20

SECTIONS: dict[str, type[Settings]] = {
    "market": RulesSettings,
    "population": PopulationSettings,
    "training": TrainingSettings,
    "probes": ProbeSettings,
}
CELL_SECTIONS = (*SECTIONS, "agent")
KEY_PREFIXES = (*CELL_SECTIONS, "seats")
KIND_KEY = "agent.kind"
DEFAULT_KIND = "q-learning"
TOP_LEVEL_KEYS = ("name", "title", "description", "blocks", "seed")
_LIST_SETTINGS = Remedy(
    "`undercut lab show STUDY {option}` lists them.", code="list_settings", option=Option("settings")
)

Name = Annotated[str, Field(min_length=1, max_length=80)]
NamedLevels = dict[str, dict[str, Any]]
"""Each level's name, and the settings that it changes."""


class FigureChoice(Settings):
    """Which figure is taken from each run, and from which runs."""

    measure: Name = "level"
    at: Literal["mean", "final"] = "mean"
    """The mean over a run's checkpoints, or its last."""
    where: dict[str, FactorLevel] = {}


class ContrastPlan(FigureChoice):
    """Treatment minus control, paired by block and by the other factors.

    With no factor, the measure itself is tested against 0.
    """

    name: Name
    factor: str | None = None
    treatment: FactorLevel | None = None
    control: FactorLevel | None = None
    direction: Direction = "two-sided"
    alpha: float = Field(0.05, gt=0, lt=0.5)
    sesoi: float | None = Field(None, gt=0)
    """The smallest effect size of interest."""
    holm: Name | None = None
    """Contrasts with the same label are corrected together."""
    joint: Name | None = None
    """Contrasts with the same label reject only if all of them do."""
    exploratory: bool = False

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if len({self.factor is None, self.treatment is None, self.control is None}) > 1:
            raise InputError(
                "give 'factor', 'treatment' and 'control' together, or none of them.",
                code="conflicting_settings",
            )
        if self.factor is not None and (self.treatment == self.control or self.factor in self.where):
            raise InputError(
                "'treatment' and 'control' must differ, and 'where' must not fix their factor.",
                code="conflicting_settings",
            )
        if self.holm and self.joint:
            raise InputError("give 'holm' or 'joint', not both.", code="conflicting_settings")
        return self

    def is_tested_with(self, other: Self) -> bool:
        """Whether `other` is this contrast, or of its Holm or joint family."""
        shares_label = (self.holm, self.joint) == (other.holm, other.joint) != (None, None)
        return shares_label or other.name == self.name


class RankingPlan(FigureChoice):
    """The levels of `factor`, in order of how far they raise the measure above `control`."""

    factor: str
    control: FactorLevel


class PublishedFigure(FigureChoice):
    """A figure to show beside ours: a contrast's estimate, or the mean of a measure."""

    value: float
    source: Annotated[str, Field(max_length=200)] = ""
    contrast: Name | None = None
    relative: bool = False
    """Whether the contrast is given as a share of its control's mean."""
    statistic: Literal["mean", "sd"] = "mean"
    ci: tuple[float, float] | None = None
    """Its 95% interval, as published."""
    blocks: int | None = Field(None, ge=1)
    """Or else how many blocks it rests on. Its interval is then ours, scaled to that many."""
    tolerance: float | None = Field(None, ge=0)
    """Or else how far from `value` its interval is taken to reach."""
    baseline: float = 0
    """The comparison is uninformative if it would also accept a figure half-way to this."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if sum(given is not None for given in (self.ci, self.blocks, self.tolerance)) > 1:
            raise InputError("give only one of 'ci', 'blocks' and 'tolerance'.", code="conflicting_settings")
        if self.ci and not self.ci[0] <= self.value <= self.ci[1]:
            raise InputError("'ci' must be [low, high], with 'value' between.", code="conflicting_settings")
        return self


class StudyFile(Settings):
    """A study file as it was typed. The sections that factors can vary are validated later, cell by cell."""

    name: Name
    title: Annotated[str, Field(max_length=200)] = ""
    description: Annotated[str, Field(max_length=2_000)] = ""
    blocks: int = Field(20, ge=1)
    seed: int = Field(1, ge=0, le=MAX_SEED)

    market: dict[str, Any] = {}
    population: dict[str, Any] = {}
    training: dict[str, Any] = {}
    probes: dict[str, Any] = {}
    agent: dict[str, Any] = {}
    seats: tuple[dict[str, Any], ...] = Field((), max_length=MAX_FIRMS)
    export: ExportSettings = ExportSettings()

    factors: dict[str, list[FactorLevel] | NamedLevels] = {}
    contrasts: tuple[ContrastPlan, ...] = Field((), max_length=MAX_CONTRASTS)
    published: tuple[PublishedFigure, ...] = ()
    rankings: tuple[RankingPlan, ...] = Field((), max_length=MAX_VIEWS)
    heat_maps: tuple[Name, ...] = Field((), max_length=MAX_VIEWS)
    """The measures to draw over the first two factors."""

    @field_validator("factors", mode="before")
    @classmethod
    def _check_factors(cls, typed: Any) -> Any:
        if not isinstance(typed, dict):
            return typed
        factors: dict[str, Any] = {}
        for name, levels in typed.items():
            # TOML reads an unquoted `agent.memory = [1, 2]` as a table called agent.
            dotted = name in KEY_PREFIXES and isinstance(levels, dict) and _holds_only_lists(levels)
            factors |= dict(flatten(levels, f"{name}.")) if dotted else {name: levels}
        for name, levels in factors.items():
            listed = isinstance(levels, list) and all(isinstance(level, FactorLevel) for level in levels)
            named = isinstance(levels, dict) and all(isinstance(level, dict) for level in levels.values())
            if not (listed or named) or not levels:
                raise InputError(
                    "'{name}' must be a list of single values, or a table of named levels.",
                    code="invalid_setting",
                    name=name,
                )
            if any(isinstance(level, float) and not math.isfinite(level) for level in levels):
                raise InputError(
                    "'{name}' has a level that is not a finite number.", code="invalid_setting", name=name
                )
            if len(set(levels)) < len(levels):
                raise InputError("'{name}' lists a level twice.", code="invalid_setting", name=name)
        return factors


def _holds_only_lists(table: dict[str, Any]) -> bool:
    return all(
        isinstance(value, list) or (isinstance(value, dict) and value and _holds_only_lists(value))
        for value in table.values()
    )


def built_in_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN.glob("*.toml"), key=lambda path: path.stem)}


def find_study(study: str | Path) -> Path:
    path, known = Path(study), built_in_studies()
    if isinstance(study, str) and study.lower() in known:
        return known[study.lower()]
    if path.is_file() or path.suffix.lower() == ".toml":
        return path
    raise InputError(
        "'{study}' is neither a built-in study nor a TOML file. Choose from: {choices}.",
        code="unknown_study",
        study=str(study),
        choices=", ".join(known),
    )


def read_study(path: Path) -> dict[str, Any]:
    return {"name": path.stem} | read_toml(path)


def full_key(key: str, kind: str) -> str:
    """Add the section to a short key, so that "mu" becomes "market.mu". An agent's keys depend on `kind`."""
    head, _, rest = key.partition(".")
    if head in KEY_PREFIXES and rest:
        return key
    if key == "kind":
        return KIND_KEY
    fields = {name: set(model.model_fields) for name, model in SECTIONS.items()}
    fields["agent"] = _agent_keys(kind)
    matches = [f"{section}.{key}" for section, names in fields.items() if head in names]
    if len(matches) > 1:
        raise InputError(
            "'{key}' could mean {choices}. Write one of those.",
            code="ambiguous_setting",
            key=key,
            choices=" or ".join(matches),
        )
    if not matches and ":" in kind:
        return f"agent.{key}"
    if not matches:
        known = {name for names in fields.values() for name in names}
        raise unknown_setting(key, suggest_key(key.lower(), known) or _LIST_SETTINGS)
    return matches[0]


def _agent_keys(kind: str) -> set[str]:
    own = set(engine_for(kind).settings.model_fields) if kind in ENGINES and kind != DEFAULT_KIND else set()
    # A prompted agent may share its market with seats of any kind.
    return own if own and kind != PROMPTED else own | seat_fields()


def apply_overrides(file: StudyFile, overrides: Mapping[str, Any]) -> tuple[StudyFile, dict[str, Any]]:
    """Return the changed file, and the settings that every cell must take whatever its factors say.

    Setting a factor replaces its levels. "factors.NAME" does the same, and can also add one.
    """
    values, forced = file.model_dump(), {}
    kind = str(file.agent.get("kind", DEFAULT_KIND))
    for key, value in flatten(overrides):
        section, _, rest = key.partition(".")
        if key in TOP_LEVEL_KEYS:
            values[key] = value
        elif section == "export" and rest:
            values["export"][rest] = value
        elif factor := rest if section == "factors" else _factor_for(file, key, kind):
            values["factors"][factor] = _levels(file, factor, value)
        else:
            forced[key] = value
    return StudyFile.parse(values, "options"), forced


def given_urls(overrides: Mapping[str, Any]) -> list[str]:
    """The addresses that overrides give a model, as one value or as a factor's levels."""
    given = (value for key, value in flatten(overrides) if f".{key}".endswith(".model.url"))
    return [str(url) for value in given for url in _listed(value)]


def _factor_for(file: StudyFile, key: str, kind: str) -> str | None:
    if key in file.factors:
        return key
    alike = (
        name for name, levels in file.factors.items() if isinstance(levels, list) and _same_end(name, key)
    )
    return next((name for name in alike if full_key(name, kind) == full_key(key, kind)), None)


def _same_end(one: str, other: str) -> bool:
    return one.endswith(f".{other}") or other.endswith(f".{one}")


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str):
        value = [parse_value(part.strip()) for part in value.strip("[]").split(",")]
    return list(value) if isinstance(value, list | tuple) else [value]


def _levels(file: StudyFile, factor: str, value: Any) -> Any:
    chosen, named = _listed(value), file.factors.get(factor)
    if not isinstance(named, dict):
        return chosen
    if unknown := [level for level in map(str, chosen) if level not in named]:
        raise unknown_level(Option("set"), factor, unknown[0], named)
    return {str(level): named[str(level)] for level in chosen}


def unknown_level(
    where: str | Option, factor: str, level: FactorLevel, known: Iterable[FactorLevel]
) -> InputError:
    return InputError(
        "{where}: '{factor}' has no level '{level}'. Choose from: {choices}.",
        code="unknown_level",
        where=where,
        factor=factor,
        level=level,
        choices=", ".join(map(str, known)),
    )
