"""Long audits: resuming, and running on a cluster that loses a worker."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.audit import markets as sim
from undercut import InputError, audit_prices, run_study
from undercut.api.audit import carry_out, parse_request
from undercut.core import scratch


@pytest.fixture(scope="module")
def prices():
    rng, towns = np.random.default_rng(0), []
    for town in range(40):
        leader = sim.wanderer(rng, per_day=1)
        second = sim.follower(rng, leader, (5, 60)) if town % 10 == 0 else sim.wanderer(rng, per_day=1)
        towns.append(
            sim.frame([leader, second, *(sim.wanderer(rng, per_day=1) for _ in range(3))], f"t{town}")
        )
    return pl.concat(towns)


@pytest.fixture(scope="module")
def local(prices, tmp_path_factory):
    out = tmp_path_factory.mktemp("local")
    result = audit_prices(prices, out=out, report="none", log=out.parent / "local.jsonl")
    assert {market.market for market in result.ranked()[:4]} == {"t0", "t10", "t20", "t30"}
    assert result.ranked()[3].q < 0.01 < result.ranked()[4].q
    return (out / "result.json").read_bytes()


@pytest.mark.slow
def test_an_interrupted_audit_resumes(prices, local):
    request, starts = parse_request({"out": "out", "report": "none", "workers": 1}), []

    def interrupt(stage, done, total):
        if (stage, done) == ("Testing pairs", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        carry_out(prices, request, interrupt)
    assert not Path("out/result.json").exists()
    carry_out(prices, request, lambda stage, done, total: stage == "Testing pairs" and starts.append(done))
    assert starts[0] == 3
    assert Path("out/result.json").read_bytes() == local
    assert not Path("out/.unfinished").exists()


@pytest.fixture
def cluster():
    """A real scheduler and two worker processes, on this machine only."""
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as scheduler:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            with distributed.Client(scheduler, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=120)
            yield scheduler.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(prices, local, cluster, monkeypatch):
    address, workers = cluster
    monkeypatch.setattr(scratch, "CHUNK_ROWS", prices.height // 5)

    def kill_one(stage, done, total):
        if (stage, done) == ("Testing pairs", 2):
            workers[0].kill()

    carry_out(prices, parse_request({"out": "out", "report": "none", "scheduler": address}), kill_one)
    assert workers[0].wait() < 0
    assert Path("out/result.json").read_bytes() == local
    assert run_study("partners", blocks=2, scheduler=address) == run_study("partners", blocks=2)
    workers[1].kill()
    workers[1].wait()
    with pytest.raises(InputError, match="no workers"):
        audit_prices(prices, scheduler=address)
