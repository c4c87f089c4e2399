import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import undercut
from tests.audit import markets as sim
from tests.report.audit import audits
from undercut.audit.methods import DEFAULT_METHOD, METHODS

pytestmark = pytest.mark.slow


@pytest.fixture
def prices():
    rng = np.random.default_rng(0)
    leader = sim.wanderer(rng)
    frame = sim.frame([leader, sim.follower(rng, leader, (5, 5)), sim.wanderer(rng)])
    frame.write_csv("prices.csv")
    return frame


def result(folder="out"):
    return json.loads(Path(folder, "result.json").read_bytes())


def test_an_audit_writes_its_documents_and_verifies(cli, prices):
    finished = cli("audit", "prices.csv", "--out", "out")
    assert finished.status == 0
    assert "Audit Findings Report" in finished.out
    assert {"firms.csv", "pairs.csv", "report.html", "report.pdf", "result.json"} <= {
        one.name for one in Path("out").iterdir()
    }
    assert (result()["method"], result()["outcome"]) == ("undercut-3", "findings")
    assert str(Path.cwd()) not in Path("out/result.json").read_text()
    assert cli("verify", "out", "--replay", "prices.csv").status == 0


@pytest.mark.parametrize("method", METHODS)
def test_the_same_inputs_give_the_same_bytes(cli, prices, method):
    for workers in (1, 2):
        cli(
            "audit",
            "prices.csv",
            "--out",
            workers,
            "--workers",
            workers,
            "--method",
            method,
            "--report",
            "none",
        )
    assert Path("1/result.json").read_bytes() == Path("2/result.json").read_bytes()


def test_the_same_data_in_any_form_have_one_input_hash(prices):
    import pandas as pd

    prices.reverse().rename(str.upper).write_csv("other.txt", separator=";", decimal_comma=True)
    forms = (
        "prices.csv",
        [Path("other.txt")],
        prices,
        pd.read_csv("prices.csv"),
        undercut.read_prices(prices),
    )
    assert len({undercut.audit_prices(one).input_hash for one in forms}) == 1
    assert sorted(path.name for path in Path().iterdir()) == ["other.txt", "prices.csv"]


def test_fail_on_sets_the_status_after_writing(cli, prices):
    arguments = ("audit", "prices.csv", "--out", "out", "--report", "none", "--fail-on", "findings")
    assert cli(*arguments).status == 3
    assert result()["outcome"] == "findings"
    assert cli(*arguments, "--client", "C").status == 0


def test_fail_on_follows_lies_between_findings_and_inconclusive(cli, prices):
    audits.slow_copier_rows().write_csv("follows.csv")
    audits.too_quiet().panel.frame.select("time", "seller", "price").write_csv("quiet.csv")

    def status(file, *options):
        return cli("audit", file, "--out", "out", "--report", "none", *options).status

    levels = ("findings", "follows", "inconclusive")
    for file, expected in (("prices.csv", [3, 3, 3]), ("follows.csv", [0, 3, 3]), ("quiet.csv", [0, 0, 3])):
        assert [status(file, "--fail-on", level) for level in levels] == expected
    Path("audit.toml").write_text('fail_on = "follows"\n')
    assert status("follows.csv", "--config", "audit.toml") == 3
    assert (
        cli("watch", "prices.csv", "--out", "watch", "--report", "none", "--config", "audit.toml").status == 3
    )


def test_the_table_of_rules_is_recorded_verified_and_removed_with_its_result(cli, prices):
    arguments = ("audit", "prices.csv", "--out", "out", "--report", "none")
    assert "rules.csv" in cli(*arguments).out
    assert cli("verify", "out", "--replay", "prices.csv").status == 0
    table = Path("out/rules.csv")
    written = table.read_bytes()
    table.write_bytes(written.replace(b"rival", b"mean"))
    altered = cli("verify", "out")
    assert (altered.status, "rules.csv" in altered.err) == (1, True)
    table.write_bytes(written)
    assert cli(*arguments, "--client", "C").status == 0
    assert not table.exists()


def test_a_config_holds_the_same_keys_and_options_override_it(cli, prices):
    Path("case").mkdir()
    Path("case/features.csv").write_text("seller,name\nC,competitor_occupancy\n")
    Path("case/audit.toml").write_text(
        'method = "aac-0.3.0"\nclient = "C"\nfeatures = "features.csv"\n'
        'report = "none"\nfail-on = "findings"\n'
    )
    finished = cli(
        "audit", "prices.csv", "--out", "out", "--config", "case/audit.toml", "--method", DEFAULT_METHOD
    )
    assert (finished.status, result()["method"], result()["client"]) == (3, DEFAULT_METHOD, "C")
    assert [flag["name"] for flag in result()["markets"][0]["flags"] if flag["severity"] == "critical"] == [
        "commingling"
    ]
    assert undercut.audit_prices("prices.csv", config="case/audit.toml").client == "C"


def test_side_files_of_one_name_replay(cli, prices):
    for folder, text in (("a", "time,cost\n2024-01-01,50\n"), ("b", "seller,name\nC,weather\n")):
        Path(folder).mkdir()
        Path(folder, "prices.csv").write_text(text)
    side = ("--costs", "a/prices.csv", "--features", "b/prices.csv")
    assert cli("audit", "prices.csv", "--out", "out", "--report", "none", *side).status == 0
    assert cli("verify", "out", "--replay", "b/prices.csv", "prices.csv", "a/prices.csv").status == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--method", "aac"), "aac-0.3.0"),
        (("--report", "docx"), "html, pdf"),
        (("--fail-on", "always"), "--fail-on"),
        (("--client", "Z"), "--client 'Z'"),
        (("--radius", "-1"), "radius"),
        (("--radius", "2"), "latitude"),
        (("--reference", "last year"), "--reference"),
        (("--costs", "absent.csv"), "absent.csv"),
        (("--config", "absent.toml"), "absent.toml"),
        (("--config", "typo.toml"), "typo.toml: 'clinet'"),
        (("--sign", "absent.key"), "absent.key"),
        (("--workers", "0"), "--workers"),
    ],
)
def test_bad_options_get_one_message_and_leave_nothing(cli, prices, arguments, cause):
    Path("typo.toml").write_text('clinet = "A"')
    finished = cli("audit", "prices.csv", "--out", "out", *arguments)
    assert (finished.status, finished.out, finished.err.count("Error:")) == (2, "", 1)
    assert cause in finished.err
    assert not Path("out").exists()
    assert not Path("undercut-evidence.jsonl").exists()


@pytest.mark.parametrize("arguments", [["--help"], ["audit", "--help"], ["lab", "run", "--help"]])
def test_help_imports_no_numerical_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "undercut", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports}
    assert "typer" in packages
    assert not packages & {"numpy", "scipy", "numba", "polars", "pandas", "torch"}


def test_the_demo_tells_its_story(cli):
    finished = cli("demo", "--out", "here")
    assert [result(f"here/{name}")["outcome"] for name in ("competitive", "copier", "quiet")] == [
        "certificate",
        "findings",
        "findings",
    ]
    assert "profitable_deviation" in {flag["name"] for flag in result("here/quiet")["markets"][0]["flags"]}
    (caught,) = (pair for pair in result("here/chain")["firms"] if pair["status"] == "finding")
    assert f"{caught['follower']} copies {caught['leader']} wherever" in " ".join(finished.out.split())
    assert caught["items"] > 1
    (rule,) = result("here/average")["rules"]
    assert (result("here/average")["outcome"], rule["follower"], rule["basis"]) == ("findings", "Bot", "mean")
    assert f"Bot charged the mean of five rivals at {rule['changes']} of {rule['changes']}" in finished.out
    assert "Verified: 5 documents" in finished.out
    assert cli(*finished.out.rpartition("undercut verify")[2].join(("verify", "")).split()).status == 0


def test_real_stations_under_the_published_method(cli, real_data):
    source = real_data / "nsw" / "e10_tidy.csv"
    assert cli("audit", source, "--method", "aac-0.3.0", "--out", "out", "--report", "none").status == 0
    markets = result()["markets"]
    assert (len(markets), sum(len(market["sellers"]) for market in markets)) == (10, 31)
    assert cli("verify", "out").status == 0
