"""One job of many `/bin/true` tasks, from its submission until the last is known to have ended."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import hyperqueue
import nomad
import slurm
from support import (
    CREEL,
    LOAD,
    PATIENCE_S,
    REPEATS,
    Figures,
    daemon,
    fetch,
    run,
    scratch,
    seconds_to,
    until,
)

from harness import Cluster

TRUE = "/bin/true"
# Every system does better with this many than with a slot for each core.
SLOTS = 32
TASKS = 10_000
# Slurm and Nomad would take many minutes over the others' count, so Creel meets them at this one.
FEW_TASKS = 500
# A process of its own, so that its forks do not copy the client's list of tasks.
HYPERQUEUE_CLUSTER = """
import signal, sys
from hyperqueue.cluster import LocalCluster, WorkerConfig
cluster = LocalCluster(sys.argv[1], WorkerConfig(cores=int(sys.argv[2])))
print("ready", flush=True)
signal.pause()
"""

# Takes a count of tasks, and gives the seconds that they took.
Timer = Callable[[int], float]


@contextmanager
def on_creel(folder: Path, slots: int, nodes: int = 1) -> Iterator[Timer]:
    with closing(Cluster(folder, f"--nodes={nodes}", "--memory=8g", f"--cores={slots}")) as cluster:
        assert cluster.json("nodes")[0]["enforcement"].startswith("cgroup")
        command = [CREEL, "run", "--memory=64m", "--count"]
        yield lambda count: seconds_to(run, [*command, str(count), TRUE], cluster.env)


@contextmanager
def on_hyperqueue(folder: Path, slots: int) -> Iterator[Timer]:
    def time(count: int) -> float:
        job = hyperqueue.Job(default_workdir=folder)
        for _ in range(count):
            job.program([TRUE], stdout=None, stderr=None)
        # Python's share of describing the tasks is left out of the time.
        description = job._build(client)
        connection = client.connection

        def submit_and_wait() -> None:
            failed = connection.wait_for_jobs([connection.submit_job(description)], lambda _: None)
            assert not failed

        return seconds_to(submit_and_wait)

    log = folder / "hyperqueue.log"
    with daemon([sys.executable, "-c", HYPERQUEUE_CLUSTER, folder / "server", str(slots)], log):
        until("HyperQueue", lambda: "ready" in log.read_text())
        client = hyperqueue.Client(folder / "server")
        yield time


@contextmanager
def on_hq(folder: Path, slots: int) -> Iterator[Timer]:
    """HyperQueue's own command, with no journal and no output files."""
    hq = [os.environ["HQ"], "--server-dir", str(folder / "server")]
    server, worker = folder / "server.log", folder / "worker.log"
    quiet = ["--stdout=none", "--stderr=none", f"--cwd={folder}", "--wait"]
    with daemon([*hq, "server", "start", "--host=127.0.0.1"], server):
        until("HyperQueue's server", lambda: "Version" in server.read_text())
        with daemon([*hq, "worker", "start", f"--cpus={slots}"], worker):
            run([*hq, "worker", "wait", "1"])
            yield lambda count: seconds_to(run, [*hq, "submit", f"--array=1-{count}", *quiet, TRUE])


@contextmanager
def on_slurm(folder: Path, slots: int) -> Iterator[Timer]:
    def submit_and_wait(count: int) -> None:
        array = [f"--array=1-{count}", "--output=/dev/null", f"--wrap={TRUE}"]
        job = run(["sbatch", "--parsable", *array], env).strip()
        until("Slurm's tasks", lambda: not run(["squeue", "-h"], env), 0.2, PATIENCE_S)
        states = run(["squeue", "-hr", "-t", "all", "-j", job, "-o", "%T"], env).split()
        assert states == ["COMPLETED"] * count, states

    with slurm.cluster(folder, slots) as env:
        yield lambda count: seconds_to(submit_and_wait, count)


@contextmanager
def on_nomad(folder: Path, slots: int) -> Iterator[Timer]:
    def submit_and_wait(count: int) -> None:
        name = f"job{len(fetch(f'{url}/v1/jobs'))}"
        fetch(f"{url}/v1/jobs", nomad.job(name, count))
        summary = f"{url}/v1/job/{name}/summary"
        until("Nomad's tasks", lambda: fetch(summary)["Summary"]["all"]["Complete"] == count)

    with nomad.cluster(folder, slots) as url:
        yield lambda count: seconds_to(submit_and_wait, count)


def tasks(figures: Figures) -> None:
    systems = {"Creel": on_creel, "HyperQueue in Python": on_hyperqueue}
    if os.environ.get("HQ"):
        systems["HyperQueue's hq"] = on_hq
    else:
        print("HQ names no hq binary, so HyperQueue runs only inside Python, which is slower")
    # A machine's speed drifts over minutes, so the systems take turns.
    for _ in range(REPEATS):
        seconds = seconds_to(run, [LOAD, "spawn", f"--count={TASKS}", TRUE])
        figures.add("tasks", "Bare loop", TASKS / seconds)
        for name, start in systems.items():
            with scratch() as folder, start(folder, SLOTS) as time:
                figures.add("tasks", name, TASKS / time(TASKS))
        with scratch() as folder, on_creel(folder, SLOTS, nodes=2) as time:
            figures.add("tasks on two", "Creel", TASKS / time(TASKS))
        for name, start in {"Creel": on_creel, "Slurm": on_slurm, "Nomad": on_nomad}.items():
            with scratch() as folder, start(folder, SLOTS) as time:
                figures.add("few tasks", name, FEW_TASKS / time(FEW_TASKS))
