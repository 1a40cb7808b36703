"""The operator under Airflow's own API server, scheduler and workers."""

import contextlib
import json
import os
import signal
import socket
import sqlite3
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from harness import REPO, Client, eventually

AIRFLOW = os.environ.get("CREEL_AIRFLOW", "")
PATIENCE_S = 400

pytestmark = pytest.mark.skipif(not AIRFLOW, reason="`make test-airflow` sets CREEL_AIRFLOW")


class Airflow(Client):
    def __init__(self, cluster, home):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.home, port = home, free.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        (home / "dags").mkdir(parents=True)
        (home / "dags/nightly.py").write_text(Path(__file__).with_name("nightly.py").read_text())
        token = cluster.creel("token", "create", "airflow").stdout.strip()
        settings = {
            "CORE__LOAD_EXAMPLES": "False",
            "CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "CORE__PARALLELISM": "4",
            "CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
            "API__HOST": "127.0.0.1",
            "API__PORT": str(port),
            "API__BASE_URL": self.url,
            "WORKERS__MIN_HEARTBEAT_INTERVAL": "2",
        }
        own = {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW_CONN_CREEL": json.dumps({"host": cluster.url, "password": token}),
            "PYTHONPATH": str(REPO / "python"),
            "PATH": f"{Path(AIRFLOW).parent}:{os.environ['PATH']}",
            "no_proxy": "127.0.0.1",
        }
        env = {name: value for name, value in cluster.env.items() if name != "CREEL_URL"}
        super().__init__(env | own | {f"AIRFLOW__{name}": it for name, it in settings.items()})

    def start(self):
        self.run(AIRFLOW, "db", "migrate")
        self.run(AIRFLOW, "dags", "reserialize")
        for service in (["api-server"], ["scheduler", "--skip-serve-logs"]):
            log = self.home / f"{service[0]}.log"
            self.spawn(AIRFLOW, *service, log=log, start_new_session=True)
        self.token = ""
        self.token = eventually(self.sign_in, PATIENCE_S)

    def sign_in(self):
        with contextlib.suppress(OSError):
            return self.call("GET", "/auth/token")["access_token"]

    def call(self, method, path, body=None):
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.token}"}
        request = Request(
            self.url + path, body and json.dumps(body).encode(), headers, method=method
        )
        with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
            return json.load(answer)

    def task(self, name):
        with contextlib.closing(sqlite3.connect(self.home / "airflow.db", timeout=60)) as store:
            query = "select state, try_number, pid from task_instance where task_id = ?"
            return store.execute(query, [name]).fetchone()

    def await_task(self, name, state, tries):
        eventually(lambda: self.task(name)[:2] == (state, tries), PATIENCE_S)

    def log(self, name, attempt):
        files = (self.home / "logs").glob(f"*/*/task_id={name}/attempt={attempt}.log")
        lines = [line for file in files for line in file.read_text().splitlines(keepends=True)]
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def said(self, name, attempt):
        return [line["event"] for line in self.log(name, attempt)]

    def close(self):
        for process in self.spawned:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.mark.timeout(1800)
def test_a_dag_streams_fails_reattaches_and_is_stopped(cluster, tmp_path):
    def jobs(task):
        return [it["state"] for it in cluster.json("jobs") if it["name"] == f"nightly.{task}"]

    with contextlib.closing(Airflow(cluster, tmp_path / "airflow")) as airflow:
        airflow.start()
        dag = "/api/v2/dags/nightly"
        airflow.call("POST", f"{dag}/dagRuns", {"dag_run_id": "tonight", "logical_date": None})

        airflow.await_task("greet", "success", 1)
        assert "[copy 1] hello from tonight, copy 1, secret=." in airflow.said("greet", 1)

        airflow.await_task("fail", "failed", 2)
        assert jobs("fail") == ["failed", "failed"]
        assert "exited with status 3" in json.dumps(airflow.log("fail", 2))

        airflow.await_task("late", "failed", 1)
        eventually(lambda: jobs("late") == ["killed"])

        eventually(lambda: "begun" in airflow.said("survive", 1), PATIENCE_S)
        os.kill(airflow.task("survive")[2], signal.SIGKILL)
        eventually(lambda: "begun" in airflow.said("survive", 2), PATIENCE_S)
        (airflow.home / "go").touch()
        airflow.await_task("survive", "success", 2)
        assert jobs("survive") == ["succeeded"] and "finished" in airflow.said("survive", 2)

        assert jobs("stop") == ["running"]
        airflow.call("PATCH", f"{dag}/dagRuns/tonight/taskInstances/stop", {"new_state": "failed"})
        eventually(lambda: jobs("stop") == ["killed"], PATIENCE_S)

        cleared = {"dry_run": False, "only_failed": False, "task_ids": ["greet"]}
        airflow.call("POST", f"{dag}/clearTaskInstances", cleared | {"dag_run_id": "tonight"})
        airflow.await_task("greet", "success", 2)
        assert jobs("greet") == ["succeeded", "succeeded"]
    assert {job["user"] for job in cluster.json("jobs")} == {"airflow"}
