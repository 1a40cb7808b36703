"""The classes behind the `yarn` command, and Spark's own links, against Creel."""

import os
import re
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import requests
from hadoop import QUEUES, java, java_command

from harness import JOBS, eventually

CLI = "org.apache.hadoop.yarn.client.cli"
SAY = "echo good night; exec sleep 900"


def test_each_subcommand(up, tmp_path):
    cluster = up("--memory", "8g", "--cores", "8", "--queues", QUEUES)
    conf = cluster.env["HADOOP_CONF_DIR"]
    job = cluster.detach("--name", "sleeper", "--memory", "1g", "--", "sh", "-c", SAY)
    cluster.await_state(job, "running")

    def yarn(line):
        kind, *words = line.split()
        main = {"node": ["NodeCLI"], "queue": ["QueueCLI"]}.get(kind, ["ApplicationCLI", kind])
        return java(conf, f"{CLI}.{main[0]}", *main[1:], *words).stdout

    (app,) = re.findall(r"^(application_\w+)\s+sleeper\s.*RUNNING", yarn("application -list"), re.M)
    (attempt,) = re.findall(r"(appattempt_\w+)\s+RUNNING", yarn(f"applicationattempt -list {app}"))
    (container,) = re.findall(r"^(container_\w+)", yarn(f"container -list {attempt}"), re.M)
    assert "State : RUNNING" in yarn(f"container -status {container}")
    assert "good night" in java(conf, f"{CLI}.LogsCLI", "-applicationId", app).stdout
    (node,) = re.findall(r"(\S+:\d+)\s+RUNNING", yarn("node -list -showDetails"))
    assert "Memory-Used : 1024MB" in yarn(f"node -status {node}")
    assert "Current Capacity : 25.00%" in yarn("queue -status default")
    assert "root.team.b" in yarn("queue -list all")

    screen = tmp_path / "top"
    with screen.open("w") as output:
        command = java_command(conf, f"{CLI}.TopCLI", "-cols", "200", "-rows", "30")
        top = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, env=os.environ | {"TERM": "xterm"}
        )
    try:
        eventually(lambda: app in screen.read_text(), 120)
    finally:
        top.kill()
    assert "1 active" in screen.read_text() and "1 running" in screen.read_text()

    yarn(f"application -appId {app} -updatePriority 7")
    yarn(f"application -appId {app} -changeQueue b")
    status = yarn(f"application -status {app}")
    assert "Queue : root.team.b" in status and "Application Priority : 7" in status
    yarn(f"application -kill {app}")
    assert cluster.job(job)["state"] == "killed"


def test_sparks_page_and_log_links(up, tmp_path):
    cluster = up("--memory", "4g", "--cores", "4")
    conf = {"spark.ui.enabled": "true", "spark.executor.instances": "1"}
    command = cluster.spark_command("--deploy-mode", "cluster", JOBS / "idle.py", conf=conf)
    submit = cluster.spawn(*command, log=tmp_path / "submit.log")
    try:
        (job,) = eventually(lambda: [it for it in cluster.json("jobs") if it["tracking_url"]], 300)
        base = f"{cluster.url}/proxy/{job['id']}"
        page = eventually(lambda: (it := requests.get(base)).url.endswith("/jobs/") and it, 300)
        assert page.url == f"{base}/jobs/" and "Spark Jobs" in page.text
        assert page.headers["Content-Security-Policy"].startswith("sandbox")
        style = re.findall(r'href="([^"]*webui\.css)"', page.text)[0]
        assert style.startswith("/proxy/") and requests.get(cluster.url + style).ok

        def executors():
            listed = requests.get(f"{base}/api/v1/applications/{job['id']}/1/executors")
            return listed.ok and [it for it in listed.json() if it["id"] != "driver"]

        (executor,) = eventually(executors, 300)
        assert "Executor" in requests.get(executor["executorLogs"]["stderr"]).text
    finally:
        submit.kill()


def test_the_proxy_keeps_credentials_from_the_job_and_the_job_from_the_manager(cluster):
    seen = []

    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, {name.lower() for name in self.headers}))
            self.send_response(200)
            self.send_header("Set-Cookie", "planted=1")
            self.end_headers()
            self.wfile.write(b"the job's page")

    @contextmanager
    def job_with_page(url):
        command = java_command(cluster.env["HADOOP_CONF_DIR"], "RegisterPage", url)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as master:
            yield master.stdout.readline().decode().strip()

    token = cluster.creel("token", "create", "--admin", "viewer").stdout.strip()
    credentials = {"Authorization": f"Bearer {token}", "Cookie": "session=1"}
    with HTTPServer(("127.0.0.1", 0), Page) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        with job_with_page(f"127.0.0.1:{server.server_port}") as job:
            page = requests.get(f"{cluster.url}/proxy/{job}/a?b=1", headers=credentials)
        server.shutdown()
    assert page.text == "the job's page" and not page.cookies
    assert page.headers["Content-Security-Policy"].startswith("sandbox")
    ((path, headers),) = seen
    assert path == "/a?b=1" and not headers & {"authorization", "cookie"}

    with job_with_page(cluster.url) as job:
        assert requests.get(f"{cluster.url}/proxy/{job}/api/v1/tokens").status_code == 403


def test_an_ended_job_links_to_its_history_and_keeps_an_undefined_status(cluster):
    conf, history = cluster.env["HADOOP_CONF_DIR"], "127.0.0.1:9/history/a"
    command = java_command(conf, "RegisterPage", "127.0.0.1:9", history)
    job = subprocess.run(command, input="", capture_output=True, text=True).stdout.strip()
    link = requests.get(f"{cluster.url}/proxy/{job}/", allow_redirects=False)
    assert link.headers["Location"] == f"http://{history}"
    app = requests.get(f"{cluster.url}/ws/v1/cluster/apps/{job}").json()["app"]
    assert (app["state"], app["finalStatus"]) == ("FINISHED", "UNDEFINED")
    assert cluster.json("why", job)["reason"] == "no-final-status"
