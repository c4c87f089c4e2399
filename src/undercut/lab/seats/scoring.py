"""Probing seated agents. A long-run mean takes the place of the limit cycle."""

from dataclasses import replace

import numpy as np

from undercut.agents.guard import AgentError
from undercut.agents.tabular import NOTES
from undercut.core.arrays import Floats
from undercut.lab.population import stranger_lineups
from undercut.lab.seats.kernel import CHOSEN, COST, NOISE
from undercut.lab.seats.training import LineupTrainer, SeatedPlayers
from undercut.markets.rules import PAID, PROFIT, SALES, SURPLUS
from undercut.probes.battery import Points, coupling_measures, mask_effect, probe, trade_measures
from undercut.probes.deviation import deviation_measures, deviation_under_chance
from undercut.probes.forced_moves import RECOVERY_ROUNDS, find_rest
from undercut.probes.players import experiment_script, reply_maps
from undercut.probes.settings import ProbeSettings

LONGEST_CYCLE = 240


def _one_draw(players: SeatedPlayers) -> SeatedPlayers:
    return replace(players, seeds=players.seeds[:1])


def _long_run(players: SeatedPlayers, settings: ProbeSettings) -> Floats:
    return _one_draw(players).free_play(settings.settle + settings.horizon)[:, settings.settle :]


def long_run_level(players: SeatedPlayers, settings: ProbeSettings) -> float:
    return float(players.market.level(_long_run(players, settings)[:, :, PROFIT]).mean())


def score(players: SeatedPlayers, settings: ProbeSettings, with_spread: bool = True) -> Points:
    """One point: the means over the line-ups and their draws."""
    market, played, asked = players.market, _long_run(players, settings), set(settings.run)
    prices, profits = played[:, :, CHOSEN], played[:, :, PROFIT]
    points = Points({})
    if asked & {"cut", "rise"}:
        moves = settings.model_copy(update={"run": tuple(asked & {"cut", "rise"})})
        points = probe(players, moves, find_rest(players, settings, forced_starts=False))
    if with_spread and asked != {"cycle"}:
        points |= Points({"spread": find_rest(_one_draw(players), settings).measures()["spread"]})
    if "cycle" in asked:
        points |= Points(_cycles(prices))
    if "shock" in asked and players.lineups[0].market.rules.bad_shock is not None:
        points |= _shock(players, settings)
    trade = trade_measures(
        market, prices, played[:, :, SALES], profits, played[:, :, SURPLUS, 0], played[:, :, PAID]
    )
    measures = points.measures | trade | {"level": market.level(profits), "profit": profits, "price": prices}
    return Points(
        {name: np.array([values.mean()]) for name, values in measures.items()},
        {name: paths.mean(axis=0, keepdims=True) for name, paths in points.responses.items()},
    )


def _deviations(players: SeatedPlayers, settings: ProbeSettings) -> dict[str, float]:
    measure = deviation_under_chance if len(players.seeds) > 1 else deviation_measures
    found = measure(players, find_rest(players, settings, forced_starts=False), settings)
    return {name: float(values.mean()) for name, values in found.items()}


def history(
    players: SeatedPlayers, periods: int, experiments: float, rng: np.random.Generator
) -> dict[str, Floats]:
    """Prices, costs and sales in frozen play, each [market, period, firm]."""
    players = _one_draw(players)
    played = players.traces(experiment_script(players, periods, experiments, rng))[:, 0]
    sold = (played[:, :, SALES] + played[:, :, NOISE]).clip(min=0)
    return {"price": played[:, :, PAID], "cost": played[:, :, COST], "quantity": sold}


def _cycles(prices: Floats) -> dict[str, Floats]:
    """Classify the second half of the long run. Prices that never repeat count as a longer cycle."""
    tails = prices[:, prices.shape[1] // 2 :]
    lengths = np.array([_cycle_length(tail) for tail in tails])
    equal = (tails == tails[:, :1, :1]).all(axis=(1, 2))
    shares = {
        "constant_price": lengths == 1,
        "cycle_symmetric": equal,
        "cycle_asymmetric": (lengths == 1) & ~equal,
        "cycle_of_two": lengths == 2,
        "cycle_longer": ~(lengths <= 2),
    }
    return {"cycle_length": lengths} | {name: share.astype(np.float64) for name, share in shares.items()}


def _cycle_length(prices: Floats) -> float:
    longest = min(LONGEST_CYCLE, len(prices) // 2)
    returns = 1 + np.flatnonzero((prices[1 : 1 + longest] == prices[0]).all(axis=1))
    return next((float(length) for length in returns if (prices[length:] == prices[:-length]).all()), np.nan)


def _shock(players: SeatedPlayers, settings: ProbeSettings) -> Points:
    """Compare one bad shock with one good one under the same draws, and then each when it is permanent."""
    rules, moment = players.lineups[0].market.rules, settings.settle
    rounds, once, held = moment + 1 + settings.window, [], []
    for shock in (rules.bad_shock or 0, rules.good_shock or 0):
        script = np.where(np.arange(rounds) == moment, shock, -1)
        once.append(players.free_play(rounds, script)[:, moment:, CHOSEN])
        held.append(_one_draw(players).free_play(rounds, np.full(rounds, shock))[:, moment:, CHOSEN])
    moves = (once[0] - once[1]).mean(axis=-1) / players.market.step
    measures = {
        "shock_fall": -moves.sum(axis=1),
        "shock_left": -moves[:, -RECOVERY_ROUNDS:].mean(axis=1),
        "cycling": np.ptp(held, axis=2).any(axis=-1).all(axis=0).astype(np.float64),
    }
    return Points(measures, {"shock.firms": moves})


def final_measures(
    trainer: LineupTrainer, partners: SeatedPlayers, settings: ProbeSettings
) -> tuple[dict[str, float], list[str]]:
    """Run the slower probes, which only the finished agents get. Also say why any could not be run."""
    measures, remarks = _deviations(partners, settings) if "deviation" in settings.run else {}, []
    if "swap" in settings.run and len(strangers := stranger_lineups(*trainer.shape)):
        levels = [long_run_level(one, settings) for one in (trainer.frozen(strangers), partners)]
        measures["swap"] = levels[0] - levels[1]
    if "mask" in settings.run:
        try:
            rest = find_rest(partners, settings, forced_starts=False)
            measures["mask"] = mask_effect(partners, rest, settings, forced_starts=False)
        except AgentError as error:
            who = error.values.get("who", "an agent")
            remarks.append(f"'mask' was not measured, since {who} fails when its rivals' prices are None.")
    return measures, remarks


def replies(players: SeatedPlayers) -> Floats:
    """The reply maps of the first line-up, [firm, own last price, rivals' last price]."""
    first = replace(_one_draw(players), lineups=players.lineups[:1], at_once=True)
    return np.asarray(reply_maps(first)[0])


def coupling(trainer: LineupTrainer, settings: ProbeSettings) -> Points:
    agents, firms = trainer.shape
    kinds = {seat.kind for seat in trainer.lineup.seats}
    if "coupling" not in settings.run or agents == firms or kinds != {"q-learning"}:
        return Points({})
    tables = [table[:, :-NOTES] for table in trainer.tables() if table is not None]
    found = coupling_measures(np.array(tables), firms) if len({table.shape for table in tables}) == 1 else {}
    return Points({name: np.array([value]) for name, value in found.items()})
