"""`creel doctor` and `creel plan` as commands, and against what real Spark does."""

import json
import shlex
import time

import pyspark
import pytest

from harness import JOBS, QUICK_JVM, eventually

FULL_HEAP = "java.lang.OutOfMemoryError: Java heap space\n\tat Job.grow(Job.java:3)\n"
NODES = ("--nodes", "2", "--memory", "8g", "--cores", "4")


def test_the_status_says_what_the_pipeline_asked(shell, tmp_path):
    page = tmp_path / "report.html"
    read = shell.creel("doctor", "-", "--json", "--html", page, input=FULL_HEAP)
    assert json.loads(read.stdout)["findings"][0]["code"] == "out-of-memory"
    assert "Job.java:3" in page.read_text()

    def status(text):
        done = shell.creel("doctor", "-", "--fail-on", "warning", input=text, check=False)
        return done.returncode

    assert [status(FULL_HEAP), status("spark.task.cpus 1"), status("a list")] == [1, 0, 2]


def test_plan_applies_spark_defaults_under_the_command_line(shell, tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.executor.cores 2\nspark.task.cpus 4\n")
    shell.env["SPARK_CONF_DIR"] = str(tmp_path)
    assert not shell.json("plan", *NODES, "--", "job.py")["feasible"]
    assert shell.json("plan", *NODES, "--", "-c", "spark.task.cpus=1", "job.py")["task_slots"] == 4


def test_a_job_s_logs_are_read_from_the_cluster(cluster):
    job = cluster.detach("--", "sh", "-c", 'printf "$0" >&2; exit 1', FULL_HEAP)
    cluster.await_state(job, "failed")
    first = cluster.json("doctor", job)["findings"][0]
    assert first["code"] == "out-of-memory"
    assert "Job.java:3" in json.dumps(first)


def test_a_live_plan_knows_the_queue_and_the_wait(cluster):
    job = ("--", "--executor-memory", "600m", "--num-executors", "1")
    empty = cluster.json("plan", *job)
    assert empty["feasible"] and not empty["findings"]
    assert not cluster.json("plan", *job, "--queue", "absent")["feasible"]

    filler = cluster.detach("--count=2", "--memory=2g", "--time-limit=1h", "sleep", "999")
    cluster.await_state(filler, "running")
    full = cluster.json("plan", *job)
    assert full["feasible"] and full["expected_start_ms"] > empty["expected_start_ms"] + 3_000_000


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["lz4", "snappy", "lzf"])
def test_event_logs_read_in_each_of_spark_s_codecs(cluster, tmp_path, codec):
    logs = tmp_path / "logs"
    logs.mkdir()
    conf = event_log(logs) | {"spark.eventLog.compression.codec": codec}
    cluster.spark(JOBS / "shuffle.py", conf=conf)
    assert list(logs.rglob(f"*.{codec}"))
    [job] = cluster.json("jobs")
    report = cluster.json("doctor", logs, job["id"], "--fail-on", "warning")
    assert (report["app"]["tasks_ended"], report["skipped"]) == (8, [])


def event_log(folder):
    return {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": folder.as_uri(),
        "spark.executor.instances": "1",
    }


@pytest.mark.slow
def test_the_fix_for_a_full_heap_makes_the_job_pass(cluster, tmp_path):
    classes, jar, logs = tmp_path / "classes", tmp_path / "tables.jar", tmp_path / "logs"
    logs.mkdir()
    spark_jars = f"{pyspark.__path__[0]}/jars/*"
    cluster.run("javac", "-proc:none", "-cp", spark_jars, "-d", classes, JOBS / "Tables.java")
    cluster.run("jar", "cf", jar, "-C", classes, ".")
    # Creel would otherwise grow the executor by itself.
    conf = {"spark.yarn.tags": "no-growth", "spark.task.maxFailures": "1"}
    conf |= event_log(logs) | {"spark.executor.memory": "512m"}

    assert cluster.spark("--class", "Tables", jar, conf=conf, check=False).returncode != 0
    first = cluster.json("doctor", logs)["findings"][0]
    assert first["code"] == "out-of-memory"
    flags = shlex.split(first["fix"].splitlines()[0])
    assert "rows 41600" in cluster.spark(*flags, "--class", "Tables", jar, conf=conf).stdout


SIZINGS = [
    "",
    "--executor-memory 9g --executor-cores 3",
    "--executor-memory 4743M -c spark.executor.memoryOverheadFactor=0.1875",
    "-c spark.executor.memoryOverhead=700 -c spark.yarn.am.memory=700m -c spark.yarn.am.cores=2"
    " -c spark.yarn.unmanagedAM.enabled=false",
    "-c spark.yarn.executor.memoryOverhead=1g -c spark.yarn.am.memoryOverhead=200m"
    " -c spark.yarn.unmanagedAM.enabled=false",
    "-c spark.memory.offHeap.enabled=true -c spark.memory.offHeap.size=300000000",
    "-c spark.memory.offHeap.size=1g -c spark.executor.pyspark.memory=333m",
    "-c spark.executor.minMemoryOverhead=500m -c spark.dynamicAllocation.enabled=true"
    " -c spark.dynamicAllocation.minExecutors=1",
    "--deploy-mode cluster --driver-memory 5g --driver-cores 2 --executor-memory 2097152k",
    "--deploy-mode cluster -c spark.driver.memoryOverheadFactor=0.6 -c spark.executor.memory=3g"
    " --executor-memory 800m",
]


@pytest.mark.slow
@pytest.mark.parametrize("sizing", SIZINGS)
def test_planned_containers_are_those_that_spark_asks_for(up, tmp_path, sizing):
    cluster = up("--memory", "32g", "--cores", "8")
    quick = [f"--conf=spark.{jvm}.defaultJavaOptions={QUICK_JVM}" for jvm in ("driver", "yarn.am")]
    arguments = ["--master=yarn", "--num-executors=1", *quick, *sizing.split(), JOBS / "shuffle.py"]
    plan = cluster.json("plan", "--", *arguments)
    planned = {"master": plan["master"], "worker": plan["executor"]}

    def granted():
        time.sleep(1)
        history = [it for job in cluster.json("jobs") for it in cluster.job(job["id"])["history"]]
        sizes = {container["role"]: container["resources"] for container in history}
        return "worker" in sizes and {"master": None} | sizes

    submit = cluster.spawn("spark-submit", *arguments, log=tmp_path / "spark.log")
    try:
        assert eventually(granted, 300) == planned
    finally:
        submit.kill()
        submit.wait()
