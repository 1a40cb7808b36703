"""`creel top`, `creel usage`, the metrics, the probes and the webhook."""

import csv
import fcntl
import io
import json
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyte
import pytest

from harness import CREEL, eventually
from scenes import AWKWARD_NAME, AWKWARD_SHOWN, fetch, large_job_waits


def metrics(cluster):
    pairs = re.findall(r"^creel_(\S+) (\S+)$", fetch(cluster, "/metrics")[1], re.MULTILINE)
    return {name: float(value) for name, value in pairs}


def test_top_usage_and_metrics_agree_about_a_hold(up, tmp_path):
    scene = large_job_waits(up, tmp_path)
    cluster = scene.cluster
    top = cluster.json("top")
    assert sum(top["memory"].values()) == 4 * 1024
    assert top["memory"]["used_mb"] + top["memory"]["unused_mb"] == 4 * 448 + 2 * 384 + 256
    assert top["memory"]["held_mb"] == 1024 - 448
    assert [job["id"] for job in top["running"]] == scene.small
    [waiting] = top["waiting"]["first"]
    assert (waiting["job"]["id"], waiting["why"]["reason"]) == (scene.large, "holding")
    assert re.search(r"train-ranker .* holding; due in \d+m", cluster.creel("top").stdout)

    gauges = metrics(cluster)
    assert gauges['memory_bytes{state="held"}'] == (1024 - 448) << 20
    assert gauges['queue_memory_bytes{kind="granted",queue="root.etl"}'] == 2560 << 20
    assert gauges['queue_longest_wait_seconds{queue="root"}'] > 0
    assert gauges['queue_longest_wait_seconds{queue="root.etl"}'] == 0
    eventually(lambda: cluster.job(scene.large)["held_idle_mb_s"])

    cluster.creel("kill", *scene.small)
    cluster.creel("wait", scene.large)
    counters = metrics(cluster)
    assert counters['jobs_ended_total{state="killed"}'] == 3
    assert counters['jobs_ended_total{state="succeeded"}'] == 1
    assert counters["job_wait_seconds_count"] == 4
    meters = ("granted_mb_s", "used_mb_s", "held_idle_mb_s")
    by_job = {job["name"]: [job[meter] for meter in meters] for job in cluster.json("jobs")}
    rows = cluster.json("usage", "--by=name")
    assert {row["name"]: [row[meter] for meter in meters] for row in rows} == by_job
    assert [row["jobs"] for row in cluster.json("usage", "--by=user")] == [4]
    assert cluster.json("usage", "--since=0s") == []


def test_names_stay_text_in_tables_and_csv(cluster):
    names = [AWKWARD_NAME, "@SUM(1)", " +1", 'a,"b";=c\nd', "plain"]
    for name in names:
        cluster.detach(f"--name={name}", "--memory=64m", "--cores=0.5", "--", "sleep", "600")
    for command in ("usage", "jobs", "top"):
        table = cluster.creel(command).stdout
        assert "=1+1<img" in table
        assert table.replace("\n", "").isprintable()
    rows = csv.DictReader(io.StringIO(cluster.creel("usage", "--csv").stdout))
    cells = [f"'{AWKWARD_SHOWN}", "'@SUM(1)", "' +1", 'a,"b";=c\\nd', "plain"]
    assert sorted(row["name"] for row in rows) == sorted(cells)
    assert sorted(row["name"] for row in cluster.json("usage")) == sorted(names)


def test_top_in_a_terminal_follows_keys_and_leaves_it_as_it_was(cluster):
    for name in (AWKWARD_NAME, "second", "third"):
        cluster.detach(f"--name={name}", "--memory=1500m", "--", "sleep", "600")
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    before, screen = termios.tcgetattr(theirs), pyte.Screen(80, 24)
    stream = pyte.ByteStream(screen)

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            stream.feed(os.read(ours, 65536))
        return text in "\n".join(screen.display)

    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    top = subprocess.Popen([CREEL, "top"], env=cluster.env, start_new_session=True, **streams)
    try:
        eventually(lambda: shows("It needs 1 container"))
        os.write(ours, b"j")
        eventually(lambda: shows(AWKWARD_SHOWN))
        assert screen.title == ""
        cluster.creel("kill", "2")
        eventually(lambda: shows("2 running, 0 waiting"))
        os.write(ours, b"q")
        assert top.wait(30) == 0
    finally:
        top.kill()
    assert termios.tcgetattr(theirs) == before


def test_a_manager_without_nodes_is_healthy_but_not_ready(up):
    empty, whole = up("--nodes=0"), up()
    assert [fetch(empty, route)[0] for route in ("/healthz", "/readyz")] == [200, 503]
    assert [fetch(whole, route)[0] for route in ("/healthz", "/readyz")] == [200, 200]


def test_only_the_pages_files_need_no_token(cluster):
    wrong = {"Authorization": "Bearer creel_wrong"}
    guarded = ["/metrics", "/healthz", "/readyz", "/api/v1/overview", "/api/v1/usage", "/page/x"]
    assert {fetch(cluster, route, wrong)[0] for route in guarded} == {401}
    assert {fetch(cluster, route, wrong)[0] for route in ("/", "/page/main.js")} == {200}


@pytest.fixture
def receiver():
    """A webhook that fails its first call, and keeps the bodies of the others."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.calls.append(body)
            self.send_response(503 if len(self.server.calls) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls = []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_the_webhook_hears_each_end_and_critical_finding_once(receiver, up):
    cluster = up(f"--webhook=http://127.0.0.1:{receiver.server_port}/hook")
    cluster.creel("run", "--name=<!channel>", "--", "true")
    hog = "import time; kept = b'x' * (300 << 20); time.sleep(60)"
    cluster.creel("run", "--memory=64m", "--", sys.executable, "-c", hog, check=False)
    eventually(lambda: len(receiver.calls) == 4)
    cluster.stop()
    cluster.start()
    cluster.creel("run", "--", "true")
    cluster.stop()
    refused, *calls = receiver.calls
    assert refused == calls[0]
    assert [(call["event"], call["job"]["id"]) for call in calls] == [
        ("job-ended", "1"),
        ("critical-finding", "2"),
        ("job-ended", "2"),
        ("job-ended", "3"),
    ]
    assert calls[0]["text"].startswith("Job 1 (‹!channel›), succeeded")
    assert calls[1]["finding"]["code"] == "killed-for-memory"
    assert calls[2]["job"]["state"] == "failed"


def test_a_bad_webhook_address_is_refused(shell):
    refused = shell.creel("up", "--webhook=example/hook", "--", "true", check=False)
    assert refused.returncode == 2
    assert "not an HTTP address" in refused.stderr
