"""Creel beside Hadoop's ResourceManager, under one load generator."""

import statistics
import time
from itertools import product

import psutil
from generator import steady
from managers import MANAGERS, TUNED_YARN
from support import REPEATS, Figures, scratch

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
# With its other two sets of settings, YARN ends fewer containers.
CHURNERS = ["Creel", TUNED_YARN]


def churn(figures: Figures) -> None:
    """The masters want half as much again as the cluster has."""
    width = NODES * SLOTS * 3 // 2 // MASTERS
    # A machine's speed drifts over minutes, so the managers take turns.
    for _, life, name in product(range(REPEATS), LIVES_MS, CHURNERS):
        with (
            scratch() as folder,
            MANAGERS[name](folder) as manager,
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
