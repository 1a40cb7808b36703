"""10,000 nodes and 100,000 containers held for ten minutes, and then a crash of the manager."""

import os
import time

import psutil
from generator import Generator, steady
from managers import Manager, creel
from support import CREEL, REPEATS, Figures, fetch, run, scratch, seconds_to, until

NODES = 10_000
JOBS = 200
CONTAINERS = 100_000
HOLD_S = int(os.environ.get("HOLD_SECONDS", "600"))
DAY_MS = 86_400_000


def booked(manager: Manager) -> int:
    jobs = fetch(f"{manager.url}/api/v1/jobs")
    return sum(job["containers"] for job in jobs if job["name"] == "steady")


def hold(figures: Figures, manager: Manager, load: Generator) -> None:
    process, env = psutil.Process(manager.process.pid), manager.environment()
    job = fetch(f"{manager.url}/api/v1/jobs")[0]["id"]
    began, cpu = time.monotonic(), sum(process.cpu_times()[:2])
    while time.monotonic() < began + HOLD_S:
        time.sleep(10)
        figures.add("why", "Creel", 1000 * seconds_to(run, [CREEL, "why", job], env))
        figures.add("jobs", "Creel", 1000 * seconds_to(run, [CREEL, "jobs"], env))
    cpu = sum(process.cpu_times()[:2]) - cpu
    figures.add("held cpu", "Creel", 100 * cpu / (time.monotonic() - began))
    figures.add("held memory", "Creel", process.memory_info().rss / 2**20)
    # A node that was dropped even for a moment had to register again.
    figures.add("lost nodes", "Creel", load.latest()["registrations"] - NODES)
    assert booked(manager) == CONTAINERS


def recover(figures: Figures, crashed: Manager, load: Generator) -> None:
    until("every node to notice", lambda: load.latest()["connected_nodes"] == 0)
    began, first = time.perf_counter(), len(load.readings)
    with creel(crashed.folder, crashed) as manager:
        until("a grant", lambda: any(it["waits_ms"] for it in load.readings[first:]), 0.02)
        figures.add("restart", "Creel", time.perf_counter() - began)
        load.await_count("connected_nodes", NODES)
        until("every container", lambda: booked(manager) == CONTAINERS)
        figures.add("restart whole", "Creel", time.perf_counter() - began)
        manager.process.kill()


def scale(figures: Figures) -> None:
    jobs = {"jobs": JOBS, "width": CONTAINERS // JOBS, "life_ms": DAY_MS, "beat_ms": 1000}
    with (
        scratch() as folder,
        creel(folder) as manager,
        steady(manager, nodes=NODES, slots=16, probes=1, **jobs) as load,
    ):
        load.await_count("granted", CONTAINERS)
        hold(figures, manager, load)
        manager.process.kill()
        for _ in range(REPEATS):
            recover(figures, manager, load)
