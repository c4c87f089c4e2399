"""One run of a line-up: training, and the probes at each checkpoint."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from undercut.agents.guard import AgentError
from undercut.agents.states import States
from undercut.agents.tabular import NOTES
from undercut.core.arrays import Floats, Ints
from undercut.core.seeds import derive_seed, stream
from undercut.lab.engine import Job
from undercut.lab.matching import PopulationSettings, partner_lineups, stranger_lineups
from undercut.lab.runs import Run, probed_run
from undercut.lab.seats import scoring
from undercut.lab.seats.contest import Contest
from undercut.lab.seats.players import FrozenLineup, SeatedPlayers
from undercut.lab.seats.settings import LineupSettings
from undercut.lab.seats.user_code import seed_users_generators
from undercut.lab.sections import TrainingSettings
from undercut.probes.battery import Points
from undercut.probes.coupling import coupling_measures
from undercut.probes.deviation import DRAWS
from undercut.probes.replies import reply_maps
from undercut.probes.settings import ProbeSettings


class Cast:
    """The contest that trains each seat's agents: one for all, but for those that are trained apart."""

    def __init__(
        self,
        lineup: LineupSettings,
        population: PopulationSettings,
        seed: int,
        block: int = 0,
        makers: Sequence[Callable[..., Any]] = (),
    ) -> None:
        self.lineup, self.market, self._seed = lineup, lineup.build_market(), seed
        self._visible, self._users_code = (
            population.visible,
            bool(makers or any(seat.code for seat in lineup.seats)),
        )
        self._reseed("created")
        shared = Contest(lineup, population, seed, block, makers)
        self.contests = [
            Contest(_alone(lineup, firm), population, derive_seed(seed, "apart", firm), block)
            if seat.trained == "apart"
            else shared
            for firm, seat in enumerate(lineup.seats)
        ]
        self.shape = (shared.agents, len(lineup.seats))

    @property
    def round(self) -> int:
        return max(contest.round for contest in self.contests)

    def train(self, until: int, patience: int | None = None) -> None:
        self._reseed(until)
        for contest in self.contests:
            contest.train(until, patience)

    def frozen(self, lineups: Ints | None = None) -> SeatedPlayers:
        """By default, with their fixed partners."""
        seats = self.lineup.seats
        chosen = (partner_lineups(*self.shape) if lineups is None else lineups).tolist()
        copies = [FrozenLineup(self.market, self.contests, agents, self._users_code) for agents in chosen]
        seeds = [
            derive_seed(self._seed, "probes", draw) for draw in range(DRAWS if self.market.has_chance else 1)
        ]
        tables = [seat.keywords for seat in seats if seat.kind == "q-learning" and seat.keywords]
        blind = sum(seat.kind == "ucb" for seat in seats) + sum(table["memory"] == 0 for table in tables)
        buckets: set[Any] = {table["buckets"] for table in tables}
        alike = len(tables) == len(seats) and len(buckets) == 1
        resolution = States(self.market.base, buckets=buckets.pop()).bucket_of if alike else None
        return SeatedPlayers(copies, seeds, self._visible, blind < len(seats), resolution)

    def tables(self) -> list[Floats | None]:
        return [self.contests[agent % self.shape[1]].table(agent) for agent in range(self.shape[0])]

    def _reseed(self, moment: int | str) -> None:
        if self._users_code:
            seed_users_generators(derive_seed(self._seed, "globals", moment))


def _alone(lineup: LineupSettings, firm: int) -> LineupSettings:
    """Copies of one seat's agent, on every seat's clock, and on the same grid."""
    market, grid = lineup.market, lineup.build_market().base.prices / lineup.market.scale
    if not market.plain().symmetric:
        ends = {"lowest_price": float(grid[0]), "highest_price": float(grid[-1])}
        market = market.model_copy(update={"like_firm": firm + 1, **ends})
    clocks = [{"interval": seat.interval, "offset": seat.offset} for seat in lineup.seats]
    seats = tuple(lineup.seats[firm].model_copy(update=clock) for clock in clocks)
    return lineup.model_copy(update={"seats": seats, "market": market})


def play_run(job: Job[LineupSettings]) -> Run:
    cell = job.cell
    cast = Cast(cell.agent, cell.population, job.seed, job.block)
    rounds, curve = cell.training.checkpoint_rounds, {}
    if cell.training.stop_when_stable or len(rounds) == 1:
        curve = _train_with_curve(cast, cell.training, cell.probes)
        rounds = [cast.round]
    points = []
    for checkpoint in rounds:
        cast.train(checkpoint, cell.training.stop_when_stable)
        players = cast.frozen()
        points.append(scoring.score(players, cell.probes) | _coupling(cast, cell.probes))
        _check_untouched(players)
    final, remarks = final_measures(cast, players, cell.probes)
    contests = set(cast.contests)
    if patience := cell.training.stop_when_stable:
        final |= {
            "converged": float(all(one.stable_for >= patience for one in contests)),
            "rounds": float(cast.round),
        }
    extra = {"periods": np.array([sum(one.round for one in contests)], dtype=np.float64)}
    if job.draws_policies:
        extra["reply maps"] = replies(players)
    if job.keeps_policies:
        extra |= {f"table {agent}": table for agent, table in enumerate(cast.tables()) if table is not None}
        remarks += [
            f"{seat.kind} keeps no array called `table`, so its policy is not saved."
            for firm, seat in enumerate(cell.agent.seats)
            if seat.code and f"table {firm}" not in extra
        ]
    run = replace(probed_run(rounds, Points.join(points), final), curve=curve, extra=extra, remarks=remarks)
    if job.export is None:
        return run
    rng = stream(job.seed, "experiments")
    return replace(run, history=scoring.history(players, job.export.periods, job.export.experiments, rng))


def final_measures(
    cast: Cast, partners: SeatedPlayers, settings: ProbeSettings
) -> tuple[dict[str, float], list[str]]:
    """The dearer probes, which are run on the finished agents alone, and why any could not be."""
    measures, remarks = scoring.deviations(partners, settings) if "deviation" in settings.run else {}, []
    if "swap" in settings.run and len(strangers := stranger_lineups(*cast.shape)):
        levels = [scoring.long_run_level(one, settings) for one in (cast.frozen(strangers), partners)]
        measures["swap"] = levels[0] - levels[1]
    if "mask" in settings.run:
        try:
            measures["mask"] = scoring.mask(partners, settings)
        except AgentError as error:
            who = str(error).partition("):")[0]
            remarks.append(f"'mask' was not measured, since {who}) fails when its rivals' prices are None.")
    return measures, remarks


def replies(players: SeatedPlayers) -> Floats:
    """Of the first line-up, [firm, own last price, rivals' last price]."""
    return np.asarray(
        reply_maps(replace(players, lineups=players.lineups[:1], seeds=players.seeds[:1], at_once=True))[0]
    )


def _train_with_curve(cast: Cast, training: TrainingSettings, settings: ProbeSettings) -> dict[str, Floats]:
    rounds, levels = [], []
    for stop in training.curve_rounds():
        cast.train(stop, training.stop_when_stable)
        players = cast.frozen()
        rounds.append(stop)
        levels.append(scoring.long_run_level(players, settings))
        _check_untouched(players)
        if cast.round < stop:
            break
    return {"rounds": np.array(rounds, np.float64), "level": np.array(levels)}


def _check_untouched(players: SeatedPlayers) -> None:
    for lineup in players.lineups:
        lineup.check_untouched()


def _coupling(cast: Cast, settings: ProbeSettings) -> Points:
    agents, firms = cast.shape
    if (
        "coupling" not in settings.run
        or agents == firms
        or {one.kind for one in cast.lineup.seats} != {"q-learning"}
    ):
        return Points({})
    tables = [table[:, :-NOTES] for table in cast.tables() if table is not None]
    found = coupling_measures(np.array(tables), firms) if len({table.shape for table in tables}) == 1 else {}
    return Points({name: np.array([value]) for name, value in found.items()})
