import pytest

from tests.lab.designs import write_study
from undercut import run_study
from undercut.lab.design import load_design
from undercut.lab.registration import register

SECOND = '[[contrasts]]\nname = "second"\nmeasure = "pattern"\n'


def statuses(study, **options):
    result = run_study(study, **options)
    return result.registration.status, [contrast.status for contrast in result.contrasts]


@pytest.mark.slow
def test_nothing_counts_as_registered_until_it_is():
    study = write_study(add=SECOND + "exploratory = true\n")
    assert statuses(study) == ("unregistered", ["exploratory", "exploratory"])
    register(load_design(study))
    for out in ("first", "again"):
        assert statuses(study, out=out, report="none") == ("registered", ["registered", "exploratory"])


@pytest.mark.parametrize("options", [{"blocks": 7}, {"seed": 5}, {"set": {"rounds": 500}}])
def test_other_runs_than_those_planned_are_exploratory(options):
    register(load_design(write_study()))
    assert statuses(write_study(), **options) == ("changed", ["exploratory"])


def test_a_contrast_added_later_leaves_the_planned_one_registered():
    register(load_design(write_study()))
    assert statuses(write_study(add=SECOND)) == ("changed", ["registered", "exploratory"])


def test_dropping_a_contrast_from_a_corrected_family_is_noticed():
    family = 'holm = "main"\n'
    register(load_design(write_study(add=family + SECOND + family)))
    result = run_study(write_study(add=family))
    assert result.contrasts[0].status == "exploratory"
    assert "Registered but not reported: second" in result.registration.note


def test_registering_after_a_look_at_the_runs_does_not_count():
    run_study(write_study(), out="pilot", blocks=2, report="none")
    register(load_design(write_study()))
    assert statuses(write_study()) == ("late", ["exploratory"])
    register(load_design(write_study(), {"seed": 2}))
    assert statuses(write_study(), seed=2) == ("registered", ["registered"])


def test_running_again_does_not_make_a_late_registration_timely():
    run_study(write_study(), out="pilot", blocks=2, report="none")
    register(load_design(write_study()))
    run_study(write_study(), out="again", report="none")
    assert statuses(write_study()) == ("late", ["exploratory"])


def test_a_later_registration_under_the_same_name_leaves_the_first_in_force():
    register(load_design(write_study()))
    register(load_design(write_study(), {"seed": 2}))
    assert statuses(write_study()) == ("registered", ["registered"])


@pytest.mark.parametrize("edit", ['direction = "greater"', "alpha = 0.1", 'measure = "price"'])
def test_a_contrast_edited_after_registration_is_exploratory(edit):
    register(load_design(write_study()))
    assert statuses(write_study(add=edit)) == ("changed", ["exploratory"])
