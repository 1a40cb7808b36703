"""A throwaway cluster on this machine."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager

from .client import Client
from .errors import CreelError

#: `creel up` stops when this does, and this when our end of its input closes, however we end.
LIFELINE = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"


@contextmanager
def local_cluster(
    nodes: int = 1,
    memory: str | None = None,
    cores: float | None = None,
    *,
    queues: str | os.PathLike[str] | None = None,
    dir: str | os.PathLike[str] | None = None,
) -> Iterator[Client]:
    """Runs `creel up` on free ports, and gives a client. Leaving kills the jobs that still run.

    `client.env` has what points Spark at the cluster, and every job gets it. With `dir`, a later
    cluster goes on from this one's history.
    """
    settings = {"nodes": nodes, "memory": memory, "cores": cores, "queues": queues, "dir": dir}
    flags = [f"--{name}={value}" for name, value in settings.items() if value is not None]
    command = [_program(), "up", *flags, "--", sys.executable, "-I", "-c", LIFELINE]
    pipe = subprocess.PIPE
    # In a session of its own, it outlasts a Ctrl-C that the caller catches.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as up:
        announced = up.stdout and up.stdout.readline()
        if not announced:
            raise CreelError("`creel up` could not start, and has said why on standard error")
        theirs = json.loads(announced)
        added = {name: value for name, value in theirs.items() if os.environ.get(name) != value}
        yield Client(theirs["CREEL_URL"], token="", env=added)


def _program() -> str:
    """The wheel puts it beside the interpreter, which need not be on PATH."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    found = shutil.which("creel", path=folders)
    if not found:
        raise CreelError("there is no `creel` program here; install the wheel, or add it to PATH")
    return found
