"""A whole trial: load the agent, play the blocks, and judge."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from undercut.agents.conformance import Conformance, Examination, Requirement
from undercut.agents.guard import AgentError, Guarded
from undercut.agents.kinds import built_in_agent
from undercut.agents.loading import Candidate
from undercut.agents.protocol import MarketView, Observation
from undercut.core.checkpoints import Checkpoints
from undercut.core.errors import InputError
from undercut.core.messages import Message, Option, Remedy
from undercut.core.results.base import Source
from undercut.core.results.trial import TrialAgent, TrialResult, TrialRun
from undercut.core.runner import Progress, silent
from undercut.core.seeds import stream
from undercut.core.text import count, duration
from undercut.evidence.canonical import sha256_hex
from undercut.lab.trial.isolation import Doing, supervise
from undercut.lab.trial.market import MARGIN, competitive_limit, higher_level
from undercut.lab.trial.play import MARKETS, Piece, piece_names, play_block
from undercut.lab.trial.settings import STANDARD_RIVALS, Plan
from undercut.lab.trial.verdict import judge

LONG_WAIT_S = 300
OTHER_BRANCHES = 5
"""Besides the forced moves, two undisturbed branches for the probes and three for the disturbances."""
_SHORTEN = Remedy(
    "For a shorter one, lower {rounds} or {blocks}.",
    code="shorten_trial",
    rounds=Option("rounds"),
    blocks=Option("blocks"),
)


@dataclass(frozen=True)
class FirstRounds:
    """What a few rounds with the agent showed."""

    agent: TrialAgent
    sources: tuple[Source, ...]
    prices: list[float]
    seconds_a_price: float
    opponent_sources: tuple[Source, ...] = ()
    fixed: bool = False
    """Whether a change to the agent, or to an opponent, would show in a hash or a version."""


@dataclass
class Trial:
    """With `out`, each run is kept there as it finishes, and is reused while the agent is unchanged."""

    candidate: Candidate
    plan: Plan
    workers: int = 1
    out: Path | None = None
    progress: Progress = silent
    notify: Callable[[Message], None] = lambda message: None
    reusable: bool = field(default=False, init=False)
    """Whether a change to this agent would be noticed."""
    _pieces: dict[tuple[int, str], Piece] = field(default_factory=dict, init=False)

    def run(self) -> TrialResult:
        _check_grid(self.plan)
        job = partial(_first_rounds, self.candidate, self.plan)
        loading = supervise([job], 1, self.plan.settings.timeout_s, self._modules)
        answers = []
        with closing(loading):
            for answer in loading:
                answers += [answer] if answer else []
                self.progress("Loading the agent", len(answers), 1)
        [first] = answers
        self.reusable = first.fixed
        # More blocks leave the earlier ones as they were. The prices betray a change that no file shows.
        fingerprint = f"{self._hash(first, 'blocks')} {first.prices}"
        self._warn_if_slow(first.seconds_a_price)
        self._play(Checkpoints(self.out, fingerprint) if self.out and self.reusable else None)
        result = judge(self.plan, self._finished(), first.agent, first.sources, self._hash(first))
        return result.model_copy(update={"opponent_sources": first.opponent_sources})

    def finished_runs(self) -> list[TrialRun]:
        return [run for piece in self._finished() for run in piece.runs]

    @property
    def _modules(self) -> list[str]:
        return [name for one in (self.candidate, *self.plan.user_opponents.values()) for name in one.modules]

    def _keys(self) -> list[tuple[int, str]]:
        blocks = range(1, self.plan.settings.blocks + 1)
        return [(block, name) for block in blocks for name in piece_names(self.plan)]

    def _finished(self) -> list[Piece]:
        return [self._pieces[key] for key in self._keys() if key in self._pieces]

    def _play(self, store: Checkpoints | None) -> None:
        keys = self._keys()
        for key in keys:
            if store and (saved := store.get(str(key))):
                self._pieces[key] = Piece.model_validate_json(saved)
        if self._pieces:
            runs = count(len(self.finished_runs()), "finished run")
            self.notify(Message("Reusing {runs} from the last try.", code="reusing_runs", runs=runs))
        jobs = [
            partial(play_block, self.candidate, self.plan, block, self._finished_in(block))
            for block in dict.fromkeys(key[0] for key in keys if key not in self._pieces)
        ]
        pieces = supervise(jobs, self.workers, self.plan.settings.timeout_s, self._modules)
        with closing(pieces):
            for piece in pieces:
                if piece is not None:
                    self._pieces[piece.block, piece.name] = piece
                    if store:
                        store.put(str((piece.block, piece.name)), piece.model_dump_json().encode())
                self.progress("Runs", len(self._pieces), len(keys))

    def _finished_in(self, block: int) -> dict[str, Piece]:
        return {piece.name: piece for piece in self._pieces.values() if piece.block == block}

    def _hash(self, first: FirstRounds, *left_out: str) -> str:
        settings = self.plan.settings
        records = (first.agent, *first.sources, *first.opponent_sources, self.plan.market_settings)
        inputs = [
            [record.model_dump() for record in records],
            settings.model_dump(exclude=set(left_out)),
            sorted(settings.parameters.items()),
        ]
        return sha256_hex(json.dumps(inputs, default=_spell).encode())

    def _warn_if_slow(self, seconds_a_price: float) -> None:
        settings, firms = self.plan.settings, self.plan.market.firms
        run = settings.rounds + settings.frozen_rounds
        seats = len(self.plan.conditions) * MARKETS * firms + len(settings.opponents)
        branch = settings.probe_rounds + run * self.candidate.remote
        branches = (2 * len(settings.cuts) + 1) * firms + OTHER_BRANCHES
        prices = settings.blocks * (seats * run + branches * firms * branch)
        seconds = seconds_a_price * prices / min(self.workers, settings.blocks)
        if seconds > LONG_WAIT_S:
            self.notify(
                Message(
                    "At {milliseconds:,.1f} ms a price, this trial may take {duration}. {remedy}",
                    code="slow_trial",
                    milliseconds=seconds_a_price * 1000,
                    duration=duration(seconds),
                    remedy=_SHORTEN,
                )
            )


def examine(candidate: Candidate, plan: Plan) -> Conformance:
    """An agent that cannot be loaded, hangs or crashes fails the check, rather than raising."""
    requirements: list[Requirement] = []
    job = partial(_examine, candidate, plan)
    try:
        for requirement in supervise([job], 1, plan.settings.timeout_s, candidate.modules):
            requirements += [requirement] if requirement else []
    except AgentError as error:
        requirements.append(Requirement("Loads, and answers in time", "fail", error.message))
    return Conformance(candidate.name, tuple(requirements))


def _examine(candidate: Candidate, plan: Plan) -> Iterator[Requirement]:
    factory = candidate.load(plan.settings.parameters).factory
    yield from Examination(factory, plan.market, copyable=not candidate.remote).requirements()


@dataclass
class _Timed:
    agent: Guarded
    seconds: list[float] = field(default_factory=list)

    def price(self, observation: Observation) -> float:
        started = time.perf_counter()
        price = self.agent.price(observation)
        self.seconds.append(time.perf_counter() - started)
        return price


def _first_rounds(candidate: Candidate, plan: Plan) -> Iterator[FirstRounds | Doing]:
    loaded = candidate.load(plan.settings.parameters)
    examination = Examination(loaded.factory, plan.market)
    agent = _Timed(examination.create())
    rounds = plan.settings.rounds + plan.settings.frozen_rounds
    examination.preflight(agent.agent, rounds, visible="visible" in plan.settings.rival)
    prices = examination.sample(visible=plan.settings.rival[0] == "visible", agent=agent)
    record = TrialAgent(
        name=candidate.name,
        freezes=agent.agent.learns,
        version=loaded.endpoint and loaded.endpoint.version,
        parameters=tuple(sorted(plan.settings.parameters)),
    )
    sources = loaded.sources()
    fixed = bool(record.version or (sources and candidate.fixed_by_source))
    opponent_sources: list[Source] = []
    for name, opponent in plan.user_opponents.items():
        yield Doing(f"its opponent {name} failed: ")
        theirs = opponent.load({})
        Examination(theirs.factory, plan.market).sample(visible=plan.settings.rival[0] == "visible")
        opponent_sources += (files := theirs.sources())
        fixed &= bool(files and opponent.fixed_by_source)
    for name in sorted({*plan.settings.opponents} - {*plan.user_opponents, *STANDARD_RIVALS}):
        yield Doing(f"its opponent {name} cannot play here: ")
        try:
            built_in_agent(name, rounds=plan.settings.rounds)(MarketView(plan.market, 1), stream(0, name))
        except InputError as error:
            raise AgentError(error.message) from None
    seconds = statistics.median(agent.seconds)
    yield FirstRounds(record, sources, prices, seconds, tuple(dict.fromkeys(opponent_sources)), fixed)


def _check_grid(plan: Plan) -> None:
    """Where no price could be called high, a certificate would mean nothing."""
    market = plan.market
    highest = higher_level(market, market.prices[market.bins(market.monopoly)])
    if highest < competitive_limit(market) + MARGIN:
        raise InputError(
            "This grid ({prices} prices from {lowest:g} to {highest:g}) cannot tell the competitive price, "
            "{nash:g}, from the monopoly price, {monopoly:g}. Widen price_range, raise grid_points, or "
            "correct the demand.",
            code="grid_too_coarse",
            prices=len(market.prices),
            lowest=market.prices[0],
            highest=market.prices[-1],
            nash=market.nash.mean(),
            monopoly=market.monopoly.mean(),
        )


def _spell(value: object) -> object:
    """An array's repr leaves out its middle."""
    return value.tolist() if hasattr(value, "tolist") else repr(value)
