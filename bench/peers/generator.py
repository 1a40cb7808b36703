"""Runs the load generator's steady load, and keeps its readings."""

import json
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from managers import Manager
from support import LOAD, PATIENCE_S, until


class Generator:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process = process
        self.readings: list[dict[str, Any]] = []
        threading.Thread(target=self.gather, args=[process.stdout], daemon=True).start()

    def gather(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            self.readings.append(json.loads(line))

    def latest(self) -> dict[str, Any]:
        if self.process.poll() is not None:
            raise RuntimeError("the load generator ended")
        return self.readings[-1] if self.readings else {}

    def await_count(self, name: str, count: int) -> None:
        until(f"{count} {name}", lambda: self.latest().get(name, 0) >= count, 0.02, PATIENCE_S)


@contextmanager
def steady(manager: Manager, **load: int) -> Iterator[Generator]:
    """Begins once every master has registered."""
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in load.items()]
    command = [LOAD, "steady", *manager.flags(), *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            generator = Generator(process)
            generator.await_count("started_jobs", load.get("jobs", 0) + load.get("probes", 0))
            yield generator
        finally:
            process.kill()
