"""The tutorials' commands, run as they are printed."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]


def commands(role):
    return re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / f"tutorial-{role}.md").read_text(), re.DOTALL)


def follow(role):
    shutil.copytree(ROOT / "examples", "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-euc", "\n".join(commands(role))]
    finished = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def result(folder):
    return json.loads(Path(folder, "result.json").read_bytes())


def test_the_analyst():
    follow("analyst")
    assert (result("cedar")["outcome"], result("birch")["outcome"]) == ("certificate", "findings")
    flag = result("birch")["markets"][0]["flags"][0]
    assert (flag["name"], flag["seller"], flag["rival"]) == ("automated_agent", "Birch", "Alder")
    (found,) = (pair for pair in result("grocers")["firms"] if pair["status"] == "finding")
    assert (found["leader"], found["follower"]) == ("Alder", "Birch")
    assert "2025-05-18" < found["since"]["estimate"] < "2025-06-15"
    assert result("trial")["kind"] == "trial"


def test_the_authority():
    follow("authority")
    leads = {market["market"] for market in result("screen")["markets"] if market["q"] <= 0.05}
    assert leads == {"00-1", "10-1", "20-1", "30-1"}
    assert result("case")["outcome"] == result("inquiry")["outcome"] == "findings"
    exhibits = result("inquiry")["exhibits"]
    (city,) = exhibits["rounds"]
    assert [(one["firm"], one["started"]) for one in city["standings"] if one["leads"]] == [
        ("Beryl", len(city["rounds"]))
    ]
    margin = next(one for one in exhibits["event"]["changes"] if one["measure"] == "margin")
    assert 0 < margin["ci"][0] < margin["change"] == pytest.approx(8, abs=0.5)
    assert len(exhibits["harm"]) == 4 and Path("inquiry/evidence.xlsx").is_file()


def test_the_engineer():
    follow("engineer")
    first, second = result("first"), result("second")
    assert (first["outcome"], second["outcome"], second["paid"]["estimate"]) == (
        "findings",
        "certificate",
        56,
    )
    assert first["benchmarks"]["competitive"] == pytest.approx(60, abs=1)


def test_the_researcher():
    assert "".join(commands("researcher")).count("\n") < 40
    follow("researcher")
    study = result("fees")
    assert (study["contrasts"][0]["status"], list(study["provenance"])) == ("registered", ["mine.py"])
    for cell in study["cells"]:
        halfway, learner = (firm["price"] for firm in cell["firms"])
        assert 2 * halfway - learner == pytest.approx(1.925, abs=0.05)  # monopoly, to half a bin
    assert all(Path("fees", name).is_file() for name in ("policies.npz", "panel.csv", "report.html"))


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}
