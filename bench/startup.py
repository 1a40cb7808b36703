"""Measures what a one-machine cluster costs: time to ready, idle memory, and one trivial job."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STARTS = 10
RUNS_PER_START = 20


def family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for path in lists for child in path.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def memory_mb(pids: list[int], kind: str) -> float:
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(text.split(f"\n{kind}:")[1].split()[0]) for text in rollups) / 1024


def milliseconds(command: list[str], env: dict[str, str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, env=env, check=True)
    return (time.perf_counter() - start) * 1000


def one_start(creel: str, folder: str) -> dict[str, list[float]]:
    start = time.perf_counter()
    with subprocess.Popen([creel, "up", "--dir", folder], stderr=subprocess.PIPE, text=True) as up:
        assert up.stderr
        next(line for line in up.stderr if "ready at" in line)
        ready = (time.perf_counter() - start) * 1000
        time.sleep(1.5)
        pids = family(up.pid)
        env = os.environ | {"CREEL_URL": Path(folder, "url").read_text().strip()}
        figures = {
            "creel up, to ready (ms)": [ready],
            f"idle memory of {len(pids)} processes, shared pages once (MB)": [
                memory_mb(pids, "Pss")
            ],
            "the same, shared pages in each (MB)": [memory_mb(pids, "Rss")],
            "creel run -- true (ms)": [
                milliseconds([creel, "run", "--", "true"], env) for _ in range(RUNS_PER_START)
            ],
            "true by itself (ms)": [milliseconds(["true"], env) for _ in range(RUNS_PER_START)],
        }
        up.terminate()
    return figures


def main() -> None:
    figures: dict[str, list[float]] = {}
    for _ in range(STARTS):
        with tempfile.TemporaryDirectory() as folder:
            for name, values in one_start(sys.argv[1], folder).items():
                figures.setdefault(name, []).extend(values)
    for name, values in figures.items():
        spread = f"from {min(values):.1f} to {max(values):.1f}"
        print(f"{name:<58} median {statistics.median(values):6.1f}, {spread}")


if __name__ == "__main__":
    main()
