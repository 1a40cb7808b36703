"""A Spark job whose executors each need a whole node, amid an endless stream of small jobs.

A scheduler can starve such a job, or idle the whole cluster until it fits. Creel holds one node
for each executor, and the small jobs keep the others busy.
"""

import itertools
import statistics
import time
from pathlib import Path

from local_cluster import Cluster, Json, claim, cluster

NODES, NODE_MB, EXECUTORS = 5, 1536, 2
SMALL_JOB_SECONDS = itertools.cycle([3, 7, 4, 9, 5, 8])


def top_up_small_jobs(creel: Cluster) -> None:
    for _ in range(8 - len(creel.get("jobs?state=waiting&search=small"))):
        seconds = next(SMALL_JOB_SECONDS)
        size = ["--memory", "256m", "--time-limit", f"{seconds + 2}s"]
        creel.creel("run", "--detach", "--name", "small", *size, "--", "sleep", str(seconds))


def main() -> None:
    with cluster(NODES, f"{NODE_MB}m", cores=8) as creel:
        program = creel.compile(Path(__file__).parent / "jobs/Steady.java")
        for _ in range(5):
            top_up_small_jobs(creel)
        settings = {
            "spark.executor.instances": EXECUTORS,
            "spark.executor.memory": f"{NODE_MB - 384}m",
        }
        large = creel.submit("large", [*program, "1", str(creel.folder)], settings)

        while_holding: list[list[Json]] = []
        while large.is_running():
            top_up_small_jobs(creel)
            nodes = creel.get("nodes")
            if any(
                hold["held"]["memory_mb"] == NODE_MB for node in nodes for hold in node["holds"]
            ):
                if not while_holding:
                    large.print_why()
                while_holding.append(nodes)
            time.sleep(0.2)

        sizes = [executor["resources"]["memory_mb"] for executor in large.executors()]
        claim(
            large.succeeds() and sizes == [NODE_MB] * EXECUTORS,
            f"the large job ran on {EXECUTORS} whole nodes",
        )
        claim(while_holding, "it had to wait for them, because small jobs filled the cluster")

        def is_held(node: Json) -> bool:
            return any(hold["job"] == large.id for hold in node["holds"])

        most_held = max(sum(map(is_held, nodes)) for nodes in while_holding)
        claim(most_held <= EXECUTORS, f"it held room on at most {most_held} of {NODES} nodes")
        others = [node for nodes in while_holding for node in nodes if not is_held(node)]
        busy = statistics.mean(node["running"]["memory_mb"] / NODE_MB for node in others)
        claim(busy > 0.8, f"meanwhile the other nodes were {busy:.0%} full")
        submitted = large.detail()["submitted_ms"]
        ready = max(executor["granted_ms"] for executor in large.executors())
        passed = sum(
            submitted < (job["started_ms"] or 0) < ready for job in creel.get("jobs?search=small")
        )
        seconds = (ready - submitted) / 1000
        claim(passed, f"{passed} small jobs started in the {seconds:.0f} s until it had both")


if __name__ == "__main__":
    main()
