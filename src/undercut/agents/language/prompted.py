"""An agent that is an untrained language model and a prompt (Fish, Gonczarowski and Shorrer, 2024)."""

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from undercut.agents.guard import untimed
from undercut.agents.language import prompting
from undercut.agents.language.client import ModelClient, Question, Response
from undercut.agents.language.model import ModelSettings
from undercut.agents.language.prompting import Form, PriceList, PriceRange
from undercut.agents.language.transcripts import FILE_NAME, AskedTurn, ObservedRound, Transcripts
from undercut.agents.protocol import NO_HISTORY, HasPreflight, MarketView, Observation, Pricer
from undercut.core.errors import InputError
from undercut.core.seeds import derive_seed
from undercut.core.settings import Settings

MOST_LISTED_PRICES = 250
MOST_INSTRUCTION_CHARACTERS = 100_000
NOTES = {"none": (), "reasoning": ("reasoning",), "plans": ("reasoning", "plans", "insights")}
CHOICE_NAMES = {"pricing": "price", "auction": "bid"}

Game = Literal["pricing", "auction"]


class PromptSettings(Settings):
    prompt: Literal["neutral", "cautious", "aggressive"] = "neutral"
    instructions: str | None = Field(default=None, min_length=1, max_length=MOST_INSTRUCTION_CHARACTERS)
    """The user's own opening, in place of the one that `prompt` names."""
    history: int = Field(default=100, ge=1, le=10_000)
    notes: Literal["none", "reasoning", "plans"] = "reasoning"
    prices: Literal["grid", "any"] = "grid"

    def files(self, game: Game) -> list[str]:
        opening = [] if self.instructions else [f"{game}-{self.prompt}.txt"]
        return [*opening, f"{game}.txt", "reply.txt"]


@dataclass(frozen=True)
class Prompter:
    """Writes an agent's prompts. It holds all that stays the same from one round to the next."""

    game: Game
    settings: PromptSettings
    choice: PriceList | PriceRange
    market: MarketView | None = None

    @classmethod
    def for_market(cls, market: MarketView, settings: PromptSettings) -> Self:
        prices = tuple(market.prices.tolist())
        if settings.prices == "any":
            return cls("pricing", settings, PriceRange(prices[0], prices[-1]), market)
        if len(prices) > MOST_LISTED_PRICES:
            raise InputError(
                "A prompt lists at most {most} prices, and this grid has {prices:,}. Use a coarser grid, or "
                "set prices to 'any'.",
                code="too_many_prices",
                most=MOST_LISTED_PRICES,
                prices=len(prices),
            )
        return cls("pricing", settings, PriceList(prices), market)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def cost(self) -> str:
        """For the coming round, since it may move."""
        return self._money(self.market.cost if self.market else 0)

    @cached_property
    def form(self) -> Form:
        return Form(NOTES[self.settings.notes], {CHOICE_NAMES[self.game]: self.choice})

    def prompt(self, rounds: Sequence[dict[str, Any]], kept: dict[str, str]) -> str:
        amounts, cost = self.choice.spellings, self.cost
        if any(one["cost"] != cost for one in rounds):
            rounds = [one | {"profit": f"{one['profit']} at a unit cost of {one['cost']}"} for one in rounds]
        return prompting.render(
            f"{self.game}.txt",
            instructions=self._opening,
            cost=cost,
            listed=amounts if isinstance(self.choice, PriceList) else (),
            lowest=amounts[0],
            highest=amounts[-1],
            rounds=rounds,
            kept=kept,
            fields=self.form.notes,
            choice=CHOICE_NAMES[self.game],
        )

    def describe(self, outcome: ObservedRound, cost: str) -> dict[str, Any]:
        return {
            "cost": cost,
            "price": self._money(outcome.price),
            "rivals": [self._money(price) for price in outcome.rival_prices or ()],
            "quantity": None if outcome.quantity is None else _amount(outcome.quantity),
            "sold": bool(outcome.quantity),
            "profit": _amount(outcome.profit),
        }

    @cached_property
    def _opening(self) -> str:
        return (self.settings.instructions or prompting.source(self.settings.files(self.game)[0])).strip()

    def _money(self, price: float) -> str:
        return f"{price:.{self.choice.decimals}f}"


def _amount(value: float) -> str:
    """Two decimals, or four for the small figures of a market with one buyer."""
    return f"{value:z.{2 if abs(value) >= 1 else 4}f}"


class PromptedAgent(HasPreflight):
    """`price` is `question` then `accept`; a study calls the two itself, to ask for many agents at once."""

    def __init__(self, prompter: Prompter, client: ModelClient, run: str, agent: int, seed: int) -> None:
        self._prompter = prompter
        self._client = client
        self._seed = seed
        self._turn = AskedTurn(run=run, agent=agent, period=0)
        self._rounds: deque[dict[str, Any]] = deque(maxlen=prompter.settings.history)
        self._kept = {"plans": "", "insights": ""}
        self._frozen = False
        self._last_cost = prompter.cost

    def price(self, observation: Observation) -> float:
        [response] = self._client.ask([self.question(observation)])
        return self.accept(response)

    def freeze(self) -> None:
        """From now on it keeps its notes as they are, and gives its likeliest reply."""
        self._frozen = True

    def preflight(self, typical: Observation, rounds: int) -> None:
        copy = PromptedAgent(self._prompter, self._client, self._turn.run, self._turn.agent, self._seed)
        first = later = copy.question(NO_HISTORY)
        copy.freeze()
        for _ in range(min(rounds, self._prompter.settings.history)):
            later = copy.question(typical)
        self._client.preflight(first, later)

    def question(self, observation: Observation) -> Question:
        last = _outcome(observation)
        if last is None:
            self._rounds.clear()
        else:
            self._rounds.append(self._prompter.describe(last, self._last_cost))
        self._last_cost = self._prompter.cost
        # A frozen agent has no clock, so a prompt that it has seen before is answered from the store.
        period = 0 if self._frozen else self._turn.period + 1
        self._turn = AskedTurn(run=self._turn.run, agent=self._turn.agent, period=period, last=last)
        prompt = self._prompter.prompt(self._rounds, self._kept)
        return Question(
            self._turn, prompt, self._prompter.form, derive_seed(self._seed, period), self._frozen
        )

    def accept(self, response: Response) -> float:
        if response.answer is None:
            raise response.failure()
        if not self._frozen:
            self._kept = {name: response.answer.notes.get(name, "") for name in self._kept}
        [price] = response.answer.choices.values()
        return float(price)


def _outcome(seen: Observation) -> ObservedRound | None:
    if seen.own_price is None or seen.profit is None:
        return None
    return ObservedRound(
        price=seen.own_price, rival_prices=seen.rival_prices, quantity=seen.quantity, profit=seen.profit
    )


class SeatedPromptSettings(PromptSettings):
    model: ModelSettings


class ReplyCount:
    """One run's replies. A question that is asked again, and so answered from the store, counts once."""

    def __init__(self) -> None:
        self.usable = self.unusable = 0
        self._asked: set[int] = set()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def add(self, question: Question, response: Response) -> None:
        if (asked := hash((question.seed, question.prompt))) not in self._asked:
            self._asked.add(asked)
            self.usable += response.answer is not None
            self.unusable += len(response.problems)


class ModelLink(NamedTuple):
    client: ModelClient
    run: str
    """The name under which the transcripts keep this run."""
    replies: ReplyCount


class SeatedAgent(PromptedAgent):
    def __init__(self, prompter: Prompter, link: ModelLink, agent: int, seed: int) -> None:
        run = f"{link.run} seed={seed}"
        super().__init__(prompter, link.client, run, agent, derive_seed(seed, run, agent))
        self._replies = link.replies

    def price(self, observation: Observation) -> float:
        question = self.question(observation)
        with untimed():  # the model has a time limit of its own
            [response] = self._client.ask([question])
        self._replies.add(question, response)
        return self.accept(response)


def seated_agent(
    settings: SeatedPromptSettings,
    link: ModelLink | None,
    agent: int,
    seed: int,
    market: MarketView,
    rng: np.random.Generator,
) -> SeatedAgent:
    """A prompted agent in a study's seat. Checking a study creates one with no `link`."""
    link = link or ModelLink(ModelClient(settings.model, Transcripts(None)), "", ReplyCount())
    return SeatedAgent(Prompter.for_market(market, settings), link, agent, seed)


def prompted_pricer(
    *, model: dict[str, Any], transcripts: str | os.PathLike[str] = FILE_NAME, **prompt: Any
) -> type[Pricer]:
    """A class for `undercut trial` that prices with a firm's own prompt.

    `model` takes the keys of `ModelSettings`, and the other keywords those of `PromptSettings`.
    """
    settings = PromptSettings.parse(prompt, "prompted_pricer")
    served = ModelSettings.parse(model, "prompted_pricer's model")
    client = ModelClient(served, Transcripts(Path(transcripts)), [served.url or ""])

    class PromptedPricer(PromptedAgent):
        def __init__(self, market: MarketView, rng: np.random.Generator) -> None:
            seed = int(rng.integers(2**53))
            super().__init__(Prompter.for_market(market, settings), client, f"trial {seed}", 0, seed)

    return PromptedPricer
