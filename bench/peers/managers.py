"""The managers that speak YARN's protocols: Creel's, and Hadoop's under three sets of settings."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hadoop import OPENS, free_port, is_listening, resource_manager, write_settings
from support import CREEL, daemon, until

QUIET_JVM = [
    OPENS,
    "-Xmx2g",
    "-XX:+UseParallelGC",
    f"-Dlog4j.configuration=file:{Path(__file__).with_name('quiet.properties')}",
]


@dataclass
class Manager:
    process: subprocess.Popen[bytes]
    folder: Path
    url: str
    # For clients, masters and nodes.
    ports: tuple[int, int, int]
    seconds_to_ready: float

    def flags(self) -> list[str]:
        names = ["clients", "masters", "tracker"]
        return [f"--{name}=127.0.0.1:{port}" for name, port in zip(names, self.ports, strict=True)]

    def environment(self) -> dict[str, str]:
        return os.environ | {"CREEL_URL": self.url, "HADOOP_CONF_DIR": str(self.folder)}


@contextmanager
def creel(folder: Path, earlier: Manager | None = None) -> Iterator[Manager]:
    http = int(earlier.url.rpartition(":")[2]) if earlier else free_port()
    rpc = earlier.ports[0] if earlier else free_port()
    # The manager writes this file once it has loaded its state and its ports answer.
    (folder / "url").unlink(missing_ok=True)
    start = time.perf_counter()
    command = [CREEL, "manager", f"--dir={folder}", f"--port={http}", f"--rpc-port={rpc}"]
    with daemon(command, folder / "manager.log") as process:
        until("Creel", lambda: (folder / "url").exists() and is_listening(rpc), pause=0.001)
        ready = time.perf_counter() - start
        yield Manager(process, folder, f"http://127.0.0.1:{http}", (rpc, rpc, rpc), ready)


@contextmanager
def yarn(folder: Path, heartbeat_ms: int | None = None) -> Iterator[Manager]:
    """With a heartbeat given: asynchronous scheduling, no logging, and a throughput collector."""
    queues: dict[str, object] = {"root.queues": "default", "root.default.capacity": 100}
    settings: dict[str, object] = {
        "yarn.scheduler.maximum-allocation-mb": 64 << 10,
        "yarn.scheduler.maximum-allocation-vcores": 32,
    }
    if heartbeat_ms:
        queues |= {
            "schedule-asynchronously.enable": "true",
            "maximum-am-resource-percent": 1,
            "per-node-heartbeat.maximum-offswitch-assignments": 100,
        }
        settings["yarn.resourcemanager.nodemanagers.heartbeat-interval-ms"] = heartbeat_ms
    named = {f"yarn.scheduler.capacity.{name}": value for name, value in queues.items()}
    write_settings(folder / "capacity-scheduler.xml", named)
    start = time.perf_counter()
    with resource_manager(folder, settings, QUIET_JVM if heartbeat_ms else [OPENS]) as (
        process,
        at,
    ):
        ports = at["address"], at["scheduler.address"], at["resource-tracker.address"]
        url = f"http://127.0.0.1:{at['webapp.address']}"
        yield Manager(process, folder, url, ports, time.perf_counter() - start)


Starter = Callable[[Path], AbstractContextManager[Manager]]

DEFAULT_YARN = "YARN, defaults"
TUNED_YARN = "YARN, tuned, 1 s heartbeat"
QUICKEST_YARN = "YARN, tuned, 100 ms heartbeat"
YARNS: dict[str, Starter] = {
    DEFAULT_YARN: yarn,
    TUNED_YARN: partial(yarn, heartbeat_ms=1000),
    QUICKEST_YARN: partial(yarn, heartbeat_ms=100),
}
MANAGERS: dict[str, Starter] = {"Creel": creel, **YARNS}
