"""What chains and fan-ins cost the manager, by their size, across a `kill -9` of it.

Usage: dependencies.py CREEL
"""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import creel

Shape = Callable[[Callable[..., creel.Job], creel.Job, int], creel.Job]


def chain(submit: Callable[..., creel.Job], gate: creel.Job, size: int) -> creel.Job:
    for _ in range(size):
        gate = submit(after=gate)
    return gate


def fan_in(submit: Callable[..., creel.Job], gate: creel.Job, size: int) -> creel.Job:
    return submit(after=[submit(after=gate) for _ in range(size)])


def spent(pid: int) -> tuple[float, int]:
    """Processor seconds, and bytes written to files and sockets."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    written = Path(f"/proc/{pid}/io").read_text().split()[3]
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(written)


def measure(shape: Shape, size: int, folder: Path) -> None:
    ledger, pid_file = folder / "ledger", folder / "cluster/manager.pid"
    ledger.touch()
    with creel.local_cluster(memory="4g", cores=16, dir=folder / "cluster") as client:

        def submit(after: list[creel.Job]) -> creel.Job:
            command = ["sh", "-c", f"echo $CREEL_JOB >> {ledger}"]
            return client.submit(command, memory="64m", scratch=True, after=after)

        began, wait = time.monotonic(), f"until [ -e {folder}/go ]; do sleep 0.1; done"
        last = shape(submit, client.submit(["sh", "-c", wait]), size)
        (folder / "go").touch()
        while len(ledger.read_text().split()) < size // 2:
            time.sleep(0.02)
        first_pid = int(pid_file.read_text())
        before = spent(first_pid)
        os.kill(first_pid, signal.SIGKILL)
        at_crash = len(ledger.read_text().split())
        last.wait(progress=False)
        after, seconds = spent(int(pid_file.read_text())), time.monotonic() - began
    ran = [int(job) for job in ledger.read_text().split()]
    expected = list(range(2, int(last.id) + 1))
    assert (ran if shape is chain else [*sorted(ran[:-1]), ran[-1]]) == expected, "out of order"
    assert at_crash < len(ran), "it was over before the crash"
    cpu_ms, kib = (before[0] + after[0]) * 1000 / size, (before[1] + after[1]) / 1024 / size
    print(f"| {shape.__name__} of {size:,} | {seconds:.1f} s | {cpu_ms:.2f} ms | {kib:.0f} KiB |")


if __name__ == "__main__":
    os.environ["PATH"] = f"{Path(sys.argv[1]).resolve().parent}:{os.environ['PATH']}"
    print("| Jobs | In all | Manager's processor, a job | Written, a job |\n|---|---|---|---|")
    for shape, size in [(chain, 250), (chain, 1000), (fan_in, 2500), (fan_in, 10_000)]:
        with tempfile.TemporaryDirectory() as name:
            measure(shape, size, Path(name))
