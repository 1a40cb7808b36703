"""Two XGBoost trainings, submitted together, that each need three of the cluster's four nodes.

Training needs all its workers at once, so with two nodes each both would hang until they time out.
Tagged `gang`, a job gets all its executors or none.
"""

from pathlib import Path

from local_cluster import claim, cluster, wait_for

WORKERS = 3
SETTINGS = {
    "spark.yarn.tags": "gang",
    "spark.executor.instances": WORKERS,
    "spark.executor.cores": 2,
    "spark.task.cpus": 2,
    "spark.executor.memoryOverhead": "640m",
}


def main() -> None:
    # A node has room for one executor.
    with cluster(nodes=4, memory="2g", cores=2) as creel:
        program = [str(Path(__file__).parent / "jobs/train_xgboost.py"), str(WORKERS)]
        jobs = [creel.submit(name, program, SETTINGS) for name in ("first", "second")]

        waiting = wait_for(
            "one to wait for the other", lambda: [job for job in jobs if job.why()["blocked_by"]]
        )[0]
        waiting.print_why()
        running = next(job for job in jobs if job is not waiting)
        claim(waiting.why()["blocked_by"] == [running.id], "one waits, and is told for whom")
        claim(waiting.detail()["containers"] == 0, "it runs nothing until all of it fits")
        for job in (running, waiting):
            trained = job.succeeds() and "TRAINED" in job.log.read_text()
            claim(
                trained and len(job.executors()) == WORKERS,
                f"{job.id} trained with {WORKERS} workers on exactly {WORKERS} executors",
            )


if __name__ == "__main__":
    main()
