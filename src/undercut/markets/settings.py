"""A market as a study file describes it. The defaults are those of the partners study."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from undercut.core.errors import InputError
from undercut.core.results.base import omit_if_default
from undercut.core.settings import Settings

MAX_FIRMS = 16
MAX_GRID_POINTS = 10_000
MAX_AMOUNT = 1e12
MAX_LEVELS = 8
_NOT_WITH_OWN_RULES = ("competition", "cost_shifts", "demand_shifts", "steering")

Amount = Annotated[float, Field(ge=-MAX_AMOUNT, le=MAX_AMOUNT)]
Positive = Annotated[float, Field(ge=1 / MAX_AMOUNT, le=MAX_AMOUNT)]
Shifts = Annotated[tuple[Amount, ...], Field(min_length=1, max_length=MAX_LEVELS)]


def _one_message(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Give one error, where pydantic would give one for each side of the union."""
    try:
        return validate(value)
    except ValidationError:
        raise InputError(
            "give a number up to {most:g}, or a list with one for each firm.",
            code="invalid_setting",
            most=MAX_AMOUNT,
        ) from None


PerFirm = Annotated[Amount | tuple[Amount, ...], WrapValidator(_one_message)]


class MarketSettings(Settings):
    demand: Literal["logit", "linear", "homogeneous"] = "logit"
    firms: int = Field(2, ge=2, le=MAX_FIRMS)
    cost: PerFirm = 1.0

    quality: PerFirm = 2.0
    outside: Amount = 0.0
    mu: Positive = 0.25

    intercept: PerFirm = 2.5
    slope: float = Field(1.0, ge=0, le=MAX_AMOUNT)
    cross: Amount = 0.4

    scale: Positive = 1.0
    """Multiplies every amount of money: the same market in another currency."""
    size: Positive = 1.0
    """Multiplies every quantity."""

    grid_points: int = Field(33, ge=2, le=MAX_GRID_POINTS)
    grid_margin: float = Field(0.3, ge=0, le=100)
    """How far the grid reaches below Nash and above monopoly, as a share of the gap between them."""
    lowest_price: Amount | None = None
    highest_price: Amount | None = None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        for name in ("cost", "quality", "intercept"):
            values = getattr(self, name)
            if isinstance(values, tuple) and len(values) != self.firms:
                raise InputError(
                    "'{name}' lists {given} values for {firms} firms. Give one, or one for each.",
                    code="conflicting_settings",
                    name=name,
                    given=len(values),
                    firms=self.firms,
                )
        if min(self.per_firm(self.cost)) < 0:
            raise InputError("'cost' cannot be negative.", code="out_of_range")
        # Where total demand never falls with price, the highest price is the most that buyers pay.
        capped = self.highest_price is not None
        if self.demand == "linear" and not (
            0 < self.cross < self.slope or (capped and 0 < self.cross == self.slope)
        ):
            raise InputError(
                "linear demand needs 'cross' above 0 and below 'slope', or equal under a 'highest_price'.",
                code="conflicting_settings",
            )
        if self.demand == "homogeneous" and self.slope < 1 / MAX_AMOUNT and (self.slope or not capped):
            raise InputError(
                "give a 'slope' above 0, or a 'slope' of 0 under a 'highest_price'.",
                code="conflicting_settings",
            )
        if self.demand == "homogeneous" and len(set(self.per_firm(self.intercept))) > 1:
            raise InputError(
                "homogeneous demand has one 'intercept' for the whole market.", code="conflicting_settings"
            )
        return self

    def per_firm(self, values: PerFirm) -> tuple[float, ...]:
        return values if isinstance(values, tuple) else (values,) * self.firms

    @property
    def symmetric(self) -> bool:
        appeal = self.quality if self.demand == "logit" else self.intercept
        return len(set(zip(self.per_firm(self.cost), self.per_firm(appeal), strict=True))) == 1


class RulesSettings(MarketSettings):
    """A study's [market]: a plain market, and the settings that give it state."""

    competition: Literal["price", "quantity"] = omit_if_default("price")

    cost_shifts: Shifts = omit_if_default((0.0,))
    cost_persistence: float | None = omit_if_default(None, ge=0, lt=1)
    """The chance that the shift stays put. By default, every round draws one afresh."""
    demand_shifts: Shifts = omit_if_default((0.0,))
    """Added to `quality`, or to `intercept`."""
    demand_persistence: float | None = omit_if_default(None, ge=0, lt=1)
    demand_seen: float = omit_if_default(0.0, ge=0, le=1)
    """The chance that the signal shows the coming round's shift, and not one drawn at random."""

    steering: Literal["none", "static", "dynamic"] = omit_if_default("none")
    steered: float = omit_if_default(1.0, gt=0, le=1)
    """The share of buyers who are shown one seller."""
    cushion: float = omit_if_default(0.3, ge=0, le=MAX_AMOUNT)

    sales_noise: float = omit_if_default(0.0, ge=0, le=MAX_AMOUNT)
    profit_noise: float = omit_if_default(0.0, ge=0, le=MAX_AMOUNT)
    price_noise: float = omit_if_default(0.0, ge=0, le=MAX_AMOUNT)
    """Half-widths of uniform errors in the sales, the profit and the rivals' prices that a firm sees."""

    competitive_profit: Amount | None = omit_if_default(None)
    """The profit at which the level is 0, in place of the Nash profit."""
    like_firm: int | None = omit_if_default(None, ge=1)
    """Gives every firm this one's cost and demand."""

    rules: str | None = omit_if_default(None)
    """The user's own rules, as FILE.py:CLASS."""
    parameters: dict[str, Any] = omit_if_default({})

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        for name in ("cost", "demand"):
            levels, stays = len(getattr(self, f"{name}_shifts")), getattr(self, f"{name}_persistence")
            if stays is not None and levels > 1 and stays * levels < 1 - 1e-9:
                raise InputError(
                    "'{name}_persistence' must be at least 1/{levels}, that of a fresh draw.",
                    code="out_of_range",
                    name=name,
                    levels=levels,
                )
        if self.competition == "quantity" and not (self.demand == "homogeneous" and self.slope):
            raise InputError(
                "quantity competition needs homogeneous demand with a 'slope'.", code="conflicting_settings"
            )
        if self.steering != "none" and (self.demand == "linear" or self.competition == "quantity"):
            raise InputError(
                "steering needs price competition under logit or homogeneous demand.",
                code="conflicting_settings",
            )
        if (self.like_firm or 1) > self.firms:
            raise InputError(
                "'like_firm' can be at most the {firms} firms.", code="out_of_range", firms=self.firms
            )
        if self.rules and (clash := [name for name in _NOT_WITH_OWN_RULES if name in self.additions]):
            raise InputError(
                "your own 'rules' replace '{name}'. Leave one of the two out.",
                code="conflicting_settings",
                name=clash[0],
            )
        if self.parameters and not self.rules:
            raise InputError(
                "'parameters' are for your own 'rules'. Name them, as FILE.py:CLASS.",
                code="conflicting_settings",
            )
        return self

    @property
    def additions(self) -> list[str]:
        """The settings that a plain market lacks, where they differ from their defaults."""
        return [name for name in self.model_dump() if name not in MarketSettings.model_fields]

    def plain(self, cost_shift: float = 0.0, demand_shift: float = 0.0) -> MarketSettings:
        values = self.model_dump(include=set(MarketSettings.model_fields))
        appeal = "quality" if self.demand == "logit" else "intercept"
        for name, shift in (("cost", cost_shift), (appeal, demand_shift)):
            each = self.per_firm(values[name])
            if self.like_firm:
                values[name] = each[self.like_firm - 1] + shift
            elif shift:
                values[name] = tuple(one + shift for one in each)
        return MarketSettings.parse(values, "market")
