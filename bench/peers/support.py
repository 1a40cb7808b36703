"""What every measurement needs: folders, servers, a clock, and a place for its figures."""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

REPO = Path(__file__).resolve().parents[2]
CREEL = os.environ.get("CREEL_BINARY", str(REPO / "target/release/creel"))
LOAD = str(Path(CREEL).with_name("creel-load"))
REPEATS = 3
PATIENCE_S = 1200
# A peer that sees no control groups leaves the machine's alone, and pays for no enforcement.
WITHOUT_CGROUPS = [
    *["unshare", "--mount", "sh", "-c"],
    *['umount --recursive /sys/fs/cgroup && exec "$@"', "-"],
]

Command = Sequence[str | Path]


@dataclass
class Figures:
    """Every repeat's value, by measure and then by system."""

    values: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    def add(self, measure: str, system: str, value: float) -> None:
        print(f"{measure}: {system}: {value:.6g}", file=sys.stderr, flush=True)
        self.values.setdefault(measure, {}).setdefault(system, []).append(value)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="creel-peers-") as folder:
        yield Path(folder)


@contextmanager
def daemon(
    command: Command, log: Path, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("a") as output:
        process = subprocess.Popen(
            command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    except Exception as error:
        raise RuntimeError(f"the end of {log.name}:\n{log.read_text()[-3000:]}") from error
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
        process.wait()


def run(command: Command, env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE_S)
    if done.returncode != 0:
        raise RuntimeError(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout


def seconds_to(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def until(
    what: str, probe: Callable[[], object], pause: float = 0.1, patience: float = 120
) -> None:
    deadline = time.monotonic() + patience
    while True:
        # A server that is starting refuses connections.
        with suppress(OSError):
            if probe():
                return
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)


def fetch(url: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    headers = {"Accept": "application/json", "Content-Type": "application/json"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, data, headers)) as response:
        return json.load(response)
