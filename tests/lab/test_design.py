from pathlib import Path

import pytest

from tests.lab.designs import SMALL, write_study
from undercut.core.errors import InputError
from undercut.lab import engine
from undercut.lab.design import load_design
from undercut.lab.dotted_keys import parse_assignment
from undercut.lab.study_file import built_in_studies


@pytest.mark.slow
@pytest.mark.parametrize("name", built_in_studies())
def test_every_built_in_study_is_valid(name):
    design = load_design(name)
    assert design.file.name == name
    assert design.file.title


@pytest.mark.parametrize(
    ("name", "released"),
    [("calvano", "65dbe6b180c5e43f"), ("klein", "51c5c072aee564ed"), ("wu-zeevi", "620656b24769c5c7")],
)
def test_a_released_design_keeps_its_hash(name, released):
    assert load_design(name).hash.startswith(released)


def test_factors_are_crossed_and_cells_share_each_blocks_seed():
    design = load_design(write_study())
    assert [(cell.population.matching, cell.agent.discount) for cell in design.cells] == [
        ("fixed", 0.5),
        ("fixed", 0.95),
        ("shuffled", 0.5),
        ("shuffled", 0.95),
    ]
    assert (
        len({(job.block, job.seed) for job in design.jobs()}) == len({job.seed for job in design.jobs()}) == 6
    )


def test_named_levels_change_several_settings_at_once():
    levels = "[factors.firms]\nequal = {}\nunequal = { market.cost = [1.0, 0.8], quality = [2.0, 1.9] }\n"
    markets = [cell.market for cell in load_design(write_study(add=levels)).cells]
    assert [(market.cost, market.quality) for market in markets[:2]] == [(1.0, 2.0), ((1.0, 0.8), (2.0, 1.9))]


def test_the_hash_follows_the_design_and_not_its_wording():
    original = load_design(write_study()).hash
    assert (
        load_design(write_study(("Patience", "Other"), ("[agent]", "# note\n[agent]\nmemory = 1"))).hash
        == original
    )
    Path("saved.toml").write_bytes(b"\xef\xbb\xbf" + SMALL.replace("\n", "\r\n").encode())
    assert load_design("saved.toml").hash == original
    edits = [
        ("600", "601"),
        ("blocks = 6", "blocks = 7"),
        ("blocks = 6", "seed = 2\nblocks = 6"),
        ('name = "level"', 'name = "level"\nalpha = 0.1'),
    ]
    assert len({original, *(load_design(write_study(edit)).hash for edit in edits)}) == 5


def changed(*assignments, study="partners"):
    return load_design(study, dict(map(parse_assignment, assignments)))


def test_a_setting_is_named_with_or_without_its_section():
    assert (
        changed("mu=0.3", "update = synchronous").hash
        == changed("market.mu=0.30", 'agent.update="synchronous"').hash
    )
    assert changed("mu=0.3").cells[0].market.mu == 0.3


def test_a_built_in_contrast_goes_with_its_probe():
    design = changed('run=["cut", "swap"]')
    assert "mask" not in [plan.name for plan in design.contrasts]
    assert "The contrast 'mask' is left out, as 'mask' is not measured." in design.notes


def test_setting_a_factor_replaces_its_levels_and_drops_what_needs_the_others():
    design = changed("population.rival=hidden")
    assert [cell.factors["rival"] for cell in design.cells] == ["hidden", "hidden"]
    assert [plan.name for plan in design.contrasts] == [
        "level",
        "enforcement",
        "enforcement, 5-round benchmark",
        "swap",
        "resting price",
        "level, rival hidden",
    ]
    assert any("'mask' is left out" in note for note in design.notes)
    assert len(changed("factors.memory=1,2").cells) == len(changed("factors.memory=[1, 2]").cells) == 8
    assert [cell.market.firms for cell in changed("variant=three firms", study="calvano-variants").cells] == [
        3
    ]


def test_published_figures_stand_only_beside_the_study_that_they_describe():
    assert changed("blocks=3", "seed=9").published
    assert not changed("rounds=100").published


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (("agents = 4", "agents = 5"), "multiple of 2"),
        (("markets = 4", "markets = 3"), "'markets' a multiple of 2"),
        (("episode_end = 0.02", ""), "shuffled matching needs episodes"),
        (("rounds = 600", "rounds = 0"), "rounds"),
        (("rounds = 600", "round = 600"), "'round' is not a known setting"),
        (("blocks = 6", "blocks = 0"), "blocks"),
        (("blocks = 6", "blocks = 1_000_000"), "past the limit"),
        (("buckets = 4", "buckets = 40"), "cannot exceed"),
        (("buckets = 4", 'kind = "sarsa"'), "not a known kind"),
        (("buckets = 4", "memory = 9"), "GiB of memory"),
        (("[population]\nagents = 4\nmarkets = 4", "[market]\nfirms = 16\n[population]"), "GiB of memory"),
        (("buckets = 4", 'moves = "alternating"'), "alternating moves need"),
        (("exploration = 0.3", "exploration = nan"), "finite"),
        (("[0.5, 0.95]", "[0.5, 1.5]"), r"cell \(fixed, agent.discount 1.5\).*discount"),
        (("[0.5, 0.95]", "[0.5, 0.5]"), "lists a level twice"),
        (("[0.5, 0.95]", "[0.5, nan]"), "not a finite number"),
        (("[0.5, 0.95]", "[]"), "list of single values"),
        (("agent.discount", "discuont"), "Did you mean 'discount'"),
        (("agent.discount = [0.5, 0.95]", 'population.matching = ["fixed"]'), "two factors both set"),
        (('control = "shuffled"', 'control = "random"'), "no level 'random'"),
        (('control = "shuffled"', 'control = "fixed"'), "must differ"),
        (('control = "shuffled"', ""), "together"),
        (('factor = "matching"', 'factor = "rival"'), r"not under \[factors\]"),
        (('name = "level"', 'name = "x"\nmeasure = "swap"'), "do not measure 'swap'"),
        (('name = "level"', 'name = "level"\n[[contrasts]]\nname = "level"'), "two contrasts"),
        (("[probes]", "[probes"), "not valid TOML"),
    ],
)
def test_an_invalid_design_is_refused_with_the_file_and_the_cause(edit, cause):
    with pytest.raises(InputError, match=rf"small\.toml: .*{cause}"):
        load_design(write_study(edit))


@pytest.mark.parametrize(
    ("assignment", "cause"),
    [
        ("rounds", "KEY=VALUE"),
        ("rounds=many", "valid integer"),
        ("market.mu.x=1", "has one value"),
        ("market=1", "not a known setting"),
        ("matching=random", "'fixed', 'shuffled' or 'lasting'"),
        ("seed=-1", "seed"),
    ],
)
def test_a_bad_override_is_refused(assignment, cause):
    with pytest.raises(InputError, match=cause):
        changed(assignment)


def test_tables_that_fit_only_one_at_a_time_ask_for_fewer_workers(monkeypatch):
    monkeypatch.setattr(engine, "machine_memory", lambda: 5 * engine.GIB)
    with pytest.raises(InputError, match=r"Use --workers '?2"):
        engine.check_memory(2 * engine.GIB, workers=4)


def test_an_error_keeps_its_code_and_values_under_the_file_and_the_cell():
    with pytest.raises(InputError) as refused:
        load_design(write_study(("agents = 4", "agents = 5")))
    in_cell = refused.value.values["cause"]
    assert (refused.value.code, refused.value.values["place"]) == ("unseatable_population", "small.toml")
    assert in_cell.values["cause"].values == {"agents": 5, "firms": 2}
