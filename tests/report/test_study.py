from html import unescape

import pytest

from tests.lab.designs import write_study
from undercut import run_study
from undercut.report.study.views import print_study, render_study

HASH = "0" * 64
HOSTILE = "<script>alert(1)</script>[bold]"


def page(result):
    return render_study(result, HASH, {"html"})["report.html"].decode()


@pytest.mark.slow
def test_a_report_has_its_charts_and_calls_a_miss_a_miss():
    published = "[[published]]\nvalue = 9.0\ntolerance = 0.1\n"
    text = unescape(page(run_study(write_study(add=published))))
    for part in (
        "The level as training goes on",
        "Estimates with 95% intervals",
        "After a forced cut: the rival",
    ):
        assert part in text
    assert "1 miss" in text
    assert "was not registered" in text
    assert "The level by" not in text


def test_a_sweep_gets_a_heat_map():
    sweep = {"matching": "fixed", "factors.learning_rate": [0.1, 0.2, 0.3], "run": []}
    result = run_study(write_study(), blocks=1, set=sweep)
    text = page(result)
    assert "The level by agent.discount and learning_rate (fixed)" in text
    assert all(f">{cell.level:.2f}</text>".replace("-", "−") in text for cell in result.cells)


def test_users_text_stays_text(capsys):
    levels = f'[factors.label]\n"{HOSTILE}" = {{}}\n'
    result = run_study(
        write_study(("Patience", HOSTILE), ('"level"', f'"{HOSTILE}"'), add=levels), set={"run": []}
    )
    text = page(result)
    assert "<script>alert" not in text
    assert HOSTILE in unescape(text)
    print_study(result)
    assert capsys.readouterr().out.count(HOSTILE) >= 3


def test_an_effect_against_a_one_sided_test_is_explained(capsys):
    study = write_study(("[[contrasts]]", '[[contrasts]]\ndirection = "less"'))
    result = run_study(study, set={"run": [], "rounds": 4_000, "exploration_decay": 6e-4})
    assert result.contrasts[0].estimate > 0
    print_study(result)
    assert "looked only for a fall" in " ".join(capsys.readouterr().out.split())
