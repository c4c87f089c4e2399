"""Studies with an agent of its own in each seat."""

import json
import re
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from undercut import InputError, built_in_agent, load_policies, plot_policies, probe_agents, run_study
from undercut.agents.protocol import MarketView
from undercut.lab.design import load_design
from undercut.lab.population import MarketSimulator, PopulationSettings
from undercut.lab.seats import isolation
from undercut.lab.seats.settings import lineup_of, seat_fields
from undercut.lab.seats.training import Trainer
from undercut.lab.study_file import SECTIONS
from undercut.markets.market import make_market

pytestmark = pytest.mark.slow

MARKET = make_market()
MANUAL = Path(__file__).parents[2] / "docs" / "seats.md"
BRIEF = {"blocks": 1, "checkpoints": 1, "run": ["cut"]}
AGENTS = """
import random
import numpy as np
from undercut import Clearing, CompiledPricer, MarketRules

class Fixed:
    def __init__(self, market, rng, price=1.7):
        self.asked = price
    def price(self, observation):
        return self.asked

class Markup(Fixed):
    def __init__(self, market, rng):
        self.market = market
    def price(self, observation):
        return self.market.cost + 0.6

class Shelf:
    def __init__(self, market, rng, extra):
        self.table = np.array([1.6])
    def price(self, observation):
        return 1.5

class Dice(Fixed):
    def price(self, observation):
        return random.uniform(1.5, 1.9)

class Crashes(Fixed):
    def price(self, observation):
        return 1.5 if observation.own_price is None else 1 / 0

class Interrupted(Fixed):
    def price(self, observation):
        raise KeyboardInterrupt

class NeedsRivals(Fixed):
    def price(self, observation):
        return 1.7 if observation.own_price is None else min(observation.rival_prices)

class Copier(CompiledPricer):
    def __init__(self, market, rng, slip=0):
        super().__init__(market, rng, table=[0], memory=[slip])
    @staticmethod
    def choose(seen, memory, table):
        table[0, 0] += memory[0] == 1
        return (seen.rival_bins[0] if seen.history else 26) + 50 * (memory[0] == 2)

class CompiledDice(CompiledPricer):
    @staticmethod
    def choose(seen, memory, table):
        return np.random.randint(16) + random.randint(0, 16)

class Weekends(MarketRules):
    states = signals = 2
    def __init__(self, market, boom=3.0, slip=0):
        self.boom, self.slip = boom, slip
    def step(self, state, prices, shock):
        size = self.boom if state else 1 / (self.slip != 1)
        after = 1 - state + self.slip
        sales, surplus = size * self.market.quantities(prices), size * self.market.surplus(prices)
        return Clearing(sales, after, after, surplus)
"""
SHORT = "blocks = 2\n[training]\nrounds = 40\ncheckpoints = 1\n[probes]\nhorizon = 60\n"


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """Each worker process takes a second to load numba. test_isolation.py uses real ones."""

    def supervise(jobs, *limits):
        yield from (message for job in jobs for message in job() if not isinstance(message, isolation.Doing))

    monkeypatch.setattr(isolation, "supervise", supervise)


def study(*seats, probes="run = []", more="", name="study.toml"):
    folder = Path(name).parent
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(AGENTS)
    tables = "".join(f"[[seats]]\n{seat if '=' in seat else f'kind = {seat!r}'}\n" for seat in seats)
    Path(name).write_text(f"{SHORT}{probes}\n{tables}{more}")
    return name


def run(*seats, set=None, **parts):
    return run_study(study(*seats, **parts), workers=1, set=set)


def means(cell):
    return {name: summary.mean for name, summary in cell.measures.items()}


def test_a_cell_has_what_buyers_and_each_firm_get(cli):
    file = study("mine.py:Fixed", "best-responder", name="elsewhere/study.toml")
    assert cli("lab", "run", file, "--out", "out", "--report", "none", "--workers", 1).status == 0
    (cell,) = json.loads(Path("out/result.json").read_bytes())["cells"]
    prices = np.array([1.7, MarketView(MARKET, 1).best_response([1.7])])
    profits = MARKET.profits(prices)
    for name, values in {"price": prices, "profit": profits, "level": MARKET.level(profits[:, None])}.items():
        assert [firm[name] for firm in cell["firms"]] == pytest.approx(values, rel=1e-5)
    surplus = 0.25 * np.log(1 + np.exp((2 - prices) / 0.25).sum())
    assert (cell["consumer_surplus"], cell["output"]) == pytest.approx(
        (surplus, MARKET.quantities(prices).sum()), rel=1e-5
    )


def test_the_kernel_plays_as_the_simulator_does():
    market, kinds = make_market(firms=3), ("repricer", "trigger", "undercutter")
    agents = [
        built_in_agent(kind, interval=1 + firm)(MarketView(market, firm), None)
        for firm, kind in enumerate(kinds)
    ]
    simulator = MarketSimulator(market, PopulationSettings(), seed=0)
    seats = [{"kind": kind, "interval": 1 + firm} for firm, kind in enumerate(kinds)]
    trainer = Trainer(lineup_of({"firms": 3}, *seats), PopulationSettings(), seed=0)
    for now in range(1, 60):
        trainer.train(now)
        assert trainer.kernel_state.seen["own_price"] == pytest.approx(simulator.play(agents).prices[0])


def test_the_probes_tell_punishment_from_a_best_response():
    kinds = '[factors]\nkind = ["trigger", "best-responder", "mine.py:Copier"]'
    trigger, responder, copier = map(
        means, run(probes='run = ["cut", "deviation"]\ntries = 9', more=kinds).cells
    )
    assert (trigger["level"], trigger["enforcement"], trigger["collusive"]) == pytest.approx((1, 200, 1))
    assert (responder["level"], responder["enforcement_net"]) == pytest.approx((0, 0), abs=1e-5)
    assert responder["one_shot_pays"] == 1  # A rise pays, since its rival follows.
    assert (trigger["one_shot_pays"], copier["level"], copier["enforcement"]) == pytest.approx((0, 1, 4 * 13))


def test_a_sham_meets_the_same_shocks_and_draws():
    moving = "[market]\ncost_shifts = [0, 0.2]\nsales_noise = 0.1\n"
    cell = run("mine.py:Markup", "mine.py:Dice", probes='run = ["cut", "shock"]', more=moving).cells[0]
    assert (means(cell)["enforcement"], cell.measures["enforcement"].sd) == (0, 0)
    step = load_design("study.toml").market_of(0).step
    assert means(cell)["shock_fall"] == pytest.approx(-0.1 / step, rel=1e-4)
    assert cell == run_study("study.toml", workers=2).cells[0]


def test_luck_is_not_taken_for_a_profitable_deviation():
    stage = lineup_of({"demand_shifts": [-0.4, 0.4]}).build_market().stage
    prices = f"[factors]\nprice = [{stage.nash[0]}, {stage.monopoly[0]}]\n"
    more = prices + "[market]\ndemand_shifts = [-0.4, 0.4]"
    probes = 'run = ["deviation"]\ntries = 12\nsettle = 5'
    nash, cartel = map(means, run("constant", "constant", probes=probes, more=more).cells)
    assert nash["best_response_gain"] < 0.01 < 0.3 < cartel["best_response_gain"]


@pytest.mark.parametrize("agent", ["constant", "mine.py:Fixed"])
def test_a_users_market_has_its_own_benchmarks_on_the_grid_and_off_it(agent):
    cell = run(agent, agent, more='[market]\nrules = "mine.py:Weekends"\nparameters = { boom = 5 }\n').cells[
        0
    ]
    prices = np.array([firm.price for firm in cell.firms])
    plain = (float(MARKET.level(MARKET.profits(prices))), 3 * MARKET.surplus(prices))
    assert (cell.level, cell.consumer_surplus) == pytest.approx(plain, rel=1e-4)


def test_a_seat_takes_the_keys_that_its_kind_has_and_any_can_be_a_factor():
    factors = '[agent]\ndiscount = 0.5\n[factors]\nseats.2.kind = ["ucb", "mine.py:Fixed"]\nprice = [1.6]\n'
    design = load_design(study("learning_rate = 0.2", "matcher", more=factors), {"learning_rate": 0.3})
    first, second = design.cells[1].agent.seats
    assert (first.keywords["discount"], first.keywords["learning_rate"], second.keywords) == (
        0.5,
        0.3,
        {"price": 1.6},
    )
    assert not seat_fields() & {name for section in SECTIONS.values() for name in section.model_fields}


def test_the_hash_follows_the_code_and_what_it_imports_but_not_its_folder():
    def hashed(folder, helper):
        file = study("own.py:Own", "matcher", name=f"{folder}/study.toml")
        Path(folder, "own.py").write_text("from helper import Own\n")
        Path(folder, "helper.py").write_text(
            f"import mine\nclass Own(mine.Fixed):\n    price = lambda *_: {helper}\n"
        )
        result = run_study(file, workers=1)
        assert result.cells[0].firms[0].price == helper
        return result.design_hash

    assert hashed("a", 1.5) == hashed("b", 1.5) != hashed("a", 1.625)


@pytest.mark.parametrize(
    ("seats", "more", "cause"),
    [
        (
            ["mine.py:Crashes", "matcher"],
            "",
            r"seat 1 \(mine.py:Crashes\): in round 2 \(mine.py, line \d+\).*ZeroDiv",
        ),
        (["matcher", 'kind = "mine.py:Fixed"\nprice = 9.0'], "", "seat 2.*not in this market's range"),
        (["mine.py:Absent", "matcher"], "", r"no class Absent \(it has Fixed, .*Weekends\)"),
        (["absent.py:Fixed", "matcher"], "", "no such file"),
        (["hybrid", "matcher"], "", "not a known kind for a seat"),
        (["matcher"], "", "one table for each firm"),
        (["discuont = 0.5", "matcher"], "", "Did you mean 'discount'"),
        (["matcher"] * 2, '[factors]\n"seats.3.kind" = ["ucb"]', "N from 1 to 2"),
        (["mine.py:Fixed"] * 2, "[population]\nmarkets = 2", "only one market"),
        (['kind = "mine.py:Copier"\nslip = 1', "matcher"], "", "wrote to its table while frozen"),
        (['kind = "mine.py:Copier"\nslip = 2', "matcher"], "", "seat 1.*round 1.*not on the grid"),
        (["matcher"] * 2, '[market]\nrules = "mine.py:Fixed"', "subclass of undercut.MarketRules"),
        (
            ["matcher"] * 2,
            '[market]\nrules = "mine.py:Weekends"\nparameters.slip = 1',
            r"mine.py, line \d+.*ZeroDiv",
        ),
        (["matcher"] * 2, '[market]\nrules = "mine.py:Weekends"\nparameters.slip = 2', "gave the state 3"),
        ([], '[agent]\nkind = "hybrid"\n[market]\nsteering = "static"', "cannot have 'steering'"),
    ],
)
def test_a_fault_is_one_message_that_names_its_place(seats, more, cause):
    with pytest.raises(InputError, match=cause):
        run(*seats, more=more)


def test_numbas_own_generators_follow_the_seed_and_the_sham():
    first, again = (run("mine.py:CompiledDice", "constant", probes='run = ["cut"]') for _ in range(2))
    assert first.cells == again.cells
    assert means(first.cells[0])["enforcement"] == 0


def test_ctrl_c_in_a_users_agent_is_no_fault_of_its_own():
    with pytest.raises(KeyboardInterrupt):
        run("mine.py:Interrupted", "matcher")


def test_an_agent_that_needs_its_rivals_loses_only_the_mask():
    result = run("mine.py:NeedsRivals", "constant", probes='run = ["mask"]')
    assert result.cells[0].level is not None
    assert "seat 1 (mine.py:NeedsRivals) fails when" in result.notes[0]


def test_a_report_says_what_it_averaged_and_what_it_left_out(cli):
    contrast = 'name = "buyers"\nmeasure = "consumer_surplus"\nfactor = "mu"\ntreatment = 0.3\ncontrol = 0.2'
    file = Path(study("ucb", "matcher", more=f"[factors]\nmu = [0.2, 0.3]\n[[contrasts]]\n{contrast}"))
    file.write_text('heat_maps = ["level"]\n' + file.read_text())
    for checkpoints in (1, 2):
        options = ("--set", f"checkpoints={checkpoints}", "--set", "rounds=400", "--report", "none")
        said = " ".join(
            cli("lab", "run", file, "--out", f"out{checkpoints}", *options, "--workers", 1).out.split()
        )
        assert ("surplus, averaged over checkpoints," in said) == (checkpoints == 2)
        assert "No heat map is drawn" in said


def test_six_firms_need_no_table_of_payoffs():
    plain = {"firms": 6, "rounds": 3_000, "checkpoints": 1, "exploration_decay": 3e-3, "run": ["cut"]}
    Path("six.toml").write_text("blocks = 1")
    assert len(run_study("six.toml", set=plain | {"buckets": 2}).cells[0].firms) == 6
    with pytest.raises(InputError, match="Set 'buckets' to 13 or fewer"):
        load_design("six.toml", plain)


def test_seated_learners_find_the_partners_effect():
    result = run_study(
        "partners",
        blocks=4,
        workers=1,
        set={"interval": 1, "rival": "visible", "run": ["cut", "swap"], "checkpoints": 2},
    )
    fixed, shuffled = map(means, result.cells)
    assert fixed["level"] > shuffled["level"] + 0.15
    assert fixed["swap"] < -0.05


@pytest.mark.parametrize("name", ["calvano", "klein"])
def test_saved_policies_play_on_as_they_were_frozen(name):
    brisk = {"export.policies": 2, "rounds": 30_000, "exploration_decay": 3e-4}
    trained = run_study(name, blocks=2, out="trained", report="none", set=brisk)
    policies = load_policies("trained")
    assert [(one.block, one.agent) for one in policies] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert tuple(probe_agents(policies[:2], run=[]).policies) == trained.cells[0].policies

    tested = brisk | {
        "policy.file": "trained/policies.npz",
        "seats.2.policy.shift": 1,
        "rounds": 100,
        "stop_when_stable": None,
    }
    result = run_study(name, blocks=1, out="tested", report="none", set=tested)
    np.testing.assert_array_equal(
        [one.table for one in load_policies("tested")], [policies[0].table, policies[3].table]
    )
    assert not result.warnings
    with pytest.raises(InputError, match="settings, grid and firms that it was trained with"):
        load_design(name, tested | {"grid_points": 9})


def test_agents_from_elsewhere_are_probed_and_drawn():
    def copier(observation):
        return np.int64(26 if observation[1] < 0 else round(observation[1] * 32))

    trigger = built_in_agent("trigger")(MarketView(MARKET), None)
    assert probe_agents([copier, copier], run=["cut"]).measures["enforcement"] == pytest.approx(4 * 13)
    assert probe_agents([trigger, built_in_agent("trigger")], run=["cut"]).measures["collusive"] == 1
    drawn = probe_agents([copier, trigger], run=[]).policies[0]
    assert drawn.replies[3] == drawn.prices
    plot_policies([copier, trigger], "maps.html")
    assert "Firm 2: Trigger" in Path("maps.html").read_text()
    for call in (lambda: load_policies("maps.html"), lambda: plot_policies([copier] * 2, "maps.html")):
        with pytest.raises(InputError, match=r"maps\.html: cannot be"):
            call()


def test_a_policy_of_a_users_class_plays_once_that_class_is_given():
    class Shelf:
        def __init__(self, market, rng, extra):
            self.table, self.extra = np.zeros(1), extra

        def price(self, observation):
            return self.table[0] + self.extra

    run_study(
        study('kind = "mine.py:Shelf"\nextra = 0.1', "matcher", more="[export]\npolicies = 1"),
        out="out",
        report="none",
        workers=1,
    )
    [policy], rival = load_policies("out", classes=[Shelf]), built_in_agent("matcher")
    assert probe_agents([policy, rival], run=[]).measures["price_1"] == pytest.approx(1.7)
    with pytest.raises(InputError, match=r"classes=\[Shelf\]"):
        probe_agents([*load_policies("out"), rival])


@pytest.mark.parametrize("action", [1.7, 33, None, (np.array(3), None)])
def test_a_function_that_returns_no_action_is_told_what_one_is(action):
    with pytest.raises(InputError, match="from 0 to 32, a whole number"):
        probe_agents([lambda seen: action] * 2, run=[])


def test_a_probe_that_two_agents_cannot_have_says_so():
    agents = [lambda seen: np.array([3]), lambda seen: np.int64(3)]
    notes = probe_agents(agents, run=["swap", "shock"], horizon=60).notes
    assert [note.split()[0] for note in notes] == ["'swap'", "'shock'"]
    assert not probe_agents(agents, run=["shock"], horizon=60, cost_shifts=[0, 0.1]).notes


def test_the_manuals_examples_run(capsys):
    design, agent, script = re.findall(r"```\w+\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    Path("mixed.toml").write_text(design)
    Path("greedy.py").write_text(agent)
    result = run_study("mixed.toml", out="mixed", report="none", workers=1, set=BRIEF)
    assert [cell.policies[1].kind for cell in result.cells] == ["repricer", "greedy.py:Greedy"]
    assert load_policies("mixed")[-1].table.max() < 1
    exec(script)
    assert np.isfinite(float(capsys.readouterr().out))
    assert "Firm 2: matcher" in Path("policies.html").read_text()


def test_levers_are_ranked_drawn_and_exported():
    levels = {
        "agents": "repricers",
        "factors.step": [0.05, 0.1],
        "horizon": 60,
        "lever": "none,hiding,static steering,slower repricing",
    }
    result = run_study("levers", blocks=2, workers=1, set=levels, export=True, out="out")
    assert [row[1:3] for row in result.tables[0].rows[:3]] == [
        ("static steering", 1),
        ("slower repricing", 2),
        ("hiding", 3),
    ]
    page = unescape(Path("out/report.html").read_text())
    for part in (
        "by its effect on final consumer surplus",
        "The consumer surplus by lever and step",
        "Firm 1: repricer",
    ):
        assert part in page
    assert max(row.count("<td") for row in page.split("<tr")) <= 8  # Wider tables overprint in the PDF.
    assert pl.read_csv("out/panel.csv")["market"].n_unique() == 16
