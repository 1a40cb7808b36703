"""32 clients, each submitting one job after another. No system has a node, so nothing runs."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import nomad
import slurm
from managers import creel
from support import LOAD, REPEATS, Figures, fetch, run, scratch

CLIENTS = 32
NAME = "jobNUMBER"
CREEL_JOB = {
    "name": NAME,
    "command": ["/bin/true"],
    "resources": {"memory_mb": 64, "millicores": 1000},
}
SLURM_JOB = {
    "job": {"name": NAME, "environment": {"PATH": "/bin"}, "current_working_directory": "/"},
    "script": "#!/bin/sh\n/bin/true",
}


def post(address: str, route: str, job: object) -> tuple[int, float]:
    """Gives how many jobs were accepted, and how many a second."""
    command = [LOAD, "posts", f"--clients={CLIENTS}", "--seconds=3"]
    count, seconds = json.loads(
        run([*command, address.removeprefix("http://"), route, json.dumps(job)])
    )
    return count, count / seconds


def rate_of_commands(command: list[str], env: dict[str, str]) -> float:
    count, began = 30 * CLIENTS, time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(lambda _: run(command, env), range(count)))
    return count / (time.perf_counter() - began)


def submissions(figures: Figures) -> None:
    for _ in range(REPEATS):
        with scratch() as folder:
            with creel(folder) as manager:
                count, rate = post(manager.url, "/api/v1/jobs", CREEL_JOB)
                manager.process.kill()
            with creel(folder) as manager:
                assert fetch(f"{manager.url}/api/v1/overview")["jobs"]["waiting"] == count
            figures.add("submissions", "Creel", rate)
        with scratch() as folder, nomad.cluster(folder) as url:
            figures.add("submissions", "Nomad", post(url, "/v1/jobs", nomad.job(NAME))[1])
        with scratch() as folder, slurm.cluster(folder) as env:
            with slurm.rest_api(folder, env) as address:
                _, rate = post(str(address), "/slurm/v0.0.38/job/submit", SLURM_JOB)
                figures.add("submissions", "Slurm, REST", rate)
            rate = rate_of_commands(["sbatch", "--wrap=/bin/true"], env)
            figures.add("submissions", "Slurm, sbatch", rate)
