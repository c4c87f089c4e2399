"""A whole trial: load the agent, play the blocks, and judge."""

import json
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from undercut.agents.conformance import Conformance, Examination, Requirement
from undercut.agents.guard import AgentError, Guarded
from undercut.agents.kinds import built_in_agent
from undercut.agents.loading import Candidate
from undercut.agents.protocol import HasPreflight, MarketView, Observation, PricerFactory
from undercut.core.checkpoints import Checkpoints
from undercut.core.errors import InputError
from undercut.core.messages import Message, Option, Remedy
from undercut.core.results.base import Source
from undercut.core.results.trial import TrialAgent, TrialResult, TrialRun
from undercut.core.runner import Progress, silent
from undercut.core.seeds import stream
from undercut.core.text import count, duration, some_names
from undercut.evidence.canonical import sha256_hex
from undercut.lab.trial.advice import ClockReadings
from undercut.lab.trial.inputs import Files, summarise_files, unchanged, watch_clock, watch_files
from undercut.lab.trial.isolation import Doing, supervise
from undercut.lab.trial.market import MARGIN, higher_level
from undercut.lab.trial.play import MARKETS, Piece, piece_names, play_block, range_names
from undercut.lab.trial.settings import STANDARD_RIVALS, Plan
from undercut.lab.trial.verdict import Identity, judge

LONG_WAIT_S = 300
LONGEST_DEFAULT = 100_000
"""About a year of five-minute rounds."""
DISTURBANCES = 4
"""With the branch that is left alone."""
UNSEEN_INPUTS = (
    "Anything that the algorithm reads without opening a file through Python during the trial, such as "
    "environment variables, the network, installed libraries, and files opened by compiled code."
)
_SHORTEN = Remedy(
    "For a shorter one, lower {rounds} or {blocks}, or raise round_s.",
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
    costly: bool
    clock: ClockReadings
    files: Files
    opponent_sources: tuple[Source, ...]
    fixed: bool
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
        if first.costly:
            self.plan = self.plan.for_costly_agent()
        result = self._judged(first)
        if rounds := _longer_default(result, self.plan):
            said = "Its prices move slowly, so the trial is being run again with {rounds:,} rounds."
            self.notify(Message(said, code="trial_extended", rounds=rounds))
            self.plan, self._pieces = self.plan.with_settings(rounds=rounds), {}
            result = self._judged(first)
        return result

    def _judged(self, first: FirstRounds) -> TrialResult:
        # More blocks leave the earlier ones as they were. The prices betray a change that no file shows.
        fingerprint = f"{self._hash(first, (), 'blocks')} {first.prices}"
        self._warn_if_slow(first.seconds_a_price)
        store = Checkpoints(self.out, fingerprint) if self.out and self.reusable else None
        names, ends = piece_names(self.plan), range_names(self.plan)
        self._play(store, "Runs", [*self._keys(names), *((1, name) for name in ends)])
        # Most rules never look at their sales, and so charge the same prices whatever the demand.
        if any(self._pieces[1, name].digest != self._pieces[1, names[0]].digest for name in ends):
            self._play(store, "Runs across the range of demand", self._keys(ends))
        return judge(self.plan, self._finished([*names, *ends]), self._identity(first))

    def finished_runs(self) -> list[TrialRun]:
        return [run for piece in self._finished(piece_names(self.plan)) for run in piece.runs]

    @property
    def _modules(self) -> list[str]:
        theirs = [
            name for one in (self.candidate, *self.plan.user_opponents.values()) for name in one.modules
        ]
        return theirs + ([type(self.plan.market.whole.rules).__module__] if self.plan.rules else [])

    def _keys(self, names: Sequence[str]) -> list[tuple[int, str]]:
        return [(block, name) for block in range(1, self.plan.settings.blocks + 1) for name in names]

    def _finished(self, names: Sequence[str]) -> list[Piece]:
        return [self._pieces[key] for key in self._keys(names) if key in self._pieces]

    def _play(self, store: Checkpoints | None, stage: str, keys: Sequence[tuple[int, str]]) -> None:
        before = len(self.finished_runs())
        for key in keys:
            if store and (saved := store.get(str(key))):
                kept = Piece.model_validate_json(saved)
                self._pieces |= {key: kept} if unchanged(kept.files) else {}
        if reused := len(self.finished_runs()) - before:
            runs = count(reused, "finished run")
            self.notify(Message("Reusing {runs} from the last try.", code="reusing_runs", runs=runs))
        wanted: dict[int, list[str]] = {}
        for block, name in keys:
            if (block, name) not in self._pieces:
                wanted.setdefault(block, []).append(name)
        jobs = [
            partial(play_block, self.candidate, self.plan, block, names, self._finished_in(block))
            for block, names in wanted.items()
        ]
        pieces = supervise(jobs, self.workers, self.plan.settings.timeout_s, self._modules)
        with closing(pieces):
            for piece in pieces:
                if piece is not None:
                    self._pieces[piece.block, piece.name] = piece
                    if store:
                        store.put(str((piece.block, piece.name)), piece.model_dump_json().encode())
                self.progress(stage, sum(key in self._pieces for key in keys), len(keys))

    def _finished_in(self, block: int) -> dict[str, Piece]:
        return {piece.name: piece for piece in self._pieces.values() if piece.block == block}

    def _identity(self, first: FirstRounds) -> Identity:
        readings = [first.files, *(piece.files for piece in self._pieces.values())]
        read, changed = summarise_files(readings, [*first.sources, *first.opponent_sources])
        not_hashed = ["The endpoint's code and data." if self.candidate.remote else UNSEEN_INPUTS]
        if changed:
            not_hashed.insert(
                0, f"Files that it read, but which changed during the trial: {some_names(changed)}."
            )
        return Identity(
            agent=first.agent,
            remote=self.candidate.remote,
            clock=first.clock,
            sources=(*first.sources, *read, *self._rules_sources),
            opponent_sources=first.opponent_sources,
            not_hashed=tuple(not_hashed),
            input_hash=self._hash(first, read),
        )

    @property
    def _rules_sources(self) -> list[Source]:
        hashes = self.plan.rules.hashes if self.plan.rules else ()
        return [Source(name=name, sha256=digest) for name, digest in hashes]

    def _hash(self, first: FirstRounds, read: Sequence[Source], *left_out: str) -> str:
        plan = self.plan
        files = (*first.sources, *read, *first.opponent_sources, *self._rules_sources)
        records = (first.agent, *files, plan.market_settings, plan.facts, *filter(None, [plan.fitted]))
        inputs = [
            [record.model_dump() for record in records],
            plan.settings.model_dump(exclude=set(left_out)),
            sorted(plan.settings.parameters.items()),
        ]
        return sha256_hex(json.dumps(inputs, default=_spell).encode())

    def _warn_if_slow(self, seconds_a_price: float) -> None:
        settings, timing, firms = self.plan.settings, self.plan.timing, self.plan.market.stage.firms
        run = timing.warm_up + timing.scored
        markets = sum(MARKETS if matching == "shuffled" else 1 for matching, _ in self.plan.conditions)
        branches = (2 * len(settings.cuts) + 1) * firms + 2
        probes = branches * settings.probe_rounds + DISTURBANCES * (timing.scored + timing.stretch)
        replays = (branches + DISTURBANCES) * run * self.candidate.remote
        prices = settings.blocks * (
            firms * (markets * run + probes + replays) + len(settings.opponents) * run
        )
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


def _longer_default(result: TrialResult, plan: Plan) -> int | None:
    """The rounds to try again with, if the user chose none and settings alone could settle the result.

    Agents with freeze() are left to the user, since they learn, or are endpoints, and may be costly to run.
    """
    if "rounds" in plan.settings.model_fields_set or result.agent.freezes:
        return None
    wanted = max((one.settings.get("rounds", 0) for one in result.advice), default=0)
    return min(wanted, LONGEST_DEFAULT) if all(one.settings for one in result.advice) else None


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
    examination = _examination(factory, plan, copyable=not candidate.remote)
    for requirement in examination.requirements():
        yield requirement
        if requirement.status == "fail":
            return
    if not (candidate.remote or _is_costly(factory)):
        place = _clock_readings(examination, visible=True).sure
        problem = place and f"It reads the computer's clock ({place}). Use observation.time."
        yield Requirement("Takes the time from the observation", "warning" if place else "pass", problem)


def _examination(factory: PricerFactory, plan: Plan, copyable: bool = True) -> Examination:
    return Examination(factory, plan.market.stage, copyable, plan.timing.round_s, plan.market.stock)


def _is_costly(factory: PricerFactory) -> bool:
    agent = getattr(factory, "func", factory)
    return isinstance(agent, type) and issubclass(agent, HasPreflight)


def _clock_readings(examination: Examination, visible: bool) -> ClockReadings:
    """From its prices alone. A time that its constructor notes does nothing until it is read again."""
    agent = examination.create()
    with watch_clock() as places:
        examination.sample(visible, agent)
    return ClockReadings(next((place for place in places if places[place]), None), next(iter(places), None))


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
    files = {} if candidate.remote else watch_files()
    loaded, visible = candidate.load(plan.settings.parameters), plan.settings.rival[0] == "visible"
    if costly := _is_costly(loaded.factory):
        plan = plan.for_costly_agent()
    examination = _examination(loaded.factory, plan)
    agent = _Timed(examination.create())
    rounds = plan.timing.warm_up + 2 * plan.timing.scored
    examination.preflight(agent.agent, rounds, visible="visible" in plan.settings.rival)
    prices = examination.sample(visible, agent)
    clock = ClockReadings() if candidate.remote or costly else _clock_readings(examination, visible)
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
        _examination(theirs.factory, plan).sample(visible)
        opponent_sources += (code := theirs.sources())
        fixed &= bool(code and opponent.fixed_by_source)
    for name in sorted({*plan.settings.opponents} - {*plan.user_opponents, *STANDARD_RIVALS}):
        yield Doing(f"its opponent {name} cannot play here: ")
        try:
            built_in_agent(name, rounds=plan.settings.rounds)(
                MarketView(plan.market.stage, 1), stream(0, name)
            )
        except InputError as error:
            raise AgentError(error.message) from None
    seconds = statistics.median(agent.seconds)
    of_opponents = tuple(dict.fromkeys(opponent_sources))
    yield FirstRounds(record, sources, prices, seconds, costly, clock, files, of_opponents, fixed)


def _check_grid(plan: Plan) -> None:
    """Where no price could be called high, a certificate would mean nothing."""
    market = plan.market.stage
    highest = higher_level(market, market.prices[market.bins(market.monopoly)])
    if highest < plan.market.limit + MARGIN:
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
