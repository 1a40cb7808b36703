"""Five tasks of twenty wait for ever on a service that never answers.

Spark shows them as running and says nothing. Creel sees executors with work and no activity,
takes thread dumps, and says where the tasks are stuck, and that GC is not to blame.
"""

import time
from pathlib import Path

from local_cluster import claim, cluster, wait_for


def main() -> None:
    with cluster(nodes=2, memory="2g", cores=8) as creel:
        program = creel.compile(Path(__file__).parent / "jobs/SilentService.java")
        job = creel.submit(
            "lookups", program, {"spark.executor.instances": 2, "spark.executor.cores": 4}
        )
        job.wait_for_output("IGNORING")
        began = time.monotonic()

        wait_for("a stall to be reported", lambda: job.findings().get("stall"))
        seconds = time.monotonic() - began

        def blocked_tasks() -> int:
            evidence = [line for it in job.why()["findings"] for line in it["evidence"]]
            return sum("SilentService.lookUp" in line for line in evidence)

        wait_for(
            "the other executor's report",
            lambda: blocked_tasks() == 5 or time.monotonic() - began > 60,
        )
        job.print_why()
        claim(seconds < 60, f"the stall was reported {seconds:.0f} s after the first task blocked")
        claim(blocked_tasks() == 5, "with the stacks of all 5 blocked tasks")
        claim("gc-thrash" not in job.findings(), "and not as thrash")
        claim(job.is_running(), "the job goes on: ending stalls is for the job to ask")


if __name__ == "__main__":
    main()
