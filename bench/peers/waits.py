"""How long jobs wait on Creel and on YARN, when some of them need most of a node."""

import json
import os
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any

import psutil
from managers import DEFAULT_YARN, MANAGERS, QUICKEST_YARN, TUNED_YARN, Manager
from support import LOAD, REPEATS, Command, Figures, fetch, run, scratch

MIXED_SECONDS = 40
MIXED_FILLING_S = 5
# With all four at once, no processor would be spare.
PAIRS = [["Creel", TUNED_YARN], [DEFAULT_YARN, QUICKEST_YARN]]
# Fifty times faster than the simulated load, so the median job runs for 12 s. At twice this
# speed, YARN falls behind for want of processors.
LARGE_LOAD = ["--minutes=0.2", "--jobs=4400"]
LARGE_CLUSTER = ["--nodes=50", "--gigabytes=64", "--cores=32"]
SAMPLE_EVERY_S = 20

Job = dict[str, Any]


def sample(managers: dict[str, Manager]) -> str:
    """Tells waits that come from reservations from those that come from a lack of processors."""
    times = psutil.cpu_times_percent()
    parts = [f"processors spare {times.idle + times.nice:.0f}%"]
    for name, manager in managers.items():
        memory = fetch(f"{manager.url}/ws/v1/cluster/metrics")["clusterMetrics"]
        gigabytes = (f"{it} {memory[f'{it}MB'] >> 10}" for it in ["allocated", "reserved"])
        parts.append(f"{name}: GB {', '.join(gigabytes)}")
    return "; ".join(parts)


def play(load: str, flags: Command, names: list[str]) -> dict[str, list[Job]]:
    """The managers get the load at the same time."""
    with ExitStack() as stack, ThreadPoolExecutor(len(names)) as threads:
        managers = [
            stack.enter_context(MANAGERS[name](stack.enter_context(scratch()))) for name in names
        ]
        runs = [threads.submit(run, [LOAD, load, *it.flags(), *flags]) for it in managers]
        while wait(runs, SAMPLE_EVERY_S).not_done:
            print(sample(dict(zip(names, managers, strict=True))), file=sys.stderr, flush=True)
    played = ([json.loads(line) for line in it.result().splitlines()] for it in runs)
    return dict(zip(names, played, strict=True))


def utilisation(jobs: list[Job], begin: float, end: float) -> float:
    """Of memory, in per cent."""
    used = sum(
        job["share"] * max(0, min(start + life, end) - max(start, begin))
        for job in jobs
        for start, life in zip(job["starts"], job["lives"], strict=True)
    )
    return float(100 * used / (end - begin))


def mean_wait(jobs: list[Job], is_large: bool) -> float:
    alike = [job for job in jobs if job["is_large"] == is_large]
    return float(statistics.mean(at - job["arrives"] for job in alike for at in job["starts"]))


def mixed(figures: Figures) -> None:
    flags = ["--nodes=20", f"--seconds={MIXED_SECONDS}", "--demand=1", f"--seeds={1 + REPEATS}"]
    results = {name: jobs for pair in PAIRS for name, jobs in play("mixed", flags, pair).items()}
    for name, played in results.items():
        # The first is a warm-up.
        for number in range(1, 1 + REPEATS):
            jobs = [job for job in played if job["round"] == number]
            figures.add("mixed memory", name, utilisation(jobs, MIXED_FILLING_S, MIXED_SECONDS))
            figures.add("mixed large", name, mean_wait(jobs, True))
            figures.add("mixed small", name, mean_wait(jobs, False))


def large(figures: Figures) -> None:
    """One stream, cut into equal periods, of which the first fills the cluster and its history."""
    generator = os.environ.get("LOAD", "")
    if not os.path.isfile(generator):
        print("LOAD names no program that prints the large-job load, so that part is skipped")
        return
    with scratch() as folder:
        (folder / "trace").write_text(run([sys.executable, generator, *LARGE_LOAD]))
        # At this speed, a heartbeat of 1 s would stand for one of 50 s.
        results = play("replay", [*LARGE_CLUSTER, folder / "trace"], ["Creel", QUICKEST_YARN])
    for name, played in results.items():
        period = max(job["arrives"] for job in played) / (1 + REPEATS)
        for begin in (period * number for number in range(1, 1 + REPEATS)):
            jobs = [job for job in played if begin < job["arrives"] <= begin + period]
            figures.add("stream memory", name, utilisation(played, begin, begin + period))
            figures.add("stream large", name, mean_wait(jobs, True))
            figures.add("stream small", name, mean_wait(jobs, False))
