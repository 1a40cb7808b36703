"""Cluster states that the tests of the page, `creel top` and the metrics look at."""

import sys
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlsplit

from harness import Cluster, eventually

QUEUES = """
default_queue = "adhoc"
[queues.etl]
guarantee = "50%"
[queues.etl.nightly]
[queues.etl.hourly]
[queues.research]
guarantee = "30%"
[queues.adhoc]
guarantee = "20%"
"""

# Markup, a formula and terminal escapes that would retitle the window and clear the screen.
AWKWARD_NAME = '=1+1<img src=x onerror="document.title=1">\x1b]0;t\x07\x1b[2J'
AWKWARD_SHOWN = '=1+1<img src=x onerror="document.title=1">\\u{1b}]0;t\\u{7}\\u{1b}[2J'

WORKER = """
import sys, time
kept = b"x" * (int(sys.argv[1]) << 20)
for batch in range(1, 3000):
    print("batch", batch, flush=True)
    time.sleep(0.5)
"""


@dataclass
class Scene:
    cluster: Cluster
    small: list[str]
    large: str


def large_job_waits(up, tmp_path):
    """Small jobs with time limits run on every node, and a job that needs a whole one holds it."""
    (tmp_path / "queues.toml").write_text(QUEUES)
    cluster = up("--nodes=4", "--memory=1g", "--cores=4", "--queues", tmp_path / "queues.toml")

    def start(name, queue, copies, asks_mb, uses_mb, limit):
        size = [f"--count={copies}", f"--memory={asks_mb}m", f"--time-limit={limit}", "--spread"]
        program = [sys.executable, "-c", WORKER, uses_mb]
        job = cluster.detach(f"--name={name}", f"--queue={queue}", *size, "--", *program)
        eventually(lambda: cluster.job(job)["used_mb"] >= copies * uses_mb)
        return job

    small = [
        start("clickstream-rollup", "nightly", 4, 448, 250, "12m"),
        start("feature-export", "hourly", 2, 384, 60, "25m"),
        start("notebook", "adhoc", 1, 256, 120, "1h"),
    ]
    large = cluster.detach("--name=train-ranker", "--queue=research", "--memory=1g", "--", "true")
    eventually(lambda: cluster.json("why", large)["reason"] == "holding")
    return Scene(cluster, small, large)


def fetch(cluster, route, headers=None):
    """The status and text of one answer."""
    address = urlsplit(cluster.url)
    with closing(HTTPConnection(address.netloc, timeout=60)) as connection:
        connection.request("GET", route, headers=headers or {})
        answer = connection.getresponse()
        return answer.status, answer.read().decode()
