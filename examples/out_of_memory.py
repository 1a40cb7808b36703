"""A shuffle whose combiner builds blocks that do not fit in the executors' heaps.

Spark retries such a task at the same size until the job fails. Creel gives the replacements more,
names the code that allocated, and starts the job's next run at the size that worked.
"""

from pathlib import Path

from local_cluster import SparkJob, claim, cluster

SETTINGS = {"spark.executor.instances": 6}


def deaths(job: SparkJob) -> int:
    return sum("out of" in (executor["end"] or "") for executor in job.executors())


def main() -> None:
    with cluster(nodes=2, memory="6g", cores=4) as creel:
        program = creel.compile(Path(__file__).parent / "jobs/WholeBlocks.java")

        fixed = creel.submit("blocks", program, SETTINGS | {"spark.yarn.tags": "no-growth"})
        claim(
            not fixed.succeeds() and fixed.detail()["state"] == "failed",
            f"with growth off the job fails, after {deaths(fixed)} executors ran out of memory",
        )
        fixed.print_why()

        grown = creel.submit("blocks", program, SETTINGS)
        claim(
            grown.succeeds() and deaths(grown),
            f"with growth on it finishes, though {deaths(grown)} did",
        )
        claim("Resubmitting" in grown.log.read_text(), "Spark had to compute lost map output again")
        grown.print_why()
        findings = grown.findings()
        claim(
            "WholeBlocks.addTile" in findings["out-of-memory"]["message"],
            "`why` names the allocating frame",
        )
        claim(
            "spark.executor.memory=1g" in findings["memory-grown"]["fix"], "and the setting to keep"
        )

        again = creel.submit("blocks", program, SETTINGS)
        clean = again.succeeds() and "Lost task" not in again.log.read_text()
        claim(
            clean and len(again.executors()) == 6,
            "its next run starts large and loses no executor and no task",
        )
        again.print_why()


if __name__ == "__main__":
    main()
