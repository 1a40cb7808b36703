"""Measures the CPU that a node spends watching 100 JVMs."""

import os
import subprocess
import time
from pathlib import Path

from local_cluster import QUICK_JVM, cluster, wait_for

JVMS, SECONDS = 100, 72


def cpu_seconds(pids: list[int]) -> float:
    stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def main() -> None:
    with cluster(1, "32g", JVMS) as creel:
        subprocess.check_call(
            ["javac", "-d", creel.folder, Path(__file__).parent / "IdleExecutor.java"]
        )
        java = [
            "java",
            QUICK_JVM,
            "-cp",
            str(creel.folder),
            "org.apache.spark.lookalike.IdleExecutor",
        ]
        job = creel.creel("run", "--detach", "--count", str(JVMS), "--memory", "256m", "--", *java)

        def all_are_watched() -> bool:
            usages = [container["usage"] for container in creel.get(f"jobs/{job}")["history"]]
            return sum(bool(it and it["jvm"] and it["activity"] == "idle") for it in usages) == JVMS

        wait_for("every JVM to be seen idle", all_are_watched)
        pids = [
            creel.pid,
            *(int(file.read_text()) for file in creel.folder.rglob("supervisor.pid")),
        ]
        before = cpu_seconds(pids)
        time.sleep(SECONDS)
        share = (cpu_seconds(pids) - before) / SECONDS
        enforcement = creel.get("nodes")[0]["enforcement"]
        print(
            f"Watching {JVMS} JVMs with {enforcement}: {share:.2%} of a core, agent and supervisor"
        )


if __name__ == "__main__":
    main()
