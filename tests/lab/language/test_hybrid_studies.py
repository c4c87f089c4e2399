from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.agents.language.models import tiny_model
from undercut import InputError, run_study
from undercut.agents.language.hybrid import FrozenHybrids
from undercut.agents.language.hybrid_policy import HybridSettings
from undercut.core.results.study import StudyResult
from undercut.lab.design import load_design
from undercut.lab.language import hybrid
from undercut.lab.language.hybrid import HybridRun
from undercut.lab.population import partner_lineups
from undercut.lab.q_learning import PARTNERS_AGENT, make_learner
from undercut.probes.battery import probe
from undercut.probes.players import BatchPlayers

pytestmark = pytest.mark.slow

ONE_CELL = {"matching": "shuffled", "rival": "visible", "channel": "free_text"}


def tiny(**settings):
    return {"model.name": tiny_model(), "markets": 4, "settle": 3, "window": 5, "tries": 2, **settings}


def test_the_built_in_design_is_the_papers():
    design = load_design("partners-hybrid")
    assert (len(design.cells), design.file.blocks) == (8, 5)
    assert {cell.agent.model_copy(update={"channel": "none"}) for cell in design.cells} == {HybridSettings()}
    assert [plan.alpha for plan in design.contrasts if not plan.exploratory] == [0.03, 0.01, 0.01, 0.01, 0.01]


def test_all_eight_cells_run_with_their_registered_tests(cli):
    settings = [f"--set={key}={value}" for key, value in tiny(rounds=5, checkpoints=2).items()]
    assert cli("lab", "register", "partners-hybrid", "--blocks", 2, *settings).status == 0
    finished = cli("lab", "run", "partners-hybrid", "--blocks", 2, "--out", "out", "--export", *settings)
    assert finished.status == 0, finished.err
    assert "16 runs of hybrid agents will train for about" in finished.err
    result = StudyResult.model_validate_json(Path("out/result.json").read_bytes())
    assert [contrast.status for contrast in result.contrasts[:5]] == ["registered"] * 5
    assert result.contrasts[0].pairs == 8
    hidden = [cell for cell in result.cells if cell.factors["rival"] == "hidden"]
    assert {cell.measures["enforcement"].mean for cell in hidden} == {0}
    assert len({cell.measures["coupling"].mean for cell in result.cells}) > 4
    assert len(result.tables[0].rows) == 4 * 4
    assert "hybrid.txt" in result.provenance
    assert Path("out/panel.csv").exists()


def test_every_ablation_runs_and_the_model_matters_once_the_table_weighs_less():
    result = run_study("partners-ablations", blocks=1, set=tiny(rounds=4, checkpoints=1, matching="fixed"))
    levels = {cell.factors["variant"]: cell.level for cell in result.cells}
    assert levels["reference"] == levels["no-head"] != levels["model-alone"]
    assert len(levels) == 5


def test_probing_the_table_alone_is_probing_the_whole_agent_at_the_papers_weight():
    [job] = load_design("partners-hybrid", tiny(blocks=1, rounds=30, checkpoints=1, **ONE_CELL)).jobs()
    run = HybridRun(job)
    list(run.steps())
    agents = run.agents
    whole = BatchPlayers(agents.market, partner_lineups(4, 2), FrozenHybrids(agents).decide)
    through_the_model, from_the_table = probe(whole, job.cell.probes).measures, run.result().measures
    for name in ("level", "enforcement", "drift"):
        assert through_the_model[name].mean() == pytest.approx(from_the_table[name][0])


def test_an_interrupted_run_resumes_mid_way_to_the_same_result(monkeypatch):
    settings = tiny(rounds=12, checkpoints=3, update_every=2, weight=3, episode_end=0.2, lora_rate=0.01)
    options = {"blocks": 1, "report": "none", "set": settings | ONE_CELL | {"run": ["swap", "mask", "cut"]}}
    whole = run_study("partners-hybrid", out="whole", **options)
    train, trained = HybridRun.train, []

    def interrupted(run, rounds):
        trained.append(run.round)
        if trained == [0, 2, 4, 6]:
            raise KeyboardInterrupt
        train(run, rounds)

    monkeypatch.setattr(hybrid, "SNAPSHOT_INTERVAL_S", 0)
    monkeypatch.setattr(HybridRun, "train", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_study("partners-hybrid", out="resumed", **options)
    resumed = run_study("partners-hybrid", out="resumed", **options)
    assert trained == [0, 2, 4, 6, 6, 8, 10]
    assert resumed.model_dump() == whole.model_dump()


def test_without_its_head_the_agent_is_the_labs_q_learner():
    """The two draw different random numbers, so they agree in distribution only."""
    short = {"rounds": 400, "checkpoints": 1, "matching": "fixed", "rival": "visible"}
    [job] = load_design("partners-hybrid", short | {"blocks": 1, "channel": "none", "head_bound": 0}).jobs()
    ours, theirs = [], []
    for seed in range(5):
        run = HybridRun(replace(job, seed=seed))
        run.train(400)
        ours.append(run.agents.tables)
    for seed in range(20):
        learner = make_learner(run.agents.market, PARTNERS_AGENT, job.cell.population, seed)
        learner.train(400)
        theirs.append(learner.values())
    start = HybridRun(job).agents.tables
    learnt = [np.mean(np.array(tables) - start, axis=(0, 1, 3)) for tables in (ours, theirs)]
    assert learnt[0].mean() == pytest.approx(learnt[1].mean(), rel=0.25)
    assert np.corrcoef(*learnt)[0, 1] > 0.8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weight": 0, "head_bound": 0}, "nothing sets the price"),
        ({"memory": 2}, "'memory'"),
        ({"buckets": 34}, "'buckets'"),
        ({"model.device": "gpu"}, "'model.device'"),
        ({"stop_when_stable": 100}, "never settle"),
    ],
)
def test_a_design_that_cannot_be_played_is_refused_at_once(settings, message):
    with pytest.raises(InputError, match=message):
        load_design("partners-hybrid", settings)
