"""Unmodified Spark on Creel."""

import os
import signal
import subprocess
from pathlib import Path

import pyspark
import pytest

from harness import JOBS, REPO, eventually, processes_mentioning

SUMS = "sums [(0, 166833), (1, 166167), (2, 166500)]"
JARS = Path(pyspark.__file__).parent / "jars"
CLUSTER_MODE = ("--deploy-mode", "cluster")


def only_job(cluster):
    (job,) = eventually(lambda: cluster.json("jobs"), 240)
    return job["id"]


def start_sleeping(cluster, folder, *flags, conf=None):
    """Gives the submitter and its job, once both tasks run."""
    command = cluster.spark_command(*flags, JOBS / "sleeping.py", folder, conf=conf)
    submitter = cluster.spawn(*command, log=folder / "submit.log")
    eventually(lambda: len(list(folder.glob("task*"))) == 2 or submitter.poll() is not None, 240)
    assert submitter.poll() is None, (folder / "submit.log").read_text()
    return submitter, only_job(cluster)


def processes_of(job):
    return processes_mentioning(job.replace("application", ""))


def test_a_shuffle_in_client_mode_runs_on_both_nodes(up):
    cluster = up("--nodes", "2", "--memory", "1g", "--cores", "2")
    done = cluster.spark(JOBS / "shuffle.py")
    assert SUMS in done.stdout
    assert "uploading libraries" not in done.stderr
    job = cluster.job(only_job(cluster))
    assert job["state"] == "succeeded"
    assert {container["node"] for container in job["history"]} == {"node1", "node2"}


def test_a_shuffle_in_cluster_mode_runs_on_both_nodes(cluster):
    cluster.spark(*CLUSTER_MODE, JOBS / "shuffle.py")
    job = only_job(cluster)
    cluster.creel("wait", job)
    assert SUMS in cluster.creel("logs", job, "--file", "stdout").stdout
    assert {container["node"] for container in cluster.job(job)["history"]} == {"node1", "node2"}


def test_a_failing_drivers_own_error_reaches_the_submitter_and_it_is_not_rerun(cluster):
    few = {"spark.executor.instances": "1"}
    done = cluster.spark(*CLUSTER_MODE, JOBS / "failing.py", conf=few, check=False)
    assert done.returncode != 0
    assert "ValueError: the ledger is off by 42" in done.stderr
    job = cluster.job(only_job(cluster))
    assert (job["state"], job["attempt"]) == ("failed", 1)


def test_a_killed_job_leaves_no_process_and_no_charge(cluster, tmp_path):
    submitter, job = start_sleeping(cluster, tmp_path, *CLUSTER_MODE)
    assert len(processes_of(job)) >= 3
    cluster.creel("kill", job)
    assert processes_of(job) == []
    assert cluster.charged_mb() == 0
    assert submitter.wait(60) != 0
    assert "killed it" in (tmp_path / "submit.log").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--conf", "spark.executor.memory=9g"), "comes closest has 2 GB"),
        (("--queue", "nowhere"), "choose one of: root.default"),
        (("--conf", "spark.yarn.tags=gang=9"), "room for only 3"),
    ],
)
def test_spark_prints_why_a_job_is_refused(cluster, flags, cause):
    done = cluster.spark(*CLUSTER_MODE, *flags, JOBS / "shuffle.py", check=False)
    assert done.returncode != 0
    assert cause in done.stderr
    assert cluster.json("jobs") == []


def test_spark_prints_why_it_waits_when_its_master_would_fit_and_no_executor(up, tmp_path):
    cluster = up("--memory", "3g", "--cores", "4")
    hog = cluster.detach("--memory", "2g", "--name", "hog", "--", "sleep", "600")
    log = tmp_path / "submit.log"
    submitter = cluster.spawn(*cluster.spark_command(*CLUSTER_MODE, JOBS / "shuffle.py"), log=log)
    eventually(lambda: "diagnostics:" in log.read_text() and "user:" in log.read_text(), 120)
    job = cluster.json("jobs")[-1]
    assert (job["state"], job["containers"]) == ("waiting", 0)
    assert cluster.json("why", job["id"])["blocked_by"] == [hog]
    assert "(hog)" in log.read_text()
    cluster.creel("kill", job["id"])
    submitter.wait(60)


@pytest.mark.slow
def test_a_client_that_vanishes_gives_its_room_back(cluster, tmp_path):
    submitter, job = start_sleeping(cluster, tmp_path)
    submitter.kill()
    cluster.await_state(job, "failed")
    assert cluster.json("why", job)["reason"] == "client-vanished"
    eventually(lambda: cluster.charged_mb() == 0)


@pytest.mark.slow
def test_a_master_killed_from_outside_gets_a_second_attempt(cluster, tmp_path):
    submitter, job = start_sleeping(cluster, tmp_path, *CLUSTER_MODE)
    masters = processes_mentioning("org.apache.spark.deploy.yarn.ApplicationMaster")
    os.kill(min(set(masters) & set(processes_of(job))), signal.SIGKILL)
    eventually(lambda: cluster.job(job)["attempt"] == 2)
    (tmp_path / "release").touch()
    assert submitter.wait(240) == 0
    assert "total 3" in cluster.creel("logs", job, "--file", "stdout").stdout


@pytest.mark.slow
def test_dynamic_allocation_grows_and_gives_back_under_a_managed_master(cluster, tmp_path):
    conf = {
        "spark.yarn.unmanagedAM.enabled": "false",
        "spark.executor.instances": "0",
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.executorIdleTimeout": "1s",
        "spark.dynamicAllocation.maxExecutors": "2",
    }
    job_file = tmp_path / "then_idle.py"
    idle = "    while not (folder / 'end').exists():\n        time.sleep(0.1)\n"
    job_file.write_text((JOBS / "sleeping.py").read_text() + idle)
    command = cluster.spark_command(job_file, tmp_path, conf=conf)
    submitter = cluster.spawn(*command, log=tmp_path / "submit.log")
    job = only_job(cluster)
    eventually(lambda: len(list(tmp_path.glob("task*"))) == 2, 240)
    assert cluster.job(job)["containers"] == 3
    (tmp_path / "release").touch()
    eventually(lambda: cluster.job(job)["containers"] == 1, 60)
    (tmp_path / "end").touch()
    assert submitter.wait(60) == 0
    cluster.await_state(job, "succeeded")


@pytest.mark.slow
def test_a_jar_job(cluster, tmp_path):
    cluster.run("javac", "-proc:none", "-cp", f"{JARS}/*", "-d", tmp_path / "c", JOBS / "Sums.java")
    cluster.run("jar", "cf", tmp_path / "sums.jar", "-C", tmp_path / "c", ".")
    assert "sums {0=6, 1=4}" in cluster.spark("--class", "Sums", tmp_path / "sums.jar").stdout


@pytest.mark.slow
def test_xgboost_trains_with_two_workers_as_a_gang(cluster):
    done = cluster.spark(JOBS / "training.py", conf={"spark.yarn.tags": "gang"})
    assert "wrong 0" in done.stdout
    assert cluster.job(only_job(cluster))["gang"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["client", "cluster"])
def test_spark_3_5(cluster, mode):
    older = REPO / ".cache/spark35/bin"
    env = cluster.env | {"PATH": f"{older}:{cluster.env['PATH']}"}
    env["PYSPARK_PYTHON"] = str(older / "python")
    command = cluster.spark_command("--deploy-mode", mode, JOBS / "shuffle.py")
    printed = cluster.run(*command, env=env, stdin=subprocess.DEVNULL)
    logs = cluster.creel("logs", only_job(cluster)).stdout
    assert "Running Spark version 3.5" in printed.stderr + logs
    assert SUMS in printed.stdout + logs
