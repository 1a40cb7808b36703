"""Growth beyond the example's executors: drivers, gangs, native tasks, and the cap."""

import subprocess
import sys
from pathlib import Path

import pytest

from local_cluster import cluster

JOBS = Path(__file__).parent / "jobs"


def test_a_cluster_mode_driver_runs_again_with_a_larger_heap() -> None:
    with cluster(1, "4g", 4) as creel:
        settings = {"spark.executor.instances": 1, "spark.submit.deployMode": "cluster"}
        job = creel.submit(
            "driver", [*creel.compile(JOBS / "Trouble.java"), "driver-heap"], settings
        )
        assert job.succeeds()
        findings = job.findings()
        assert "Trouble.hoard" in findings["out-of-memory"]["message"]
        assert "spark.driver.memory=1g" in findings["memory-grown"]["fix"]


def test_a_gang_whose_python_outgrows_it_gets_more_overhead_and_the_same_heap() -> None:
    with cluster(2, "4g", 4) as creel:
        settings = {"spark.executor.instances": 2, "spark.yarn.tags": "gang"}
        job = creel.submit("gang", [f"{JOBS}/python_trouble.py", "barrier-then-shuffle"], settings)
        assert job.succeeds()
        findings = job.findings()
        assert "896 MB" in findings["killed-for-memory"]["message"]
        assert "spark.executor.memory=512m" in findings["memory-grown"]["fix"]


def test_a_gang_that_spark_cannot_retry_is_larger_in_its_next_run() -> None:
    with cluster(2, "4g", 4) as creel:
        settings = {"spark.executor.instances": 2, "spark.yarn.tags": "gang"}
        program = [f"{JOBS}/python_trouble.py", "barrier-result"]
        assert not creel.submit("gang", program, settings).succeeds()
        assert creel.submit("gang", program, settings).succeeds()


def test_at_the_cap_the_job_fails_with_the_whole_story() -> None:
    with cluster(1, "1408m", 4) as creel:
        job = creel.submit(
            "boundless",
            [*creel.compile(JOBS / "Trouble.java"), "boundless"],
            {"spark.executor.instances": 1},
        )
        assert not job.succeeds()
        job.print_why()
        assert job.detail()["state"] == "failed"
        assert "Trouble.hoard" in job.why()["message"]
        assert {"out-of-memory", "memory-grown", "memory-at-cap"} <= job.findings().keys()


def test_a_native_task_grows_only_if_it_may_be_retried() -> None:
    hog = ["--", sys.executable, "-c", "import time; held = b'x' * (150 << 20); time.sleep(2)"]
    with cluster(1, "1g", 1) as creel:
        with pytest.raises(subprocess.CalledProcessError):
            creel.creel("run", "--memory", "100m", *hog)
        creel.creel("run", "--memory", "100m", "--retries", "1", *hog)
        retried = next(job for job in creel.get("jobs") if job["state"] == "succeeded")
        assert "--memory 200m" in creel.creel("why", retried["id"])
