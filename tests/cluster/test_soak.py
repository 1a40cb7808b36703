"""Churn for half an hour, and see that nothing grows."""

import os
import random
import time
from pathlib import Path

import pytest

SECONDS = int(os.environ.get("SOAK_SECONDS", 1800))


def footprint(host, daemon):
    """Anonymous memory in kB, open files, and kB on disk."""
    process = Path(f"/proc/{host.daemons[daemon].pid}")
    memory = int(process.joinpath("status").read_text().split("RssAnon:")[1].split()[0])
    disk = int(host.run("du", "-sk", host.home / daemon, check=False).stdout.split()[0])
    return memory, len(list(process.joinpath("fd").iterdir())), disk


@pytest.mark.timeout(SECONDS + 600)
def test_memory_open_files_and_disk_stay_flat(network):
    user = network.cluster(nodes=2, flags=("--history-jobs", "50")).user
    watched = [(network.managers[0], "manager"), (network.nodes[0], "agent")]
    chance, jobs, readings = random.Random(1), 0, []
    for _ in range(6):
        until = time.monotonic() + SECONDS / 6
        while time.monotonic() < until:
            script = (
                f"echo out; echo err >&2; sleep 0.{chance.randrange(5)}; exit {chance.randrange(2)}"
            )
            user.creel(
                "run", "--count", chance.randint(1, 12), "--", "sh", "-c", script, check=False
            )
            user.creel("kill", user.detach("--gang", "--count", "3", "--", "sleep", "600"))
            jobs += 2
            if jobs % 100 == 0:
                network.nodes[1].kill("agent")
                network.nodes[1].start("agent")
        readings.append([footprint(*it) for it in watched])
        print(jobs, "jobs:", readings[-1], flush=True)
    user.creel("audit")
    # A journal grows and is then compacted, so the halves are compared by their peaks.
    for of_one in zip(*readings, strict=True):
        (memory, files, disk), last = ([*map(max, *half)] for half in (of_one[:3], of_one[3:]))
        assert last[0] <= memory * 1.2 + 1024
        assert last[1] <= files + 4
        assert last[2] <= disk * 1.2 + 1024
