"""Starting, stopping and restarting a one-machine cluster."""

import contextlib
import json
import os
import resource
import signal
import socket
from pathlib import Path

from harness import CREEL, eventually, processes_mentioning


def test_up_runs_a_command_and_exits_with_its_status(shell):
    done = shell.creel("up", "--", "sh", "-c", "creel run -- echo hello; exit 5", check=False)
    assert (done.returncode, done.stdout) == (5, "hello\n")


def test_ctrl_c_leaves_no_process_and_the_next_up_goes_on(cluster):
    cluster.creel("run", "--", "echo", "kept")
    running = cluster.detach("--count", "2", "--memory", "2g", "--", "sleep", "600")
    waiting = cluster.detach("--", "true")
    cluster.await_state(running, "running")
    assert cluster.stop() == 0
    assert processes_mentioning(cluster.home) == []

    cluster.start()
    assert cluster.creel("logs", "1").stdout == "kept\n"
    assert cluster.json("why", running)["reason"] == "cluster-stopped"
    cluster.creel("wait", waiting)


def test_a_job_outlives_kill_9_of_the_manager_and_then_of_up(cluster, tmp_path):
    script = f"echo ran; until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo late; exit 3"
    log = tmp_path / "run.log"
    follower = cluster.spawn(CREEL, "run", "--", "sh", "-c", script, log=log)
    eventually(lambda: "ran" in log.read_text())
    first = cluster.manager_pid()
    os.kill(first, signal.SIGKILL)
    eventually(lambda: cluster.creel("nodes", check=False).stdout.count("ready") == 2)
    assert cluster.manager_pid() != first

    cluster.stop(signal.SIGKILL)
    (tmp_path / "go").touch()
    cluster.start()
    assert follower.wait(60) == 3
    assert log.read_text().startswith("ran\nlate\ncreel:")


def test_a_second_up_on_a_folder_is_refused_and_the_first_goes_on(cluster):
    done = cluster.creel("up", "--dir", cluster.dir, check=False, timeout=20)
    assert done.returncode == 2
    assert f"process {cluster.manager_pid()}" in done.stderr
    assert cluster.json("env", "--dir", cluster.dir)["CREEL_URL"] == cluster.url


def test_a_port_in_use_is_named(shell):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = shell.creel("up", "--port", port, "--", "true", check=False, timeout=20)
    assert done.returncode == 2
    assert f"port {port}" in done.stderr and "--port" in done.stderr


def test_the_users_own_configuration_is_kept_and_wins(cluster, tmp_path):
    theirs = tmp_path / "conf"
    theirs.mkdir()
    (theirs / "core-site.xml").write_text("<configuration/>")
    (theirs / "spark-defaults.conf").write_text("spark.yarn.report.interval 9s")
    env = cluster.env | {"HADOOP_CONF_DIR": str(theirs), "SPARK_CONF_DIR": str(theirs)}
    layered = json.loads(cluster.creel("env", "--json", env=env).stdout)
    assert (Path(layered["HADOOP_CONF_DIR"]) / "core-site.xml").read_text() == "<configuration/>"
    lines = (Path(layered["SPARK_CONF_DIR"]) / "spark-defaults.conf").read_text().splitlines()
    assert [line for line in lines if "report.interval" in line][-1].endswith(" 9s")
    assert json.loads(cluster.creel("env", "--json", env=env | layered).stdout) == layered


def test_a_bad_queue_file_leaves_the_old_queues_in_force(up, tmp_path):
    file = tmp_path / "queues.toml"
    file.write_text("[queues.etl]\n")
    cluster = up("--queues", file)

    def paths():
        return [queue["path"] for queue in cluster.json("queues")]

    file.write_text('[queues.etl]\nguarantee = "much"\n')
    assert "guarantee" in cluster.creel("queues", "reload", check=False).stderr
    assert paths() == ["root", "root.etl"]
    file.write_text("[queues.etl]\n[queues.Adhoc]\n")
    cluster.creel("queues", "reload")
    assert sorted(paths()) == ["root", "root.Adhoc", "root.etl"]


def test_completions_name_the_subcommands(shell):
    assert "queues" in shell.creel("completions", "bash").stdout


def test_a_manager_out_of_open_files_says_so_and_recovers(cluster):
    usual = resource.prlimit(cluster.manager_pid(), resource.RLIMIT_NOFILE)
    resource.prlimit(cluster.manager_pid(), resource.RLIMIT_NOFILE, (100, usual[1]))
    address = "127.0.0.1", int(cluster.url.rpartition(":")[2])
    with contextlib.ExitStack() as connections:
        for _ in range(100):
            connections.enter_context(socket.create_connection(address))
        eventually(lambda: "may open only 100 files" in cluster.log.read_text())
    assert "LimitNOFILE" in cluster.log.read_text()
    eventually(lambda: cluster.creel("run", "--", "true", check=False).returncode == 0)
