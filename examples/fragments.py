"""Two Spark jobs on 2 nodes of 12 cores, each with two executors that take a quarter of the memory.

Where a dead executor's cores come back piecemeal, each piece brings a whole executor's memory,
until one job has it all. Creel replaces an executor whole or not at all.
"""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from local_cluster import Json, claim, cluster, wait_for

KILLS = 10
EXECUTOR = {"memory_mb": 896, "millicores": 3000}
SETTINGS = {
    "spark.executor.instances": 2,
    "spark.executor.cores": 3,
    "spark.executor.maxNumFailures": 100,
    "spark.task.maxFailures": 100,
}


def kill_executors(pid_folder: Path) -> None:
    killed: set[int] = set()
    for _ in range(KILLS):
        alive = wait_for(
            "an executor", lambda: {int(file.name) for file in pid_folder.iterdir()} - killed
        )
        killed.add(victim := min(alive))
        os.kill(victim, signal.SIGKILL)
        wait_for("its replacement", lambda: len(list(pid_folder.iterdir())) == len(killed) + 2)


def most_at_once(executors: list[Json]) -> int:
    def holds_room(executor: Json, moment: int) -> bool:
        return bool(executor["granted_ms"] <= moment < (executor["finished_ms"] or moment + 1))

    return max(
        sum(holds_room(other, each["granted_ms"]) for other in executors) for each in executors
    )


def main() -> None:
    with cluster(nodes=2, memory="1900m", cores=12) as creel, ThreadPoolExecutor() as background:
        program = creel.compile(Path(__file__).parent / "jobs/Steady.java")
        pid_folder = creel.folder / "pids"
        pid_folder.mkdir()
        long = creel.submit("long", [*program, "3600", str(pid_folder)], SETTINGS)
        long.wait_for_output("WORKING")

        killing = background.submit(kill_executors, pid_folder)
        while not killing.done():
            short = creel.submit("short", [*program, "1", str(creel.folder)], SETTINGS)
            claim(
                short.succeeds() and len(short.executors()) == 2,
                f"the short job ran on its 2 executors ({short.id})",
            )
        killing.result()

        long.print_why()
        executors = long.executors()
        claim(
            long.is_running() and len(executors) == KILLS + 2,
            f"the long job lost {KILLS} executors and got {KILLS} more",
        )
        claim(
            all(each["resources"] == EXECUTOR for each in executors),
            "every one had 3 cores and 896 MB",
        )
        claim(most_at_once(executors) == 2, "it never held more than 2 at once")


if __name__ == "__main__":
    main()
