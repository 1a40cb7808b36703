"""Creel beside Hadoop's ResourceManager, under one load generator."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import product
from typing import Any

import psutil
from generator import steady
from managers import MANAGERS
from support import LOAD, REPEATS, Figures, run, scratch

NODES = 2000
SLOTS = 16
MASTERS = 200
# Long enough for the JVM to compile its busy code.
WARM_UP_S = 25
CHURN_WARM_UP_S = 40
# The shorter leaves the manager as the limit. With the longer, the nodes cannot end more than
# 126,000 containers a second, whatever the manager.
LIVES_MS = [50, 200]
WINDOW_S = 8
MIXED_SECONDS = 40


def churn(figures: Figures) -> None:
    """The masters want half as much again as the cluster has."""
    width = NODES * SLOTS * 3 // 2 // MASTERS
    # A machine's speed drifts over minutes, so the managers take turns.
    for _, life, (name, start) in product(range(REPEATS), LIVES_MS, MANAGERS.items()):
        with (
            scratch() as folder,
            start(folder) as manager,
            steady(
                manager, nodes=NODES, slots=SLOTS, jobs=MASTERS, width=width, life_ms=life
            ) as load,
        ):
            process = psutil.Process(manager.process.pid)
            time.sleep(CHURN_WARM_UP_S)
            first, cpu = load.latest(), sum(process.cpu_times()[:2])
            time.sleep(WINDOW_S)
            last, cpu = load.latest(), sum(process.cpu_times()[:2]) - cpu
            finished = last["finished"] - first["finished"]
            figures.add(f"containers {life}", name, finished / (last["at"] - first["at"]))
            figures.add(f"cpu {life}", name, cpu * 1e6 / max(finished, 1))
            figures.add(f"memory {life}", name, process.memory_info().rss / 2**20)


def latency(figures: Figures) -> None:
    for name, start in MANAGERS.items():
        with (
            scratch() as folder,
            start(folder) as manager,
            steady(manager, nodes=NODES, slots=SLOTS, probes=8) as load,
        ):
            time.sleep(WARM_UP_S)
            for _ in range(REPEATS):
                first = len(load.readings)
                time.sleep(WINDOW_S)
                waits = [wait for reading in load.readings[first:] for wait in reading["waits_ms"]]
                figures.add("grant median", name, statistics.median(waits))
                figures.add(
                    "grant", name, statistics.quantiles(waits, n=100, method="inclusive")[98]
                )


def startup(figures: Figures) -> None:
    for name, start in MANAGERS.items():
        for _ in range(REPEATS):
            with scratch() as folder, start(folder) as manager:
                figures.add("ready", name, manager.seconds_to_ready * 1000)


def utilisation(jobs: list[dict[str, Any]]) -> float:
    """Of memory, in per cent, from when the cluster has had time to fill until arrivals stop."""
    begin, end = 5, MIXED_SECONDS
    used = sum(
        job["share"] * max(0, min(start + life, end) - max(start, begin))
        for job in jobs
        for start, life in zip(job["starts"], job["lives"], strict=True)
    )
    return float(100 * used / (end - begin))


def mixed(figures: Figures) -> None:
    """This load leaves the processors all but idle, so the managers get it at the same time."""
    load = ["--nodes=20", f"--seconds={MIXED_SECONDS}", "--demand=1", f"--seeds={1 + REPEATS}"]
    with ExitStack() as stack, ThreadPoolExecutor(len(MANAGERS)) as threads:
        folders = {name: stack.enter_context(scratch()) for name in MANAGERS}
        managers = [stack.enter_context(start(folders[name])) for name, start in MANAGERS.items()]
        outputs = list(threads.map(lambda it: run([LOAD, "mixed", *it.flags(), *load]), managers))
    for name, output in zip(MANAGERS, outputs, strict=True):
        played = [json.loads(line) for line in output.splitlines()]
        # The first is a warm-up.
        for seed in range(1, 1 + REPEATS):
            jobs = [job for job in played if job["seed"] == seed]
            figures.add("utilisation", name, utilisation(jobs))
            for size, is_large in [("large", True), ("small", False)]:
                alike = [job for job in jobs if job["is_large"] == is_large]
                waits = [start - job["arrives"] for job in alike for start in job["starts"]]
                figures.add(f"{size} wait", name, statistics.mean(waits))
