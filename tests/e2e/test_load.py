"""Many short containers, from the benchmarks' load generator on nodes that it plays."""

import os
import signal
from pathlib import Path

import pytest
import requests

from harness import CREEL, eventually

LOAD = Path(CREEL).with_name("creel-load")


@pytest.fixture
def loaded(up, tmp_path):
    """A cluster whose one job has had many more containers than stay in memory."""
    cluster = up("--nodes", "0")
    port = requests.get(f"{cluster.url}/api/v1/cluster").json()["rpc_port"]
    ports = [f"--{name}=127.0.0.1:{port}" for name in ["clients", "masters", "tracker"]]
    load = ["--nodes=4", "--slots=8", "--jobs=1", "--width=48", "--beat-ms=10"]
    cluster.spawn(LOAD, "steady", *ports, *load, log=tmp_path / "load.log")
    eventually(lambda: cluster.json("jobs") and len(numbers(cluster)) > 600)
    return cluster


def numbers(cluster, epoch=1):
    ids = [container["id"].split(".") for container in cluster.job("1")["history"]]
    return [int(it[-1]) for it in ids if int(it[-2]) == epoch]


def test_a_long_job_lists_every_container_while_it_runs_and_after(loaded):
    while_running = numbers(loaded)
    assert while_running == list(range(1, len(while_running) + 1))
    last = loaded.job("1")["history"][500]["id"]
    assert f"{last}" in loaded.creel("logs", "1", "--container", last, check=False).stderr
    loaded.creel("kill", "1")
    afterwards = numbers(loaded)
    assert afterwards == list(range(1, len(afterwards) + 1))
    assert len(afterwards) >= len(while_running)


def test_it_goes_on_after_a_crash_of_the_manager_and_keeps_its_past(loaded):
    os.kill(loaded.manager_pid(), signal.SIGKILL)
    eventually(lambda: loaded.creel("jobs", check=False).returncode == 0)
    eventually(lambda: len(numbers(loaded, epoch=2)) > 100)
    assert numbers(loaded)[:200] == list(range(1, 201))
    loaded.creel("kill", "1")
