"""One job: waiting for it, reading it, explaining it and changing it."""

import base64
import codecs
import collections
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, cast

from . import units
from .connection import RETRY_EVERY_S, Connection
from .errors import JobFailed, Unreachable
from .progress import Meter, is_watched
from .shapes import Duration, JobDetail, JobInfo, Progress, State, Why

ASK_EVERY_S = 30
SHOW_EVERY_S = 1
#: A longer line is passed on unfinished rather than kept.
LONGEST_LINE = 64 << 10


@dataclass(frozen=True)
class Output:
    """One line, with its line end if it had one."""

    #: `copy 3`, `master` or `worker`.
    role: str
    container: str
    #: `stdout`, `stderr` or another log; `creel` for Creel's own word.
    file: str
    text: str


class Job:
    """Get one from a `Client`. Whatever can change is asked of the manager each time."""

    def __init__(self, connection: Connection, info: JobInfo) -> None:
        self._connection = connection
        self.id, self.name = info["id"], info["name"]
        #: Unlike a number, this never names a job of another cluster.
        self.application_id = info["application_id"]
        #: As it was when this object was made.
        self.first_seen = info
        #: After `rerun(dependents=True)`, the jobs that are to follow this one.
        self.dependents: list[Job] = []

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.name!r}>"

    def info(self) -> JobDetail:
        return cast(JobDetail, self._call("GET", "/jobs/{id}", query={"limit": 0}))

    @property
    def state(self) -> State:
        return self.info()["state"]

    @property
    def progress(self) -> Progress | None:
        """How many copies are done, failed, running and waiting. None for a YARN job."""
        return self.info()["progress"]

    @property
    def failed_indices(self) -> list[int]:
        return units.read_indices(self.info()["failed_indices"])

    def why(self) -> Why:
        return cast(Why, self._call("GET", "/jobs/{id}/why"))

    def wait(
        self, timeout: float | None = None, *, check: bool = True, progress: bool | None = None
    ) -> "Job":
        """Returns once it has ended, and with `check` raises `JobFailed` unless it succeeded.

        After `timeout` seconds it raises `TimeoutError`, and the job goes on. A wait of over a
        second shows its progress on standard error; by default only on a terminal or in a notebook.
        """
        is_shown = is_watched() if progress is None else progress
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        with closing(Meter()) as meter:
            while True:
                wait_s = min(SHOW_EVERY_S if is_shown else ASK_EVERY_S, deadline - time.monotonic())
                if ended := self._call("GET", "/jobs/{id}/end", wait_s=max(wait_s, 0.1)):
                    break
                why = self.why()
                if time.monotonic() >= deadline:
                    raise TimeoutError(f"job {self.id} has not ended. {why['message']}")
                if is_shown:
                    meter.show(self.info(), why)
        if check and ended["state"] != "succeeded":
            raise JobFailed(self, self.why())
        return self

    def logs(self, follow: bool = False) -> Iterator[Output]:
        """Its output so far or, with `follow`, until it ends, even across a manager's restart."""
        files: dict[tuple[str, str], _File] = collections.defaultdict(_File)
        while True:
            query = {"follow": str(follow).lower()}
            events = self._connection.lines("/jobs/{id}/logs", self.application_id, query)
            is_whole = not follow
            try:
                for event in events:
                    is_whole |= "ended" in event
                    yield from _outputs(event, files)
            except ConnectionError as error:
                if not follow:
                    raise Unreachable(f"the logs of job {self.id} broke off ({error})") from None
            if is_whole:
                break
            time.sleep(RETRY_EVERY_S)
            # The new stream starts from the top; what was given is passed over.
            for file in files.values():
                file.received = 0
        for (container, name), file in files.items():
            if rest := file.unfinished + file.decoder.decode(b"", final=True):
                yield Output(file.role, container, name, rest)

    def output(self) -> str:
        """What it has written to standard output so far."""
        return "".join(line.text for line in self.logs() if line.file == "stdout")

    def stream(self, *, check: bool = True) -> "Job":
        """Copies its output to this process's until it ends, and then does as `wait`."""
        for line in self.logs(follow=True):
            to = sys.stdout if line.file == "stdout" else sys.stderr
            print(line.text, end="", file=to, flush=True)
        return self.wait(check=check, progress=False)

    def update(
        self,
        *,
        priority: int | None = None,
        queue: str | None = None,
        time_limit: Duration | None = None,
    ) -> "Job":
        limit = _optional(units.milliseconds, time_limit)
        body = {"priority": priority, "queue": queue, "time_limit_ms": limit}
        self._call("PATCH", "/jobs/{id}", body=body)
        return self

    def pause(self) -> "Job":
        """It starts nothing more; what runs goes on."""
        self._call("POST", "/jobs/{id}/pause")
        return self

    def resume(self) -> "Job":
        self._call("POST", "/jobs/{id}/resume")
        return self

    def kill(self, *, wait: bool = True) -> "Job":
        """With `wait`, returns once its containers are gone."""
        self._call("POST", "/jobs/{id}/kill")
        return self.wait(check=False, progress=False) if wait else self

    def rerun(
        self,
        *,
        failed: bool = False,
        dependents: bool = False,
        after: "Iterable[Job]" = (),
        memory: str | None = None,
        cores: float | None = None,
        time_limit: Duration | None = None,
        queue: str | None = None,
        priority: int | None = None,
        retries: int | None = None,
        max_running: int | None = None,
    ) -> "Job":
        """A new job like this ended one, as `creel rerun` makes it."""
        body = {
            "failed": failed,
            "dependents": dependents,
            "after": [job.application_id for job in after],
            "memory_mb": _optional(units.mebibytes, memory),
            "millicores": _optional(units.millicores, cores),
            "time_limit_ms": _optional(units.milliseconds, time_limit),
            "queue": queue,
            "priority": priority,
            "retries": retries,
            "max_running": max_running,
        }
        answer = self._call("POST", "/jobs/{id}/rerun", body=body, may_repeat=False)
        if dependents:
            for note in answer.get("notes", []):
                warnings.warn(note, stacklevel=2)
        job = Job(self._connection, answer)
        job.dependents = [Job(self._connection, it) for it in answer["dependents"]]
        return job

    def _call(self, method: str, route: str, **how: Any) -> Any:
        return self._connection.call(method, route, self.application_id, **how)


class _File:
    """How far one container's file has come: in this connection, and in all so far."""

    def __init__(self) -> None:
        self.role, self.unfinished, self.received, self.given = "", "", 0, 0
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def take(self, skipped: int, data: bytes) -> Iterator[str]:
        start = self.received + skipped
        self.received = start + len(data)
        if self.received <= self.given:
            return
        fresh, self.given = data[max(self.given - start, 0) :], self.received
        *lines, self.unfinished = (self.unfinished + self.decoder.decode(fresh)).split("\n")
        yield from (line + "\n" for line in lines)
        if len(self.unfinished) > LONGEST_LINE:
            rest, self.unfinished = self.unfinished, ""
            yield rest


def _outputs(event: Any, files: dict[tuple[str, str], _File]) -> Iterator[Output]:
    if chunk := event.get("output"):
        role, container, name = chunk["role"], chunk["container"], chunk["file"]
        file = files[container, name]
        file.role = role
        if (dropped := file.received + chunk["skipped"] - file.given) > 0:
            note = f"{dropped} bytes of {name} were dropped here, past the size cap\n"
            yield Output(role, container, "creel", note)
        for text in file.take(chunk["skipped"], base64.b64decode(chunk["bytes"])):
            yield Output(role, container, name, text)
    elif why := event.get("waiting"):
        yield Output("", "", "creel", f"waiting: {why['message']} {why['remedy']}\n")
    elif lost := event.get("unavailable"):
        yield Output("", lost["container"], "creel", f"cannot read its logs: {lost['cause']}\n")


def _optional(convert: Callable[[Any], int], value: object) -> int | None:
    return None if value is None else convert(value)
