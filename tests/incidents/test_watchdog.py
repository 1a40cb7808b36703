"""What the watchdog says of real Spark jobs, and what it leaves unsaid."""

import re
import time
from pathlib import Path

from local_cluster import SparkJob, cluster, wait_for

JOBS = Path(__file__).parent / "jobs"
TWO_EXECUTORS = {"spark.executor.instances": 2}
# The driver is then a container too, and is watched while it waits on its executors.
CLUSTER_MODE = TWO_EXECUTORS | {"spark.submit.deployMode": "cluster"}
ALARMS = {"stall", "gc-thrash"}


def assert_no_alarm(job: SparkJob) -> None:
    # A finding stays on record, so one look at the end sees any that was ever raised.
    assert job.succeeds()
    assert not ALARMS & job.findings().keys()


def test_a_healthy_logistic_regression_raises_nothing() -> None:
    with cluster(2, "3g", 4) as creel:
        assert_no_alarm(
            creel.submit("regression", [f"{JOBS}/python_trouble.py", "regression"], TWO_EXECUTORS)
        )


def test_a_skewed_but_busy_job_and_its_waiting_driver_raise_nothing() -> None:
    with cluster(2, "4g", 4) as creel:
        java = creel.submit("java", [*creel.compile(JOBS / "Trouble.java"), "skew"], CLUSTER_MODE)
        python = creel.submit("python", [f"{JOBS}/python_trouble.py", "skew"], CLUSTER_MODE)
        assert_no_alarm(java)
        assert_no_alarm(python)


def test_an_idle_shell_is_named_as_idle_and_raises_no_alarm() -> None:
    with cluster(2, "2g", 4) as creel:
        creel.environment["PYSPARK_DRIVER_PYTHON_OPTS"] = "-i"  # Its input is no terminal.
        shell = creel.submit("shell", [], TWO_EXECUTORS, launcher="pyspark")
        assert shell.process.stdin
        shell.process.stdin.write(b"print('COUNTED', sc.range(8).count())\n")
        shell.process.stdin.flush()
        shell.wait_for_output("COUNTED 8")
        time.sleep(60)
        assert (
            "2 executors"
            in wait_for("idleness", lambda: shell.findings().get("idle-executors"))["message"]
        )
        shell.process.stdin.close()
        assert_no_alarm(shell)


def test_thrash_is_reported_in_time_and_ended_and_the_job_finishes() -> None:
    with cluster(1, "4g", 4) as creel:
        job = creel.submit(
            "thrash",
            [*creel.compile(JOBS / "Trouble.java"), "thrash"],
            {"spark.executor.instances": 1},
        )
        wait_for("thrash", lambda: "gc-thrash" in job.findings() or not job.is_running())
        reported = time.time()
        assert job.succeeds()
        began = min(map(int, re.findall(r"CROWDED (\d+)", creel.creel("logs", job.id)))) / 1000
        print(f"thrash was reported {reported - began:.0f} s after it began")
        job.print_why()
        assert reported - began < 30
        findings = job.findings()
        assert "Trouble.crowd" in findings["gc-thrash"]["message"]
        assert "memory-grown" in findings and "stall" not in findings
