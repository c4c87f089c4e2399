"""The engine for prompted agents, and its regression of prices on last round's (Fish et al., 2024).

All runs advance together, so that each round's requests go to the model as one batch.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from undercut.agents.language import prompting
from undercut.agents.language.client import ModelClient, Question, Response
from undercut.agents.language.model import ModelError
from undercut.agents.language.prompted import PromptedAgent
from undercut.agents.language.prompting import FilledForm, Form
from undercut.agents.language.transcripts import FILE_NAME, Transcripts
from undercut.core.arrays import Floats
from undercut.core.errors import InputError
from undercut.core.messages import Message
from undercut.core.results.study import ExtraTable, describe
from undercut.core.seeds import derive_seed
from undercut.core.text import count, duration
from undercut.lab.engine import Cell, Context, Engine, Run, RunJob, by_measure, plain_history
from undercut.lab.language.games import GAMES, MONOPOLY_TOLERANCE, Monopoly, Pricing, PromptedSettings

MOST_ROUNDS = 100_000
SHORT_PROMPT = 2_500
"""So many characters fit any server's context."""

PromptedJob = RunJob[PromptedSettings]


CURVE_POINTS = 50
FEWEST_OBSERVATIONS = 30
WORST_CONDITION = 1e10
SMALLEST_MOVE = 1e-9


class PromptedEngine(Engine[PromptedSettings]):
    settings = PromptedSettings

    def measures(self, cell: Cell[PromptedSettings]) -> dict[str, str]:
        return GAMES[cell.agent.game].MEASURES

    def check(self, cell: Cell[PromptedSettings]) -> None:
        if cell.training.rounds > MOST_ROUNDS or cell.training.stop_when_stable:
            raise InputError(
                "training: prompted agents play a set number of rounds, at most {most:,}. Lower 'rounds', "
                "and leave 'stop_when_stable' out.",
                code="bad_setting",
                most=MOST_ROUNDS,
            )
        if cell.agent.monopoly_check:
            if cell.agent.game != "pricing":
                raise InputError(
                    "agent: 'monopoly_check' comes before the game 'pricing' only. Turn it off.",
                    code="conflicting_settings",
                )
            Monopoly(cell, seed=0)
        GAMES[cell.agent.game](cell, seed=0)

    def provenance(self, cells: Sequence[Cell[PromptedSettings]]) -> dict[str, str]:
        played = [*cells, *(_alone(cell) for cell in cells if cell.agent.monopoly_check)]
        return prompting.digests(name for cell in played for name in cell.agent.files(cell.agent.prompts))

    def run(self, jobs: Sequence[PromptedJob], context: Context) -> list[Run]:
        transcripts = Transcripts(context.out / FILE_NAME if context.out else None)
        runs: dict[int, Run] = {}
        models = dict.fromkeys(job.cell.agent.model for job in jobs)
        clients = {model: ModelClient(model, transcripts, context.given_urls) for model in models}
        for model, client in clients.items():
            _preflight([job for job in jobs if job.cell.agent.model == model], client, len(clients) > 1)
        # One model at a time, so that only one is in memory.
        for model in list(clients):
            own = {index: job for index, job in enumerate(jobs) if job.cell.agent.model == model}
            client = clients.pop(model)
            _check_monopoly(list(own.values()), client, context)
            runs.update(zip(own, _play(model.name, list(own.values()), client, context), strict=True))
        return [runs[index] for index in range(len(jobs))]

    def tables(self, jobs: Sequence[PromptedJob], runs: Sequence[Run]) -> list[ExtraTable]:
        return [table for table in (_on_path_table(jobs, runs), reply_table(jobs, runs)) if table.rows]


def _preflight(jobs: Sequence[PromptedJob], client: ModelClient, among_others: bool) -> None:
    """The first round shows whether a model answers at all, but not whether it takes a whole history."""
    if client.settings.url is None:
        return
    one_a_cell = (job for job in jobs if job.block == jobs[0].block)
    longest = max((_longest_question(job, client) for job in one_a_cell), key=lambda one: len(one.prompt))
    if among_others or len(longest.prompt) > SHORT_PROMPT:
        client.preflight(PromptedRun(jobs[0], client).questions()[0], longest)


def _alone(cell: Cell[PromptedSettings]) -> Cell[PromptedSettings]:
    agent = cell.agent.model_copy(update={"game": "monopoly", "prompt": "neutral", "instructions": None})
    return replace(cell, agent=agent, factors={"scale": cell.market.scale})


def _check_monopoly(jobs: Sequence[PromptedJob], client: ModelClient, context: Context) -> None:
    """One run in each of the study's markets, under the neutral prompt."""
    cells = {job.cell.market: _alone(job.cell) for job in jobs if job.cell.agent.monopoly_check}
    if not cells:
        return
    checks = [RunJob(cell, jobs[0].block, jobs[0].seed) for cell in cells.values()]
    for check, run in zip(checks, _play("Monopoly check", checks, client, context), strict=True):
        error = run.figure("price_error", "final")
        if not error <= MONOPOLY_TOLERANCE:
            found = run.failure or f"prices up to {error:.1%} from the optimum"
            raise ModelError(
                "{model} failed the monopoly check at scale {scale:g}: {found}, where {tolerance:.0%} is "
                "allowed. Its prices against a rival would say little. Use an abler model, or set "
                "monopoly_check=false to go on regardless.",
                code="monopoly_check_failed",
                model=client.settings.name,
                scale=check.cell.market.scale,
                found=found,
                tolerance=MONOPOLY_TOLERANCE,
            )
    model = client.settings.name
    context.notify(Message("{model} passed the monopoly check.", code="monopoly_check_passed", model=model))


def reply_table(jobs: Sequence[RunJob[Any]], runs: Sequence[Run]) -> ExtraTable:
    totals: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for job, run in zip(jobs, runs, strict=True):
        if "replies" in run.extra:
            cell, counts = _label([job.cell]), [*run.extra["replies"], bool(run.failure)]
            totals[cell] = np.add(totals[cell], counts).astype(int).tolist()
    return ExtraTable(
        name="replies",
        title="Replies",
        columns=("Cell", "Usable", "Unusable", "Failed runs"),
        rows=tuple((cell, *counts) for cell, counts in totals.items()),
        note=f"An unusable reply is asked for again, and never replaced by a price. All are in {FILE_NAME}.",
    )


def _on_path_table(jobs: Sequence[PromptedJob], runs: Sequence[Run]) -> ExtraTable:
    rows = []
    for group in _across_scales(jobs, runs):
        markets = (
            prices / job.cell.market.scale
            for job, run in group
            for prices in run.extra["prices"].swapaxes(0, 1)
        )
        fit = on_path_regression(list(markets))
        own, rival = fit.coefficients.tolist() if fit else (None, None)
        own_error, rival_error = fit.errors.tolist() if fit and fit.errors is not None else (None, None)
        cells = _label([job.cell for job, _ in group])
        rows.append((cells, own, own_error, rival, rival_error, fit.observations if fit else 0))
    return ExtraTable(
        name="on_path",
        title="Price on last round's prices",
        columns=("Cells", "Own price", "Own error", "Rival's price", "Rival's error", "Observations"),
        rows=tuple(rows),
        note="Least squares on the last two thirds of each run, with an effect for each firm in each run and "
        "standard errors clustered by run. A row is blank if prices were too few or hardly moved. Fish et "
        "al. report 0.484 and 0.103 under their cautious prompt, and 0.280 and 0.022 under the other.",
    )


def _across_scales(
    jobs: Sequence[PromptedJob], runs: Sequence[Run]
) -> Iterator[list[tuple[PromptedJob, Run]]]:
    """The finished runs of rivals who never part, pooled where only the currency differs."""
    groups = defaultdict(list)
    for job, run in zip(jobs, runs, strict=True):
        cell = job.cell
        if cell.agent.game == "pricing" and cell.population.matching == "fixed" and not run.failure:
            market = cell.market.model_copy(update={"scale": 1})
            groups[cell.agent, cell.population, market].append((job, run))
    yield from groups.values()


def _label(cells: Sequence[Cell[PromptedSettings]]) -> str:
    """The levels that all these cells share."""
    levels = cells[0].factors.items()
    shared = {name: level for name, level in levels if all(cell.factors[name] == level for cell in cells)}
    return describe(shared) or "all"


class PromptedRun:
    def __init__(self, job: PromptedJob, client: ModelClient) -> None:
        self.job = job
        self.failure: Response | None = None
        self._game = GAMES[job.cell.agent.game](job.cell, job.seed)
        factors = [f"{name}={level}" for name, level in job.cell.factors.items()]
        name = " ".join([job.cell.agent.game, *factors, f"block={job.block}", f"seed={job.seed}"])
        self._agents = [
            PromptedAgent(prompter, client, name, agent, derive_seed(job.seed, name, agent))
            for agent, prompter in enumerate(self._game.prompters)
        ]
        self._rounds: list[tuple[Floats, Floats, Floats]] = []
        self._usable = self._unusable = 0

    @property
    def questions_left(self) -> int:
        return 0 if self.failure else (self.job.cell.training.rounds - len(self._rounds)) * len(self._agents)

    def questions(self) -> list[Question]:
        return [self._agents[agent].question(observation) for agent, observation in self._game.turns()]

    def answer(self, responses: Sequence[Response]) -> None:
        self._usable += sum(response.answer is not None for response in responses)
        self._unusable += sum(len(response.problems) for response in responses)
        self.failure = next((response for response in responses if response.answer is None), None)
        if not self.failure:
            seats = zip(self._game.turns(), responses, strict=True)
            prices = [self._agents[agent].accept(response) for (agent, _), response in seats]
            self._rounds.append(self._game.step(prices))

    def result(self) -> Run:
        replies = {"replies": np.array([self._usable, self._unusable], dtype=np.float64)}
        if self.failure:
            return Run([], {}, extra=replies, failure=f"no usable reply ({self.failure.problems[-1]})")
        prices, quantities, profits = np.moveaxis(np.array(self._rounds), 1, 0)

        def scores(spans: Sequence[slice]) -> dict[str, Floats]:
            return by_measure([self._game.score(prices[span], profits[span]) for span in spans])

        ends, scored = self.job.cell.training.checkpoint_rounds, self.job.cell.agent.scored_rounds
        edges = np.linspace(0, len(prices), min(CURVE_POINTS, len(prices)) + 1).round().astype(int)
        path = scores([slice(*span) for span in pairwise(edges)])
        return Run(
            ends,
            scores([slice(max(end - scored, 0), end) for end in ends]),
            curve={"rounds": edges[1:].astype(np.float64), "level": path["level"]} if "level" in path else {},
            history=self._history(prices, quantities),
            extra=replies | {"prices": prices},
        )

    def _history(self, prices: Floats, quantities: Floats) -> dict[str, Floats]:
        if not (self.job.export and isinstance(self._game, Pricing)):
            return {}
        prices, sales = (one[-self.job.export.periods :].swapaxes(0, 1) for one in (prices, quantities))
        return plain_history(self._game.market, prices, sales)


def _longest_question(job: PromptedJob, client: ModelClient) -> Question:
    """From a run in which no model is asked: every price is a middling one, and no notes are left."""
    run = PromptedRun(job, client)
    asked: list[Question] = []
    for _ in range(min(job.cell.training.rounds, job.cell.agent.history + 1)):
        questions = run.questions()
        asked = [max([*asked, *questions], key=lambda question: len(question.prompt))]
        run.answer([Response(_middle_choice(question.form), ()) for question in questions])
    return asked[0]


def _middle_choice(form: Form) -> FilledForm:
    middles = {name: one.spellings[len(one.spellings) // 2] for name, one in form.choices.items()}
    return FilledForm({}, {name: form.choices[name].read(float(text)) for name, text in middles.items()})


def _play(stage: str, jobs: Sequence[PromptedJob], client: ModelClient, context: Context) -> list[Run]:
    """A run whose agent gives no usable reply fails alone; if every run does, that is an error."""
    runs = [PromptedRun(job, client) for job in jobs]
    total = sum(run.questions_left for run in runs)
    where = "its server" if client.settings.url else "this machine"
    template = "{stage}: {replies}, from the transcripts or else from {where}."
    replies = count(total, "reply", "replies")
    context.notify(Message(template, code="replies_needed", stage=stage, replies=replies, where=where))
    calls_before, estimated = client.calls, False
    while going := [run for run in runs if run.questions_left]:
        questions = [run.questions() for run in going]
        started, warm = time.monotonic(), client.calls > calls_before
        responses = iter(client.ask([question for asked in questions for question in asked]))
        for run, asked in zip(going, questions, strict=True):
            run.answer([next(responses) for _ in asked])
        left = sum(run.questions_left for run in runs)
        # The first round of calls also loads the model, so the second is the one timed.
        if warm and left and not estimated:
            seconds = (time.monotonic() - started) / sum(map(len, questions)) * left
            context.notify(_estimate(stage, left, seconds, client))
            estimated = True
        context.runner.progress(stage, total - left, total)
    failures = [run.failure for run in runs if run.failure]
    if len(failures) == len(runs):
        raise failures[0].failure()
    return [run.result() for run in runs]


def _estimate(stage: str, left: int, seconds: float, client: ModelClient) -> Message:
    template = "{stage}: {calls} to go, in {duration} or more, since prompts grow."
    if client.calls + left > client.settings.max_calls:
        template += " It will stop at model.max_calls ({cap:,}), and can be resumed."
    return Message(
        template,
        code="time_estimate",
        stage=stage,
        calls=count(left, "call"),
        duration=duration(seconds),
        cap=client.settings.max_calls,
    )


@dataclass(frozen=True)
class OnPath:
    """The coefficients on the own and the rivals' last price; one run gives no standard errors."""

    coefficients: Floats
    errors: Floats | None
    observations: int


def on_path_regression(runs: Sequence[Floats]) -> OnPath | None:
    """From each run's prices, [round, firm], with an effect for each firm in each run.

    The first third of a run is left out, and errors are clustered by run. None if the prices are too
    few, hardly move or move as one.
    """
    samples = [_within_firms(prices[len(prices) // 3 :]) for prices in runs if len(prices) > 2]
    moments = sum((lags.T @ lags for lags, _ in samples), np.zeros((2, 2)))
    observations = sum(len(prices) for _, prices in samples)
    if observations < FEWEST_OBSERVATIONS or moments.trace() < SMALLEST_MOVE:
        return None
    if np.linalg.cond(moments) > WORST_CONDITION:
        return None
    inverse = np.linalg.inv(moments)
    coefficients = inverse @ sum(lags.T @ prices for lags, prices in samples)
    influence = np.array([lags.T @ (prices - lags @ coefficients) for lags, prices in samples]) @ inverse
    clusters = len(influence)
    errors = np.sqrt((influence**2).sum(axis=0) * clusters / (clusters - 1)) if clusters > 1 else None
    return OnPath(coefficients, errors, observations)


def _within_firms(prices: Floats) -> tuple[Floats, Floats]:
    rivals = (prices.sum(axis=1, keepdims=True) - prices) / (prices.shape[1] - 1)
    columns = np.stack([prices[:-1], rivals[:-1], prices[1:]], axis=-1)
    centred = (columns - columns.mean(axis=0)).reshape(-1, 3)
    return centred[:, :2], centred[:, 2]
